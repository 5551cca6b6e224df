//! All that the fit and the back-test need of each customer, as a table that can be made in shards.

use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::back_test::{Holdout, POINTS};
use crate::purchases::{self, History, Purchases};

/// Starts the names of the columns that are as of the back-test's cut-off.
const EARLIER: &str = "earlier_";

/// The days up to which customers are summarised. They depend on everyone's orders.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Periods {
    as_of: i32,
    pub holdout: Option<Holdout>,
}

impl Periods {
    pub fn of(orders: LazyFrame, horizon: i32, context: &Context) -> Result<Self> {
        let is_purchase = col("amount").cast(DataType::Float64).gt(lit(0.0));
        let bought_at = when(is_purchase)
            .then(col("ordered_at"))
            .otherwise(lit(NULL));
        let ends = [
            bought_at.min().alias("first"),
            col("ordered_at").max().alias("last"),
        ];
        let ends = frame::collect(purchases::complete(orders, context.timezone)?.select(ends))?;
        let (first, last) = (
            frame::days(&ends, "first")?[0],
            frame::days(&ends, "last")?[0],
        );
        let as_of = context
            .as_of()
            .map(calendar::day_number)
            .or(last)
            .unwrap_or(0);
        let holdout = first
            .zip(last)
            .and_then(|(first, last)| Holdout::new(first, last.min(as_of), horizon));
        Ok(Self { as_of, holdout })
    }
}

/// An entry for each customer, in the order of [`Purchases`].
pub(crate) struct Summary {
    pub ids: Column,
    pub histories: Vec<Option<History>>,
    /// At the cut-off. This and `actual` are empty without a holdout.
    pub earlier: Vec<Option<History>>,
    pub actual: Vec<[u32; POINTS]>,
}

impl Summary {
    /// A row for each customer.
    pub fn table(purchases: &Purchases, periods: Periods) -> Result<DataFrame> {
        let mut columns = vec![frame::text_column("customer_id", &purchases.ids)];
        columns.extend(history_columns("", &purchases.histories(periods.as_of)));
        if let Some(holdout) = periods.holdout {
            columns.extend(history_columns(
                EARLIER,
                &purchases.histories(holdout.cutoff),
            ));
            let customers = (0..purchases.ids.len()).into_par_iter();
            let actual: Vec<_> = customers
                .map(|customer| holdout.actual(purchases, customer))
                .collect();
            for point in 0..POINTS {
                columns.push(count_column(
                    format!("actual_{point}"),
                    actual.iter().map(|own| Some(own[point])),
                ));
            }
        }
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// From the rows of one [`Summary::table`] or several, in any order.
    pub fn read(rows: DataFrame, periods: Periods) -> Result<Self> {
        let rows = in_order(rows)?;
        let (mut earlier, mut actual) = (Vec::new(), Vec::new());
        if periods.holdout.is_some() {
            earlier = read_histories(EARLIER, &rows)?;
            actual = vec![[0; POINTS]; rows.height()];
            for point in 0..POINTS {
                let counts = rows
                    .column(&format!("actual_{point}"))?
                    .u32()?
                    .into_no_null_iter();
                actual
                    .iter_mut()
                    .zip(counts)
                    .for_each(|(own, count)| own[point] = count);
            }
        }
        Ok(Self {
            ids: rows.column("customer_id")?.clone(),
            histories: read_histories("", &rows)?,
            earlier,
            actual,
        })
    }
}

/// The fits add up floats, so they need the customers in one order however they were sharded.
fn in_order(rows: DataFrame) -> Result<DataFrame> {
    let ids = rows.column("customer_id")?.str()?.iter().flatten();
    let mut order: Vec<_> = ids
        .zip(0..)
        .map(|(id, row)| (purchases::bucket_and_hash(id), id, row))
        .collect();
    if order.is_sorted() {
        return Ok(rows);
    }
    order.par_sort_unstable();
    Ok(rows.take(&IdxCa::from_vec(
        "".into(),
        order.into_iter().map(|(.., row)| row).collect(),
    ))?)
}

fn count_column(name: String, counts: impl Iterator<Item = Option<u32>>) -> Column {
    counts
        .collect::<UInt32Chunked>()
        .with_name(name.into())
        .into_column()
}

fn history_columns(prefix: &str, histories: &[Option<History>]) -> [Column; 4] {
    let each = || histories.iter().copied();
    [
        count_column(
            format!("{prefix}repeats"),
            each().map(|own| Some(own?.repeats)),
        ),
        count_column(format!("{prefix}last"), each().map(|own| Some(own?.last))),
        count_column(format!("{prefix}age"), each().map(|own| Some(own?.age))),
        frame::float_column(
            &format!("{prefix}spend"),
            each().map(|own| Some(own?.repeat_spend)),
        ),
    ]
}

fn read_histories(prefix: &str, rows: &DataFrame) -> Result<Vec<Option<History>>> {
    let column = |name: &str| rows.column(&format!("{prefix}{name}"));
    let times = column("last")?
        .u32()?
        .iter()
        .zip(column("age")?.u32()?.iter());
    let repeats = column("repeats")?
        .u32()?
        .iter()
        .zip(column("spend")?.f64()?.iter());
    let histories = times.zip(repeats).map(|((last, age), (repeats, spend))| {
        Some(History {
            repeats: repeats?,
            last: last?,
            age: age?,
            repeat_spend: spend?,
        })
    });
    Ok(histories.collect())
}
