//! Headers and labels in a form in which they can be compared.

use marketkit_core::{currency, words};
use unicode_normalization::UnicodeNormalization;

/// A header without its letter case, spacing, punctuation and currency: `Unit Price (EUR)` is
/// `unitprice`.
pub(crate) fn normal(header: &str) -> String {
    let named = match currency::in_header(header) {
        Some(_) => header
            .trim_end_matches([')', '）', ']', ' '])
            .rsplit_once([' ', '\u{a0}', '_', '(', '（', '['])
            .map_or(header, |(name, _)| name),
        None => header,
    };
    plain(named)
}

/// Without letter case, spacing, punctuation and accents, which people leave off.
pub(crate) fn plain(text: &str) -> String {
    if text.is_ascii() {
        return words::plain(text);
    }
    words::plain(
        &text
            .nfkd()
            .filter(|letter| !('\u{300}'..='\u{36f}').contains(letter))
            .nfc()
            .collect::<String>(),
    )
}

/// Whether a header says that its times are in UTC.
pub(crate) fn is_utc(header: &str) -> bool {
    normal(header).ends_with("utc")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spacing_accents_and_currency_do_not_count() {
        assert_eq!(normal("Unit Price (EUR)"), "unitprice");
        assert_eq!(normal("Coût_total"), "couttotal");
    }
}
