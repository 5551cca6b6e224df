//! A plan for the future in the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent};

use super::planned::{Planned, Returns};
use crate::decide::plan::{expected_gain, moves};
use crate::decide::split::Target;
use crate::shown::{ranged, withheld};

impl Planned<'_> {
    pub(super) fn describe(&self, currency: Option<&str>) -> Result<Findings> {
        let (Some(result), Some((start, end))) = (&self.result, self.days()) else {
            return withheld();
        };
        let (panel, rows) = (&self.posterior.panel, &self.parts.rows);
        let length = counted(self.dates().len(), panel.period.noun());
        let mut findings = Findings::default();
        findings.headlines.push(format!(
            "The plan for the {length} from {start} to {end} {}",
            self.summary(result, currency)
        ));
        findings.headlines.extend(self.short_of_target());
        let unseen = rows.iter().enumerate();
        let unseen = unseen.filter(|(index, row)| !self.is_seen(*index, row.planned));
        let unseen = Vec::from_iter(unseen.map(|(_, row)| panel.label(row.channel)));
        if !unseen.is_empty() {
            findings.warnings.push(format!(
                "The plan from {start} has spend on {} that the data has never seen, where the curves rest on their assumed shape.",
                list(unseen)
            ));
        }
        if let Some((moves, _)) = moves(panel, rows, &result.change) {
            findings.actions.push(format!(
                "{moves} That is for the {length} from {start}, against the usual spend; the planner has the amounts."
            ));
            let period = format!("the {length} from {start}");
            findings
                .exhibits
                .push(expected_gain(panel, &result.change, "the plan", &period)?);
        }

        let (unit, format) = (panel.unit(), panel.return_format());
        let caption = format!(
            "Spend from {start} to {end}, and the {unit} that it adds, later carry-over included, with 90% intervals. The usual spend is {}.",
            if panel.has_planned_spend() {
                "that of the table's future rows"
            } else {
                "that of the last quarter, apart from any test"
            }
        );
        let chart = Chart::new(Kind::Table, "Planner", caption)
            .show([
                "channel",
                "usual_spend",
                "planned_spend",
                "mean",
                "lower",
                "upper",
                "note",
            ])
            .column("usual_spend", "Usual spend", Format::Money)
            .column("planned_spend", "Planned spend", Format::Money)
            .column("mean", format!("Added {unit}"), format)
            .column("lower", "90% from", format)
            .column("upper", "90% to", format);
        findings.exhibits.push(Exhibit {
            planner: (!self.usual_returns.is_empty()).then(|| Box::new(self.planner())),
            ..chart.draw(self.channels()?)?
        });
        let title = format!("Planned spend by {}", panel.period.noun());
        let chart = Chart {
            stacked: true,
            ..Chart::new(
                Kind::Bar,
                title,
                "The plan as the job made it, in all geos.",
            )
        };
        let chart = chart.plot("date", ["spend"]).series("channel");
        findings.exhibits.push(
            chart
                .column("spend", "Spend", Format::Money)
                .draw(self.table()?)?,
        );
        let caption =
            "The season, holidays and carry-over from earlier spend are included, and so is noise.";
        let chart = Chart::new(Kind::Line, "Forecast with the plan", caption)
            .plot("date", ["mean"])
            .details(["usual_mean"])
            .column("mean", words::title(&panel.kpi_name), panel.kpi_format())
            .column("usual_mean", "With the usual spend", panel.kpi_format());
        findings
            .exhibits
            .push(ranged(chart, panel.kpi_format()).draw(self.forecast()?)?);
        Ok(findings)
    }

    fn summary(&self, result: &Returns, currency: Option<&str>) -> String {
        let panel = &self.posterior.panel;
        let usual: Money = self.parts.rows.iter().map(|row| row.current).sum();
        let mut text = format!("spends {}", self.budget().rounded(currency));
        if let Some(spent) = self.parts.spent {
            text += &format!(" after the {} spent so far", spent.rounded(currency));
        }
        if self.budget() != usual {
            text += &format!(", where {} is usual", usual.rounded(currency));
        }
        if let Some(kpi) = self.total_kpi() {
            text += &format!(", and forecasts {kpi} in {}", panel.kpi_name);
        }
        let change = &result.change;
        if change.kpi.width() <= 1e-6 * result.all.mean && change.spend == 0.0 {
            return text
                + ". It keeps the usual mix, as no move within the limits is likely to pay.";
        }
        text += &format!(
            ". Against the usual spend, it changes {} by {}",
            panel.unit(),
            change.kpi
        );
        if let Some((gain, chance)) = change.gain {
            if change.spend != 0.0 {
                text += &format!(", or {gain} after the change in spend");
            }
            text += &format!(
                ", and does better with a chance of {}",
                percent(chance.min(0.99))
            );
        }
        text + "."
    }

    /// Says where limits, and not the target, have settled a channel's spend.
    fn short_of_target(&self) -> Option<String> {
        let Some(Target::Marginal(target)) = self.parts.rules.target else {
            return None;
        };
        let stopped = self.parts.rows.iter().filter(|row| {
            let is_at_limit = [row.min_spend, row.max_spend]
                .iter()
                .any(|&limit| (row.planned - limit).to_f64().abs() <= 0.005 * row.current.to_f64());
            row.note.is_none() && row.planned.0 > 0 && is_at_limit
        });
        let stopped = Vec::from_iter(stopped.map(|row| self.posterior.panel.label(row.channel)));
        (!stopped.is_empty()).then(|| {
            format!(
                "The limits on a move stop {} short of the marginal ROAS of {target}. Raise `most_change` to go further.",
                list(stopped)
            )
        })
    }
}
