//! One normal form for each address, id, phone and country.

use marketkit_core::{Error, Result, words};
use phonenumber::PhoneNumber;
use phonenumber::metadata::DATABASE;
use sha2::{Digest, Sha256};

/// Enough to tell numbers apart, and no more than most have without a country's or a trunk prefix.
const PHONE_DIGITS: usize = 9;

/// Whether `text` is a SHA-256 in hexadecimal.
pub fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// An address in lower case and without white space, also from `Ann <ann@example.com>`.
pub fn email(text: &str) -> Option<String> {
    let bare = text.rsplit_once('<').map_or(text, |(_, rest)| rest);
    let is_kept = |c: &char| !c.is_whitespace() && !matches!(c, '\u{200b}' | '\u{feff}');
    let lower: String = match bare.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => bare.to_ascii_lowercase(),
        false => (bare.chars().filter(is_kept).flat_map(char::to_lowercase)).collect(),
    };
    let address = lower
        .trim_start_matches("mailto:")
        .trim_matches(['>', '"', '\'', ',', ';'])
        .trim_end_matches('.');
    let (name, domain) = address.split_once('@')?;
    (!name.is_empty() && domain.contains('.') && !domain.contains('@')).then(|| address.into())
}

/// An [`email`] without the dots and the +suffix that Gmail ignores. Other domains' addresses stay
/// as they are.
fn without_gmail_variants(email: &str) -> String {
    match email.split_once('@') {
        Some((name, domain @ ("gmail.com" | "googlemail.com"))) => {
            format!(
                "{}@{domain}",
                name.split('+').next().unwrap_or(name).replace('.', "")
            )
        }
        _ => email.into(),
    }
}

/// An [`email`] as Google wants it before hashing.
pub fn google_email(text: &str) -> Option<String> {
    email(text).map(|email| without_gmail_variants(&email))
}

/// The normal form of an address or of a hash, by which its variants match.
pub fn address_key(text: &str) -> Option<String> {
    if is_hash(text.trim()) {
        return Some(text.trim().to_lowercase());
    }
    let email = text.contains('@').then(|| email(text))??;
    Some(without_gmail_variants(&email).replace("@googlemail.com", "@gmail.com"))
}

/// Whether a word stands where a shop has no id.
pub fn is_no_id(text: &str) -> bool {
    const WORDS: [&str; 20] = [
        "guest",
        "guest checkout",
        "guest customer",
        "gast",
        "anonymous",
        "unknown",
        "undefined",
        "(not set)",
        "walk-in",
        "walk in",
        "walk-in customer",
        "no customer",
        "guest user",
        "cash customer",
        "deleted",
        "[deleted]",
        "invité",
        "invitado",
        "convidado",
        "ospite",
    ];
    WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether an address is one that staff type where a customer gives none, such as
/// `noemail@example.com`.
pub fn is_placeholder_address(text: &str) -> bool {
    const NAMES: [&str; 15] = [
        "noemail",
        "nomail",
        "noreply",
        "donotreply",
        "none",
        "null",
        "na",
        "no",
        "nobody",
        "unknown",
        "guest",
        "anonymous",
        "placeholder",
        "notprovided",
        "walkin",
    ];
    text.split_once('@').is_some_and(|(name, _)| {
        let letters = || {
            name.bytes()
                .filter(|byte| !b"-_. /".contains(byte))
                .map(|byte| byte.to_ascii_lowercase())
        };
        let first = letters().next();
        (NAMES.iter()).any(|known| known.bytes().next() == first && letters().eq(known.bytes()))
    })
}

/// The normal form of a customer's id. It may be an address.
pub fn id_key(text: &str) -> Option<String> {
    address_key(text)
        .or_else(|| uuid(text.trim()))
        .or_else(|| Some(text.trim().to_owned()).filter(|id| !id.is_empty()))
}

/// In lower case and with its hyphens, also from `{ABCD…}`.
pub fn uuid(text: &str) -> Option<String> {
    let text = (32..=38).contains(&text.len()).then_some(text)?;
    let mut digits = text.trim_matches(['{', '}']).to_ascii_lowercase();
    if digits.len() > 32 {
        digits.retain(|digit| digit != '-');
    }
    // Counted, since the processor cannot guess whether a digit or a letter comes next.
    let valid = digits.bytes().filter(u8::is_ascii_hexdigit).count();
    (digits.len() == 32 && valid == 32).then(|| {
        [0..8, 8..12, 12..16, 16..20, 20..32]
            .map(|part| &digits[part])
            .join("-")
    })
}

/// The same for a phone number, or its hash.
pub fn phone_key(text: &str) -> Option<String> {
    address_key(text).or_else(|| {
        let digits: String = text.chars().filter(char::is_ascii_digit).collect();
        (digits.len() > 5).then(|| {
            format!(
                "tel:{}",
                &digits[digits.len().saturating_sub(PHONE_DIGITS)..]
            )
        })
    })
}

/// The two letters of ISO 3166, from a code or an English name.
pub fn country(text: &str) -> Option<&'static str> {
    match words::plain(text).as_str() {
        "uk" => Some("GB"),
        name => name
            .parse::<celes::Country>()
            .ok()
            .map(|country| country.alpha2),
    }
}

