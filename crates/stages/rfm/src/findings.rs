//! What the scores say, for the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent, thousands};

use crate::activity;
use crate::cut_points::{Band, CutPoints};

/// A heat map with more scores a side no longer fits a phone.
const MAX_DRAWN_BINS: u32 = 10;

/// So long without any purchase, the exports have more likely stopped than the shop.
const MAX_QUIET_DAYS: i64 = 30;

pub(crate) fn describe(
    scored: &DataFrame,
    cut_points: Option<&CutPoints>,
    frozen: bool,
    context: &Context,
) -> Result<Findings> {
    let frequency = scored.column("frequency")?.i64()?;
    let with = |wanted: fn(i64) -> bool| {
        frequency
            .into_no_null_iter()
            .filter(|&count| wanted(count))
            .count()
    };
    let (buyers, one_time) = (with(|count| count > 0), with(|count| count == 1));
    let mut findings = Findings::default();
    let Some(cut_points) = cut_points.filter(|_| buyers > 0) else {
        findings
            .warnings
            .push("No customer has a purchase up to the as-of day, so nobody is scored.".into());
        return Ok(findings);
    };
    findings.headlines.push(format!(
        "{} made {} and spent {} net of refunds.",
        counted(scored.height(), "customer"),
        counted(frequency.sum().unwrap_or(0), "purchase"),
        money::total(scored.column("monetary")?)?.rounded(context.currency.as_deref()),
    ));
    findings.headlines.push(format!(
        "{} of the {} bought only once ({}).",
        thousands(one_time),
        counted(buyers, "buyer"),
        percent(one_time as f64 / buyers as f64),
    ));
    if one_time == buyers && buyers > 1 {
        findings
            .warnings
            .push("Nobody bought twice. Check that `customer_id` is a customer and not an order or a row.".into());
    }
    if one_time < buyers {
        let gap = cut_points.usual_gap(scored)?;
        findings.headlines.push(format!(
            "The usual time between two purchases is {}. So a customer is overdue after {} without one{}.",
            counted(gap, "day"),
            counted((activity::LEVEL_ENDS[2] * gap).floor(), "day"),
            activity::new_days(activity::span(scored)?, gap)
                .map_or(". The data is too short to tell who is new".into(), |days| {
                    format!(", and new for {}", counted(days, "day"))
                }),
        ));
    }
    if let Some(days) = scored
        .column("recency_days")?
        .i64()?
        .min()
        .filter(|&days| days > MAX_QUIET_DAYS)
    {
        findings.warnings.push(format!(
            "Nobody bought in the last {}, so \"recent\" is only relative. Check that the newest export is there.",
            counted(days, "day"),
        ));
    }
    if cut_points.bins() <= MAX_DRAWN_BINS {
        findings
            .exhibits
            .push(heat_map(scored, cut_points.bins().into())?);
    }
    findings.exhibits.push(score_table(cut_points, frozen)?);
    Ok(findings)
}

fn heat_map(scored: &DataFrame, bins: i64) -> Result<Exhibit> {
    let mut counts = vec![vec![0_i64; bins as usize]; bins as usize];
    for pair in scored
        .column("r_score")?
        .i64()?
        .iter()
        .zip(scored.column("f_score")?.i64()?.iter())
    {
        if let (Some(recency), Some(frequency)) = pair {
            counts[(bins - recency) as usize][(frequency - 1) as usize] += 1;
        }
    }
    let cells = || {
        (1..=bins)
            .rev()
            .flat_map(|recency| (1..=bins).map(move |frequency| (recency, frequency)))
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::integer_column("r_score", cells().map(|cell| cell.0)),
        frame::integer_column("f_score", cells().map(|cell| cell.1)),
        frame::integer_column("customers", counts.into_iter().flatten()),
    ])?;
    let caption = "The top right bought lately and often. The bottom right used to buy often and has been away longest.";
    Chart {
        value: Some("customers".into()),
        ..Chart::new(Kind::Heatmap, "Customers by recency and frequency", caption)
    }
    .plot("f_score", ["r_score"])
    .column("r_score", "Recency score (high is recent)", Format::Integer)
    .column(
        "f_score",
        "Frequency score (high is often)",
        Format::Integer,
    )
    .column("customers", "Customers", Format::Integer)
    .draw(rows)
}

fn score_table(cut_points: &CutPoints, frozen: bool) -> Result<Exhibit> {
    let scores = || (1..=i64::from(cut_points.bins())).rev();
    let ranges = |measure: &str| {
        let band = |score| {
            cut_points
                .bands()
                .find(|band| band.measure == measure && band.score == score)
        };
        frame::optional_text_column(
            measure,
            scores().map(|score| band(score).map(|band| format_band(&band))),
        )
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::integer_column("score", scores()),
        ranges("recency_days"),
        ranges("frequency"),
        ranges("monetary"),
    ])?;
    let origin = if frozen {
        "These cut points are frozen from an earlier run."
    } else {
        "The cut points come from this run's customers."
    };
    Chart::new(
        Kind::Table,
        "What each score means",
        format!("Equal values get equal scores. {origin}"),
    )
    .column("score", "Score", Format::Integer)
    .column("recency_days", "Days since last purchase", Format::Text)
    .column("frequency", "Purchases", Format::Text)
    .column("monetary", "Net spend", Format::Text)
    .about_method()
    .draw(rows)
}

fn format_band(band: &Band) -> String {
    if band.measure == "monetary" {
        let amount = |value| thousands(Money(value));
        return match (band.above, band.up_to) {
            (_, Some(high)) => format!("up to {}", amount(high)),
            (Some(low), None) => format!("over {}", amount(low)),
            (None, None) => "any".into(),
        };
    }
    let least = band
        .above
        .map_or(i128::from(band.measure == "frequency"), |low| {
            low / money::UNIT + 1
        });
    match band.up_to.map(|high| high / money::UNIT) {
        Some(most) if most == least => thousands(least),
        Some(most) => format!("{} to {}", thousands(least), thousands(most)),
        None => format!("{} or more", thousands(least)),
    }
}
