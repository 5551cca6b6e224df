//! The contract between a stage and whatever runs it.

use polars::prelude::{DataFrame, LazyFrame, Schema};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::change::Change;
use crate::consent::ConsentRules;
use crate::findings::Findings;
use crate::lineage::{self, Lineage};
use crate::order::SortColumn;
use crate::privacy::{Disclosure, Passage};
use crate::{Context, Field, Model, Outputs, Pass, Result, Schemas, Scope, Tables, frame};

/// A stage with its parameters set.
///
/// A stage does no I/O and reads no clock, and its result does not depend on the order of rows or
/// the number of threads, privacy noise aside. The conformance test holds every listed stage to
/// this.
pub trait Stage: Send + Sync {
    /// Checks the parameters, and names the tables and fields that it reads, main table first.
    fn inputs(&self) -> Result<Vec<Input>>;

    /// What [`Stage::run`] will write, given inputs that have the declared fields. By default, it
    /// is run without rows.
    fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let empty = inputs
            .0
            .keys()
            .map(|table| Ok((table.clone(), inputs.empty(table)?)))
            .collect::<Result<_>>()?;
        let tables = Pass::run_all(&self.passes(), empty, context)?;
        self.run(&tables, context)?
            .tables
            .try_map(|plan| frame::schema_of(&plan))
    }

    /// Where the columns of its tables come from, given their [schemas](Stage::schemas). By default
    /// a column that has the name of an input's is that column. A stage that writes people's ids or
    /// addresses under new names says so here.
    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        _: &Context,
    ) -> Result<Outputs<Lineage>> {
        lineage::by_name(self, inputs, outputs)
    }

    /// What a runner must know of it before it runs.
    fn properties(&self) -> Properties {
        Properties::default()
    }

    /// Work that comes before [`Stage::run`], in parts that each have a scope of their own. A stage
    /// that works on each person and then sums up does the first part here.
    fn passes(&self) -> Vec<Pass<'_>> {
        Vec::new()
    }

    /// Which rows of the main input [`Stage::run`] must see together. Increments and shards follow
    /// from it. Unless it is global, the findings may count dropped rows, but say nothing else that
    /// depends on the rows.
    fn scope(&self) -> Scope {
        Scope::Global
    }

    /// For a stage whose memory depends on what is in its rows: the most that it would hold. It is
    /// asked only about large inputs, and may read them, as long as it holds no more than `room`.
    fn foresee(
        &self,
        _inputs: &Tables<LazyFrame>,
        _context: &Context,
        _room: u64,
    ) -> Result<Option<Need>> {
        Ok(None)
    }

    /// A column by which these inputs could be split, though its [scope](Stage::scope) names none.
    /// It is asked only where the work does not fit in memory.
    fn possible_key(
        &self,
        _inputs: &Tables<LazyFrame>,
        _context: &Context,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// For a stage that [sorts](Properties::sorts): the columns of its table that settle the whole
    /// order, if there are such. Its rows can then be made in pieces, and sorted again.
    fn sorted_by(
        &self,
        _inputs: &Tables<LazyFrame>,
        _: &Context,
    ) -> Result<Option<Vec<SortColumn>>> {
        Ok(None)
    }

    /// Computes its tables, from its inputs and the tables of its passes. One of those that it
    /// hands back as it was given, or with its columns in another order, is not copied.
    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome>;

    /// For a stage that needs all rows at once, but can tell which of them the `changes` to its
    /// inputs touch. `memo` is what its last run [left](Outcome::with_memo). With `None`, it is run
    /// whole.
    fn revise(
        &self,
        _inputs: &Tables<LazyFrame>,
        _changes: &Tables<Change>,
        _memo: &str,
        _context: &Context,
    ) -> Result<Option<Revision>> {
        Ok(None)
    }

    /// What `marketkit explain` shows in place of `rows`, which are those of its own table for one
    /// id in `column`. With nothing, it shows the rows.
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

/// A stage as a job file names it. The struct's fields are its parameters, and the doc comments on
/// both become the JSON Schema, `marketkit stages` and the book's reference.
pub trait StageConfig: Stage + DeserializeOwned + JsonSchema + 'static {
    /// What a job file writes after `stage =`.
    const NAME: &'static str;
    /// Raise it when the same input starts to give another result, so that stored results are
    /// redone.
    const REVISION: u32;
    /// Parameters in TOML, shown in the reference and run by the conformance test.
    const EXAMPLE: &'static str;
    /// The parameters that name tables. They are not fields of the struct: a
    /// [`StageStep`](crate::StageStep) keeps the names, and the stage knows each table by its
    /// parameter.
    const TABLES: &'static [TableParameter] = &[];
    /// The parameter that holds a SELECT, if the stage runs one. A runner uses such a stage for
    /// checks and conditions, and never puts a variable in place of the query.
    const QUERY: Option<&'static str> = None;
}

