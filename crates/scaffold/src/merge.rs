//! Making a template's change in a file that the user may have edited.

use std::ops::Range;

use diffy::{DiffOptions, Line as DiffLine};

/// A file's lines, each with what it is compared by: its place and its code, without the spacing
/// and the comment after it.
struct Lines<'a> {
    texts: Vec<&'a str>,
    /// The step or table that each line of TOML belongs to.
    places: Vec<String>,
    comment_mark: &'static str,
}

impl<'a> Lines<'a> {
    fn new(file: &str, text: &'a str) -> Self {
        let (texts, is_sql) = (Vec::from_iter(text.lines()), file.ends_with(".sql"));
        let is_header = |line: &str| {
            let name = split_comment(line, "#").0.trim_end();
            let is_name = |c: char| c.is_alphanumeric() || "[]_-.".contains(c);
            !is_sql && name.starts_with('[') && name.chars().all(is_name)
        };
        let (mut places, mut place) = (Vec::new(), String::new());
        for (index, line) in texts.iter().enumerate() {
            // A step's inner tables, such as its charts, belong to it.
            if is_header(line) && !line.trim_start_matches('[').starts_with("step.") {
                let mut block = texts[index + 1..].iter().take_while(|own| !is_header(own));
                let name = block.find_map(|own| {
                    let (key, value) = split_comment(own, "#").0.split_once('=')?;
                    (key.trim() == "name").then(|| value.trim().trim_matches(['"', '\'']))
                });
                place = name.unwrap_or(split_comment(line, "#").0).into();
            }
            places.push(place.clone());
        }
        Self {
            texts,
            places,
            comment_mark: if is_sql { "--" } else { "#" },
        }
    }

    fn parts(&self, line: usize) -> (&'a str, &'a str) {
        split_comment(self.texts[line], self.comment_mark)
    }

    fn key(&self, line: usize) -> String {
        let code: String = self
            .parts(line)
            .0
            .split('=')
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("=");
        format!("{}\t{code}\n", self.places[line])
    }

    fn is_remark(&self, line: usize) -> bool {
        let text = self.texts[line].trim();
        text.is_empty() || text.starts_with(self.comment_mark)
    }

    /// For each line, the same line in `other`.
    fn matches(&self, other: &Lines) -> Vec<Option<usize>> {
        let keys = |own: &Lines| {
            (0..own.texts.len())
                .map(|line| own.key(line))
                .collect::<String>()
        };
        let (from, to) = (keys(self), keys(other));
        let patch = DiffOptions::new()
            .set_context_len(self.texts.len() + other.texts.len())
            .create_patch(&from, &to);
        let Some(hunk) = patch.hunks().first() else {
            return (0..self.texts.len()).map(Some).collect();
        };
        let (mut matches, mut others) = (Vec::new(), 0..);
        for line in hunk.lines() {
            match line {
                DiffLine::Context(_) => matches.push(others.next()),
                DiffLine::Delete(_) => matches.push(None),
                DiffLine::Insert(_) => _ = others.next(),
            }
        }
        matches
    }

    /// Each run of lines that `new` replaces, with what replaces it.
    fn changes(&self, new: &Lines) -> Vec<(Range<usize>, Range<usize>)> {
        let kept = self.matches(new).into_iter().enumerate();
        let kept = kept.filter_map(|(old, new)| Some((old, new?)));
        let (mut changes, mut start) = (Vec::new(), (0, 0));
        for end in kept.chain([(self.texts.len(), new.texts.len())]) {
            let (gone, come) = (start.0..end.0, start.1..end.1);
            if gone.len() == come.len() {
                changes.extend(
                    gone.zip(come)
                        .map(|(old, new)| (old..old + 1, new..new + 1)),
                );
            } else {
                changes.push((gone, come));
            }
            start = (end.0 + 1, end.1 + 1);
        }
        changes
    }
}

/// The code of a line, and the comment after it with its spacing. A line that is only a comment
/// counts as code.
fn split_comment<'a>(line: &'a str, mark: &str) -> (&'a str, &'a str) {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, c) in line.char_indices() {
        match quote {
            None if line[at..].starts_with(mark) && !line[..at].trim().is_empty() => {
                return line.split_at(line[..at].trim_end().len());
            }
            None => quote = ['"', '\''].contains(&c).then_some(c),
            Some(open) if c == open && !is_escaped => quote = None,
            Some(_) => {}
        }
        is_escaped = quote == Some('"') && c == '\\' && !is_escaped;
    }
    (line, "")
}

