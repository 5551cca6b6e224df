//! Batches of cells to typed frames, rejects and a tally of both.

pub(crate) mod quick;
pub(crate) mod values;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use marketkit_core::currency;
use marketkit_core::frame::{AMOUNT_COLUMN, ASIDE_COLUMN, FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;

use crate::binding::Binding;
use crate::cells::Cell;
use crate::evidence::{Conventions, Evidence};
use crate::extras::{ExtraEvidence, ExtraType};
use crate::field::{BoundField, Origin};
use crate::formats::{self, Batch, Plain};
use crate::totals::{self, Totals};
use crate::vendor::{Computed, Verdict};
use crate::{Count, IfEmpty, Tally, cancelled, languages};
use values::{FieldCells, Values};

/// The columns of the rejects that ingest writes.
pub fn rejects_schema() -> Schema {
    frame::schema([
        ("source", DataType::String),
        ("file", DataType::String),
        ("line", DataType::Int64),
        ("reason", DataType::String),
        ("raw", DataType::String),
        (FILE_COLUMN, DataType::UInt32),
        (AMOUNT_COLUMN, money::DATA_TYPE),
    ])
}

/// How to read one file's columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Decisions {
    pub conventions: Conventions,
    pub extras: Vec<ExtraType>,
    /// The lines without a date whose amount is the sum of the file's rows.
    pub total_lines: Vec<u64>,
}

/// What goes into the stored rows about where they come from.
#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub source: &'a str,
    pub file: &'a str,
    pub file_id: u32,
}

/// Reads the batches of one file in order, gathering evidence on the way.
pub(crate) struct Converter<'a> {
    binding: &'a Binding,
    decisions: &'a Decisions,
    timezone: Tz,
    today: NaiveDate,
    future: i64,
    pub evidence: Evidence,
    extras: Vec<ExtraEvidence>,
    pub tally: Tally,
    /// The first currency that was written beside an amount, with its line.
    cell_currency: Option<(&'static str, u64)>,
    totals: Totals,
    /// The amounts in the rows of totals, each with its label.
    stated_totals: Vec<(String, Money)>,
    /// The lines and amounts of the last rows that had no date.
    undated: Vec<(u64, Money)>,
    /// Whether a row is cancelled depends on others, which the binding has not read.
    pub needs_whole_file: bool,
    /// The ids that have many rows in some batch.
    pub frequent_ids: PlHashSet<String>,
}

/// Whether a row has nothing but signs such as `$`, `%` and `(EUR)`, as some have below their
/// header.
fn has_only_units(batch: &dyn Batch, row: usize) -> bool {
    (0..batch.width(row)).all(|column| {
        let cell = batch.cell(row, column);
        let text = cell.to_text();
        let unit = text.trim_matches(['(', ')', '[', ']']);
        !unit.contains(char::is_alphanumeric) || currency::recognise(unit).is_some()
    })
}

impl<'a> Converter<'a> {
    pub fn new(
        binding: &'a Binding,
        decisions: &'a Decisions,
        timezone: Tz,
        today: NaiveDate,
    ) -> Self {
        let tally = Tally {
            currencies: binding
                .header_currencies()
                .map(|code| (code.to_owned(), 1))
                .collect(),
            layout: binding.foreign.clone().or(binding
                .reading
                .as_ref()
                .map(|reading| reading.layout.title.clone())),
            is_foreign: binding.foreign.is_some(),
            ..Tally::default()
        };
        let extras = binding
            .extras
            .iter()
            .map(|(_, name)| ExtraEvidence::new(name, binding.has_typed_columns))
            .collect();
        let mut evidence = Evidence::default();
        if let Some(mark) = binding
            .reading
            .as_ref()
            .and_then(|reading| reading.decimal_mark)
        {
            evidence.numbers.add_proof(mark);
        }
        evidence.usual_order = binding
            .reading
            .as_ref()
            .and_then(|reading| reading.usual_order);
        Self {
            binding,
            decisions,
            timezone,
            today,
            future: calendar::end_of_day(today, timezone),
            evidence,
            extras,
            tally,
            cell_currency: None,
            totals: Totals::default(),
            stated_totals: Vec::new(),
            undated: Vec::new(),
            needs_whole_file: false,
            frequent_ids: PlHashSet::default(),
        }
    }

    /// One for the same file that has seen nothing yet.
    pub fn blank(&self) -> Self {
        Self::new(self.binding, self.decisions, self.timezone, self.today)
    }

