//! What the report says of lifetime value.

use marketkit_core::prelude::*;
use marketkit_core::words::thousands;

use crate::back_test::BackTest;

/// A back-test that misses by more than this share gets a warning.
const TOLERATED_MISS: f64 = 0.25;

/// `failure` is why there is no model, if there is none.
pub(crate) fn describe(
    values: &DataFrame,
    failure: Option<&Error>,
    test: Option<&BackTest>,
    horizon: Span,
    context: &Context,
) -> Result<Findings> {
    let mut findings = Findings::default();
    if let Some(error) = failure {
        if values.height() > 0 {
            findings
                .warnings
                .push(format!("There is no lifetime value: {}.", error.cause));
        }
        return Ok(findings);
    }
    let purchase_days: f64 = frame::floats(values, "expected_purchases")?
        .into_iter()
        .flatten()
        .sum();
    let buyers = values.height() - values.column("p_alive")?.null_count();
    findings.headlines.push(format!(
        "In the next {}, the {} so far are expected to buy on {} days between them, which is worth {} today, net of refunds.",
        horizon.to_string().trim_start_matches("1 "),
        words::counted(buyers, "buyer"),
        thousands(purchase_days.round()),
        money::total(values.column("lifetime_value")?)?.rounded(context.currency.as_deref()),
    ));
    let Some(test) = test else {
        findings.warnings.push(
            "Lifetime value is untested: the data is too short to hold a period back.".into(),
        );
        return Ok(findings);
    };
    let (actual, predicted) = test.totals();
    let sentence = format!(
        "Fitted up to {}, the model of lifetime value predicted {} purchase days since, and there were {}.",
        calendar::format_day(test.cutoff),
        thousands(predicted.round()),
        thousands(actual),
    );
    if (predicted - actual).abs() > (TOLERATED_MISS * actual).max(3.0 * actual.sqrt()) {
        findings.warnings.push(format!(
            "{sentence} Use its values to rank customers, and not as a forecast."
        ));
    } else {
        findings.headlines.push(sentence);
    }
    Ok(Findings {
        exhibits: test.exhibits()?,
        ..findings
    })
}
