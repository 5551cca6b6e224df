//! Whether stated chances come true, on simulated panels that break the methods' assumptions.
//!
//! `GEO_TESTS=500` sets how many tests each kind of panel gets, and `GEO_DESIGNS=100` how many
//! designs. With `--nocapture`, the figures are printed.

use std::ops::RangeInclusive;

use marketkit_core::prelude::*;
use marketkit_numeric::statistics::mean;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::model::choice::{best, expected_errors};
use crate::model::placebo::{PLACEBOS, Placebos};
use crate::model::window::{Series, Split, Window};
use crate::{History, Power, Search};

#[derive(Clone, Copy)]
struct Market {
    geos: usize,
    /// The most that a placebo test treats. It takes all of them, or a half or a third.
    treated: usize,
    /// The days in a period, and the periods of the history and of the test.
    days: usize,
    before: usize,
    after: usize,
    /// Of each geo's own noise, from one day to the next.
    persistence: f64,
    /// The deviations of the geos' growth in 100 days, of their sizes' logarithms, and of two
    /// regional swings.
    trends: f64,
    sizes: f64,
    regions: f64,
}

const PLAIN: Market = Market {
    geos: 20,
    treated: 3,
    days: 1,
    before: 90,
    after: 21,
    persistence: 0.0,
    trends: 0.0,
    sizes: 0.3,
    regions: 0.0,
};
const MIXED: Market = Market {
    persistence: 0.5,
    trends: 0.03,
    sizes: 0.5,
    regions: 0.02,
    ..PLAIN
};
#[rustfmt::skip]
const MARKETS: [(&str, Market); 9] = [
    ("independent noise", PLAIN),
    ("autocorrelated noise", Market { persistence: 0.8, ..PLAIN }),
    ("trends", Market { persistence: 0.3, trends: 0.1, ..PLAIN }),
    ("unequal sizes", Market { persistence: 0.3, sizes: 1.2, ..PLAIN }),
    ("regional swings", Market { persistence: 0.3, regions: 0.05, ..PLAIN }),
    ("five geos", Market { geos: 5, treated: 1, ..MIXED }),
    ("up to half treated", Market { geos: 30, treated: 15, ..MIXED }),
    ("short history", Market { before: 30, after: 10, ..MIXED }),
    ("weeks", Market { days: 7, before: 52, after: 6, ..MIXED }),
];

fn normal(random: &mut Random) -> f64 {
    random.sample(rand_distr::StandardNormal)
}

impl Market {
    fn draw(self, random: &mut Random) -> Series {
        let periods = self.before + self.after;
        let weekday = |period: usize| period * self.days % 7;
        let swings = |random: &mut Random, persistence: f64, deviation: f64| -> Vec<f64> {
            let mut value = normal(random);
            let next = |_| {
                value =
                    persistence * value + (1.0 - persistence * persistence).sqrt() * normal(random);
                deviation * value
            };
            (0..periods).map(next).collect()
        };
        let national = swings(random, 0.9, 0.08);
        let [north, west] = [(); 2].map(|()| swings(random, 0.95, self.regions));
        let geo = |_| {
            let [size, trend, a, b] =
                [self.sizes, self.trends / 100.0, 1.0, 1.0].map(|own| own * normal(random));
            let own = swings(random, self.persistence, 0.05);
            let log = |day: usize| {
                size + trend * day as f64
                    + national[day]
                    + a * north[day]
                    + b * west[day]
                    + own[day]
            };
            (0..periods)
                .map(|day| (850.0 + 50.0 * weekday(day) as f64) * log(day).exp())
                .collect()
        };
        Series {
            geos: (0..self.geos).map(geo).collect(),
            weekdays: (0..periods)
                .filter(|_| self.days == 1)
                .map(weekday)
                .collect(),
        }
    }
}

/// A test in which nothing was changed. Its figures are shares of what the treated geos sold.
struct Placebo {
    errors: Vec<f64>,
    chosen: usize,
    margin: f64,
    detectable: f64,
}

impl Placebo {
    fn read(series: &Series, treated: Vec<usize>, market: Market) -> Self {
        let Market { before, after, .. } = market;
        let splits = [Split::among(treated, 0..series.geos.len())];
        let chosen = best(&expected_errors(series, &splits, before, after).unwrap()[0]);
        let window = Window::new(series, before, after);
        let fits = window.fit_all(&splits[0]);
        let placebos = Placebos::run(&window, &splits[0], PLACEBOS).unwrap();
        let uncertainty = placebos.uncertainty(chosen, &splits[0], &fits[chosen]);
        let level = mean(window.mean_of(&splits[0].treated).split_off(before));
        Self {
            errors: fits.iter().map(|fit| fit.effect / level).collect(),
            chosen,
            margin: uncertainty.margin() / level,
            detectable: uncertainty.detectable() / level,
        }
    }

