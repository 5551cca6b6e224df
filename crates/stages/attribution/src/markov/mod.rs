//! Removal effects in a Markov chain of journeys (Anderl, Becker, von Wangenheim and Schumann
//! 2016), solved and not simulated.

mod chain;
mod findings;
mod solve;
mod touches;

use marketkit_core::prelude::*;
use marketkit_core::{Cancellation, Section};
use rand_distr::{Distribution, Poisson};
use rayon::prelude::*;

use crate::sets::{ChannelSets, SETS, SHARING, Sharing};
use crate::{Paths, credit, links, paths, random};
use chain::{Chain, Counts};
use solve::Removal;

const MAX_ORDER: usize = 100;
const MIN_RESAMPLES: usize = 40;
const MAX_RESAMPLES: usize = 10_000;
/// The largest error in a removal effect.
const TOLERANCE: f64 = 1e-12;
const RESAMPLE_TOLERANCE: f64 = 1e-6;
/// The solver's rounds times [`Chain::work`].
const MAX_EFFORT: usize = 40_000_000_000;

const MODEL: &str = "#model";

/// Shares conversions among channels by their removal effects in a Markov chain, which it solves.
///
/// Writes credit for each touch as the stage `credit` does, under the model "markov".
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Markov {
    /// How many touches make a state, from 1 to 100.
    pub(crate) order: usize,
    /// Bootstrap resamples for the intervals, or 0. Unset, it is 200, and fewer or none for a very
    /// large chain.
    resamples: Option<usize>,
}

/// Each channel's removal effect: the share of conversions that is lost when every move into it
/// leads nowhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MarkovModel {
    /// In order, and none if there is no conversion.
    channels: Vec<String>,
    effects: Vec<f64>,
    /// The share of value that is lost. None without values.
    value_effects: Vec<f64>,
    /// Of 90%. None without resampling.
    intervals: Vec<(f64, f64)>,
}

impl Default for Markov {
    fn default() -> Self {
        Self {
            order: 1,
            resamples: None,
        }
    }
}

impl Markov {
    /// Order 1, with intervals from 200 resamples, or fewer or none for a very large chain.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many touches make a state, from 1 to 100.
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// How many bootstrap resamples of the journeys the intervals come from. With 0 there are no
    /// intervals.
    pub fn resamples(self, resamples: usize) -> Self {
        Self {
            resamples: Some(resamples),
            ..self
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=MAX_ORDER).contains(&self.order) {
            return Err(Error::usage(format!("the order cannot be {}", self.order))
                .fix(format!("use 1 to {MAX_ORDER}; 1 or 2 is usual"))
                .about("order"));
        }
        if let Some(resamples) = self.resamples
            && resamples != 0
            && !(MIN_RESAMPLES..=MAX_RESAMPLES).contains(&resamples)
        {
            return Err(Error::usage(format!("`resamples` cannot be {resamples}"))
                .fix(format!(
                    "use {MIN_RESAMPLES} to {MAX_RESAMPLES}, or 0 for no intervals"
                ))
                .about("resamples"));
        }
        Ok(())
    }

