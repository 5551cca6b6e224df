//! Removal effects, for the report.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::{Markov, MarkovModel};
use crate::advice::{SHOWN_CHANNELS, showing};

/// A smaller gap does not show in a report.
const NOTABLE_GAP: f64 = 1e-6;

pub(super) fn describe(markov: &Markov, model: &MarkovModel, gap: f64) -> Result<Findings> {
    let mut findings = Findings::default();
    if model.channels.is_empty() {
        return Ok(findings);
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
    let shown = || order.iter().copied().take(SHOWN_CHANNELS);
    let rows = DataFrame::new_infer_height(vec![
        frame::text_column("channel", shown().map(|channel| &model.channels[channel])),
        frame::float_column("effect", shown().map(|channel| model.effects[channel])),
        frame::float_column(
            "lower",
            shown().map(|channel| Some(model.intervals.get(channel)?.0)),
        ),
        frame::float_column(
            "upper",
            shown().map(|channel| Some(model.intervals.get(channel)?.1)),
        ),
    ])?;
    let caption = format!(
        "The share of conversions that a Markov chain of order {} loses when journeys that reach a channel end there, with 90% intervals. Real people would often find another way.{}",
        markov.order,
        showing(order.len())
    );
    let chart = Chart::new(Kind::Scatter, "Removal effects", caption)
        .plot("channel", ["effect"])
        .interval("lower", "upper")
        .column("effect", "Conversions lost", Format::Percent)
        .column("lower", "From", Format::Percent)
        .column("upper", "To", Format::Percent);
    findings.exhibits.push(chart.about_method().draw(rows)?);
    Ok(findings)
}
