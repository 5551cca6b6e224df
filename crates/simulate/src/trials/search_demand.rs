//! A business whose search spend follows demand, so that history overrates it. Later it switches
//! search off in some regions.

use std::fmt::Write;

use chrono::{NaiveDate, TimeDelta};
use rand::Rng;

use crate::draws::{Random, midnight, normal};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "search-demand",
    description: "ad reports and sales by state where search spend follows demand, and later ones with search off in five states",
    size: None,
    generate,
};

const STATES: [&str; 16] = [
    "Arizona",
    "Colorado",
    "Florida",
    "Georgia",
    "Illinois",
    "Indiana",
    "Maryland",
    "Michigan",
    "Minnesota",
    "Missouri",
    "Ohio",
    "Oregon",
    "Tennessee",
    "Texas",
    "Virginia",
    "Washington",
];
const DARK: [&str; 5] = ["Colorado", "Georgia", "Michigan", "Oregon", "Virginia"];
/// The weeks of history, of the test, and after it.
const WEEKS: [usize; 3] = [104, 6, 1];
/// A week's sales without any advertising.
const BASELINE: f64 = 300_000.0;
/// Search spend moves with demand to this power.
const FOLLOWS: f64 = 2.5;

/// At its usual spend, a channel brings half of the most that it can.
struct Channel {
    name: &'static str,
    usual: f64,
    /// The range of its return at that spend.
    returns: (f64, f64),
    /// The share of its effect that is left a week later.
    decay: f64,
}

const CHANNELS: [Channel; 3] = [
    Channel {
        name: "Paid Search",
        usual: 30_000.0,
        returns: (0.5, 1.5),
        decay: 0.1,
    },
    Channel {
        name: "Paid Social",
        usual: 20_000.0,
        returns: (2.5, 4.0),
        decay: 0.3,
    },
    Channel {
        name: "Podcasts",
        usual: 10_000.0,
        returns: (1.5, 3.0),
        decay: 0.5,
    },
];

/// A series with a deviation of 1, of which `memory` is left a step later.
fn wander(random: &mut Random, value: &mut f64, memory: f64) -> f64 {
    *value = memory * *value + (1.0 - memory * memory).sqrt() * normal(random);
    *value
}

/// Search by state, social and podcasts for the whole country, and sales by state.
struct Exports([String; 4]);

impl Exports {
    fn new() -> Self {
        Self(
            [
                "Day,Campaign,Region (Matched location),Currency code,Cost,Impr.\n",
                "Day,Campaign name,Amount spent (USD),Impressions\n",
                "week,platform,currency,spend\n",
                "Day,Shipping region,Gross sales,Returns,Net sales\n",
            ]
            .map(String::from),
        )
    }

    fn files(self, folder: &str, year: u32) -> impl Iterator<Item = (String, String)> {
        let names = ["ads/google", "ads/meta", "ads/podcasts", "orders/sales"];
        names
            .map(|name| format!("{folder}/{name}-{year}.csv"))
            .into_iter()
            .zip(self.0)
    }
}

fn generate(random: &mut Random, _: u32) -> Simulated {
    let ceilings =
        CHANNELS.map(|own| 2.0 * own.usual * random.gen_range(own.returns.0..own.returns.1));
    let sizes = STATES.map(|_| (0.4 * normal(random)).exp());
    let shares = sizes.map(|size| size / sizes.iter().sum::<f64>());
    // The test starts on the first Monday of 2026.
    let first: NaiveDate = midnight(2024, 1, 8).date();
    let mut exports = [Exports::new(), Exports::new()];
    let (mut mood, mut budget, mut local) = (0.0, 0.0, [0.0; STATES.len()]);
    let mut carried = [CHANNELS.map(|own| own.usual); STATES.len()];
    for week in 0..WEEKS.iter().sum() {
        let [google, meta, podcasts, sales] = &mut exports[usize::from(week >= WEEKS[0])].0;
        let day = |day: usize| first + TimeDelta::days((7 * week + day) as i64);
        let season = 0.08 * (week as f64 / 52.18 * std::f64::consts::TAU).cos();
        let demand = (season + 0.05 * wander(random, &mut mood, 0.5)).exp();
        let search = CHANNELS[0].usual * demand.powf(FOLLOWS) * (0.08 * normal(random)).exp();
        let social = CHANNELS[1].usual * (0.4 * wander(random, &mut budget, 0.5)).exp();
        let podcast = CHANNELS[2].usual * random.gen_range(0.0..2.0);
        let _ = writeln!(podcasts, "{},Podcasts,USD,{podcast:.2}", day(0));
        for date in (0..7).map(day) {
            let _ = writeln!(
                meta,
                "{date},Prospecting,{:.2},{:.0}",
                social / 7.0,
                social * 15.0
            );
        }
        for (state, name) in STATES.iter().enumerate() {
            let own = (0.015 * wander(random, &mut local[state], 0.5)).exp();
            let is_dark = DARK.contains(name) && (WEEKS[0]..WEEKS[0] + WEEKS[1]).contains(&week);
            let search = if is_dark {
                0.0
            } else {
                search * own.powf(FOLLOWS)
            };
            let mut revenue = BASELINE * demand * own;
            for (index, spend) in [search, social, podcast].into_iter().enumerate() {
                let (channel, carried) = (&CHANNELS[index], &mut carried[state][index]);
                *carried = channel.decay * *carried + (1.0 - channel.decay) * spend;
                revenue += ceilings[index] * *carried / (*carried + channel.usual);
            }
            for date in (0..7).map(day) {
                let cost = search * shares[state] / 7.0;
                let _ = writeln!(
                    google,
                    "{date},Search,{name},USD,{cost:.2},{:.0}",
                    cost * 12.0
                );
                let net = (revenue * shares[state] / 7.0 * (1.0 + 0.04 * normal(random))).round();
                let returned = (net * random.gen_range(0.0..0.1)).round();
                let _ = writeln!(
                    sales,
                    "{date},{name},{},{},{net}",
                    net + returned,
                    0.0 - returned
                );
            }
        }
    }
    let mut truth = String::from("channel,roas,ceiling,half_saturation,decay\n");
    for (own, ceiling) in CHANNELS.iter().zip(ceilings) {
        let roas = ceiling / 2.0 / own.usual;
        let _ = writeln!(
            truth,
            "{},{roas:.4},{ceiling:.2},{},{}",
            own.name, own.usual, own.decay
        );
    }
    let [history, later] = exports;
    Simulated {
        files: history
            .files("history", 2025)
            .chain(later.files("later", 2026))
            .collect(),
        truth: Some(truth),
    }
}
