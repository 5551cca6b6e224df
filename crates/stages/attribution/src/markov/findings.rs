//! Removal effects, for the report.

use marketkit_core::findings::{Chart, Exhibit, Findings, RangeRow};
use marketkit_core::words::percent;

use super::{Markov, MarkovModel};
use crate::advice::{SHOWN_CHANNELS, showing};

/// A smaller gap does not show in a report.
const NOTABLE_GAP: f64 = 1e-6;

pub(super) fn describe(markov: &Markov, model: &MarkovModel, gap: f64) -> Findings {
    let mut findings = Findings::default();
    if model.channels.is_empty() {
        return findings;
    }
    if model.intervals.is_empty() && markov.resamples.is_none() {
        findings.warnings.push("The Markov chain is too large to resample quickly, so its removal effects have no intervals. Set `resamples` to wait for them.".into());
    }
    if gap > NOTABLE_GAP {
        findings.warnings.push(format!(
                "Under markov, the tables by touch, campaign and week differ from the totals by channel on {} of the credit, because no split among touches adds up to those totals. Use the totals.",
                percent(gap)
            ));
    }
    let mut order: Vec<usize> = (0..model.channels.len()).collect();
    order.sort_by(|&a, &b| model.effects[b].total_cmp(&model.effects[a]));
    let row = |&channel: &usize| {
        let (effect, interval) = (model.effects[channel], model.intervals.get(channel));
        let (low, high) = interval.copied().unwrap_or((effect, effect));
        let range = interval.map_or(String::new(), |_| format!(" ({} to {})", percent(low), percent(high)));
        RangeRow {
            name: model.channels[channel].clone(),
            details: Vec::new(),
            low,
            high,
            marks: vec![effect],
            label: percent(effect) + &range,
        }
    };
    let caption = format!(
        "The share of conversions that a Markov chain of order {} loses when journeys that reach a channel end there, with 90% intervals. Real people would often find another way.{}",
        markov.order,
        showing(order.len())
    );
    findings.exhibits.push(Exhibit::new(
        "Removal effects",
        caption,
        Chart::Ranges { rows: order.iter().take(SHOWN_CHANNELS).map(row).collect() },
    ));
    findings
}
