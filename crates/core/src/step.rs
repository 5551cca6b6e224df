//! The one kind of step: any stage, with the names of the tables that it reads and writes.

use std::collections::BTreeMap;

use polars::prelude::{DataFrame, LazyFrame, Schema};
use serde_json::{Map, Value, json};

use crate::change::Change;
use crate::lineage::Lineage;
use crate::order::SortColumn;
use crate::pass::End;
use crate::privacy::Passage;
use crate::{
    Context, Error, Input, Need, Outcome, Outputs, Pass, Properties, Result, Revision, Schemas,
    Scope, Section, Stage, StageConfig, TableParameter, Tables, config, words,
};

/// An entry in the list of stages.
#[derive(Clone, Copy)]
pub struct StageKind {
    /// [`StageConfig::NAME`].
    pub name: &'static str,
    /// [`StageConfig::REVISION`].
    pub revision: u32,
    /// [`StageConfig::EXAMPLE`].
    pub example: &'static str,
    /// [`StageConfig::TABLES`].
    pub tables: &'static [TableParameter],
    /// [`StageConfig::QUERY`].
    pub query: Option<&'static str>,
    own_schema: fn() -> Value,
    parse: fn(Value) -> Result<Box<dyn Stage>>,
}

impl StageKind {
    /// The entry for the stage `S`.
    pub const fn of<S: StageConfig>() -> Self {
        Self {
            name: S::NAME,
            revision: S::REVISION,
            example: S::EXAMPLE,
            tables: S::TABLES,
            query: S::QUERY,
            own_schema: || schemars::schema_for!(S).to_value(),
            parse: |parameters| Ok(Box::new(config::parse::<S>(parameters)?)),
        }
    }

    /// The one of `stages` that has this `name`.
    pub fn named(stages: &[Self], name: &str) -> Result<Self> {
        stages
            .iter()
            .find(|kind| kind.name == name)
            .copied()
            .ok_or_else(|| {
                let known = stages.iter().map(|kind| kind.name);
                Error::usage(format!("there is no stage `{name}`")).fix(words::suggest(name, known))
            })
    }

    /// Describes its parameters: the tables that it reads, its own, and then the tables that it
    /// writes.
    pub fn json_schema(&self) -> Value {
        let mut schema = (self.own_schema)();
        let describe = |table: &TableParameter| {
            (
                table.name.to_owned(),
                json!({ "description": table.description, "type": "string" }),
            )
        };
        let (outputs, inputs): (Vec<&TableParameter>, Vec<_>) =
            self.tables.iter().partition(|own| own.is_output);
        let needed = self
            .tables
            .iter()
            .filter(|own| own.is_required)
            .map(|own| json!(own.name));
        schema["required"] = needed
            .chain(schema["required"].as_array().cloned().unwrap_or_default())
            .collect();
        let mut properties: Map<String, Value> = inputs.into_iter().map(describe).collect();
        properties.extend(
            schema["properties"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        properties.extend(outputs.into_iter().map(describe));
        schema["properties"] = properties.into();
        schema
    }

    /// The step that a job file's `parameters` describe.
    pub fn configure(&self, mut parameters: Value) -> Result<StageStep> {
        let mut given = Map::new();
        for table in self.tables {
            let name = parameters
                .as_object_mut()
                .and_then(|all| all.shift_remove(table.name));
            given.extend(
                name.filter(|name| !name.is_null())
                    .map(|name| (table.name.to_owned(), name)),
            );
        }
        let stage = (self.parse)(parameters)?;
        let names: BTreeMap<String, String> = config::parse(given.into())?;
        match self
            .tables
            .iter()
            .find(|own| own.is_required && !names.contains_key(own.name))
        {
            Some(missing) => Err(config::missing(missing.name)),
            None => Ok(StageStep {
                stage,
                parameters: self.tables,
                names,
            }),
        }
    }
}

/// A stage whose [table parameters](StageConfig::TABLES) have values. Outside it tables go by those
/// names, and inside by their parameters. Its methods are those of [`Stage`].
pub struct StageStep {
    stage: Box<dyn Stage>,
    parameters: &'static [TableParameter],
    /// By parameter.
    names: BTreeMap<String, String>,
}

impl StageStep {
    /// [`Stage::inputs`].
    pub fn inputs(&self) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for input in self.stage.inputs()? {
            let is_shadowed = self.outer_name(&input.table).as_ref() != Some(&input.table);
            if input.table != input.parameter && is_shadowed {
                return Err(Error::usage(format!(
                    "the table `{}` has the name of a parameter",
                    input.table
                ))
                .fix("give the table another name")
                .about(input.parameter));
            }
            inputs.extend(
                self.outer_name(&input.table)
                    .map(|table| Input { table, ..input }),
            );
        }
        Ok(inputs)
    }

    /// The tables that it writes besides its own, each as (parameter, name), in the order of its
    /// [`Outputs`].
    pub fn side_tables(&self) -> Vec<(&'static str, String)> {
        let outputs = self.parameters.iter().filter(|own| own.is_output);
        outputs
            .filter_map(|own| Some((own.name, self.names.get(own.name)?.clone())))
            .collect()
    }

    /// [`Stage::schemas`].
    pub fn schemas(&self, inputs: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        self.named(
            self.stage
                .schemas(&self.inner(inputs), &self.context(context))?,
        )
    }

    /// [`Stage::lineage`], given a schema for its own table and for each side table.
    pub fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        schemas: Vec<Schema>,
        context: &Context,
    ) -> Result<Vec<Lineage>> {
        let mut schemas = schemas.into_iter();
        let main = schemas.next().unwrap_or_default();
        let side = self
            .side_tables()
            .into_iter()
            .map(|(parameter, _)| parameter)
            .zip(schemas)
            .collect();
        let traced = self.stage.lineage(
            &self.inner(inputs),
            Outputs { main, side },
            &self.context(context),
        )?;
        Ok(self.named(traced)?.into_vec())
    }

