//! Visits to a site in January and February 2023, with a planted number of users for each country
//! and month.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;

use crate::draws::{Random, midnight};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "visits",
    description: "a file of visits for each of January and February 2023, with planted users by country",
    size: Some(("users in the largest country", 60)),
    generate,
};

/// Largest first.
const COUNTRIES: [&str; 12] = [
    "US", "DE", "GB", "FR", "IN", "BR", "JP", "ES", "NL", "SE", "PL", "NZ",
];

fn generate(random: &mut Random, largest: u32) -> Simulated {
    let (mut files, mut truth) = (Vec::new(), String::from("month,country,users\n"));
    for (month, days) in [(1, 31), (2, 28)] {
        let (start, mut visits) = (midnight(2023, month, 1), Vec::new());
        for (country, rank) in COUNTRIES.iter().zip(0..) {
            // Half of February's users also came in January, so monthly counts cannot be added up.
            let users = largest * (12 - rank) / 12 + month;
            for user in (0..users).map(|user| user + (month - 1) * users / 2) {
                for _ in 0..random.gen_range(1..=4) {
                    visits.push((
                        start + TimeDelta::seconds(random.gen_range(0..days * 86_400)),
                        country,
                        user,
                    ));
                }
            }
            let _ = writeln!(truth, "{},{country},{users}", start.date());
        }
        visits.sort();
        let mut text = String::from("visit_id,visited_at,user_id,country\n");
        for (number, (time, country, user)) in visits.iter().enumerate() {
            let _ = writeln!(
                text,
                "V{month}-{number},{time},{}{user},{country}",
                country.to_lowercase()
            );
        }
        files.push((format!("2023-{month:02}.csv"), text));
    }
    Simulated {
        files,
        truth: Some(truth),
    }
}
