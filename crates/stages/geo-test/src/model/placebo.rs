//! Placebo tests: untreated geos are read as if they had been treated. They show how far each
//! method's own measure of its error is to be believed on these days.

use marketkit_core::Result;
use marketkit_core::threads::side_by_side;
use marketkit_numeric::statistics::{mean, median};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::methods::Fit;
use super::window::{Split, Window};

/// The chance that an interval holds the truth.
pub(crate) const CONFIDENCE: f64 = 0.9;
/// The chance of finding the lift that is called detectable.
pub(crate) const POWER: f64 = 0.8;
pub(crate) const PLACEBOS: usize = 60;
/// A gap's own history counts as much as this many placebo geos.
const OWN_WEIGHT: f64 = 3.0;
/// The degrees of freedom of a gap's history, and of a single series', which has seasons in it.
const OWN_FREEDOM: f64 = 14.0;
const UNCONTROLLED_FREEDOM: f64 = 5.0;
/// No placebo counts as more than this many times the median, so that one geo cannot decide.
const MAX_SCORE: f64 = 8.0;
/// The fewest geos in a large group.
const LARGE_GROUP: usize = 10;

/// What one method made of one set of geos.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub effect: f64,
    pub deviation: f64,
}

impl Reading {
    pub fn score(self) -> f64 {
        self.effect / self.deviation
    }
}

impl From<&Fit> for Reading {
    fn from(fit: &Fit) -> Self {
        Self {
            effect: fit.effect,
            deviation: fit.deviation,
        }
    }
}

pub(crate) struct Placebos {
    /// Each set of geos, with a reading by each method.
    pub tests: Vec<(Split, Vec<Reading>)>,
    /// How many of them count as independent.
    independent: f64,
    is_controlled: bool,
    /// The treated geos are many, and the controls too few for placebos of their number.
    has_large_groups: bool,
}

impl Placebos {
    /// At most `most` tests among the controls of `split`, on sets as large as its own where there
    /// are enough geos.
    pub fn run(window: &Window, split: &Split, most: usize) -> Result<Self> {
        let controls = &split.controls;
        let size = split.treated.len().min(controls.len() / 2);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(window.before as u64);
        let (mut order, mut sets) = (controls.clone(), Vec::<Vec<usize>>::new());
        // Dealt like cards, so that every geo takes part about as often.
        for _ in (0..most).filter(|_| size > 0) {
            order.shuffle(&mut random);
            for hand in order.chunks_exact(size) {
                let mut hand = hand.to_vec();
                hand.sort_unstable();
                if sets.len() < most && !sets.contains(&hand) {
                    sets.push(hand);
                }
            }
        }
        let tests = side_by_side(sets, |set| {
            let split = Split::among(set, controls.iter().copied());
            let readings = window.fit_all(&split).iter().map(Reading::from).collect();
            Ok((split, readings))
        })?;
        let independent = tests.len().min(controls.len().saturating_sub(1)) as f64;
        Ok(Self {
            tests,
            independent,
            is_controlled: !controls.is_empty(),
            has_large_groups: (LARGE_GROUP..split.treated.len()).contains(&size),
        })
    }

    /// The factor by which the errors of the method in place `method` exceed its deviations.
    pub fn inflation(&self, method: usize) -> f64 {
        let seen = spread(self.tests.iter().map(|(_, own)| own[method].score()));
        (OWN_WEIGHT + self.independent * seen) / (OWN_WEIGHT + self.independent)
    }

    /// Of the effect in `fit`, which is by the method in place `method`.
    pub fn calibrated(&self, method: usize, fit: &Fit) -> Uncertainty {
        Uncertainty {
            standard_error: fit.deviation * self.inflation(method),
            freedom: if self.is_controlled {
                OWN_FREEDOM + self.independent
            } else {
                UNCONTROLLED_FREEDOM
            },
        }
    }

    /// The same, but for two large groups. Placebos cannot be of their size, and it is for them
    /// that time-based regression's formula was made. So it stands there if the history
    /// looks as the formula assumes.
    pub fn uncertainty(&self, method: usize, fit: &Fit, before: usize) -> Uncertainty {
        let stands = self.has_large_groups && !fit.is_autocorrelated(before);
        match fit.formula_error.filter(|_| stands) {
            Some(standard_error) => Uncertainty {
                standard_error,
                freedom: before as f64 - 2.0,
            },
            None => self.calibrated(method, fit),
        }
    }
}

/// The root mean square of `scores`.
fn spread(scores: impl Iterator<Item = f64>) -> f64 {
    let sizes: Vec<f64> = scores.map(f64::abs).collect();
    let most = MAX_SCORE * median(sizes.iter().copied()).max(0.5);
    mean(sizes.iter().map(|size| size.min(most).powi(2))).sqrt()
}

/// An estimate's error, as Student's t.
#[derive(Clone, Copy)]
pub(crate) struct Uncertainty {
    pub standard_error: f64,
    freedom: f64,
}

impl Uncertainty {
    fn errors(self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom).ok()
    }

    fn quantile(self, share: f64) -> f64 {
        self.standard_error
            * self
                .errors()
                .map_or(f64::INFINITY, |own| own.inverse_cdf(share))
    }

    /// That of the estimate times `factor`.
    pub fn times(self, factor: f64) -> Self {
        Self {
            standard_error: self.standard_error * factor,
            ..self
        }
    }

    /// The chance that the interval lies on the side of zero on which a true `effect` does.
    pub fn power(self, effect: f64) -> f64 {
        self.errors().map_or(0.0, |own| {
            own.cdf((effect.abs() - self.margin()) / self.standard_error)
        })
    }

    /// Half the width of the interval.
    pub fn margin(self) -> f64 {
        self.quantile(0.5 + CONFIDENCE / 2.0)
    }

    /// The effect that is found with the chance [`POWER`].
    pub fn detectable(self) -> f64 {
        self.margin() + self.quantile(POWER)
    }

    /// Two-sided.
    pub fn p_value(self, effect: f64) -> f64 {
        self.errors().map_or(1.0, |own| {
            2.0 * own.sf((effect / self.standard_error).abs())
        })
    }
}
