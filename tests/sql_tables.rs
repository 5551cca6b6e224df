//! Seeded tables for the differential tests of SQL.

use std::fs::{self, File};

use marketkit::core::{frame, money};
use marketkit::polars::prelude::*;
use marketkit::sql::Sql;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{Sandbox, random, step};

/// Each value as text, and null as `None`.
pub type Rows = Vec<Vec<Option<String>>>;

/// `t` and `u` have a unique `id`, and ties and nulls in every other column. `m` is money.
pub struct Tables {
    pub frames: Vec<(&'static str, DataFrame)>,
    /// A project that has loaded them, to be asked in place of the library.
    pub project: Option<Sandbox>,
}

impl Tables {
    pub fn new(seed: u64, rows: usize) -> Self {
        Self::of_words(seed, rows, ["ab", "Abc", " b ", "a.c", "", "zeta"])
    }

    /// Each is loaded from three files in three runs, and so is stored in several.
    pub fn stored(seed: u64, rows: usize) -> Self {
        // Loading trims text, and takes empty text for null.
        let mut tables = Self::of_words(seed, rows, ["ab", "Abc", "b b", "a.c", "b", "zeta"]);
        let project = Sandbox::new();
        let source = |name| format!("[sources.{name}_files]\npath = '{name}'\n");
        project.write("marketkit.toml", source("t") + &source("u"));
        let typed = |name| {
            let columns = "id::int as id, g::int as g, x::int as x, k::int as k, s, f::double as f, m, d::date as d";
            step(name, &format!("select {columns} from {name}_files"), "")
        };
        project.write("jobs/main.toml", typed("t") + &typed("u"));
        for part in 0..3 {
            for (name, rows) in &tables.frames {
                let third = rows.height().div_ceil(3);
                fs::create_dir_all(project.path(name)).unwrap();
                let file = File::create(project.path(&format!("{name}/{part}.parquet"))).unwrap();
                ParquetWriter::new(file)
                    .finish(&mut rows.slice((part * third) as i64, third))
                    .unwrap();
            }
            project.ok("run");
        }
        tables.project = Some(project);
        tables
    }

    fn of_words(seed: u64, rows: usize, words: [&str; 6]) -> Self {
        let mut random = random(seed);
        let mut table = |rows: usize| {
            let mut maybe = |low: i64, high: i64| -> Vec<Option<i64>> {
                (0..rows)
                    .map(|_| random.gen_bool(0.85).then(|| random.gen_range(low..=high)))
                    .collect()
            };
            let (g, x, k) = (maybe(0, 2), maybe(-9, 20), maybe(0, 6));
            let (cents, word, days) = (maybe(-500, 9_000), maybe(0, 5), maybe(19_700, 19_800));
            let mut ids: Vec<i64> = (1..=rows as i64).collect();
            ids.shuffle(&mut random);
            let s: Vec<_> = word
                .iter()
                .map(|word| Some(words[(*word)? as usize]))
                .collect();
            let f: Vec<_> = cents
                .iter()
                .rev()
                .map(|cents| Some((*cents)? as f64 / 8.0))
                .collect();
            let m = money::column(
                "m",
                cents
                    .iter()
                    .map(|cents| Some(i128::from((*cents)?) * money::CENT)),
            );
            let d = Column::new("d".into(), days).cast(&DataType::Date).unwrap();
            df!("id" => ids, "g" => g, "x" => x, "k" => k, "s" => s, "f" => f)
                .unwrap()
                .hstack(&[m, d])
                .unwrap()
        };
        Self {
            frames: vec![("t", table(rows)), ("u", table(rows / 2))],
            project: None,
        }
    }

    /// Asserts that `query` gives the `expected` rows: in order, where it ends in ORDER BY.
    pub fn assert_gives(&self, query: &str, expected: Rows) {
        let result = match &self.project {
            Some(project) => {
                project.ok(&format!(
                    "query --format parquet --output result.parquet {}",
                    shell_words::quote(query)
                ));
                ParquetReader::new(File::open(project.path("result.parquet")).unwrap())
                    .finish()
                    .unwrap()
            }
            None => (Sql::parse(query).and_then(|sql| sql.run(self.frames.clone())))
                .unwrap_or_else(|error| panic!("{query}\n{error}")),
        };
        let row = |row| result.get(row).unwrap().iter().map(frame::text).collect();
        let found: Rows = (0..result.height()).map(row).collect();
        let is_ordered = query.rsplit(')').next().unwrap().contains("order by");
        let [found, expected] = [found, expected].map(|rows| {
            let row = |row: Vec<Option<String>>| {
                Vec::from_iter(row.iter().map(|cell| cell.as_deref().and_then(comparable)))
            };
            let mut rows = Vec::from_iter(rows.into_iter().map(row));
            if !is_ordered {
                rows.sort();
            }
            rows
        });
        let differing = found
            .iter()
            .zip(&expected)
            .find(|(found, expected)| found != expected);
        assert_eq!((found.len(), differing), (expected.len(), None), "{query}");
    }
}

/// Without what databases spell differently: truth, trailing digits, UTC, midnight and quotes in a
/// list. What DuckDB calls `nan` is null here.
fn comparable(cell: &str) -> Option<String> {
    if let Some(items) = cell
        .strip_prefix('[')
        .and_then(|list| list.strip_suffix(']'))
    {
        let items = items
            .split(", ")
            .map(|item| comparable(item.trim_matches('\'')));
        return Some(format!("{:?}", Vec::from_iter(items)));
    }
    let cell = cell
        .trim_end_matches("+00:00")
        .trim_end_matches("+00")
        .trim_end_matches(" 00:00:00");
    let number = cell.parse::<bool>().map(|truth| f64::from(u8::from(truth)));
    match number.or(cell.parse::<f64>()) {
        // The nudge keeps a last digit from deciding how a half rounds.
        Ok(number) => number
            .is_finite()
            .then(|| format!("{:.6}", (number * 1e6 + 1e-3).round() / 1e6 + 0.0)),
        Err(_) => Some(cell.into()),
    }
}
