//! Random draws, and their values as a file has them.

use chrono::{NaiveDate, NaiveDateTime};
use rand::Rng;

pub(crate) type Random = rand_xoshiro::Xoshiro256PlusPlus;

pub(crate) fn midnight(year: i32, month: u32, day: u32) -> NaiveDateTime {
    NaiveDate::from_ymd_opt(year, month, day)
        .unwrap_or_default()
        .into()
}

pub(crate) fn normal(random: &mut Random) -> f64 {
    random.sample(rand_distr::StandardNormal)
}

pub(crate) fn poisson(random: &mut Random, mean: f64) -> u32 {
    rand_distr::Poisson::new(mean).map_or(0, |counts| random.sample::<f64, _>(counts) as u32)
}

pub(crate) fn cents(amount: i64) -> String {
    format!(
        "{}{}.{:02}",
        if amount < 0 { "-" } else { "" },
        amount.abs() / 100,
        amount.abs() % 100
    )
}
