//! Each conversion's touches in order, from the touches near some customers' conversions.

use marketkit_core::codes::{Coded, Key};
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, quoted, thousands};
use rayon::prelude::*;

use super::index::{IS_SALE, NEXT_SALE, UNTIL};
use super::survey::Survey;
use super::{Windows, milestone_fields};
use crate::conversions::{Conversion, Conversions};
use crate::counts::Counts;
use crate::{UNATTRIBUTED, links};

/// Links beyond one for each touch, which only reuse makes.
const MAX_REUSED_PER_CUSTOMER: usize = 2_000_000;
const MAX_REUSED: usize = 50_000_000;

/// A conversion's place among all of them, in which a touch's [`NEXT_SALE`] counts.
const NUMBER: &str = "_number";

/// What is counted as conversions are linked. The first four are of conversions that count.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Linked {
    Conversions,
    Touched,
    /// Their window starts before the touches do.
    Cut,
    /// They come over a day after the last touch.
    Late,
    Value,
    /// They have only a date, and a touch later on it that does not count.
    MissingSameDay,
    /// Their first or last touch is one of several channels at one instant.
    Tied,
    /// The touches near a conversion that a window of its own covers, and those of a channel.
    Window(usize),
    Channel(String),
}

pub(super) type Tally = Counts<Linked>;

/// The conversions of some customers: sales by customer and time, and then refunds without a sale.
pub(super) struct Sales {
    rows: DataFrame,
    at: Vec<i64>,
    /// For each sale, where its customer's sales end.
    customer_ends: Vec<u32>,
}

impl Sales {
    pub fn table(conversions: &Conversions, reach: &Windows) -> Result<DataFrame> {
        let count = conversions.all().count();
        Ok(conversions.table(reach.timezone)?.hstack(&[
            Column::new(NUMBER.into(), Vec::from_iter(0..count as u32)),
            Column::new(
                UNTIL.into(),
                conversions
                    .all()
                    .map(|conversion| reach.until(conversion))
                    .collect::<Vec<_>>(),
            ),
            frame::flag_column(
                IS_SALE,
                (0..count).map(|number| number < conversions.sales.len()),
            ),
        ])?)
    }

    pub fn read(table: LazyFrame) -> Result<Self> {
        let mut rows = table.collect()?;
        if !rows.column(NUMBER)?.u32()?.into_no_null_iter().is_sorted() {
            rows = rows.sort([NUMBER], Default::default())?;
        }
        rows.rechunk_mut_par();
        let sales = rows.column(IS_SALE)?.bool()?.num_trues();
        let ids = rows.column("customer_id")?.str()?.head(Some(sales));
        let mut customer_ends = vec![ids.null_count() as u32; ids.null_count()];
        for own in Key::of_each(&ids.drop_nulls()).chunk_by(PartialEq::eq) {
            customer_ends.extend(std::iter::repeat_n(
                (customer_ends.len() + own.len()) as u32,
                own.len(),
            ));
        }
        Ok(Self {
            at: frame::instants(&rows, "converted_at")?
                .into_no_null_iter()
                .collect(),
            rows,
            customer_ends,
        })
    }

