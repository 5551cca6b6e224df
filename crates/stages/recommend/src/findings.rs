//! What the report says of the lists and their test.

use marketkit_core::findings::{Bar, BarGroup};
use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent};
use marketkit_numeric::statistics::Z_95;

use crate::trial::{MIN_CUSTOMERS, Trial};
use crate::{Interactions, Recommended, Recommender};

pub(crate) fn describe(recommender: &Recommender, lists: &Recommended, all: &Interactions) -> Findings {
    let mut findings = Findings::default();
    match &lists.trial {
        Some(trial) => describe_trial(recommender, trial, &mut findings),
        None if all.events.is_empty() => {}
        None => findings.warnings.push(format!(
            "The recommendations are untested: fewer than {MIN_CUSTOMERS} known customers bought something new in the test period."
        )),
    }
    if lists.unlisted > 0 {
        let unlisted = words::thousands(lists.unlisted);
        let all = counted(all.items.len(), "item");
        findings
            .warnings
            .push(format!("Not offered, since the table of items does not list them: {unlisted} of {all}."));
    }
    findings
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

fn describe_trial(recommender: &Recommender, trial: &Trial, findings: &mut Findings) {
    let result = format!(
        "From {} on, {} of {} bought something{} that was in their personal top {}, against {} for the most popular items",
        calendar::format_day(trial.first_day),
        percent(trial.hit_rate),
        counted(trial.customers, "returning customer"),
        if recommender.repeats_bought { "" } else { " new" },
        recommender.top,
        percent(trial.popularity_hit_rate),
    );
    match trial.hit_rate - trial.popularity_hit_rate {
        ..0.0 => findings.warnings.push(format!("{result}. So every list is of popular items.")),
        lead if lead <= Z_95 * trial.error => findings.headlines.push(format!("{result}. That lead could be chance.")),
        _ => findings.headlines.push(format!("{result}.")),
    }
    let group = |(name, share): (&str, f64)| BarGroup {
        name: name.into(),
        details: Vec::new(),
        bars: vec![Bar { value: share, label: percent(share) }],
    };
    findings.exhibits.push(Exhibit::new(
        "The test against popularity",
        "Both lists were made from earlier days alone. A hit is a prediction that came true; only a holdout shows whether showing the list sells more.",
        Chart::Bars {
            series: vec!["Customers with a hit".into()],
            groups: [("Personal lists", trial.hit_rate), ("Most popular", trial.popularity_hit_rate)].map(group).into(),
        },
    ));
}
