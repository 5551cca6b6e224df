//! Sets of geos that the others can stand in for.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::threads::side_by_side;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::searched;
use crate::data::{Cell, HISTORY, Names, Panel, UNNAMED};
use crate::model::methods::Method;
use crate::model::window::{Split, Window};
use crate::shown;

const MIN_HISTORY: usize = 12;
/// For each size: the sets that are drawn at random, the rounds of changing one geo in the best,
/// the changes in each round, and the sets that are kept.
const DRAWN: usize = 100;
const ROUNDS: usize = 2;
const CHANGES: usize = 40;
const KEPT: usize = 4;
/// The largest share of the KPI that the cells may have, where a smaller one can be found.
const MAX_SHARE: f64 = 0.5;
const MAX_CELLS: usize = 10;

/// Searches the first two thirds of the history for sets of geos that the other geos follow
/// closely. Where the history has treated geos already, those are the only design.
///
/// Writes a row for each `design` and `cell`: its `geos`, the test's length in `periods`, and as
/// `noise` the usual change in their gap from one period to the next, as a share of their KPI.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// How many treatments to test side by side, each in geos of its own. Unset, one.
    cells: Option<usize>,
    /// How many geos a cell has, such as [2, 5]. Unset, up to four sizes, from two geos to a fifth of
    /// them.
    sizes: Vec<usize>,
    /// How long to test, such as ["14d", "28d"]. Unset, up to three lengths. None can be over a
    /// third of the history.
    lengths: Vec<Span>,
    /// Geos that must be treated. They go in the first cell.
    required: Vec<String>,
    /// Geos that are never treated, but serve as controls.
    control_only: Vec<String>,
    /// The same seed tries the same sets.
    seed: u64,
}

impl Search {
    /// From the table of [`History`](crate::History).
    pub fn find(&self, history: impl IntoFrame) -> Result<DataFrame> {
        shown::run(self, [("input", history.into_plan())])
    }

    fn cells(&self) -> usize {
        self.cells.unwrap_or(1)
    }

    /// In periods.
    fn lengths(&self, panel: &Panel) -> Result<Vec<usize>> {
        let (before, days) = (panel.test.start, panel.periods[0].days());
        if before < MIN_HISTORY {
            return Err(Error::failed(format!(
                "the history has {}, and a design needs {MIN_HISTORY}",
                panel.length(before)
            ))
            .fix("give a history of at least three times the test's length"));
        }
        let longest = before - searched(before);
        let periods = |span: &Span| {
            (f64::from(span.whole_days()) / f64::from(days))
                .round()
                .max(1.0) as usize
        };
        if let Some(span) = self.lengths.iter().find(|span| periods(span) > longest) {
            return Err(Error::usage(format!(
                "a test of {span} is over a third of the history, which has {}",
                panel.length(before)
            ))
            .fix(format!(
                "give a longer history, or lengths of up to {}",
                panel.length(longest)
            ))
            .about("lengths"));
        }
        let usual = match days {
            1 if longest < 42 => [14, 21, 28],
            1 => [14, 28, 42],
            2..=7 => [4, 6, 8],
            _ => [1, 2, 3],
        };
        let lengths: BTreeSet<usize> = match self.lengths.as_slice() {
            [] => usual
                .into_iter()
                .filter(|&own| own <= longest)
                .chain([usual[0].min(longest)])
                .collect(),
            given => given.iter().map(periods).collect(),
        };
        Ok(lengths.into_iter().collect())
    }

    fn sizes(&self, geos: usize, required: usize, free: usize) -> Result<BTreeSet<usize>> {
        let (least, most) = (
            required.max(1),
            (required + free).min(geos - 1) / self.cells(),
        );
        if most < least {
            return Err(Error::usage(
                "`cells`, `required` and `control_only` leave too few geos to treat, or none as a control",
            )
            .fix("ask for fewer cells, or name fewer geos"));
        }
        if let Some(size) = self
            .sizes
            .iter()
            .find(|size| !(least..=most).contains(size))
        {
            return Err(Error::usage(format!(
                "a cell cannot have {}",
                words::counted(size, "geo")
            ))
            .fix(format!("give sizes from {least} to {most}"))
            .about("sizes"));
        }
        let usual = [2, (geos / 20).max(3), (geos / 10).max(4), geos / 5]
            .map(|size| size.max(2).min(geos / 3 / self.cells()).clamp(least, most));
        Ok(if self.sizes.is_empty() {
            &usual[..]
        } else {
            &self.sizes
        }
        .iter()
        .copied()
        .collect())
    }

