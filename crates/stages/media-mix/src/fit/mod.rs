//! The joint model, and its fit.

mod baseline;
mod basis;
mod convergence;
mod density;
pub(crate) mod form;
pub(crate) mod kernel;
mod knowledge;
mod model;
mod noise;
mod sampler;
mod screening;
mod simulation;
mod step;

use std::collections::BTreeMap;
use std::time::Instant;

use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, frame};

pub use convergence::Mixing;
pub use form::{CarryOver, Saturation};
pub use knowledge::LiftTest;
pub(crate) use model::with_history;
pub(crate) use sampler::{LEAST_ESS, MOST_RHAT};
pub use step::FitStep;

use crate::data::Panel;
use crate::interval::{Interval, mean};
use crate::posterior::{Doubt, Draw, Effect, Posterior, Scale};
use baseline::Baseline;
use density::Density;
use form::Form;
use model::{Model, Plan};
use sampler::{Effort, Samples, sample};
use screening::Finding;

/// The most draws that are kept, and of those times series.
const MOST_KEPT: (usize, usize) = (1_000, 600_000);
/// A channel whose interval is still this share of its prior's has hardly been measured.
const BARELY_NARROWED: f64 = 0.7;
pub(crate) const NOT_CONVERGED: &str = "the fit has not converged";

/// A media mix model to fit. Every choice for a channel goes by its name, and `*` is all the others.
#[derive(Clone, Debug, Default)]
pub struct MediaMix {
    carry_over: BTreeMap<String, CarryOver>,
    saturation: BTreeMap<String, Saturation>,
    lags: Option<usize>,
    roi_priors: BTreeMap<String, [f64; 2]>,
    lift_tests: Vec<LiftTest>,
    seed: u64,
    draws: Option<usize>,
}

/// A fitted model, with what is known of its soundness.
pub struct Fit {
    posterior: Posterior,
    baseline: Baseline,
    diagnostics: Vec<(&'static str, f64)>,
    has_converged: bool,
    /// Controls that were left out, since others already explain them.
    redundant: Vec<String>,
}

/// Takes a position and a slice to fill with the gradient there.
pub type LogDensity = Box<dyn Fn(&[f64], &mut [f64]) -> f64>;

impl MediaMix {
    /// Geometric carry-over and Hill curves, with the default priors.
    pub fn new() -> Self {
        Self::default()
    }

    pub fn carry_over(mut self, channel: &str, carry_over: CarryOver) -> Self {
        self.carry_over.insert(channel.into(), carry_over);
        self
    }

    pub fn saturation(mut self, channel: &str, saturation: Saturation) -> Self {
        self.saturation.insert(channel.into(), saturation);
        self
    }

    /// Over how many periods, its own included, exposure has an effect. Unset, 42 days, 13 weeks or 4 months.
    pub fn lags(self, lags: usize) -> Self {
        Self { lags: Some(lags), ..self }
    }

    /// Before this data, the channel's ROI is 90% sure to be in the range.
    pub fn roi_prior(mut self, channel: &str, low: f64, high: f64) -> Self {
        self.roi_priors.insert(channel.into(), [low, high]);
        self
    }

    pub fn lift_test(mut self, test: LiftTest) -> Self {
        self.lift_tests.push(test);
        self
    }

    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fixes the draws of each of the four chains. Unset, they run until they have mixed.
    pub fn draws(self, draws: usize) -> Self {
        Self { draws: Some(draws), ..self }
    }

    fn check(&self) -> Result<()> {
        for (name, number, range) in [("lags", self.lags, 1..=form::MOST_LAGS), ("draws", self.draws, 10..=20_000)] {
            if number.is_some_and(|number| !range.contains(&number)) {
                return Err(Error::usage(format!("`{name}` is out of range"))
                    .fix(format!("use {} to {}", range.start(), range.end()))
                    .about(name));
            }
        }
        self.roi_priors.iter().try_for_each(|(name, range)| {
            knowledge::check_range(*range).map_err(|error| error.about(name).about("roi_priors"))
        })?;
        self.lift_tests
            .iter()
            .enumerate()
            .try_for_each(|(index, test)| test.check().map_err(|error| error.about(index).about("lift_tests")))
    }