    /// Takes over what another has learnt from the next batch.
    pub fn absorb(&mut self, later: Self) {
        self.evidence.absorb(later.evidence);
        self.extras
            .iter_mut()
            .zip(&later.extras)
            .for_each(|(own, other)| own.absorb(other));
        later
            .cell_currency
            .into_iter()
            .for_each(|(code, line)| self.note_cell_currency(code, || line));
        self.tally.absorb(later.tally);
        self.stated_totals.extend(later.stated_totals);
        later
            .undated
            .into_iter()
            .for_each(|(line, amount)| self.note_undated(line, amount));
        self.needs_whole_file |= later.needs_whole_file;
        self.frequent_ids.extend(later.frequent_ids);
    }

    /// Where rows need no date, a total row is known by the sum of those before it, so batches
    /// depend on each other.
    pub fn seeks_totals(&self) -> bool {
        let binding = self.binding;
        binding.reading.is_none()
            && binding
                .event_time
                .is_none_or(|field| binding.fields[field].if_empty != IfEmpty::Reject)
    }

    /// The decisions that follow from `conventions` and the values seen so far.
    pub fn decide(&self, conventions: Conventions) -> Decisions {
        let kept = self.tally.read.amount - self.tally.rejected.amount;
        let totals = self.undated.iter().filter(|(_, amount)| {
            *amount == kept && self.tally.data_rows() > self.tally.rejected.rows + 1
        });
        Decisions {
            conventions,
            extras: self
                .extras
                .iter()
                .map(|extra| extra.settle(conventions))
                .collect(),
            total_lines: totals.map(|(line, _)| *line).collect(),
        }
    }

    /// The tally, once all batches are read.
    pub fn finish(self) -> Tally {
        // A report by day may have a total for each day, and none for all.
        let mut by_label: BTreeMap<&str, Money> = BTreeMap::new();
        self.stated_totals
            .iter()
            .for_each(|(label, amount)| *by_label.entry(label).or_default() += *amount);
        let totals = self
            .stated_totals
            .iter()
            .map(|(_, amount)| *amount)
            .chain(by_label.into_values());
        let own_total = totals.min_by_key(|total| (total.0 - self.tally.read.amount.0).abs());
        Tally {
            own_total,
            ..self.tally
        }
    }

