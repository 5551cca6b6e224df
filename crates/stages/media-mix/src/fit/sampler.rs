//! Running nuts-rs on the model: chains side by side, for longer and then with more care until they
//! have mixed.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};

use marketkit_core::{Cancellation, Error, Result};
use nuts_rs::rand::SeedableRng;
use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
    WalnutsOptions,
};
use rand::Rng;

use super::Mixing;
use super::density::Density;
use super::model::{Model, priors};
use crate::interval::mean;
use crate::random;

pub(crate) const MAX_RHAT: f64 = 1.01;
pub(crate) const MIN_ESS: f64 = 400.0;
const CHAINS: usize = 4;
const MANY_PARAMETERS: usize = 1_000;

/// How hard one attempt tries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    chains: usize,
    warm_up: u64,
    /// For each chain, in each round.
    draws: usize,
    rounds: usize,
    acceptance: f64,
    splits_steps: bool,
    /// A path has at most two to this power steps.
    depth: u64,
    /// It does not turn back before two to this power.
    min_depth: u64,
}

impl Effort {
    /// One short chain, for the refits that only need a rough answer.
    const QUICK: Self = Self {
        chains: 1,
        warm_up: 150,
        draws: 150,
        rounds: 1,
        acceptance: 0.8,
        splits_steps: false,
        depth: 8,
        min_depth: 0,
    };

    /// A shorter one, for the size of the noise and the centring of geos.
    pub const PILOT: Self = Self {
        warm_up: 80,
        draws: 30,
        ..Self::QUICK
    };

    /// How every chain comes down from its start. The fall is steep in a large model, and a long path
    /// would turn it into speed, which carries a chain to where it stays stuck.
    const SETTLING: Self = Self {
        warm_up: 60,
        depth: 4,
        ..Self::QUICK
    };

    fn settings(self) -> DiagNutsSettings {
        let mut settings = DiagNutsSettings {
            num_tune: self.warm_up,
            mindepth: self.min_depth,
            maxdepth: self.depth,
            ..DiagNutsSettings::default()
        };
        settings.adapt_options.step_size_settings.target_accept = self.acceptance;
        settings.walnuts = self.splits_steps.then(|| WalnutsOptions {
            max_error: 0.5,
            ..WalnutsOptions::default()
        });
        settings
    }

    /// The usual attempt, then a more careful one. `draws` fixes each chain's length.
    pub fn attempts(model: &Model, draws: Option<usize>) -> [Self; 2] {
        // Thousands of geos' parameters turn a path back long before the channels' own, which are
        // correlated, have moved. Longer paths also need fewer draws to warm up.
        let (min_depth, warm_up) = match model.layout.size {
            MANY_PARAMETERS.. => (6, 200),
            _ => (0, 400),
        };
        let rounds = if draws.is_some() { 1 } else { 6 };
        let usual = Self {
            chains: CHAINS,
            warm_up,
            draws: draws.unwrap_or(600),
            rounds,
            acceptance: 0.85,
            depth: 10,
            min_depth,
            splits_steps: true,
        };
        [
            usual,
            Self {
                warm_up: 1_000,
                acceptance: 0.95,
                ..usual
            },
        ]
    }
}

pub(crate) struct Samples {
    pub chains: Vec<Vec<Box<[f64]>>>,
    pub divergences: usize,
    pub gradients: u64,
    /// `None` for a single chain.
    pub mixing: Option<Mixing>,
}

impl Samples {
    pub fn has_converged(&self) -> bool {
        self.divergences == 0
            && self.mixing.is_some_and(|mixing| {
                mixing.rhat <= MAX_RHAT && mixing.ess_bulk.min(mixing.ess_tail) >= MIN_ESS
            })
    }

    pub fn mean(&self) -> Vec<f64> {
        let positions = self.thinned(usize::MAX);
        (0..positions[0].len())
            .map(|at| mean(positions.iter().map(|position| position[at])))
            .collect()
    }

