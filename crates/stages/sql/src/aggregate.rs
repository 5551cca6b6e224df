//! GROUP BY and aggregate functions, with SQL's rules for nulls and for no rows.

use marketkit_core::lineage::Party;
use marketkit_core::prelude::*;
use sqlparser::ast;

use crate::call::Call;
use crate::names::{lower_name, reference, rewrite};
use crate::planner::Planner;
use crate::refuse::{shown, wrong_arguments};
use crate::relation::{Attribute, Relation, SortKey, without_ids};
use crate::types::{Type, Typed, mismatch};

pub(crate) const AGGREGATES: &[&str] = &[
    "avg",
    "bool_and",
    "bool_or",
    "count",
    "max",
    "median",
    "min",
    "percentile_cont",
    "quantile_cont",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "sum",
    "var_pop",
    "var_samp",
    "variance",
];

pub(crate) fn as_aggregate(expr: &ast::Expr) -> Option<&ast::Function> {
    match expr {
        ast::Expr::Function(function)
            if function.over.is_none()
                && AGGREGATES.contains(&lower_name(&function.name).as_str()) =>
        {
            Some(function)
        }
        _ => None,
    }
}

pub(crate) fn has_aggregate(expr: &ast::Expr) -> bool {
    let mut found = false;
    let walk = rewrite(&mut expr.clone(), |expr| {
        found |= as_aggregate(expr).is_some();
        Ok(found)
    });
    walk.is_ok() && found
}

