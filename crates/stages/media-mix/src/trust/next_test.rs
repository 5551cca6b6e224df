//! What knowing each channel's return would be worth: the expected value of partial perfect
//! information, from the stored draws sorted into groups (Strong and Oakley 2013).

use std::ops::Range;

use derive_setters::Setters;
use marketkit_core::prelude::*;
use marketkit_core::words::{figure, percent};
use marketkit_numeric::optimiser::{Choice, Optimiser};

use crate::interval::{Interval, mean};
use crate::posterior::Posterior;
use crate::shown::withheld;
use crate::stored::{self, CALENDAR, CHECKS, DRAWS, VERDICT};

/// The steps from the least spend to the most. It is even, so that today's is one of them.
const STEPS: usize = 6;
const GROUPS: usize = 10;
/// No test is advised for less than this share of the channel's spend.
const WORTH_A_TEST: f64 = 0.005;

/// Ranks the paid channels by what it would be worth to know their return before the next plan.
///
/// Writes `rank`, `channel`, its `spend` and ROAS (`mean`, `lower` and `upper`) in the period, the
/// `value_of_knowing`, the `command` that designs its test, and a `note`. It has no rows if the fit
/// has not converged, or if the verdict stops advice.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct NextTest {
    /// How long a result is acted on. The value is that in a period like this last part of the data.
    period: Span,
    /// The largest share by which a channel's spend would move.
    most_change: f64,
    /// The command that designs a test, with `{channel}` for the channel.
    #[setters(strip_option, into)]
    command: Option<String>,
}

impl Default for NextTest {
    fn default() -> Self {
        Self {
            period: Span::days(364),
            most_change: 0.3,
            command: None,
        }
    }
}

/// Somewhere that money can go.
struct Outlet {
    spend: f64,
    /// For each draw, what it brings at each step.
    returns: Vec<Vec<f64>>,
    /// A plan keeps its spend until it is tested.
    is_held: bool,
}

struct Ranked {
    channel: usize,
    spend: f64,
    roas: Option<Interval>,
    value: Option<f64>,
}

impl NextTest {
    /// For a year, with no channel moving by more than 30%.
    pub fn new() -> Self {
        Self::default()
    }

    /// A row for each paid channel, the one most worth testing first.
    pub fn rank(&self, posterior: &Posterior) -> Result<DataFrame> {
        self.check()?;
        self.table(posterior, &self.ranked(posterior))
    }

    fn check(&self) -> Result<()> {
        if self.most_change > 0.0 && self.most_change <= 1.0 {
            return Ok(());
        }
        Err(Error::usage("`most_change` is not a share above 0")
            .fix("give one such as 0.3")
            .about("most_change"))
    }

    fn periods(&self, posterior: &Posterior) -> Range<usize> {
        let panel = &posterior.panel;
        let count = panel
            .period
            .count((self.period.micros() / calendar::DAY) as f64);
        panel.periods.saturating_sub(count)..panel.periods
    }

    fn ranked(&self, posterior: &Posterior) -> Vec<Ranked> {
        let (panel, periods) = (&posterior.panel, self.periods(posterior));
        let factor =
            |step: usize| 1.0 + self.most_change * (2.0 * step as f64 / STEPS as f64 - 1.0);
        let factors: Vec<f64> = (0..=STEPS).map(factor).collect();
        let (mut ranked, mut outlets) = (Vec::new(), Vec::new());
        for (channel, own) in panel.channels.iter().enumerate() {
            let spend = own.spend_in(periods.clone());
            if spend > 0.0 {
                let outlet = posterior.effect(channel).map(|effect| Outlet {
                    spend,
                    returns: posterior.returns(effect, periods.clone(), &factors, usize::MAX),
                    is_held: posterior.doubts[channel].is_some(),
                });
                ranked.push((channel, spend, outlet.is_some().then_some(outlets.len())));
                outlets.extend(outlet);
            }
        }
        // With no other channel to trade with, money can still be kept.
        if let Some(largest) = outlets.iter().max_by(|a, b| a.spend.total_cmp(&b.spend))
            && outlets.iter().filter(|own| !own.is_held).count() < 2
            && panel.is_money()
        {
            let kept = factors
                .iter()
                .map(|factor| factor * largest.spend)
                .collect();
            outlets.push(Outlet {
                spend: largest.spend,
                returns: vec![kept; largest.returns.len()],
                is_held: false,
            });
        }
        let row = |(channel, spend, outlet): (usize, f64, Option<usize>)| {
            let roas = outlet
                .filter(|_| posterior.estimated(channel).is_some())
                .map(|outlet| {
                    let draws = outlets[outlet]
                        .returns
                        .iter()
                        .map(|own| own[STEPS / 2] / spend);
                    Interval::of_effect(&mut draws.collect::<Vec<f64>>())
                });
            let value = outlet.map(|outlet| value_of_knowing(&outlets, outlet, self.most_change));
            Ranked {
                channel,
                spend,
                roas,
                value,
            }
        };
        let mut ranked: Vec<Ranked> = ranked.into_iter().map(row).collect();
        ranked.sort_by(|a, b| b.value.unwrap_or(-1.0).total_cmp(&a.value.unwrap_or(-1.0)));
        ranked
    }

