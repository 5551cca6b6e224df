//! DuckDB's short forms, and others that say the same as a longer or commoner one, in its tokens.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::functions::function_names;
use crate::respell::{Tokens, closes, is, opens, until, words_at};

/// The variable that stands for a lambda's parameter.
pub(crate) const ITEM: &str = "the list's item";

/// The tokens that replace so many from an index on.
type Edit = (usize, usize, Vec<TokenWithSpan>);

pub(crate) fn spell_out(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // Each is tried on what those before it have left.
    let forms: [fn(Tokens, usize) -> Option<Edit>; 6] = [
        chained_call,
        comprehension,
        lambda,
        bare_filter,
        in_list,
        fetch_first,
    ];
    for form in forms {
        let mut index = 0;
        while index < tokens.len() {
            match form(&tokens, index) {
                Some((start, used, long)) => {
                    tokens.splice(start..start + used, long);
                    index += 1;
                }
                None => index += 1,
            }
        }
    }
    tokens
}

/// The place of the last bracket that is still open at the end of `tokens`.
fn open_bracket(tokens: Tokens) -> Option<usize> {
    let mut depth = 0;
    tokens.iter().rposition(|token| {
        depth += i32::from(closes(token)) - i32::from(opens(token));
        depth < 0
    })
}

/// Where the name, literal, call or bracket starts that ends `tokens`.
fn operand_start(tokens: Tokens) -> Option<usize> {
    let (last, before) = tokens.split_last()?;
    let is_function = |token: &TokenWithSpan| {
        function_names()
            .chain(["cast", "try_cast", "extract"])
            .any(|name| is(token, name))
    };
    match last.token {
        Token::RParen => {
            let open = open_bracket(before)?;
            Some(open - usize::from(tokens[..open].last().is_some_and(is_function)))
        }
        Token::RBracket => {
            let open = open_bracket(before)?;
            let is_subscript = tokens[..open]
                .last()
                .is_some_and(|own| own.span.end == tokens[open].span.start && !opens(own));
            if is_subscript {
                operand_start(&tokens[..open])
            } else {
                Some(open)
            }
        }
        Token::Word(_) if before.last().is_some_and(|own| own.token == Token::Period) => {
            before.len().checked_sub(2)
        }
        _ => Some(before.len()),
    }
}

/// `email.lower()` as `lower(email)`.
fn chained_call(tokens: Tokens, index: usize) -> Option<Edit> {
    let [dot, name, open, next, ..] = &tokens[index..] else {
        return None;
    };
    (dot.token == Token::Period && open.token == Token::LParen).then_some(())?;
    let start = operand_start(&tokens[..index])?;
    let comma = words_at(name, if closes(next) { "" } else { "," });
    let long = [&[name.clone(), open.clone()], &tokens[start..index], &comma].concat();
    Some((start, index + 3 - start, long))
}

/// `[lower(t) FOR t IN tags IF t <> '']` with `list_transform` and `list_filter`.
fn comprehension(tokens: Tokens, index: usize) -> Option<Edit> {
    let open = Some(&tokens[index]).filter(|token| token.token == Token::LBracket)?;
    let (body, rest) = until(&tokens[index + 1..], &["for"]);
    let [word, name, _, rest @ ..] = rest else {
        return None;
    };
    is(word, "for").then_some(())?;
    let (list, rest) = until(rest, &["if"]);
    let (test, rest) = until(rest, &[]);
    let call = |function: &str, list: Tokens, body: Tokens| {
        let words = |text| words_at(open, text);
        [
            &words(function),
            list,
            &words(","),
            std::slice::from_ref(name),
            &words("->"),
            body,
            &words(")"),
        ]
        .concat()
    };
    let list = test
        .get(1..)
        .map_or(list.to_vec(), |test| call("list_filter(", list, test));
    Some((
        index,
        tokens.len() - index - rest.len().checked_sub(1)?,
        call("list_transform(", &list, body),
    ))
}

/// The second argument of `list_transform(tags, t -> lower(t))`, or of `lambda t: lower(t)`, as
/// `lower(ITEM)`.
fn lambda(tokens: Tokens, index: usize) -> Option<Edit> {
    (tokens[index].token == Token::Comma).then_some(())?;
    let (name, head) = match &tokens[index + 1..] {
        [word, name, colon, ..] if is(word, "lambda") && colon.token == Token::Colon => (name, 3),
        [name, arrow, ..] if arrow.token == Token::Arrow => (name, 2),
        _ => return None,
    };
    let function = tokens[..open_bracket(&tokens[..index])?].last()?;
    (is(function, "list_transform") || is(function, "list_filter")).then_some(())?;
    let (body, _) = until(&tokens[index + 1 + head..], &[]);
    let mut long = body.to_vec();
    for (place, token) in long.iter_mut().enumerate() {
        let is_call = body
            .get(place + 1)
            .is_some_and(|next| next.token == Token::LParen);
        if is(token, &name.token.to_string()) && !is_call {
            token.token = Token::Placeholder(ITEM.into());
        }
    }
    Some((index + 1, head + body.len(), long))
}

/// `sum(x) FILTER (x > 0)` with its WHERE.
fn bare_filter(tokens: Tokens, index: usize) -> Option<Edit> {
    let [close, word, open, next, ..] = &tokens[index..] else {
        return None;
    };
    (closes(close) && is(word, "filter") && opens(open) && !is(next, "where"))
        .then(|| (index + 3, 0, words_at(next, "where")))
}

/// `x IN tags` and `x IN [1, 2]` as `x IN UNNEST(…)`.
fn in_list(tokens: Tokens, index: usize) -> Option<Edit> {
    let rest = Some(&tokens[index + 1..]).filter(|_| is(&tokens[index], "in"))?;
    let length = match rest {
        [first, ..] if first.token == Token::LBracket => until(&rest[1..], &[]).0.len() + 2,
        [_, dot, _, ..] if dot.token == Token::Period => 3,
        [
            TokenWithSpan {
                token: Token::Word(_),
                ..
            },
            after @ ..,
        ] if !after.first().is_some_and(opens) => 1,
        _ => return None,
    };
    let function = open_bracket(&tokens[..index]).and_then(|open| tokens[..open].last());
    let long = [
        &words_at(&rest[0], "unnest("),
        rest.get(..length)?,
        &words_at(&rest[0], ")"),
    ]
    .concat();
    (!function.is_some_and(|name| is(name, "position"))).then_some((index + 1, length, long))
}

/// `FETCH FIRST 10 ROWS ONLY` as `LIMIT 10`.
fn fetch_first(tokens: Tokens, index: usize) -> Option<Edit> {
    let [fetch, _, count, _, only, ..] = &tokens[index..] else {
        return None;
    };
    (is(fetch, "fetch") && is(only, "only")).then(|| {
        (
            index,
            5,
            [words_at(fetch, "limit"), vec![count.clone()]].concat(),
        )
    })
}
