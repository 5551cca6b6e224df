//! The stage `media_view`, and what each view says in the report.

use std::collections::BTreeMap;

use marketkit_core::Model;
use marketkit_core::prelude::*;
use marketkit_core::words::{list, percent, title};

use super::views::{CarryOverRow, Point, Roi};
use crate::data::date_column;
use crate::interval::Interval;
use crate::posterior::Posterior;
use crate::shown::{estimate, ranged, withheld};
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};

/// Writes one view of a fitted media mix model, from its stored draws. Intervals are 90%.
///
/// "contributions" has `date`, `geo`, `channel`, `mean`, `lower` and `upper`, in units of the KPI.
/// "roi" has `channel`, `spend`, `mean`, `lower`, `upper`, the same with `marginal_`,
/// `is_measurable` and `reason`. "carry_over" has each channel's decay and its short and long ROAS.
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
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nview = \"roi\"";
    const TABLES: &'static [TableParameter] = &[DRAWS, CALENDAR, CHECKS, VERDICT];
}

impl View {
    fn outcome(&self, posterior: &Posterior, context: &Context) -> Result<Outcome> {
        let (mut findings, mut model) = (Findings::default(), None);
        let table = match self.view {
            ViewKind::Contributions => {
                let added: Vec<_> = (0..posterior.panel.channels.len())
                    .map(|channel| posterior.added(channel))
                    .collect();
                findings = describe_contributions(posterior)?;
                findings.exhibits.push(decomposition(posterior, &added)?);
                posterior.contributions_table(&added)
            }
            ViewKind::Roi => {
                let rois = posterior.rois();
                let trusted = rois
                    .iter()
                    .filter(|roi| posterior.doubts[roi.channel].is_none());
                let now: BTreeMap<String, Interval> = trusted
                    .filter_map(|roi| Some((name(posterior, roi.channel), roi.average?)))
                    .collect();
                findings = describe_roi(posterior, &rois)?;
                findings
                    .warnings
                    .extend(moved(&context.stored_model()?.unwrap_or_default(), &now));
                model = (!now.is_empty()).then(|| Model::of(&now)).transpose()?;
                posterior.roi_table(&rois)
            }
            ViewKind::CarryOver => {
                let rows = posterior.carry_over_rows();
                findings.exhibits.extend(
                    (!rows.is_empty())
                        .then(|| short_and_long(posterior, &rows))
                        .transpose()?,
                );
                posterior.carry_over_table(&rows)
            }
            ViewKind::Curves => {
                let points = posterior.points();
                findings.exhibits.extend(curves(posterior, &points)?);
                posterior.curves_table(&points)
            }
        };
        Ok(Outcome {
            model,
            ..Outcome::new(table?.lazy(), findings)
        })
    }
}

fn name(posterior: &Posterior, channel: usize) -> String {
    posterior.panel.channels[channel].name.clone()
}

/// The sum over several channels in each draw.
fn together<'a>(channels: impl Iterator<Item = &'a Vec<f64>>) -> Vec<f64> {
    let add =
        |sums: Vec<f64>, own: Vec<f64>| sums.iter().zip(own).map(|(sum, own)| sum + own).collect();
    channels.cloned().reduce(add).unwrap_or_default()
}

