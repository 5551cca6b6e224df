//! The stage `rfm`.

use derive_setters::Setters;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::cut_points::{CutPoints, add_scores, score_some, span_and_gap};
use crate::totals::{self, totals};
use crate::{findings, orders};

/// The totals of the as-of day or of the earlier one, whichever [`Pass::MERGED`] does not have.
const OTHER: &str = "#other_totals";

/// Recency, frequency, monetary value and their scores for each customer.
///
/// Writes `customer_id`, `recency_days`, `frequency`, `monetary`, `r_score`, `f_score` and
/// `m_score`, which rank customers; and `tenure_days`, `activity_score` and `is_new`, which go by
/// the usual time between two purchases. A customer with no purchase keeps a row, with frequency 0
/// and no recency or scores.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Rfm {
    /// The highest score, from 2 to 100.
    bins: u32,
    /// Score with the cut points of the last published run instead of fitting new ones.
    #[setters(skip)]
    freeze: bool,
    /// How long before the as-of day the table `earlier_scores` is, such as "90d".
    #[setters(skip)]
    earlier: Span,
    /// The zone in which days are counted. The default is UTC.
    #[serde(skip)]
    timezone: Tz,
    /// The last day that is seen. The default is the day of the last order.
    #[serde(skip)]
    as_of: Option<NaiveDate>,
}

impl Default for Rfm {
    fn default() -> Self {
        Self {
            bins: 5,
            freeze: false,
            earlier: Span::days(90),
            timezone: Tz::UTC,
            as_of: None,
        }
    }
}

impl Rfm {
    /// Five scores, in UTC, as of the last order.
    pub fn new() -> Self {
        Self::default()
    }

    /// A row per customer, from orders or order lines: `customer_id`, `ordered_at`, `amount` and
    /// optionally `order_id`.
    ///
    /// An order with a positive total is a purchase. Frequency counts purchases, recency is local
    /// days since the last one, and monetary value is the net of all orders, refunds included.
    pub fn score(&self, orders: impl IntoFrame) -> Result<DataFrame> {
        let measures = self.measure(orders.into_plan())?;
        let cut_points = CutPoints::fit(&measures, self.bins)?;
        add_scores(measures, cut_points.as_ref())
    }

    /// The cut points that [`Rfm::score`] would use, to keep for later data.
    pub fn fit(&self, orders: impl IntoFrame) -> Result<CutPoints> {
        CutPoints::fit(&self.measure(orders.into_plan())?, self.bins)?.ok_or_else(|| {
            Error::failed("no customer has a purchase, so there are no cut points to fit")
                .fix("give orders that have a customer id and a positive amount")
        })
    }

    /// Like [`Rfm::score`], with cut points that were fitted before.
    pub fn apply(&self, cut_points: &CutPoints, orders: impl IntoFrame) -> Result<DataFrame> {
        add_scores(self.measure(orders.into_plan())?, Some(cut_points))
    }

    fn measure(&self, lines: LazyFrame) -> Result<DataFrame> {
        self.check()?;
        let lines = orders::typed_to_add_up(lines, self.timezone)?;
        let as_of = match self.as_of {
            Some(day) => day,
            None => last_day(lines.clone())?.unwrap_or_default(),
        };
        let seen = calendar::is_before(
            col("ordered_at"),
            calendar::end_of_day(as_of, self.timezone),
        );
        let orders = orders::combine(orders::complete(lines.filter(seen))?.0)?;
        totals::measures(totals(Some(orders), None, self.timezone)?, as_of)
    }

    fn check(&self) -> Result<()> {
        if !(1..=3_660).contains(&self.earlier.whole_days()) {
            return Err(
                Error::usage(format!("`earlier` cannot be {}", self.earlier))
                    .fix("give from a day to ten years")
                    .about("earlier"),
            );
        }
        if (2..=100).contains(&self.bins) {
            return Ok(());
        }
        Err(Error::usage(format!("`bins` is {}", self.bins))
            .fix("set `bins` to a number from 2 to 100")
            .about("bins"))
    }

