//! Accounting for every row and every amount that was read.

use std::collections::BTreeMap;

use marketkit_core::frame::ASIDE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use marketkit_ingest::{Count, IfEmpty, Tally};
use marketkit_store::{Cut, Part};

use crate::ledger::{PartSums, SourceState};
use crate::loader::Loader;

const AFTER_AS_OF: &str = "after the as-of time";

/// `value` names the column of their amounts.
pub fn count(rows: &DataFrame, value: Option<&str>) -> Result<Count> {
    let amount = value
        .filter(|_| rows.height() > 0)
        .map(|value| money::total(rows.column(value)?))
        .transpose()?;
    Ok(Count {
        rows: rows.height() as u64,
        amount: amount.unwrap_or_default(),
    })
}

impl Loader<'_> {
    pub fn update_sums(&self, state: &mut SourceState) -> Result<()> {
        let parts = [&state.rows[..], &state.replaced].concat();
        let of_part = |part: &Part| {
            let known = state.sums.get(&part.file).cloned();
            Ok((
                part.file.clone(),
                known.map_or_else(|| self.sums(part, None), Ok)?,
            ))
        };
        state.sums = side_by_side(&parts, of_part)?.into_iter().collect();
        Ok(())
    }

    /// Read back from the store, so that a row lost on its way there would show.
    fn sums(&self, part: &Part, cut: Option<&Cut>) -> Result<PartSums> {
        if part.rows == 0 {
            return Ok(PartSums::default());
        }
        let spec = self.spec;
        let empty = spec
            .fields
            .iter()
            .filter(|(_, field)| field.if_empty == IfEmpty::SetAside);
        let mut reasons: Vec<(String, Expr)> = cut
            .iter()
            .map(|cut| (AFTER_AS_OF.into(), cut.keeps().not()))
            .collect();
        reasons.extend(empty.map(|(name, _)| {
            (
                format!("no {}", name.replace('_', " ")),
                frame::named(name).is_null(),
            )
        }));
        let sum = |rows: LazyFrame| {
            let amount = spec
                .value
                .iter()
                .map(|value| frame::named(value).sum().alias("amount"));
            let last = spec.event_time.iter().map(|time| {
                let times = frame::named(time).to_physical();
                let happened = match &spec.planned_unless {
                    Some(field) => times.filter(frame::named(field).is_not_null()),
                    None => times,
                };
                happened.max().alias("last")
            });
            let sums =
                frame::collect(rows.select(amount.chain(last).chain([len()]).collect::<Vec<_>>()))?;
            let amount = sums
                .column("amount")
                .map_or(Ok(Money::default()), money::total)?;
            let count = Count {
                rows: sums.column("len")?.get(0)?.extract().unwrap_or(0),
                amount,
            };
            Ok::<_, Error>((
                count,
                sums.column("last")
                    .ok()
                    .and_then(|last| last.i64().ok()?.get(0)),
            ))
        };

        let mut left = self.files.scan(std::slice::from_ref(part))?;
        let (all, last_event) = sum(left.clone())?;
        let mut set_aside = BTreeMap::new();
        for (reason, applies) in reasons {
            set_aside.insert(reason, sum(left.clone().filter(applies.clone()))?.0);
            left = left.filter(applies.not());
        }
        Ok(PartSums {
            all,
            set_aside,
            last_event,
        })
    }
}

pub fn reconciliation_schema() -> Schema {
    frame::schema([
        ("source", DataType::String),
        ("outcome", DataType::String),
        ("reason", DataType::String),
        ("rows", DataType::Int64),
        ("amount", money::DATA_TYPE),
        ("rows_read", DataType::Int64),
        ("amount_read", money::DATA_TYPE),
        ("file", DataType::String),
        ("sum_of_rows", money::DATA_TYPE),
        ("own_total", money::DATA_TYPE),
        ("difference", money::DATA_TYPE),
    ])
}

