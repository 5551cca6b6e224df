//! Alerts are stored in the commit of what they are about, and sent afterwards until they arrive.

mod raise;
mod send;
mod spec;

pub use raise::Notice;
pub use send::send_pending;
pub use spec::{AlertSpec, MailSpec, Occasion};
