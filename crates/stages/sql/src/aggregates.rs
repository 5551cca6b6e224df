//! The aggregate functions, with SQL's rules for nulls and for no rows.

use marketkit_core::prelude::*;
use sqlparser::ast;

use crate::arguments::Function;
use crate::arithmetic::{map_floats, number_type};
use crate::call::Call;
use crate::float_sums::{self, centred, variance};
use crate::names::{has, lower_name};
use crate::planner::Planner;
use crate::refuse::{unsupported, wrong_arguments};
use crate::relation::{Attribute, Relation, SortKey};
use crate::types::{Step, Type, Typed, mismatch, unify};
use crate::{intervals, text};

type Aggregate = Function<fn(&Operands) -> Result<Typed>>;

const fn aggregate(
    names: &'static str,
    takes: std::ops::RangeInclusive<usize>,
    plan: fn(&Operands) -> Result<Typed>,
) -> Aggregate {
    Function { names, takes, plan }
}

pub(crate) const AGGREGATES: &[Aggregate] = &[
    aggregate("count", 0..=1, |o| match o.columns.first() {
        None => Ok(Typed::new(len().cast(DataType::Int64), Type::Integer)),
        Some(_) if o.call.distinct => o.distinct_count(),
        Some(_) => Ok(Typed::new(o.count(), Type::Integer)),
    }),
    aggregate("approx_count_distinct", 1..=1, |o| o.distinct_count()),
    aggregate("count_if countif", 1..=1, |o| {
        o.flags().and_then(|_| o.sum())
    }),
    aggregate("sum", 1..=1, |o| o.sum()),
    aggregate("avg mean", 1..=1, |o| {
        let total = o.unless_empty(o.total()?.cast(DataType::Float64));
        Ok(o.like_input(total / o.count().cast(DataType::Float64)))
    }),
    aggregate("product", 1..=1, |o| {
        let product = |values: &Series| {
            let product: f64 = values.f64()?.iter().flatten().product();
            Ok(Series::new(values.name().clone(), [product]))
        };
        let sorted = o.floats()?.sort(SortOptions::default());
        float(o.unless_empty(per_group(sorted, product).first()))
    }),
    aggregate("min", 1..=1, |o| o.picked(o.plain()?.min())),
    aggregate("max", 1..=1, |o| o.picked(o.plain()?.max())),
    aggregate("bool_and logical_and booland_agg", 1..=1, |o| {
        o.picked(o.flags()?.min())
    }),
    aggregate("bool_or logical_or boolor_agg", 1..=1, |o| {
        o.picked(o.flags()?.max())
    }),
    aggregate("stddev stddev_samp", 1..=1, |o| {
        float(variance(o.floats()?, 1).sqrt())
    }),
    aggregate("stddev_pop", 1..=1, |o| {
        float(variance(o.floats()?, 0).sqrt())
    }),
    aggregate("variance var_samp", 1..=1, |o| {
        float(variance(o.floats()?, 1))
    }),
    aggregate("var_pop", 1..=1, |o| float(variance(o.floats()?, 0))),
    aggregate("median", 1..=1, |o| o.quantile(0.5)),
    aggregate(
        "quantile_cont percentile_cont approx_quantile approx_percentile",
        2..=2,
        |o| {
            o.at_fractions(|fraction, is_reversed| {
                o.quantile(if is_reversed {
                    1.0 - fraction
                } else {
                    fraction
                })
            })
        },
    ),
    aggregate("quantile_disc quantile percentile_disc", 2..=2, |o| {
        o.at_fractions(|fraction, is_reversed| o.discrete_quantile(fraction, is_reversed))
    }),
    aggregate("mode", 1..=1, |o| {
        o.picked(per_group(o.plain()?, commonest).first())
    }),
    aggregate("arg_min argmin min_by arg_max argmax max_by", 2..=2, |o| {
        let by = SortKey {
            descending: o.call.name.contains("max"),
            ..SortKey::ascending(&o.columns[1])
        };
        let keys = [&[by], &o.order[..], &[SortKey::ascending(&o.columns[0])]].concat();
        o.picked(sorted(o.columns[0].expr(), &keys, Some(o.has_both())).first())
    }),
    aggregate("first arbitrary", 1..=1, |o| {
        o.picked(o.in_order(o.columns[0].expr()).first())
    }),
    aggregate("last", 1..=1, |o| {
        o.picked(o.in_order(o.columns[0].expr()).last())
    }),
    aggregate("any_value", 1..=1, |o| {
        o.picked(o.in_order(o.columns[0].expr()).drop_nulls().first())
    }),
    aggregate("list array_agg", 1..=1, |o| {
        let items = o.in_order(o.columns[0].expr());
        let list = when(items.clone().len().gt(lit(0))).then(items.implode(true));
        Ok(Typed::new(
            list.otherwise(lit(NULL)),
            o.columns[0].ty.list()?,
        ))
    }),
    aggregate("string_agg listagg group_concat", 1..=2, |o| {
        let separator = o.literals.get(1).map_or(Some(","), Option::as_deref);
        let separator = separator.ok_or_else(|| unsupported("a computed separator"))?;
        let texts = o.in_order(text::to_text(o.columns[0].typed(), o.timezone)?);
        Ok(Typed::new(
            o.unless_empty(texts.str().join(separator, true)),
            Type::Text,
        ))
    }),
    aggregate("corr", 2..=2, |o| {
        o.regression(|p| p.xy / (p.xx * p.yy).sqrt())
    }),
    aggregate("covar_pop", 2..=2, |o| o.regression(|p| p.xy / p.count)),
    aggregate("covar_samp", 2..=2, |o| {
        o.regression(|p| {
            when(p.count.clone().gt(lit(1)))
                .then(p.xy / (p.count - lit(1)))
                .otherwise(lit(NULL))
        })
    }),
    aggregate("regr_slope", 2..=2, |o| o.regression(|p| p.xy / p.xx)),
    aggregate("regr_intercept", 2..=2, |o| {
        o.regression(|p| p.mean_y - p.xy / p.xx * p.mean_x)
    }),
    aggregate("regr_r2", 2..=2, |o| {
        o.regression(|p| p.xy.clone() * p.xy / (p.xx * p.yy))
    }),
];

