//! The WINDOW clause.

use marketkit_core::{Error, Result, words};
use sqlparser::ast::{self, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};

use crate::names::rewrite;
use crate::refuse::none_of;

/// `expr` with each `OVER name` replaced by the definition in the WINDOW clause.
pub(crate) fn inline_named_windows(
    expr: &ast::Expr,
    definitions: &[NamedWindowDefinition],
) -> Result<ast::Expr> {
    let mut expr = expr.clone();
    rewrite(&mut expr, |expr| {
        if let ast::Expr::Function(ast::Function {
            over: Some(over), ..
        }) = expr
        {
            *over = WindowType::WindowSpec(match over {
                WindowType::NamedWindow(name) => definition(name, definitions)?,
                WindowType::WindowSpec(spec) => extend(spec, definitions)?,
            });
        }
        Ok(false)
    })?;
    Ok(expr)
}

/// A definition can build only on those before it.
fn definition(name: &ast::Ident, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(index) = definitions
        .iter()
        .position(|definition| definition.0.value.eq_ignore_ascii_case(&name.value))
    else {
        let fix = words::suggest(
            &name.value,
            definitions.iter().map(|definition| &definition.0.value),
        );
        return Err(Error::usage(format!("there is no window `{name}`")).fix(fix));
    };
    match &definitions[index].1 {
        NamedWindowExpr::NamedWindow(other) => definition(other, &definitions[..index]),
        NamedWindowExpr::WindowSpec(spec) => extend(spec, &definitions[..index]),
    }
}

fn extend(spec: &WindowSpec, definitions: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &spec.window_name else {
        return Ok(spec.clone());
    };
    let base = definition(name, definitions)?;
    let overrides = !spec.partition_by.is_empty()
        || base.window_frame.is_some()
        || !(base.order_by.is_empty() || spec.order_by.is_empty());
    none_of([("a window that overrides part of a named window", overrides)])?;
    Ok(WindowSpec {
        order_by: [base.order_by, spec.order_by.clone()].concat(),
        window_frame: spec.window_frame.clone(),
        ..base
    })
}
