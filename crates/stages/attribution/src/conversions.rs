//! Rows of sales and refunds to one conversion each, net of what was refunded.

use marketkit_core::prelude::*;
use marketkit_core::words::{plain, quoted};
use rayon::prelude::*;

use crate::counts::Counts;
use crate::refunds::{Refund, take_back};

/// Statuses, as [`plain`] normalises them, of rows that never became a sale.
const NO_SALE: [&str; 9] = [
    "cancelled",
    "canceled",
    "void",
    "voided",
    "failed",
    "declined",
    "rejected",
    "lost",
    "closedlost",
];
const REFUND: [&str; 3] = ["refund", "return", "chargeback"];
const REFUNDED: [&str; 2] = ["refunded", "returned"];

#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Conversion {
    pub customer: Option<PlSmallStr>,
    /// Empty until one is made up, where the row has none.
    pub id: PlSmallStr,
    pub at: i64,
    /// Net of `refunded`.
    pub value: i128,
    pub refunded: i128,
    /// Refunded in full, or a refund without its sale.
    pub is_undone: bool,
    /// At midnight, with no timed sale of its customer on that day.
    pub is_date_only: bool,
}

impl Conversion {
    pub fn counts(&self) -> bool {
        !self.is_undone
    }

    pub fn owner(&self) -> (&Option<PlSmallStr>, &PlSmallStr) {
        (&self.customer, &self.id)
    }
}

pub(crate) struct Conversions {
    /// By customer, time and id.
    pub sales: Vec<Conversion>,
    /// Refunds whose sale is not in the data.
    pub unmatched_refunds: Vec<Conversion>,
    pub counts: Counts<Settled>,
}

/// What is counted as rows become conversions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Settled {
    /// Rows without a date.
    Undated,
    /// Rows that were cancelled, failed or lost.
    Unsold,
    /// Rows with a value.
    Valued,
    /// Sales' rows without one.
    Unvalued,
    /// Rows with another's id, time and value.
    Repeated,
    /// Rows that came again within a day.
    Resent,
    /// Refunds that were matched by their customer and amount.
    Guessed,
    /// Refunds with no amount and no sale.
    Unknown,
    Sales,
    /// Sales that are not [only a date](Conversion::is_date_only).
    Timed,
    /// Sales that were refunded in full.
    Undone,
    /// The amount that was taken off sales.
    Refunded,
    /// Refunds without a sale, and their amount.
    Unmatched,
    UnmatchedAmount,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("converted_at", FieldType::Timestamp),
        Field::new("value", FieldType::Money).optional(),
        Field::new("conversion_id", FieldType::Id).optional(),
        Field::new("refund_of", FieldType::Id).optional(),
        Field::new("status", FieldType::Text).optional(),
        Field::new("converted", FieldType::Flag).optional(),
    ]
}

/// The rows so far, sorted into sales and refunds.
#[derive(Default)]
struct Lines {
    sales: Vec<Conversion>,
    refunds: Vec<Refund>,
    unsold: usize,
    unvalued: usize,
    undated: usize,
    valued: usize,
}

impl Lines {
    fn add(&mut self, rows: &DataFrame) -> Result<()> {
        let texts =
            |name: &str| Ok::<_, Error>(rows.column(name)?.str()?.downcast_as_array().iter());
        let (values, times) = (
            money::millionths(rows.column("value")?)?,
            frame::instants(rows, "converted_at")?,
        );
        self.undated += times.null_count();
        self.valued += values.len() - values.null_count();
        let ids = texts("conversion_id")?.zip(texts("refund_of")?);
        let statuses = texts("status")?
            .map(|status| status.map(plain).unwrap_or_default())
            .zip(rows.column("converted")?.bool()?.downcast_as_array());
        let numbers = times
            .downcast_as_array()
            .iter()
            .zip(values.downcast_as_array());
        for (((customer, (id, refund_of)), (at, given)), (status, converted)) in
            texts("customer_id")?.zip(ids).zip(numbers).zip(statuses)
        {
            let (Some(&at), value, status) = (at, given.copied().unwrap_or(0), status.as_str())
            else {
                continue;
            };
            let row = Conversion {
                customer: customer.map(Into::into),
                id: refund_of.or(id).unwrap_or_default().into(),
                at,
                ..Conversion::default()
            };
            let is_refund = value < 0 || refund_of.is_some() || REFUND.contains(&status);
            if !is_refund && (converted == Some(false) || NO_SALE.contains(&status)) {
                self.unsold += 1;
            } else if is_refund {
                self.refunds.push(Refund {
                    row,
                    amount: given.map(|given| given.abs()),
                    names_sale: refund_of.is_some(),
                });
            } else if REFUNDED.contains(&status) {
                self.sales.push(Conversion {
                    refunded: value,
                    is_undone: true,
                    ..row
                });
            } else {
                self.unvalued += usize::from(given.is_none());
                self.sales.push(Conversion { value, ..row });
            }
        }
        Ok(())
    }
}

