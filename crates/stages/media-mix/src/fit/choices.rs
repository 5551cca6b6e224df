//! What the caller chooses before a fit, and what that means for each channel.

use std::collections::BTreeMap;

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_numeric::advice;

use super::calibration::{self, Calibration, ReadOut};
use super::form::{self, CarryOver, Form, Saturation};
use super::knowledge::{self, LiftTest};
use super::model::{Plan, Setup};
use super::screening::{self, Finding};
use crate::data::{Panel, holidays};
use crate::posterior::{Doubt, Reason};

/// Which way the KPI goes when a control rises.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// Up, or not at all.
    Positive,
    /// Down, or not at all.
    Negative,
}

/// All search is bought by the click, so its spend follows demand. In a media mix, `brand` alone is
/// mostly advertising for awareness.
const SEARCH: [&str; 8] = [
    "search*",
    "paidsearch",
    "sem",
    "ppc",
    "shopping",
    "pmax",
    "performance max",
    "google ads",
];

/// Before the data, the chance that demand drives both a channel's spend and the KPI. Flights are
/// planned ahead.
fn chance_of_demand(panel: &Panel, channel: usize, patterns: &[String], is_tested: bool) -> f64 {
    let own = &panel.channels[channel];
    let periods_on = (0..panel.periods)
        .filter(|&period| own.spend.iter().any(|spend| spend[period] > 0.0))
        .count();
    match () {
        () if advice::is_among(&own.name, patterns) => 0.28,
        () if is_tested => 0.1,
        () if periods_on * 10 >= panel.periods * 9 => 0.005,
        () => 0.0,
    }
}

/// Fits the media mix model with four chains of NUTS, and tries again with more care if they have
/// not converged.
///
/// Writes a row for each `draw`, `channel` and `geo`: `ceiling`, `half_saturation`, `slope`,
/// `decay`, `delay`, `lags` and `change`. Choices for a channel go by its name, and "*" is all the
/// others.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct MediaMix {
    /// For each channel, "geometric" (the default) or "delayed".
    #[setters(skip)]
    carry_over: BTreeMap<String, CarryOver>,
    /// For each channel, "hill" (the default) or "logistic".
    #[setters(skip)]
    saturation: BTreeMap<String, Saturation>,
    /// Over how many periods, its own included, exposure has an effect. Unset, 42 days, 13 weeks or
    /// 4 months.
    lags: Option<usize>,
    /// For each channel, a range such as [0.5, 3] that its ROAS is 90% sure to be in, before this
    /// data.
    #[setters(skip)]
    pub(super) roi_priors: BTreeMap<String, [f64; 2]>,
    /// Experiments that the fit must also agree with.
    #[setters(skip)]
    pub(super) lift_tests: Vec<LiftTest>,
    /// The tables of geo tests' read-outs, which count as lift tests where they fit. Unset, those
    /// of the project's other jobs.
    #[setters(skip)]
    pub(super) geo_tests: Option<Vec<String>>,
    #[serde(skip)]
    #[setters(skip)]
    read_outs: Vec<ReadOut>,
    /// Words in the names of channels whose spend is likely to follow demand. A `*` stands for any
    /// letters.
    #[setters(skip)]
    follows_demand: Vec<String>,
    /// For a control, "positive" or "negative": which way the KPI goes when it rises.
    #[setters(skip)]
    signs: BTreeMap<String, Sign>,
    /// The code or name of the country whose public holidays count where the data shows them.
    /// Unset, that of the project's currency or time zone.
    #[setters(skip)]
    pub(super) country: Option<String>,
    /// The same seed gives the same draws.
    pub(super) seed: u64,
    /// The draws of each chain. Unset, they run until they have mixed.
    pub(super) draws: Option<usize>,
}

