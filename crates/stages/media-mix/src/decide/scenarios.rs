//! What would have happened with other spend.

use std::collections::BTreeMap;
use std::ops::Range;

use marketkit_core::prelude::*;
use marketkit_core::words::quoted;

use crate::data::{Channel, Panel};
use crate::interval::{Interval, mean};
use crate::posterior::Posterior;
use crate::shown::withheld;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};

/// Other spend than there was, in the same pattern over time and geos.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// What to call it.
    pub name: String,
    /// For each channel, the change in its spend as a share: 0.2 is a fifth more, and -1 is none.
    /// "*" is all the other paid channels that have an estimate.
    pub change: BTreeMap<String, f64>,
}

/// How other spend compares with today's.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub spend: f64,
    pub kpi: Interval,
    /// That less the extra spend, and the chance that it is above 0. `None` where spend changes and
    /// cannot be taken off the return.
    pub gain: Option<(Interval, f64)>,
    pub is_seen: bool,
}

impl Change {
    /// From the change in the return in each draw, and that in `spend`.
    pub fn new(is_money: bool, mut returns: Vec<f64>, spend: f64, is_seen: bool) -> Self {
        let mut net: Vec<f64> = returns.iter().map(|gain| gain - spend).collect();
        let chance = mean(net.iter().map(|&gain| f64::from(gain > 0.0)));
        Self {
            spend,
            kpi: Interval::of(&mut returns),
            gain: (spend.abs() < 0.005 || is_money).then(|| (Interval::of(&mut net), chance)),
            is_seen,
        }
    }

    /// `gain_mean`, `gain_lower`, `gain_upper` and `chance_of_gain`.
    pub fn gain_columns<'a>(
        changes: impl Iterator<Item = &'a Self> + Clone,
    ) -> impl Iterator<Item = Column> {
        let gains = changes.map(|change| change.gain);
        let chance = frame::float_column("chance_of_gain", gains.clone().map(|gain| Some(gain?.1)));
        Interval::columns("gain_", gains.map(|gain| Some(gain?.0)))
            .into_iter()
            .chain([chance])
    }
}

impl Scenario {
    fn check(&self) -> Result<()> {
        match self
            .change
            .iter()
            .find(|(_, change)| !(-1.0..=9.0).contains(*change))
        {
            Some((name, change)) => Err(Error::usage(format!(
                "the spend of {} cannot change by {change}",
                quoted(name)
            ))
            .fix("give a share from -1 to 9, such as 0.2 for 20% more")),
            None => Ok(()),
        }
    }

    fn factors(&self, posterior: &Posterior) -> Result<Vec<f64>> {
        self.check()?;
        let panel = &posterior.panel;
        let others = self.change.get("*").copied().unwrap_or(0.0);
        let mut factors = vec![1.0; panel.channels.len()];
        for channel in posterior
            .paid()
            .filter(|&channel| posterior.estimated(channel).is_some())
        {
            factors[channel] = 1.0 + others;
        }
        for (name, change) in self.change.iter().filter(|(name, _)| *name != "*") {
            let channel = panel.channel(name)?;
            if let Some(doubt) = posterior.doubts[channel]
                .as_ref()
                .filter(|doubt| doubt.is_hopeless)
            {
                return Err(Error::failed(format!(
                    "the scenario {} changes {}, which is not measurable: {}",
                    quoted(&self.name),
                    quoted(name),
                    doubt.reason.as_str()
                ))
                .fix("leave that channel out of it"));
            }
            factors[channel] = 1.0 + change;
        }
        Ok(factors)
    }
}

impl Posterior {
    /// With each channel's spend in `periods` multiplied by its factor.
    pub(super) fn change(&self, factors: &[f64], periods: Range<usize>) -> Change {
        let mut gains = vec![0.0; self.effects.first().map_or(0, |effect| effect.draws.len())];
        let changed = self
            .effects
            .iter()
            .filter(|effect| factors[effect.channel] != 1.0);
        for effect in changed.clone() {
            gains
                .iter_mut()
                .zip(self.returns(
                    effect,
                    periods.clone(),
                    &[1.0, factors[effect.channel]],
                    usize::MAX,
                ))
                .for_each(|(gain, both)| *gain += both[1] - both[0]);
        }
        let is_seen = |channel: usize| {
            let (lowest, highest) = self.panel.seen(channel, periods.clone());
            (lowest - 1e-6..=highest + 1e-6).contains(&factors[channel])
        };
        let extra = |(channel, factor): (&Channel, &f64)| {
            channel.spend_in(periods.clone()) * (factor - 1.0)
        };
        let spend: f64 = self.panel.channels.iter().zip(factors).map(extra).sum();
        let is_seen = changed.map(|effect| effect.channel).all(is_seen);
        Change::new(self.panel.is_money(), gains, spend, is_seen)
    }

