//! `count(DISTINCT x)` as a sum over the rows on which a value first stands in its group.
//!
//! Polars groups all rows again for each such count, and holds their keys and values. Here they are
//! read once more, and only a hash of each distinct one is held.

use marketkit_core::codes::hashes;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;

use crate::planner::Planner;
use crate::relation::{Attribute, Relation};
use crate::types::Type;

/// A hash in a set that is half full, and is about to grow.
const BYTES_PER_VALUE: u64 = 50;

/// The values of a count, and the flag that marks their first rows.
pub(crate) struct Counted {
    pub values: Attribute,
    pub is_first: Attribute,
}

#[derive(Clone, Default)]
struct Firsts {
    seen: PlHashSet<u128>,
    marks: Vec<bool>,
}

impl Planner<'_> {
    /// Adds the flag of each of `counts` to `rows`, which come in the same order whenever they are
    /// read.
    pub fn mark_firsts(
        &self,
        rows: &mut Relation,
        keys: &[Attribute],
        counts: &[Counted],
    ) -> Result<()> {
        if counts.is_empty() {
            return Ok(());
        }
        let room = self.footprint.map_or(u64::MAX, |footprint| footprint.room);
        let bytes = |all: &[Firsts]| {
            let values: usize = all.iter().map(|own| own.seen.len()).sum();
            values as u64 * BYTES_PER_VALUE
        };
        let take = move |(all, rows): &mut (Vec<Firsts>, u64), batch: DataFrame| {
            *rows += batch.height() as u64;
            if bytes(all) > room {
                return Ok(());
            }
            for (Firsts { seen, marks }, hashes) in all.iter_mut().zip(batch.columns()) {
                for hashes in hashes.u128()?.downcast_iter() {
                    let is_first = |hash: Option<&u128>| hash.is_some_and(|own| seen.insert(*own));
                    marks.extend(hashes.iter().map(is_first));
                }
            }
            Ok(())
        };
        let none = (vec![Firsts::default(); counts.len()], 0);
        let (all, count) = frame::fold_batches(hashed(rows, keys, counts), true, none, take)?;
        // The rows that were left once there was no room are taken to be like the others.
        let share_read = all[0].marks.len().max(1) as f64 / count.max(1) as f64;
        let needed = (bytes(&all) as f64 / share_read) as u64;
        self.hold_bytes(needed, "the values of a distinct count")?;

        let row = Attribute::new("row", Type::Integer);
        let flag = |(Firsts { marks, .. }, count): (Firsts, &Counted)| {
            let marks = Column::new("marks".into(), marks);
            let flags = row.expr().map(
                move |rows| marks.take(rows.idx()?),
                |_, row| Ok(Field::new(row.name().clone(), DataType::Boolean)),
            );
            flags.alias(&count.is_first.id)
        };
        let flags = Vec::from_iter(all.into_iter().zip(counts).map(flag));
        rows.plan = (rows.plan.clone().with_row_index(&row.id, None)).with_columns(flags);
        Ok(())
    }
}

/// For each count, a hash of each row's group and value. It is null where the value is.
fn hashed(rows: &Relation, keys: &[Attribute], counts: &[Counted]) -> LazyFrame {
    let keys = Vec::from_iter(keys.iter().map(|key| key.id.clone()));
    let values = Vec::from_iter(counts.iter().map(|own| own.values.id.clone()));
    let read = Vec::from_iter(keys.iter().chain(&values).map(|id| frame::named(id)));
    let schema = frame::schema(values.iter().map(|id| (id.as_str(), DataType::UInt128)));
    let hash = move |batch: DataFrame| {
        let groups = hashes(batch.select(&keys)?.columns())?;
        let of_values = |id: &String| {
            let values = batch.column(id)?;
            let mut known = hashes(&[values.drop_nulls()])?.into_iter();
            let is_known = values.is_not_null();
            let both = is_known.iter().enumerate().map(|(row, is_known)| {
                let value = is_known.filter(|own| *own).and_then(|_| known.next())?;
                // Turned, so that a value and an equal key do not cancel out.
                Some(value.rotate_left(1) ^ groups.get(row).unwrap_or(&0))
            });
            let both: UInt128Chunked = both.collect();
            Ok(both.with_name(id.into()).into_column())
        };
        let columns = values.iter().map(of_values).collect::<PolarsResult<_>>()?;
        DataFrame::new(batch.height(), columns)
    };
    let schema = move |_: &Schema| Ok(Arc::new(schema.clone()));
    let rows = rows.plan.clone().select(read);
    rows.map(hash, OptFlags::STREAMING, Some(Arc::new(schema)), None)
}
