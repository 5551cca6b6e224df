//! A test of the shop's coupon, which wins back lapsed customers, does nothing for those who buy
//! anyway, and puts off the few who already get many mails.

use std::fmt::Write;

use rand::Rng;

use crate::draws::{Random, cents};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "uplift",
    description: "a test of a coupon against a control group, and prospects to score, with each person's planted uplift",
    size: Some(("people", 12_000)),
    generate,
};

const COLUMNS: &str =
    "person_id,marketing_consent,days_since_order,past_orders,mails_a_month,device";

/// One person's first cells, their chance to buy without the coupon, and what the coupon adds.
fn person(random: &mut Random, id: &str) -> (String, f64, f64) {
    let (days, orders, mails) = (
        random.gen_range(1..=360),
        random.gen_range(1..=8),
        random.gen_range(1..=10),
    );
    let device = ["phone", "desktop", "tablet"][random.gen_range(0..3)];
    let consent = if random.gen_bool(0.95) { "yes" } else { "no" };
    let uplift = match () {
        () if mails > 8 => -0.06,
        () if days > 180 => 0.2,
        () => 0.0,
    };
    (
        format!("{id},{consent},{days},{orders},{mails},{device}"),
        0.05 + 0.02 * f64::from(orders) + if days <= 90 { 0.1 } else { 0.0 },
        uplift,
    )
}

fn generate(random: &mut Random, size: u32) -> Simulated {
    let mut people = format!("{COLUMNS},variant,opened,converted,revenue\n");
    let (mut prospects, mut truth) = (format!("{COLUMNS}\n"), String::from("person_id,uplift\n"));
    for number in 0..size + size / 4 {
        let id = format!("U{number:06}");
        let (cells, chance, uplift) = person(random, &id);
        let _ = writeln!(truth, "{id},{uplift}");
        if number >= size {
            let _ = writeln!(prospects, "{cells}");
            continue;
        }
        let is_treated = random.gen_bool(0.7);
        let buys = random.gen_bool(chance + if is_treated { uplift } else { 0.0 });
        let _ = writeln!(
            people,
            "{cells},{},{},{},{}",
            if is_treated { "Coupon" } else { "Control" },
            u8::from(is_treated && random.gen_bool(if buys { 0.8 } else { 0.3 })),
            u8::from(buys),
            cents(if buys { shop::order_cents(random) } else { 0 })
        );
    }
    Simulated::new(
        [("people.csv", people), ("prospects.csv", prospects)],
        Some(truth),
    )
}
