//! The contract between a stage and the runner.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use chrono_tz::Tz;
use polars::prelude::{DataFrame, IntoLazy, LazyFrame, Schema};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Interval;
use crate::consent::{ConsentRules, StoredOptOuts};
use crate::findings::Findings;
use crate::lineage::{self, Lineage};
use crate::privacy::{Disclosure, Passage, Secret};
use crate::{Error, Field, Pass, Result, Variable, config, frame};

/// A stage with its parameters set: one step of a job.
///
/// A stage does no I/O and reads no clock, and its result does not depend on the order of rows or
/// the number of threads, privacy noise aside. The conformance test holds every listed stage to this.
pub trait Stage: Send + Sync {
    /// Checks the parameters, and names the tables and fields that the step reads, main table first.
    fn inputs(&self) -> Result<Vec<Input>>;

    /// The tables written besides the step's own, each as (parameter, table name).
    fn side_tables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// What [`Stage::run`] will write, given inputs that have the declared fields. By default, it is run without rows.
    fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let empty = inputs.0.keys().map(|table| Ok((table.clone(), inputs.empty(table)?))).collect::<Result<_>>()?;
        let Outputs { main, side } = self.run(&self.reduce(empty, context)?, context)?.tables;
        Ok(Outputs { main: frame::schema_of(&main)?, side: side.iter().map(frame::schema_of).collect::<Result<_>>()? })
    }

    /// Where the columns of its tables come from, given their [schemas](Stage::schemas). By default a column that has
    /// the name of an input's is that column. A stage that writes people's ids or addresses under new names says so here.
    fn lineage(&self, inputs: &Tables<Lineage>, outputs: Outputs<Schema>, _: &Context) -> Result<Outputs<Lineage>> {
        lineage::by_name(self, inputs, outputs)
    }

    /// For a step that decides who may be contacted. The runner then records opt-outs, and puts them in its context.
    fn consent_rules(&self) -> Option<ConsentRules> {
        None
    }

    /// Which rows it must see together. The runner derives increments and shards from it.
    fn scope(&self) -> Scope {
        Scope::Global
    }

    /// Columns in which no two rows of the step's table agree, unless one of them is null.
    fn unique_key(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the order of its rows is part of its result, which then cannot be put together from pieces.
    fn sorts(&self) -> bool {
        false
    }

    /// Whether [`Stage::run`] reads the context's interval or as-of day. [`Stage::reduce`] never may.
    fn depends_on_time(&self) -> bool {
        false
    }

    /// For a private step, whose tables may leave the project although its input is protected.
    fn disclosure(&self) -> Option<Disclosure> {
        None
    }

    /// Whether protected rows may pass through it on their way to a private step that bounds each `person`.
    fn passage(&self, person: &str) -> Option<Passage> {
        (self.scope() == Scope::Key(vec![person.into()])).then_some(Passage::Computes)
    }

    /// Whether [`Stage::run`] reads the context's `secret`.
    fn needs_secret(&self) -> bool {
        false
    }

    /// The work that comes before [`Stage::run`] in a global stage, so that most of it can be split.
    fn passes(&self) -> Vec<Pass<'_>> {
        Vec::new()
    }

    /// The per-key first part of a stage whose scope is [`Scope::KeyThenGlobal`], and otherwise its passes in turn.
    /// [`Stage::run`] gets what this returns.
    fn reduce(&self, mut inputs: Tables<LazyFrame>, context: &Context) -> Result<Tables<LazyFrame>> {
        for pass in self.passes() {
            let made = (pass.work)(&inputs, context)?;
            inputs.0.extend(made.0);
        }
        Ok(inputs)
    }

    /// Combines rows from [`Stage::reduce`] of earlier and of added input rows, where that equals reducing
    /// them together. New rows then update the reduction without the old ones being read.
    fn merge(&self, _reduced: LazyFrame, _context: &Context) -> Option<LazyFrame> {
        None
    }

    /// Computes the step's tables. One that is an input as it was given, or all its columns in another order, is not copied.
    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome>;

    /// What `marketkit explain` shows in place of `rows`, which are those of the step's table for one id in `column`.
    /// With nothing, it shows the rows.
    fn explain(
        &self,
        _column: &str,
        _rows: &DataFrame,
        _inputs: &Tables<LazyFrame>,
        _context: &Context,
    ) -> Result<Vec<Section>> {
        Ok(Vec::new())
    }
}