    fn command_for(&self, posterior: &Posterior, channel: usize) -> Option<String> {
        let name = words::printable(&posterior.panel.channels[channel].name);
        Some(
            self.command
                .as_ref()?
                .replace("{channel}", &shell_words::quote(&name)),
        )
    }

    fn table(&self, posterior: &Posterior, ranked: &[Ranked]) -> Result<DataFrame> {
        let rows = ranked.iter();
        let names = rows
            .clone()
            .map(|own| &posterior.panel.channels[own.channel].name);
        let mut columns = vec![
            frame::integer_column("rank", 1..=ranked.len() as i64),
            frame::text_column("channel", names),
            frame::float_column("spend", rows.clone().map(|own| own.spend)),
        ];
        columns.extend(Interval::columns("", rows.clone().map(|own| own.roas)));
        let commands = rows
            .clone()
            .map(|own| self.command_for(posterior, own.channel));
        let notes = rows.clone().map(|own| {
            let reason = posterior.doubts[own.channel].as_ref()?.reason.as_str();
            Some(format!("Not measurable: {reason}."))
        });
        columns.extend([
            frame::float_column("value_of_knowing", rows.map(|own| own.value)),
            frame::optional_text_column("command", commands),
            frame::optional_text_column("note", notes),
        ]);
        Ok(DataFrame::new_infer_height(columns)?)
    }

    fn describe(
        &self,
        posterior: &Posterior,
        ranked: &[Ranked],
        currency: Option<&str>,
    ) -> Result<Findings> {
        let (panel, mut findings) = (&posterior.panel, Findings::default());
        let length = words::counted(self.periods(posterior).len(), panel.period.noun());
        // What the channel's spend is in the units of the returns.
        let size = |own: &Ranked| {
            own.spend
                * own
                    .roas
                    .filter(|_| !panel.is_money())
                    .map_or(1.0, |roas| roas.mean)
        };
        if let Some(best) = ranked.first()
            && let Some(value) = best
                .value
                .filter(|&value| value > WORTH_A_TEST * size(best))
        {
            let currency = currency.filter(|_| panel.is_money());
            let command = self.command_for(posterior, best.channel);
            findings.actions.push(format!(
                "Test {} next: knowing its return is worth about {}{} in {} over {length}.{}",
                panel.label(best.channel),
                currency.map_or(String::new(), |code| format!("{code}\u{a0}")),
                figure(roughly(value)),
                if panel.value.is_some() {
                    "value"
                } else {
                    &panel.kpi_name
                },
                command.map_or(String::new(), |command| format!(
                    " Design the test with `{command}`."
                ))
            ));
        }
        let caption = format!(
            "What a plan for {length} is expected to gain if the channel's return is known first, with moves of up to {}. A real test is less sure, so this is the most that it is worth.",
            percent(self.most_change)
        );
        let chart = Chart::new(Kind::Table, "What to test next", caption)
            .show([
                "channel",
                "value_of_knowing",
                "spend",
                "mean",
                "lower",
                "upper",
                "command",
            ])
            .column(
                "value_of_knowing",
                "Worth of knowing",
                panel.return_format(),
            )
            .column("spend", "Spend", Format::Money)
            .column("mean", "Return", Format::Number)
            .column("lower", "90% from", Format::Number)
            .column("upper", "90% to", Format::Number)
            .column("command", "To design the test", Format::Text);
        findings
            .exhibits
            .push(chart.draw(self.table(posterior, ranked)?)?);
        Ok(findings)
    }
}

