//! The tables of the geo test's stages, which read one another's.

use marketkit::core::frame;
use marketkit::geo_test::{Choice, Effect, History, Search};
use marketkit::polars::prelude::*;
use rand::Rng;

use crate::support::random;

const GEOS: [&str; 5] = ["Leeds", "York", "Bath", "Hull", "Derby"];
const DAYS: usize = 84;

pub fn table(name: &str) -> Option<DataFrame> {
    let days = || {
        chrono::NaiveDate::from_ymd_opt(2024, 1, 1)
            .unwrap()
            .iter_days()
            .take(DAYS)
    };
    let history = || {
        let test = History::default()
            .treated(["Leeds"])
            .start(days().nth(63).unwrap());
        test.arrange(table("sales").unwrap()).unwrap()
    };
    let made = match name {
        "sales" => {
            let mut random = random(7);
            let kpi = (0..GEOS.len() * DAYS).map(|_| f64::from(random.gen_range(900..1_100)));
            df!("date" => Vec::from_iter(days()).repeat(GEOS.len()), "kpi" => Vec::from_iter(kpi))
                .and_then(|rows| {
                    rows.hstack(&[frame::text_column(
                        "geo",
                        GEOS.iter().flat_map(|geo| [geo; DAYS]),
                    )])
                })
                .map_err(Into::into)
        }
        "geo_history" => Ok(history()),
        "geo_candidates" => Search::default().find(history()),
        "geo_methods" => Choice::default().choose(history()),
        "geo_effect" => Effect::default().measure(history(), table("geo_methods")?),
        _ => return None,
    };
    Some(made.unwrap())
}
