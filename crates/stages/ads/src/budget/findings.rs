//! What the report says of a budget proposal.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, figure, percent, short_list};
use marketkit_numeric::advice::{self, Freedom};

use super::outlook::{MIN_DAYS, RECENT};
use super::plan::{Plan, Row};
use crate::daily::Daily;
use crate::{MAX_SHOWN, showing};

pub(super) fn describe(daily: &Daily, plan: &Plan, currency: Option<&str>) -> Result<Findings> {
    let mut findings = Findings::default();
    let metric = plan.metric.name();
    findings.drop_rows(daily.longer_rows, "not of a single day");
    let Some((first, last)) = plan.rows.first().map(|row| row.planned.days) else {
        let why = daily.too_short(MIN_DAYS, "spend and conversions");
        findings.headlines.extend(
            why.map(|why| format!("The budget proposal and its forecast are skipped: {why}")),
        );
        return Ok(findings);
    };
    let [total, current] = [|row: &Row| row.planned.spend, |row: &Row| row.current]
        .map(|spend| plan.rows.iter().map(spend).sum::<Money>());
    let budget = format!(
        "{} from {} to {}",
        total.rounded(currency),
        calendar::format_day(first),
        calendar::format_day(last)
    );
    let [gain, lower, upper] = plan.gain().map(figure);
    findings.headlines.push(match plan.moved() {
        Money(0) if plan.rows.iter().all(|row| row.freedom != Freedom::Free) => {
            format!("The proposal spends {budget}, and has no campaign that it may move.")
        }
        Money(0) => format!("The proposal spends {budget}, and moves nothing between campaigns: no move has a chance of {} or more to gain.", percent(advice::MIN_CHANCE)),
        moved => format!(
            "The proposal spends {budget}, and moves {} between campaigns. Against the same budget without those moves, that should change the {metric} that the platforms report by {gain} (90% interval {lower} to {upper}).",
            moved.rounded(currency)
        ),
    });
    let change = |row: &&Row| row.planned.spend - row.current;
    let cut = plan
        .rows
        .iter()
        .min_by_key(change)
        .filter(|row| change(row).0 < 0);
    let raised = plan
        .rows
        .iter()
        .max_by_key(change)
        .filter(|row| change(row).0 > 0);
    if plan.moved().0 > 0 {
        let step = |row: &Row| {
            format!(
                "{} from {} to {}",
                row.planned.name.label(),
                row.current.rounded(currency),
                row.planned.spend.rounded(currency)
            )
        };
        let steps = [
            cut.map(|row| format!("lower {}", step(row))),
            raised.map(|row| format!("raise {}", step(row))),
        ];
        findings.actions.push(format!(
            "Try the budget proposal for {}. Above all, {}. Run it as a test: the curves come from past days, not from an experiment.",
            counted(last - first + 1, "day"),
            words::list(steps.into_iter().flatten())
        ));
    }
    let following = plan
        .rows
        .iter()
        .filter(|row| row.freedom == Freedom::Doubted && row.planned.spend <= row.current)
        .map(|row| row.planned.name.label());
    findings
        .headlines
        .extend(advice::held_for_demand(following.collect(), "platforms"));
    if let Some(factor) = total
        .share_of(current)
        .filter(|factor| !(0.5..=1.5).contains(factor))
    {
        findings.warnings.push(format!("The budget is {} times the recent spend for as many days, so the plan and its forecast rest on levels that the data has not seen. Check that `budget` is for the plan's `period`.", figure(factor)));
    }
    let changed: Vec<String> = plan
        .rows
        .iter()
        .filter(|row| row.outlook.change_of_pace().is_some())
        .map(|row| row.planned.name.label())
        .collect();
    findings.warnings.extend((!changed.is_empty()).then(|| {
        format!(
            "The plan starts from the last {RECENT} days, but the spend of {} has lately changed a lot. Set `limits` to keep that change.",
            short_list(changed, 5)
        )
    }));
    let stale: std::collections::BTreeSet<_> = daily
        .campaigns
        .iter()
        .filter(|own| own.known_until < first - 14)
        .filter_map(|own| own.name.platform())
        .collect();
    findings.warnings.extend((!stale.is_empty()).then(|| {
        format!(
            "The plan leaves out accounts on {}, whose data ends two weeks or more before the rest.",
            short_list(stale, 5)
        )
    }));
    findings.warnings.extend((daily.longer_rows > 0).then(|| {
        format!(
            "The plan leaves out {} that cover more than a day.",
            counted(daily.longer_rows, "row")
        )
    }));

    let shown = || plan.rows.iter().take(MAX_SHOWN);
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("campaign", shown().map(|row| row.planned.name.label())),
        frame::optional_text_column("platform", shown().map(|row| row.planned.name.platform())),
        money::column("current", shown().map(|row| Some(row.current.0))),
        money::column("proposed", shown().map(|row| Some(row.planned.spend.0))),
        frame::flag_column("held", shown().map(|row| row.planned.spend == row.current)),
    ])?;
    let caption = format!(
        "Current is the pace of the last {RECENT} days. A campaign that was switched off is left out. The plan's `note` says why one is held.{}",
        showing(plan.rows.len())
    );
    let mut chart = Chart::new(Kind::Bar, "Budget proposal", caption)
        .plot("campaign", ["current", "proposed"])
        .column("current", "Current", Format::Money)
        .column("proposed", "Proposed", Format::Money)
        .details(["held"]);
    chart.channel = shown()
        .all(|row| row.planned.name.platform().is_some())
        .then(|| "platform".into());
    findings.exhibits.push(chart.draw(rows)?);
    Ok(findings)
}
