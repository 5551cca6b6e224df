//! Addresses, phones and names as ad platforms want them before hashing.

use std::fmt::Write;

use marketkit_core::contact;
use marketkit_core::{Error, Result, words};
use sha2::{Digest, Sha256};

pub(crate) fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().fold(String::with_capacity(64), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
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

/// The two letters of ISO 3166, from a code or an English name.
pub(crate) fn country(text: &str) -> Option<&'static str> {
    match words::plain(text).as_str() {
        "uk" => Some("GB"),
        name => name.parse::<celes::Country>().ok().map(|country| country.alpha2),
    }
}

pub(crate) fn default_country(text: Option<&str>) -> Result<Option<&'static str>> {
    let unknown = |text: &str| {
        Error::usage(format!("{} is not a country", words::quoted(text)))
            .fix("give a code such as \"US\"")
            .about("country")
    };
    text.map(|text| country(text).ok_or_else(|| unknown(text))).transpose()
}

/// E.164, such as `+16505551212`. A number without its country's code needs `country`.
pub(crate) fn phone(text: &str, country: Option<&str>) -> Option<String> {
    let text = text.trim().trim_start_matches('\'');
    let parse = |text: &str| {
        phonenumber::parse(country.filter(|_| !text.starts_with('+')).and_then(|code| code.parse().ok()), text).ok()
    };
    let number = match text.strip_prefix("00") {
        _ if text.len() > 40 => None,
        Some(rest) => parse(&format!("+{rest}")),
        // Spreadsheets drop the plus. Without a country, adding one would turn a US number into a Singaporean one.
        None => parse(text).map(|own| match own.is_valid() || text.starts_with('+') {
            true => own,
            false => parse(&format!("+{text}"))
                .filter(|other| other.is_valid() && other.code().value() == own.code().value())
                .unwrap_or(own),
        }),
    }?;
    Some(number.format().mode(phonenumber::Mode::E164).to_string()).filter(|number| (9..=16).contains(&number.len()))
}
