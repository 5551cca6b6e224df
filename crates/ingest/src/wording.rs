//! What a header says, word by word, for columns that no list of names has.

use marketkit_core::currency;
use marketkit_core::prelude::*;

use crate::languages;
use crate::names::{normal, plain};

/// Words of a figure that is derived from the one that is wanted, or is that of another period.
const DERIVED: &str = "per rate ratio avg average mean median min max pct percent percentage share index score rank cpc cpm cpa ctr roas roi acos \
    previous prior last change diff growth cumulative target goal forecast predicted expected lifetime";

/// Words that say what a column is. Case, order and a plural's s do not matter.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    /// Ways to say it, best first. Each lists the words that a header must have, with `|` between
    /// synonyms: "customer|member id|number".
    has: Vec<String>,
    /// Words that rule a header out. For a number, those of a rate, an average or another period
    /// always do.
    #[serde(default)]
    not: String,
}

/// The words of a header, in lower case, in English where that is known, and without a currency.
#[derive(Clone, Debug, Default)]
pub(crate) struct Words(Vec<String>);

fn stem(word: &str) -> &str {
    word.strip_suffix('s')
        .filter(|stem| stem.len() > 2)
        .unwrap_or(word)
}

impl Words {
    pub fn of(header: &str) -> Self {
        let (mut spaced, mut last) = (String::new(), ' ');
        for own in header.chars() {
            if last.is_ascii_digit() != own.is_ascii_digit() {
                spaced.push(' ');
            }
            match own {
                '/' => spaced.push_str(" per "),
                '%' => spaced.push_str(" percent "),
                '#' | '№' => spaced.push_str(" number "),
                _ => spaced.push(own),
            }
            last = own;
        }
        let is_currency = |word: &String| {
            currency::recognise(word)
                .or(currency::recognise(&words::title(word)))
                .is_some()
        };
        let words = words::split(&spaced)
            .into_iter()
            .filter(|word| !is_currency(word));
        let english = words
            .map(|word| plain(&word))
            .map(|word| languages::english_words(&word).unwrap_or(word));
        Self(
            english
                .flat_map(|own| {
                    own.split_whitespace()
                        .map(|word| stem(word).into())
                        .collect::<Vec<_>>()
                })
                .collect(),
        )
    }

    /// Whether it has one of `words`, which have spaces or `|` between them.
    pub fn has_any(&self, words: &str) -> bool {
        words
            .split([' ', '|'])
            .any(|word| self.0.iter().any(|own| own == stem(word)))
    }

    /// Whether it has no word but `words`.
    pub fn is_within(&self, words: &str) -> bool {
        self.0
            .iter()
            .all(|own| words.split(' ').any(|word| own == stem(word)))
    }

    /// As one plain name.
    pub fn joined(&self) -> String {
        self.0.concat()
    }

    pub fn is_derived(&self) -> bool {
        self.has_any(DERIVED)
    }
}

impl Wording {
    /// How well a header fits, if it does. Lower is better: an earlier way to say it, then fewer
    /// other words.
    pub(crate) fn rank(&self, words: &Words, is_number: bool) -> Option<(usize, usize)> {
        if words.has_any(&self.not) || (is_number && words.is_derived()) {
            return None;
        }
        let way = self
            .has
            .iter()
            .position(|way| way.split(' ').all(|synonyms| words.has_any(synonyms)))?;
        Some((way, words.0.len()))
    }
}

/// Whether a header names something by which a report is broken down, such as the device.
pub fn is_breakdown(header: &str) -> bool {
    const BREAKDOWNS: &str = "device network age gender country region city dma market placement publisher hour language audience segment";
    let is_one = |name: &str| {
        let words = Words::of(name);
        words.has_any(BREAKDOWNS)
            && !words
                .has_any("bid adj targeted targeting clicks conversions cross rate share percent")
    };
    is_one(header) || languages::english_headers(&normal(header)).any(|name| is_one(name))
}
