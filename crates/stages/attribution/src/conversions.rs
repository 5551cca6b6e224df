//! Rows of sales and refunds to one conversion each, net of what was refunded.

use marketkit_core::findings::Findings;
use marketkit_core::money::{self, Money};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, quoted};
use marketkit_core::{Error, Field, FieldType, Result, Tz, calendar, frame, typed_fields};
use rayon::prelude::*;

/// How far back among its customer's sales a refund without an id looks.
const MOST_SALES_SEARCHED: usize = 1_000;

pub(crate) struct Conversion {
    pub customer: Option<PlSmallStr>,
    /// Empty until one is made up, where the row has none.
    pub id: PlSmallStr,
    pub at: i64,
    /// Net of `refunded`.
    pub value: i128,
    pub refunded: i128,
}

impl Conversion {
    /// A sale that is refunded in full is no conversion any more, and a refund without its sale never was one.
    pub fn counts(&self) -> bool {
        self.refunded == 0 || self.value > 0
    }

    fn owner(&self) -> (&Option<PlSmallStr>, &PlSmallStr) {
        (&self.customer, &self.id)
    }
}

pub(crate) struct Conversions {
    /// By customer, time and id.
    pub sales: Vec<Conversion>,
    /// Refunds whose sale is not in the data.
    pub stray_refunds: Vec<Conversion>,
    pub findings: Findings,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("customer_id", FieldType::Id),
        Field::new("converted_at", FieldType::Timestamp),
        Field::new("value", FieldType::Money).optional(),
        Field::new("conversion_id", FieldType::Id).optional(),
        Field::new("refund_of", FieldType::Id).optional(),
    ]
}

impl Conversions {
    pub fn read(rows: LazyFrame, timezone: Tz) -> Result<Self> {
        let rows = frame::collect(typed_fields(rows, &fields(), timezone)?)?;
        let texts = |name: &str| Ok::<_, Error>(rows.column(name)?.str()?.iter());
        let values = money::millionths(rows.column("value")?)?;
        let ids = texts("conversion_id")?.zip(texts("refund_of")?);
        let times = frame::instants(&rows, "converted_at")?;
        let (mut sales, mut refunds) = (Vec::with_capacity(rows.height()), Vec::new());
        for ((customer, (id, refund_of)), (at, value)) in
            texts("customer_id")?.zip(ids).zip(times.iter().zip(values.iter()))
        {
            let (Some(at), value, customer) = (at, value.unwrap_or(0), customer.map(Into::into)) else { continue };
            if value < 0 || refund_of.is_some() {
                let id = refund_of.or(id).unwrap_or_default().into();
                refunds.push((
                    Conversion { customer, id, at, value: -value.abs(), refunded: value.abs() },
                    refund_of.is_some(),
                ));
            } else {
                sales.push(Conversion { customer, id: id.unwrap_or_default().into(), at, value, refunded: 0 });
            }
        }
        let mut findings = Findings::default();
        findings.drop_rows(times.null_count(), "a conversion without a date");
        if values.null_count() > 0 && values.null_count() < values.len() {
            findings.warnings.push(format!(
                "The value is empty, and counts as 0, on {}.",
                counted(values.null_count(), "conversion")
            ));
        }

        combine_lines(&mut sales, &mut findings)?;
        refunds.retain(|(refund, _)| refund.refunded > 0);
        let mut stray_refunds = take_back(&mut sales, refunds, &mut findings);
        combine_lines(&mut stray_refunds, &mut Findings::default())?;
        name_the_unnamed(&mut sales, "");
        name_the_unnamed(&mut stray_refunds, "refund-");
        Ok(Self { sales, stray_refunds, findings })
    }

    pub fn all(&self) -> impl Iterator<Item = &Conversion> + Clone {
        self.sales.iter().chain(&self.stray_refunds)
    }

    /// `conversion_id`, `customer_id`, `converted_at`, `conversion_count` and `conversion_value`.
    pub fn table(&self, timezone: Tz) -> Result<DataFrame> {
        let mut customers = StringChunkedBuilder::new("customer_id".into(), self.sales.len());
        self.all().for_each(|conversion| customers.append_option(conversion.customer.as_deref()));
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("conversion_id", self.all().map(|conversion| &conversion.id)),
            customers.finish().into_column(),
            calendar::timestamps("converted_at", self.all().map(|conversion| Some(conversion.at)).collect(), timezone),
            money::filled_column(
                "conversion_count",
                self.all().map(|conversion| i128::from(conversion.counts()) * money::UNIT).collect(),
            ),
            money::filled_column("conversion_value", self.all().map(|conversion| conversion.value).collect()),
        ])?)
    }

    pub fn describe_refunds(&self, currency: Option<&str>) -> Option<String> {
        let sum = |rows: &[Conversion]| Money(rows.iter().map(|row| row.refunded).sum());
        let in_full = self.sales.iter().filter(|sale| !sale.counts()).count();
        let of_sales = (sum(&self.sales).0 > 0).then(|| {
            format!(
                "Refunds took back {}, and with it {} refunded in full.",
                sum(&self.sales).rounded(currency),
                counted(in_full, "conversion")
            )
        });
        let of_strays = (!self.stray_refunds.is_empty()).then(|| {
            format!(
                "Refunds of {} have no sale in the data, and lower the unattributed value.",
                sum(&self.stray_refunds).rounded(currency)
            )
        });
        [of_sales, of_strays].into_iter().flatten().reduce(|a, b| format!("{a} {b}"))
    }
}

