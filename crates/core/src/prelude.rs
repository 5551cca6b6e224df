//! What nearly every file of a stage needs: Polars' prelude, the contract, and the helpers for
//! frames, days, money and words.
//!
//! Its [`Field`] is a column that a stage reads, and hides Polars' own.

pub use polars::prelude::*;
pub use schemars::JsonSchema;
pub use serde::{Deserialize, Serialize};

pub use crate::chart::{Chart, Exhibit, Format, Kind};
pub use crate::findings::Findings;
pub use crate::money::Money;
pub use crate::{
    Context, Error, Field, FieldType, Input, IntoFrame, Outcome, Outputs, Pass, Properties, Result,
    Schemas, Scope, Span, Stage, StageConfig, TableParameter, Tables, Tz, calendar, frame, money,
    note, require_fields, typed_fields, words,
};
