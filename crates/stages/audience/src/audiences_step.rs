//! The job step over [`Audiences`].

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, percent, thousands};
use marketkit_core::{Context, Error, Input, Outcome, Result, Stage, StageConfig, Tables, Tz, frame, side_tables};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::audiences::{Audience, DEFAULT_HOLDOUT, Verdicts};
use crate::{Audiences, behaviour, consent};

const SHOWN: usize = 20;

/// Puts people who may be contacted into audiences by rules, and holds a share of them out.
///
/// Writes `audience`, `customer_id` and `is_holdout`. Someone for whom a rule is unknown is not in its audience.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AudiencesStep {
    /// A row for each `customer_id`, with the columns that the rules test.
    input: String,
    /// The table of a `consent` step. Whoever it does not allow is in no audience.
    consent: String,
    /// For `did`: a table of `customer_id`, `occurred_at` and `event`.
    events: Option<String>,
    /// The audiences.
    audiences: Vec<Audience>,
    /// The share of all people who get nothing, so that lift can be measured.
    #[serde(default = "holdout")]
    holdout: f64,
    /// Another text holds other people out.
    #[serde(default)]
    salt: String,
    /// A table to write each `audience` to, with the people who are `matched`, of them `barred`, `held_out` and `reachable`, and the `unknown`.
    sizes: Option<String>,
    /// A table to write each pair to that shares members: `audience`, `other`, `people`, and their `share` of the first.
    overlaps: Option<String>,
}

fn holdout() -> f64 {
    DEFAULT_HOLDOUT
}

impl StageConfig for AudiencesStep {
    const NAME: &'static str = "audiences";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "contacts"
consent = "consent"
events = "events"
audiences = [
  { name = "abroad", when = { not = { column = "country", one_of = ["US"] } } },
  { name = "hesitant", when = { any = [{ did = "view", at_least = 3, within = "60d" }, { did = "cart", then_not = "purchase" }] } },
]
sizes = "audience_sizes"
overlaps = "audience_overlaps""#;
}

struct Size<'a> {
    name: &'a str,
    /// Those who may be contacted, in order.
    members: Vec<usize>,
    barred: usize,
    held_out: usize,
    unknown: usize,
}

impl Size<'_> {
    fn reachable(&self) -> usize {
        self.members.len() - self.held_out
    }
}

/// Two audiences, and the members that they share.
type Overlap<'a> = (&'a Size<'a>, &'a Size<'a>, usize);

impl AudiencesStep {
    fn audiences(&self, timezone: Tz) -> Audiences {
        Audiences { audiences: self.audiences.clone(), holdout: self.holdout, salt: self.salt.clone(), timezone }
    }
}

impl Stage for AudiencesStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let asks = self.audiences.iter().position(|audience| audience.when.events().next().is_some());
        if let Some(index) = asks.filter(|_| self.events.is_none()) {
            return Err(Error::usage("`did` needs a table of events")
                .fix("name one in `events`")
                .about(index)
                .about("audiences"));
        }
        let own = [Input::new("input", &self.input, self.audiences(Tz::UTC).fields()?), consent::input(&self.consent)];
        Ok(own
            .into_iter()
            .chain(self.events.iter().map(|table| Input::new("events", table, behaviour::fields())))
            .collect())
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("sizes", &self.sizes), ("overlaps", &self.overlaps)])
    }

    fn depends_on_time(&self) -> bool {
        true
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let audiences = self.audiences(context.timezone);
        let people = audiences.people(inputs.get(&self.input)?)?;
        let (ids, events) =
            (frame::texts(&people, "customer_id")?, self.events.as_ref().map(|table| inputs.get(table)).transpose()?);
        let mut verdicts = audiences.judge(&people, events, context.as_of().unwrap_or_default())?;
        verdicts.retain(|_| !ids.is_empty());
        let is_allowed = consent::allows(inputs.get(&self.consent)?, "may_contact", &ids)?;

        let sizes: Vec<Size> = verdicts
            .iter()
            .map(|own| size(own, &is_allowed, |row| audiences.is_held_out(ids[row].unwrap_or_default())))
            .collect();
        let pairs = sizes
            .iter()
            .flat_map(|own| sizes.iter().map(move |other| (own, other)))
            .filter(|(own, other)| own.name != other.name);
        let overlaps: Vec<Overlap> = pairs
            .map(|(own, other)| {
                (own, other, own.members.iter().filter(|row| other.members.binary_search(row).is_ok()).count())
            })
            .filter(|overlap| overlap.2 > 0)
            .collect();
        Ok(Outcome::new(audiences.table(&verdicts, &ids, &is_allowed)?.lazy(), describe(&verdicts, &sizes, &overlaps))
            .with_side(&self.sizes, size_table(&sizes)?.lazy())
            .with_side(&self.overlaps, overlap_table(&overlaps)?.lazy()))
    }
}

