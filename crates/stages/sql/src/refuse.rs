//! Errors that point at a place in the query.

use std::fmt::Display;

use marketkit_core::{Error, Position, Result, words};
use sqlparser::ast::Spanned;

use crate::relation::without_ids;

/// `error` placed at `node`, unless it has a more exact place already.
pub(crate) fn at(node: &impl Spanned, mut error: Error) -> Error {
    if error.position.is_none() {
        let start = node.span().start;
        error.position = (start.line > 0).then_some(Position {
            line: start.line as usize,
            column: start.column as usize,
        });
    }
    error
}

/// A piece of the query as the user wrote it.
pub(crate) fn shown(node: &impl Display) -> String {
    words::quoted(&without_ids(&node.to_string()))
}

pub(crate) fn unsupported(what: impl Display) -> Error {
    Error::usage(format!(
        "{what} is not supported, so it is refused rather than risk a wrong answer"
    ))
    .fix("write it another way; the book's SQL page lists what is supported")
}

/// Refuses the first of the named clauses that is present.
pub(crate) fn none_of<'a>(clauses: impl IntoIterator<Item = (&'a str, bool)>) -> Result<()> {
    clauses
        .into_iter()
        .find(|(_, present)| *present)
        .map_or(Ok(()), |(name, _)| Err(unsupported(name)))
}

pub(crate) fn wrong_arguments(function: &str) -> Error {
    Error::usage(format!("`{function}` does not take these arguments"))
        .fix("see the book's SQL page for the forms that it takes")
}
