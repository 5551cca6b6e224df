//! Each customer's days in order, so that any number of cut-offs can be measured from one reading.

use std::ops::Range;

use marketkit_core::codes::Key;
use marketkit_core::order::sorted;
use marketkit_core::prelude::*;

/// The rows of one customer's days, or of some of them.
pub(crate) type Rows = Range<usize>;

pub(crate) struct History {
    customers: Column,
    all: Vec<Rows>,
    pub days: Vec<i32>,
    numbers: PlHashMap<String, Numbers>,
}

/// A column in which a null is 0. Counts stay whole, and other numbers are millionths, whose sums do
/// not depend on their order.
pub(crate) enum Numbers {
    Whole(Vec<i64>),
    Millionths(Vec<i128>),
}

impl Numbers {
    fn read(column: &Column) -> Result<Self> {
        let filled = column.fill_null(FillNullStrategy::Zero)?;
        Ok(match column.dtype().is_integer() {
            true => {
                let whole = filled.strict_cast(&DataType::Int64)?;
                Self::Whole(whole.i64()?.into_no_null_iter().collect())
            }
            false => Self::Millionths(money::millionths(&filled)?.into_no_null_iter().collect()),
        })
    }

    pub fn is_positive(&self, row: usize) -> bool {
        match self {
            Self::Whole(values) => values[row] > 0,
            Self::Millionths(values) => values[row] > 0,
        }
    }

    /// A column with the sum of each of `all`.
    pub fn sums(&self, name: &str, all: impl Iterator<Item = Rows>) -> Result<Column> {
        let too_large = || {
            Error::failed(format!("the sums of `{name}` are too large"))
                .fix("check the column that it adds up")
        };
        Ok(match self {
            Self::Whole(values) => {
                let sum = |rows: Rows| values[rows].iter().copied().try_fold(0, i64::checked_add);
                let sums: Option<Vec<i64>> = all.map(sum).collect();
                frame::integer_column(name, sums.ok_or_else(too_large)?)
            }
            Self::Millionths(values) => {
                let sum = |rows: Rows| values[rows].iter().copied().try_fold(0, i128::checked_add);
                let sums: Option<Vec<i128>> = all.map(sum).collect();
                money::filled_column(name, sums.ok_or_else(too_large)?)
            }
        })
    }
}

impl History {
    /// `fields` are `customer_id`, `day`, and then the numbers to read.
    pub fn read(days: LazyFrame, fields: &[Field], timezone: Tz) -> Result<Self> {
        let schema = frame::schema_of(&days)?;
        let kept_whole = |(place, field): (usize, &Field)| match schema.get(&field.name) {
            Some(dtype) if place > 1 && dtype.is_integer() => Field::any(&field.name),
            _ => field.clone(),
        };
        let fields = Vec::from_iter(fields.iter().enumerate().map(kept_whole));
        let days = typed_fields(days, &fields, timezone)?
            .with_column(col("day").dt().date().cast(DataType::Int32))
            .filter(
                col("customer_id")
                    .is_not_null()
                    .and(col("day").is_not_null()),
            );
        let rows = sorted(frame::collect(days)?, ["customer_id", "day"])?;
        let customers = rows.column("customer_id")?.clone();
        let mut all: Vec<Rows> = Vec::new();
        for own in Key::of_each(customers.str()?).chunk_by(PartialEq::eq) {
            let start = all.last().map_or(0, |last| last.end);
            all.push(start..start + own.len());
        }
        let read = |field: &Field| {
            Ok((
                field.name.clone(),
                Numbers::read(rows.column(&field.name)?)?,
            ))
        };
        Ok(Self {
            customers,
            all,
            days: rows.column("day")?.i32()?.into_no_null_iter().collect(),
            numbers: fields[2..].iter().map(read).collect::<Result<_>>()?,
        })
    }

    /// One of the columns that were read.
    pub fn numbers(&self, name: &str) -> &Numbers {
        &self.numbers[name]
    }

    /// For each customer, in the order of their ids, the rows up to and including `day` and those
    /// after it.
    pub fn cut_at(&self, day: i32) -> impl Iterator<Item = (Rows, Rows)> {
        self.all.iter().map(move |rows| self.split(rows, day))
    }

    /// The same for some of one customer's `rows`.
    pub fn split(&self, rows: &Rows, day: i32) -> (Rows, Rows) {
        let end = rows.start + self.days[rows.clone()].partition_point(|own| *own <= day);
        (rows.start..end, end..rows.end)
    }

    /// The customer of each of `all`, none of which is empty.
    pub fn customers(&self, all: &[Rows]) -> Result<Column> {
        let firsts = Vec::from_iter(all.iter().map(|rows| rows.start as IdxSize));
        Ok(self.customers.take_slice(&firsts)?)
    }
}
