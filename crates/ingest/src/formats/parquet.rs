//! Parquet, a slice of rows at a time.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use chrono::DateTime;
use marketkit_core::prelude::*;
use polars_parquet::parquet::schema::types::{
    PhysicalType, PrimitiveConvertedType, PrimitiveLogicalType, PrimitiveType,
};
use serde_json::Value;

use super::batch::{Array, BATCH_CELLS, Batch, Plain, Receiver, Rows};
use super::dialect::Dialect;
use super::limits::{MAX_COLUMNS, too_wide, unreadable};
use super::pairs::{Pairs, parse_pairs};
use crate::cells::Cell;

pub(super) struct ParquetFile {
    path: PathBuf,
    names: Vec<String>,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let stored = reader(path)?.schema().map_err(unreadable)?;
        if let Some(field) = stored
            .iter_values()
            .find(|field| !is_readable(field.dtype()))
        {
            let cause = format!(
                "the column {} holds intervals, 16-bit floats or decimals of over 38 digits",
                words::quoted(&field.name)
            );
            return Err(Error::failed(cause).fix("export it as text or as a number"));
        }
        let schema = Schema::from_arrow_schema(&stored);
        let columns = flatten(DataFrame::empty_with_schema(&schema).into_columns());
        if columns.len() > MAX_COLUMNS {
            return Err(too_wide(1));
        }
        Ok(Self {
            path: path.into(),
            names: columns
                .iter()
                .map(|column| column.name().to_string())
                .collect(),
        })
    }
}

/// A reader that goes by Parquet's own types. The writer's Arrow types can name zones and
/// extensions that Polars panics on.
fn reader(path: &Path) -> Result<ParquetReader<File>> {
    let mut reader = ParquetReader::new(File::open(path).map_err(unreadable)?);
    let mut metadata = reader.get_metadata().map_err(unreadable)?.as_ref().clone();
    metadata.key_value_metadata = None;
    reader.set_metadata(metadata.into());
    Ok(reader)
}

fn is_readable(stored: &ArrowDataType) -> bool {
    match stored {
        ArrowDataType::Interval(_)
        | ArrowDataType::Decimal256(..)
        | ArrowDataType::Decimal(39.., _) => false,
        // How Parquet stores a 16-bit float.
        ArrowDataType::FixedSizeBinary(2) => false,
        ArrowDataType::List(item)
        | ArrowDataType::LargeList(item)
        | ArrowDataType::Map(item, _) => is_readable(item.dtype()),
        ArrowDataType::Struct(members) => members.iter().all(|member| is_readable(member.dtype())),
        _ => true,
    }
}

/// The members of a struct become columns such as `customer.id`.
fn flatten(columns: Vec<Column>) -> Vec<Column> {
    let members = |column: Column| match column.try_struct() {
        Some(inner) => {
            let name = |member: Series| {
                member
                    .clone()
                    .with_name(format!("{}.{}", column.name(), member.name()).into())
                    .into_column()
            };
            flatten(inner.fields_as_series().into_iter().map(name).collect())
        }
        None => vec![column],
    };
    columns.into_iter().flat_map(members).collect()
}

impl Rows for ParquetFile {
    fn dialect(&self) -> Dialect {
        Dialect::new("Parquet")
    }

