//! Ids are text, with the damage that spreadsheets and pandas do to them undone or refused.

use std::borrow::Cow;

use marketkit_contacts::normalise;

use super::Cell;

const LOST_DIGITS: &str = "has lost digits in a spreadsheet; export the column as text";

/// The id, or what is wrong with it.
pub(crate) fn read<'a>(cell: &'a Cell) -> Result<Cow<'a, str>, &'static str> {
    match cell {
        // Spreadsheets keep 15 digits, so longer ids that differ may have become equal.
        Cell::Float(value) if value.abs() >= 1e15 => Err(LOST_DIGITS),
        Cell::Text(text) => from_text(text),
        Cell::Exact { scale: 0, .. } => Ok(cell.to_text()),
        other => {
            let text = other.to_text();
            Ok(without_zero_decimals(&text)
                .map(str::to_owned)
                .map_or(text, Cow::Owned))
        }
    }
}

/// Words that shops write where there is no id. Counted as one customer, they would be the best of
/// all.
pub(crate) fn is_placeholder(cell: &Cell) -> bool {
    matches!(cell, Cell::Text(text) if normalise::is_no_id(text))
}

/// An id that a user has typed, as it is stored.
pub fn normal_id(text: &str) -> String {
    from_text(text.trim()).map_or(text.into(), Cow::into_owned)
}

/// Whether it has only letters, digits, `-` and `_`. It has no branch, since a hash's mix of letters
/// and digits cannot be predicted.
#[inline]
pub(crate) fn is_plain(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_');
    text.bytes().fold(true, |all, byte| all & is_plain(byte))
}

fn from_text(text: &str) -> Result<Cow<'_, str>, &'static str> {
    // An apostrophe keeps a spreadsheet from rounding a long number.
    let text = text
        .strip_prefix('\'')
        .filter(|rest| rest.len() > 15 && rest.bytes().all(|byte| byte.is_ascii_digit()))
        .unwrap_or(text);
    if is_plain(text) {
        return Ok(text.into());
    }
    if let Some((mantissa, exponent)) = text.split_once("E+").or_else(|| text.split_once("e+"))
        && let (Ok(_), Ok(exponent)) = (
            mantissa.replace(',', ".").parse::<f64>(),
            exponent.parse::<usize>(),
        )
    {
        let digits = mantissa.replace(['.', ','], "");
        return if digits.len() == exponent + 1 && exponent < 15 {
            Ok(digits.into())
        } else {
            Err(LOST_DIGITS)
        };
    }
    match text {
        _ if text.contains('\u{fffd}') => {
            Err("has bytes that are not text in the file's encoding; set `encoding`")
        }
        "#REF!" | "#VALUE!" | "#NAME?" | "#DIV/0!" | "#NUM!" | "#NULL!" => {
            Err("is a spreadsheet error")
        }
        _ if is_email(text) => Ok(text.to_lowercase().into()),
        _ => Ok(without_zero_decimals(text).unwrap_or(text).into()),
    }
}

/// `17850.0` is `17850`. Three zeros could be thousands, and stay.
fn without_zero_decimals(text: &str) -> Option<&str> {
    let (whole, decimals) = text.split_once(['.', ','])?;
    (matches!(decimals, "0" | "00")
        && !whole.is_empty()
        && whole.bytes().all(|byte| byte.is_ascii_digit()))
    .then_some(whole)
}

pub(crate) fn is_email(text: &str) -> bool {
    text.split_once('@')
        .is_some_and(|(name, host)| !name.is_empty() && host.contains('.') && !text.contains(' '))
}