impl Default for MediaMix {
    fn default() -> Self {
        Self {
            carry_over: BTreeMap::new(),
            saturation: BTreeMap::new(),
            lags: None,
            roi_priors: BTreeMap::new(),
            lift_tests: Vec::new(),
            geo_tests: None,
            read_outs: Vec::new(),
            follows_demand: SEARCH
                .into_iter()
                .chain(advice::HARVESTING)
                .map(String::from)
                .collect(),
            signs: BTreeMap::new(),
            country: None,
            seed: 0,
            draws: None,
        }
    }
}

impl MediaMix {
    /// Geometric carry-over and Hill curves, with the default priors.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the channel's effect fades over the following periods.
    pub fn carry_over(mut self, channel: &str, carry_over: CarryOver) -> Self {
        self.carry_over.insert(channel.into(), carry_over);
        self
    }

    /// How the channel's effect flattens as its exposure grows.
    pub fn saturation(mut self, channel: &str, saturation: Saturation) -> Self {
        self.saturation.insert(channel.into(), saturation);
        self
    }

    /// Before this data, the channel's ROAS is 90% sure to be in the range.
    pub fn roi_prior(mut self, channel: &str, low: f64, high: f64) -> Self {
        self.roi_priors.insert(channel.into(), [low, high]);
        self
    }

    /// Adds an experiment's result, which the fit must also explain.
    pub fn lift_test(mut self, test: LiftTest) -> Self {
        self.lift_tests.push(test);
        self
    }

    /// Adds the rows that the stage `geo_lift` writes for a media mix. Each counts as a lift test if
    /// it fits the data: see [`MediaMix::calibration`].
    pub fn geo_test(mut self, read_outs: impl IntoFrame) -> Result<Self> {
        self.read_outs
            .extend(ReadOut::all(&read_outs.into_rows()?)?);
        self.read_outs.sort_by_cached_key(ReadOut::order);
        Ok(self)
    }

    /// For each `cell` of a geo test: its `channel`, `start`, `end` and count of `geos`, whether it
    /// `is_used`, the change in `spend`, the `roas` that it found, and a `note` of what was assumed
    /// or why it is left out.
    pub fn calibration(&self, panel: &Panel) -> Result<DataFrame> {
        calibration::table(panel, &self.calibrations(panel))
    }

