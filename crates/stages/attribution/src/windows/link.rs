//! One pass over the touches that keeps those near a conversion, then each conversion's touches in order.

use marketkit_core::codes::Coded;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, percent, quoted, thousands};
use marketkit_core::{Error, Result, calendar, frame, typed_fields};
use rayon::prelude::*;

use super::index::{NEXT_SALE, NONE, SaleIndex};
use super::{Windows, milestone_fields, usable_touches};
use crate::UNATTRIBUTED;
use crate::conversions::{Conversion, Conversions};

const MOST_LINKS_OF_A_CUSTOMER: usize = 2_000_000;
const MOST_LINKS: usize = 50_000_000;
/// Fewer conversions may all be at midnight by chance or by hand.
const FEWEST_DATE_ONLY: usize = 20;

pub(super) struct Linked {
    pub rows: LazyFrame,
    /// For each conversion, sales first.
    pub touch_counts: Vec<usize>,
    pub is_cut: Vec<bool>,
    /// The times of the first and the last touch in the data.
    pub span: Option<(i64, i64)>,
    /// Whether each window of its own covered a touch near a conversion.
    pub windows_used: Vec<bool>,
    pub channels: Vec<String>,
    /// Conversions that have only a date, and a touch later on it that does not count.
    pub missing_same_day: usize,
    /// Conversions whose first or last touch is one of several channels at one instant.
    pub tied: usize,
}

/// A touch near a conversion. The derived order is the order of a journey, ties included.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Touch {
    /// The first sale that it counts for.
    sale: u32,
    at: i64,
    channel: u32,
    campaign: u32,
    kind: u32,
    row: IdxSize,
    /// How many sales it counts for.
    sales: u32,
}

struct Near {
    /// Those within the longest window before some sale, each with the first such sale.
    touches: DataFrame,
    /// Of all touches.
    span: Option<(i64, i64)>,
}

