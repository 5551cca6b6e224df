//! SQL's types, and the conversions between them that lose nothing.

use std::sync::LazyLock;

use marketkit_core::codes;
use marketkit_core::polars::prelude::Field;
use marketkit_core::prelude::*;

use crate::refuse::unsupported;

/// Past this many decimals a number is a float: it leaves 20 digits before the point.
pub(crate) const MAX_DECIMALS: usize = 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Null,
    Boolean,
    Integer,
    /// Exact, with this many decimals.
    Decimal(usize),
    Float,
    Text,
    /// Text that is known to be JSON, in which a text has its quotes.
    Json,
    Date,
    Timestamp,
    /// A whole number of these.
    Interval(Step),
    List(&'static Type),
    /// A stored list or the like, which can be selected and nothing more.
    Opaque,
}

/// What an interval counts. Days and months keep the clock time, and so differ in length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Micros,
    Days,
    Months,
}

impl Step {
    /// As intervals are compared, with 30 days to a month.
    pub fn micros(self) -> i64 {
        match self {
            Self::Micros => 1,
            Self::Days => calendar::DAY,
            Self::Months => 30 * calendar::DAY,
        }
    }
}

impl Type {
    /// That of a list of such values.
    pub fn list(self) -> Result<Self> {
        use Type::*;
        static ITEMS: LazyLock<Vec<Type>> = LazyLock::new(|| {
            let plain = [Null, Boolean, Integer, Float, Text, Json, Date, Timestamp];
            plain.into_iter().chain((0..=38).map(Decimal)).collect()
        });
        let item = ITEMS.iter().find(|item| **item == self);
        item.map(List)
            .ok_or_else(|| unsupported(format!("a list that holds {}", self.name())))
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List(_) | Self::Opaque)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal(_) | Self::Float)
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub fn data_type(self, timezone: Tz) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer | Self::Interval(_) => DataType::Int64,
            Self::List(item) => DataType::List(item.data_type(timezone).into()),
            Self::Decimal(scale) => DataType::Decimal(38, scale),
            Self::Float => DataType::Float64,
            Self::Null | Self::Text | Self::Json | Self::Opaque => DataType::String,
            Self::Date => DataType::Date,
            Self::Timestamp => calendar::timestamp_type(timezone),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Decimal(_) | Self::Float => "a number",
            Self::Text => "text",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
            Self::Json => "JSON",
            Self::Interval(Step::Months) => "an interval of months",
            Self::Interval(_) => "an interval",
            Self::List(_) => "a list",
            Self::Opaque => "a nested value",
        }
    }

    /// The type that holds the values of both.
    fn common(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Opaque, _) | (_, Self::Opaque) => None,
            (Self::Null, only) | (only, Self::Null) => Some(only),
            (Self::Decimal(a), Self::Decimal(b)) => Some(Self::Decimal(a.max(b))),
            (a, b) if a == b => Some(a),
            (Self::Json, Self::Text) | (Self::Text, Self::Json) => Some(Self::Text),
            (Self::List(a), Self::List(b)) => a.common(*b)?.list().ok(),
            (Self::Interval(a), Self::Interval(b)) if ![a, b].contains(&Step::Months) => {
                Some(Self::Interval(Step::Micros))
            }
            (Self::Integer, wider) | (wider, Self::Integer) if wider.is_number() => Some(wider),
            (a, b) if a.is_number() && b.is_number() => Some(Self::Float),
            (a, b) if a.is_temporal() && b.is_temporal() => Some(Self::Timestamp),
            _ => None,
        }
    }
}

/// An expression whose Polars type is exactly `ty.data_type()`. Leaving nothing to Polars' own
/// coercion is what keeps counts signed and money exact.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub ty: Type,
    /// The text of a literal, for what must be known before any row is read.
    pub literal: Option<String>,
}

impl Typed {
    pub fn new(expr: Expr, ty: Type) -> Self {
        Self {
            expr,
            ty,
            literal: None,
        }
    }

    pub fn null() -> Self {
        Self::new(lit(NULL).cast(DataType::String), Type::Null)
    }

    pub fn integer(value: i64) -> Self {
        Self {
            expr: lit(Scalar::from(value)),
            ty: Type::Integer,
            literal: Some(value.to_string()),
        }
    }

    pub fn text(value: &str) -> Self {
        Self {
            expr: lit(value),
            ty: Type::Text,
            literal: Some(value.into()),
        }
    }

    /// A column of any Polars type, as the SQL type that holds it.
    pub fn from_stored(values: Expr, stored: &DataType, timezone: Tz) -> Self {
        let ty = match stored {
            DataType::Datetime(..) => {
                return Self::new(
                    calendar::to_timestamp(values, stored, timezone),
                    Type::Timestamp,
                );
            }
            DataType::Null => Type::Null,
            DataType::Boolean => Type::Boolean,
            DataType::Decimal(_, scale) => Type::Decimal(*scale),
            DataType::Date => Type::Date,
            _ if stored.is_integer() => Type::Integer,
            _ if stored.is_float() => Type::Float,
            _ if stored.is_string() || stored.is_categorical() || stored.is_enum() => Type::Text,
            _ => return Self::new(values, Type::Opaque),
        };
        Self::new(values.strict_cast(ty.data_type(timezone)), ty)
    }