    fn names(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn read(&self, batch_rows: usize, receiver: Receiver) -> Result<()> {
        let metadata = reader(&self.path)?
            .get_metadata()
            .map_err(unreadable)?
            .clone();
        let batch_rows = batch_rows.min(BATCH_CELLS / self.names.len().max(1));
        let named = |is_wanted: &dyn Fn(&PrimitiveType) -> bool| {
            let leaves = metadata
                .schema()
                .columns()
                .iter()
                .filter(|leaf| is_wanted(&leaf.descriptor.primitive_type));
            leaves
                .map(|leaf| {
                    leaf.path_in_schema
                        .iter()
                        .map(PlSmallStr::as_str)
                        .collect::<Vec<_>>()
                        .join(".")
                })
                .collect()
        };
        let uuids: Vec<String> =
            named(&|leaf| leaf.logical_type == Some(PrimitiveLogicalType::Uuid));
        let instants: Vec<String> = named(&is_legacy_instant);
        let values = |column: Column| {
            let is_among =
                |names: &[String]| names.iter().any(|name| name == column.name().as_str());
            match column.binary() {
                Ok(bytes) if is_among(&uuids) => Ok(Values::Text(array(
                    &bytes
                        .iter()
                        .map(|bytes| bytes.map(uuid))
                        .collect::<StringChunked>(),
                ))),
                _ if is_among(&instants) => Values::new(column).map(|values| match values {
                    Values::Clock(times) => Values::Instant(times),
                    other => other,
                }),
                _ => Values::new(column),
            }
        };
        let mut first = 0;
        for group in &metadata.row_groups {
            let file = File::open(&self.path).map_err(unreadable)?;
            let mut reader = ParquetReader::new(file).with_slice(Some((first, group.num_rows())));
            reader.set_metadata(metadata.clone());
            let rows = reader.finish().map_err(unreadable)?;
            for start in (0..rows.height()).step_by(batch_rows) {
                let slice = rows.slice(start as i64, batch_rows);
                let columns = flatten(slice.columns().to_vec())
                    .into_iter()
                    .map(values)
                    .collect::<Result<_>>()?;
                if receiver(Box::new(FrameBatch {
                    columns,
                    rows: slice.height(),
                    first: first + start,
                }))
                .is_break()
                {
                    return Ok(());
                }
            }
            first += group.num_rows();
        }
        Ok(())
    }
}

/// Timestamps from before Parquet could say whether they have a zone are in UTC.
fn is_legacy_instant(leaf: &PrimitiveType) -> bool {
    use PrimitiveConvertedType::{TimestampMicros, TimestampMillis};
    leaf.physical_type == PhysicalType::Int96
        || (leaf.logical_type.is_none()
            && matches!(leaf.converted_type, Some(TimestampMillis | TimestampMicros)))
}

/// Plain arrays, since a Polars column looks for the chunk on every access.
enum Values {
    Text(Array<StringType>),
    Exact(Array<Int128Type>, u32),
    Float(Array<Float64Type>),
    Clock(Array<Int64Type>),
    Instant(Array<Int64Type>),
    /// Turned into text, or split into keys and values, only if something reads it.
    List(
        ListChunked,
        OnceLock<Array<StringType>>,
        OnceLock<Option<Listed>>,
    ),
}

/// The items of a column that lists keys and values.
struct Listed {
    /// Where each row's items start, and where the last row's end.
    offsets: Vec<usize>,
    keys: Box<Values>,
    values: Vec<Values>,
}

impl Listed {
    fn new(lists: &ListChunked) -> Option<Self> {
        let offsets = lists.downcast_as_array().offsets();
        let items = lists
            .get_inner()
            .slice(*offsets.first(), offsets.range() as usize)
            .with_name("".into());
        let (mut keys, values): (Vec<_>, Vec<_>) = flatten(vec![items.into_column()])
            .into_iter()
            .partition(|member| member.name() == ".key");
        Some(Self {
            offsets: offsets
                .iter()
                .map(|offset| (offset - offsets.first()) as usize)
                .collect(),
            keys: Box::new(Values::new(keys.pop()?).ok()?),
            values: values
                .into_iter()
                .map(Values::new)
                .collect::<Result<_>>()
                .ok()?,
        })
    }

    fn of(&self, row: usize) -> Pairs {
        let pair = |item: usize| {
            let value = self
                .values
                .iter()
                .map(|values| values.cell(item))
                .find(|cell| *cell != Cell::Empty)?;
            Some((
                self.keys.cell(item).to_text().into_owned(),
                value.into_owned(),
            ))
        };
        (self.offsets[row]..self.offsets[row + 1])
            .filter_map(pair)
            .collect()
    }
}

fn array<T: PolarsDataType>(values: &ChunkedArray<T>) -> Array<T> {
    values.rechunk().downcast_as_array().clone()
}

impl Values {
    fn new(column: Column) -> Result<Self> {
        let column = column.take_materialized_series().rechunk();
        let micros = |zone: Option<TimeZone>| {
            column
                .cast(&DataType::Datetime(TimeUnit::Microseconds, zone))?
                .datetime()
                .map(|times| array(times.physical()))
        };
        Ok(match column.dtype() {
            DataType::String => Self::Text(array(column.str()?)),
            DataType::Decimal(_, scale) => {
                Self::Exact(array(column.decimal()?.physical()), *scale as u32)
            }
            DataType::Float64 => Self::Float(array(column.f64()?)),
            // By way of text, so that 19.99 in 32 bits does not become 19.98999977.
            DataType::Float32 => Self::Float(array(
                column
                    .cast(&DataType::String)?
                    .cast(&DataType::Float64)?
                    .f64()?,
            )),
            DataType::Date | DataType::Datetime(_, None) => Self::Clock(micros(None)?),
            DataType::Datetime(_, zone) => Self::Instant(micros(zone.clone())?),
            integer if integer.is_integer() => {
                Self::Exact(array(column.strict_cast(&DataType::Int128)?.i128()?), 0)
            }
            DataType::List(_) => {
                Self::List(column.list()?.clone(), OnceLock::new(), OnceLock::new())
            }
            _ => Self::Text(texts(&column)),
        })
    }

