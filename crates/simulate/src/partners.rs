//! Two companies that share some customers, and spell their addresses and phones differently.

use std::fmt::Write;

use rand::Rng;

use crate::draws::{Random, normal};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "partners",
    description: "the customers of a brand and a publisher, with a planted overlap, and a table of districts",
    size: Some(("people on each side", 4_000)),
    generate,
};

/// Each with what its readers usually spend with the brand.
const INTERESTS: [(&str, f64); 4] = [
    ("Travel", 160.0),
    ("Food", 80.0),
    ("Sport", 70.0),
    ("News", 60.0),
];
/// Ofcom keeps this many mobile numbers for fiction.
const PHONES: u32 = 1_000;

fn generate(random: &mut Random, people: u32) -> Simulated {
    let (mut brand, mut publisher) = (
        String::from("email,phone,tier,district,spend\n"),
        String::from("E-Mail,Mobile,interest\n"),
    );
    let (shared, mut counts) = (people * 2 / 5, [0; INTERESTS.len()]);
    for number in 0..2 * people - shared {
        let interest = random.gen_range(0..INTERESTS.len());
        let phone = |start: &str| {
            if number < PHONES {
                format!("{start}7700 900{number:03}")
            } else {
                String::new()
            }
        };
        if number < people {
            let spend = INTERESTS[interest].1 * (0.3 * normal(random)).exp();
            let (tier, district) = (
                if random.gen_bool(0.3) {
                    "Member"
                } else {
                    "Guest"
                },
                random.gen_range(0..12),
            );
            let _ = writeln!(
                brand,
                "reader{number}@example.com,{},{tier},D{district},{spend:.2}",
                phone("0")
            );
        }
        if number < shared || number >= people {
            // Some are known to the publisher under another address, and match by their phone
            // alone.
            let address = if number < PHONES && number % 4 == 0 {
                format!("other{number}@example.org")
            } else {
                format!(" Reader{number}@Example.COM")
            };
            let _ = writeln!(
                publisher,
                "{address},{},{}",
                phone("+44 "),
                INTERESTS[interest].0
            );
        }
        counts[interest] += u32::from(number < shared);
    }
    let districts: String = (0..12)
        .map(|district| {
            format!(
                "D{district},{}\n",
                ["City", "Town", "Countryside"][district % 3]
            )
        })
        .collect();
    let truth: String = INTERESTS
        .iter()
        .zip(counts)
        .map(|((name, _), count)| format!("{name},{count}\n"))
        .collect();
    let files = [
        ("brand.csv", brand),
        ("publisher.csv", publisher),
        ("districts.csv", format!("district,area\n{districts}")),
    ];
    Simulated::new(files, Some(format!("interest,people\n{truth}")))
}
