//! The joint model, and its fit.

mod baseline;
mod basis;
mod calibration;
mod causal;
mod choices;
mod convergence;
mod density;
mod diagnostics;
mod events;
mod findings;
pub(crate) mod form;
pub(crate) mod kernel;
mod knowledge;
mod model;
mod noise;
mod sampler;
mod screening;
mod simulation;
mod size;

use std::time::Instant;

use marketkit_core::prelude::*;
use marketkit_core::{Cancellation, Feed};

pub use choices::{MediaMix, Sign};
pub use convergence::Mixing;
pub use form::{CarryOver, Saturation};
pub use knowledge::LiftTest;
pub(crate) use model::{time_line, with_history};
pub(crate) use sampler::{MAX_RHAT, MIN_ESS};

use crate::data::{self, Control, Panel, holidays};
use crate::interval::Interval;
use crate::posterior::{Doubt, Effect, Posterior, Reason};
use baseline::Baseline;
use causal::Found;
use density::Density;
use model::{Model, Plan, Setup};
use sampler::{Effort, Samples, sample};
use screening::Finding;

const MAX_KEPT_DRAWS: usize = 1_000;
/// Of the draws that are kept, times the channels and the geos.
const MAX_KEPT_ROWS: usize = 600_000;
const FOLLOWS_DEMAND: &str = "it seems to bring far more than the others, as spend that follows demand does. A lift test would settle it";

/// A fitted model, with what is known of its soundness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    posterior: Posterior,
    baseline: Baseline,
    diagnostics: Vec<(String, f64)>,
    has_converged: bool,
    /// Controls that were left out, since others already explain them.
    redundant: Vec<String>,
}

/// Takes a position and a slice to fill with the gradient there.
pub type LogDensity = Box<dyn Fn(&[f64], &mut [f64]) -> f64>;

impl MediaMix {
    /// Samples the posterior with four chains of NUTS. A fit that has not converged is tried again
    /// with more care, and is returned either way: see [`Fit::has_converged`].
    pub fn fit(&self, panel: &Panel) -> Result<Fit> {
        let started = Instant::now();
        let cancellation = Cancellation::current();
        let (setup, mut doubts) = self.setup(panel)?;
        let (model, setup) = self.prepare(panel, setup, &cancellation)?;
        let [usual, careful] = Effort::attempts(&model, self.draws);
        let (mut samples, mut attempts) = (sample(&model, usual, self.seed, &cancellation)?, 1.0);
        if !samples.has_converged() {
            drop(samples);
            (samples, attempts) = (sample(&model, careful, self.seed, &cancellation)?, 2.0);
        }
        let seconds = started.elapsed().as_secs_f64();

        let positions = samples.thinned(
            (MAX_KEPT_ROWS / (model.channels.len() * model.geos()).max(1))
                .clamp(200, MAX_KEPT_DRAWS),
        );
        let of_channels = || {
            let (causal, chances_of_demand) = causal::positions(&model, &positions, self.seed);
            (
                causal::effects(&model, &positions),
                causal::effects(&model, &causal),
                chances_of_demand,
            )
        };
        let ((apparent, found, chances_of_demand), mut baseline) = rayon::join(of_channels, || {
            Baseline::new(panel, &model, &positions, self.seed)
        });
        let paid = found
            .iter()
            .filter(|own| panel.channels[own.effect.channel].is_paid);
        let paid_share = |draw: usize| paid.clone().map(|own| own.shares[draw]).sum();
        let media = Interval::of(&mut (0..positions.len()).map(paid_share).collect::<Vec<f64>>());
        let pool = samples.mean().split_off(model.layout.pool);
        for ((channel, found), chance_of_demand) in
            model.channels.iter().zip(&apparent).zip(chances_of_demand)
        {
            if let Some(reason) = doubt(channel, &samples, &pool, found, chance_of_demand) {
                doubts[channel.plan.channel].get_or_insert(Doubt {
                    reason,
                    is_hopeless: false,
                });
            }
        }
        let (apparent, mut posterior) = (
            posterior(panel, apparent, &doubts),
            posterior(panel, found, &doubts),
        );
        baseline.add_demand(&apparent, &posterior);
        causal::allow_for_form(&model, &mut posterior.effects, self.seed);
        let mut diagnostics = diagnostics::of_sampling(&samples, attempts, seconds);
        diagnostics.extend(diagnostics::of_residuals(panel, &model, &baseline));
        diagnostics.extend([
            ("paid_share", media.mean),
            ("paid_share_lower", media.lower),
            ("paid_share_upper", media.upper),
            (
                "noise_follows_level",
                f64::from(setup.noise.iter().any(|&noise| noise != 1.0)),
            ),
            ("kpi_is_money", f64::from(panel.is_money())),
            (
                "events",
                (setup.events.terms.len() + setup.events.changes.len()) as f64,
            ),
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
            posterior,
            baseline,
            diagnostics: diagnostics
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            has_converged: samples.has_converged(),
            redundant,
        })
    }