    /// At most `max_count` positions, evenly from all chains.
    pub fn thinned(&self, max_count: usize) -> Vec<&[f64]> {
        let all: Vec<&[f64]> = self.chains.iter().flatten().map(AsRef::as_ref).collect();
        let count = max_count.min(all.len());
        (0..count)
            .map(|draw| all[draw * all.len() / count])
            .collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the density is not finite")]
pub(crate) struct NotFinite;

impl LogpError for NotFinite {
    fn is_recoverable(&self) -> bool {
        true
    }
}

impl HasDims for Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Density<'_> {
    type LogpError = NotFinite;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.model.layout.size
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, NotFinite> {
        let density = self.evaluate(position, gradient);
        if (density + gradient.iter().sum::<f64>()).is_finite() {
            Ok(density)
        } else {
            Err(NotFinite)
        }
    }

    fn expand_vector<R: nuts_rs::rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}

/// Near the middle of the priors, and different for each `seed` so that chains which disagree can
/// show it.
pub(crate) fn start(model: &Model, seed: u64) -> Vec<f64> {
    let layout = model.layout;
    let mut position = vec![0.0; layout.size];
    let mut random = random(seed);
    // Noise starts as large as it can be. From too little, the first steps are so steep that they
    // throw a chain far off.
    let all_noise = |kpi: &Vec<f32>| {
        0.5 * mean(
            kpi[..model.basis.periods]
                .iter()
                .map(|&kpi| f64::from(kpi - 1.0).powi(2)),
        )
        .max(1e-12)
        .ln()
    };
    position[layout.common..layout.common + 3].copy_from_slice(&[
        mean(model.kpi.iter().map(all_noise)),
        priors::DRIFT.0,
        priors::SMOOTHNESS.0,
    ]);
    position[layout.pool..layout.common].copy_from_slice(&priors::POOL.map(|prior| prior.0));
    if model.geos() > 1 {
        position[layout.geos..layout.geos + 5].copy_from_slice(&[
            priors::DRIFT.0,
            priors::SMOOTHNESS.0,
            priors::SPREAD.0,
            priors::SPREAD.0,
            priors::HABIT.0,
        ]);
        position[layout.geos + 5..layout.controls]
            .iter_mut()
            .zip(&model.kpi)
            .for_each(|(noise, kpi)| *noise = all_noise(kpi));
    }
    for channel in &model.channels {
        (position[channel.at + 1], position[channel.at + 2]) = (-1.0, priors::HALF.0);
    }
    position
        .iter_mut()
        .for_each(|value| *value += random.gen_range(-0.3..0.3));
    position
}

/// One round of one chain.
struct Round {
    positions: Vec<Box<[f64]>>,
    divergences: usize,
    gradients: u64,
}

pub(crate) fn sample(
    model: &Model,
    effort: Effort,
    seed: u64,
    cancellation: &Cancellation,
) -> Result<Samples> {
    std::thread::scope(|scope| {
        let start_chain = |chain: usize| {
            let ((ask, asked), (answer, answers)) = (channel(), channel());
            let seed = seed.wrapping_mul(CHAINS as u64).wrapping_add(chain as u64);
            scope.spawn(move || {
                run_chain(model, effort, seed, cancellation, &asked, &answer)
                    .map_err(|error| answer.send(Err(error)))
                    .is_ok()
            });
            (ask, answers)
        };
        let chains: Vec<_> = (0..effort.chains).map(start_chain).collect();
        let mut samples = Samples {
            chains: vec![Vec::new(); effort.chains],
            divergences: 0,
            gradients: 0,
            mixing: None,
        };
        for _ in 0..effort.rounds {
            chains.iter().for_each(|(ask, _)| _ = ask.send(()));
            for ((_, answers), positions) in chains.iter().zip(&mut samples.chains) {
                let round = answers.recv().map_err(failed)??;
                positions.extend(round.positions);
                samples.divergences += round.divergences;
                samples.gradients += round.gradients;
            }
            samples.mixing = (effort.chains > 1).then(|| Mixing::worst(&samples.chains));
            // More draws cure neither a divergence nor chains that are far apart.
            if samples.has_converged()
                || samples.divergences > 0
                || samples.mixing.is_some_and(|mixing| mixing.rhat > 1.2)
            {
                break;
            }
        }
        Ok(samples)
    })
}

/// One short chain, which has no other to show that it is lost. One that nearly always takes its
/// longest path or often diverges starts again.
pub(crate) fn sample_quickly(
    model: &Model,
    seed: u64,
    cancellation: &Cancellation,
) -> Result<Samples> {
    let effort = Effort::QUICK;
    let longest = (effort.warm_up + effort.draws as u64) << effort.depth;
    for attempt in 0..3 {
        let samples = sample(
            model,
            effort,
            seed.wrapping_add(attempt << 32),
            cancellation,
        )?;
        if samples.gradients < longest * 3 / 4 && samples.divergences < effort.draws / 5 {
            return Ok(samples);
        }
    }
    Err(failed("a short refit did not converge"))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("the sampler stopped: {cause}"))
        .fix("check the KPI and the channels for extreme values")
}

/// The chain lives on its thread, so that another round goes on where the last ended.
fn run_chain(
    model: &Model,
    effort: Effort,
    seed: u64,
    cancellation: &Cancellation,
    asked: &Receiver<()>,
    answer: &Sender<Result<Round>>,
) -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut chain_from = |position: &[f64], effort: Effort| {
        let math = CpuMath::new(Density::new(model));
        let mut chain = (effort.settings().new_chain(0, math, &mut random)).map_err(failed)?;
        chain.set_position(position).map_err(failed)?;
        Ok::<_, Error>(chain)
    };
    let mut position = start(model, seed);
    let mut chain = chain_from(&position, Effort::SETTLING)?;
    for _ in 0..Effort::SETTLING.warm_up {
        cancellation.check()?;
        position = chain.draw().map_err(failed)?.0.into();
    }
    chain = chain_from(&position, effort)?;
    for () in asked {
        let mut round = Round {
            positions: Vec::with_capacity(effort.draws),
            divergences: 0,
            gradients: 0,
        };
        while round.positions.len() < effort.draws {
            cancellation.check()?;
            let (position, progress) = chain.draw().map_err(failed)?;
            round.gradients += progress.num_gradients;
            if !progress.tuning {
                round.divergences += usize::from(progress.diverging);
                round.positions.push(position);
            }
        }
        let _ = answer.send(Ok(round));
    }
    Ok(())
}
