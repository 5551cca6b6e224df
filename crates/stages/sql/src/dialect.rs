//! The grammar: sqlparser's most tolerant one, with DuckDB's additions and order of operators.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

#[derive(Debug)]
pub(crate) struct Grammar;

macro_rules! supported {
    ($($feature:ident)*) => {
        $(fn $feature(&self) -> bool { true })*
    };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    /// sqlparser would read `a ->> 'b' = 'c'` as `a ->> ('b' = 'c')`, and `a * b ^ 2` as
    /// `(a * b) ^ 2`. Comparisons have 20, sums 30 and products 40.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat | Token::Arrow | Token::LongArrow => Some(Ok(26)),
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk => Some(Ok(25)),
            Token::Caret => Some(Ok(45)),
            _ => None,
        }
    }

    supported! {
        supports_array_typedef_with_brackets supports_comma_separated_trim
        supports_empty_projections supports_extract_comma_syntax supports_filter_during_aggregation
        supports_from_first_select supports_group_by_expr supports_group_by_with_modifier
        supports_left_associative_joins_without_parens supports_limit_comma supports_nested_comments
        supports_named_fn_args_with_assignment_operator supports_numeric_literal_underscores
        supports_notnull_operator supports_order_by_all supports_parens_around_table_factor
        supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_rename
        supports_select_wildcard_replace supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }
}