    fn len(&self) -> usize {
        self.customer_ends.len()
    }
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

impl Windows {
    /// `longest` is the length of the longest window in use.
    pub(super) fn link_rows(
        &self,
        near: LazyFrame,
        sales: Sales,
        survey: &Survey,
        longest: i64,
    ) -> Result<(LazyFrame, Tally)> {
        let mut near = frame::collect(near.drop(cols(["customer_id"])))?;
        near.rechunk_mut_par();
        let mut tally = Tally::new();
        let touches = self.counting(&near, &sales, survey, &mut tally)?;
        let touch_counts = count_links(&touches, &sales)?;

        // A conversion without touches still has a row.
        let mut starts = vec![0];
        touch_counts
            .iter()
            .for_each(|count| starts.push(starts[starts.len() - 1] + count.max(&1)));
        let (mut next, mut linked) = (starts.clone(), vec![None; starts[touch_counts.len()]]);
        for touch in &touches {
            for sale in touch.sale..touch.sale + touch.sales {
                linked[next[sale as usize]] = Some(touch);
                next[sale as usize] += 1;
            }
        }

        let is_cut = |(index, &at): (usize, &i64)| {
            index < sales.len()
                && survey
                    .touches
                    .span
                    .is_none_or(|(first, _)| at - longest < first)
        };
        let is_cut: Vec<bool> = sales.at.iter().enumerate().map(is_cut).collect();
        let counts = money::millionths(sales.rows.column("conversion_count")?)?;
        let counting = counts.into_no_null_iter().map(|count| count > 0);
        let counting = Vec::from_iter(counting.enumerate().filter(|own| own.1).map(|own| own.0));
        let that = |test: &dyn Fn(usize) -> bool| counting.iter().filter(|own| test(**own)).count();
        let end = (survey.touches.span).map_or(i64::MAX, |(_, last)| last + calendar::DAY);
        let journeys = starts.windows(2).map(|rows| &linked[rows[0]..rows[1]]);
        tally.add(Linked::Conversions, counting.len());
        tally.add(Linked::Touched, that(&|own| touch_counts[own] > 0));
        tally.add(Linked::Cut, that(&|own| is_cut[own]));
        tally.add(Linked::Late, that(&|own| sales.at[own] > end));
        tally.add(
            Linked::Tied,
            journeys.filter(|own| has_tied_end(own)).count(),
        );
        let value = money::total(sales.rows.column("conversion_value")?)?;
        tally.add_amount(Linked::Value, value.0);

        let own = sales.rows.drop_many([NUMBER, UNTIL, IS_SALE]).hstack(&[
            calendar::timestamps(
                "window_start",
                sales.at.iter().map(|at| Some(at - longest)).collect(),
                self.timezone,
            ),
            Column::new("window_is_cut".into(), &is_cut),
        ])?;
        let owners = touch_counts
            .iter()
            .zip(0..)
            .flat_map(|(&count, owner)| std::iter::repeat_n(owner, count.max(1)));
        let positions = touch_counts
            .iter()
            .flat_map(|&count| i64::from(count > 0)..=count as i64);
        let touch_rows: IdxCa = linked
            .iter()
            .map(|touch| touch.map(|touch| touch.row))
            .collect();
        let rows = DataFrame::new_infer_height(vec![
            IdxCa::from_vec("_conversion".into(), owners.collect()).into_column(),
            Column::new("position".into(), positions.collect::<Vec<i64>>()),
            touch_rows.with_name("_touch".into()).into_column(),
            Column::new(
                "is_milestone".into(),
                self.mark_milestones(&sales, survey, &starts, &linked)?,
            ),
        ])?;
        let labels =
            ["campaign", "kind"].map(|name| frame::text_or_null(near.schema(), name).alias(name));
        let looked_up = [
            look_up("_conversion", own),
            look_up("_touch", near.drop(NEXT_SALE)?),
        ];
        let rows = (rows
            .lazy()
            .with_columns(looked_up)
            .unnest(cols(["_conversion", "_touch"]), None))
        .with_columns(labels)
        .with_column(col("channel").fill_null(lit(UNATTRIBUTED)));
        Ok((
            rows.select(
                links::fields()
                    .into_iter()
                    .map(|field| col(field.name))
                    .collect::<Vec<_>>(),
            ),
            tally,
        ))
    }

    /// The time of the last touch that can count for `sale`.
    pub(super) fn until(&self, sale: &Conversion) -> i64 {
        if self.same_day_touches == Some(true) && sale.is_date_only {
            calendar::end_of_day(calendar::day_of(sale.at, self.timezone), self.timezone) - 1
        } else {
            sale.at
        }
    }

