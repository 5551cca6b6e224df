//! Seeded tests with planted effects. The long ones are ignored, and print the book's figures.

use marketkit_core::prelude::*;
use marketkit_numeric::statistics::{dot, mean};
use rand::{Rng, SeedableRng};
use rand_distr::{LogNormal, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use super::{Qini, Scored, Targeting, TestGroups, Uplift};

/// From ten features, of which the first three are 1 or -1, and the chance without the treatment.
type Effect = fn(&[f64], f64) -> f64;

const SAME: Effect = |_, _| 0.05;
const STEP: Effect = |x, _| 0.15 * f64::from(x[4] > 0.3) - 0.05 * f64::from(x[1] > 0.0);
const SHAPES: [(&str, Effect); 5] = [
    ("step", STEP),
    ("linear", |x, _| 0.04 + 0.02 * x[2..7].iter().sum::<f64>()),
    ("in proportion", |_, chance| 0.6 * chance),
    ("both of two", |x, _| {
        0.18 * f64::from(x[1] > 0.0 && x[4] > 0.0)
    }),
    ("one of two", |x, _| 0.03 + 0.06 * x[1] * x[2]),
];

#[derive(Clone, Copy, Debug)]
struct Trial {
    people: usize,
    treated_share: f64,
    is_amount: bool,
}

const EVEN: Trial = Trial {
    people: 1_000,
    treated_share: 0.5,
    is_amount: false,
};
const SKEWED: Trial = Trial {
    people: 2_000,
    treated_share: 0.85,
    is_amount: true,
};

impl Trial {
    fn of(self, people: usize) -> Self {
        Self { people, ..self }
    }

    /// The scores, and each person's true gain in the order of their ids.
    fn run(self, effect: Effect, seed: u64) -> (Scored, Vec<f64>) {
        let random = &mut Random::seed_from_u64(seed);
        let (mut features, mut rows) = (Vec::new(), Vec::new());
        for _ in 0..self.people {
            let mut x: [f64; 10] = std::array::from_fn(|_| random.sample(StandardNormal));
            x[..3].iter_mut().for_each(|own| *own = own.signum());
            let chance = 0.1 + 0.5 / (1.0 + (1.8 - 0.9 * x[3] - 0.4 * x[0]).exp());
            let (gain, is_treated) = (effect(&x, chance), random.gen_bool(self.treated_share));
            let buys = random.gen_range(0.0..1.0) < chance + gain * f64::from(is_treated);
            // Its mean is 1.
            let size = if self.is_amount {
                random.sample(LogNormal::new(-0.32, 0.8).unwrap())
            } else {
                1.0
            };
            rows.push((is_treated, f64::from(buys) * size, gain));
            features.push(x);
        }
        let mut columns = vec![
            frame::text_column("person_id", (0..self.people).map(|id| format!("{id:07}"))),
            frame::text_column(
                "variant",
                rows.iter()
                    .map(|own| if own.0 { "offer" } else { "control" }),
            ),
            frame::float_column("y", rows.iter().map(|own| own.1)),
            frame::text_column(
                "x1",
                features
                    .iter()
                    .map(|x| if x[1] > 0.0 { "north" } else { "south" }),
            ),
        ];
        let number =
            |own: usize| frame::float_column(&format!("x{own}"), features.iter().map(|x| x[own]));
        columns.extend((0..10).filter(|&own| own != 1).map(number));
        let compared = TestGroups::new("y")
            .compare(DataFrame::new_infer_height(columns).unwrap())
            .unwrap();
        (
            Uplift::default().score(compared.people).unwrap(),
            rows.iter().map(|own| own.2).collect(),
        )
    }
}

fn numbers(rows: &DataFrame, name: &str) -> Vec<f64> {
    frame::floats(rows, name)
        .unwrap()
        .into_iter()
        .flatten()
        .collect()
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [a, b] = [a, b].map(|own| {
        let centre = mean(own.iter().copied());
        Vec::from_iter(own.iter().map(|value| value - centre))
    });
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt().max(1e-12)
}

fn false_rankings(trial: Trial, tests: u64) -> usize {
    (0..tests)
        .filter(|&seed| trial.run(SAME, seed).0.is_ranked)
        .count()
}

#[test]
fn scores_follow_planted_effects_of_every_shape() {
    // With 12,000 people, the weakest shape, in proportion, is not always ranked.
    for (shape, effect) in SHAPES {
        let (scored, truth) = EVEN.of(30_000).run(effect, 1);
        let found = correlation(&numbers(&scored.scores, "uplift"), &truth);
        assert!(found > 0.7, "{shape}: {found}");
    }
}

#[test]
fn an_effect_that_is_the_same_for_all_is_seldom_ranked() {
    assert!(false_rankings(EVEN.of(500), 60) <= 3);
}

#[test]
fn the_qini_of_six_people_is_as_worked_by_hand() {
    let people = df!(
        "person_id" => ["a", "b", "c", "d", "e", "f"],
        "is_treated" => [true, false, true, false, true, false],
        "outcome" => [1.0, 0.0, 1.0, 1.0, 0.0, 0.0],
        "baseline" => [0.0; 6],
        "score" => [6.0, 5.0, 4.0, 3.0, 2.0, 1.0],
    )
    .unwrap();
    let metrics = Qini::default().measure(people).unwrap().1;
    // The curve is 1, 1, 2, 1, 0.5, 1, and the diagonal adds up to 3.5.
    assert_eq!(frame::texts(&metrics, "name").unwrap()[0], Some("qini"));
    assert!((numbers(&metrics, "value")[0] - 3.0 / 6.0).abs() < 1e-12);
}

#[test]
#[ignore = "a study, which takes minutes"]
fn study_of_error_rates() {
    for trial in [
        EVEN.of(300),
        EVEN,
        SKEWED,
        EVEN.of(10_000),
        SKEWED.of(10_000),
    ] {
        let count = false_rankings(trial, 400);
        println!("{trial:?}: {count} of 400 ranked without a difference");
        assert!(count <= 20);
    }
    for trial in [EVEN.of(15_000), SKEWED.of(15_000)] {
        for (shape, effect) in SHAPES {
            let (mut found, mut covered) = (Vec::new(), Vec::new());
            for seed in 0..40 {
                let (scored, truth) = trial.run(effect, seed);
                if scored.is_ranked {
                    let scores = numbers(&scored.scores, "uplift");
                    let policies = Targeting::default()
                        .value(1.0)
                        .cost(0.05)
                        .compare(&scored.held_out)
                        .unwrap();
                    let earned = scores
                        .iter()
                        .zip(&truth)
                        .filter(|own| *own.0 > 0.05)
                        .map(|own| own.1 - 0.05);
                    let [lower, upper] =
                        ["gain_lower", "gain_upper"].map(|name| numbers(&policies, name)[2]);
                    covered.push(f64::from((lower..=upper).contains(&earned.sum())));
                    found.push(correlation(&scores, &truth));
                }
            }
            println!(
                "{trial:?}, {shape}: {} of 40 ranked, correlation {:.2}, gain covered {:.2}",
                found.len(),
                mean(found.clone()),
                mean(covered)
            );
        }
    }
}
