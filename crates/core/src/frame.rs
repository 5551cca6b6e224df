//! Small things that every stage does with frames.

use parking_lot::Mutex;
use polars::prelude::*;

use crate::{Cancellation, Error, Result, calendar, money, words};

/// The load that a source's row came from.
pub const FILE_COLUMN: &str = "_file";
/// Its line in that file.
pub const LINE_COLUMN: &str = "_line";
/// What a reject is worth, where that could be read.
pub const AMOUNT_COLUMN: &str = "_amount";
/// The start of the interval whose run wrote the row.
pub const INTERVAL_COLUMN: &str = "_interval";
/// Why a source's row, such as a cancelled order, does not count.
pub const ASIDE_COLUMN: &str = "_aside";
/// Stored with rows for the engine's own use. Steps and queries do not see them.
pub const HIDDEN_COLUMNS: [&str; 5] = [
    ASIDE_COLUMN,
    FILE_COLUMN,
    LINE_COLUMN,
    AMOUNT_COLUMN,
    INTERVAL_COLUMN,
];

/// Runs a plan in batches, so that memory follows the size of the result and not of the input.
pub fn collect(plan: LazyFrame) -> Result<DataFrame> {
    Cancellation::current().check()?;
    Ok(plan.collect_with_engine(Engine::Streaming)?.unwrap_single())
}

/// The result of `plan`, unless it has more than `max_rows` rows.
pub fn at_most(plan: LazyFrame, max_rows: u64) -> Result<Option<DataFrame>> {
    let rows = collect(plan.limit(max_rows.min(u64::from(IdxSize::MAX / 2)) as IdxSize + 1))?;
    Ok(Some(rows).filter(|rows| rows.height() as u64 <= max_rows))
}

/// The same rows, from a plan that fails at its next batch once this thread's work is
/// [cancelled](Cancellation).
pub fn cancellable(plan: LazyFrame) -> LazyFrame {
    let cancellation = Cancellation::current();
    if !cancellation.is_possible() {
        return plan;
    }
    let check = move |batch| {
        cancellation
            .check()
            .map(|()| batch)
            .map_err(|error| polars_err!(ComputeError: "{error}"))
    };
    plan.map(
        check,
        OptFlags::default() | OptFlags::STREAMING,
        None,
        Some("cancellable"),
    )
}

/// `plan` with each batch changed by `change`, which gives the columns of `schema`, or else keeps
/// them. It sees every row and column, whatever is later taken of the result.
pub fn map_batches(
    plan: LazyFrame,
    schema: Option<SchemaRef>,
    change: impl Fn(DataFrame) -> Result<DataFrame> + Send + Sync + 'static,
) -> LazyFrame {
    let change = move |batch| change(batch).map_err(|error| polars_err!(ComputeError: "{error}"));
    let schema = schema.map(|schema| Arc::new(move |_: &Schema| Ok(schema.clone())) as _);
    plan.map(change, OptFlags::STREAMING, schema, None)
}

/// Gives each batch of a plan's result to `take`, one at a time, and returns the state that it
/// leaves.
pub fn fold_batches<S: Send + 'static>(
    plan: LazyFrame,
    in_order: bool,
    state: S,
    take: impl Fn(&mut S, DataFrame) -> Result<()> + Send + Sync + 'static,
) -> Result<S> {
    let shared = Arc::new(Mutex::new(Ok(state)));
    let (own, cancellation) = (Arc::clone(&shared), Cancellation::current());
    // The error is kept here, since Polars would wrap it.
    let callback = PlanCallback::new(move |batch: DataFrame| {
        let mut state = own.lock();
        if let Ok(Err(error)) = state
            .as_mut()
            .map(|state| cancellation.check().and_then(|()| take(state, batch)))
        {
            *state = Err(error);
        }
        Ok(state.is_err())
    });
    plan.sink_batches(callback, in_order, None)?
        .collect_with_engine(Engine::Streaming)?;
    let taken = Err(Error::failed("a batch came after the last"));
    std::mem::replace(&mut shared.lock(), taken)
}

