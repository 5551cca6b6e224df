//! What the report says of a lift.

use marketkit_core::findings::{Exhibit, Findings};
use marketkit_core::words::{self, figure};

use super::{Comparison, Measured, Verdict};
use crate::{MAX_SHOWN, showing};

const MAX_HEADLINES: usize = 4;

impl Comparison<'_> {
    fn format_rate(&self, rate: f64) -> String {
        if self.outcome.1 { format!("{}%", figure(100.0 * rate)) } else { figure(rate) }
    }

    fn format_lift(&self) -> Option<String> {
        let signed = |share: f64| format!("{:+.0}%", 100.0 * share);
        self.lift()
            .zip(self.contrast.lift)
            .map(|(lift, (lower, upper))| format!("{} ({} to {})", signed(lift), signed(lower), signed(upper)))
    }
}

pub(super) fn describe(measured: &Measured) -> Findings {
    let mut findings = Findings::default();
    let all = measured.comparisons();
    for (test, fault) in measured
        .tests
        .iter()
        .filter_map(|(test, split)| Some((test, split.as_ref()?.fault.as_ref()?)))
        .take(MAX_HEADLINES)
    {
        let of = test.groups[0].campaign.as_ref().map_or(String::new(), |campaign| format!(" of {campaign}"));
        findings.warnings.push(format!("The split{of} is broken, so its lift cannot be trusted: {fault}."));
    }
    let groups = || all.chunk_by(|a, b| std::ptr::eq(a.group, b.group));
    for rows in groups().filter(|rows| rows[0].differed_before()).take(MAX_HEADLINES) {
        findings.warnings.push(format!(
            "{} and its holdout already differed before they were assigned, by more than chance allows, so what followed shows no cause. Assign people to the groups at random.",
            words::title(&rows[0].group.label())
        ));
    }
    if all.is_empty() && !measured.tests.is_empty() {
        findings
            .headlines
            .push("Lift is skipped: no group is a holdout. Name the one that got nothing in `holdout`.".into());
    }
    for rows in groups().filter(|rows| rows[0].shows_cause()).take(MAX_HEADLINES) {
        let part = |row: &Comparison| {
            let outcome = row.outcome.0.replace('_', " ");
            let rates = format!("{} against {}", row.format_rate(row.own.mean()), row.format_rate(row.held.mean()));
            let each = if row.outcome.1 { format!("the share who {outcome}") } else { format!("{outcome} per person") };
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
    let row = |row: &Comparison| {
        let lift = row.format_lift().filter(|_| row.shows_cause()).unwrap_or("–".into());
        vec![
            row.group.label(),
            words::title(&row.outcome.0),
            row.verdict().label().into(),
            row.format_rate(row.own.mean()),
            row.format_rate(row.held.mean()),
            lift,
        ]
    };
    if !all.is_empty() {
        let caption = format!(
            "Only this part of the report shows cause. Lift is relative to the holdout, with its 95% interval.{}{}",
            if all.iter().any(|row| row.adjusted.is_some()) {
                " It allows for what people did beforehand, so it can differ from the ratio of the rates."
            } else {
                ""
            },
            showing(all.len())
        );
        findings.exhibits.push(Exhibit::table(
            "Lift against the holdout",
            caption,
            &["Group", "Outcome", "Verdict", "Its rate", "Holdout", "Lift"],
            3,
            all.iter().take(MAX_SHOWN).map(row).collect(),
        ));
    }
    findings
}
