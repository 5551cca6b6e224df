//! The smallest lift that each design finds, by simulated tests on the history.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use marketkit_numeric::statistics::{mean, median, quantile};

use super::{findings, searched};
use crate::data::{Cell, HISTORY, Panel};
use crate::model::choice::{best, expected_errors};
use crate::model::methods::Method;
use crate::model::placebo::{POWER, Placebos};
use crate::model::window::{Split, Window};
use crate::shown;

/// The dates on which simulated tests start, and the placebo tests on each.
const STARTS: usize = 5;
const PLACEBOS_EACH: usize = 20;
/// What is added to the lift where only one test fits in the periods that are simulated on. It is
/// for the swings that so short a time cannot show.
const RESERVE: f64 = 0.08;

/// Simulates tests of each candidate on the last third of the history, and reads them out as a real
/// one would be.
///
/// Writes `geos` (with commas between them), `days`, the `detectable_lift` that the test finds 80%
/// of the time, the `budget` that would cause such a lift at the `assumed_roas`, the geos'
/// `kpi_share`, their usual `kpi` in that time, and `is_recommended`. The smallest lift comes first.
/// With several cells, `geos` reads "a=GEO+GEO,b=GEO+GEO", the lift is one that each cell finds, and
/// the budget is for all of them.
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
    /// Each with its part of the budget.
    pub cells: Vec<(Cell, f64)>,
    pub periods: usize,
    pub detectable_lift: f64,
    /// What the geos usually sell in that time.
    pub kpi: f64,
    pub kpi_share: f64,
    pub budget: f64,
    /// The lift that each simulated test of this length needed, over that which 80% of them found.
    needed: Vec<f64>,
}

impl Design {
    /// As the setting `treated` takes them, with `comma` between the items.
    pub fn treated(&self, panel: &Panel, comma: &str) -> String {
        let cell =
            |(own, _): &(Cell, f64)| format!("{}={}", own.name, panel.names(&own.geos).join("+"));
        match self.cells.as_slice() {
            [(only, _)] => panel.names(&only.geos).join(comma),
            cells => Vec::from_iter(cells.iter().map(cell)).join(comma),
        }
    }

    /// Of all its cells.
    pub fn geos(&self) -> Vec<usize> {
        self.cells
            .iter()
            .flat_map(|own| own.0.geos.clone())
            .collect()
    }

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