/// The lines that go and come from `old` to `new`, which are versions of `file`.
pub(crate) fn changed_lines(file: &str, old: &str, new: &str) -> usize {
    let (old, new) = (Lines::new(file, old), Lines::new(file, new));
    let code =
        |own: &Lines, lines: Range<usize>| lines.filter(|&line| !own.is_remark(line)).count();
    let changes = old.changes(&new).into_iter();
    changes
        .map(|(gone, come)| code(&old, gone) + code(&new, come))
        .sum()
}

/// `own` with the change from `old` to `new`, which are versions of `file`. Where the user has
/// edited the very lines that change, the error lists the edits that are left for them to make.
pub(crate) fn merge(file: &str, old: &str, own: &str, new: &str) -> Result<String, String> {
    let [old, own, new] = [old, own, new].map(|text| Lines::new(file, text));
    let (of_old, of_new) = (old.matches(&own), new.matches(&own));
    // What takes the place of each of the user's lines, and of the end.
    let mut merged: Vec<String> = own.texts.iter().map(|line| format!("{line}\n")).collect();
    merged.push(String::new());
    let mut left = String::new();
    for (gone, come) in old.changes(&new) {
        let found: Vec<usize> = of_old[gone.clone()].iter().flatten().copied().collect();
        let before = gone
            .start
            .checked_sub(1)
            .map_or(Some(0), |line| Some(of_old[line]? + 1));
        let after = of_old
            .get(gone.end)
            .copied()
            .unwrap_or(Some(own.texts.len()));
        let has_no_more = |lines: Range<usize>| {
            lines
                .into_iter()
                .all(|line| found.contains(&line) || own.is_remark(line))
        };
        let is_made = found.iter().all(|&line| own.is_remark(line))
            && if come.is_empty() {
                found.is_empty()
                    && before
                        .zip(after)
                        .is_some_and(|(from, to)| has_no_more(from..to))
            } else {
                of_new[come.clone()].iter().all(Option::is_some)
            };
        let mut text: String = come
            .clone()
            .map(|line| format!("{}\n", new.texts[line]))
            .collect();
        match (found.first().zip(found.last()), before.or(after)) {
            _ if is_made => {}
            (Some((&first, &last)), _) if found.len() == gone.len() && has_no_more(first..last) => {
                let comment = own.parts(first).1;
                if come.len() == 1 && comment != old.parts(gone.start).1 {
                    text = format!("{}{comment}\n", new.parts(come.start).0);
                }
                for &line in &found {
                    let kept = merged[line].len() - own.texts[line].len() - 1;
                    merged[line].truncate(kept);
                }
                merged[first].push_str(&text);
            }
            (_, Some(line)) if gone.is_empty() => merged[line].insert_str(0, &text),
            _ => {
                let (verb, version, lines) = if come.is_empty() {
                    ("remove", &old, gone)
                } else {
                    ("write", &new, come)
                };
                let place = Some(&version.places[lines.start]).filter(|place| !place.is_empty());
                let place = place.map_or(String::new(), |place| format!(", in `{place}`"));
                left.push_str(&format!("\nin {file}{place}, {verb}:"));
                left.extend(lines.map(|line| format!("\n    {}", version.parts(line).0)));
            }
        }
    }
    if left.is_empty() {
        Ok(merged.concat())
    } else {
        Err(left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[[step]]\nname = \"a\"\nk = 1  # how many\nfloor = 0\n";
    const NEW: &str = "[[step]]\nname = \"a\"\nk = 2  # how many\nfloor = 0\n";

    #[test]
    fn edits_beside_the_change_and_a_copy_of_its_step_stay() {
        let own = "[[step]]\nname = 'a'\n# why\nk=1 # mine\nfloor = 5\n[[step]]\nname = \"b\"\nk = 1  # how many\nfloor = 0\n";
        assert_eq!(
            merge("a.toml", OLD, own, NEW),
            Ok(own.replace("k=1", "k = 2"))
        );
    }

    #[test]
    fn a_line_that_was_edited_is_left_to_the_user_until_it_has_the_change() {
        let own = OLD.replace("k = 1", "k = 7");
        assert_eq!(
            merge("a.toml", OLD, &own, NEW),
            Err("\nin a.toml, in `a`, write:\n    k = 2".into())
        );
        assert_eq!(merge("a.toml", OLD, NEW, NEW), Ok(NEW.into()));
        let without = OLD.replace("k = 1  # how many\n", "");
        assert!(merge("a.toml", OLD, &own, &without).is_err());
        assert_eq!(
            merge("a.toml", OLD, &without, &without),
            Ok(without.clone())
        );
        assert_eq!(merge("a.toml", &without, &without, OLD), Ok(OLD.into()));
    }
}