fn size<'a>(own: &Verdicts<'a>, is_allowed: &[bool], is_held_out: impl Fn(usize) -> bool) -> Size<'a> {
    let (members, barred): (Vec<usize>, Vec<usize>) = own.members().partition(|&row| is_allowed[row]);
    Size {
        name: own.name,
        barred: barred.len(),
        held_out: members.iter().filter(|&&row| is_held_out(row)).count(),
        unknown: own.truths.iter().filter(|truth| truth.is_none()).count(),
        members,
    }
}

fn size_table(sizes: &[Size]) -> Result<DataFrame> {
    let counts =
        |name, count: fn(&Size) -> usize| frame::integer_column(name, sizes.iter().map(|own| count(own) as i64));
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("audience", sizes.iter().map(|own| own.name)),
        counts("matched", |own| own.members.len() + own.barred),
        counts("barred", |own| own.barred),
        counts("held_out", |own| own.held_out),
        counts("reachable", |own| own.reachable()),
        counts("unknown", |own| own.unknown),
    ])?)
}

fn share((own, _, shared): &Overlap) -> f64 {
    *shared as f64 / own.members.len() as f64
}

fn overlap_table(overlaps: &[Overlap]) -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column("audience", overlaps.iter().map(|own| own.0.name)),
        frame::text_column("other", overlaps.iter().map(|own| own.1.name)),
        frame::integer_column("people", overlaps.iter().map(|own| own.2 as i64)),
        frame::float_column("share", overlaps.iter().map(share)),
    ])?)
}

fn describe(verdicts: &[Verdicts], sizes: &[Size], overlaps: &[Overlap]) -> Findings {
    let faults = verdicts
        .iter()
        .filter_map(|own| Some(format!("The audience {} is left empty: {}", own.name, own.fault.as_ref()?)));
    let mut findings = Findings { warnings: faults.collect(), ..Findings::default() };
    if sizes.is_empty() {
        return findings;
    }
    let reached = sizes.iter().map(|own| format!("{} in {}", thousands(own.reachable()), own.name));
    findings
        .headlines
        .push(format!("After opt-outs and the holdout, you can reach {}.", words::short_list(reached, 6)));
    let group = |own: &Size| BarGroup {
        name: own.name.into(),
        details: Vec::from_iter((own.unknown > 0).then(|| format!("unknown for {}", words::people(own.unknown)))),
        bars: [own.reachable(), own.held_out, own.barred]
            .map(|count| Bar { value: count as f64, label: thousands(count) })
            .into(),
    };
    findings.exhibits.push(Exhibit::new(
        "Audience sizes",
        "All who meet each rule. Someone for whom a rule is unknown, since a value is missing, is not in its audience.",
        Chart::Bars {
            series: ["Reachable", "Held out", "Barred"].map(String::from).into(),
            groups: sizes.iter().take(SHOWN).map(group).collect(),
        },
    ));
    let mut largest: Vec<&Overlap> = overlaps
        .iter()
        .filter(|(own, other, _)| (own.members.len(), own.name) < (other.members.len(), other.name))
        .collect();
    largest.sort_by(|a, b| share(b).total_cmp(&share(a)));
    let row = |own: &&Overlap| vec![own.0.name.into(), own.1.name.into(), thousands(own.2), percent(share(own))];
    findings.exhibits.extend((!largest.is_empty()).then(|| {
        let caption = "People in two audiences get both campaigns, and their lift cannot be told apart.";
        Exhibit::table(
            "Overlaps",
            caption,
            &["Audience", "Also in", "People", "Share"],
            2,
            largest.iter().take(SHOWN).map(row).collect(),
        )
    }));
    findings
}
