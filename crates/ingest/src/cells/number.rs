//! Numbers as people write them, read under both decimal marks.

use marketkit_core::currency;
use marketkit_core::money;

use super::{Cell, Readings};

/// In the order of [`crate::DecimalMark`].
pub(crate) type NumberReadings = Readings<Decimal, 2>;

/// `digits / 10^scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Decimal {
    pub digits: i128,
    pub scale: i32,
}

/// Larger amounts are refused, which leaves room to multiply two and to add up any number of them.
const MAX_MILLIONTHS: i128 = 10_i128.pow(21);

impl Decimal {
    /// Rounded to six decimals; `None` from 10^15 up.
    pub fn millionths(self) -> Option<i128> {
        let millionths = match money::SCALE as i32 - self.scale {
            up @ 0.. => self.digits.checked_mul(10_i128.checked_pow(up as u32)?)?,
            down => 10_i128
                .checked_pow(down.unsigned_abs())
                .map_or(0, |by| money::divide_rounding(self.digits, by)),
        };
        (millionths.abs() < MAX_MILLIONTHS).then_some(millionths)
    }

    pub fn to_f64(self) -> f64 {
        format!("{}e{}", self.digits, -self.scale)
            .parse()
            .unwrap_or(f64::NAN)
    }
}

/// The readings of `cell`, and the currency written in it.
pub(crate) fn read(cell: &Cell) -> (NumberReadings, Option<&'static str>) {
    match cell {
        Cell::Exact { digits, scale } => (
            Readings::always(Some(Decimal {
                digits: *digits,
                scale: *scale as i32,
            })),
            None,
        ),
        Cell::Float(value) => (Readings::always(from_float(*value)), None),
        Cell::Text(text) => {
            plain(text.as_bytes()).map_or_else(|| dressed(text), |readings| (readings, None))
        }
        _ => (Readings::UNREADABLE, None),
    }
}

/// The shortest decimal that is this float: 0.1, not 0.1000000000000000055.
fn from_float(value: f64) -> Option<Decimal> {
    let cents = (value * 100.0).round();
    if cents.abs() < 1e15 && cents / 100.0 == value {
        let digits = i128::from(cents as i64);
        return Some(if digits % 100 == 0 {
            Decimal {
                digits: digits / 100,
                scale: 0,
            }
        } else {
            Decimal { digits, scale: 2 }
        });
    }
    dressed(&format!("{value:e}")).0.0[0]
}

/// The common case, `-123` or `-123.45`, in one pass.
fn plain(text: &[u8]) -> Option<NumberReadings> {
    let body = text.strip_prefix(b"-").unwrap_or(text);
    let (mut digits, mut point) = (0_i64, None);
    for (index, &byte) in body.iter().enumerate() {
        match byte {
            b'0'..=b'9' if index < 18 => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() && index > 0 => point = Some(index),
            _ => return None,
        }
    }
    let digits = i128::from(if body.len() < text.len() {
        -digits
    } else {
        digits
    });
    match point.map(|point| body.len() - point - 1) {
        None if !body.is_empty() => Some(Readings::always(Some(Decimal { digits, scale: 0 }))),
        // Three decimals could be thousands.
        None | Some(0 | 3) => None,
        Some(scale) => Some(Readings([
            Some(Decimal {
                digits,
                scale: scale as i32,
            }),
            None,
        ])),
    }
}

/// A number with any of: brackets or a minus on either side, a currency or a percent sign,
/// grouping, an exponent, and the apostrophe that keeps a spreadsheet from running it.
fn dressed(text: &str) -> (NumberReadings, Option<&'static str>) {
    let unreadable = (Readings::UNREADABLE, None);
    let text = text.strip_prefix('\'').unwrap_or(text);
    let (text, percent) = text.strip_suffix('%').map_or((text, 0), |rest| (rest, 2));
    let (Some(first), Some(last)) = (
        text.find(|c: char| c.is_ascii_digit()),
        text.rfind(|c: char| c.is_ascii_digit()),
    ) else {
        // Accounting formats write nothing as a dash beside the currency.
        let symbol = text
            .strip_suffix('-')
            .or(text.strip_prefix('-'))
            .and_then(|rest| currency::recognise(rest.trim()));
        return symbol.map_or(unreadable, |_| {
            (
                Readings::always(Some(Decimal {
                    digits: 0,
                    scale: 0,
                })),
                symbol,
            )
        });
    };
    // The point in `Rs.200` ends the abbreviation.
    let has_bare_decimals = text[..first]
        .strip_suffix(['.', ','])
        .is_some_and(|rest| !rest.ends_with(char::is_alphabetic));
    let first = first - usize::from(has_bare_decimals);
    let (before, after) = (&text[..first], &text[last + 1..]);
    let is_minus = |c: char| matches!(c, '-' | '\u{2212}' | '\u{2013}');
    let bracketed = before.contains('(') && after.contains(')');
    let minuses = before.matches(is_minus).count() + after.matches(is_minus).count();
    let is_sign = |c: char| {
        is_minus(c) || c == '+' || c.is_whitespace() || (bracketed && matches!(c, '(' | ')'))
    };
    let currency = match (before.trim_matches(is_sign), after.trim_matches(is_sign)) {
        ("", "") => None,
        (token, "") | ("", token)
            if let Some(currency) = currency::recognise(token.trim_end_matches('.')) =>
        {
            Some(currency)
        }
        _ => return unreadable,
    };
    let body = &text[first..=last];
    let (mantissa, exponent) = body.split_once(['e', 'E']).unwrap_or((body, "0"));
    let (Ok(exponent), true) = (
        exponent.parse::<i16>(),
        minuses + usize::from(bracketed) <= 1,
    ) else {
        return unreadable;
    };
    let sign = if bracketed || minuses == 1 { -1 } else { 1 };
    let under = |mark, grouper| {
        let Decimal { digits, scale } =
            unsigned(mantissa, mark, grouper, mantissa.len() == body.len())?;
        Some(Decimal {
            digits: sign * digits,
            scale: scale - i32::from(exponent) + percent,
        })
    };
    (Readings([under('.', ','), under(',', '.')]), currency)
}

fn unsigned(text: &str, mark: char, grouper: char, may_group: bool) -> Option<Decimal> {
    let (whole, decimals) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole
        .split([grouper, ' ', '\u{a0}', '\u{202f}', '\'', '’'])
        .collect();
    if let [first, middle @ .., last] = groups.as_slice() {
        // Lakhs and crores are grouped in twos: 12,34,567.
        let even = |size| {
            middle.iter().all(|group| group.len() == size) && (1..=size).contains(&first.len())
        };
        if !(may_group && last.len() == 3 && !first.starts_with('0') && (even(3) || even(2))) {
            return None;
        }
    }
    let push = |digits: i128, c: char| digits.checked_mul(10)?.checked_add(c.to_digit(10)?.into());
    let digits = groups
        .iter()
        .flat_map(|group| group.chars())
        .chain(decimals.chars())
        .try_fold(0, push)?;
    Some(Decimal {
        digits,
        scale: decimals.len() as i32,
    })
}

/// A share is a number, but never an amount of money.
pub(crate) fn is_percentage(cell: &Cell) -> bool {
    matches!(cell, Cell::Text(text) if text.ends_with('%'))
}
