//! Taking in what tables say, some of the people at a time where all would not fit in memory.

use marketkit_contacts::{Arrivals, Circles, Evidence, IdColumns, OptOuts, Role, Table, Unread};
use marketkit_core::consent::ConsentRules;
use marketkit_core::prelude::*;

/// Its cells, its keys and their hashes.
const BYTES_PER_RECORD: u64 = 800;

/// A [`Table`] that owns its parts.
pub(super) struct Witness {
    pub name: String,
    pub rows: LazyFrame,
    pub columns: IdColumns,
    pub role: Role,
    pub event_time: Option<String>,
    pub arrivals: Arrivals,
}

impl Witness {
    fn table<'a>(&'a self, rows: LazyFrame, turned: &'a [String]) -> Table<'a> {
        Table {
            name: &self.name,
            rows,
            columns: &self.columns,
            role: self.role,
            event_time: self.event_time.as_deref(),
            arrivals: &self.arrivals,
            turned,
        }
    }
}

pub(super) fn unreadable(table: &str, error: Error) -> Error {
    error.within(format!("the opt-outs in `{table}` cannot be read"))
}

/// Takes in all that can be read, and then fails if something could not be.
pub(super) fn take_in(
    opt_outs: &mut OptOuts,
    witnesses: &[Witness],
    rules: &ConsentRules,
    room: u64,
) -> Result<()> {
    let (mut failure, mut unread) = (None, Unread::default());
    let mut read = |tables: Vec<LazyFrame>, turned: &[Vec<String>]| {
        let mut evidence = Evidence::new(rules.clone());
        for ((witness, rows), turned) in witnesses.iter().zip(tables).zip(turned) {
            if let Err(error) = evidence.read(&witness.table(rows, turned)) {
                failure.get_or_insert(unreadable(&witness.name, error));
            }
        }
        unread.add(&evidence.unread);
        evidence
    };
    match divided(opt_outs, witnesses, rules, room) {
        Ok(Some((circles, turned))) => {
            // The circles take the other half.
            let rounds = (circles.records as u64 * BYTES_PER_RECORD).div_ceil(room / 2);
            circles.take_in(opt_outs, rounds.clamp(1, 256) as IdxSize, |own| {
                read(own, &turned)
            });
        }
        // A table that cannot be read must not keep the others' opt-outs out.
        Ok(None) | Err(_) => {
            let tables = witnesses.iter().map(|own| own.rows.clone()).collect();
            opt_outs.take_in(&read(tables, &vec![Vec::new(); witnesses.len()]));
        }
    }
    failure.map_or_else(|| unread.require_none(), Err)
}

/// The circles, and each table's turned columns. `None` if all records fit in `room`.
fn divided(
    opt_outs: &OptOuts,
    witnesses: &[Witness],
    rules: &ConsentRules,
    room: u64,
) -> Result<Option<(Circles, Vec<Vec<String>>)>> {
    let (evidence, mut tables, mut records) = (Evidence::new(rules.clone()), Vec::new(), 0);
    for own in witnesses {
        let mut rows = own.rows.clone();
        match evidence.few_rows(&own.table(rows.clone(), &[]))? {
            Some(is_read) => rows = rows.filter(is_read),
            None => records += frame::count(rows.clone())?,
        }
        tables.push((rows, own.columns.clone()));
    }
    if records * BYTES_PER_RECORD <= room {
        return Ok(None);
    }
    let turned = (witnesses.iter()).map(|own| evidence.turned_columns(own.rows.clone(), own.role));
    let circles = Circles::of(&tables, opt_outs, rules.country)?;
    Ok(Some((circles, turned.collect::<Result<_>>()?)))
}
