//! An assessment in plain words.

use marketkit_core::findings::{Bar, BarGroup, Chart, Exhibit, Findings};
use marketkit_core::words::{self, percent, thousands};

use crate::assessment::{Assessment, Decile, Strength};

const SHOWN_FEATURES: usize = 12;

/// `verb` is what a yes does, such as "convert".
pub(crate) fn describe(own: &Assessment, verb: &str) -> Findings {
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
    let tested = if own.is_later { "on a later period" } else { "in five-fold cross-validation" };
    let auc = format!("its AUC is {:.2} ({lower:.2} to {upper:.2}) {tested}, where 0.5 is chance", own.auc);
    if !own.is_useful() {
        findings.warnings.push(format!("The model of who will {verb} is no use: {auc}. It gives no probabilities."));
        return findings;
    }
    let baseline =
        own.baseline.iter().map(|(name, auc)| format!(" and {name} alone gets {auc:.2}")).collect::<String>();
    findings.headlines.push(format!(
        "Of the tenth most likely to {verb}, {} did, against {} of all. The model is {}, and {auc}{baseline}.",
        percent(own.deciles[0].actual / own.deciles[0].rows),
        percent(total.actual / total.rows),
        own.learner,
    ));
    if let Some((name, _)) = own.baseline.as_ref().filter(|(_, auc)| *auc >= own.auc) {
        findings.warnings.push(format!("The model ranks who will {verb} no better than {name} alone."));
    }
    let spread = (total.actual * (1.0 - total.actual / total.rows)).sqrt();
    if (total.predicted - total.actual).abs() > (0.15 * total.actual.min(total.rows - total.actual)).max(3.0 * spread) {
        findings.warnings.push(format!(
            "The model expected {} to {verb} in the test period, and {} did. Rates move with the season, so trust the order of the probabilities more than their level.",
            percent(total.predicted / total.rows),
            percent(total.actual / total.rows),
        ));
    }
    findings.exhibits = vec![gains(own, verb, tested), features(own)];
    findings
}

fn gains(own: &Assessment, verb: &str, tested: &str) -> Exhibit {
    let group = |(decile, count): (&Decile, usize)| BarGroup {
        name: format!("Tenth {count}"),
        details: vec![
            format!("lift {:.1}", own.lift(decile)),
            format!("{} found so far", percent(own.captured(count).min(1.0))),
        ],
        bars: [decile.predicted, decile.actual]
            .map(|sum| Bar { value: sum / decile.rows, label: percent(sum / decile.rows) })
            .into(),
    };
    Exhibit::new(
        "Gains and calibration",
        format!(
            "The share who {verb}, for {} rows tested {tested}, from the highest scores down. Where the two bars agree, a probability means what it says.",
            thousands(own.total().rows)
        ),
        Chart::Bars {
            series: vec!["Predicted".into(), "Actual".into()],
            groups: own.deciles.iter().zip(1..).map(group).collect(),
        },
    )
}

fn features(own: &Assessment) -> Exhibit {
    let row = |feature: &Strength| {
        let note = if feature.is_likely_leak { " (likely leak)" } else { "" };
        vec![format!("{}{note}", feature.name), percent(feature.influence), format!("{:.2}", feature.auc_alone)]
    };
    let unused =
        words::short_list(own.unused.iter().map(|(name, reason)| format!("{name} ({reason})")), SHOWN_FEATURES);
    Exhibit::table(
        "What moves the scores",
        format!(
            "Each feature's share of all movement, which shows association and not cause. Columns not used: {unused}."
        ),
        &["Feature", "Influence", "AUC alone"],
        1,
        own.features.iter().take(SHOWN_FEATURES).map(row).collect(),
    )
}