    /// The value as `wanted`, where SQL does that without a CAST.
    pub fn widen(self, wanted: Type, timezone: Tz) -> Result<Expr> {
        let found = self.ty;
        match (found, &self.literal) {
            _ if found == wanted => Ok(self.expr),
            (Type::Text, Some(text)) if wanted.is_temporal() => {
                date_literal(text, timezone)?.widen(wanted, timezone)
            }
            (Type::Date, _) if wanted == Type::Timestamp => {
                Ok(calendar::to_timestamp(self.expr, &DataType::Date, timezone))
            }
            (Type::Interval(Step::Days), _) if wanted == Type::Interval(Step::Micros) => {
                Ok(self.expr * lit(calendar::DAY))
            }
            (Type::Null, _) => Ok(lit(NULL).cast(wanted.data_type(timezone))),
            _ if found.common(wanted) == Some(wanted) => {
                Ok(self.expr.strict_cast(wanted.data_type(timezone)))
            }
            _ => Err(mismatch(wanted, found)),
        }
    }
}

/// `'2025-01-31'` as a date, or `'2025-01-31 09:30'` as a timestamp.
pub(crate) fn date_literal(text: &str, timezone: Tz) -> Result<Typed> {
    let text = if text == "infinity" {
        "9999-12-31"
    } else {
        text
    };
    let (value, ty) = match (
        calendar::parse_day(text),
        calendar::parse_instant(text, timezone),
    ) {
        (Some(day), _) => (lit(calendar::day_number(day)), Type::Date),
        (_, Some(instant)) => (lit(Scalar::from(instant)), Type::Timestamp),
        _ => {
            return Err(
                Error::usage(format!("{} is not a date", words::quoted(text)))
                    .fix("write it as '2025-01-31' or '2025-01-31 09:30:00'"),
            );
        }
    };
    Ok(Typed::new(value.cast(ty.data_type(timezone)), ty))
}

/// Brings `values` to the one type that holds them all. Text literals among dates are dates.
pub(crate) fn unify(values: Vec<Typed>, timezone: Tz) -> Result<(Vec<Expr>, Type)> {
    let has_dates = values.iter().any(|value| value.ty.is_temporal());
    let read = |value: Typed| match &value.literal {
        Some(text) if has_dates && value.ty == Type::Text => date_literal(text, timezone),
        _ => Ok(value),
    };
    let values: Vec<Typed> = values.into_iter().map(read).collect::<Result<_>>()?;
    let ty = common_type(values.iter().map(|value| value.ty))?;
    Ok((
        values
            .into_iter()
            .map(|value| value.widen(ty, timezone))
            .collect::<Result<_>>()?,
        ty,
    ))
}

pub(crate) fn unify_pair(left: Typed, right: Typed, timezone: Tz) -> Result<(Expr, Expr, Type)> {
    let (mut both, ty) = unify(vec![left, right], timezone)?;
    Ok((both.remove(0), both.remove(0), ty))
}

pub(crate) fn common_type(types: impl IntoIterator<Item = Type>) -> Result<Type> {
    types.into_iter().try_fold(Type::Null, |so_far, next| {
        so_far.common(next).ok_or_else(|| mismatch(so_far, next))
    })
}

pub(crate) fn mismatch(wanted: Type, found: Type) -> Error {
    Error::usage(format!(
        "{} is used where {} is needed",
        found.name(),
        wanted.name()
    ))
    .fix("convert it with CAST(… AS …); text and ids go in 'single quotes'")
}

/// A function of one column, value by value, whose result has the type `output`.
pub(crate) fn map_column(
    values: Expr,
    output: DataType,
    function: impl Fn(&Column) -> PolarsResult<Column> + Send + Sync + 'static,
) -> Expr {
    values.map(
        move |values| Ok(function(&values)?.with_name(values.name().clone())),
        move |_, field| Ok(Field::new(field.name().clone(), output.clone())),
    )
}

/// The same for a `function` of each text alone, which is slow enough to do once for equal ones.
pub(crate) fn map_texts(
    texts: Expr,
    output: DataType,
    function: impl Fn(&StringChunked) -> Column + Send + Sync + 'static,
) -> Expr {
    map_column(texts, output, move |texts| {
        codes::for_distinct(texts.str()?, |texts| Ok(function(texts)))
    })
}

/// A cast that fails on the first value which cannot be `what`, with a message that has the value
/// and `fix`.
pub(crate) fn convert(
    values: Expr,
    wanted: DataType,
    what: &'static str,
    fix: &'static str,
) -> Expr {
    map_column(values, wanted.clone(), move |values| {
        let converted = values.cast(&wanted)?;
        if converted.null_count() == values.null_count() {
            return Ok(converted);
        }
        let lost = values.filter(&(converted.is_null() & values.is_not_null()))?;
        let value = words::quoted(&frame::text(&lost.get(0)?).unwrap_or_default());
        Err(polars_err!(ComputeError: "{value} cannot be {what}\nfix: {fix}"))
    })
}

/// A whole number that was computed in 128 bits, back in 64.
pub(crate) fn narrow(values: Expr, ty: Type) -> Expr {
    if ty == Type::Integer {
        convert(
            values,
            DataType::Int64,
            "an integer, being too large",
            "cast an operand to DECIMAL or DOUBLE",
        )
    } else {
        values
    }
}

/// The value of an expression that reads no column. As a literal, it lets Parquet's statistics skip
/// rows.
pub(crate) fn folded(expr: Expr) -> Expr {
    let reads = |node: &Expr| matches!(node, Expr::Column(_) | Expr::Element);
    if matches!(expr, Expr::Literal(_)) || expr.into_iter().any(reads) {
        return expr;
    }
    let value = DataFrame::empty().lazy().select([expr.clone()]).collect();
    let scalar = value.ok().and_then(|value| {
        let column = value.columns().first()?;
        Some(Scalar::new(
            column.dtype().clone(),
            column.get(0).ok()?.into_static(),
        ))
    });
    scalar.map_or(expr, lit)
}