    /// Solves the chain with each channel removed.
    pub fn fit(&self, paths: &Paths) -> Result<MarkovModel> {
        self.check()?;
        if paths.outcomes().conversions.0 == 0 {
            return Ok(MarkovModel::default());
        }
        let chain = Chain::new(paths, self.order)?;
        let outcomes = paths.taken().map(|path| path.all.to_f64());
        let cancellation = Cancellation::current();
        let solve = |counts: Counts, tolerance: f64| {
            removal_effects(
                &chain,
                &counts,
                paths.channels.len(),
                tolerance,
                &cancellation,
            )
        };
        let with_journeys =
            |[conversions, non_conversions]: [f64; 2]| [conversions, conversions + non_conversions];
        let effects = solve(chain.count(outcomes.clone().map(with_journeys)), TOLERANCE)?;
        let values = paths
            .taken()
            .map(|path| [path.value.to_f64().max(0.0), path.all.journeys().to_f64()]);
        let value_effects = solve(chain.count(values), TOLERANCE)?;

        // Each journey is drawn a Poisson number of times, so a path's count is one draw.
        let resample = |number: usize| {
            let mut random = random(number as u64);
            let drawn = outcomes.clone().map(|counts| {
                counts.map(|count| {
                    Poisson::new(count).map_or(0.0, |counts| counts.sample(&mut random))
                })
            });
            solve(chain.count(drawn.map(with_journeys)), RESAMPLE_TOLERANCE)
        };
        let resamples = self
            .resamples
            .unwrap_or_else(|| affordable_resamples(&chain));
        let mut resampled: Vec<Vec<f64>> = (0..resamples)
            .into_par_iter()
            .map(resample)
            .collect::<Result<_>>()?;
        resampled.retain(|effects| !effects.is_empty());
        let interval = |channel: usize| {
            let mut draws: Vec<f64> = resampled.iter().map(|effects| effects[channel]).collect();
            draws.sort_by(f64::total_cmp);
            let tail = (draws.len().checked_sub(1)? as f64 * 0.05).round() as usize;
            Some((
                draws[tail].min(effects[channel]),
                draws[draws.len() - 1 - tail].max(effects[channel]),
            ))
        };
        let intervals = (0..effects.len()).filter_map(interval).collect();
        Ok(MarkovModel {
            channels: paths.channels.clone(),
            effects,
            value_effects,
            intervals,
        })
    }
}

impl StageConfig for Markov {
    const NAME: &'static str = "markov";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "conversion_touches"
paths = "paths"
order = 2
totals = "markov_totals"
removal_effects = "removal_effects""#;
    const TABLES: &'static [TableParameter] = &[
        credit::LINKS_TABLE,
        credit::PATHS_TABLE,
        credit::TOTALS_TABLE,
        TableParameter::output(
            "removal_effects",
            "A table to write `channel`, `removal_effect`, the `lower` and `upper` ends of its 90% interval, and `value_effect` to.",
        ),
    ];
}

impl Stage for Markov {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.check()?;
        Ok(vec![
            links::input("input"),
            Input::of("paths", paths::fields()),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, _: &Context| {
            let model = self.fit(&Paths::stored(tables.get("paths")?)?)?;
            Ok(Tables::of([
                (
                    SHARING,
                    note(&model.sharing(ChannelSets::gathered(tables)?))?,
                ),
                (MODEL, note(&model)?),
            ]))
        };
        let fit = Pass::new(Scope::Global, fit)
            .with("paths", paths::BYTES_PER_ROW)
            .with(SETS, 0);
        vec![ChannelSets::pass(), fit, Sharing::pass("markov")]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (by_touch, mut totals) = credit::gathered(inputs)?;
        let model: MarkovModel = inputs.note(MODEL)?;
        let gap = model.reconcile(
            &inputs.note::<Sharing>(SHARING)?.sets,
            totals.entry("markov".into()).or_default(),
        );
        Ok(
            Outcome::new(by_touch, findings::describe(self, &model, gap)?)
                .with_side("totals", credit::by_channel(&totals)?.lazy())
                .with_side("removal_effects", model.removal_effects()?.lazy()),
        )
    }

    fn explain(
        &self,
        column: &str,
        rows: &DataFrame,
        _: &Tables<LazyFrame>,
        _: &Context,
    ) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}

fn affordable_resamples(chain: &Chain) -> usize {
    let resamples = (1_000_000_000 / chain.work()).min(200);
    if resamples >= MIN_RESAMPLES {
        resamples
    } else {
        0
    }
}

/// None if there is no conversion. The whole chain needs no solving: it converts as often as its
/// journeys did.
fn removal_effects(
    chain: &Chain,
    counts: &Counts,
    channels: usize,
    tolerance: f64,
    cancellation: &Cancellation,
) -> Result<Vec<f64>> {
    let conversions: f64 = counts.conversions.iter().sum();
    let rounds = (MAX_EFFORT / chain.work()).min(100_000);
    let effect = |channel: usize| {
        cancellation.check()?;
        let remaining = Removal { chain, counts, channel: channel as u32 }
            .conversions(tolerance * conversions, rounds)
            .ok_or_else(|| {
                Error::failed(
                    "the Markov chain did not converge within the limit on iterations, as happens when a few journeys are very long",
                )
                .fix("lower the order, remove bots, or leave the model out")
                .about("order")
            })?;
        // Digits past the tolerance are noise, and would give a channel without effect a little.
        Ok(((1.0 - remaining / conversions).clamp(0.0, 1.0) * 1e11).round() / 1e11)
    };
    (0..if conversions > 0.0 { channels } else { 0 })
        .into_par_iter()
        .map(effect)
        .collect()
}

impl MarkovModel {
    /// From 0 to 1; `None` for a channel that no path has.
    pub fn removal_effect(&self, channel: &str) -> Option<f64> {
        self.channels
            .binary_search_by(|name| name.as_str().cmp(channel))
            .ok()
            .map(|index| self.effects[index])
    }