    /// The kept rows and the rejects among the rows of `batch` from `first_row` on. Kept rows that
    /// do not count have their reason in [`ASIDE_COLUMN`], which is there only if there are any.
    pub fn batch(
        &mut self,
        batch: &dyn Batch,
        first_row: usize,
        from: Provenance,
    ) -> Result<(DataFrame, DataFrame)> {
        let computed = self
            .binding
            .reading
            .as_ref()
            .map(|reading| Computed::new(reading, batch));
        let batch = computed.as_ref().map_or(batch, |computed| computed);
        let mut rows = Vec::with_capacity(batch.rows());
        let mut faults = BTreeMap::new();
        let mut aside = BTreeMap::new();
        let is_regular = first_row == 0 && self.binding.is_regular(batch);
        if is_regular {
            rows.extend(0..batch.rows());
        }
        let unchecked = if is_regular || self.binding.foreign.is_some() {
            0..0
        } else {
            first_row..batch.rows()
        };
        for row in unchecked.filter(|&row| !formats::is_blank(batch, row)) {
            self.binding.check_quotes(batch, row, self.today)?;
            let verdict = computed
                .as_ref()
                .filter(|_| batch.defect(row).is_none())
                .map_or(Verdict::Counts, |computed| computed.verdict(row));
            match (verdict, self.binding.defect(batch, row)) {
                _ if row == first_row && row > 0 && has_only_units(batch, row) => {
                    self.tally.leave_out("units", None)
                }
                (Verdict::LeftOut(reason), _) => {
                    let amount = self.stated_amount(batch, row);
                    self.tally.leave_out(reason, amount);
                }
                (Verdict::Total, None) => {
                    let amount = self.stated_amount(batch, row);
                    self.note_total(batch, row, amount);
                }
                (_, Some(reason)) => _ = faults.insert(row, reason),
                (verdict, None) => {
                    rows.push(row);
                    if let Verdict::SetAside(reason) = verdict {
                        aside.insert(row, reason);
                    }
                }
            }
        }
        match self
            .binding
            .cancellations
            .as_ref()
            .map(|own| own.among(batch, &rows))
        {
            Some(Some(cancelled)) => {
                aside.extend(cancelled.into_iter().map(|row| (row, cancelled::REASON)))
            }
            Some(None) => self.needs_whole_file = true,
            None => {}
        }
        let mut values = self.fields(batch, &rows, is_regular, &mut faults);
        self.settle_periods(&rows, &mut values, &mut faults);
        self.find_totals(batch, &rows, &values, &mut faults);
        // A failed payment has no amount, and needs none.
        faults.retain(|row, _| !aside.contains_key(row));
        let mut amounts = BTreeMap::new();
        let is_kept: Vec<bool> = rows
            .iter()
            .map(|row| faults.is_empty() || !faults.contains_key(row))
            .collect();
        if let Some(Values::Exact(all)) = self.binding.value.map(|field| &values[field]) {
            for ((row, amount), &is_kept) in rows.iter().zip(all).zip(&is_kept) {
                *if is_kept {
                    &mut self.tally.read.amount
                } else {
                    amounts.entry(*row).or_default()
                } += Money(amount.unwrap_or(0));
            }
        }
        for field in self
            .binding
            .event_time
            .into_iter()
            .chain(self.binding.period_start)
        {
            let Values::Instants(times) = &values[field] else {
                continue;
            };
            for time in times
                .iter()
                .zip(&is_kept)
                .filter_map(|(time, &is_kept)| time.filter(|_| is_kept))
            {
                self.tally.span = Some(self.tally.span.map_or((time, time), |(first, last)| {
                    (first.min(time), last.max(time))
                }));
            }
        }

        let column = |(values, field): (Values, &BoundField)| match values {
            Values::Text(texts) => texts.with_name(field.name.as_str().into()).into_column(),
            Values::Exact(numbers) => money::column(&field.name, numbers),
            Values::Finished(column) => column,
            Values::Instants(times) => {
                calendar::timestamps(&field.name, times.into_iter().collect(), self.timezone)
            }
        };
        let mut kept = DataFrame::new(
            rows.len(),
            values
                .drain(..)
                .zip(&self.binding.fields)
                .map(column)
                .collect(),
        )?;
        if !faults.is_empty() {
            kept = kept.filter(&BooleanChunked::from_slice("".into(), &is_kept))?;
            rows.retain(|row| !faults.contains_key(row));
        }
        self.tally.read.rows += rows.len() as u64;
        let mut columns = kept.into_columns();
        for (index, (column, name)) in self.binding.extras.iter().enumerate() {
            let (evidence, kind) = (&mut self.extras[index], self.decisions.extras.get(index));
            let mut cells = rows.iter().map(|&row| batch.cell(row, *column));
            if is_regular
                && faults.is_empty()
                && kind == Some(&ExtraType::Text)
                && let Some(plain @ (Plain::Fields(_) | Plain::Texts(_))) = batch.plain(*column)
                && let Some(texts) = quick::texts(&plain, rows.len(), false)
            {
                while let Some(cell) = cells.next().filter(|_| !evidence.is_text()) {
                    evidence.add(&cell, self.today);
                }
                columns.push(texts.with_name(name.as_str().into()).into_column());
                continue;
            }
            let cells = cells.inspect(|cell| evidence.add(cell, self.today));
            let kind = kind.unwrap_or(&ExtraType::Unknown);
            columns.push(kind.column(name, cells, self.timezone, self.today));
        }
        if !aside.is_empty() {
            columns.push(frame::optional_text_column(
                ASIDE_COLUMN,
                rows.iter().map(|row| aside.get(row)),
            ));
        }
        columns.push(Column::new(
            FILE_COLUMN.into(),
            vec![from.file_id; rows.len()],
        ));
        columns.push(Column::new(
            LINE_COLUMN.into(),
            rows.iter()
                .map(|&row| batch.line(row) as u32)
                .collect::<Vec<_>>(),
        ));
        Ok((
            DataFrame::new(rows.len(), columns)?,
            self.rejects(batch, faults, &amounts, from)?,
        ))
    }

    /// The amount of a row that is not data, if it can be read.
    fn stated_amount(&mut self, batch: &dyn Batch, row: usize) -> Option<Money> {
        let field = &self.binding.fields[self.binding.value?];
        let Origin::Column(column) = field.origin else {
            return None;
        };
        self.amount(
            &mut FieldCells {
                batch,
                column,
                field,
                faults: &mut BTreeMap::new(),
            },
            row,
        )
        .map(Money)
    }

