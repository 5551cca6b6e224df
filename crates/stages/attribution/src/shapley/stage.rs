//! The stage `shapley`, which fits a [`Shapley`] model and gives credit by it.

use marketkit_core::prelude::*;
use marketkit_core::{Cancellation, Section};
use rayon::prelude::*;

use super::{MAX_EXACT, Margins, Shapley, sharing, values};
use crate::sets::{ChannelSets, SETS, SHARING, Sharing};
use crate::{Paths, credit, links, paths};

/// The conversions that are sampled, and the margins.
const SAMPLING: &str = "#sampling";

/// Shares each conversion among its channels by their Shapley values, where a set of channels is
/// worth its conversion rate.
///
/// Writes credit for each touch as the stage `credit` does, under the model "shapley". The values
/// are exact for a conversion with up to 12 distinct channels, and sampled past that.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShapleyValues {}

impl StageConfig for ShapleyValues {
    const NAME: &'static str = "shapley";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"conversion_touches\"\npaths = \"paths\"\ntotals = \"shapley_totals\"\nvalues = \"shapley_values\"";
    const TABLES: &'static [TableParameter] = &[
        credit::LINKS_TABLE,
        credit::PATHS_TABLE,
        credit::TOTALS_TABLE,
        TableParameter::output(
            "values",
            "A table to write `channel`, `conversions` and their `sampling_margin` at 95% to.",
        ),
    ];
}

impl Stage for ShapleyValues {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            links::input("input"),
            Input::of("paths", paths::fields()),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let fit = |tables: &Tables<LazyFrame>, _: &Context| {
            let shapley = Shapley::fit(&Paths::stored(tables.get("paths")?)?);
            let sets = ChannelSets::gathered(tables)?;
            let cancellation = Cancellation::current();
            let shares = shapley
                .shares(&sets)
                .map(|own| cancellation.check().map(|()| own))
                .collect::<Result<_>>()?;
            let (sharing, sampled, margins) = sharing(sets, shares);
            Ok(Tables::of([
                (SHARING, note(&sharing)?),
                (SAMPLING, note(&(sampled, margins))?),
            ]))
        };
        let fit = Pass::new(Scope::Global, fit)
            .with("paths", paths::BYTES_PER_ROW)
            .with(SETS, 0);
        vec![ChannelSets::pass(), fit, Sharing::pass("shapley")]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (by_touch, mut totals) = credit::gathered(inputs)?;
        totals.entry("shapley".into()).or_default();
        let (sampled, margins): (f64, Margins) = inputs.note(SAMPLING)?;
        let mut findings = Findings::default();
        if sampled > 0.0 {
            findings.headlines.push(format!(
                "Shapley values are sampled for {} with more than {MAX_EXACT} channels. That moves no channel by more than {:.2} conversions, with 95% confidence.",
                words::counted(sampled.round(), "conversion"),
                margins.iter().map(|&(_, margin)| margin).fold(0.01, f64::max)
            ));
        }
        Ok(Outcome::new(by_touch, findings)
            .with_side("totals", credit::by_channel(&totals)?.lazy())
            .with_side("values", values(&margins, &totals["shapley"])?.lazy()))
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
