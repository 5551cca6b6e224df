//! From what moves with each channel to what it causes.

use super::density::Density;
use super::kernel::unsoftplus;
use super::model::Model;
use super::simulation::draw_curve;
use crate::posterior::{Draw, Effect, Scale};
use crate::{gaussian, random};

/// No curve has exactly the model's form, so however clean the data, a channel's size is unsure by
/// about this share.
const FORM_ERROR: f64 = 0.03;

/// One channel's draws.
pub(super) struct Found {
    pub effect: Effect,
    /// Its share of the KPI in each.
    pub shares: Vec<f64>,
}

/// `positions` with only the part of each share that its channel causes, and for each channel the
/// chance that demand inflates it.
pub(super) fn positions(
    model: &Model,
    positions: &[&[f64]],
    seed: u64,
) -> (Vec<Vec<f64>>, Vec<f64>) {
    let (mut density, mut random) = (Density::new(model), random(seed));
    let (mut causal, mut chances) = (Vec::new(), vec![0.0; model.channels.len()]);
    for &position in positions {
        density.settle(position);
        let mut own = position.to_vec();
        for (index, (channel, chance)) in model.channels.iter().zip(&mut chances).enumerate() {
            let weighed = density.weigh(index, position);
            *chance += weighed.kinds[2].chance / positions.len() as f64;
            let (is_inflated, part) = weighed.draw(&mut random);
            if part != 1.0 {
                own[channel.at] =
                    unsoftplus(part.max(1e-9) * density.states[index].share / channel.prior.knee());
            }
            if is_inflated {
                // The curve that was fitted is that of the demand.
                draw_curve(model, channel, &mut own, &mut random);
            }
        }
        causal.push(own);
    }
    (causal, chances)
}

/// Each channel's draws in the data's own units.
pub(super) fn effects(model: &Model, positions: &[impl AsRef<[f64]>]) -> Vec<Found> {
    let mut density = Density::new(model);
    let none = |channel: usize, form| Found {
        effect: Effect {
            channel,
            form,
            draws: Vec::new(),
        },
        shares: Vec::new(),
    };
    let mut all: Vec<Found> = model
        .channels
        .iter()
        .map(|own| none(own.plan.channel, own.plan.form))
        .collect();
    for position in positions {
        density.settle(position.as_ref());
        for ((found, state), channel) in all.iter_mut().zip(&density.states).zip(&model.channels) {
            let scale = |geo: usize| Scale {
                ceiling: state.sizes[geo] * model.scales[geo],
                half: f64::from(state.curves[geo].ln_half).exp() * channel.series[geo].unit,
            };
            found.effect.draws.push(Draw {
                decay: state.ln_decay.exp(),
                delay: state.delay,
                change: state.change,
                slope: state.curves[0].slope.map(f64::from),
                geos: (0..model.geos()).map(scale).collect(),
            });
            found.shares.push(state.share);
        }
    }
    all
}

/// Adds [`FORM_ERROR`] to the channels whose size the user has not set by a prior.
pub(super) fn allow_for_form(model: &Model, effects: &mut [Effect], seed: u64) {
    let mut random = random(seed.wrapping_add(1 << 32));
    for (effect, _) in effects
        .iter_mut()
        .zip(&model.channels)
        .filter(|(_, channel)| channel.plan.prior.is_none())
    {
        for draw in &mut effect.draws {
            let factor = 1.0 + FORM_ERROR * gaussian(&mut random);
            draw.geos
                .iter_mut()
                .for_each(|scale| scale.ceiling *= factor);
        }
    }
}