impl Planner<'_> {
    /// Groups `rows` by `keys`, and rewrites `outputs` to read the groups' columns.
    pub fn aggregate<'e>(
        &self,
        mut rows: Relation,
        keys: &[ast::Expr],
        outputs: impl Iterator<Item = &'e mut ast::Expr>,
    ) -> Result<Relation> {
        let mut known: Vec<(ast::Expr, Attribute)> = Vec::new();
        for key in keys {
            let (value, lineage) = self.traced(key, &rows)?;
            known.push((key.clone(), rows.compute_traced("key", value, lineage)));
        }
        let mut aggregates = Vec::new();
        for output in outputs {
            rewrite(output, |expr| {
                if let Some((_, attribute)) = known
                    .iter()
                    .find(|(known, _)| known == expr && !matches!(expr, ast::Expr::Value(_)))
                {
                    *expr = reference(attribute);
                } else if let Some(function) = as_aggregate(expr) {
                    let call = Call::new(function)?;
                    let value = self.reduce(&call, &mut rows)?;
                    let grouped_by = known[..keys.len()].iter().map(|key| &key.1);
                    let lineage = self.trace_call(&call, value.ty, &rows, grouped_by, Party::fresh);
                    let attribute = Attribute {
                        lineage,
                        ..Attribute::new(&without_ids(&expr.to_string()), value.ty)
                    };
                    aggregates.push(value.expr.alias(&attribute.id));
                    known.push((std::mem::replace(expr, reference(&attribute)), attribute));
                } else if matches!(expr, ast::Expr::Identifier(_)) {
                    return Err(Error::usage(format!(
                        "{} has many values in a group",
                        shown(expr)
                    ))
                    .fix("add it to GROUP BY, or put it inside an aggregate such as max(…)"));
                } else {
                    return Ok(false);
                }
                Ok(true)
            })?;
        }
        let attributes: Vec<Attribute> =
            known.into_iter().map(|(_, attribute)| attribute).collect();
        let keys = &attributes[..keys.len()];
        rows.rows.group(keys, "it must GROUP BY that column");
        let plan = match keys {
            [] => rows.plan.select([aggregates, vec![len()]].concat()),
            _ => rows
                .plan
                .group_by(keys.iter().map(Attribute::expr).collect::<Vec<_>>())
                .agg(aggregates),
        };
        let order: Vec<SortKey> = keys.iter().map(SortKey::ascending).collect();
        Ok(Relation {
            plan,
            attributes,
            rows: rows.rows,
        }
        .sorted(&order, false))
    }

    /// What an aggregate or a window aggregate reads: its argument, null where FILTER leaves the
    /// row out.
    pub fn operand(
        &self,
        call: &Call,
        argument: Option<&ast::Expr>,
        rows: &mut Relation,
    ) -> Result<Attribute> {
        let mut value = argument.map_or(Ok(Typed::integer(1)), |argument| {
            self.scalar(argument, rows)
        })?;
        let sums = !matches!(
            call.name.as_str(),
            "count" | "min" | "max" | "bool_and" | "bool_or"
        );
        if sums && matches!(value.ty, Type::Boolean | Type::Null) {
            value = Typed::new(value.expr.cast(DataType::Int64), Type::Integer);
        } else if (sums && !value.ty.is_number()) || value.ty == Type::Opaque {
            return Err(mismatch(Type::Float, value.ty));
        }
        if let Some(filter) = call.filter {
            value.expr = when(self.condition(filter, rows)?)
                .then(value.expr)
                .otherwise(lit(NULL));
        }
        Ok(rows.compute("operand", value))
    }

    fn reduce(&self, call: &Call, rows: &mut Relation) -> Result<Typed> {
        let (argument, fraction) = match (
            call.name.as_str(),
            call.arguments.as_slice(),
            call.within_group,
        ) {
            ("count", [], _) if call.filter.is_none() => {
                return Ok(Typed::new(len().cast(DataType::Int64), Type::Integer));
            }
            ("count", [], _) => (None, 0.5),
            ("quantile_cont", [value, fraction], _) => {
                (Some(*value), self.fraction(fraction, rows)?)
            }
            ("percentile_cont", [fraction], [order]) => {
                let fraction = self.fraction(fraction, rows)?;
                (
                    Some(&order.expr),
                    if order.options.asc == Some(false) {
                        1.0 - fraction
                    } else {
                        fraction
                    },
                )
            }
            (name, [value], _) if !name.ends_with("_cont") => (Some(*value), 0.5),
            (name, ..) => return Err(wrong_arguments(name)),
        };
        let operand = self.operand(call, argument, rows)?;
        let values = if call.distinct {
            operand.expr().unique()
        } else {
            operand.expr()
        };
        let count = values.clone().count().cast(DataType::Int64);
        let unless_empty = |result: Expr| {
            when(count.clone().gt(lit(0)))
                .then(result)
                .otherwise(lit(NULL))
        };
        // Floats are summed in sorted order, so that row order and threads cannot change the last
        // digits.
        let floats = values
            .clone()
            .cast(DataType::Float64)
            .sort(SortOptions::default());
        let sum = match operand.ty {
            Type::Integer => values.clone().cast(DataType::Int128).sum(),
            Type::Float => floats.clone().sum(),
            _ => values.clone().sum(),
        };
        let float = |result: Expr| Typed::new(result, Type::Float);
        Ok(match call.name.as_str() {
            "count" => Typed::new(count, Type::Integer),
            "sum" => Typed::new(
                unless_empty(sum.strict_cast(operand.ty.data_type(self.timezone))),
                operand.ty,
            ),
            "avg" => float(unless_empty(
                sum.cast(DataType::Float64) / count.clone().cast(DataType::Float64),
            )),
            "bool_and" | "bool_or" if operand.ty != Type::Boolean => {
                return Err(mismatch(Type::Boolean, operand.ty));
            }
            "min" | "bool_and" => Typed::new(values.min(), operand.ty),
            "max" | "bool_or" => Typed::new(values.max(), operand.ty),
            "stddev" | "stddev_samp" => float(floats.std(1)),
            "stddev_pop" => float(floats.std(0)),
            "variance" | "var_samp" => float(floats.var(1)),
            "var_pop" => float(floats.var(0)),
            _ => float(floats.quantile(lit(fraction), QuantileMethod::Linear)),
        })
    }

    fn fraction(&self, expr: &ast::Expr, rows: &Relation) -> Result<f64> {
        let fraction = self
            .scalar(expr, rows)?
            .literal
            .and_then(|text| text.parse().ok());
        fraction
            .filter(|fraction| (0.0..=1.0).contains(fraction))
            .ok_or_else(|| {
                Error::usage(format!("{} is not a fraction", shown(expr)))
                    .fix("give a number from 0 to 1")
            })
    }
}
