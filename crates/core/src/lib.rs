//! What every part of marketkit shares: the [`Stage`] contract, field types, money and the
//! calendar.
//!
//! Nothing here does I/O or reads a clock.
//!
//! ```
//! use marketkit_core::money::{self, Money};
//!
//! // A split of money adds up exactly.
//! let parts: Vec<i128> = money::split(100 * money::UNIT, &[1.0, 1.0, 1.0]).collect();
//! assert_eq!(Money(parts.iter().sum()).rounded(Some("$")), "$100.00");
//! ```

#![warn(missing_docs)]

pub mod calendar;
mod cancel;
pub mod change;
pub mod chart;
pub mod codes;
pub mod config;
pub mod consent;
mod context;
pub mod currency;
mod error;
mod field;
pub mod findings;
pub mod frame;
pub mod lineage;
pub mod money;
pub mod order;
mod pass;
pub mod prelude;
pub mod privacy;
mod scope;
mod span;
mod stage;
mod step;
mod table_ref;
mod tables;
pub mod threads;
mod variable;
pub mod words;

pub use chrono;
pub use chrono_tz::Tz;
pub use polars;

pub use cancel::Cancellation;
pub use context::{Context, Model};
pub use error::{Error, Fault, Position, Result};
pub use field::{Field, FieldType, require_fields, typed_fields};
pub use pass::{Pass, note};
pub use scope::Scope;
pub use span::{Span, Stride};
pub use stage::{
    Feed, Input, Lookup, Need, Outcome, Properties, Revision, Section, Stage, StageConfig,
    TableParameter,
};
pub use step::{StageKind, StageStep};
pub use table_ref::{TableRef, Version};
pub use tables::{IntoFrame, Outputs, Schemas, Tables};
pub use variable::Variable;
