//! What `new` asks on a terminal, where it would otherwise stop and name a flag.

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::{Error, words};
use marketkit_ingest::{DateOrder, DecimalMark, Reader, SourceKind, SourceSpec, sample_values};

/// Puts a question with its possible answers to the user, and gives the index of theirs.
pub type Ask = fn(&str, &[String]) -> Option<usize>;

/// Settles what `error` leaves open about `file`, in `spec` or `mapped`. `None` if there is no
/// question or no answer.
pub(crate) fn settle(
    ask: Ask,
    error: &Error,
    (reader, kind, file): (Reader, &SourceKind, &Path),
    spec: &mut SourceSpec,
    mapped: &mut BTreeMap<String, String>,
) -> Option<()> {
    let choose = |answers: &[&str]| {
        ask(
            &error.cause,
            &answers
                .iter()
                .map(|&answer| answer.into())
                .collect::<Vec<_>>(),
        )
    };
    match error
        .parameter
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .as_slice()
    {
        ["fields", field] if !mapped.contains_key(*field) => {
            let columns = sample_values(reader, kind, file).ok()?;
            let shown = |(name, values): &(String, Vec<String>)| {
                format!(
                    "{}: {}",
                    words::printable(name),
                    values
                        .iter()
                        .map(|value| words::quoted(value))
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            };
            let cause = error.cause.split(". The file (").next()?;
            let answer = ask(
                &format!("{cause}.\nWhich column is `{field}`?"),
                &columns.iter().map(shown).collect::<Vec<_>>(),
            )?;
            mapped.insert((*field).into(), columns[answer].0.clone());
        }
        ["date_order"] if spec.date_order.is_none() => {
            spec.date_order = Some(
                [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
                    [choose(&["day first", "month first", "year first"])?],
            );
        }
        ["decimal_mark"] if spec.decimal_mark.is_none() => {
            spec.decimal_mark = Some(
                [DecimalMark::Point, DecimalMark::Comma]
                    [choose(&["a decimal point", "a decimal comma"])?],
            );
        }
        _ => return None,
    }
    Some(())
}
