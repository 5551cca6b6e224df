//! What the report says of a funnel.

use marketkit_core::prelude::*;
use marketkit_core::words::{people, percent, quoted, suggest, thousands};

use crate::funnel::{Funnel, Totals};
use crate::stages::Stages;

/// With fewer people at a stage, a test there could show nothing.
const MIN_FOR_ADVICE: usize = 100;

impl Funnel {
    pub(crate) fn describe(
        &self,
        totals: &Totals,
        stages: &Stages,
        progress: LazyFrame,
    ) -> Result<Findings> {
        let Totals {
            stages: names,
            reached,
            ..
        } = totals;
        let mut findings = Findings::default();
        for stage in (0..names.len()).filter(|&stage| stages.is_unseen(stage)) {
            findings
                .warnings
                .push(unseen(&names[stage], &totals.events));
        }
        let (&[entered @ (1..), .., finished], [first, .., goal]) =
            (reached.as_slice(), names.as_slice())
        else {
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
        if let Some(worst) = (0..names.len() - 1)
            .rev()
            .max_by_key(lost)
            .filter(|stage| lost(stage) > 0)
        {
            findings.headlines.push(format!(
                "The largest drop is from {} to {}, where {} stop ({} of those there).",
                names[worst],
                names[worst + 1],
                thousands(lost(&worst)),
                share(lost(&worst), reached[worst])
            ));
            if reached[worst] >= MIN_FOR_ADVICE {
                findings.actions.push(format!(
                    "Test a change between {} and {} first: that is where the funnel loses the most people.",
                    names[worst],
                    names[worst + 1]
                ));
            }
        }
        if let others @ 1.. = totals.at_goal - finished {
            findings.headlines.push(format!(
                "Another {} reached {goal} outside the funnel: they skipped a stage or took longer.",
                people(others)
            ));
        }

        let earliest = totals
            .last_time
            .unwrap_or(0)
            .saturating_sub(self.within.micros());
        let has_time_left = col("entered_at").to_physical().gt(lit(earliest));
        let open = frame::count(
            progress.filter(col("step").lt(lit(names.len() as i64)).and(has_time_left)),
        )?;
        let mut caption = format!(
            "People who passed the stages in this order within {}.",
            self.within
        );
        if open > 0 {
            caption += &format!(
                " Of those who stopped, {} still had time left when the data ended.",
                thousands(open)
            );
        }
        if self.stages.is_empty() {
            caption += " The stages were chosen by their names; the job can name others.";
        }
        // An event can be several stages, which must not add up.
        let numbered = names
            .iter()
            .zip(1..)
            .map(|(name, step)| format!("{step}. {name}"));
        let labels = reached
            .iter()
            .map(|&count| format!("{} ({})", thousands(count), share(count, entered)));
        let rows = totals.table()?.hstack(&[
            frame::text_column("name", numbered),
            frame::text_column("label", labels),
        ])?;
        let chart = Chart {
            text: Some("label".into()),
            ..Chart::new(Kind::Bar, "Funnel", caption)
        }
        .plot("name", ["people"])
        .details(["step_share", "stopped"])
        .column("name", "Stage", Format::Text)
        .column("people", "People", Format::Integer)
        .column("label", "Of those who entered", Format::Text)
        .column("step_share", "Of the stage before", Format::Percent)
        .column("stopped", "Stopped here", Format::Integer);
        findings.exhibits.push(chart.draw(rows)?);
        Ok(findings)
    }
}

/// What to say of a stage that no event is.
fn unseen(stage: &str, events: &[String]) -> String {
    let meant =
        Some(suggest(stage, events.iter().take(1_000))).filter(|fix| fix.starts_with("did"));
    format!(
        "No event is called {}, so nobody reaches that stage of the funnel{}",
        quoted(stage),
        meant.map_or(".".into(), |meant| format!("; {meant}"))
    )
}
