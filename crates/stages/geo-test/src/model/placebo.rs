//! Placebo tests: untreated geos are read as if they had been treated. They show how far each
//! method's own measure of its error is to be believed on these days.

use marketkit_core::Result;
use marketkit_core::threads::side_by_side;
use marketkit_numeric::statistics::{mean, median};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::methods::{Fit, Method};
use super::usual::Usual;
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
/// What a control adds to a single series'.
const CONTROL_FREEDOM: f64 = 0.75;
/// What a placebo adds to a gap's. It is under 1, since the placebos share their days and controls.
const PLACEBO_FREEDOM: f64 = 0.3;
/// Placebos miss the shocks that only treated geos have. So the variance grows by this much of the
/// treated geos' share of all geos.
const UNSEEN: f64 = 1.0 / 3.0;
/// No placebo counts as more than this many times the median, so that one geo cannot decide.
const MAX_SCORE: f64 = 5.0;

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

pub(crate) struct Placebos<'a> {
    window: &'a Window<'a>,
    /// The geos in each set, and what is usual for such a set by each method.
    size: usize,
    usual: Vec<Option<Usual>>,
    /// Each set of geos, with a reading by each method.
    pub tests: Vec<(Split, Vec<Reading>)>,
    /// How many of them count as independent.
    independent: f64,
}

impl<'a> Placebos<'a> {
    /// At most `most` tests among the controls of `split`, on sets as large as its own where there
    /// are enough geos.
    pub fn run(window: &'a Window<'a>, split: &Split, most: usize) -> Result<Self> {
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
        let mut tests: Vec<(Split, Vec<Reading>)> = side_by_side(sets, |set| {
            let split = Split::among(set, controls.iter().copied());
            let readings = window.fit_all(&split).iter().map(Reading::from).collect();
            Ok((split, readings))
        })?;
        let usual = (0..Method::all(split).len()).map(|method| {
            let point = |(split, own): &(Split, Vec<Reading>)| {
                (window.level(&split.treated), own[method].deviation)
            };
            let usual = Usual::fit(tests.iter().map(point))?;
            for (split, own) in &mut tests {
                own[method].deviation *=
                    usual.widening(window.level(&split.treated), own[method].deviation);
            }
            Some(usual)
        });
        let usual = usual.collect();
        let independent = tests.len().min(controls.len().saturating_sub(1)) as f64;
        Ok(Self {
            tests,
            independent,
            window,
            size,
            usual,
        })
    }

    /// The factor by which the errors of the method in place `method` exceed its deviations.
    pub fn inflation(&self, method: usize) -> f64 {
        let seen = spread(self.tests.iter().map(|(_, own)| own[method].score()));
        (OWN_WEIGHT + self.independent * seen) / (OWN_WEIGHT + self.independent)
    }

    /// `fit`, which is of `split` by the method in place `method`, as the placebos were read.
    pub fn reading(&self, method: usize, split: &Split, fit: &Fit) -> Reading {
        let widening = self.usual[method].as_ref().map_or(1.0, |usual| {
            let at_their_size = (split.treated.len() as f64 / self.size as f64).sqrt();
            usual.widening(
                self.window.level(&split.treated),
                fit.deviation * at_their_size,
            )
        });
        Reading {
            effect: fit.effect,
            deviation: fit.deviation * widening,
        }
    }

    /// Of the effect in that same `fit`.
    pub fn uncertainty(&self, method: usize, split: &Split, fit: &Fit) -> Uncertainty {
        let (treated, controls) = (split.treated.len(), split.controls.len());
        let share = match self.tests.len() {
            0 => 0.0,
            _ => treated as f64 / (treated + controls) as f64,
        };
        Uncertainty {
            standard_error: self.reading(method, split, fit).deviation
                * self.inflation(method)
                * (1.0 + UNSEEN * share).sqrt(),
            // A few controls take out only part of what a single series has in it.
            freedom: (OWN_FREEDOM + PLACEBO_FREEDOM * self.independent)
                .min(UNCONTROLLED_FREEDOM + controls as f64 * CONTROL_FREEDOM),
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
