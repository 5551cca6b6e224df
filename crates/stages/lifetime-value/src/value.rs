//! The fitted models, and each customer's future under them.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::money::{self, CENT};
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, Span, calendar, frame, words};
use marketkit_numeric::statistics;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::buying::{Buying, Patterns};
use crate::purchases::{History, Purchases};
use crate::spending::Spending;

pub(crate) const MIN_REPEAT_BUYERS: usize = 30;
/// Of a 90% interval.
const TAILS: [f64; 2] = [0.05, 0.95];
/// The horizon is discounted in this many equal parts, each from its middle.
const PARTS: u32 = 4;

/// All that is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueModel {
    /// For expected purchases.
    pub buying: Buying,
    /// For the chance of still being a customer, which the plain model puts at 1 for a one-time buyer.
    pub modified: Buying,
    /// For the value of a purchase.
    pub spending: Spending,
}

impl Purchases {
    /// By maximum likelihood, on the days up to and including `as_of`. It needs 30 customers who bought on two days.
    pub fn fit(&self, as_of: NaiveDate) -> Result<ValueModel> {
        ValueModel::fit(&self.histories(calendar::day_number(as_of)))
    }
}

pub(crate) fn repeat_buyers(histories: &[Option<History>]) -> usize {
    histories.iter().flatten().filter(|own| own.repeats > 0).count()
}

impl ValueModel {
    pub(crate) fn fit(histories: &[Option<History>]) -> Result<Self> {
        let buyers = repeat_buyers(histories);
        if buyers < MIN_REPEAT_BUYERS {
            let cause =
                format!("{} bought on two days, and it takes {MIN_REPEAT_BUYERS}", words::counted(buyers, "customer"));
            return Err(Error::failed(cause).fix("add more orders"));
        }
        let patterns = Patterns::new(histories);
        let (buying, (modified, spending)) = rayon::join(
            || Buying::fit(&patterns, false),
            || rayon::join(|| Buying::fit(&patterns, true), || Spending::fit(histories)),
        );
        let model = || Some(Self { buying: buying?, modified: modified?, spending: spending? });
        model().ok_or_else(|| Error::failed("the likelihood has no clear maximum").fix("add more orders"))
    }

    /// `name` and `value`.
    pub(crate) fn table(model: Option<&Self>) -> Result<DataFrame> {
        let rows = |Self { buying, modified, spending }: &Self| {
            [
                ("r", buying.r),
                ("alpha", buying.alpha),
                ("a", buying.a),
                ("b", buying.b),
                ("p", spending.p),
                ("q", spending.q),
                ("v", spending.v),
                ("modified_r", modified.r),
                ("modified_alpha", modified.alpha),
                ("modified_a", modified.a),
                ("modified_b", modified.b),
            ]
        };
        frame::named_values(model.into_iter().flat_map(rows))
    }
}

/// How far to look ahead, and what later money is worth today.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LifetimeValue {
    /// The time after the as-of day that counts.
    pub horizon: Span,
    /// For a year, such as 0.1.
    pub discount_rate: f64,
}

impl Default for LifetimeValue {
    fn default() -> Self {
        Self { horizon: Span::days(365), discount_rate: 0.1 }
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
        Self { discount_rate, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=3_660).contains(&self.horizon.whole_days()) {
            return Err(Error::usage("`horizon` is out of range").fix("give from a day to ten years").about("horizon"));
        }
        (0.0..=1.0).contains(&self.discount_rate).then_some(()).ok_or_else(|| Error::not_a_share("discount_rate"))
    }

    /// For each customer: `purchase_days`, `p_alive`, `expected_purchases`, `purchase_value` and `lifetime_value`, with 90% intervals
    /// for the purchases and the value that will come. Someone without a purchase has nulls.
    pub fn predict(&self, model: &ValueModel, purchases: &Purchases, as_of: NaiveDate) -> Result<DataFrame> {
        self.check()?;
        self.table(Some(model), &purchases.ids, &purchases.histories(calendar::day_number(as_of)))
    }