    /// The best designs of each size, and how many sets were tried.
    fn designs(&self, panel: &Panel, judge: &Judge) -> Result<(Vec<Vec<Found>>, usize)> {
        let names = Names(panel.geos.iter().map(String::as_str).collect());
        let (required, barred) = (
            names.all("required", &self.required)?,
            names.all("control_only", &self.control_only)?,
        );
        if let Some(&geo) = required.iter().find(|geo| barred.contains(geo)) {
            return Err(Error::usage(format!(
                "{} is both required and only a control",
                words::quoted(&panel.geos[geo])
            ))
            .fix("name it in only one of them")
            .about("required"));
        }
        let free: Vec<usize> = (0..panel.geos.len())
            .filter(|geo| !required.contains(geo) && !barred.contains(geo))
            .collect();
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let (mut designs, mut count) = (Vec::new(), 0);
        for size in self.sizes(panel.geos.len(), required.len(), free.len())? {
            // Each cell takes the best set that the earlier ones left, and the last one the best few.
            let mut earlier: Vec<Found> = Vec::new();
            for cell in 0..self.cells() {
                let is_left = |geo: &usize| earlier.iter().all(|own| !own.cell.geos.contains(geo));
                let pool = Pool {
                    geos: (0..panel.geos.len()).filter(is_left).collect(),
                    required: required.iter().copied().filter(is_left).collect(),
                    free: free.iter().copied().filter(is_left).collect(),
                };
                let tried = pool.search(size, judge, &mut random)?;
                count += tried.len();
                let name = match self.cells() {
                    1 => UNNAMED.into(),
                    _ => char::from(b'a' + cell as u8).to_string(),
                };
                let mut best = judge.best(&tried).into_iter().map(|(geos, noise)| Found {
                    cell: Cell {
                        name: name.clone(),
                        geos,
                    },
                    noise,
                });
                if cell + 1 < self.cells() {
                    earlier.extend(best.next());
                } else {
                    designs.extend(best.map(|last| [earlier.clone(), vec![last]].concat()));
                }
            }
        }
        Ok((designs, count))
    }
}

/// One cell of a design.
#[derive(Clone)]
struct Found {
    cell: Cell,
    noise: f64,
}

/// The geos from which a cell and its controls are taken.
struct Pool {
    geos: Vec<usize>,
    required: Vec<usize>,
    /// The others that may be treated.
    free: Vec<usize>,
}

impl Pool {
    fn search(&self, size: usize, judge: &Judge, random: &mut impl Rng) -> Result<Tried> {
        let mut tried = Tried::new();
        for round in 0..=ROUNDS {
            let leaders = judge.best(&tried);
            let draw = |_| {
                let mut set = leaders
                    .choose(random)
                    .map_or(&self.required, |own| &own.0)
                    .clone();
                let changed = set.choose(random).copied();
                set.retain(|geo| Some(*geo) != changed || self.required.contains(geo));
                let others: Vec<usize> = self
                    .free
                    .iter()
                    .copied()
                    .filter(|geo| !set.contains(geo))
                    .collect();
                set.extend(others.choose_multiple(random, size - set.len()));
                set.sort_unstable();
                set
            };
            let mut sets: BTreeSet<Vec<usize>> = (0..if round == 0 { DRAWN } else { CHANGES })
                .map(draw)
                .collect();
            sets.retain(|set| !tried.contains_key(set));
            tried.extend(side_by_side(sets, |set| {
                let noise = judge.noise(&Split::among(set.clone(), self.geos.iter().copied()));
                Ok((set, noise))
            })?);
        }
        Ok(tried)
    }
}

/// Sets of geos, each with its noise.
type Tried = BTreeMap<Vec<usize>, f64>;

struct Judge<'a> {
    panel: &'a Panel,
    window: Window<'a>,
    /// The largest share of the KPI for one cell.
    share: f64,
}

