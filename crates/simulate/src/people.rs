//! Purchases by people in regions of very different sizes, with one customer who buys for a whole
//! company.

use std::fmt::Write;

use rand::Rng;

use crate::draws::{Random, normal};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "people",
    description: "purchases by region, with one very large buyer and a region of one person",
    size: Some(("people", 5_000)),
    generate,
};

const REGIONS: [&str; 6] = ["Capital", "Coast", "North", "South", "Hills", "Lakes"];

fn generate(random: &mut Random, people: u32) -> Simulated {
    let (mut text, mut totals) = (
        String::from("person_id,segment,value\n"),
        [(0, 0.0); REGIONS.len()],
    );
    for person in 1..=people {
        let region = (random.r#gen::<f64>().powi(2) * REGIONS.len() as f64) as usize;
        totals[region].0 += 1;
        for _ in 0..random.gen_range(1..=4) {
            let value = (3_000.0 * (0.4 * normal(random)).exp()).round() / 100.0;
            totals[region].1 += value;
            let _ = writeln!(text, "P{person:06},{},{value:.2}", REGIONS[region]);
        }
    }
    text += &"WHALE,Capital,9000.00\n".repeat(300);
    text += "HERMIT,Lighthouse,25.00\n";
    let truth: String = REGIONS
        .iter()
        .zip(totals)
        .map(|(name, (people, total))| format!("{name},{people},{total:.2}\n"))
        .collect();
    Simulated::new(
        [("records.csv", text)],
        Some(format!("segment,ordinary_people,ordinary_total\n{truth}")),
    )
}
