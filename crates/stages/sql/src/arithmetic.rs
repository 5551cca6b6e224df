//! Operators and functions on numbers. Integers and decimals stay exact, and overflow is an error.

use marketkit_core::prelude::*;
use sqlparser::ast::BinaryOperator as Op;

use crate::arguments::map_rows;
use crate::refuse::unsupported;
use crate::relation::comes_from_amounts;
use crate::types::{MAX_DECIMALS, Type, Typed, common_type, map_column, mismatch, narrow};

/// Null counts as an integer, which any other number absorbs.
pub(crate) fn number_type(value: &Typed) -> Result<Type> {
    match value.ty {
        Type::Null => Ok(Type::Integer),
        ty if ty.is_number() => Ok(ty),
        other => Err(mismatch(Type::Float, other)),
    }
}

pub(crate) fn binary(left: Typed, op: &Op, right: Typed, timezone: Tz) -> Result<Typed> {
    let (left_type, right_type) = (number_type(&left)?, number_type(&right)?);
    let ty = match (op, left_type, right_type) {
        // As in DuckDB and BigQuery: 1 / 2 giving 0 is the classic silent error in a rate.
        (Op::DuckIntegerDivide, Type::Integer, Type::Integer) => {
            return map_rows(vec![left, right], &[Type::Integer; 2], timezone, |row| {
                Ok(row.integer(0).checked_div(row.integer(1)))
            });
        }
        (Op::Divide | Op::DuckIntegerDivide, ..) => Type::Float,
        (Op::Modulo, a, b) if a == Type::Float || b == Type::Float => {
            return map_rows(vec![left, right], &[Type::Float; 2], timezone, |row| {
                Ok(Some(row.float(0) % row.float(1)))
            });
        }
        (Op::Multiply, Type::Decimal(a), Type::Decimal(b)) if a + b > MAX_DECIMALS => Type::Float,
        (Op::Multiply, Type::Decimal(a), Type::Decimal(b)) => Type::Decimal(a + b),
        _ => common_type([left_type, right_type])?,
    };
    let (left, right) = (
        with_room(left, ty, timezone)?,
        with_room(right, ty, timezone)?,
    );
    let unless_zero = |divisor: Expr| {
        when(divisor.clone().to_physical().neq(lit(0)))
            .then(divisor)
            .otherwise(lit(NULL))
    };
    let result = match op {
        Op::Plus => left + right,
        Op::Minus => left - right,
        Op::Multiply => left * right,
        Op::Divide | Op::DuckIntegerDivide => quotient(left, right),
        // Polars gives a remainder the divisor's sign, and SQL the dividend's.
        Op::Modulo => {
            let (left, right) = (left.to_physical(), right.to_physical());
            let size = left.clone().abs() % unless_zero(right.abs());
            let rest = when(left.lt(lit(0)))
                .then(lit(0) - size.clone())
                .otherwise(size);
            let Type::Decimal(scale) = ty else {
                return Ok(Typed::new(narrow(rest, ty), ty));
            };
            map_column(rest, ty.data_type(timezone), move |rest| {
                Ok(rest
                    .i128()?
                    .clone()
                    .into_decimal_unchecked(38, scale)
                    .into_column())
            })
        }
        other => return Err(unsupported(format!("`{other}` on numbers"))),
    };
    Ok(Typed::new(narrow(result, ty), ty))
}

/// Of floats, and null for a divisor of zero. Polars would multiply by a constant's reciprocal, so
/// that 49 / 49 is less than 1.
pub(crate) fn quotient(dividends: Expr, divisors: Expr) -> Expr {
    let divide = |columns: &mut [Column]| {
        let quotients: Float64Chunked = arity::broadcast_binary_elementwise(
            columns[0].f64()?,
            columns[1].f64()?,
            |a: Option<f64>, b: Option<f64>| Some(a? / b.filter(|b| *b != 0.0)?),
        );
        Ok(quotients.into_column())
    };
    map_multiple(divide, [dividends, divisors], |_, fields| {
        Ok(fields[0].clone())
    })
}

