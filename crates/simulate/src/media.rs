//! Three years of weekly spend and revenue, where each channel has a planted return and one has none.

use std::f64::consts::TAU;
use std::fmt::Write;

use chrono::TimeDelta;
use rand::Rng;
use rand_distr::StandardNormal;

use crate::{Random, Simulated, Simulator, midnight};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "media",
    description: "weekly spend and revenue with planted carry-over, saturation and returns, where display does nothing",
    size: Some(("weeks", 156)),
    generate,
};

struct Channel {
    name: &'static str,
    weekly_spend: f64,
    /// The chance of being on in a stretch of three weeks.
    on: f64,
    decay: f64,
    /// Of the weekly spend.
    half_saturation: f64,
    roi: f64,
}

const CHANNELS: [Channel; 4] = [
    Channel { name: "tv", weekly_spend: 20_000.0, on: 0.4, decay: 0.6, half_saturation: 0.8, roi: 2.0 },
    Channel { name: "search", weekly_spend: 6_000.0, on: 1.0, decay: 0.1, half_saturation: 2.0, roi: 4.0 },
    Channel { name: "social", weekly_spend: 5_000.0, on: 0.7, decay: 0.3, half_saturation: 1.2, roi: 3.0 },
    Channel { name: "display", weekly_spend: 5_000.0, on: 0.6, decay: 0.3, half_saturation: 1.0, roi: 0.0 },
];

fn generate(random: &mut Random, weeks: u32) -> Simulated {
    let weeks = weeks as usize;
    let (mut revenue, mut spends, mut truth) = (vec![0.0; weeks], Vec::new(), String::from("channel,roi,decay\n"));
    for channel in &CHANNELS {
        let (mut is_on, mut carried, mut spend, mut response) = (false, 0.0, Vec::new(), Vec::new());
        for week in 0..weeks {
            is_on = if week % 3 == 0 { random.gen_bool(channel.on) } else { is_on };
            spend.push(
                (f64::from(is_on) * channel.weekly_spend * (0.4 * random.sample::<f64, _>(StandardNormal)).exp())
                    .round(),
            );
            carried = channel.decay * carried + (1.0 - channel.decay) * spend[week];
            response.push(carried / (carried + channel.half_saturation * channel.weekly_spend));
        }
        let ceiling = channel.roi * spend.iter().sum::<f64>() / response.iter().sum::<f64>().max(1e-9);
        revenue.iter_mut().zip(response).for_each(|(revenue, response)| *revenue += ceiling * response);
        spends.push(spend);
        let _ = writeln!(truth, "{},{},{}", channel.name, channel.roi, channel.decay);
    }

    let (mut text, mut drift) = (String::from("date,revenue,tv,search,social,display,price,promotion\n"), 0.0);
    for (week, media) in revenue.into_iter().enumerate() {
        let (price, is_promoted) = (f64::from(random.gen_range(45..=55)), random.gen_bool(0.08));
        drift += 500.0 * random.sample::<f64, _>(StandardNormal);
        let baseline = 120_000.0 + 100.0 * week as f64 + drift + 15_000.0 * (TAU * week as f64 / 52.18).cos()
            - 1_200.0 * (price - 50.0)
            + 20_000.0 * f64::from(is_promoted);
        let spend: Vec<String> = spends.iter().map(|spend| spend[week].to_string()).collect();
        let (date, noise) = (
            (midnight(2023, 1, 2) + TimeDelta::weeks(week as i64)).date(),
            3_500.0 * random.sample::<f64, _>(StandardNormal),
        );
        let _ = writeln!(
            text,
            "{date},{:.2},{},{price},{}",
            baseline + media + noise,
            spend.join(","),
            if is_promoted { "sale" } else { "none" }
        );
    }
    Simulated { files: vec![("media.csv".into(), text)], truth: Some(truth) }
}
