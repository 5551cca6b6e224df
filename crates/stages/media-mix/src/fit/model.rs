//! The data as the sampler sees it, the priors, and where each parameter stands in a position.
//!
//! Each geo's KPI is divided by its mean, and each exposure by its usual level.

use marketkit_core::{Error, Result, words};

use super::basis::{Basis, Term, pad};
use super::form::{CarryOver, Form, Saturation};
use super::kernel::{padded, softplus};
use super::size::SharePrior;
use crate::data::{Panel, Period};
use crate::interval::mean;

/// The means and standard deviations of the normal priors, on logarithms as far as the spread.
pub(crate) mod priors {
    use crate::fit::size::POOL as SIZES;

    /// Of the channels' usual half-saturation point, over their usual exposure.
    pub const HALF: (f64, f64) = (0.25, 0.5);
    /// The deviation of each channel's from that.
    pub const OWN_HALF: f64 = 0.55;
    /// Of the channels' usual slope.
    pub const SLOPE: (f64, f64) = (0.08, 0.22);
    /// Of each channel's over that, with their chances: most curves are like the others, and a few
    /// need a threshold of exposure.
    pub const OWN_SLOPES: [(f64, (f64, f64)); 2] = [(0.85, (0.0, 0.23)), (0.15, (0.45, 0.4))];
    /// Of the noise over the mean KPI.
    pub const NOISE: (f64, f64) = (-2.7, 1.5);
    /// Of the variance of the drift's middle mode over the noise's.
    pub const DRIFT: (f64, f64) = (-2.5, 3.0);
    /// Of the spread between geos, in a channel's size and in its half-saturation point.
    pub const SPREAD: (f64, f64) = (-1.6, 0.6);
    /// The deviation of the change in a channel's strength from the middle of the data to its end,
    /// where the data shows one.
    pub const CHANGE: f64 = 0.4;
    /// Of a change, in those deviations.
    pub const STANDARD: (f64, f64) = (0.0, 1.0);
    /// The drift is a random walk at 1, and smoother above.
    pub const SMOOTHNESS: (f64, f64) = (1.0, 0.4);
    /// At 0 a geo saturates at the same exposure for its size as others, and at 1 in proportion to
    /// its own usual exposure.
    pub const HABIT: (f64, f64) = (0.5, 0.5);
    /// Of a local control's coefficient and of a missing KPI, both in [`super::STEP`]s.
    pub const CONTROL: (f64, f64) = (0.0, 3.0);
    pub const MISSING: (f64, f64) = (0.0, 20.0);
    /// Of all that the channels share, in the order of [`super::Layout::pool`].
    pub const POOL: [(f64, f64); 6] = [SIZES[0], SIZES[1], SIZES[2], STANDARD, HALF, SLOPE];
    /// The scale of an organic channel's share of the KPI, where it is the only channel.
    pub const ORGANIC_SHARE: f64 = 0.175;
}

/// What the data has shown.
#[derive(Clone, Default)]
pub(crate) struct Events {
    pub terms: Vec<Term>,
    /// The channels whose strength changes over time. `None` is all of them together.
    pub changes: Vec<Option<usize>>,
}

/// All that is settled before sampling.
#[derive(Clone)]
pub(crate) struct Setup {
    pub plans: Vec<Plan>,
    /// For each of the panel's controls, 1 or -1 if the sign of its effect is known.
    pub signs: Vec<Option<f64>>,
    pub events: Events,
    /// Each period's size of noise, up to a factor.
    pub noise: Vec<f64>,
}

impl Setup {
    pub fn new(panel: &Panel, plans: Vec<Plan>) -> Self {
        Self {
            plans,
            signs: vec![None; panel.controls.len()],
            events: Events::default(),
            noise: vec![1.0; panel.periods],
        }
    }

    /// Whether a control's coefficient is sampled, and not integrated out with the baseline.
    pub fn is_sampled(&self, panel: &Panel, control: usize) -> bool {
        self.signs[control].is_some() || !panel.controls[control].is_shared()
    }
}

/// A channel to fit.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// Among the panel's.
    pub channel: usize,
    pub form: Form,
    /// Unset, the default.
    pub prior: Option<SharePrior>,
    /// Before the data, that demand drives both its spend and the KPI.
    pub chance_of_demand: f64,
    pub tests: Vec<Test>,
}

