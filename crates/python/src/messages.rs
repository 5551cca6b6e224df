//! Errors and warnings as Python has them, with the command's flags written as arguments.

use std::sync::LazyLock;

use marketkit_core::{Error, Fault};
use pyo3::prelude::*;
use regex::{Captures, Regex};

const MODULE: &str = "marketkit._errors";

static FLAG: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"--(map|set|data) ('(?:[^']|'\\'')*'|[\w.-]+=(?:[,.]|[^\s,;`]*[^\s,;`.)]|))")
});

/// `--set k=5` as `k="5"`, and `--map orders.amount=Total` as `map={"orders.amount": "Total"}`.
pub(crate) fn reworded(text: &str) -> String {
    let argument = |found: &Captures| {
        let words = shell_words::split(&found[2]).unwrap_or_default().concat();
        let (name, value) = words.split_once('=').unwrap_or((&words, ""));
        match &found[1] {
            "map" => format!("map={{{name:?}: {value:?}}}"),
            "data" => format!("{name}=FRAME_OR_PATH"),
            _ if name.contains('.') => format!("**{{{name:?}: {value:?}}}"),
            _ => format!("{name}={value:?}"),
        }
    };
    let flags = FLAG.as_ref().ok();
    flags.map_or(text.into(), |flags| {
        flags.replace_all(text, argument).into()
    })
}

pub(crate) fn exception(py: Python, error: &Error) -> PyErr {
    let class = if error.fault == Fault::Usage {
        "UsageError"
    } else {
        "Error"
    };
    let parameter = Some(error.parameter.join(".")).filter(|own| !own.is_empty());
    let arguments = (
        reworded(&error.cause),
        error.fix.as_deref().map(reworded),
        parameter,
    );
    let made = py
        .import(MODULE)
        .and_then(|module| module.call_method1(class, arguments));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub(crate) fn warn(py: Python, text: &str) -> PyResult<()> {
    py.import(MODULE)?
        .call_method1("warn", (reworded(text),))
        .map(drop)
}
