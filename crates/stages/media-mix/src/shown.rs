//! What the stages' figures and charts share: names, units, and the figures that need no model.

use std::ops::Range;

use marketkit_core::chart::Better;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, title};

use crate::data::Panel;
use crate::interval::Interval;

/// The figures at the top of the page compare a quarter with the one before.
const QUARTER_DAYS: f64 = 91.0;

/// Labels the ends of the interval in the columns `lower` and `upper`.
pub(crate) fn ranged(chart: Chart, format: Format) -> Chart {
    chart
        .interval("lower", "upper")
        .column("lower", "90% from", format)
        .column("upper", "90% to", format)
}

/// One figure at the top of the page, with its interval.
pub(crate) fn estimate(
    label: String,
    caption: &str,
    value: Interval,
    format: Format,
) -> Result<Exhibit> {
    let rows = DataFrame::new_infer_height(Interval::columns("", [value].into_iter()).into())?;
    ranged(
        Chart::new(Kind::Kpi, &label, caption)
            .show(["mean"])
            .column("mean", label, format),
        format,
    )
    .draw(rows)
}

/// What a step says of a fit that fails. The page leaves out a figure without rows, and would list
/// the table of a step that has no exhibit.
pub(crate) fn withheld() -> Result<Findings> {
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("period", Vec::<&str>::new()),
        frame::float_column("mean", Vec::<f64>::new()),
    ])?;
    let exhibit = Chart::new(Kind::Kpi, "No estimate", "")
        .plot("period", ["mean"])
        .draw(rows)?;
    Ok(Findings {
        exhibits: vec![exhibit],
        ..Findings::default()
    })
}

impl Panel {
    /// Whether the page makes labels of the channels' names, as it does where they all look like
    /// `paid_search`.
    pub(crate) fn has_column_names(&self) -> bool {
        let mut bytes = self
            .channels
            .iter()
            .flat_map(|channel| channel.name.bytes());
        bytes.all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
    }

    /// A channel as the page calls it.
    pub(crate) fn label(&self, channel: usize) -> String {
        let name = &self.channels[channel].name;
        if self.has_column_names() {
            title(name)
        } else {
            name.clone()
        }
    }

    /// Of the KPI itself.
    pub(crate) fn kpi_format(&self) -> Format {
        if self.value.is_none() && self.is_money() {
            Format::Money
        } else {
            Format::Number
        }
    }

    /// Of returns, which are in the KPI's value where it has one.
    pub(crate) fn return_format(&self) -> Format {
        if self.is_money() {
            Format::Money
        } else {
            Format::Number
        }
    }

    /// The KPI of all geos, if each one's is known.
    pub(crate) fn total_kpi(&self, period: usize) -> Option<f64> {
        self.kpi.iter().map(|kpi| kpi[period]).sum()
    }

    /// The KPI and the spend in the last quarter that ends with a known KPI, against the quarter
    /// before.
    pub(crate) fn latest_figures(&self) -> Result<Vec<Exhibit>> {
        let Some(last) = (0..self.periods).rfind(|&period| self.total_kpi(period).is_some()) else {
            return Ok(Vec::new());
        };
        let (end, noun) = (last + 1, self.period.noun());
        let count = self.period.count(QUARTER_DAYS).min(end);
        let length = counted(count, noun);
        let before = end
            .checked_sub(2 * count)
            .map(|start| (format!("the {length} before"), start..end - count));
        let spans: Vec<(String, Range<usize>)> = before
            .into_iter()
            .chain([(format!("Last {length}"), end - count..end)])
            .collect();
        let ending =
            (end < self.periods).then(|| format!("Up to the {noun} of {}", self.dates[last]));
        let figure = |label: String,
                      spans: &[(String, Range<usize>)],
                      values: Vec<f64>,
                      note,
                      format,
                      better| {
            let rows = DataFrame::new_infer_height(vec![
                frame::text_column("period", spans.iter().map(|span| &span.0)),
                frame::float_column("total", values),
            ])?;
            let caption = ending
                .iter()
                .cloned()
                .chain::<Option<String>>(note)
                .collect::<Vec<_>>()
                .join(" · ");
            let chart = Chart::new(Kind::Kpi, &label, caption)
                .plot("period", ["total"])
                .column("total", label, format);
            Chart { better, ..chart }.draw(rows)
        };

        // A sum with gaps is compared with nothing.
        let gaps = |periods: &Range<usize>| {
            periods
                .clone()
                .filter(|&period| self.total_kpi(period).is_none())
                .count()
        };
        let whole = &spans[if spans.iter().any(|span| gaps(&span.1) > 0) {
            spans.len() - 1
        } else {
            0
        }..];
        let missing = Some(gaps(&(end - count..end))).filter(|&gaps| gaps > 0);
        let note = missing
            .map(|gaps| format!("Some or all of it is not known in {}", counted(gaps, noun)));
        let kpi = whole.iter().map(|span| {
            self.kpi
                .iter()
                .flat_map(|kpi| &kpi[span.1.clone()])
                .flatten()
                .sum()
        });
        let spend = spans.iter().map(|span| {
            self.channels
                .iter()
                .map(|channel| channel.exact_spend(span.1.clone()))
                .sum::<Money>()
                .to_f64()
        });
        Ok(vec![
            figure(
                title(&self.kpi_name),
                whole,
                kpi.collect(),
                note,
                self.kpi_format(),
                Better::Higher,
            )?,
            figure(
                "Spend".into(),
                &spans,
                spend.collect(),
                None,
                Format::Money,
                Better::Neither,
            )?,
        ])
    }
}