pub(crate) fn is_aggregate(name: &str) -> bool {
    AGGREGATES.iter().any(|own| own.is(name))
}

/// Whether it gives 0 for no rows, where the others give null.
pub(crate) fn is_count(name: &str) -> bool {
    ["count", "approx_count_distinct"].contains(&name)
}

pub(crate) fn counts_distinct(call: &Call) -> bool {
    is_count(&call.name) && (call.distinct || call.name != "count") && call.arguments.len() == 1
}

pub(crate) fn as_aggregate(expr: &ast::Expr) -> Option<&ast::Function> {
    match expr {
        ast::Expr::Function(function)
            if function.over.is_none() && is_aggregate(&lower_name(&function.name)) =>
        {
            Some(function)
        }
        _ => None,
    }
}

pub(crate) fn has_aggregate(expr: &ast::Expr) -> bool {
    has(expr, |expr| as_aggregate(expr).is_some())
}

/// What an aggregate reads, as columns of the rows that are grouped.
pub(crate) struct Operands<'a> {
    call: &'a Call<'a>,
    /// Null where FILTER leaves the row out.
    pub columns: Vec<Attribute>,
    literals: Vec<Option<String>>,
    /// Which rows FILTER keeps.
    kept: Option<Expr>,
    order: Vec<SortKey>,
    is_ordered: bool,
    timezone: Tz,
}

impl Planner<'_> {
    pub fn operands<'c>(&self, call: &'c Call, rows: &mut Relation) -> Result<Operands<'c>> {
        let kept = call
            .filter
            .map(|filter| self.condition(filter, rows))
            .transpose()?;
        let kept = kept.map(|kept| {
            rows.compute(
                "kept",
                Typed::new(kept.eq_missing(lit(true)), Type::Boolean),
            )
            .expr()
        });
        let planner = kept
            .clone()
            .map_or(self.clone(), |kept| self.in_branch(kept));
        let mut arguments = call.arguments.clone();
        // In `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)`, the order names the values.
        if let ("percentile_cont" | "percentile_disc", [_], [by]) | ("mode", [], [by]) =
            (call.name.as_str(), &arguments[..], call.order)
        {
            arguments.insert(0, &by.expr);
        }
        let values = arguments
            .iter()
            .map(|argument| planner.scalar(argument, rows));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        if values.is_empty() && kept.is_some() {
            values.push(Typed::integer(1));
        }
        let literals = values.iter().map(|value| value.literal.clone()).collect();
        let operand = |value: Typed| {
            // Only these are comparable with one another.
            let value = match value.ty {
                Type::Interval(Step::Days)
                    if !["min", "max", "sum"].contains(&call.name.as_str()) =>
                {
                    intervals::comparable(value)
                }
                _ => value,
            };
            rows.compute(
                "operand",
                planner.where_taken(Typed {
                    literal: None,
                    ..value
                }),
            )
        };
        let columns = values.into_iter().map(operand).collect();
        let mut order = Vec::new();
        for key in call.order {
            let value = planner.scalar(&key.expr, rows)?;
            order.push(SortKey::new(rows.compute("key", value), &key.options));
        }
        Ok(Operands {
            call,
            columns,
            literals,
            kept,
            order,
            is_ordered: rows.rows.is_ordered,
            timezone: self.timezone,
        })
    }

    /// The aggregate's expression for a group of `rows`.
    pub fn reduce(&self, call: &Call, rows: &mut Relation) -> Result<Typed> {
        let operands = self.operands(call, rows)?;
        let fits =
            |own: &&Aggregate| own.is(&call.name) && own.takes.contains(&operands.columns.len());
        (AGGREGATES
            .iter()
            .find(fits)
            .ok_or_else(|| wrong_arguments(&call.name))?
            .plan)(&operands)
    }
}

