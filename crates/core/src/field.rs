//! The types that a column can be asked to have.

use chrono_tz::Tz;
use polars::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, calendar, frame, money, words};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    /// Text that identifies something. It is never read as a number.
    Id,
    /// Any text.
    Text,
    /// An exact amount, to six decimals.
    Money,
    /// A quantity or other measure, exact to six decimals.
    Number,
    /// A number with any count of decimals, such as an exchange rate.
    Float,
    /// A moment, or a day, in the project's time zone.
    Timestamp,
    /// A currency code or symbol.
    Currency,
    /// Yes or no.
    Flag,
}

impl FieldType {
    /// Whether it holds money or another number.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Money | Self::Number | Self::Float)
    }

    /// The type under which a field is stored.
    pub fn data_type(self, timezone: Tz) -> DataType {
        match self {
            Self::Id | Self::Text | Self::Currency => DataType::String,
            Self::Money | Self::Number => money::DATA_TYPE,
            Self::Float => DataType::Float64,
            Self::Timestamp => calendar::timestamp_type(timezone),
            Self::Flag => DataType::Boolean,
        }
    }

    /// Whether a stage can read a column of this type as the field.
    pub fn accepts(self, found: &DataType) -> bool {
        match self {
            Self::Id => found.is_string() || found.is_integer(),
            Self::Text | Self::Currency => found.is_string(),
            Self::Money | Self::Number | Self::Float => {
                found.is_primitive_numeric() || found.is_decimal()
            }
            Self::Timestamp => matches!(found, DataType::Date | DataType::Datetime(..)),
            Self::Flag => found.is_bool(),
        }
    }

    /// The type as a message names it, such as "an amount".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Id => "an id",
            Self::Text => "text",
            Self::Money => "an amount",
            Self::Number | Self::Float => "a number",
            Self::Timestamp => "a date",
            Self::Currency => "a currency",
            Self::Flag => "yes or no",
        }
    }
}

/// A column that a stage reads.
#[derive(Clone, Debug)]
pub struct Field {
    /// The column's name.
    pub name: String,
    /// `None` takes any type.
    pub kind: Option<FieldType>,
    /// Whether a table without it is an error.
    pub required: bool,
    /// The parameter that named the column, where one did.
    pub parameter: Option<&'static str>,
}

impl Field {
    /// A required column of one type.
    pub fn new(name: &str, kind: FieldType) -> Self {
        Self {
            kind: Some(kind),
            ..Self::any(name)
        }
    }

    /// A required column of any type.
    pub fn any(name: &str) -> Self {
        Self {
            name: name.into(),
            kind: None,
            required: true,
            parameter: None,
        }
    }

    /// Lets the column be missing.
    pub fn optional(self) -> Self {
        Self {
            required: false,
            ..self
        }
    }

    /// Makes errors about the column point at `parameter`.
    pub fn named_by(self, parameter: &'static str) -> Self {
        Self {
            parameter: Some(parameter),
            ..self
        }
    }
}

/// Checks that `schema` has each of `fields`, with a type that fits.
pub fn require_fields(schema: &Schema, fields: &[Field]) -> Result<()> {
    for field in fields {
        let name = &field.name;
        let error = match (schema.get(name), field.kind) {
            (None, _) if field.required => Error::usage(format!("there is no column `{name}`"))
                .fix(words::suggest(name, schema.iter_names())),
            (Some(found), Some(kind)) if !kind.accepts(found) => Error::usage(format!(
                "column `{name}` has the type {found}, but must hold {}",
                kind.describe()
            ))
            .fix("name another column, or cast this one in an earlier step"),
            _ => continue,
        };
        return Err(field.parameter.into_iter().fold(error, Error::about));
    }
    Ok(())
}

/// The `fields` of `rows` under their stored types, whatever types the caller used. A missing
/// optional one is null. Times without a zone are local to `timezone`.
pub fn typed_fields(rows: LazyFrame, fields: &[Field], timezone: Tz) -> Result<LazyFrame> {
    let schema = frame::schema_of(&rows)?;
    require_fields(&schema, fields)?;
    let typed = |field: &Field| {
        let (values, kind) = (frame::named(&field.name), field.kind?);
        let values = match schema.get(&field.name) {
            None => lit(NULL).cast(kind.data_type(timezone)),
            Some(found) if kind == FieldType::Timestamp => {
                calendar::to_timestamp(values, found, timezone)
            }
            Some(_) => values.strict_cast(kind.data_type(timezone)),
        };
        Some(values.alias(field.name.as_str()))
    };
    let names: Vec<Expr> = fields
        .iter()
        .map(|field| frame::named(&field.name))
        .collect();
    Ok(rows
        .with_columns(fields.iter().filter_map(typed).collect::<Vec<_>>())
        .select(names))
}
