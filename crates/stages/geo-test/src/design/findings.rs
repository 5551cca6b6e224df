//! Designs in words and charts.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::power::Design;
use crate::data::Panel;
use crate::shown::{amount, lifts_up_to, power_chart};

/// A history of fewer test lengths leaves the stated power rough.
const AMPLE_LENGTHS: usize = 6;
/// So does one of fewer periods.
const AMPLE_PERIODS: usize = 30;

/// `designs` are in the order of their lifts, and `pick` is the one that is recommended.
pub(super) fn describe(
    panel: &Panel,
    designs: &[Design],
    pick: &Design,
    (roas, target): (f64, f64),
    context: &Context,
) -> Result<Findings> {
    let mut findings = Findings::default();
    let (length, lift, budget) = (
        panel.length(pick.periods),
        percent(pick.detectable_lift),
        amount(pick.budget, context),
    );
    let standing = if pick.detectable_lift <= target {
        "Of the designs tried, it is the cheapest that finds"
    } else {
        "No design finds"
    };
    findings.headlines.extend([
        format!(
            "A test of {length} in {} has an 80% chance of finding a lift of {lift}. {standing} the target of {}.",
            place(panel, pick),
            percent(target)
        ),
        format!(
            "That lift takes a change in spend of {budget}, assuming that each unit spent brings {roas} of the KPI. Set `assumed_roas` to the least return that you need to be able to see: at half of it, the budget doubles."
        ),
    ]);
    let changes = pick.cells.iter().map(|(cell, budget)| {
        let names = panel.names(&cell.geos);
        let place = match names.as_slice() {
            [] => panel.place(&cell.geos),
            names => words::list(names.iter().map(|name| words::printable(name))),
        };
        format!("by {} in {place}", amount(*budget, context))
    });
    let treated = match pick.treated(panel, ",").as_str() {
        "" => String::new(),
        geos => format!("`treated` to `{}`, and ", words::printable(geos)),
    };
    findings.actions.push(format!(
        "Over {length}, raise or cut spend {}. Change nothing else. Then set {treated}`start` and `end` to its dates, to read the test out.",
        Vec::from_iter(changes).join("; ")
    ));
    if panel.geos.len() == 1 {
        findings.warnings.push("With one series there is no control: the test can only compare before with after, and will count whatever else changes as its effect.".into());
    }
    if panel.test.start < AMPLE_PERIODS.max(AMPLE_LENGTHS * pick.periods) {
        findings.warnings.push(format!(
            "The history of {} is short for this test, so few tests could be simulated and the lift is rough. Leave room in the budget, or give more history.", panel.length(panel.test.start)
        ));
    }
    if let Some(spend) = &panel.spend {
        let usual: f64 = pick
            .geos()
            .iter()
            .flat_map(|&geo| &spend[geo][panel.test.start - pick.periods..panel.test.start])
            .sum();
        findings.headlines.extend((usual > 0.0).then(|| {
            let enough = if usual >= pick.budget {
                "enough"
            } else {
                "too little"
            };
            format!(
                "The usual spend there is {} in that time, so going dark would be {enough} of a change.",
                amount(usual, context)
            )
        }));
    }

    for (label, caption, value, format) in [
        (
            "Detectable lift",
            format!("With 80% power, in {length}"),
            pick.detectable_lift,
            Format::Percent,
        ),
        (
            "Budget",
            format!("At an assumed ROAS of {roas}"),
            pick.budget,
            Format::Money,
        ),
        (
            "Share of the KPI",
            "In the treated geos".into(),
            pick.kpi_share,
            Format::Percent,
        ),
    ] {
        let chart = Chart::new(Kind::Kpi, label, caption)
            .show(["value"])
            .column("value", label, format);
        findings
            .exhibits
            .push(chart.draw(df!("value" => [value])?)?);
    }
    findings.exhibits.extend([
        power(panel, designs, pick)?,
        trade_off(panel, designs)?,
        listed(panel, designs, pick)?,
    ]);
    Ok(findings)
}

/// A design's geos, for a sentence.
fn place(panel: &Panel, design: &Design) -> String {
    match design.cells.as_slice() {
        [(only, _)] => panel.place(&only.geos),
        cells => format!("each of {} cells", cells.len()),
    }
}

fn power(panel: &Panel, designs: &[Design], pick: &Design) -> Result<Exhibit> {
    let mut shown = vec![pick];
    for design in designs
        .iter()
        .filter(|own| own.geos().len() == pick.geos().len())
    {
        shown.extend(
            shown
                .iter()
                .all(|own| own.periods != design.periods)
                .then_some(design),
        );
    }
    let largest = shown
        .iter()
        .map(|own| own.detectable_lift)
        .fold(0.0, f64::max);
    let points: Vec<(String, f64, f64)> = (shown.iter())
        .flat_map(|own| {
            lifts_up_to(largest).map(|lift| (panel.length(own.periods), lift, own.power(lift)))
        })
        .collect();
    power_chart(
        &format!(
            "{} in {} can find a lift of {}",
            panel.length(pick.periods),
            place(panel, pick),
            percent(pick.detectable_lift)
        ),
        "The chance of finding each lift, by simulated tests, for this design and the best of its size at other lengths. The dotted line is 80%.",
        &points,
    )
}

fn trade_off(panel: &Panel, designs: &[Design]) -> Result<Exhibit> {
    let rows = DataFrame::new_infer_height(vec![
        frame::float_column("budget", designs.iter().map(|own| own.budget)),
        frame::float_column("lift", designs.iter().map(|own| own.detectable_lift)),
        frame::text_column(
            "length",
            designs.iter().map(|own| panel.length(own.periods)),
        ),
        frame::text_column("geos", designs.iter().map(|own| own.treated(panel, ", "))),
    ])?;
    Chart::new(Kind::Scatter, "What sensitivity costs", "Each dot is a design. The best are low and to the left: they find a small lift with a small budget.")
        .plot("budget", ["lift"])
        .series("length")
        .details(["geos"])
        .column("budget", "Budget", Format::Money)
        .column("lift", "Detectable lift", Format::Percent)
        .draw(rows)
}

fn listed(panel: &Panel, designs: &[Design], pick: &Design) -> Result<Exhibit> {
    let rows = || {
        [pick]
            .into_iter()
            .chain(designs.iter().filter(|own| !std::ptr::eq(*own, pick)))
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("geos", rows().map(|own| own.treated(panel, ", "))),
        frame::text_column("length", rows().map(|own| panel.length(own.periods))),
        frame::float_column("lift", rows().map(|own| own.detectable_lift)),
        frame::float_column("budget", rows().map(|own| own.budget)),
        frame::float_column("share", rows().map(|own| own.kpi_share)),
    ])?;
    Chart::new(
        Kind::Table,
        "The designs",
        "The recommended one, and then the others by the lift that they find.",
    )
    .column("lift", "Detectable lift", Format::Percent)
    .column("budget", "Budget", Format::Money)
    .column("share", "Share of the KPI", Format::Percent)
    .draw(rows)
}