    fn cell(&self, row: usize) -> Cell<'_> {
        let cell = match self {
            Self::Text(values) => values.get(row).map(Cell::text),
            Self::Exact(values, scale) => values.get(row).map(|digits| Cell::Exact {
                digits,
                scale: *scale,
            }),
            Self::Float(values) => values.get(row).map(Cell::Float),
            Self::Clock(values) => values
                .get(row)
                .and_then(DateTime::from_timestamp_micros)
                .map(|time| Cell::Clock(time.naive_utc())),
            Self::Instant(values) => values.get(row).map(Cell::Instant),
            Self::List(lists, json, _) => json
                .get_or_init(|| texts(&lists.clone().into_series()))
                .get(row)
                .map(Cell::text),
        };
        cell.unwrap_or(Cell::Empty)
    }
}

fn texts(column: &Series) -> Array<StringType> {
    array(
        &column
            .iter()
            .map(|value| text(&value))
            .collect::<StringChunked>(),
    )
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// As every other format writes one.
fn uuid(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16]
        .map(|part| hexadecimal(bytes.get(part).unwrap_or_default()))
        .join("-")
}

/// Bytes that are not text are written in hexadecimal, and lists in JSON.
fn text(value: &AnyValue) -> Option<String> {
    match value {
        AnyValue::Binary(bytes) => {
            Some(str::from_utf8(bytes).map_or_else(|_| hexadecimal(bytes), str::to_owned))
        }
        AnyValue::List(items) => Some(json(items).to_string()),
        other => frame::text(other),
    }
}

fn json(items: &Series) -> Value {
    let items = items.rechunk();
    if let Some(inner) = items.try_struct() {
        let members: Vec<_> = inner
            .fields_as_series()
            .iter()
            .map(|member| (member.name().to_string(), json(member)))
            .collect();
        let object = |row| {
            members
                .iter()
                .map(|(name, values)| (name.clone(), values[row].clone()))
                .collect()
        };
        return (0..items.len())
            .map(|row| Value::Object(object(row)))
            .collect();
    }
    let is_bare = items.dtype().is_numeric() || items.dtype().is_bool() || items.dtype().is_list();
    let item = |text: String| {
        serde_json::from_str(&text)
            .ok()
            .filter(|_| is_bare)
            .unwrap_or(Value::String(text))
    };
    items
        .iter()
        .map(|value| text(&value).map_or(Value::Null, item))
        .collect()
}

struct FrameBatch {
    columns: Vec<Values>,
    rows: usize,
    first: usize,
}

impl Batch for FrameBatch {
    fn rows(&self) -> usize {
        self.rows
    }

    fn width(&self, _: usize) -> usize {
        self.columns.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        self.columns
            .get(column)
            .map_or(Cell::Empty, |values| values.cell(row))
    }

    fn pairs(&self, row: usize, column: usize) -> Pairs {
        match self.columns.get(column) {
            Some(Values::List(lists, _, listed))
                if let Some(listed) = listed.get_or_init(|| Listed::new(lists)) =>
            {
                listed.of(row)
            }
            _ => parse_pairs(&self.cell(row, column).to_text()),
        }
    }

    fn line(&self, row: usize) -> u64 {
        (self.first + row + 1) as u64
    }

    fn is_regular(&self, _: usize) -> bool {
        (0..self.rows).all(|row| {
            self.columns.iter().any(|values| match values {
                Values::Exact(values, _) => values.get(row).is_some(),
                Values::Float(values) => values.get(row).is_some(),
                Values::Instant(values) => values.get(row).is_some(),
                other => other.cell(row) != Cell::Empty,
            })
        })
    }

    fn plain(&self, column: usize) -> Option<Plain<'_>> {
        Some(match self.columns.get(column)? {
            Values::Text(values) => Plain::Texts(values),
            Values::Exact(values, scale) => Plain::Exact(values, *scale),
            Values::Float(values) => Plain::Floats(values),
            Values::Clock(values) => Plain::Clocks(values),
            Values::Instant(values) => Plain::Instants(values),
            Values::List(..) => return None,
        })
    }
}
