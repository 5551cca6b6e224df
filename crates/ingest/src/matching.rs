//! Which column is which field, by its name and by what it holds.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use marketkit_core::currency;
use marketkit_core::polars::prelude::{InitHashMaps, PlHashMap, PlHashSet, PlIndexMap};
use marketkit_core::{Error, FieldType, Result, Tz, words};
use serde::Deserialize;

use crate::cells::{Cell, date, flag, id, number};
use crate::table::{Table, normal};
use crate::{IfEmpty, SourceSpec};

/// What a kind of source, such as orders, holds and how its columns can be recognised.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceKind {
    /// What layouts call it, if not by its file's name.
    #[serde(default)]
    pub name: String,
    /// Files of several vendors add up, as ad platforms' do. A shop's and its payment provider's do not.
    #[serde(default)]
    pub mixes_vendors: bool,
    #[serde(default)]
    pub mixed_currencies: bool,
    pub overlap: Option<crate::Overlap>,
    pub period_start: Option<String>,
    pub event_time: Option<String>,
    pub value: Option<String>,
    pub key: Option<String>,
    #[serde(default)]
    pub refunds_share_key: bool,
    /// Lists of optional fields, of each of which a file must have one.
    #[serde(default)]
    pub one_of: Vec<Vec<String>>,
    /// `suggest` takes a file for this kind only if it has one of these fields. Unset, it needs none.
    pub telling: Option<Vec<String>>,
    /// Matched in this order, so that the content of later fields can be judged against earlier ones.
    pub fields: PlIndexMap<String, FieldHints>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldHints {
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub if_empty: IfEmpty,
    /// Tiers of headers, best first. Within a tier they fit equally well.
    #[serde(default)]
    names: Vec<Vec<String>>,
    /// Headers such as `id` or `total`, which count only where the content agrees.
    #[serde(default)]
    vague: Vec<String>,
    /// Words that rule out a column whose header is not among the names.
    #[serde(default)]
    avoid: Vec<String>,
    /// What an id stands for, which tells how its values repeat.
    identifies: Option<Identifies>,
    /// Two optional fields whose product stands in when no column fits.
    pub product_of: Option<[String; 2]>,
    /// Few rows have a value, so a column with the right name counts whatever the first rows hold.
    #[serde(default)]
    sparse: bool,
    /// Content alone is no evidence, as a lead's many dates are none of when it was created.
    #[serde(default)]
    by_name: bool,
    /// Only a layout gives it.
    #[serde(default)]
    pub from_layout: bool,
    /// An earlier field without which this one is not looked for.
    only_with: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Identifies {
    /// Comes back on other days.
    Person,
    /// Happens on one day.
    Event,
}

impl SourceKind {
    /// Whether `field` is read only to be multiplied.
    pub fn is_factor(&self, field: &str) -> bool {
        self.fields.values().any(|hints| hints.product_of.iter().flatten().any(|factor| factor == field))
    }

    /// Whether a source has the fields that this kind needs.
    pub fn is_met_by(&self, source: &SourceSpec) -> bool {
        let has = |field: &String| source.fields.get(field).is_some_and(|own| own.kind == self.fields[field].kind);
        self.fields.iter().all(|(field, hints)| hints.optional || has(field))
            && self.one_of.iter().all(|fields| fields.iter().any(has))
    }

    pub(crate) fn knows(&self, header: &str) -> bool {
        let header = normal(header);
        self.fields.iter().any(|(field, hints)| {
            hints.name_rank(field, &header).is_some() || hints.vague.iter().any(|name| normal(name) == header)
        })
    }
}

impl FieldHints {
    /// A field that is mapped by hand, and may be empty.
    pub fn plain(kind: FieldType) -> Self {
        let (names, vague, avoid, identifies, product_of, only_with) = Default::default();
        Self {
            kind,
            optional: true,
            if_empty: IfEmpty::Keep,
            names,
            vague,
            avoid,
            identifies,
            product_of,
            sparse: true,
            by_name: false,
            from_layout: false,
            only_with,
        }
    }

    /// Lower is better.
    fn name_rank(&self, field: &str, header: &str) -> Option<usize> {
        let tier =
            || self.names.iter().position(|tier| tier.iter().any(|name| normal(name) == header)).map(|tier| tier + 1);
        if normal(field) == header { Some(0) } else { tier() }
    }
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
        let mut matcher = Self { source, kind, table, today, matched: PlIndexMap::new(), mapped };
        for (field, column) in mapped.iter().filter(|(_, column)| !column.is_empty()) {
            let missing = || {
                Error::usage(format!("there is no column {} to map to `{field}`", words::quoted(column)))
                    .fix(words::suggest(column, &table.header))
            };
            matcher.matched.insert(field, table.column(column)?.ok_or_else(missing)?);
        }
        let mut problems = Vec::new();
        for (field, hints) in kind.fields.iter().filter(|(field, hints)| !kind.is_factor(field) && !hints.from_layout) {
            problems.extend(matcher.settle(field, hints).err());
        }
        for fields in kind.one_of.iter().filter(|_| problems.is_empty()).collect::<Vec<_>>() {
            if !fields.iter().any(|field| matcher.matched.contains_key(field.as_str())) {
                problems.push(matcher.missing(&fields[0], &kind.fields[&fields[0]]));
            }
        }
        if problems.is_empty() {
            return Ok(matcher.matched);
        }
        let causes: Vec<&str> = problems.iter().map(|problem| problem.cause.as_str()).collect();
        let fixes: Vec<&str> = problems.iter().flat_map(|problem| problem.fix.as_deref()).collect();
        Err(Error::usage(format!("{}. The file ({}) has {}", causes.join("; "), table.dialect, table.names()))
            .fix(fixes.join("\n     ")))
    }

    fn settle(&mut self, field: &'a str, hints: &'a FieldHints) -> Result<()> {
        if self.matched.contains_key(field)
            || hints.only_with.as_ref().is_some_and(|other| !self.matched.contains_key(other.as_str()))
        {
            return Ok(());
        }
        let factors = hints.product_of.as_ref().map_or(&[][..], |factors| factors);
        let wants_product =
            self.mapped.contains_key(field) || factors.iter().any(|factor| self.matched.contains_key(factor.as_str()));
        let mut best = if wants_product { Vec::new() } else { self.candidates(field, hints) };
        let repeated_total =
            best.iter().copied().find(|&column| !factors.is_empty() && self.repeats_on_lines(column, factors));
        let is_vague = best.iter().all(|&column| hints.name_rank(field, &normal(&self.table.header[column])).is_none());

        if !factors.is_empty() && (is_vague || best.len() > 1 || repeated_total.is_some()) {
            let options = |factor: &String| {
                self.matched
                    .get(factor.as_str())
                    .map_or_else(|| self.candidates(factor, &self.kind.fields[factor]), |&column| vec![column])
            };
            let options: Vec<Vec<usize>> = factors.iter().map(options).collect();
            // A vague `total` may be the order's or the line's, but `price` beside `quantity` is a unit price.
            let is_unit_price = best.iter().all(|column| options.concat().contains(column));
            if options.iter().all(|columns| !columns.is_empty()) && (is_unit_price || repeated_total.is_some()) {
                for (factor, columns) in factors.iter().zip(options) {
                    self.take(factor, &columns)?;
                }
                return Ok(());
            }
            // A price is the amount only if no other column could be its quantity.
            let could_count = |column: &usize| {
                !best.contains(column)
                    && !self.matched.values().any(|taken| taken == column)
                    && self.holds_counts(*column)
            };
            if !options[0].is_empty() || (0..self.table.header.len()).any(|column| could_count(&column)) {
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
            (None, false) => self.take(field, &best),
        }
    }

    fn take(&mut self, field: &'a str, columns: &[usize]) -> Result<()> {
        if let [only] = columns {
            self.matched.insert(field, *only);
            return Ok(());
        }
        let headers = columns.iter().map(|&column| &self.table.header[column]);
        let flags: Vec<String> = headers.clone().map(|header| self.flag(field, header)).collect();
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
            .map(|[a, b]| format!(" (or {} {})", self.flag(a, "COLUMN"), self.flag(b, "COLUMN")))
            .collect::<String>();
        Error::usage(format!("no column was recognised as `{field}`, which holds {}", hints.kind.describe()))
            .fix(format!("name the column with {}{product}, or export the file with it", self.flag(field, "COLUMN")))
    }

    fn flag(&self, field: &str, column: &str) -> String {
        let assignment = format!("{}.{field}={column}", self.source);
        let is_plain = column.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        format!(
            "--map {}",
            if is_plain {
                assignment.as_str().into()
            } else {
                shell_words::quote(&words::printable(&assignment)).into_owned()
            }
        )
    }

    /// The free columns that fit `field` best: by name, else by a vague name, else by content alone.
    fn candidates(&self, field: &str, hints: &FieldHints) -> Vec<usize> {
        let rank = |column: usize| {
            let header = normal(&self.table.header[column]);
            let named = hints.name_rank(field, &header);
            let belongs_elsewhere = self
                .kind
                .fields
                .iter()
                .any(|(other, hints)| other != field && hints.name_rank(other, &header).is_some());
            let is_ruled_out =
                belongs_elsewhere || header.is_empty() || hints.avoid.iter().any(|word| header.contains(word.as_str()));
            let is_vague = hints.vague.iter().any(|name| normal(name) == header);
            match named {
                Some(rank) if self.holds(column, hints.kind, true) => Some(rank),
                // The right name over the wrong content: better rejects that say so than another column.
                Some(rank) => (hints.sparse || (!hints.optional && hints.kind != FieldType::Id)).then_some(100 + rank),
                None if is_vague
                    && self.holds(column, hints.kind, true)
                    && self.repeats_like(column, hints.identifies) =>
                {
                    Some(50)
                }
                None if !is_ruled_out && !is_vague && !hints.by_name && self.is_evident(column, hints) => Some(200),
                None => None,
            }
        };
        let free = (0..self.table.header.len()).filter(|column| !self.matched.values().any(|taken| taken == column));
        let ranked: Vec<(usize, usize)> = free.filter_map(|column| Some((rank(column)?, column))).collect();
        let best = ranked.iter().map(|&(rank, _)| rank).min();
        ranked.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|(_, column)| column).collect()
    }

    /// Whether most values of `column` can be read as `kind`. Counts pass for dates only `by_name`.
    fn holds(&self, column: usize, kind: FieldType, by_name: bool) -> bool {
        self.mostly(column, by_name, |cell| match kind {
            FieldType::Id | FieldType::Text => true,
            FieldType::Flag => flag::read(cell).is_some(),
            FieldType::Money | FieldType::Number | FieldType::Float => number::read(cell).0.mask() != 0,
            FieldType::Timestamp if by_name => {
                date::read(cell, self.today).mask() != 0 || date::counted(cell).is_some()
            }
            FieldType::Timestamp => date::read(cell, self.today).mask() != 0 && number::read(cell).0.mask() == 0,
            FieldType::Currency => {
                currency::recognise(&cell.spelled()).is_some() || (by_name && cell.spelled().len() == 3)
            }
        })
    }

    /// Whether a column has small whole numbers, and is not named as an id.
    fn holds_counts(&self, column: usize) -> bool {
        let is_count = |cell: &Cell| cell.spelled().parse::<u16>().is_ok_and(|count| (1..1_000).contains(&count));
        let header = normal(&self.table.header[column]);
        !header.is_empty() && !header.ends_with("id") && self.mostly(column, false, is_count)
    }

    fn mostly(&self, column: usize, if_empty: bool, test: impl Fn(&Cell) -> bool) -> bool {
        let values = self.table.sampled(column).filter(|cell| !cell.is_missing()).take(1_000);
        let (passed, all) = values.fold((0, 0), |(passed, all), cell| (passed + usize::from(test(&cell)), all + 1));
        if all == 0 { if_empty && self.table.sampled(column).next().is_none() } else { passed * 2 >= all }
    }

    /// Whether content alone shows what the column is.
    fn is_evident(&self, column: usize, hints: &FieldHints) -> bool {
        match (hints.kind, hints.identifies) {
            (FieldType::Timestamp | FieldType::Currency, _) => self.holds(column, hints.kind, false),
            (FieldType::Id, Some(Identifies::Person)) => {
                self.mostly(column, false, |cell| id::is_email(&cell.spelled()))
            }
            (FieldType::Id, Some(Identifies::Event)) => self.groups_lines(column),
            _ => false,
        }
    }

    /// The sample's rows for each value of `column`.
    fn groups(&self, column: usize) -> Vec<Vec<usize>> {
        let mut groups: PlHashMap<String, Vec<usize>> = PlHashMap::new();
        for (cell, row) in self.table.sampled(column).zip(self.table.first_row..).filter(|(cell, _)| !cell.is_missing())
        {
            groups.entry(cell.spelled().into_owned()).or_default().push(row);
        }
        groups.into_values().collect()
    }

    fn distinct(&self, rows: &[usize], value: impl Fn(usize) -> String) -> usize {
        rows.iter().map(|&row| value(row)).collect::<PlHashSet<_>>().len()
    }

    fn text(&self, row: usize, column: usize) -> String {
        self.table.sample.cell(row, column).spelled().into_owned()
    }

    fn day(&self, row: usize) -> String {
        let cell = self
            .kind
            .event_time
            .as_ref()
            .and_then(|field| self.matched.get(field.as_str()))
            .map(|&column| self.table.sample.cell(row, column));
        let moment = cell.and_then(|cell| {
            date::read(&cell, self.today).0.into_iter().flatten().next().or_else(|| date::counted(&cell))
        });
        moment.map_or(String::new(), |moment| moment.instant(Tz::UTC).div_euclid(86_400_000_000).to_string())
    }

    /// The matched ids of a row and its day, which the lines of one event share.
    fn event(&self, row: usize) -> String {
        let ids = self.matched.iter().filter(|(field, _)| self.kind.fields[**field].kind == FieldType::Id);
        ids.map(|(_, &column)| self.text(row, column) + "\0").chain([self.day(row)]).collect()
    }

    fn repeats_like(&self, column: usize, identifies: Option<Identifies>) -> bool {
        match identifies {
            Some(Identifies::Person) => {
                self.groups(column).iter().any(|rows| self.distinct(rows, |row| self.day(row)) > 1)
            }
            Some(Identifies::Event) => {
                self.groups(column).iter().all(|rows| self.distinct(rows, |row| self.event(row)) == 1)
            }
            None => true,
        }
    }

    /// Whether an unknown column gathers rows into events, as an order number gathers lines.
    fn groups_lines(&self, column: usize) -> bool {
        let groups = self.groups(column);
        let rows = groups.concat();
        let is_other_type = self.holds(column, FieldType::Timestamp, false)
            || self.mostly(column, false, |cell| cell.spelled().contains(['.', ',', ':', ' ']));
        let fills = rows.len() * 10 >= self.table.sampled(column).count() * 9;
        let days = self.distinct(&rows, |row| self.day(row));
        let comes_back = groups.len() > self.distinct(&rows, |row| self.event(row).replace(&self.day(row), ""));
        fills
            && !is_other_type
            && days > 1
            && comes_back
            && groups.len() * 10 <= rows.len() * 9
            && self.repeats_like(column, Some(Identifies::Event))
    }

    /// Whether `column` holds each order's total on all of its lines.
    fn repeats_on_lines(&self, column: usize, factors: &[String]) -> bool {
        let Some(&key) = self.kind.key.as_ref().and_then(|key| self.matched.get(key.as_str())) else {
            return false;
        };
        let mut orders = self.groups(key);
        orders.retain(|rows| self.distinct(rows, |row| self.table.sample.raw(row)) > 1);
        let amounts = |rows: &[usize]| self.distinct(rows, |row| self.text(row, column));
        // One order is proof if its lines cost different amounts, or if the header says whose total it is.
        let factors: Vec<usize> = factors
            .iter()
            .flat_map(|factor| self.candidates(factor, &self.kind.fields[factor]))
            .filter(|&other| other != column)
            .collect();
        let costs_differ = |rows: &Vec<usize>| {
            self.distinct(rows, |row| factors.iter().map(|&factor| self.text(row, factor) + " ").collect()) > 1
        };
        let header = normal(&self.table.header[column]);
        let is_proof = (factors.len() > 1 && orders.iter().any(costs_differ))
            || header.contains("order")
            || header.contains("grand");
        let is_likely = orders.len() >= 3 && amounts(&orders.concat()) * 2 > orders.len();
        !orders.is_empty() && orders.iter().all(|rows| amounts(rows) == 1) && (is_proof || is_likely)
    }
}