    /// A short first fit settles the events, the size of each period's noise, and the centring of
    /// geos.
    fn prepare(
        &self,
        panel: &Panel,
        mut setup: Setup,
        cancellation: &Cancellation,
    ) -> Result<(Model, Setup)> {
        let holidays = panel.likely_holidays(self.country.as_deref())?;
        let first = with_events(panel, &holidays, setup.clone())?;
        let pilot = sample(&first, Effort::PILOT, self.seed, cancellation)?;
        if let Some(noise) =
            Baseline::new(panel, &first, &pilot.thinned(50), self.seed).noise(panel, &first)
        {
            setup.noise = noise;
        }
        setup.events = events::find(panel, &holidays, &Model::new(panel, &setup)?, &pilot.mean());
        let mut model = Model::new(panel, &setup)?;
        let centring = first.best_centring(&pilot.thinned(50));
        model
            .channels
            .iter_mut()
            .zip(centring)
            .for_each(|(channel, centring)| channel.centring = centring);
        Ok((model, setup))
    }

    /// The log posterior density up to a constant, which also fills in its gradient, and a position
    /// to start from. It is for other samplers, and for checking this one.
    pub fn density(&self, panel: &Panel) -> Result<(LogDensity, Vec<f64>)> {
        let model = with_events(
            panel,
            &panel.likely_holidays(self.country.as_deref())?,
            self.setup(panel)?.0,
        )?;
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

    /// One draw from the priors on the panel's own spend: the panel with a KPI that follows from
    /// it, and that draw as the truth.
    pub fn simulate(&self, panel: &Panel) -> Result<(Panel, Posterior)> {
        let (setup, doubts) = self.setup(panel)?;
        let model = Model::new(panel, &setup)?;
        let mut random = crate::random(self.seed);
        let mut panel = panel.clone();
        let position = simulation::position(&model, &mut random);
        for (kpi, drawn) in
            panel
                .kpi
                .iter_mut()
                .zip(simulation::kpi(&model, &position, &mut random))
        {
            kpi.iter_mut()
                .zip(drawn)
                .for_each(|(kpi, drawn)| *kpi = Some(drawn));
        }
        let causal = causal::positions(&model, &[&position], self.seed.wrapping_add(1)).0;
        let mut truth = posterior(&panel, causal::effects(&model, &causal), &doubts);
        causal::allow_for_form(&model, &mut truth.effects, self.seed);
        Ok((panel, truth))
    }
}

impl Stage for MediaMix {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        let mut inputs = vec![Input::of("input", data::fields())];
        let tests = self.geo_tests.iter().flatten();
        inputs.extend(tests.map(|table| Input::new("geo_tests", table, calibration::fields())));
        Ok(inputs)
    }

    fn properties(&self) -> Properties {
        Properties {
            feed: Some(Feed {
                parameter: "geo_tests",
                stage: "geo_lift",
                output: None,
            }),
            ..Properties::default()
        }
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut choices = self.clone();
        choices.country = choices.country.or_else(|| holidays::usual_country(context));
        for table in self.geo_tests.iter().flatten() {
            choices = choices.geo_test(inputs.get(table)?)?;
        }
        let fit = match Panel::read(inputs.get("input")?)? {
            Some(panel) => choices.fit(&panel)?,
            None => Fit::none(),
        };
        let mut findings = findings::describe(&fit);
        let (panel, tests) = (
            &fit.posterior.panel,
            choices.calibrations(&fit.posterior.panel),
        );
        calibration::describe(panel, &tests, &mut findings)?;
        let is_tested = !self.lift_tests.is_empty() || tests.iter().any(|own| own.used.is_ok());
        if fit.has_converged && (is_tested || !self.roi_priors.is_empty()) {
            findings
                .warnings
                .extend(findings::conflicts(&fit.posterior, self.seed)?);
        }
        Ok(Outcome::new(fit.posterior.table()?.lazy(), findings)
            .with_side("checks", fit.posterior.checks()?.lazy())
            .with_side("calibration", calibration::table(panel, &tests)?.lazy())
            .with_side("diagnostics", fit.diagnostics()?.lazy())
            .with_side("baseline", fit.baseline()?.lazy())
            .with_side("future_baseline", fit.future_baseline()?.lazy()))
    }
}

