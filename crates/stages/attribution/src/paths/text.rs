//! A path as text: `Search > Email`, with `\>` for a `>` in a name.

use std::borrow::Cow;
use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use marketkit_core::words::quoted;

pub(super) const SEPARATOR: &str = " > ";

pub(super) fn join<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut path = String::new();
    for (index, name) in names.enumerate() {
        path.push_str(if index > 0 { SEPARATOR } else { "" });
        path.extend(name.chars().flat_map(|c| {
            matches!(c, '>' | '\\')
                .then_some('\\')
                .into_iter()
                .chain([c])
        }));
    }
    path
}

pub(super) fn split<'a>(path: &'a str, separator: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    let mut rest = Some(path);
    let pieces = std::iter::from_fn(move || {
        let text = rest?;
        let end =
            unescaped(text, separator.as_bytes()[0]).find(|&at| text[at..].starts_with(separator));
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(text[..end.unwrap_or(text.len())].trim())
    });
    let unescape = |name: &'a str| {
        if name.contains('\\') {
            name.split("\\\\")
                .map(|part| part.replace("\\>", ">"))
                .collect::<Vec<_>>()
                .join("\\")
                .into()
        } else {
            name.into()
        }
    };
    pieces.filter(|name| !name.is_empty()).map(unescape)
}

/// The places of `wanted` in `text`, except where a backslash makes it part of a name.
fn unescaped(text: &str, wanted: u8) -> impl Iterator<Item = usize> {
    let mut is_escaped = false;
    text.bytes().enumerate().filter_map(move |(at, byte)| {
        let is_plain = !(is_escaped && matches!(byte, b'>' | b'\\'));
        is_escaped = is_plain && byte == b'\\';
        (is_plain && byte == wanted).then_some(at)
    })
}

pub(super) fn check_separator(separator: &str) -> Result<&str> {
    let error = || {
        Error::usage("`separator` is empty")
            .fix("give the text between two channels, such as \">\"")
            .about("separator")
    };
    Some(separator)
        .filter(|separator| !separator.is_empty())
        .ok_or_else(error)
}

/// The one way in which `paths` separate their channels. With two, either may belong to a name.
pub(super) fn find_separator(paths: &StringChunked) -> Result<&'static str> {
    let mut separators: BTreeMap<&str, &str> = BTreeMap::new();
    for path in paths.iter().flatten() {
        let separator_at =
            |at: usize| match (path.as_bytes()[..at].last(), path.as_bytes().get(at + 1)) {
                (Some(b' '), Some(b' ')) => SEPARATOR,
                (Some(b'-'), _) => "->",
                (Some(b'='), _) => "=>",
                _ => ">",
            };
        for found in unescaped(path, b'>')
            .map(separator_at)
            .chain((!path.is_ascii() && path.contains('→')).then_some("→"))
        {
            let example = separators.entry(found).or_insert(path);
            if path.len() < example.len() || (path.len() == example.len() && path < *example) {
                *example = path;
            }
        }
    }
    let unclear = |cause: String, choices: String| {
        Err(Error::failed(cause)
            .fix(format!(
                "set `separator` to {choices} (--set separator_in_paths=… for a new project)"
            ))
            .about("separator"))
    };
    match Vec::from_iter(separators).as_slice() {
        [(only, _)] => Ok(only),
        [(a, first), (b, second), ..] => unclear(
            format!(
                "paths have both `{a}`, as in {}, and `{b}`, as in {}; either may be part of a channel's name",
                quoted(first),
                quoted(second)
            ),
            format!("\"{a}\" or \"{b}\""),
        ),
        [] => match paths
            .iter()
            .flatten()
            .filter(|path| path.contains([',', '|', ';']))
            .min()
        {
            Some(path) => unclear(
                format!(
                    "no path has a `>`, but {} may be several channels",
                    quoted(path)
                ),
                "the character between channels, or to \">\" if each path is one touch".into(),
            ),
            None => Ok(SEPARATOR),
        },
    }
}
