//! What the windows caught and missed, for the report.

use marketkit_core::findings::Findings;
use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, list, percent, quoted, thousands};
use marketkit_core::{Context, Result, calendar, frame, typed_fields};

use super::link::Linked;
use super::{Windows, is_incomplete, touch_fields};
use crate::UNATTRIBUTED;
use crate::conversions::Conversions;

/// A flaw that touches at least this share of conversions is a warning.
const NOTABLE: f64 = 0.2;

pub(super) fn describe(
    windows: &Windows,
    touches: LazyFrame,
    conversions: &Conversions,
    linked: &Linked,
    context: &Context,
) -> Result<Findings> {
    let (mut findings, currency) = (conversions.findings.clone(), context.currency.as_deref());
    let incomplete = typed_fields(touches, &touch_fields(), context.timezone)?.filter(is_incomplete());
    let incomplete = frame::collect(incomplete.select([col("customer_id")]))?;
    let anonymous = incomplete.column("customer_id")?.null_count();
    findings.drop_rows(anonymous, "no customer id");
    findings.drop_rows(incomplete.height() - anonymous, "no channel or no date");
    if let untagged @ 1.. = incomplete.height() - anonymous {
        findings.headlines.push(format!("Without a channel, and so not a touch: {}.", counted(untagged, "row")));
    }

    let counting = || conversions.all().enumerate().filter(|(_, conversion)| conversion.counts());
    let (all, touched) = (counting().count(), counting().filter(|&(index, _)| linked.touch_counts[index] > 0).count());
    findings.headlines.splice(..0, conversions.describe_refunds(currency));
    if all == 0 {
        findings.warnings.push("There is no conversion up to the as-of day, so there is no credit to share.".into());
        return Ok(findings);
    }
    let share = |count: usize| count as f64 / all as f64;
    let value = Money(conversions.all().map(|conversion| conversion.value).sum());
    let worth = if value.0 == 0 { String::new() } else { format!(" worth {}", value.rounded(currency)) };
    let window =
        if windows.windows.is_empty() { format!("the {} before", windows.lookback) } else { "their windows".into() };
    let rest = if touched < all {
        format!("; the other {} are under {UNATTRIBUTED}", thousands(all - touched))
    } else {
        String::new()
    };
    findings.headlines.insert(
        0,
        format!("Of {}{worth}, {} had a touch in {window}{rest}.", counted(all, "conversion"), percent(share(touched))),
    );
    if share(touched) < NOTABLE {
        findings.warnings.push(
            "Few conversions have a touch. Check that both files use the same customer ids and cover the same time."
                .into(),
        );
    }

    if let Some((first, last)) = linked.span {
        let day = |instant| calendar::day_of(instant, context.timezone);
        if let cut @ 1.. = counting().filter(|&(index, _)| linked.is_cut[index]).count() {
            let sentence = format!(
                "For {} ({}) the window starts before the touches do, on {}. Earlier touches are missing there, which favours channels that come late.",
                counted(cut, "conversion"),
                percent(share(cut)),
                day(first)
            );
            if share(cut) < NOTABLE { &mut findings.headlines } else { &mut findings.warnings }.push(sentence);
        }
        let late = counting().filter(|(_, conversion)| conversion.at > last + calendar::DAY).count();
        if share(late) >= NOTABLE {
            findings.warnings.push(format!(
                "The touches end on {}, but {} of conversions come later and may lack their last touches.",
                day(last),
                percent(share(late))
            ));
        }
    }
    for (window, _) in windows.windows.iter().zip(&linked.windows_used).filter(|(_, is_used)| !**is_used) {
        let names = list([&window.channel, &window.kind].into_iter().flatten().map(|name| quoted(name)));
        findings.warnings.push(format!(
            "The window for {names} covers no touch near a conversion. Check its spelling, and the windows before it."
        ));
    }
    let mut spellings: Vec<(String, &String)> =
        linked.channels.iter().map(|name| (name.to_lowercase(), name)).collect();
    spellings.sort();
    if let Some([(_, a), (_, b)]) = spellings.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        findings.warnings.push(format!(
            "{} and {} count as two channels. Give them one spelling if they are one.",
            quoted(a),
            quoted(b)
        ));
    }
    Ok(findings)
}