impl Windows {
    pub(super) fn link_rows(&self, touches: LazyFrame, conversions: &Conversions) -> Result<Linked> {
        let (sales, touches) = (&conversions.sales, usable_touches(touches, self.timezone)?);
        let missing_same_day = self.require_times(&touches, sales)?;
        let Near { touches: near, span } = self.near_sales(touches, sales)?;
        let channels = Coded::new(near.column("channel")?.str()?);
        let (counting, own) =
            rayon::join(|| self.counting(&near, &channels, sales), || conversions.table(self.timezone));
        let (touches, windows_used) = counting?;
        let mut touch_counts = count_links(&touches, sales)?;
        touch_counts.resize(sales.len() + conversions.stray_refunds.len(), 0);

        // A conversion without touches still has a row.
        let mut starts = vec![0];
        touch_counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count.max(&1)));
        let (mut next, mut linked) = (starts.clone(), vec![None; starts[touch_counts.len()]]);
        for touch in &touches {
            for sale in touch.sale..touch.sale + touch.sales {
                linked[next[sale as usize]] = Some(touch);
                next[sale as usize] += 1;
            }
        }

        let used = windows_used.iter().enumerate().filter(|(_, is_used)| **is_used);
        let longest = used.map(|(index, _)| self.length(Some(index)).micros()).fold(self.lookback.micros(), i64::max);
        let is_cut = |(index, conversion): (usize, &Conversion)| {
            index < sales.len() && span.is_none_or(|(first, _)| conversion.at - longest < first)
        };
        let is_cut: Vec<bool> = conversions.all().enumerate().map(is_cut).collect();
        let window_starts = conversions.all().map(|conversion| Some(conversion.at - longest)).collect();
        let own = own?.hstack(&[
            calendar::timestamps("window_start", window_starts, self.timezone),
            Column::new("window_is_cut".into(), &is_cut),
        ])?;
        let owners = touch_counts.iter().zip(0..).flat_map(|(&count, owner)| std::iter::repeat_n(owner, count.max(1)));
        let positions = touch_counts.iter().flat_map(|&count| i64::from(count > 0)..=count as i64);
        let touch_rows: IdxCa = linked.iter().map(|touch| touch.map(|touch| touch.row)).collect();
        let rows = DataFrame::new_infer_height(vec![
            IdxCa::from_vec("_conversion".into(), owners.collect()).into_column(),
            Column::new("position".into(), positions.collect::<Vec<i64>>()),
            touch_rows.with_name("_touch".into()).into_column(),
            Column::new("is_milestone".into(), self.mark_milestones(sales, &starts, &linked)?),
        ])?;
        let looked_up = [look_up("_conversion", own), look_up("_touch", near.drop(NEXT_SALE)?)];
        let rows = rows
            .lazy()
            .with_columns(looked_up)
            .unnest(cols(["_conversion", "_touch"]), None)
            .with_column(col("channel").fill_null(lit(UNATTRIBUTED)));
        let tied = starts.windows(2).filter(|rows| has_tied_end(&linked[rows[0]..rows[1]])).count();
        Ok(Linked { rows, touch_counts, is_cut, span, windows_used, channels: channels.names, missing_same_day, tied })
    }

    /// The time of the last touch that can count for `sale`.
    pub(super) fn until(&self, sale: &Conversion) -> i64 {
        if self.same_day_touches == Some(true) && sale.is_date_only {
            calendar::end_of_day(calendar::day_of(sale.at, self.timezone), self.timezone) - 1
        } else {
            sale.at
        }
    }

    /// A date alone reads as midnight, which would lose the touches that led to the sale on its own day.
    /// Returns how many sales lose some, where those are too few to stop for.
    fn require_times(&self, touches: &LazyFrame, sales: &[Conversion]) -> Result<usize> {
        let whole_days = self.clone().same_day_touches(true);
        if self.same_day_touches.is_some() || sales.is_empty() || !sales.iter().all(|sale| sale.is_date_only) {
            return Ok(0);
        }
        let near = whole_days.near_sales(touches.clone(), sales)?.touches;
        let pairs = near
            .column(NEXT_SALE)?
            .u32()?
            .into_no_null_iter()
            .zip(frame::instants(&near, "touched_at")?.into_no_null_iter());
        let missing: PlHashSet<u32> =
            pairs.filter(|&(sale, at)| at > sales[sale as usize].at).map(|(sale, _)| sale).collect();
        match missing.len() as f64 / sales.len() as f64 {
            share if share < 0.1 || sales.len() < FEWEST_DATE_ONLY => Ok(missing.len()),
            share => Err(Error::failed(format!(
                "the conversions have dates but no times, and {} of them have a touch later on the same day, which may have come before or after",
                percent(share)
            ))
            .fix("export the conversions with their times, or set `same_day_touches` to true (such touches count) or false")
            .about("same_day_touches")),
        }
    }

    fn near_sales(&self, touches: LazyFrame, sales: &[Conversion]) -> Result<Near> {
        let longest = self.longest();
        let index =
            Arc::new(SaleIndex::new(sales, sales.iter().map(|sale| (sale.at - longest, self.until(sale))).collect())?);
        let shared = Arc::clone(&index);
        let next_sale = col("customer_id").map_many(
            move |columns| Ok(shared.next_sales(columns[0].str()?, columns[1].i64()?)?.into_column()),
            &[col("touched_at").to_physical()],
            |_, _| Ok(Field::new(NEXT_SALE.into(), DataType::UInt32)),
        );
        let near = touches.select([
            next_sale.alias(NEXT_SALE),
            col("touched_at"),
            col("channel"),
            col("campaign"),
            col("kind"),
        ]);
        let mut near = frame::collect(near.filter(col(NEXT_SALE).neq(lit(NONE))))?;
        near.rechunk_mut_par();
        Ok(Near { touches: near, span: index.span() })
    }

    /// Those of `near` that count for some sale, in order, and which windows of their own were used.
    fn counting(&self, near: &DataFrame, channels: &Coded, sales: &[Conversion]) -> Result<(Vec<Touch>, Vec<bool>)> {
        let (campaigns, kinds) = (Coded::new(near.column("campaign")?.str()?), Coded::new(near.column("kind")?.str()?));
        let mut customer_ends = Vec::with_capacity(sales.len());
        for own in sales.chunk_by(|a, b| a.customer == b.customer) {
            customer_ends.extend(std::iter::repeat_n(customer_ends.len() + own.len(), own.len()));
        }
        let pairs = near
            .column(NEXT_SALE)?
            .u32()?
            .into_no_null_iter()
            .zip(frame::instants(near, "touched_at")?.into_no_null_iter());
        let touch = |(row, (sale, at))| Touch {
            sale,
            at,
            channel: channels.codes[row],
            campaign: campaigns.codes[row],
            kind: kinds.codes[row],
            row: row as IdxSize,
            sales: 0,
        };
        let mut touches: Vec<Touch> = pairs.enumerate().map(touch).collect();
        touches.par_sort_unstable();

        let mut windows = PlHashMap::new();
        touches.retain_mut(|touch| {
            let (_, length) = *windows.entry((touch.channel, touch.kind)).or_insert_with(|| {
                let window = self.window_of(channels.name(touch.row as usize), kinds.name(touch.row as usize));
                (window, self.length(window).micros())
            });
            let next = touch.sale as usize;
            let later = &sales[next..if self.reuse_touches { customer_ends[next] } else { next + 1 }];
            touch.sales = later.partition_point(|sale| sale.at - length <= touch.at) as u32;
            touch.sales > 0
        });
        Ok((
            touches,
            (0..self.windows.len()).map(|index| windows.values().any(|(used, _)| *used == Some(index))).collect(),
        ))
    }

    /// For each link, whether it is its conversion's last touch up to the first milestone that follows a touch.
    fn mark_milestones(&self, sales: &[Conversion], starts: &[usize], linked: &[Option<&Touch>]) -> Result<Vec<bool>> {
        let mut marks = vec![false; linked.len()];
        let Some(rows) = self.milestones.clone() else { return Ok(marks) };
        let rows = frame::collect(typed_fields(rows, &milestone_fields(), self.timezone)?)?;
        let reached = rows.column("customer_id")?.str()?.iter().zip(frame::instants(&rows, "reached_at")?.iter());
        let mut milestones: Vec<(&str, i64)> = reached.filter_map(|(customer, at)| customer.zip(at)).collect();
        milestones.par_sort_unstable();
        for (sale, rows) in sales.iter().zip(starts.windows(2)) {
            let journey = &linked[rows[0]..rows[1]];
            let (Some(customer), Some(first)) = (sale.customer.as_deref(), journey[0]) else { continue };
            let milestone = milestones.get(milestones.partition_point(|&milestone| milestone < (customer, first.at)));
            if let Some((_, at)) = milestone.filter(|&&milestone| milestone <= (customer, self.until(sale))) {
                marks[rows[0] + journey.partition_point(|touch| touch.is_some_and(|touch| touch.at <= *at)) - 1] = true;
            }
        }
        Ok(marks)
    }
}