/// The model with the events that show before any fit.
fn with_events(panel: &Panel, holidays: &[Control], mut setup: Setup) -> Result<Model> {
    let model = Model::new(panel, &setup)?;
    if !events::needs_no_fit(&model) {
        return Ok(model);
    }
    setup.events = events::find(panel, holidays, &model, &sampler::start(&model, 0));
    Model::new(panel, &setup)
}

fn posterior(panel: &Panel, found: Vec<Found>, doubts: &[Option<Doubt>]) -> Posterior {
    let effects = found.into_iter().map(|own| own.effect).collect();
    Posterior::new(panel.clone(), effects, doubts.to_vec())
}

/// Why a channel's estimate is not to be acted on. `pool` has the means of what the channels share.
fn doubt(
    channel: &model::Channel,
    samples: &Samples,
    pool: &[f64],
    found: &Found,
    chance_of_demand: f64,
) -> Option<Reason> {
    if !samples.has_converged() {
        Some(Reason::NotConverged)
    } else if channel.plan.prior.is_some() || !channel.plan.tests.is_empty() {
        None
    } else if chance_of_demand > 0.5 {
        Some(Reason::OfChannel(FOLLOWS_DEMAND.into()))
    } else {
        let is_wide = Interval::of(&mut found.shares.clone()).width() >= channel.prior.width(pool);
        is_wide.then(|| Reason::OfChannel("the data adds little to the prior".into()))
    }
}

/// A posterior, and for each geo the baseline on each date.
type Refit = (Posterior, Vec<Vec<f64>>);

/// A rough fit of `effects`' channels with the default priors. `None` if the data does not allow
/// one. The only error is a cancellation.
pub(crate) fn refit(
    panel: Panel,
    effects: &[Effect],
    seed: u64,
    cancellation: &Cancellation,
) -> Result<Option<Refit>> {
    let fitted = try_refit(panel, effects, seed, cancellation);
    cancellation.check()?;
    Ok(fitted.ok())
}

fn try_refit(
    panel: Panel,
    effects: &[Effect],
    seed: u64,
    cancellation: &Cancellation,
) -> Result<Refit> {
    cancellation.check()?;
    let findings = screening::screen(&panel);
    let present = effects
        .iter()
        .filter(|effect| !matches!(findings[effect.channel], Some(Finding::Absent(_))));
    let plans: Vec<Plan> = present
        .map(|effect| Plan {
            channel: effect.channel,
            form: effect.form,
            prior: None,
            chance_of_demand: 0.05,
            tests: Vec::new(),
        })
        .collect();
    let model = with_events(
        &panel,
        &panel.likely_holidays(None)?,
        Setup::new(&panel, plans),
    )?;
    let samples = sampler::sample_quickly(&model, seed, cancellation)?;
    let found = causal::effects(&model, &samples.thinned(usize::MAX));
    let baseline = Baseline::new(&panel, &model, &samples.thinned(50), seed);
    let baseline = (0..panel.geos.len())
        .map(|geo| {
            (0..panel.dates.len())
                .map(|date| baseline.at(geo, date))
                .collect()
        })
        .collect();
    Ok((
        posterior(&panel, found, &vec![None; panel.channels.len()]),
        baseline,
    ))
}

impl Fit {
    /// R-hat is at most 1.01 and the bulk and tail ESS at least 400 for every parameter, and no
    /// draw diverged.
    pub fn has_converged(&self) -> bool {
        self.has_converged
    }

    /// The draws, from which returns, curves, scenarios and plans follow.
    pub fn posterior(&self) -> &Posterior {
        // Only the fit stores them, so this also serves one that was read from JSON.
        self.posterior
            .diagnostics
            .get_or_init(|| self.diagnostics.clone());
        &self.posterior
    }

    /// `name` and `value`.
    pub fn diagnostics(&self) -> Result<DataFrame> {
        frame::named_values(
            self.diagnostics
                .iter()
                .map(|(name, value)| (name.as_str(), *value)),
        )
    }

    /// What is not media, by `date`, `geo` and `part` (`trend`, `season` or a control), as its
    /// `mean`.
    pub fn baseline(&self) -> Result<DataFrame> {
        self.baseline.table(&self.posterior.panel)
    }

    /// For each `draw` and `date` to forecast, the `baseline` of all geos with its noise, for
    /// [`Posterior::forecast`].
    pub fn future_baseline(&self) -> Result<DataFrame> {
        self.baseline.futures_table(&self.posterior.panel)
    }

    fn none() -> Self {
        Self {
            posterior: Posterior::none(),
            baseline: Baseline::default(),
            diagnostics: Vec::new(),
            has_converged: false,
            redundant: Vec::new(),
        }
    }
}
