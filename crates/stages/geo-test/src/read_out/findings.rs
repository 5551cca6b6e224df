//! A read-out in words and charts.

use marketkit_core::prelude::*;
use marketkit_core::words::{figure, percent};

use super::effect::{Estimate, ReadOut};
use super::estimates::observed_and_effect;
use crate::data::Panel;
use crate::shown::{amount, lifts_up_to, power_chart, with_interval};

/// With fewer placebo tests, an interval rests mostly on the treated geos' own history.
const FEW_PLACEBOS: usize = 5;

pub(super) fn describe(
    panel: &Panel,
    read_outs: &[ReadOut],
    context: &Context,
) -> Result<Findings> {
    let mut findings = Findings::default();
    for own in read_outs {
        let told = Told {
            panel,
            own,
            best: &own.estimates[own.chosen],
        };
        findings.headlines.push(told.verdict());
        findings.headlines.extend(told.return_on_spend(context));
        findings.headlines.push(format!(
            "{} is {}.",
            told.title("The method").replace(": ", " for "),
            told.best.fit.method.label().to_lowercase()
        ));
        findings.actions.extend(told.actions());
        findings.absorb(Findings {
            warnings: told.warnings(),
            ..Findings::default()
        });
        findings.exhibits.extend(told.figures()?);
        findings.exhibits.extend([
            told.counterfactual()?,
            told.cumulative()?,
            told.methods()?,
            told.placebos()?,
        ]);
    }
    let chosen = || {
        read_outs
            .iter()
            .map(|own| (own.cell, &own.estimates[own.chosen]))
    };
    if let Some(largest) = chosen()
        .filter_map(|own| own.1.detectable_lift())
        .reduce(f64::max)
    {
        let mut points = Vec::new();
        for (cell, best) in chosen() {
            let point = |lift: f64| {
                Some((
                    cell.name.clone(),
                    lift,
                    best.uncertainty.power(lift / best.share(1.0)?),
                ))
            };
            points.extend(lifts_up_to(largest).filter_map(point));
        }
        let caption = "For each lift that might be true, how often a test like this one tells it from none. The dotted line is 80%.";
        findings.exhibits.push(power_chart(
            "The chance of finding a lift",
            caption,
            &points,
        )?);
    }
    Ok(findings)
}

/// What must hold for spend with this return to pay.
fn break_even(roas: f64) -> String {
    let worth = format!("a unit of the KPI earns you over {}", figure(1.0 / roas));
    if roas > 1.0 {
        format!("{worth} (for revenue, a margin of {})", percent(1.0 / roas))
    } else {
        worth
    }
}

struct Told<'a> {
    panel: &'a Panel,
    own: &'a ReadOut<'a>,
    best: &'a Estimate,
}

