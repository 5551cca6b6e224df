//! The shop's spend and revenue by week.

use std::fmt::Write;

use crate::draws::{Random, cents};
use crate::market::{Market, date};
use crate::{Simulated, Simulator, shop};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "media",
    description: "the shop's weekly spend and revenue, with planted carry-over, saturation and returns",
    size: Some(shop::SIZE),
    generate,
};

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let market = Market::draw(random, customers);
    let (mut text, mut truth) = (
        String::from("date,revenue"),
        String::from("channel,spend,roi,decay\n"),
    );
    for bought in &market.channels {
        let (channel, column) = (
            bought.channel,
            bought.channel.name.to_lowercase().replace(' ', "_"),
        );
        let _ = write!(text, ",{column}");
        let _ = writeln!(
            truth,
            "{column},{},{},{}",
            cents(bought.cents()),
            channel.true_return,
            channel.decay
        );
    }
    text += ",price,promotion\n";
    for (number, week) in market.weeks.iter().enumerate() {
        let spend: Vec<String> = market
            .channels
            .iter()
            .map(|bought| cents(bought.cents_in(number)))
            .collect();
        let promotion = if week.has_sale { "sale" } else { "none" };
        let _ = writeln!(
            text,
            "{},{:.2},{},{},{promotion}",
            date(7 * number),
            week.revenue,
            spend.join(","),
            week.price
        );
    }
    Simulated::new([("media.csv", text)], Some(truth))
}
