//! Twenty weeks of two platforms' exports, with planted diminishing returns, weekdays, changes of
//! budget, and spikes.

use std::fmt::Write;

use chrono::{Datelike, TimeDelta};
use rand::Rng;

use crate::ad_exports::{AdDay, AdExports};
use crate::draws::{Random, midnight, normal, poisson};
use crate::shop::Platform;
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "large-account",
    description: "a large advertiser's daily exports, with planted diminishing returns, and spikes and drops",
    size: Some(("campaigns", 8)),
    generate,
};

const DAYS: i64 = 140;
/// Each name with its daily spend and its cost per conversion at that spend.
const CAMPAIGNS: [(&str, f64, f64); 8] = [
    ("Brand search", 200.0, 10.0),
    ("Retargeting", 150.0, 14.0),
    ("Generic search", 700.0, 35.0),
    ("Lookalikes", 500.0, 30.0),
    ("Shopping", 400.0, 22.0),
    ("Broad video", 350.0, 110.0),
    ("Display", 250.0, 90.0),
    ("Local test", 30.0, 30.0),
];

fn generate(random: &mut Random, campaigns: u32) -> Simulated {
    let day = |number: i64| (midnight(2025, 1, 6) + TimeDelta::days(number)).date();
    let mut exports = AdExports::default();
    let mut truth = String::from("campaign,elasticity,conversions_at_100,odd_days\n");
    for index in 0..campaigns as usize {
        let (name, usual, cost) = CAMPAIGNS[index % CAMPAIGNS.len()];
        let name: String = if index < CAMPAIGNS.len() {
            name.into()
        } else {
            format!("{name} {}", index / CAMPAIGNS.len() + 1)
        };
        let (elasticity, noise, weekend) = (
            random.gen_range(0.35..0.85),
            random.gen_range(0.06..0.16),
            random.gen_range(0.55..1.2),
        );
        let (click_price, order_value) = (random.gen_range(0.4..1.6), random.gen_range(50.0..80.0));
        let (mut budget, mut quality, mut odd_days) = (usual, 1.0, Vec::new());
        let conversions_at =
            |spend: f64, quality: f64| quality * usual / cost * (spend / usual).powf(elasticity);
        for number in 0..DAYS {
            if number % 35 == 30 && random.gen_bool(0.6) {
                budget = usual * random.gen_range(0.7..1.4);
            }
            quality *= (0.012 * normal(random)).exp();
            let weekday = if day(number).weekday().number_from_monday() > 5 {
                weekend
            } else {
                1.0
            };
            let mut spend = budget * (noise * normal(random)).exp();
            if random.gen_bool(0.012) {
                spend *= if random.gen_bool(0.6) {
                    random.gen_range(2.0..4.0)
                } else {
                    random.gen_range(0.1..0.4)
                };
                odd_days.push(day(number).to_string());
            }
            let expected = weekday * conversions_at(spend, quality) * (0.08 * normal(random)).exp();
            let (spend, conversions) = (
                (100.0 * weekday * spend).round() / 100.0,
                poisson(random, expected),
            );
            let (clicks, impressions) = (
                poisson(random, spend / click_price),
                poisson(random, 70.0 * spend),
            );
            let revenue = (0..conversions).fold(0.0, |sum, _| {
                sum + order_value * (0.5 * normal(random) - 0.125).exp()
            });
            let (day, platform) = (day(number), [Platform::Google, Platform::Meta][index % 2]);
            let campaign = &name;
            exports.add(AdDay {
                day,
                platform,
                channel: "",
                campaign,
                spend,
                impressions,
                clicks,
                conversions,
                revenue,
            });
        }
        let _ = writeln!(
            truth,
            "{name},{elasticity:.4},{:.4},{}",
            conversions_at(100.0, quality),
            odd_days.join(" ")
        );
    }
    Simulated {
        files: exports.files(day(0), day(DAYS - 1)),
        truth: Some(truth),
    }
}
