//! A source's spec, worked out from its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use marketkit_core::{Error, Result, words};

use crate::evidence::{DATE_ORDERS, DECIMAL_MARKS, Evidence};
use crate::matching::{Matcher, SourceKind};
use crate::table::{Dialect, Table, normal};
use crate::{FieldSpec, Reader, SourceSpec};

pub struct Proposal {
    pub spec: SourceSpec,
    /// Of the first file.
    pub dialect: Dialect,
    /// The first file's columns that feed no field.
    pub other_columns: Vec<String>,
}

/// Completes `given.spec` for `files`. `mapped` settles fields by hand; an empty column means none.
pub fn propose(
    given: Reader,
    kind: &SourceKind,
    files: &[PathBuf],
    mapped: &BTreeMap<String, String>,
) -> Result<Proposal> {
    if let Some(unknown) = mapped.keys().find(|field| !kind.fields.contains_key(*field)) {
        return Err(Error::usage(format!("the source `{}` has no field `{unknown}`", given.source))
            .fix(words::suggest(unknown, kind.fields.keys())));
    }
    let Some(first) = files.first() else {
        return Err(Error::usage(format!("there is no data file at {}", given.spec.path))
            .fix("give the path of a CSV, xlsx, Parquet or JSON Lines file, a folder of them, or a glob"));
    };
    let is_known = |header: &str| {
        kind.knows(header) || mapped.values().any(|column| !column.is_empty() && normal(column) == normal(header))
    };
    let in_first = |error: Error| error.within(first.display());
    let table = Table::open(first, given.spec, &is_known).map_err(in_first)?;
    let matched = Matcher::run(given.source, kind, &table, mapped, given.today).map_err(in_first)?;

    let mut spec = given.spec.clone();
    for (name, hints) in &kind.fields {
        let column = matched.get(name.as_str()).map(|&column| table.header[column].clone());
        let product_of = hints.product_of.clone().filter(|_| column.is_none());
        if column.is_some() || product_of.is_some() {
            spec.fields
                .insert(name.clone(), FieldSpec { kind: hints.kind, column, product_of, if_empty: hints.if_empty });
        }
    }
    let present = |field: &Option<String>| field.clone().filter(|field| spec.fields.contains_key(field));
    (spec.event_time, spec.value, spec.key) = (present(&kind.event_time), present(&kind.value), present(&kind.key));

    spec.refunds_share_key = kind.refunds_share_key && spec.key.is_some() && spec.value.is_some();

    let reader = Reader { spec: &spec, ..given };
    let survey = |file: &PathBuf| {
        let evidence = if file == first {
            reader.survey(&table)
        } else {
            reader.open(file).and_then(|(table, _)| reader.survey(&table))
        };
        evidence.map_err(|error| error.within(file.display()))
    };
    let evidence: Vec<Evidence> = files.iter().map(survey).collect::<Result<_>>()?;
    // What the files that can tell agree on also holds for those that cannot.
    let agreed = |answers: BTreeSet<usize>| answers.first().copied().filter(|_| answers.len() == 1);
    let guesses = || evidence.iter().map(|evidence| evidence.guess(&spec));
    let date_order = agreed(guesses().flat_map(|guess| guess.date_order).collect()).map(|order| DATE_ORDERS[order]);
    let decimal_mark = agreed(guesses().flat_map(|guess| guess.decimal_mark).collect()).map(|mark| DECIMAL_MARKS[mark]);
    (spec.date_order, spec.decimal_mark) = (spec.date_order.or(date_order), spec.decimal_mark.or(decimal_mark));
    for (file, evidence) in files.iter().zip(&evidence) {
        evidence.settle(&spec).map_err(|error| error.within(file.display()))?;
    }

    let is_other =
        |&(column, name): &(usize, &String)| !name.is_empty() && !matched.values().any(|&taken| taken == column);
    let other_columns = table.header.iter().enumerate().filter(is_other).map(|(_, name)| name.clone()).collect();
    Ok(Proposal { spec, dialect: table.dialect, other_columns })
}