fn has_tied_end(journey: &[Option<&Touch>]) -> bool {
    fn starts_tied<'a>(mut touches: impl Iterator<Item = &'a &'a Touch>) -> bool {
        touches
            .next()
            .is_some_and(|end| touches.take_while(|touch| touch.at == end.at).any(|touch| touch.channel != end.channel))
    }
    starts_tied(journey.iter().flatten()) || starts_tied(journey.iter().flatten().rev())
}

/// The rows of `table` that the column `index` names, batch by batch, so that they are never all in memory.
fn look_up(index: &str, mut table: DataFrame) -> Expr {
    let columns = DataType::Struct(table.schema().iter_fields().collect());
    table.rechunk_mut_par();
    col(index).map(
        move |rows| {
            let found =
                table.columns().iter().map(|column| column.take(rows.idx()?)).collect::<PolarsResult<Vec<_>>>()?;
            Ok(StructChunked::from_columns(rows.name().clone(), rows.len(), &found)?.into_column())
        },
        move |_, rows| Ok(Field::new(rows.name().clone(), columns.clone())),
    )
}

/// The number of touches of each sale, found before any link is made.
fn count_links(touches: &[Touch], sales: &[Conversion]) -> Result<Vec<usize>> {
    let mut changes = vec![0_isize; sales.len() + 1];
    for touch in touches {
        changes[touch.sale as usize] += 1;
        changes[(touch.sale + touch.sales) as usize] -= 1;
    }
    let running = changes[..sales.len()].iter().scan(0, |count, change| {
        *count += change;
        Some(*count as usize)
    });
    let (counts, mut start): (Vec<usize>, _) = (running.collect(), 0);
    for own in sales.chunk_by(|a, b| a.customer == b.customer) {
        let links: usize = counts[start..start + own.len()].iter().sum();
        start += own.len();
        if let (Some(customer), true) = (&own[0].customer, links > MOST_LINKS_OF_A_CUSTOMER) {
            let cause = format!(
                "the customer {} has {} in the windows of {}, and the limit for one customer is {}; it is probably a bot or a shared id",
                quoted(customer),
                thousands(links) + " touches",
                counted(own.len(), "conversion"),
                thousands(MOST_LINKS_OF_A_CUSTOMER)
            );
            return Err(Error::failed(cause).fix(
                "remove it with `marketkit forget customer ID`, set `reuse_touches = false`, or shorten `lookback`",
            ));
        }
    }
    match counts.iter().sum() {
        ..=MOST_LINKS => Ok(counts),
        links => Err(Error::failed(format!(
            "the conversions have {} touches in their windows, and the limit is {}",
            thousands(links),
            thousands(MOST_LINKS)
        ))
        .fix("set `reuse_touches = false`, shorten `lookback`, or use a shorter period")),
    }
}
