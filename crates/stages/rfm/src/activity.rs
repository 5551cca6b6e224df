//! Whether a customer is new or overdue, by how often this shop's customers buy and not by rank
//! among them.

use marketkit_core::prelude::*;
use marketkit_numeric::statistics;

/// For a shop where nobody has bought on two days.
const FALLBACK_GAP_DAYS: f64 = 90.0;
/// In usual gaps since the last purchase: where each level from the most active down ends. The
/// fifth has no end.
pub(crate) const LEVEL_ENDS: [f64; 4] = [0.5, 1.25, 2.5, 5.0];
/// How many usual gaps the data must span for those that it shows to be typical.
const MIN_GAPS_SEEN: f64 = 6.0;
/// The least and the most days for which a customer is new.
const NEW_DAYS: (f64, f64) = (30.0, 180.0);

/// A buyer's days since their last purchase, since their first, and between two if they have bought
/// on two days.
fn rhythms(measures: &DataFrame) -> Result<impl Iterator<Item = Option<(f64, f64, Option<f64>)>>> {
    let days = |name: &str| Ok::<_, marketkit_core::Error>(measures.column(name)?.i64()?.iter());
    let rhythm = |((recency, tenure), frequency): ((Option<i64>, Option<i64>), Option<i64>)| {
        let (recency, tenure) = (recency? as f64, tenure? as f64);
        Some((
            recency,
            tenure,
            (tenure > recency).then_some((tenure - recency) / (frequency? - 1) as f64),
        ))
    };
    Ok(days("recency_days")?
        .zip(days("tenure_days")?)
        .zip(days("frequency")?)
        .map(rhythm))
}

/// The days since the first purchase of all.
pub(crate) fn span(measures: &DataFrame) -> Result<f64> {
    Ok(measures.column("tenure_days")?.i64()?.max().unwrap_or(0) as f64)
}

/// The median, over customers who came back, of their mean days between purchases.
///
/// Data that spans only a few gaps shows just the short ones. The gap is then that at which random
/// purchases would come as seldom as these do, given that each buyer has one.
pub(crate) fn usual_gap(measures: &DataFrame) -> Result<f64> {
    let gaps: Vec<f64> = rhythms(measures)?.filter_map(|own| own?.2).collect();
    if gaps.is_empty() {
        return Ok(FALLBACK_GAP_DAYS);
    }
    let (seen, span) = (statistics::median(gaps), span(measures)?);
    if span >= MIN_GAPS_SEEN * seen {
        return Ok(seen.round().max(1.0));
    }
    let counts = measures
        .column("frequency")?
        .i64()?
        .iter()
        .flatten()
        .filter(|&count| count > 0);
    let each = statistics::mean(counts.map(|count| count as f64));
    // The mean of a Poisson count that is not 0 is rate / (1 - exp(-rate)).
    let rate = (0..200).fold(each, |rate, _| each * -(-rate).exp_m1());
    Ok((span / rate.max(0.5)).max(seen).round().max(1.0))
}

/// The longest tenure of a new customer, if the data can show one. Whoever first appears at its
/// start may have been a customer for years.
pub(crate) fn new_days(span: f64, usual_gap: f64) -> Option<f64> {
    let days = (LEVEL_ENDS[1] * usual_gap)
        .clamp(NEW_DAYS.0, NEW_DAYS.1)
        .floor();
    Some(days.min(span - (2.0 * usual_gap).min(365.0))).filter(|&days| days >= 0.0)
}

/// `activity_score`, from 1 to `bins`, and `is_new`.
pub(crate) fn columns(
    measures: &DataFrame,
    span: f64,
    usual_gap: f64,
    bins: u32,
) -> Result<[Column; 2]> {
    let score = |(recency, _, own_gap): (f64, f64, Option<f64>)| {
        let level = LEVEL_ENDS.partition_point(|end| end * usual_gap < recency);
        // Someone who always buys seldom is not overdue as soon.
        let level = if own_gap.is_some_and(|gap| recency <= 2.0 * gap) {
            level.min(2)
        } else {
            level
        };
        let place = (4 - level) as f64 * f64::from(bins - 1) / 4.0;
        // With few bins, the overdue must not round up into the middle.
        1 + if level > 2 {
            (place - 0.5).ceil()
        } else {
            place.round()
        } as i64
    };
    let newest = new_days(span, usual_gap).unwrap_or(-1.0);
    let is_new = rhythms(measures)?.map(|own| own.is_some_and(|(_, tenure, _)| tenure <= newest));
    Ok([
        frame::integer_column(
            "activity_score",
            rhythms(measures)?.map(|own| own.map(score)),
        ),
        frame::flag_column("is_new", is_new),
    ])
}
