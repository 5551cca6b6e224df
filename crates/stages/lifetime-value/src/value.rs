//! The stage `lifetime_value`: each customer's future under the fitted models.

use marketkit_core::Cancellation;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::money::CENT;
use marketkit_core::prelude::*;
use marketkit_numeric::statistics;
use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::back_test::BackTest;
use crate::buying::Buying;
use crate::findings;
use crate::model::ValueModel;
use crate::purchases::{self, History, Purchases};
use crate::summary::{Periods, Summary};

const PERIODS: &str = "#periods";
const CUSTOMERS: &str = "#customers";
/// Of a 90% interval.
const TAILS: [f64; 2] = [0.05, 0.95];
/// The horizon is discounted in this many equal parts, each from its middle.
const PARTS: u32 = 4;

/// Predicts each customer's purchases and their discounted value, and tests that on a held-back
/// period.
///
/// Writes `customer_id`, `purchase_days`, `p_alive`, `expected_purchases` (`purchases_lower`,
/// `purchases_upper`), `purchase_value` and `lifetime_value` (`value_lower`, `value_upper`).
/// Purchases count days with one. Intervals are 90%. Values are revenue net of refunds, not profit.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct LifetimeValue {
    /// The time after the as-of day that counts.
    horizon: Span,
    /// The yearly rate at which later revenue is discounted.
    discount_rate: f64,
    /// Predict with the parameters of the last published run instead of fitting new ones.
    freeze: bool,
}

impl Default for LifetimeValue {
    fn default() -> Self {
        Self {
            horizon: Span::days(365),
            discount_rate: 0.1,
            freeze: false,
        }
    }
}

/// The future of all who are still customers and have the same repeats and age.
struct Outlook {
    at_least: Vec<f64>,
    purchases: f64,
    squares: f64,
    discounted: f64,
}

#[derive(Clone, Copy)]
struct Future {
    p_alive: f64,
    purchases: f64,
    purchase_bounds: [i64; 2],
    purchase_value: f64,
    value: f64,
    value_bounds: [f64; 2],
}

impl LifetimeValue {
    /// A year ahead, discounted by 10% a year.
    pub fn new() -> Self {
        Self::default()
    }

    /// The time after the as-of day that counts, from a day to ten years.
    pub fn horizon(self, horizon: Span) -> Self {
        Self { horizon, ..self }
    }

    /// The rate for a year, from 0 to 1.
    pub fn discount_rate(self, discount_rate: f64) -> Self {
        Self {
            discount_rate,
            ..self
        }
    }

    fn check(&self) -> Result<()> {
        if !(1..=3_660).contains(&self.horizon.whole_days()) {
            return Err(
                Error::usage(format!("`horizon` cannot be {}", self.horizon))
                    .fix("give from a day to ten years")
                    .about("horizon"),
            );
        }
        (0.0..=1.0)
            .contains(&self.discount_rate)
            .then_some(())
            .ok_or_else(|| Error::not_a_share("discount_rate"))
    }

    /// For each customer: `purchase_days`, `p_alive`, `expected_purchases`, `purchase_value` and
    /// `lifetime_value`, with 90% intervals for the purchases and the value that will come. Someone
    /// without a purchase has nulls.
    pub fn predict(
        &self,
        model: &ValueModel,
        purchases: &Purchases,
        as_of: NaiveDate,
    ) -> Result<DataFrame> {
        self.check()?;
        let ids = frame::text_column("customer_id", &purchases.ids);
        self.table(
            Some(model),
            ids,
            &purchases.histories(calendar::day_number(as_of)),
        )
    }

    fn table(
        &self,
        model: Option<&ValueModel>,
        ids: Column,
        histories: &[Option<History>],
    ) -> Result<DataFrame> {
        let futures = model.map_or_else(
            || vec![None; ids.len()],
            |model| self.futures(model, histories),
        );
        let each = || futures.iter().map(Option::as_ref);
        let amounts = |name: &str, amount: fn(&Future) -> f64| {
            money::column(
                name,
                each().map(|own| Some(i128::from((amount(own?) * 100.0).round() as i64) * CENT)),
            )
        };
        Ok(DataFrame::new_infer_height(vec![
            ids,
            frame::integer_column(
                "purchase_days",
                histories
                    .iter()
                    .map(|own| own.map_or(0, |own| i64::from(own.repeats) + 1)),
            ),
            frame::float_column("p_alive", each().map(|own| Some(own?.p_alive))),
            frame::float_column("expected_purchases", each().map(|own| Some(own?.purchases))),
            frame::integer_column(
                "purchases_lower",
                each().map(|own| Some(own?.purchase_bounds[0])),
            ),
            frame::integer_column(
                "purchases_upper",
                each().map(|own| Some(own?.purchase_bounds[1])),
            ),
            amounts("purchase_value", |own| own.purchase_value),
            amounts("lifetime_value", |own| own.value),
            amounts("value_lower", |own| own.value_bounds[0]),
            amounts("value_upper", |own| own.value_bounds[1]),
        ])?)
    }

