//! A length of time as people write it: `90s`, `5 minutes`, `28d`, `1 month`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

const DAY: u64 = 86_400_000;

/// Each unit's name, abbreviations, and milliseconds.
const UNITS: [(&str, &[&str], u64); 8] = [
    ("millisecond", &["ms"], 1),
    ("second", &["s", "sec"], 1_000),
    ("minute", &["m", "min"], 60_000),
    ("hour", &["h"], 3_600_000),
    ("day", &["d"], DAY),
    ("week", &["w"], 7 * DAY),
    ("month", &["mo"], 30 * DAY),
    ("year", &["y"], 365 * DAY),
];

/// A length of time, such as "90s", "5 minutes", "28d" or "1 month".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Span {
    count: u32,
    unit: usize,
}

/// How a span is counted on a calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    /// A fixed length, whatever the clocks do.
    Micros(i64),
    /// Local days.
    Days(i64),
    /// Calendar months.
    Months(i64),
}

impl Span {
    /// `count` seconds.
    pub const fn seconds(count: u32) -> Self {
        Self { count, unit: 1 }
    }

    /// `count` minutes.
    pub const fn minutes(count: u32) -> Self {
        Self { count, unit: 2 }
    }

    /// `count` days.
    pub const fn days(count: u32) -> Self {
        Self { count, unit: 4 }
    }

    /// A month counts as 30 days and a year as 365.
    pub fn duration(self) -> Duration {
        Duration::from_millis(u64::from(self.count) * UNITS[self.unit].2)
    }

    /// Rounded down.
    pub fn whole_days(self) -> i32 {
        (self.duration().as_millis() / u128::from(DAY)) as i32
    }

    /// The [`duration`](Self::duration) in microseconds.
    pub fn micros(self) -> i64 {
        self.duration().as_micros() as i64
    }

    /// The span as a calendar counts it, where days and months vary in length.
    pub fn stride(self) -> Stride {
        match (UNITS[self.unit].0, i64::from(self.count)) {
            ("year", count) => Stride::Months(12 * count),
            ("month", count) => Stride::Months(count),
            ("week", count) => Stride::Days(7 * count),
            ("day", count) => Stride::Days(count),
            _ => Stride::Micros(self.micros()),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let (count, word) = lower.split_at(
            lower
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(lower.len()),
        );
        let word = word.trim();
        let unit = UNITS.iter().position(|(name, short, _)| {
            word.strip_suffix('s').unwrap_or(word) == *name || short.contains(&word)
        });
        let count = if count.is_empty() {
            Some(1)
        } else {
            count.parse().ok().filter(|&count| count <= 100_000)
        };
        let span = count.zip(unit).map(|(count, unit)| Self { count, unit });
        span.ok_or_else(|| {
            format!(
                "{} is not a length of time, expected one such as \"30s\", \"5 minutes\" or \"28d\"",
                words::quoted(text)
            )
        })
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            self.count,
            UNITS[self.unit].0,
            if self.count == 1 { "" } else { "s" }
        )
    }
}
