//! One pass over the touches that keeps those near a conversion, then each conversion's touches in order.

use std::ops::Range;

use marketkit_core::codes::Coded;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, percent, quoted, thousands};
use marketkit_core::{Error, Result, calendar, frame, money, typed_fields};
use rayon::prelude::*;

use super::{Windows, milestone_fields, usable_touches};
use crate::conversions::{Conversion, Conversions};
use crate::{UNATTRIBUTED, links};

const MOST_LINKS_OF_A_CUSTOMER: usize = 2_000_000;
const MOST_LINKS: usize = 50_000_000;
/// Fewer conversions may all be at midnight by chance or by hand.
const FEWEST_DATE_ONLY: usize = 20;
const NEXT_SALE: &str = "_next_sale";

pub(super) struct Linked {
    pub rows: DataFrame,
    /// For each conversion, sales first.
    pub touch_counts: Vec<usize>,
    pub is_cut: Vec<bool>,
    /// The times of the first and the last touch in the data.
    pub span: Option<(i64, i64)>,
    /// Whether each window of its own covered a touch near a conversion.
    pub windows_used: Vec<bool>,
    pub channels: Vec<String>,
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

/// Finds the sale that follows a touch.
struct SaleIndex {
    customers: PlHashMap<PlSmallStr, Range<u32>>,
    /// For each sale, the earliest and the latest time of a touch that may count.
    reach: Vec<(i64, i64)>,
}

impl SaleIndex {
    fn next_sale(&self, customer: &str, at: i64) -> Option<u32> {
        let own = self.customers.get(customer)?;
        let reach = &self.reach[own.start as usize..own.end as usize];
        let next = reach.partition_point(|&(_, until)| until < at);
        (reach.get(next)?.0 <= at).then_some(own.start + next as u32)
    }
}

impl Windows {
    pub(super) fn link_rows(&self, touches: LazyFrame, conversions: &Conversions) -> Result<Linked> {
        let time = || col("touched_at").to_physical();
        let times = typed_fields(touches.clone(), &super::touch_fields(), self.timezone)?;
        let span = frame::collect(times.select([time().min().alias("first"), time().max().alias("last")]))?;
        let span = span.column("first")?.i64()?.get(0).zip(span.column("last")?.i64()?.get(0));

        let (sales, touches) = (&conversions.sales, usable_touches(touches, self.timezone)?);
        self.require_times(&touches, sales)?;
        let near = self.near_sales(touches, sales)?;
        let channels = Coded::new(near.column("channel")?.str()?);
        let (touches, windows_used) = self.counting(&near, &channels, sales)?;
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
        let (all, zone) = (conversions.all(), self.timezone);
        let mut customers = StringChunkedBuilder::new("customer_id".into(), touch_counts.len());
        all.clone().for_each(|conversion| customers.append_option(conversion.customer.as_deref()));
        let own = DataFrame::new_infer_height(vec![
            frame::text_column("conversion_id", all.clone().map(|conversion| &conversion.id)),
            customers.finish().into_column(),
            calendar::timestamps("converted_at", all.clone().map(|conversion| Some(conversion.at)).collect(), zone),
            money::column(
                "conversion_count",
                all.clone().map(|conversion| Some(i128::from(conversion.counts()) * money::UNIT)),
            ),
            money::column("conversion_value", all.clone().map(|conversion| Some(conversion.value))),
            calendar::timestamps("window_start", all.map(|conversion| Some(conversion.at - longest)).collect(), zone),
            Column::new("window_is_cut".into(), &is_cut),
        ])?;

        let owners = touch_counts.iter().zip(0..).flat_map(|(&count, owner)| std::iter::repeat_n(owner, count.max(1)));
        let positions = touch_counts.iter().flat_map(|&count| i64::from(count > 0)..=count as i64);
        let touch_rows: IdxCa = linked.iter().map(|touch| touch.map(|touch| touch.row)).collect();
        let of_touches = near.select(["touched_at", "channel", "campaign", "kind"])?.take(&touch_rows)?;
        let rows = (own.take(&IdxCa::from_vec("".into(), owners.collect()))?)
            .hstack(&[frame::integer_column("position", positions)])?
            .hstack(of_touches.columns())?
            .hstack(&[Column::new("is_milestone".into(), self.mark_milestones(sales, &starts, &linked)?)])?;
        let rows = rows.lazy().with_column(col("channel").fill_null(lit(UNATTRIBUTED))).collect()?;
        debug_assert_eq!(**rows.schema(), links::schema(zone));
        Ok(Linked { rows, touch_counts, is_cut, span, windows_used, channels: channels.names })
    }