impl Told<'_> {
    /// An amount of the KPI, as a percentage where it has one.
    fn size(&self, amount: f64) -> String {
        self.best.share(amount).map_or(figure(amount), percent)
    }

    fn verdict(&self) -> String {
        let (panel, best) = (self.panel, self.best);
        let mut place = panel.place(&self.own.cell.geos);
        if panel.cells.len() > 1 {
            place = format!("{} ({place})", words::printable(&self.own.cell.name));
        }
        let length = panel.length(panel.measured().len());
        let when = match (
            panel.is_running(),
            panel.measured().len() - panel.test.len(),
        ) {
            (true, _) => format!("in the {length} so far"),
            (_, 0) => format!("in {length}"),
            (_, cooling) => format!("in {length}, with {} of cool-down", panel.length(cooling)),
        };
        let [lower, upper] = best.interval();
        if !best.is_clear() {
            return format!(
                "The test was too weak to tell what it did in {place} {when}. It could have found a change of {} or more. The best estimate is {}, and the 90% interval runs from {} to {}.",
                self.size(best.uncertainty.detectable()),
                self.size(best.total),
                self.size(lower),
                self.size(upper)
            );
        }
        let what = match (self.own.is_controlled, best.total > 0.0) {
            (true, true) => format!("The test raised the KPI in {place}"),
            (true, false) => format!("The test lowered the KPI in {place}"),
            (false, true) => "Against the time before the change, the KPI rose".into(),
            (false, false) => "Against the time before the change, the KPI fell".into(),
        };
        let share = best
            .share(best.total.abs())
            .map_or(String::new(), |share| format!(", or {},", percent(share)));
        let (least, most) = (lower.abs().min(upper.abs()), lower.abs().max(upper.abs()));
        format!(
            "{what} by {}{share} {when} (90% interval: {} to {}).",
            figure(best.total.abs()),
            figure(least),
            figure(most)
        )
    }

    /// The return, and the ends of its interval.
    fn roas(&self) -> Option<[f64; 3]> {
        let spend = self.own.spend?;
        let [a, b] = self.best.interval().map(|end| end / spend);
        Some([self.best.total / spend, a.min(b), a.max(b)])
    }

    fn return_on_spend(&self, context: &Context) -> Option<String> {
        let (spend, [roas, lower, upper]) = (self.own.spend?, self.roas()?.map(figure));
        let (change, verb) = if spend > 0.0 {
            ("more", "brought")
        } else {
            ("less", "would have brought")
        };
        let spent = format!(
            "Spend there was {} {change} than it would have been.",
            amount(spend.abs(), context)
        );
        Some(match self.best.is_clear() {
            true => format!(
                "{spent} Each unit of that {verb} {roas} of the KPI (90% interval: {lower} to {upper})."
            ),
            false => format!("{spent} Its return may be anywhere from {lower} to {upper}."),
        })
    }

    fn actions(&self) -> Vec<String> {
        let spend = self
            .panel
            .titled("The spend", self.own.cell)
            .replace(": ", " in ");
        match (self.panel.is_running(), self.best.is_clear(), self.roas()) {
            (true, ..) => vec!["Let the test run to its end before you decide.".into()],
            (_, false, roas) => {
                // A test that finds nothing can still rule a good return out.
                let most = roas.map(|own| own[2]).filter(|upper| *upper > 0.0 && self.own.is_controlled);
                let bound = most.map(|upper| {
                    format!(
                        "{spend} returned {} at most, so it can pay only if {}.",
                        figure(upper),
                        break_even(upper)
                    )
                });
                let again = format!(
                    "Do not take this as proof that the spend does nothing. If a change under {} matters to you, test again with a larger change in spend, or for longer.",
                    self.size(self.best.uncertainty.detectable())
                );
                [again].into_iter().chain(bound).collect()
            }
            _ if !self.own.is_controlled => vec!["Confirm this with a test in some geos before you move a large budget.".into()],
            (.., Some([_, lower, upper])) if lower > 0.0 => vec![
                format!("{spend} pays, even at the low end of the interval, if {}.", break_even(lower)),
                format!("{spend} loses money, even at the high end, unless {}.", break_even(upper)),
            ],
            (.., Some(_)) => vec!["The KPI moved against the spend. Check the treated geos, the dates and the sign of the spend, and what else happened there.".into()],
            (.., None) => vec!["Set `spend_change` to what the test added or withheld, to get its return.".into()],
        }
    }

    fn warnings(&self) -> Vec<String> {
        let (panel, own) = (self.panel, self.own);
        let [lower, upper] = self.best.interval();
        let is_at_odds =
            |other: &Estimate| other.interval()[0] > upper || other.interval()[1] < lower;
        let warnings = [
            (
                panel.is_running(),
                "The test is still running: the data ends before it does. Stopping on the first day that looks good makes a false finding much likelier than 10%.",
            ),
            (
                !own.is_controlled,
                "This compares before with after, and has no control. Whatever else changed at the same time, such as the season, a holiday, prices or a rival, is counted as the effect, and the interval does not allow for it.",
            ),
            (
                own.is_controlled && own.placebos.len() < FEW_PLACEBOS,
                "There are too few control geos for placebo tests to check the interval, which rests on the treated geos' own history.",
            ),
            (
                panel.test.start < panel.measured().len(),
                "The history is shorter than the test, so the method and the interval rest on little.",
            ),
            (
                panel.spend.is_some() && own.spend.is_none(),
                "The column of spend shows no change in the treated geos, so there is no return. Check `treated` and the dates, or set `spend_change`.",
            ),
            (
                own.estimates.iter().any(is_at_odds),
                "The methods disagree by more than their intervals allow. See whether the counterfactual follows the treated geos before the test.",
            ),
        ];
        warnings
            .into_iter()
            .filter(|own| own.0)
            .map(|own| own.1.into())
            .collect()
    }

    fn title(&self, title: &str) -> String {
        self.panel.titled(title, self.own.cell)
    }

    fn figures(&self) -> Result<Vec<Exhibit>> {
        let (best, [lower, upper]) = (self.best, self.best.interval());
        let total = [best.total, lower, upper];
        let figures = [
            ("Change in the KPI", Some(total), Format::Number),
            (
                "Lift",
                best.share(1.0).map(|unit| total.map(|own| own * unit)),
                Format::Percent,
            ),
            ("Incremental ROAS", self.roas(), Format::Ratio),
        ];
        let mut exhibits = Vec::new();
        for (label, values, format) in figures {
            let Some([value, lower, upper]) = values else {
                continue;
            };
            let caption = if best.is_clear() {
                "90% interval"
            } else {
                "The test was too weak to tell this from zero."
            };
            let chart = Chart::new(Kind::Kpi, self.title(label), caption)
                .show(["value"])
                .column("value", self.title(label), format);
            exhibits.push(
                with_interval(chart, format)
                    .draw(df!("value" => [value], "lower" => [lower], "upper" => [upper])?)?,
            );
        }
        Ok(exhibits)
    }

    fn counterfactual(&self) -> Result<Exhibit> {
        let panel = self.panel;
        // A long history would squeeze the test into the edge.
        let periods = panel
            .test
            .start
            .saturating_sub((2 * panel.measured().len()).max(42))
            ..panel.periods.len();
        let values = || {
            periods
                .clone()
                .map(|period| observed_and_effect(panel, self.own.cell, &self.best.fit, period))
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::day_column(
                "date",
                periods.clone().map(|period| panel.periods[period].first),
            ),
            frame::float_column("observed", values().map(|own| own.0)),
            frame::float_column("counterfactual", values().map(|own| own.0 - own.1)),
            frame::flag_column(
                "is_edge",
                periods
                    .clone()
                    .map(|period| [panel.test.start, panel.test.end - 1].contains(&period)),
            ),
        ])?;
        let caption = format!(
            "The dots mark the test, from {} to {}. Before it the lines should run together; from then on, the gap is the effect.",
            calendar::format_day(panel.periods[panel.test.start].first),
            calendar::format_day(panel.periods[panel.test.end - 1].last)
        );
        let title = match self.best.is_clear() {
            true => format!(
                "The KPI was {} {} than without the test",
                self.size(self.best.total.abs()),
                if self.best.total > 0.0 {
                    "higher"
                } else {
                    "lower"
                }
            ),
            false => format!(
                "The test was too weak to find a change under {}",
                self.size(self.best.uncertainty.detectable())
            ),
        };
        let chart = Chart::new(Kind::Line, self.title(&title), caption)
            .plot("date", ["observed", "counterfactual"])
            .column("observed", "Observed", Format::Number)
            .column("counterfactual", "Without the test", Format::Number)
            .column("is_edge", "Start or end", Format::Text);
        Chart {
            marked: Some("is_edge".into()),
            ..chart
        }
        .draw(rows)
    }

    fn cumulative(&self) -> Result<Exhibit> {
        let (panel, fit) = (self.panel, &self.best.fit);
        let spread = |periods: usize| fit.deviation_over(periods) * periods as f64;
        let scale =
            self.best.uncertainty.margin() / spread(panel.measured().len()).max(f64::MIN_POSITIVE);
        let (mut total, mut points) = (0.0, Vec::new());
        for (period, count) in panel.measured().zip(1..) {
            total += observed_and_effect(panel, self.own.cell, fit, period).1;
            points.push((panel.periods[period].first, total, scale * spread(count)));
        }
        let rows = DataFrame::new_infer_height(vec![
            frame::day_column("date", points.iter().map(|own| own.0)),
            frame::float_column("total", points.iter().map(|own| own.1)),
            frame::float_column("lower", points.iter().map(|own| own.1 - own.2)),
            frame::float_column("upper", points.iter().map(|own| own.1 + own.2)),
        ])?;
        let caption = "The gaps added up, with the 90% interval. If the line has not levelled off after the spend went back, a longer cool-down would count more.";
        let chart = Chart::new(Kind::Line, self.title("The effect so far"), caption)
            .plot("date", ["total"])
            .column("total", "Change in the KPI", Format::Number);
        with_interval(
            Chart {
                reference: Some(0.0),
                ..chart
            },
            Format::Number,
        )
        .draw(rows)
    }

    fn methods(&self) -> Result<Exhibit> {
        let estimates = || self.own.estimates.iter();
        let label = |(place, own): (usize, &Estimate)| {
            format!(
                "{}{}",
                own.fit.method.label(),
                if place == self.own.chosen {
                    " (chosen)"
                } else {
                    ""
                }
            )
        };
        let rows = DataFrame::new_infer_height(vec![
            frame::text_column("method", estimates().enumerate().map(label)),
            frame::float_column("total", estimates().map(|own| own.total)),
            frame::float_column("lower", estimates().map(|own| own.interval()[0])),
            frame::float_column("upper", estimates().map(|own| own.interval()[1])),
        ])?;
        let caption = "Each with its 90% interval. Go by the chosen one, which the test's data had no part in choosing: picking another now would make its interval untrue.";
        let chart = Chart::new(Kind::Bar, self.title("The methods compared"), caption)
            .plot("method", ["total"])
            .column("total", "Change in the KPI", Format::Number);
        with_interval(chart, Format::Number).draw(rows)
    }

    fn placebos(&self) -> Result<Exhibit> {
        let scores = self
            .own
            .placebos
            .iter()
            .map(|(_, readings)| ("Placebo", readings[self.own.chosen].score()));
        let real = self
            .own
            .is_controlled
            .then_some(("The test", self.best.score));
        let mut scores: Vec<(&str, f64)> = scores.chain(real).collect();
        scores.sort_by(|a, b| a.1.total_cmp(&b.1));
        let rows = DataFrame::new_infer_height(vec![
            frame::integer_column("rank", (1..=scores.len() as i64).map(Some)),
            frame::text_column("kind", scores.iter().map(|own| own.0)),
            frame::float_column("score", scores.iter().map(|own| own.1)),
        ])?;
        let caption = "Untreated geos, read as if they had been treated. Each effect is divided by the usual swing of its own gap. A real effect stands apart.";
        Chart::new(Kind::Scatter, self.title("Placebo tests"), caption)
            .plot("rank", ["score"])
            .series("kind")
            .column("score", "Effect over its usual swing", Format::Ratio)
            .about_method()
            .draw(rows)
    }
}