    /// [`Stage::properties`].
    pub fn properties(&self) -> Properties {
        let mut properties = self.stage.properties();
        if let Some(rules) = &mut properties.consent {
            for tables in [&mut rules.records, &mut rules.lists] {
                *tables = tables
                    .iter()
                    .filter_map(|table| self.outer_name(table))
                    .collect();
            }
        }
        properties
    }

    /// How protected rows may pass through it on their way to a private step that bounds each
    /// `person`.
    pub fn passage(&self, person: &str) -> Option<Passage> {
        match self.stage.properties().passage {
            Some(Passage::Joins(column)) if column != person => None,
            None if self.scope() == Scope::key(person) => Some(Passage::Computes),
            declared => declared,
        }
    }

    /// [`Stage::passes`].
    pub fn passes(&self) -> Vec<Pass<'_>> {
        let outer = |tables: Vec<(String, u32)>| {
            tables
                .into_iter()
                .filter_map(|(table, bytes)| Some((self.outer_name(&table)?, bytes)))
                .collect()
        };
        let mut passes = Vec::new();
        for pass in self.stage.passes() {
            let work = move |tables: &Tables<LazyFrame>, context: &Context| {
                (pass.work)(&self.inner(tables), &self.context(context))
            };
            let until = pass.until.map(|(column, end)| {
                let end: End = Box::new(move |context| end(&self.context(context)));
                (column, end)
            });
            passes.push(Pass {
                until,
                split: outer(pass.split),
                whole: outer(pass.whole),
                looks_up: pass.looks_up.and_then(|table| self.outer_name(&table)),
                work: Box::new(work),
                ..pass
            });
        }
        passes
    }

    /// [`Stage::scope`].
    pub fn scope(&self) -> Scope {
        self.stage.scope()
    }

    /// [`Stage::foresee`].
    pub fn foresee(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
        room: u64,
    ) -> Result<Option<Need>> {
        (self.stage).foresee(&self.inner(inputs), &self.context(context), room)
    }

    /// [`Stage::possible_key`].
    pub fn possible_key(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Option<String>> {
        (self.stage).possible_key(&self.inner(inputs), &self.context(context))
    }

    /// [`Stage::sorted_by`].
    pub fn sorted_by(
        &self,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Option<Vec<SortColumn>>> {
        (self.stage).sorted_by(&self.inner(inputs), &self.context(context))
    }

    /// [`Stage::run`], on `tables` that include those of its passes.
    pub fn finish(&self, tables: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let outcome = self
            .stage
            .run(&self.inner(tables), &self.context(context))?;
        Ok(Outcome {
            tables: self.named(outcome.tables)?,
            ..outcome
        })
    }

    /// Its passes and then [`Stage::run`], each on all rows at once.
    pub fn run(&self, inputs: Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        self.finish(&Pass::run_all(&self.passes(), inputs, context)?, context)
    }

    /// [`Stage::revise`].
    pub fn revise(
        &self,
        inputs: &Tables<LazyFrame>,
        changes: &Tables<Change>,
        memo: &str,
        context: &Context,
    ) -> Result<Option<Revision>> {
        let (inputs, changes) = (self.inner(inputs), self.inner(changes));
        (self.stage).revise(&inputs, &changes, memo, &self.context(context))
    }

    /// [`Stage::explain`].
    pub fn explain(
        &self,
        column: &str,
        rows: &DataFrame,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Vec<Section>> {
        self.stage
            .explain(column, rows, &self.inner(inputs), &self.context(context))
    }

    fn is_input_parameter(&self, name: &str) -> bool {
        self.parameters
            .iter()
            .any(|own| own.name == name && !own.is_output)
    }

    /// `None` for an optional table that is not named.
    fn outer_name(&self, inner: &str) -> Option<String> {
        if self.is_input_parameter(inner) {
            self.names.get(inner).cloned()
        } else {
            Some(inner.into())
        }
    }

    fn inner<T: Clone>(&self, outer: &Tables<T>) -> Tables<T> {
        let mut inner = outer.clone();
        for parameter in self.parameters.iter().filter(|own| !own.is_output) {
            match self
                .names
                .get(parameter.name)
                .and_then(|table| outer.optional(table))
            {
                Some(table) => inner.0.insert(parameter.name.into(), table),
                None => inner.0.remove(parameter.name),
            };
        }
        inner
    }

    fn context(&self, context: &Context) -> Context {
        Context {
            table_names: self.names.clone(),
            ..context.clone()
        }
    }

    /// With only the side tables that have a name.
    fn named<T>(&self, Outputs { main, mut side }: Outputs<T>) -> Result<Outputs<T>> {
        let mut named = Outputs::only(main);
        for (parameter, _) in self.side_tables() {
            let place = side.iter().position(|(own, _)| *own == parameter);
            let place = place.ok_or_else(|| {
                Error::failed(format!("the stage gave no table for `{parameter}`"))
            })?;
            named.side.push(side.swap_remove(place));
        }
        Ok(named)
    }
}
