//! The job step over [`MediaMix`].

use std::collections::BTreeMap;

use marketkit_core::findings::Findings;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{list, percent, quoted};
use marketkit_core::{
    Context, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame, side_tables,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::choices::follows_demand;
use super::{CarryOver, Fit, LiftTest, MediaMix, NOT_CONVERGED, Saturation, Sign, refit};
use crate::data::{self, Panel};
use crate::{Posterior, interval::Interval};

/// Fits the media mix model with four chains of NUTS, and tries again with more care if they have not converged.
///
/// Writes a row for each `draw`, `channel` and `geo`: `ceiling`, `half_saturation`, `slope`, `decay`, `delay`, `lags` and `change`.
/// Choices for a channel go by its name, and "*" is all the others.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FitStep {
    /// The table that the stage `media_calendar` writes.
    input: String,
    /// For each channel, "geometric" (the default) or "delayed".
    #[serde(default)]
    carry_over: BTreeMap<String, CarryOver>,
    /// For each channel, "hill" (the default) or "logistic".
    #[serde(default)]
    saturation: BTreeMap<String, Saturation>,
    /// Over how many periods, its own included, exposure has an effect. Unset, 42 days, 13 weeks or 4 months.
    lags: Option<usize>,
    /// For each channel, a range such as [0.5, 3] that its ROAS is 90% sure to be in, before this data.
    #[serde(default)]
    roi_priors: BTreeMap<String, [f64; 2]>,
    /// Experiments that the fit must also agree with.
    #[serde(default)]
    lift_tests: Vec<LiftTest>,
    /// Words in the names of channels whose spend is likely to follow demand. A `*` stands for any letters.
    #[serde(default = "follows_demand")]
    follows_demand: Vec<String>,
    /// For a control, "positive" or "negative": which way the KPI goes when it rises.
    #[serde(default)]
    signs: BTreeMap<String, Sign>,
    /// The code or name of the country whose public holidays count where the data shows them. Unset, that of the project's currency or time zone.
    country: Option<String>,
    /// The same seed gives the same draws.
    #[serde(default)]
    seed: u64,
    /// The draws of each chain. Unset, they run until they have mixed.
    draws: Option<usize>,
    /// A table to write each `channel` to, with whether it `is_measurable` and `has_estimate`, and the `reason` if not.
    checks: Option<String>,
    /// A table to write the diagnostics to, by `name` and `value`.
    diagnostics: Option<String>,
    /// A table to write what is not media to: `date`, `geo`, `part` and `mean`.
    baseline: Option<String>,
    /// A table to write each `draw` of the `baseline` on each `date` to forecast to.
    future_baseline: Option<String>,
}

impl StageConfig for FitStep {
    const NAME: &'static str = "media_mix";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str = r#"input = "media_calendar"
carry_over.tv_spend = "delayed"
roi_priors.tv_spend = [0.5, 4]
checks = "channel_checks"
baseline = "baseline_parts""#;
}

impl FitStep {
    fn model(&self) -> MediaMix {
        let Self { carry_over, saturation, roi_priors, lift_tests, .. } = self;
        MediaMix {
            carry_over: carry_over.clone(),
            saturation: saturation.clone(),
            roi_priors: roi_priors.clone(),
            lift_tests: lift_tests.clone(),
            follows_demand: Some(self.follows_demand.clone()),
            signs: self.signs.clone(),
            country: self.country.clone(),
            lags: self.lags,
            seed: self.seed,
            draws: self.draws,
        }
    }

    fn tables(&self, fit: &Fit) -> Result<Outputs<DataFrame>> {
        Ok(Outputs::only(fit.posterior.table()?)
            .with_side(&self.checks, fit.posterior.checks()?)
            .with_side(&self.diagnostics, fit.diagnostics()?)
            .with_side(&self.baseline, fit.baseline()?)
            .with_side(&self.future_baseline, fit.future_baseline()?))
    }
}

fn describe(fit: &Fit) -> Findings {
    let (mut findings, panel) = (Findings::default(), &fit.posterior.panel);
    for (channel, doubt) in panel.channels.iter().zip(&fit.posterior.doubts) {
        let doubt = doubt.as_ref().filter(|doubt| doubt.reason != NOT_CONVERGED);
        findings.warnings.extend(
            doubt.map(|doubt| format!("The channel {} is not measurable: {}.", quoted(&channel.name), doubt.reason)),
        );
    }
    if !fit.redundant.is_empty() {
        let names = list(fit.redundant.iter().map(|name| quoted(name)));
        findings.warnings.push(format!("Left out of the controls, for being constant or following from the trend, seasons and other controls: {names}."));
    }
    let share =
        |name: &str| fit.diagnostics.iter().find(|row| row.0 == name).map(|row| percent(row.1)).unwrap_or_default();
    if fit.has_converged {
        findings.headlines.push(format!(
            "Paid media brings {} of {} ({} to {}).",
            share("paid_share"),
            panel.kpi_name,
            share("paid_share_lower"),
            share("paid_share_upper")
        ));
    }
    findings
}

/// A warning for each ROAS that the user's priors and lift tests have moved clear of what the data alone says.
fn conflicts(informed: &Posterior, seed: u64) -> Vec<String> {
    let Ok((alone, _)) = refit(informed.panel.clone(), &informed.effects, seed) else { return Vec::new() };
    let conflict = |(channel, own): (usize, &data::Channel)| {
        let roi = |posterior: &Posterior| {
            Some(Interval::of_effect(
                &mut posterior.roi_draws(posterior.estimated(channel).filter(|_| own.is_paid)?, &[1.0]).concat(),
            ))
        };
        let (with, without) = roi(informed).zip(roi(&alone))?;
        (with.upper < without.lower || without.upper < with.lower).then(|| {
            format!("With your priors and lift tests the ROAS of {} is {}, but the data alone gives {}. That is to be expected where spend follows demand. Otherwise, check their units and dates before you act.", quoted(&own.name), with.spelled(), without.spelled())
        })
    };
    informed.panel.channels.iter().enumerate().filter_map(conflict).collect()
}

impl Stage for FitStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.model().check().map(|()| vec![Input::new("input", &self.input, data::fields())])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([
            ("checks", &self.checks),
            ("diagnostics", &self.diagnostics),
            ("baseline", &self.baseline),
            ("future_baseline", &self.future_baseline),
        ])
    }

    fn schemas(&self, _: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(self.tables(&Fit::none())?.map(|table| frame::columns_of(&table)))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut model = self.model();
        model.country = model.country.or_else(|| data::holidays::usual_country(context));
        let fit = Panel::read(inputs.get(&self.input)?)?.map_or_else(|| Ok(Fit::none()), |panel| model.fit(&panel))?;
        let mut findings = describe(&fit);
        if fit.has_converged && !(self.roi_priors.is_empty() && self.lift_tests.is_empty()) {
            findings.warnings.extend(conflicts(&fit.posterior, self.seed));
        }
        Ok(Outcome { tables: self.tables(&fit)?.map(IntoLazy::lazy), model: None, findings })
    }
}
