//! Which column is which field, by its name and by what it holds.

mod amounts;
mod kind;

use std::collections::BTreeMap;

use chrono::NaiveDate;
use marketkit_core::currency;
use marketkit_core::prelude::*;

pub use kind::{FieldHints, SourceKind};
use kind::{HeaderNames, Identifies};

use crate::cells::{Cell, date, flag, id, number};
use crate::identity::Holders;
use crate::names::normal;
use crate::table::Table;

/// How well a column fits a field. Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Name(usize),
    Words((usize, usize)),
    Vague,
    /// People's names, where any id would be better.
    PersonalName(usize),
    /// Better rejects that say so than another column.
    NameOverWrongContent(usize),
    Content,
}

/// Whether most values of `column` can be read as `kind`. Counts and months pass for dates only
/// `by_name`.
pub(crate) fn holds(
    table: &Table,
    column: usize,
    kind: FieldType,
    by_name: bool,
    today: NaiveDate,
) -> bool {
    let fits = table.mostly(column, |cell| match kind {
        FieldType::Id | FieldType::Text => true,
        FieldType::Flag => flag::read(cell).is_some(),
        FieldType::Money if number::is_percentage(cell) => false,
        FieldType::Money | FieldType::Number | FieldType::Float => number::read(cell).0.mask() != 0,
        FieldType::Timestamp if by_name => date::any_reading(cell, today).is_some(),
        FieldType::Timestamp => {
            date::read(cell, today).mask() != 0 && number::read(cell).0.mask() == 0
        }
        FieldType::Currency => {
            currency::recognise(&cell.to_text()).is_some() || (by_name && cell.to_text().len() == 3)
        }
    });
    fits.unwrap_or_else(|| by_name && table.sampled(column).next().is_none())
}

/// The flag that maps a column, as a shell takes it.
pub(crate) fn map_flag(source: &str, field: &str, column: &str) -> String {
    let assignment = format!("{source}.{field}={column}");
    if column
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c))
    {
        format!("--map {assignment}")
    } else {
        format!(
            "--map {}",
            shell_words::quote(&words::printable(&assignment))
        )
    }
}

pub(crate) fn no_column_to_map<'a>(
    field: &str,
    column: &str,
    headers: impl IntoIterator<Item = &'a String>,
) -> Error {
    Error::usage(format!(
        "there is no column {} to map to `{field}`",
        words::quoted(column)
    ))
    .fix(words::suggest(column, headers))
}

pub(crate) struct Matcher<'a> {
    source: &'a str,
    kind: &'a SourceKind,
    table: &'a Table,
    today: NaiveDate,
    /// Each field's column, so far.
    matched: PlIndexMap<&'a str, usize>,
    /// Fields that `--map` has settled, to a column or to none.
    mapped: &'a BTreeMap<String, String>,
}