    /// Those of `near` that count for some sale, in order.
    fn counting(
        &self,
        near: &DataFrame,
        sales: &Sales,
        survey: &Survey,
        tally: &mut Tally,
    ) -> Result<Vec<Touch>> {
        let coded = |name: &str| {
            near.column(name)
                .ok()
                .map(|texts| texts.str().map(Coded::new))
                .transpose()
        };
        let (channels, campaigns, kinds) = (
            Coded::new(near.column("channel")?.str()?),
            coded("campaign")?,
            coded("kind")?,
        );
        let code =
            |coded: &Option<Coded>, row: usize| coded.as_ref().map_or(0, |coded| coded.codes[row]);
        let numbers = near.column(NEXT_SALE)?.u32()?.into_no_null_iter();
        let touch = |(row, (sale, at))| Touch {
            sale,
            at,
            channel: channels.codes[row],
            campaign: code(&campaigns, row),
            kind: code(&kinds, row),
            row: row as IdxSize,
            sales: 0,
        };
        let mut touches: Vec<Touch> = numbers
            .zip(frame::instants(near, "touched_at")?.into_no_null_iter())
            .enumerate()
            .map(touch)
            .collect();
        touches.par_sort_unstable();

        let numbers = sales
            .rows
            .column(NUMBER)?
            .u32()?
            .downcast_as_array()
            .values();
        let mut next = 0;
        let mut windows = PlHashMap::new();
        let mut missing = PlHashSet::new();
        touches.retain_mut(|touch| {
            next += numbers[next..]
                .iter()
                .take_while(|&&number| number < touch.sale)
                .count();
            let (mut first, end) = (next, sales.customer_ends[next] as usize);
            if survey.is_unsettled && touch.at > sales.at[next] {
                missing.insert(next);
                first += sales.at[next..end].partition_point(|&at| at < touch.at);
                if first == end || sales.at[first] - self.longest() > touch.at {
                    return false;
                }
            }
            let (_, length, count) =
                windows
                    .entry((touch.channel, touch.kind))
                    .or_insert_with(|| {
                        let kind = kinds
                            .as_ref()
                            .map_or("", |kinds| kinds.name(touch.row as usize));
                        let window = self.window_of(channels.name(touch.row as usize), kind);
                        (window, self.length(window).micros(), 0)
                    });
            *count += 1;
            let later = &sales.at[first..if self.reuse_touches { end } else { first + 1 }];
            (touch.sale, touch.sales) = (
                first as u32,
                later.partition_point(|at| at - *length <= touch.at) as u32,
            );
            touch.sales > 0
        });
        if !missing.is_empty() {
            touches.par_sort_unstable();
        }
        tally.add(Linked::MissingSameDay, missing.len());
        for ((channel, _), (window, _, count)) in windows {
            let name = channels.names[channel as usize].clone();
            for what in window
                .map(Linked::Window)
                .into_iter()
                .chain([Linked::Channel(name)])
            {
                tally.add(what, count);
            }
        }
        Ok(touches)
    }

