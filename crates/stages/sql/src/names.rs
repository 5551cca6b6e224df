//! Rewrites of expression trees: names to column ids, and subtrees to computed columns.

use std::ops::ControlFlow;

use marketkit_core::{Error, Result, words};
use sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    ObjectName, Query, Spanned, Value, VisitMut, VisitorMut,
};

use crate::dates::Unit;
use crate::functions::require_known;
use crate::limits;
use crate::planner::Planner;
use crate::refuse::{at, shown, unsupported};
use crate::relation::{Attribute, Relation, find};

pub(crate) fn lower_name(name: &ObjectName) -> String {
    let parts = name.0.iter().map(|part| {
        part.as_ident()
            .map_or_else(|| part.to_string(), |ident| ident.value.clone())
    });
    parts.collect::<Vec<_>>().join(".").to_lowercase()
}

pub(crate) fn reference(attribute: &Attribute) -> Expr {
    Expr::Identifier(Ident::new(&attribute.id))
}

/// Calls `edit` on each node from the root down, but not inside subqueries, nor below a node
/// for which it returns `true`.
pub(crate) fn rewrite(
    expr: &mut Expr,
    mut edit: impl FnMut(&mut Expr) -> Result<bool>,
) -> Result<()> {
    /// Not generic, since the walk over all of SQL's grammar is compiled anew for each visitor.
    struct Rewriter<'a> {
        edit: &'a mut dyn FnMut(&mut Expr) -> Result<bool>,
        /// How far below a subquery or a finished node the walk is.
        skipping: usize,
    }
    impl VisitorMut for Rewriter<'_> {
        type Break = Error;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.skipping += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
            self.skipping -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
            match if self.skipping > 0 {
                Ok(true)
            } else {
                (self.edit)(expr)
            } {
                Ok(finished) => self.skipping += usize::from(finished),
                Err(error) => return ControlFlow::Break(at(expr, error)),
            }
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
            self.skipping = self.skipping.saturating_sub(1);
            ControlFlow::Continue(())
        }
    }
    expr.visit(&mut Rewriter {
        edit: &mut edit,
        skipping: 0,
    })
    .break_value()
    .map_or(Ok(()), Err)
}

/// Whether a node outside subqueries passes `test`.
pub(crate) fn has(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    let walk = rewrite(&mut expr.clone(), |expr| {
        found |= test(expr);
        Ok(found)
    });
    walk.is_ok() && found
}

/// The names that an expression can use.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub relation: &'a Relation,
    /// Names from the select list, with their resolved expressions. Columns come before them.
    pub aliases: &'a [(String, Expr)],
    /// It has the columns of the queries around this one, which come last.
    pub planner: &'a Planner<'a>,
}

