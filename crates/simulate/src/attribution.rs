//! The journeys behind the shop's revenue. Each sale has one cause, and a paid channel causes its
//! true return.

use std::fmt::Write;

use chrono::{NaiveDateTime, TimeDelta};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::draws::{Random, cents};
use crate::market::{Market, date};
use crate::shop::{self, CHANNELS, WEEKS};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "attribution",
    description: "the shop's touches, conversions, refunds, leads, segments and spend, where display ads cause nothing",
    size: Some(shop::SIZE),
    generate,
};

/// Each with its tags, its places in a journey as for a paid channel, and the share of all revenue
/// that it causes.
const UNPAID: [(&str, &str, [f64; 3], f64); 3] = [
    (
        "Organic Search",
        "google,organic,click",
        [0.2, 0.12, 0.06],
        0.09,
    ),
    ("Email", "newsletter,email,click", [0.0, 0.2, 0.14], 0.07),
    ("Direct", "(direct),(none),click", [0.05, 0.12, 0.1], 0.02),
];
const JOURNEYS_FOR_EACH_CUSTOMER: u32 = 7;
const LENGTHS: [usize; 9] = [1, 1, 2, 2, 2, 3, 3, 4, 5];
const DAY: i64 = 86_400;
const WEEK: i64 = 7 * DAY;
const END: i64 = WEEKS as i64 * WEEK;
const REFUNDED: f64 = 0.03;
/// The share of the visitors who buy for a business, and so twice as much.
const BUSINESSES: f64 = 0.25;

/// A paid or an unpaid channel.
struct Source {
    name: &'static str,
    tags: &'static str,
    campaigns: Vec<(&'static str, f64)>,
    places: [f64; 3],
    /// For each week, its spend over the usual.
    presence: Vec<f64>,
    /// What it is to cause.
    revenue: f64,
}

struct Visitor {
    id: String,
    is_business: bool,
    /// Each source that touched them, once.
    sources: Vec<usize>,
    decides_at: i64,
}

#[derive(Default)]
struct Files {
    touches: String,
    conversions: String,
    milestones: String,
    segments: String,
    visitors: u32,
}

fn time(seconds: i64) -> NaiveDateTime {
    shop::opening() + TimeDelta::seconds(seconds)
}

fn sources(market: &Market, customers: u32) -> Vec<Source> {
    let paid = market.channels.iter().map(|bought| {
        let (channel, usual_cents) = (
            bought.channel,
            100.0 * bought.channel.weekly_spend * f64::from(customers),
        );
        Source {
            name: channel.name,
            tags: channel.tags,
            campaigns: channel
                .campaigns
                .iter()
                .map(|campaign| (campaign.name, campaign.share))
                .collect(),
            places: channel.places,
            presence: (0..WEEKS)
                .map(|week| bought.cents_in(week) as f64 / usual_cents)
                .collect(),
            revenue: bought.revenue(),
        }
    });
    let all: f64 = market.weeks.iter().map(|week| week.revenue).sum();
    let unpaid = UNPAID.map(|(name, tags, places, share)| Source {
        name,
        tags,
        campaigns: Vec::new(),
        places,
        presence: vec![1.0; WEEKS],
        revenue: share * all,
    });
    paid.chain(unpaid).collect()
}

fn generate(random: &mut Random, customers: u32) -> Simulated {
    let (market, mut files) = (Market::draw(random, customers), Files::default());
    let sources = sources(&market, customers);
    let mut visitors: Vec<Visitor> = (0..customers * JOURNEYS_FOR_EACH_CUSTOMER)
        .map(|_| files.add_journey(random, &sources))
        .collect();
    visitors.retain(|visitor| visitor.decides_at < END);

    // The sources take turns, and each wins over people whom it touched until it has caused its
    // revenue.
    let (mut caused, mut sold) = (vec![(0, 0); sources.len()], [0; WEEKS]);
    let mut open: Vec<Vec<usize>> = (0..sources.len())
        .map(|source| {
            (0..visitors.len())
                .filter(|&index| visitors[index].sources.contains(&source))
                .collect()
        })
        .collect();
    open.iter_mut().for_each(|touched| touched.shuffle(random));
    let mut has_bought = vec![false; visitors.len()];
    while open.iter().any(|touched| !touched.is_empty()) {
        for (source, touched) in open.iter_mut().enumerate() {
            if caused[source].1 as f64 >= 100.0 * sources[source].revenue {
                touched.clear();
            }
            if let Some(index) = touched.pop().filter(|&index| !has_bought[index]) {
                let value = files.add_sale(random, &visitors[index]);
                has_bought[index] = true;
                sold[(visitors[index].decides_at / WEEK) as usize] += value;
                caused[source] = (
                    caused[source].0 + u32::from(value > 0),
                    caused[source].1 + value,
                );
            }
        }
    }

    // The rest of each week's revenue is from people of whom no touch was recorded.
    let (mut untouched, mut owed) = ((0, 0), 0);
    for (number, (week, sold)) in (0..).zip(market.weeks.iter().zip(sold)) {
        owed += (100.0 * week.revenue) as i64 - sold;
        while owed > 0 {
            let at = number * WEEK + random.gen_range(0..WEEK);
            let visitor = files.add_visitor(random, at);
            let value = files.add_sale(random, &visitor);
            (untouched, owed) = (
                (untouched.0 + u32::from(value > 0), untouched.1 + value),
                owed - value,
            );
        }
    }

    let mut truth = String::from("channel,caused,caused_value\n");
    for (name, (sales, value)) in sources
        .iter()
        .map(|source| source.name)
        .zip(caused)
        .chain([("(unattributed)", untouched)])
    {
        let _ = writeln!(truth, "{name},{sales},{}", cents(value));
    }
    let mut spend = String::new();
    for (bought, week) in market
        .channels
        .iter()
        .flat_map(|bought| (0..WEEKS).map(move |week| (bought, week)))
    {
        let _ = writeln!(
            spend,
            "{},{},{}",
            date(7 * week),
            bought.channel.name,
            cents(bought.cents_in(week))
        );
    }
    let files = [
        (
            "touches",
            "customer_id,touched_at,source,medium,kind,campaign",
            files.touches,
        ),
        (
            "conversions",
            "conversion_id,customer_id,converted_at,value",
            files.conversions,
        ),
        ("milestones", "customer_id,reached_at", files.milestones),
        ("customers", "customer_id,segment", files.segments),
        ("spend", "spent_on,channel,spend", spend),
    ];
    let files =
        files.map(|(name, header, rows)| (format!("{name}.csv"), format!("{header}\n{rows}")));
    Simulated {
        files: files.into(),
        truth: Some(truth),
    }
}

impl Files {
    fn add_visitor(&mut self, random: &mut Random, at: i64) -> Visitor {
        self.visitors += 1;
        let (id, is_business) = (shop::visitor_id(self.visitors), random.gen_bool(BUSINESSES));
        let _ = writeln!(
            self.segments,
            "{id},{}",
            if is_business { "Business" } else { "Consumer" }
        );
        Visitor {
            id,
            is_business,
            sources: Vec::new(),
            decides_at: at,
        }
    }

