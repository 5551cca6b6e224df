//! What the report says of the lists and their test.

use marketkit_core::chart::Better;
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent};
use marketkit_numeric::statistics::{Z_95, wilson};

use crate::trial::{MIN_CUSTOMERS, Trial};
use crate::{Interactions, Recommended, Recommender};

pub(crate) fn describe(
    recommender: &Recommender,
    lists: &Recommended,
    all: &Interactions,
) -> Result<Findings> {
    let mut findings = Findings::default();
    match &lists.trial {
        Some(trial) => describe_trial(recommender, trial, &mut findings)?,
        None if all.events.is_empty() => {}
        None => findings.warnings.push(format!(
            "The recommendations are untested: fewer than {MIN_CUSTOMERS} known customers bought something new in the test period."
        )),
    }
    if lists.unlisted > 0 {
        let unlisted = words::thousands(lists.unlisted);
        let all = counted(all.items.len(), "item");
        findings.warnings.push(format!(
            "Not offered, since the table of items does not list them: {unlisted} of {all}."
        ));
    }
    Ok(findings)
}

/// `name` and `value`.
pub(crate) fn metrics(trial: Option<Trial>) -> Result<DataFrame> {
    let metrics = trial.iter().flat_map(|trial| {
        [
            ("hit_rate", trial.hit_rate),
            ("popularity_hit_rate", trial.popularity_hit_rate),
            ("tested_customers", trial.customers as f64),
            ("uses_popularity", trial.is_lost().into()),
        ]
    });
    frame::named_values(metrics)
}

fn describe_trial(recommender: &Recommender, trial: &Trial, findings: &mut Findings) -> Result<()> {
    let result = format!(
        "From {} on, {} of {} bought something{} that was in their personal top {}, against {} for the most popular items",
        calendar::format_day(trial.first_day),
        percent(trial.hit_rate),
        counted(trial.customers, "returning customer"),
        if recommender.repeats_bought {
            ""
        } else {
            " new"
        },
        recommender.top,
        percent(trial.popularity_hit_rate),
    );
    let action = match trial.hit_rate - trial.popularity_hit_rate {
        ..0.0 => {
            findings
                .warnings
                .push(format!("{result}. So every list is of popular items."));
            None
        }
        lead if lead <= Z_95 * trial.error => {
            findings
                .headlines
                .push(format!("{result}. That lead could be chance."));
            Some(
                "Keep offering the most popular items for now: the personal lists have not clearly beaten them.",
            )
        }
        _ => {
            findings.headlines.push(format!("{result}."));
            Some(
                "Put the personal lists in your next e-mail, and hold some customers out to learn whether they sell more.",
            )
        }
    };
    findings.actions.extend(action.map(str::to_owned));
    let rates = [trial.hit_rate, trial.popularity_hit_rate];
    let customers = trial.customers as f64;
    let intervals = rates.map(|rate| wilson(rate * customers, customers));
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("list", ["Personal lists", "Popular items"]),
        frame::float_column("hit_rate", rates),
        frame::float_column("lower", intervals.map(|ends| Some(ends?.0))),
        frame::float_column("upper", intervals.map(|ends| Some(ends?.1))),
    ])?;
    let caption = "The customers who went on to buy from their list, with 95% intervals. Both lists were made from earlier days alone. A hit is a prediction that came true; only a holdout shows whether showing the list sells more.";
    let chart = Chart::new(Kind::Bar, "The test against popularity", caption)
        .plot("list", ["hit_rate"])
        .interval("lower", "upper")
        .column("hit_rate", "Customers with a hit", Format::Percent);
    // A lead that could be chance is shown as neither good nor bad.
    let is_clear = (trial.hit_rate - trial.popularity_hit_rate).abs() > Z_95 * trial.error;
    let figure = Chart {
        kind: Some(Kind::Kpi),
        title: "Hit rate in the test".into(),
        caption: String::new(),
        better: if is_clear {
            Better::Higher
        } else {
            Better::Neither
        },
        ..chart.clone()
    };
    findings
        .exhibits
        .extend([figure.draw(rows.reverse())?, chart.draw(rows)?]);
    Ok(())
}
