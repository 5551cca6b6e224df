//! What the report says of a funnel.

use marketkit_core::findings::{Bar, BarGroup};
use marketkit_core::prelude::*;
use marketkit_core::words::{people, percent, quoted, suggest, thousands};

use crate::funnel::{Funnel, Totals};
use crate::stages::Stages;

impl Funnel {
    pub(crate) fn describe(&self, totals: &Totals, stages: &Stages, progress: LazyFrame) -> Result<Findings> {
        let Totals { stages: names, reached, .. } = totals;
        let mut findings = Findings::default();
        for stage in (0..names.len()).filter(|&stage| stages.is_unseen(stage)) {
            findings.warnings.push(unseen(&names[stage], &totals.events));
        }
        let (&[entered @ (1..), .., finished], [first, .., goal]) = (reached.as_slice(), names.as_slice()) else {
            return Ok(findings);
        };
        let share = |part: usize, whole: usize| percent(part as f64 / whole.max(1) as f64);
        findings.headlines.push(format!(
            "Of the {} who entered the funnel at {first}, {} reached {goal} within {} ({}).",
            people(entered),
            thousands(finished),
            self.within,
            share(finished, entered)
        ));
        let lost = |stage: &usize| reached[*stage] - reached[stage + 1];
        if let Some(worst) = (0..names.len() - 1).rev().max_by_key(lost).filter(|stage| lost(stage) > 0) {
            findings.headlines.push(format!(
                "The largest drop is from {} to {}, where {} stop ({} of those there).",
                names[worst],
                names[worst + 1],
                thousands(lost(&worst)),
                share(lost(&worst), reached[worst])
            ));
        }
        if let others @ 1.. = totals.at_goal - finished {
            findings.headlines.push(format!(
                "Another {} reached {goal} outside the funnel: they skipped a stage or took longer.",
                people(others)
            ));
        }

        let earliest = totals.last_time.unwrap_or(0).saturating_sub(self.within.micros());
        let has_time_left = col("entered_at").to_physical().gt(lit(earliest));
        let open = frame::count(progress.filter(col("step").lt(lit(names.len() as i64)).and(has_time_left)))?;
        let mut caption = format!("People who passed the stages in this order within {}.", self.within);
        if open > 0 {
            caption += &format!(" Of those who stopped, {} still had time left when the data ended.", thousands(open));
        }
        if self.stages.is_empty() {
            caption += " The stages were chosen by their names; the job can name others.";
        }
        let group = |(stage, &count): (usize, &usize)| BarGroup {
            name: names[stage].clone(),
            details: stage
                .checked_sub(1)
                .map(|before| format!("{} of the stage before", share(count, reached[before])))
                .into_iter()
                .collect(),
            bars: vec![Bar { value: count as f64, label: format!("{} ({})", thousands(count), share(count, entered)) }],
        };
        findings.exhibits.push(Exhibit::new(
            "Funnel",
            caption,
            Chart::Bars { series: vec!["People".into()], groups: reached.iter().enumerate().map(group).collect() },
        ));
        Ok(findings)
    }
}

/// What to say of a stage that no event is.
fn unseen(stage: &str, events: &[String]) -> String {
    let meant = Some(suggest(stage, events.iter().take(1_000))).filter(|fix| fix.starts_with("did"));
    format!(
        "No event is called {}, so nobody reaches that stage of the funnel{}",
        quoted(stage),
        meant.map_or(".".into(), |meant| format!("; {meant}"))
    )
}
