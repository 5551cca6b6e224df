//! One step of a job file, and its place in the job.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::Path;
use std::sync::LazyLock;

use marketkit_core::chart::Chart;
use marketkit_core::{Error, Result, StageKind, TableRef, Variable, config, words};
use marketkit_exec::{StepPlan, Variables, WriteMode, Writing, filled};
use schemars::schema_for;
use serde_json::{Map, Value, json};

use crate::config::{OnFailure, StepOptions};
use crate::document::{Document, Place, is_inside};
use crate::names::check_table_name;

/// What reading a step needs of its project.
#[derive(Clone, Copy)]
pub(crate) struct StepSetting<'a> {
    pub root: &'a Path,
    pub stages: &'a [StageKind],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Table,
    /// Its rows are offences against what the text says.
    Check(OnFailure, String),
    /// Its rows raise the project's alert with this index.
    Alert(usize),
}

#[derive(Clone)]
pub struct Step {
    pub plan: StepPlan,
    pub options: StepOptions,
    pub charts: Vec<Chart>,
    pub role: Role,
    pub when: Option<Box<Step>>,
    pub place: Place,
    /// The steps of its job that it waits for.
    pub needs: BTreeSet<usize>,
}

impl Deref for Step {
    type Target = StepPlan;

    fn deref(&self) -> &StepPlan {
        &self.plan
    }
}

/// The stage that runs queries, with the parameters for this one.
pub fn query_stage(stages: &[StageKind], query: &str) -> Result<(StageKind, Value)> {
    let found = stages
        .iter()
        .find_map(|kind| Some((*kind, json!({ kind.query?: query }))));
    found.ok_or_else(|| {
        Error::usage("no stage runs queries").fix("add the stage `sql` to the list of stages")
    })
}

