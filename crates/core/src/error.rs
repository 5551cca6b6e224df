//! The one error type: a cause, a fix, and enough context to point at a line.

use std::fmt::{self, Display};
use std::path::Path;

use polars::prelude::PolarsError;
use serde::{Deserialize, Serialize};

/// What every fallible call in marketkit returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an error is, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The call or the project is wrong.
    Usage,
    /// The work failed on the data or the machine.
    Failed,
}

/// A place in a parameter's own text, such as a query. Both numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The character in it.
    pub column: usize,
}

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub struct Error {
    /// Whose problem it is.
    pub fault: Fault,
    /// What went wrong, and where.
    pub cause: String,
    /// What to do.
    pub fix: Option<String>,
    /// Keys and list indexes that lead to the parameter at fault, outermost first.
    pub parameter: Vec<String>,
    /// The place in that parameter's text.
    pub position: Option<Position>,
}

impl Error {
    /// The call or the project is wrong.
    pub fn usage(cause: impl Into<String>) -> Self {
        Self {
            fault: Fault::Usage,
            cause: cause.into(),
            fix: None,
            parameter: Vec::new(),
            position: None,
        }
    }

    /// The work failed on the data or the machine.
    pub fn failed(cause: impl Into<String>) -> Self {
        Self {
            fault: Fault::Failed,
            ..Self::usage(cause)
        }
    }

    /// A failure to `verb` (read, write) the file at `path`.
    pub fn io(verb: &str, path: &Path, cause: impl Display) -> Self {
        Self::failed(format!("cannot {verb} {}: {cause}", path.display()))
    }

    /// For a `parameter` outside 0 to 1.
    pub fn not_a_share(parameter: &str) -> Self {
        Self::usage(format!("`{parameter}` is not a share"))
            .fix("give a number from 0 to 1, such as 0.1 for 10%")
            .about(parameter)
    }

    /// Says what to do about it.
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = Some(fix.into());
        self
    }

    /// Names the parameter at fault. Called again, it names the parameter that holds that one.
    pub fn about(mut self, parameter: impl Display) -> Self {
        self.parameter.insert(0, parameter.to_string());
        self
    }

    /// Says where the error happened, ahead of its cause.
    pub fn within(mut self, place: impl Display) -> Self {
        self.cause = format!("{place}: {}", self.cause);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.fix
            .iter()
            .try_for_each(|fix| write!(f, "\nfix: {fix}"))
    }
}

impl From<PolarsError> for Error {
    fn from(error: PolarsError) -> Self {
        // After a blank line Polars appends its plan and advice on its own API.
        let text = error.to_string();
        let text = text.split("\n\n").next().unwrap_or_default();
        // An error of ours that was raised inside a plan comes back as text.
        text.split_once("\nfix: ").map_or_else(
            || Self::failed(text),
            |(cause, fix)| Self::failed(cause).fix(fix),
        )
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("cannot read or write stored JSON: {error}"))
    }
}
