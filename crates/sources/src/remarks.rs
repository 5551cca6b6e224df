//! What a reader must know about a source's files, on every run.

use marketkit_core::money::{CENT, Money};
use marketkit_core::words::{counted, short_list};
use marketkit_store::Severity;

use crate::ledger::{Entry, SourceState, Status};
use crate::loader::Notes;

const MAX_NAMED: usize = 5;

pub(crate) fn remarks(source: &str, state: &SourceState) -> Notes {
    let mut notes: Notes = state
        .warnings
        .iter()
        .map(|warning| (Severity::Warning, warning.clone()))
        .collect();
    let mut tell = |severity: Severity, each: &dyn Fn(&Entry) -> Option<String>, then: &str| {
        let parts: Vec<String> = state.entries.iter().filter_map(each).collect();
        notes.extend((!parts.is_empty()).then(|| {
            (
                severity,
                format!("{source}: {}{then}", short_list(parts, MAX_NAMED)),
            )
        }));
    };
    let vanished = || {
        state
            .entries
            .iter()
            .filter(|entry| entry.status == Status::Vanished)
    };
    let rows = counted(
        vanished().map(|entry| entry.tally.read.rows).sum::<u64>(),
        "row",
    );
    tell(
        Severity::Warning,
        &|entry| {
            (entry.status == Status::Vanished && !entry.tally.is_foreign)
                .then(|| entry.name.clone())
        },
        &format!(
            " vanished; the {rows} from there are kept (`marketkit forget file NAME` removes them)"
        ),
    );
    let is = |entry: &Entry| {
        Some(format!(
            "{} is {}",
            entry.name,
            entry.tally.layout.as_ref()?
        ))
        .filter(|_| entry.status == Status::Present)
    };
    tell(
        Severity::Info,
        &|entry| is(entry).filter(|_| entry.tally.is_foreign),
        "; passed over",
    );
    tell(
        Severity::Warning,
        &|entry| {
            is(entry)
                .filter(|_| !entry.tally.is_foreign && entry.tally.data_rows() == 0)
                .map(|what| what + " with no rows")
        },
        ". Check the dates and filters of the export.",
    );
    tell(
        Severity::Warning,
        &differing_total,
        ". The rows count; the export may be filtered or cut short.",
    );
    notes
}

/// Platforms round each row to the cent, so a total can be off by that much for each.
fn differing_total(entry: &Entry) -> Option<String> {
    let (stated, summed) = (entry.tally.own_total?, entry.tally.read.amount);
    let rounding =
        Money(CENT * i128::from(entry.tally.read.rows)).max(Money(stated.0.abs() / 10_000));
    (Money((stated - summed).0.abs()) > rounding).then(|| {
        format!(
            "the rows of {} add up to {}, but its total row says {}",
            entry.name,
            summed.rounded(None),
            stated.rounded(None)
        )
    })
}
