//! How long a customer must stay away to count as gone.

use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

const ROUND_DAYS: [i32; 10] = [14, 21, 30, 45, 60, 90, 120, 180, 270, 365];
/// The share of returns that the horizon waits for.
const WAITS_FOR: f64 = 0.9;
const MIN_RETURNS: usize = 30;

/// A length of time, or `None` for "auto".
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub(crate) struct Horizon(pub Option<Span>);

impl TryFrom<String> for Horizon {
    type Error = <Span as TryFrom<String>>::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.eq_ignore_ascii_case("auto") {
            Ok(Self(None))
        } else {
            text.try_into().map(|span| Self(Some(span)))
        }
    }
}

impl serde::Serialize for Horizon {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0
            .map_or("auto".into(), String::from)
            .serialize(serializer)
    }
}

/// The round number of days within which nine in ten returns come, or down to half of that to fit
/// `longest`. `None` with too few returns. `days` has `customer_id`, `day`, and optionally the
/// `purchases` then.
pub(crate) fn usual(days: LazyFrame, longest: i32) -> Result<Option<Span>> {
    let schema = frame::schema_of(&days)?;
    if !schema.contains("customer_id") {
        return Err(
            Error::usage("a horizon of \"auto\" needs a column `customer_id`")
                .fix("give a length such as \"90d\"")
                .about("horizon"),
        );
    }
    let days = if schema.contains("purchases") {
        days.filter(col("purchases").cast(DataType::Float64).gt(lit(0.0)))
    } else {
        days
    };
    let days = days
        .select([
            col("customer_id"),
            col("day").dt().date().cast(DataType::Int32),
        ])
        .drop_nulls(None);
    let gap = (col("day") - col("day").shift(lit(1))).cast(DataType::Float64);
    let is_return = col("customer_id")
        .eq(col("customer_id").shift(lit(1)))
        .and(gap.clone().gt(lit(0.0)));
    let gaps = frame::collect(
        days.sort(["customer_id", "day"], Default::default())
            .select([gap.filter(is_return)]),
    )?;
    if gaps.height() < MIN_RETURNS {
        return Ok(None);
    }
    let wanted = statistics::quantile(gaps.column("day")?.f64()?.into_no_null_iter(), WAITS_FOR);
    let fitting = ROUND_DAYS
        .into_iter()
        .find(|&days| f64::from(days) >= wanted)
        .unwrap_or(365);
    // Data that is too short for even half of that trains no model, and says so.
    let possible = ROUND_DAYS
        .into_iter()
        .rfind(|&days| days <= longest.min(fitting) && 2 * days >= fitting);
    Ok(Some(Span::days(possible.unwrap_or(fitting).unsigned_abs())))
}
