//! The mathematics that two families of stages share: small statistics, the budget optimiser with
//! the bar for a move, and the composition of privacy costs.

#![warn(missing_docs)]

pub mod advice;
pub mod composition;
pub mod optimiser;
pub mod statistics;
