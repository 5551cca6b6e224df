//! The stage `qini`.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;
use marketkit_numeric::statistics::mean;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::held_out::{Estimate, HeldOut, Person};

/// The steps of the curve.
const POINTS: usize = 20;
/// The jackknife leaves out each of so many random parts of the people.
const PARTS: u64 = 100;
/// Below this coefficient, the better half has less than about 58% of the effect.
const SMALL: f64 = 0.05;

/// Measures how well held-out scores find the people whom a treatment moves.
///
/// Writes the Qini curve: for each `share` of the people, from the highest score down, the `extra`
/// outcome among the treated in it, with `extra_lower` and `extra_upper` at 95%, and what a
/// `random` order would give.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Qini {}

/// At each step, the treated people's outcome less what as many of the control had (Radcliffe
/// 2007). The curve's mean height above the diagonal comes last.
fn curve(people: &[&Person]) -> Vec<f64> {
    let (mut sums, mut counts, mut heights) = ([0.0; 2], [0.0_f64; 2], 0.0);
    let mut points = vec![0.0];
    for (before, person) in people.iter().enumerate() {
        let arm = usize::from(person.is_treated);
        sums[arm] += person.outcome;
        counts[arm] += 1.0;
        let height = sums[1] - sums[0] * counts[1] / counts[0].max(1.0);
        heights += height;
        points.resize(1 + (before + 1) * POINTS / people.len(), height);
    }
    let count = people.len() as f64;
    points.resize(POINTS + 1, 0.0);
    points.push((heights - points[POINTS] * (count + 1.0) / 2.0) / count.max(1.0));
    points
}

struct Measured {
    points: Vec<Estimate>,
    area: Estimate,
    /// The area over the curve's end. `None` where that is 0.
    coefficient: Option<f64>,
    /// Where the end is clearly not 0.
    coefficient_error: Option<f64>,
}

impl Measured {
    fn of(test: &HeldOut) -> Self {
        let whole = curve(&Vec::from_iter(&test.people));
        // Ranks and not rows, so that the order of the file has no say.
        let parts = Vec::from_iter(
            (0..test.people.len() as u64).map(|rank| xxh3_64(&rank.to_le_bytes()) % PARTS),
        );
        let without = |part: u64| {
            let kept = test.people.iter().zip(&parts).filter(|own| *own.1 != part);
            let kept = Vec::from_iter(kept.map(|own| own.0));
            let scale = test.people.len() as f64 / kept.len().max(1) as f64;
            Vec::from_iter(curve(&kept).into_iter().map(|height| height * scale))
        };
        let others: Vec<Vec<f64>> = (0..PARTS).into_par_iter().map(without).collect();
        let estimate = |of: &dyn Fn(&[f64]) -> f64| {
            let centre = mean(others.iter().map(|own| of(own)));
            let variance = mean(others.iter().map(|own| (of(own) - centre).powi(2)));
            Estimate {
                value: of(&whole),
                error: (variance * (PARTS - 1) as f64).sqrt(),
            }
        };
        let points = Vec::from_iter((0..=POINTS).map(|point| estimate(&|own| own[point])));
        let (end, ratio) = (
            points[POINTS],
            estimate(&|own| own[POINTS + 1] / own[POINTS]),
        );
        Self {
            area: estimate(&|own| own[POINTS + 1]),
            coefficient: (end.value.abs() > 1e-9).then_some(ratio.value),
            coefficient_error: Some(ratio.error)
                .filter(|error| error.is_finite() && end.lower() * end.upper() > 0.0),
            points,
        }
    }

    fn bounded(&self) -> Option<Estimate> {
        let (value, error) = self.coefficient.zip(self.coefficient_error)?;
        Some(Estimate { value, error })
    }

    fn headline(&self, is_ranked: bool) -> String {
        let (half, end) = (self.points[POINTS / 2].value, self.points[POINTS].value);
        // As a share of the whole effect, the coefficient means little unless that is clearly a gain.
        let coefficient = self.bounded().filter(|_| end > 0.0);
        let stated = coefficient.map_or(String::new(), |own| {
            format!(
                " The Qini coefficient is {:.3} ({:.3} to {:.3}), where 0 is a random order.",
                own.value,
                own.lower(),
                own.upper()
            )
        });
        match coefficient {
            _ if !is_ranked => format!(
                "Targeting gains little: the model is no better than treating everyone alike by any clear margin, so nobody is ranked.{stated}"
            ),
            Some(own) => format!(
                "{}: the half of the people with the highest scores brought {} of the campaign's effect.{stated}",
                if own.value < SMALL { "Targeting gains little" } else { "The model finds who is moved" },
                percent(half / end)
            ),
            None => "The model finds who is moved: the effect clearly differs between people, although over all of them the outcome did not clearly rise.".into(),
        }
    }
}

