//! Reading a test's file: which group each row is in, its outcome, and whose row it is.

use std::collections::BTreeSet;

use marketkit_core::prelude::*;
use marketkit_core::words::quoted;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ID;
use crate::encoding::is_number;

/// How the name of a control group starts, as in `No E-Mail`.
const CONTROL_WORDS: [&str; 10] = [
    "control",
    "ctrl",
    "holdout",
    "held",
    "hold",
    "no",
    "none",
    "not",
    "untreated",
    "false",
];
const YES: [&str; 9] = ["1", "true", "yes", "y", "t", "ja", "oui", "si", "wahr"];
const NO: [&str; 10] = [
    "0", "false", "no", "n", "f", "nein", "non", "falsch", "none", "",
];

/// Whether a text in lower case says no, or nothing.
pub(super) fn says_no(text: &str) -> bool {
    NO.contains(&text)
}

pub(super) struct Arms {
    /// Of the treated group and the control, as the file spells them.
    pub names: [String; 2],
    /// For each row. `None` in any other group.
    pub is_treated: Vec<Option<bool>>,
}

impl Arms {
    /// Where a name is not given, the groups' names must leave no doubt.
    pub fn read(variants: &Column, treated: Option<&str>, control: Option<&str>) -> Result<Self> {
        let variants = variants.cast(&DataType::String)?;
        let key = |name: &str| name.trim().to_lowercase();
        let spellings: PlHashSet<&str> = variants.str()?.iter().flatten().collect();
        let mut known = Vec::from_iter(spellings.iter().copied());
        known.sort_by_cached_key(|name| (key(name), *name));
        known.dedup_by_key(|name| key(name));
        let all = || words::short_list(known.iter().map(|name| quoted(name)), 8);
        let only = |fits: &dyn Fn(&str) -> bool| {
            let mut fitting = known.iter().copied().filter(|name| fits(name));
            fitting.next().filter(|_| fitting.next().is_none())
        };
        let named = |wanted: &str, parameter: &str| {
            // As text, 1.0 without its punctuation would be 10.
            let is_alike = |name: &str| match wanted.parse::<f64>() {
                Ok(number) => name.parse() == Ok(number),
                Err(_) => words::plain(name) == words::plain(wanted),
            };
            only(&|name| key(name) == key(wanted))
                .or_else(|| only(&is_alike))
                .ok_or_else(|| {
                    Error::failed(format!("no group is called {}", quoted(wanted)))
                        .fix(format!("name one of {}", all()))
                        .about(parameter)
                })
        };
        let unclear = |parameter: &str| match known.len() {
            0 | 1 => Error::failed(format!(
                "a test has two groups, and `variant` has {}",
                all()
            ))
            .fix("give the rows of both the treated group and the control"),
            _ => Error::failed(format!(
                "it is not clear which of {} is the {parameter} group",
                all()
            ))
            .fix(format!("name it, as in `marketkit set {parameter}=NAME`"))
            .about(parameter),
        };
        let treated = treated.map(|name| named(name, "treated")).transpose()?;
        let control = match control {
            Some(name) => named(name, "control")?,
            None => only(&|name| Some(name) != treated && names_a_control(name))
                .or_else(|| only(&|name| treated.is_some_and(|treated| name != treated)))
                .ok_or_else(|| unclear("control"))?,
        };
        let treated = treated
            .or_else(|| only(&|name| name != control))
            .ok_or_else(|| unclear("treated"))?;
        if treated == control {
            return Err(Error::usage("`treated` and `control` are the same group")
                .fix(format!("name two of {}", all()))
                .about("treated"));
        }
        let arm = |name: &str| {
            [control, treated]
                .iter()
                .position(|own| key(own) == key(name))
        };
        let arms: PlHashMap<&str, bool> = (spellings.iter())
            .filter_map(|&name| Some((name, arm(name)? == 1)))
            .collect();
        Ok(Self {
            names: [treated, control].map(|name| words::printable(name.trim())),
            is_treated: (variants.str()?.iter())
                .map(|name| arms.get(name?).copied())
                .collect(),
        })
    }
}

fn names_a_control(name: &str) -> bool {
    let first = words::split(name).into_iter().next().unwrap_or_default();
    name.trim() == "0" || CONTROL_WORDS.contains(&first.as_str())
}

