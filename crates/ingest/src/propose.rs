//! A source's spec, worked out from its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use marketkit_core::currency::{self, same_currency};
use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;

use crate::binding::Binding;
use crate::cells::number;
use crate::evidence::{DATE_ORDERS, DECIMAL_MARKS, Evidence};
use crate::formats::Dialect;
use crate::matching::{Matcher, SourceKind, no_column_to_map};
use crate::names::normal;
use crate::table::Table;
use crate::unchanged::{self, Nobody};
use crate::unmapped::unmapped;
use crate::vendor::Recognised;
use crate::{FieldSpec, Layouts, Overlap, Reader, SourceSpec};

/// About as many rows of all files together are looked at.
const SURVEYED_ROWS: usize = 100_000;

pub struct Proposal {
    pub spec: SourceSpec,
    /// Of the first file.
    pub dialect: Dialect,
    /// The first file's columns that feed no field.
    pub other_columns: Vec<String>,
    /// What else the user should check: columns that look like a field that has none, and rows that
    /// will not count.
    pub remarks: Vec<String>,
    /// For each thing that layouts found the files to be: how many are, and each field of the first
    /// one with its column.
    pub layouts: BTreeMap<String, (usize, Vec<String>)>,
    /// For the first file. `None` if reading does more than look at each cell, as where it takes
    /// refunds off.
    pub(crate) nobody: Option<Nobody>,
}

/// What a file is at first sight.
pub struct Glance {
    /// Without letter case, spacing and punctuation.
    pub header: Vec<String>,
    /// For a vendor's export, the name of its layout and what that calls it.
    pub layout: Option<(String, String)>,
}

pub fn glance(layouts: &Layouts, path: &Path) -> Result<Glance> {
    let table = Table::open(path, &SourceSpec::default(), &|name| {
        layouts.knows(&normal(name))
    })?;
    Ok(Glance {
        layout: layouts
            .vendor_of(&table)
            .map(|(name, layout)| (name.clone(), layout.title.clone())),
        header: table.normal_header,
    })
}

/// The headers of a file, each with its first few different values.
pub fn sample_values(
    given: Reader,
    kind: &SourceKind,
    file: &Path,
) -> Result<Vec<(String, Vec<String>)>> {
    let table = Table::open(file, given.spec, &|name| {
        kind.knows(name) || given.layouts.knows(&normal(name))
    })?;
    let values = |column: usize| {
        let filled = table
            .sampled(column)
            .filter(|cell| !cell.is_missing())
            .map(|cell| cell.to_text().into_owned());
        filled
            .take(100)
            .collect::<PlIndexSet<_>>()
            .into_iter()
            .take(3)
            .collect()
    };
    let named = table
        .header
        .iter()
        .enumerate()
        .filter(|(_, name)| !name.is_empty());
    Ok(named
        .map(|(column, name)| (name.clone(), values(column)))
        .collect())
}