pub(crate) fn absolute(value: Typed, timezone: Tz) -> Result<Typed> {
    let ty = number_type(&value)?;
    Ok(Typed::new(
        narrow(with_room(value, ty, timezone)?.abs(), ty),
        ty,
    ))
}

/// `value` as `ty`. Polars wraps 64-bit integers around, so they get 128 bits, and `narrow` catches
/// an overflow.
fn with_room(value: Typed, ty: Type, timezone: Tz) -> Result<Expr> {
    let value = value.widen(ty, timezone)?;
    Ok(if ty == Type::Integer {
        value.cast(DataType::Int128)
    } else {
        value
    })
}

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    /// Halves go away from zero, where Polars' default takes them to the even digit.
    Nearest,
    Even,
    Down,
    Up,
    TowardZero,
}

/// Rounds to `digits` decimals, or to tens, hundreds and so on where `digits` is negative.
pub(crate) fn round(value: Typed, digits: i32, how: Rounding, timezone: Tz) -> Result<Typed> {
    let scale = match number_type(&value)? {
        Type::Float => {
            return Ok(Typed::new(
                round_floats(value.expr, digits, how),
                Type::Float,
            ));
        }
        Type::Decimal(scale) => scale,
        _ => 0,
    };
    let kept = (digits.max(0) as usize).min(scale);
    let step = 10_i128.pow((scale as i32 - digits).clamp(0, 38) as u32);
    let drop = 10_i128.pow((scale - kept) as u32);
    let round = move |value: i128| match how {
        Rounding::Nearest => money::divide_rounding(value, step),
        Rounding::Even if (value % step).abs() * 2 == step => (value / step + value.signum()) / 2 * 2,
        Rounding::Even => money::divide_rounding(value, step),
        Rounding::Down => value.div_euclid(step),
        Rounding::Up => -(-value).div_euclid(step),
        Rounding::TowardZero => value / step,
    } * (step / drop);
    let rounded = map_column(
        value.widen(Type::Decimal(scale), timezone)?,
        DataType::Decimal(38, kept),
        move |values| {
            Ok(values
                .decimal()?
                .physical()
                .apply_values(round)
                .into_decimal_unchecked(38, kept)
                .into_column())
        },
    );
    let ty = if scale == 0 {
        Type::Integer
    } else {
        Type::Decimal(kept)
    };
    Ok(Typed::new(rounded.strict_cast(ty.data_type(timezone)), ty))
}

fn round_floats(values: Expr, digits: i32, how: Rounding) -> Expr {
    let (factor, is_amount) = (10_f64.powi(digits.abs()), comes_from_amounts(&values));
    let round = move |value: f64| {
        let scaled = if digits < 0 {
            value / factor
        } else {
            value * factor
        };
        let whole = match how {
            // 2.01 / 2 is a hair below 1.005 as a float, and as money it is still a half.
            Rounding::Nearest if is_amount && scaled.abs() < 1e12 => {
                (scaled * (1.0 + 4.0 * f64::EPSILON)).round()
            }
            // Any other float is what it is: 14.35 is a hair less, which scaling would hide.
            Rounding::Nearest
                if digits > 0
                    && scaled.fract().abs() == 0.5
                    && value.mul_add(factor, -scaled) * value < 0.0 =>
            {
                scaled.trunc()
            }
            Rounding::Nearest => scaled.round(),
            Rounding::Even => scaled.round_ties_even(),
            Rounding::Down => scaled.floor(),
            Rounding::Up => scaled.ceil(),
            Rounding::TowardZero => scaled.trunc(),
        };
        0.0 + if digits < 0 {
            whole * factor
        } else {
            whole / factor
        }
    };
    map_floats(values, round)
}

/// A function on floats. Outside its domain the result is null, as in SQLite, and never NaN.
pub(crate) fn map_floats(
    values: Expr,
    function: impl Fn(f64) -> f64 + Send + Sync + 'static,
) -> Expr {
    map_column(values, DataType::Float64, move |values| {
        let results = values
            .f64()?
            .iter()
            .map(|value| value.map(&function).filter(|result| result.is_finite()));
        Ok(results.collect::<Float64Chunked>().into_column())
    })
}