/// The name of the step that the entry `name` makes for one `item` of its `for_each`.
pub fn repeated_step_name(name: &str, item: &str) -> String {
    format!(
        "{name}_{}",
        item.to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

impl Step {
    /// The steps that one entry of a job file stands for: one, or one for each of `for_each`.
    pub(crate) fn read(
        setting: StepSetting,
        entry: &Map<String, Value>,
        mut place: Place,
        variables: &Variables,
    ) -> Result<Vec<Self>> {
        let outer = place.clone();
        let (options, kind, parameters) =
            split(setting, entry, &mut place).map_err(|error| outer.locate(error))?;
        let item = |value: &Value| {
            let item = Variable::from_json(value).ok_or_else(|| {
                Error::usage("an item is a list or a table")
                    .fix("list texts or numbers")
                    .about("for_each")
            })?;
            let name = repeated_step_name(&options.name, &item.to_text());
            Ok((
                StepOptions {
                    name,
                    ..options.clone()
                },
                Variables::from([("item".into(), item)]),
            ))
        };
        let expanded = options
            .for_each
            .as_ref()
            .map_or(Ok(vec![(options.clone(), Variables::new())]), |items| {
                items.iter().map(item).collect()
            });
        let build = |(options, constants): (StepOptions, Variables)| {
            let mut step = Self::new(
                options,
                kind,
                parameters.clone(),
                constants,
                variables,
                place.clone(),
            )?;
            if let Some(condition) = &step.options.when {
                let is_query = ["select", "with"]
                    .iter()
                    .any(|word| condition.trim_start().to_lowercase().starts_with(word));
                let query = if is_query {
                    condition.clone()
                } else {
                    format!("select {condition}")
                };
                let when = Self::sql(
                    setting,
                    step.name(),
                    &query,
                    step.constants.clone(),
                    variables,
                    place.clone(),
                );
                step.when = Some(Box::new(when.map_err(|error| Error {
                    parameter: vec!["when".into()],
                    position: None,
                    ..error
                })?));
            }
            Ok(step)
        };
        expanded
            .and_then(|steps| steps.into_iter().map(build).collect())
            .map_err(|error| place.locate(error))
    }

    /// A step that the runner makes for itself, such as a check.
    pub(crate) fn sql(
        setting: StepSetting,
        name: &str,
        query: &str,
        constants: Variables,
        variables: &Variables,
        place: Place,
    ) -> Result<Self> {
        let (kind, parameters) = query_stage(setting.stages, query)?;
        let options = StepOptions {
            name: name.into(),
            stage: kind.name.into(),
            ..StepOptions::default()
        };
        Self::new(options, kind, parameters, constants, variables, place)
    }

    fn new(
        options: StepOptions,
        kind: StageKind,
        parameters: Value,
        constants: Variables,
        variables: &Variables,
        place: Place,
    ) -> Result<Self> {
        let writing = Writing {
            table: options.into.as_ref().unwrap_or(&options.name).clone(),
            mode: options.write,
            key: options.write_key.clone(),
            only_new: options.only_new,
            sets: options.sets.clone(),
        };
        let plan = StepPlan::new(kind, parameters, constants, variables, writing)?;
        let mut named = vec![("name", options.name.clone())];
        named.extend(options.into.clone().map(|table| ("into", table)));
        named.extend(plan.stage(variables)?.side_tables());
        for (parameter, table) in &named {
            check_table_name(table).map_err(|error| error.about(parameter))?;
        }
        let known = variables
            .clone()
            .into_iter()
            .chain(plan.constants.clone())
            .collect();
        let charts = options
            .chart
            .as_ref()
            .map_or(Ok(Vec::new()), |chart| read_charts(filled(chart, &known)))?;
        Ok(Self {
            plan,
            charts,
            options,
            role: Role::Table,
            when: None,
            place,
            needs: BTreeSet::new(),
        })
    }

    /// The same with `tables` as its `parameter`.
    pub(crate) fn reading(
        &self,
        parameter: &str,
        tables: Vec<String>,
        variables: &Variables,
    ) -> Result<Self> {
        let mut parameters = self.parameters.clone();
        parameters[parameter] = tables.into();
        let (constants, writing) = (self.constants.clone(), self.writing.clone());
        let mut plan = StepPlan::new(self.kind, parameters, constants, variables, writing)?;
        plan.accumulation = self.accumulation;
        Ok(Self {
            plan,
            ..self.clone()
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
        let on = if reads.is_empty() {
            String::new()
        } else {
            format!(" on {}", words::list(reads))
        };
        let write = match self.options.write {
            WriteMode::Replace if self.options.into.is_none() => String::new(),
            mode => format!(
                ", {} {}",
                [
                    "replacing",
                    "appending to",
                    "merging into",
                    "replacing partitions of"
                ][mode as usize],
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

    /// The names of the tables that it and its condition read, whichever snapshots of them.
    pub fn tables_read(&self) -> impl Iterator<Item = &str> {
        let reads = self
            .reads
            .iter()
            .chain(self.when.iter().flat_map(|when| &when.reads));
        reads.map(|(_, table)| &table[..TableRef::parse(table).name.len()])
    }

    pub fn variables_read(&self) -> impl Iterator<Item = &String> {
        self.uses
            .iter()
            .chain(self.when.iter().flat_map(|when| &when.uses))
    }

    /// `error`, about the one of its charts that has this `index`.
    pub fn in_chart(&self, index: usize, error: Error) -> Error {
        let is_list = self.options.chart.as_ref().is_some_and(Value::is_array);
        if is_list { error.about(index) } else { error }
            .about("chart")
            .within(format!("in the chart of `{}`", self.name()))
    }

    /// `error`, shown at this step's lines. A query that the runner made has no lines of its own.
    pub fn locate(&self, mut error: Error) -> Error {
        if matches!(self.role, Role::Check(..)) {
            error.position = None;
        }
        self.place.locate(error)
    }
}

fn read_charts(charts: Value) -> Result<Vec<Chart>> {
    let charts = match charts {
        Value::Array(charts) => charts
            .into_iter()
            .enumerate()
            .map(|(index, chart)| config::parse(chart).map_err(|error| error.about(index)))
            .collect(),
        Value::Object(_) => config::parse(charts).map(|chart| vec![chart]),
        _ => Err(Error::usage("`chart` is not a chart")
            .fix("write one such as `{ kind = \"bar\", x = \"channel\", y = \"spend\" }`")),
    };
    charts.map_err(|error| error.about("chart"))
}

fn keys_of(schema: Value) -> Vec<String> {
    let properties = schema["properties"].as_object();
    properties.map_or(Vec::new(), |own| own.keys().cloned().collect())
}

/// Tells the step's own options from its stage's parameters, and reads `NAME_file` into `NAME`.
fn split(
    setting: StepSetting,
    entry: &Map<String, Value>,
    place: &mut Place,
) -> Result<(StepOptions, StageKind, Value)> {
    // A schema takes longer to make than all else here, and a project has hundreds of steps.
    static OPTION_KEYS: LazyLock<Vec<String>> =
        LazyLock::new(|| keys_of(schema_for!(StepOptions).to_value()));
    let option_keys = &*OPTION_KEYS;
    // A stage may have a `chart` of its own, which is a name.
    let named = entry
        .get("stage")
        .and_then(Value::as_str)
        .and_then(|name| StageKind::named(setting.stages, name).ok());
    let stage_keys = named.map_or(Vec::new(), |kind| keys_of(kind.json_schema()));
    let is_option = |(key, value): &(String, Value)| {
        option_keys.contains(key)
            && !(key == "chart" && value.is_string() && stage_keys.contains(key))
    };
    let (options, given): (Map<String, Value>, Map<String, Value>) =
        entry.clone().into_iter().partition(is_option);
    let unknown = |key: &str, known: &[String]| {
        Error::usage(format!("unknown parameter `{key}`"))
            .fix(words::suggest(key, known))
            .about(key)
    };
    let options: StepOptions = config::parse(options.into()).map_err(|error| {
        let misspelt = given
            .keys()
            .find(|key| words::suggest(key, ["name", "stage"]).starts_with("did"));
        misspelt.map_or(error, |key| unknown(key, option_keys))
    })?;
    let kind =
        StageKind::named(setting.stages, &options.stage).map_err(|error| error.about("stage"))?;

    let mut parameters = Map::new();
    for (key, value) in given {
        match (
            key.strip_suffix("_file")
                .filter(|name| stage_keys.iter().any(|known| known == name)),
            value.as_str(),
        ) {
            _ if stage_keys.contains(&key) => _ = parameters.insert(key, value),
            (Some(name), Some(path)) if !entry.contains_key(name) && is_inside(path) => {
                let file = Document::read(setting.root, path).map_err(|error| error.about(&key))?;
                parameters.insert(name.into(), file.text.as_str().into());
                place.files.push((name.into(), file));
            }
            (Some(name), _) => {
                return Err(Error::usage(format!("`{key}` cannot be used so"))
                    .fix(format!(
                        "give either `{name}`, or `{key}` with a path inside the project"
                    ))
                    .about(key));
            }
            (None, _) => return Err(unknown(&key, &[stage_keys, option_keys.clone()].concat())),
        }
    }
    Ok((options, kind, parameters.into()))
}
