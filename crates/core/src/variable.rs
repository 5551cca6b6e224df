//! A job's variables, which reach a stage as values and never as text to be spliced in.

use polars::prelude::AnyValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::frame;

/// One value that a job has set, or has read from a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variable {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// In digits, so that money stays exact.
    Number(String),
    /// Also a date or a time, written as ISO 8601.
    Text(String),
}

impl Variable {
    /// `None` for a list or a table.
    pub fn from_json(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(truth) => Some(Self::Boolean(*truth)),
            Value::Number(number) => Some(Self::Number(number.to_string())),
            Value::String(text) => Some(Self::Text(text.clone())),
            Value::Array(_) | Value::Object(_) => None,
        }
    }

    /// The value of a frame's cell. What is neither a number nor a truth becomes text.
    pub fn from_cell(value: &AnyValue) -> Self {
        match (value, frame::text(value)) {
            (AnyValue::Boolean(truth), _) => Self::Boolean(*truth),
            (_, Some(digits)) if value.dtype().is_numeric() => Self::Number(digits),
            (_, text) => text.map_or(Self::Null, Self::Text),
        }
    }

    /// The value as it is put into a step's parameters.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(truth) => (*truth).into(),
            Self::Number(digits) => digits.parse().map_or(Value::Null, Value::Number),
            Self::Text(text) => text.as_str().into(),
        }
    }

    /// The value as it reads within text, without quotes.
    pub fn to_text(&self) -> String {
        match self {
            Self::Number(text) | Self::Text(text) => text.clone(),
            other => other.to_json().to_string(),
        }
    }
}
