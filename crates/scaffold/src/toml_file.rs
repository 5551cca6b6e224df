//! Edits to a TOML text at the places that its parser gives, so that all else stays byte for byte.

use std::collections::BTreeMap;
use std::ops::Range;

use marketkit_core::{Error, Result};
use toml_edit::{Document, InlineTable, Item, RawString, Table, Value};

/// A text with its tree, and the changes to make.
pub(crate) struct TomlFile<'a> {
    text: &'a str,
    document: Document<&'a str>,
    /// By where each starts: where it ends, and what takes its place.
    edits: BTreeMap<usize, (usize, String)>,
}

impl<'a> TomlFile<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let document = Document::parse(text).map_err(|error| {
            Error::usage(format!("the template is not valid TOML: {error}"))
                .fix("correct the template")
        })?;
        Ok(Self {
            text,
            document,
            edits: BTreeMap::new(),
        })
    }

    /// All of it as values, however its tables are written. Each string still knows its place.
    pub fn root(&self) -> InlineTable {
        self.document.as_table().clone().into_inline_table()
    }

    /// Gives a string another text that needs no other escapes. Its quotes stay, unless it has
    /// escapes.
    pub fn replace(&mut self, value: &Value, new: &str) {
        let Some((old, span)) = value.as_str().filter(|old| *old != new).zip(value.span()) else {
            return;
        };
        let written = &self.text[span.clone()];
        let text = if written.contains(old) {
            written.replacen(old, new, 1)
        } else {
            Value::from(new).to_string()
        };
        self.edits.insert(span.start, (span.end, text));
    }

    /// Removes a top-level key, however it is written, and the comments that suggest a value for
    /// it.
    pub fn remove_key(&mut self, key: &str) {
        let mut ranges = self
            .document
            .get(key)
            .map_or(Vec::new(), |item| self.ranges_of(item));
        let root = Value::InlineTable(self.root());
        let strings: Vec<Range<usize>> =
            strings(&root).into_iter().filter_map(Value::span).collect();
        let mut start = 0;
        for line in self.text.split_inclusive('\n') {
            if line.starts_with(&format!("# {key} = "))
                && !strings.iter().any(|string| string.contains(&start))
            {
                ranges.push(start..start + line.len());
            }
            start += line.len();
        }
        self.remove(ranges);
    }

    /// Removes the table at `index` in a top-level list.
    pub fn remove_entry(&mut self, key: &str, index: usize) {
        let ranges = match self.document.get(key) {
            Some(Item::ArrayOfTables(tables)) => {
                tables.get(index).map(|table| self.ranges_of_table(table))
            }
            Some(Item::Value(Value::Array(items))) => {
                let start = |index| Some(items.get(index)?.span()?.start);
                let end = start(index + 1).or(items.span().map(|all| all.end - 1));
                start(index)
                    .zip(end)
                    .map(|(start, end)| Vec::from_iter(Some(start..end)))
            }
            _ => None,
        };
        self.remove(ranges.unwrap_or_default());
    }

    /// The text with all changes made. One inside a removed part is dropped.
    pub fn finish(self) -> String {
        let mut text = String::new();
        let mut position = 0;
        for (start, (end, replacement)) in self.edits {
            if start >= position {
                text.push_str(&self.text[position..start]);
                text.push_str(&replacement);
            }
            position = position.max(end);
        }
        text + &self.text[position..]
    }

    fn remove(&mut self, ranges: Vec<Range<usize>>) {
        for range in ranges {
            let end = self
                .edits
                .get(&range.start)
                .map_or(range.end, |(end, _)| range.end.max(*end));
            self.edits.insert(range.start, (end, String::new()));
        }
    }

    /// The whole lines that hold `item`.
    fn ranges_of(&self, item: &Item) -> Vec<Range<usize>> {
        let lines = |span: Range<usize>| {
            let start = self.text[..span.start].rfind('\n').map_or(0, |at| at + 1);
            start
                ..self.text[span.end..]
                    .find('\n')
                    .map_or(self.text.len(), |at| span.end + at + 1)
        };
        let own = item.as_value().and_then(Value::span).map(lines);
        tables(item)
            .into_iter()
            .flat_map(|table| self.ranges_of_table(table))
            .chain(own)
            .collect()
    }

    /// A table with a header reaches to the next that has one.
    fn ranges_of_table(&self, table: &Table) -> Vec<Range<usize>> {
        let mut ranges: Vec<_> = table
            .iter()
            .flat_map(|(_, item)| self.ranges_of(item))
            .collect();
        if let Some(start) = self.start_of(table) {
            let next = self
                .starts_within(self.document.as_table())
                .into_iter()
                .filter(|&other| other > start)
                .min();
            ranges.push(start..next.unwrap_or(self.text.len()));
        }
        ranges
    }

    fn starts_within(&self, parent: &Table) -> Vec<usize> {
        let children = parent.iter().flat_map(|(_, item)| tables(item));
        children
            .flat_map(|table| {
                self.starts_within(table)
                    .into_iter()
                    .chain(self.start_of(table))
            })
            .collect()
    }

    /// Of its header, with the comments right above that. `None` if it has no header.
    fn start_of(&self, table: &Table) -> Option<usize> {
        let header = table
            .span()
            .filter(|_| !table.is_implicit() && !table.is_dotted())?;
        let above = table
            .decor()
            .prefix()
            .and_then(RawString::span)
            .map_or("", |span| &self.text[span]);
        let is_blank = |line: &&str| line.ends_with('\n') && line.trim().is_empty();
        Some(
            header.start
                - above
                    .split_inclusive('\n')
                    .rev()
                    .take_while(|line| !is_blank(line))
                    .map(str::len)
                    .sum::<usize>(),
        )
    }
}

fn tables(item: &Item) -> Vec<&Table> {
    item.as_array_of_tables()
        .into_iter()
        .flatten()
        .chain(item.as_table())
        .collect()
}

/// The tables in the list `key`.
pub(crate) fn entries<'t>(table: &'t InlineTable, key: &str) -> Vec<&'t InlineTable> {
    table
        .get(key)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_inline_table)
        .collect()
}

/// Every string in `value`, at any depth.
pub(crate) fn strings(value: &Value) -> Vec<&Value> {
    match value {
        Value::String(_) => vec![value],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::InlineTable(table) => table.iter().flat_map(|(_, value)| strings(value)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edit: impl Fn(&mut TomlFile)) -> String {
        let mut file = TomlFile::parse(text).unwrap();
        edit(&mut file);
        file.finish()
    }

    #[test]
    fn an_entry_goes_with_its_comment_and_its_inner_tables() {
        let text =
            "a = 1\n\n# One\n[[s]]\nx = 1\n\n[s.t]\ny = 2\n\n# Other\n[other]\n[[s]]\nx = 2\n";
        assert_eq!(
            edited(text, |file| file.remove_entry("s", 0)),
            "a = 1\n\n# Other\n[other]\n[[s]]\nx = 2\n"
        );
        assert_eq!(
            edited("s = [{ x = 1 }, { x = 2 }]", |file| file
                .remove_entry("s", 0)),
            "s = [{ x = 2 }]"
        );
    }

    #[test]
    fn a_key_goes_in_any_form_and_text_that_looks_like_it_stays() {
        let rest = "[s]\nq = '''\nk = 1\n# k = 2\n'''\n";
        for form in [
            "k = { a = 1 }\n",
            "k.a = 1\nk.b = 2\n",
            "[k]\na = 1\n",
            "# k = 1\n",
        ] {
            assert_eq!(
                edited(&format!("{form}{rest}"), |file| file.remove_key("k")),
                rest
            );
        }
    }
}