/// A lift test: how much more KPI there was in some periods and geos with one exposure than with
/// another.
#[derive(Clone, Debug)]
pub(crate) struct Test {
    pub arms: Vec<Arms>,
    pub periods: std::ops::Range<usize>,
    /// For each of those, the share of the effect that was measured.
    pub weights: Vec<f32>,
    pub lift: f64,
    pub error: f64,
}

/// One geo of a test.
#[derive(Clone, Debug)]
pub(crate) struct Arms {
    pub geo: usize,
    /// In each period, with the test's change and without.
    pub exposures: [Vec<f64>; 2],
}

pub(crate) struct Channel {
    pub plan: Plan,
    pub prior: SharePrior,
    /// The first of its parameters: share, decay, half point, change, then the slope and the delay
    /// that its form has, then each geo's two.
    pub at: usize,
    /// One for each geo, then two for each geo of each test.
    pub series: Vec<Series>,
    /// A geo's departure in size, and in half point, is its parameter times the spread to this
    /// power. At 0 that is the centred form, which suits geos with much data, and at 1 the
    /// non-centred, which suits those with little.
    pub centring: [f64; 2],
    /// The factors on the change that all channels share and on its own. 0 where the data shows
    /// none.
    pub changes: [f64; 2],
}

pub(crate) struct Series {
    pub geo: usize,
    /// The exposure that is 1 here.
    pub unit: f64,
    /// Its history first, and padded.
    pub exposure: Vec<f32>,
    /// The logarithm of the geo's usual exposure, for its size, over that of all geos.
    pub habit: f64,
}

/// A control that differs between geos, or whose sign is known. It has one coefficient, which is
/// sampled.
pub(crate) struct LocalControl {
    pub control: usize,
    /// For each geo, standardised over the periods fitted, and running on into those to forecast.
    pub values: Vec<Vec<f64>>,
    pub padded: Vec<Vec<f32>>,
    pub sign: Option<f64>,
}

impl LocalControl {
    /// Below this many [`STEP`]s, a coefficient with a sign is sampled on a logarithmic scale.
    pub const KNEE: f64 = 0.1;

    /// In [`STEP`]s.
    pub fn coefficient(&self, parameter: f64) -> f64 {
        self.sign
            .map_or(parameter, |sign| sign * Self::KNEE * softplus(parameter))
    }
}

/// Where the parameters that belong to no channel stand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    /// What the paid channels' sizes share, then the change, the half point and the slope that all
    /// channels share.
    pub pool: usize,
    /// Noise, drift and smoothness of what the geos have in common.
    pub common: usize,
    /// With several geos: their drift and smoothness, the two spreads, the habit, then each one's
    /// noise.
    pub geos: usize,
    pub controls: usize,
    pub missing: usize,
    pub size: usize,
}

impl Layout {
    pub fn change_at(self) -> usize {
        self.pool + 3
    }

    pub fn half_at(self) -> usize {
        self.pool + 4
    }

    pub fn slope_at(self) -> usize {
        self.pool + 5
    }
}

pub(crate) struct Model {
    pub basis: Basis,
    /// Each geo's mean KPI.
    pub scales: Vec<f64>,
    /// For each geo, padded. A missing value is the mean, from which its parameter counts.
    pub kpi: Vec<Vec<f32>>,
    /// The geo and period of each missing value.
    pub missing: Vec<(usize, usize)>,
    pub channels: Vec<Channel>,
    pub controls: Vec<LocalControl>,
    pub layout: Layout,
    /// The shapes of the Beta prior on the decay. Over a week or more, many channels carry nothing
    /// over.
    pub fading: (f64, f64),
}

/// A step of 1 in a missing value or a control's coefficient moves the KPI by this share of its
/// mean.
pub(crate) const STEP: f64 = 0.1;

impl Channel {
    pub fn slope_at(&self) -> Option<usize> {
        (self.plan.form.saturation == Saturation::Hill).then_some(self.at + 4)
    }

    pub fn delay_at(&self) -> Option<usize> {
        (self.plan.form.carry_over == CarryOver::Delayed)
            .then(|| self.at + 4 + usize::from(self.slope_at().is_some()))
    }

    pub fn geos_at(&self) -> usize {
        self.at
            + 4
            + usize::from(self.slope_at().is_some())
            + usize::from(self.delay_at().is_some())
    }
}

