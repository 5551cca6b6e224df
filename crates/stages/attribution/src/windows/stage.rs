//! The stage `windows`, which links in four passes, of which the two that hold the most can be
//! split.
//!
//! Refunds cross customers, so conversions are settled whole. Touches are then filtered row by row,
//! which leaves about a tenth of them, and only those are linked customer by customer.

use marketkit_core::change::Change;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;
use marketkit_core::{Revision, Section};

use super::index::{NEXT_SALE, NONE, SaleIndex};
use super::link::{Linked, Sales, Tally};
use super::survey::{Survey, TouchCounts};
use super::{Windows, findings, is_incomplete, milestone_fields, touch_fields};
use crate::Links;
use crate::conversions::{self, Conversions};
use crate::counts::Counts;

const SALES: &str = "#conversions";
const NEAR: &str = "#touches near a conversion";
const LENGTHS: &str = "#lengths";
const SURVEY: &str = "#survey";
const TALLIES: &str = "#tallies";
const LINKS: &str = "#links";

type Work = fn(Windows, &Tables<LazyFrame>, &Context) -> Result<Tables<LazyFrame>>;

/// All that is counted on the way, and remembered for the next run.
#[derive(Serialize, Deserialize)]
pub(super) struct Totals {
    pub survey: Survey,
    /// The touches near a conversion by the length of their window, where some are longer than
    /// `lookback`.
    pub lengths: Counts<i64>,
    pub tally: Tally,
}

impl Totals {
    /// From what the passes have left in `tables`.
    fn read(tables: &Tables<LazyFrame>) -> Result<Self> {
        Ok(Self {
            survey: tables.note(SURVEY)?,
            lengths: tables.note(LENGTHS)?,
            tally: Tally::sum(tables.notes(TALLIES)?),
        })
    }
}

impl StageConfig for Windows {
    const NAME: &'static str = "windows";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "touches"
conversions = "conversions"
lookback = "30d"
windows = [{ kind = "view", lookback = "1d" }]"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of touches: `customer_id`, `touched_at`, `channel` and optionally `campaign` and `kind`.",
        ),
        TableParameter::input(
            "conversions",
            "The table of conversions: `customer_id`, `converted_at` and optionally `value`, `conversion_id`, `refund_of`, `status` and `converted`.",
        ),
        TableParameter::optional(
            "milestones",
            "A table of `customer_id` and `reached_at`, such as becoming a lead, for the model `w_shaped`.",
        ),
    ];
}