    /// The time of the last touch that can count for `sale`.
    pub(super) fn until(&self, sale: &Conversion) -> i64 {
        if self.same_day_touches != Some(true) {
            return sale.at;
        }
        let day = calendar::day_of(sale.at, self.timezone);
        if sale.at == calendar::start_of_day(day, self.timezone) {
            calendar::end_of_day(day, self.timezone) - 1
        } else {
            sale.at
        }
    }

    /// A date alone reads as midnight, which would lose the touches that led to the sale on its own day.
    fn require_times(&self, touches: &LazyFrame, sales: &[Conversion]) -> Result<()> {
        let whole_days = self.clone().same_day_touches(true);
        if self.same_day_touches.is_some()
            || sales.len() < FEWEST_DATE_ONLY
            || sales.iter().any(|sale| whole_days.until(sale) == sale.at)
        {
            return Ok(());
        }
        let near = whole_days.near_sales(touches.clone(), sales)?;
        let pairs = near
            .column(NEXT_SALE)?
            .u32()?
            .into_no_null_iter()
            .zip(frame::instants(&near, "touched_at")?.into_no_null_iter());
        let missing: PlHashSet<u32> =
            pairs.filter(|&(sale, at)| at > sales[sale as usize].at).map(|(sale, _)| sale).collect();
        match missing.len() as f64 / sales.len() as f64 {
            ..0.1 => Ok(()),
            share => Err(Error::failed(format!(
                "the conversions have dates but no times, and {} of them have a touch later on the same day, which may have come before or after",
                percent(share)
            ))
            .fix("export the conversions with their times, or set `same_day_touches` to true (such touches count) or false")
            .about("same_day_touches")),
        }
    }

    /// The touches within the longest window before some sale, each with the first such sale.
    fn near_sales(&self, touches: LazyFrame, sales: &[Conversion]) -> Result<DataFrame> {
        let (mut customers, mut start, longest) = (PlHashMap::with_capacity(sales.len()), 0, self.longest());
        for own in sales.chunk_by(|a, b| a.customer == b.customer) {
            customers.extend(own[0].customer.clone().map(|customer| (customer, start..start + own.len() as u32)));
            start += own.len() as u32;
        }
        let mut reach: Vec<(i64, i64)> = sales.iter().map(|sale| (sale.at - longest, self.until(sale))).collect();
        // A sale with only a date reaches past a timed one of the same day, and the search needs them in order.
        for sale in (1..sales.len())
            .filter(|&sale| self.same_day_touches.is_some() && sales[sale].customer == sales[sale - 1].customer)
        {
            reach[sale].1 = reach[sale].1.max(reach[sale - 1].1);
        }
        let index = SaleIndex { customers, reach };
        let next_sale = col("customer_id").map_many(
            move |columns| {
                let touches = columns[0].str()?.iter().zip(columns[1].i64()?.iter());
                let sales: UInt32Chunked = touches.map(|(customer, at)| index.next_sale(customer?, at?)).collect();
                Ok(sales.with_name(NEXT_SALE.into()).into_column())
            },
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
        let mut near = frame::collect(near.filter(col(NEXT_SALE).is_not_null()))?;
        near.rechunk_mut_par();
        Ok(near)
    }

    /// Those of `near` that count for some sale, in order, and which windows of their own were used.
    fn counting(&self, near: &DataFrame, channels: &Coded, sales: &[Conversion]) -> Result<(Vec<Touch>, Vec<bool>)> {
        let (campaigns, kinds) = (Coded::new(near.column("campaign")?.str()?), Coded::new(near.column("kind")?.str()?));
        let mut customer_ends = Vec::with_capacity(sales.len());
        for own in sales.chunk_by(|a, b| a.customer == b.customer) {
            customer_ends.extend(std::iter::repeat_n(customer_ends.len() + own.len(), own.len()));
        }
        let sale_times: Vec<i64> = sales.iter().map(|sale| sale.at).collect();
        let (mut windows, mut touches) = (PlHashMap::new(), Vec::with_capacity(near.height()));
        let pairs = near
            .column(NEXT_SALE)?
            .u32()?
            .into_no_null_iter()
            .zip(frame::instants(near, "touched_at")?.into_no_null_iter());
        for (row, (sale, at)) in pairs.enumerate() {
            let (channel, campaign, kind) = (channels.codes[row], campaigns.codes[row], kinds.codes[row]);
            let (_, length) = *windows.entry((channel, kind)).or_insert_with(|| {
                let window = self.window_of(channels.name(row), kinds.name(row));
                (window, self.length(window).micros())
            });
            let next = sale as usize;
            let later = &sale_times[next..if self.reuse_touches { customer_ends[next] } else { next + 1 }];
            if let sales @ 1.. = later.partition_point(|&sold_at| sold_at - length <= at) as u32 {
                touches.push(Touch { sale, at, channel, campaign, kind, row: row as IdxSize, sales });
            }
        }
        touches.par_sort_unstable();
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
