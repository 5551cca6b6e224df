//! What the windows caught and missed, for the report.

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, list, percent, quoted, thousands};

use super::Windows;
use super::link::{Linked, Tally};
use super::survey::{Survey, TouchCounts};
use crate::conversions::Settled;
use crate::counts::Counts;
use crate::{UNATTRIBUTED, case_warning};

/// A flaw that touches at least this share of conversions is a warning.
const NOTABLE: f64 = 0.2;

fn of_refunds(counts: &Counts<Settled>, currency: Option<&str>) -> Option<String> {
    let (refunded, in_full) = (counts.amount(Settled::Refunded), counts.of(Settled::Undone));
    let of_sales = (refunded.0 > 0 || in_full > 0).then(|| {
        format!(
            "Refunds took back {}, including {} refunded in full.",
            refunded.rounded(currency),
            counted(in_full, "conversion")
        )
    });
    let of_unmatched = (counts.of(Settled::Unmatched) > 0).then(|| {
        format!(
            "Refunds of {} have no sale in the data, and lower the unattributed value.",
            counts.amount(Settled::UnmatchedAmount).rounded(currency)
        )
    });
    [of_sales, of_unmatched]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a} {b}"))
}

fn of_conversions(counts: &Counts<Settled>, currency: Option<&str>) -> Findings {
    let mut findings = Findings::default();
    for (what, reason) in [
        (Settled::Undated, "a conversion without a date"),
        (Settled::Unsold, "cancelled, failed or lost"),
        (Settled::Resent, "a conversion sent again"),
        (
            Settled::Unknown,
            "a refund with no amount and no known sale",
        ),
    ] {
        findings.drop_rows(counts.of(what), reason);
    }
    let some = |what, noun| {
        Some(counts.of(what))
            .filter(|own| *own > 0)
            .map(|own| counted(own, noun))
    };
    let headlines = [
        of_refunds(counts, currency),
        some(Settled::Unsold, "row").map(|rows| format!("Left out as cancelled, failed or lost: {rows}.")),
        some(Settled::Resent, "row").map(|rows| format!("Left out as duplicates, sent again within a day with the same id and value: {rows}.")),
    ];
    let unvalued = some(Settled::Unvalued, "conversion").filter(|_| counts.of(Settled::Valued) > 0);
    let warnings = [
        unvalued.map(|sales| format!("The value is empty, and counts as 0, on {sales}.")),
        some(Settled::Repeated, "row").map(|rows| format!("Conversions repeat another's id, time and value on {rows}. Each counts as one conversion, with the values added as lines of an order; remove the repeats if they were sent twice.")),
        some(Settled::Guessed, "refund").map(|refunds| format!("No sale id matches {refunds}. Each was subtracted from its customer's latest earlier sale of the same amount, or else of a larger one.")),
        some(Settled::Unknown, "refund").map(|refunds| format!("Left out for having no amount and no matching sale: {refunds}.")),
    ];
    findings.headlines.extend(headlines.into_iter().flatten());
    findings.warnings.extend(warnings.into_iter().flatten());
    findings
}

pub(super) fn describe(
    windows: &Windows,
    survey: &Survey,
    linked: &Tally,
    context: &Context,
) -> Findings {
    let currency = context.currency.as_deref();
    let mut findings = of_conversions(&survey.conversions, currency);
    let TouchCounts {
        all: total,
        anonymous,
        untagged,
        span,
    } = survey.touches;
    findings.drop_rows(anonymous as usize, "no customer id");
    findings.drop_rows(untagged as usize, "no channel or no date");
    if untagged > 0 {
        findings.headlines.push(format!(
            "Not counted as touches, for having no channel or no date: {}.",
            counted(untagged, "row")
        ));
    }

    let (all, touched) = (linked.of(Linked::Conversions), linked.of(Linked::Touched));
    let value = linked.amount(Linked::Value);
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

    if share(linked.of(Linked::Tied)) >= NOTABLE / 2.0 {
        findings.warnings.push(format!("In {} of conversions, several channels have the first or the last touch at the same time, so they are put in alphabetical order. Export the touches with times, or go by the models that ignore order: linear, time_decay and shapley.", percent(share(linked.of(Linked::Tied)).min(1.0))));
    }
    if linked.of(Linked::MissingSameDay) > 0 {
        findings.warnings.push(format!("The conversions have no times, so touches later on the same day do not count for {}. Set `same_day_touches` to true if they should.", counted(linked.of(Linked::MissingSameDay), "conversion")));
    }
    if anonymous as f64 >= NOTABLE / 2.0 * total as f64 && anonymous > 0 {
        findings.warnings.push(format!("{} of the touches have no customer id and earn no credit, which favours channels that come after signing in.", percent(anonymous as f64 / total as f64)));
    }

    if let Some((first, last)) = span {
        let day = |instant| calendar::day_of(instant, context.timezone);
        if let cut @ 1.. = linked.of(Linked::Cut) {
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
        if share(linked.of(Linked::Late)) >= NOTABLE {
            findings.warnings.push(format!(
                "The touches end on {}, but {} of conversions come later and may lack their last touches.",
                day(last),
                percent(share(linked.of(Linked::Late)))
            ));
        }
    }
    // Windows of one length are often several spellings of one thing, of which the data has one.
    let usage = || {
        let all = windows.windows.iter().enumerate();
        all.filter_map(|(index, own)| (linked.of(Linked::Window(index)) > 0).then_some(own))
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
    let channels = linked.keys().filter_map(|what| match what {
        Linked::Channel(name) => Some(name.clone()),
        _ => None,
    });
    (findings.warnings).extend(case_warning(&Vec::from_iter(channels)));
    findings
}
