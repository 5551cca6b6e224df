//! A daily price for the first quarter of 2025.

use std::fmt::Write;

use rand::Rng;

use crate::draws::{Random, cents, midnight};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "prices",
    description: "an opening and a closing price for each day of January to March 2025",
    size: None,
    generate,
};

fn generate(random: &mut Random, _: u32) -> Simulated {
    let (mut text, mut price) = (String::from("day,open,close\n"), 10_000);
    for day in midnight(2025, 1, 1).date().iter_days().take(31 + 28 + 31) {
        let open = price;
        price += random.gen_range(-100..=110);
        let _ = writeln!(text, "{day},{},{}", cents(open), cents(price));
    }
    Simulated::new([("2025-q1.csv", text)], None)
}