    fn value_effects(&self) -> &[f64] {
        if self.value_effects.is_empty() {
            &self.effects
        } else {
            &self.value_effects
        }
    }

    /// `channel`, `removal_effect`, the `lower` and `upper` ends of its 90% interval, and
    /// `value_effect`.
    pub fn removal_effects(&self) -> Result<DataFrame> {
        let intervals = (0..self.channels.len()).map(|channel| self.intervals.get(channel));
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", &self.channels),
            frame::float_column("removal_effect", self.effects.iter().copied()),
            frame::float_column(
                "lower",
                intervals
                    .clone()
                    .map(|interval| interval.map(|ends| ends.0)),
            ),
            frame::float_column(
                "upper",
                intervals.map(|interval| interval.map(|ends| ends.1)),
            ),
            frame::float_column(
                "value_effect",
                (0..self.channels.len()).map(|channel| self.value_effects.get(channel).copied()),
            ),
        ])?)
    }
}

/// The chance that a journey which ends as `channels` do is a conversion. An unseen state falls
/// back on a shorter one.
pub(crate) fn predictor(paths: &Paths, order: usize) -> impl Fn(&[u32]) -> f64 {
    let mut endings: PlHashMap<&[u32], [f64; 2]> = PlHashMap::new();
    for path in paths.taken() {
        for length in 0..=order.min(path.channels.len()) {
            let counts = endings
                .entry(&path.channels[path.channels.len() - length..])
                .or_default();
            *counts = [
                counts[0] + path.all.conversions.to_f64(),
                counts[1] + path.all.journeys().to_f64(),
            ];
        }
    }
    move |channels| {
        let mut states = (0..=order.min(channels.len()))
            .rev()
            .filter_map(|length| endings.get(&channels[channels.len() - length..]));
        states
            .next()
            .map_or(0.0, |[conversions, journeys]| conversions / journeys)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals(markov: Markov) -> Vec<(f64, f64)> {
        let rows =
            df!("path" => ["a", "b"], "conversions" => [100, 300], "non_conversions" => [900, 700])
                .unwrap();
        markov
            .fit(&Paths::read(rows, None).unwrap())
            .unwrap()
            .intervals
    }

    #[test]
    fn intervals_are_those_of_a_share() {
        // With single touches, a removal effect is a share of 400 conversions: 0.25 ± 1.645 √(0.25
        // · 0.75 / 400).
        let (lower, upper) = intervals(Markov::new().resamples(4_000))[0];
        assert!((lower - (0.25 - 0.0356)).abs() <= 0.003, "{lower}");
        assert!((upper - (0.25 + 0.0356)).abs() <= 0.003, "{upper}");
    }

    #[test]
    fn the_default_is_two_hundred_resamples() {
        assert_eq!(
            intervals(Markov::new()),
            intervals(Markov::new().resamples(200))
        );
        assert!(intervals(Markov::new().resamples(0)).is_empty());
    }
}