/// To two digits, which is all that the draws settle.
fn roughly(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

/// What the best split of today's total gains where the return of the outlet `known` is known. A
/// split is chosen on half of a group's draws and judged on the rest, so that noise is no gain.
fn value_of_knowing(outlets: &[Outlet], known: usize, most_change: f64) -> f64 {
    let mut draws: Vec<usize> = (0..outlets[known].returns.len()).collect();
    let today = |&draw: &usize| outlets[known].returns[draw][STEPS / 2];
    draws.sort_by(|a, b| today(a).total_cmp(&today(b)));
    let half = |draws: &[usize], first: usize| -> Vec<usize> {
        draws.iter().copied().skip(first).step_by(2).collect()
    };
    let earned = |outlet: &Outlet, spend: f64, draws: &[usize]| {
        let place = ((spend / outlet.spend - 1.0) / most_change + 1.0) * STEPS as f64 / 2.0;
        let below = (place.max(0.0) as usize).min(STEPS - 1);
        mean(draws.iter().map(|&draw| {
            let own = &outlet.returns[draw];
            own[below] + (own[below + 1] - own[below]) * (place - below as f64)
        }))
    };
    let best = |draws: &[usize], freed: Option<usize>| {
        let choice = |(index, own): (usize, &Outlet)| {
            let room = if own.is_held && freed != Some(index) {
                0.0
            } else {
                most_change
            };
            let [least, most] =
                [1.0 - room, 1.0 + room].map(|factor| Money::from_f64(factor * own.spend));
            Choice::new(least, most, STEPS, |spends| {
                spends
                    .iter()
                    .map(|&spend| earned(own, spend, draws))
                    .collect()
            })
        };
        let choices: Vec<Choice> = outlets.iter().enumerate().map(choice).collect();
        Optimiser::new(&choices).split(outlets.iter().map(|own| Money::from_f64(own.spend)).sum())
    };
    let total = |split: &[Money], draws: &[usize]| {
        let parts = outlets.iter().zip(split);
        parts
            .map(|(own, spend)| earned(own, spend.to_f64(), draws))
            .sum::<f64>()
    };
    let (unaware, mut gain) = (best(&draws, None), 0.0);
    for group in draws
        .chunks(draws.len().div_ceil(GROUPS).max(2))
        .filter(|own| own.len() > 1)
    {
        for first in 0..2 {
            let (aware, rest) = (
                best(&half(group, first), Some(known)),
                half(group, 1 - first),
            );
            gain += (total(&aware, &rest) - total(&unaware, &rest)) * rest.len() as f64;
        }
    }
    (gain / draws.len() as f64).max(0.0)
}

impl StageConfig for NextTest {
    const NAME: &'static str = "media_next_test";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"media_draws\"\ncalendar = \"media_calendar\"\nchecks = \"channel_checks\"\nperiod = \"26 weeks\"";
    const TABLES: &'static [TableParameter] = &[DRAWS, CALENDAR, CHECKS, VERDICT];
}

impl Stage for NextTest {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(stored::inputs([stored::verdict()]))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let posterior = stored::posterior(inputs)?;
        if !stored::is_trusted(&posterior, inputs)? {
            return Ok(Outcome::new(
                self.table(&posterior, &[])?.lazy(),
                withheld()?,
            ));
        }
        let ranked = self.ranked(&posterior);
        let findings = self.describe(&posterior, &ranked, context.currency.as_deref())?;
        Ok(Outcome::new(
            self.table(&posterior, &ranked)?.lazy(),
            findings,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One that spends 100, and brings each of `returns` for every unit in one draw.
    fn linear(returns: impl Iterator<Item = f64>, is_held: bool) -> Outlet {
        let curve = |roas: f64| {
            (0..=STEPS)
                .map(|step| roas * (70.0 + 10.0 * step as f64))
                .collect()
        };
        Outlet {
            spend: 100.0,
            returns: returns.map(curve).collect(),
            is_held,
        }
    }

    #[test]
    fn the_value_is_that_of_the_moves_which_knowing_would_change() {
        let even =
            |low: f64| (0..1_000).map(move |draw| low + 4.0 * (f64::from(draw) + 0.5) / 1_000.0);
        let sure = || linear(std::iter::repeat_n(2.0, 1_000), false);
        // Between 0 and 4 against a sure 2, each of the 30 that move gains 1 on average.
        let outlets = [linear(even(0.0), false), sure()];
        assert!((value_of_knowing(&outlets, 0, 0.3) - 30.0).abs() < 0.1);
        // Between 3 and 7 it is raised whatever is learnt, unless plans hold it: then 30 × (5 − 2).
        assert!(value_of_knowing(&[linear(even(3.0), false), sure()], 0, 0.3) < 1e-6);
        assert!((value_of_knowing(&[linear(even(3.0), true), sure()], 0, 0.3) - 90.0).abs() < 0.1);
    }
}
