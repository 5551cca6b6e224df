//! The job step over [`Markov`].

use marketkit_core::findings::{Chart, Exhibit, Findings, RangeRow};
use marketkit_core::polars::prelude::*;
use marketkit_core::words::percent;
use marketkit_core::{
    Context, Input, Outcome, Outputs, Pass, Result, Schemas, Scope, Section, Stage, StageConfig, Tables, frame, note,
    side_tables,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Markov, MarkovModel};
use crate::advice::{SHOWN_CHANNELS, showing};
use crate::sets::{ChannelSets, SETS, SHARING, Sharing};
use crate::{Paths, credit, links, paths};

const MODEL: &str = "#model";

/// A smaller gap does not show in a report.
const NOTABLE_GAP: f64 = 1e-6;

/// Shares conversions among channels by their removal effects in a Markov chain, which it solves.
///
/// Writes credit for each touch as the stage `credit` does, under the model "markov".
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MarkovStep {
    /// The table that the stage `windows` writes.
    input: String,
    /// The table that the stage `journeys` or `paths` writes.
    paths: String,
    /// How many touches make a state, from 1 to 100.
    #[serde(default = "first")]
    order: usize,
    /// Bootstrap resamples for the intervals, or 0. Unset, it is 200, and fewer or none for a very large chain.
    resamples: Option<usize>,
    /// A table to write the totals to: `model`, `channel`, `conversions` and `value`.
    totals: Option<String>,
    /// A table to write `channel`, `removal_effect`, the `lower` and `upper` ends of its 90% interval, and `value_effect` to.
    removal_effects: Option<String>,
}

fn first() -> usize {
    1
}

impl StageConfig for MarkovStep {
    const NAME: &'static str = "markov";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "conversion_touches"
paths = "paths"
order = 2
totals = "markov_totals"
removal_effects = "removal_effects""#;
}

impl MarkovStep {
    fn markov(&self) -> Markov {
        Markov { order: self.order, resamples: self.resamples }
    }

    fn describe(&self, model: &MarkovModel, gap: f64) -> Findings {
        let mut findings = Findings::default();
        if model.channels.is_empty() {
            return findings;
        }
        if model.intervals.is_empty() && self.resamples.is_none() {
            findings.warnings.push("The Markov chain is too large to resample quickly, so its removal effects have no intervals. Set `resamples` to wait for them.".into());
        }
        if gap > NOTABLE_GAP {
            findings.warnings.push(format!(
                "Under markov, {} of the credit lies with other channels in the tables by touch, campaign and week than in the totals by channel, since no sharing among touches adds up to those. Go by the totals.",
                percent(gap)
            ));
        }
        let mut order: Vec<usize> = (0..model.channels.len()).collect();
        order.sort_by(|&a, &b| model.effects[b].total_cmp(&model.effects[a]));
        let row = |&channel: &usize| {
            let (effect, interval) = (model.effects[channel], model.intervals.get(channel));
            let (low, high) = interval.copied().unwrap_or((effect, effect));
            let range = interval.map_or(String::new(), |_| format!(" ({} to {})", percent(low), percent(high)));
            RangeRow {
                name: model.channels[channel].clone(),
                details: Vec::new(),
                low,
                high,
                marks: vec![effect],
                label: percent(effect) + &range,
            }
        };
        let caption = format!(
            "The share of conversions that a Markov chain of order {} loses when journeys that reach a channel end there, with 90% intervals. Real people would often find another way.{}",
            self.order,
            showing(order.len())
        );
        findings.exhibits.push(Exhibit::new(
            "Removal effects",
            caption,
            Chart::Ranges { rows: order.iter().take(SHOWN_CHANNELS).map(row).collect() },
        ));
        findings
    }
}

impl Stage for MarkovStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.markov().check()?;
        Ok(vec![
            Input::new("input", &self.input, links::fields()).holding(links::BYTES_PER_ROW),
            Input::new("paths", &self.paths, paths::fields()),
        ])
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("totals", &self.totals), ("removal_effects", &self.removal_effects)])
    }

    fn schemas(&self, _: &Schemas, context: &Context) -> Result<Outputs<Schema>> {
        let effects = frame::columns_of(&self.markov().fit(&Paths::none())?.removal_effects()?);
        Ok(Outputs::only(credit::touch_schema(context.timezone))
            .with_side(&self.totals, credit::channel_schema())
            .with_side(&self.removal_effects, effects))
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, _: &Context| {
            let model = self.markov().fit(&Paths::stored(tables.get(&self.paths)?)?)?;
            Ok(Tables::of([(SHARING, note(&model.sharing(ChannelSets::gathered(tables)?))?), (MODEL, note(&model)?)]))
        };
        let fit = Pass::new(Scope::Global, fit).with(&self.paths, paths::BYTES_PER_ROW).with(SETS, 0);
        vec![ChannelSets::pass(&self.input), fit, Sharing::pass("markov", &self.input)]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let ((by_touch, mut totals), model): (_, MarkovModel) = (credit::gathered(inputs)?, inputs.note(MODEL)?);
        let gap = model.settle(&inputs.note::<Sharing>(SHARING)?.sets, totals.entry("markov".into()).or_default());
        Ok(Outcome::new(by_touch, self.describe(&model, gap))
            .with_side(&self.totals, credit::by_channel(&totals)?.lazy())
            .with_side(&self.removal_effects, model.removal_effects()?.lazy()))
    }

    fn explain(&self, column: &str, rows: &DataFrame, _: &Tables<LazyFrame>, _: &Context) -> Result<Vec<Section>> {
        credit::explain(column, rows)
    }
}
