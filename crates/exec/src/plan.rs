//! A step as far as computing it goes: its stage and parameters, what it reads and writes, and how
//! its table grows.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::{StageKind, StageStep, Variable};
use marketkit_store::rows::fingerprint;
use serde_json::{Value, json};

pub type Variables = BTreeMap<String, Variable>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WriteMode {
    #[default]
    Replace,
    Append,
    Merge,
    Partitions,
}

/// What becomes of the rows that a step wrote before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Accumulation {
    /// They are replaced.
    #[default]
    None,
    /// They stay, and those from new input rows join them.
    NewRows,
    /// They stay, except those of the interval being run.
    Intervals,
    /// They stay.
    EveryRun,
}

/// What a step writes, and how.
#[derive(Clone, Default)]
pub struct Writing {
    /// The step's own table.
    pub table: String,
    pub mode: WriteMode,
    /// The columns by which rows are merged or replaced.
    pub key: Vec<String>,
    /// It reads only the rows that its main input has gained.
    pub only_new: bool,
    /// The variables that its one row sets.
    pub sets: Vec<String>,
}

#[derive(Clone)]
pub struct StepPlan {
    pub kind: StageKind,
    pub parameters: Value,
    /// Variables of this step alone, such as `item`.
    pub constants: Variables,
    pub writing: Writing,
    /// Its own table, then its side tables.
    pub tables: Vec<String>,
    /// Each input with the parameter that names it, main input first.
    pub reads: Vec<(&'static str, String)>,
    /// The variables that its parameters mention.
    pub uses: BTreeSet<String>,
    pub scope: Scope,
    /// With the job's first values of its variables.
    pub properties: Properties,
    pub accumulation: Accumulation,
    /// The key of each merge that gets its rows in their order, its own included, as far as its
    /// table has those columns. Of two rows with one key, the later counts.
    pub merged_by: BTreeSet<Vec<String>>,
    /// Changes with anything in the files that could change the result.
    pub logic: String,
}

impl StepPlan {
    /// `variables` are the job's first values.
    pub fn new(
        kind: StageKind,
        parameters: Value,
        constants: Variables,
        variables: &Variables,
        writing: Writing,
    ) -> Result<Self> {
        let stage = configure(
            kind,
            &parameters,
            &variables
                .clone()
                .into_iter()
                .chain(constants.clone())
                .collect(),
        )?;
        let reads = stage
            .inputs()?
            .into_iter()
            .map(|input| (input.parameter, input.table))
            .collect();
        let side_tables = stage.side_tables().into_iter().map(|(_, table)| table);
        let mut uses = BTreeSet::new();
        for after_sign in parameters.to_string().split('$').skip(1) {
            uses.extend(
                after_sign
                    .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .next()
                    .map(str::to_owned),
            );
        }
        let mut sorted = parameters.clone();
        sorted.sort_all_objects();
        let Writing {
            table,
            mode,
            key,
            only_new,
            sets,
        } = &writing;
        let logic = json!([
            kind.name,
            kind.revision,
            sorted,
            constants,
            mode,
            key,
            only_new,
            sets
        ]);
        Ok(Self {
            tables: [table.clone()].into_iter().chain(side_tables).collect(),
            logic: fingerprint(logic.to_string()),
            scope: stage.scope(),
            properties: stage.properties(),
            accumulation: Accumulation::None,
            merged_by: BTreeSet::from_iter((*mode == WriteMode::Merge).then(|| key.clone())),
            kind,
            parameters,
            constants,
            writing,
            reads,
            uses,
        })
    }

    /// Its stage, with its own constants over these `variables`.
    pub fn stage(&self, variables: &Variables) -> Result<StageStep> {
        configure(
            self.kind,
            &self.parameters,
            &variables
                .clone()
                .into_iter()
                .chain(self.constants.clone())
                .collect(),
        )
    }

    /// Empty if it reads no table.
    pub(crate) fn main_input(&self) -> &str {
        self.reads.first().map_or("", |(_, table)| table)
    }

