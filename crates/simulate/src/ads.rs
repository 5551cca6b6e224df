//! The shop's campaigns as its ad platforms report them: the true spend, and more sales than it
//! caused.

use std::fmt::Write;

use rand::Rng;

use crate::ad_exports::{AdDay, AdExports};
use crate::draws::{Random, cents, normal, poisson};
use crate::market::{Market, date};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "ads",
    description: "the shop's daily exports of Google Ads, Meta and an ad network, which all claim too much",
    size: Some(shop::SIZE),
    generate,
};

/// The sales that a platform claims grow as the spend to this power.
const ELASTICITY: f64 = 0.6;

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let (market, mut exports) = (Market::draw(random, customers), AdExports::default());
    let mut truth =
        String::from("channel,campaign,spend,claimed_return,true_channel_return,odd_days\n");
    for bought in &market.channels {
        for spent in &bought.campaigns {
            let (channel, campaign, total) = (
                bought.channel,
                spent.campaign,
                spent.cents.iter().sum::<i64>(),
            );
            let response = |cents: i64| (cents as f64).powf(ELASTICITY);
            let claimed_orders = campaign.claimed_return * total as f64 / 100.0 / shop::ORDER_VALUE;
            let rate = claimed_orders / spent.cents.iter().copied().map(response).sum::<f64>();
            let click_price = random.gen_range(0.2..0.5);
            for (day, &cents) in spent
                .cents
                .iter()
                .enumerate()
                .filter(|(_, cents)| **cents > 0)
            {
                let (spend, conversions) = (
                    cents as f64 / 100.0,
                    poisson(random, rate * response(cents)),
                );
                let order =
                    |sum: f64, _| sum + shop::ORDER_VALUE * (0.5 * normal(random) - 0.125).exp();
                exports.add(AdDay {
                    day: date(day),
                    platform: channel.platform,
                    channel: channel.name,
                    campaign: campaign.name,
                    spend,
                    revenue: (0..conversions).fold(0.0, order),
                    impressions: poisson(random, 150.0 * spend),
                    clicks: poisson(random, spend / click_price),
                    conversions,
                });
            }
            let odd_days: Vec<String> = spent
                .odd_days
                .iter()
                .map(|&day| date(day).to_string())
                .collect();
            let returns = format!("{},{}", campaign.claimed_return, channel.true_return);
            let _ = writeln!(
                truth,
                "{},{},{},{returns},{}",
                channel.name,
                campaign.name,
                cents(total),
                odd_days.join(" ")
            );
        }
    }
    Simulated {
        files: exports.files(date(0), date(7 * shop::WEEKS - 1)),
        truth: Some(truth),
    }
}
