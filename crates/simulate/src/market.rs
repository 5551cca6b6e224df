//! What the shop spent and what that brought. The ad exports, the journeys and the weekly table are
//! three views of it.

use std::f64::consts::TAU;

use chrono::{NaiveDate, TimeDelta};
use rand::Rng;

use crate::draws::{Random, normal};
use crate::shop::{self, CHANNELS, Campaign, Channel, WEEKS};

/// Budgets are set for this many weeks at a time.
const WEEKS_PER_BUDGET: usize = 4;

pub(crate) struct Market {
    /// In the order of [`CHANNELS`].
    pub channels: Vec<Bought>,
    pub weeks: Vec<Week>,
}

pub(crate) struct Bought {
    pub channel: &'static Channel,
    pub campaigns: Vec<Spent>,
}

pub(crate) struct Spent {
    pub campaign: &'static Campaign,
    /// For each day.
    pub cents: Vec<i64>,
    /// The planted spikes and drops.
    pub odd_days: Vec<usize>,
}

pub(crate) struct Week {
    pub revenue: f64,
    pub price: u32,
    pub has_sale: bool,
}

pub(crate) fn date(day: usize) -> NaiveDate {
    (shop::opening() + TimeDelta::days(day as i64)).date()
}

impl Market {
    /// Each view draws it before anything else, so that one seed gives them all the same.
    pub fn draw(random: &mut Random, customers: u32) -> Self {
        let channels: Vec<Bought> = CHANNELS
            .iter()
            .map(|channel| Bought::draw(random, channel, customers))
            .collect();
        let caused: Vec<Vec<f64>> = channels
            .iter()
            .map(|bought| bought.caused(customers))
            .collect();
        let usual = shop::WEEKLY_REVENUE * f64::from(customers);
        let (baseline, mut drift) = (
            usual - caused.iter().flatten().sum::<f64>() / WEEKS as f64,
            0.0,
        );
        let week = |week: usize| {
            let (price, has_sale) = (random.gen_range(45..=55), random.gen_bool(0.08));
            drift += 0.003 * normal(random);
            let level = 1.0
                + 0.4 * (week as f64 / WEEKS as f64 - 0.5)
                + drift
                + 0.12 * (TAU * week as f64 / 52.18).cos()
                - 0.01 * (f64::from(price) - 50.0)
                + 0.16 * f64::from(has_sale);
            let media: f64 = caused.iter().map(|weeks| weeks[week]).sum();
            Week {
                revenue: baseline * level + media + 0.012 * usual * normal(random),
                price,
                has_sale,
            }
        };
        Self {
            weeks: (0..WEEKS).map(week).collect(),
            channels,
        }
    }
}

impl Bought {
    fn draw(random: &mut Random, channel: &'static Channel, customers: u32) -> Self {
        let periods = WEEKS / WEEKS_PER_BUDGET;
        // Every campaign runs at both ends, so that all views cover the same days and there is a
        // budget to propose.
        let budget = |period: usize| {
            let is_on = random.gen_bool(channel.on) || period == 0 || period + 2 >= periods;
            f64::from(is_on) * channel.weekly_spend * f64::from(customers) / 7.0
                * (0.4 * normal(random)).exp()
        };
        let budgets: Vec<f64> = (0..periods).map(budget).collect();
        let spent = |campaign: &'static Campaign| {
            let (weekend, mut odd_days) = (random.gen_range(0.7..1.2), Vec::new());
            let cents = |day: usize| {
                let usual = campaign.share
                    * budgets[day / 7 / WEEKS_PER_BUDGET]
                    * if day % 7 > 4 { weekend } else { 1.0 };
                let mut spend = usual * (0.1 * normal(random)).exp();
                if usual > 0.0 && random.gen_bool(0.004) {
                    spend *= if random.gen_bool(0.6) {
                        random.gen_range(2.5..4.0)
                    } else {
                        random.gen_range(0.1..0.3)
                    };
                    odd_days.push(day);
                }
                (100.0 * spend).round() as i64
            };
            Spent {
                campaign,
                cents: (0..7 * WEEKS).map(cents).collect(),
                odd_days,
            }
        };
        Self {
            channel,
            campaigns: channel.campaigns.iter().map(spent).collect(),
        }
    }

    pub fn cents_in(&self, week: usize) -> i64 {
        self.campaigns
            .iter()
            .flat_map(|spent| &spent.cents[7 * week..7 * (week + 1)])
            .sum()
    }

    pub fn cents(&self) -> i64 {
        (0..WEEKS).map(|week| self.cents_in(week)).sum()
    }

    /// The revenue that it causes in all.
    pub fn revenue(&self) -> f64 {
        self.channel.true_return * self.cents() as f64 / 100.0
    }

    /// That revenue by week, under carry-over and saturation.
    fn caused(&self, customers: u32) -> Vec<f64> {
        let Channel {
            decay,
            half_saturation,
            weekly_spend,
            ..
        } = self.channel;
        let mut carried = 0.0;
        let response = |week: usize| {
            carried = decay * carried + (1.0 - decay) * self.cents_in(week) as f64 / 100.0;
            carried / (carried + half_saturation * weekly_spend * f64::from(customers.max(1)))
        };
        let response: Vec<f64> = (0..WEEKS).map(response).collect();
        let ceiling = self.revenue() / response.iter().sum::<f64>().max(1e-9);
        response
            .into_iter()
            .map(|response| ceiling * response)
            .collect()
    }
}
