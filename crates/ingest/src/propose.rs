//! A source's spec, worked out from its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use marketkit_core::polars::prelude::PlHashSet;
use marketkit_core::{Error, Result, words};

use crate::binding::Binding;
use crate::evidence::{DATE_ORDERS, DECIMAL_MARKS, Evidence};
use crate::matching::{Matcher, SourceKind};
use crate::table::{Dialect, Table, normal};
use crate::vendor::Recognised;
use crate::{FieldSpec, Layouts, Reader, SourceSpec};

pub struct Proposal {
    pub spec: SourceSpec,
    /// Of the first file.
    pub dialect: Dialect,
    /// The first file's columns that feed no field.
    pub other_columns: Vec<String>,
    /// For each thing that layouts found the files to be: how many are, and each field of the first one with its column.
    pub layouts: BTreeMap<String, (usize, Vec<String>)>,
}

/// What a file is at first sight.
pub struct Glance {
    /// Without letter case, spacing and punctuation.
    pub header: Vec<String>,
    /// For a vendor's export, the name of its layout and what that calls it.
    pub layout: Option<(String, String)>,
}

pub fn glance(layouts: &Layouts, path: &Path) -> Result<Glance> {
    let known: PlHashSet<String> = layouts.headers().collect();
    let table = Table::open(path, &SourceSpec::default(), &|name| known.contains(&normal(name)))?;
    Ok(Glance {
        layout: layouts.vendor_of(&table).map(|(name, layout)| (name.clone(), layout.title.clone())),
        header: table.normal_header,
    })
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
    let (spec, table) = match by_layouts(given, kind, files, mapped)? {
        Some(spec) => (spec, None),
        None => by_matching(given, kind, first, mapped)
            .map(|(spec, table)| (spec, Some(table)))
            .map_err(|error| error.within(first.display()))?,
    };
    let present = |field: &Option<String>| field.clone().filter(|field| spec.fields.contains_key(field));
    let (key, value) = (present(&spec.key).or(present(&kind.key)), present(&kind.value));
    let spec = SourceSpec {
        event_time: present(&kind.event_time),
        period_start: present(&kind.period_start),
        mixed_currencies: kind.mixed_currencies,
        overlap: spec.overlap.or(kind.overlap),
        refunds_share_key: (kind.refunds_share_key || spec.refunds_share_key) && key.is_some() && value.is_some(),
        key,
        value,
        ..spec.clone()
    };
    spec.check()?;
    survey(Reader { spec: &spec, ..given }, files, table)
}

/// `None` unless a layout reads one of the files.
fn by_layouts(
    given: Reader,
    kind: &SourceKind,
    files: &[PathBuf],
    mapped: &BTreeMap<String, String>,
) -> Result<Option<SourceSpec>> {
    let (layouts, mut spec) = (given.layouts, SourceSpec { kind: Some(kind.name.clone()), ..given.spec.clone() });
    spec.layout.iter().try_for_each(|_| layouts.check(&spec))?;
    if layouts.of(&spec).next().is_none() {
        return Ok(None);
    }
    if !kind.mixes_vendors {
        let reader = Reader { spec: &spec, ..given };
        let vendor = |file: &PathBuf| {
            let table = reader.table(file).ok()?;
            matches!(layouts.recognise(&table, &spec), Recognised::In(_))
                .then(|| Some(layouts.vendor_of(&table)?.0.clone()))?
        };
        let vendors: BTreeSet<String> = files.iter().filter_map(vendor).collect();
        if vendors.len() > 1 {
            let flags: Vec<String> =
                vendors.iter().map(|name| format!("--set {}.layout={name}", given.source)).collect();
            return Err(Error::usage(format!(
                "the files have the layouts {}, which may hold the same sales",
                words::list(&vendors)
            ))
            .fix(format!("add {}", flags.join(" or "))));
        }
        let Some(vendor) = vendors.into_iter().next() else { return Ok(None) };
        spec.layout = Some(vendor);
    }
    let feeds: Vec<_> = layouts.of(&spec).filter_map(|(_, layout)| layout.feed(&spec)).collect();
    (spec.key, spec.refunds_share_key) =
        (feeds.iter().find_map(|feed| feed.key.clone()), feeds.iter().any(|feed| feed.refunds_share_key));
    for (name, hints) in &kind.fields {
        let column = mapped.get(name).cloned();
        if column
            .as_ref()
            .map_or(kind.mixes_vendors || feeds.iter().any(|feed| feed.fields.contains_key(name)), |column| {
                !column.is_empty()
            })
        {
            spec.fields.insert(
                name.clone(),
                FieldSpec { kind: hints.kind, column, product_of: None, if_empty: hints.if_empty },
            );
        }
    }
    Ok(Some(spec))
}

