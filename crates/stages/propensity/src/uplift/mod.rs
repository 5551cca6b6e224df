//! Whom a campaign moves, from a randomised test: [`TestGroups`], then [`Uplift`], and on its
//! held-out scores [`Qini`] and [`Targeting`].

mod arms;
mod checks;
mod groups;
mod held_out;
mod model;
mod profile;
mod prospects;
mod qini;
mod regression;
mod scores;
#[cfg(test)]
mod studies;
mod targeting;

use marketkit_core::prelude::*;

pub use groups::{Compared, TestGroups};
pub use qini::Qini;
pub use scores::{Scored, Uplift};
pub use targeting::Targeting;

const ID: &str = "person_id";
const IS_TREATED: &str = "is_treated";
const OUTCOME: &str = "outcome";

/// The columns of a test's people that are no features.
fn fields() -> Vec<Field> {
    vec![
        Field::new(ID, FieldType::Id),
        Field::new(IS_TREATED, FieldType::Flag),
        Field::new(OUTCOME, FieldType::Number),
    ]
}

fn is_yes_or_no(mut outcomes: impl Iterator<Item = f64>) -> bool {
    outcomes.all(|outcome| outcome == 0.0 || outcome == 1.0)
}

fn take(rows: &DataFrame, places: impl IntoIterator<Item = usize>) -> Result<DataFrame> {
    let places = places.into_iter().map(|row| row as IdxSize).collect();
    Ok(rows.take(&IdxCa::from_vec("".into(), places))?)
}
