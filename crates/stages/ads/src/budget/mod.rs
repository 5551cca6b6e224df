//! Where the next budget should go, what it should bring, and how earlier proposals turned out.

mod findings;
mod forecast;
mod outlook;
mod plan;
mod review;

use marketkit_core::prelude::*;

pub use forecast::{Forecast, PlanForecast, forecast};
pub use plan::{Goal, Limits, Reallocation};
pub use review::ProposalReview;

use crate::daily::Name;

/// A row of a plan.
#[derive(Clone, Serialize, Deserialize)]
struct Planned {
    name: Name,
    days: (i32, i32),
    spend: Money,
}

impl Planned {
    fn fields() -> Vec<Field> {
        let days =
            ["period_start", "period_end"].map(|name| Field::new(name, FieldType::Timestamp));
        Name::fields()
            .into_iter()
            .chain(days)
            .chain([Field::new("planned_spend", FieldType::Money)])
            .collect()
    }

    /// In order of their names.
    fn read(plan: LazyFrame, timezone: Tz) -> Result<Vec<Self>> {
        let rows = frame::collect(typed_fields(plan, &Self::fields(), timezone)?)?;
        let (firsts, lasts) = (
            frame::days(&rows, "period_start")?,
            frame::days(&rows, "period_end")?,
        );
        let spends = money::millionths(rows.column("planned_spend")?)?;
        let planned = |(row, name): (usize, Name)| {
            Some(Self {
                name,
                days: firsts[row]
                    .zip(lasts[row])
                    .filter(|(first, last)| first <= last)?,
                spend: Money(spends.get(row)?.max(0)),
            })
        };
        let mut planned: Vec<Self> = Name::read(&rows)?
            .into_iter()
            .enumerate()
            .filter_map(planned)
            .collect();
        planned.sort_by(|a, b| (&a.name, a.days, a.spend).cmp(&(&b.name, b.days, b.spend)));
        Ok(planned)
    }

    fn length(&self) -> f64 {
        f64::from(self.days.1 - self.days.0 + 1)
    }

    fn columns<'a>(rows: impl Iterator<Item = &'a Self> + Clone) -> Vec<Column> {
        let mut columns = Name::columns(rows.clone().map(|row| &row.name));
        columns.extend([
            frame::day_column("period_start", rows.clone().map(|row| row.days.0)),
            frame::day_column("period_end", rows.clone().map(|row| row.days.1)),
            money::column("planned_spend", rows.map(|row| Some(row.spend.0))),
        ]);
        columns
    }
}
