//! `marketkit sample-size`.

use clap::{ArgGroup, Args};
use marketkit_ads::{Effect, SampleSize, TestSize};
use marketkit_core::words::{counted, figure, thousands};
use marketkit_core::{Error, Result};

use super::arguments::Output;
use super::output::print_table;
use super::terminal::say;

#[derive(Args)]
#[command(
    group(ArgGroup::new("outcome").required(true).args(["baseline", "mean"])),
    group(ArgGroup::new("effect").args(["lift", "difference"])),
    group(ArgGroup::new("size").args(["people", "days"])),
)]
pub(super) struct Arguments {
    /// The share who convert without the campaign, as 4% or 0.04
    #[arg(long, value_name = "RATE", value_parser = share, aliases = ["baseline-rate", "rate", "conversion-rate"])]
    baseline: Option<f64>,
    /// Or the mean of an amount, such as revenue, over all people
    #[arg(
        long,
        requires = "sd",
        allow_hyphen_values = true,
        alias = "baseline-mean"
    )]
    mean: Option<f64>,
    /// Its standard deviation
    #[arg(long, conflicts_with = "baseline", aliases = ["std", "stddev", "std-dev", "standard-deviation"])]
    sd: Option<f64>,
    /// The relative change to find: 10% or 0.1 takes a rate of 4% to 4.4%
    #[arg(long, value_parser = share, allow_hyphen_values = true, aliases = ["mde", "relative-lift"])]
    lift: Option<f64>,
    /// Or the absolute change: 1% or 0.01 takes a rate of 4% to 5%; for a mean, an amount
    #[arg(long, allow_hyphen_values = true, aliases = ["absolute-lift", "absolute"])]
    difference: Option<String>,
    /// The people in all groups, to see the smallest lift that they can find, or with a lift, its
    /// power
    #[arg(long, value_name = "N", value_parser = count, alias = "users")]
    people: Option<u64>,
    /// The people who enter the test each day, to see how long it takes
    #[arg(long, value_name = "N", value_parser = count, aliases = ["people-per-day", "daily"])]
    per_day: Option<u64>,
    /// With --per-day, in place of --people
    #[arg(long, value_name = "N", value_parser = count, requires = "per_day")]
    days: Option<u64>,
    /// The chance of finding the lift
    #[arg(long, value_parser = share, default_value = "80%")]
    power: f64,
    /// The chance of a false alarm, in either direction and over all variants
    #[arg(long, value_parser = share, default_value = "5%", aliases = ["error-rate", "significance"])]
    alpha: f64,
    /// The holdout's share of all people; without it the groups are equal
    #[arg(long, value_name = "SHARE", value_parser = share, aliases = ["holdout-share", "control-share"])]
    holdout: Option<f64>,
    /// The groups besides the holdout
    #[arg(long, value_name = "N", default_value_t = 1)]
    variants: u32,
    #[command(flatten)]
    output: Output,
}

/// A bare 10 could be 10% or ten times, so from 1 on it takes the sign.
fn share(text: &str) -> Result<f64, String> {
    let (digits, whole) = (text.trim().strip_suffix('%')).map_or((text, 1.0), |own| (own, 100.0));
    match digits.trim().parse::<f64>() {
        Ok(number) if number.is_finite() && (whole > 1.0 || number.abs() < 1.0) => {
            Ok(number / whole)
        }
        Ok(number) if number.is_finite() => Err(format!(
            "write {number}% or {}, or if you mean {number} times, {}%",
            number / 100.0,
            number * 100.0
        )),
        _ => Err("write it as 10% or 0.1".into()),
    }
}

fn count(text: &str) -> Result<u64, &'static str> {
    let is_grouped = text.split(',').skip(1).all(|group| group.len() == 3);
    let number = text.replace([',', '_'], "").parse().ok();
    number
        .filter(|number| is_grouped && (1..=100_000_000_000).contains(number))
        .ok_or("write a whole number from 1 to 100 billion, such as 20000")
}

impl Arguments {
    fn effect(&self) -> Result<Option<Effect>> {
        let Some(text) = &self.difference else {
            return Ok(self.lift.map(Effect::Relative));
        };
        let difference = match self.baseline {
            Some(_) => share(text),
            None => (text.trim().parse())
                .map_err(|_| "give an amount, or for a share of the mean use --lift".into()),
        };
        let unreadable = |fix| Error::usage("--difference is not clear").fix(fix);
        Ok(Some(Effect::Absolute(difference.map_err(unreadable)?)))
    }

    fn in_words(&self, [daily, once]: &[TestSize; 2]) -> String {
        let change = |size: &TestSize| match self.baseline {
            Some(rate) => format!(
                "from {}% to {}%",
                figure(100.0 * rate),
                figure(100.0 * (rate + size.difference))
            ),
            None => format!("of {} in the mean", figure(size.difference)),
        };
        let size = |size: &TestSize| {
            let days =
                (self.per_day).map(|daily| format!(" ({})", counted(size.days(daily), "day")));
            format!(
                "{} people{}",
                thousands(size.people),
                days.unwrap_or_default()
            )
        };
        let chance = |size: &TestSize| format!("{:.0}% of the time", 100.0 * size.power);
        let single = match () {
            () if daily.people != once.people => format!("needs {}", size(once)),
            () if daily.difference != once.difference => format!("finds one {}", change(once)),
            () => format!("finds it {}", chance(once)),
        };
        let settings = [
            (self.alpha != 0.05).then(|| format!(" --set alpha={}", self.alpha)),
            (self.holdout).map(|share| format!(" --set holdout_share={share}")),
        ];
        format!(
            "Read daily, a test of {} finds a change {} {}.\n\
             A single look at the end {single}.\n\
             Read it with `marketkit new campaign-reporting DIR --data recipients=FILE{}`, and for a single look add `--set looks=once`.",
            size(daily),
            change(daily),
            chance(daily),
            String::from_iter(settings.into_iter().flatten()),
        )
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let test = match arguments.mean.zip(arguments.sd) {
        Some((mean, deviation)) => SampleSize::of_mean(mean, deviation),
        None => SampleSize::of_rate(arguments.baseline.unwrap_or_default()),
    };
    let test = (test.power(arguments.power).alpha(arguments.alpha)).variants(arguments.variants);
    let test = (arguments.holdout).map_or(test, |share| test.holdout_share(share));
    let by_days =
        (arguments.days.zip(arguments.per_day)).map(|(days, daily)| days.saturating_mul(daily));
    let sizes = match (arguments.effect()?, arguments.people.or(by_days)) {
        (Some(effect), None) => test.people_for(effect),
        (None, Some(people)) => test.smallest_lift(people),
        (Some(effect), Some(people)) => test.power_of(people, effect),
        (None, None) => Err(
            Error::usage("a size needs a lift to find, and a lift needs a size")
                .fix("add --lift 10%, --difference 1%, or --people 20000"),
        ),
    }?;
    print_table(
        &TestSize::table(&sizes, arguments.per_day)?,
        arguments.output.format(),
    )?;
    arguments.in_words(&sizes).lines().for_each(say);
    Ok(())
}
