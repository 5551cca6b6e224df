//! What Python's frames mean by their types, and the types that they want back.

use marketkit_contacts::IdColumns;
use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use pyo3::prelude::*;

use crate::arrow::{Stream, Table};

/// Above this a float has lost an id's last digits.
const LARGEST_ID: f64 = 1e15;

/// A frame as the package hands it over: its name, its rows, and whether it is from pandas.
pub(crate) type Given<'py> = (String, Bound<'py, PyAny>, bool);

/// Named frames, still unread.
pub(crate) struct Frames(Vec<(String, Stream, bool)>);

impl Frames {
    pub fn take(given: Vec<Given>) -> PyResult<Self> {
        let take = |(name, rows, is_pandas): Given| Ok((name, Stream::take(&rows)?, is_pandas));
        given
            .into_iter()
            .map(take)
            .collect::<PyResult<_>>()
            .map(Self)
    }

    pub fn read(self) -> Result<Vec<(String, DataFrame)>> {
        let read = |(name, stream, is_pandas): (String, Stream, bool)| {
            let rows = stream
                .read()
                .and_then(|rows| map_columns(rows, |own| tidy(own, is_pandas)));
            let rows = rows.map_err(|error| error.within(format!("in `{name}`")))?;
            Ok((name, rows))
        };
        self.0.into_iter().map(read).collect()
    }
}

fn map_columns(
    rows: DataFrame,
    change: impl Fn(Column) -> Result<Column> + Sync,
) -> Result<DataFrame> {
    Ok(DataFrame::new(
        rows.height(),
        side_by_side(rows.into_columns(), change)?,
    )?)
}

/// The column in the types that stages take. One that has them is not copied.
fn tidy(column: Column, is_pandas: bool) -> Result<Column> {
    Ok(match column.dtype() {
        DataType::Categorical(..) | DataType::Enum(..) => column.cast(&DataType::String)?,
        // Widened, 19.99 would be 19.989999771.
        DataType::Float32 | DataType::Float16 => tidy(
            column.cast(&DataType::String)?.cast(&DataType::Float64)?,
            is_pandas,
        )?,
        DataType::Float64 => {
            let floats = column.f64()?;
            let has_nan = floats
                .data_views()
                .flatten()
                .fold(false, |has, own| has | own.is_nan());
            let floats = if has_nan {
                floats.apply(|own| own.filter(|own| !own.is_nan()))
            } else {
                floats.clone()
            };
            let is_whole = |own: f64| own.fract() == 0.0 && own.abs() < LARGEST_ID;
            if is_id(column.name()) && floats.iter().flatten().all(is_whole) {
                floats.cast(&DataType::Int64)?.into_column()
            } else {
                floats.into_column()
            }
        }
        // pandas has no type for days.
        DataType::Datetime(unit, None) if is_pandas => {
            let day = calendar::DAY / 1_000
                * match unit {
                    TimeUnit::Milliseconds => 1,
                    TimeUnit::Microseconds => 1_000,
                    TimeUnit::Nanoseconds => 1_000_000,
                };
            let are_days = column
                .datetime()?
                .physical()
                .iter()
                .flatten()
                .all(|own| own % day == 0);
            if are_days {
                column.cast(&DataType::Date)?
            } else {
                column
            }
        }
        _ => column,
    })
}

/// One missing value turns a column of whole ids into floats.
fn is_id(name: &str) -> bool {
    !IdColumns::of_headers(&frame::schema([(name, DataType::Int64)]))
        .0
        .is_empty()
}

/// The zone in which days are counted: the `named` one, that of the frames' times, or UTC.
pub(crate) fn timezone_of(named: Option<&str>, frames: &[(String, DataFrame)]) -> Result<Tz> {
    named.map_or_else(
        || Ok(zone_of_times(frames)?.unwrap_or(Tz::UTC)),
        calendar::parse_timezone,
    )
}

/// `None` if no time has a zone.
pub(crate) fn zone_of_times(frames: &[(String, DataFrame)]) -> Result<Option<Tz>> {
    let columns = frames.iter().flat_map(|(_, rows)| rows.columns());
    let zones = columns.filter_map(|column| match column.dtype() {
        DataType::Datetime(_, Some(zone)) => Some(zone.as_str()),
        _ => None,
    });
    let mut zones = std::collections::BTreeSet::from_iter(zones);
    if zones.len() > 1 {
        let cause = format!(
            "the times are in {}, and days are counted in one zone",
            words::list(&zones)
        );
        return Err(Error::usage(cause).fix("name it with `timezone=`"));
    }
    zones.pop_first().map(calendar::parse_timezone).transpose()
}

/// Amounts become floats, which plot and compute, unless they are to be `exact`.
pub(crate) fn table(rows: DataFrame, exact: bool) -> Result<Table> {
    fn plain(dtype: &DataType) -> DataType {
        match dtype {
            DataType::Decimal(..) => DataType::Float64,
            DataType::List(item) => DataType::List(plain(item).into()),
            other => other.clone(),
        }
    }
    let cast = |column: Column| Ok(column.cast(&plain(column.dtype()))?);
    Ok(Table::new(if exact {
        rows
    } else {
        map_columns(rows, cast)?
    }))
}
