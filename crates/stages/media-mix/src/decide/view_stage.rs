//! The stage `media_view`, and what each view says in the report.

use std::collections::BTreeMap;

use marketkit_core::Model;
use marketkit_core::findings::RangeRow;
use marketkit_core::plot::{Plot, Series};
use marketkit_core::prelude::*;
use marketkit_core::words::{list, percent};

use super::views::{CarryOverRow, Point, Roi};
use crate::interval::{Interval, figure};
use crate::posterior::Posterior;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS};

/// Writes one view of a fitted media mix model, from its stored draws. Intervals are 90%.
///
/// "contributions" has `date`, `geo`, `channel`, `mean`, `lower` and `upper`, in units of the KPI. "roi" has `channel`, `spend`, `mean`,
/// `lower`, `upper`, the same with `marginal_`, `is_measurable` and `reason`. "carry_over" has each channel's decay and its short and long ROAS.
/// "curves" has `channel`, `multiple`, `spend`, `mean`, `lower`, `upper` and `is_seen`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct View {
    /// "contributions", "roi", "carry_over" or "curves".
    view: ViewKind,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ViewKind {
    Contributions,
    Roi,
    CarryOver,
    Curves,
}

impl StageConfig for View {
    const NAME: &'static str = "media_view";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nview = \"roi\"";
    const TABLES: &'static [TableParameter] = &[DRAWS, CALENDAR, CHECKS];
}

impl View {
    fn outcome(&self, posterior: &Posterior, context: &Context) -> Result<Outcome> {
        let (mut findings, mut model) = (Findings::default(), None);
        let table = match self.view {
            ViewKind::Contributions => {
                let added: Vec<_> =
                    (0..posterior.panel.channels.len()).map(|channel| posterior.added(channel)).collect();
                findings.exhibits.extend(decomposition(posterior, &added));
                posterior.contributions_table(&added)
            }
            ViewKind::Roi => {
                let rois = posterior.rois();
                let trusted = rois.iter().filter(|roi| posterior.doubts[roi.channel].is_none());
                let now: BTreeMap<String, Interval> =
                    trusted.filter_map(|roi| Some((name(posterior, roi.channel), roi.average?))).collect();
                findings = describe_roi(posterior, &rois, context.currency.as_deref());
                findings.warnings.extend(moved(&context.stored_model()?.unwrap_or_default(), &now));
                model = (!now.is_empty()).then(|| Model::of(&now)).transpose()?;
                posterior.roi_table(&rois)
            }
            ViewKind::CarryOver => {
                let rows = posterior.carry_over_rows();
                findings.exhibits.extend((!rows.is_empty()).then(|| short_and_long(posterior, &rows)));
                posterior.carry_over_table(&rows)
            }
            ViewKind::Curves => {
                let points = posterior.points();
                findings.exhibits.extend(curves(posterior, &points));
                posterior.curves_table(&points)
            }
        };
        Ok(Outcome { model, ..Outcome::new(table?.lazy(), findings) })
    }
}

fn name(posterior: &Posterior, channel: usize) -> String {
    posterior.panel.channels[channel].name.clone()
}

fn decomposition(posterior: &Posterior, added: &[Vec<Vec<Option<Interval>>>]) -> Option<Exhibit> {
    let panel = &posterior.panel;
    let over_time = |value: &dyn Fn(usize, usize) -> f64| {
        (0..panel.periods).map(|period| (0..panel.geos.len()).map(|geo| value(geo, period)).sum()).collect::<Vec<f64>>()
    };
    let mut channels: Vec<(String, Vec<f64>)> = (0..added.len())
        .map(|channel| {
            (
                name(posterior, channel),
                over_time(&|geo, period| added[channel][geo][period].map_or(0.0, |added| added.mean)),
            )
        })
        .collect();
    channels.sort_by(|a, b| b.1.iter().sum::<f64>().total_cmp(&a.1.iter().sum()));
    let sum = |channels: &[(String, Vec<f64>)]| {
        (0..panel.periods).map(|period| channels.iter().map(|(_, values)| values[period]).sum()).collect::<Vec<f64>>()
    };
    let (media, kpi) = (sum(&channels), over_time(&|geo, period| panel.kpi[geo][period].unwrap_or(f64::NAN)));
    if channels.len() > Plot::MAX_SERIES - 1 {
        let others = channels.split_off(Plot::MAX_SERIES - 2);
        channels.push((format!("{} others", others.len()), sum(&others)));
    }
    channels.insert(0, ("Baseline and noise".into(), kpi.iter().zip(media).map(|(kpi, media)| kpi - media).collect()));
    let points = |values: &[f64]| {
        (0..panel.periods)
            .filter(|&period| kpi[period].is_finite())
            .map(|period| (f64::from(calendar::day_number(panel.dates[period])), values[period]))
            .collect()
    };
    let chart = Plot::over_days(channels.iter().map(|(name, values)| Series::new(name, points(values))).collect())
        .stacked()
        .chart()?;
    Some(Exhibit::new(
        format!("Where {} came from", panel.kpi_name),
        "The layers add up to the KPI. The baseline is what would have come without any channel.",
        chart,
    ))
}