impl Conversions {
    pub fn read(rows: LazyFrame, timezone: Tz) -> Result<Self> {
        let rows = typed_fields(rows, &fields(), timezone)?;
        let lines = Lines {
            sales: Vec::with_capacity(frame::count(rows.clone())? as usize),
            ..Lines::default()
        };
        let Lines {
            mut sales,
            refunds,
            unsold,
            unvalued,
            undated,
            valued,
        } = frame::fold_batches(rows, false, lines, |lines, mut batch| {
            lines.add(batch.rechunk_mut())
        })?;
        let mut counts = Counts::new();
        combine_lines(&mut sales, &mut counts)?;
        mark_date_only(&mut sales, timezone);
        let mut unmatched_refunds = take_back(&mut sales, refunds, &mut counts);
        combine_lines(&mut unmatched_refunds, &mut Counts::new())?;
        fill_missing_ids(&mut sales, "");
        fill_missing_ids(&mut unmatched_refunds, "refund-");

        let sales_that = |test: fn(&&Conversion) -> bool| sales.iter().filter(test).count();
        for (what, count) in [
            (Settled::Undated, undated),
            (Settled::Unsold, unsold),
            (Settled::Valued, valued),
            (Settled::Unvalued, unvalued),
            (Settled::Sales, sales.len()),
            (Settled::Timed, sales_that(|sale| !sale.is_date_only)),
            (Settled::Undone, sales_that(|sale| sale.is_undone)),
            (Settled::Unmatched, unmatched_refunds.len()),
        ] {
            counts.add(what, count);
        }
        let refunded = |rows: &[Conversion]| rows.iter().map(|row| row.refunded).sum();
        counts.add_amount(Settled::Refunded, refunded(&sales));
        counts.add_amount(Settled::UnmatchedAmount, refunded(&unmatched_refunds));
        Ok(Self {
            sales,
            unmatched_refunds,
            counts,
        })
    }

    /// Among rows with [`fields`], those that may be refunds.
    pub fn refunds_in(rows: LazyFrame) -> Result<LazyFrame> {
        let statuses = frame::collect(rows.clone().select([col("status").unique()]))?;
        let statuses = frame::texts(&statuses, "status")?.into_iter().flatten();
        let of_refunds = statuses.filter(|status| REFUND.contains(&plain(status).as_str()));
        let says_so = frame::is_among(&frame::text_column("status", of_refunds))?;
        let names_sale = col("refund_of").is_not_null();
        Ok(rows.filter(col("value").lt(lit(0)).or(names_sale).or(says_so)))
    }

    pub fn all(&self) -> impl Iterator<Item = &Conversion> + Clone {
        self.sales.iter().chain(&self.unmatched_refunds)
    }

    /// `conversion_id`, `customer_id`, `converted_at`, `conversion_count` and `conversion_value`.
    pub fn table(&self, timezone: Tz) -> Result<DataFrame> {
        let mut customers = StringChunkedBuilder::new("customer_id".into(), self.sales.len());
        self.all()
            .for_each(|conversion| customers.append_option(conversion.customer.as_deref()));
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("conversion_id", self.all().map(|conversion| &conversion.id)),
            customers.finish().into_column(),
            calendar::timestamps(
                "converted_at",
                self.all().map(|conversion| Some(conversion.at)).collect(),
                timezone,
            ),
            money::filled_column(
                "conversion_count",
                self.all()
                    .map(|conversion| i128::from(conversion.counts()) * money::UNIT)
                    .collect(),
            ),
            money::filled_column(
                "conversion_value",
                self.all().map(|conversion| conversion.value).collect(),
            ),
        ])?)
    }
}

