//! Doing only the work that a change in a step's inputs calls for.
//!
//! The work is done twice on the rows that matter: as they were, which shows what to take out of
//! the stored result, and as they are.

use std::collections::BTreeMap;

use marketkit_core::StageStep;
use marketkit_core::change::{Change, Delta};
use marketkit_core::prelude::*;
use marketkit_store::{Cut, Parts, row_count};

use crate::changed_keys::{ChangedKeys, having};
use crate::plan::WriteMode;
use crate::shards::Demand;
use crate::state::StepState;
use crate::task::Task;
use crate::view::{FEW_ROWS, View, Views};

/// Where more than one row in this many belongs to a changed key, starting over is quicker.
const MAX_SHARE: u64 = 4;
/// The same for changed rows and sums, which stream a few columns where a change holds all.
const MAX_SUMMED_SHARE: u64 = 16;

type Compute<'a> = &'a dyn Fn(Tables<LazyFrame>) -> Result<(Tables<LazyFrame>, Findings)>;

/// A stage, or one of its passes.
pub(crate) struct Work<'a> {
    pub demand: &'a Demand,
    pub views: &'a Views,
    /// The last run, which had the same logic.
    pub previous: &'a StepState,
    /// The tables that it left.
    pub stored: &'a BTreeMap<String, Parts>,
    pub compute: Compute<'a>,
    pub pass: Option<&'a Pass<'a>>,
}

pub(crate) struct Redone {
    pub tables: BTreeMap<String, Parts>,
    pub findings: Findings,
    pub memo: Option<String>,
    pub note: String,
}

impl Task {
    /// The rows that the main input has gained. `None` if the step must start over: it has changed,
    /// or rows that it built on have gone.
    pub(crate) fn new_rows(&self) -> Result<Option<DataFrame>> {
        let (main, mode) = (self.step.main_input(), self.step.writing.mode);
        let Some(previous) = self.basis() else {
            return Ok(None);
        };
        let is_same = |(table, view)| table == main || previous.inputs.get(table) == Some(view);
        let can_go_on = |&(old, new): &(&View, &View)| match mode {
            _ if !self.inputs.iter().all(is_same) => false,
            WriteMode::Replace => true,
            // Of two rows with one key the later counts, so the new rows must come last.
            WriteMode::Merge => old.cut == new.cut && new.parts.starts_with(&old.parts),
            _ => new.is_close_to(old),
        };
        let views = previous.inputs.get(main).zip(self.inputs.get(main));
        let Some((old, new)) = views.filter(can_go_on) else {
            return Ok(None);
        };
        // However many, since all rows in place of the new ones could give another result.
        Ok(new
            .delta_from(old, &self.files, u64::MAX)?
            .filter(|delta| mode == WriteMode::Replace || delta.removed.height() == 0)
            .map(|delta| delta.added))
    }

    /// Brings the stored tables of `work` up to date for the rows or keys that have changed. `None`
    /// if there are no such tables, or if computing everything is quicker.
    pub(crate) fn redo(&self, work: &Work) -> Result<Option<Redone>> {
        let Some(looked_up) = self.lookup_changes(work)? else {
            return Ok(None);
        };
        let Some(changes) = self.changes(work)? else {
            return Ok(None);
        };
        let on = |rows: Vec<DataFrame>, is_old: bool| {
            let mut frames = Tables::of([]);
            for (table, view) in work.views {
                let old = looked_up.optional(table).filter(|_| is_old);
                let rows = old.map_or_else(|| view.scan(&self.files), |own| Ok(own.old))?;
                frames.0.insert(table.clone(), rows);
            }
            let some = work.demand.split.iter().zip(rows);
            (frames.0).extend(some.map(|((table, _), rows)| (table.clone(), rows.lazy())));
            let (tables, findings) = (work.compute)(frames)?;
            let collect = |(table, plan)| Ok((table, frame::collect(plan)?));
            let tables = tables.0.into_iter().map(collect);
            Ok::<_, Error>((tables.collect::<Result<Tables<DataFrame>>>()?, findings))
        };
        let side = |rows: fn(&Delta) -> &DataFrame| {
            Vec::from_iter(changes.iter().map(|change| rows(&change.rows).clone()))
        };
        let (added, removed) = (side(|rows| &rows.added), side(|rows| &rows.removed));
        let none = || Findings::default();
        let (note, before, after) = match &work.demand.scope {
            Scope::Key(key) => {
                let Some(keys) = ChangedKeys::of(key, &changes, &looked_up)? else {
                    return Ok(None);
                };
                let note = keys.in_words();
                let merge = work.pass.and_then(|pass| pass.merge.as_ref());
                let merged = match merge.filter(|_| removed[0].height() == 0) {
                    Some(merge) => self.merged(work, &keys.whole, on(added, false)?.0, merge)?,
                    None => None,
                };
                match merged {
                    Some([before, after]) => (note, (before, none()), (after, none())),
                    None => match keys.rows(&changes)? {
                        Some((old, new)) => (note, on(old, true)?, on(new, false)?),
                        None => return Ok(None),
                    },
                }
            }
            _ => {
                let rows = added[0].height().max(removed[0].height());
                (
                    words::counted(rows, "row"),
                    on(removed, true)?,
                    on(added, false)?,
                )
            }
        };
        let mut redone = Redone {
            tables: BTreeMap::new(),
            findings: work.previous.findings.clone(),
            memo: None,
            note: format!("redid {note}"),
        };
        recount_dropped(&mut redone.findings, before.1, after.1);
        for (table, after) in after.0.0 {
            let Some(parts) = self.revised(work, &table, before.0.get(&table)?, after)? else {
                return Ok(None);
            };
            redone.tables.insert(table, parts);
        }
        Ok(Some(redone))
    }

