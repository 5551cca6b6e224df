//! The list of scalar functions, and those on numbers and nulls.

use marketkit_core::polars::lazy::dsl;
use marketkit_core::prelude::*;
use sqlparser::ast::BinaryOperator;

use crate::aggregate::AGGREGATES;
use crate::arithmetic::{self, Rounding, map_floats, number_type};
use crate::planner::Planner;
use crate::refuse::{unsupported, wrong_arguments};
use crate::types::{Type, Typed, unify};
use crate::window::WINDOW_FUNCTIONS;
use crate::{dates, run_time, text};

const FUNCTIONS: &[&str] = &[
    "abs", "ceil", "ceiling", "coalesce", "exp", "floor", "greatest", "if", "ifnull", "iif",
    "least", "ln", "log10", "log2", "mod", "nullif", "pow", "power", "round", "sign", "sqrt",
    "trunc",
];

impl Planner<'_> {
    pub fn function(&self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let timezone = self.timezone;
        let float = |value: &Typed| value.clone().widen(Type::Float, timezone);
        let on_floats = |value: &Typed, function: fn(f64) -> f64| {
            Ok(Typed::new(map_floats(float(value)?, function), Type::Float))
        };
        let round =
            |value: &Typed, digits, how| arithmetic::round(value.clone(), digits, how, timezone);
        let combine = |combine: fn(&[Expr]) -> PolarsResult<Expr>| {
            let (values, ty) = unify(arguments.clone(), timezone)?;
            Ok(Typed::new(combine(&values)?, ty))
        };
        match (name, arguments.as_slice()) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => combine(|values| Ok(coalesce(values))),
            ("greatest", [_, ..]) => combine(|values| dsl::max_horizontal(values)),
            ("least", [_, ..]) => combine(|values| dsl::min_horizontal(values)),
            ("nullif", [value, other]) => self.case(
                vec![(
                    self.compare(value.clone(), &BinaryOperator::Eq, other.clone())?,
                    Typed::null(),
                )],
                value.clone(),
            ),
            ("if" | "iif", [test, then, otherwise]) => self.case(
                vec![(test.clone().widen(Type::Boolean, timezone)?, then.clone())],
                otherwise.clone(),
            ),
            ("abs", [value]) => arithmetic::absolute(value.clone(), timezone),
            ("sign", [value]) => number_type(value).and(Ok(Typed::new(
                float(value)?.sign().cast(DataType::Int64),
                Type::Integer,
            ))),
            ("mod", [a, b]) => {
                arithmetic::binary(a.clone(), &BinaryOperator::Modulo, b.clone(), timezone)
            }
            ("round", [value]) => round(value, 0, Rounding::Nearest),
            ("round", [value, digits]) => {
                match digits.literal.as_ref().and_then(|text| text.parse().ok()) {
                    Some(digits @ -18..=18) => round(value, digits, Rounding::Nearest),
                    _ => Err(Error::usage("`round` needs a fixed number of digits")
                        .fix("give a whole number from -18 to 18")),
                }
            }
            ("floor", [value]) => round(value, 0, Rounding::Down),
            ("ceil" | "ceiling", [value]) => round(value, 0, Rounding::Up),
            ("trunc", [value]) => round(value, 0, Rounding::TowardZero),
            ("sqrt", [value]) => on_floats(value, f64::sqrt),
            ("exp", [value]) => on_floats(value, f64::exp),
            ("ln", [value]) => on_floats(value, f64::ln),
            ("log2", [value]) => on_floats(value, f64::log2),
            ("log10", [value]) => on_floats(value, f64::log10),
            ("pow" | "power", [base, exponent]) => Ok(Typed::new(
                map_floats(float(base)?.pow(float(exponent)?), |result| result),
                Type::Float,
            )),
            ("now" | "current_date" | "current_timestamp" | "today", _) => Err(Error::usage(
                format!("`{name}` is refused, because a rerun would give another answer"),
            )
            .fix("use as_of_date(), the day that the run sees up to")),
            ("log", _) => Err(unsupported("`log`, whose base differs between databases,")
                .fix("use ln, log10 or log2")),
            ("substr", [value, bounds @ ..]) => {
                let bounds = bounds.iter().map(|bound| self.where_taken(bound.clone()));
                text::function(
                    name,
                    &[value.clone()]
                        .into_iter()
                        .chain(bounds)
                        .collect::<Vec<_>>(),
                    timezone,
                )
            }
            _ if FUNCTIONS.contains(&name) => Err(wrong_arguments(name)),
            _ if run_time::FUNCTIONS.contains(&name) => self.run_time(name, &arguments),
            _ if text::FUNCTIONS.contains(&name) => text::function(name, &arguments, timezone),
            _ if dates::FUNCTIONS.contains(&name) => dates::function(name, &arguments, timezone),
            _ if WINDOW_FUNCTIONS.contains(&name) => {
                Err(Error::usage(format!("`{name}` needs a window")).fix("add OVER (ORDER BY …)"))
            }
            _ => {
                let known = [
                    FUNCTIONS,
                    text::FUNCTIONS,
                    dates::FUNCTIONS,
                    run_time::FUNCTIONS,
                    AGGREGATES,
                    WINDOW_FUNCTIONS,
                ]
                .concat();
                Err(unsupported(format!("the function `{name}`")).fix(words::suggest(name, known)))
            }
        }
    }
}