    fn designs(
        &self,
        panel: &Panel,
        candidates: &[Vec<Cell>],
        periods: usize,
    ) -> Result<Vec<Design>> {
        let splits: Vec<Split> = candidates
            .iter()
            .flat_map(|cells| cells.iter().map(|cell| cell.split(cells, panel.geos.len())))
            .collect();
        let rehearsals = rehearse(panel, &splits, periods)?;
        // One set has too few tests to tell its luck from its worth. So sets differ only by how
        // closely they are followed, and the lift that this takes is learnt from all their tests.
        let misfits: Vec<f64> = rehearsals
            .iter()
            .map(|own| mean(own.iter().map(|test| test.misfit)))
            .collect();
        let ratios = rehearsals
            .iter()
            .flatten()
            .map(|test| (test.detectable / test.misfit).ln());
        let ratio = mean(ratios).exp();
        // The best of a size is partly lucky too, so it is moved halfway to the middle one.
        let sized = || splits.iter().map(|own| own.treated.len()).zip(&misfits);
        let claim = |(size, misfit): (usize, &f64)| {
            let middle = median(sized().filter(|own| own.0 == size).map(|own| *own.1));
            ratio * (misfit * misfit.max(middle)).sqrt()
        };
        let claims: Vec<f64> = sized().map(claim).collect();
        // An error counts both ways, as a cut is tested like a raise.
        let mut needed = Vec::new();
        for (tests, claim) in rehearsals.iter().zip(&claims) {
            needed.extend(tests.iter().flat_map(|test| {
                [-1.0, 1.0].map(|side| (test.margin + side * test.error) / claim)
            }));
        }
        let found_at = quantile(needed.iter().copied(), POWER);
        let simulated = panel.test.start - searched(panel.test.start);
        let factor = found_at.max(1.0) * (1.0 + RESERVE * periods as f64 / simulated as f64);
        let lately = panel.test.start - periods..panel.test.start;
        let all = panel.total(&Vec::from_iter(0..panel.geos.len()), lately.clone());
        let mut claims = claims.into_iter();
        let design = |cells: &Vec<Cell>| {
            let lift = factor * claims.by_ref().take(cells.len()).fold(0.0, f64::max);
            let sold = |cell: &Cell| panel.total(&cell.geos, lately.clone());
            let (kpi, budget) = (cells.iter().map(sold).sum(), |kpi: f64| {
                lift * kpi / self.assumed_roas
            });
            Design {
                cells: cells
                    .iter()
                    .map(|own| (own.clone(), budget(sold(own))))
                    .collect(),
                periods,
                detectable_lift: lift,
                kpi,
                kpi_share: kpi / all,
                budget: budget(kpi),
                needed: needed.iter().map(|own| own / found_at).collect(),
            }
        };
        Ok(candidates
            .iter()
            .map(design)
            .filter(|own| own.cells.iter().all(|cell| cell.1 > 0.0))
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
            let uncertainty = placebos.uncertainty(method, split, &fit);
            let widening = placebos.reading(method, split, &fit).deviation / fit.deviation;
            Ok((level > 0.0).then(|| Rehearsal {
                error: fit.effect / level,
                misfit: widening * fit.misfit / level,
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

/// The candidates of each length, each as its cells, the smallest first.
fn candidates(panel: &Panel, rows: &DataFrame) -> Result<BTreeMap<usize, Vec<Vec<Cell>>>> {
    let longest = panel.test.start - searched(panel.test.start);
    let misfit = || {
        Error::failed("a candidate does not fit the history").fix(format!(
            "give each some of the history's geos, and from 1 to {longest} `periods`"
        ))
    };
    let (lists, cells) = (rows.column("geos")?.list()?, frame::texts(rows, "cell")?);
    let (numbers, lengths) = (
        frame::floats(rows, "design")?,
        frame::floats(rows, "periods")?,
    );
    let read = |row: usize| {
        let names = lists.get_as_series(row)?;
        let place =
            |name: Option<&str>| panel.geos.iter().position(|own| Some(own.as_str()) == name);
        let mut geos: Vec<usize> = names.str().ok()?.iter().map(place).collect::<Option<_>>()?;
        geos.extend((geos.is_empty() && panel.geos.len() == 1).then_some(0));
        let (name, length) = (cells[row]?.to_owned(), lengths[row]? as usize);
        let is_sound = !geos.is_empty() && (1..=longest).contains(&length);
        is_sound.then_some(((length, numbers[row]? as i64), Cell { name, geos }))
    };
    let mut designs = BTreeMap::<(usize, i64), Vec<Cell>>::new();
    for row in 0..rows.height() {
        let (design, cell) = read(row).ok_or_else(misfit)?;
        designs.entry(design).or_default().push(cell);
    }
    let mut by_length = BTreeMap::<usize, Vec<Vec<Cell>>>::new();
    for ((length, _), mut cells) in designs {
        if panel.geos.len() > 1 && cells[0].split(&cells, panel.geos.len()).controls.is_empty() {
            return Err(misfit());
        }
        cells.sort_by(|a, b| a.name.cmp(&b.name));
        by_length.entry(length).or_default().push(cells);
    }
    for designs in by_length.values_mut() {
        designs.sort_by_key(|cells| cells[0].geos.len());
    }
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
        let fields = vec![
            Field::new("design", FieldType::Number),
            Field::new("cell", FieldType::Text),
            Field::any("geos"),
            Field::new("periods", FieldType::Number),
        ];
        Ok(vec![Panel::input(), Input::of("candidates", fields)])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let mut designs = Vec::new();
        for (periods, own) in candidates(&panel, &inputs.get("candidates")?.into_rows()?)? {
            designs.extend(self.designs(&panel, &own, periods)?);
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
            frame::text_column("geos", designs.iter().map(|own| own.treated(&panel, ","))),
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