impl Stage for Windows {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", touch_fields()).holding(100),
            Input::of("conversions", conversions::fields()).holding(400),
            Input::of("milestones", milestone_fields()),
        ])
    }

    /// They leave [`LINKS`], and the notes of [`Totals`].
    fn passes(&self) -> Vec<Pass<'_>> {
        let pass = |scope: Scope, work: Work| {
            Pass::new(scope, move |tables, context| {
                work(self.clone().timezone(context.timezone), tables, context)
            })
        };
        let link = pass(Scope::key("customer_id"), Self::link_customers);
        vec![
            pass(Scope::Global, Self::survey)
                .with("conversions", 190)
                .with("input", 0),
            pass(Scope::Row, Self::filter_touches)
                .over("input", 0)
                .with(SALES, 100)
                .with(SURVEY, 0),
            pass(Scope::Global, Self::count_lengths).with(NEAR, 0),
            link.over(NEAR, 150)
                .over(SALES, 150)
                .over("milestones", 60)
                .with(SURVEY, 0)
                .with(LENGTHS, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        self.outcome(inputs.get(LINKS)?, &Totals::read(inputs)?, context)
    }

    fn revise(
        &self,
        inputs: &Tables<LazyFrame>,
        changes: &Tables<Change>,
        memo: &str,
        context: &Context,
    ) -> Result<Option<Revision>> {
        let windows = self.clone().timezone(context.timezone);
        windows.relink(inputs, changes, serde_json::from_str(memo)?, context)
    }

    fn explain(
        &self,
        column: &str,
        rows: &DataFrame,
        inputs: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Vec<Section>> {
        if column != "conversion_id" {
            return Ok(Vec::new());
        }
        let conversions = Conversions::read(inputs.get("conversions")?, context.timezone)?;
        self.clone().timezone(context.timezone).explain_conversion(
            rows,
            inputs.get("input")?,
            &conversions,
        )
    }
}

impl Windows {
    /// `touches` has `customer_id`, `touched_at`, `channel` and optionally `campaign` and `kind`.
    /// `conversions` has `customer_id`, `converted_at` and optionally `value`, `conversion_id` and
    /// `refund_of`; a negative value is a refund.
    pub fn link(&self, touches: impl IntoFrame, conversions: impl IntoFrame) -> Result<Links> {
        let conversions = conversions.into_plan();
        if frame::schema_of(&conversions)?
            .get("currency")
            .is_some_and(DataType::is_string)
            && frame::count(
                conversions
                    .clone()
                    .select([col("currency").drop_nulls().unique()]),
            )? > 1
        {
            return Err(Error::failed(
                "the conversions are in more than one currency, and those never add without a rate",
            )
            .fix("convert `value` to one currency first, or keep the rows of one currency"));
        }
        let mut tables = Tables::of([("input", touches.into_plan()), ("conversions", conversions)]);
        tables.0.extend(
            self.milestones
                .clone()
                .map(|rows| ("milestones".into(), rows)),
        );
        let context = Context::new(self.timezone);
        let tables = Pass::run_all(&self.passes(), tables, &context)?;
        Links::read(self.run(&tables, &context)?.tables.main, self.timezone)
    }

    pub(super) fn outcome(
        &self,
        links: LazyFrame,
        totals: &Totals,
        context: &Context,
    ) -> Result<Outcome> {
        let Totals { survey, tally, .. } = totals;
        survey.require_times(tally.of(Linked::MissingSameDay))?;
        Outcome::new(links, findings::describe(self, survey, tally, context)).with_memo(totals)
    }

    /// The links of some `conversions` to the touches and milestones in `tables`, and what they count
    /// for in the lengths and the tally. `survey` and `lengths` are those of all conversions.
    pub(super) fn link_part(
        &self,
        mut tables: Tables<LazyFrame>,
        conversions: &Conversions,
        survey: &Survey,
        lengths: &Counts<i64>,
    ) -> Result<(LazyFrame, Counts<i64>, Tally)> {
        let context = &Context::new(self.timezone);
        tables
            .0
            .extend(self.clone().surveyed(conversions, survey)?.0);
        let near = self.clone().filter_touches(&tables, context)?.get(NEAR)?;
        tables.0.insert(NEAR.into(), frame::collect(near)?.lazy());
        let own = self.clone().count_lengths(&tables, context)?;
        tables.0.insert(LENGTHS.into(), note(lengths)?);
        let linked = self.clone().link_customers(&tables, context)?;
        Ok((
            linked.get(LINKS)?,
            own.note(LENGTHS)?,
            linked.note(TALLIES)?,
        ))
    }

    /// The longest window that covers a touch near a conversion.
    pub(super) fn longest_of(&self, lengths: &Counts<i64>) -> i64 {
        (lengths.keys().copied()).fold(self.lookback.micros(), i64::max)
    }

    fn survey(self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        let (conversions, touches) = (tables.get("conversions")?, tables.get("input")?);
        let (conversions, touches) = std::thread::scope(|scope| {
            let touches = scope.spawn(|| TouchCounts::of(touches, self.timezone));
            let conversions = Conversions::read(conversions, self.timezone);
            (
                conversions,
                touches
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let conversions = conversions?;
        let survey = Survey::new(&self, conversions.counts.clone(), touches?);
        self.surveyed(&conversions, &survey)
    }

    fn surveyed(self, conversions: &Conversions, survey: &Survey) -> Result<Tables<LazyFrame>> {
        // Where it is unsettled, the touches later on the day are looked for too, to count the
        // sales that would lose some.
        let reach = if survey.is_unsettled {
            self.same_day_touches(true)
        } else {
            self
        };
        Ok(Tables::of([
            (SALES, Sales::table(conversions, &reach)?.lazy()),
            (SURVEY, note(survey)?),
        ]))
    }

    /// The touches within the longest window before some sale, each with the number of the first
    /// such sale.
    fn filter_touches(self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        let given = tables.get("input")?;
        let survey: Survey = tables.note(SURVEY)?;
        let schema = frame::schema_of(&given)?;
        let index = SaleIndex::new(tables.get(SALES)?, self.longest())?;
        let next_sale = col("customer_id").map_many(
            move |columns| {
                Ok(index
                    .next_sales(columns[0].str()?, columns[1].i64()?)?
                    .into_column())
            },
            &[col("touched_at").to_physical()],
            |_, _| Ok(Field::new(NEXT_SALE.into(), DataType::UInt32)),
        );
        let mut touches = typed_fields(given, &touch_fields(), self.timezone)?;
        if survey.touches.anonymous + survey.touches.untagged > 0 {
            touches = touches.filter(is_incomplete().not());
        }
        let kept = touch_fields()
            .into_iter()
            .filter(|field| schema.contains(&field.name))
            .map(|field| col(field.name));
        let near = touches.select(kept.chain([next_sale.alias(NEXT_SALE)]).collect::<Vec<_>>());
        Ok(Tables::of([(
            NEAR,
            near.filter(col(NEXT_SALE).neq(lit(NONE))),
        )]))
    }

    fn count_lengths(self, tables: &Tables<LazyFrame>, _: &Context) -> Result<Tables<LazyFrame>> {
        let mut lengths = Counts::new();
        if self.longest() > self.lookback.micros() {
            let near = tables.get(NEAR)?;
            let kind = frame::text_or_null(&frame::schema_of(&near)?, "kind").alias("kind");
            let pairs = frame::collect(
                near.with_column(kind)
                    .group_by([col("channel"), col("kind")])
                    .agg([len()]),
            )?;
            for ((channel, kind), count) in frame::texts(&pairs, "channel")?
                .into_iter()
                .zip(frame::texts(&pairs, "kind")?)
                .zip(pairs.column("len")?.idx()?.into_no_null_iter())
            {
                let window = self.window_of(channel.unwrap_or_default(), kind.unwrap_or_default());
                lengths.add(self.length(window).micros(), count as usize);
            }
        }
        Ok(Tables::of([(LENGTHS, note(&lengths)?)]))
    }

    fn link_customers(
        mut self,
        tables: &Tables<LazyFrame>,
        _: &Context,
    ) -> Result<Tables<LazyFrame>> {
        self.milestones = tables.optional("milestones");
        let sales = Sales::read(tables.get(SALES)?)?;
        let (survey, longest) = (
            tables.note(SURVEY)?,
            self.longest_of(&tables.note(LENGTHS)?),
        );
        let (links, tally) = self.link_rows(tables.get(NEAR)?, sales, &survey, longest)?;
        Ok(Tables::of([(LINKS, links), (TALLIES, note(&tally)?)]))
    }
}
