//! Renaming the tables that a query reads, with the rest of its text kept as it is.

use std::collections::BTreeMap;

use marketkit_core::{Error, Result, TableRef};
use sqlparser::tokenizer::Token;

use crate::parse::{Parsed, offset, tokenize};

/// `query` reading other tables. `renames` has the new name of each, by its old one in lower case.
///
/// Columns, aliases, `WITH` names, texts and comments stay. A table that is named before a column,
/// as in `orders.amount`, gets its old name as an alias.
pub fn rename_tables(query: &str, renames: &BTreeMap<String, String>) -> Result<String> {
    let parsed = Parsed::new(query)?;
    let tokens = tokenize(query)?;
    let is_qualifier = |name: &str| {
        tokens.windows(2).any(|pair| {
            matches!((&pair[0].token, &pair[1].token), (Token::Word(word), Token::Period) if word.value.to_lowercase() == name)
        })
    };
    let mut edits = Vec::new();
    for reference in &parsed.references {
        let old = TableRef::parse(&reference.table).name;
        let Some(new) = renames.get(&old) else {
            continue;
        };
        // The span takes in a snapshot clause or `history_meta('…')`.
        let mut inside = tokens
            .iter()
            .filter(|token| (reference.span.start..reference.span.end).contains(&token.span.start));
        edits.extend(inside.find_map(|token| {
            Some((
                token.span.start,
                token.span.end,
                renamed(&token.token, &old, new)?,
            ))
        }));
        if !reference.has_alias && (is_qualifier(&old) || is_qualifier(new)) {
            edits.push((reference.span.end, reference.span.end, format!(" as {old}")));
        }
    }
    edits.sort();
    let mut text = query.to_owned();
    for (start, end, replacement) in edits.into_iter().rev() {
        text.replace_range(offset(query, start)..offset(query, end), &replacement);
    }
    if Parsed::new(&text)?.references.len() != parsed.references.len() {
        return Err(
            Error::usage("a table's new name is also a WITH name in the query")
                .fix("change that WITH name"),
        );
    }
    Ok(text)
}

/// The text of `token` with the `new` name, in the same quotes, if it names the table `old`.
fn renamed(token: &Token, old: &str, new: &str) -> Option<String> {
    let (text, quote) = match token {
        Token::Word(word) => (&word.value, word.quote_style),
        Token::SingleQuotedString(text) => (text, Some('\'')),
        _ => return None,
    };
    let TableRef { name, version } = TableRef::parse(text);
    let quote = quote.map(String::from).unwrap_or_default();
    (name.to_lowercase() == old).then(|| {
        format!(
            "{quote}{}{quote}",
            TableRef {
                name: new.into(),
                version
            }
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rename(query: &str) -> Result<String> {
        rename_tables(query, &BTreeMap::from([("t".into(), "new_t".into())]))
    }

    #[test]
    fn only_references_to_the_table_change() -> Result<()> {
        for (query, expected) in [
            (
                "select t, 'from t' FROM\r\n  T -- from t",
                "select t, 'from t' FROM\r\n  new_t -- from t",
            ),
            (
                "\u{feff}select 'é' from u, \"t\" as x",
                "\u{feff}select 'é' from u, \"new_t\" as x",
            ),
            (
                "select extract(day from t) from u as t",
                "select extract(day from t) from u as t",
            ),
            (
                "with t as (select * from t) select t.x from t",
                "with t as (select * from new_t as t) select t.x from t",
            ),
            (
                "select t.* from t snapshot as of 3",
                "select t.* from new_t snapshot as of 3 as t",
            ),
            (
                "select * from history_meta('t')",
                "select * from history_meta('new_t')",
            ),
        ] {
            assert_eq!(rename(query)?, expected);
        }
        Ok(())
    }

    #[test]
    fn a_with_name_never_captures_a_renamed_table() {
        assert!(rename("with new_t as (select 1) select * from t").is_err());
    }
}
