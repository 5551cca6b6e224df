//! `*` and `COLUMNS(…)`.

use marketkit_core::{Error, Result, words};
use regex::Regex;
use sqlparser::ast::{
    ExcludeSelectItem, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    RenameSelectItem, WildcardAdditionalOptions,
};

use crate::names::{Names, lower_name, reference, rewrite};
use crate::refuse::{none_of, wrong_arguments};
use crate::relation::Attribute;

/// Each with its name and its resolved expression.
type Columns = Vec<(String, Expr)>;

pub(crate) fn wildcard(
    names: Names,
    table: Option<&str>,
    options: &WildcardAdditionalOptions,
) -> Result<Columns> {
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude,
        opt_except,
        opt_replace,
        opt_rename,
        opt_alias,
    } = options;
    none_of([(
        "this form of `*`",
        opt_ilike.is_some() || opt_alias.is_some(),
    )])?;
    let relation = names.relation;
    let columns: Vec<_> = match table {
        Some(table) => relation
            .attributes
            .iter()
            .filter(|column| {
                column
                    .table
                    .as_ref()
                    .is_some_and(|own| own.to_lowercase() == table)
            })
            .collect(),
        None => relation.visible().collect(),
    };
    if columns.is_empty() {
        return Err(
            Error::usage("`*` stands for no columns here").fix("name a table that is in FROM")
        );
    }
    let mut left_out: Vec<String> = match opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![lower_name(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(lower_name).collect(),
        None => Vec::new(),
    };
    let excepted = opt_except.iter().flat_map(|except| {
        [&except.first_element]
            .into_iter()
            .chain(&except.additional_elements)
    });
    left_out.extend(excepted.map(|name| name.value.to_lowercase()));
    let replaced = opt_replace.iter().flat_map(|replace| &replace.items);
    let renamed = match opt_rename {
        Some(RenameSelectItem::Single(one)) => std::slice::from_ref(one),
        Some(RenameSelectItem::Multiple(several)) => several,
        None => &[],
    };
    let place = |name: &str| {
        let is_it = |column: &&Attribute| column.name.to_lowercase() == name.to_lowercase();
        columns.iter().position(is_it).ok_or_else(|| {
            let fix = words::suggest(name, columns.iter().map(|column| &column.name));
            Error::usage(format!("`*` has no column `{name}`")).fix(fix)
        })
    };
    let mut items: Vec<_> = columns
        .iter()
        .map(|column| (column.name.clone(), reference(column)))
        .collect();
    for item in replaced {
        items[place(&item.column_name.value)?].1 = names.resolve(&item.expr)?;
    }
    for item in renamed {
        items[place(&item.ident.value)?].0 = item.alias.value.clone();
    }
    left_out.iter().try_for_each(|name| place(name).map(drop))?;
    let kept = items
        .into_iter()
        .zip(columns)
        .filter(|(_, column)| !left_out.contains(&column.name.to_lowercase()));
    Ok(kept.map(|(item, _)| item).collect())
}

/// Those that `node` stands for, if it is `COLUMNS(* …)` or `COLUMNS('regular expression')`.
pub(crate) fn columns_of(node: &Expr, names: Names) -> Result<Option<Columns>> {
    let arguments = match node {
        Expr::Function(Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) if lower_name(name) == "columns" => &list.args[..],
        _ => return Ok(None),
    };
    let all = || wildcard(names, None, &Default::default());
    Ok(Some(match arguments {
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => all()?,
        [FunctionArg::Unnamed(FunctionArgExpr::WildcardWithOptions(options))] => {
            wildcard(names, None, options)?
        }
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(text)))]
            if let Some(Ok(pattern)) = text.clone().into_string().map(|text| Regex::new(&text)) =>
        {
            all()?
                .into_iter()
                .filter(|(name, _)| pattern.is_match(name))
                .collect()
        }
        _ => return Err(wrong_arguments("columns")),
    }))
}

/// `item` once for each of the `COLUMNS(…)` in it, under that column's name. `None` if it has none.
pub(crate) fn for_each_column(item: &Expr, names: Names) -> Result<Option<Columns>> {
    let mut found = None;
    rewrite(&mut item.clone(), |node| {
        if found.is_none() {
            found = columns_of(node, names)?.map(|columns| (node.clone(), columns));
        }
        Ok(found.is_some())
    })?;
    let Some((call, columns)) = found else {
        return Ok(None);
    };
    let with = |(name, column): (String, Expr)| {
        let mut item = item.clone();
        rewrite(&mut item, |node| {
            let is_it = *node == call;
            if is_it {
                *node = column.clone();
            }
            Ok(is_it)
        })?;
        Ok((name, item))
    };
    columns
        .into_iter()
        .map(with)
        .collect::<Result<_>>()
        .map(Some)
}
