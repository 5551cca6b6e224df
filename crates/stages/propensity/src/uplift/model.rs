//! Each person's gain from the treatment, by the R-learner of Nie and Wager (2021): what the
//! features do not predict of the outcome, regressed on the treatment times the features.

use marketkit_core::Result;
use marketkit_numeric::statistics::{self, dot};
use serde::{Deserialize, Serialize};

use super::held_out::Person;
use super::regression::{Regression, mean_and_noise};
use crate::encoding::{Encoding, Feature};
use crate::learners::Design;
use crate::logistic::chance;
use crate::model::{design, encode};

/// The search for products takes time with the square of this.
const MAX_FACTORS: usize = 30;
const MAX_PRODUCTS: usize = 5;
/// The rows that are predicted at once.
pub(super) const BATCH: usize = 16_384;

#[derive(Serialize, Deserialize)]
pub(super) struct EffectModel {
    encodings: Vec<(String, Encoding)>,
    /// Of the outcome, whichever the group.
    baseline: Regression,
    /// The baseline's mean and deviation.
    scale: (f64, f64),
    products: Vec<[Factor; 2]>,
    effect: Regression,
    /// A model of the gain in proportion to the baseline, and its share of the estimate.
    relative: Option<(Regression, f64)>,
}

/// A number, or whether a category has its commonest level, centred and scaled.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Factor {
    feature: usize,
    scale: (f64, f64),
}

impl Factor {
    fn raw(design: &Design, feature: usize) -> impl Iterator<Item = f64> {
        let is_category = design.levels[feature].is_some();
        design.column(feature).iter().map(move |&value| match () {
            () if is_category => f64::from(value == 1.0),
            () if value.is_nan() => 0.0,
            () => value,
        })
    }

    fn values(self, design: &Design) -> impl Iterator<Item = f64> {
        Self::raw(design, self.feature).map(move |value| (value - self.scale.0) / self.scale.1)
    }
}

impl EffectModel {
    /// `people` has both groups.
    pub fn fit(features: &[Feature], people: &[Person]) -> Result<Self> {
        let rows = Vec::from_iter(people.iter().map(|person| person.row));
        let encodings = encode(features, &rows);
        let mut design = design(&encodings, features, &rows);
        let (outcomes, ones) = (capped(people), vec![1.0; people.len()]);
        let baseline = Regression::fit(&design, &outcomes, &ones)?;
        let expected = baseline.predict(&design);

        let share = statistics::mean(people.iter().map(|person| f64::from(person.is_treated)));
        let doses = Vec::from_iter(
            people
                .iter()
                .map(|person| f64::from(person.is_treated) - share),
        );
        let weights = Vec::from_iter(
            doses
                .iter()
                .map(|dose| dose * dose / (share * (1.0 - share))),
        );
        let gains = Vec::from_iter(
            (0..people.len()).map(|own| (outcomes[own] - expected[own]) / doses[own]),
        );
        let (scale, products) = (
            mean_and_noise(&expected, &ones),
            products(&design, &gains, &weights),
        );
        extend(&mut design, &expected, scale, &products);
        let effect = Regression::fit(&design, &gains, &weights)?;
        let relative = (outcomes.iter().all(|&own| own >= 0.0) && scale.0 > 0.0).then(|| {
            let sizes = Vec::from_iter(expected.iter().map(|&own| size(own, scale.0)));
            relative(&design, &gains, &weights, &sizes, &effect)
        });
        Ok(Self {
            encodings,
            baseline,
            scale,
            products,
            effect,
            relative: relative.transpose()?,
        })
    }

    pub fn encodings(&self) -> &[(String, Encoding)] {
        &self.encodings
    }

    /// For each of `rows`, the expected outcome and the gain.
    pub fn predict(&self, features: &[Feature], rows: &[usize]) -> Vec<(f64, f64)> {
        let mut design = design(&self.encodings, features, rows);
        let expected = self.baseline.predict(&design);
        extend(&mut design, &expected, self.scale, &self.products);
        let mut gains = self.effect.predict(&design);
        if let Some((relative, share)) = &self.relative {
            for ((gain, lift), &expected) in gains
                .iter_mut()
                .zip(relative.predict(&design))
                .zip(&expected)
            {
                *gain += share * (lift * size(expected, self.scale.0) - *gain);
            }
        }
        expected.into_iter().zip(gains).collect()
    }
}

