//! The smallest lift that each design finds, by simulated tests on the history.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use marketkit_numeric::statistics::{mean, quantile};

use super::{findings, searched};
use crate::data::{HISTORY, Panel};
use crate::model::choice::{best, expected_errors};
use crate::model::methods::Method;
use crate::model::placebo::{POWER, Placebos};
use crate::model::window::{Split, Window};
use crate::shown;

/// The dates on which simulated tests start, and the placebo tests on each.
const STARTS: usize = 5;
const PLACEBOS_EACH: usize = 20;

/// Simulates tests of each candidate on the last third of the history, and reads them out as a real
/// one would be.
///
/// Writes `geos` (with commas between them), `days`, the `detectable_lift` that the test finds 80%
/// of the time, the `budget` that would cause such a lift at the `assumed_roas`, the geos'
/// `kpi_share`, their usual `kpi` in that time, and `is_recommended`. The smallest lift comes first.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Power {
    /// The KPI that one unit of spend is assumed to bring. For a KPI of conversions, it is 1 over
    /// the cost of an extra one.
    assumed_roas: f64,
    /// The recommended design is the cheapest that finds this lift. If none does, it is the one that
    /// comes nearest.
    target_lift: f64,
}

impl Default for Power {
    fn default() -> Self {
        Self {
            assumed_roas: 1.0,
            target_lift: 0.05,
        }
    }
}

pub(super) struct Design {
    pub geos: Vec<usize>,
    pub periods: usize,
    pub detectable_lift: f64,
    /// What the geos usually sell in that time.
    pub kpi: f64,
    pub kpi_share: f64,
    pub budget: f64,
    /// The lift that each simulated test of this length needed, over its design's detectable lift.
    needed: Vec<f64>,
}

impl Design {
    /// The share of simulated tests that find `lift`.
    pub fn power(&self, lift: f64) -> f64 {
        mean(
            self.needed
                .iter()
                .map(|own| f64::from(own * self.detectable_lift <= lift)),
        )
    }
}

/// A test in which nothing was changed. Its figures are shares of what the geos sold.
struct Rehearsal {
    error: f64,
    margin: f64,
    /// By its own standard error.
    detectable: f64,
    misfit: f64,
}

impl Power {
    /// From the tables of [`History`](crate::History) and [`Search`](crate::Search).
    pub fn measure(
        &self,
        history: impl IntoFrame,
        candidates: impl IntoFrame,
    ) -> Result<DataFrame> {
        shown::run(
            self,
            [
                ("input", history.into_plan()),
                ("candidates", candidates.into_plan()),
            ],
        )
    }

    fn designs(&self, panel: &Panel, splits: &[Split], periods: usize) -> Result<Vec<Design>> {
        let rehearsals = rehearse(panel, splits, periods)?;
        // One set has too few tests to tell its luck from its worth. So sets differ only by how
        // closely they are followed, and the lift that this takes is learnt from all their tests.
        let misfits = rehearsals
            .iter()
            .map(|own| mean(own.iter().map(|test| test.misfit)));
        let ratios = rehearsals
            .iter()
            .flatten()
            .map(|test| (test.detectable / test.misfit).ln());
        let ratio = mean(ratios).exp();
        let claims: Vec<f64> = misfits.map(|misfit| ratio * misfit).collect();
        // An error counts both ways, as a cut is tested like a raise.
        let mut needed = Vec::new();
        for (tests, claim) in rehearsals.iter().zip(&claims) {
            needed.extend(tests.iter().flat_map(|test| {
                [-1.0, 1.0].map(|side| (test.margin + side * test.error) / claim)
            }));
        }
        let factor = quantile(needed.iter().copied(), POWER).max(1.0);
        let lately = panel.test.start - periods..panel.test.start;
        let all = panel.total(&Vec::from_iter(0..panel.geos.len()), lately.clone());
        let design = |(split, claim): (&Split, f64)| {
            let kpi = panel.total(&split.treated, lately.clone());
            Design {
                geos: split.treated.clone(),
                periods,
                detectable_lift: factor * claim,
                kpi,
                kpi_share: kpi / all,
                budget: factor * claim * kpi / self.assumed_roas,
                needed: needed.iter().map(|own| own / factor).collect(),
            }
        };
        Ok(splits
            .iter()
            .zip(claims)
            .map(design)
            .filter(|own| own.budget > 0.0)
            .collect())
    }

    /// `designs` are in the order of their lifts.
    fn recommended(&self, designs: &[Design]) -> usize {
        (0..designs.len())
            .filter(|&own| designs[own].detectable_lift <= self.target_lift)
            .min_by(|&a, &b| designs[a].budget.total_cmp(&designs[b].budget))
            .unwrap_or(0)
    }
}