    fn note_total(&mut self, batch: &dyn Batch, row: usize, amount: Option<Money>) {
        self.tally.leave_out(Tally::TOTAL_ROW, amount);
        let label = batch
            .texts(row)
            .into_iter()
            .find(|text| text.starts_with(char::is_alphabetic))
            .unwrap_or_default();
        self.stated_totals.extend(
            amount
                .filter(|amount| amount.0 != 0)
                .map(|amount| (label, amount)),
        );
    }

    /// A total stands at the top or the end of a file, so the rows between need not be kept.
    fn note_undated(&mut self, line: u64, amount: Money) {
        if self.undated.len() == 20 {
            self.undated.remove(10);
        }
        self.undated.push((line, amount));
    }

    /// Where rows need no date, a total row reads well. It joins `faults`, from which it is set
    /// aside.
    fn find_totals(
        &mut self,
        batch: &dyn Batch,
        rows: &[usize],
        values: &[Values],
        faults: &mut BTreeMap<usize, String>,
    ) {
        if let Some(key) = self.binding.key.filter(|_| self.binding.value.is_none()) {
            let is_label = |row: usize| matches!(batch.cell(row, key), Cell::Text(text) if languages::is_total(&text));
            let labelled = rows
                .iter()
                .filter(|&&row| is_label(row) && totals::is_labelled(batch, row, self.today));
            faults.extend(labelled.map(|&row| (row, String::new())));
        }
        if !self.seeks_totals() {
            return;
        }
        let columns: Vec<_> = values
            .iter()
            .filter_map(|values| {
                if let Values::Exact(numbers) = values {
                    Some(numbers)
                } else {
                    None
                }
            })
            .collect();
        for (index, &row) in rows.iter().enumerate() {
            let numbers = columns.iter().map(|column| column[index].unwrap_or(0));
            if totals::is_labelled(batch, row, self.today)
                && self.totals.adds_up_to(numbers.clone())
            {
                faults.insert(row, String::new());
            } else {
                self.totals.add(numbers);
            }
        }
    }

    fn rejects(
        &mut self,
        batch: &dyn Batch,
        mut faults: BTreeMap<usize, String>,
        amounts: &BTreeMap<usize, Money>,
        from: Provenance,
    ) -> Result<DataFrame> {
        let time = self
            .binding
            .period_start
            .or(self.binding.event_time)
            .and_then(|field| self.binding.fields[field].column);
        faults.retain(|&row, reason| {
            let (line, amount) = (
                batch.line(row),
                amounts.get(&row).copied().filter(|amount| amount.0 != 0),
            );
            let is_undated = |column| {
                !batch
                    .cell(row, column)
                    .to_text()
                    .starts_with(|c: char| c.is_ascii_digit())
            };
            if let Some(amount) = amount.filter(|_| time.is_some_and(is_undated)) {
                self.note_undated(line, amount);
            }
            let set_aside = match batch.defect(row) {
                None if self.decisions.total_lines.contains(&line) => Some(Tally::TOTAL_ROW),
                None => self.binding.set_aside_reason(batch, row, self.today),
                Some(_) => None,
            };
            match set_aside {
                Some(Tally::TOTAL_ROW) => self.note_total(batch, row, amount),
                Some(reason) => self.tally.leave_out(reason, None),
                None => {
                    let count = Count {
                        rows: 1,
                        amount: amount.unwrap_or_default(),
                    };
                    self.tally.read += count;
                    self.tally.rejected += count;
                    self.tally
                        .first_reject
                        .get_or_insert_with(|| format!("line {line}: {reason}"));
                }
            }
            set_aside.is_none()
        });
        Ok(df!(
            "source" => vec![from.source; faults.len()],
            "file" => vec![from.file; faults.len()],
            "line" => faults.keys().map(|&row| batch.line(row) as i64).collect::<Vec<_>>(),
            "reason" => faults.values().map(String::as_str).collect::<Vec<_>>(),
            "raw" => faults.keys().map(|&row| batch.raw(row)).collect::<Vec<_>>(),
            FILE_COLUMN => vec![from.file_id; faults.len()],
        )?
        .hstack(&[money::column(
            AMOUNT_COLUMN,
            faults
                .keys()
                .map(|row| amounts.get(row).map(|amount| amount.0)),
        )])?)
    }
}