impl<'a> Matcher<'a> {
    /// Each field that has a column, with that column.
    pub fn run(
        source: &'a str,
        kind: &'a SourceKind,
        table: &'a Table,
        mapped: &'a BTreeMap<String, String>,
        today: NaiveDate,
    ) -> Result<PlIndexMap<&'a str, usize>> {
        let mut matcher = Self {
            source,
            kind,
            table,
            today,
            matched: PlIndexMap::new(),
            mapped,
        };
        for (field, column) in mapped.iter().filter(|(_, column)| !column.is_empty()) {
            let missing = || no_column_to_map(field, column, &table.header);
            matcher
                .matched
                .insert(field, table.column(column)?.ok_or_else(missing)?);
        }
        let mut problems = Vec::new();
        for (field, hints) in kind
            .fields
            .iter()
            .filter(|(field, hints)| !kind.is_factor(field) && !hints.from_layout)
        {
            problems.extend(
                matcher
                    .settle(field, hints)
                    .err()
                    .map(|error| (field, error)),
            );
        }
        for fields in kind
            .one_of
            .iter()
            .filter(|_| problems.is_empty())
            .collect::<Vec<_>>()
        {
            if !fields
                .iter()
                .any(|field| matcher.matched.contains_key(field.as_str()))
            {
                problems.push((
                    &fields[0],
                    matcher.missing(&fields[0], &kind.fields[&fields[0]]),
                ));
            }
        }
        let Some((first, _)) = problems.first() else {
            matcher.prefer_one_currency();
            return Ok(matcher.matched);
        };
        let causes: Vec<&str> = problems
            .iter()
            .map(|(_, problem)| problem.cause.as_str())
            .collect();
        let fixes: Vec<&str> = problems
            .iter()
            .flat_map(|(_, problem)| problem.fix.as_deref())
            .collect();
        Err(Error::usage(format!(
            "{}. The file ({}) has {}",
            causes.join("; "),
            table.dialect,
            table.names()
        ))
        .fix(fixes.join("\n     "))
        .about(first)
        .about("fields"))
    }

    fn settle(&mut self, field: &'a str, hints: &'a FieldHints) -> Result<()> {
        if self.matched.contains_key(field)
            || hints
                .only_with
                .as_ref()
                .is_some_and(|other| !self.matched.contains_key(other.as_str()))
        {
            return Ok(());
        }
        let factors = hints.product_of.as_ref().map_or(&[][..], |factors| factors);
        let wants_product = self.mapped.contains_key(field)
            || factors
                .iter()
                .any(|factor| self.matched.contains_key(factor.as_str()));
        let mut best = if wants_product {
            Vec::new()
        } else {
            self.candidates(field, hints)
        };
        // Beside the same amount in a named currency, the plain one is the original.
        let has_currency =
            |column: &usize| currency::in_header(&self.table.header[*column]).is_some();
        if self.table.has("currency") && best.iter().any(|column| !has_currency(column)) {
            best.retain(|column| !has_currency(column));
        }
        let repeated_total = best
            .iter()
            .copied()
            .find(|&column| !factors.is_empty() && self.repeats_on_lines(column, factors));
        let is_vague = best.iter().all(|&column| {
            hints
                .name_rank(field, &HeaderNames::of(&self.table.header[column]))
                .is_none()
        });

        if !factors.is_empty() && (is_vague || best.len() > 1 || repeated_total.is_some()) {
            let options = |factor: &String| {
                self.matched.get(factor.as_str()).map_or_else(
                    || self.candidates(factor, &self.kind.fields[factor]),
                    |&column| vec![column],
                )
            };
            let options: Vec<Vec<usize>> = factors.iter().map(options).collect();
            // A vague `total` may be the order's or the line's, but `price` beside `quantity` is a
            // unit price.
            let is_unit_price = best.iter().all(|column| options.concat().contains(column));
            if is_vague {
                best.retain(|&column| {
                    options.concat().contains(&column) || self.follows_product(column, &options)
                });
            }
            let is_unit_price = is_unit_price || best.is_empty();
            if options.iter().all(|columns| !columns.is_empty())
                && (is_unit_price || repeated_total.is_some())
            {
                for (factor, columns) in factors.iter().zip(options) {
                    self.take(factor, &columns)?;
                }
                return Ok(());
            }
            // A price is the amount only if no other column could be its quantity.
            let could_count = |column: usize| !best.contains(&column) && self.holds_counts(column);
            if !options[0].is_empty() || self.free().any(could_count) {
                best.retain(|column| !options[1].contains(column));
            }
        }
        match (repeated_total, best.is_empty()) {
            (Some(column), _) => {
                let header = words::quoted(&self.table.header[column]);
                Err(Error::usage(format!("{header} is the same on every line of an order, so adding it up would count orders many times")).fix(format!(
                    "map `{field}` to a column of line amounts, or {} to theirs; if it is a line amount after all, add {}",
                    words::list(factors.iter().map(|factor| format!("`{factor}`"))),
                    self.flag(field, &self.table.header[column]),
                )))
            }
            (None, true) if hints.optional => Ok(()),
            (None, true) => Err(self.missing(field, hints)),
            (None, false) if !factors.is_empty() => self.take(field, &self.line_totals(best)),
            (None, false) if hints.kind == FieldType::Timestamp => {
                self.take(field, &self.finest(best))
            }
            (None, false) => self
                .take(field, &best)
                .and_then(|()| self.require_more_than_names(field, hints)),
        }
    }

    /// Of a date and the same date with its time, the latter.
    fn finest(&self, columns: Vec<usize>) -> Vec<usize> {
        let refines = |fine: usize, coarse: usize| {
            let pairs = self.table.sampled(fine).zip(self.table.sampled(coarse));
            let others = pairs
                .filter(|(fine, coarse)| !fine.to_text().starts_with(&*coarse.to_text()))
                .count();
            others * 20 <= self.table.sampled(fine).count()
        };
        let finest = columns
            .iter()
            .find(|&&fine| columns.iter().all(|&coarse| refines(fine, coarse)));
        finest.map_or(columns.clone(), |&column| vec![column])
    }

    /// A name stands for a person only while nothing in the file says that two people have it.
    fn require_more_than_names(&self, field: &str, hints: &FieldHints) -> Result<()> {
        let column = self.matched[field];
        if hints.identifies != Some(Identifies::Person) || !self.table.words(column).has_any("name")
        {
            return Ok(());
        }
        let Some((_, other)) = Holders::new(self.table, column).namesake() else {
            return Ok(());
        };
        let [names, other] = [column, other].map(|column| &self.table.header[column]);
        let cause = format!(
            "a name in {} has several values of {}, so it may be several people's",
            words::quoted(names),
            words::quoted(other)
        );
        Err(Error::usage(cause).fix(format!(
            "add {}, or if each name is one person, {}",
            self.flag(field, other),
            self.flag(field, names)
        )))
    }

    fn take(&mut self, field: &'a str, columns: &[usize]) -> Result<()> {
        if let [only, others @ ..] = columns
            && others
                .iter()
                .all(|&other| self.table.sampled(other).eq(self.table.sampled(*only)))
        {
            self.matched.insert(field, *only);
            return Ok(());
        }
        let headers = columns.iter().map(|&column| &self.table.header[column]);
        let flags: Vec<String> = headers
            .clone()
            .map(|header| self.flag(field, header))
            .collect();
        Err(Error::usage(format!(
            "{} fit `{field}` equally well",
            words::list(headers.map(|header| words::quoted(header)))
        ))
        .fix(format!("add {}", flags.join(" or "))))
    }

    fn missing(&self, field: &str, hints: &FieldHints) -> Error {
        let product = hints
            .product_of
            .iter()
            .map(|[a, b]| {
                format!(
                    " (or {} {})",
                    self.flag(a, "COLUMN"),
                    self.flag(b, "COLUMN")
                )
            })
            .collect::<String>();
        Error::usage(format!(
            "no column was recognised as `{field}`, which holds {}",
            hints.kind.describe()
        ))
        .fix(format!(
            "name the column with {}{product}, or export the file with it",
            self.flag(field, "COLUMN")
        ))
    }

    fn flag(&self, field: &str, column: &str) -> String {
        map_flag(self.source, field, column)
    }

    /// The free columns that fit `field` best: by name, else by its words, else by a vague name,
    /// else by content alone.
    fn candidates(&self, field: &str, hints: &FieldHints) -> Vec<usize> {
        let rank = |column: usize| {
            let header = HeaderNames::of(&self.table.header[column]);
            let named = hints.name_rank(field, &header);
            let belongs_elsewhere =
                self.kind.fields.iter().any(|(other, hints)| {
                    other != field && hints.name_rank(other, &header).is_some()
                });
            let is_ruled_out = belongs_elsewhere
                || header.own.is_empty()
                || hints.avoid.iter().any(|word| header.contains(word));
            let is_vague = hints.is_vague(&header);
            let (words, kind) = (self.table.words(column), hints.kind);
            let worded = hints
                .words
                .as_ref()
                .filter(|_| !is_ruled_out)
                .and_then(|own| own.rank(&words, kind.is_numeric()));
            let is_personal_name =
                hints.identifies == Some(Identifies::Person) && words.has_any("name");
            let holds = || self.holds(column, kind, true);
            match (named, worded) {
                (Some(rank), _) if holds() => Some(if is_personal_name {
                    Fit::PersonalName(rank)
                } else {
                    Fit::Name(rank)
                }),
                (Some(rank), _) => (hints.sparse || (!hints.optional && kind != FieldType::Id))
                    .then_some(Fit::NameOverWrongContent(rank)),
                (None, Some(rank))
                    if holds()
                        && (hints.identifies != Some(Identifies::Event)
                            || self.repeats_like(column, hints.identifies)) =>
                {
                    Some(Fit::Words(rank))
                }
                _ if is_vague && holds() && self.repeats_like(column, hints.identifies) => {
                    Some(Fit::Vague)
                }
                _ => {
                    (!is_ruled_out && !is_vague && !hints.by_name && self.is_evident(column, hints))
                        .then_some(Fit::Content)
                }
            }
        };
        let ranked: Vec<(Fit, usize)> = self
            .free()
            .filter_map(|column| Some((rank(column)?, column)))
            .collect();
        let best = ranked.iter().map(|&(rank, _)| rank).min();
        ranked
            .into_iter()
            .filter(|&(rank, _)| Some(rank) == best)
            .map(|(_, column)| column)
            .collect()
    }

    /// The columns that no field has yet.
    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.table.header.len())
            .filter(|column| !self.matched.values().any(|taken| taken == column))
    }

    fn holds(&self, column: usize, kind: FieldType, by_name: bool) -> bool {
        holds(self.table, column, kind, by_name, self.today)
    }

    /// Whether a column has small whole numbers, and is not named as an id.
    fn holds_counts(&self, column: usize) -> bool {
        let is_count = |cell: &Cell| {
            cell.to_text()
                .parse::<u16>()
                .is_ok_and(|count| (1..1_000).contains(&count))
        };
        let header = normal(&self.table.header[column]);
        !header.is_empty() && !header.ends_with("id") && self.mostly(column, is_count)
    }

    fn mostly(&self, column: usize, test: impl Fn(&Cell) -> bool) -> bool {
        self.table.mostly(column, test) == Some(true)
    }

    /// Whether content alone shows what the column is.
    fn is_evident(&self, column: usize, hints: &FieldHints) -> bool {
        match (hints.kind, hints.identifies) {
            (FieldType::Timestamp | FieldType::Currency, _) => {
                self.holds(column, hints.kind, false)
            }
            (FieldType::Id, Some(Identifies::Person)) => {
                self.mostly(column, |cell| id::is_email(&cell.to_text()))
            }
            (FieldType::Id, Some(Identifies::Event)) => self.groups_lines(column),
            _ if hints.cells.is_empty() => false,
            _ => self
                .table
                .sampled(column)
                .any(|cell| hints.cells.contains(&words::plain(&cell.to_text()))),
        }
    }

    /// The sample's rows for each value of `column`.
    fn groups(&self, column: usize) -> Vec<Vec<usize>> {
        let mut groups: PlHashMap<String, Vec<usize>> = PlHashMap::new();
        for (cell, row) in self
            .table
            .sampled(column)
            .zip(self.table.first_row..)
            .filter(|(cell, _)| !cell.is_missing())
        {
            groups
                .entry(cell.to_text().into_owned())
                .or_default()
                .push(row);
        }
        groups.into_values().collect()
    }

    fn distinct(&self, rows: &[usize], value: impl Fn(usize) -> String) -> usize {
        rows.iter()
            .map(|&row| value(row))
            .collect::<PlHashSet<_>>()
            .len()
    }

    fn text(&self, row: usize, column: usize) -> String {
        self.table.sample.cell(row, column).to_text().into_owned()
    }

    fn day(&self, row: usize) -> String {
        let column = self
            .kind
            .event_time
            .as_ref()
            .and_then(|field| self.matched.get(field.as_str()));
        let moment = column.and_then(|&column| {
            date::any_reading(&self.table.sample.cell(row, column), self.today)
        });
        moment.map_or(String::new(), |moment| {
            moment
                .instant(Tz::UTC)
                .div_euclid(calendar::DAY)
                .to_string()
        })
    }

    /// The matched ids of a row and its day, which the lines of one event share.
    fn event(&self, row: usize) -> String {
        let ids = self
            .matched
            .iter()
            .filter(|(field, _)| self.kind.fields[**field].kind == FieldType::Id);
        ids.map(|(_, &column)| self.text(row, column) + "\0")
            .chain([self.day(row)])
            .collect()
    }

    fn repeats_like(&self, column: usize, identifies: Option<Identifies>) -> bool {
        match identifies {
            Some(Identifies::Person) => self
                .groups(column)
                .iter()
                .any(|rows| self.distinct(rows, |row| self.day(row)) > 1),
            Some(Identifies::Event) => self
                .groups(column)
                .iter()
                .all(|rows| self.distinct(rows, |row| self.event(row)) == 1),
            None => true,
        }
    }

    /// Whether an unknown column gathers rows into events, as an order number gathers lines.
    fn groups_lines(&self, column: usize) -> bool {
        let groups = self.groups(column);
        let rows = groups.concat();
        let is_other_type = self.holds(column, FieldType::Timestamp, false)
            || self.mostly(column, |cell| cell.to_text().contains(['.', ',', ':', ' ']));
        let fills = rows.len() * 10 >= self.table.sampled(column).count() * 9;
        let days = self.distinct(&rows, |row| self.day(row));
        let comes_back =
            groups.len() > self.distinct(&rows, |row| self.event(row).replace(&self.day(row), ""));
        fills
            && !is_other_type
            && days > 1
            && comes_back
            && groups.len() * 10 <= rows.len() * 9
            && self.repeats_like(column, Some(Identifies::Event))
    }
}
