//! DuckDB's clauses that the parser lacks, in the tokens of forms that it has.

use marketkit_core::{Error, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::parse::tokenize;
use crate::refuse::at;

/// Stands among a pivot's aggregates, with the columns of its `GROUP BY` as arguments.
pub(crate) const PIVOT_GROUPS: &str = "group by";

/// Other dialects reserve these for clauses that are refused here, and analysts have columns of
/// these names.
const COLUMN_WORDS: [Keyword; 12] = [
    Keyword::ANALYZE,
    Keyword::CLUSTER,
    Keyword::DISTRIBUTE,
    Keyword::FORMAT,
    Keyword::GLOBAL,
    Keyword::KEY,
    Keyword::RETURNING,
    Keyword::SETTINGS,
    Keyword::SORT,
    Keyword::START,
    Keyword::USER,
    Keyword::VIEW,
];

pub(crate) type Tokens<'a> = &'a [TokenWithSpan];

pub(crate) fn respell(tokens: Tokens) -> Result<Vec<TokenWithSpan>> {
    let is_snowflake = tokens.iter().any(|token| is(token, "match_condition"));
    let mut spelled: Vec<TokenWithSpan> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let (mut token, next) = (token.clone(), tokens.get(index + 1));
        let joins = |next| ["join", "left", "inner"].iter().any(|word| is(next, word));
        let is_as_of = is(&token, "asof") && !is_snowflake && next.is_some_and(joins);
        match (&mut token.token, spelled.last_mut()) {
            // The parser takes GLOBAL before any join, and notes it there.
            (word, _) if is_as_of => *word = Token::make_keyword("GLOBAL"),
            (Token::Word(word), _) if COLUMN_WORDS.contains(&word.keyword) => {
                word.keyword = Keyword::NoKeyword;
            }
            (Token::Mul, Some(last)) if last.token == Token::Mul => {
                last.token = Token::Caret;
                continue;
            }
            (Token::Number(digits, _), _) => digits.retain(|digit| digit != '_'),
            _ => {}
        }
        let starts_query = spelled
            .last()
            .is_none_or(|last| last.token == Token::LParen);
        if starts_query && is(&token, "from") && !has_select(&tokens[index..]) {
            spelled.extend(words_at(&token, "select *"));
        }
        let starts_clause = ["having", "limit", "order", "qualify", "union", "where"]
            .iter()
            .any(|word| is(&token, word));
        if starts_clause || token.token == Token::RParen {
            spelled.pop_if(|last| last.token == Token::Comma);
        }
        spelled.push(token);
    }
    // From the end, so that one may read another.
    for start in (0..spelled.len()).rev() {
        if starts_pivot(&spelled, start) {
            let (select, used) = pivot_as_select(&spelled[start..])?;
            spelled.splice(start..start + used, select);
        }
    }
    Ok(spelled)
}

pub(crate) fn is(token: &TokenWithSpan, keyword: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

/// The tokens of `text`, for which an error points at `place`.
pub(crate) fn words_at(place: &TokenWithSpan, text: &str) -> Vec<TokenWithSpan> {
    let mut words = tokenize(text).unwrap_or_default();
    words.iter_mut().for_each(|word| word.span = place.span);
    words
}

fn has_select(query: Tokens) -> bool {
    let (_, rest) = until(query, &["select", "union", "intersect", "except"]);
    rest.first().is_some_and(|token| is(token, "select"))
}

/// Whether it is `PIVOT table ON …`, and not the standard `table PIVOT (…)`.
fn starts_pivot(tokens: Tokens, start: usize) -> bool {
    let rest = &tokens[start + 1..];
    let is_first = || {
        let before = tokens[..start].last().map(|token| &token.token);
        matches!(before, None | Some(Token::LParen | Token::RParen))
    };
    let has_table = || {
        let (table, _) = until(rest, &["on"]);
        let is_query = |token| {
            ["select", "from", "with"]
                .iter()
                .any(|word| is(token, word))
        };
        table.len() < rest.len()
            && is(&rest[table.len()], "on")
            && (rest[0].token != Token::LParen || is_query(&rest[1]))
    };
    (is(&tokens[start], "pivot") || is(&tokens[start], "unpivot")) && is_first() && has_table()
}

/// The standard form of the statement that starts `tokens`, and how many of them it replaces.
fn pivot_as_select(tokens: Tokens) -> Result<(Vec<TokenWithSpan>, usize)> {
    const CLAUSES: [&str; 7] = ["on", "using", "group", "into", "order", "limit", "union"];
    let (table, mut rest) = until(&tokens[1..], &CLAUSES);
    let mut clause = |words: &[&str]| {
        let fits = rest.len() > words.len() && rest.iter().zip(words).all(|(a, b)| is(a, b));
        let (own, after) = until(rest.get(words.len()..).filter(|_| fits)?, &CLAUSES);
        rest = after;
        Some(own.to_vec())
    };
    let on = clause(&["on"]).unwrap_or_default();
    let (using, groups, into) = (
        clause(&["using"]),
        clause(&["group", "by"]),
        clause(&["into", "name"]),
    );
    let words = |text: &str| words_at(&tokens[0], text);
    let inside = if is(&tokens[0], "unpivot") {
        let (name, value) = match into.as_deref() {
            None => (words("name"), words("value")),
            Some([name, word, value]) if is(word, "value") => {
                (vec![name.clone()], vec![value.clone()])
            }
            Some(_) => {
                let error = Error::usage("UNPIVOT does not name its two columns")
                    .fix("write INTO NAME metric VALUE amount");
                return Err(at(&tokens[0], error));
            }
        };
        [value, words("for"), name, words("in ("), on, words(")")].concat()
    } else {
        let (key, values) = until(&on, &["in"]);
        let values = if values.is_empty() {
            words("in (any)")
        } else {
            values.to_vec()
        };
        let groups = groups
            .map(|groups| [words(&format!(", \"{PIVOT_GROUPS}\"(")), groups, words(")")].concat());
        let aggregates = using.unwrap_or_else(|| words("count(*)"));
        let key = [words("for ("), key.to_vec(), words(")")].concat();
        [aggregates, groups.unwrap_or_default(), key, values].concat()
    };
    let select = [
        words("select * from"),
        table.to_vec(),
        vec![tokens[0].clone()],
        words("("),
        inside,
        words(")"),
    ];
    Ok((select.concat(), tokens.len() - rest.len()))
}

/// Splits before the first of `keywords` outside brackets, or where the query ends.
pub(crate) fn until<'a>(tokens: Tokens<'a>, keywords: &[&str]) -> (Tokens<'a>, Tokens<'a>) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += i32::from(opens(token)) - i32::from(closes(token));
        depth < 0
            || token.token == Token::SemiColon
            || (depth == 0 && keywords.iter().any(|word| is(token, word)))
    });
    tokens.split_at(end.unwrap_or(tokens.len()))
}

pub(crate) fn opens(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::LParen | Token::LBracket)
}

pub(crate) fn closes(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::RParen | Token::RBracket)
}
