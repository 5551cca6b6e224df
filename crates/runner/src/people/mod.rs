//! Recording opt-outs, and forgetting people.

mod forget;
mod intake;
mod opt_outs;
mod own_names;
mod register;
mod rounds;

pub(crate) use intake::{Staged, take_in_opt_outs};
pub(crate) use register::Register;
