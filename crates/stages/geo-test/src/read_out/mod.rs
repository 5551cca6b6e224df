//! The stages that read a test out.

mod choice;
mod effect;
mod estimates;
mod findings;
mod lift_test;
mod spend;

pub use choice::Choice;
pub use effect::Effect;
pub use estimates::Estimates;
pub use lift_test::LiftTest;
