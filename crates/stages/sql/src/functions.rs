//! Finding a function by its name, and the functions on nulls and numbers.

use marketkit_core::polars::lazy::dsl;
use marketkit_core::prelude::*;
use sqlparser::ast::BinaryOperator as Op;

use crate::aggregates::AGGREGATES;
use crate::arguments::{Arguments, Function, MANY, function, is_among};
use crate::arithmetic::{self, Rounding, map_floats, number_type};
use crate::planner::Planner;
use crate::refuse::wrong_arguments;
use crate::types::{Type, Typed, unify};
use crate::window::WINDOW_FUNCTIONS;
use crate::{
    date_formats, date_functions, intervals, json, lists, number_formats, patterns, run_time, text,
};

fn scalar_functions() -> impl Iterator<Item = &'static Function> {
    let tables = [
        NULLS,
        NUMBERS,
        text::FUNCTIONS,
        patterns::FUNCTIONS,
        number_formats::FUNCTIONS,
        json::FUNCTIONS,
        lists::FUNCTIONS,
        date_functions::FUNCTIONS,
        date_formats::FUNCTIONS,
        intervals::FUNCTIONS,
        run_time::FUNCTIONS,
    ];
    tables.into_iter().flatten()
}

/// Of every function that a query can call.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let rows = scalar_functions().map(|own| own.names);
    (rows.chain(AGGREGATES.iter().map(|own| own.names)))
        .flat_map(|names| names.split(' '))
        .chain(WINDOW_FUNCTIONS.iter().copied())
        .chain([
            "grouping",
            "grouping_id",
            "list_filter",
            "list_transform",
            "to_hex",
            "unnest",
        ])
}

pub(crate) fn require_known(name: &str) -> Result<()> {
    const CLOCK: &str = "now today current_date current_timestamp getdate sysdate localtimestamp";
    let not_repeatable = || {
        Error::usage(format!(
            "`{name}` is refused, because a rerun would give another answer"
        ))
    };
    if is_among(name, CLOCK) {
        return Err(not_repeatable().fix("use as_of_date(), the day that the run sees up to"));
    }
    if is_among(name, "random rand uuid") {
        return Err(not_repeatable().fix("for a sample, order by md5(customer_id)"));
    }
    if function_names().any(|own| own == name) {
        return Ok(());
    }
    let mut nearest: Vec<&str> = function_names().collect();
    nearest.sort_by_cached_key(|own| -(strsim::jaro_winkler(name, own) * 1e6) as i64);
    nearest.dedup();
    let nearest = words::list(nearest[..3].iter().map(|own| words::quoted(own)));
    Err(
        Error::usage(format!("there is no function {}", words::quoted(name))).fix(format!(
            "the nearest names are {nearest}; the book's SQL page lists them all"
        )),
    )
}

impl Planner<'_> {
    pub fn function(&self, name: &str, values: Vec<Typed>) -> Result<Typed> {
        let mut named = scalar_functions().filter(|own| own.is(name)).peekable();
        if named.peek().is_none() {
            return Err(if WINDOW_FUNCTIONS.contains(&name) {
                Error::usage(format!("`{name}` needs a window")).fix("add OVER (ORDER BY …)")
            } else {
                Error::usage(format!("`{name}` cannot be used in this place"))
                    .fix("compute it in the select list of a subquery")
            });
        }
        let found = named.find(|own| own.takes.contains(&values.len()));
        (found.ok_or_else(|| wrong_arguments(name))?.plan)(&Arguments {
            name,
            values,
            planner: self,
            timezone: self.timezone,
        })
    }
}