    /// The channels that can be fitted, and the doubts about all.
    fn plans(&self, panel: &Panel) -> Result<(Vec<Plan>, Vec<Option<Doubt>>)> {
        fn by_channel<T: Copy>(
            panel: &Panel,
            choices: &BTreeMap<String, T>,
            parameter: &str,
        ) -> Result<Vec<Option<T>>> {
            let mut chosen = vec![choices.get("*").copied(); panel.channels.len()];
            for (name, &choice) in choices.iter().filter(|(name, _)| *name != "*") {
                chosen[panel.channel(name).map_err(|error| error.about(parameter))?] = Some(choice);
            }
            Ok(chosen)
        }
        self.check()?;
        let (carry_over, saturation) =
            (by_channel(panel, &self.carry_over, "carry_over")?, by_channel(panel, &self.saturation, "saturation")?);
        let ranges = by_channel(panel, &self.roi_priors, "roi_priors")?;
        let mut tests = vec![Vec::new(); panel.channels.len()];
        for (index, test) in self.lift_tests.iter().enumerate() {
            let placed = test.place(panel).map_err(|error| error.about(index).about("lift_tests"))?;
            tests[panel.channel(&test.channel)?].push(placed);
        }
        let (mut plans, mut doubts) = (Vec::new(), Vec::new());
        for ((channel, finding), tests) in screening::screen(panel).into_iter().enumerate().zip(tests) {
            let is_absent = matches!(finding, Some(Finding::Absent(_)));
            doubts.push(match finding {
                Some(Finding::Entangled(_)) if !tests.is_empty() => None,
                finding => finding
                    .map(|(Finding::Absent(reason) | Finding::Entangled(reason))| Doubt { reason, is_hopeless: true }),
            });
            if !is_absent {
                let range =
                    ranges[channel].filter(|_| panel.channels[channel].is_paid || !self.roi_priors.contains_key("*"));
                let prior = range
                    .map(|range| knowledge::prior(panel, channel, range))
                    .transpose()
                    .map_err(|error| error.about("roi_priors"))?;
                let form = Form::new(
                    carry_over[channel].unwrap_or_default(),
                    saturation[channel].unwrap_or_default(),
                    self.lags,
                    panel.period,
                );
                plans.push(Plan { channel, form, prior, tests });
            }
        }
        Ok((plans, doubts))
    }

    /// Samples the posterior with four chains of NUTS. A fit that has not converged is tried again with more care, and
    /// is returned either way: see [`Fit::has_converged`].
    pub fn fit(&self, panel: &Panel) -> Result<Fit> {
        let (started, (plans, mut doubts)) = (Instant::now(), self.plans(panel)?);
        let mut model = Model::new(panel, &plans, &vec![1.0; panel.periods])?;
        let pilot = sample(&model, Effort::PILOT, self.seed)?;
        let noise = Baseline::new(panel, &model, &pilot.thinned(50), self.seed).noise(panel, &model);
        let centring = model.best_centring(&pilot.thinned(50));
        if let Some(noise) = &noise {
            model = Model::new(panel, &plans, noise)?;
        }
        model.channels.iter_mut().zip(centring).for_each(|(channel, centring)| channel.centring = centring);
        let [usual, careful] = Effort::attempts(self.draws);
        let (mut samples, mut attempts) = (sample(&model, usual, self.seed)?, 1.0);
        if !samples.has_converged() {
            drop(samples);
            (samples, attempts) = (sample(&model, careful, self.seed)?, 2.0);
        }
        let seconds = started.elapsed().as_secs_f64();

        let positions =
            samples.thinned((MOST_KEPT.1 / (model.channels.len() * model.geos()).max(1)).clamp(200, MOST_KEPT.0));
        let ((effects, mut shares), baseline) =
            rayon::join(|| effects(&model, &positions), || Baseline::new(panel, &model, &positions, self.seed));
        let paid = |draw: usize| {
            model
                .channels
                .iter()
                .zip(&shares)
                .filter(|(own, _)| panel.channels[own.plan.channel].is_paid)
                .map(|(_, shares)| shares[draw])
                .sum()
        };
        let media = Interval::of(&mut (0..positions.len()).map(paid).collect::<Vec<f64>>());
        for (channel, shares) in model.channels.iter().zip(&mut shares) {
            let doubt = &mut doubts[channel.plan.channel];
            if !samples.has_converged() {
                doubt.get_or_insert(Doubt { reason: NOT_CONVERGED.into(), is_hopeless: false });
            } else if channel.plan.prior.is_none()
                && Interval::of_effect(shares).width() >= BARELY_NARROWED * channel.prior.width()
            {
                doubt.get_or_insert(Doubt { reason: "the data adds little to the prior".into(), is_hopeless: false });
            }
        }
        let mut diagnostics = sampling_diagnostics(&samples, attempts, seconds);
        diagnostics.extend(fit_diagnostics(panel, &model, &baseline));
        diagnostics.extend([
            ("paid_share", media.mean),
            ("paid_share_lower", media.lower),
            ("paid_share_upper", media.upper),
            ("noise_follows_level", f64::from(noise.is_some())),
        ]);
        let constant = model
            .controls
            .iter()
            .filter(|control| control.values.iter().flatten().all(|&value| value == 0.0))
            .map(|control| panel.controls[control.control].name.clone());
        let redundant = model
            .basis
            .redundant
            .iter()
            .filter(|name| panel.controls.iter().any(|control| control.name == **name))
            .cloned()
            .chain(constant)
            .collect();
        Ok(Fit {
            posterior: Posterior { panel: panel.clone(), effects, doubts },
            baseline,
            diagnostics,
            has_converged: samples.has_converged(),
            redundant,
        })
    }

