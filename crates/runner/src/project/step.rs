//! One step of a job: its stage, what it reads and writes, and how its table grows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use marketkit_core::consent::ConsentRules;
use marketkit_core::privacy::Disclosure;
use marketkit_core::{Error, Result, Scope, Stage, StageKind, TableRef, Variable, config, words};
use marketkit_store::rows::fingerprint;
use schemars::schema_for;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::config::{OnFailure, StepOptions, WriteMode};
use super::{Document, Place, Project, check_table_name};

pub(crate) type Variables = BTreeMap<String, Variable>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    Table,
    /// Its rows are offences against what the text says.
    Check(OnFailure, String),
    /// Its rows raise the project's alert with this index.
    Alert(usize),
}

/// What becomes of the rows that a step wrote before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Accumulation {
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

#[derive(Clone)]
pub(crate) struct Step {
    pub options: StepOptions,
    pub role: Role,
    pub kind: StageKind,
    pub parameters: Value,
    /// Variables of this step alone, such as `item`.
    pub constants: Variables,
    /// Its own table, then its side tables.
    pub tables: Vec<String>,
    /// Each input with the parameter that names it, main input first.
    pub reads: Vec<(&'static str, String)>,
    /// The variables that its parameters mention.
    pub uses: BTreeSet<String>,
    pub when: Option<Box<Step>>,
    pub scope: Scope,
    /// Whether its result is one table whose rows may come in any order, so that it can be put together from pieces.
    pub can_be_pieced: bool,
    pub unique_key: Vec<String>,
    pub depends_on_time: bool,
    /// For a private step, with the job's first values of its variables.
    pub disclosure: Option<Disclosure>,
    pub needs_secret: bool,
    /// For a step that decides who may be contacted.
    pub consent: Option<ConsentRules>,
    pub accumulation: Accumulation,
    /// Changes with anything in the files that could change the result.
    pub logic: String,
    pub place: Place,
    /// The steps of its job that it waits for.
    pub needs: BTreeSet<usize>,
}

impl Step {
    /// The steps that one entry of a job file stands for: one, or one for each of `for_each`.
    pub fn read(
        project: &Project,
        entry: &Map<String, Value>,
        mut place: Place,
        variables: &Variables,
    ) -> Result<Vec<Self>> {
        let outer = place.clone();
        let (options, kind, parameters) = split(project, entry, &mut place).map_err(|error| outer.locate(error))?;
        let item = |value: &Value| {
            let item = Variable::from_json(value).ok_or_else(|| {
                Error::usage("an item is a list or a table").fix("list texts or numbers").about("for_each")
            })?;
            let suffix: String = item
                .spelled()
                .to_lowercase()
                .chars()
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
                .collect();
            Ok((
                StepOptions { name: format!("{}_{suffix}", options.name), ..options.clone() },
                Variables::from([("item".into(), item)]),
            ))
        };
        let expanded = options
            .for_each
            .as_ref()
            .map_or(Ok(vec![(options.clone(), Variables::new())]), |items| items.iter().map(item).collect());
        let build = |(options, constants): (StepOptions, Variables)| {
            let mut step = Self::new(options, kind, parameters.clone(), constants, variables, place.clone())?;
            if let Some(condition) = &step.options.when {
                let is_query =
                    ["select", "with"].iter().any(|word| condition.trim_start().to_lowercase().starts_with(word));
                let query = if is_query { condition.clone() } else { format!("select {condition}") };
                let when = Self::sql(project, step.name(), &query, step.constants.clone(), variables, place.clone());
                step.when = Some(Box::new(when.map_err(|error| Error {
                    parameter: vec!["when".into()],
                    position: None,
                    ..error
                })?));
            }
            Ok(step)
        };
        expanded.and_then(|steps| steps.into_iter().map(build).collect()).map_err(|error| place.locate(error))
    }

    /// A step that the runner makes for itself, such as a check.
    pub fn sql(
        project: &Project,
        name: &str,
        query: &str,
        constants: Variables,
        variables: &Variables,
        place: Place,
    ) -> Result<Self> {
        let options = StepOptions { name: name.into(), stage: "sql".into(), ..StepOptions::default() };
        Self::new(options, project.stage("sql")?, json!({ "query": query }), constants, variables, place)
    }

