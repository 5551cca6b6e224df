//! Reading one file of a source from end to end.

use std::path::Path;

use marketkit_core::prelude::*;

use crate::binding::Binding;
use crate::evidence::{Conventions, DATE_ORDERS, DECIMAL_MARKS, Evidence};
use crate::names::normal;
use crate::pipeline::{Sink, pass};
use crate::table::Table;
use crate::typing::{Converter, Decisions, Provenance};
use crate::{DateOrder, DecimalMark, Reader, SourceSpec, Tally};

const QUICKLY_READ_BYTES: u64 = 16 << 20;

pub struct Loaded<S> {
    pub sink: S,
    pub tally: Tally,
    pub raw_form: RawForm,
}

/// How the `raw` text of a file's rejects is written, so that corrected ones can be read as that
/// file was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RawForm {
    /// With the lines above it. `None` for JSON Lines.
    header: Option<String>,
    separator: Option<char>,
    date_order: Option<DateOrder>,
    decimal_mark: Option<DecimalMark>,
}

impl RawForm {
    fn new(table: &Table, conventions: Conventions) -> Self {
        let is_json = table.dialect.format.ends_with("JSON Lines");
        let separator = table.dialect.separator.unwrap_or('\t');
        let quote = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let names: Vec<String> = table.header.iter().map(|name| quote(name)).collect();
        let above: String = table
            .above_header()
            .lines()
            .map(|line| quote(line) + "\n")
            .collect();
        Self {
            header: (!is_json).then(|| above + &names.join(&separator.to_string())),
            separator: Some(separator),
            date_order: conventions.date_order.map(|order| DATE_ORDERS[order]),
            decimal_mark: conventions.decimal_mark.map(|mark| DECIMAL_MARKS[mark]),
        }
    }

    /// The headers and the cells of the row `raw`, if it has one for each.
    pub fn cells(&self, raw: &str) -> Option<(Vec<String>, Vec<String>)> {
        let Some(header) = &self.header else {
            let object: serde_json::Map<String, serde_json::Value> =
                serde_json::from_str(raw).ok()?;
            let text = |value: serde_json::Value| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            };
            return Some(
                object
                    .into_iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(key, value)| (key, text(value)))
                    .unzip(),
            );
        };
        let last_row = |text: &str| {
            let mut reader = csv::ReaderBuilder::new();
            reader
                .has_headers(false)
                .flexible(true)
                .delimiter(self.separator? as u8);
            let record = reader
                .from_reader(text.as_bytes())
                .into_records()
                .last()?
                .ok()?;
            Some(Vec::from_iter(record.iter().map(str::to_owned)))
        };
        last_row(header)
            .zip(last_row(raw))
            .filter(|(header, cells)| header.len() == cells.len())
    }

    /// The text of a file that holds just the row `raw`, and the spec that reads it.
    pub fn as_file(&self, raw: &str, spec: &SourceSpec) -> (String, SourceSpec) {
        let text = self
            .header
            .iter()
            .map(|header| format!("{header}\n"))
            .chain([raw.to_owned()])
            .collect();
        let (date_order, decimal_mark) = (
            self.date_order.or(spec.date_order),
            self.decimal_mark.or(spec.decimal_mark),
        );
        (
            text,
            SourceSpec {
                separator: self.separator,
                encoding: Some("utf-8".into()),
                date_order,
                decimal_mark,
                ..spec.clone()
            },
        )
    }
}

struct Discard;

impl Sink for Discard {
    fn write(&mut self, _: DataFrame, _: DataFrame) -> Result<()> {
        Ok(())
    }
}

