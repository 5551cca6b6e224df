//! `SNAPSHOT` clauses and `history_meta('table')`, folded into table names before the parser sees
//! them.

use marketkit_core::{Error, Result, TableRef, Version};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::refuse::at;

pub(crate) fn fold_clauses(tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let mut folded = Vec::new();
    let mut rest = tokens;
    while let [first, ..] = rest {
        let (token, used) = match clause(rest)? {
            Some((table, used)) => (Token::make_word(&table.to_string(), Some('"')), used),
            None => (first.token.clone(), 1),
        };
        folded.push(TokenWithSpan {
            token,
            span: first.span.union(&rest[used - 1].span),
        });
        rest = &rest[used..];
    }
    Ok(folded)
}

/// The table that starts `tokens`, if a clause follows it, and how many tokens that takes.
fn clause(tokens: &[TokenWithSpan]) -> Result<Option<(TableRef, usize)>> {
    let token = |index: usize| tokens.get(index).map(|token| &token.token);
    let is = |index: usize, keyword: &str| matches!(token(index), Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword));
    let snapshot = |index: usize| match token(index) {
        Some(Token::Number(id, _)) if id.parse::<u32>().is_ok() => Ok(id.clone()),
        Some(Token::Placeholder(variable)) => Ok(variable.clone()),
        Some(Token::SingleQuotedString(end))
            if ["head", "tail", "previous", "published"][..if is(2, "as") { 4 } else { 2 }]
                .contains(&end.to_lowercase().as_str()) =>
        {
            Ok(end.to_lowercase())
        }
        _ => {
            let error = Error::usage("SNAPSHOT is not followed by a snapshot")
                .fix("give a snapshot_id from `marketkit history TABLE`, 'HEAD' or 'TAIL'; after AS OF, also 'PREVIOUS' or 'PUBLISHED'");
            Err(at(&tokens[1], error))
        }
    };
    let (name, version, used) = match (token(0), token(1), token(2), token(3)) {
        (_, Some(Token::LParen), Some(Token::SingleQuotedString(name)), Some(Token::RParen))
            if is(0, "history_meta") =>
        {
            (name, Version::History, 4)
        }
        (Some(Token::Word(name)), ..)
            if is(1, "snapshot")
                && !["select", "where", "and", "or", "on", "not", "when"]
                    .iter()
                    .any(|word| is(0, word)) =>
        {
            match () {
                () if is(2, "as") && is(3, "of") => (&name.value, Version::AsOf(snapshot(4)?), 5),
                () if is(2, "since") => (
                    &name.value,
                    Version::Between(snapshot(3)?, "tail".into()),
                    4,
                ),
                () if is(2, "between") && is(4, "and") => {
                    (&name.value, Version::Between(snapshot(3)?, snapshot(5)?), 6)
                }
                () => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some((
        TableRef {
            name: name.clone(),
            version,
        },
        used,
    )))
}