fn by_matching(
    given: Reader,
    kind: &SourceKind,
    file: &Path,
    mapped: &BTreeMap<String, String>,
) -> Result<(SourceSpec, Table)> {
    let is_known = |header: &str| {
        kind.knows(header) || mapped.values().any(|column| !column.is_empty() && normal(column) == normal(header))
    };
    let table = Table::open(file, given.spec, &is_known)?;
    let matched = Matcher::run(given.source, kind, &table, mapped, given.today)?;
    let mut spec = given.spec.clone();
    for (name, hints) in &kind.fields {
        let column = matched.get(name.as_str()).map(|&column| table.header[column].clone());
        let product_of = hints.product_of.clone().filter(|_| column.is_none());
        if column.is_some() || product_of.is_some() {
            spec.fields
                .insert(name.clone(), FieldSpec { kind: hints.kind, column, product_of, if_empty: hints.if_empty });
        }
    }
    Ok((spec, table))
}

/// Reads the start of every file, and settles how they spell dates and numbers. `opened` is the first, if it is open already.
fn survey(reader: Reader, files: &[PathBuf], mut opened: Option<Table>) -> Result<Proposal> {
    let mut spec = reader.spec.clone();
    let (mut first, mut layouts, mut foreign) = (None, BTreeMap::new(), Vec::new());
    let (mut evidence, mut headers): (Vec<(&PathBuf, Evidence)>, BTreeSet<String>) = Default::default();
    for file in files {
        let mut look = || {
            let table = opened.take().map_or_else(|| reader.table(file), Ok)?;
            let binding = Binding::new(&table, &reader)?;
            if let Some(title) = &binding.foreign {
                foreign.push(format!("{} is {title}", file.display()));
                return Ok(());
            }
            evidence.push((file, reader.survey(&table, &binding)?));
            if let Some(reading) = &binding.reading {
                let columns = binding.fields.iter().filter(|field| field.column.is_some()).map(|field| {
                    let less = field
                        .minus
                        .map_or(String::new(), |column| format!(" less {}", words::quoted(&table.header[column])));
                    format!("{} {}{less}", field.name, words::quoted(&field.label))
                });
                layouts.entry(reading.layout.title.clone()).or_insert_with(|| (0, columns.collect())).0 += 1;
            }
            let others =
                binding.extras.iter().map(|(column, _)| table.header[*column].clone()).filter(|name| !name.is_empty());
            first.get_or_insert((table.dialect.clone(), others.collect()));
            headers.extend(table.header);
            Ok(())
        };
        look().map_err(|error: Error| error.within(file.display()))?;
    }
    let Some((dialect, other_columns)) = first else {
        return Err(Error::usage(format!("{}, which cannot feed `{}`", words::short_list(foreign, 3), reader.source))
            .fix("run `marketkit suggest FOLDER` to see what can be run on these files"));
    };
    for (field, column) in spec.fields.iter().filter_map(|(name, field)| Some((name, field.column.as_ref()?))) {
        if !headers.iter().any(|header| normal(header) == normal(column)) {
            return Err(Error::usage(format!("there is no column {} to map to `{field}`", words::quoted(column)))
                .fix(words::suggest(column, &headers)));
        }
    }

    // What the files that can tell agree on also holds for those that cannot. Vendors differ, so among them it is a last resort.
    let agreed = |answers: BTreeSet<usize>| answers.first().copied().filter(|_| answers.len() == 1);
    let guesses = || evidence.iter().map(|(_, evidence)| evidence.guess(reader.spec));
    let is_wanted = |is_open: &dyn Fn(&Evidence) -> bool| {
        spec.kind.is_none() || (layouts.len() == 1 && evidence.iter().any(|(_, own)| is_open(own)))
    };
    let date_order = agreed(guesses().flat_map(|guess| guess.date_order).collect())
        .filter(|_| is_wanted(&|own| own.date_order(reader.spec).is_err()));
    let decimal_mark = agreed(guesses().flat_map(|guess| guess.decimal_mark).collect())
        .filter(|_| is_wanted(&|own| own.decimal_mark(reader.spec).is_err()));
    spec.date_order = spec.date_order.or(date_order.map(|order| DATE_ORDERS[order]));
    spec.decimal_mark = spec.decimal_mark.or(decimal_mark.map(|mark| DECIMAL_MARKS[mark]));
    for (file, evidence) in &evidence {
        evidence.settle(&spec).map_err(|error| error.within(file.display()))?;
    }
    Ok(Proposal { spec, dialect, other_columns, layouts })
}