/// Completes `given.spec` for `files`. `mapped` settles fields by hand; an empty column means none.
pub fn propose(
    given: Reader,
    kind: &SourceKind,
    files: &[PathBuf],
    mapped: &BTreeMap<String, String>,
) -> Result<Proposal> {
    if let Some(unknown) = mapped
        .keys()
        .find(|field| !kind.fields.contains_key(*field))
    {
        return Err(Error::usage(format!(
            "the source `{}` has no field `{unknown}`",
            given.source
        ))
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
    let present = |field: &Option<String>| {
        field
            .clone()
            .filter(|field| spec.fields.contains_key(field))
    };
    let is_keyless = spec.key.as_deref() == Some("");
    let (key, value) = (
        present(&spec.key)
            .or(present(&kind.key))
            .filter(|_| !is_keyless),
        present(&kind.value),
    );
    let spec = SourceSpec {
        event_time: present(&kind.event_time),
        period_start: present(&kind.period_start),
        mixed_currencies: kind.mixed_currencies
            || (spec.mixed_currencies && spec.fields.contains_key("currency")),
        overlap: spec
            .overlap
            .or(kind.overlap)
            .or(is_keyless.then_some(Overlap::Newer)),
        refunds_share_key: (kind.refunds_share_key || spec.refunds_share_key)
            && key.is_some()
            && value.is_some(),
        key,
        value,
        ..spec.clone()
    };
    spec.check()?;
    survey(
        Reader {
            spec: &spec,
            ..given
        },
        kind,
        files,
        table,
    )
}

/// `None` unless a layout reads one of the files.
fn by_layouts(
    given: Reader,
    kind: &SourceKind,
    files: &[PathBuf],
    mapped: &BTreeMap<String, String>,
) -> Result<Option<SourceSpec>> {
    let (layouts, mut spec) = (
        given.layouts,
        SourceSpec {
            kind: Some(kind.name.clone()),
            ..given.spec.clone()
        },
    );
    spec.layout.iter().try_for_each(|_| layouts.check(&spec))?;
    if layouts.of(&spec).next().is_none() {
        return Ok(None);
    }
    if !kind.mixes_vendors {
        let reader = Reader {
            spec: &spec,
            ..given
        };
        let vendor = |file: &PathBuf| {
            let table = reader.table(file, file).ok()?;
            matches!(layouts.recognise(&table, &spec), Recognised::In(_))
                .then(|| Some(layouts.vendor_of(&table)?.0.clone()))?
        };
        let vendors: BTreeSet<String> = side_by_side(files, |file| Ok(vendor(file)))?
            .into_iter()
            .flatten()
            .collect();
        if vendors.len() > 1 {
            let flags: Vec<String> = vendors
                .iter()
                .map(|name| format!("--set {}.layout={name}", given.source))
                .collect();
            return Err(Error::usage(format!(
                "the files have the layouts {}, which may hold the same sales",
                words::list(&vendors)
            ))
            .fix(format!("add {}", flags.join(" or "))));
        }
        let Some(vendor) = vendors.into_iter().next() else {
            return Ok(None);
        };
        spec.layout = Some(vendor);
    }
    let feeds: Vec<_> = layouts
        .of(&spec)
        .filter_map(|(_, layout)| layout.feed(&spec))
        .collect();
    (spec.key, spec.refunds_share_key) = (
        feeds.iter().find_map(|feed| feed.key.clone()),
        feeds.iter().any(|feed| feed.refunds_share_key),
    );
    for (name, hints) in &kind.fields {
        let column = mapped.get(name).cloned();
        let is_fed = kind.mixes_vendors || feeds.iter().any(|feed| feed.fields.contains_key(name));
        if column.as_ref().map_or(is_fed, |column| !column.is_empty()) {
            let field = FieldSpec {
                kind: hints.kind,
                column,
                product_of: None,
                if_empty: hints.if_empty,
            };
            spec.fields.insert(name.clone(), field);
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
        kind.knows(header)
            || mapped
                .values()
                .any(|column| !column.is_empty() && normal(column) == normal(header))
    };
    let table = Table::open(file, given.spec, &is_known)?.with_partitions(file);
    let mut matched = Matcher::run(given.source, kind, &table, mapped, given.today)?;
    // Rates need each row's currency, which may stand only in the amounts' header or cells.
    let amounts = kind
        .value
        .iter()
        .map(String::as_str)
        .chain(["unit_price"])
        .find_map(|field| matched.get(field).copied());
    let has_currency = |column: &usize| {
        currency::in_header(&table.header[*column]).is_some()
            || table.mostly(*column, |cell| number::read(cell).1.is_some()) == Some(true)
    };
    if let Some(column) = amounts
        .filter(|_| given.spec.mixed_currencies)
        .filter(has_currency)
    {
        matched.entry("currency").or_insert(column);
    }
    let mut spec = given.spec.clone();
    for (name, hints) in &kind.fields {
        let column = matched
            .get(name.as_str())
            .map(|&column| table.header[column].clone());
        let product_of = hints.product_of.clone().filter(|_| column.is_none());
        if column.is_some() || product_of.is_some() {
            spec.fields.insert(
                name.clone(),
                FieldSpec {
                    kind: hints.kind,
                    column,
                    product_of,
                    if_empty: hints.if_empty,
                },
            );
        }
    }
    Ok((spec, table))
}

/// What the start of one file shows.
struct Sight {
    dialect: Dialect,
    header: Vec<String>,
    other_columns: Vec<String>,
    remarks: Vec<String>,
    /// The title of its layout, and each field with its column.
    layout: Option<(String, Vec<String>)>,
    /// Its layout also has the amounts in one currency.
    can_convert: bool,
    nobody: Option<Nobody>,
    currencies: Vec<String>,
    evidence: Evidence,
}

/// The error is the title of an export that the source does not take.
fn look(
    reader: &Reader,
    kind: &SourceKind,
    table: &Table,
    rows: usize,
) -> Result<Result<Sight, String>> {
    let mut binding = Binding::new(table, reader)?;
    if let Some(title) = binding.foreign {
        return Ok(Err(title));
    }
    let (evidence, tally) = reader.survey(table, &mut binding, rows)?;
    let columns = binding
        .fields
        .iter()
        .filter(|field| field.column.is_some())
        .map(|field| {
            let less: String = field
                .minus
                .iter()
                .map(|own| format!(" less {}", words::quoted(&own.label)))
                .collect();
            format!(
                "{} {}{}{less}",
                field.name,
                words::quoted(&field.label),
                if field.shift == 6 {
                    " in millionths"
                } else {
                    ""
                }
            )
        });
    let statuses = binding
        .cancellations
        .iter()
        .flat_map(|own| own.columns())
        .map(|column| words::quoted(&table.header[column]));
    let statuses = binding
        .cancellations
        .as_ref()
        .filter(|own| own.are_in_sample(table))
        .map(|_| words::list(statuses));
    let mut remarks = unmapped(table, &binding, kind, reader);
    remarks.extend(statuses.map(|columns| {
        format!("orders that {columns} shows as cancelled, failed or voided are set aside")
    }));
    let types = binding.row_types.filter(|own| own.has_refunds(table));
    remarks.extend(types.map(|types| {
        let column = words::quoted(&table.header[types.0]);
        format!("rows that {column} calls refunds are taken off, whatever their sign")
    }));
    let nobody = binding
        .fields
        .iter()
        .flat_map(|field| field.placeholders.iter().flatten())
        .filter(|id| !["0", "-1"].contains(&id.as_str()));
    remarks.extend(nobody.map(|id| {
        format!(
            "the id {} is many people's, so its rows are anonymous",
            words::quoted(id)
        )
    }));
    let others = binding
        .extras
        .iter()
        .map(|(column, _)| table.header[*column].clone())
        .filter(|name| !name.is_empty());
    let layout = binding.reading.as_ref().map(|reading| &reading.layout);
    Ok(Ok(Sight {
        dialect: table.dialect.clone(),
        header: table.header.clone(),
        other_columns: others.collect(),
        remarks,
        layout: layout.map(|layout| (layout.title.clone(), columns.collect())),
        can_convert: layout
            .and_then(|layout| layout.feed(reader.spec))
            .is_some_and(|feed| feed.converted.is_some()),
        nobody: unchanged::nobody(table, &binding),
        currencies: tally.currencies.into_keys().collect(),
        evidence,
    }))
}

/// Reads the start of every file, and settles how they write dates and numbers. `opened` is the
/// first, if it is open already.
fn survey(
    reader: Reader,
    kind: &SourceKind,
    files: &[PathBuf],
    opened: Option<Table>,
) -> Result<Proposal> {
    let mut spec = reader.spec.clone();
    let rows = (SURVEYED_ROWS / files.len()).max(100);
    let sights = side_by_side(files, |file| {
        let sight = match opened.as_ref().filter(|_| *file == files[0]) {
            Some(table) => look(&reader, kind, table, rows),
            None => reader
                .table(file, file)
                .and_then(|table| look(&reader, kind, &table, rows)),
        };
        sight.map_err(|error| error.within(file.display()))
    })?;
    let (mut first, mut layouts, mut foreign) = (None, BTreeMap::new(), Vec::new());
    let (mut evidence, mut headers): (Vec<(&PathBuf, Evidence)>, BTreeSet<String>) =
        Default::default();
    let (mut remarks, mut currencies, mut can_convert) =
        (PlIndexSet::default(), BTreeSet::new(), true);
    for (file, sight) in files.iter().zip(sights) {
        let Ok(sight) =
            sight.map_err(|title| foreign.push(format!("{} is {title}", file.display())))
        else {
            continue;
        };
        if let Some((title, columns)) = sight.layout {
            layouts.entry(title).or_insert((0, columns)).0 += 1;
        }
        first.get_or_insert((sight.dialect, sight.other_columns, sight.nobody));
        evidence.push((file, sight.evidence));
        headers.extend(sight.header);
        remarks.extend(sight.remarks);
        currencies.extend(sight.currencies);
        can_convert &= sight.can_convert;
    }
    if can_convert
        && !spec.mixed_currencies
        && currencies
            .iter()
            .any(|a| currencies.iter().any(|b| !same_currency(a, b)))
    {
        spec.converted = true;
        remarks.insert(format!(
            "the amounts are in {}, so the export's converted ones are read",
            words::printable(&words::list(&currencies))
        ));
    }
    let Some((dialect, other_columns, nobody)) = first else {
        return Err(Error::usage(format!(
            "{}, which cannot feed `{}`",
            words::short_list(foreign, 3),
            reader.source
        ))
        .fix("run `marketkit suggest FOLDER` to see what can be run on these files"));
    };
    for (field, column) in spec
        .fields
        .iter()
        .filter_map(|(name, field)| Some((name, field.column.as_ref()?)))
    {
        if !headers
            .iter()
            .any(|header| normal(header) == normal(column))
        {
            return Err(no_column_to_map(field, column, &headers));
        }
    }

    // What the files that can tell agree on also holds for those that cannot. Vendors differ, so
    // among them it is a last resort.
    let agreed = |answers: BTreeSet<usize>| answers.first().copied().filter(|_| answers.len() == 1);
    let guesses = || {
        evidence
            .iter()
            .map(|(_, evidence)| evidence.guess(reader.spec))
    };
    let is_wanted = |is_open: &dyn Fn(&Evidence) -> bool| {
        spec.kind.is_none() || (layouts.len() == 1 && evidence.iter().any(|(_, own)| is_open(own)))
    };
    let date_order = agreed(guesses().flat_map(|guess| guess.date_order).collect())
        .filter(|_| is_wanted(&|own| own.date_order(reader.spec).is_err()));
    let decimal_mark = agreed(guesses().flat_map(|guess| guess.decimal_mark).collect())
        .filter(|_| is_wanted(&|own| own.decimal_mark(reader.spec).is_err()));
    spec.date_order = spec
        .date_order
        .or(date_order.map(|order| DATE_ORDERS[order]));
    spec.decimal_mark = spec
        .decimal_mark
        .or(decimal_mark.map(|mark| DECIMAL_MARKS[mark]));
    for (file, evidence) in &evidence {
        evidence
            .settle(&spec)
            .map_err(|error| error.within(file.display()))?;
    }
    Ok(Proposal {
        spec,
        dialect,
        other_columns,
        remarks: remarks.into_iter().collect(),
        layouts,
        nobody,
    })
}