/// The [`country`] that a `country` parameter names, if it is set.
pub fn default_country(text: Option<&str>) -> Result<Option<&'static str>> {
    let unknown = |text: &str| {
        Error::usage(format!("{} is not a country", words::quoted(text)))
            .fix("give a code such as \"US\"")
            .about("country")
    };
    text.map(|text| country(text).ok_or_else(|| unknown(text)))
        .transpose()
}

/// E.164, such as `+16505551212`. A number without its country's code needs `country`.
pub fn phone(text: &str, country: Option<&str>) -> Option<String> {
    let text = text.trim().trim_start_matches('\'');
    let parse = |text: &str| {
        phonenumber::parse(
            country
                .filter(|_| !text.starts_with('+'))
                .and_then(|code| code.parse().ok()),
            text,
        )
        .ok()
    };
    if text.len() > 40 {
        return None;
    }
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let exit_code =
        country.and_then(|code| DATABASE.by_id(code)?.international_prefix()?.find(&digits));
    let exit_code = exit_code
        .filter(|code| code.start() == 0)
        .map(|code| code.end());
    let number = match exit_code.or(digits.starts_with("00").then_some(2)) {
        _ if text.starts_with('+') => parse(text),
        Some(length) => parse(&format!("+{}", &digits[length..])),
        // Spreadsheets drop the plus. Without a country, adding one would turn a US number into a
        // Singaporean one.
        None => parse(text).map(|own| match own.is_valid() {
            true => own,
            false => parse(&format!("+{text}"))
                .filter(|other| other.is_valid() && other.code().value() == own.code().value())
                .unwrap_or(own),
        }),
    }?;
    let national =
        with_lost_digits(&number, &digits).unwrap_or_else(|| number.national().to_string());
    Some(format!("+{}{national}", number.code().value()))
        .filter(|number| (9..=16).contains(&number.len()))
}

/// The library takes a trunk prefix off up to twice, also where it is the area code's first digit,
/// as in 8 812….
fn with_lost_digits(number: &PhoneNumber, typed: &str) -> Option<String> {
    let region = DATABASE
        .by_code(&number.code().value())?
        .into_iter()
        .next()?;
    let is_possible = |national: &str| {
        let pattern = region.descriptors().general().national_number();
        pattern
            .find(national)
            .is_some_and(|found| found.len() == national.len())
    };
    let (trunk, national) = (region.national_prefix()?, number.national().to_string());
    let mut longer = [1, 2]
        .into_iter()
        .map(|times| trunk.repeat(times) + &national);
    longer.find(|longer| typed.ends_with(longer) && is_possible(longer) && !is_possible(&national))
}

/// The SHA-256 of `text`, as ad platforms take it.
pub fn sha256(text: &str) -> String {
    hex(&Sha256::digest(text))
}

/// Bytes as hashes are written.
pub fn hex(bytes: &[u8]) -> String {
    hex::encode(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As libphonenumber reads them.
    #[test]
    fn phones_are_read_with_their_countrys_trunk_prefix_and_exit_code() {
        for (country, typed, full) in [
            ("RU", "8 (812) 000-00-00", "+78120000000"),
            ("RU", "+7 812 000-00-00", "+78120000000"),
            ("RU", "812 000-00-00", "+78120000000"),
            ("RU", "8 800 555 35 35", "+78005553535"),
            ("RU", "8 10 44 20 7946 0000", "+442079460000"),
            ("RU", "8 916 123 45 67", "+79161234567"),
            ("AU", "0011 44 20 7946 0000", "+442079460000"),
            ("US", "011 49 151 23456789", "+4915123456789"),
            ("US", "0044 20 7946 0000", "+442079460000"),
            ("JP", "010 1 650 555 1212", "+16505551212"),
            ("GB", "+44 (0)20 7946 0000", "+442079460000"),
            ("IT", "02 1234 5678", "+390212345678"),
            ("HU", "06 1 234 5678", "+3612345678"),
        ] {
            assert_eq!(
                phone(typed, Some(country)).as_deref(),
                Some(full),
                "{typed}"
            );
        }
    }
}
