//! Numbers and names as messages and reports write them.

use std::borrow::Cow;
use std::fmt::Display;

/// `1234567` as `1,234,567`. What was rounded to zero has no sign.
pub fn thousands(number: impl Display) -> String {
    let mut text = number.to_string();
    if text.starts_with("-0") && text.bytes().all(|byte| b"-0.".contains(&byte)) {
        text.remove(0);
    }
    let start = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    let mut grouped = text;
    while end > start + 3 {
        end -= 3;
        grouped.insert(end, ',');
    }
    grouped
}

/// `1 row`, `2,000 rows`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = thousands(count);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// `1 person`, `2,000 people`.
pub fn people(count: usize) -> String {
    format!(
        "{} {}",
        thousands(count),
        if count == 1 { "person" } else { "people" }
    )
}

/// A share as a percentage that never rounds some to none or most to all.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        p if p > 0.0 && p < 0.05 => "<0.1%".into(),
        p if (99.95..100.0).contains(&p) => ">99.9%".into(),
        p => format!("{}%", format!("{p:.1}").trim_end_matches(".0")),
    }
}

/// `a, b and c`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        None => "none".into(),
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} and {last}", items.join(", ")),
    }
}

/// The first `most` of `items` as a list, and how many more there are.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(most)
        .map(|item| item.to_string())
        .collect();
    list(
        shown.into_iter().chain(
            Some(items.count())
                .filter(|&more| more > 0)
                .map(|more| format!("{} more", thousands(more))),
        ),
    )
}

/// An estimate to about three digits, or to the unit if it has more.
pub fn figure(value: f64) -> String {
    let decimals = if value == 0.0 {
        0
    } else {
        (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize
    };
    thousands(format!("{value:.decimals$}"))
}

/// A name without its letter case, spacing and punctuation.
pub fn plain(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The words of a name, in lower case. `orderID_gross` has three.
pub fn split(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        spaced.extend((c.is_uppercase() && previous.is_lowercase()).then_some(' '));
        spaced.push(c);
        previous = c;
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// A value from a user's file, short and free of control characters, for a message.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut shown = printable(&text.chars().take(LONGEST).collect::<String>());
    if text.chars().nth(LONGEST).is_some() {
        shown.push('…');
    }
    format!("`{shown}`")
}

/// Text that cannot drive a terminal: control characters are written as escapes.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

/// Text for a CSV file, with an apostrophe before anything that a spreadsheet would run as a
/// formula.
pub fn with_formula_guard(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// The inverse of [`with_formula_guard`].
pub fn without_formula_guard(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .unwrap_or(text)
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches([' ', '\''])
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
        && text.parse::<f64>().is_err()
}

/// The fix for a name that is not among `known`: the one that was probably meant, else all of them.
pub fn suggest<T: AsRef<str>>(name: &str, known: impl IntoIterator<Item = T>) -> String {
    let known: Vec<T> = known.into_iter().collect();
    let name = name.to_lowercase();
    let closeness = |other: &str| {
        let other = other.to_lowercase();
        let one_slip = name.len() > 1 && strsim::damerau_levenshtein(&name, &other) <= 1;
        strsim::jaro_winkler(&name, &other).max(if one_slip { 0.9 } else { 0.0 })
    };
    let scored = known
        .iter()
        .map(|other| (closeness(other.as_ref()), other.as_ref()));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, meant)) if score >= 0.82 => format!("did you mean {}?", quoted(meant)),
        Some(_) => {
            let names: Vec<String> = known.iter().map(|other| quoted(other.as_ref())).collect();
            format!("use one of {}", names.join(", "))
        }
        None => "remove it: there is none to choose from".into(),
    }
}

/// Whether `name` fits `pattern` in any letter case and with a space for `_`, where one `*` stands
/// for any text. If so, gives that text.
pub fn wildcard<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    let is_same =
        |a: &str, b: &str| a.to_lowercase().replace(' ', "_") == b.to_lowercase().replace(' ', "_");
    let Some((start, end)) = pattern.split_once('*') else {
        return is_same(pattern.trim(), name.trim()).then_some("");
    };
    let (head, rest) = name.split_at_checked(start.len())?;
    let (middle, tail) = rest.split_at_checked(rest.len().checked_sub(end.len())?)?;
    (is_same(head, start) && is_same(tail, end)).then_some(middle)
}

/// `top_customers` as `Top customers`.
pub fn title(name: &str) -> String {
    const ACRONYMS: [&str; 21] = [
        "aov", "arr", "auc", "cac", "cpa", "cpc", "cpm", "crm", "ctr", "id", "kpi", "ltv", "mrr",
        "rfm", "roas", "roi", "sku", "sms", "tv", "url", "utm",
    ];
    let word = |word: &str| {
        if ACRONYMS.contains(&word) {
            word.to_uppercase()
        } else {
            word.into()
        }
    };
    let spaced = name.split('_').map(word).collect::<Vec<String>>().join(" ");
    let mut letters = spaced.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// Whether `name` is `pattern`, in any letter case and spacing. A `*` stands for any text.
pub fn is_named(pattern: &str, name: &str) -> bool {
    let (name, mut pieces) = (plain(name), pattern.split('*').map(plain));
    let rest = name.strip_prefix(&pieces.next().unwrap_or_default());
    let Some(end) = pieces.next_back() else {
        return rest == Some("");
    };
    let rest = pieces.fold(rest, |rest, piece| Some(rest?.split_once(&piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(&end))
}