/// A parameter that names a table.
#[derive(Clone, Copy, Debug)]
pub struct TableParameter {
    /// Such as `input`.
    pub name: &'static str,
    /// Whether the stage writes the table, besides its own, and does not read it.
    pub is_output: bool,
    /// Whether a step must name it.
    pub is_required: bool,
    /// For the reference.
    pub description: &'static str,
}

impl TableParameter {
    /// A table that the stage needs.
    pub const fn input(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            is_output: false,
            is_required: true,
            description,
        }
    }

    /// A table that the stage can do without.
    pub const fn optional(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            is_output: false,
            is_required: false,
            description,
        }
    }

    /// A side table that the stage can write.
    pub const fn output(name: &'static str, description: &'static str) -> Self {
        Self {
            name,
            is_output: true,
            is_required: false,
            description,
        }
    }

    /// The same, where a step must name it.
    pub const fn required(self) -> Self {
        Self {
            is_required: true,
            ..self
        }
    }
}

/// What a runner must know of a stage before it runs. Most stages keep the defaults.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    /// Columns in which no two rows of its table agree, unless one of them is null.
    pub unique_key: Vec<String>,
    /// The order of its rows is part of its result, so that none of them can be replaced.
    pub sorts: bool,
    /// Its rows come in no order, whatever that of its input, as those of a GROUP BY do.
    pub is_unordered: bool,
    /// For a stage that may give an input's name to another column: those of its columns that are
    /// surely copies.
    pub only_copies: Option<Vec<String>>,
    /// It reads the context's interval or as-of day. A [kept](Pass::kept) pass may only for
    /// [`Pass::until`].
    pub depends_on_time: bool,
    /// It reads the context's `secret`.
    pub needs_secret: bool,
    /// For a stage that decides who may be contacted. The runner then records opt-outs, and puts
    /// them in its context.
    pub consent: Option<ConsentRules>,
    /// For a private stage, whose tables may leave the project although its input is protected.
    pub disclosure: Option<Disclosure>,
    /// How protected rows pass through it on their way to a private step, where its scope does not
    /// say.
    pub passage: Option<Passage>,
    /// For a stage that can take the columns which its main input lacks from other tables.
    pub lookup: Option<Lookup>,
    /// For a stage that also reads what the steps of another stage have found.
    pub feed: Option<Feed>,
}

/// Tables that a stage reads without being told to. Unless its step names them, a project gives it
/// those that its other jobs write with `stage`.
#[derive(Clone, Copy, Debug)]
pub struct Feed {
    /// The parameter that lists the tables.
    pub parameter: &'static str,
    /// The [name](StageConfig::NAME) of the stage that writes them.
    pub stage: &'static str,
    /// The parameter with which that stage names such a table. Unset, it is the step's own.
    pub output: Option<&'static str>,
}

/// Columns that a stage wants for each row of its main input. A project finds those that the input
/// lacks in its other jobs' tables.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The parameter that lists the other tables.
    pub parameter: &'static str,
    /// The column by which their rows are matched.
    pub key: &'static str,
    /// Each as `column` or `table.column`.
    pub columns: Vec<String>,
}

impl Properties {
    /// Those of a stage that reads the run's time, and has no other.
    pub fn time_dependent() -> Self {
        Self {
            depends_on_time: true,
            ..Self::default()
        }
    }
}

