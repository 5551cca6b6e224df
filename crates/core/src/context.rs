//! What a stage is told of the run, and what it keeps from one run to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::NaiveDate;
use chrono_tz::Tz;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Interval;
use crate::consent::StoredOptOuts;
use crate::privacy::Secret;
use crate::{Result, Variable};

/// All that a stage may know about the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// The zone of days.
    pub timezone: Tz,
    /// That of all amounts, if it has a name.
    pub currency: Option<String>,
    /// The period that the run is for. It sees nothing from the end on.
    /// `None` when no source has a dated row.
    pub interval: Option<Interval>,
    /// The names of the sources' event-time fields.
    pub time_columns: Vec<String>,
    /// The [unique key](crate::Properties::unique_key) of the step that wrote the main input.
    pub input_key: Vec<String>,
    /// The job's variables, by name.
    pub variables: BTreeMap<String, Variable>,
    /// The step's name for each table, by its parameter.
    #[serde(skip)]
    pub table_names: BTreeMap<String, String>,
    /// What this step fitted in its last published run.
    pub model: Option<Model>,
    /// For a stage that [needs it](crate::Properties::needs_secret). It never leaves the process.
    #[serde(skip)]
    pub secret: Option<Secret>,
    /// For a stage with [rules of consent](crate::Properties::consent): all that the project has
    /// ever taken in.
    #[serde(skip)]
    pub opt_outs: Option<StoredOptOuts>,
}

impl Context {
    /// A run that has no time, variables or history.
    pub fn new(timezone: Tz) -> Self {
        Self {
            timezone,
            currency: None,
            interval: None,
            time_columns: Vec::new(),
            input_key: Vec::new(),
            variables: BTreeMap::new(),
            table_names: BTreeMap::new(),
            model: None,
            secret: None,
            opt_outs: None,
        }
    }

    /// The last local day that the run sees.
    pub fn as_of(&self) -> Option<NaiveDate> {
        self.interval
            .map(|interval| interval.last_day(self.timezone))
    }

    /// The name of the table of `parameter`, for a message. `None` if the step names none, so that
    /// a costly side table need not be computed.
    pub fn table_name(&self, parameter: &str) -> Option<&str> {
        self.table_names.get(parameter).map(String::as_str)
    }

    /// [`Context::model`] as the type that it was made from.
    pub fn stored_model<M: DeserializeOwned>(&self) -> Result<Option<M>> {
        Ok(self
            .model
            .as_ref()
            .map(|model| M::deserialize(&*model.0))
            .transpose()?)
    }
}

/// Something fitted, in the form in which it is stored.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Model(Arc<Value>);

impl Model {
    /// From any type that serialises.
    pub fn of(model: &impl Serialize) -> Result<Self> {
        Ok(Self(Arc::new(serde_json::to_value(model)?)))
    }
}

impl From<Value> for Model {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl Serialize for Model {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}