    fn add_journey(&mut self, random: &mut Random, sources: &[Source]) -> Visitor {
        let (start, length) = (
            random.gen_range(0..END),
            *LENGTHS.choose(random).unwrap_or(&1),
        );
        let mut visitor = self.add_visitor(random, start);
        let all: [usize; CHANNELS.len() + UNPAID.len()] = std::array::from_fn(|index| index);
        for position in 0..length {
            let (id, at) = (&visitor.id, visitor.decides_at);
            if at >= END {
                break;
            }
            let place = if position == 0 {
                0
            } else {
                1 + usize::from(position + 1 == length)
            };
            let weight = |&index: &usize| {
                sources[index].places[place] * sources[index].presence[(at / WEEK) as usize]
            };
            let index = *all.choose_weighted(random, weight).unwrap_or(&0);
            let campaign = sources[index]
                .campaigns
                .choose_weighted(random, |own| own.1)
                .map_or("", |own| own.0);
            let _ = writeln!(
                self.touches,
                "{id},{},{},{campaign}",
                time(at),
                sources[index].tags
            );
            if position == 1 && visitor.is_business {
                let _ = writeln!(self.milestones, "{id},{}", time((at + 60).min(END - 1)));
            }
            visitor
                .sources
                .extend((!visitor.sources.contains(&index)).then_some(index));
            visitor.decides_at += random.gen_range(600..3 * DAY);
        }
        visitor
    }

    /// Returns its cents, net of a refund.
    fn add_sale(
        &mut self,
        random: &mut Random,
        Visitor {
            id,
            is_business,
            decides_at,
            ..
        }: &Visitor,
    ) -> i64 {
        let usual =
            100.0 * shop::ORDER_VALUE / (1.0 + BUSINESSES) * if *is_business { 2.0 } else { 1.0 };
        let (order, value) = (
            id.replace('V', "O"),
            (usual * random.gen_range(0.4..1.6)) as i64,
        );
        let _ = writeln!(
            self.conversions,
            "{order},{id},{},{}",
            time(*decides_at),
            cents(value)
        );
        let refunded_at = decides_at + 9 * DAY;
        if random.gen_bool(REFUNDED) && refunded_at < END {
            let _ = writeln!(
                self.conversions,
                "{order},{id},{},{}",
                time(refunded_at),
                cents(-value)
            );
            return 0;
        }
        value
    }
}
