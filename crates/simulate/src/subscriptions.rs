//! Subscribers who upgrade, add an extra, leave and come back, on monthly and yearly plans.

use std::fmt::Write;

use chrono::{Months, NaiveDate, TimeDelta};
use rand::Rng;

use crate::draws::{Random, cents};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "subscriptions",
    description: "monthly and yearly subscriptions with changes of plan, and each month's true movements",
    size: Some(("customers", 1_500)),
    generate,
};

const MONTHS: usize = 24;
const LAST_DAY: i64 = 730;

struct Plan {
    name: &'static str,
    cents: i64,
    months: u32,
    /// The chance of leaving at a renewal.
    churn: f64,
    /// The plan that its customers change to, and the chance of that at a renewal.
    change: (usize, f64),
}

const PLANS: [Plan; 3] = [
    Plan {
        name: "Taster",
        cents: 1_900,
        months: 1,
        churn: 0.08,
        change: (1, 0.03),
    },
    Plan {
        name: "Family",
        cents: 4_900,
        months: 1,
        churn: 0.025,
        change: (0, 0.015),
    },
    Plan {
        name: "Office",
        cents: 100_000,
        months: 12,
        churn: 0.15,
        change: (1, 0.1),
    },
];
/// It runs beside a plan.
const EXTRA: Plan = Plan {
    name: "Biscuits",
    cents: 750,
    ..PLANS[0]
};

struct Subscription {
    plan: &'static Plan,
    start: NaiveDate,
    end: NaiveDate,
}

fn date(day: i64) -> NaiveDate {
    shop::opening().date() + TimeDelta::days(day)
}

fn month(number: usize) -> NaiveDate {
    date(0) + Months::new(number as u32)
}

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let mut rows =
        String::from("subscription_id,customer_id,plan,amount,interval,started_at,ended_at\n");
    // New, reactivation, expansion, contraction, churn and the total, in cents a year.
    let (mut movements, mut id) = ([[0_i64; 6]; MONTHS], 10_000);
    for customer in 1..=customers {
        // More come in later months. The last comes on the last day, so that its month is over.
        let first = LAST_DAY as f64 * (f64::from(customer) / f64::from(customers)).powf(0.8);
        let own = subscriptions(random, date(first as i64));
        add_movements(&own, &mut movements);
        for Subscription { plan, start, end } in own {
            id += 1;
            let interval = if plan.months == 1 { "month" } else { "year" };
            let end = Some(end).filter(|end| *end <= date(LAST_DAY));
            let _ = writeln!(
                rows,
                "S{id},{},{},{},{interval},{start},{}",
                shop::customer_id(customer),
                plan.name,
                cents(plan.cents),
                end.map_or(String::new(), |end| end.to_string())
            );
        }
    }
    let mut truth = String::from("month,new,reactivation,expansion,contraction,churn,mrr\n");
    for (number, sums) in movements.iter().enumerate() {
        let sums = sums.map(|sum| format!("{:.6}", sum as f64 / 1_200.0));
        let _ = writeln!(truth, "{},{}", month(number), sums.join(","));
    }
    Simulated::new([("subscriptions.csv", rows)], Some(truth))
}

/// Of one customer, who first subscribes on `start`.
fn subscriptions(random: &mut Random, mut start: NaiveDate) -> Vec<Subscription> {
    let mut plan = &PLANS[[0, 0, 0, 0, 0, 0, 1, 1, 1, 2][random.gen_range(0..10)]];
    let mut all = Vec::new();
    while start <= date(LAST_DAY) {
        let (change, chance) = plan.change;
        let renewals = (1..).find(|_| random.gen_bool(plan.churn + chance));
        let end = start + Months::new(renewals.unwrap_or(1) * plan.months);
        all.push(Subscription { plan, start, end });
        let added = start + TimeDelta::days(random.gen_range(0..300));
        if random.gen_bool(0.25) && added < end && added <= date(LAST_DAY) {
            all.push(Subscription {
                plan: &EXTRA,
                start: added,
                end,
            });
        }
        if random.gen_bool(chance / (plan.churn + chance)) {
            (plan, start) = (&PLANS[change], end);
        } else if random.gen_bool(0.15) {
            start = end + TimeDelta::days(random.gen_range(10..200));
        } else {
            break;
        }
    }
    all
}

fn add_movements(own: &[Subscription], movements: &mut [[i64; 6]; MONTHS]) {
    let (mut before, mut has_paid) = (0, false);
    for (number, sums) in movements.iter_mut().enumerate() {
        let last_day = month(number + 1) - TimeDelta::days(1);
        let total: i64 = own
            .iter()
            .filter(|own| (own.start..own.end).contains(&last_day))
            .map(|own| own.plan.cents * 12 / i64::from(own.plan.months))
            .sum();
        let movement = match (before, total) {
            (0, _) => usize::from(has_paid),
            (_, 0) => 4,
            _ if total > before => 2,
            _ => 3,
        };
        sums[movement] += total - before;
        sums[5] += total;
        (before, has_paid) = (total, has_paid || total > 0);
    }
}