/// Lines with one customer and id become one conversion, dated by the first. The result is in order.
fn combine_lines(lines: &mut Vec<Conversion>, findings: &mut Findings) -> Result<()> {
    // Most comparisons end at the first eight bytes, which need no call to compare.
    let lead = |line: &Conversion| {
        let (id, mut lead) = (line.customer.as_deref().unwrap_or_default().as_bytes(), 0);
        (0..8).for_each(|at| lead = lead << 8 | u64::from(id.get(at).copied().unwrap_or(0)));
        lead
    };
    lines.par_sort_by_cached_key(lead);
    lines.par_chunk_by_mut(|a, b| lead(a) == lead(b)).for_each(|alike| {
        alike.par_sort_unstable_by(|a, b| (a.owner(), a.at, a.value).cmp(&(b.owner(), b.at, b.value)))
    });
    let is_same = |a: &Conversion, b: &Conversion| !a.id.is_empty() && a.owner() == b.owner();
    let twice = lines
        .windows(2)
        .filter(|pair| is_same(&pair[0], &pair[1]) && (pair[0].at, pair[0].value) == (pair[1].at, pair[1].value));
    if let twice @ 1.. = twice.count() {
        findings.warnings.push(format!(
            "Conversions repeat another's id, time and value on {}. Each counts as one conversion, with the values added as lines of an order; remove the repeats if they were sent twice.",
            counted(twice, "row")
        ));
    }
    let mut spread_out = PlHashMap::new();
    lines.dedup_by(|line, first| {
        let is_line = is_same(line, first);
        if is_line {
            (first.value, first.refunded) = (first.value + line.value, first.refunded + line.refunded);
            if line.at - first.at >= calendar::DAY && line.refunded == 0 {
                spread_out.insert(line.id.clone(), line.customer.clone());
            }
        }
        is_line
    });
    if let Some(line) = lines.iter().find(|line| spread_out.get(&line.id).is_some_and(|owner| *owner != line.customer))
    {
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

/// Takes each refund off its sale, and returns those that have none. A flag says that the id is known to be the sale's.
fn take_back(
    sales: &mut [Conversion],
    mut refunds: Vec<(Conversion, bool)>,
    findings: &mut Findings,
) -> Vec<Conversion> {
    refunds.sort_unstable_by(|(a, x), (b, y)| (a.at, a.owner(), a.value, x).cmp(&(b.at, b.owner(), b.value, y)));
    let mut by_id: PlHashMap<PlSmallStr, Vec<usize>> = refunds
        .iter()
        .filter(|(refund, _)| !refund.id.is_empty())
        .map(|(refund, _)| (refund.id.clone(), Vec::new()))
        .collect();
    for (index, sale) in sales.iter().enumerate().take_while(|_| !refunds.is_empty()) {
        by_id.get_mut(&sale.id).into_iter().for_each(|found| found.push(index));
    }
    let refund_sale = |sale: &mut Conversion, refund: &Conversion| {
        (sale.value, sale.refunded) = (sale.value + refund.value, sale.refunded + refund.refunded);
    };

    let mut ids_are_of_sales = false;
    refunds.retain(|(refund, is_named)| {
        let found = by_id.get(&refund.id).map_or(&[][..], Vec::as_slice);
        let sale = match found {
            &[only] if *is_named || refund.customer.is_none() || sales[only].customer.is_none() => Some(only),
            _ => found.binary_search_by(|&sale| sales[sale].customer.cmp(&refund.customer)).ok().map(|at| found[at]),
        };
        ids_are_of_sales |= sale.is_some() && !is_named;
        sale.map(|sale| refund_sale(&mut sales[sale], refund)).is_none()
    });

    let before = refunds.len();
    // Where refunds carry their sales' ids, an unknown one is a sale from before the data, and no other will do.
    refunds.retain(|(refund, is_named)| {
        let may_guess = refund.customer.is_some() && !is_named && (refund.id.is_empty() || !ids_are_of_sales);
        let end = sales.partition_point(|sale| (&sale.customer, sale.at) <= (&refund.customer, refund.at));
        let earlier = (0..end)
            .rev()
            .take(MOST_SALES_SEARCHED)
            .take_while(|&sale| may_guess && sales[sale].customer == refund.customer);
        let sale = earlier
            .filter(|&sale| sales[sale].value >= refund.refunded)
            .min_by_key(|&sale| sales[sale].value != refund.refunded);
        sale.map(|sale| refund_sale(&mut sales[sale], refund)).is_none()
    });
    if let guessed @ 1.. = before - refunds.len() {
        findings.warnings.push(format!(
            "No sale's id is on {}. Each was taken from its customer's latest earlier sale of that amount, or else of more.",
            counted(guessed, "refund")
        ));
    }
    refunds.into_iter().map(|(refund, _)| refund).collect()
}

/// An id from the customer and the time in UTC, which stays the same when other rows arrive.
fn name_the_unnamed(conversions: &mut [Conversion], prefix: &str) {
    let second = |conversion: &Conversion| conversion.at.div_euclid(1_000_000);
    for alike in conversions.chunk_by_mut(|a, b| a.customer == b.customer && second(a) == second(b)) {
        for (conversion, number) in alike.iter_mut().filter(|conversion| conversion.id.is_empty()).zip(1..) {
            let time = calendar::local(conversion.at, Tz::UTC).map(|time| time.format("%Y%m%d-%H%M%S").to_string());
            let (customer, time) = (conversion.customer.as_deref().unwrap_or("anonymous"), time.unwrap_or_default());
            let repeat = if number > 1 { format!("-{number}") } else { String::new() };
            conversion.id = format!("{prefix}{customer}-{time}{repeat}").into();
        }
    }
}
