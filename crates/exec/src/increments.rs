//! Doing only the work that a change in a step's main input calls for.

use marketkit_core::prelude::*;
use marketkit_store::Parts;
use marketkit_store::rows::Delta;

use crate::plan::WriteMode;
use crate::state::StepState;
use crate::task::Task;
use crate::view::{View, at_most};
use crate::writes;

pub(crate) struct Redone {
    pub parts: Parts,
    pub findings: Findings,
    pub note: String,
}

impl Task {
    /// The rows that the main input has gained. `None` if the step must start over: it has changed,
    /// or rows that it built on have gone.
    pub(crate) fn new_rows(&self) -> Result<Option<DataFrame>> {
        let builds_on_old = self.step.writing.mode != WriteMode::Replace;
        let can_go_on = |&(_, old, new): &(&StepState, &View, &View)| match self.step.writing.mode {
            WriteMode::Replace => true,
            // Of two rows with one key the later counts, so the new rows must come last.
            WriteMode::Merge => old.cut == new.cut && new.parts.starts_with(&old.parts),
            _ => new.is_close_to(old),
        };
        let Some((_, old, new)) = self.basis().filter(can_go_on) else {
            return Ok(None);
        };
        // However many, since all rows in place of the new ones could give another result.
        Ok(new
            .delta_from(old, &self.files, u64::MAX)?
            .filter(|delta| !builds_on_old || delta.removed.height() == 0)
            .map(|delta| delta.added))
    }

    /// Updates the `stored` result of a per-key `compute` for the keys whose rows have changed.
    /// `None` if there is no such result, or if computing everything is quicker.
    ///
    /// Where rows were only added and `merge` can combine results, no old input row is read.
    /// Otherwise the keys are computed from their old rows too, which shows what to take out of the
    /// result.
    pub(crate) fn redo_keys(
        &self,
        key: &[String],
        frames: &Tables<LazyFrame>,
        stored: impl Fn(&StepState) -> Parts,
        compute: impl Fn(Tables<LazyFrame>) -> Result<(LazyFrame, Findings)>,
        merge: impl Fn(LazyFrame) -> Option<LazyFrame>,
    ) -> Result<Option<Redone>> {
        let Some((previous, old, new)) = self
            .basis()
            .filter(|(previous, old, new)| !stored(previous).is_empty() && new.is_close_to(old))
        else {
            return Ok(None);
        };
        let max_rows = new.max_changed_rows(&self.files, &self.workers.memory)?;
        let Some(delta) = new.delta_from(old, &self.files, max_rows)? else {
            return Ok(None);
        };
        let key: Vec<String> = key
            .iter()
            .filter(|name| delta.added.schema().contains(name))
            .cloned()
            .collect();
        let keys = delta
            .added
            .select(&key)?
            .vstack(&delta.removed.select(&key)?)?
            .unique_stable(None, UniqueKeepStrategy::Any, None)?;
        let note = format!(
            "redid {} of {}",
            words::counted(keys.height(), "value"),
            words::list(&key)
        );
        let mut redone = Redone {
            parts: stored(previous),
            findings: previous.findings.clone(),
            note,
        };
        let on = |rows: DataFrame| {
            let mut frames = frames.clone();
            frames.0.insert(self.step.reads[0].1.clone(), rows.lazy());
            let (plan, findings) = compute(frames)?;
            Ok::<_, Error>((frame::collect(plan)?, findings))
        };
        let rows_of = |plan: LazyFrame, keys: &DataFrame| {
            writes::matching(
                frame::within_range_of(plan, keys),
                keys.clone().lazy(),
                &key,
                JoinType::Semi,
            )
        };

        let (of_added, _) = on(delta.added.clone())?;
        let earlier = rows_of(self.files.scan(&redone.parts)?, &of_added.select(&key)?);
        let merged = merge(concat([earlier, of_added.lazy()], UnionArgs::default())?)
            .filter(|_| delta.removed.height() == 0);
        let (outdated, replacement) = match merged.map(frame::collect).transpose()? {
            Some(merged) => (merged.clone(), merged),
            None => {
                let Some(old_rows) = at_most(rows_of(old.scan(&self.files)?, &keys), max_rows)?
                else {
                    return Ok(None);
                };
                let new_rows = Delta::between(&delta.removed, &old_rows)?
                    .added
                    .vstack(&delta.added)?;
                let ((before, old_findings), (after, new_findings)) =
                    (on(old_rows)?, on(new_rows)?);
                recount_dropped(&mut redone.findings, old_findings, new_findings);
                match Delta::between(&before, &after)? {
                    Delta { added, removed } if removed.height() == 0 => (removed, added),
                    _ => (before, after),
                }
            }
        };
        if outdated.height() > 0 {
            redone.parts = self.files.filter_parts(&redone.parts, |rows| {
                Ok(writes::matching(
                    rows,
                    outdated.clone().lazy(),
                    &key,
                    JoinType::Anti,
                ))
            })?;
        }
        redone.parts.push(self.files.write(replacement)?);
        // Tidying drops an empty first file that set the order of the columns.
        let columns = frame::schema_of(&self.files.scan(&redone.parts)?)?;
        Ok(Some(Redone {
            parts: self
                .files
                .reordered(&self.files.tidy(redone.parts)?, &columns)?,
            ..redone
        }))
    }
}

/// Takes the rows that `before` dropped out of the counts of `all`, and adds those that `after`
/// dropped.
fn recount_dropped(all: &mut Findings, before: Findings, after: Findings) {
    let mut dropped: PlIndexMap<String, usize> = PlIndexMap::default();
    for gained in std::mem::take(&mut all.dropped)
        .into_iter()
        .chain(after.dropped)
    {
        *dropped.entry(gained.reason).or_default() += gained.rows;
    }
    for (reason, rows) in dropped {
        let gone: usize = before
            .dropped
            .iter()
            .filter(|old| old.reason == reason)
            .map(|old| old.rows)
            .sum();
        all.drop_rows(rows.saturating_sub(gone), reason);
    }
}
