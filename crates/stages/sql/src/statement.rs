//! What `marketkit query` takes: a SELECT, or a question about the tables.

use marketkit_core::prelude::*;

use crate::parse::{offset, tokenize};
use crate::respell::is;
use crate::sql::Sql;

/// One statement.
#[derive(Clone, Debug)]
pub enum Statement {
    /// A query.
    Select(Sql),
    /// `SHOW TABLES`.
    ShowTables,
    /// `DESCRIBE`, with the query whose columns are asked for.
    Describe(Sql),
}

impl Statement {
    /// Reads exactly one.
    pub fn parse(text: &str) -> Result<Self> {
        let mut tokens = tokenize(text)?;
        tokens.pop_if(|last| last.token == sqlparser::tokenizer::Token::SemiColon);
        let is_any = |token, words: &[&str]| words.iter().any(|word| is(token, word));
        match tokens.as_slice() {
            [show, tables] | [show, _, tables] if is(show, "show") && is(tables, "tables") => {
                Ok(Self::ShowTables)
            }
            [verb, rest @ ..] if is_any(verb, &["describe", "desc", "show"]) => {
                let rest = &rest[usize::from(rest.len() > 1 && is(&rest[0], "table"))..];
                let Some(first) = rest.first() else {
                    return Err(Error::usage("DESCRIBE does not say what to describe")
                        .fix("name a table, as in `describe orders`"));
                };
                let is_query = is_any(first, &["select", "with", "from", "pivot", "unpivot"]);
                let (before, subject) = text.split_at(offset(text, first.span.start));
                // With blanks for the verb, an error's position is that in the statement.
                let mut query = before.replace(|letter| letter != '\n', " ");
                if !is_query {
                    query = format!("from{}", query.get(4..).unwrap_or(" "));
                }
                Ok(Self::Describe(Sql::parse(&(query + subject))?))
            }
            _ => Ok(Self::Select(Sql::parse(text)?)),
        }
    }
}

/// SQL's name for a column's type.
pub fn type_name(stored: &DataType) -> String {
    match stored {
        DataType::Boolean => "boolean".into(),
        DataType::Decimal(digits, scale) => format!("decimal({digits}, {scale})"),
        DataType::Date => "date".into(),
        DataType::Datetime(..) => "timestamp".into(),
        DataType::List(item) => format!("{}[]", type_name(item)),
        _ if stored.is_integer() => "bigint".into(),
        _ if stored.is_float() => "double".into(),
        _ if stored.is_nested() => stored.to_string(),
        _ => "text".into(),
    }
}