    /// The same for a stage that finds the rows to redo itself, from the `memo` of its last run.
    pub(crate) fn revise(
        &self,
        stage: &StageStep,
        inputs: &Tables<LazyFrame>,
        memo: &str,
        work: &Work,
    ) -> Result<Option<Redone>> {
        let mut changes = Tables::of([]);
        for (table, new) in work.views {
            let views = work.previous.view(table).zip(Some(new.clone()));
            let Some(change) = self.change(views, false, work.views.len())? else {
                return Ok(None);
            };
            changes.0.insert(table.clone(), change);
        }
        let Some(revision) = stage.revise(inputs, &changes, memo, &self.context)? else {
            return Ok(None);
        };
        let (table, after) = (&self.step.tables[0], revision.after);
        let rows = frame::collect(after.tables.main)?;
        let parts = self.revised(work, table, revision.before, rows)?;
        Ok(parts.map(|parts| Redone {
            tables: [(table.clone(), parts)].into(),
            findings: after.findings,
            memo: after.memo,
            note: format!("redid {}", revision.what),
        }))
    }

    /// Of the tables that `work` needs whole, where they differ. `None` unless their keys tell which
    /// rows that reaches.
    fn lookup_changes(&self, work: &Work) -> Result<Option<Tables<Change>>> {
        let mut changes = Tables::of([]);
        for (table, _) in &work.demand.whole {
            let (old, new) = (work.previous.view(table), work.views.get(table).cloned());
            if old == new {
                continue;
            }
            let views = (old.zip(new)).filter(|_| work.demand.partly_keyed.contains(table));
            let Some(change) = self.change(views, false, work.views.len())? else {
                return Ok(None);
            };
            changes.0.insert(table.clone(), change);
        }
        Ok(Some(changes))
    }

    /// Of each table that `work` splits. `None` if one of those has changed too much.
    fn changes(&self, work: &Work) -> Result<Option<Vec<Change>>> {
        let Demand { scope, split, .. } = work.demand;
        let old = |table: &str| work.previous.view(table);
        if work.stored.is_empty() || split.is_empty() {
            return Ok(None);
        }
        let only_adds_up = work.pass.is_some_and(|pass| pass.only_adds_up);
        // Work on single rows keeps their order, on which a merge or an export may rest.
        let keeps_order = *scope == Scope::Row && !only_adds_up;
        let change = |(table, _): &(String, u32)| {
            let views = old(table).zip(work.views.get(table).cloned());
            let views = views.and_then(|views| match *table == split[0].0 {
                true => self.as_the_pass_sees(work, views),
                false => Some(views),
            });
            let views =
                views.filter(|(old, new)| !only_adds_up || new.is_within(MAX_SUMMED_SHARE, old));
            self.change(views, keeps_order, split.len())
        };
        split.iter().map(change).collect()
    }

    /// From the old to the new view of one of so many `tables`. `None` if that is too much.
    fn change(
        &self,
        views: Option<(View, View)>,
        keeps_order: bool,
        tables: usize,
    ) -> Result<Option<Change>> {
        let files = &self.files;
        let Some((old, new)) = views.filter(|(old, new)| new.is_close_to(old)) else {
            return Ok(None);
        };
        let max_rows = new.max_changed_rows(files, &self.workers.memory)? / tables as u64;
        let rows = match keeps_order {
            true if !new.continues(&old, files)? => None,
            true => new.moves_from(&old, files, max_rows)?,
            false => new.delta_from(&old, files, max_rows)?,
        };
        let change = |rows| {
            Ok(Change {
                old: old.scan(files)?,
                rows,
                max_rows: max_rows.min((row_count(&old.parts) / MAX_SHARE).max(FEW_ROWS)),
            })
        };
        rows.map(change).transpose()
    }

