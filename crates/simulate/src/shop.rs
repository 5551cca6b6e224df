//! The one shop that the samples are drawn from. It sells tea and things for the home, in 2024
//! and 2025.

use chrono::NaiveDateTime;
use rand::Rng;

use crate::draws::{Random, midnight};

pub(crate) const CURRENCY: &str = "EUR";
/// Its size. The spend and the revenue grow with the number of customers.
pub(crate) const SIZE: (&str, u32) = ("customers", 1_000);
/// What one customer brings in a week, on average over all customers and weeks.
pub(crate) const WEEKLY_REVENUE: f64 = 2.85;
/// The mean of an order.
pub(crate) const ORDER_VALUE: f64 = 60.0;
/// Whole weeks from [`opening`].
pub(crate) const WEEKS: usize = 104;
pub(crate) const CATEGORIES: [&str; 8] = [
    "Tea", "Coffee", "Baking", "Garden", "Paper", "Candles", "Toys", "Bath",
];

/// A Monday.
pub(crate) fn opening() -> NaiveDateTime {
    midnight(2024, 1, 1)
}

/// Someone in the shop's orders.
pub(crate) fn customer_id(number: u32) -> String {
    format!("C{number:05}")
}

/// Someone as the site's analytics know them, which is not by their customer id.
pub(crate) fn visitor_id(number: u32) -> String {
    format!("V{number:05}")
}

/// An order of anyone.
pub(crate) fn order_cents(random: &mut Random) -> i64 {
    let mean = (100.0 * ORDER_VALUE) as i64;
    random.gen_range(mean / 3..mean * 5 / 3)
}

/// A paid channel.
pub(crate) struct Channel {
    pub name: &'static str,
    pub platform: Platform,
    /// The source, medium and kind of its touches.
    pub tags: &'static str,
    /// The revenue that one unit of its spend causes, over the whole period.
    pub true_return: f64,
    /// For each customer, while it is on.
    pub weekly_spend: f64,
    /// The chance of being on in a period of weeks.
    pub on: f64,
    /// The share of its effect that carries over to the next week.
    pub decay: f64,
    /// The spend at which it has half its greatest effect, as a multiple of the usual.
    pub half_saturation: f64,
    /// How often it is a journey's first touch, one in the middle, and the last of several.
    pub places: [f64; 3],
    pub campaigns: &'static [Campaign],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Platform {
    Google,
    Meta,
    /// Its export calls each channel by the shop's own name.
    Network,
}

pub(crate) struct Campaign {
    pub name: &'static str,
    /// Of its channel's spend.
    pub share: f64,
    /// The revenue that its platform claims for one unit of spend. It includes sales that would
    /// have come anyway.
    pub claimed_return: f64,
}

/// Search harvests demand: it is the last touch of many sales that other channels caused. Display
/// causes nothing.
pub(crate) const CHANNELS: [Channel; 4] = [
    Channel {
        name: "Paid Search",
        platform: Platform::Google,
        tags: "google,cpc,click",
        true_return: 2.0,
        weekly_spend: 0.14,
        on: 1.0,
        decay: 0.1,
        half_saturation: 2.0,
        places: [0.06, 0.08, 0.45],
        campaigns: &[
            Campaign {
                name: "Brand search",
                share: 0.25,
                claimed_return: 14.0,
            },
            Campaign {
                name: "Generic search",
                share: 0.45,
                claimed_return: 4.0,
            },
            Campaign {
                name: "Product ads",
                share: 0.3,
                claimed_return: 7.0,
            },
        ],
    },
    Channel {
        name: "Paid Social",
        platform: Platform::Meta,
        tags: "facebook,paid_social,click",
        true_return: 4.0,
        weekly_spend: 0.14,
        on: 0.75,
        decay: 0.3,
        half_saturation: 1.2,
        places: [0.3, 0.2, 0.2],
        campaigns: &[
            Campaign {
                name: "Retargeting",
                share: 0.3,
                claimed_return: 9.0,
            },
            Campaign {
                name: "Lookalikes",
                share: 0.55,
                claimed_return: 4.0,
            },
            Campaign {
                name: "Local test",
                share: 0.15,
                claimed_return: 4.0,
            },
        ],
    },
    Channel {
        name: "Paid Video",
        platform: Platform::Network,
        tags: "dailymotion,paid_video,view",
        true_return: 2.5,
        weekly_spend: 0.24,
        on: 0.45,
        decay: 0.5,
        half_saturation: 0.8,
        places: [0.45, 0.2, 0.04],
        campaigns: &[Campaign {
            name: "Pre-roll",
            share: 1.0,
            claimed_return: 3.0,
        }],
    },
    Channel {
        name: "Display",
        platform: Platform::Network,
        tags: "adnetwork,display,view",
        true_return: 0.0,
        weekly_spend: 0.2,
        on: 0.6,
        decay: 0.3,
        half_saturation: 1.0,
        places: [0.25, 0.3, 0.14],
        campaigns: &[Campaign {
            name: "Banners",
            share: 1.0,
            claimed_return: 3.0,
        }],
    },
];
