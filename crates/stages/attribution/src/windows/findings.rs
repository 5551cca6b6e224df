//! What the windows caught and missed, for the report.

use marketkit_core::findings::Findings;
use marketkit_core::money::Money;
use marketkit_core::polars::prelude::*;
use marketkit_core::words::{counted, list, percent, quoted, thousands};
use marketkit_core::{Context, Result, calendar, frame, typed_fields};

use super::link::Linked;
use super::{Windows, is_incomplete, touch_fields};
use crate::conversions::Conversions;
use crate::{UNATTRIBUTED, two_spellings};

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
    let total = frame::count(touches.clone())?;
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
        findings.warnings.push("There is no conversion up to the as-of day, so there is no credit to share. For a log of events, check the names in sql/conversions.sql.".into());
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

    if share(linked.tied) >= NOTABLE / 2.0 {
        findings.warnings.push(format!("In {} of conversions, several channels have the first or the last touch at the same time, and the alphabet decides their order. Export the touches with times, or go by the models that ignore order: linear, time_decay and shapley.", percent(share(linked.tied).min(1.0))));
    }
    if linked.missing_same_day > 0 {
        findings.warnings.push(format!("The conversions have no times, so touches later on the same day do not count for {}. Set `same_day_touches` to true if they should.", counted(linked.missing_same_day, "conversion")));
    }
    if anonymous as f64 >= NOTABLE / 2.0 * total as f64 && anonymous > 0 {
        findings.warnings.push(format!("{} of the touches have no customer id and earn no credit, which favours channels that come after signing in.", percent(anonymous as f64 / total as f64)));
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
    // Windows of one length are often several spellings of one thing, of which the data has one.
    let usage = || windows.windows.iter().zip(&linked.windows_used);
    for window in windows.windows.iter().filter(|window| {
        !usage().any(|(other, is_used)| {
            *is_used
                && (other.lookback, other.kind.is_some()) == (window.lookback, window.kind.is_some())
                && other.channel == window.channel
        })
    }) {
        let names = list([&window.channel, &window.kind].into_iter().flatten().map(|name| quoted(name)));
        findings.warnings.push(format!(
            "The window for {names} covers no touch near a conversion. Check its spelling, and the windows before it."
        ));
    }
    findings.warnings.extend(two_spellings(&linked.channels));
    Ok(findings)
}
