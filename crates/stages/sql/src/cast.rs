//! CAST and TRY_CAST.

use marketkit_core::prelude::*;
use sqlparser::ast::{DataType as T, ExactNumberInfo};

use crate::arguments::map_rows;
use crate::arithmetic::{Rounding, round};
use crate::planner::Planner;
use crate::refuse::{shown, unsupported};
use crate::types::{MAX_DECIMALS, Type, Typed, convert, mismatch};
use crate::{dates, intervals, text};

const FIX: &str = "correct it, or use TRY_CAST, which gives null";

pub(crate) fn type_called(name: &T) -> Result<Type> {
    Ok(match name {
        T::Text | T::String(None) | T::Varchar(None) => Type::Text,
        T::JSON | T::JSONB => Type::Json,
        T::Date => Type::Date,
        T::Timestamp(None, _) | T::TimestampNtz(None) | T::Datetime(None) => Type::Timestamp,
        T::Bool | T::Boolean => Type::Boolean,
        T::TinyInt(_)
        | T::SmallInt(_)
        | T::Int(_)
        | T::Integer(_)
        | T::BigInt(_)
        | T::HugeInt
        | T::Int4(_)
        | T::Int8(_)
        | T::Int64 => Type::Integer,
        T::Float(_)
        | T::Real
        | T::Double(_)
        | T::DoublePrecision
        | T::Float4
        | T::Float8
        | T::Float64 => Type::Float,
        T::Decimal(digits) | T::Numeric(digits) => match *digits {
            ExactNumberInfo::None => Type::Decimal(money::SCALE),
            ExactNumberInfo::Precision(_) => Type::Decimal(0),
            ExactNumberInfo::PrecisionAndScale(_, scale)
                if (0..=MAX_DECIMALS as i64).contains(&scale) =>
            {
                Type::Decimal(scale as usize)
            }
            ExactNumberInfo::PrecisionAndScale(..) => return Err(unsupported(shown(name))),
        },
        other => return Err(unsupported(format!("the type {}", shown(other)))),
    })
}

impl Planner<'_> {
    /// A failed conversion is an error if `strict`, else null.
    pub fn cast(&self, value: Typed, target: &T, strict: bool) -> Result<Typed> {
        match (target, &value.literal) {
            (T::Interval { .. }, Some(text)) => intervals::parse(text),
            _ => self.cast_to(value, type_called(target)?, strict),
        }
    }

    fn cast_to(&self, value: Typed, wanted: Type, strict: bool) -> Result<Typed> {
        let timezone = self.timezone;
        let rounded =
            |value, digits, how| Ok::<_, Error>(round(value, digits, how, timezone)?.expr);
        let digits = if let Type::Decimal(scale) = wanted {
            scale
        } else {
            0
        };
        let expr = match (value.ty, wanted) {
            (Type::Null, _) => return Ok(Typed::new(value.widen(wanted, timezone)?, wanted)),
            (_, Type::Text) => return Ok(Typed::new(text::to_text(value, timezone)?, wanted)),
            (_, Type::Json) => return self.function("json", vec![value]),
            (Type::Json, _) => {
                let text = self.function("json_extract_string", vec![value, Typed::text("$")])?;
                return self.cast_to(text, wanted, strict);
            }
            (_, Type::Date) => return dates::to_date(value, strict, timezone),
            (_, Type::Timestamp) => return dates::to_timestamp(value, strict, timezone),
            (Type::Text, Type::Boolean) => return truth(value, strict),
            // As in DuckDB, a float's half goes to the even number, and an exact one away from zero.
            (Type::Float, Type::Integer) => rounded(value, 0, Rounding::Even)?,
            (Type::Decimal(_), Type::Integer)
            | (Type::Decimal(_) | Type::Float, Type::Decimal(_)) => {
                rounded(value, digits as i32, Rounding::Nearest)?
            }
            // Polars would refuse '2.5' as an integer, and take a half to the even digit.
            (Type::Text, Type::Integer | Type::Decimal(_)) if digits < MAX_DECIMALS => {
                let (exact, text) = (
                    Type::Decimal(MAX_DECIMALS),
                    value.expr.str().strip_chars(lit(" ")),
                );
                let number = self.converted(text, exact, wanted.name(), strict);
                return self.cast_to(number, wanted, strict);
            }
            (Type::Text, _) => value.expr.str().strip_chars(lit(" ")),
            (Type::Boolean, _) => value.expr.cast(DataType::Int64),
            (found, _) if found.is_number() => value.expr,
            (found, _) => {
                return Err(mismatch(wanted, found).fix("use a comparison, EXTRACT or datediff"));
            }
        };
        Ok(self.converted(expr, wanted, wanted.name(), strict))
    }

    fn converted(&self, values: Expr, ty: Type, what: &'static str, strict: bool) -> Typed {
        let stored = ty.data_type(self.timezone);
        Typed::new(
            if strict {
                convert(values, stored, what, FIX)
            } else {
                values.cast(stored)
            },
            ty,
        )
    }
}

fn truth(text: Typed, strict: bool) -> Result<Typed> {
    map_rows(vec![text], &[Type::Text], Tz::UTC, move |row| {
        match row.text(0).trim().to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Ok(Some(true)),
            "false" | "f" | "no" | "n" | "0" => Ok(Some(false)),
            _ if strict => Err(Error::failed(format!(
                "{} cannot be a boolean",
                words::quoted(row.text(0))
            ))
            .fix(FIX)),
            _ => Ok(None),
        }
    })
}