/// For each of `splits`, its tests in the periods that the search did not read.
fn rehearse(panel: &Panel, splits: &[Split], periods: usize) -> Result<Vec<Vec<Rehearsal>>> {
    let (first, last) = (searched(panel.test.start), panel.test.start - periods);
    let starts: BTreeSet<usize> = (0..STARTS)
        .map(|own| first + own * (last - first) / (STARTS - 1))
        .collect();
    let errors = expected_errors(&panel.kpi, splits, first, periods)?;
    let mut rehearsals: Vec<Vec<Rehearsal>> = splits.iter().map(|_| Vec::new()).collect();
    for start in starts {
        let window = Window::new(&panel.kpi, start, periods);
        let placebos = Placebos::run(&window, &splits[splits.len() / 2], PLACEBOS_EACH)?;
        let tests = side_by_side(splits.iter().zip(&errors), |(split, errors)| {
            let method = best(errors);
            let fit = window.fit(Method::all(split)[method], split);
            let level = panel.level(&split.treated, start..start + periods);
            let uncertainty = placebos.uncertainty(method, &fit, start);
            Ok((level > 0.0).then(|| Rehearsal {
                error: fit.effect / level,
                misfit: fit.misfit / level,
                margin: uncertainty.margin() / level,
                detectable: uncertainty.detectable() / level,
            }))
        })?;
        rehearsals
            .iter_mut()
            .zip(tests)
            .for_each(|(all, test)| all.extend(test));
    }
    Ok(rehearsals)
}

/// The candidates of each length, the smallest sets first.
fn candidates(panel: &Panel, rows: &DataFrame) -> Result<BTreeMap<usize, Vec<Split>>> {
    let longest = panel.test.start - searched(panel.test.start);
    let (lists, lengths) = (
        rows.column("geos")?.list()?,
        frame::floats(rows, "periods")?,
    );
    let candidate = |row: usize| {
        let names = lists.get_as_series(row)?;
        let place =
            |name: Option<&str>| panel.geos.iter().position(|own| Some(own.as_str()) == name);
        let mut geos: Vec<usize> = names.str().ok()?.iter().map(place).collect::<Option<_>>()?;
        geos.extend((geos.is_empty() && panel.geos.len() == 1).then_some(0));
        let untreated = (0..panel.geos.len())
            .filter(|geo| panel.cells.iter().all(|cell| !cell.geos.contains(geo)));
        let (split, length) = (Split::among(geos, untreated), lengths[row]? as usize);
        let is_sound =
            !split.treated.is_empty() && (!split.controls.is_empty() || panel.geos.len() == 1);
        (is_sound && (1..=longest).contains(&length)).then_some((length, split))
    };
    let mut by_length = BTreeMap::<usize, Vec<Split>>::new();
    for row in 0..rows.height() {
        let (length, split) = candidate(row).ok_or_else(|| {
            Error::failed("a candidate does not fit the history").fix(format!(
                "give each some of the history's geos, and from 1 to {longest} `periods`"
            ))
        })?;
        by_length.entry(length).or_default().push(split);
    }
    by_length
        .values_mut()
        .for_each(|splits| splits.sort_by_key(|own| (own.treated.len(), own.treated.clone())));
    Ok(by_length)
}

impl StageConfig for Power {
    const NAME: &'static str = "geo_power";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history"
candidates = "geo_candidates"
assumed_roas = 2.5"#;
    const TABLES: &'static [TableParameter] = &[
        HISTORY,
        TableParameter::input("candidates", "The table of `geo_search`."),
    ];
}

impl Stage for Power {
    fn inputs(&self) -> Result<Vec<Input>> {
        if !(self.assumed_roas > 0.0 && self.assumed_roas.is_finite()) {
            return Err(Error::usage("`assumed_roas` is not above 0")
                .fix("give the KPI that one unit of spend should bring, such as 2.5")
                .about("assumed_roas"));
        }
        if !(0.0..=1.0).contains(&self.target_lift) {
            return Err(Error::not_a_share("target_lift"));
        }
        let fields = vec![Field::any("geos"), Field::new("periods", FieldType::Number)];
        Ok(vec![Panel::input(), Input::of("candidates", fields)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let mut designs = Vec::new();
        for (periods, splits) in candidates(&panel, &inputs.get("candidates")?.into_rows()?)? {
            designs.extend(self.designs(&panel, &splits, periods)?);
        }
        if designs.is_empty() && !panel.geos.is_empty() {
            return Err(Error::failed(
                "no set of geos has a KPI above zero, so no lift can be measured",
            )
            .fix("check which column is the KPI"));
        }
        designs.sort_by(|a, b| a.detectable_lift.total_cmp(&b.detectable_lift));
        let recommended = self.recommended(&designs);
        let days = |own: &Design| {
            panel.periods[panel.test.start - own.periods..panel.test.start]
                .iter()
                .map(|own| i64::from(own.days()))
                .sum::<i64>()
        };
        let column =
            |name, value: fn(&Design) -> f64| frame::float_column(name, designs.iter().map(value));
        let table = DataFrame::new_infer_height(vec![
            frame::text_column(
                "geos",
                designs.iter().map(|own| panel.names(&own.geos).join(",")),
            ),
            frame::integer_column("days", designs.iter().map(days)),
            column("detectable_lift", |own| own.detectable_lift),
            column("budget", |own| own.budget),
            frame::float_column("assumed_roas", designs.iter().map(|_| self.assumed_roas)),
            column("kpi_share", |own| own.kpi_share),
            column("kpi", |own| own.kpi),
            frame::flag_column(
                "is_recommended",
                (0..designs.len()).map(|own| own == recommended),
            ),
        ])?;
        let findings = match designs.get(recommended) {
            Some(pick) => findings::describe(
                &panel,
                &designs,
                pick,
                (self.assumed_roas, self.target_lift),
                context,
            )?,
            None => Findings::default(),
        };
        Ok(Outcome::new(table.lazy(), findings))
    }
}