/// A source's rows of the table `reconciliation`. They add up to what was read, or this fails.
pub fn reconcile(loader: &Loader, state: &SourceState, cut: Option<&Cut>) -> Result<DataFrame> {
    let (mut kept, mut set_aside) = (Count::default(), BTreeMap::<String, Count>::new());
    // Planned rows lie after the last event.
    let is_uncut = |sums: &PartSums, cut: &Cut| {
        loader.spec.planned_unless.is_none() && sums.last_event.is_none_or(|last| last < cut.end)
    };
    let sums = |part: &Part, cut: Option<&Cut>| match state.sums.get(&part.file) {
        Some(sums) if cut.is_none_or(|cut| is_uncut(sums, cut)) => Ok(sums.clone()),
        _ => loader.sums(part, cut),
    };
    for part in &state.rows {
        let sums = sums(part, cut)?;
        kept += sums.all;
        for (reason, count) in sums.set_aside {
            kept -= count;
            *set_aside.entry(reason).or_default() += count;
        }
    }
    for part in &state.replaced {
        *set_aside
            .entry("replaced by a newer file".into())
            .or_default() += sums(part, None)?.all;
    }
    for part in &state.aside {
        let rows = frame::collect(loader.files.scan_stored(std::slice::from_ref(part))?)?;
        for alike in rows.partition_by([ASIDE_COLUMN], true)? {
            let reason = alike
                .column(ASIDE_COLUMN)?
                .str()?
                .get(0)
                .unwrap_or_default();
            *set_aside.entry(reason.into()).or_default() +=
                count(&alike, loader.spec.value.as_deref())?;
        }
    }
    // A file whose total can be compared has a line of its own.
    let (mut totals, mut read) = (Vec::new(), state.total(|entry| entry.tally.read));
    for entry in &state.entries {
        for (reason, &rows) in &entry.tally.set_aside {
            let count = Count {
                rows,
                amount: entry
                    .tally
                    .amounts_aside
                    .get(reason)
                    .copied()
                    .unwrap_or_default(),
            };
            read.amount += count.amount;
            match entry.tally.own_total.filter(|_| reason == Tally::TOTAL_ROW) {
                Some(own_total) => {
                    totals.push((count, (&entry.name, entry.tally.read.amount, own_total)))
                }
                None => *set_aside.entry(reason.clone()).or_default() += count,
            }
        }
    }
    set_aside.insert("forgotten".into(), state.total(|entry| entry.forgotten));

    let mut lines = vec![("kept", None, kept)];
    lines.extend(
        set_aside
            .iter()
            .map(|(reason, count)| ("set aside", Some(reason.as_str()), *count)),
    );
    lines.push((
        "rejected",
        Some("cannot be read"),
        state.total(|entry| entry.tally.rejected),
    ));
    lines.retain(|(_, reason, count)| reason.is_none() || count.rows > 0);
    let others = lines.len();
    lines.extend(
        totals
            .iter()
            .map(|(count, _)| ("set aside", Some(Tally::TOTAL_ROW), *count)),
    );
    let compared =
        || std::iter::repeat_n(None, others).chain(totals.iter().map(|(_, total)| Some(*total)));
    let mut accounted = Count::default();
    lines.iter().for_each(|&(_, _, count)| accounted += count);
    if accounted != read {
        let cause = format!(
            "{} rows worth {} were read from `{}`, but {} worth {} are accounted for",
            read.rows, read.amount, loader.source, accounted.rows, accounted.amount
        );
        return Err(Error::failed(cause)
            .fix("the warehouse is damaged: restore it from a backup, or move it away to load the files afresh"));
    }
    let adds_up = loader.spec.value.is_some() && !state.has_two_currencies();
    let amount = |count: Count| adds_up.then_some(count.amount.0);
    Ok(DataFrame::new_infer_height(vec![
        Column::new("source".into(), vec![loader.source; lines.len()]),
        Column::new(
            "outcome".into(),
            lines.iter().map(|line| line.0).collect::<Vec<_>>(),
        ),
        Column::new(
            "reason".into(),
            lines.iter().map(|line| line.1).collect::<Vec<_>>(),
        ),
        Column::new(
            "rows".into(),
            lines
                .iter()
                .map(|line| line.2.rows as i64)
                .collect::<Vec<_>>(),
        ),
        money::column("amount", lines.iter().map(|line| amount(line.2))),
        Column::new("rows_read".into(), vec![read.rows as i64; lines.len()]),
        money::column("amount_read", vec![amount(read); lines.len()]),
        frame::optional_text_column("file", compared().map(|total| Some(total?.0))),
        money::column("sum_of_rows", compared().map(|total| Some(total?.1.0))),
        money::column("own_total", compared().map(|total| Some(total?.2.0))),
        money::column(
            "difference",
            compared().map(|total| total.map(|(_, summed, own)| (summed - own).0)),
        ),
    ])?)
}
