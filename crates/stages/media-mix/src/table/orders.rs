//! The orders' revenue, by day and geo.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use super::MediaTable;
use super::place::Place;

pub(super) fn fields() -> Vec<Field> {
    vec![
        Field::new("ordered_at", FieldType::Timestamp),
        Field::new("amount", FieldType::Money),
    ]
}

/// A day on which something was sold.
#[derive(Clone, Copy)]
pub(super) struct Sales {
    pub rows: f64,
    /// The hour of the last, which is 0 where orders have no time.
    pub last_hour: f64,
}

/// Net of refunds.
pub(super) struct Revenue {
    pub day: Option<i32>,
    pub geo: Option<String>,
    pub amount: Money,
}

pub(super) struct Orders {
    rows: LazyFrame,
    pub places: Vec<Place>,
    pub sales: BTreeMap<i32, Sales>,
}

impl Orders {
    pub fn read(rows: LazyFrame, settings: &MediaTable) -> Result<Self> {
        let schema = frame::schema_of(&rows)?;
        require_fields(&schema, &fields())?;
        let places = if settings.is_national() {
            Vec::new()
        } else {
            Place::all(&schema, settings.geo.as_slice(), "geo")?
        };
        let hour = if schema.get("ordered_at").is_some_and(DataType::is_date) {
            lit(0)
        } else {
            col("ordered_at").dt().hour()
        };
        let sold = rows.clone().filter(col("amount").gt(lit(0)));
        let days = sold
            .select([col("ordered_at").dt().date(), hour.alias("hour")])
            .group_by([col("ordered_at")])
            .agg([len().alias("rows"), col("hour").max()]);
        let days = frame::collect(days)?;
        let figures = std::iter::zip(frame::floats(&days, "rows")?, frame::floats(&days, "hour")?);
        let sales = frame::days(&days, "ordered_at")?.into_iter().zip(figures);
        let sales = sales.filter_map(|(day, (rows, hour))| {
            let (rows, last_hour) = rows.zip(hour)?;
            Some((day?, Sales { rows, last_hour }))
        });
        Ok(Self {
            sales: sales.collect(),
            rows,
            places,
        })
    }

    /// By day, and by the values of `place`.
    pub fn revenue(&self, place: Option<&Place>) -> Result<Vec<Revenue>> {
        let geo = place.map_or(lit(NULL).cast(DataType::String), Place::text);
        let sums = self.rows.clone().select([
            col("ordered_at").dt().date(),
            geo.alias("geo"),
            col("amount").cast(money::DATA_TYPE),
        ]);
        let sums = sums.group_by([col("ordered_at"), col("geo")]);
        let sums = frame::collect(sums.agg([col("amount").sum()]))?;
        let amounts = money::millionths(sums.column("amount")?)?;
        let keys = std::iter::zip(
            frame::days(&sums, "ordered_at")?,
            frame::texts(&sums, "geo")?,
        );
        let revenue = keys
            .zip(amounts.iter())
            .map(|((day, geo), amount)| Revenue {
                day,
                geo: geo.map(str::to_owned),
                amount: Money(amount.unwrap_or(0)),
            });
        Ok(revenue.collect())
    }
}

impl MediaTable {
    pub(super) fn is_national(&self) -> bool {
        (self.geo.as_deref()).is_some_and(|geo| geo.eq_ignore_ascii_case("none"))
    }
}
