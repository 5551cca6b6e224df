//! A function call taken apart, with every modifier either handed on or refused.

use marketkit_core::Result;
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, NullTreatment, OrderByExpr,
};

use crate::names::lower_name;
use crate::refuse::{none_of, shown, unsupported};

pub(crate) struct Call<'a> {
    pub name: String,
    /// Empty for `count(*)`.
    pub arguments: Vec<&'a Expr>,
    pub distinct: bool,
    pub filter: Option<&'a Expr>,
    /// From `ORDER BY` among the arguments, or from `WITHIN GROUP`.
    pub order: &'a [OrderByExpr],
    pub ignores_nulls: bool,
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
        let (mut order, mut nulls) = (&within_group[..], *null_treatment);
        let (list, distinct) = match args {
            FunctionArguments::None => (&[][..], false),
            FunctionArguments::List(list) => {
                for clause in &list.clauses {
                    match clause {
                        FunctionArgumentClause::OrderBy(keys) if order.is_empty() => order = keys,
                        FunctionArgumentClause::IgnoreOrRespectNulls(own) => nulls = Some(*own),
                        _ => return Err(unsupported(shown(function))),
                    }
                }
                (
                    &list.args[..],
                    list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
                )
            }
            _ => return Err(unsupported(shown(function))),
        };
        none_of([(
            "a function with two argument lists",
            *parameters != FunctionArguments::None,
        )])?;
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
            order,
            ignores_nulls: nulls == Some(NullTreatment::IgnoreNulls),
        })
    }
}

pub(crate) fn call_of(name: &str, arguments: Vec<Expr>) -> Expr {
    let argument = |expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr));
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(argument).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// `expr` taken apart, if it calls one of `names`.
pub(crate) fn call_to<'a>(names: &[&str], expr: &'a Expr) -> Option<Call<'a>> {
    match expr {
        Expr::Function(function) => Call::new(function)
            .ok()
            .filter(|call| names.contains(&call.name.as_str())),
        _ => None,
    }
}
