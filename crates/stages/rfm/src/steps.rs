//! The job steps over the library calls.

use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Input, Model, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame, money,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cut_points::{CutPoints, add_scores};
use crate::totals::totals;
use crate::{customers, findings, orders, rfm};

/// Combines order lines into one row per order.
///
/// Writes `customer_id`, `order_id`, `ordered_at` (of the first line) and `amount`. A line without an
/// order id is an order of its own. Lines without a customer are left out and counted.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OrderTotalsStep {
    /// The table of lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.
    input: String,
}

impl StageConfig for OrderTotalsStep {
    const NAME: &'static str = "order_totals";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "orders""#;
}

impl Stage for OrderTotalsStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::new("input", &self.input, orders::fields())])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(orders::schema(context.timezone)))
    }

    fn scope(&self) -> Scope {
        Scope::Key(self.unique_key())
    }

    fn unique_key(&self) -> Vec<String> {
        orders::KEY.map(str::to_owned).into()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let (lines, findings) = orders::complete(orders::typed(inputs.get(&self.input)?, context.timezone)?)?;
        Ok(Outcome::new(orders::combine(lines)?, findings))
    }
}

/// Recency, frequency, monetary value and their scores for each customer.
///
/// Writes `customer_id`, `recency_days`, `frequency`, `monetary`, `r_score`, `f_score` and `m_score`, which rank customers;
/// and `tenure_days`, `activity_score` and `is_new`, which go by the usual time between two purchases.
/// A customer with no purchase keeps a row, with frequency 0 and no recency or scores.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RfmStep {
    /// The table of orders or order lines: `customer_id`, `ordered_at`, `amount` and optionally `order_id`.
    input: String,
    /// The highest score, from 2 to 100.
    #[serde(default = "default_bins")]
    bins: u32,
    /// Score with the cut points of the last published run instead of fitting new ones.
    #[serde(default)]
    freeze: bool,
    /// A table to write the cut points to: `measure`, `score`, `above`, `up_to` and `bins`.
    cut_points: Option<String>,
}

fn default_bins() -> u32 {
    rfm::DEFAULT_BINS
}

impl StageConfig for RfmStep {
    const NAME: &'static str = "rfm";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = "input = \"orders\"\nbins = 5\ncut_points = \"rfm_cut_points\"";
}

impl RfmStep {
    fn frozen(&self, context: &Context) -> Result<Option<CutPoints>> {
        match context.stored_model::<CutPoints>()?.filter(|_| self.freeze) {
            Some(stored) if stored.bins() != self.bins => {
                Err(Error::usage(format!("`bins` is {}, but the frozen cut points have {}", self.bins, stored.bins()))
                    .fix("run once with `freeze = false` to fit new cut points, or set `bins` back")
                    .about("bins"))
            }
            stored => Ok(stored),
        }
    }
}

impl Stage for RfmStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        rfm::check_bins(self.bins)?;
        Ok(vec![Input::new("input", &self.input, orders::fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        self.cut_points.iter().map(|table| ("cut_points", table.clone())).collect()
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        let main = frame::schema([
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
        ]);
        Ok(Outputs { main, side: self.cut_points.iter().map(|_| CutPoints::table_schema()).collect() })
    }

    fn scope(&self) -> Scope {
        Scope::KeyThenGlobal(vec!["customer_id".into()])
    }

    fn depends_on_time(&self) -> bool {
        true
    }

    fn reduce(&self, inputs: Tables<LazyFrame>, context: &Context) -> Result<Tables<LazyFrame>> {
        let (lines, _) = orders::complete(orders::typed(inputs.get(&self.input)?, context.timezone)?)?;
        let orders = if context.input_key == orders::KEY { lines } else { orders::combine(lines)? };
        Ok(Tables::from_iter([(self.input.clone(), totals(orders, context.timezone)?)]))
    }

    /// An added row must be a whole order: one more line could turn a purchase into none.
    fn merge(&self, reduced: LazyFrame, context: &Context) -> Option<LazyFrame> {
        (context.input_key == orders::KEY).then(|| customers::add_up(reduced))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let measures = customers::measures(inputs.get(&self.input)?, as_of(context)?)?;
        let frozen = self.frozen(context)?;
        let is_frozen = frozen.is_some();
        let cut_points = if is_frozen { frozen } else { CutPoints::fit(&measures, self.bins)? };
        let scored = add_scores(measures, cut_points.as_ref())?;
        let cut_table = match &cut_points {
            Some(cut_points) => cut_points.table()?,
            None => DataFrame::empty_with_schema(&CutPoints::table_schema()),
        };
        Ok(Outcome {
            findings: findings::describe(&scored, cut_points.as_ref(), is_frozen, context)?,
            model: cut_points.as_ref().map(Model::of).transpose()?,
            tables: Outputs {
                main: scored.lazy(),
                side: self.cut_points.iter().map(|_| cut_table.clone().lazy()).collect(),
            },
        })
    }
}

fn as_of(context: &Context) -> Result<marketkit_core::chrono::NaiveDate> {
    context.as_of().ok_or_else(|| {
        Error::failed("no source of this job has a dated row, so there is no day to count recency from")
            .fix("check that the files have rows below their header, and that the source has `event_time`")
    })
}
