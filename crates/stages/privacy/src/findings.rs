//! A release in plain words. Only what is released, and the settings, may be used here.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure, thousands};

use crate::{Release, Released};

const SHOWN: usize = 100;

pub(crate) fn describe(
    release: &Release,
    released: &Released,
    currency: Option<&str>,
) -> Result<Findings> {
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
    caption.extend((!release.by.is_empty()).then(|| {
        format!(
            "A person counts in at most {}.",
            counted(release.max_groups, "group")
        )
    }));
    caption.extend(released.range.map(|(least, most)| {
        let how = if release.estimates_bound() {
            ", a bound that was estimated privately"
        } else {
            ""
        };
        format!(
            "A person's sum counts from {} to {}{how}.",
            least.rounded(currency),
            most.rounded(currency)
        )
    }));
    caption.extend(
        release
            .max_rows
            .map(|most| format!("A person counts for at most {}.", counted(most, "row"))),
    );
    caption.push("What lies beyond such bounds is left out, and is not in the margins.".into());
    caption.extend(released.threshold.map(|threshold| {
        format!(
            "Groups of about {threshold} people or fewer are not named, and those just above look larger than they are."
        )
    }));
    caption.extend((released.totals.height() > SHOWN).then(|| {
        format!(
            "Showing the largest {SHOWN} of {}.",
            thousands(released.totals.height())
        )
    }));
    findings
        .exhibits
        .push(table(release, &released.totals, caption.join(" "))?);
    Ok(findings)
}

/// The only exhibit, since a replayed release gives the step's title to each.
fn table(release: &Release, totals: &DataFrame, caption: String) -> Result<Exhibit> {
    let largest = totals
        .sort(
            ["people"],
            SortMultipleOptions::default()
                .with_order_descending(true)
                .with_maintain_order(true),
        )?
        .head(Some(SHOWN));
    let mut chart = Chart::new(Kind::Table, &release.title, caption);
    for name in largest.schema().iter_names().skip(release.by.len()) {
        let figure = name.strip_suffix("_margin").unwrap_or(name);
        let format = match figure {
            "rate" => Format::Percent,
            "people" | "rows" => Format::Integer,
            _ => Format::Money,
        };
        let label = match name.as_str() {
            "mean" => "Mean for each person".into(),
            name if name == figure => words::title(name),
            _ => format!("{} ±", words::title(figure)),
        };
        chart = chart.column(name, label, format);
    }
    chart.draw(largest)
}