/// A table that a stage reads.
#[derive(Clone, Debug)]
pub struct Input {
    /// The parameter that named the table.
    pub parameter: &'static str,
    /// Its name, with any snapshot clause.
    pub table: String,
    /// The columns that it must or may have.
    pub fields: Vec<Field>,
    /// The memory that the stage holds for each row. Unset, it is taken to be twice the row's
    /// `fields`.
    pub bytes_per_row: Option<u32>,
    /// See [`Input::holding_all_columns`].
    pub holds_all_columns: bool,
    /// If it has the columns of the stage's [key](Scope::Key), it is split along with the main
    /// input. Otherwise each part of the work sees all of it, and if it has some of those columns,
    /// a change in it reaches only the rows with the same values there.
    pub follows_key: bool,
}

impl Input {
    /// The table of one of [`StageConfig::TABLES`]. An optional one that is not named is passed
    /// over.
    pub fn of(parameter: &'static str, fields: Vec<Field>) -> Self {
        Self::new(parameter, parameter, fields)
    }

    /// A `table` that the stage's own `parameter` names, such as one in a query or a list.
    pub fn new(parameter: &'static str, table: &str, fields: Vec<Field>) -> Self {
        Self {
            parameter,
            table: table.into(),
            fields,
            bytes_per_row: None,
            holds_all_columns: false,
            follows_key: false,
        }
    }

    /// Says how much memory the stage holds for each row: 0 if it only streams them.
    #[must_use]
    pub fn holding(self, bytes_per_row: u32) -> Self {
        Self {
            bytes_per_row: Some(bytes_per_row),
            ..self
        }
    }

    /// The same for a stage that also holds every column twice, whether it is among the `fields` or
    /// not.
    #[must_use]
    pub fn holding_all_columns(self, more_bytes_per_row: u32) -> Self {
        Self {
            holds_all_columns: true,
            ..self.holding(more_bytes_per_row)
        }
    }
}

/// The memory that a stage has [foreseen](Stage::foresee).
#[derive(Clone, Debug)]
pub struct Need {
    /// The most that it holds at once.
    pub bytes: u64,
    /// What that is, such as `the 12,000 rows of a join`.
    pub what: String,
    /// How a user can make it less.
    pub advice: &'static str,
}

/// What a stage gives.
pub struct Outcome {
    /// Plans, not frames, so that a large table streams into the store.
    pub tables: Outputs<LazyFrame>,
    /// `None` leaves the stored model as it is.
    pub model: Option<Model>,
    /// For the report.
    pub findings: Findings,
    /// See [`Outcome::with_memo`].
    pub memo: Option<String>,
}

impl Outcome {
    /// One table, and no model.
    pub fn new(table: LazyFrame, findings: Findings) -> Self {
        Self {
            tables: Outputs::only(table),
            model: None,
            findings,
            memo: None,
        }
    }

    /// Adds the side table of an [output](TableParameter::output) parameter. It is dropped if the
    /// step gives it no name.
    #[must_use]
    pub fn with_side(mut self, parameter: &'static str, table: LazyFrame) -> Self {
        self.tables = self.tables.with_side(parameter, table);
        self
    }

    /// Adds what was fitted, if anything was.
    pub fn with_model(self, model: Option<&impl Serialize>) -> Result<Self> {
        Ok(Self {
            model: model.map(Model::of).transpose()?,
            ..self
        })
    }

    /// Adds what [`Stage::revise`] must know of this run, such as its counts, as JSON. It names no
    /// person.
    pub fn with_memo(self, memo: &impl Serialize) -> Result<Self> {
        Ok(Self {
            memo: Some(serde_json::to_string(memo)?),
            ..self
        })
    }
}

/// What [`Stage::revise`] gives.
pub struct Revision {
    /// Its table for some of the inputs, as they were.
    pub before: DataFrame,
    /// Its table for the same part of them now, with the findings and the memo of all. Rows that
    /// `before` has too are left as they are stored, so they need not be right.
    pub after: Outcome,
    /// That part, such as `12 conversions`.
    pub what: String,
}

/// A table with a line that says what it is.
pub struct Section {
    /// The line.
    pub title: String,
    /// The table.
    pub rows: DataFrame,
}
