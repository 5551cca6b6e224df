//! What the report says of a lift.

use marketkit_core::prelude::*;
use marketkit_core::words::figure;

use super::{Comparison, Looks, Measured, Verdict};
use crate::{MAX_SHOWN, showing};

const MAX_HEADLINES: usize = 4;
const MAX_ACTIONS: usize = 2;

impl Comparison<'_> {
    /// Such as `revenue per person`.
    fn measure(&self) -> String {
        let outcome = self.outcome.0.replace('_', " ");
        if self.outcome.1 {
            format!("the share who {outcome}")
        } else {
            format!("{outcome} per person")
        }
    }

    fn format_rate(&self, rate: f64) -> String {
        if self.outcome.1 {
            format!("{}%", figure(100.0 * rate))
        } else {
            figure(rate)
        }
    }

    /// The lift and the ends of its interval, where the test shows cause.
    fn proven_lift(&self) -> Option<[f64; 3]> {
        let (lift, (lower, upper)) = self
            .lift()
            .zip(self.reading.lift_bounds(self.looks))
            .filter(|_| self.shows_cause())?;
        Some([lift, lower, upper])
    }
}

/// What to do about one group, from its outcomes.
fn action(rows: &[Comparison]) -> String {
    let with = |verdict: Verdict| {
        let measures: Vec<String> = rows
            .iter()
            .filter(|row| row.verdict() == verdict)
            .map(Comparison::measure)
            .collect();
        (!measures.is_empty()).then(|| words::list(measures))
    };
    let group = rows[0].group.label();
    match (with(Verdict::Higher), with(Verdict::Lower)) {
        (_, Some(lower)) => format!("Review {group} before you send it again: it lowered {lower}."),
        (Some(higher), None) => {
            format!("Keep {group} if it costs less than its lift is worth: it raised {higher}.")
        }
        (None, None) => format!(
            "Change {group}, or test it on more people, before you spend more on it: it did not clearly differ from its holdout."
        ),
    }
}

pub(super) fn describe(measured: &Measured) -> Result<Findings> {
    let mut findings = Findings::default();
    let all = measured.comparisons();
    for (test, fault) in measured
        .tests
        .iter()
        .filter_map(|(test, split)| Some((test, split.as_ref()?.fault.as_ref()?)))
        .take(MAX_HEADLINES)
    {
        let of = test.groups[0]
            .campaign
            .as_ref()
            .map_or(String::new(), |campaign| format!(" of {campaign}"));
        findings.warnings.push(format!(
            "The split{of} is broken, so its lift cannot be trusted: {fault}."
        ));
    }
    let groups = || all.chunk_by(|a, b| std::ptr::eq(a.group, b.group));
    for rows in groups()
        .filter(|rows| rows[0].differed_before())
        .take(MAX_HEADLINES)
    {
        findings.warnings.push(format!(
            "{} and its holdout already differed before they were assigned, by more than chance allows, so what followed shows no cause. Assign people to the groups at random.",
            words::title(&rows[0].group.label())
        ));
    }
    if all.is_empty() && !measured.tests.is_empty() {
        findings.headlines.push(
            "Lift is skipped: no group is a holdout. Name the one that got nothing in `holdout`."
                .into(),
        );
    }
    for rows in groups()
        .filter(|rows| rows[0].shows_cause())
        .take(MAX_HEADLINES)
    {
        let part = |row: &Comparison| {
            let rates = format!(
                "{} against {}",
                row.format_rate(row.own.mean()),
                row.format_rate(row.held.mean())
            );
            let each = row.measure();
            match row.verdict() {
                Verdict::Higher => format!("raised {each} ({rates})"),
                Verdict::Lower => format!("lowered {each} ({rates})"),
                _ => format!("made no clear difference to {each} ({rates})"),
            }
        };
        findings.headlines.push(format!(
            "Against its holdout, {} {}.",
            rows[0].group.label(),
            words::list(rows.iter().map(part))
        ));
    }
    findings.actions.extend(
        groups()
            .filter(|rows| rows[0].shows_cause())
            .take(MAX_ACTIONS)
            .map(action),
    );
    if !all.is_empty() {
        let caption = format!(
            "Only this part of the report shows cause. Lift is relative to the holdout, with a {}% interval that holds {}.{}{}",
            (1e6 * (1.0 - measured.alpha)).round() / 1e4,
            match measured.looks {
                Looks::Daily => "however often you look",
                Looks::Once => "only for one look at the planned end",
            },
            if all.iter().any(|row| row.variance_reduction.is_some()) {
                " It allows for what people did beforehand, so it can differ from the ratio of the rates."
            } else {
                ""
            },
            showing(all.len())
        );
        let shown = || all.iter().take(MAX_SHOWN);
        let outcome = |row: &Comparison| {
            format!(
                "{}, {}",
                words::title(&row.outcome.0),
                if row.outcome.1 {
                    "% of people"
                } else {
                    "per person"
                }
            )
        };
        // Shares and amounts stand in one column.
        let scale = |row: &Comparison| if row.outcome.1 { 100.0 } else { 1.0 };
        let lift = |name: &str, end: usize| {
            frame::float_column(name, shown().map(|row| Some(row.proven_lift()?[end])))
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column("group", shown().map(|row| row.group.label())),
            frame::text_column("outcome", shown().map(outcome)),
            frame::text_column("verdict", shown().map(|row| row.verdict().label())),
            frame::float_column("own", shown().map(|row| scale(row) * row.own.mean())),
            frame::float_column("held", shown().map(|row| scale(row) * row.held.mean())),
            lift("lift", 0),
            lift("lift_lower", 1),
            lift("lift_upper", 2),
        ])?;
        let table = Chart::new(Kind::Table, "Lift against the holdout", caption)
            .column("own", "In the group", Format::Number)
            .column("held", "In the holdout", Format::Number)
            .column("lift", "Lift", Format::Percent)
            .column("lift_lower", "From", Format::Percent)
            .column("lift_upper", "To", Format::Percent);
        findings.exhibits.push(table.draw(rows)?);
    }
    Ok(findings)
}
