//! Exact amounts: whole millionths of a currency's unit.

use std::fmt::{self, Display};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use polars::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Result, words};

/// Decimals kept. Six holds the "micros" in which ad platforms report cost.
pub const SCALE: usize = 6;
/// Millionths in one unit.
pub const UNIT: i128 = 1_000_000;
/// Millionths in a hundredth of a unit.
pub const CENT: i128 = UNIT / 100;
/// The type under which amounts are stored.
pub const DATA_TYPE: DataType = DataType::Decimal(38, SCALE);

/// An amount in millionths. Its currency is the project's, unless its table has a column that says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "StoredMoney", try_from = "StoredMoney")]
pub struct Money(pub i128);

/// A number in JSON has 64 bits, so a larger amount is stored as its digits.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredMoney {
    Signed(i64),
    Unsigned(u64),
    Digits(String),
}

impl From<Money> for StoredMoney {
    fn from(Money(amount): Money) -> Self {
        amount
            .try_into()
            .map_or_else(|_| Self::Digits(amount.to_string()), Self::Signed)
    }
}

impl TryFrom<StoredMoney> for Money {
    type Error = std::num::ParseIntError;

    fn try_from(stored: StoredMoney) -> Result<Self, Self::Error> {
        Ok(Self(match stored {
            StoredMoney::Signed(amount) => amount.into(),
            StoredMoney::Unsigned(amount) => amount.into(),
            StoredMoney::Digits(digits) => digits.parse()?,
        }))
    }
}

impl Money {
    /// Rounded to the nearest millionth.
    pub fn from_f64(amount: f64) -> Self {
        Self((amount * UNIT as f64).round() as i128)
    }

    /// In whole units, for estimates. Sums should stay exact.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / UNIT as f64
    }

    /// This amount as a share of `whole`, which has no meaning unless `whole` is positive.
    pub fn share_of(self, whole: Money) -> Option<f64> {
        (whole.0 > 0).then(|| self.0 as f64 / whole.0 as f64)
    }

    /// Rounded to cents and grouped, for people: `GBP 1,234.50`.
    pub fn rounded(self, currency: Option<&str>) -> String {
        let number = words::thousands(decimal_text(divide_rounding(self.0, CENT), 2));
        match currency {
            Some(code) if code.chars().count() > 1 => format!("{code}\u{a0}{number}"),
            Some(symbol) => format!("{symbol}{number}"),
            None => number,
        }
    }
}

impl Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&decimal_text(self.0, SCALE))
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Money {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// `value / 10^scale` in full, without the zeros that trail past the second decimal.
pub fn decimal_text(value: i128, scale: usize) -> String {
    let digits = format!("{:0>width$}", value.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let kept = fraction.trim_end_matches('0').len().max(scale.min(2));
    let sign = if value < 0 { "-" } else { "" };
    let point = if kept == 0 { "" } else { "." };
    format!("{sign}{whole}{point}{}", &fraction[..kept])
}

/// Division by a positive number, with halves rounded away from zero.
pub fn divide_rounding(value: i128, by: i128) -> i128 {
    (value + value.signum() * (by / 2)) / by
}

/// `total` in parts that follow `weights`, which are not negative and not all zero. The parts add
/// up to it exactly, and none has the other sign.
pub fn split(total: i128, weights: &[f64]) -> impl Iterator<Item = i128> {
    let (all, size): (f64, i128) = (weights.iter().sum(), total.abs());
    // Conversions between floats and 128 bits are slow library calls, and nearly all amounts fit
    // in 64.
    let (small, is_small) = (size as i64 as f64, size < 1 << 62);
    let (mut weight_so_far, mut given) = (0.0, 0);
    weights.iter().map(move |weight| {
        weight_so_far += weight;
        let due = match weight_so_far / all {
            1.0.. => size,
            share if is_small => i128::from((small * share + 0.5) as i64),
            share => large_part(size, share),
        };
        let before = std::mem::replace(&mut given, due.min(size));
        (given - before) * total.signum()
    })
}

#[cold]
#[inline(never)]
fn large_part(size: i128, share: f64) -> i128 {
    (size as f64 * share) as i128
}

/// A column of amounts given in millionths.
pub fn column(name: &str, millionths: impl IntoIterator<Item = Option<i128>>) -> Column {
    let values: Int128Chunked = millionths.into_iter().collect();
    values
        .with_name(name.into())
        .into_decimal_unchecked(38, SCALE)
        .into_column()
}

/// The same where none is missing.
pub fn filled_column(name: &str, millionths: Vec<i128>) -> Column {
    Int128Chunked::from_vec(name.into(), millionths)
        .into_decimal_unchecked(38, SCALE)
        .into_column()
}

/// The values of any numeric column, in millionths.
pub fn millionths(column: &Column) -> Result<Int128Chunked> {
    Ok(column
        .strict_cast(&DATA_TYPE)?
        .decimal()?
        .physical()
        .clone())
}

/// The sum of any numeric column.
pub fn total(column: &Column) -> Result<Money> {
    Ok(Money(millionths(column)?.iter().flatten().sum()))
}
