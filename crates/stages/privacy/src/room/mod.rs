//! Matching two companies' customers by Diffie-Hellman (Meadows 1986; Huberman, Franklin and Hogg
//! 1999), in the group Ristretto255.
//!
//! Each company sends the other H(id)ᵃ. The other raises that to its own key and sends H(id)ᵃᵇ to
//! the room, where equal ids meet.

mod join;
mod normalise;
mod package;
mod party;
mod rounds;

use marketkit_core::{Error, Field, Result};

pub use join::{MatchPackages, join_packages};
pub use normalise::{NormaliseIds, normalise_ids};
pub use party::Party;
pub use rounds::{Blind, Reblind};

/// What people are matched by, in this order.
const IDS: [&str; 2] = ["email", "phone"];

fn named(parameter: &'static str, columns: &[String]) -> Vec<Field> {
    columns
        .iter()
        .map(|name| Field::any(name).named_by(parameter))
        .collect()
}

fn check_names(names: [&str; 2], parameter: &str) -> Result<()> {
    let is_plain = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    if names.iter().all(is_plain) && names[0] != names[1] {
        return Ok(());
    }
    Err(Error::usage(
        "the two companies need different names, each of lower-case letters and digits",
    )
    .fix("use names such as \"brand\" and \"publisher\"")
    .about(parameter))
}
