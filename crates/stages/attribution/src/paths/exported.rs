//! Paths as other tools write them: as lists, with repeats counted, between start and end markers,
//! and with a row of totals.

use std::borrow::Cow;

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;
use marketkit_core::words::{plain, quoted, thousands};

use super::{Path, text};

const MAX_REPEATS: usize = 1_000;
const STARTS: [&str; 1] = ["start"];
const ENDS: [&str; 4] = ["conversion", "null", "noconversion", "nonconversion"];

pub(super) struct PathFormat<'a> {
    separator: &'a str,
    is_list: bool,
    /// Whether every path has the marker. Otherwise only one in brackets is a marker, since
    /// "Conversion" can be a channel.
    has_start: bool,
    has_end: bool,
}

fn is_marker(name: &str, markers: &[&str]) -> bool {
    name.len() <= 20 && markers.contains(&plain(name).as_str())
}

/// `Search × 3`, `Search x 3` or `Search (x3)`, but not `Banner 300 x 250`.
fn repeats(piece: &str) -> Option<(&str, usize)> {
    let open = piece.trim_end_matches(')');
    let before = open.trim_end_matches(|c: char| c.is_ascii_digit());
    let (count, before) = (open[before.len()..].parse().ok()?, before.trim_end());
    let name = ["(×", "×", "(x", " x"]
        .into_iter()
        .find_map(|sign| before.strip_suffix(sign))?
        .trim_end();
    let last_word = name.rsplit(' ').next()?;
    (count > 1 && !last_word.chars().all(|c| c.is_ascii_digit())).then_some((name, count))
}

impl<'a> PathFormat<'a> {
    pub fn of(paths: &StringChunked, separator: Option<&'a str>) -> Result<Self> {
        let given = || {
            paths
                .iter()
                .flatten()
                .map(str::trim)
                .filter(|path| !path.is_empty())
        };
        let is_list = given()
            .all(|path| path.starts_with('[') && path.ends_with(']') && !path.contains("] >"));
        let separator = match separator {
            Some(separator) => text::check_separator(separator)?,
            None if is_list => ",",
            None => text::find_separator(paths)?,
        };
        let unmarked = Self {
            separator,
            is_list,
            has_start: false,
            has_end: false,
        };
        let all = |has: fn(&[Cow<str>]) -> bool| {
            given().nth(1).is_some() && given().all(|path| has(&unmarked.pieces(path)))
        };
        let has_start = all(|pieces| matches!(pieces, [first, _, ..] if is_marker(first, &STARTS)));
        let has_end = all(|pieces| matches!(pieces, [.., _, last] if is_marker(last, &ENDS)));
        Ok(Self {
            has_start,
            has_end,
            ..unmarked
        })
    }

    fn pieces<'b>(&'b self, path: &'b str) -> Vec<Cow<'b, str>> {
        if !self.is_list {
            return text::split(path, self.separator).collect();
        }
        let (mut rest, mut pieces) = (
            path.trim()
                .trim_start_matches('[')
                .trim_end_matches(']')
                .trim(),
            Vec::new(),
        );
        while let Some(first) = rest.chars().next() {
            let quoted = matches!(first, '"' | '\'')
                .then(|| rest[1..].split_once(first))
                .flatten();
            let (name, after) = quoted
                .or_else(|| rest.split_once(self.separator))
                .unwrap_or((rest, ""));
            pieces.extend(
                Some(name.trim())
                    .filter(|name| !name.is_empty())
                    .map(Cow::from),
            );
            rest = after.trim_start();
        }
        pieces
    }

    pub fn channels(&self, path: &str, coder: &mut Coder) -> Result<Vec<u32>> {
        let pieces = self.pieces(path);
        let mut channels = Vec::new();
        for (place, piece) in pieces.iter().enumerate() {
            let is_bracketed = piece.starts_with('(');
            if (place == 0 && (self.has_start || is_bracketed) && is_marker(piece, &STARTS))
                || (place + 1 == pieces.len()
                    && (self.has_end || is_bracketed)
                    && is_marker(piece, &ENDS))
            {
                continue;
            }
            let (name, count) = repeats(piece).unwrap_or((piece, 1));
            if count > MAX_REPEATS {
                let cause = format!(
                    "{} repeats a channel more than the limit of {} times",
                    quoted(piece),
                    thousands(MAX_REPEATS)
                );
                return Err(Error::failed(cause).fix("take that path out; it is probably a bot's"));
            }
            channels.extend(std::iter::repeat_n(coder.code(Some(name)), count));
        }
        Ok(channels)
    }
}

/// The row without a path whose figures are those of all the others together.
pub(super) fn total_row(paths: &[Path]) -> Option<usize> {
    let figures: [fn(&Path) -> Money; 3] = [
        |path| path.all.conversions,
        |path| path.all.non_conversions,
        |path| path.value,
    ];
    let sums = figures.map(|figure| paths.iter().map(figure).sum::<Money>());
    let is_total = |path: &Path| {
        path.channels.is_empty() && figures.map(|figure| figure(path) + figure(path)) == sums
    };
    paths
        .iter()
        .position(is_total)
        .filter(|_| paths.len() > 2 && sums[0].0 > 0)
}

#[cfg(test)]
mod tests {
    use super::repeats;

    #[test]
    fn a_count_repeats_a_channel_but_a_banner_size_does_not() {
        for piece in ["Search × 3", "Search x 3", "Search (x3)"] {
            assert_eq!(repeats(piece), Some(("Search", 3)));
        }
        assert_eq!(repeats("Banner 300 x 250"), None);
    }
}
