//! The tables of the uplift stages, which read one another's.

use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::propensity::{TestGroups, Uplift};
use rand::Rng;

use crate::support::random;

const PEOPLE: usize = 600;

pub fn table(name: &str) -> Option<DataFrame> {
    Some(match name {
        "coupon_test" => {
            let mut random = random(7);
            let ids = || 0..PEOPLE;
            let buys = |id: usize| random.gen_bool(if id.is_multiple_of(6) { 0.9 } else { 0.2 });
            let columns = vec![
                frame::text_column("person_id", ids().map(|id| format!("person_id{id}"))),
                frame::text_column("variant", ids().map(|id| ["Coupon", "Control"][id % 2])),
                frame::text_column("kind", ids().map(|id| ["lapsed", "new", "loyal"][id % 3])),
                frame::integer_column("age", ids().map(|id| 20 + id as i64 % 47)),
                frame::flag_column("converted", ids().map(buys)),
            ];
            DataFrame::new_infer_height(columns).unwrap()
        }
        "test_people" => {
            let compared = TestGroups::new("converted").compare(table("coupon_test")?);
            compared.unwrap().people
        }
        "held_out_scores" => {
            let scored = Uplift::default().score(table("test_people")?);
            scored.unwrap().held_out
        }
        _ => return None,
    })
}