/// Paid media's share, and the waterfall, both of the cells whose KPI is known.
fn describe_contributions(posterior: &Posterior) -> Result<Findings> {
    let (panel, mut findings) = (&posterior.panel, Findings::default());
    let total: f64 = panel.kpi.iter().flatten().flatten().sum();
    let added = |effect| {
        let of_geo = |(geo, kpi): (usize, &Vec<Option<f64>>)| {
            let known = |path: Vec<f64>| {
                path.iter()
                    .zip(kpi)
                    .filter_map(|(added, kpi)| kpi.and(Some(added)))
                    .sum()
            };
            posterior.paths(effect, geo).map(known).collect()
        };
        together(
            panel
                .kpi
                .iter()
                .enumerate()
                .map(of_geo)
                .collect::<Vec<Vec<f64>>>()
                .iter(),
        )
    };
    let draws: Vec<(usize, Vec<f64>)> = posterior
        .effects
        .iter()
        .map(|effect| (effect.channel, added(effect)))
        .collect();
    let sum = |has: &dyn Fn(usize) -> bool| {
        together(draws.iter().filter(|own| has(own.0)).map(|own| &own.1))
    };

    let mut paid = sum(&|channel| panel.channels[channel].is_paid);
    if !paid.is_empty() && total > 0.0 {
        let Interval { mean, lower, upper } = Interval::of(&mut paid);
        let [mean, lower, upper] = [mean, lower, upper].map(|added| percent(added / total));
        findings.headlines.push(format!(
            "Paid media brings {mean} of {} ({lower} to {upper}).",
            panel.kpi_name
        ));
    }

    let measurable = draws.iter().filter(|own| posterior.doubts[own.0].is_none());
    let mut parts: Vec<(String, Interval)> = measurable
        .map(|(channel, own)| (panel.label(*channel), Interval::of_effect(&mut own.clone())))
        .collect();
    parts.sort_by(|a, b| b.1.mean.total_cmp(&a.1.mean));
    let mut doubted = sum(&|channel| posterior.doubts[channel].is_some());
    parts.extend(
        (!doubted.is_empty()).then(|| ("Not measurable".into(), Interval::of_effect(&mut doubted))),
    );
    let mut baseline: Vec<f64> = sum(&|_| true).iter().map(|media| total - media).collect();
    parts.insert(0, ("Baseline".into(), Interval::of(&mut baseline)));
    let intervals = || parts.iter().map(|part| Some(part.1)).chain([None]);
    let [_, lower, upper] = Interval::columns("", intervals());
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column(
            "part",
            parts.iter().map(|part| part.0.as_str()).chain(["Total"]),
        ),
        frame::float_column(
            "added",
            intervals().map(|own| own.map_or(total, |own| own.mean)),
        ),
        frame::flag_column("is_total", intervals().map(|own| own.is_none())),
        lower,
        upper,
    ])?;
    let caption = "Over the whole period, with 90% intervals in the figures. The baseline is what would have come without any channel.";
    let chart = Chart::new(
        Kind::Waterfall,
        format!("Where {} came from", panel.kpi_name),
        caption,
    )
    .plot("part", ["added"])
    .details(["lower", "upper"])
    .column("lower", "90% from", panel.kpi_format())
    .column("upper", "90% to", panel.kpi_format())
    .column("added", title(&panel.kpi_name), panel.kpi_format());
    findings.exhibits.push(
        Chart {
            marked: Some("is_total".into()),
            ..chart
        }
        .draw(rows)?,
    );
    Ok(findings)
}

fn decomposition(posterior: &Posterior, added: &[Vec<Vec<Option<Interval>>>]) -> Result<Exhibit> {
    let panel = &posterior.panel;
    let known: Vec<(usize, f64)> = (0..panel.periods)
        .filter_map(|period| Some((period, panel.total_kpi(period)?)))
        .collect();
    let over_time = |geos: &Vec<Vec<Option<Interval>>>| {
        known
            .iter()
            .map(|&(period, _)| geos.iter().filter_map(|geo| Some(geo[period]?.mean)).sum())
            .collect()
    };
    let fitted = posterior.effects.iter().map(|effect| effect.channel);
    let mut layers: Vec<(String, Vec<f64>)> = fitted
        .map(|channel| (name(posterior, channel), over_time(&added[channel])))
        .collect();
    layers.sort_by(|a, b| b.1.iter().sum::<f64>().total_cmp(&a.1.iter().sum()));
    let media = together(layers.iter().map(|layer| &layer.1));
    let rest = if panel.has_column_names() {
        "baseline_and_noise"
    } else {
        "Baseline and noise"
    };
    layers.insert(
        0,
        (
            rest.into(),
            known
                .iter()
                .zip(media)
                .map(|((_, kpi), media)| kpi - media)
                .collect(),
        ),
    );
    let rows = layers.iter().flat_map(|(name, values)| {
        known
            .iter()
            .zip(values)
            .map(move |row| (name, row.0.0, *row.1))
    });
    let rows = DataFrame::new_infer_height(vec![
        date_column(rows.clone().map(|row| panel.dates[row.1])),
        frame::text_column("channel", rows.clone().map(|row| row.0)),
        frame::float_column("added", rows.map(|row| row.2)),
    ])?;
    let kpi = title(&panel.kpi_name);
    let heading = format!("{kpi} by channel and {}", panel.period.noun());
    Chart::new(
        Kind::Area,
        heading,
        "The model's mean estimates. The layers add up to the KPI.",
    )
    .plot("date", ["added"])
    .series("channel")
    .column("added", kpi, panel.kpi_format())
    .draw(rows)
}

/// What a return is called, and how it is written. It is a ROAS only in money.
fn return_name(posterior: &Posterior) -> (String, Format) {
    if posterior.panel.is_money() {
        ("Incremental ROAS".into(), Format::Ratio)
    } else {
        (
            format!("{} for each unit spent", title(posterior.panel.unit())),
            Format::Number,
        )
    }
}