/// `exposure` in units of `unit`, after its history. Before the data starts, a channel is taken to
/// have run at the least of its first four periods: nothing for one that was off, and its floor for
/// one that is always on.
pub(crate) fn with_history(exposure: &[f64], unit: f64, lags: usize) -> Vec<f32> {
    let before = exposure
        .iter()
        .take(4)
        .copied()
        .fold(f64::INFINITY, f64::min);
    let all = std::iter::repeat_n(before, lags - 1)
        .chain(exposure.iter().copied())
        .map(|exposure| (exposure / unit) as f32);
    all.chain(std::iter::repeat(0.0))
        .take(lags - 1 + padded(exposure.len()))
        .collect()
}

/// For each of `dates`, padded: from -1 at the first period fitted to 1 at the last, where it
/// stays.
pub(crate) fn time_line(periods: usize, dates: usize) -> Vec<f32> {
    (0..padded(dates))
        .map(|date| ((2 * date + 1) as f32 / periods as f32 - 1.0).min(1.0))
        .collect()
}

/// The level at which most of the exposure was bought, which for a channel that is often off is
/// above its mean.
fn usual(exposures: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, squares) = exposures.fold((0.0, 0.0), |(sum, squares), exposure| {
        (sum + exposure, squares + exposure * exposure)
    });
    (sum > 0.0).then(|| squares / sum)
}

impl Model {
    pub fn new(panel: &Panel, setup: &Setup) -> Result<Self> {
        let plans = &setup.plans;
        let (periods, geos, scales) = (panel.periods, panel.geos.len(), panel.scales()?);
        let kpi = panel
            .kpi
            .iter()
            .zip(&scales)
            .map(|(kpi, scale)| {
                pad(&kpi[..periods]
                    .iter()
                    .map(|kpi| kpi.map_or(1.0, |kpi| kpi / scale))
                    .collect::<Vec<_>>())
            })
            .collect();
        let missing: Vec<(usize, usize)> = (0..geos)
            .flat_map(|geo| (0..periods).map(move |period| (geo, period)))
            .filter(|&(geo, period)| panel.kpi[geo][period].is_none())
            .collect();

        let paid_spend: f64 = plans
            .iter()
            .map(|plan| panel.channels[plan.channel].spend_in(0..periods))
            .sum();
        let paid = plans
            .iter()
            .filter(|plan| panel.channels[plan.channel].is_paid)
            .count();
        let (mut channels, mut size) = (Vec::new(), 0);
        for plan in plans {
            let own = &panel.channels[plan.channel];
            let level = |geo: usize| {
                usual(
                    own.exposure[geo][..periods]
                        .iter()
                        .map(|exposure| exposure / scales[geo]),
                )
            };
            let levels: Vec<f64> = (0..geos).filter_map(level).collect();
            let overall = (levels.iter().map(|level| level.ln()).sum::<f64>()
                / levels.len().max(1) as f64)
                .exp();
            let series = |geo: usize, exposure: &[f64]| Series {
                geo,
                unit: overall * scales[geo],
                exposure: with_history(&exposure[..periods], overall * scales[geo], plan.form.lags),
                habit: level(geo).map_or(0.0, |level| (level / overall).ln()),
            };
            let mut all: Vec<Series> = (0..geos)
                .map(|geo| series(geo, &own.exposure[geo]))
                .collect();
            for arms in plan.tests.iter().flat_map(|test| &test.arms) {
                all.extend(arms.exposures.iter().map(|own| series(arms.geo, own)));
            }
            let prior = plan.prior.unwrap_or(if own.is_paid {
                let spend = own.spend_in(0..periods) / paid_spend;
                SharePrior::Pooled {
                    channels: paid as f64,
                    spend,
                    chance_of_demand: plan.chance_of_demand,
                }
            } else {
                SharePrior::HalfStudent {
                    scale: priors::ORGANIC_SHARE / plans.len() as f64,
                }
            });
            let changes = [None, Some(plan.channel)]
                .map(|whose| priors::CHANGE * f64::from(setup.events.changes.contains(&whose)));
            let channel = Channel {
                plan: plan.clone(),
                prior,
                at: size,
                series: all,
                centring: [0.7; 2],
                changes,
            };
            size = channel.geos_at() + if geos > 1 { 2 * geos } else { 0 };
            channels.push(channel);
        }

        let local = panel
            .controls
            .iter()
            .enumerate()
            .filter(|&(control, _)| setup.is_sampled(panel, control));
        let controls: Vec<LocalControl> = local
            .map(|(control, own)| standardise(control, &own.values, periods, setup.signs[control]))
            .collect();
        let of_geos = size + priors::POOL.len() + 3;
        let of_controls = of_geos + if geos > 1 { 5 + geos } else { 0 };
        let layout = Layout {
            pool: size,
            common: size + priors::POOL.len(),
            geos: of_geos,
            controls: of_controls,
            missing: of_controls + controls.len(),
            size: of_controls + controls.len() + missing.len(),
        };
        let fading = match panel.period {
            Period::Day => (2.0, 1.0),
            Period::Week => (0.75, 2.0),
            Period::Month => (0.75, 3.5),
        };
        let shared = panel
            .controls
            .iter()
            .enumerate()
            .filter(|&(index, _)| !setup.is_sampled(panel, index));
        let terms = shared.map(|(_, control)| Term {
            part: control.name.clone(),
            values: control.values[0].clone(),
        });
        let basis = Basis::new(
            panel,
            &setup.noise,
            terms.chain(setup.events.terms.iter().cloned()),
        )?;
        let model = Self {
            basis,
            scales,
            kpi,
            missing,
            channels,
            controls,
            layout,
            fading,
        };
        model.require_rows().map(|()| model)
    }

