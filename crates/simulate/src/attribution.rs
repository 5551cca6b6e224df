//! Half a year of journeys in which each channel has a planted chance of causing a sale, and one has none.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::{Random, Simulated, Simulator, cents, midnight};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "attribution",
    description: "touches, conversions, refunds, leads, segments and spend, where display ads cause nothing",
    size: Some(("customers", 6_000)),
    generate,
};

struct Channel {
    name: &'static str,
    /// Source, medium and kind.
    tags: &'static str,
    campaigns: &'static [&'static str],
    /// How often it is a journey's first touch, and a later one.
    shares: [f64; 2],
    /// The chance that it causes a sale in a journey that has it.
    effect: f64,
    cents_a_touch: i64,
}

const CHANNELS: [Channel; 6] = [
    Channel {
        name: "Paid Search",
        tags: "google,cpc,click",
        campaigns: &["brand", "generic"],
        shares: [0.15, 0.22],
        effect: 0.2,
        cents_a_touch: 150,
    },
    Channel {
        name: "Paid Social",
        tags: "facebook,paid_social,click",
        campaigns: &["spring", "lookalike"],
        shares: [0.3, 0.12],
        effect: 0.07,
        cents_a_touch: 250,
    },
    Channel {
        name: "Display",
        tags: "adnetwork,display,view",
        campaigns: &["reach"],
        shares: [0.3, 0.22],
        effect: 0.0,
        cents_a_touch: 350,
    },
    Channel {
        name: "Organic Search",
        tags: "google,organic,click",
        campaigns: &[""],
        shares: [0.2, 0.12],
        effect: 0.1,
        cents_a_touch: 0,
    },
    Channel {
        name: "Email",
        tags: "newsletter,email,click",
        campaigns: &["welcome", "weekly"],
        shares: [0.0, 0.17],
        effect: 0.14,
        cents_a_touch: 0,
    },
    Channel {
        name: "Direct",
        tags: "(direct),(none),click",
        campaigns: &[""],
        shares: [0.05, 0.15],
        effect: 0.04,
        cents_a_touch: 0,
    },
];
const DAY: i64 = 86_400;
const WEEKS: i64 = 26;
const REFUNDED: f64 = 0.03;
const UNTOUCHED: f64 = 0.015;

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let time = |seconds: i64| midnight(2025, 1, 6) + TimeDelta::seconds(seconds);
    let mut touches = String::from("customer_id,touched_at,source,medium,kind,campaign\n");
    let mut conversions = String::from("conversion_id,customer_id,converted_at,value\n");
    let (mut milestones, mut segments) =
        (String::from("customer_id,reached_at\n"), String::from("customer_id,segment\n"));
    let (mut spend, mut caused, mut untouched) = ([[0; CHANNELS.len()]; WEEKS as usize], [0.0; CHANNELS.len()], 0);
    for number in 1..=customers {
        let (id, is_business) = (format!("C{number:05}"), random.gen_bool(0.25));
        let _ = writeln!(segments, "{id},{}", if is_business { "Business" } else { "Consumer" });
        let length =
            if random.gen_bool(UNTOUCHED) { 0 } else { *[1, 1, 2, 2, 2, 3, 3, 4, 5, 6].choose(random).unwrap_or(&1) };
        let (mut at, mut seen) = (random.gen_range(0..WEEKS * 7 * DAY), Vec::new());
        for position in 0..length {
            let channel = *[0, 1, 2, 3, 4, 5]
                .choose_weighted(random, |&channel: &usize| CHANNELS[channel].shares[position.min(1)])
                .unwrap_or(&0);
            let Some(week) = spend.get_mut((at / DAY / 7) as usize) else { break };
            week[channel] += CHANNELS[channel].cents_a_touch;
            let _ = writeln!(
                touches,
                "{id},{},{},{}",
                time(at),
                CHANNELS[channel].tags,
                CHANNELS[channel].campaigns.choose(random).unwrap_or(&"")
            );
            if position == 1 && is_business {
                let _ = writeln!(milestones, "{id},{}", time(at + 60));
            }
            seen.extend((!seen.contains(&channel)).then_some(channel));
            at += random.gen_range(600..3 * DAY);
        }
        seen.retain(|&channel| random.gen_bool(CHANNELS[channel].effect));
        if (length > 0 && seen.is_empty()) || at >= WEEKS * 7 * DAY {
            continue;
        }
        let value = random.gen_range(3_000..12_000) * if is_business { 2 } else { 1 };
        let _ = writeln!(conversions, "O{number:05},{id},{},{}", time(at), cents(value));
        if random.gen_bool(REFUNDED) && at + 9 * DAY < WEEKS * 7 * DAY {
            let _ = writeln!(conversions, "O{number:05},{id},{},{}", time(at + 9 * DAY), cents(-value));
            continue;
        }
        untouched += u32::from(length == 0);
        seen.iter().for_each(|&channel| caused[channel] += 1.0 / seen.len() as f64);
    }

    let (mut costs, mut truth) =
        (String::from("spent_on,channel,spend\n"), format!("channel,caused\n(unattributed),{untouched}\n"));
    for (index, channel) in CHANNELS.iter().enumerate() {
        let _ = writeln!(truth, "{},{:.4}", channel.name, caused[index]);
        for (week, amounts) in (0..).zip(&spend).filter(|_| channel.cents_a_touch > 0) {
            let _ = writeln!(costs, "{},{},{}", time(week * 7 * DAY).date(), channel.name, cents(amounts[index]));
        }
    }
    let files = [
        ("touches", touches),
        ("conversions", conversions),
        ("milestones", milestones),
        ("customers", segments),
        ("spend", costs),
    ];
    Simulated { files: files.map(|(name, text)| (format!("{name}.csv"), text)).into(), truth: Some(truth) }
}
