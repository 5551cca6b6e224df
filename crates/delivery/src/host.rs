//! What delivery needs from the program around it.

use marketkit_store::Severity;

/// A clock, and someone to tell.
pub trait Host {
    /// Microseconds since 1970.
    fn now(&self) -> i64;

    /// Passes on a message for people.
    fn say(&self, severity: Severity, message: &str);
}