    /// Whether work of this `scope` must be done in one piece, for the order of its rows. Pieces
    /// keep only the order within a key, which is enough for a merge that goes by that key.
    pub(crate) fn keeps_order(&self, scope: &Scope) -> bool {
        let goes_by = |merge: &Vec<String>| match scope {
            Scope::Row => true,
            Scope::Key(key) => key.iter().all(|column| merge.contains(column)),
            Scope::Global => false,
        };
        let properties = &self.properties;
        properties.sorts || !(properties.is_unordered || self.merged_by.iter().all(goes_by))
    }

    /// The same for one of its stage's passes.
    pub(crate) fn pass_keeps_order(&self, pass: &Pass) -> bool {
        !pass.only_adds_up && self.keeps_order(&pass.scope)
    }

    /// Whether its rows have no order of their own, and a merge needs one.
    pub(crate) fn needs_order(&self) -> bool {
        self.properties.is_unordered && !self.merged_by.is_empty()
    }

    /// Whether a merge rests on an order that its rows could have lost, and can get back in one run.
    /// A private release is never repeated for that.
    pub(crate) fn must_regain_order(&self) -> bool {
        (self.keeps_order(&self.scope) || self.needs_order())
            && !self.properties.sorts
            && self.properties.disclosure.is_none()
            && self.accumulation == Accumulation::None
    }

    /// Whether each run makes its table anew from all rows.
    pub fn replaces_all(&self) -> bool {
        self.writing.mode == WriteMode::Replace && !self.writing.only_new
    }

    /// Settles [`StepPlan::accumulation`]. `remembers` is whether the step sees something of
    /// earlier runs.
    pub fn settle_writes(&mut self, remembers: bool, shares_table: bool) -> Result<()> {
        let Writing {
            mode: write,
            key: write_key,
            only_new,
            ..
        } = &self.writing;
        let refuse = |parameter: &str, cause: &str, fix: &str| {
            Err(Error::usage(cause).fix(fix).about(parameter))
        };
        self.accumulation = match write {
            WriteMode::Merge | WriteMode::Partitions if write_key.is_empty() => {
                return refuse(
                    "write",
                    "this kind of write needs a key",
                    "add `write_key = [\"column\"]`",
                );
            }
            WriteMode::Replace | WriteMode::Append if !write_key.is_empty() => {
                return refuse(
                    "write_key",
                    "`write_key` has no effect here",
                    "set `write` to \"merge\" or \"partitions\"",
                );
            }
            _ if *only_new && self.reads.is_empty() => {
                return refuse("only_new", "the step reads no table", "remove `only_new`");
            }
            WriteMode::Replace => Accumulation::None,
            _ if *only_new
                && (self.scope != Scope::Row
                    || self.properties.depends_on_time
                    || *write == WriteMode::Partitions) =>
            {
                let fix = "keep this step to one output row at a time, without GROUP BY, DISTINCT, windows or the run's time, and aggregate in a later step";
                return refuse(
                    "only_new",
                    "adding this step's result on new rows to its old result would differ from its result on all rows",
                    fix,
                );
            }
            _ if *only_new => Accumulation::NewRows,
            _ if remembers => Accumulation::EveryRun,
            _ if self.properties.depends_on_time => Accumulation::Intervals,
            WriteMode::Append if !shares_table => {
                return refuse(
                    "write",
                    "each run would append the same rows again",
                    "add `only_new = true`, or keep to the run's interval with `time_filter()`",
                );
            }
            _ => Accumulation::None,
        };
        Ok(())
    }
}

pub(crate) fn configure(
    kind: StageKind,
    parameters: &Value,
    variables: &Variables,
) -> Result<StageStep> {
    let mut filled = filled(parameters, variables);
    // A variable is a value in a query, never the query.
    if let Some(query) = kind.query.filter(|query| parameters.get(query).is_some()) {
        filled[query] = parameters[query].clone();
    }
    kind.configure(filled)
}

/// A parameter that is exactly `"$name"` takes that variable's value.
pub fn filled(value: &Value, variables: &Variables) -> Value {
    match value {
        Value::String(text)
            if let Some(variable) = text.strip_prefix('$').and_then(|name| variables.get(name)) =>
        {
            variable.to_json()
        }
        Value::Array(items) => items.iter().map(|item| filled(item, variables)).collect(),
        Value::Object(table) => table
            .iter()
            .map(|(key, item)| (key.clone(), filled(item, variables)))
            .collect(),
        other => other.clone(),
    }
}
