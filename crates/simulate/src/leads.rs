//! A year of the shop's trade leads, with a planted chance of converting, their activities and
//! companies, and some entered twice.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;

use crate::draws::{Random, midnight};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "leads",
    description: "leads, activities and companies, with planted chances of converting and duplicates",
    size: Some(("leads", 2_000)),
    generate,
};

/// Each with what it adds to the logit.
const SOURCES: [(&str, f64); 4] = [
    ("Referral", 1.2),
    ("Search", 0.3),
    ("Event", 0.0),
    ("Social", -0.8),
];
const TITLES: [(&str, f64); 4] = [
    ("Director", 0.8),
    ("Manager", 0.3),
    ("Student", -1.5),
    ("", 0.0),
];
/// Each with the share of the leads who do it.
const ACTIVITIES: [(&str, f64, f64); 4] = [
    ("email_open", 0.6, 0.0),
    ("page_view", 0.7, 0.1),
    ("pricing_view", 0.3, 0.9),
    ("demo_request", 0.12, 1.3),
];
const COMPANIES: usize = 300;
const DAYS: i64 = 365;
const DAYS_TO_CONVERT: i64 = 30;

fn generate(random: &mut Random, count: u32) -> Simulated {
    let (mut leads, mut activities) = (
        String::from("lead_id,created_at,email,job_title,source,converted\n"),
        String::from("lead_id,occurred_at,activity\n"),
    );
    let (mut companies, mut truth) = (
        String::from("domain,industry,employees\n"),
        String::from("lead_id,probability\n"),
    );
    let sizes: Vec<f64> = (0..COMPANIES).map(|_| random.gen_range(0.5..3.5)).collect();
    for (number, size) in sizes.iter().enumerate() {
        let _ = writeln!(
            companies,
            "firm{number}.example,{},{:.0}",
            ["Retail", "Software", "Health"][number % 3],
            10_f64.powf(*size)
        );
    }
    let at = |day: i64| (midnight(2025, 1, 1) + TimeDelta::days(day)).date();
    for number in 1..=count {
        let (day, company) = (random.gen_range(0..DAYS), random.gen_range(0..COMPANIES));
        let ((source, by_source), (title, by_title)) = (
            SOURCES[random.gen_range(0..4)],
            TITLES[random.gen_range(0..4)],
        );
        let mut logit = -2.6 + by_source + by_title + 0.5 * (sizes[company] - 2.0);
        for (activity, share, effect) in ACTIVITIES {
            let done = day + random.gen_range(0..7);
            if random.gen_bool(share) && done < DAYS {
                logit += effect;
                let _ = writeln!(activities, "L{number:05},{},{activity}", at(done));
            }
        }
        let probability = (1.0 + f64::exp(-logit)).recip();
        let converted = day + random.gen_range(8..DAYS_TO_CONVERT);
        let has_converted = random.gen_bool(probability) && converted < DAYS;
        // What follows a sale would give it away to a model that looked.
        if has_converted {
            let _ = writeln!(
                activities,
                "L{number:05},{},onboarding_meeting",
                at(converted)
            );
        }
        let _ = writeln!(
            leads,
            "L{number:05},{},lead{number}@firm{company}.example,{title},{source},{has_converted}",
            at(day)
        );
        if random.gen_bool(0.03) && day + 3 < DAYS {
            let _ = writeln!(
                leads,
                "D{number:05},{},Lead{number}@Firm{company}.example,,,false",
                at(day + 3)
            );
        }
        let _ = writeln!(truth, "L{number:05},{probability:.4}");
    }
    let files = [
        ("leads.csv", leads),
        ("activities.csv", activities),
        ("companies.csv", companies),
    ];
    Simulated::new(files, Some(truth))
}
