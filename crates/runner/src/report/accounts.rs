//! What became of each row of a source.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, title};
use marketkit_ingest::Tally;
use marketkit_project::{RECONCILIATION, REJECTS};

use crate::run::Run;

const MAX_REJECTS: usize = 100;

/// Adds the tables, and a finding where not all rows count. Where all do, returns their number.
pub(super) fn account(
    run: &Run,
    source: &str,
    findings: &mut Findings,
    accounts: &mut Vec<Exhibit>,
) -> Result<Option<i64>> {
    let of_source = |table: &str| {
        Ok::<_, Error>(
            run.view(table)?
                .scan(&run.store.files)?
                .filter(col("source").eq(lit(source))),
        )
    };
    let sums = [
        col("rows").sum(),
        frame::sum_or_null(col("amount")).alias("amount"),
    ];
    let lines = of_source(RECONCILIATION)?
        .group_by_stable([col("outcome"), col("reason")])
        .agg(sums)
        .collect()?;
    let (outcomes, reasons) = (
        frame::texts(&lines, "outcome")?,
        frame::texts(&lines, "reason")?,
    );
    let (counts, amounts) = (
        lines.column("rows")?.i64()?,
        money::millionths(lines.column("amount")?)?,
    );
    // To the cent, since these are for checking against a file.
    let currency = run.loaded[source]
        .currency
        .as_deref()
        .or(run.context.currency.as_deref());
    let written = |amount: Option<i128>| amount.map(|amount| Money(amount).rounded(currency));

    let (mut names, mut left_out, mut kept) = (Vec::new(), Vec::new(), 0);
    for (line, (rows, amount)) in counts.into_no_null_iter().zip(amounts.iter()).enumerate() {
        let (outcome, reason) = (outcomes[line].unwrap_or_default(), reasons[line]);
        names.push(title(outcome) + &reason.map_or(String::new(), |reason| format!(": {reason}")));
        kept += if outcome == "kept" { rows } else { 0 };
        if let Some(reason) = reason.filter(|reason| *reason != Tally::TOTAL_ROW) {
            let worth = written(amount.filter(|&amount| amount != 0))
                .map_or(String::new(), |amount| format!(" worth {amount}"));
            left_out.push(format!("{}{worth} ({reason})", counted(rows, "row")));
        }
    }
    let all_rows = counts.sum().unwrap_or(0);
    if !left_out.is_empty() {
        let all = counted(all_rows, "row");
        findings.headlines.push(format!(
            "Of the {all} of {source}, these figures leave out {}.",
            list(&left_out)
        ));
    }
    let mut columns = vec![
        frame::text_column(
            "outcome",
            names.iter().map(String::as_str).chain(["All rows read"]),
        ),
        frame::integer_column("rows", counts.iter().chain([Some(all_rows)])),
    ];
    let mut chart = Chart::new(
        Kind::Table,
        format!("What was kept and set aside from {source}"),
        "Every row that was read is on exactly one line.",
    );
    if amounts.null_count() < amounts.len() {
        columns.push(frame::optional_text_column(
            "amount",
            amounts.iter().chain([amounts.sum()]).map(written),
        ));
        chart = chart.column("amount", "Amount", Format::Number);
    }
    accounts.push(chart.draw(DataFrame::new_infer_height(columns)?)?);

    let totals = of_source(RECONCILIATION)?;
    if frame::schema_of(&totals)?.contains("difference") {
        let largest_first =
            SortMultipleOptions::default().with_order_descending_multi([true, false]);
        let totals = totals
            .filter(col("difference").is_not_null())
            .sort_by_exprs([col("difference").abs(), col("file")], largest_first);
        let mut chart = Chart::new(
            Kind::Table,
            format!("The files of {source} against their own totals"),
            "Where they differ, the rows count.",
        );
        chart.formats = ["sum_of_rows", "own_total", "difference"]
            .map(|name| (name.into(), Format::Ratio))
            .into();
        let exhibit = chart
            .show(["file", "sum_of_rows", "own_total", "difference"])
            .draw(totals)?;
        accounts.extend(Some(exhibit).filter(|exhibit| !exhibit.is_empty()));
    }
    // A reason quotes the cell, which may be someone's.
    let chart = Chart::new(
        Kind::Table,
        format!("Rows of {source} that cannot be read"),
        "",
    )
    .show(["file", "line", "reason"]);
    let rejects = chart
        .draw_first(of_source(REJECTS)?, MAX_REJECTS)?
        .naming_people();
    accounts.extend(Some(rejects).filter(|exhibit| !exhibit.is_empty()));
    Ok(Some(kept).filter(|&kept| left_out.is_empty() && kept > 0))
}