    pub(crate) fn table(
        &self,
        model: Option<&ValueModel>,
        ids: &[PlSmallStr],
        histories: &[Option<History>],
    ) -> Result<DataFrame> {
        let futures = model.map_or_else(|| vec![None; ids.len()], |model| self.futures(model, histories));
        let each = || futures.iter().map(Option::as_ref);
        let amounts = |name: &str, amount: fn(&Future) -> f64| {
            money::column(name, each().map(|own| Some(i128::from((amount(own?) * 100.0).round() as i64) * CENT)))
        };
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("customer_id", ids),
            frame::integer_column(
                "purchase_days",
                histories.iter().map(|own| own.map_or(0, |own| i64::from(own.repeats) + 1)),
            ),
            frame::float_column("p_alive", each().map(|own| Some(own?.p_alive))),
            frame::float_column("expected_purchases", each().map(|own| Some(own?.purchases))),
            frame::integer_column("purchases_lower", each().map(|own| Some(own?.purchase_bounds[0]))),
            frame::integer_column("purchases_upper", each().map(|own| Some(own?.purchase_bounds[1]))),
            amounts("purchase_value", |own| own.purchase_value),
            amounts("lifetime_value", |own| own.value),
            amounts("value_lower", |own| own.value_bounds[0]),
            amounts("value_upper", |own| own.value_bounds[1]),
        ])?)
    }

    fn futures(&self, model: &ValueModel, histories: &[Option<History>]) -> Vec<Option<Future>> {
        let kinds: PlHashSet<(u32, u32)> = histories.iter().flatten().map(|own| (own.repeats, own.age)).collect();
        let outlooks: Vec<_> =
            Vec::from_iter(kinds).into_par_iter().map(|kind| (kind, self.outlook(&model.buying, kind))).collect();
        let outlooks = PlHashMap::from_iter(outlooks);
        histories.par_iter().map(|own| own.map(|own| future(model, &own, &outlooks[&(own.repeats, own.age)]))).collect()
    }

    fn outlook(&self, buying: &Buying, (repeats, age): (u32, u32)) -> Outlook {
        let days = f64::from(self.horizon.whole_days());
        let (part, mut purchases, mut discounted) = (days / f64::from(PARTS), 0.0, 0.0);
        for end in (1..=PARTS).map(|count| part * f64::from(count)) {
            let before = std::mem::replace(&mut purchases, buying.at_least(repeats, age, end).sum());
            discounted += (purchases - before) / (1.0 + self.discount_rate).powf((end - part / 2.0) / 365.0);
        }
        let mut at_least: Vec<f64> = buying.at_least(repeats, age, days).collect();
        let squares = at_least.iter().zip(0..).map(|(chance, count)| chance * f64::from(2 * count + 1)).sum();
        // No bound lies further out.
        at_least.truncate(at_least.partition_point(|&chance| chance > TAILS[0]).max(1));
        at_least.shrink_to_fit();
        Outlook { at_least, purchases, squares, discounted }
    }
}

fn future(model: &ValueModel, own: &History, outlook: &Outlook) -> Future {
    let alive = model.buying.p_alive(own.repeats, own.last, own.age);
    let purchase_value = model.spending.expected_value(own.repeats, own.repeat_spend);

    // Given any purchase, the total is taken for a gamma variable with its exact mean and variance.
    let any = outlook.at_least.first().copied().unwrap_or(0.0);
    let (count, buys) = (outlook.purchases / any, alive * any);
    let spread = (1.0 + model.spending.doubt(own.repeats))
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
        purchase_bounds: TAILS
            .map(|tail| outlook.at_least.partition_point(|chance| alive * chance > 1.0 - tail) as i64),
        purchase_value,
        value: alive * outlook.discounted * purchase_value,
        value_bounds: TAILS.map(value_bound),
    }
}