    /// The old and the new view of a table, each [until](Pass::until) its run's end. `None` where
    /// the end has gone back, since the work then no longer sees the rows to take out.
    fn as_the_pass_sees(&self, work: &Work, (old, new): (View, View)) -> Option<(View, View)> {
        let Some((column, end)) = work.pass.and_then(|pass| pass.until.as_ref()) else {
            return Some((old, new));
        };
        let earlier = Context {
            interval: work.previous.interval,
            ..self.context.clone()
        };
        let until = |end, view: View| {
            let column = column.to_string();
            view.cut.is_none().then_some(View {
                cut: Some(Cut { column, end }),
                ..view
            })
        };
        match (end(&earlier), end(&self.context)) {
            (None, None) => Some((old, new)),
            (Some(then), Some(now)) if then <= now => until(then, old).zip(until(now, new)),
            _ => None,
        }
    }

    /// The stored rows of a mergeable pass that those `of_added` rows go into, before and after.
    fn merged(
        &self,
        work: &Work,
        keys: &DataFrame,
        of_added: Tables<DataFrame>,
        merge: impl Fn(LazyFrame, &Context) -> Option<LazyFrame>,
    ) -> Result<Option<[Tables<DataFrame>; 2]>> {
        let Some(stored) = work.stored.get(Pass::MERGED) else {
            return Ok(None);
        };
        let of_added = of_added.get(Pass::MERGED)?;
        let keys = of_added.select(keys.get_column_names_owned())?;
        let earlier = frame::collect(having(self.files.scan(stored)?, &keys)?)?;
        let both = concat(
            [earlier.clone().lazy(), of_added.lazy()],
            UnionArgs::default(),
        )?;
        let merged = merge(both, &self.context).map(frame::collect).transpose()?;
        let table = |rows| Tables::of([(Pass::MERGED, rows)]);
        Ok(merged.map(|merged| [earlier, merged].map(table)))
    }

    /// The stored `table` with the rows `after` in place of those `before`. `None` if it does not
    /// have those.
    fn revised(
        &self,
        work: &Work,
        table: &str,
        before: DataFrame,
        after: DataFrame,
    ) -> Result<Option<Parts>> {
        let Some(stored) = work.stored.get(table).filter(|parts| !parts.is_empty()) else {
            return Ok(None);
        };
        let mut columns = after.get_column_names_owned();
        columns.retain(|column| work.pass.is_some_and(|pass| pass.adds_up(table, column)));
        if !columns.is_empty() {
            let sums = added_up(self.files.scan(stored)?, before, after, &columns)?;
            return self.files.sink(sums).map(Some);
        }
        let (removed, added) = match &work.demand.scope {
            Scope::Key(key) => to_replace(key, &before, &after)?,
            Scope::Row => (before, after),
            Scope::Global => to_replace(&[], &before, &after)?,
        };
        let keeps_order = work.demand.scope == Scope::Row;
        let kept = self.files.without(stored, &removed, keeps_order)?;
        kept.map(|kept| self.files.with(kept, added)).transpose()
    }
}

/// The rows to take out, and those to add. A key that loses a row has all its rows replaced, so
/// that they stay in their order.
fn to_replace(
    key: &[String],
    before: &DataFrame,
    after: &DataFrame,
) -> Result<(DataFrame, DataFrame)> {
    let Delta { added, removed } = Delta::between(before, after)?;
    let key = Vec::from_iter(key.iter().filter(|name| after.schema().contains(name)));
    if removed.height() == 0 || key.is_empty() {
        return Ok((removed, added));
    }
    let keys = removed.select(key)?;
    let of_keys = |rows: &DataFrame| frame::collect(having(rows.clone().lazy(), &keys)?);
    let of_others = Delta::between(&of_keys(&added)?, &added)?.added;
    Ok((of_keys(before)?, of_keys(after)?.vstack(&of_others)?))
}

/// The `stored` sums in `columns`, less those `before` and with those `after`.
fn added_up(
    stored: LazyFrame,
    before: DataFrame,
    after: DataFrame,
    columns: &[PlSmallStr],
) -> Result<LazyFrame> {
    let each = |change: fn(Expr) -> Expr| {
        Vec::from_iter(columns.iter().map(|own| change(frame::named(own))))
    };
    let names = after.get_column_names_owned();
    let by = names.iter().filter(|name| !columns.contains(name));
    let by = Vec::from_iter(by.cloned().map(col));
    let parts = [
        stored,
        after.lazy(),
        before.lazy().with_columns(each(|sum| -sum)),
    ];
    let all = concat(parts, UnionArgs::default())?;
    let sums = match by.is_empty() {
        true => all.select(each(Expr::sum)),
        false => all.group_by_stable(by).agg(each(Expr::sum)),
    };
    let sums = sums.filter(any_horizontal(each(|sum| sum.neq(lit(0))))?);
    Ok(sums.select(Vec::from_iter(names.into_iter().map(col))))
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
