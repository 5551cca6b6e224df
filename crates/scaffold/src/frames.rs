//! A program's frame with the fields that a stage reads, found as they are in a file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use marketkit_core::frame::LINE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_ingest::{FieldHints, IfEmpty, SAMPLE_ROWS, SourceKind, SourceSpec};
use marketkit_runner::{Progress, Severity};

use crate::reading::{Reading, scratch, write_frame};
use crate::template::{built_in_kinds, kind_of};

/// A kind that is named after its file comes before its variants.
static KINDS: LazyLock<Result<Vec<SourceKind>>> = LazyLock::new(|| {
    let mut kinds = built_in_kinds()?;
    kinds.sort_by_key(|(_, table)| table.contains_key("name"));
    let kind = |(name, table): (String, toml::Table)| kind_of(&name, table);
    kinds.into_iter().map(kind).collect()
});

impl Reading {
    /// `rows` with those of `fields` that it has under any name, in types that the stage takes.
    /// Its other columns stay as they are.
    pub fn frame(&self, mut rows: DataFrame, fields: &[Field]) -> Result<DataFrame> {
        let kinds = KINDS.as_ref().map_err(Clone::clone)?;
        let mut kind = kind_for(kinds, fields).cloned().unwrap_or_default();
        keep_needed(&mut kind, fields);
        let is_known = |name: &String| {
            kind.fields.contains_key(name) || fields.iter().any(|own| own.name == *name)
        };
        if let Some(unknown) = self.mapped.keys().find(|name| !is_known(name)) {
            let known = (kind.fields.keys()).chain(fields.iter().map(|own| &own.name));
            return Err(
                Error::usage(format!("`{}` has no field `{unknown}`", self.source)).fix(
                    words::suggest(unknown, std::collections::BTreeSet::from_iter(known)),
                ),
            );
        }
        let mut mapped = self.mapped.clone();
        mapped.retain(|field, _| kind.fields.contains_key(field));
        for name in kind
            .fields
            .keys()
            .filter(|name| rows.schema().contains(name))
        {
            if !self.mapped.values().any(|column| column == name) {
                mapped.entry(name.clone()).or_insert(name.clone());
            }
        }
        // Each field of the kind that the stage reads, with the stage's name for it.
        let mut wanted = BTreeMap::new();
        for (index, field) in fields.iter().enumerate() {
            if kind.fields.contains_key(&field.name) {
                wanted.insert(field.name.clone(), &field.name);
                continue;
            }
            self.find_by_name(&mut rows, &field.name)?;
            let found = rows.schema().get(&field.name);
            if let Some((own, _)) = field
                .kind
                .zip(found)
                .filter(|(own, found)| !own.accepts(found))
            {
                let alias = format!("field_{index}");
                kind.fields.insert(alias.clone(), FieldHints::plain(own));
                mapped.insert(alias.clone(), field.name.clone());
                wanted.insert(alias, &field.name);
            }
        }
        if wanted.is_empty() || rows.height() == 0 {
            return Ok(rows);
        }
        let scratch = scratch()?;
        let file = scratch
            .path()
            .join(format!("{}.parquet", words::plain(&self.source)));
        let (path, label) = (file.to_string_lossy(), format!("`{}`", self.source));
        let reading = self.calling(&path, &label);
        let read = || {
            write_frame(&file, rows.head(Some(SAMPLE_ROWS)))?;
            let mut proposal = reading.propose(&path, &kind, &mapped)?;
            reading.tell(&proposal.spec, &wanted, &proposal.remarks);
            if proposal.leaves_unchanged(&rows, self.timezone, self.today()) {
                let column = |field: &str| proposal.spec.fields.get(field)?.column.clone();
                return with_fields(rows.clone(), &rows, &proposal.spec, &wanted, column);
            }
            if rows.height() > SAMPLE_ROWS {
                write_frame(&file, rows.clone())?;
                proposal = reading.propose(&path, &kind, &mapped)?;
            }
            let read = reading.load(proposal.spec.clone())?;
            let places = (read.column(LINE_COLUMN)?.cast(&IDX_DTYPE)?) - 1;
            let kept = rows.take(places.idx()?)?;
            with_fields(kept, &read, &proposal.spec, &wanted, |field| {
                Some(field.into())
            })
        };
        read().map_err(|error| Error {
            cause: of_frame(&error.cause, &path, &label),
            fix: error.fix.map(|fix| of_frame(&fix, &path, &label)),
            ..error
        })
    }

    /// Gives `name` to the column that is mapped to it, or is spelt nearly so.
    fn find_by_name(&self, rows: &mut DataFrame, name: &str) -> Result<()> {
        let mapped = self.mapped.get(name);
        let wanted = mapped.map_or(name, String::as_str);
        let columns = rows.get_column_names_owned();
        let alike = || (columns.iter()).filter(|own| words::plain(own) == words::plain(wanted));
        let only = alike().next().filter(|_| alike().count() == 1);
        match columns.iter().find(|own| *own == wanted).or(only) {
            _ if wanted.is_empty() => *rows = rows.drop_many([name]),
            Some(column) if column != name => {
                *rows = rows.drop_many([name]);
                rows.rename(column, name.into())?;
            }
            None if mapped.is_some() => {
                let cause = format!(
                    "there is no column {} to map to `{name}`",
                    words::quoted(wanted)
                );
                return Err(Error::usage(cause).fix(words::suggest(wanted, &columns)));
            }
            _ => {}
        }
        Ok(())
    }

