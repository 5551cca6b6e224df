//! Columns that feed no field. Each gets the narrowest type that all its values have, else text.

use chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::cells::date;
use crate::cells::{Cell, number};
use crate::evidence::Conventions;
use crate::names::is_utc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ExtraType {
    /// No value yet, so any type will do when files are put together.
    Unknown,
    Boolean,
    Integer(Option<usize>),
    Decimal(Option<usize>),
    Float(Option<usize>),
    Date(Option<usize>),
    Timestamp(Option<usize>),
    Text,
}

/// What all values of a column so far have in common.
#[derive(Clone, Debug)]
pub(crate) struct ExtraEvidence {
    has_values: bool,
    boolean: bool,
    marks: Agreement,
    /// Under each decimal mark, the most decimals seen.
    decimals: [i32; 2],
    /// The one that is written beside the numbers. With two they are text, since they do not add
    /// up.
    currency: Option<&'static str>,
    orders: Agreement,
    has_times: bool,
    /// The file stores numbers as numbers, so its text is no number.
    is_typed: bool,
}

/// The conventions that can read every value, and whether they disagree on any.
#[derive(Clone, Copy, Debug)]
struct Agreement {
    mask: usize,
    differ: bool,
}

impl Agreement {
    /// `None` if the column cannot be read; `Some(None)` if any convention will do.
    fn choose(self, of_source: Option<usize>) -> Option<Option<usize>> {
        match self.mask.count_ones() {
            0 => None,
            _ if !self.differ => Some(None),
            1 => Some(Some(self.mask.trailing_zeros() as usize)),
            _ => of_source
                .filter(|convention| self.mask >> convention & 1 == 1)
                .map(Some),
        }
    }
}

impl ExtraEvidence {
    pub fn new(name: &str, is_typed: bool) -> Self {
        let lower = name.to_lowercase();
        let is_id = names_an_id(name)
            || ["code", "zip", "phone", "sku"]
                .iter()
                .any(|word| lower.ends_with(word));
        let open = |conventions: u32| Agreement {
            mask: if is_id { 0 } else { (1 << conventions) - 1 },
            differ: false,
        };
        Self {
            has_values: false,
            boolean: !is_id,
            marks: open(2),
            decimals: [0; 2],
            currency: None,
            orders: open(3),
            has_times: false,
            is_typed,
        }
    }

    /// Whether the column is text, whatever its other values.
    pub fn is_text(&self) -> bool {
        self.has_values && !self.boolean && self.marks.mask == 0 && self.orders.mask == 0
    }

    pub fn add(&mut self, cell: &Cell, today: NaiveDate) {
        if self.is_text() || *cell == Cell::Empty {
            return;
        }
        self.has_values = true;
        if cell.is_missing() {
            return;
        }
        self.boolean = self.boolean && boolean(cell).is_some();
        if self.marks.mask != 0 {
            let (readings, currency) = number::read(cell);
            let is_code =
                matches!(cell, Cell::Text(text) if self.is_typed || looks_like_code(text));
            let fits = readings
                .0
                .iter()
                .flatten()
                .all(|number| number.millionths().is_some());
            self.marks.mask &= if is_code || !fits { 0 } else { readings.mask() };
            self.note_currency(currency);
            self.marks.differ |= readings.differ();
            self.decimals = [0, 1].map(|mark| {
                self.decimals[mark].max(readings.0[mark].map_or(0, |number| number.scale))
            });
        }
        if self.orders.mask != 0 {
            let readings = date::read_past_or_future(cell, today);
            self.orders.mask &= readings.mask();
            self.orders.differ |= readings.differ();
            self.has_times |= readings.0.iter().flatten().any(|moment| moment.has_time());
        }
    }

