//! Any stage by its name, on frames in memory.

use std::collections::BTreeMap;

use marketkit_core::calendar::Interval;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::privacy::Secret;
use marketkit_core::{Model, StageKind, StageStep};
use serde_json::Value;

/// What a call takes in place of a project.
#[derive(Clone, Debug, Default)]
pub struct CallOptions {
    /// The zone of days, and of times that have none. The default is UTC.
    pub timezone: Tz,
    /// That of all amounts, for the findings.
    pub currency: Option<String>,
    /// For a stage that counts from a day, the last day that it sees. Unset, it is the last day in
    /// the data.
    pub as_of: Option<NaiveDate>,
    /// What an earlier call fitted, for `freeze` and for keeping clusters' names.
    pub model: Option<Model>,
    /// A company's key, for the stages of the clean room.
    pub secret: Option<Secret>,
}

/// What a call gives.
#[derive(Clone, Debug)]
pub struct CallResult {
    /// The stage's own table.
    pub table: DataFrame,
    /// Its side tables, by the parameters that would name them in a job.
    pub tables: BTreeMap<String, DataFrame>,
    /// What it fitted, or else the model that it was given.
    pub model: Option<Model>,
    /// What a report would say.
    pub findings: Findings,
}

/// Runs the one of `stages` that has this `name`, with `parameters` as in a job file. Each of
/// `frames` comes with the parameter that it is for, such as `input`, or with the name by which the
/// parameters know it, as in a query.
pub fn call<'a>(
    stages: &[StageKind],
    name: &str,
    parameters: Value,
    frames: impl IntoIterator<Item = (&'a str, impl IntoFrame)>,
    options: &CallOptions,
) -> Result<CallResult> {
    let frames: Tables<LazyFrame> = frames
        .into_iter()
        .map(|(name, rows)| (name.into(), rows.into_plan()))
        .collect();
    let kind = StageKind::named(stages, name)?;
    let stage = configure_call(&kind, parameters, |table| frames.0.contains_key(table))?;
    let inputs = stage.inputs()?;
    let mut tables = read(&inputs, &frames)?;

    let mut context = Context::new(options.timezone);
    context.currency = options.currency.clone();
    context.model = options.model.clone();
    context.secret = options.secret.clone();
    if stage.properties().depends_on_time {
        let day = cut_at(options.as_of, &inputs, &mut tables, options.timezone)?;
        context.interval = day.map(|day| Interval::of_day(day, options.timezone));
    } else if options.as_of.is_some() {
        return Err(Error::usage(format!("the stage `{name}` has no as-of day"))
            .fix("filter the frames by date instead"));
    }

    let outcome = stage.run(tables, &context)?;
    let outputs = outcome.tables.try_map(frame::collect)?;
    Ok(CallResult {
        table: outputs.main,
        tables: outputs
            .side
            .into_iter()
            .map(|(parameter, rows)| (parameter.into(), rows))
            .collect(),
        model: outcome.model.or(context.model),
        findings: outcome.findings,
    })
}

/// The step that [`call`] runs, where it `has_frame`s of some names.
pub fn configure_call(
    kind: &StageKind,
    mut parameters: Value,
    has_frame: impl Fn(&str) -> bool,
) -> Result<StageStep> {
    let not_a_table = || {
        Error::usage("the parameters are not a table").fix("give names with their values, or `{}`")
    };
    let given = parameters.as_object_mut().ok_or_else(not_a_table)?;
    for table in (kind.tables.iter()).filter(|own| own.is_output || has_frame(own.name)) {
        given.entry(table.name).or_insert(table.name.into());
    }
    kind.configure(parameters)
}

/// The frames, which must be just those that the stage reads, with the fields that it needs.
fn read(inputs: &[Input], frames: &Tables<LazyFrame>) -> Result<Tables<LazyFrame>> {
    for input in inputs {
        let rows = frames
            .get(&input.table)
            .map_err(|error| error.fix("add it to the frames").about(input.parameter))?;
        let checked = require_fields(&frame::schema_of(&rows)?, &input.fields);
        checked.map_err(|error| error.within(format!("in `{}`", input.table)))?;
    }
    match frames
        .0
        .keys()
        .find(|name| inputs.iter().all(|input| input.table != **name))
    {
        Some(name) => Err(Error::usage(format!("the stage reads no table `{name}`"))
            .fix("name each frame after its parameter, as `marketkit stages` lists them")),
        None => Ok(frames.clone()),
    }
}

/// Hides the rows after the as-of day, by each table's first field of times, and returns that day.
fn cut_at(
    as_of: Option<NaiveDate>,
    inputs: &[Input],
    tables: &mut Tables<LazyFrame>,
    timezone: Tz,
) -> Result<Option<NaiveDate>> {
    let mut last_day = None;
    for input in inputs {
        let rows = tables.get(&input.table)?;
        let schema = frame::schema_of(&rows)?;
        let mut times = input
            .fields
            .iter()
            .filter(|field| field.kind == Some(FieldType::Timestamp));
        let Some((name, dtype)) =
            times.find_map(|field| Some((&field.name, schema.get(&field.name)?)))
        else {
            continue;
        };
        let time = calendar::to_timestamp(frame::named(name), dtype, timezone);
        if let Some(day) = as_of {
            let is_seen =
                calendar::is_before(time, calendar::end_of_day(day, timezone)).fill_null(lit(true));
            tables.0.insert(input.table.clone(), rows.filter(is_seen));
        } else {
            let last = frame::collect(rows.select([time.to_physical().max()]))?.columns()[0]
                .i64()?
                .get(0);
            last_day = last_day.max(last.map(|last| calendar::day_of(last, timezone)));
        }
    }
    Ok(as_of.or(last_day))
}
