//! Following columns through a job without reading a row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use marketkit_core::polars::prelude::Schema;
use marketkit_core::{
    Context, Error, Field, Result, Schemas, TableRef, Version, frame, require_fields, words,
};
use marketkit_store::history_frame;

use crate::order;
use crate::step::Step;

/// The schema of each table that the `chosen` steps write. `outside` gives those of all other
/// tables. An error comes with the index of the step at fault.
pub fn declared_schemas(
    steps: &[Arc<Step>],
    chosen: &BTreeSet<usize>,
    context: &Context,
    outside: impl Fn(&str) -> Result<Schema>,
) -> Result<BTreeMap<String, Schema>, (usize, Error)> {
    let mut declared = BTreeMap::new();
    for index in order::of_steps(steps) {
        if chosen.contains(&index) {
            declare(&steps[index], context, &outside, &mut declared)
                .map_err(|error| (index, error))?;
        }
    }
    Ok(declared)
}

fn declare(
    step: &Step,
    context: &Context,
    outside: &impl Fn(&str) -> Result<Schema>,
    declared: &mut BTreeMap<String, Schema>,
) -> Result<()> {
    let input = |table: &str| match TableRef::parse(table) {
        TableRef {
            version: Version::History,
            ..
        } => Ok(history_frame(&[], context.timezone)?
            .schema()
            .as_ref()
            .clone()),
        TableRef { name, .. } => declared
            .get(&name)
            .cloned()
            .map_or_else(|| outside(&name), Ok),
    };
    if let Some(when) = &step.when {
        outputs(when, context, &input).map_err(|error| {
            step.locate(Error {
                parameter: vec!["when".into()],
                position: None,
                ..error
            })
        })?;
    }
    let outputs = outputs(step, context, &input).map_err(|error| step.locate(error))?;
    for (table, schema) in step.tables.iter().zip(outputs) {
        let names = |schema: &Schema| {
            schema
                .iter_names()
                .map(|name| name.to_lowercase())
                .collect::<BTreeSet<_>>()
        };
        if let Some(earlier) = declared
            .get(table)
            .filter(|earlier| names(earlier) != names(&schema))
        {
            let error = Error::usage(format!(
                "this step writes {}, but `{table}` has {}",
                words::list(schema.iter_names()),
                words::list(earlier.iter_names())
            ));
            return Err(step.locate(
                error
                    .fix("give all writers of a table the same columns")
                    .about("into"),
            ));
        }
        declared.entry(table.clone()).or_insert(schema);
    }
    Ok(())
}

fn outputs(
    step: &Step,
    context: &Context,
    schema_of: &impl Fn(&str) -> Result<Schema>,
) -> Result<Vec<Schema>> {
    let mut context = context.clone();
    context.variables.extend(step.constants.clone());
    let stage = step.stage(&context.variables)?;
    let mut inputs = Schemas::from_iter([]);
    for input in stage.inputs()? {
        let schema = schema_of(&input.table)?;
        let in_table = |error: Error| {
            if error.parameter.is_empty() {
                error.about(input.parameter)
            } else {
                error
            }
            .within(format!("in `{}`", input.table))
        };
        require_fields(&schema, &input.fields).map_err(in_table)?;
        inputs.0.insert(input.table, schema);
    }
    let outputs = stage.schemas(&inputs, &context)?;
    let keys = step
        .options
        .write_key
        .iter()
        .map(|name| Field::any(name).named_by("write_key"));
    let fields: Vec<Field> = keys
        .chain(
            step.options
                .sets
                .iter()
                .map(|name| Field::any(name).named_by("sets")),
        )
        .collect();
    require_fields(&outputs.main, &fields).map_err(|error| error.within("in the step's result"))?;
    for (index, chart) in step.charts.iter().enumerate() {
        chart
            .check(&outputs.main)
            .map_err(|error| step.in_chart(index, error))?;
    }
    if let Some(name) = frame::HIDDEN_COLUMNS
        .iter()
        .find(|name| outputs.main.contains(name))
    {
        return Err(
            Error::usage(format!("the column name `{name}` is marketkit's own"))
                .fix("give the column another name")
                .about("name"),
        );
    }
    Ok(outputs.into_vec())
}
