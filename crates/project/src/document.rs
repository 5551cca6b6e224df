//! A project's text file, and errors that point at a line of it.

use std::ops::Range;
use std::path::{Component, Path};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use marketkit_core::{Error, Position, Result, config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub struct Document {
    /// From the project's folder.
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn read(root: &Path, name: &str) -> Result<Arc<Self>> {
        let path = root.join(name);
        if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            return Err(Error::usage(format!(
                "{name} is larger than 4 MB, the limit for a project file"
            ))
            .fix("move data into a source"));
        }
        let unreadable = |error| {
            Error::usage(format!("cannot read {name}: {error}"))
                .fix("check the path, and save the file as UTF-8")
        };
        let text = std::fs::read_to_string(path).map_err(unreadable)?;
        Self::new(name.into(), text.trim_start_matches('\u{feff}').into())
    }

    /// Errors quote its lines, so one with a password is refused first.
    pub fn new(name: String, text: String) -> Result<Arc<Self>> {
        for (line, number) in text.lines().zip(1..) {
            marketkit_remote::refuse_secrets(line)
                .map_err(|error| error.within(format!("{name}, line {number}")))?;
        }
        Ok(Arc::new(Self { name, text }))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let table: toml::Table = toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let fix = match self.text.get(span.start..).and_then(|rest| rest.chars().next()) {
                Some(space) if space.is_whitespace() && !space.is_ascii() => {
                    format!("type a plain space here, in place of the special one (U+{:04X})", u32::from(space))
                }
                _ => "correct the TOML; text goes in \"quotes\", and a Windows path in 'single quotes'".into(),
            };
            self.point_at(span, Error::usage(error.message().trim()).fix(fix))
        })?;
        config::parse(to_json(toml::Value::Table(table))).map_err(|error| self.locate(&[], error))
    }

    /// Shows the line of the parameter that `error` is about, which lies under the keys `under`.
    pub fn locate(&self, under: &[String], error: Error) -> Error {
        let Ok(root) = DeTable::parse(&self.text) else {
            return error;
        };
        let (root, mut span) = (DeValue::Table(root.into_inner()), 0..0);
        let mut value = &root;
        for key in under.iter().chain(&error.parameter) {
            let found = match value {
                DeValue::Table(table) => table
                    .iter()
                    .find(|(name, _)| name.get_ref() == key)
                    .map(|(name, inner)| (name.span(), inner)),
                DeValue::Array(items) => key
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item.span(), item)),
                _ => None,
            };
            let Some((found_span, inner)) = found else {
                break;
            };
            (span, value) = (found_span, inner.get_ref());
            if let (DeValue::String(_), Some(position)) = (value, error.position) {
                let quoted = &self.text[inner.span()];
                let quotes = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") {
                    3
                } else {
                    1
                };
                let body = quoted[quotes..].trim_start_matches('\r');
                let start = inner.span().end - body.strip_prefix('\n').unwrap_or(body).len();
                span = self.word_at(start, position);
            }
        }
        self.point_at(span, error)
    }

    /// Shows the line of this whole file that `error` has as its position.
    pub fn locate_position(&self, error: Error) -> Error {
        self.point_at(
            error
                .position
                .map_or(0..0, |position| self.word_at(0, position)),
            error,
        )
    }

    /// The word at `position` of the text that begins at `start`.
    fn word_at(&self, start: usize, position: Position) -> Range<usize> {
        let line = start
            + self.text[start..]
                .split_inclusive('\n')
                .take(position.line - 1)
                .map(str::len)
                .sum::<usize>();
        let start = line
            + self.text[line..]
                .chars()
                .take(position.column.saturating_sub(1))
                .map(char::len_utf8)
                .sum::<usize>();
        start
            ..self.text[start..]
                .find(|c: char| !c.is_alphanumeric() && c != '_')
                .map_or(self.text.len(), |length| start + length)
    }

    fn point_at(&self, span: Range<usize>, error: Error) -> Error {
        let first_line = span.start
            ..self.text[span.clone()]
                .find(['\r', '\n'])
                .map_or(span.end, |length| span.start + length);
        let snippet = Snippet::source(&self.text)
            .path(&self.name)
            .annotation(AnnotationKind::Primary.span(first_line));
        let cause = Renderer::plain().render(&[Level::ERROR
            .no_name()
            .primary_title(&error.cause)
            .element(snippet)]);
        Error {
            cause,
            parameter: Vec::new(),
            position: None,
            ..error
        }
    }
}

/// Where in a file something was defined.
#[derive(Clone, Debug)]
pub struct Place {
    pub document: Arc<Document>,
    pub keys: Vec<String>,
    /// Parameters whose text came from a file of their own.
    pub files: Vec<(String, Arc<Document>)>,
}

impl Place {
    pub fn new(document: &Arc<Document>, list: &str, entry: impl ToString) -> Self {
        Self {
            document: Arc::clone(document),
            keys: vec![list.into(), entry.to_string()],
            files: Vec::new(),
        }
    }

    pub fn locate(&self, error: Error) -> Error {
        match self
            .files
            .iter()
            .find(|(parameter, _)| error.parameter.first() == Some(parameter))
        {
            Some((_, file)) => file.locate_position(error),
            None => self.document.locate(&self.keys, error),
        }
    }
}

/// TOML's dates and times become text, as they would be in quotes.
fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, to_json(value)))
            .collect(),
    }
}

/// The names of the TOML files in `folder`, in order and without their ending.
pub fn toml_files(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten() {
        let name = entry
            .map_err(|error| Error::io("list", folder, error))?
            .file_name();
        names.extend(
            name.to_string_lossy()
                .strip_suffix(".toml")
                .filter(|name| !name.starts_with('.'))
                .map(str::to_owned),
        );
    }
    names.sort();
    Ok(names)
}

/// Whether `path` stays inside the folder that it starts from.
pub(crate) fn is_inside(path: &str) -> bool {
    Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