    fn new(
        options: StepOptions,
        kind: StageKind,
        parameters: Value,
        constants: Variables,
        variables: &Variables,
        place: Place,
    ) -> Result<Self> {
        let stage = configure(kind, &parameters, &variables.clone().into_iter().chain(constants.clone()).collect())?;
        let reads = stage.inputs()?.into_iter().map(|input| (input.parameter, input.table)).collect();
        let mut named = vec![("name", options.name.clone())];
        named.extend(options.into.iter().map(|table| ("into", table.clone())).chain(stage.side_tables()));
        for (parameter, table) in &named {
            check_table_name(table).map_err(|error| error.about(parameter))?;
        }
        let text = parameters.to_string();
        let mentioned = text
            .split('$')
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next());
        let mut sorted = parameters.clone();
        sorted.sort_all_objects();
        let logic = json!([
            kind.name,
            kind.revision,
            sorted,
            constants,
            options.write,
            options.write_key,
            options.only_new,
            options.sets
        ]);
        Ok(Self {
            tables: named.into_iter().skip(usize::from(options.into.is_some())).map(|(_, table)| table).collect(),
            uses: mentioned.map(str::to_owned).collect(),
            logic: fingerprint(logic.to_string()),
            scope: stage.scope(),
            can_be_pieced: stage.side_tables().is_empty() && !stage.sorts(),
            unique_key: stage.unique_key(),
            depends_on_time: stage.depends_on_time(),
            disclosure: stage.disclosure(),
            needs_secret: stage.needs_secret(),
            consent: stage.consent_rules(),
            role: Role::Table,
            when: None,
            accumulation: Accumulation::None,
            needs: BTreeSet::new(),
            options,
            kind,
            parameters,
            constants,
            reads,
            place,
        })
    }

    pub fn name(&self) -> &str {
        &self.options.name
    }

