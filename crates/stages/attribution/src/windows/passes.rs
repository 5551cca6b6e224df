//! Linking in four passes, of which the two that hold the most can be split.
//!
//! Refunds cross customers, so conversions are settled whole. Touches are then filtered row by row, which leaves about
//! a tenth of them, and only those are linked customer by customer.

use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::index::{NEXT_SALE, NONE, SaleIndex};
use super::link::Sales;
use super::{Windows, findings, is_incomplete, touch_fields};
use crate::conversions::Conversions;

const SALES: &str = "#conversions";
const NEAR: &str = "#touches near a conversion";
const LONGEST: &str = "#longest";
pub(super) const SURVEY: &str = "#survey";
pub(super) const TALLIES: &str = "#tallies";
pub(super) const LINKS: &str = "#links";

/// Fewer conversions may all be at midnight by chance or by hand.
const MIN_DATE_ONLY: usize = 20;

/// What is known before any touch is linked.
#[derive(Serialize, Deserialize)]
pub(super) struct Survey {
    pub of_conversions: Findings,
    pub sales: usize,
    /// The sales have no times, and nothing says whether touches later on their days count.
    pub is_unsettled: bool,
    pub touches: TouchCounts,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TouchCounts {
    pub all: u64,
    pub anonymous: u64,
    /// Touches with a customer, but without a channel or a time.
    pub untagged: u64,
    /// The times of the first and the last usable touch.
    pub span: Option<(i64, i64)>,
}

impl TouchCounts {
    fn of(touches: LazyFrame, timezone: Tz) -> Result<Self> {
        let touches = typed_fields(touches, &touch_fields(), timezone)?;
        // As filters on nulls, these are answered from Parquet's statistics where there are none.
        let anonymous = frame::count(touches.clone().filter(col("customer_id").is_null()))?;
        let incomplete = frame::count(touches.clone().filter(is_incomplete()))?;
        let time = || col("touched_at").to_physical();
        let usable = if incomplete > 0 { touches.filter(is_incomplete().not()) } else { touches };
        let ends = frame::collect(usable.select([time().min().alias("first"), time().max().alias("last"), len()]))?;
        let end = |name: &str| Ok::<_, Error>(ends.column(name)?.get(0)?.extract::<i64>());
        Ok(Self {
            all: end("len")?.unwrap_or(0) as u64 + incomplete,
            anonymous,
            untagged: incomplete - anonymous,
            span: end("first")?.zip(end("last")?),
        })
    }
}

type Work = fn(Windows, &Tables<LazyFrame>, &Context) -> Result<Tables<LazyFrame>>;

/// They leave [`LINKS`], [`SURVEY`] and [`TALLIES`].
pub(super) fn of(windows: &Windows) -> Vec<Pass<'_>> {
    let pass = |scope: Scope, work: Work| {
        Pass::new(scope, move |tables, context| work(windows.clone().timezone(context.timezone), tables, context))
    };
    let link = pass(Scope::key("customer_id"), Windows::link_customers);
    vec![
        pass(Scope::Global, Windows::survey).with("conversions", 190).with("input", 0),
        pass(Scope::Row, Windows::filter_touches).over("input", 0).with(SALES, 100).with(SURVEY, 0),
        pass(Scope::Global, Windows::find_longest).with(NEAR, 0),
        link.over(NEAR, 150).over(SALES, 150).over("milestones", 60).with(SURVEY, 0).with(LONGEST, 0),
    ]
}

impl Windows {
    fn survey(self, tables: &Tables<LazyFrame>, context: &Context) -> Result<Tables<LazyFrame>> {
        let (conversions, touches) = (tables.get("conversions")?, tables.get("input")?);
        let (conversions, touches) = std::thread::scope(|scope| {
            let touches = scope.spawn(|| TouchCounts::of(touches, self.timezone));
            let conversions = Conversions::read(conversions, self.timezone);
            (conversions, touches.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (conversions, touches) = (conversions?, touches?);
        let sales = &conversions.sales;
        let survey = Survey {
            of_conversions: findings::of_conversions(&conversions, context.currency.as_deref()),
            sales: sales.len(),
            is_unsettled: self.same_day_touches.is_none()
                && !sales.is_empty()
                && sales.iter().all(|sale| sale.is_date_only),
            touches,
        };
        // Where it is unsettled, the touches later on the day are looked for too, to count the sales that would lose some.
        let reach = if survey.is_unsettled { self.same_day_touches(true) } else { self };
        Ok(Tables::of([(SALES, Sales::table(&conversions, &reach)?.lazy()), (SURVEY, note(&survey)?)]))
    }

    /// The touches within the longest window before some sale, each with the number of the first such sale.
    fn filter_touches(self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        let given = tables.get("input")?;
        let survey: Survey = tables.note(SURVEY)?;
        let schema = frame::schema_of(&given)?;
        let index = SaleIndex::new(tables.get(SALES)?, self.longest())?;
        let next_sale = col("customer_id").map_many(
            move |columns| Ok(index.next_sales(columns[0].str()?, columns[1].i64()?)?.into_column()),
            &[col("touched_at").to_physical()],
            |_, _| Ok(Field::new(NEXT_SALE.into(), DataType::UInt32)),
        );
        let mut touches = typed_fields(given, &touch_fields(), self.timezone)?;
        if survey.touches.anonymous + survey.touches.untagged > 0 {
            touches = touches.filter(is_incomplete().not());
        }
        let kept = touch_fields().into_iter().filter(|field| schema.contains(&field.name)).map(|field| col(field.name));
        let near = touches.select(kept.chain([next_sale.alias(NEXT_SALE)]).collect::<Vec<_>>());
        Ok(Tables::of([(NEAR, near.filter(col(NEXT_SALE).neq(lit(NONE))))]))
    }

    /// The longest window that covers a touch near a conversion.
    fn find_longest(self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        let mut longest = self.lookback.micros();
        if self.longest() > longest {
            let near = tables.get(NEAR)?;
            let kind = frame::text_or_null(&frame::schema_of(&near)?, "kind").alias("kind");
            let pairs = frame::collect(near.with_column(kind).group_by([col("channel"), col("kind")]).agg([len()]))?;
            for (channel, kind) in frame::texts(&pairs, "channel")?.into_iter().zip(frame::texts(&pairs, "kind")?) {
                let window = self.window_of(channel.unwrap_or_default(), kind.unwrap_or_default());
                longest = longest.max(self.length(window).micros());
            }
        }
        Ok(Tables::of([(LONGEST, note(&longest)?)]))
    }

    fn link_customers(mut self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        self.milestones = tables.optional("milestones");
        let sales = Sales::read(tables.get(SALES)?)?;
        let survey = tables.note(SURVEY)?;
        let (links, tally) = self.link_rows(tables.get(NEAR)?, sales, &survey, tables.note(LONGEST)?)?;
        Ok(Tables::of([(LINKS, links), (TALLIES, note(&tally)?)]))
    }
}

impl Survey {
    /// A date alone reads as midnight, which would lose the touches that led to the sale on its own day.
    /// `missing` sales would lose some.
    pub fn require_times(&self, missing: usize) -> Result<()> {
        match missing as f64 / self.sales as f64 {
            share if self.sales < MIN_DATE_ONLY || share < 0.1 => Ok(()),
            share => Err(Error::failed(format!(
                "the conversions have dates but no times, and {} of them have a touch later on the same day, which may have come before or after",
                percent(share)
            ))
            .fix("export the conversions with their times, or set `same_day_touches` to true (such touches count) or false")
            .about("same_day_touches")),
        }
    }
}
