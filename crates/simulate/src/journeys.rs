//! The shop's events over sixteen weeks, from people who browse anonymously and sign in later, on a
//! funnel with planted rates.

use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::draws::{Random, cents, midnight};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "journeys",
    description: "the shop's events from anonymous and signed-in devices, on a funnel with planted rates and waits",
    size: Some(("people", 2_000)),
    generate,
};

/// Each stage, the chance of going on from it, and the longest wait before that, in seconds.
const STAGES: [(&str, f64, i64); 4] = [
    ("view_item", 0.45, 600),
    ("add_to_cart", 0.65, 4 * DAY),
    ("begin_checkout", 0.8, 1_200),
    ("purchase", 0.0, 1),
];
const ARRIVALS: [&str; 6] = [
    "google,cpc,Brand search",
    "google,organic,",
    "google,organic,",
    "instagram,paid_social,Lookalikes",
    "newsletter,email,Newsletter",
    ",,",
];
const BROWSING: [&str; 4] = ["search", "catalog", "catalog", "reviews"];
const CAMPAIGNS: &str =
    "campaign,offer\nBrand search,none\nLookalikes,15% off\nNewsletter,free shipping\n";
const DAY: i64 = 86_400;
const END: i64 = 112 * DAY;

/// One person's rows.
struct Visitor<'a> {
    rows: &'a mut Vec<(i64, String)>,
    customer: String,
    device: String,
    is_signed_in: bool,
    at: i64,
}

impl Visitor<'_> {
    fn does(&mut self, event: &str, tags: &str, value: &str) {
        let customer = if self.is_signed_in {
            self.customer.as_str()
        } else {
            ""
        };
        self.rows.extend((self.at < END).then(|| {
            (
                self.at,
                format!("{},{customer},{event},{tags},{value}", self.device),
            )
        }));
    }

    fn arrives(&mut self, random: &mut Random) {
        self.does(
            ["home", "home", "landing_page"]
                .choose(random)
                .unwrap_or(&""),
            ARRIVALS.choose(random).unwrap_or(&""),
            "",
        );
        for _ in 0..random.gen_range(0..3) {
            self.at += random.gen_range(10..120);
            self.does(BROWSING.choose(random).unwrap_or(&""), ",,", "");
        }
        self.at += random.gen_range(10..120);
    }
}

fn generate(random: &mut Random, people: u32) -> Simulated {
    let (mut rows, mut reached) = (Vec::new(), [0; STAGES.len()]);
    for number in 1..=people {
        let (customer, device) = (shop::visitor_id(number), format!("d{number:05}"));
        let mut visitor = Visitor {
            rows: &mut rows,
            customer,
            device,
            is_signed_in: false,
            at: random.gen_range(0..END),
        };
        visitor.arrives(random);
        let mut tags = ",,";
        for (stage, &(event, goes_on, longest)) in
            STAGES.iter().enumerate().take(if random.gen_bool(0.8) {
                STAGES.len()
            } else {
                0
            })
        {
            visitor.is_signed_in = stage >= 2;
            visitor.does(
                event,
                tags,
                &if event == "purchase" {
                    cents(shop::order_cents(random))
                } else {
                    String::new()
                },
            );
            reached[stage] += u32::from(visitor.at < END);
            if !random.gen_bool(goes_on) {
                break;
            }
            let wait = random.gen_range(1..=longest);
            visitor.at += wait;
            // After a long wait, they come back from somewhere.
            tags = if wait > 1_800 {
                ARRIVALS[wait as usize % ARRIVALS.len()]
            } else {
                ",,"
            };
        }
        // Some come back; a few buyers do so on one shop tablet, and leave a cart behind.
        while random.gen_bool(0.4) {
            visitor.at += random.gen_range(DAY..21 * DAY);
            if visitor.is_signed_in && random.gen_bool(0.05) {
                visitor.device = "shop-tablet".into();
            }
            visitor.arrives(random);
            if visitor.is_signed_in && random.gen_bool(0.3) {
                visitor.does("add_to_cart", ",,", "");
            }
        }
    }
    rows.extend((1..=5).map(|day| (day * 20 * DAY, "shop-tablet,,home,,,,".into())));
    rows.sort();
    let mut text =
        String::from("occurred_at,anonymous_id,customer_id,event,source,medium,campaign,value\n");
    rows.iter().for_each(|(at, row)| {
        _ = writeln!(
            text,
            "{},{row}",
            midnight(2025, 1, 6) + TimeDelta::seconds(*at)
        )
    });
    let truth: String = STAGES
        .iter()
        .zip(reached)
        .map(|(stage, people)| format!("{},{people}\n", stage.0))
        .collect();
    Simulated::new(
        [("events.csv", text), ("campaigns.csv", CAMPAIGNS.into())],
        Some(format!("stage,people\n{truth}")),
    )
}
