//! A budget plan, as tables and in the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{list, percent};

use super::scenarios::Change;
use crate::data::Panel;
use crate::interval::Interval;
use crate::shown::{estimate, withheld};

/// Spend for each paid channel, and how it compares with today's.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) rows: Vec<Row>,
    pub(super) change: Option<Change>,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub name: String,
    pub channel: usize,
    pub current: Money,
    pub planned: Money,
    pub min_spend: Money,
    pub max_spend: Money,
    /// Its part of the budget under today's mix, within its limits.
    pub usual: Money,
    /// Why it is not free to move.
    pub note: Option<String>,
}

impl Row {
    /// As a share of today's spend.
    fn change(&self) -> Option<f64> {
        (self.planned - self.current).share_of(self.current)
    }
}

impl Plan {
    pub(super) fn none() -> Self {
        Self {
            rows: Vec::new(),
            change: None,
        }
    }

    /// `channel`, `current_spend`, `planned_spend`, and a `note` on a channel that is not free to
    /// move.
    pub fn table(&self) -> Result<DataFrame> {
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", self.rows.iter().map(|row| &row.name)),
            money::column(
                "current_spend",
                self.rows.iter().map(|row| Some(row.current.0)),
            ),
            money::column(
                "planned_spend",
                self.rows.iter().map(|row| Some(row.planned.0)),
            ),
            frame::optional_text_column("note", self.rows.iter().map(|row| row.note.as_deref())),
        ])?)
    }

    /// One row: the `budget`, the change in the KPI or its value from today's spend (`change_mean`,
    /// `change_lower` and `change_upper`), that less the extra spend (`gain_mean` and so on), and
    /// the `chance_of_gain`.
    pub fn outcome(&self) -> Result<DataFrame> {
        let change = self.change.iter();
        let mut columns = vec![money::column(
            "budget",
            change
                .clone()
                .map(|_| Some(self.rows.iter().map(|row| row.planned.0).sum())),
        )];
        columns.extend(Change::gain_columns(change.clone()));
        columns.extend(Interval::columns(
            "change_",
            change.map(|change| change.kpi),
        ));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// `last` is the period planned for. Unless it is to `advise`, it only shows the mix.
    pub(super) fn describe(
        &self,
        panel: &Panel,
        last: Option<Span>,
        advise: bool,
        currency: Option<&str>,
    ) -> Result<Findings> {
        let Some(change) = &self.change else {
            return withheld();
        };
        let period = last.map_or("the whole period".into(), |last| {
            format!("a period like the last {last}")
        });
        let (mut findings, title) = if advise {
            (
                self.advice(panel, change, &period, currency)?,
                "The best mix",
            )
        } else {
            (Findings::default(), "The best mix in hindsight")
        };
        let rows = self.table()?.hstack(&[frame::float_column(
            "change",
            self.rows.iter().map(Row::change),
        )])?;
        let caption =
            format!("Spend over {period}. Each channel keeps its pattern over time and geos.");
        let chart = Chart::new(Kind::Bar, title, caption)
            .plot("channel", ["current_spend", "planned_spend"])
            .details(["change", "note"])
            .column("current_spend", "As spent", Format::Money)
            .column("planned_spend", "Best mix", Format::Money)
            .column("change", "Change", Format::Percent);
        findings.exhibits.push(chart.draw(rows)?);
        Ok(findings)
    }

    fn advice(
        &self,
        panel: &Panel,
        change: &Change,
        period: &str,
        currency: Option<&str>,
    ) -> Result<Findings> {
        let (mut findings, unit) = (Findings::default(), panel.unit());
        let total = |part: fn(&Row) -> Money| self.rows.iter().map(part).sum::<Money>();
        let (today, planned) = (total(|row| row.current), total(|row| row.planned));
        let budget = if planned == today {
            "the same budget".into()
        } else {
            format!(
                "{} in place of {}",
                planned.rounded(currency),
                today.rounded(currency)
            )
        };
        let gain = change.gain.map_or(String::new(), |(gain, chance)| {
            let net = if planned == today {
                String::new()
            } else {
                format!(" After the change in spend, that is {gain}.")
            };
            format!(
                "{net} It beats today's spend with a chance of {}.",
                percent(chance.min(0.9999))
            )
        });
        let is_kept = self.rows.iter().all(|row| row.planned == row.current);
        findings.headlines.push(if is_kept {
            "The plan keeps today's mix: no move within the limits is likely to pay.".into()
        } else {
            format!(
                "With {budget}, the best mix changes {unit} by {}.{gain}",
                change.kpi
            )
        });
        if !change.is_seen {
            findings
                .warnings
                .push("The plan goes outside the spend seen, where the curves rest on their assumed shape.".into());
        }
        if let Some((moves, largest)) = moves(panel, &self.rows, change) {
            let test = format!(
                "Confirm the largest move, that of {}, with a lift test, and add its result to the job.",
                panel.label(largest)
            );
            findings.actions = vec![moves, test];
        }
        if !is_kept {
            findings
                .exhibits
                .push(expected_gain(panel, change, "the best mix", period)?);
        }
        Ok(findings)
    }
}

/// The figure that leads the report. `of` is what brings the gain.
pub(super) fn expected_gain(
    panel: &Panel,
    change: &Change,
    of: &str,
    period: &str,
) -> Result<Exhibit> {
    let unit = panel.unit();
    let (label, value) = match change.gain {
        Some((gain, _)) => (format!("Expected gain from {of}"), gain),
        None => (format!("Expected change in {unit}"), change.kpi),
    };
    let basis = match change.gain {
        _ if change.spend.abs() < 0.005 => "on the same budget",
        Some(_) => "after the change in spend",
        None => "with the plan's budget",
    };
    let caption = format!("In {unit} over {period}, {basis}");
    estimate(label, &caption, value, panel.return_format())
}

/// What to raise and to cut, and the channel that moves most. `None` if none moves.
pub(super) fn moves(panel: &Panel, rows: &[Row], change: &Change) -> Option<(String, usize)> {
    let mut moved: Vec<(&Row, f64)> = rows
        .iter()
        .filter_map(|row| Some((row, row.change()?)))
        .collect();
    moved.retain(|(_, share)| share.abs() >= 0.005);
    moved.sort_by_key(|(row, _)| -(row.planned - row.current).0.abs());
    let (largest, _) = moved.first()?;
    let moves = |verb: &str, sign: f64| {
        let own = moved.iter().filter(|(_, share)| share * sign > 0.0);
        let own: Vec<String> = own
            .map(|(row, share)| {
                format!(
                    "{} by {:.0}%",
                    panel.label(row.channel),
                    share.abs() * 100.0
                )
            })
            .collect();
        (!own.is_empty()).then(|| format!("{verb} {}.", list(own)))
    };
    let mut sentences: Vec<String> = [moves("Raise", 1.0), moves("Cut", -1.0)]
        .into_iter()
        .flatten()
        .collect();
    if change.gain.is_some_and(|(_, chance)| chance < 0.5) {
        sentences.push(
                "That is the best mix for this budget and these limits, but today's spend is likely to do better."
                    .into(),
            );
    }
    Some((sentences.join(" "), largest.channel))
}
