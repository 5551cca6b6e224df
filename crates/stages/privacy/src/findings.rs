//! A release in plain words. Only what is released, and the settings, may be used here.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure, thousands};

use crate::{Release, Released};

const SHOWN: usize = 25;

pub(crate) fn describe(release: &Release, released: &Released, currency: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    if let (Some(value), None) = (&release.value, released.range) {
        findings.warnings.push(format!(
            "There are no totals of {value}: too few people have one to estimate a bound privately. Set `value_max`."
        ));
    }
    if let (0, Some(threshold)) = (released.totals.height(), released.threshold) {
        findings.warnings.push(format!("No group by {} can be named: none is clearly above {threshold} people. Use wider groups, a public list, or a larger epsilon.", words::list(&release.by)));
    }
    let mut caption = vec![format!(
        "Each figure has random noise, and is within its ± of the true one 95 times in 100. With an epsilon of {}, any result is at most {} times as likely with one person's data as without it.",
        release.epsilon,
        figure(release.epsilon.min(30.0).exp()),
    )];
    caption.extend(
        (!release.by.is_empty())
            .then(|| format!("A person counts in at most {}.", counted(release.max_groups, "group"))),
    );
    caption.extend(released.range.map(|(least, most)| {
        let how = if release.estimates_bound() { ", a bound that was estimated privately" } else { "" };
        format!("A person's sum counts from {} to {}{how}.", least.rounded(currency), most.rounded(currency))
    }));
    caption.extend(release.max_rows.map(|most| format!("A person counts for at most {}.", counted(most, "row"))));
    caption.push("What lies beyond such bounds is left out, and is not in the margins.".into());
    caption.extend(released.threshold.map(|threshold| {
        format!(
            "Groups of about {threshold} people or fewer are not named, and those just above look larger than they are."
        )
    }));
    caption.extend(
        (released.totals.height() > SHOWN)
            .then(|| format!("Showing the largest {SHOWN} of {}.", thousands(released.totals.height()))),
    );
    findings.exhibits.push(table(release, &released.totals, caption.join(" "))?);
    Ok(findings)
}

fn table(release: &Release, totals: &DataFrame, caption: String) -> Result<Exhibit> {
    let largest = totals
        .sort(["people"], SortMultipleOptions::default().with_order_descending(true).with_maintain_order(true))?
        .head(Some(SHOWN));
    let names: Vec<&str> = largest
        .schema()
        .iter_names()
        .map(PlSmallStr::as_str)
        .filter(|name| release.by.iter().any(|by| by == name) || !name.ends_with("_margin"))
        .collect();
    let cell = |name: &str, row: usize| {
        let value = largest.column(name)?.get(row)?;
        let Ok(margin) = largest.column(&format!("{name}_margin")) else { return Ok(frame::for_people(name, &value)) };
        let number = |value: AnyValue| frame::text(&value)?.parse::<f64>().ok();
        let format = |number: f64| match name {
            "rate" => words::percent(number),
            "people" | "rows" => thousands(number),
            _ => figure(number),
        };
        Ok(number(value)
            .zip(number(margin.get(row)?))
            .map_or("–".into(), |(value, margin)| format!("{} ±\u{a0}{}", format(value), format(margin))))
    };
    let rows =
        (0..largest.height()).map(|row| names.iter().map(|name| cell(name, row)).collect()).collect::<Result<_>>()?;
    let titles: Vec<String> =
        names.iter().map(|name| words::title(if *name == "mean" { "mean for each person" } else { name })).collect();
    Ok(Exhibit::table(
        &release.title,
        caption,
        &titles.iter().map(String::as_str).collect::<Vec<_>>(),
        release.by.len(),
        rows,
    ))
}
