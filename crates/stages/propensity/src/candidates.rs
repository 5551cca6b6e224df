//! Which columns may be features.

use marketkit_core::prelude::*;

use crate::encoding::{Feature, Values};

const MAX_COLUMNS: usize = 2_000;
/// Fewer values than this cannot show that a column is an id.
const ENOUGH: usize = 30;

/// A column that is no feature, and why.
type Unused = (String, String);

/// The columns of `rows` that are neither `own` nor fit a pattern in `exclude`.
pub(crate) fn columns<'a>(
    rows: &'a DataFrame,
    own: &[&str],
    exclude: &[String],
) -> Result<Vec<&'a Column>> {
    let fits = |pattern: &str, name: &str| {
        words::wildcard(pattern, name).is_some()
            || (!pattern.contains('*') && words::plain(pattern) == words::plain(name))
    };
    let names = || rows.schema().iter_names();
    // A misspelt name would leave a leak in.
    if let Some(pattern) = exclude
        .iter()
        .find(|pattern| !names().any(|name| fits(pattern, name)))
    {
        let error = Error::usage(format!(
            "there is no column {} to exclude",
            words::quoted(pattern)
        ));
        return Err(error.fix(words::suggest(pattern, names())).about("exclude"));
    }
    if rows.width() > MAX_COLUMNS {
        return Err(Error::failed(format!(
            "the table has more than {MAX_COLUMNS} columns, the limit"
        ))
        .fix("select fewer columns in an earlier step"));
    }
    let is_free =
        |name: &str| !own.contains(&name) && !exclude.iter().any(|pattern| fits(pattern, name));
    let mut columns: Vec<&Column> = rows
        .columns()
        .iter()
        .filter(|column| is_free(column.name()))
        .collect();
    columns.sort_by_key(|column| column.name());
    Ok(columns)
}

/// Why a column is no feature, whatever it holds.
pub(crate) fn fault_of_name(column: &Column) -> Option<&'static str> {
    let (name, plain) = (column.name().as_str(), words::plain(column.name()));
    let last_word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .find(|word| !word.is_empty())
        .unwrap_or_default()
        .to_lowercase();
    let is_id = ["id", "uuid", "guid", "key", "number", "nr", "no"].contains(&last_word.as_str())
        || name.ends_with("Id")
        || (name.ends_with("ID") && name.chars().any(char::is_lowercase))
        || [
            "leadid",
            "customerid",
            "userid",
            "contactid",
            "accountid",
            "companyid",
            "index",
            "row",
            "unnamed0",
        ]
        .contains(&plain.as_str())
        || [
            "name",
            "firstname",
            "lastname",
            "fullname",
            "email",
            "emailaddress",
            "phone",
            "mobile",
        ]
        .contains(&plain.as_str());
    match column.dtype() {
        dtype if dtype.is_temporal() => Some("a date"),
        dtype if dtype.is_nested() || dtype.is_binary() => Some("not one value"),
        _ => is_id.then_some("an id"),
    }
}

/// Why a column is no feature, by its values in the training rows.
pub(crate) fn fault_of_values(feature: &Feature, training: &[usize]) -> Option<&'static str> {
    let mut values: Vec<f64> = training.iter().map(|&row| feature.order(row)).collect();
    values.sort_unstable_by(f64::total_cmp);
    values.dedup_by(|a, b| a.total_cmp(b).is_eq());
    let is_id = match (&feature.values, values.as_slice()) {
        (_, [] | [_]) => return Some("always the same"),
        _ if values.len() < ENOUGH => false,
        (Values::Texts(_), _) => 2 * values.len() > training.len(),
        (Values::Numbers(_), [least, .., most]) => {
            let is_serial = most - least < 3.0 * values.len() as f64;
            let is_code = *least >= 1e5 && *most < 10.0 * least;
            values.len() == training.len()
                && values.iter().all(|value| value.fract() == 0.0)
                && (is_serial || is_code)
        }
    };
    is_id.then_some("an id, or free text")
}

/// The features among `columns`, and each other one with the reason.
pub(crate) fn screen(
    columns: &[&Column],
    training: &[usize],
) -> Result<(Vec<Feature>, Vec<Unused>)> {
    let (mut features, mut unused) = (Vec::new(), Vec::new());
    for column in columns {
        let fault = match fault_of_name(column) {
            Some(fault) => fault,
            None => {
                let feature = Feature::read(column)?;
                let Some(fault) = fault_of_values(&feature, training) else {
                    features.push(feature);
                    continue;
                };
                fault
            }
        };
        unused.push((column.name().to_string(), fault.to_owned()));
    }
    Ok((features, unused))
}
