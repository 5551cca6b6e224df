//! Files in FROM. The caller reads them, and gives their rows among the tables.

use marketkit_core::{Error, Result};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, TableFactor};

use crate::names::lower_name;

const READERS: [&str; 6] = [
    "read_csv",
    "read_csv_auto",
    "read_json",
    "read_json_auto",
    "read_parquet",
    "read_xlsx",
];

/// A name that no table has.
pub(crate) fn file_key(path: &str) -> String {
    format!("'{path}'")
}

/// The path in `'orders.csv'`, `"orders.csv"`, `orders.csv` or `read_csv('orders.csv')`.
pub(crate) fn file_of(factor: &TableFactor) -> Result<Option<String>> {
    let TableFactor::Table { name, args, .. } = factor else {
        return Ok(None);
    };
    let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    let reader = lower_name(name);
    Ok(match (parts.as_slice(), args) {
        ([path], None) if path.quote_style == Some('\'') || path.value.contains('.') => {
            Some(path.value.clone())
        }
        ([stem, ending], None) if ["csv", "parquet"].contains(&ending.value.as_str()) => {
            Some(format!("{}.{}", stem.value, ending.value))
        }
        (_, Some(arguments)) if READERS.contains(&reader.as_str()) => {
            match &arguments.args[..] {
                [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(path)))]
                    if let Some(path) = path.clone().into_string() =>
                {
                    Some(path)
                }
                _ => {
                    return Err(Error::usage(format!("`{reader}` takes one path, and no options"))
                    .fix("leave them out: the separator, header and types are found from the file"));
                }
            }
        }
        _ => None,
    })
}