    fn is_false_alarm(&self) -> f64 {
        f64::from(self.errors[self.chosen].abs() > self.margin)
    }

    /// A lift in the treated geos adds to every method's estimate, and changes nothing else.
    fn finds(&self, lift: f64) -> f64 {
        f64::from(self.errors[self.chosen] + lift > self.margin)
    }
}

fn count(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

fn assert_within(what: &str, value: f64, range: RangeInclusive<f64>) {
    assert!(range.contains(&value), "{what}: {value}");
}

#[test]
fn intervals_power_and_the_choice_hold_in_placebo_tests() {
    let summary = |name: &str, tests: &[Placebo]| {
        let error = |method: &dyn Fn(&Placebo) -> usize| {
            mean(tests.iter().map(|own| own.errors[method(own)].powi(2))).sqrt()
        };
        let least = (0..4)
            .map(|method| error(&|_| method))
            .fold(f64::INFINITY, f64::min);
        let figures = [
            mean(tests.iter().map(Placebo::is_false_alarm)),
            mean(tests.iter().map(|own| own.finds(own.detectable))),
            error(&|own| own.chosen) / least,
        ];
        println!("{name}: false alarms, power, and error over the best method's {figures:.3?}");
        figures
    };
    let (mut random, mut all) = (Random::seed_from_u64(1), Vec::new());
    for (name, market) in MARKETS {
        let test = |round: usize| {
            let treated = (0..market.treated.div_ceil(1 + round % 3)).collect();
            Placebo::read(&market.draw(&mut random), treated, market)
        };
        let tests: Vec<Placebo> = (0..count("GEO_TESTS", 56)).map(test).collect();
        summary(name, &tests);
        all.extend(tests);
    }
    let [false_alarms, power, error] = summary("all", &all);
    assert_within("false alarms", false_alarms, 0.07..=0.13);
    assert_within("power", power, 0.7..=0.9);
    assert_within("error", error, 0.0..=1.0);
}

/// The designs for the history, the smallest lift first.
fn design(series: &Series, market: Market) -> DataFrame {
    let Market {
        days,
        before,
        after,
        ..
    } = market;
    let cells = || (0..series.geos.len()).flat_map(|geo| (0..before).map(move |day| (geo, day)));
    let sales = DataFrame::new_infer_height(vec![
        frame::day_column("date", cells().map(|own| (own.1 * days) as i32)),
        frame::text_column("geo", cells().map(|own| format!("{:02}", own.0))),
        frame::float_column("kpi", cells().map(|(geo, day)| series.geos[geo][day])),
    ]);
    let history = History::default().arrange(sales.unwrap()).unwrap();
    let search: Search = marketkit_core::config::parse(
        serde_json::json!({ "lengths": [format!("{}d", after * days)] }),
    )
    .unwrap();
    Power::default()
        .measure(&history, search.find(&history).unwrap())
        .unwrap()
}

#[test]
fn the_best_of_many_designs_has_its_stated_power_on_fresh_data() {
    let summary = |name: &str, tests: &[(Placebo, f64)]| {
        let figures = [
            mean(tests.iter().map(|(own, lift)| own.finds(*lift))),
            mean(tests.iter().map(|own| own.0.is_false_alarm())),
            mean(tests.iter().map(|own| own.1)),
        ];
        println!("{name}: power, false alarms and lift {figures:.3?}");
        figures
    };
    let (mut random, mut all) = (Random::seed_from_u64(2), Vec::new());
    for (name, market) in MARKETS {
        let mut tests = Vec::new();
        for _ in 0..count("GEO_DESIGNS", 4) {
            let series = market.draw(&mut random);
            let designs = design(&series, market);
            let (geos, lifts) = (
                frame::texts(&designs, "geos").unwrap(),
                frame::floats(&designs, "detectable_lift").unwrap(),
            );
            for (geos, lift) in geos
                .into_iter()
                .flatten()
                .zip(lifts.into_iter().flatten())
                .take(3)
            {
                let treated = geos.split(',').map(|geo| geo.parse().unwrap()).collect();
                tests.push((Placebo::read(&series, treated, market), lift));
            }
        }
        summary(name, &tests);
        all.extend(tests);
    }
    assert_within("power", summary("all", &all)[0], 0.7..=0.9);
}
