//! A stage on Python's frames.

use std::collections::BTreeMap;
use std::sync::Arc;

use marketkit::{CallOptions, STAGES};
use marketkit_core::prelude::*;
use marketkit_core::{StageKind, config};
use marketkit_runner::{configure_call, secret_from};
use marketkit_scaffold::Reading;
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::arrow::Table;
use crate::frames::{Frames, Given, table, timezone_of};
use crate::work::{Listener, perform};

/// The options that say how to read a frame.
const READING: [&str; 3] = ["date_order", "decimal_mark", "max_reject_share"];

/// The arguments that every stage takes beside its own.
#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    map: BTreeMap<String, Option<String>>,
    timezone: Option<String>,
    currency: Option<String>,
    as_of: Option<String>,
    #[serde(flatten)]
    parameters: Map<String, Value>,
}

#[derive(IntoPyObject)]
pub(crate) struct Called {
    table: Table,
    tables: BTreeMap<String, Table>,
    /// As JSON.
    findings: String,
    model: Option<String>,
    notes: Vec<String>,
}

/// Runs the stage `name`. Its `arguments` and `model` are JSON.
#[pyfunction]
pub(crate) fn call(
    py: Python,
    name: String,
    arguments: String,
    frames: Vec<Given>,
    model: Option<String>,
    secret: Option<Vec<u8>>,
) -> PyResult<Called> {
    let frames = Frames::take(frames)?;
    perform(py, &name.clone(), move |listener| {
        let mut options: Options = config::parse(serde_json::from_str(&arguments)?)?;
        if model.is_none() && options.parameters.get("freeze") == Some(&true.into()) {
            return Err(Error::usage("`freeze` keeps a model, and none was given")
                .fix("add `model=`, with the `.model` of an earlier result")
                .about("freeze"));
        }
        let mut frames = frames.read()?;
        let settled = CallOptions {
            timezone: timezone_of(options.timezone.as_deref(), &frames)?,
            currency: options.currency.take(),
            as_of: options.as_of.as_deref().map(day).transpose()?,
            model: model.as_deref().map(serde_json::from_str).transpose()?,
            secret: secret
                .map(|bytes| secret_from(&bytes).ok_or_else(not_a_key))
                .transpose()?,
        };
        let kind = StageKind::named(STAGES, &name)?;
        let parameters = prepare(&kind, options, &mut frames, settled.timezone, listener)?;
        let frames = frames.iter().map(|(name, rows)| (name.as_str(), rows));
        let called = marketkit::call(&name, parameters, frames, &settled)?;
        called
            .findings
            .warnings
            .iter()
            .for_each(|text| listener.warn(text));
        let side = |(name, rows)| Ok((name, table(rows, false)?));
        Ok(Called {
            table: table(called.table, false)?,
            tables: called.tables.into_iter().map(side).collect::<Result<_>>()?,
            findings: serde_json::to_string(&called.findings)?,
            model: called
                .model
                .as_ref()
                .map(serde_json::to_string)
                .transpose()?,
            notes: listener.notes(),
        })
    })
}

/// Gives `frames` the fields that the stage reads, and returns its parameters.
fn prepare(
    kind: &StageKind,
    Options {
        map,
        mut parameters,
        ..
    }: Options,
    frames: &mut [(String, DataFrame)],
    timezone: Tz,
    listener: &Listener,
) -> Result<Value> {
    let settings = READING
        .iter()
        .filter_map(|key| parameters.shift_remove_entry(*key));
    let settings: Map<String, Value> = settings.collect();
    name_frames(kind, &mut parameters, frames);
    let has_frame = |table: &str| frames.iter().any(|(name, _)| name == table);
    let step = configure_call(kind, parameters.clone().into(), has_frame)?;
    if step.properties().disclosure.is_some() {
        listener.warn("A stage keeps no privacy budget: each call draws new noise, and spends its epsilon again. Publish one result, or use the template `private-report`, whose project keeps a ledger.");
    }
    let inputs = step.inputs()?;
    let mut mapped = by_table(
        map,
        &Vec::from_iter(inputs.iter().map(|own| own.table.as_str())),
    )?;
    for input in &inputs {
        let Some((name, rows)) = frames.iter_mut().find(|(name, _)| *name == input.table) else {
            let cause = format!(
                "there is no frame for the table {}",
                words::quoted(&input.table)
            );
            let fix = format!(
                "give a frame in its place, or add `tables={{{:?}: FRAME}}`; `marketkit.read` makes one from a file",
                input.table
            );
            return Err(Error::usage(cause).fix(fix).about(input.parameter));
        };
        let reading = Reading {
            source: name.clone(),
            mapped: mapped.remove(name).unwrap_or_default(),
            settings: settings.clone(),
            timezone,
            now: marketkit::cli::now()?,
            observer: Arc::new(listener.observer()),
        };
        *rows = reading.frame(std::mem::take(rows), &input.fields)?;
    }
    Ok(parameters.into())
}

/// A frame that was given as a parameter is that parameter's table.
fn name_frames(
    kind: &StageKind,
    parameters: &mut Map<String, Value>,
    frames: &[(String, DataFrame)],
) {
    let schema = kind.json_schema();
    for (name, _) in frames {
        let value = match &schema["properties"][name] {
            Value::Null => continue,
            own if own["type"] == "array" => vec![name.as_str()].into(),
            _ => name.as_str().into(),
        };
        parameters.entry(name).or_insert(value);
    }
}

/// For each of `tables`, its fields with their columns. A key is `TABLE.FIELD`, or a field of the
/// first table.
pub(crate) fn by_table(
    map: BTreeMap<String, Option<String>>,
    tables: &[&str],
) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
    let mut mapped = BTreeMap::<String, BTreeMap<_, _>>::new();
    for (key, column) in map {
        let named = key
            .split_once('.')
            .or(tables.first().map(|first| (*first, key.as_str())));
        let Some((table, field)) = named.filter(|(table, _)| tables.contains(table)) else {
            let cause = format!(
                "`map` has {}, which is of no table that was given",
                words::quoted(&key)
            );
            return Err(Error::usage(cause)
                .fix("write each key as FIELD, or as TABLE.FIELD")
                .about("map"));
        };
        mapped
            .entry(table.into())
            .or_default()
            .insert(field.into(), column.unwrap_or_default());
    }
    Ok(mapped)
}

fn day(text: &str) -> Result<marketkit_core::chrono::NaiveDate> {
    calendar::parse_day(text).ok_or_else(|| {
        Error::usage(format!(
            "`as_of` is {}, which is not a day",
            words::quoted(text)
        ))
        .fix("give a date, or write it as \"2025-03-31\"")
        .about("as_of")
    })
}

fn not_a_key() -> Error {
    Error::usage("`secret` is not a key")
        .fix("give the bytes of a project's keys/secret.key, or `os.urandom(48)`")
        .about("secret")
}