    fn note_currency(&mut self, currency: Option<&'static str>) {
        if currency.is_some_and(|code| *self.currency.get_or_insert(code) != code) {
            self.marks.mask = 0;
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.note_currency(other.currency);
        let both = |a: Agreement, b: Agreement| Agreement {
            mask: a.mask & b.mask,
            differ: a.differ || b.differ,
        };
        self.has_values |= other.has_values;
        self.boolean &= other.boolean;
        (self.marks, self.orders) = (
            both(self.marks, other.marks),
            both(self.orders, other.orders),
        );
        self.decimals = [0, 1].map(|mark| self.decimals[mark].max(other.decimals[mark]));
        self.has_times |= other.has_times;
    }

    pub fn settle(&self, conventions: Conventions) -> ExtraType {
        match (
            self.marks.choose(conventions.decimal_mark),
            self.orders.choose(conventions.date_order),
        ) {
            _ if !self.has_values => ExtraType::Unknown,
            (Some(_), Some(_)) if self.boolean => ExtraType::Text,
            _ if self.boolean => ExtraType::Boolean,
            (Some(mark), _) => match self.decimals[mark.unwrap_or(0)] {
                0 => ExtraType::Integer(mark),
                1..=6 => ExtraType::Decimal(mark),
                _ => ExtraType::Float(mark),
            },
            (_, Some(order)) if self.has_times => ExtraType::Timestamp(order),
            (_, Some(order)) => ExtraType::Date(order),
            _ => ExtraType::Text,
        }
    }
}

pub(crate) fn names_an_id(name: &str) -> bool {
    let last_word = name.rsplit(|c: char| !c.is_alphanumeric()).next();
    last_word.is_some_and(|word| word.eq_ignore_ascii_case("id"))
        || name.ends_with("Id")
        || name.ends_with("ID")
}

/// `007`, `+49301234`, `12-` and `12E4` are more often codes than numbers.
fn looks_like_code(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'0', b'0'..=b'9', ..] | [b'+', ..] | [.., b'-']
    ) || text
        .split_once(['e', 'E'])
        .is_some_and(|(_, exponent)| !exponent.starts_with(['+', '-']))
}

fn boolean(cell: &Cell) -> Option<bool> {
    let Cell::Text(text) = cell else { return None };
    [true, false]
        .into_iter()
        .find(|&truth| text.eq_ignore_ascii_case(if truth { "true" } else { "false" }))
}

impl ExtraType {
    pub fn column<'a>(
        self,
        name: &str,
        cells: impl Iterator<Item = Cell<'a>>,
        timezone: Tz,
        today: NaiveDate,
    ) -> Column {
        let number = |cell: Cell, mark| number::read(&cell).0.under(mark);
        let instant = |cell: Cell, order, timezone| {
            date::read(&cell, today)
                .under(order)
                .map(|moment| moment.instant(timezone))
        };
        match self {
            Self::Unknown => Column::full_null(name.into(), cells.count(), &DataType::Null),
            Self::Boolean => frame::flag_column(name, cells.map(|cell| boolean(&cell))),
            Self::Integer(mark) => frame::integer_column(
                name,
                cells.map(|cell| Some((number(cell, mark)?.millionths()? / money::UNIT) as i64)),
            ),
            Self::Decimal(mark) => {
                money::column(name, cells.map(|cell| number(cell, mark)?.millionths()))
            }
            Self::Float(mark) => {
                frame::float_column(name, cells.map(|cell| Some(number(cell, mark)?.to_f64())))
            }
            Self::Date(order) => {
                let days = cells.map(|cell| {
                    Some(instant(cell, order, Tz::UTC)?.div_euclid(calendar::DAY) as i32)
                });
                frame::day_column(name, days)
            }
            Self::Timestamp(order) => {
                let written_in = if is_utc(name) { Tz::UTC } else { timezone };
                calendar::timestamps(
                    name,
                    cells.map(|cell| instant(cell, order, written_in)).collect(),
                    timezone,
                )
            }
            Self::Text => {
                let mut texts = StringChunkedBuilder::new(name.into(), cells.size_hint().0);
                cells.for_each(|cell| {
                    texts.append_option((cell != Cell::Empty).then(|| cell.to_text()))
                });
                texts.finish().into_column()
            }
        }
    }
}
