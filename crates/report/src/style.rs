//! How a column's numbers are written. The page's script gets the same [`Style`], and decides
//! nothing.

use marketkit_core::chart::{Format, Values};
use marketkit_core::words;
use serde::Serialize;

const MONEY: [&str; 19] = [
    "amount", "aov", "arr", "budget", "cac", "cost", "cpa", "cpc", "cpm", "ltv", "monetary", "mrr",
    "price", "profit", "refunds", "revenue", "sales", "spend", "spent",
];
const SHARES: [&str; 7] = [
    "chance",
    "ctr",
    "probability",
    "rate",
    "retention",
    "roi",
    "share",
];
/// With one of these in its name, a column is not money, whatever else the name says.
const NOT_MONEY: [&str; 12] = [
    "change", "count", "days", "growth", "index", "pct", "percent", "rank", "ratio", "roas",
    "score", "units",
];

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Style {
    pub prefix: String,
    pub suffix: &'static str,
    /// What the stored number is multiplied by.
    pub scale: f64,
    pub decimals: usize,
    /// Whether thousands are set apart.
    pub grouped: bool,
}

/// The format of a column that nobody has given one. `values` is `None` for a ratio.
pub(crate) fn guess(name: &str, values: Option<&Values>) -> Format {
    let words = words::split(name);
    let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    let ends = |known: &[&str]| {
        words
            .last()
            .is_some_and(|word| known.contains(&word.as_str()))
    };
    match values {
        Some(Values::Dates(_) | Values::Texts(_)) => Format::Text,
        Some(Values::Integers(_)) if ends(&["id", "year"]) => Format::Text,
        Some(Values::Integers(_)) => Format::Integer,
        // A rate of 12.5 is in percent already, or is an exchange rate.
        Some(Values::Numbers(numbers))
            if ends(&["rate"]) && numbers.iter().flatten().any(|number| number.abs() > 1.0) =>
        {
            Format::Number
        }
        _ if ends(&SHARES) => Format::Percent,
        _ if has(&["roas"]) => Format::Ratio,
        _ if has(&MONEY) && !has(&NOT_MONEY) && !has(&SHARES) => Format::Money,
        _ => Format::Number,
    }
}

impl Style {
    /// With as many decimals as the typical one of `numbers` needs, so that a column's figures line
    /// up.
    pub fn new(format: Format, numbers: impl Iterator<Item = f64>, currency: Option<&str>) -> Self {
        let mut sizes: Vec<f64> = numbers.map(f64::abs).filter(|size| *size > 0.0).collect();
        sizes.sort_by(f64::total_cmp);
        let typical = sizes.get(sizes.len() / 2).copied().unwrap_or(1.0);
        let three_digits = |size: f64| (2.0 - size.log10().floor()).clamp(0.0, 6.0) as usize;
        let decimals = match format {
            Format::Integer | Format::Text => 0,
            Format::Percent if typical < 0.01 => 2,
            Format::Percent => 1,
            Format::Money if typical >= 1_000.0 => 0,
            Format::Money if typical < 0.1 => three_digits(typical),
            Format::Money | Format::Ratio => 2,
            Format::Number if sizes.iter().all(|size| size.fract() == 0.0) => 0,
            Format::Number => three_digits(typical),
        };
        let prefix = match currency.filter(|_| format == Format::Money) {
            Some(code) if code.chars().count() > 1 => format!("{code}\u{a0}"),
            symbol => symbol.unwrap_or_default().into(),
        };
        let (suffix, scale) = if format == Format::Percent {
            ("%", 100.0)
        } else {
            ("", 1.0)
        };
        Self {
            prefix,
            suffix,
            scale,
            decimals,
            grouped: format != Format::Text,
        }
    }

    pub fn write(&self, number: f64) -> String {
        let unit = 10_f64.powi(self.decimals as i32);
        let size = (number.abs() * self.scale * unit).round() / unit;
        let digits = format!("{size:.*}", self.decimals);
        let digits = if self.grouped {
            words::thousands(digits)
        } else {
            digits
        };
        format!(
            "{}{}{digits}{}",
            if number < 0.0 && size > 0.0 {
                "−"
            } else {
                ""
            },
            self.prefix,
            self.suffix
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_written_by_its_name_and_its_size() {
        for (name, number, expected) in [
            ("aov", 8_300_065.814, "£8,300,066"),
            ("aov", 21.456, "£21.46"),
            ("net_revenue", -0.004, "−£0.00400"),
            ("revenue_share", 0.2345, "23.5%"),
            ("revenue_growth", 0.2345, "0.235"),
            ("exchange_rate", 1.1712, "1.17"),
            ("roas", 3.0, "3.00"),
            ("visits", 1_200.0, "1,200"),
        ] {
            let format = guess(name, Some(&Values::Numbers(vec![Some(number)])));
            assert_eq!(
                Style::new(format, [number].into_iter(), Some("£")).write(number),
                expected
            );
        }
    }
}