    /// The same, with messages that have `label` in place of `path`.
    fn calling(&self, path: &str, label: &str) -> Self {
        let (observer, path, label) = (self.observer.clone(), path.to_owned(), label.to_owned());
        let observer = move |progress: Progress| match progress {
            Progress::Message(severity, text) => {
                observer(Progress::Message(severity, &of_frame(text, &path, &label)))
            }
            other => observer(other),
        };
        Self {
            observer: std::sync::Arc::new(observer),
            ..self.clone()
        }
    }

    /// Says which columns were taken for fields of other names.
    fn tell(&self, spec: &SourceSpec, wanted: &BTreeMap<String, &String>, remarks: &[String]) {
        let taken = spec.fields.iter().filter_map(|(field, own)| {
            let name = wanted.get(field).map_or(field, |name| *name);
            let origin = match &own.product_of {
                Some([a, b]) => format!("{a} × {b}"),
                None => words::quoted(own.column.as_ref().filter(|column| *column != name)?),
            };
            Some(format!("{name} is {origin}"))
        });
        for note in taken.chain(remarks.iter().cloned()) {
            (self.observer)(Progress::Message(
                Severity::Info,
                &format!("{}: {note}", self.source),
            ));
        }
    }
}

/// A message about the file at `path`, as one about the frame `label` that it was written from.
fn of_frame(text: &str, path: &str, label: &str) -> String {
    text.replace(&format!("{path}, line"), &format!("{label}, row"))
        .replace(path, label)
        .replace("The file (Parquet)", "The frame")
        .replace("export the file with it", "add it")
}

/// The kind of source that has the most of `fields`, and needs no others.
fn kind_for<'a>(kinds: &'a [SourceKind], fields: &[Field]) -> Option<&'a SourceKind> {
    let has = |kind: &SourceKind, field: &Field| kind.fields.contains_key(&field.name);
    let fits = |kind: &&SourceKind| {
        let mut fixed = fields
            .iter()
            .filter(|own| own.required && own.parameter.is_none());
        let needed = kind.fields.iter().filter(|(_, hints)| !hints.optional);
        let needed = Vec::from_iter(needed.map(|(name, _)| name));
        let read = |name: &String| fields.iter().find(|own| own.name == *name);
        let has_choice = |names: &Vec<String>| names.iter().all(|name| read(name).is_some());
        // Vendors' reports are read by their layouts, which need more than a stage's fields.
        !kind.mixes_vendors
            && fixed.all(|field| has(kind, field))
            && (!needed.is_empty() || kind.one_of.iter().any(has_choice))
            && (needed.iter()).all(|name| read(name).is_some_and(|own| own.required))
    };
    let lacks = |kind: &&SourceKind| fields.iter().filter(|field| !has(kind, field)).count();
    kinds.iter().filter(fits).min_by_key(lacks)
}

/// Leaves the fields that the stage reads, and those by which they are read rightly.
fn keep_needed(kind: &mut SourceKind, fields: &[Field]) {
    let whole = kind.clone();
    let is_read = |name: &String| fields.iter().any(|own| own.name == *name);
    kind.fields.retain(|name, hints| {
        is_read(name)
            || whole.is_factor(name)
            || hints.from_layout
            || hints.kind == FieldType::Currency
    });
    kind.one_of.retain(|names| names.iter().all(is_read));
    // A date alone does not show a row to be an event, which cannot lie in the future.
    kind.event_time.take_if(|_| fields.len() == 1);
    // A stage counts the rows that lack a value itself.
    for (name, hints) in &mut kind.fields {
        let is_vital = [&whole.event_time, &whole.value]
            .iter()
            .any(|own| own.as_ref() == Some(name));
        if hints.if_empty == IfEmpty::Reject && !is_vital && !whole.is_factor(name) {
            hints.if_empty = IfEmpty::Keep;
        }
    }
}

/// `rows` with each `wanted` field in place of its column. Its values are the `column` of `read`.
fn with_fields(
    mut rows: DataFrame,
    read: &DataFrame,
    spec: &SourceSpec,
    wanted: &BTreeMap<String, &String>,
    column: impl Fn(&str) -> Option<String>,
) -> Result<DataFrame> {
    let is_wanted = |name: &str| wanted.values().any(|own| *own == name);
    let mut values = Vec::new();
    for (field, name) in wanted {
        match spec.fields.get(field).zip(column(field)) {
            Some((own, column)) => {
                rows = rows.drop_many(own.column.iter().filter(|column| !is_wanted(column)));
                values.push(
                    read.column(&column)?
                        .clone()
                        .with_name(name.as_str().into()),
                );
            }
            None => rows = rows.drop_many([name.as_str()]),
        }
    }
    for column in values {
        rows.with_column(column)?;
    }
    Ok(rows)
}
