//! Finding the sale that follows a touch, for millions of touches of which most have none.

use std::ops::Range;

use marketkit_core::codes::Key;
use marketkit_core::prelude::*;

/// The time of the last touch that is looked for.
pub(super) const UNTIL: &str = "_until";
/// False for a refund without its sale.
pub(super) const IS_SALE: &str = "_is_sale";
pub(super) const NEXT_SALE: &str = "_next_sale";
/// In [`NEXT_SALE`], for a touch that counts for no sale.
pub(super) const NONE: u32 = u32::MAX;
/// The filter cuts a window into at least this many periods.
const PERIODS: i64 = 2;
const FILTER_BITS_PER_SALE: usize = 32;

pub(super) struct SaleIndex {
    customers: PlHashMap<Key, Range<u32>>,
    /// For each sale, the earliest and the latest time of a touch that may count.
    reach: Vec<(i64, i64)>,
    filter: Filter,
}

/// A Bloom filter of the customers and periods that some sale reaches into. It is small enough to
/// stay in the cache, where `customers` is not, and turns most touches away.
struct Filter {
    words: Vec<u64>,
    /// A period is two to this power long.
    shift: u32,
    /// A period's bits lie in this many neighbouring words, a power of two. Touches tend to come in
    /// order of time.
    words_per_period: usize,
}

impl Filter {
    /// A word, and two bits in it.
    fn place(&self, customer: Key, period: i64) -> (usize, u64) {
        let hash = customer.mixed(period as u64);
        let word = (period as usize).wrapping_mul(self.words_per_period)
            | (hash >> 12) as usize & (self.words_per_period - 1);
        (
            word & (self.words.len() - 1),
            1 << (hash & 63) | 1 << (hash >> 6 & 63),
        )
    }
}

impl SaleIndex {
    /// Of a table from `Sales::table`, for windows of up to `longest`.
    pub fn new(sales: LazyFrame, longest: i64) -> Result<Self> {
        let sales = frame::collect(sales.filter(col(IS_SALE)).select([
            col("customer_id"),
            col("converted_at"),
            col(UNTIL),
        ]))?;
        let times = frame::instants(&sales, "converted_at")?
            .into_no_null_iter()
            .zip(sales.column(UNTIL)?.i64()?.into_no_null_iter());
        let reach: Vec<(i64, i64)> = times.map(|(at, until)| (at - longest, until)).collect();
        let longest = reach
            .iter()
            .map(|(from, until)| until - from)
            .max()
            .unwrap_or(0);
        let words = vec![0; (reach.len() * FILTER_BITS_PER_SALE / 64).next_power_of_two()];
        let shift = (longest / PERIODS).max(1).ilog2();
        let periods: PlHashSet<i64> = reach
            .iter()
            .step_by(100)
            .map(|(_, until)| until >> shift)
            .collect();
        let words_per_period = (words.len() / periods.len().max(1)).next_power_of_two();
        let mut filter = Filter {
            words,
            shift,
            words_per_period,
        };
        // Sales without a customer come first.
        let ids = sales.column("customer_id")?.str()?;
        let mut start = ids.null_count();
        let keys = Key::of_each(&ids.drop_nulls());
        drop(sales);
        let mut customers = PlHashMap::with_capacity(keys.chunk_by(PartialEq::eq).count());
        for own in keys.chunk_by(PartialEq::eq) {
            let rows = start..start + own.len();
            start = rows.end;
            customers.insert(own[0], rows.start as u32..rows.end as u32);
            for (from, until) in &reach[rows] {
                for period in *from >> filter.shift..=*until >> filter.shift {
                    let (word, bits) = filter.place(own[0], period);
                    filter.words[word] |= bits;
                }
            }
        }
        Ok(Self {
            customers,
            reach,
            filter,
        })
    }

    /// For each touch, the first sale that it may count for. No touch has a null. Each pass is a
    /// loop of its own, so that the processor waits for several cache misses at once.
    pub fn next_sales(
        &self,
        customers: &StringChunked,
        times: &Int64Chunked,
    ) -> PolarsResult<UInt32Chunked> {
        let (keys, times) = (Key::of_each(customers), times.rechunk());
        let times = times.cont_slice()?;
        let passes = |(&key, at): (&Key, &i64)| {
            let (word, bits) = self.filter.place(key, at >> self.filter.shift);
            self.filter.words[word] & bits == bits
        };
        let passed: Vec<bool> = keys.iter().zip(times).map(passes).collect();
        let candidates: Vec<usize> = (0..keys.len()).filter(|&row| passed[row]).collect();
        let owned: Vec<Range<u32>> = candidates
            .iter()
            .map(|&row| self.customers.get(&keys[row]).cloned().unwrap_or_default())
            .collect();
        let mut sales = vec![NONE; keys.len()];
        for (row, own) in candidates.into_iter().zip(owned) {
            let reach = &self.reach[own.start as usize..own.end as usize];
            let next = reach.partition_point(|&(_, until)| until < times[row]);
            sales[row] = reach
                .get(next)
                .filter(|(from, _)| *from <= times[row])
                .map_or(NONE, |_| own.start + next as u32);
        }
        Ok(UInt32Chunked::from_vec(NEXT_SALE.into(), sales))
    }
}