const NULLS: &[Function] = &[
    function("coalesce", 1..=MANY, |a| {
        combine(a, |all| Ok(coalesce(all)))
    }),
    function("ifnull nvl", 2..=2, |a| combine(a, |all| Ok(coalesce(all)))),
    function("greatest", 1..=MANY, |a| {
        combine(a, |all| dsl::max_horizontal(all))
    }),
    function("least", 1..=MANY, |a| {
        combine(a, |all| dsl::min_horizontal(all))
    }),
    function("nullif", 2..=2, |a| {
        let is_equal = a.planner.compare(a[0].clone(), &Op::Eq, a[1].clone())?;
        a.planner
            .case(vec![(is_equal, Typed::null())], a[0].clone())
    }),
    function("if iff iif", 3..=3, |a| {
        choose(a, a.get_as(0, Type::Boolean)?)
    }),
    function("nvl2", 3..=3, |a| {
        choose(a, a[0].expr.clone().is_not_null())
    }),
    function("zeroifnull", 1..=1, |a| {
        a.call("coalesce", [&a[0], &Typed::integer(0)])
    }),
    function("nullifzero", 1..=1, |a| {
        a.call("nullif", [&a[0], &Typed::integer(0)])
    }),
];

const NUMBERS: &[Function] = &[
    function("abs", 1..=1, |a| {
        arithmetic::absolute(a[0].clone(), a.timezone)
    }),
    function("sign", 1..=1, |a| {
        number_type(&a[0])?;
        let sign = a.get_as(0, Type::Float)?.sign();
        Ok(Typed::new(sign.cast(DataType::Int64), Type::Integer))
    }),
    function("mod", 2..=2, |a| operate(a, Op::Modulo)),
    function("div", 2..=2, |a| operate(a, Op::DuckIntegerDivide)),
    function("safe_divide", 2..=2, |a| operate(a, Op::Divide)),
    function("div0", 2..=2, |a| {
        let is_zero = a
            .planner
            .compare(a[1].clone(), &Op::Eq, Typed::integer(0))?;
        a.planner
            .case(vec![(is_zero, Typed::integer(0))], operate(a, Op::Divide)?)
    }),
    function("round", 1..=2, |a| round(a, Rounding::Nearest)),
    function("round_even", 2..=2, |a| round(a, Rounding::Even)),
    function("trunc", 1..=2, |a| round(a, Rounding::TowardZero)),
    function("floor", 1..=1, |a| round(a, Rounding::Down)),
    function("ceil ceiling", 1..=1, |a| round(a, Rounding::Up)),
    function("sqrt", 1..=1, |a| on_floats(a, f64::sqrt)),
    function("exp", 1..=1, |a| on_floats(a, f64::exp)),
    function("ln", 1..=1, |a| on_floats(a, f64::ln)),
    function("log2", 1..=1, |a| on_floats(a, f64::log2)),
    function("log10 log", 1..=1, |a| on_floats(a, f64::log10)),
    function("log", 2..=2, |a| {
        a.map(&[Type::Float; 2], |row| {
            Some(row.float(1).log10() / row.float(0).log10())
        })
    }),
    function("power pow", 2..=2, |a| {
        a.map(&[Type::Float; 2], |row| {
            Some(row.float(0).powf(row.float(1)))
        })
    }),
    function("pi", 0..=0, |_| {
        Ok(Typed::new(
            lit(Scalar::from(std::f64::consts::PI)),
            Type::Float,
        ))
    }),
];

fn combine(a: &Arguments, combine: fn(&[Expr]) -> PolarsResult<Expr>) -> Result<Typed> {
    let (values, ty) = unify(a.to_vec(), a.timezone)?;
    Ok(Typed::new(combine(&values)?, ty))
}

fn choose(a: &Arguments, test: Expr) -> Result<Typed> {
    a.planner.case(vec![(test, a[1].clone())], a[2].clone())
}

fn operate(a: &Arguments, op: Op) -> Result<Typed> {
    arithmetic::binary(a[0].clone(), &op, a[1].clone(), a.timezone)
}

fn on_floats(a: &Arguments, function: fn(f64) -> f64) -> Result<Typed> {
    Ok(Typed::new(
        map_floats(a.get_as(0, Type::Float)?, function),
        Type::Float,
    ))
}

fn round(a: &Arguments, how: Rounding) -> Result<Typed> {
    match if a.len() == 1 {
        Ok(0)
    } else {
        a.fixed_number(1)
    } {
        Ok(digits @ -18..=18) => arithmetic::round(a[0].clone(), digits, how, a.timezone),
        _ => Err(
            Error::usage(format!("`{}` needs a fixed number of digits", a.name))
                .fix("give a whole number from -18 to 18"),
        ),
    }
}