/// What the paid channels that were fitted added together, and that over their spend.
fn media_figures(posterior: &Posterior) -> Result<Vec<Exhibit>> {
    let (panel, periods) = (&posterior.panel, 0..posterior.panel.periods);
    let spent = |channel: usize| panel.channels[channel].spend_in(periods.clone());
    let (fitted, others): (Vec<usize>, Vec<usize>) = posterior
        .paid()
        .filter(|&channel| spent(channel) > 0.0)
        .partition(|&channel| posterior.effect(channel).is_some());
    if fitted
        .iter()
        .all(|&channel| posterior.doubts[channel].is_some())
    {
        return Ok(Vec::new());
    }
    let effects = fitted
        .iter()
        .filter_map(|&channel| posterior.effect(channel));
    let draws: Vec<Vec<f64>> = effects
        .map(|effect| {
            posterior
                .returns(effect, periods.clone(), &[1.0], usize::MAX)
                .concat()
        })
        .collect();
    let added = Interval::of_effect(&mut together(draws.iter()));
    let spend: f64 = fitted.iter().map(|&channel| spent(channel)).sum();
    let average = Interval {
        mean: added.mean / spend,
        lower: added.lower / spend,
        upper: added.upper / spend,
    };
    let mut caption = format!(
        "90% interval, over all {}",
        words::counted(panel.periods, panel.period.noun())
    );
    let doubted = fitted
        .iter()
        .filter(|&&channel| posterior.doubts[channel].is_some())
        .count();
    if doubted > 0 {
        caption = format!(
            "{caption}, including {} not measurable alone",
            words::counted(doubted, "channel")
        );
    }
    if !others.is_empty() {
        caption = format!(
            "{caption}, without {}",
            list(others.into_iter().map(|channel| panel.label(channel)))
        );
    }
    let (label, format) = return_name(posterior);
    Ok(vec![
        estimate(
            format!("{} added by paid media", title(panel.unit())),
            &caption,
            added,
            panel.return_format(),
        )?,
        estimate(label, &caption, average, format)?,
    ])
}

fn describe_roi(posterior: &Posterior, rois: &[Roi]) -> Result<Findings> {
    let (panel, mut findings) = (&posterior.panel, Findings::default());
    if rois.is_empty() {
        return Ok(findings);
    }
    let unit = panel.unit();
    let mut ranked: Vec<&Roi> = rois.iter().collect();
    let doubt = |roi: &Roi| posterior.doubts[roi.channel].as_ref();
    let shown = |roi: &Roi| roi.average.filter(|_| doubt(roi).is_none());
    let standing = |roi: &Roi| shown(roi).map_or(-1.0, |average| average.lower);
    ranked.sort_by(|a, b| standing(b).total_cmp(&standing(a)));
    if let Some((roi, average)) = ranked
        .first()
        .filter(|roi| standing(roi) > 0.0)
        .and_then(|roi| Some((roi, roi.average?)))
    {
        findings.headlines.push(format!(
            "The highest return that the data is sure of is {}'s: {average} in {unit} for each unit spent.",
            panel.label(roi.channel)
        ));
    }
    let unproven: Vec<String> = ranked
        .iter()
        .filter(|roi| standing(roi) == 0.0)
        .map(|roi| panel.label(roi.channel))
        .collect();
    findings.headlines.extend((!unproven.is_empty()).then(|| {
        format!(
            "The data cannot rule out that {} did nothing at all.",
            list(unproven)
        )
    }));

    let rows = ranked.iter().copied();
    let written = |roi| match shown(roi) {
        Some(Interval { mean, lower, upper }) if panel.is_money() => {
            format!("{mean:.2} ({lower:.2} to {upper:.2})")
        }
        Some(other) => other.to_string(),
        None => "not measurable".into(),
    };
    let mut columns = vec![
        frame::text_column(
            "channel",
            rows.clone().map(|roi| name(posterior, roi.channel)),
        ),
        frame::text_column("estimate", rows.clone().map(written)),
        money::column("spend", rows.clone().map(|roi| Some(roi.spend.0))),
        frame::optional_text_column(
            "note",
            rows.clone().map(|roi| Some(doubt(roi)?.reason.as_str())),
        ),
    ];
    columns.extend(Interval::columns("", rows.clone().map(shown)));
    columns.extend(Interval::columns(
        "next_",
        rows.map(|roi| shown(roi).and(roi.marginal)),
    ));
    let (label, format) = return_name(posterior);
    let line = if panel.is_money() {
        " At the line, a channel brings what it costs."
    } else {
        ""
    };
    let caption = format!(
        "What each unit spent has brought in {unit}, with 90% intervals.{line} Where to spend more depends on the next unit, which usually brings less."
    );
    let chart = Chart::new(Kind::Scatter, format!("{label}, by channel"), caption)
        .plot("channel", ["mean"])
        .details(["spend", "next_mean", "next_lower", "next_upper", "note"])
        .column("mean", label, format)
        .column("spend", "Spend", Format::Money)
        .column("next_mean", "Next unit", format)
        .column("next_lower", "Next unit from", format)
        .column("next_upper", "Next unit to", format);
    let chart = Chart {
        text: Some("estimate".into()),
        reference: panel.is_money().then_some(1.0),
        ..chart
    };
    findings.exhibits = media_figures(posterior)?;
    findings
        .exhibits
        .push(ranged(chart, format).draw(DataFrame::new_infer_height(columns)?)?);
    Ok(findings)
}