    fn require_rows(&self) -> Result<()> {
        let geos = self.scales.len();
        let shapes: usize = self
            .channels
            .iter()
            .map(|channel| channel.geos_at() - channel.at - 1)
            .sum();
        let rows = geos * self.basis.periods - self.missing.len();
        let parameters = shapes + geos * self.basis.terms.len() + self.controls.len() + 3;
        if rows > parameters && self.basis.periods > self.basis.terms.len() + 2 {
            return Ok(());
        }
        let cause = format!(
            "the model has {} for {} with a KPI: {shapes} for {}, and the rest for the baseline, seasons and controls",
            words::counted(parameters, "parameter"),
            words::counted(rows, "row"),
            words::counted(self.channels.len(), "channel"),
        );
        Err(Error::failed(cause).fix(
            "give a longer period or split it by geo, or combine channels and leave out controls",
        ))
    }

    /// For each channel, the centring that frees the spreads from the geos' parameters: the share
    /// of a departure's prior variance that is left in `positions` (Gorinova, Moore and Hoffman
    /// 2020).
    pub fn best_centring(&self, positions: &[&[f64]]) -> Vec<[f64; 2]> {
        let left = |channel: &Channel, offset: usize| {
            let variance = |geo: usize| {
                let spread = |position: &[f64]| position[self.layout.geos + 2 + offset];
                let standard = positions.iter().map(|position| {
                    position[channel.geos_at() + 2 * geo + offset]
                        * ((channel.centring[offset] - 1.0) * spread(position)).exp()
                });
                mean(standard.clone().map(|value| value * value)) - mean(standard).powi(2)
            };
            // A few draws in a row vary less than the posterior does.
            (1.15 * mean((0..self.geos()).filter(|_| self.geos() > 1).map(variance)))
                .clamp(0.0, 1.0)
        };
        self.channels
            .iter()
            .map(|channel| [0, 1].map(|offset| left(channel, offset)))
            .collect()
    }

    pub fn geos(&self) -> usize {
        self.scales.len()
    }

    /// The KPI of all geos and periods.
    pub fn total(&self) -> f64 {
        self.scales.iter().sum::<f64>() * self.basis.periods as f64
    }
}

/// A flag counts as it is, and another control by its change for its level in each geo. One
/// deviation then scales all geos.
fn standardise(
    control: usize,
    values: &[Vec<f64>],
    periods: usize,
    sign: Option<f64>,
) -> LocalControl {
    let is_flag = values
        .iter()
        .flat_map(|values| &values[..periods])
        .all(|&value| value == 0.0 || value == 1.0);
    let size = |values: &[f64]| mean(values[..periods].iter().map(|value| value * value)).sqrt();
    let relative = |values: &Vec<f64>| {
        let (middle, level) = (
            mean(values[..periods].iter().copied()),
            if is_flag { 1.0 } else { size(values) },
        );
        values
            .iter()
            .map(|value| {
                if level > 0.0 {
                    (value - middle) / level
                } else {
                    0.0
                }
            })
            .collect::<Vec<f64>>()
    };
    let mut values: Vec<Vec<f64>> = values.iter().map(relative).collect();
    let deviation = mean(values.iter().map(|values| size(values).powi(2))).sqrt();
    values.iter_mut().flatten().for_each(|value| {
        *value = if deviation > 1e-9 {
            *value / deviation
        } else {
            0.0
        }
    });
    LocalControl {
        control,
        padded: values
            .iter()
            .map(|values| pad(&values[..periods]))
            .collect(),
        values,
        sign,
    }
}