    /// For each `scenario`, over the whole period: the `spend_change`, the change in the KPI or its
    /// value (`mean`, `lower` and `upper`), that less the extra spend (`gain_mean` and so on), the
    /// `chance_of_gain`, and whether such spend `is_seen` in the data. It is an error if the fit
    /// has not converged.
    pub fn what_if(&self, scenarios: &[Scenario]) -> Result<DataFrame> {
        self.require_converged()?;
        table(&self.changes(scenarios)?)
    }

    fn changes<'a>(&self, scenarios: &'a [Scenario]) -> Result<Vec<(&'a str, Change)>> {
        let change = |(index, scenario): (usize, &'a Scenario)| {
            let factors = scenario
                .factors(self)
                .map_err(|error| error.about(index).about("scenarios"))?;
            Ok((
                scenario.name.as_str(),
                self.change(&factors, 0..self.panel.periods),
            ))
        };
        scenarios.iter().enumerate().map(change).collect()
    }
}

fn table(changes: &[(&str, Change)]) -> Result<DataFrame> {
    let mut columns = vec![
        frame::text_column("scenario", changes.iter().map(|row| row.0)),
        frame::float_column("spend_change", changes.iter().map(|row| row.1.spend)),
    ];
    columns.extend(Interval::columns("", changes.iter().map(|row| row.1.kpi)));
    columns.extend(Change::gain_columns(changes.iter().map(|row| &row.1)));
    columns.push(frame::flag_column(
        "is_seen",
        changes.iter().map(|row| row.1.is_seen),
    ));
    Ok(DataFrame::new_infer_height(columns)?)
}

fn describe(panel: &Panel, changes: &[(&str, Change)]) -> Result<Exhibit> {
    let name = |(name, change): &(&str, Change)| {
        format!(
            "{name}{}",
            if change.is_seen {
                ""
            } else {
                " (outside the spend seen)"
            }
        )
    };
    let mut rows = table(changes)?;
    rows.with_column(frame::text_column("scenario", changes.iter().map(name)))?;
    let (format, caption) = (
        panel.return_format(),
        "The whole period replayed with other spend, with 90% intervals. A gain is before the cost of the goods, and needs a KPI in money or a `value`.",
    );
    let mut chart = Chart::new(Kind::Table, "What if", caption)
        .show(["scenario", "spend_change", "mean", "lower", "upper"])
        .column("spend_change", "Change in spend", Format::Money)
        .column("mean", format!("Change in {}", panel.unit()), format)
        .column("lower", "From", format)
        .column("upper", "To", format)
        .column("gain_mean", "Gain after spend", format)
        .column("gain_lower", "Gain from", format)
        .column("gain_upper", "Gain to", format)
        .column("chance_of_gain", "Chance of a gain", Format::Percent);
    if changes.iter().any(|(_, change)| change.gain.is_some()) {
        chart
            .y
            .0
            .extend(["gain_mean", "gain_lower", "gain_upper", "chance_of_gain"].map(str::to_owned));
    }
    chart.draw(rows)
}

/// Works out what other spend would have brought over the whole period, from the stored draws.
///
/// Writes `scenario`, `spend_change`, the change in the KPI or its value (`mean`, `lower` and
/// `upper` at 90%), that less the extra spend (`gain_mean`, `gain_lower` and `gain_upper`), the
/// `chance_of_gain`, and whether such spend `is_seen` in the data. It writes no rows for a fit that
/// has not converged.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenarios {
    /// The scenarios.
    scenarios: Vec<Scenario>,
}

impl StageConfig for Scenarios {
    const NAME: &'static str = "media_scenarios";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "media_draws"
calendar = "media_calendar"
checks = "channel_checks"
scenarios = [{ name = "A fifth less of everything", change = { "*" = -0.2 } }]"#;
    const TABLES: &'static [TableParameter] = &[DRAWS, CALENDAR, CHECKS, VERDICT];
}

impl Stage for Scenarios {
    fn inputs(&self) -> Result<Vec<Input>> {
        for (index, scenario) in self.scenarios.iter().enumerate() {
            scenario
                .check()
                .map_err(|error| error.about(index).about("scenarios"))?;
        }
        Ok(stored::inputs([stored::verdict()]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        let changes = posterior.changes(if posterior.has_converged() {
            &self.scenarios
        } else {
            &[]
        })?;
        let findings = if stored::is_trusted(&posterior, inputs)? && !changes.is_empty() {
            Findings {
                exhibits: vec![describe(&posterior.panel, &changes)?],
                ..Findings::default()
            }
        } else {
            withheld()?
        };
        Ok(Outcome::new(table(&changes)?.lazy(), findings))
    }
}
