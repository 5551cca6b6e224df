//! An assessment in plain words.

use marketkit_core::prelude::*;
use marketkit_core::words::{percent, thousands};

use crate::assessment::{Assessment, Strength};

const SHOWN_FEATURES: usize = 12;

/// `verb` is what a yes does, such as "convert".
pub(crate) fn describe(own: &Assessment, verb: &str) -> Result<Findings> {
    let mut findings = Findings::default();
    for leak in own.features.iter().filter(|feature| feature.is_likely_leak) {
        findings.warnings.push(format!(
            "{} is a likely leak: alone, it predicts suspiciously well who will {verb} (AUC {:.2}). \
             If it is only known after the outcome, the figures below are too good, so add it to `exclude`. If not, add it to `trusted`.",
            words::quoted(&leak.name),
            leak.auc_alone,
        ));
    }
    let ([lower, upper], total) = (own.bounds(), own.total());
    let tested = if own.is_later {
        "on a later period"
    } else {
        "in five-fold cross-validation"
    };
    let auc = format!(
        "its AUC is {:.2} ({lower:.2} to {upper:.2}) {tested}, where 0.5 is chance",
        own.auc
    );
    if !own.is_useful() {
        findings.warnings.push(format!(
            "The model of who will {verb} is no use: {auc}. It gives no probabilities."
        ));
        return Ok(findings);
    }
    let baseline = own
        .baseline
        .iter()
        .map(|(name, auc)| format!(" and {name} alone gets {auc:.2}"))
        .collect::<String>();
    findings.headlines.push(format!(
        "Of the tenth most likely to {verb}, {} did, against {} of all. The model is {}, and {auc}{baseline}.",
        percent(own.deciles[0].actual / own.deciles[0].rows),
        percent(total.actual / total.rows),
        own.learner,
    ));
    let leaks = Vec::from_iter(own.features.iter().filter(|feature| feature.is_likely_leak));
    if !leaks.is_empty() {
        findings.actions.push(format!(
            "Before you act on the scores of who will {verb}, make sure that you know {} before the outcome.",
            words::short_list(leaks.iter().map(|leak| words::quoted(&leak.name)), 3),
        ));
    }
    if let Some((name, _)) = own.baseline.as_ref().filter(|(_, auc)| *auc >= own.auc) {
        findings.warnings.push(format!(
            "The model ranks who will {verb} no better than {name} alone."
        ));
    }
    let spread = (total.actual * (1.0 - total.actual / total.rows)).sqrt();
    if (total.predicted - total.actual).abs()
        > (0.15 * total.actual.min(total.rows - total.actual)).max(3.0 * spread)
    {
        findings.warnings.push(format!(
            "The model expected {} to {verb} in the test period, and {} did. Rates move with the season, so trust the order of the probabilities more than their level.",
            percent(total.predicted / total.rows),
            percent(total.actual / total.rows),
        ));
    }
    findings.exhibits = vec![features(own, verb)?, gains(own, verb, tested)?];
    Ok(findings)
}

fn gains(own: &Assessment, verb: &str, tested: &str) -> Result<Exhibit> {
    let caption = format!(
        "The share who {verb}, for {} rows tested {tested}, from the highest scores down. Where the two bars agree, a probability means what it says.",
        thousands(own.total().rows)
    );
    Chart::new(Kind::Bar, "Gains and calibration", caption)
        .plot("decile", ["predicted_rate", "actual_rate"])
        .details(["lift", "captured_share"])
        .column("decile", "Tenth", Format::Integer)
        .column("predicted_rate", "Predicted", Format::Percent)
        .column("actual_rate", "Actual", Format::Percent)
        .column("lift", "Lift", Format::Ratio)
        .column("captured_share", "Found so far", Format::Percent)
        .about_method()
        .draw(
            Assessment::gains(Some(own))?
                .lazy()
                .filter(col("rows").gt(lit(0))),
        )
}

fn features(own: &Assessment, verb: &str) -> Result<Exhibit> {
    let shown = || own.features.iter().take(SHOWN_FEATURES);
    let name = |feature: &Strength| {
        format!(
            "{}{}",
            feature.name,
            if feature.is_likely_leak {
                " (likely leak)"
            } else {
                ""
            }
        )
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("feature", shown().map(name)),
        frame::float_column("influence", shown().map(|feature| feature.influence)),
        frame::float_column("auc_alone", shown().map(|feature| feature.auc_alone)),
    ])?;
    let unused = words::short_list(
        own.unused
            .iter()
            .map(|(name, reason)| format!("{name} ({reason})")),
        SHOWN_FEATURES,
    );
    let caption = format!(
        "Each feature's share of all movement in the chance to {verb}, which shows association and not cause. Columns not used: {unused}."
    );
    Chart::new(Kind::Bar, "What moves the scores", caption)
        .plot("feature", ["influence"])
        .details(["auc_alone"])
        .column("influence", "Influence", Format::Percent)
        .column("auc_alone", "AUC alone", Format::Ratio)
        .draw(rows)
}