impl Reader<'_> {
    /// What the whole file holds.
    pub fn tally(&self, path: &Path) -> Result<Tally> {
        let loaded = self.load(path, &path.to_string_lossy(), 0, || Ok(Discard))?;
        Ok(loaded.tally)
    }

    /// The columns that the file would give, judged from its first rows.
    pub fn schema(&self, path: &Path, name: &str) -> Result<Schema> {
        let work = || {
            let (table, binding) = self.open(path, name)?;
            let decisions = self.guess(&table, &binding, table.first_row)?;
            let mut converter = self.converter(&binding, &decisions);
            let (kept, _) = converter.batch(
                &*table.sample,
                table.sample.rows(),
                self.provenance(name, 0),
            )?;
            Ok(frame::columns_of(&kept))
        };
        work().map_err(|error: Error| error.within(name))
    }

    /// Streams the file into a sink from `new_sink`. `name` and `file_id` are stored with its rows.
    ///
    /// The first rows give a guess at how each column is written, and the whole column then checks
    /// it. Where the guess was wrong, the file is read again into a new sink.
    pub fn load<S: Sink>(
        &self,
        path: &Path,
        name: &str,
        file_id: u32,
        new_sink: impl Fn() -> Result<S>,
    ) -> Result<Loaded<S>> {
        let work = || {
            let (table, mut binding) = self.open(path, name)?;
            binding
                .reading
                .iter_mut()
                .try_for_each(|reading| reading.relate_rows(&table))?;
            // A small file is cheap to read again, so its last rows will do for the guess.
            let last_rows = table.sample.rows().saturating_sub(match path.metadata() {
                _ if table.is_whole => 100,
                Ok(own) if own.len() < QUICKLY_READ_BYTES => 1_000,
                _ => usize::MAX,
            });
            let mut decisions = self.guess(&table, &binding, table.first_row.max(last_rows))?;
            // Conventions settle in one pass; which rows they keep can then still change a total or
            // a spare column's type.
            for _ in 0..5 {
                let mut sink = new_sink()?;
                let converter = pass(
                    &table,
                    self.converter(&binding, &decisions),
                    self.provenance(name, file_id),
                    &mut sink,
                )?;
                let settled = converter.decide(converter.evidence.settle(self.spec)?);
                let needs_whole_file = converter.needs_whole_file;
                let placeholders = binding.later_placeholders(&table, &converter.frequent_ids)?;
                if settled == decisions && !needs_whole_file && placeholders.is_empty() {
                    converter.tally.require_more_than_totals()?;
                    return Ok(Loaded {
                        sink,
                        tally: converter.finish(),
                        raw_form: RawForm::new(&table, settled.conventions),
                    });
                }
                decisions = settled;
                for (field, id) in placeholders {
                    binding.fields[field]
                        .placeholders
                        .get_or_insert_default()
                        .push(id);
                }
                if let Some(cancellations) =
                    binding.cancellations.as_mut().filter(|_| needs_whole_file)
                {
                    cancellations.read_whole_file(&table)?;
                }
            }
            Err(Error::failed("the file changed while it was read")
                .fix("run again once it is complete"))
        };
        work().map_err(|error| error.within(name))
    }

    /// The evidence and the tally of at most `rows` of the first rows or, where that settles too
    /// little, of all rows.
    pub(crate) fn survey(
        &self,
        table: &Table,
        binding: &mut Binding,
        rows: usize,
    ) -> Result<(Evidence, Tally)> {
        let undecided = Decisions::default();
        let first_row = table
            .first_row
            .max(table.sample.rows().saturating_sub(rows));
        let converter = self.sample(table, first_row, self.converter(binding, &undecided))?;
        if converter.evidence.settle(self.spec).is_ok() {
            return Ok((converter.evidence, converter.tally));
        }
        binding
            .reading
            .iter_mut()
            .try_for_each(|reading| reading.relate_rows(table))?;
        let converter = pass(
            table,
            self.converter(binding, &undecided),
            self.provenance("", 0),
            &mut Discard,
        )?;
        Ok((converter.evidence, converter.tally))
    }

    pub(crate) fn open(&self, path: &Path, name: &str) -> Result<(Table, Binding)> {
        let table = self.table(path, name.as_ref())?;
        Binding::new(&table, self).map(|binding| (table, binding))
    }

    /// The table at `path`, of the file that the source has as `name`.
    pub(crate) fn table(&self, path: &Path, name: &Path) -> Result<Table> {
        let own: PlHashSet<String> = self
            .spec
            .columns()
            .map(|(_, column)| normal(column))
            .collect();
        let is_known = |name: &str| {
            let name = normal(name);
            own.contains(&name) || (self.spec.kind.is_some() && self.layouts.knows(&name))
        };
        Ok(Table::open(path, self.spec, &is_known)?.with_partitions(name))
    }

    /// From the sample's rows from `first_row` on.
    fn guess(&self, table: &Table, binding: &Binding, first_row: usize) -> Result<Decisions> {
        let undecided = Decisions::default();
        let conventions = self
            .sample(table, first_row, self.converter(binding, &undecided))?
            .evidence
            .guess(self.spec);
        let decisions = Decisions {
            conventions,
            ..undecided
        };
        Ok(self
            .sample(table, first_row, self.converter(binding, &decisions))?
            .decide(conventions))
    }

    fn sample<'t>(
        &self,
        table: &Table,
        first_row: usize,
        mut converter: Converter<'t>,
    ) -> Result<Converter<'t>> {
        converter
            .batch(&*table.sample, first_row, self.provenance("", 0))
            .map(|_| converter)
    }

    fn converter<'t>(&self, binding: &'t Binding, decisions: &'t Decisions) -> Converter<'t> {
        Converter::new(binding, decisions, self.timezone, self.today)
    }

    fn provenance<'p>(&'p self, file: &'p str, file_id: u32) -> Provenance<'p> {
        Provenance {
            source: self.source,
            file,
            file_id,
        }
    }
}
