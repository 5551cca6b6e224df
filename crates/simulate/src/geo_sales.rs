//! Daily sales by city, with a test in four of them.

use std::fmt::Write;

use chrono::{Datelike, Days};
use rand::Rng;

use crate::draws::{Random, midnight, normal};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "geo_sales",
    description: "daily sales and spend by city: a history, and the same with a test whose return is planted",
    size: Some(("geos", 24)),
    generate,
};

const CITIES: &str = "Bristol Leeds Norwich York Aberdeen Bath Belfast Brighton Cambridge Cardiff Coventry Derby Dundee Edinburgh Exeter Glasgow Hull Leicester Liverpool Newcastle Nottingham Oxford Plymouth Sheffield";
/// The first cities are treated.
const TREATED: usize = 4;
/// The test runs from 2 to 29 June 2025.
const HISTORY_DAYS: usize = 182;
const TEST_DAYS: usize = 28;
const WEEKDAYS: [f64; 7] = [1.0, 0.97, 0.98, 1.02, 1.1, 1.05, 0.88];
/// Spend as a share of a city's usual sales, and what the test adds to that.
const USUAL_SPEND: f64 = 0.05;
const EXTRA_SPEND: f64 = 0.03;
const TRUE_ROAS: f64 = 2.5;

/// A series that keeps `persistence` of its distance from 0 each day.
fn wandering(random: &mut Random, persistence: f64, deviation: f64) -> Vec<f64> {
    let mut value = deviation * normal(random);
    let step = deviation * (1.0 - persistence * persistence).sqrt();
    let next = |_| {
        value = persistence * value + step * normal(random);
        value
    };
    (0..HISTORY_DAYS + TEST_DAYS).map(next).collect()
}

fn generate(random: &mut Random, geos: u32) -> Simulated {
    let first = midnight(2024, 12, 2).date();
    let national = wandering(random, 0.95, 0.08);
    let regional = [(); 3].map(|()| wandering(random, 0.9, 0.04));
    let header = "date,city,sales,spend\n";
    let (mut history, mut sales) = (String::from(header), String::from(header));
    let (mut extra_spend, mut untreated) = (0.0, 0.0);
    for geo in 0..geos as usize {
        let name = (CITIES.split(' ').nth(geo)).map_or(format!("Town {}", geo + 1), str::to_owned);
        let size = 4_000.0 * (0.5 * normal(random)).exp();
        let (region, own) = (
            &regional[random.gen_range(0..3)],
            wandering(random, 0.6, 0.025),
        );
        for day in 0..HISTORY_DAYS + TEST_DAYS {
            let date = first + Days::new(day as u64);
            let swing = national[day] + region[day] + own[day] + 2.0 * normal(random) / size.sqrt();
            let usual = size * WEEKDAYS[date.weekday() as usize] * swing.exp();
            let is_treated = geo < TREATED && day >= HISTORY_DAYS;
            let extra = if is_treated { EXTRA_SPEND * size } else { 0.0 };
            extra_spend += extra;
            untreated += if is_treated { usual } else { 0.0 };
            let row = format!(
                "{date},{name},{:.2},{:.2}",
                usual + TRUE_ROAS * extra,
                USUAL_SPEND * size + extra
            );
            let _ = writeln!(sales, "{row}");
            if day < HISTORY_DAYS {
                let _ = writeln!(history, "{row}");
            }
        }
    }
    let total = TRUE_ROAS * extra_spend;
    let truth = format!(
        "total,lift,spend,roas\n{total:.2},{:.4},{extra_spend:.2},{TRUE_ROAS}\n",
        total / untreated
    );
    Simulated::new(
        [("sales.csv", sales), ("history/sales.csv", history)],
        Some(truth),
    )
}
