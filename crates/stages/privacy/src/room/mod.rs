//! Matching two companies' customers by Diffie-Hellman (Meadows 1986; Huberman, Franklin and Hogg 1999), in the group Ristretto255.
//!
//! Each company sends the other H(id)ᵃ. The other raises that to its own key and sends H(id)ᵃᵇ to the room, where equal ids meet.

mod join;
mod normalise;
mod package;
mod party;
mod steps;

pub use join::join_packages;
pub use normalise::normalise_ids;
pub use party::Party;
pub use steps::{BlindStep, MatchStep, NormaliseStep, ReblindStep};

/// What people are matched by, in this order.
const IDS: [&str; 2] = ["email", "phone"];
