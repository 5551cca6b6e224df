//! The shop's messages by e-mail and SMS with planted rates, a newsletter's reports, and a test in
//! which one offer works and one does not.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;

use crate::draws::{Random, cents, midnight};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "campaigns",
    description: "a log of messages, newsletter reports, costs and a test with a holdout, with planted rates and lift",
    size: Some(("people", 3_000)),
    generate,
};

/// Each with its channel, first day, the shares who click and who then buy, and its cost for each
/// person in cents.
const CAMPAIGNS: [(&str, &str, i64, f64, f64, i64); 3] = [
    ("Welcome", "Email", 0, 0.20, 0.15, 5),
    ("Spring sale", "Email", 54, 0.10, 0.20, 20),
    ("Flash sale", "SMS", 95, 0.06, 0.05, 40),
];
/// Each with the shares who visit and who buy.
const VARIANTS: [(&str, f64, f64); 3] = [
    ("Discount", 0.30, 0.10),
    ("Reminder", 0.15, 0.04),
    ("Control", 0.15, 0.04),
];

fn generate(random: &mut Random, people: u32) -> Simulated {
    let start = midnight(2025, 1, 6);
    let mut messages = String::from("customer_id,occurred_at,channel,campaign,event,value\n");
    let (mut costs, mut truth) = (
        String::from("date,campaign,cost\n"),
        String::from("campaign,click_rate,conversion_rate\n"),
    );
    for (campaign, channel, first, clicking, buying, cost) in CAMPAIGNS {
        for person in 0..people {
            let mut at =
                start + TimeDelta::days(first + i64::from(person % 10)) + TimeDelta::hours(9);
            let (clicks, buys) = (random.gen_bool(clicking), random.gen_bool(buying));
            let opens = channel == "Email" && (clicks || random.gen_bool(0.25));
            // People come back to a message, so that totals and unique counts differ.
            for (event, happens) in [
                ("send", true),
                ("open", opens),
                ("click", clicks),
                ("click", clicks && person % 3 == 0),
                ("conversion", clicks && buys),
            ] {
                if happens {
                    let value = if event == "conversion" {
                        cents(shop::order_cents(random))
                    } else {
                        String::new()
                    };
                    let _ = writeln!(
                        messages,
                        "S{person:05},{at},{channel},{campaign},{event},{value}"
                    );
                    at += TimeDelta::minutes(random.gen_range(5..1_500));
                }
            }
        }
        let _ = writeln!(
            costs,
            "{},{campaign},{}",
            (start + TimeDelta::days(first)).date(),
            cents(cost * i64::from(people))
        );
        let _ = writeln!(truth, "{campaign},{clicking},{:.4}", clicking * buying);
    }

    let mut reports = String::from(
        "Title,Send Date,Total Recipients,Successful Deliveries,Unique Opens,Total Opens,Unique Clicks,Total Clicks,Unique Id,Total Orders,Total Revenue\n",
    );
    for month in 0..4 {
        let (sent, [opens, clicks, orders]) = (
            start + TimeDelta::days(8 + 30 * month) + TimeDelta::hours(10),
            [2_400..3_200, 200..320, 10..30].map(|range| random.gen_range(range)),
        );
        let (name, day) = (
            sent.format("%B newsletter"),
            sent.format("%b %d, %Y %I:%M %P"),
        );
        let _ = writeln!(
            reports,
            "{name},\"{day}\",8000,7900,{opens},{},{clicks},{},n{month},{orders},{}",
            opens * 3 / 2,
            clicks * 5 / 4,
            cents(orders * 6_150)
        );
    }

    let mut recipients = String::from("customer_id,campaign,variant,visited,converted,revenue\n");
    for person in 0..people * 2 {
        let ((variant, visiting, buying), luck) = (
            VARIANTS[random.gen_range(0..VARIANTS.len())],
            random.gen_range(0.0..1.0),
        );
        let revenue = if luck < buying {
            shop::order_cents(random)
        } else {
            0
        };
        let _ = writeln!(
            recipients,
            "W{person:05},Win-back,{variant},{},{},{}",
            u8::from(luck < visiting),
            u8::from(luck < buying),
            cents(revenue)
        );
    }
    VARIANTS.iter().for_each(|(variant, visiting, buying)| {
        _ = writeln!(truth, "Win-back: {variant},{visiting},{buying}")
    });
    let files = [
        ("messages.csv", messages),
        ("reports.csv", reports),
        ("recipients.csv", recipients),
        ("costs.csv", costs),
    ];
    Simulated::new(files, Some(truth))
}
