//! A growing shop whose channels bring customers of different cost and loyalty.

use std::fmt::Write;

use chrono::{NaiveDateTime, TimeDelta};
use rand::Rng;
use rand_distr::Exp1;

use crate::draws::{Random, cents, normal, poisson};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "cohorts",
    description: "order lines with items, channels and costs, and the spend that won their customers",
    size: Some(("customers", 4_000)),
    generate,
};

const DAYS: u32 = 731;
const MARGIN: f64 = 0.45;
/// The share of the purchases that come back, two weeks later.
const REFUNDED: f64 = 0.03;
/// Means, for a customer who returns at all.
const DAYS_BETWEEN_PURCHASES: f64 = 45.0;
const DAYS_OF_LIFE: f64 = 400.0;
/// A first purchase has any of them equally often.
const ITEMS: [&str; 5] = ["Tea sampler", "Teapot", "Mug", "Candle", "Gift box"];
/// What starting with the first of them adds to the chance of returning.
const SAMPLER_GAIN: f64 = 0.25;

struct Channel {
    name: &'static str,
    /// Of the new customers.
    share: f64,
    /// The chance that its customer returns at all.
    loyalty: f64,
    cost_per_customer: f64,
}

const CHANNELS: [Channel; 4] = [
    Channel {
        name: "Paid Search",
        share: 0.3,
        loyalty: 0.4,
        cost_per_customer: 68.0,
    },
    Channel {
        name: "Paid Social",
        share: 0.3,
        loyalty: 0.25,
        cost_per_customer: 34.0,
    },
    Channel {
        name: "Display",
        share: 0.15,
        loyalty: 0.1,
        cost_per_customer: 95.0,
    },
    Channel {
        name: "Organic",
        share: 0.25,
        loyalty: 0.6,
        cost_per_customer: 0.0,
    },
];

struct Order {
    day: f64,
    customer: u32,
    item: &'static str,
    channel: &'static str,
    cents: i64,
}

fn moment(day: f64) -> NaiveDateTime {
    shop::opening() + TimeDelta::seconds((day * 86_400.0) as i64)
}

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let (mut orders, mut spend, mut customer) = (Vec::new(), String::new(), 0);
    for day in 0..DAYS {
        // Three times as many come at the end as at the start.
        let arrivals =
            f64::from(customers) / f64::from(DAYS) * (0.5 + f64::from(day) / f64::from(DAYS));
        for channel in &CHANNELS {
            let expected = arrivals * channel.share;
            if channel.cost_per_customer > 0.0 {
                let spent = expected * channel.cost_per_customer * (1.0 + 0.1 * normal(random));
                let (date, spent) = (moment(day.into()).date(), cents((100.0 * spent) as i64));
                let _ = writeln!(spend, "{date},{},{spent}", channel.name);
            }
            for _ in 0..poisson(random, expected) {
                customer += 1;
                let first = f64::from(day) + random.r#gen::<f64>();
                orders.extend(channel.orders(random, customer, first));
            }
        }
    }
    orders.retain(|order| order.day < DAYS.into());
    orders.sort_by(|a, b| a.day.total_cmp(&b.day));
    let mut lines = String::from("order_id,customer_id,ordered_at,item_id,channel,amount,cost\n");
    for (order, id) in orders.iter().zip(10_001..) {
        let _ = writeln!(
            lines,
            "{id},{},{},{},{},{},{}",
            shop::customer_id(order.customer),
            moment(order.day),
            order.item,
            order.channel,
            cents(order.cents),
            cents((order.cents as f64 * (1.0 - MARGIN)).round() as i64)
        );
    }
    let truth: String = CHANNELS.iter().map(Channel::truth).collect();
    Simulated::new(
        [
            ("orders.csv", lines),
            ("spend.csv", format!("date,channel,spend\n{spend}")),
        ],
        Some(format!(
            "channel,repeat_rate,cost_per_customer,first_year_margin\n{truth}"
        )),
    )
}

impl Channel {
    /// Of one customer, who first buys on `day`.
    fn orders(&self, random: &mut Random, customer: u32, mut day: f64) -> Vec<Order> {
        let (mut item, mut channel) = (random.gen_range(0..ITEMS.len()), self.name);
        let returns = random.gen_bool(self.loyalty + if item == 0 { SAMPLER_GAIN } else { 0.0 });
        let last = day + f64::from(returns) * DAYS_OF_LIFE * random.sample::<f64, _>(Exp1);
        let mut orders = Vec::new();
        while day <= last {
            let cents = shop::order_cents(random);
            let order = |day: f64, cents: i64| Order {
                day,
                customer,
                item: ITEMS[item],
                channel,
                cents,
            };
            orders.push(order(day, cents));
            orders.extend(random.gen_bool(REFUNDED).then(|| order(day + 14.0, -cents)));
            day += DAYS_BETWEEN_PURCHASES * random.sample::<f64, _>(Exp1);
            (item, channel) = (random.gen_range(0..ITEMS.len()), "Direct");
        }
        orders
    }

    /// The chance of a second purchase within 90 days, and the margin expected by the end of the
    /// twelfth calendar month.
    fn truth(&self) -> String {
        let returns = self.loyalty + SAMPLER_GAIN / ITEMS.len() as f64;
        let (buying, leaving) = (DAYS_BETWEEN_PURCHASES.recip(), DAYS_OF_LIFE.recip());
        let either = buying + leaving;
        let repeat_rate = returns * buying / either * (1.0 - (-90.0 * either).exp());
        let purchases = 1.0 + returns * buying / leaving * (1.0 - (-350.0 * leaving).exp());
        let margin = purchases * shop::ORDER_VALUE * MARGIN * (1.0 - REFUNDED);
        format!(
            "{},{repeat_rate:.4},{},{margin:.2}\n",
            self.name, self.cost_per_customer
        )
    }
}