/// Lines with one customer and id become one conversion, dated by the first. The result is in
/// order.
fn combine_lines(lines: &mut Vec<Conversion>, counts: &mut Counts<Settled>) -> Result<()> {
    // Most comparisons end at the first eight bytes, which need no call to compare.
    let lead = |line: &Conversion| {
        let (id, mut lead) = (line.customer.as_deref().unwrap_or_default().as_bytes(), 0);
        (0..8).for_each(|at| lead = lead << 8 | u64::from(id.get(at).copied().unwrap_or(0)));
        lead
    };
    lines.par_sort_by_cached_key(lead);
    let amounts = |line: &Conversion| (line.value, line.refunded, line.is_undone);
    let order = |a: &Conversion, b: &Conversion| {
        (a.owner(), a.at, amounts(a)).cmp(&(b.owner(), b.at, amounts(b)))
    };
    lines
        .par_chunk_by_mut(|a, b| lead(a) == lead(b))
        .for_each(|alike| alike.par_sort_unstable_by(order));
    let is_same = |a: &Conversion, b: &Conversion| !a.id.is_empty() && a.owner() == b.owner();
    let twice = lines.windows(2).filter(|pair| {
        is_same(&pair[0], &pair[1]) && (pair[0].at, pair[0].value) == (pair[1].at, pair[1].value)
    });
    counts.add(Settled::Repeated, twice.count());
    counts.add(Settled::Resent, clear_resent(lines.chunk_by_mut(is_same)));
    let mut spread_out = PlHashMap::new();
    lines.dedup_by(|line, first| {
        let is_line = is_same(line, first);
        if is_line {
            (first.value, first.refunded) =
                (first.value + line.value, first.refunded + line.refunded);
            first.is_undone &= line.is_undone;
            if line.at - first.at >= calendar::DAY && line.refunded == 0 {
                spread_out.insert(line.id.clone(), line.customer.clone());
            }
        }
        is_line
    });
    if let Some(line) = lines.iter().find(|line| {
        spread_out
            .get(&line.id)
            .is_some_and(|owner| *owner != line.customer)
    }) {
        let cause = format!(
            "the conversion id {} is on several days and several customers, so it does not name one conversion",
            quoted(&line.id)
        );
        return Err(Error::failed(cause).fix("take `conversion_id` out of the source's fields and `key` in marketkit.toml, or give it the column of order ids"));
    }
    for own in lines.chunk_by_mut(|a, b| a.customer == b.customer) {
        own.sort_by_key(|line| line.at);
    }
    Ok(())
}

/// An order's lines share an instant, so a line that comes again soon after is a reloaded page. Its
/// value becomes 0.
fn clear_resent<'a>(orders: impl Iterator<Item = &'a mut [Conversion]>) -> usize {
    let mut resent = 0;
    for lines in orders {
        let start = lines[0].at;
        let (first, later) = lines.split_at_mut(lines.partition_point(|line| line.at == start));
        for line in later
            .iter_mut()
            .filter(|line| line.value > 0 && line.at - start < calendar::DAY)
        {
            if first
                .binary_search_by_key(&line.value, |first| first.value)
                .is_ok()
            {
                line.value = 0;
                resent += 1;
            }
        }
    }
    resent
}

fn mark_date_only(sales: &mut [Conversion], timezone: Tz) {
    // Every zone's midnight is on a quarter of an hour, which spares most sales the calendar.
    const QUARTER_HOUR: i64 = calendar::DAY / 96;
    for own in sales.chunk_by_mut(|a, b| a.customer == b.customer) {
        let mut next = i64::MAX;
        for alike in own.chunk_by_mut(|a, b| a.at == b.at).rev() {
            let at = alike[0].at;
            let day = |at: i64| calendar::day_of(at, timezone);
            let is_date_only = at % QUARTER_HOUR == 0
                && at == calendar::start_of_day(day(at), timezone)
                && next >= calendar::end_of_day(day(at), timezone);
            alike
                .iter_mut()
                .for_each(|sale| sale.is_date_only = is_date_only);
            next = at;
        }
    }
}

/// An id from the customer and the time in UTC, which stays the same when other rows arrive.
fn fill_missing_ids(conversions: &mut [Conversion], prefix: &str) {
    let second = |conversion: &Conversion| conversion.at.div_euclid(1_000_000);
    for alike in conversions.chunk_by_mut(|a, b| a.customer == b.customer && second(a) == second(b))
    {
        for (conversion, number) in alike
            .iter_mut()
            .filter(|conversion| conversion.id.is_empty())
            .zip(1..)
        {
            let time = calendar::local(conversion.at, Tz::UTC)
                .map(|time| time.format("%Y%m%d-%H%M%S").to_string());
            let (customer, time) = (
                conversion.customer.as_deref().unwrap_or("anonymous"),
                time.unwrap_or_default(),
            );
            let repeat = if number > 1 {
                format!("-{number}")
            } else {
                String::new()
            };
            conversion.id = format!("{prefix}{customer}-{time}{repeat}").into();
        }
    }
}
