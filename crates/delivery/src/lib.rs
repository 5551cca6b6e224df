//! What leaves a project after a commit: exports to files, databases and HTTP, and alerts by mail
//! and webhook.

pub mod alerts;
pub mod exports;
mod host;
mod web;

pub use host::Host;
