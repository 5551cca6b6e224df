//! The shop's customers, who buy and stop as BG/NBD says, spend as Gamma-Gamma says, and each have
//! a favourite category.

use std::fmt::Write;

use chrono::{NaiveDateTime, TimeDelta};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_distr::{Beta, Exp1, Gamma};

use crate::draws::{Random, cents};
use crate::shop::{self, CATEGORIES};
use crate::{Simulated, Simulator};

pub(crate) const SHOP: Simulator = Simulator {
    name: "shop",
    description: "the shop's orders, events, items and customers with consent, with planted lifetimes, tastes and opt-outs",
    size: Some(shop::SIZE),
    generate: everything,
};

pub(crate) const ORDERS: Simulator = Simulator {
    name: "orders",
    description: "the shop's order lines, with refunds and anonymous sales",
    size: Some(shop::SIZE),
    generate: orders,
};

const DAYS: f64 = 730.0;
/// r, alpha in weeks, a and b; then p, q and v.
const BUYING: [f64; 4] = [1.2, 9.0, 1.0, 6.0];
/// An order's mean is p v / (q − 1).
const SPENDING: [f64; 3] = [6.0, 5.0, shop::ORDER_VALUE * 4.0 / 6.0];
const ITEMS_EACH: usize = 15;
const DAYS_BETWEEN_VISITS: f64 = 40.0;

/// The share of the orders that have two lines, and of those whose second line comes back.
const SPLIT: f64 = 0.2;
const REFUNDED: f64 = 0.1;
const AREAS: usize = 20;

struct Order {
    day: f64,
    /// Empty for an anonymous sale.
    customer: String,
    country: &'static str,
    /// In cents.
    lines: Vec<i64>,
    has_discount: bool,
}

struct Files {
    /// For how orders are written down, so that a change to that leaves what people do as it is.
    paperwork: Random,
    orders: Vec<Order>,
    events: String,
    customers: String,
    suppressions: String,
    lifetimes: String,
    measures: String,
}

fn gamma(random: &mut Random, shape: f64, rate: f64) -> f64 {
    Gamma::new(shape, rate.recip()).map_or(0.0, |gamma| random.sample(gamma))
}

fn moment(day: f64) -> NaiveDateTime {
    shop::opening() + TimeDelta::days(1) + TimeDelta::seconds((day * 86_400.0) as i64)
}

fn item(category: usize, number: usize) -> String {
    format!("{}-{number:02}", CATEGORIES[category].to_uppercase())
}

fn zip(country: &str, area: usize) -> String {
    if country == "GB" {
        format!("AB{area} 1CD")
    } else {
        format!("{}", 21_000 + 100 * area)
    }
}

fn orders(random: &mut Random, customers: u32) -> Simulated {
    let files = Files::draw(random, customers);
    let rows = files.order_lines(|order, _| order.country.into());
    Simulated {
        files: vec![(
            "orders.csv".into(),
            format!("order_id,customer_id,ordered_at,amount,country\n{rows}"),
        )],
        truth: Some(format!(
            "customer_id,is_alive,recency_days,frequency,monetary\n{}",
            files.measures
        )),
    }
}

fn everything(random: &mut Random, customers: u32) -> Simulated {
    let files = Files::draw(random, customers);
    let orders =
        files.order_lines(|order, line| cents(if order.has_discount { line / 9 } else { 0 }));
    let mut items = String::new();
    for (category, name) in CATEGORIES.iter().enumerate() {
        for number in 0..ITEMS_EACH {
            let stock = if number == 3 { 0 } else { 20 };
            let _ = writeln!(
                items,
                "{},{name} no. {number},{name},{stock}",
                item(category, number)
            );
        }
    }
    let region = |country: &str, area: usize| {
        format!(
            "{},{}\n",
            zip(country, area),
            ["city", "town", "countryside"][area % 3]
        )
    };
    let regions: String = (0..AREAS)
        .map(|area| region("GB", area) + &region("DE", area))
        .collect();
    let file =
        |name: &str, header: &str, rows: &str| (format!("{name}.csv"), format!("{header}\n{rows}"));
    let events = "customer_id,occurred_at,event,item_id";
    Simulated {
        files: vec![
            file(
                "orders",
                "order_id,customer_id,ordered_at,amount,discount",
                &orders,
            ),
            file("events", events, &files.events),
            file("interactions", events, &files.events),
            file("items", "item_id,name,category,stock", &items),
            file(
                "customers",
                "customer_id,email,phone,country,zip,age,marketing_consent",
                &files.customers,
            ),
            file("enrichment", "zip,area", &regions),
            file("suppressions", "email", &files.suppressions),
        ],
        truth: Some(format!(
            "customer_id,is_alive,purchase_days_next_year,spend_next_year,category,may_contact\n{}",
            files.lifetimes
        )),
    }
}

