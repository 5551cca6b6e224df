//! A project's files with the changes that are still to be written.

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::{Error, Result};
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use crate::draft::{read, write};
use crate::render::toml_text;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct Files<'a> {
    pub folder: &'a Path,
    /// By their paths in the project.
    pub changed: BTreeMap<String, String>,
}

impl Files<'_> {
    /// As it will be, with plain line ends.
    pub fn text(&self, name: &str) -> Result<String> {
        self.changed.get(name).cloned().map_or_else(
            || {
                Ok(read(&self.folder.join(name))?
                    .trim_start_matches(BYTE_ORDER_MARK)
                    .replace("\r\n", "\n"))
            },
            Ok,
        )
    }

    /// Returns whether that is a change.
    pub fn put(&mut self, name: &str, text: String) -> bool {
        let is_new = self
            .text(name)
            .ok()
            .is_none_or(|old| !old.lines().eq(text.lines()));
        self.changed.extend(is_new.then(|| (name.into(), text)));
        is_new
    }

    pub fn document(&self, name: &str) -> Result<DocumentMut> {
        self.text(name)?.parse().map_err(|error| {
            Error::usage(format!("{name} is not valid TOML: {error}").trim_end()).fix("correct it")
        })
    }

    /// Gives the key at `path` this `value`, or none. Returns whether that is a change.
    pub fn assign(&mut self, name: &str, path: &[&str], value: Option<&Value>) -> Result<bool> {
        let (mut document, text) = (self.document(name)?, self.text(name)?);
        let Some((key, tables)) = path.split_last() else {
            return Ok(false);
        };
        // A setting that is not in use stands there as a comment.
        let is_there = item(&document, path).is_some();
        if is_there != value.is_some() {
            let lines: Vec<&str> = text.split_inclusive('\n').collect();
            let toggled = lines.iter().enumerate().filter_map(|(index, line)| {
                let code = if is_there {
                    line
                } else {
                    line.strip_prefix("# ")?
                };
                code.strip_prefix(key)?.trim_start().strip_prefix('=')?;
                let mark = if is_there { "# " } else { "" };
                let parts = [&lines[..index], &[mark, code], &lines[index + 1..]];
                parts.concat().concat().parse::<DocumentMut>().ok()
            });
            let mut toggled = toggled.filter(|own| item(own, path).is_some() != is_there);
            document = toggled.next().unwrap_or(document);
        }
        let not_a_table = || {
            Error::usage(format!("`{}` in {name} is not a table", tables.join(".")))
                .fix("correct it")
        };
        let mut table: &mut dyn toml_edit::TableLike = document.as_table_mut();
        for name in tables {
            if value.is_none() && !table.contains_key(name) {
                return Ok(false);
            }
            let inner = table
                .entry(name)
                .or_insert(toml_edit::value(toml_edit::InlineTable::new()));
            table = inner.as_table_like_mut().ok_or_else(not_a_table)?;
        }
        match (value, table.get_mut(key).and_then(Item::as_value_mut)) {
            (None, _) => _ = table.remove(key),
            (Some(value), old) => {
                let mut new: toml_edit::Value = toml_text(value)
                    .parse()
                    .map_err(|error| Error::failed(format!("{error}")))?;
                match old {
                    Some(old) => {
                        *new.decor_mut() = old.decor().clone();
                        *old = new;
                    }
                    None => _ = table.insert(key, toml_edit::value(new)),
                }
            }
        }
        Ok(self.put(name, document.to_string()))
    }

    /// Writes all of them, each with the line ends that it had, or puts back what was there.
    pub fn write(&self) -> Result<()> {
        let mut written: Vec<(_, Option<String>)> = Vec::new();
        for (name, text) in &self.changed {
            let path = self.folder.join(name);
            let old = read(&path).ok();
            let mut text = text.clone();
            if let Some(old) = &old {
                text = text.replace('\n', if old.contains("\r\n") { "\r\n" } else { "\n" });
                if old.starts_with(BYTE_ORDER_MARK) {
                    text.insert(0, BYTE_ORDER_MARK);
                }
            }
            let outcome = write(&path, &text);
            written.push((path, old));
            if outcome.is_err() {
                for (path, old) in &written {
                    match old {
                        Some(old) => _ = write(path, old),
                        None => _ = std::fs::remove_file(path),
                    }
                }
                return outcome;
            }
        }
        Ok(())
    }
}

pub(super) fn item<'a>(document: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
}
