//! The mathematics, on plain series: estimates, their errors, and the choice among them.

pub(crate) mod choice;
pub(crate) mod methods;
mod noise;
pub(crate) mod placebo;
mod simplex;
mod usual;
pub(crate) mod window;