    fn futures(&self, model: &ValueModel, histories: &[Option<History>]) -> Vec<Option<Future>> {
        let kinds: PlHashSet<(u32, u32)> = histories
            .iter()
            .flatten()
            .map(|own| (own.repeats, own.age))
            .collect();
        let outlooks: Vec<_> = Vec::from_iter(kinds)
            .into_par_iter()
            .map(|kind| (kind, self.outlook(&model.buying, kind)))
            .collect();
        let outlooks = PlHashMap::from_iter(outlooks);
        histories
            .par_iter()
            .map(|own| own.map(|own| future(model, &own, &outlooks[&(own.repeats, own.age)])))
            .collect()
    }

    fn outlook(&self, buying: &Buying, (repeats, age): (u32, u32)) -> Outlook {
        let days = f64::from(self.horizon.whole_days());
        let part = days / f64::from(PARTS);
        let (mut purchases, mut discounted) = (0.0, 0.0);
        for end in (1..=PARTS).map(|count| part * f64::from(count)) {
            let before =
                std::mem::replace(&mut purchases, buying.at_least(repeats, age, end).sum());
            discounted +=
                (purchases - before) / (1.0 + self.discount_rate).powf((end - part / 2.0) / 365.0);
        }
        let mut at_least: Vec<f64> = buying.at_least(repeats, age, days).collect();
        let squares = at_least
            .iter()
            .zip(0..)
            .map(|(chance, count)| chance * f64::from(2 * count + 1))
            .sum();
        // No bound lies further out.
        at_least.truncate(at_least.partition_point(|&chance| chance > TAILS[0]).max(1));
        at_least.shrink_to_fit();
        Outlook {
            at_least,
            purchases,
            squares,
            discounted,
        }
    }
}

fn future(model: &ValueModel, own: &History, outlook: &Outlook) -> Future {
    let alive = model.buying.p_alive(own.repeats, own.last, own.age);
    let purchase_value = model.spending.expected_value(own.repeats, own.repeat_spend);

    // Given any purchase, the total is taken for a gamma variable with its exact mean and variance.
    let any = outlook.at_least.first().copied().unwrap_or(0.0);
    let count = outlook.purchases / any;
    let buys = alive * any;
    let spread = (1.0 + model.spending.relative_variance(own.repeats))
        * (outlook.squares / any / count.powi(2) + (model.spending.p * count).recip());
    let value_bound = |tail: f64| match 1.0 - (1.0 - tail) / buys {
        share if share > 0.0 => {
            purchase_value * outlook.discounted / any
                * statistics::gamma_factor(spread - 1.0, Normal::standard().inverse_cdf(share))
        }
        _ => 0.0,
    };
    Future {
        p_alive: model.modified.p_alive(own.repeats, own.last, own.age),
        purchases: alive * outlook.purchases,
        purchase_bounds: TAILS.map(|tail| {
            outlook
                .at_least
                .partition_point(|chance| alive * chance > 1.0 - tail) as i64
        }),
        purchase_value,
        value: alive * outlook.discounted * purchase_value,
        value_bounds: TAILS.map(value_bound),
    }
}

impl StageConfig for LifetimeValue {
    const NAME: &'static str = "lifetime_value";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"orders\"\nhorizon = \"1 year\"\nparameters = \"lifetime_value_parameters\"\nholdout = \"lifetime_value_holdout\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "A row for each order: `customer_id`, `ordered_at` and `amount`.",
        ),
        TableParameter::output(
            "parameters",
            "A table to write `name` and `value` to: `r`, `alpha` (in weeks), `a`, `b`, `p`, `q`, `v`, and those of the modified model.",
        ),
        TableParameter::output(
            "holdout",
            "A table to write the back-test to: `repeat_purchases` (7 is 7 or more), `customers`, and their `actual` and `predicted` purchase days.",
        ),
    ];
}

impl Stage for LifetimeValue {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![Input::of("input", purchases::fields())])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let find_periods = |inputs: &Tables<LazyFrame>, context: &Context| {
            let periods = Periods::of(inputs.get("input")?, self.horizon.whole_days(), context)?;
            Ok(Tables::of([(PERIODS, note(&periods)?)]))
        };
        let summarise = |inputs: &Tables<LazyFrame>, context: &Context| {
            let purchases = Purchases::new(inputs.get("input")?, context.timezone)?;
            Ok(Tables::of([(
                CUSTOMERS,
                Summary::table(&purchases, inputs.note(PERIODS)?)?.lazy(),
            )]))
        };
        vec![
            Pass::new(Scope::Global, find_periods).with("input", 0),
            Pass::new(Scope::key("customer_id"), summarise)
                .over("input", 96)
                .with(PERIODS, 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let periods = inputs.note(PERIODS)?;
        let Summary {
            ids,
            histories,
            earlier,
            actual,
        } = Summary::read(frame::collect(inputs.get(CUSTOMERS)?)?, periods)?;
        let frozen = context.stored_model()?.filter(|_| self.freeze);
        let (model, test) = rayon::join(
            || frozen.map_or_else(|| ValueModel::fit(&histories), Ok),
            || BackTest::run(periods.holdout?, &earlier, &actual),
        );
        Cancellation::current().check()?;
        let values = self.table(model.as_ref().ok(), ids, &histories)?;
        let findings = findings::describe(
            &values,
            model.as_ref().err(),
            test.as_ref(),
            self.horizon,
            context,
        )?;
        let model = model.ok();
        Outcome::new(values.lazy(), findings)
            .with_side("parameters", ValueModel::table(model.as_ref())?.lazy())
            .with_side("holdout", BackTest::table(test.as_ref())?.lazy())
            .with_model(model.as_ref())
    }
}