impl Qini {
    /// The curve and the metrics of [`Scored::held_out`](crate::Scored::held_out).
    pub fn measure(&self, held_out: impl IntoFrame) -> Result<(DataFrame, DataFrame)> {
        tables(HeldOut::read(held_out)?.as_ref()).map(|(curve, metrics, _)| (curve, metrics))
    }
}

fn tables(test: Option<&HeldOut>) -> Result<(DataFrame, DataFrame, Findings)> {
    let measured = test.filter(|test| test.is_scored()).map(Measured::of);
    let points = measured.as_ref().map_or(&[][..], |own| &own.points);
    let shares = || (0..points.len()).map(|point| point as f64 / POINTS as f64);
    let mut columns = vec![frame::float_column("share", shares())];
    columns.extend(Estimate::columns("extra", points.iter().copied()));
    columns.push(frame::float_column(
        "random",
        shares().map(|share| share * points[POINTS].value),
    ));
    let curve = DataFrame::new_infer_height(columns)?;

    let (mut metrics, mut findings) = (Vec::new(), Findings::default());
    let is_ranked = test.is_some_and(HeldOut::is_ranked);
    if let Some(own) = &measured {
        metrics.extend(own.coefficient.map(|value| ("qini", value)));
        metrics.extend(
            own.bounded()
                .into_iter()
                .flat_map(|own| [("qini_lower", own.lower()), ("qini_upper", own.upper())]),
        );
        metrics.extend([
            ("qini_area", own.area.value),
            ("qini_area_lower", own.area.lower()),
            ("qini_area_upper", own.area.upper()),
        ]);
        findings.headlines.push(own.headline(is_ranked));
        findings.exhibits.push(chart(&curve)?);
    }
    if let Some(test) = test {
        let effect = test.effect();
        metrics.extend([
            ("is_ranked", f64::from(is_ranked)),
            ("ranking_z", test.evidence()),
            ("average_effect", effect.value),
            ("average_effect_lower", effect.lower()),
            ("average_effect_upper", effect.upper()),
            ("people", test.people.len() as f64),
        ]);
    }
    Ok((curve, frame::named_values(metrics)?, findings))
}

fn chart(curve: &DataFrame) -> Result<Exhibit> {
    let line = |order: &str, columns: [&str; 3]| {
        let named = columns.into_iter().zip(["extra", "lower", "upper"]);
        let mut columns = vec![col("share"), lit(order).alias("order")];
        columns.extend(named.map(|(column, name)| col(column).alias(name)));
        curve.clone().lazy().select(columns)
    };
    let lines = [
        line("By score", ["extra", "extra_lower", "extra_upper"]),
        line("At random", ["random"; 3]),
    ];
    Chart::new(
        Kind::Line,
        "Qini curve",
        "The extra outcome among the treated, from the highest scores down, with its 95% interval. The further above the straight line, the better the scores.",
    )
    .plot("share", ["extra"])
    .series("order")
    .interval("lower", "upper")
    .column("share", "Share of the people", Format::Percent)
    .column("extra", "Extra outcome", Format::Number)
    .draw(concat(lines, UnionArgs::default())?)
}

impl StageConfig for Qini {
    const NAME: &'static str = "qini";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"held_out_scores\"\nmetrics = \"model_metrics\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The `held_out` table of an `uplift` step."),
        TableParameter::output(
            "metrics",
            "A table to write `name` and `value` to: `qini`, `qini_area` and `average_effect`, each with `_lower` and `_upper`, and `is_ranked`, `ranking_z` and `people`.",
        ),
    ];
}

impl Stage for Qini {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", HeldOut::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let (curve, metrics, findings) = tables(HeldOut::read(inputs.get("input")?)?.as_ref())?;
        Ok(Outcome::new(curve.lazy(), findings).with_side("metrics", metrics.lazy()))
    }
}