    fn earlier_day(&self, as_of: NaiveDate) -> NaiveDate {
        calendar::day_from_number(calendar::day_number(as_of) - self.earlier.whole_days())
            .unwrap_or_default()
    }

    fn end_of_earlier_day(&self, context: &Context) -> i64 {
        let day = self.earlier_day(context.as_of().unwrap_or_default());
        calendar::end_of_day(day, context.timezone)
    }

    /// Where both days are scored and each row is a whole order, the earlier day's totals are the
    /// ones to keep, since today's follow from them and the orders since. This is then their end.
    fn end_of_kept(&self, context: &Context) -> Option<i64> {
        let has_both = context.table_name("earlier_scores").is_some();
        (has_both && context.input_key == orders::KEY).then(|| self.end_of_earlier_day(context))
    }

    /// The `measures` of the earlier day, scored as today's customers are. It goes in batches, so
    /// that only one of the two tables is ever held.
    fn earlier_scores(
        &self,
        measures: LazyFrame,
        today: &DataFrame,
        cut_points: Option<CutPoints>,
    ) -> Result<LazyFrame> {
        let (span, gap) = span_and_gap(today, cut_points.as_ref())?;
        let span = span - f64::from(self.earlier.whole_days());
        let score = move |batch| score_some(batch, cut_points.as_ref(), span, gap);
        Ok(frame::map_batches(
            measures,
            Some(Arc::new(scores_schema())),
            score,
        ))
    }

    fn frozen(&self, context: &Context) -> Result<Option<CutPoints>> {
        match context.stored_model::<CutPoints>()?.filter(|_| self.freeze) {
            Some(stored) if stored.bins() != self.bins => Err(Error::usage(format!(
                "`bins` is {}, but the frozen cut points have {}",
                self.bins,
                stored.bins()
            ))
            .fix("run once with `freeze = false` to fit new cut points, or set `bins` back")
            .about("bins")),
            stored => Ok(stored),
        }
    }
}

impl StageConfig for Rfm {
    const NAME: &'static str = "rfm";
    const REVISION: u32 = 3;
    const EXAMPLE: &'static str = "input = \"orders\"\nbins = 5\ncut_points = \"rfm_cut_points\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of orders or order lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.",
        ),
        TableParameter::output(
            "cut_points",
            "A table to write the cut points to: `measure`, `score`, `above`, `up_to` and `bins`.",
        ),
        TableParameter::output(
            "earlier_scores",
            "A table to write the scores of an `earlier` day to, which is in `scored_on`. They go by today's cut points, so that a change is the customer's own.",
        ),
    ];
}