/// For [`Stage::side_tables`]: those of these parameters that name a table.
pub fn side_tables<const N: usize>(tables: [(&'static str, &Option<String>); N]) -> Vec<(&'static str, String)> {
    tables.into_iter().filter_map(|(parameter, table)| Some((parameter, table.clone()?))).collect()
}

/// A table with a line that says what it is.
pub struct Section {
    /// The line.
    pub title: String,
    /// The table.
    pub rows: DataFrame,
}

/// A stage's parameters as a job file spells them. Doc comments on the type and its fields
/// become the JSON Schema, `marketkit stages` and the book's reference.
pub trait StageConfig: Stage + DeserializeOwned + JsonSchema + 'static {
    /// What a job file writes after `stage =`.
    const NAME: &'static str;
    /// Raise it when the same input starts to give another result, so that stored results are redone.
    const REVISION: u32;
    /// Parameters in TOML, shown in the reference and run by the conformance test.
    const EXAMPLE: &'static str;
}

/// An entry in the list of stages.
#[derive(Clone, Copy)]
pub struct StageKind {
    /// [`StageConfig::NAME`].
    pub name: &'static str,
    /// [`StageConfig::REVISION`].
    pub revision: u32,
    /// [`StageConfig::EXAMPLE`].
    pub example: &'static str,
    /// Describes its parameters.
    pub json_schema: fn() -> Value,
    /// Makes a step from parameters.
    pub configure: fn(Value) -> Result<Box<dyn Stage>>,
}

impl StageKind {
    /// The entry for the stage `S`.
    pub const fn of<S: StageConfig>() -> Self {
        Self {
            name: S::NAME,
            revision: S::REVISION,
            example: S::EXAMPLE,
            json_schema: || schemars::schema_for!(S).to_value(),
            configure: |parameters| Ok(Box::new(config::parse::<S>(parameters)?)),
        }
    }
}

/// Which rows of the main input a stage must see together. Other inputs are always whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Any split of the rows gives the same output rows.
    Row,
    /// Any split that keeps together the rows which agree in these columns gives the same output rows.
    /// The output has the columns too. One that the input lacks is passed over.
    Key(Vec<String>),
    /// [`Stage::reduce`] can be split in that way; [`Stage::run`] then needs all reduced rows.
    KeyThenGlobal(Vec<String>),
    /// It needs all rows at once, unless its [`Stage::passes`] say otherwise.
    Global,
}

/// A table that a step reads.
#[derive(Clone, Debug)]
pub struct Input {
    /// The parameter that named the table.
    pub parameter: &'static str,
    /// Its name, with any snapshot clause.
    pub table: String,
    /// The columns that it must or may have.
    pub fields: Vec<Field>,
    /// The memory that the stage holds for each row. Unset, it is taken to be twice the row's `fields`.
    pub bytes_a_row: Option<u32>,
}

impl Input {
    /// The `table` that `parameter` names.
    pub fn new(parameter: &'static str, table: &str, fields: Vec<Field>) -> Self {
        Self { parameter, table: table.into(), fields, bytes_a_row: None }
    }

    /// Says how much memory the stage holds for each row: 0 if it only streams them.
    #[must_use]
    pub fn holding(self, bytes_a_row: u32) -> Self {
        Self { bytes_a_row: Some(bytes_a_row), ..self }
    }
}

/// Frames or schemas by table name.
#[derive(Clone, Debug)]
pub struct Tables<T>(pub BTreeMap<String, T>);

/// The columns of each table.
pub type Schemas = Tables<Schema>;

