//! What platforms write in an account's own language. All layouts share the tables in `languages/`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use marketkit_core::prelude::*;

use crate::names::plain;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/languages");
static ALL: LazyLock<Vec<Language>> = LazyLock::new(|| {
    FILES
        .files()
        .filter_map(|file| toml::from_str(file.contents_utf8()?).ok())
        .map(Language::indexed)
        .collect()
});
static TOTALS: LazyLock<PlHashSet<String>> = LazyLock::new(|| {
    ALL.iter()
        .flat_map(|language| &language.totals)
        .map(|label| plain(label))
        .collect()
});

static ENGLISH_WORDS: LazyLock<PlHashMap<&str, &str>> = LazyLock::new(|| {
    let entries = ALL.iter().flat_map(|language| &language.words);
    entries
        .flat_map(|(english, own)| own.split(' ').map(|own| (own, english.as_str())))
        .collect()
});

/// Their first three bytes, by which nearly every other cell is told from them at once.
static TOTAL_STARTS: LazyLock<Vec<[u8; 3]>> = LazyLock::new(|| {
    let labels = ALL.iter().flat_map(|language| &language.totals);
    labels
        .filter_map(|label| label.as_bytes().first_chunk().copied())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
});

fn may_be_total(text: &str) -> bool {
    let start = text
        .as_bytes()
        .first_chunk::<3>()
        .map(|start| start.map(|byte| byte.to_ascii_lowercase()));
    start.is_some_and(|start| {
        !start.is_ascii()
            || (!start[0].is_ascii_digit()
                && TOTAL_STARTS
                    .iter()
                    .any(|own| own[0] == start[0] && *own == start))
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Language {
    /// Whether 1.2.2026 is in February.
    pub day_first: bool,
    /// How each month's name can start.
    months: Vec<Vec<String>>,
    /// The same for the days of the week.
    weekdays: Vec<String>,
    /// The labels of total rows.
    totals: Vec<String>,
    /// For the English words of headers, the same in this language, without accents. Those that
    /// another table has are left out.
    words: BTreeMap<String, String>,
    /// For each English header, what it can be called.
    headers: BTreeMap<String, Vec<String>>,
    /// The same for the words in cells and titles that layouts look for.
    cells: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    english_headers: PlHashMap<String, Vec<String>>,
    /// In lower case with their English, the longest first.
    #[serde(skip)]
    phrases: Vec<(String, String)>,
}

impl Language {
    fn indexed(mut self) -> Self {
        for (english, own) in &self.headers {
            own.iter().for_each(|own| {
                self.english_headers
                    .entry(plain(own))
                    .or_default()
                    .push(english.clone())
            });
        }
        let cells = self
            .cells
            .iter()
            .flat_map(|(english, own)| own.iter().map(move |own| (own, english.as_str())));
        let phrases = cells.chain(self.totals.iter().map(|own| (own, "Total")));
        self.phrases = phrases
            .map(|(own, english)| (own.to_lowercase(), english.into()))
            .collect();
        self.phrases
            .sort_by_key(|(own, _)| std::cmp::Reverse(own.len()));
        self
    }

    /// The one that knows the most of these plain headers. One alone, such as `Tag` or `Data`, may
    /// be English.
    pub fn of(header: &[String]) -> Option<&'static Self> {
        let known = |language: &Self| {
            header
                .iter()
                .filter(|name| language.english_headers.contains_key(*name))
                .count()
        };
        ALL.iter()
            .filter(|language| known(language) > 1)
            .max_by_key(|language| known(language))
    }

    /// The English headers that a plain one can stand for.
    pub fn english_headers(&self, header: &str) -> &[String] {
        self.english_headers.get(header).map_or(&[], Vec::as_slice)
    }

    /// `text` in lower case, with the words that layouts look for in English.
    pub fn translate(&self, text: &str) -> String {
        let text = text
            .to_lowercase()
            .replace(['\u{a0}', '\u{202f}'], " ")
            .replace('：', ":")
            .replace('’', "'");
        self.phrases.iter().fold(text, |text, (own, english)| {
            if text.contains(own) {
                text.replace(own, english)
            } else {
                text
            }
        })
    }
}

/// The English headers that a plain one can stand for in any language.
pub(crate) fn english_headers(header: &str) -> impl Iterator<Item = &'static String> {
    ALL.iter()
        .flat_map(move |language| language.english_headers(header))
}

/// A header's plain word in English, which may be several or none. German and Dutch write two words
/// as one.
pub(crate) fn english_words(word: &str) -> Option<String> {
    let known = |word: &str| ENGLISH_WORDS.get(word).copied();
    let compound = |(at, _)| {
        let (first, second) = word.split_at(at);
        let is_shared = |word: &str| ["order", "id", "nr", "name", "code"].contains(&word);
        let part = |word| {
            known(word)
                .filter(|own| !own.is_empty())
                .or(is_shared(word).then_some(word))
        };
        (!is_shared(first) || !is_shared(second)).then_some(format!(
            "{} {}",
            part(first)?,
            part(second)?
        ))
    };
    known(word)
        .map(str::to_owned)
        .or_else(|| word.char_indices().skip(4).find_map(compound))
}

/// The number of the month whose name `word`, in lower case, is.
pub(crate) fn month(word: &str) -> Option<u32> {
    let is_named = |names: &Vec<String>| names.iter().any(|start| word.starts_with(start.as_str()));
    ALL.iter()
        .find_map(|language| language.months.iter().position(is_named))
        .map(|index| index as u32 + 1)
}

pub(crate) fn is_weekday(word: &str) -> bool {
    ALL.iter()
        .flat_map(|language| &language.weekdays)
        .any(|start| word.starts_with(start.as_str()))
}

/// Whether a cell is a label such as `Total`, `Gesamt: Konto`, `Total of 12 results` or
/// `Grand Totals (9 records)`.
pub(crate) fn is_total(text: &str) -> bool {
    if !may_be_total(text) {
        return false;
    }
    let end = text.find([':', '：', '(']).or_else(|| {
        let (start, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        // A count and its noun, but not the year in `Total 2025 Sale`.
        rest.split_once(' ')
            .filter(|(count, noun)| count.len() != 4 && noun.starts_with(char::is_lowercase))?;
        Some(
            [" of ", " de ", " di "]
                .iter()
                .find_map(|word| start.strip_suffix(word))
                .unwrap_or(start)
                .len(),
        )
    });
    let label = &text[..end.unwrap_or(text.len())];
    (1..30).contains(&label.len()) && TOTALS.contains(&plain(label))
}

/// Whether a cell ends as `Search total` does. So can the name of a campaign.
pub(crate) fn ends_in_total(text: &str) -> bool {
    let last = text
        .bytes()
        .rposition(|byte| byte == b' ')
        .map_or("", |space| &text[space + 1..]);
    last.len() > 4 && last.starts_with(['T', 't', 'G', 'g']) && is_total(last)
}

/// Whether a cell says `All`, as a pivot table's subtotals do.
pub(crate) fn is_all(text: &str, language: Option<&Language>) -> bool {
    let own = language
        .and_then(|language| language.cells.get("All"))
        .into_iter()
        .flatten();
    let is_word = |word: &str| {
        if text.is_ascii() {
            text.trim_matches(['(', ')', '.'])
                .eq_ignore_ascii_case(word)
        } else {
            plain(text) == plain(word)
        }
    };
    text.len() < 13
        && ["all"]
            .into_iter()
            .chain(own.map(String::as_str))
            .any(is_word)
}
