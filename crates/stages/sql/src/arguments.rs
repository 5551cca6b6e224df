//! A row of the table of functions, and the arguments that it plans with.

use std::ops::{Deref, RangeInclusive};

use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;

use crate::planner::Planner;
use crate::refuse::{unsupported, wrong_arguments};
use crate::types::{Type, Typed};

pub(crate) const MANY: usize = usize::MAX;

pub(crate) struct Function<Plan = fn(&Arguments) -> Result<Typed>> {
    /// DuckDB's name and other spellings, with spaces between.
    pub names: &'static str,
    /// How many arguments.
    pub takes: RangeInclusive<usize>,
    pub plan: Plan,
}

pub(crate) const fn function(
    names: &'static str,
    takes: RangeInclusive<usize>,
    plan: fn(&Arguments) -> Result<Typed>,
) -> Function {
    Function { names, takes, plan }
}

impl<Plan> Function<Plan> {
    pub fn is(&self, name: &str) -> bool {
        is_among(name, self.names)
    }
}

/// `names` have spaces between them.
pub(crate) fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

pub(crate) struct Arguments<'a> {
    pub name: &'a str,
    pub values: Vec<Typed>,
    pub planner: &'a Planner<'a>,
    pub timezone: Tz,
}

impl Deref for Arguments<'_> {
    type Target = [Typed];

    fn deref(&self) -> &[Typed] {
        &self.values
    }
}

impl Arguments<'_> {
    pub fn get_as(&self, index: usize, ty: Type) -> Result<Expr> {
        self[index].clone().widen(ty, self.timezone)
    }

    pub fn text(&self, index: usize) -> Result<Expr> {
        self.get_as(index, Type::Text)
    }

    /// An argument that must be known before any row is read.
    pub fn fixed(&self, index: usize) -> Result<&str> {
        self[index].literal.as_deref().ok_or_else(|| {
            unsupported(format!(
                "`{}` with a computed argument {}",
                self.name,
                index + 1
            ))
            .fix("write that argument as a literal")
        })
    }

    pub fn fixed_number<T: std::str::FromStr>(&self, index: usize) -> Result<T> {
        self.fixed(index)?.parse().map_err(|_| self.wrong())
    }

    pub fn wrong(&self) -> Error {
        wrong_arguments(self.name)
    }

    /// Another function's result.
    pub fn call<const N: usize>(&self, name: &str, values: [&Typed; N]) -> Result<Typed> {
        self.planner.function(name, values.map(Typed::clone).into())
    }

    /// A value from each row's first arguments, which are read as `types`. It is null where one of
    /// those is.
    pub fn map<T: Cell>(
        &self,
        types: &[Type],
        compute: impl Fn(Row) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Typed> {
        map_rows(self.values.clone(), types, self.timezone, move |row| {
            Ok(compute(row))
        })
    }

    /// The same where it can fail.
    pub fn try_map<T: Cell>(
        &self,
        types: &[Type],
        compute: impl Fn(Row) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let taken = self
            .iter()
            .map(|value| self.planner.where_taken(value.clone()));
        map_rows(taken.collect(), types, self.timezone, compute)
    }
}

/// One row's arguments, none of which is null.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a>(&'a [AnyValue<'a>]);

impl<'a> Row<'a> {
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn text(self, index: usize) -> &'a str {
        self.0[index].get_str().unwrap_or_default()
    }

    /// Also a date's, a timestamp's or an interval's number.
    pub fn integer(self, index: usize) -> i64 {
        self.0[index].extract().unwrap_or_default()
    }

    pub fn float(self, index: usize) -> f64 {
        self.0[index].extract().unwrap_or_default()
    }
}

/// What a function gives for a row.
pub(crate) trait Cell: Sized + 'static {
    const TYPE: Type;

    fn column(cells: impl Iterator<Item = Option<Self>>) -> Column;
}

macro_rules! cells {
    ($($cell:ty: $ty:expr, $chunked:ty, $convert:expr;)*) => {
        $(impl Cell for $cell {
            const TYPE: Type = $ty;

            fn column(cells: impl Iterator<Item = Option<Self>>) -> Column {
                cells.map(|cell| cell.and_then($convert)).collect::<$chunked>().into_column()
            }
        })*
    };
}

cells! {
    bool: Type::Boolean, BooleanChunked, Some;
    i64: Type::Integer, Int64Chunked, Some;
    f64: Type::Float, Float64Chunked, |value: f64| value.is_finite().then_some(value);
    String: Type::Text, StringChunked, Some;
    Vec<i64>: Type::List(&Type::Integer), ListChunked, |items| Some(Series::new("".into(), items));
    Vec<String>: Type::List(&Type::Text), ListChunked, |items| Some(Series::new("".into(), items));
}

pub(crate) fn map_rows<T: Cell>(
    values: Vec<Typed>,
    types: &[Type],
    timezone: Tz,
    compute: impl Fn(Row) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<Typed> {
    map_boxed(values, types, timezone, Box::new(compute))
}

type Compute<T> = Box<dyn Fn(Row) -> Result<Option<T>> + Send + Sync>;

/// Compiled once for each type of result, and not for each function.
fn map_boxed<T: Cell>(
    values: Vec<Typed>,
    types: &[Type],
    timezone: Tz,
    compute: Compute<T>,
) -> Result<Typed> {
    let inputs = (values.into_iter().zip(types))
        .map(|(value, ty)| Ok(value.widen(*ty, timezone)?.to_physical()))
        .collect::<Result<Vec<_>>>()?;
    let compute_all = move |columns: &mut [Column]| {
        let mut lengths = columns.iter().map(Column::len);
        let height = lengths.find(|length| *length != 1).unwrap_or(1);
        let whole = |column: &Column| match column.len() {
            1 => column.new_from_index(0, height).take_materialized_series(),
            _ => column.as_materialized_series().rechunk(),
        };
        let series: Vec<Series> = columns.iter().map(whole).collect();
        let mut readers: Vec<_> = series.iter().map(|values| values.iter()).collect();
        let (mut row, mut failure) = (Vec::new(), None);
        let results = T::column((0..height).map(|_| {
            row.clear();
            row.extend(readers.iter_mut().filter_map(Iterator::next));
            if failure.is_some() || row.iter().any(AnyValue::is_null) {
                return None;
            }
            compute(Row(&row))
                .map_err(|error| failure = Some(error))
                .ok()?
        }));
        match failure {
            Some(error) => Err(polars_err!(ComputeError: "{error}")),
            None => Ok(results
                .cast(&T::TYPE.data_type(timezone))?
                .with_name(columns[0].name().clone())),
        }
    };
    let field = move |_: &Schema, fields: &[Field]| {
        Ok(Field::new(
            fields[0].name().clone(),
            T::TYPE.data_type(timezone),
        ))
    };
    Ok(Typed::new(
        map_multiple(compute_all, inputs, field),
        T::TYPE,
    ))
}