fn describe_roi(posterior: &Posterior, rois: &[Roi], currency: Option<&str>) -> Findings {
    let mut findings = Findings::default();
    let unit = posterior.panel.unit();
    let mut ranked: Vec<&Roi> = rois.iter().collect();
    let standing = |roi: &Roi| {
        roi.average.filter(|_| posterior.doubts[roi.channel].is_none()).map_or(-1.0, |average| average.lower)
    };
    ranked.sort_by(|a, b| standing(b).total_cmp(&standing(a)));
    if let Some((roi, average)) =
        ranked.first().filter(|roi| standing(roi) > 0.0).and_then(|roi| Some((roi, roi.average?)))
    {
        findings.headlines.push(format!(
            "The highest return that the data is sure of is {}'s: {average} in {unit} for each unit spent.",
            name(posterior, roi.channel)
        ));
    }
    let unproven: Vec<String> =
        ranked.iter().filter(|roi| standing(roi) == 0.0).map(|roi| name(posterior, roi.channel)).collect();
    findings.headlines.extend(
        (!unproven.is_empty()).then(|| format!("The data cannot rule out that {} did nothing at all.", list(unproven))),
    );
    let row = |roi: &&Roi| {
        let doubt = posterior.doubts[roi.channel].as_ref();
        let shown = roi.average.filter(|_| standing(roi) >= 0.0);
        let note = doubt
            .map(|doubt| doubt.reason.as_str().to_owned())
            .or(roi.marginal.map(|marginal| format!("next unit {marginal}")));
        RangeRow {
            name: name(posterior, roi.channel),
            details: [format!("spend {}", roi.spend.rounded(currency))].into_iter().chain(note).collect(),
            low: shown.map_or(0.0, |shown| shown.lower),
            high: shown.map_or(0.0, |shown| shown.upper),
            marks: shown.iter().map(|shown| shown.mean).collect(),
            label: shown.map_or("not measurable".into(), |shown| shown.to_string()),
        }
    };
    let caption = format!(
        "What each unit spent has brought in {unit}, with 90% intervals. Where to spend more depends on the next unit, which usually brings less."
    );
    findings.exhibits.extend(
        (!rois.is_empty()).then(|| {
            Exhibit::new("Incremental ROAS", caption, Chart::Ranges { rows: ranked.iter().map(row).collect() })
        }),
    );
    findings
}

/// Two intervals allow a change up to the root of the summed squares of their half widths.
fn moved(before: &BTreeMap<String, Interval>, now: &BTreeMap<String, Interval>) -> Option<String> {
    let pairs = now.iter().filter_map(|(name, now)| Some((name, before.get(name)?, now)));
    let moved =
        pairs.filter(|(_, before, now)| (now.mean - before.mean).abs() > before.width().hypot(now.width()) / 2.0);
    let moved: Vec<String> = moved.map(|(name, before, now)| format!("{name} from {before} to {now}")).collect();
    (!moved.is_empty())
        .then(|| format!("Since the last fit, ROAS has moved by more than its intervals allow: {}.", list(moved)))
}

fn short_and_long(posterior: &Posterior, rows: &[CarryOverRow]) -> Exhibit {
    let noun = posterior.panel.period.noun();
    let row = |row: &CarryOverRow| {
        let roi = row.roi.map_or(["–".into(), "–".into()], |(short, long)| [figure(short.mean), figure(long.mean)]);
        let at_once = format!(
            "{} ({} to {})",
            percent((row.at_once.mean * 100.0).round() / 100.0),
            (row.at_once.lower * 100.0).round(),
            (row.at_once.upper * 100.0).round()
        );
        [name(posterior, row.channel), at_once, format!("{:.1}", row.periods)].into_iter().chain(roi).collect()
    };
    let titles =
        [format!("In the same {noun}"), format!("More {noun}s to 90%"), "Short ROAS".into(), "Long ROAS".into()];
    let columns = [TableColumn::text("Channel")]
        .into_iter()
        .chain(titles.iter().map(|title| TableColumn::number(title)))
        .collect();
    Exhibit::new(
        "Short and long effects",
        format!("How much of a channel's effect comes in the {noun} of the spend, and how much after it."),
        Chart::Table { columns, rows: rows.iter().map(row).collect() },
    )
}

fn curves(posterior: &Posterior, points: &[Point]) -> Option<Exhibit> {
    let line = |own: &[Point]| {
        let place = |point: &Point| (point.spend, point.response.mean);
        let series = Series::new(
            &name(posterior, own[0].channel),
            own.iter().filter(|point| point.is_seen).map(place).collect(),
        );
        Series {
            dashed: own.iter().map(place).collect(),
            marks: own.iter().filter(|point| point.factor == 1.0).map(place).collect(),
            ..series
        }
    };
    let mut measurable: Vec<&[Point]> = points
        .chunk_by(|a, b| a.channel == b.channel)
        .filter(|own| posterior.doubts[own[0].channel].is_none())
        .collect();
    // The largest come first, since a chart cannot show them all.
    let today = |own: &[Point]| own[own.len() / 2].response.mean;
    measurable.sort_by(|a, b| today(b).total_cmp(&today(a)));
    let plot = Plot::over_numbers(measurable.into_iter().map(line).collect());
    let caption = format!(
        "What each channel would have brought in {} (up) at other totals of spend (across). The dot is today, and a dashed line is outside the levels seen.{}",
        posterior.panel.unit(),
        plot.showing()
    );
    Some(Exhibit::new("Response curves", caption, plot.chart()?))
}

impl Stage for View {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(stored::inputs([]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        self.outcome(&stored::posterior(inputs)?, context)
    }
}
