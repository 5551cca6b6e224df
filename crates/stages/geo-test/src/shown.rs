//! What the stages' findings and tables have in common.

use marketkit_core::prelude::*;

/// The geos that a sentence names.
const MAX_NAMED: usize = 6;

pub(crate) fn named<T: AsRef<str>>(geos: impl IntoIterator<Item = T>) -> String {
    words::short_list(
        geos.into_iter().map(|geo| words::printable(geo.as_ref())),
        MAX_NAMED,
    )
}

/// An estimate of an amount of money.
pub(crate) fn amount(value: f64, context: &Context) -> String {
    let currency = context.currency.iter().map(|code| format!("{code} "));
    currency.chain([words::figure(value)]).collect()
}

/// With the interval in the columns `lower` and `upper`.
pub(crate) fn with_interval(chart: Chart, format: Format) -> Chart {
    let ends = [("lower", "90% from"), ("upper", "90% to")];
    (ends.into_iter()).fold(chart.interval("lower", "upper"), |chart, (name, label)| {
        chart.column(name, label, format)
    })
}

/// The chance of finding each lift, from points of `(series, lift, power)`.
pub(crate) fn power_chart(
    title: &str,
    caption: &str,
    points: &[(String, f64, f64)],
) -> Result<Exhibit> {
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("test", points.iter().map(|own| &own.0)),
        frame::float_column("lift", points.iter().map(|own| own.1)),
        frame::float_column("power", points.iter().map(|own| own.2)),
    ])?;
    let chart = Chart::new(Kind::Line, title, caption)
        .plot("lift", ["power"])
        .series("test")
        .column("lift", "True lift", Format::Percent)
        .column("power", "Chance of finding it", Format::Percent);
    Chart {
        reference: Some(crate::model::placebo::POWER),
        ..chart
    }
    .draw(rows)
}

/// The lifts at which a [`power_chart`] is drawn, where `detectable` is the largest of interest.
pub(crate) fn lifts_up_to(detectable: f64) -> impl Iterator<Item = f64> {
    (0..=30).map(move |step| detectable * f64::from(step) / 20.0)
}

/// A column that has a list of texts in each row.
pub(crate) fn list_column<'a>(name: &str, lists: impl IntoIterator<Item = Vec<&'a str>>) -> Column {
    let mut builder = ListStringChunkedBuilder::new(name.into(), 0, 0);
    lists
        .into_iter()
        .for_each(|list| builder.append_values_iter(list.into_iter()));
    builder.finish().into_column()
}

/// A stage's own table, for its call in the library.
pub(crate) fn run<const N: usize>(
    stage: &impl Stage,
    tables: [(&str, LazyFrame); N],
) -> Result<DataFrame> {
    stage.inputs()?;
    stage
        .run(&Tables::of(tables), &Context::new(Tz::UTC))?
        .tables
        .main
        .into_rows()
}
