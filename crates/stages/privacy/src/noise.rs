//! Discrete Laplace and Gaussian noise from OpenDP (Canonne, Kamath and Steinke 2020). Nothing can
//! seed it.

use dashu::integer::UBig;
use dashu::rational::RBig;
use marketkit_core::prelude::*;
use marketkit_core::privacy::Cost;
use marketkit_numeric::composition::zcdp_epsilon;
use marketkit_numeric::statistics::Z_95;
use opendp::accuracy::{
    conservative_discrete_gaussian_tail_to_alpha, conservative_discrete_laplacian_tail_to_alpha,
    discrete_gaussian_scale_to_accuracy,
};
use opendp::traits::samplers::{sample_discrete_gaussian, sample_discrete_laplace};

/// The distribution of the noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    /// The smaller margins where a person adds to few figures.
    #[default]
    Laplace,
    /// The smaller where a person adds to dozens.
    Gaussian,
}

/// The noise on one kind of figure, in that figure's smallest unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    /// Its distribution.
    pub mechanism: Mechanism,
    /// Laplace's b, or the Gaussian's sigma.
    pub scale: f64,
}

/// A release's epsilon and delta, in equal shares for each kind of figure.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    mechanism: Mechanism,
    shares: f64,
    /// The most groups that a person adds to.
    groups: f64,
    pub cost: Cost,
}

impl Allowance {
    pub fn new(
        mechanism: Mechanism,
        epsilon: f64,
        delta: f64,
        has_threshold: bool,
        shares: usize,
        groups: usize,
    ) -> Self {
        let shares = shares as f64;
        let for_names = if has_threshold { delta } else { 0.0 };
        let cost = match mechanism {
            // Epsilon-DP is epsilon²/2-zCDP (Bun and Steinke 2016), for each share.
            Mechanism::Laplace => Cost {
                epsilon,
                delta: for_names,
                rho: epsilon * epsilon / (2.0 * shares),
                rho_delta: for_names,
            },
            Mechanism::Gaussian => {
                let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
                    rho if zcdp_epsilon(rho, delta - for_names / 2.0) <= epsilon => (rho, high),
                    rho => (low, rho),
                };
                Cost {
                    epsilon,
                    delta,
                    rho: (0..45).fold((0.0, epsilon), halve).0,
                    rho_delta: for_names / 2.0,
                }
            }
        };
        Self {
            mechanism,
            shares,
            groups: groups as f64,
            cost,
        }
    }

    /// For a figure to which a person adds at most `sensitivity` in each group.
    pub fn noise(&self, sensitivity: i128) -> Noise {
        let scale = match self.mechanism {
            Mechanism::Laplace => {
                sensitivity as f64 * self.groups * self.shares / self.cost.epsilon
            }
            Mechanism::Gaussian => {
                sensitivity as f64 * (self.groups * self.shares / (2.0 * self.cost.rho)).sqrt()
            }
        };
        // Rounding must never make the noise smaller.
        Noise {
            mechanism: self.mechanism,
            scale: scale * (1.0 + 1e-14),
        }
    }

    /// For counts that pool all groups, so that a person may add all of theirs to one.
    pub fn pooled_noise(&self) -> Noise {
        Self {
            groups: 1.0,
            ..*self
        }
        .noise(self.groups as i128)
    }

    /// A group is named if its noisy count of people is above this. One person's own groups then
    /// all stay unnamed, but for a chance of delta.
    pub fn threshold(&self) -> Result<i128> {
        Ok(1 + self
            .noise(1)
            .exceeded_with(self.cost.rho_delta / self.groups)?)
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot sample the privacy noise: {error}"))
        .fix("check `epsilon` and the bounds")
}

impl Noise {
    fn exact_scale(&self) -> Result<RBig> {
        RBig::try_from(self.scale).map_err(failed)
    }

    /// `value` with fresh noise.
    pub fn add(&self, value: i128) -> Result<i128> {
        let sample = if self.mechanism == Mechanism::Laplace {
            sample_discrete_laplace
        } else {
            sample_discrete_gaussian
        };
        i128::try_from(sample(self.exact_scale()?).map_err(failed)? + value).map_err(failed)
    }

    /// The least whole number that the noise is above with a chance of at most `chance`.
    pub(crate) fn exceeded_with(&self, chance: f64) -> Result<i128> {
        let tail = match self.mechanism {
            Mechanism::Laplace => conservative_discrete_laplacian_tail_to_alpha,
            Mechanism::Gaussian => conservative_discrete_gaussian_tail_to_alpha,
        };
        if self.scale < 0.01 {
            return Ok(0);
        }
        let (mut low, mut high) = (0, (self.scale * (2.0 - chance.ln())).ceil() as u128);
        while low < high {
            let middle = low.midpoint(high);
            if tail(self.exact_scale()?, UBig::from(middle)).map_err(failed)? <= chance {
                high = middle
            } else {
                low = middle + 1
            }
        }
        Ok(low as i128)
    }

    /// The noise is at most this large, either way, 95 times in 100.
    pub fn margin(&self) -> Result<i128> {
        match self.mechanism {
            Mechanism::Laplace => self.exceeded_with(0.025),
            Mechanism::Gaussian if !(0.1..1e3).contains(&self.scale) => {
                Ok((Z_95 * self.scale).round() as i128)
            }
            Mechanism::Gaussian => Ok(discrete_gaussian_scale_to_accuracy(self.scale, 0.05)
                .map_err(failed)? as i128
                - 1),
        }
    }

    /// Never less than the discrete distribution's.
    pub(crate) fn deviation(&self) -> f64 {
        if self.mechanism == Mechanism::Laplace {
            self.scale * 2_f64.sqrt()
        } else {
            self.scale
        }
    }
}

#[cfg(test)]
mod tests {
    use marketkit_core::polars::prelude::*;

    use super::*;
    use crate::{Release, total_epsilon};

    /// From OpenDP 0.16 for Python: `make_laplace_threshold`, `make_gaussian_threshold`, the
    /// `…_scale_to_accuracy` functions (which give the first value beyond the margin), and
    /// `make_zCDP_to_approxDP` over `make_composition`.
    #[test]
    fn scales_thresholds_and_composition_are_opendps() {
        let nobody = df!("person_id" => [0_u32; 0], "segment" => [0_u32; 0]).unwrap();
        let terms = |release: Release| {
            let released = release.by(["segment"]).run(&nobody).unwrap();
            (
                released.noise.scale,
                released.noise.margin().unwrap(),
                released.threshold.unwrap(),
            )
        };
        for (own, expected) in [
            (terms(Release::new(0.5)), (2.0, 6, 27)),
            (terms(Release::new(0.5).max_groups(3)), (6.0, 18, 86)),
            (
                terms(
                    Release::new(1.0)
                        .max_groups(4)
                        .mechanism(Mechanism::Gaussian),
                ),
                (9.337_755, 18, 50),
            ),
        ] {
            assert!(
                (own.0 - expected.0).abs() < 1e-4 && (own.1, own.2) == (expected.1, expected.2),
                "{own:?}"
            );
        }
        let costs = |count: usize| -> Vec<Cost> { vec![Release::new(0.1).cost(); count] };
        assert!((total_epsilon(&costs(100), 1e-5) - 4.728_387).abs() < 1e-4);
        assert!((total_epsilon(&costs(3), 1e-5) - 0.3).abs() < 1e-12);
        assert_eq!(
            total_epsilon(&[Release::new(1.0).by(["segment"]).cost(); 11], 1e-5),
            f64::INFINITY
        );
    }
}
