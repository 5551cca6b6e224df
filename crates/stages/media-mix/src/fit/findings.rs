//! What the report says of a fit.

use marketkit_core::findings::Findings;
use marketkit_core::words::{list, quoted};
use marketkit_core::{Cancellation, Result};

use super::{Fit, refit};
use crate::interval::Interval;
use crate::posterior::{Posterior, Reason};

pub(super) fn describe(fit: &Fit) -> Findings {
    let mut findings = Findings::default();
    let panel = &fit.posterior.panel;
    for (channel, doubt) in panel.channels.iter().zip(&fit.posterior.doubts) {
        if let Some(Reason::OfChannel(reason)) = doubt.as_ref().map(|doubt| &doubt.reason) {
            findings.warnings.push(format!(
                "The channel {} is not measurable: {reason}.",
                quoted(&channel.name)
            ));
        }
    }
    if !fit.redundant.is_empty() {
        let names = list(fit.redundant.iter().map(|name| quoted(name)));
        findings.warnings.push(format!("Left out of the controls, for being constant or following from the trend, seasons and other controls: {names}."));
    }
    findings
}

/// A warning for each ROAS that the user's priors and lift tests have moved clear of what the data
/// alone says.
pub(super) fn conflicts(informed: &Posterior, seed: u64) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let Some((alone, _)) = refit(
        informed.panel.clone(),
        &informed.effects,
        seed,
        &Cancellation::current(),
    )?
    else {
        return Ok(warnings);
    };
    for (index, channel) in informed
        .panel
        .channels
        .iter()
        .enumerate()
        .filter(|(_, channel)| channel.is_paid)
    {
        let roi = |posterior: &Posterior| {
            Some(Interval::of_effect(
                &mut posterior
                    .roi_draws(posterior.estimated(index)?, &[1.0])
                    .concat(),
            ))
        };
        let Some((with, without)) = roi(informed).zip(roi(&alone)) else {
            continue;
        };
        if with.upper < without.lower || without.upper < with.lower {
            warnings.push(format!("With your priors and lift tests the ROAS of {} is {with}, but the data alone gives {without}. That is to be expected where spend follows demand. Otherwise, check their channels, units and dates before you act.", quoted(&channel.name)));
        }
    }
    Ok(warnings)
}
