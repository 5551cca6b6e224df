//! The models of buying and spending, fitted together.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::buying::{Buying, Patterns};
use crate::purchases::{History, Purchases};
use crate::spending::Spending;

pub(crate) const MIN_REPEAT_BUYERS: usize = 30;

/// All that is fitted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueModel {
    /// For expected purchases.
    pub buying: Buying,
    /// For the chance of still being a customer, which the plain model puts at 1 for a one-time
    /// buyer.
    pub modified: Buying,
    /// For the value of a purchase.
    pub spending: Spending,
}

impl Purchases {
    /// By maximum likelihood, on the days up to and including `as_of`. It needs 30 customers who
    /// bought on two days.
    pub fn fit(&self, as_of: NaiveDate) -> Result<ValueModel> {
        ValueModel::fit(&self.histories(calendar::day_number(as_of)))
    }
}

pub(crate) fn repeat_buyers(histories: &[Option<History>]) -> usize {
    histories
        .iter()
        .flatten()
        .filter(|own| own.repeats > 0)
        .count()
}

impl ValueModel {
    pub(crate) fn fit(histories: &[Option<History>]) -> Result<Self> {
        let buyers = repeat_buyers(histories);
        if buyers < MIN_REPEAT_BUYERS {
            let cause = format!(
                "the model needs {MIN_REPEAT_BUYERS} customers who bought on two or more days, and the data has {buyers}"
            );
            return Err(Error::failed(cause).fix("add more orders"));
        }
        let patterns = Patterns::new(histories);
        let (buying, (modified, spending)) = rayon::join(
            || Buying::fit(&patterns, false),
            || rayon::join(|| Buying::fit(&patterns, true), || Spending::fit(histories)),
        );
        let model = || {
            Some(Self {
                buying: buying?,
                modified: modified?,
                spending: spending?,
            })
        };
        model().ok_or_else(|| Error::failed("the fit did not converge").fix("add more orders"))
    }

    /// `name` and `value`.
    pub(crate) fn table(model: Option<&Self>) -> Result<DataFrame> {
        let rows = |Self {
                        buying,
                        modified,
                        spending,
                    }: &Self| {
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

#[cfg(test)]
mod tests {
    use marketkit_core::chrono::Days;

    use super::*;
    use crate::{LifetimeValue, Tz};

    #[test]
    fn a_customer_with_ten_thousand_purchases_and_a_shop_with_one_price_stay_finite() {
        let day = |days: u64| NaiveDate::default() + Days::new(days);
        let ordinary = (1..100_u64)
            .flat_map(|id| (0..=id % 5).map(move |order| (id, 9_000 + id + order * (20 + id))));
        let (ids, days): (Vec<u64>, Vec<NaiveDate>) = (0..10_000)
            .map(|days| (0, days))
            .chain(ordinary)
            .map(|(id, days)| (id, day(days)))
            .unzip();
        let orders =
            df!("customer_id" => &ids, "ordered_at" => days, "amount" => vec![10; ids.len()])
                .unwrap();
        let purchases = Purchases::new(orders, Tz::UTC).unwrap();
        let values = LifetimeValue::default()
            .predict(&purchases.fit(day(9_999)).unwrap(), &purchases, day(9_999))
            .unwrap();
        let values = values.sort(["customer_id"], Default::default()).unwrap();
        let column = |name| {
            frame::floats(&values, name)
                .unwrap()
                .into_iter()
                .map(Option::unwrap)
                .collect::<Vec<f64>>()
        };
        assert!(
            (340.0..366.0).contains(&column("expected_purchases")[0])
                && column("p_alive")[0] > 0.99
        );
        assert!(
            column("purchase_value")
                .iter()
                .all(|value| (value - 10.0).abs() < 0.02)
        );
        assert!(
            column("value_upper")[0] > column("lifetime_value")[0]
                && column("lifetime_value")[0] > 3_000.0
        );
    }
}
