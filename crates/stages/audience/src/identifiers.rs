//! Addresses, phones and names as ad platforms want them before hashing.

use marketkit_core::contact::{self, country};
use marketkit_core::{Error, Result, words};
use sha2::{Digest, Sha256};

pub(crate) fn sha256(text: &str) -> String {
    contact::hex(&Sha256::digest(text))
}

/// The hash of `text` as `normalise` spells it. A hash stays what it is.
pub(crate) fn hashed(text: &str, normalise: impl FnOnce(&str) -> Option<String>) -> Option<String> {
    let text = text.trim();
    if contact::is_hash(text) {
        Some(text.to_lowercase())
    } else {
        normalise(text).filter(|text| !text.is_empty()).map(|text| sha256(&text))
    }
}

pub(crate) fn google_email(text: &str) -> Option<String> {
    contact::email(text).map(|email| contact::without_gmail_variants(&email))
}

pub(crate) fn default_country(text: Option<&str>) -> Result<Option<&'static str>> {
    let unknown = |text: &str| {
        Error::usage(format!("{} is not a country", words::quoted(text)))
            .fix("give a code such as \"US\"")
            .about("country")
    };
    text.map(|text| country(text).ok_or_else(|| unknown(text))).transpose()
}
