//! Order lines from four kinds of customer that clustering should tell apart.

use std::fmt::Write;
use std::ops::RangeInclusive;

use chrono::TimeDelta;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::draws::{Random, cents, midnight, normal};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "customer-kinds",
    description: "order lines with refunds and anonymous sales, from four planted kinds of customer",
    size: Some(("customers", 500)),
    generate,
};

struct Kind {
    name: &'static str,
    share: f64,
    purchases: RangeInclusive<usize>,
    /// Days before the last day.
    last_purchase: RangeInclusive<i64>,
    usual_line_cents: f64,
}

const KINDS: [Kind; 4] = [
    Kind {
        name: "regular",
        share: 0.2,
        purchases: 10..=18,
        last_purchase: 0..=25,
        usual_line_cents: 4_500.0,
    },
    Kind {
        name: "lapsed",
        share: 0.15,
        purchases: 5..=9,
        last_purchase: 400..=600,
        usual_line_cents: 4_000.0,
    },
    Kind {
        name: "new",
        share: 0.25,
        purchases: 1..=2,
        last_purchase: 3..=40,
        usual_line_cents: 2_500.0,
    },
    Kind {
        name: "one_off",
        share: 0.4,
        purchases: 1..=1,
        last_purchase: 120..=500,
        usual_line_cents: 2_000.0,
    },
];
const DAYS: i64 = 730;
const REFUNDED: f64 = 0.04;
const COUNTRIES: [&str; 5] = ["DE", "DE", "FR", "NL", "ES"];

struct Order {
    seconds: i64,
    customer: String,
    country: &'static str,
    lines: Vec<i64>,
}

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let mut truth = String::from("customer_id,kind,recency_days,frequency,monetary\n");
    // One anonymous sale on the last day fixes the as-of day that the truth counts from.
    let mut orders = vec![order(random, "", 0, 2_000.0)];
    for number in 1..=customers {
        let kind = KINDS
            .choose_weighted(random, |kind| kind.share)
            .unwrap_or(&KINDS[0]);
        let (id, first) = (format!("C{number:05}"), orders.len());
        let (recency, purchases) = (
            random.gen_range(kind.last_purchase.clone()),
            random.gen_range(kind.purchases.clone()),
        );
        for purchase in 0..purchases {
            let oldest = if kind.name == "new" {
                recency + 30
            } else {
                DAYS
            };
            let days_ago = if purchase == 0 {
                recency
            } else {
                random.gen_range(recency..=oldest)
            };
            let bought = order(random, &id, days_ago, kind.usual_line_cents);
            if days_ago >= 7 && bought.lines.len() > 1 && random.gen_bool(REFUNDED) {
                orders.push(Order {
                    lines: vec![-bought.lines[0]],
                    ..order(random, &id, days_ago - 7, 0.0)
                });
            }
            orders.push(bought);
        }
        let country = COUNTRIES.choose(random).unwrap_or(&"");
        orders[first..]
            .iter_mut()
            .for_each(|order| order.country = country);
        let spent: i64 = orders[first..].iter().flat_map(|order| &order.lines).sum();
        let _ = writeln!(
            truth,
            "{id},{},{recency},{purchases},{}",
            kind.name,
            cents(spent)
        );
    }
    for _ in 0..customers / 10 {
        let days_ago = random.gen_range(0..=DAYS);
        orders.push(order(random, "", days_ago, 2_000.0));
    }

    orders.sort_by_key(|order| order.seconds);
    let mut text = String::from("order_id,customer_id,ordered_at,amount,country\n");
    for (
        Order {
            seconds,
            customer,
            country,
            lines,
        },
        id,
    ) in orders.iter().zip(10_001..)
    {
        let at = midnight(2025, 12, 31) + TimeDelta::seconds(*seconds);
        for &line in lines {
            let _ = writeln!(text, "{id},{customer},{at},{},{country}", cents(line));
        }
    }
    Simulated::new([("orders.csv", text)], Some(truth))
}

fn order(random: &mut Random, customer: &str, days_ago: i64, usual_line_cents: f64) -> Order {
    let seconds = random.gen_range(8 * 3_600..22 * 3_600) - days_ago * 86_400;
    let count: usize = random.gen_range(1..=3);
    let lines = (0..count)
        .map(|_| (usual_line_cents * (0.35 * normal(random)).exp()).ceil() as i64)
        .collect();
    Order {
        seconds,
        customer: customer.into(),
        country: "",
        lines,
    }
}