    /// Its stage, or what the runner made it for.
    pub fn label(&self) -> &'static str {
        match self.role {
            Role::Table => self.kind.name,
            Role::Check(..) => "check",
            Role::Alert(_) => "alert",
        }
    }

    pub fn description(&self) -> Option<String> {
        if let Role::Check(_, promise) = &self.role {
            Some(format!("Checks that {promise}."))
        } else {
            self.options.description.clone()
        }
    }

    /// Such as `rfm on order_totals, also writing rfm_cut_points`.
    pub fn summary(&self) -> String {
        let reads: Vec<&str> = self.tables_read().collect();
        let on = if reads.is_empty() { String::new() } else { format!(" on {}", words::list(reads)) };
        let write = match self.options.write {
            WriteMode::Replace if self.options.into.is_none() => String::new(),
            mode => format!(
                ", {} {}",
                ["replacing", "appending to", "merging into", "replacing partitions of"][mode as usize],
                self.tables[0]
            ),
        };
        let side = if self.tables.len() > 1 {
            format!(", also writing {}", words::list(&self.tables[1..]))
        } else {
            String::new()
        };
        format!("{}{on}{write}{side}", self.label())
    }

    pub fn is_published(&self) -> bool {
        !matches!(self.role, Role::Alert(_))
    }

    pub fn stage(&self, variables: &Variables) -> Result<Box<dyn Stage>> {
        configure(self.kind, &self.parameters, variables)
    }

    /// The names of the tables that it and its condition read, whichever snapshots of them.
    pub fn tables_read(&self) -> impl Iterator<Item = &str> {
        let reads = self.reads.iter().chain(self.when.iter().flat_map(|when| &when.reads));
        reads.map(|(_, table)| &table[..TableRef::parse(table).name.len()])
    }

    pub fn variables_read(&self) -> impl Iterator<Item = &String> {
        self.uses.iter().chain(self.when.iter().flat_map(|when| &when.uses))
    }

    /// `error`, shown at this step's lines. A query that the runner made has no lines of its own.
    pub fn locate(&self, mut error: Error) -> Error {
        if matches!(self.role, Role::Check(..)) {
            error.position = None;
        }
        self.place.locate(error)
    }

    /// Settles [`Step::accumulation`]. `remembers` is whether the step sees something of earlier runs.
    pub fn settle_writes(&mut self, remembers: bool, shares_table: bool) -> Result<()> {
        let StepOptions { write, write_key, only_new, .. } = &self.options;
        let refuse = |parameter: &str, cause: &str, fix: &str| Err(Error::usage(cause).fix(fix).about(parameter));
        self.accumulation = match write {
            WriteMode::Merge | WriteMode::Partitions if write_key.is_empty() => {
                return refuse("write", "this kind of write needs a key", "add `write_key = [\"column\"]`");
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
            _ if *only_new && (self.scope != Scope::Row || self.depends_on_time || *write == WriteMode::Partitions) => {
                let fix = "keep this step to one output row at a time, without GROUP BY, DISTINCT, windows or the run's time, and aggregate in a later step";
                return refuse(
                    "only_new",
                    "adding this step's result on new rows to its old result would differ from its result on all rows",
                    fix,
                );
            }
            _ if *only_new => Accumulation::NewRows,
            _ if remembers => Accumulation::EveryRun,
            _ if self.depends_on_time => Accumulation::Intervals,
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

pub(crate) fn configure(kind: StageKind, parameters: &Value, variables: &Variables) -> Result<Box<dyn Stage>> {
    (kind.configure)(filled(parameters, variables))
}

/// A parameter that is exactly `"$name"` takes that variable's value.
fn filled(value: &Value, variables: &Variables) -> Value {
    match value {
        Value::String(text) if let Some(variable) = text.strip_prefix('$').and_then(|name| variables.get(name)) => {
            variable.to_json()
        }
        Value::Array(items) => items.iter().map(|item| filled(item, variables)).collect(),
        // A variable is a value in a query, never the query.
        Value::Object(table) => table
            .iter()
            .map(|(key, item)| (key.clone(), if key == "query" { item.clone() } else { filled(item, variables) }))
            .collect(),
        other => other.clone(),
    }
}

/// Tells the step's own options from its stage's parameters, and reads `NAME_file` into `NAME`.
fn split(project: &Project, entry: &Map<String, Value>, place: &mut Place) -> Result<(StepOptions, StageKind, Value)> {
    let keys_of = |schema: Value| {
        schema["properties"].as_object().map_or(Vec::new(), |properties| properties.keys().cloned().collect::<Vec<_>>())
    };
    let option_keys = keys_of(schema_for!(StepOptions).to_value());
    let (options, given): (Map<String, Value>, Map<String, Value>) =
        entry.clone().into_iter().partition(|(key, _)| option_keys.contains(key));
    let unknown = |key: &str, known: &[String]| {
        Error::usage(format!("unknown parameter `{key}`")).fix(words::suggest(key, known)).about(key)
    };
    let options: StepOptions = config::parse(options.into()).map_err(|error| {
        let misspelt = given.keys().find(|key| words::suggest(key, ["name", "stage"]).starts_with("did"));
        misspelt.map_or(error, |key| unknown(key, &option_keys))
    })?;
    let kind = project.stage(&options.stage).map_err(|error| error.about("stage"))?;
    let stage_keys = keys_of((kind.json_schema)());

    let mut parameters = Map::new();
    for (key, value) in given {
        match (key.strip_suffix("_file").filter(|name| stage_keys.iter().any(|known| known == name)), value.as_str()) {
            _ if stage_keys.contains(&key) => _ = parameters.insert(key, value),
            (Some(name), Some(path))
                if !entry.contains_key(name)
                    && Path::new(path)
                        .components()
                        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) =>
            {
                let file = Document::read(&project.root, path).map_err(|error| error.about(&key))?;
                parameters.insert(name.into(), file.text.as_str().into());
                place.files.push((name.into(), file));
            }
            (Some(name), _) => {
                return Err(Error::usage(format!("`{key}` cannot be used so"))
                    .fix(format!("give either `{name}`, or `{key}` with a path inside the project"))
                    .about(key));
            }
            (None, _) => return Err(unknown(&key, &[stage_keys, option_keys].concat())),
        }
    }
    Ok((options, kind, parameters.into()))
}