/// The rows of a plan's result, without holding them.
pub fn count(plan: LazyFrame) -> Result<u64> {
    Ok(collect(plan.select([len()]))?.columns()[0]
        .get(0)?
        .extract()
        .unwrap_or(0))
}

/// Whether the column of the same name has one of `values`. Null equals null.
pub fn is_among(values: &Column) -> Result<Expr> {
    let distinct = values.as_materialized_series().unique()?;
    Ok(named(values.name()).is_in(lit(distinct).implode(false), true))
}

/// The rows of `plan` whose column of the same name has one of `values`. A scan then decodes the
/// other columns only for those, and skips row groups by their range, which is most of them where
/// ids grow with time.
pub fn with_values_of(mut plan: LazyFrame, values: &Column) -> Result<LazyFrame> {
    if !values.has_nulls() && !values.is_empty() && values.dtype().is_string() {
        let (least, most) = (lit(values.min_reduce()?), lit(values.max_reduce()?));
        plan = plan.filter(named(values.name()).is_between(least, most, ClosedInterval::Both));
    }
    Ok(plan.filter(is_among(values)?))
}

/// A column by its exact name. Polars' own `col` reads `*` and `^…$` as patterns.
pub fn named(name: &str) -> Expr {
    Expr::Column(name.into())
}

/// The column `name` as text, or nulls if `schema` has none.
pub fn text_or_null(schema: &Schema, name: &str) -> Expr {
    if schema.contains(name) {
        named(name)
    } else {
        lit(NULL)
    }
    .cast(DataType::String)
}

/// The sum of `values`, which is null where all are. Polars' own is then 0.
pub fn sum_or_null(values: Expr) -> Expr {
    when(values.clone().count().gt(lit(0)))
        .then(values.sum())
        .otherwise(lit(NULL))
}

/// The columns of a plan's result, without running it.
pub fn schema_of(plan: &LazyFrame) -> Result<Schema> {
    Ok(plan.clone().collect_schema()?.as_ref().clone())
}

/// The columns of a frame.
pub fn columns_of(rows: &DataFrame) -> Schema {
    rows.schema().as_ref().clone()
}

/// From names and types.
pub fn schema<'a>(columns: impl IntoIterator<Item = (&'a str, DataType)>) -> Schema {
    columns
        .into_iter()
        .map(|(name, dtype)| Field::new(name.into(), dtype))
        .collect()
}

/// A column of `values` that is text even when there are none.
pub fn text_column<T: AsRef<str>>(name: &str, values: impl IntoIterator<Item = T>) -> Column {
    let mut texts = StringChunkedBuilder::new(name.into(), 0);
    values
        .into_iter()
        .for_each(|value| texts.append_value(value));
    texts.finish().into_column()
}

/// A column of floats, with `None` as null.
pub fn float_column(
    name: &str,
    values: impl IntoIterator<Item = impl Into<Option<f64>>>,
) -> Column {
    values
        .into_iter()
        .map(Into::into)
        .collect::<Float64Chunked>()
        .with_name(name.into())
        .into_column()
}

/// A column of 64-bit integers, with `None` as null.
pub fn integer_column(
    name: &str,
    values: impl IntoIterator<Item = impl Into<Option<i64>>>,
) -> Column {
    values
        .into_iter()
        .map(Into::into)
        .collect::<Int64Chunked>()
        .with_name(name.into())
        .into_column()
}

/// A column of text, with `None` as null.
pub fn optional_text_column<T: AsRef<str>>(
    name: &str,
    values: impl IntoIterator<Item = Option<T>>,
) -> Column {
    let mut texts = StringChunkedBuilder::new(name.into(), 0);
    values
        .into_iter()
        .for_each(|value| texts.append_option(value));
    texts.finish().into_column()
}

/// A column of true and false, with `None` as null.
pub fn flag_column(
    name: &str,
    values: impl IntoIterator<Item = impl Into<Option<bool>>>,
) -> Column {
    values
        .into_iter()
        .map(Into::into)
        .collect::<BooleanChunked>()
        .with_name(name.into())
        .into_column()
}