impl<T: Clone> Tables<T> {
    /// From names and tables.
    pub fn of<const N: usize>(tables: [(&str, T); N]) -> Self {
        tables.into_iter().map(|(name, table)| (name.to_owned(), table)).collect()
    }

    /// An error if there is no such table.
    pub fn get(&self, table: &str) -> Result<T> {
        self.0.get(table).cloned().ok_or_else(|| Error::usage(format!("the table `{table}` was not given")))
    }
}

impl Schemas {
    /// The table without rows.
    pub fn empty(&self, table: &str) -> Result<LazyFrame> {
        Ok(DataFrame::empty_with_schema(&self.get(table)?).lazy())
    }
}

impl<T> FromIterator<(String, T)> for Tables<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(tables: I) -> Self {
        Self(tables.into_iter().collect())
    }
}

/// A step's own table, then its side tables in the order of [`Stage::side_tables`].
#[derive(Clone, Debug)]
pub struct Outputs<T> {
    /// The step's own.
    pub main: T,
    /// The others.
    pub side: Vec<T>,
}

impl<T> Outputs<T> {
    /// Without side tables.
    pub fn only(main: T) -> Self {
        Self { main, side: Vec::new() }
    }

    /// Adds a side table, if the step has given it a name.
    pub fn with_side(mut self, name: &Option<String>, table: T) -> Self {
        self.side.extend(name.as_ref().map(|_| table));
        self
    }

    /// Changes each table.
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Outputs<U> {
        Outputs { main: change(self.main), side: self.side.into_iter().map(change).collect() }
    }

    /// The step's own table first.
    pub fn into_vec(self) -> Vec<T> {
        std::iter::once(self.main).chain(self.side).collect()
    }
}

/// All that a stage may know about the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// The zone of days.
    pub timezone: Tz,
    /// That of all amounts, if it has a name.
    pub currency: Option<String>,
    /// The stretch of time that the run is for. It sees nothing from the end on.
    /// `None` when no source has a dated row.
    pub interval: Option<Interval>,
    /// The names of the sources' event-time fields.
    pub time_columns: Vec<String>,
    /// The [`Stage::unique_key`] of the step that wrote the main input.
    pub input_key: Vec<String>,
    /// The job's variables, by name.
    pub variables: BTreeMap<String, Variable>,
    /// What this step fitted in its last published run.
    pub model: Option<Model>,
    /// For a stage that [needs it](Stage::needs_secret). It never leaves the process.
    #[serde(skip)]
    pub secret: Option<Secret>,
    /// For a stage with [rules of consent](Stage::consent_rules): all that the project has ever taken in.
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
            model: None,
            secret: None,
            opt_outs: None,
        }
    }

    /// The last local day that the run sees.
    pub fn as_of(&self) -> Option<NaiveDate> {
        self.interval.map(|interval| interval.last_day(self.timezone))
    }

    /// [`Context::model`] as the type that it was made from.
    pub fn stored_model<M: DeserializeOwned>(&self) -> Result<Option<M>> {
        Ok(self.model.as_ref().map(|model| M::deserialize(&model.0)).transpose()?)
    }
}

/// Something fitted, in the form in which it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Model(Value);

impl Model {
    /// From any type that serialises.
    pub fn of(model: &impl Serialize) -> Result<Self> {
        Ok(Self(serde_json::to_value(model)?))
    }
}

/// What a step gives.
pub struct Outcome {
    /// Plans, not frames, so that a large table streams into the store.
    pub tables: Outputs<LazyFrame>,
    /// `None` leaves the stored model as it is.
    pub model: Option<Model>,
    /// For the report.
    pub findings: Findings,
}

impl Outcome {
    /// Adds a side table, if the step has given it a name.
    pub fn with_side(mut self, name: &Option<String>, table: LazyFrame) -> Self {
        self.tables = self.tables.with_side(name, table);
        self
    }

    /// One table, and no model.
    pub fn new(table: LazyFrame, findings: Findings) -> Self {
        Self { tables: Outputs::only(table), model: None, findings }
    }
}