impl Files {
    fn draw(random: &mut Random, customers: u32) -> Self {
        let (orders, events, suppressions, lifetimes, measures) = Default::default();
        let paperwork = Random::seed_from_u64(random.clone().r#gen());
        let mut files = Self {
            paperwork,
            orders,
            events,
            customers: String::new(),
            suppressions,
            lifetimes,
            measures,
        };
        (1..=customers).for_each(|number| files.add_customer(random, number));
        // The first anonymous sale is on the last day, which fixes the day that recency counts
        // from.
        for number in 0..=customers / 20 {
            let day = if number == 0 {
                DAYS - 0.5
            } else {
                random.gen_range(0.0..DAYS)
            };
            let lines = vec![shop::order_cents(random)];
            files.orders.push(Order {
                day,
                customer: String::new(),
                country: "",
                lines,
                has_discount: false,
            });
        }
        files.orders.sort_by(|a, b| a.day.total_cmp(&b.day));
        files
    }

    fn order_lines(&self, last_column: impl Fn(&Order, i64) -> String) -> String {
        let mut text = String::new();
        for (order, id) in self.orders.iter().zip(10_001..) {
            for &line in &order.lines {
                let (at, last) = (moment(order.day), last_column(order, line));
                let _ = writeln!(text, "{id},{},{at},{},{last}", order.customer, cents(line));
            }
        }
        text
    }

    fn add_order(&mut self, id: &str, day: f64, amount: f64, has_discount: bool) {
        let total = (100.0 * amount).round() as i64;
        let order = |day: f64, lines: Vec<i64>| Order {
            day,
            customer: id.into(),
            country: "",
            lines,
            has_discount,
        };
        if total < 100 || !self.paperwork.gen_bool(SPLIT) {
            return self.orders.push(order(day, vec![total]));
        }
        let part = self.paperwork.gen_range(total / 10..total / 2);
        self.orders.push(order(day, vec![total - part, part]));
        if day + 7.0 < DAYS && self.paperwork.gen_bool(REFUNDED) {
            self.orders.push(Order {
                has_discount: false,
                ..order(day + 7.0, vec![-part])
            });
        }
    }

    fn add_customer(&mut self, random: &mut Random, number: u32) {
        let (id, taste, likes_discounts) = (
            shop::customer_id(number),
            random.gen_range(0..CATEGORIES.len()),
            random.gen_bool(0.3),
        );
        let days_between = 7.0 / gamma(random, BUYING[0], BUYING[1]);
        let stops = Beta::new(BUYING[2], BUYING[3]).map_or(0.0, |beta| random.sample(beta));
        let thrift = gamma(random, SPENDING[1], SPENDING[2]);
        let first = random.gen_range(0.0..DAYS - 1.0);
        let (mut day, mut stopped, mut later) = (first, f64::INFINITY, Vec::new());
        let (earlier_orders, mut purchases, mut last) = (self.orders.len(), 0, first);
        while day < DAYS + 365.0 && stopped.is_infinite() {
            let amount = gamma(random, SPENDING[0], thrift).max(0.01);
            if day < DAYS {
                self.add_order(
                    &id,
                    day,
                    amount,
                    random.gen_bool(if likes_discounts { 0.8 } else { 0.05 }),
                );
                (purchases, last) = (purchases + 1, day);
                self.visit(
                    random,
                    &id,
                    day,
                    taste,
                    &["view_item", "view_item", "add_to_cart", "purchase"],
                );
            } else {
                later.push((day as u32, amount));
            }
            if day > first && random.gen_bool(stops) {
                stopped = day;
            }
            day += days_between * random.sample::<f64, _>(Exp1);
        }
        let mut day = first;
        while {
            day += DAYS_BETWEEN_VISITS * random.sample::<f64, _>(Exp1);
            day < stopped.min(DAYS)
        } {
            let events = ["view_item", "view_item", "view_item", "add_to_cart"];
            let count = random.gen_range(1..=events.len());
            self.visit(random, &id, day, taste, &events[..count]);
        }

        let consent = *["yes", "yes", "yes", "yes", "yes", "yes", "yes", "no", ""]
            .choose(random)
            .unwrap_or(&"");
        let is_suppressed = random.gen_bool(0.04);
        // Ofcom keeps these thousand numbers for fiction.
        let phone = if number < 1_000 && random.gen_bool(0.6) {
            format!("07700 900{number:03}")
        } else {
            String::new()
        };
        let (area, age) = (
            random.gen_range(0..AREAS as i32) as usize,
            random.gen_range(18..80),
        );
        let country = if phone.is_empty() {
            ["DE", "FR"][self.paperwork.gen_range(0..2)]
        } else {
            "GB"
        };
        let zip = zip(country, area);
        let _ = writeln!(
            self.customers,
            "{id},customer{number}@example.com,{phone},{country},{zip},{age},{consent}"
        );
        let own = &mut self.orders[earlier_orders..];
        own.iter_mut().for_each(|order| order.country = country);
        let (recency, spent) = (
            DAYS - 1.0 - last.floor(),
            cents(own.iter().flat_map(|order| &order.lines).sum()),
        );
        let _ = writeln!(
            self.measures,
            "{id},{},{recency},{purchases},{spent}",
            stopped >= DAYS
        );
        if is_suppressed {
            let _ = writeln!(self.suppressions, "Customer{number}@Example.com");
        }
        let spend = later.iter().fold(0.0, |sum, purchase| sum + purchase.1);
        later.dedup_by_key(|purchase| purchase.0);
        let may_contact = consent == "yes" && !is_suppressed;
        let _ = writeln!(
            self.lifetimes,
            "{id},{},{},{spend:.2},{},{may_contact}",
            stopped >= DAYS,
            later.len(),
            CATEGORIES[taste]
        );
    }

    /// Its last event is at `day`. A cart and a purchase are of the item that was viewed last.
    fn visit(&mut self, random: &mut Random, id: &str, day: f64, taste: usize, events: &[&str]) {
        let mut chosen = String::new();
        for (event, before) in events.iter().zip((0..events.len() as i64).rev()) {
            if *event == "view_item" {
                let category = if random.gen_bool(0.8) {
                    taste
                } else {
                    random.gen_range(0..CATEGORIES.len())
                };
                chosen = item(
                    category,
                    (random.r#gen::<f64>().powi(2) * ITEMS_EACH as f64) as usize,
                );
            }
            let _ = writeln!(
                self.events,
                "{id},{},{event},{chosen}",
                moment(day) - TimeDelta::seconds(70 * before)
            );
        }
    }
}