impl Stage for Rfm {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", orders::fields())])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(scores_schema())
            .with_side("cut_points", CutPoints::table_schema())
            .with_side("earlier_scores", earlier_schema()))
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let is_before = |end| calendar::is_before(col("ordered_at"), end);
        let add_up_kept = move |inputs: &Tables<LazyFrame>, context: &Context| {
            let mut lines = complete_lines(inputs, context)?;
            if let Some(end) = self.end_of_kept(context) {
                lines = lines.filter(is_before(end));
            }
            let totals = totals_of(lines, None, context)?;
            Ok(Tables::of([(Pass::MERGED, totals)]))
        };
        // An added row must be a whole order: one more line could turn a purchase into none.
        let merge = |both, context: &Context| {
            let are_whole = context.input_key == orders::KEY;
            are_whole.then(|| totals(None, Some(both), context.timezone).ok())?
        };
        let add_up_other = move |inputs: &Tables<LazyFrame>, context: &Context| {
            let lines = complete_lines(inputs, context)?;
            let (lines, kept) = match self.end_of_kept(context) {
                Some(end) => (
                    lines.filter(calendar::is_from(col("ordered_at"), end)),
                    Some(inputs.get(Pass::MERGED)?),
                ),
                None if context.table_name("earlier_scores").is_none() => (lines.limit(0), None),
                None => (
                    lines.filter(is_before(self.end_of_earlier_day(context))),
                    None,
                ),
            };
            Ok(Tables::of([(OTHER, totals_of(lines, kept, context)?)]))
        };
        let by_customer = || Scope::key("customer_id");
        vec![
            Pass::new(by_customer(), add_up_kept)
                .over("input", 144)
                .until("ordered_at", |context| self.end_of_kept(context))
                .merging(merge),
            Pass::new(by_customer(), add_up_other)
                .over("input", 144)
                .over(Pass::MERGED, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let as_of = context.as_of().ok_or_else(|| {
            Error::failed("no source of this job has a dated row, so there is no day to count recency from")
                .fix("check that the files have rows below their header, and that the source has `event_time`")
        })?;
        let day = self.earlier_day(as_of);
        let (of_today, of_earlier_day) = match self.end_of_kept(context) {
            Some(_) => (OTHER, Pass::MERGED),
            None => (Pass::MERGED, OTHER),
        };
        let measures = totals::measures(inputs.get(of_today)?, as_of)?;
        let frozen = self.frozen(context)?;
        let is_frozen = frozen.is_some();
        let cut_points = if is_frozen {
            frozen
        } else {
            CutPoints::fit(&measures, self.bins)?
        };
        let scored = add_scores(measures, cut_points.as_ref())?;
        let cut_table = match &cut_points {
            Some(cut_points) => cut_points.table()?,
            None => DataFrame::empty_with_schema(&CutPoints::table_schema()),
        };
        let scored_on = lit(calendar::day_number(day))
            .cast(DataType::Date)
            .alias("scored_on");
        let earlier = totals::measured(inputs.get(of_earlier_day)?, day);
        let earlier = self
            .earlier_scores(earlier, &scored, cut_points.clone())?
            .with_column(scored_on);
        let mut findings = findings::describe(&scored, cut_points.as_ref(), is_frozen, context)?;
        findings.dropped = orders::complete(inputs.get("input")?)?.1.dropped;
        Outcome::new(scored.lazy(), findings)
            .with_side("cut_points", cut_table.lazy())
            .with_side("earlier_scores", earlier)
            .with_model(cut_points.as_ref())
    }
}

fn scores_schema() -> Schema {
    frame::schema([
        ("customer_id", DataType::String),
        ("recency_days", DataType::Int64),
        ("frequency", DataType::Int64),
        ("monetary", money::DATA_TYPE),
        ("r_score", DataType::Int64),
        ("f_score", DataType::Int64),
        ("m_score", DataType::Int64),
        ("tenure_days", DataType::Int64),
        ("activity_score", DataType::Int64),
        ("is_new", DataType::Boolean),
    ])
}

fn earlier_schema() -> Schema {
    let mut schema = scores_schema();
    schema.insert("scored_on".into(), DataType::Date);
    schema
}

fn complete_lines(inputs: &Tables<LazyFrame>, context: &Context) -> Result<LazyFrame> {
    Ok(orders::complete(orders::typed_to_add_up(
        inputs.get("input")?,
        context.timezone,
    )?)?
    .0)
}

fn totals_of(lines: LazyFrame, known: Option<LazyFrame>, context: &Context) -> Result<LazyFrame> {
    let orders = orders::combine_unless_keyed(lines, context)?;
    totals(Some(orders), known, context.timezone)
}

fn last_day(lines: LazyFrame) -> Result<Option<NaiveDate>> {
    let last = frame::collect(lines.select([col("ordered_at").max().dt().date()]))?;
    Ok(last
        .column("ordered_at")?
        .date()?
        .physical()
        .get(0)
        .and_then(calendar::day_from_number))
}