    pub(super) fn calibrations(&self, panel: &Panel) -> Vec<Calibration<'_>> {
        if panel.periods == 0 {
            return Vec::new();
        }
        calibration::calibrate(panel, &self.read_outs, &self.lift_tests)
    }

    /// Patterns for the channels whose spend is likely to follow demand, in place of those for
    /// search, retargeting and affiliates.
    pub fn follows_demand(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            follows_demand: patterns.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Which way a control moves the KPI, as a higher price lowers units sold.
    pub fn sign(mut self, control: &str, sign: Sign) -> Self {
        self.signs.insert(control.into(), sign);
        self
    }

    /// The code or name of the country whose public holidays count where the data shows them.
    pub fn country(self, country: &str) -> Self {
        Self {
            country: Some(country.into()),
            ..self
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, number, range) in [
            ("lags", self.lags, 1..=form::MAX_LAGS),
            ("draws", self.draws, 10..=20_000),
        ] {
            if number.is_some_and(|number| !range.contains(&number)) {
                return Err(Error::usage(format!("`{name}` is out of range"))
                    .fix(format!("use {} to {}", range.start(), range.end()))
                    .about(name));
            }
        }
        self.country
            .as_deref()
            .map(holidays::of_country)
            .transpose()?;
        for (name, range) in &self.roi_priors {
            knowledge::check_range(*range)
                .map_err(|error| error.about(name).about("roi_priors"))?;
        }
        for (index, test) in self.lift_tests.iter().enumerate() {
            test.check()
                .map_err(|error| error.about(index).about("lift_tests"))?;
        }
        Ok(())
    }

    /// The channels that can be fitted, and the doubts about all.
    pub(super) fn setup(&self, panel: &Panel) -> Result<(Setup, Vec<Option<Doubt>>)> {
        fn by_channel<T: Copy>(
            panel: &Panel,
            choices: &BTreeMap<String, T>,
            parameter: &str,
        ) -> Result<Vec<Option<T>>> {
            let mut chosen = vec![choices.get("*").copied(); panel.channels.len()];
            for (name, &choice) in choices.iter().filter(|(name, _)| *name != "*") {
                chosen[panel
                    .channel(name)
                    .map_err(|error| error.about(parameter))?] = Some(choice);
            }
            Ok(chosen)
        }
        self.check()?;
        let carry_over = by_channel(panel, &self.carry_over, "carry_over")?;
        let saturation = by_channel(panel, &self.saturation, "saturation")?;
        let ranges = by_channel(panel, &self.roi_priors, "roi_priors")?;
        let mut tests = vec![Vec::new(); panel.channels.len()];
        for (index, test) in self.lift_tests.iter().enumerate() {
            let placed = test
                .place(panel)
                .map_err(|error| error.about(index).about("lift_tests"))?;
            tests[panel.channel(&test.channel)?].push(placed);
        }
        for used in self
            .calibrations(panel)
            .into_iter()
            .flat_map(|own| own.used)
        {
            tests[used.channel].push(used.test);
        }
        let (mut plans, mut doubts) = (Vec::new(), Vec::new());
        for ((channel, finding), tests) in
            screening::screen(panel).into_iter().enumerate().zip(tests)
        {
            let is_absent = matches!(finding, Some(Finding::Absent(_)));
            // What a test does not confirm can then be the other channel's, so demand need not
            // explain it.
            let is_entangled = matches!(finding, Some(Finding::Entangled(_)));
            doubts.push(match finding {
                Some(Finding::Entangled(_)) if !tests.is_empty() => None,
                finding => {
                    finding.map(
                        |(Finding::Absent(reason) | Finding::Entangled(reason))| Doubt {
                            reason: Reason::OfChannel(reason),
                            is_hopeless: true,
                        },
                    )
                }
            });
            if !is_absent {
                let range = ranges[channel].filter(|_| {
                    panel.channels[channel].is_paid || !self.roi_priors.contains_key("*")
                });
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
                let chance_of_demand = if is_entangled {
                    0.0
                } else {
                    chance_of_demand(panel, channel, &self.follows_demand, !tests.is_empty())
                };
                plans.push(Plan {
                    channel,
                    form,
                    prior,
                    chance_of_demand,
                    tests,
                });
            }
        }
        let mut setup = Setup::new(panel, plans);
        for (name, sign) in &self.signs {
            let names = || panel.controls.iter().map(|control| &control.name);
            let control = names()
                .position(|own| own.to_lowercase() == name.to_lowercase())
                .ok_or_else(|| {
                    Error::usage(format!("there is no control {}", words::quoted(name)))
                        .fix(words::suggest(name, names()))
                        .about("signs")
                })?;
            setup.signs[control] = Some(if *sign == Sign::Positive { 1.0 } else { -1.0 });
        }
        Ok((setup, doubts))
    }
}

impl StageConfig for MediaMix {
    const NAME: &'static str = "media_mix";
    const REVISION: u32 = 4;
    const EXAMPLE: &'static str = r#"input = "media_calendar"
carry_over.tv_spend = "delayed"
roi_priors.tv_spend = [0.5, 4]
checks = "channel_checks"
baseline = "baseline_parts""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table that the stage `media_calendar` writes."),
        TableParameter::output(
            "checks",
            "A table to write each `channel` to, with whether it `is_measurable` and `has_estimate`, and the `reason` if not.",
        ),
        TableParameter::output(
            "calibration",
            "A table to write each cell of a geo test to, with its `channel`, whether it `is_used`, and a `note`.",
        ),
        TableParameter::output(
            "diagnostics",
            "A table to write the diagnostics to, by `name` and `value`.",
        ),
        TableParameter::output(
            "baseline",
            "A table to write what is not media to: `date`, `geo`, `part` and `mean`.",
        ),
        TableParameter::output(
            "future_baseline",
            "A table to write each `draw` of the `baseline` on each `date` to forecast to.",
        ),
    ];
}