/// The rows that have both an `x` and a `y`: sums of products of their distances from the means.
struct Pairs {
    count: Expr,
    mean_x: Expr,
    mean_y: Expr,
    xx: Expr,
    xy: Expr,
    yy: Expr,
}

impl Operands<'_> {
    fn values(&self) -> Expr {
        let values = self.columns[0].expr();
        if self.call.distinct {
            values.unique()
        } else {
            values
        }
    }

    pub fn plain(&self) -> Result<Expr> {
        match self.columns[0].ty {
            ty if ty.is_nested() => Err(mismatch(Type::Float, ty)),
            _ => Ok(self.values()),
        }
    }

    fn flags(&self) -> Result<Expr> {
        self.columns[0].typed().widen(Type::Boolean, self.timezone)
    }

    /// That of a sum.
    pub fn number_type(&self) -> Result<Type> {
        match self.columns[0].ty {
            Type::Boolean => Ok(Type::Integer),
            ty @ Type::Interval(Step::Micros) => Ok(ty),
            ty @ Type::Interval(_) if self.call.name == "sum" => Ok(ty),
            _ => number_type(&self.columns[0].typed()),
        }
    }

    fn floats(&self) -> Result<Expr> {
        self.number_type()?;
        Ok(self.values().cast(DataType::Float64))
    }

    pub fn count(&self) -> Expr {
        self.values().count().cast(DataType::Int64)
    }

    fn distinct_count(&self) -> Result<Typed> {
        let values = self.columns[0].expr();
        let has_null = values.clone().count().lt(len());
        Ok(Typed::new(
            values.n_unique().cast(DataType::Int64) - has_null.cast(DataType::Int64),
            Type::Integer,
        ))
    }

    fn unless_empty(&self, result: Expr) -> Expr {
        when(self.count().gt(lit(0)))
            .then(result)
            .otherwise(lit(NULL))
    }

    pub fn total(&self) -> Result<Expr> {
        Ok(match self.number_type()? {
            Type::Float => float_sums::sum(self.floats()?),
            Type::Decimal(_) => self.values().sum(),
            _ => self
                .values()
                .cast(DataType::Int64)
                .cast(DataType::Int128)
                .sum(),
        })
    }

    fn sum(&self) -> Result<Typed> {
        let ty = self.number_type()?;
        Ok(Typed::new(
            self.unless_empty(self.total()?.strict_cast(ty.data_type(self.timezone))),
            ty,
        ))
    }

    fn picked(&self, value: Expr) -> Result<Typed> {
        Ok(Typed::new(value, self.columns[0].ty))
    }

    /// A float that was computed from the values, as an interval if they are.
    fn like_input(&self, value: Expr) -> Typed {
        match self.columns[0].ty {
            ty @ Type::Interval(_) => Typed::new(value.cast(DataType::Int64), ty),
            _ => Typed::new(value, Type::Float),
        }
    }

    /// The `quantile` at the second argument, or a list of those at each of its fractions. It is also
    /// told whether they count from the highest value.
    fn at_fractions(&self, quantile: impl Fn(f64, bool) -> Result<Typed>) -> Result<Typed> {
        let is_reversed =
            self.call.name.starts_with("percentile") && self.order.iter().any(|key| key.descending);
        let at = |text: &str| match text.parse() {
            Ok(fraction @ 0.0..=1.0) => quantile(fraction, is_reversed),
            _ => Err(
                Error::usage(format!("`{}` needs a fixed fraction", self.call.name))
                    .fix("give a number from 0 to 1"),
            ),
        };
        let texts = self.literals[1].as_deref().unwrap_or_default();
        let mut all = texts.split(',').map(at).collect::<Result<Vec<_>>>()?;
        if !self.columns[1].ty.is_nested() {
            return Ok(all.remove(0));
        }
        let (items, ty) = unify(all, self.timezone)?;
        Ok(Typed::new(
            self.unless_empty(concat_list(items)?),
            ty.list()?,
        ))
    }

    /// The first value that has this share of all at or before it.
    fn discrete_quantile(&self, fraction: f64, is_reversed: bool) -> Result<Typed> {
        let order = SortOptions::default().with_order_descending(is_reversed);
        let index = map_floats(self.count().cast(DataType::Float64), move |count| {
            ((count * fraction - 1e-9).ceil() - 1.0).max(0.0)
        });
        let sorted = self.plain()?.drop_nulls().sort(order);
        self.picked(sorted.slice(index.cast(DataType::Int64), lit(1)).first())
    }

    fn quantile(&self, fraction: f64) -> Result<Typed> {
        Ok(self.like_input(
            self.floats()?
                .quantile(lit(fraction), QuantileMethod::Linear),
        ))
    }

    /// `values` in the order that the call or a subquery gives. Without one, and among ties, the
    /// lowest comes first.
    fn in_order(&self, values: Expr) -> Expr {
        let own = SortKey::new(self.columns[0].clone(), &Default::default());
        let by_value = Some(own).filter(|_| !self.is_ordered && !self.columns[0].ty.is_nested());
        let keys: Vec<SortKey> = self.order.iter().cloned().chain(by_value).collect();
        let values = sorted(values, &keys, self.kept.clone());
        let values = if self.call.ignores_nulls {
            values.drop_nulls()
        } else {
            values
        };
        if self.call.distinct {
            per_group(values, Series::unique_stable)
        } else {
            values
        }
    }

    fn has_both(&self) -> Expr {
        self.columns[0]
            .expr()
            .is_not_null()
            .and(self.columns[1].expr().is_not_null())
    }

    fn regression(&self, result: fn(Pairs) -> Expr) -> Result<Typed> {
        if self.call.distinct {
            return Err(unsupported(format!("DISTINCT in `{}`", self.call.name)));
        }
        let values = |index: usize| {
            let floats = self.columns[index]
                .typed()
                .widen(Type::Float, self.timezone)?;
            Ok::<_, Error>(when(self.has_both()).then(floats).otherwise(lit(NULL)))
        };
        let (y, x) = (values(0)?, values(1)?);
        let ((mean_x, dx), (mean_y, dy)) = (centred(x.clone()), centred(y));
        let pairs = Pairs {
            count: float_sums::count(x),
            mean_x,
            mean_y,
            xx: float_sums::sum(dx.clone().pow(2)),
            xy: float_sums::sum(dx * dy.clone()),
            yy: float_sums::sum(dy.pow(2)),
        };
        float(map_floats(result(pairs), |value| value))
    }
}