/// A table of `name` and `value`.
pub fn named_values<'a>(rows: impl IntoIterator<Item = (&'a str, f64)>) -> Result<DataFrame> {
    let (names, values): (Vec<&str>, Vec<f64>) = rows.into_iter().unzip();
    Ok(DataFrame::new_infer_height(vec![
        text_column("name", names),
        float_column("value", values),
    ])?)
}

/// A column of dates from their [numbers](calendar::day_number).
pub fn day_column(name: &str, days: impl IntoIterator<Item = impl Into<Option<i32>>>) -> Column {
    days.into_iter()
        .map(Into::into)
        .collect::<Int32Chunked>()
        .with_name(name.into())
        .into_date()
        .into_column()
}

/// The [number](calendar::day_number) of each value's local day, in a column of dates or times.
pub fn days(rows: &DataFrame, name: &str) -> Result<Vec<Option<i32>>> {
    let column = rows.column(name)?;
    let days = if column.dtype().is_date() {
        column.clone()
    } else {
        rows.select([name])?
            .lazy()
            .select([named(name).dt().date()])
            .collect()?
            .column(name)?
            .clone()
    };
    Ok(days.date()?.physical().iter().collect())
}

/// The values of any numeric column. One that is not finite is null.
pub fn floats(rows: &DataFrame, name: &str) -> Result<Vec<Option<f64>>> {
    Ok(rows
        .column(name)?
        .cast(&DataType::Float64)?
        .f64()?
        .iter()
        .map(|value| value.filter(|value| value.is_finite()))
        .collect())
}

/// The values of a column of text.
pub fn texts<'a>(rows: &'a DataFrame, name: &str) -> Result<Vec<Option<&'a str>>> {
    Ok(rows.column(name)?.str()?.iter().collect())
}

/// The instants of a timestamp column.
pub fn instants<'a>(rows: &'a DataFrame, name: &str) -> Result<&'a Int64Chunked> {
    Ok(rows.column(name)?.datetime()?.physical())
}

/// A value in full, as text. `None` is null.
pub fn text(value: &AnyValue) -> Option<String> {
    Some(match value {
        AnyValue::Null => return None,
        AnyValue::Decimal(value, _, scale) => money::decimal_text(*value, *scale),
        AnyValue::Float64(value) => format!("{value:?}"),
        AnyValue::Int64(value) => value.to_string(),
        AnyValue::List(items) => {
            let items = items.rechunk();
            let texts = items
                .iter()
                .map(|item| text(&item).unwrap_or("NULL".into()));
            format!("[{}]", texts.collect::<Vec<_>>().join(", "))
        }
        AnyValue::Datetime(instant, TimeUnit::Microseconds, Some(zone)) => {
            calendar::format_time(*instant, zone.parse().ok()?)
        }
        AnyValue::DatetimeOwned(instant, unit, zone) => {
            text(&AnyValue::Datetime(*instant, *unit, zone.as_deref()))?
        }
        other => other
            .get_str()
            .map_or_else(|| other.to_string(), str::to_owned),
    })
}

/// A value of the column `name` as a report shows it: grouped, and rounded if it is not exact.
pub fn for_people(name: &str, value: &AnyValue) -> String {
    const LONGEST: usize = 200;
    match (value, text(value)) {
        (_, None) => "–".into(),
        (AnyValue::Float64(share), _)
            if ["share", "_rate", "_chance"]
                .iter()
                .any(|end| name.ends_with(end)) =>
        {
            words::percent(*share)
        }
        (AnyValue::Float64(number), _) => words::thousands(format!(
            "{number:.*}",
            if number.abs() >= 1.0 { 2 } else { 4 }
        )),
        (AnyValue::Decimal(digits, _, scale), _)
            if *scale > 2 && digits.abs() >= 10_i128.pow(*scale as u32) =>
        {
            words::thousands(money::decimal_text(
                money::divide_rounding(*digits, 10_i128.pow(*scale as u32 - 2)),
                2,
            ))
        }
        (_, Some(digits))
            if value.dtype().is_numeric() && !(name.ends_with("id") || name == "year") =>
        {
            words::thousands(digits)
        }
        (_, Some(text)) => text.chars().take(LONGEST).collect(),
    }
}