/// A yes is 1. An empty cell is 0 in a column that never says 0 or no, and otherwise unknown.
pub(super) fn outcomes(column: &Column) -> Result<Vec<Option<f64>>> {
    let mut values: Vec<Option<f64>> = if is_number(column.dtype()) {
        let numbers = column.cast(&DataType::Float64)?;
        let finite = |value: Option<f64>| value.filter(|value| value.is_finite());
        numbers.f64()?.iter().map(finite).collect()
    } else {
        let texts = column.cast(&DataType::String)?;
        let mut odd = BTreeSet::new();
        let mut value = |text: &str| match text.trim().to_lowercase().as_str() {
            "" => None,
            word if YES.contains(&word) => Some(1.0),
            word if says_no(word) => Some(0.0),
            word => {
                // The cell at fault in a column of amounts is the one that is no number.
                odd.insert((word.contains(|c: char| c.is_ascii_digit()), text.to_owned()));
                None
            }
        };
        let values = texts.str()?.iter().map(|text| value(text?)).collect();
        if let Some((_, text)) = odd.first() {
            return Err(Error::failed(format!(
                "the outcome {} holds {}, but must be all yes or no, or all numbers",
                quoted(column.name()),
                quoted(text)
            ))
            .fix("correct such cells, or name another column")
            .about("outcome"));
        }
        values
    };
    if !values.contains(&Some(0.0)) {
        values
            .iter_mut()
            .for_each(|value| *value = value.or(Some(0.0)));
    }
    Ok(values)
}

fn hashes_of_cells(rows: &DataFrame) -> Result<Vec<u64>> {
    let mut columns = Vec::from_iter(rows.columns().iter().filter(|own| !own.dtype().is_nested()));
    columns.sort_by_key(|column| column.name());
    let mut hashes = vec![0; rows.height()];
    for column in columns {
        if is_number(column.dtype()) {
            let numbers = column.cast(&DataType::Float64)?;
            for (hash, number) in hashes.iter_mut().zip(numbers.f64()?.iter()) {
                *hash = xxh3_64_with_seed(&number.unwrap_or(f64::MAX).to_le_bytes(), *hash);
            }
        } else if let Ok(texts) = column.cast(&DataType::String) {
            for (hash, text) in hashes.iter_mut().zip(texts.str()?.iter()) {
                *hash = xxh3_64_with_seed(text.unwrap_or_default().as_bytes(), *hash);
            }
        }
    }
    Ok(hashes)
}

/// A number for each row, which is the same for those that [`identify`] must see together.
pub(super) fn namesakes(rows: &DataFrame) -> Result<Vec<u64>> {
    let mut hashes = hashes_of_cells(rows)?;
    if let Ok(ids) = rows.column(ID) {
        for (hash, id) in hashes
            .iter_mut()
            .zip(ids.cast(&DataType::String)?.str()?.iter())
        {
            *hash = id.map_or(*hash, |id| xxh3_64_with_seed(id.as_bytes(), 0));
        }
    }
    Ok(hashes)
}

/// Each row's id and place, by id and then by content. A row without an id is named by `prefix`
/// and a hash of its cells, and identical ones are numbered.
pub(super) fn identify(rows: &DataFrame, prefix: &str) -> Result<Vec<(String, usize)>> {
    let hashes = hashes_of_cells(rows)?;
    let ids = (rows.column(ID).ok())
        .map(|ids| ids.cast(&DataType::String))
        .transpose()?;
    let ids = ids.as_ref().map(Column::str).transpose()?;
    let mut seen = PlHashMap::<u64, usize>::default();
    let mut name = |row: usize| match ids.and_then(|ids| ids.get(row)) {
        Some(id) => id.to_owned(),
        None => match *seen
            .entry(hashes[row])
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => format!("{prefix}-{:016x}", hashes[row]),
            count => format!("{prefix}-{:016x}-{count}", hashes[row]),
        },
    };
    let mut named: Vec<(String, usize)> = (0..rows.height()).map(|row| (name(row), row)).collect();
    named.par_sort_unstable_by(|a, b| (&a.0, hashes[a.1]).cmp(&(&b.0, hashes[b.1])));
    Ok(named)
}
