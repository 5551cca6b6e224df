//! Finding the sale that follows a touch, for millions of touches of which most have none.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};

use marketkit_core::frame;
use marketkit_core::polars::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::conversions::Conversion;

pub(super) const NEXT_SALE: &str = "_next_sale";
/// In [`NEXT_SALE`], for a touch that counts for no sale.
pub(super) const NONE: u32 = u32::MAX;
/// The filter cuts a window into at least this many stretches of time.
const STRETCHES: i64 = 2;
const FILTER_BITS_A_SALE: usize = 32;

pub(super) struct SaleIndex {
    /// By [`keys`].
    customers: PlHashMap<u128, Range<u32>>,
    /// For each sale, the earliest and the latest time of a touch that may count.
    reach: Vec<(i64, i64)>,
    filter: Filter,
    /// The earliest and the latest time of the touches so far. Noting them here saves a pass.
    first: AtomicI64,
    last: AtomicI64,
}

/// A Bloom filter of the customers and stretches of time that some sale reaches into. It is small enough to stay in
/// the cache, where `customers` is not, and turns most touches away.
struct Filter {
    words: Vec<u64>,
    /// A stretch is two to this power long.
    shift: u32,
}

impl Filter {
    /// A word, and two bits in it.
    fn place(&self, customer: u128, stretch: i64) -> (usize, u64) {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let hash = fold(fold(customer as u64, 0x9e37_79b9_7f4a_7c15) ^ (customer >> 64) as u64, 0xbf58_476d_1ce4_e5b9);
        let hash = fold(hash.wrapping_add(stretch as u64), 0x94d0_49bb_1331_11eb);
        ((hash >> 12) as usize & (self.words.len() - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63))
    }
}

/// Each id as a number: Arrow's own sixteen bytes for a short one, which hold all of it, and a hash of a long one.
fn keys(ids: &StringChunked) -> Vec<u128> {
    let mut keys = Vec::with_capacity(ids.len());
    for chunk in ids.downcast_iter() {
        let views = chunk.views().iter().enumerate();
        keys.extend(
            views.map(
                |(row, view)| if view.is_inline() { view.as_u128() } else { xxh3_128(chunk.value(row).as_bytes()) },
            ),
        );
    }
    keys
}

impl SaleIndex {
    /// `sales` are in order, and `reach` follows them.
    pub fn new(sales: &[Conversion], reach: Vec<(i64, i64)>) -> PolarsResult<Self> {
        let longest = reach.iter().map(|(from, until)| until - from).max().unwrap_or(0);
        let words = vec![0; (sales.len() * FILTER_BITS_A_SALE / 64).next_power_of_two()];
        let mut filter = Filter { words, shift: (longest / STRETCHES).max(1).ilog2() };
        let mut start = sales.partition_point(|sale| sale.customer.is_none());
        let keys = keys(frame::text_column("", sales.iter().flat_map(|sale| &sale.customer)).str()?);
        let mut customers = PlHashMap::with_capacity(keys.chunk_by(PartialEq::eq).count());
        for own in keys.chunk_by(PartialEq::eq) {
            let rows = start..start + own.len();
            start = rows.end;
            customers.insert(own[0], rows.start as u32..rows.end as u32);
            for (from, until) in &reach[rows] {
                for stretch in *from >> filter.shift..=*until >> filter.shift {
                    let (word, bits) = filter.place(own[0], stretch);
                    filter.words[word] |= bits;
                }
            }
        }
        Ok(Self { customers, reach, filter, first: i64::MAX.into(), last: i64::MIN.into() })
    }

    /// The times of the first and the last touch that were looked up.
    pub fn span(&self) -> Option<(i64, i64)> {
        Some((self.first.load(Ordering::Relaxed), self.last.load(Ordering::Relaxed)))
            .filter(|(first, last)| first <= last)
    }

    /// For each touch, the first sale that it may count for. No touch has a null. Each pass is a loop of its own,
    /// so that the processor waits for several cache misses at once.
    pub fn next_sales(&self, customers: &StringChunked, times: &Int64Chunked) -> PolarsResult<UInt32Chunked> {
        let (keys, times) = (keys(customers), times.rechunk());
        self.first.fetch_min(times.min().unwrap_or(i64::MAX), Ordering::Relaxed);
        self.last.fetch_max(times.max().unwrap_or(i64::MIN), Ordering::Relaxed);
        let times = times.cont_slice()?;
        let (mut candidates, mut found) = (vec![0; keys.len()], 0);
        for (row, (&key, at)) in keys.iter().zip(times).enumerate() {
            let (word, bits) = self.filter.place(key, at >> self.filter.shift);
            candidates[found] = row;
            found += usize::from(self.filter.words[word] & bits == bits);
        }
        let owned: Vec<Range<u32>> = candidates[..found]
            .iter()
            .map(|&row| self.customers.get(&keys[row]).cloned().unwrap_or_default())
            .collect();
        let mut sales = vec![NONE; keys.len()];
        for (row, own) in candidates.into_iter().zip(owned) {
            let reach = &self.reach[own.start as usize..own.end as usize];
            let next = reach.partition_point(|&(_, until)| until < times[row]);
            sales[row] =
                reach.get(next).filter(|(from, _)| *from <= times[row]).map_or(NONE, |_| own.start + next as u32);
        }
        Ok(UInt32Chunked::from_vec(NEXT_SALE.into(), sales))
    }
}
