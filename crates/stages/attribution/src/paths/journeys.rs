//! Paths from timed touches: one for each conversion, and those that the remaining touches make.

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use super::{Outcomes, Path, Paths};
use crate::windows::usable_touches;
use crate::{Links, links};

/// The share of conversions that come before the later journeys.
const EARLIER: f64 = 0.75;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Touch {
    customer: u32,
    at: i64,
    channel: u32,
    kind: u32,
}

#[derive(Default)]
struct Touches {
    customers: Coder,
    channels: Coder,
    kinds: Coder,
    all: Vec<Touch>,
}

impl Touches {
    /// The rows of `batch`, each `None` if it has no time.
    fn code(&mut self, batch: &DataFrame) -> Result<Vec<Option<Touch>>> {
        let codes = |coder: &mut Coder, name: &str| {
            Ok::<_, Error>(coder.code_all(batch.column(name)?.str()?))
        };
        let customers = codes(&mut self.customers, "customer_id")?;
        let channels = codes(&mut self.channels, "channel")?;
        let kinds = codes(&mut self.kinds, "kind")?;
        let touch = |(row, at): (usize, Option<i64>)| {
            Some(Touch {
                at: at?,
                customer: customers[row],
                channel: channels[row],
                kind: kinds[row],
            })
        };
        let times = frame::instants(batch, "touched_at")?;
        Ok(times.iter().enumerate().map(touch).collect())
    }
}

/// What each customer's journeys need to know of all conversions.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Timing {
    /// The longest window.
    window: i64,
    /// When the later journeys start to end.
    later_from: i64,
}

impl Timing {
    pub fn of(links: LazyFrame, timezone: Tz) -> Result<Self> {
        let time = |name: &str| col(name).to_physical();
        let links = typed_fields(links, &links::fields(), timezone)?;
        let window = frame::collect(
            links
                .clone()
                .select([(time("converted_at") - time("window_start")).max()]),
        )?;
        let is_first_touch = col("position")
            .eq(lit(1))
            .and(col("touched_at").is_not_null());
        let times = frame::collect(links.filter(is_first_touch).select([time("converted_at")]))?;
        let mut times: Vec<i64> = times.columns()[0].i64()?.iter().flatten().collect();
        times.par_sort_unstable();
        Ok(Self {
            window: window.columns()[0].i64()?.get(0).unwrap_or(i64::MAX),
            later_from: times
                .get((times.len() as f64 * EARLIER) as usize)
                .copied()
                .unwrap_or(i64::MAX),
        })
    }
}

impl Paths {
    /// `links` must come from these `touches`. Touches that count for no conversion make the
    /// journeys that did not convert: a customer's are cut at each conversion and then, from the
    /// last one back, into periods as long as the window.
    pub fn of_journeys(touches: impl IntoFrame, links: &Links) -> Result<Self> {
        Self::of_customers(
            touches.into_plan(),
            links,
            Timing::of(links.table().clone().lazy(), links.timezone)?,
        )
    }

    pub(super) fn of_customers(
        touches: LazyFrame,
        links: &Links,
        Timing { window, later_from }: Timing,
    ) -> Result<Self> {
        let plan = usable_touches(touches, links.timezone)?.drop(cols(["campaign"]));
        let mut touches =
            frame::fold_batches(plan, false, Touches::default(), |touches, batch| {
                let coded = touches.code(&batch)?;
                touches.all.extend(coded.into_iter().flatten());
                Ok(())
            })?;
        let mut linked = touches.code(links.table())?;
        let Touches {
            channels, mut all, ..
        } = touches;
        // Ties in time follow the channels' names, as they do in the links.
        let (names, places) = channels.sorted();
        all.iter_mut()
            .chain(linked.iter_mut().flatten())
            .for_each(|touch| touch.channel = places[touch.channel as usize]);
        all.par_sort_unstable();

        let converted_at = frame::instants(links.table(), "converted_at")?.to_vec();
        let ends = (0..links.conversions.len())
            .map(|conversion| links.rows_of(conversion).start)
            .map(|row| (linked[row], converted_at[row]));
        let mut sales: Vec<(u32, i64)> = ends
            .filter_map(|(first, at)| Some((first?.customer, at?)))
            .collect();
        sales.par_sort_unstable();

        let mut paths: PlHashMap<Vec<u32>, Path> = PlHashMap::new();
        let mut channels = Vec::new();
        let mut add = |journey: &mut dyn Iterator<Item = &Touch>,
                       ended_at: Option<i64>,
                       outcomes: Outcomes,
                       value: i128| {
            channels.clear();
            channels.extend(journey.map(|touch| touch.channel));
            let path = paths.entry_ref(&channels[..]).or_default();
            path.all += outcomes;
            path.later += if ended_at >= Some(later_from) {
                outcomes
            } else {
                Outcomes::default()
            };
            path.value += Money(value);
        };
        let failure = Outcomes {
            conversions: Money(0),
            non_conversions: Money(money::UNIT),
        };
        for (conversion, worth) in links.conversions.iter().enumerate() {
            let outcomes = if worth.count == 0 && worth.has_touches {
                failure
            } else {
                Outcomes {
                    conversions: Money(worth.count),
                    ..Outcomes::default()
                }
            };
            let rows = links.rows_of(conversion);
            add(
                &mut linked[rows.clone()].iter().flatten(),
                converted_at[rows.start],
                outcomes,
                worth.value,
            );
        }

        let mut spans = vec![(i64::MAX, i64::MIN); names.len()];
        for touch in all.iter().chain(linked.iter().flatten()) {
            let (first, last) = &mut spans[touch.channel as usize];
            (*first, *last) = (touch.at.min(*first), touch.at.max(*last));
        }
        let mut credited: Vec<Touch> = linked.into_iter().flatten().collect();
        credited.par_sort_unstable();
        let mut credited = credited.into_iter().peekable();
        all.retain(|touch| {
            while credited.next_if(|other| other < touch).is_some() {}
            credited.peek() != Some(touch)
        });
        let mut sales = sales.chunk_by(|a, b| a.0 == b.0).peekable();
        for own in all.chunk_by(|a, b| a.customer == b.customer) {
            while sales
                .next_if(|sales| sales[0].0 < own[0].customer)
                .is_some()
            {}
            let own_sales = sales.next_if(|sales| sales[0].0 == own[0].customer);
            let (own_sales, mut rest) = (own_sales.unwrap_or_default(), own);
            while let Some(last) = rest.last() {
                let earlier = own_sales.partition_point(|sale| sale.1 < last.at);
                let previous_sale = own_sales[..earlier].last().copied();
                let start = rest.partition_point(|touch| {
                    last.at - touch.at > window
                        || previous_sale.is_some_and(|(_, at)| touch.at <= at)
                });
                add(&mut rest[start..].iter(), Some(last.at), failure, 0);
                rest = &rest[..start];
            }
        }

        let mut paths: Vec<Path> = paths
            .into_iter()
            .map(|(channels, path)| Path { channels, ..path })
            .collect();
        paths.par_sort_unstable_by(|a, b| a.channels.cmp(&b.channels));
        Ok(Self {
            channels: names,
            paths,
            spans,
        })
    }
}
