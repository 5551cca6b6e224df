//! Data that is not the shop's, for methods that need larger or sharper effects than it has to be
//! measured by.

pub(crate) mod customer_kinds;
pub(crate) mod large_account;
pub(crate) mod search_demand;
