//! Seeded data with known truth, for samples and tests. The same seed gives the same bytes.
//!
//! The samples are of one shop. With the same seed and size, `ads`, `attribution` and `media` have
//! the same spend on the same days, and `orders` and `shop` have the same orders. `cohorts` and
//! `subscriptions` have customers of their own.

mod ad_exports;
mod ads;
mod attribution;
mod campaigns;
mod cohorts;
mod customers;
mod draws;
mod geo_sales;
mod journeys;
mod leads;
mod market;
mod media;
mod pageviews;
mod partners;
mod people;
mod prices;
mod records;
mod shop;
mod simulator;
mod subscriptions;
mod trials;
mod uplift;
mod visits;

pub use simulator::{Simulated, Simulator};

pub const SIMULATORS: &[Simulator] = &[
    ads::SIMULATOR,
    attribution::SIMULATOR,
    campaigns::SIMULATOR,
    cohorts::SIMULATOR,
    trials::customer_kinds::SIMULATOR,
    geo_sales::SIMULATOR,
    journeys::SIMULATOR,
    trials::large_account::SIMULATOR,
    leads::SIMULATOR,
    media::SIMULATOR,
    customers::ORDERS,
    pageviews::SIMULATOR,
    partners::SIMULATOR,
    people::SIMULATOR,
    prices::SIMULATOR,
    records::SIMULATOR,
    trials::search_demand::SIMULATOR,
    customers::SHOP,
    subscriptions::SIMULATOR,
    uplift::SIMULATOR,
    visits::SIMULATOR,
];

/// The seed of the samples in `datasets/` and in new projects.
pub const SAMPLE_SEED: u64 = 1;

pub fn simulator(name: &str) -> Option<&'static Simulator> {
    SIMULATORS.iter().find(|simulator| simulator.name == name)
}
