//! The figures at the top of a page, with their change on the period before.

use marketkit_core::chart::Better;
use marketkit_core::words;
use serde::Serialize;
use serde_json::Value;

use super::Figure;
use crate::style::Style;
use crate::summary::Row;

/// One figure at the top of a page.
#[derive(Debug, Serialize)]
pub(crate) struct Kpi {
    pub label: String,
    pub value: String,
    /// Such as `▲ 12.5%`.
    pub change: Option<String>,
    /// "good" or "bad", if the change is either.
    verdict: Option<&'static str>,
    /// What it covers, and what it is compared with.
    pub note: String,
}

impl Figure {
    /// One for each of its columns `y`.
    pub fn kpis(&self) -> Vec<Kpi> {
        let (now, before, days) = self.summing.latest(&self.rows);
        let x = self.place_of(&self.chart.x);
        let name = |row: &Option<Row>| Some(self.columns[x?].write(&row.as_ref()?[x?]));
        let covered = match (days, name(&now), name(&before)) {
            (Some(days), _, before) => {
                let length = if days % 7 == 0 && days > 7 {
                    words::counted(days / 7, "week")
                } else {
                    words::counted(days, "day")
                };
                Some(format!(
                    "Last {length}{}",
                    before.map_or(String::new(), |_| format!(", against the {length} before"))
                ))
            }
            (None, Some(now), Some(before)) => Some(format!("{now}, against {before}")),
            (None, now, _) => now,
        };
        let measures = self.places(self.chart.measures());
        let kpi = |&place: &usize| {
            let (column, cell) = (&self.columns[place], |row: &Option<Row>, place: usize| {
                row.as_ref()?[place].as_f64()
            });
            let ends =
                [&self.chart.lower, &self.chart.upper].map(|end| cell(&now, self.place_of(end)?));
            let interval = ends[0].zip(ends[1]).map(|(lower, upper)| {
                format!(
                    "{} to {}",
                    column.style.write(lower),
                    column.style.write(upper)
                )
            });
            let change = cell(&now, place)
                .zip(cell(&before, place))
                .and_then(|(now, before)| change(now, before, &column.style));
            let caption = Some(self.chart.caption.clone()).filter(|caption| !caption.is_empty());
            Kpi {
                label: if measures.len() == 1 {
                    self.chart.title.clone()
                } else {
                    column.label.clone()
                },
                value: column.write(now.as_ref().map_or(&Value::Null, |row| &row[place])),
                verdict: match (
                    change.as_ref().map_or(0, |change| change.0),
                    self.chart.better,
                ) {
                    (0, _) | (_, Better::Neither) => None,
                    (1, Better::Higher) | (-1, Better::Lower) => Some("good"),
                    _ => Some("bad"),
                },
                change: change.map(|change| change.1),
                note: [interval, covered.clone(), caption]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" · "),
            }
        };
        measures.iter().map(kpi).collect()
    }
}

/// Its sign, and how it is written: in points for a share, and otherwise in percent.
fn change(now: f64, before: f64, style: &Style) -> Option<(i8, String)> {
    let (size, unit) = if style.suffix == "%" {
        (now - before, " points")
    } else {
        ((before > 0.0).then(|| now / before - 1.0)?, "%")
    };
    let tenths = (size.abs() * 1_000.0).round();
    let (sign, arrow) = if tenths == 0.0 {
        (0, "")
    } else if size > 0.0 {
        (1, "▲ ")
    } else {
        (-1, "▼ ")
    };
    Some((
        sign,
        format!(
            "{arrow}{}{unit}",
            words::thousands(format!("{:.1}", tenths / 10.0))
        ),
    ))
}