fn float(value: Expr) -> Result<Typed> {
    Ok(Typed::new(value, Type::Float))
}

/// The `values` of the `kept` rows of a group, by `keys`.
fn sorted(values: Expr, keys: &[SortKey], kept: Option<Expr>) -> Expr {
    // Polars cannot sort what it has filtered, if that leaves a group empty.
    let sort = |values: Expr| match keys {
        [] => values,
        _ => values.sort_by(
            keys.iter()
                .map(|key| key.attribute.expr())
                .collect::<Vec<_>>(),
            SortKey::options(keys).with_maintain_order(true),
        ),
    };
    kept.into_iter()
        .fold(sort(values), |values, kept| values.filter(sort(kept)))
}

/// A function from a group's values to others of their type.
fn per_group(values: Expr, choose: fn(&Series) -> PolarsResult<Series>) -> Expr {
    values.apply(
        move |own| choose(own.as_materialized_series()).map(Column::from),
        |_, field| Ok(field.clone()),
    )
}

/// Of equally common values, the lowest.
fn commonest(values: &Series) -> PolarsResult<Series> {
    let sorted = values.drop_nulls().sort(SortOptions::default())?;
    let place = unique_counts(&sorted)?.arg_max().unwrap_or(0);
    Ok(sorted.unique_stable()?.slice(place as i64, 1))
}
