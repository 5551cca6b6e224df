//! A function call taken apart, with every modifier either handed on or refused.

use marketkit_core::Result;
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    NullTreatment, OrderByExpr,
};

use crate::names::lower_name;
use crate::refuse::{none_of, shown, unsupported};

pub(crate) struct Call<'a> {
    pub name: String,
    /// Empty for `count(*)`.
    pub arguments: Vec<&'a Expr>,
    pub distinct: bool,
    pub filter: Option<&'a Expr>,
    pub within_group: &'a [OrderByExpr],
}

impl<'a> Call<'a> {
    pub fn new(function: &'a Function) -> Result<Self> {
        let Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            filter,
            null_treatment,
            over: _,
            within_group,
        } = function;
        let name = lower_name(name);
        let (list, distinct) = match args {
            FunctionArguments::None => (&[][..], false),
            FunctionArguments::List(list) if list.clauses.is_empty() => (
                &list.args[..],
                list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            ),
            _ => return Err(unsupported(shown(function))),
        };
        none_of([
            (
                "IGNORE NULLS",
                *null_treatment == Some(NullTreatment::IgnoreNulls),
            ),
            (
                "a function with two argument lists",
                *parameters != FunctionArguments::None,
            ),
            (
                "WITHIN GROUP on this function",
                !within_group.is_empty() && name != "percentile_cont",
            ),
        ])?;
        let argument = |argument: &'a FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(Ok(expr)),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                if name == "count" && list.len() == 1 && !distinct =>
            {
                None
            }
            other => Some(Err(unsupported(format!(
                "the argument {} of `{name}`",
                shown(other)
            )))),
        };
        let arguments = list.iter().filter_map(argument).collect::<Result<_>>()?;
        Ok(Self {
            name,
            arguments,
            distinct,
            filter: filter.as_deref(),
            within_group,
        })
    }
}
