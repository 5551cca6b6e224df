//! Doing only the work that a change in a step's main input calls for.

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, Tables, frame, words};
use marketkit_store::Parts;
use marketkit_store::rows::Delta;

use super::{StepState, Task, writes};
use crate::project::config::WriteMode;

pub(super) struct Redone {
    pub parts: Parts,
    pub findings: Findings,
    pub note: String,
}

impl Task {
    /// The rows that the main input has gained. `None` if the step must start over: it has changed,
    /// or rows that it built on have gone.
    pub(super) fn new_rows(&self) -> Result<Option<DataFrame>> {
        let builds_on_old = self.step.options.write != WriteMode::Replace;
        let Some((_, old, new)) = self.basis().filter(|(_, old, new)| !builds_on_old || new.is_close_to(old)) else {
            return Ok(None);
        };
        Ok(new
            .delta_from(old, &self.files)?
            .filter(|delta| !builds_on_old || delta.removed.height() == 0)
            .map(|delta| delta.added))
    }

    /// Updates the `stored` result of a per-key `compute` for the keys whose rows have changed.
    /// `None` if there is no such result, or if computing everything is quicker.
    ///
    /// Computing those keys from their old rows too shows what to take out without reading the result.
    pub(super) fn redo_keys(
        &self,
        key: &str,
        frames: &Tables<LazyFrame>,
        stored: impl Fn(&StepState) -> Parts,
        compute: impl Fn(Tables<LazyFrame>) -> Result<(LazyFrame, Findings)>,
    ) -> Result<Option<Redone>> {
        let Some((previous, old, new)) =
            self.basis().filter(|(previous, old, new)| !stored(previous).is_empty() && new.is_close_to(old))
        else {
            return Ok(None);
        };
        let Some(delta) = new.delta_from(old, &self.files)? else {
            return Ok(None);
        };
        let key_names = [key.to_owned()];
        let keys = delta.added.select([key])?.vstack(&delta.removed.select([key])?)?.unique_stable(
            None,
            UniqueKeepStrategy::Any,
            None,
        )?;
        let mut redone = Redone {
            parts: stored(previous),
            findings: previous.findings.clone(),
            note: format!("redid {} of `{key}`", words::counted(keys.height(), "value")),
        };
        if keys.height() == 0 {
            return Ok(Some(redone));
        }

        let old_rows =
            frame::collect(writes::matching(old.scan(&self.files)?, keys.clone().lazy(), &key_names, JoinType::Semi))?;
        let new_rows = Delta::between(&delta.removed, &old_rows)?.added.vstack(&delta.added)?;
        let on = |rows: DataFrame| {
            let mut frames = frames.clone();
            frames.0.insert(self.step.reads[0].1.clone(), rows.lazy());
            let (plan, findings) = compute(frames)?;
            Ok::<_, Error>((frame::collect(plan)?, findings))
        };
        let ((old_result, old_findings), (new_result, new_findings)) = (on(old_rows)?, on(new_rows)?);
        let change = Delta::between(&old_result, &new_result)?;
        let mut added = change.added;
        if change.removed.height() > 0 {
            redone.parts = self.files.filter_parts(&redone.parts, |rows| {
                Ok(writes::matching(rows, keys.clone().lazy(), &key_names, JoinType::Anti))
            })?;
            added = new_result;
        }
        redone.parts.push(self.files.write(added)?);
        redone.parts = self.files.tidy(redone.parts)?;

        let mut dropped: PlIndexMap<String, usize> = PlIndexMap::default();
        for gained in std::mem::take(&mut redone.findings.dropped).into_iter().chain(new_findings.dropped) {
            *dropped.entry(gained.reason).or_default() += gained.rows;
        }
        for (reason, rows) in dropped {
            let before: usize =
                old_findings.dropped.iter().filter(|old| old.reason == reason).map(|old| old.rows).sum();
            redone.findings.drop_rows(rows.saturating_sub(before), reason);
        }
        Ok(Some(redone))
    }
}