    /// For each link, whether it is its conversion's last touch up to the first milestone that
    /// follows a touch.
    fn mark_milestones(
        &self,
        sales: &Sales,
        survey: &Survey,
        starts: &[usize],
        linked: &[Option<&Touch>],
    ) -> Result<Vec<bool>> {
        let mut marks = vec![false; linked.len()];
        let Some(rows) = self.milestones.clone() else {
            return Ok(marks);
        };
        let rows = frame::collect(typed_fields(rows, &milestone_fields(), self.timezone)?)?;
        let reached = rows
            .column("customer_id")?
            .str()?
            .iter()
            .zip(frame::instants(&rows, "reached_at")?.iter());
        let mut milestones: Vec<(&str, i64)> = reached
            .filter_map(|(customer, at)| customer.zip(at))
            .collect();
        milestones.par_sort_unstable();
        let ends = if survey.is_unsettled {
            &sales.at[..]
        } else {
            sales.rows.column(UNTIL)?.i64()?.cont_slice()?
        };
        for ((customer, &until), rows) in sales
            .rows
            .column("customer_id")?
            .str()?
            .iter()
            .zip(ends)
            .zip(starts.windows(2))
        {
            let journey = &linked[rows[0]..rows[1]];
            let (Some(customer), Some(first)) = (customer, journey[0]) else {
                continue;
            };
            let milestone = milestones
                .get(milestones.partition_point(|&milestone| milestone < (customer, first.at)));
            if let Some((_, at)) = milestone.filter(|&&milestone| milestone <= (customer, until)) {
                marks[rows[0]
                    + journey
                        .partition_point(|touch| touch.is_some_and(|touch| touch.at <= *at))
                    - 1] = true;
            }
        }
        Ok(marks)
    }
}

fn has_tied_end(journey: &[Option<&Touch>]) -> bool {
    fn starts_tied<'a>(mut touches: impl Iterator<Item = &'a &'a Touch>) -> bool {
        touches.next().is_some_and(|end| {
            touches
                .take_while(|touch| touch.at == end.at)
                .any(|touch| touch.channel != end.channel)
        })
    }
    starts_tied(journey.iter().flatten()) || starts_tied(journey.iter().flatten().rev())
}

/// The rows of `table` that the column `index` names, batch by batch, so that they are never all in
/// memory.
fn look_up(index: &str, mut table: DataFrame) -> Expr {
    let columns = DataType::Struct(table.schema().iter_fields().collect());
    table.rechunk_mut_par();
    col(index).map(
        move |rows| {
            let found = table
                .columns()
                .iter()
                .map(|column| column.take(rows.idx()?))
                .collect::<PolarsResult<Vec<_>>>()?;
            Ok(StructChunked::from_columns(rows.name().clone(), rows.len(), &found)?.into_column())
        },
        move |_, rows| Ok(Field::new(rows.name().clone(), columns.clone())),
    )
}

/// The number of touches of each conversion, found before any link is made.
fn count_links(touches: &[Touch], sales: &Sales) -> Result<Vec<usize>> {
    let mut changes = vec![0_isize; sales.at.len() + 1];
    for touch in touches {
        changes[touch.sale as usize] += 1;
        changes[(touch.sale + touch.sales) as usize] -= 1;
    }
    let running = changes[..sales.at.len()].iter().scan(0, |count, change| {
        *count += change;
        Some(*count as usize)
    });
    let end_of = |touch: &Touch| sales.customer_ends[touch.sale as usize];
    let mut all_reused = 0;
    for own in touches.chunk_by(|a, b| end_of(a) == end_of(b)) {
        let links: usize = own.iter().map(|touch| touch.sales as usize).sum();
        all_reused += links - own.len();
        if links - own.len() > MAX_REUSED_PER_CUSTOMER {
            let cause = format!(
                "the customer {} has {} touches in the windows of {}, but at most {} may be reused for one customer; it is probably a bot or a shared id",
                quoted(
                    sales
                        .rows
                        .column("customer_id")?
                        .str()?
                        .get(own[0].sale as usize)
                        .unwrap_or_default()
                ),
                thousands(links),
                counted(
                    sales
                        .customer_ends
                        .iter()
                        .filter(|&&end| end == end_of(&own[0]))
                        .count(),
                    "conversion"
                ),
                thousands(MAX_REUSED_PER_CUSTOMER)
            );
            return Err(Error::failed(cause).fix(
                "remove it with `marketkit forget customer ID`, set `reuse_touches = false`, or shorten `lookback`",
            ));
        }
    }
    if all_reused > MAX_REUSED {
        let cause = format!(
            "touches are reused {} times, and the limit is {}",
            thousands(all_reused),
            thousands(MAX_REUSED)
        );
        return Err(Error::failed(cause)
            .fix("set `reuse_touches = false`, shorten `lookback`, or use a shorter period"));
    }
    Ok(running.collect())
}
