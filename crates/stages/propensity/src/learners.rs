//! The kinds of model, behind one pair of calls.

use std::fmt;
use std::sync::Arc;

use forust_ml::{GradientBooster, Matrix};
use marketkit_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::forest;
use crate::logistic::Logistic;
use crate::ranking::shares;

/// Encoded features, one after the other.
pub(crate) struct Design {
    pub values: Vec<f64>,
    pub rows: usize,
    /// For each feature that is a category, the number of its levels.
    pub levels: Vec<Option<usize>>,
}

impl Design {
    pub fn column(&self, feature: usize) -> &[f64] {
        &self.values[feature * self.rows..][..self.rows]
    }

    /// With each level replaced by its share of yes, or another mean, so that one split can set
    /// several levels apart.
    pub fn ordered(&self, shares: &[Vec<f64>]) -> Vec<f64> {
        let mut values = self.values.clone();
        let columns = values.chunks_mut(self.rows.max(1)).zip(shares);
        for (column, shares) in columns.filter(|(_, shares)| !shares.is_empty()) {
            (column.iter_mut()).for_each(|level| *level = shares[*level as usize]);
        }
        values
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Learner {
    Logistic { ridge: f64 },
    Trees,
}

/// The simplest first, since it wins a tie.
pub(crate) const LEARNERS: [Learner; 3] = [
    Learner::Logistic { ridge: 30.0 },
    Learner::Logistic { ridge: 2.0 },
    Learner::Trees,
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Learnt {
    Logistic(Logistic),
    Trees {
        booster: Booster,
        shares: Vec<Vec<f64>>,
    },
}

/// Forust's own type has neither `Clone` nor `Debug`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Booster(Arc<GradientBooster>);

impl fmt::Debug for Booster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Booster")
            .field("trees", &self.0.trees.len())
            .finish_non_exhaustive()
    }
}

impl Learner {
    pub fn fit(self, design: &Design, outcomes: &[bool]) -> Result<Learnt> {
        if let Self::Logistic { ridge } = self {
            return Ok(Learnt::Logistic(Logistic::fit(design, outcomes, ridge)));
        }
        let of_levels = |(feature, levels): (usize, &Option<usize>)| {
            let pairs = design
                .column(feature)
                .iter()
                .map(|&level| level as usize)
                .zip(outcomes.iter().copied());
            levels.map_or(Vec::new(), |levels| shares(pairs, levels, 20.0))
        };
        let shares: Vec<Vec<f64>> = design.levels.iter().enumerate().map(of_levels).collect();
        let mut booster = GradientBooster::default()
            .set_iterations(150)
            .set_learning_rate(0.04)
            .set_max_depth(4)
            .set_min_leaf_weight(2.0)
            .set_l2(5.0)
            // Of a few features, each tree must see all to find how they interact.
            .set_colsample_bytree((6.0 / shares.len() as f64).clamp(0.6, 1.0))
            .set_nbins(64)
            .set_parallel(false);
        let (values, targets) = (
            design.ordered(&shares),
            outcomes.iter().copied().map(f64::from).collect::<Vec<_>>(),
        );
        booster
            .fit_unweighted(
                &Matrix::new(&values, design.rows, shares.len()),
                &targets,
                None,
            )
            .map_err(|error| Error::failed(format!("the trees cannot be fitted: {error}")))?;
        Ok(Learnt::Trees {
            booster: Booster(Arc::new(booster)),
            shares,
        })
    }
}

impl Learnt {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Logistic(_) => "logistic regression",
            Self::Trees { .. } => "boosted trees",
        }
    }

    pub fn logits(&self, design: &Design) -> Vec<f64> {
        match self {
            Self::Logistic(model) => model.logits(design),
            Self::Trees { booster, shares } => {
                forest::predictions(&booster.0, &design.ordered(shares), design.rows)
            }
        }
    }

    /// For each row and feature, how far it moves the logit from the usual.
    pub fn contributions(&self, design: &Design) -> Vec<f64> {
        match self {
            Self::Logistic(model) => model.contributions(design),
            Self::Trees { booster, shares } => {
                forest::contributions(&booster.0, &design.ordered(shares), design.rows)
            }
        }
    }
}
