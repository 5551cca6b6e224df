//! What the user knows, in the model's terms: ranges of ROAS as priors, and lift tests as more
//! data.

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use super::model::{Arms, Test};
use super::size::SharePrior;
use crate::data::Panel;

/// An experiment that measured how the KPI changed while a channel's spend was changed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LiftTest {
    /// The channel.
    pub channel: String,
    /// The first date of the test.
    #[schemars(with = "String")]
    pub start: NaiveDate,
    /// The last.
    #[schemars(with = "String")]
    pub end: NaiveDate,
    /// The geos in which the spend ran. Unset, all.
    #[serde(default)]
    pub geos: Vec<String>,
    /// The change in spend, which is negative for spend that was withheld. Unset, all of the
    /// channel's spend there and then.
    pub spend: Option<f64>,
    /// The change in the KPI that followed, in the KPI's units. It is negative where withheld spend
    /// lost some.
    pub lift: f64,
    /// The standard error of the lift.
    pub standard_error: f64,
}

impl LiftTest {
    pub(super) fn check(&self) -> Result<()> {
        let fault = match self {
            Self { standard_error, .. } if *standard_error <= 0.0 => {
                "`standard_error` is not above 0"
            }
            Self {
                spend: Some(0.0), ..
            } => "`spend` is 0",
            Self {
                spend,
                lift,
                standard_error,
                ..
            } if spend.map_or(1.0, f64::signum) * lift < -3.0 * standard_error => {
                "it says that more spend brings clearly less. For spend that was withheld, `spend` and `lift` are both negative"
            }
            Self { start, end, .. } if end < start => "it ends before it starts",
            _ => return Ok(()),
        };
        Err(Error::usage(format!(
            "the lift test of {} cannot be used: {fault}",
            words::quoted(&self.channel)
        ))
        .fix("correct it"))
    }

    pub(super) fn place(&self, panel: &Panel) -> Result<Test> {
        let geos = panel.geos_named(&self.geos)?;
        let dates = &panel.dates[..panel.periods];
        let periods = dates.partition_point(|date| *date < self.start)
            ..dates.partition_point(|date| *date <= self.end);
        let channel = &panel.channels[panel.channel(&self.channel)?];
        let all: f64 = geos
            .iter()
            .flat_map(|&geo| &channel.spend[geo][periods.clone()])
            .sum();
        let margin = marketkit_core::chrono::TimeDelta::days(panel.period.days().ceil() as i64);
        let (days, covered) = (
            (self.end - self.start).num_days() + 1,
            periods.len() as f64 * panel.period.days(),
        );
        let is_whole = (days as f64 / covered - 1.0).abs() < 0.1
            || [self.start, self.end].iter().all(|day| dates.contains(day));
        // Where the data has no spend, the test's can only have been withheld.
        let sign = if all == 0.0 && self.spend > Some(0.0) {
            -1.0
        } else {
            1.0
        };
        // `other` gives a geo's exposure without the test from that in the data.
        let test = |other: &dyn Fn(usize, f64) -> f64, lift: f64| {
            let arms = geos.iter().map(|&geo| {
                let mut exposures = [0; 2].map(|_| channel.exposure[geo].clone());
                let without = exposures[1][periods.clone()].iter_mut();
                without.for_each(|exposure| *exposure = other(geo, *exposure));
                Arms { geo, exposures }
            });
            Test {
                arms: arms.collect(),
                periods: periods.clone(),
                weights: vec![1.0; periods.len()],
                lift,
                error: self.standard_error,
            }
        };
        let fault = match self.spend.map(|spend| sign * spend) {
            _ if self.start <= dates[0] - margin || self.end >= dates[dates.len() - 1] + margin => {
                format!(
                    "the data runs from {} to {}",
                    dates[0],
                    dates[dates.len() - 1]
                )
            }
            _ if periods.is_empty() => format!("no {} starts within it", panel.period.noun()),
            Some(spend @ ..0.0) if let spent @ 1e-9.. = channel.spend_in(0..panel.periods) => {
                let bought: f64 = channel
                    .exposure
                    .iter()
                    .flat_map(|own| &own[..panel.periods])
                    .sum();
                let scales = panel.scales()?;
                let size = geos.iter().map(|&geo| scales[geo]).sum::<f64>() * periods.len() as f64;
                let other = |geo: usize, exposure: f64| {
                    exposure - spend * bought / spent * scales[geo] / size
                };
                return Ok(test(&other, sign * self.lift));
            }
            _ if all == 0.0 => {
                "the data has no spend there and then, so it needs the `spend` that was withheld"
                    .into()
            }
            None if !is_whole => format!(
                "its {days} days are not whole {}s, so it needs the `spend` that was on trial",
                panel.period.noun()
            ),
            Some(spend) if spend > all * 1.000_001 => {
                format!(
                    "the data has only {all:.2} of spend there and then, and spend that was withheld is negative"
                )
            }
            spend => {
                let left = spend.map_or(0.0, |spend| (1.0 - spend / all).max(0.0));
                return Ok(test(&|_, exposure| exposure * left, self.lift));
            }
        };
        Err(Error::usage(format!(
            "the lift test of {} from {} does not fit: {fault}",
            words::quoted(&self.channel),
            self.start
        ))
        .fix("correct its dates, or state what it found as a range in `roi_priors`"))
    }
}

pub(super) fn check_range([low, high]: [f64; 2]) -> Result<()> {
    if 0.0 < low && low < high && high.is_finite() {
        return Ok(());
    }
    Err(
        Error::usage(format!("[{low}, {high}] is not a range of ROAS"))
            .fix("give the 5% and the 95% point, both above 0, such as [0.5, 3]"),
    )
}

/// The log-normal prior that puts 90% on the range.
pub(super) fn prior(panel: &Panel, channel: usize, [low, high]: [f64; 2]) -> Result<SharePrior> {
    let own = &panel.channels[channel];
    if !own.is_paid {
        return Err(Error::usage(format!(
            "{} is organic, and has no ROAS",
            words::quoted(&own.name)
        ))
        .fix("remove its prior"));
    }
    let worth = |(geo, scale): (usize, f64)| {
        (0..panel.periods)
            .map(|period| scale * panel.worth(geo, period))
            .sum::<f64>()
    };
    let share = own.spend_in(0..panel.periods)
        / panel
            .scales()?
            .into_iter()
            .enumerate()
            .map(worth)
            .sum::<f64>();
    Ok(SharePrior::LogNormal {
        mean: (share * (low * high).sqrt()).ln(),
        deviation: (high / low).ln() / (2.0 * 1.645),
    })
}
