//! How large the audiences are and how they overlap, over all shards.

use std::collections::BTreeSet;

use marketkit_core::prelude::*;
use marketkit_core::words::thousands;

use crate::audiences::Audience;
use crate::behaviour::MAX_SUGGESTIONS;

const SHOWN: usize = 20;

/// One audience's counts of people.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Size {
    pub reachable: usize,
    pub held_out: usize,
    pub suppressed: usize,
    pub unknown: usize,
}

impl Size {
    fn members(&self) -> usize {
        self.reachable + self.held_out
    }
}

/// The counts of one shard.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tally {
    people: usize,
    sizes: Vec<Size>,
    /// For each audience, the members that it shares with each earlier one.
    shared: Vec<Vec<usize>>,
    event_names: BTreeSet<String>,
}

impl Tally {
    /// `members` has each audience's rows, in order.
    pub fn new(
        people: usize,
        sizes: Vec<Size>,
        members: &[Vec<usize>],
        event_names: BTreeSet<String>,
    ) -> Self {
        let mut shared = Vec::new();
        for (index, own) in members.iter().enumerate() {
            let count = |other: &Vec<usize>| {
                own.iter()
                    .filter(|row| other.binary_search(row).is_ok())
                    .count()
            };
            shared.push(members[..index].iter().map(count).collect());
        }
        Self {
            people,
            sizes,
            shared,
            event_names,
        }
    }
}

struct Overlap<'a> {
    audience: &'a str,
    other: &'a str,
    people: usize,
    share: f64,
    /// Whether `audience` is the smaller of the two.
    is_smaller: bool,
}

#[derive(Default)]
pub(crate) struct Sizes<'a> {
    sizes: Vec<(&'a str, Size)>,
    overlaps: Vec<Overlap<'a>>,
    /// The audiences that are left empty, and why.
    faults: Vec<(&'a str, String)>,
}

impl<'a> Sizes<'a> {
    pub fn new(audiences: &'a [Audience], tallies: Vec<Tally>) -> Self {
        let mut all = Self::default();
        let sum = |count: &dyn Fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
        let people = sum(&|tally| tally.people);
        if people == 0 {
            return all;
        }
        let names: BTreeSet<&String> = tallies
            .iter()
            .flat_map(|tally| &tally.event_names)
            .collect();
        for (index, Audience { name, when }) in audiences.iter().enumerate() {
            // Under `not` or `then_not`, a misspelt event would let everyone in.
            let size = match when
                .events()
                .find(|event| !names.iter().any(|name| words::is_named(event, name)))
            {
                Some(event) => {
                    let hint = words::suggest(event, names.iter().take(MAX_SUGGESTIONS));
                    all.faults.push((
                        name,
                        format!("nobody has had the event {}; {hint}", words::quoted(event)),
                    ));
                    Size {
                        unknown: people,
                        ..Size::default()
                    }
                }
                None => Size {
                    reachable: sum(&|tally| tally.sizes[index].reachable),
                    held_out: sum(&|tally| tally.sizes[index].held_out),
                    suppressed: sum(&|tally| tally.sizes[index].suppressed),
                    unknown: sum(&|tally| tally.sizes[index].unknown),
                },
            };
            all.sizes.push((name, size));
        }
        let filled = || {
            all.sizes
                .iter()
                .enumerate()
                .filter(|(_, (_, size))| size.members() > 0)
        };
        for (first, (audience, size)) in filled() {
            for (second, (other, other_size)) in filled().filter(|(second, _)| *second != first) {
                let people = sum(&|tally| tally.shared[first.max(second)][first.min(second)]);
                if people > 0 {
                    let share = people as f64 / size.members() as f64;
                    let is_smaller = (size.members(), audience) < (other_size.members(), other);
                    all.overlaps.push(Overlap {
                        audience,
                        other,
                        people,
                        share,
                        is_smaller,
                    });
                }
            }
        }
        all
    }

    /// `members` without the audiences whose rules name an event that nobody has had.
    pub fn without_faulty(&self, mut members: LazyFrame) -> LazyFrame {
        for (name, _) in &self.faults {
            members = members.filter(col("audience").neq(lit(*name)));
        }
        members
    }

    pub fn table(&self) -> Result<DataFrame> {
        let counts = |name, count: fn(&Size) -> usize| {
            frame::integer_column(name, self.sizes.iter().map(|(_, size)| count(size) as i64))
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("audience", self.sizes.iter().map(|(name, _)| name)),
            counts("matched", |size| size.members() + size.suppressed),
            counts("barred", |size| size.suppressed),
            counts("held_out", |size| size.held_out),
            counts("reachable", |size| size.reachable),
            counts("unknown", |size| size.unknown),
        ])?)
    }

    pub fn overlap_table(&self) -> Result<DataFrame> {
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("audience", self.overlaps.iter().map(|own| own.audience)),
            frame::text_column("other", self.overlaps.iter().map(|own| own.other)),
            frame::integer_column("people", self.overlaps.iter().map(|own| own.people as i64)),
            frame::float_column("share", self.overlaps.iter().map(|own| own.share)),
        ])?)
    }

    pub fn describe(&self) -> Result<Findings> {
        let faults = self
            .faults
            .iter()
            .map(|(name, fault)| format!("The audience {name} is left empty: {fault}"));
        let mut findings = Findings {
            warnings: faults.collect(),
            ..Findings::default()
        };
        if self.sizes.is_empty() {
            return Ok(findings);
        }
        let reached = self
            .sizes
            .iter()
            .map(|(name, size)| format!("{} in {name}", thousands(size.reachable)));
        findings.headlines.push(format!(
            "After opt-outs and the holdout, you can reach {}.",
            words::short_list(reached, 6)
        ));
        let caption = "All who meet each rule. Someone for whom a rule is unknown, since a value is missing, is not in its audience.";
        let sizes = Chart {
            stacked: true,
            ..Chart::new(Kind::Bar, "Audience sizes", caption)
        }
        .plot("audience", ["reachable", "held_out", "barred"])
        .details(["unknown"])
        .column("reachable", "Reachable", Format::Integer)
        .column("held_out", "Held out", Format::Integer)
        .column("barred", "Suppressed", Format::Integer)
        .column("unknown", "Unknown for", Format::Integer);
        findings
            .exhibits
            .push(sizes.draw(self.table()?.head(Some(SHOWN)))?);
        let is_smaller = BooleanChunked::from_iter_values(
            "".into(),
            self.overlaps.iter().map(|own| own.is_smaller),
        );
        if is_smaller.any() {
            let order = SortMultipleOptions::default()
                .with_order_descending(true)
                .with_maintain_order(true);
            let largest = self
                .overlap_table()?
                .filter(&is_smaller)?
                .sort(["share"], order)?
                .head(Some(SHOWN));
            let caption =
                "People in two audiences get both campaigns, and their lift cannot be told apart.";
            let overlaps = Chart::new(Kind::Table, "Overlaps", caption)
                .column("other", "Also in", Format::Text)
                .column("people", "People", Format::Integer)
                .column("share", "Share", Format::Percent);
            findings.exhibits.push(overlaps.draw(largest)?);
        }
        Ok(findings)
    }
}