/// A baseline against the `usual` one. A sum of features can fall to 0, as no true baseline does.
fn size(expected: f64, usual: f64) -> f64 {
    (expected / usual).max(0.25)
}

/// A model of `gains` in proportion to `sizes`, and its share beside the `absolute` one. The shares
/// follow the fourth root of their likelihoods, so the better takes over only on clear evidence.
fn relative(
    design: &Design,
    gains: &[f64],
    weights: &[f64],
    sizes: &[f64],
    absolute: &Regression,
) -> Result<(Regression, f64)> {
    let rows = || 0..gains.len();
    let usual = dot(weights, sizes) / gains.len() as f64;
    let model = Regression::fit(
        design,
        &Vec::from_iter(rows().map(|row| gains[row] / sizes[row])),
        &Vec::from_iter(rows().map(|row| weights[row] * sizes[row] / usual)),
    )?;
    // An outcome's variance grows with its baseline.
    let loss = |predicted: &dyn Fn(usize) -> f64| {
        statistics::mean(
            rows().map(|row| weights[row] * (gains[row] - predicted(row)).powi(2) / sizes[row]),
        )
    };
    let (first, second) = (absolute.predict(design), model.predict(design));
    let losses = [
        loss(&|row| first[row]),
        loss(&|row| second[row] * sizes[row]),
    ];
    let advantage = gains.len() as f64 * (losses[0] - losses[1]) / losses[0].max(1e-12);
    Ok((model, chance(advantage / 8.0)))
}

/// The outcomes, with the largest hundredth of the amounts held down, so that one order cannot
/// shape the model.
fn capped(people: &[Person]) -> Vec<f64> {
    let sizes = people.iter().map(|person| person.outcome.abs());
    let most = statistics::quantile(sizes.filter(|&size| size > 0.0), 0.99);
    let cap = |person: &Person| person.outcome.min(most).max(-most);
    people.iter().map(cap).collect()
}

/// Adds the baseline, since a gain is often in proportion to it, and the products.
fn extend(
    design: &mut Design,
    expected: &[f64],
    (mean, deviation): (f64, f64),
    products: &[[Factor; 2]],
) {
    let mut more = Vec::from_iter(
        expected
            .iter()
            .map(|own| (own - mean) / deviation.max(1e-9)),
    );
    for [a, b] in products {
        more.extend(a.values(design).zip(b.values(design)).map(|(a, b)| a * b));
    }
    design.values.extend(more);
    design.levels.extend(vec![None; 1 + products.len()]);
}

/// The pairs of features whose product clearly says something of `gains`. Trees miss such a pair
/// where neither says anything alone.
fn products(design: &Design, gains: &[f64], weights: &[f64]) -> Vec<[Factor; 2]> {
    let (mean, ones) = (mean_and_noise(gains, weights).0, vec![1.0; gains.len()]);
    let rest = Vec::from_iter(
        gains
            .iter()
            .zip(weights)
            .map(|(gain, weight)| weight * (gain - mean)),
    );
    let factor = |feature: usize| {
        let scale = mean_and_noise(&Vec::from_iter(Factor::raw(design, feature)), &ones);
        let factor = Factor { feature, scale };
        let values = Vec::from_iter(factor.values(design));
        (dot(&values, &rest).abs(), factor, values)
    };
    let mut factors = Vec::from_iter((0..design.levels.len()).map(factor));
    factors.sort_by(|a, b| b.0.total_cmp(&a.0));
    factors.truncate(MAX_FACTORS);
    let needed = 8.0 + 4.0 * (factors.len() as f64).ln();
    let mut found = Vec::new();
    for (place, (_, a, first)) in factors.iter().enumerate() {
        for (_, b, second) in &factors[..place] {
            let terms = first
                .iter()
                .zip(second)
                .zip(&rest)
                .map(|((a, b), rest)| a * b * rest);
            let (sum, squares) =
                terms.fold((0.0, 0.0), |sums, own| (sums.0 + own, sums.1 + own * own));
            found.extend((sum * sum > needed * squares).then_some((sum * sum / squares, [*a, *b])));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found
        .into_iter()
        .take(MAX_PRODUCTS)
        .map(|own| own.1)
        .collect()
}
