//! The job step over [`LifetimeValue`].

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{self, thousands};
use marketkit_core::{
    Context, Input, Model, Outcome, Result, Span, Stage, StageConfig, Tables, calendar, frame, money, side_tables,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::back_test::BackTest;
use crate::purchases::{Purchases, fields};
use crate::{LifetimeValue, ValueModel};

/// A back-test that misses by more than this share gets a warning.
const TOLERATED_MISS: f64 = 0.25;

/// Predicts each customer's purchases and their discounted value, and tests that on a held-back period.
///
/// Writes `customer_id`, `purchase_days`, `p_alive`, `expected_purchases` (`purchases_lower`, `purchases_upper`), `purchase_value` and
/// `lifetime_value` (`value_lower`, `value_upper`). Purchases count days with one. Intervals are 90%. Values are revenue net of refunds, not profit.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LifetimeValueStep {
    /// A row for each order: `customer_id`, `ordered_at` and `amount`.
    input: String,
    /// The time after the as-of day that counts.
    #[serde(default = "horizon")]
    horizon: Span,
    /// The yearly rate at which later revenue is discounted.
    #[serde(default = "discount_rate")]
    discount_rate: f64,
    /// Predict with the parameters of the last published run instead of fitting new ones.
    #[serde(default)]
    freeze: bool,
    /// A table to write `name` and `value` to: `r`, `alpha` (in weeks), `a`, `b`, `p`, `q`, `v`, and those of the modified model.
    parameters: Option<String>,
    /// A table to write the back-test to: `repeat_purchases` (7 is 7 or more), `customers`, and their `actual` and `predicted` purchase days.
    holdout: Option<String>,
}

fn horizon() -> Span {
    LifetimeValue::default().horizon
}

fn discount_rate() -> f64 {
    LifetimeValue::default().discount_rate
}

impl StageConfig for LifetimeValueStep {
    const NAME: &'static str = "lifetime_value";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"orders\"\nhorizon = \"1 year\"\nparameters = \"lifetime_value_parameters\"\nholdout = \"lifetime_value_holdout\"";
}

impl LifetimeValueStep {
    fn value(&self) -> LifetimeValue {
        LifetimeValue { horizon: self.horizon, discount_rate: self.discount_rate }
    }

    fn describe(&self, values: &DataFrame, test: Option<&BackTest>, context: &Context) -> Result<Findings> {
        let mut findings = Findings::default();
        let sum = |name| Ok::<f64, marketkit_core::Error>(frame::floats(values, name)?.into_iter().flatten().sum());
        let buyers = values.height() - values.column("p_alive")?.null_count();
        findings.headlines.push(format!(
            "In the next {}, the {} so far are expected to buy on {} days between them, which is worth {} today, net of refunds.",
            self.horizon.to_string().trim_start_matches("1 "),
            words::counted(buyers, "buyer"),
            thousands(sum("expected_purchases")?.round()),
            money::total(values.column("lifetime_value")?)?.rounded(context.currency.as_deref()),
        ));
        let Some(test) = test else {
            findings.warnings.push("Lifetime value is untested: the data is too short to hold a period back.".into());
            return Ok(findings);
        };
        let (actual, predicted) = test.totals();
        let sentence = format!(
            "Fitted up to {}, the model of lifetime value predicted {} purchase days since, and there were {}.",
            calendar::format_day(test.cutoff),
            thousands(predicted.round()),
            thousands(actual),
        );
        if (predicted - actual).abs() > (TOLERATED_MISS * actual).max(3.0 * actual.sqrt()) {
            findings.warnings.push(format!("{sentence} Use its values to rank customers, and not as a forecast."));
        } else {
            findings.headlines.push(sentence);
        }
        Ok(Findings { exhibits: test.exhibits(), ..findings })
    }
}

impl Stage for LifetimeValueStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.value().check().map(|()| vec![Input::new("input", &self.input, fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("parameters", &self.parameters), ("holdout", &self.holdout)])
    }

    fn depends_on_time(&self) -> bool {
        true
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let purchases = Purchases::new(inputs.get(&self.input)?, context.timezone)?;
        let as_of = context.as_of().map(calendar::day_number).or_else(|| purchases.last_day()).unwrap_or(0);
        let (histories, frozen) = (purchases.histories(as_of), context.stored_model()?.filter(|_| self.freeze));
        let (model, test) = rayon::join(
            || frozen.map_or_else(|| ValueModel::fit(&histories), Ok),
            || BackTest::run(&purchases, as_of, self.horizon.whole_days()),
        );
        let values = self.value().table(model.as_ref().ok(), &purchases.ids, &histories)?;
        let findings = match &model {
            Ok(_) => self.describe(&values, test.as_ref(), context)?,
            Err(_) if values.height() == 0 => Findings::default(),
            Err(error) => Findings {
                warnings: vec![format!("There is no lifetime value: {}.", error.cause)],
                ..Findings::default()
            },
        };
        let model = model.ok();
        Ok(Outcome { model: model.as_ref().map(Model::of).transpose()?, ..Outcome::new(values.lazy(), findings) }
            .with_side(&self.parameters, ValueModel::table(model.as_ref())?.lazy())
            .with_side(&self.holdout, BackTest::table(test.as_ref())?.lazy()))
    }
}
