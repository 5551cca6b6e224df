//! Two years of a shop whose customers buy and stop as BG/NBD says, spend as Gamma-Gamma says, and each have a favourite category.

use std::fmt::Write;

use chrono::{NaiveDateTime, TimeDelta};
use rand::Rng;
use rand::seq::SliceRandom;
use rand_distr::{Beta, Exp1, Gamma};

use crate::{Random, Simulated, Simulator, midnight};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "shop",
    description: "orders, events, items and customers with consent, with planted lifetimes, tastes and opt-outs",
    size: Some(("customers", 1_000)),
    generate,
};

const DAYS: f64 = 730.0;
/// r, alpha in weeks, a and b; then p, q and v.
const BUYING: [f64; 4] = [1.2, 9.0, 1.0, 6.0];
const SPENDING: [f64; 3] = [6.0, 5.0, 40.0];
const CATEGORIES: [&str; 8] = ["Tea", "Coffee", "Baking", "Garden", "Paper", "Candles", "Toys", "Bath"];
const ITEMS_EACH: usize = 15;
const DAYS_BETWEEN_VISITS: f64 = 40.0;

#[derive(Default)]
struct Files {
    orders: String,
    events: String,
    customers: String,
    suppressions: String,
    truth: String,
    order_count: u32,
}

fn gamma(random: &mut Random, shape: f64, rate: f64) -> f64 {
    Gamma::new(shape, rate.recip()).map_or(0.0, |gamma| random.sample(gamma))
}

fn moment(day: f64) -> NaiveDateTime {
    midnight(2024, 1, 2) + TimeDelta::seconds((day * 86_400.0) as i64)
}

fn item(category: usize, number: usize) -> String {
    format!("{}-{number:02}", CATEGORIES[category].to_uppercase())
}

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let mut files = Files::default();
    (1..=customers).for_each(|number| files.add_customer(random, number));
    let mut items = String::new();
    for (category, number) in
        (0..CATEGORIES.len()).flat_map(|category| (0..ITEMS_EACH).map(move |number| (category, number)))
    {
        let name = CATEGORIES[category];
        let _ = writeln!(
            items,
            "{},{name} no. {number},{name},{}",
            item(category, number),
            if number == 3 { 0 } else { 20 }
        );
    }
    let regions: String =
        (0..20).map(|area| format!("AB{area} 1CD,{}\n", ["city", "town", "countryside"][area % 3])).collect();
    let file = |name: &str, header: &str, rows: &str| (format!("{name}.csv"), format!("{header}\n{rows}"));
    let events = "customer_id,occurred_at,event,item_id";
    Simulated {
        files: vec![
            file("orders", "order_id,customer_id,ordered_at,amount,discount", &files.orders),
            file("events", events, &files.events),
            file("interactions", events, &files.events),
            file("items", "item_id,name,category,stock", &items),
            file("customers", "customer_id,email,phone,country,zip,age,marketing_consent", &files.customers),
            file("enrichment", "zip,area", &regions),
            file("suppressions", "email", &files.suppressions),
        ],
        truth: Some(format!(
            "customer_id,is_alive,purchase_days_next_year,spend_next_year,category,may_contact\n{}",
            files.truth
        )),
    }
}

impl Files {
    fn add_customer(&mut self, random: &mut Random, number: u32) {
        let (id, taste, likes_discounts) =
            (format!("C{number:05}"), random.gen_range(0..CATEGORIES.len()), random.gen_bool(0.3));
        let days_between = 7.0 / gamma(random, BUYING[0], BUYING[1]);
        let stops = Beta::new(BUYING[2], BUYING[3]).map_or(0.0, |beta| random.sample(beta));
        let thrift = gamma(random, SPENDING[1], SPENDING[2]);
        let first = random.gen_range(0.0..DAYS - 1.0);
        let (mut day, mut stopped, mut later) = (first, f64::INFINITY, Vec::new());
        while day < DAYS + 365.0 && stopped.is_infinite() {
            let amount = gamma(random, SPENDING[0], thrift).max(0.01);
            if day < DAYS {
                self.order_count += 1;
                let discount =
                    if random.gen_bool(if likes_discounts { 0.8 } else { 0.05 }) { amount / 9.0 } else { 0.0 };
                let _ = writeln!(
                    self.orders,
                    "{},{id},{},{amount:.2},{discount:.2}",
                    10_000 + self.order_count,
                    moment(day)
                );
                self.visit(random, &id, day, taste, &["view_item", "view_item", "add_to_cart", "purchase"]);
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

        let consent = *["yes", "yes", "yes", "yes", "yes", "yes", "yes", "no", ""].choose(random).unwrap_or(&"");
        let is_suppressed = random.gen_bool(0.04);
        // Ofcom keeps these thousand numbers for fiction.
        let phone =
            if number < 1_000 && random.gen_bool(0.6) { format!("07700 900{number:03}") } else { String::new() };
        let (area, age) = (random.gen_range(0..20), random.gen_range(18..80));
        let _ = writeln!(self.customers, "{id},customer{number}@example.com,{phone},GB,AB{area} 1CD,{age},{consent}");
        if is_suppressed {
            let _ = writeln!(self.suppressions, "Customer{number}@Example.com");
        }
        let spend = later.iter().fold(0.0, |sum, purchase| sum + purchase.1);
        later.dedup_by_key(|purchase| purchase.0);
        let may_contact = consent == "yes" && !is_suppressed;
        let _ = writeln!(
            self.truth,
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
                let category = if random.gen_bool(0.8) { taste } else { random.gen_range(0..CATEGORIES.len()) };
                chosen = item(category, (random.r#gen::<f64>().powi(2) * ITEMS_EACH as f64) as usize);
            }
            let _ = writeln!(self.events, "{id},{},{event},{chosen}", moment(day) - TimeDelta::seconds(70 * before));
        }
    }
}