/// Two intervals allow a change up to the root of the summed squares of their half widths.
fn moved(before: &BTreeMap<String, Interval>, now: &BTreeMap<String, Interval>) -> Option<String> {
    let pairs = now
        .iter()
        .filter_map(|(name, now)| Some((name, before.get(name)?, now)));
    let moved = pairs.filter(|(_, before, now)| {
        (now.mean - before.mean).abs() > before.width().hypot(now.width()) / 2.0
    });
    let moved: Vec<String> = moved
        .map(|(name, before, now)| format!("{name} from {before} to {now}"))
        .collect();
    (!moved.is_empty()).then(|| {
        format!(
            "Since the last fit, ROAS has moved by more than its intervals allow: {}.",
            list(moved)
        )
    })
}

fn short_and_long(posterior: &Posterior, rows: &[CarryOverRow]) -> Result<Exhibit> {
    let (noun, format) = (posterior.panel.period.noun(), return_name(posterior).1);
    let kind = if posterior.panel.is_money() {
        "ROAS"
    } else {
        "return"
    };
    let caption = format!(
        "How much of a channel's effect comes in the {noun} of the spend, and how much after it."
    );
    Chart::new(Kind::Table, "Short and long effects", caption)
        .show([
            "channel",
            "at_once_mean",
            "at_once_lower",
            "at_once_upper",
            "periods_to_90_percent",
            "short_roi_mean",
            "long_roi_mean",
        ])
        .column(
            "at_once_mean",
            format!("In the same {noun}"),
            Format::Percent,
        )
        .column("at_once_lower", "90% from", Format::Percent)
        .column("at_once_upper", "90% to", Format::Percent)
        .column(
            "periods_to_90_percent",
            format!("More {noun}s to 90%"),
            Format::Number,
        )
        .column("short_roi_mean", format!("Short {kind}"), format)
        .column("long_roi_mean", format!("Long {kind}"), format)
        .about_method()
        .draw(posterior.carry_over_table(rows)?)
}

fn curves(posterior: &Posterior, points: &[Point]) -> Result<Option<Exhibit>> {
    let panel = &posterior.panel;
    let points = points
        .iter()
        .filter(|point| posterior.doubts[point.channel].is_none());
    if points.clone().next().is_none() {
        return Ok(None);
    }
    let mut columns = vec![
        frame::text_column(
            "channel",
            points.clone().map(|point| name(posterior, point.channel)),
        ),
        frame::float_column("spend", points.clone().map(|point| point.spend)),
        frame::flag_column("is_unseen", points.clone().map(|point| !point.is_seen)),
        frame::flag_column("is_today", points.clone().map(|point| point.factor == 1.0)),
    ];
    columns.extend(Interval::columns("", points.map(|point| point.response)));
    let caption = format!(
        "What each channel would have brought in {} at other totals of spend, with 90% intervals. The dot is today, and a dashed line is outside the levels seen.",
        panel.unit()
    );
    let chart = Chart::new(Kind::Line, "Response curves", caption)
        .plot("spend", ["mean"])
        .series("channel")
        .column("spend", "Spend", Format::Money)
        .column(
            "mean",
            format!("{} added", title(panel.unit())),
            panel.return_format(),
        );
    let chart = Chart {
        dashed: Some("is_unseen".into()),
        marked: Some("is_today".into()),
        ..chart
    };
    ranged(chart, panel.return_format())
        .draw(DataFrame::new_infer_height(columns)?)
        .map(Some)
}

impl Stage for View {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(stored::inputs([stored::verdict()]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        let outcome = self.outcome(&posterior, context)?;
        let is_shown =
            stored::is_trusted(&posterior, inputs)? && !outcome.findings.exhibits.is_empty();
        Ok(if is_shown {
            outcome
        } else {
            Outcome {
                findings: withheld()?,
                ..outcome
            }
        })
    }
}