    /// The log posterior density up to a constant, which also fills in its gradient, and a position to start from.
    /// It is for other samplers, and for checking this one.
    pub fn density(&self, panel: &Panel) -> Result<(LogDensity, Vec<f64>)> {
        let model = Model::new(panel, &self.plans(panel)?.0, &vec![1.0; panel.periods])?;
        let start = sampler::start(&model, self.seed);
        let size = start.len();
        Ok((
            Box::new(move |position: &[f64], gradient: &mut [f64]| {
                if position.len() == size && gradient.len() == size {
                    Density::new(&model).evaluate(position, gradient)
                } else {
                    f64::NAN
                }
            }),
            start,
        ))
    }

    /// One draw from the priors on the panel's own spend: the panel with a KPI that follows from it, and that draw as the truth.
    pub fn simulate(&self, panel: &Panel) -> Result<(Panel, Posterior)> {
        let ((plans, doubts), mut random) = (self.plans(panel)?, crate::random(self.seed));
        let (model, mut panel) = (Model::new(panel, &plans, &vec![1.0; panel.periods])?, panel.clone());
        let position = simulation::position(&model, &mut random);
        for (kpi, drawn) in panel.kpi.iter_mut().zip(simulation::kpi(&model, &position, &mut random)) {
            kpi.iter_mut().zip(drawn).for_each(|(kpi, drawn)| *kpi = Some(drawn));
        }
        Ok((panel.clone(), Posterior { panel, effects: effects(&model, &[&position]).0, doubts }))
    }
}

/// A rough fit of `effects`' channels with the default priors, and for each geo the baseline on each date.
pub(crate) fn refit(panel: Panel, effects: &[Effect], seed: u64) -> Result<(Posterior, Vec<Vec<f64>>)> {
    let findings = screening::screen(&panel);
    let present = effects.iter().filter(|effect| !matches!(findings[effect.channel], Some(Finding::Absent(_))));
    let plans: Vec<Plan> = present
        .map(|effect| Plan { channel: effect.channel, form: effect.form, prior: None, tests: Vec::new() })
        .collect();
    let model = Model::new(&panel, &plans, &vec![1.0; panel.periods])?;
    let samples = sampler::sample_quickly(&model, seed)?;
    let (effects, baseline) = (
        self::effects(&model, &samples.thinned(usize::MAX)).0,
        Baseline::new(&panel, &model, &samples.thinned(50), seed),
    );
    let baseline =
        (0..panel.geos.len()).map(|geo| (0..panel.dates.len()).map(|date| baseline.at(geo, date)).collect()).collect();
    Ok((Posterior { doubts: vec![None; panel.channels.len()], panel, effects }, baseline))
}

/// Each channel's draws in the data's own units, and its share of the KPI in each.
fn effects(model: &Model, positions: &[&[f64]]) -> (Vec<Effect>, Vec<Vec<f64>>) {
    let mut density = Density::new(model);
    let mut all: Vec<_> = model
        .channels
        .iter()
        .map(|own| (Effect { channel: own.plan.channel, form: own.plan.form, draws: Vec::new() }, Vec::new()))
        .collect();
    for position in positions {
        density.settle(position);
        for (((effect, shares), state), channel) in all.iter_mut().zip(&density.states).zip(&model.channels) {
            let scale = |geo: usize| Scale {
                ceiling: state.sizes[geo] * model.scales[geo],
                half: f64::from(state.curves[geo].ln_half).exp() * channel.series[geo].unit,
            };
            effect.draws.push(Draw {
                decay: state.ln_decay.exp(),
                delay: state.delay,
                slope: state.curves[0].slope.map(f64::from),
                geos: (0..model.geos()).map(scale).collect(),
            });
            shares.push(state.share);
        }
    }
    all.into_iter().unzip()
}

fn sampling_diagnostics(samples: &Samples, attempts: f64, seconds: f64) -> Vec<(&'static str, f64)> {
    let mixing = samples.mixing.unwrap_or(Mixing { rhat: f64::MAX, ess_bulk: 0.0, ess_tail: 0.0 });
    vec![
        ("converged", f64::from(samples.has_converged())),
        ("max_rhat", mixing.rhat),
        ("min_ess_bulk", mixing.ess_bulk),
        ("min_ess_tail", mixing.ess_tail),
        ("divergences", samples.divergences as f64),
        ("draws", samples.chains.iter().map(Vec::len).sum::<usize>() as f64),
        ("parameters", samples.chains[0][0].len() as f64),
        ("attempts", attempts),
        ("gradients", samples.gradients as f64),
        ("sampling_seconds", seconds),
    ]
}

fn fit_diagnostics(panel: &Panel, model: &Model, baseline: &Baseline) -> [(&'static str, f64); 3] {
    let (periods, geos) = (0..panel.periods, 0..model.geos());
    let total = |value: &dyn Fn(usize, usize) -> f64| {
        periods.clone().map(|period| geos.clone().map(|geo| value(geo, period)).sum()).collect::<Vec<f64>>()
    };
    let residuals = total(&|geo, period| baseline.residuals[geo][period] * model.scales[geo]);
    let departures = total(&|geo, period| (f64::from(model.kpi[geo][period]) - 1.0) * model.scales[geo]);
    let products = |values: &[f64], lag: usize| {
        values.iter().zip(&values[lag..]).map(|(a, b)| a * b).sum::<f64>().max(if lag == 0 {
            f64::MIN_POSITIVE
        } else {
            f64::MIN
        })
    };
    [
        ("r_squared", 1.0 - products(&residuals, 0) / products(&departures, 0)),
        ("residual_autocorrelation", products(&residuals, 1) / products(&residuals, 0)),
        (
            "negative_baseline_share",
            mean(total(&|geo, period| baseline.at(geo, period)).into_iter().map(|level| f64::from(level < 0.0))),
        ),
    ]
}

impl Fit {
    /// R-hat is at most 1.01 and the bulk and tail ESS at least 400 for every parameter, and no draw diverged.
    pub fn has_converged(&self) -> bool {
        self.has_converged
    }

    pub fn posterior(&self) -> &Posterior {
        &self.posterior
    }

    /// `name` and `value`.
    pub fn diagnostics(&self) -> Result<DataFrame> {
        let rows = self.diagnostics.iter();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("name", rows.clone().map(|row| row.0)),
            frame::float_column("value", rows.map(|row| row.1)),
        ])?)
    }

    /// What is not media, by `date`, `geo` and `part` (`trend`, `season` or a control), as its `mean`.
    pub fn baseline(&self) -> Result<DataFrame> {
        self.baseline.table(&self.posterior.panel)
    }

    /// For each `draw` and `date` to forecast, the `baseline` of all geos with its noise, for [`Posterior::forecast`].
    pub fn future_baseline(&self) -> Result<DataFrame> {
        self.baseline.futures_table(&self.posterior.panel)
    }

    fn none() -> Self {
        Self {
            posterior: Posterior::none(),
            baseline: Baseline::none(),
            diagnostics: Vec::new(),
            has_converged: false,
            redundant: Vec::new(),
        }
    }
}
