//! Moves between segments since an earlier day.

use std::cmp::Reverse;

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, thousands};

const NEWCOMERS: &str = "Not yet a customer";
/// A heat map with more segments a side cannot be read.
const MAX_DRAWN_SEGMENTS: usize = 30;
const MAX_NAMED_MOVES: usize = 3;

/// `from_segment`, `to_segment` and `customers`, for the rows of `now`.
pub(crate) fn count(
    earlier: DataFrame,
    now: DataFrame,
    key: &str,
    column: &str,
) -> Result<DataFrame> {
    let side = |rows: DataFrame, name: &str| {
        rows.lazy().select([
            frame::named(key).alias("key"),
            frame::named(column).alias(name),
        ])
    };
    // A key that repeats among the earlier rows would count its customer twice.
    let one_each = JoinArgs {
        validation: JoinValidation::ManyToOne,
        ..JoinArgs::new(JoinType::Left)
    };
    Ok(side(now, "to_segment")
        .join(
            side(earlier, "from_segment"),
            [col("key")],
            [col("key")],
            one_each,
        )
        .group_by([col("from_segment"), col("to_segment")])
        .agg([len().cast(DataType::Int64).alias("customers")])
        .collect()?)
}

pub(crate) fn none() -> LazyFrame {
    let columns = [
        ("from_segment", DataType::String),
        ("to_segment", DataType::String),
        ("customers", DataType::Int64),
    ];
    DataFrame::empty_with_schema(&Schema::from_iter(
        columns.map(|(name, kind)| (name.into(), kind)),
    ))
    .lazy()
}

/// The [`count`]s of several sets of customers as one.
pub(crate) fn add_up(counts: LazyFrame) -> Result<DataFrame> {
    let sums = counts
        .group_by([col("from_segment"), col("to_segment")])
        .agg([col("customers").sum()]);
    Ok(sums
        .sort(["from_segment", "to_segment"], Default::default())
        .collect()?)
}

/// `names` are the segments in the order in which they are drawn, and `day` is that of the earlier
/// ones.
pub(crate) fn describe<'a>(
    moves: &DataFrame,
    names: impl Iterator<Item = &'a String>,
    day: Option<String>,
) -> Result<Findings> {
    let pairs = frame::texts(moves, "from_segment")?
        .into_iter()
        .zip(moves.column("to_segment")?.str()?.iter().flatten());
    let counts: PlIndexMap<(Option<&str>, &str), i64> = pairs
        .zip(moves.column("customers")?.i64()?.into_no_null_iter())
        .collect();
    let known = || {
        counts
            .iter()
            .filter_map(|(&(from, to), &customers)| Some((from?, to, customers)))
    };
    let mut findings = Findings::default();
    let all: i64 = known().map(|own| own.2).sum();
    if all == 0 {
        return Ok(findings);
    }

    let day = day.unwrap_or("the earlier day".into());
    let mut changes: Vec<_> = known().filter(|(from, to, _)| from != to).collect();
    changes.sort_by_key(|own| Reverse(own.2));
    let moved: i64 = changes.iter().map(|own| own.2).sum();
    let mut sentence = format!(
        "Of the {} on {day}, {} ({}) changed segment since.",
        counted(all, "customer"),
        thousands(moved),
        percent(moved as f64 / all as f64),
    );
    if moved > 0 {
        let largest = changes.iter().take(MAX_NAMED_MOVES);
        let largest = largest
            .map(|(from, to, customers)| format!("from {from} to {to} ({})", thousands(customers)));
        sentence.push_str(&format!(" The commonest moves were {}.", list(largest)));
    }
    findings.headlines.push(sentence);

    let is_used = |name: &&str| {
        counts
            .keys()
            .any(|&(from, to)| from == Some(*name) || to == *name)
    };
    let names: PlIndexSet<&str> = names.map(String::as_str).filter(is_used).collect();
    if names.len() > MAX_DRAWN_SEGMENTS {
        return Ok(findings);
    }
    // Every cell has a row, so that both axes have the same order.
    let starts = names.iter().copied().map(Some).chain([None]);
    let cells: Vec<_> = starts
        .flat_map(|from| names.iter().map(move |&to| (from, to)))
        .collect();
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column(
            "from_segment",
            cells.iter().map(|cell| cell.0.unwrap_or(NEWCOMERS)),
        ),
        frame::text_column("to_segment", cells.iter().map(|cell| cell.1)),
        frame::integer_column(
            "customers",
            cells.iter().map(|cell| counts.get(cell).copied()),
        ),
    ])?;
    let caption = format!(
        "Each row shows where a segment's customers of {day} are now. Those on the diagonal stayed."
    );
    let chart = Chart {
        value: Some("customers".into()),
        ..Chart::new(Kind::Heatmap, "Moves between segments", caption)
    }
    .plot("to_segment", ["from_segment"])
    .column("from_segment", format!("Segment on {day}"), Format::Text)
    .column("to_segment", "Segment now", Format::Text)
    .column("customers", "Customers", Format::Integer);
    findings.exhibits.push(chart.draw(rows)?);
    Ok(findings)
}
