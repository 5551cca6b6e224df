//! One evening's page views: one a minute, and four a minute during a planted burst.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;

use crate::draws::{Random, midnight};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "pageviews",
    description: "a view a minute from 18:00 to midnight on 1 March 2025, and four a minute from 21:00 to 21:30",
    size: None,
    generate,
};

fn generate(random: &mut Random, _: u32) -> Simulated {
    let mut text = String::from("view_id,viewed_at,user_id\n");
    for minute in 18 * 60..24 * 60 {
        for view in 0..if (21 * 60..21 * 60 + 30).contains(&minute) {
            4
        } else {
            1
        } {
            let time = midnight(2025, 3, 1) + TimeDelta::seconds(minute * 60 + view * 15);
            let _ = writeln!(
                text,
                "P{minute}-{view},{time},u{}",
                random.gen_range(1..=150)
            );
        }
    }
    Simulated::new([("2025-03-01.csv", text)], None)
}
