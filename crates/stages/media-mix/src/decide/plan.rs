//! A budget plan, as tables and in the report.

use marketkit_core::findings::{Bar, BarGroup};
use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::scenarios::Change;
use crate::interval::Interval;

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

impl Plan {
    pub(super) fn none() -> Self {
        Self { rows: Vec::new(), change: None }
    }

    /// `channel`, `current_spend`, `planned_spend`, and a `note` on a channel that is not free to move.
    pub fn table(&self) -> Result<DataFrame> {
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", self.rows.iter().map(|row| &row.name)),
            money::column("current_spend", self.rows.iter().map(|row| Some(row.current.0))),
            money::column("planned_spend", self.rows.iter().map(|row| Some(row.planned.0))),
            frame::optional_text_column("note", self.rows.iter().map(|row| row.note.as_deref())),
        ])?)
    }

    /// One row: the `budget`, the change in the KPI or its value from today's spend (`change_mean`, `change_lower` and `change_upper`),
    /// that less the extra spend (`gain_mean` and so on), and the `chance_of_gain`.
    pub fn outcome(&self) -> Result<DataFrame> {
        let change = self.change.iter();
        let mut columns = vec![money::column(
            "budget",
            change.clone().map(|_| Some(self.rows.iter().map(|row| row.planned.0).sum())),
        )];
        columns.extend(Change::gain_columns(change.clone()));
        columns.extend(Interval::columns("change_", change.map(|change| change.kpi)));
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// `unit` is what returns are in, and `last` the period planned for.
    pub(super) fn describe(&self, unit: &str, last: Option<Span>, currency: Option<&str>) -> Findings {
        let mut findings = Findings::default();
        let Some(change) = &self.change else { return findings };
        let total = |part: fn(&Row) -> Money| self.rows.iter().map(part).sum::<Money>();
        let (today, planned) = (total(|row| row.current), total(|row| row.planned));
        let budget = if planned == today {
            "the same budget".into()
        } else {
            format!("{} in place of {}", planned.rounded(currency), today.rounded(currency))
        };
        let gain = change.gain.map_or(String::new(), |(gain, chance)| {
            let net =
                if planned == today { String::new() } else { format!(" After the change in spend, that is {gain}.") };
            format!("{net} It beats today's spend with a chance of {}.", percent(chance.min(0.9999)))
        });
        findings.headlines.push(if self.rows.iter().all(|row| row.planned == row.current) {
            "The plan keeps today's mix: no move within the limits is likely to pay.".into()
        } else {
            format!("With {budget}, the best mix changes {unit} by {}.{gain}", change.kpi)
        });
        if !change.is_seen {
            findings
                .warnings
                .push("The plan goes outside the spend seen, where the curves rest on their assumed shape.".into());
        }
        let group = |row: &Row| BarGroup {
            name: row.name.clone(),
            details: (row.planned - row.current)
                .share_of(row.current)
                .filter(|share| *share != 0.0)
                // Adding zero turns a rounded -0 into 0.
                .map(|share| format!("{:+}%", (share * 100.0).round() + 0.0))
                .into_iter()
                .chain(row.note.clone())
                .collect(),
            bars: [row.current, row.planned]
                .map(|spend| Bar { value: spend.to_f64(), label: spend.rounded(currency) })
                .into(),
        };
        let period = last.map_or("the whole period".into(), |last| format!("a period like the last {last}"));
        let chart =
            Chart::Bars { series: vec!["Today".into(), "Plan".into()], groups: self.rows.iter().map(group).collect() };
        findings.exhibits.push(Exhibit::new(
            "The best mix",
            format!("Spend over {period}. Each channel keeps its pattern over time and geos."),
            chart,
        ));
        findings
    }
}
