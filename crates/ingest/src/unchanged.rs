//! Whether reading a frame as a file would change it. One that it would not needs no reading.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use chrono::NaiveDate;
use marketkit_contacts::normalise::is_placeholder_address;
use marketkit_core::prelude::*;
use marketkit_core::threads::{cores, side_by_side};

use crate::binding::Binding;
use crate::identity::{details, is_filler};
use crate::table::Table;
use crate::typing::quick::is_unchanged;
use crate::typing::values::EARLIEST_EVENT;
use crate::{FieldSpec, IfEmpty, Proposal};

/// With fewer rows, an id such as 9999 is taken for one person's.
const FILLER_ROWS: usize = 50;
/// From here on, a row is a reject.
const LARGEST_AMOUNT: f64 = 1e15;

/// For each field of people's ids, those that stand for nobody.
pub(crate) type Nobody = BTreeMap<String, Vec<String>>;

/// `None` where a row's other columns have a say in its fields.
pub(crate) fn nobody(table: &Table, binding: &Binding) -> Option<Nobody> {
    let mut nobody = Nobody::new();
    for field in &binding.fields {
        let people = field.placeholders.as_ref().zip(field.column);
        let has_details = people.is_some_and(|(_, column)| !details(table, column).is_empty());
        if field.shift != 0 || !field.minus.is_empty() || has_details {
            return None;
        }
        nobody.extend(people.map(|(ids, _)| (field.name.clone(), ids.clone())));
    }
    let is_plain = binding.cancellations.is_none() && binding.row_types.is_none();
    (binding.reading.is_none() && is_plain).then_some(nobody)
}

impl Proposal {
    /// Whether each field would get just its column's values, and no row be left out. The proposal
    /// is for a file of the first of these `rows`.
    pub fn leaves_unchanged(&self, rows: &DataFrame, timezone: Tz, today: NaiveDate) -> bool {
        let Some(nobody) = &self.nobody else {
            return false;
        };
        let is_kept = |(name, field): (&String, &FieldSpec)| -> Option<bool> {
            let column = rows.column(field.column.as_ref()?).ok()?;
            let is_filled = column.null_count() == 0 || field.if_empty != IfEmpty::Reject;
            Some(match field.kind {
                kind if !is_filled || !kind.accepts(column.dtype()) => false,
                FieldType::Id | FieldType::Text => {
                    are_unchanged(column, field.kind == FieldType::Id, nobody.get(name)).ok()?
                }
                FieldType::Currency => {
                    self.spec.mixed_currencies || column.drop_nulls().n_unique().ok()? <= 1
                }
                FieldType::Timestamp if self.spec.event_time.as_ref() == Some(name) => {
                    are_past(column, timezone, today).ok()?
                }
                FieldType::Money | FieldType::Number if let Ok(floats) = column.f64() => {
                    let (least, most) = floats.min_max().unwrap_or_default();
                    -LARGEST_AMOUNT < least && most < LARGEST_AMOUNT
                }
                _ => true,
            })
        };
        (self.spec.fields.iter()).all(|field| is_kept(field) == Some(true))
    }
}

fn are_unchanged(column: &Column, are_ids: bool, nobody: Option<&Vec<String>>) -> Result<bool> {
    let fillers = AtomicUsize::new(0);
    let is_someone = |id: &str, nobody: &Vec<String>| {
        let is_frequent_filler =
            || is_filler(id) && fillers.fetch_add(1, Ordering::Relaxed) >= FILLER_ROWS;
        !nobody.iter().any(|own| own == id) && !is_frequent_filler() && !is_placeholder_address(id)
    };
    let check = |part: Column| -> Result<bool> {
        if let Ok(texts) = part.str() {
            let is_kept = |text| {
                is_unchanged(text, are_ids) && nobody.is_none_or(|own| is_someone(text, own))
            };
            return Ok((texts.downcast_iter()).all(|own| own.non_null_values_iter().all(is_kept)));
        }
        let Some(nobody) = nobody else {
            return Ok(true);
        };
        // Only these could be spelt as a placeholder or a filler.
        let is_odd = |id: i64| id <= 0 || id % 10_000 == 9_999;
        let is_kept = |&id: &i64| !is_odd(id) || is_someone(&id.to_string(), nobody);
        let ids = part.cast(&DataType::Int64)?;
        Ok((ids.i64()?.downcast_iter())
            .all(|own| own.non_null_values_iter().all(|id| is_kept(&id))))
    };
    let length = column.len().div_ceil(cores());
    let parts = (0..cores()).map(|part| column.slice((part * length) as i64, length));
    Ok(side_by_side(parts, check)?
        .into_iter()
        .all(|is_kept| is_kept))
}

fn are_past(times: &Column, timezone: Tz, today: NaiveDate) -> Result<bool> {
    let time = || frame::named(times.name());
    let instant = |end: Expr| calendar::to_timestamp(end, times.dtype(), timezone).to_physical();
    let are_past = (instant(time().min()).gt_eq(lit(EARLIEST_EVENT)))
        .and(instant(time().max()).lt(lit(calendar::end_of_day(today, timezone))));
    let answer = times
        .clone()
        .into_frame()
        .lazy()
        .select([are_past])
        .collect()?;
    Ok(answer.columns()[0].bool()?.get(0) != Some(false))
}
