//! What the windows caught and missed, for the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, quoted, thousands};

use super::Windows;
use super::link::Tally;
use super::survey::{Survey, TouchCounts};
use crate::conversions::Conversions;
use crate::{UNATTRIBUTED, case_warning};

/// A flaw that touches at least this share of conversions is a warning.
const NOTABLE: f64 = 0.2;

pub(super) fn of_conversions(conversions: &Conversions, currency: Option<&str>) -> Findings {
    let mut findings = conversions.findings.clone();
    findings
        .headlines
        .splice(..0, conversions.describe_refunds(currency));
    findings
}

pub(super) fn describe(
    windows: &Windows,
    survey: Survey,
    linked: Tally,
    context: &Context,
) -> Findings {
    let Survey {
        of_conversions: mut findings,
        touches,
        ..
    } = survey;
    let TouchCounts {
        all: total,
        anonymous,
        untagged,
        span,
    } = touches;
    findings.drop_rows(anonymous as usize, "no customer id");
    findings.drop_rows(untagged as usize, "no channel or no date");
    if untagged > 0 {
        findings.headlines.push(format!(
            "Not counted as touches, for having no channel or no date: {}.",
            counted(untagged, "row")
        ));
    }

    let Tally {
        conversions: all,
        touched,
        value,
        ..
    } = linked;
    let currency = context.currency.as_deref();
    if all == 0 {
        findings.warnings.push("There is no conversion up to the as-of day, so there is no credit to share. For a log of events, check the names in sql/conversions.sql.".into());
        return findings;
    }
    let share = |count: usize| count as f64 / all as f64;
    let worth = if value.0 == 0 {
        String::new()
    } else {
        format!(" worth {}", value.rounded(currency))
    };
    let window = if windows.windows.is_empty() {
        format!("the {} before", windows.lookback)
    } else {
        "their windows".into()
    };
    let rest = if touched < all {
        format!(
            "; the other {} are under {UNATTRIBUTED}",
            thousands(all - touched)
        )
    } else {
        String::new()
    };
    findings.headlines.insert(
        0,
        format!(
            "Of {}{worth}, {} had a touch in {window}{rest}.",
            counted(all, "conversion"),
            percent(share(touched))
        ),
    );
    if share(touched) < NOTABLE {
        findings.warnings.push(
            "Few conversions have a touch. Check that both files use the same customer ids and cover the same time."
                .into(),
        );
    }

    if share(linked.tied) >= NOTABLE / 2.0 {
        findings.warnings.push(format!("In {} of conversions, several channels have the first or the last touch at the same time, so they are put in alphabetical order. Export the touches with times, or go by the models that ignore order: linear, time_decay and shapley.", percent(share(linked.tied).min(1.0))));
    }
    if linked.missing_same_day > 0 {
        findings.warnings.push(format!("The conversions have no times, so touches later on the same day do not count for {}. Set `same_day_touches` to true if they should.", counted(linked.missing_same_day, "conversion")));
    }
    if anonymous as f64 >= NOTABLE / 2.0 * total as f64 && anonymous > 0 {
        findings.warnings.push(format!("{} of the touches have no customer id and earn no credit, which favours channels that come after signing in.", percent(anonymous as f64 / total as f64)));
    }

    if let Some((first, last)) = span {
        let day = |instant| calendar::day_of(instant, context.timezone);
        if let cut @ 1.. = linked.cut {
            let sentence = format!(
                "For {} ({}) the window starts before the touches do, on {}. Earlier touches are missing there, which favours channels that come late.",
                counted(cut, "conversion"),
                percent(share(cut)),
                day(first)
            );
            if share(cut) < NOTABLE {
                &mut findings.headlines
            } else {
                &mut findings.warnings
            }
            .push(sentence);
        }
        if share(linked.late) >= NOTABLE {
            findings.warnings.push(format!(
                "The touches end on {}, but {} of conversions come later and may lack their last touches.",
                day(last),
                percent(share(linked.late))
            ));
        }
    }
    // Windows of one length are often several spellings of one thing, of which the data has one.
    let usage = || {
        linked
            .windows_used
            .iter()
            .map(|&index| &windows.windows[index])
    };
    for window in windows.windows.iter().filter(|window| {
        !usage().any(|other| {
            (other.lookback, other.kind.is_some()) == (window.lookback, window.kind.is_some())
                && other.channel == window.channel
        })
    }) {
        let names = list(
            [&window.channel, &window.kind]
                .into_iter()
                .flatten()
                .map(|name| quoted(name)),
        );
        findings.warnings.push(format!(
            "The window for {names} covers no touch near a conversion. Check its spelling, and the windows before it."
        ));
    }
    findings
        .warnings
        .extend(case_warning(&Vec::from_iter(linked.channels)));
    findings
}