impl Judge<'_> {
    /// By the better of the two methods that are quick to fit. Infinite for geos that sell nothing.
    ///
    /// A history has few slow swings, so a search on those would find sets that were calm by luck,
    /// and their read-outs would claim too much. It has many changes from period to period.
    fn noise(&self, split: &Split) -> f64 {
        let is_quick =
            |own: &&Method| !matches!(own, Method::SyntheticDid | Method::DifferenceInDifferences);
        let jitters = Method::all(split)
            .iter()
            .filter(is_quick)
            .map(|&own| self.window.fit(own, split).jitter);
        let level = self.panel.level(&split.treated, 0..self.window.before);
        if level > 0.0 {
            jitters.fold(f64::INFINITY, f64::min) / level
        } else {
            f64::INFINITY
        }
    }

    /// The sets with the least noise.
    fn best(&self, tried: &Tried) -> Vec<(Vec<usize>, f64)> {
        let sold = |geos: &[usize]| self.panel.total(geos, 0..self.window.before);
        let most = self.share * sold(&Vec::from_iter(0..self.panel.geos.len()));
        let usable = tried.iter().filter(|own| own.1.is_finite());
        let mut sets: Vec<_> = usable
            .map(|(set, &noise)| (sold(set) > most, noise, set))
            .collect();
        sets.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        sets.into_iter()
            .take(KEPT)
            .map(|(_, noise, set)| (set.clone(), noise))
            .collect()
    }
}

/// The `best` of the `count` sets that were tried.
fn chart(panel: &Panel, best: &[&Found], count: usize) -> Result<Exhibit> {
    let read = searched(panel.test.start);
    let caption = format!(
        "Out of {} tried on the first {}. Power is measured on the {} after that, which had no part in the search.",
        words::counted(count, "set"),
        panel.length(read),
        panel.length(panel.test.start - read)
    );
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column(
            "geos",
            best.iter()
                .map(|own| panel.names(&own.cell.geos).join(", ")),
        ),
        frame::float_column("noise", best.iter().map(|own| own.noise)),
    ])?;
    Chart::new(Kind::Table, "The sets that the others follow best", caption)
        .column("noise", "Noise in the gap", Format::Percent)
        .about_method()
        .draw(rows)
}

impl StageConfig for Search {
    const NAME: &'static str = "geo_search";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history"
lengths = ["14d", "21d"]"#;
    const TABLES: &'static [TableParameter] = &[HISTORY];
}

impl Stage for Search {
    fn inputs(&self) -> Result<Vec<Input>> {
        if !(1..=MAX_CELLS).contains(&self.cells()) {
            return Err(
                Error::usage(format!("`cells` is not from 1 to {MAX_CELLS}"))
                    .fix("give the number of treatments, without the control")
                    .about("cells"),
            );
        }
        Ok(vec![Panel::input()])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let (mut rows, mut findings) = (Vec::new(), Findings::default());
        if !panel.geos.is_empty() {
            let lengths = self.lengths(&panel)?;
            let judge = Judge {
                panel: &panel,
                window: Window::new(&panel.kpi, searched(panel.test.start) - 1, 1),
                share: MAX_SHARE / self.cells() as f64,
            };
            let given = |cell: &Cell| Found {
                cell: cell.clone(),
                noise: judge.noise(&panel.split(cell)),
            };
            let designs = if panel.cells.is_empty() {
                let (designs, count) = self.designs(&panel, &judge)?;
                let mut best: Vec<&Found> = designs.iter().flatten().collect();
                best.sort_by(|a, b| a.noise.total_cmp(&b.noise));
                best.dedup_by_key(|own| &own.cell.geos);
                findings.exhibits.push(chart(&panel, &best, count)?);
                designs
            } else {
                vec![panel.cells.iter().map(given).collect()]
            };
            let each = lengths
                .iter()
                .flat_map(|length| designs.iter().map(move |own| (*length, own)));
            for ((length, cells), number) in each.zip(1_i64..) {
                rows.extend(cells.iter().map(|own| (number, own.clone(), length)));
            }
        }
        let table = DataFrame::new_infer_height(vec![
            frame::integer_column("design", rows.iter().map(|own| own.0)),
            frame::text_column("cell", rows.iter().map(|own| &own.1.cell.name)),
            shown::list_column("geos", rows.iter().map(|own| panel.names(&own.1.cell.geos))),
            frame::integer_column("periods", rows.iter().map(|own| own.2 as i64)),
            frame::float_column("noise", rows.iter().map(|own| own.1.noise)),
        ])?;
        Ok(Outcome::new(table.lazy(), findings))
    }
}