impl Names<'_> {
    /// `expr` with each name replaced by its column's id, and without brackets or letter case,
    /// so that two spellings of one expression compare equal.
    pub fn resolve(&self, expr: &Expr) -> Result<Expr> {
        let mut expr = expr.clone();
        rewrite(&mut expr, |expr| {
            while let Expr::Nested(inner) = expr {
                *expr = std::mem::replace(inner, Expr::value(Value::Null));
            }
            in_usual_form(expr);
            if let Expr::InSubquery { expr: tested, .. } = expr {
                **tested = self.resolve(tested)?;
            }
            *expr = match expr {
                Expr::Exists { .. } | Expr::InSubquery { .. } | Expr::Subquery(_) => {
                    let stand_in = self.planner.stand_in(expr, self.relation)?;
                    stand_in.unwrap_or_else(|| expr.clone())
                }
                Expr::Identifier(id) if self.relation.by_id(&id.value).is_some() => {
                    return Ok(true);
                }
                Expr::Identifier(name) => self.column(None, name)?,
                Expr::CompoundIdentifier(parts) => match parts.as_slice() {
                    [table, name] => self.column(Some(table), name)?,
                    _ => return Err(unsupported(shown(expr))),
                },
                Expr::Function(function) => {
                    let name = lower_name(&function.name);
                    require_known(&name)?;
                    quote_bare_unit(&name, &mut function.args);
                    function.name = Ident::with_span(function.name.span(), name).into();
                    return Ok(false);
                }
                _ => return Ok(false),
            };
            Ok(true)
        })?;
        limits::check_tree(&expr).map(|()| expr)
    }

    pub fn alias(&self, name: &str) -> Option<&Expr> {
        self.aliases
            .iter()
            .find(|(alias, _)| alias.to_lowercase() == name.to_lowercase())
            .map(|(_, expr)| expr)
    }

    fn column(&self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        let table = table.map(|table| table.value.as_str());
        if let Some(attribute) = self.relation.find(table, &name.value)? {
            return Ok(Expr::Identifier(Ident::with_span(name.span, &attribute.id)));
        }
        if let Some(expr) = self.alias(&name.value).filter(|_| table.is_none()) {
            return Ok(expr.clone());
        }
        let is_in = |attribute: &Attribute| {
            table.is_none_or(|table| {
                attribute
                    .table
                    .as_ref()
                    .is_some_and(|own| own.eq_ignore_ascii_case(table))
            })
        };
        for level in self.planner.outer.iter().rev() {
            if let Some(attribute) = find(level, table, &name.value)? {
                self.planner
                    .used_outer
                    .borrow_mut()
                    .insert(attribute.id.clone());
                return Ok(Expr::Identifier(Ident::with_span(name.span, &attribute.id)));
            }
        }
        let in_table = self
            .relation
            .attributes
            .iter()
            .filter(|attribute| is_in(attribute));
        let known: Vec<&str> = in_table.map(|attribute| attribute.name.as_str()).collect();
        Err(match table {
            Some(table) if known.is_empty() => {
                let tables: std::collections::BTreeSet<_> = self
                    .relation
                    .attributes
                    .iter()
                    .filter_map(|attribute| attribute.table.as_ref())
                    .collect();
                Error::usage(format!("there is no table `{table}` in FROM"))
                    .fix(words::suggest(table, tables))
            }
            _ => {
                let quotes = if name.quote_style == Some('"') {
                    " (text goes in 'single quotes')"
                } else {
                    ""
                };
                Error::usage(format!(
                    "there is no column {}{quotes}",
                    words::quoted(&name.value)
                ))
                .fix(words::suggest(&name.value, known))
            }
        })
    }
}

/// `x = ANY (SELECT …)` as `IN`, and the `t.tags` of `t.tags[1]` as one name.
fn in_usual_form(expr: &mut Expr) {
    match expr {
        Expr::AnyOp {
            left,
            compare_op: BinaryOperator::Eq,
            right,
            ..
        } if let Expr::Subquery(query) = right.as_ref() => {
            *expr = Expr::InSubquery {
                expr: left.clone(),
                subquery: query.clone(),
                negated: false,
            };
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let (Expr::Identifier(table), Some(AccessExpr::Dot(Expr::Identifier(name)))) =
                (root.as_ref(), access_chain.first())
            {
                **root = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
                access_chain.remove(0);
            }
        }
        _ => {}
    }
}

/// In `datediff(day, a, b)` and `date_trunc(a, month)` the unit is a bare word, not a column.
fn quote_bare_unit(function: &str, arguments: &mut FunctionArguments) {
    let FunctionArguments::List(list) = arguments else {
        return;
    };
    let ends_in = |endings: [&str; 2]| endings.iter().any(|ending| function.ends_with(ending));
    let takes_unit = ["date", "timestamp"]
        .iter()
        .any(|start| function.starts_with(start))
        && match list.args.len() {
            2 => ends_in(["trunc", "part"]),
            3 => ends_in(["diff", "add"]),
            _ => false,
        };
    let mut ends: Vec<&mut Expr> = (list.args.iter_mut().filter(|_| takes_unit))
        .filter_map(|argument| {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
                Some(expr)
            } else {
                None
            }
        })
        .collect();
    if ends.len() == 3 {
        ends.remove(1);
    }
    let unit_of = |expr: &Expr| match expr {
        Expr::Identifier(word) if word.quote_style.is_none() => {
            Unit::parse(&word.value).ok().map(|_| word.value.clone())
        }
        _ => None,
    };
    let has_quoted_unit = ends.iter().any(|expr| matches!(expr, Expr::Value(text) if text.clone().into_string().is_some_and(|text| Unit::parse(&text).is_ok())));
    let mut bare: Vec<_> = ends
        .into_iter()
        .filter_map(|expr| Some((unit_of(expr)?, expr)))
        .collect();
    // With two such words, one is a column called `day`; both then stay columns and the call is
    // refused.
    if let ([(unit, expr)], false) = (bare.as_mut_slice(), has_quoted_unit) {
        **expr = Expr::value(Value::SingleQuotedString(unit.clone()));
    }
}
