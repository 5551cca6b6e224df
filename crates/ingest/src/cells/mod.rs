//! One cell, and the ways to read it.

pub(crate) mod date;
pub(crate) mod flag;
pub(crate) mod id;
pub(crate) mod number;

use std::borrow::Cow;

use chrono::NaiveDateTime;

/// A value as its file stores it. Only `Text` depends on how people write dates and numbers.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Empty,
    /// Trimmed, and not empty.
    Text(Cow<'a, str>),
    /// `digits / 10^scale`.
    Exact {
        digits: i128,
        scale: u32,
    },
    Float(f64),
    /// A time without a zone.
    Clock(NaiveDateTime),
    Instant(i64),
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a str) -> Self {
        let is_padding = |byte: Option<&u8>| byte.is_some_and(|byte| !byte.is_ascii_graphic());
        let padded = is_padding(text.as_bytes().first()) || is_padding(text.as_bytes().last());
        match if padded {
            text.trim_matches(|c: char| {
                c.is_whitespace() || matches!(c, '\0' | '\u{feff}' | '\u{200b}')
            })
        } else {
            text
        } {
            "" => Self::Empty,
            text => Self::Text(Cow::Borrowed(text)),
        }
    }

    pub fn owned_text(text: &str) -> Cell<'static> {
        Cell::text(text).into_owned()
    }
    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Empty => Cell::Empty,
            Self::Text(text) => Cell::Text(Cow::Owned(text.into_owned())),
            Self::Exact { digits, scale } => Cell::Exact { digits, scale },
            Self::Float(value) => Cell::Float(value),
            Self::Clock(clock) => Cell::Clock(clock),
            Self::Instant(instant) => Cell::Instant(instant),
        }
    }

    pub fn integer(value: impl Into<i128>) -> Self {
        Self::Exact {
            digits: value.into(),
            scale: 0,
        }
    }

    /// Empty, or a word that programs write for a missing value.
    pub fn is_missing(&self) -> bool {
        const WORDS: [&str; 10] = [
            "null", "nan", "n/a", "na", "#n/a", "<na>", "none", "\\n", "-", "(null)",
        ];
        match self {
            Self::Empty => true,
            Self::Text(text) => {
                text.len() <= 6
                    && !text.as_bytes()[text.len() - 1].is_ascii_digit()
                    && WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
            }
            Self::Float(value) => value.is_nan(),
            _ => false,
        }
    }

    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Exact { digits, scale: 0 } if let Ok(whole) = i64::try_from(*digits) => {
                whole.to_string().into()
            }
            Self::Exact { digits, scale } => {
                marketkit_core::money::decimal_text(*digits, *scale as usize).into()
            }
            Self::Float(value) => value.to_string().into(),
            Self::Clock(clock) => clock.to_string().into(),
            Self::Instant(instant) => chrono::DateTime::from_timestamp_micros(*instant)
                .unwrap_or_default()
                .to_rfc3339()
                .into(),
        }
    }
}

/// What a cell means under each of `N` conventions; `None` where it cannot be read so.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Readings<T, const N: usize>(pub [Option<T>; N]);

impl<T: Copy + PartialEq, const N: usize> Readings<T, N> {
    pub const UNREADABLE: Self = Self([None; N]);

    pub fn always(value: Option<T>) -> Self {
        Self([value; N])
    }

    /// Whether the convention matters.
    pub fn differ(&self) -> bool {
        self.0.iter().any(|reading| *reading != self.0[0])
    }

    /// A bit for each convention under which the cell can be read.
    pub fn mask(&self) -> usize {
        self.0
            .iter()
            .enumerate()
            .map(|(index, reading)| usize::from(reading.is_some()) << index)
            .sum()
    }

    /// The reading under the first convention that has one.
    pub fn first(&self) -> Option<T> {
        self.0.into_iter().flatten().next()
    }

    /// Without a convention, only a cell that means the same under all of them is read.
    pub fn under(&self, convention: Option<usize>) -> Option<T> {
        convention.map_or_else(
            || self.0[0].filter(|_| !self.differ()),
            |index| self.0[index],
        )
    }
}
