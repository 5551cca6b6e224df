//! Which channel a test changed, and by how much: as it says, or as the data shows.

use marketkit_core::words::{figure, list, quoted};

use super::window::Window;
use super::{ReadOut, Reasoned, Site, during};
use crate::data::Panel;
use crate::interval::mean;

/// A change is clear at this many times those of as long a time in the year before.
const CLEAR: f64 = 4.0;
/// And at this share of the spend.
const MIN_CHANGE: f64 = 0.15;
/// The most that it may differ by from the test's own figure, as a factor.
const MAX_FACTOR: f64 = 1.5;
/// The fewest earlier times that it is compared with.
const MIN_PLACEBOS: usize = 8;
/// How far two totals of one channel may differ, in whole periods and in others.
const SAME_SPEND: (f64, f64) = (0.02, 0.06);

const NAME_IT: &str = "Name it in the geo test's setting `channel`";

/// A channel's spend in a test's geos, less what the other geos and the year before suggest.
#[derive(Clone, Copy)]
struct Change {
    channel: usize,
    /// Over the whole test, also where the data has only part of it.
    amount: f64,
    /// The root mean square of the same at earlier times.
    noise: f64,
}

/// The channel and the change in its spend. `treated` are the geos of all tests at that time.
pub(super) fn change(
    panel: &Panel,
    read_out: &ReadOut,
    site: &Site,
    treated: &[usize],
    window: &Window,
    notes: &mut Vec<String>,
) -> Reasoned<(usize, f64)> {
    let has_controls =
        (0..panel.geos.len()).any(|geo| !treated.contains(&geo) && !site.geos.contains(&geo));
    let shown = |channel: usize| clear_change(panel, channel, &site.geos, treated, window);
    let stated = read_out.spend.filter(|&spend| spend != 0.0);
    let label = |channel: usize| quoted(&panel.label(channel));
    let unknown =
        "its change in spend is not known. Give it in the geo test's setting `spend_change`";
    let channel = match &read_out.channel {
        Some(name) => Some(named(panel, name)?),
        None if has_controls => None,
        None => by_totals(panel, read_out, window).inspect(|&channel| {
            notes.push(format!(
                "It names no channel, and its spend adds up to that of {}.",
                label(channel)
            ));
        }),
    };
    let change = match (channel, stated) {
        (Some(channel), Some(spend)) => return Ok((channel, spend)),
        // Without other geos, a change in spend can be the season's.
        (_, None) if !has_controls => return Err(unknown.into()),
        (Some(channel), None) => shown(channel).ok_or(unknown)?,
        (None, _) => {
            let paid = (0..panel.channels.len()).filter(|&own| panel.channels[own].is_paid);
            match paid.filter_map(shown).collect::<Vec<Change>>().as_slice() {
                [] => {
                    return Err(format!(
                        "the data does not show which channel it changed. {NAME_IT}"
                    ));
                }
                [only] => *only,
                several => {
                    let names = list(several.iter().map(|own| label(own.channel)));
                    return Err(format!(
                        "the spend of {names} changed during it. If it was of one of them: {NAME_IT}"
                    ));
                }
            }
        }
    };
    let Change {
        channel,
        amount,
        noise,
    } = change;
    if stated.is_some_and(|spend| !(1.0 / MAX_FACTOR..=MAX_FACTOR).contains(&(spend / amount))) {
        return Err(format!(
            "it changed spend by {}, and no channel's changed by about that: {} did by {}. {NAME_IT}",
            figure(stated.unwrap_or_default()),
            label(channel),
            figure(amount)
        ));
    }
    if read_out.channel.is_none() {
        notes.push(format!(
            "It names no channel, and only the spend of {} changed there and then.",
            label(channel)
        ));
    }
    // A test's own figure may be that of all channels together.
    let spend = stated.filter(|spend| !has_controls || (spend - amount).abs() <= 2.0 * noise);
    if spend.is_none() {
        notes.push("The change in spend is the one that the model's data shows.".into());
    }
    Ok((channel, spend.unwrap_or(amount)))
}

/// Against the weeks just before: a channel whose spend changed by about `spend`, if that of
/// `channel` hardly did. The season can do that too, so it is only a doubt.
pub(super) fn rival(
    panel: &Panel,
    channel: usize,
    spend: f64,
    geos: &[usize],
    window: &Window,
) -> Option<usize> {
    let parts = window.changed();
    let length = parts.iter().filter(|&&part| part > 0.0).count();
    let first = parts.iter().position(|&part| part > 0.0)?;
    let earlier = parts.get(length..).filter(|_| first >= length)?;
    let share = |channel: usize| {
        let own = Vec::from_iter(
            geos.iter()
                .map(|&geo| panel.channels[channel].spend[geo].clone()),
        );
        (during(&own, parts) - during(&own, earlier)) / (spend * window.covered)
    };
    let mut paid = (0..panel.channels.len()).filter(|&own| panel.channels[own].is_paid);
    paid.find(|&own| (0.5..=2.0).contains(&share(own)))
        .filter(|_| share(channel) < 0.25)
}

/// The only paid channel that spent as much as the test's data has, both before it and during it.
fn by_totals(panel: &Panel, read_out: &ReadOut, window: &Window) -> Option<usize> {
    let last = read_out.start.pred_opt()?;
    let earlier = ReadOut {
        start: last.checked_sub_signed(read_out.end - read_out.start)?,
        end: last,
        measured_to: last,
        ..read_out.clone()
    };
    let windows = [&Window::new(panel, &earlier).ok()?, window];
    let totals = [read_out.all_spend[0]?, read_out.all_spend[1]?];
    let share = if windows[0].is_whole() {
        SAME_SPEND.0
    } else {
        SAME_SPEND.1
    };
    let is_same = |channel: &usize| {
        let own = &panel.channels[*channel];
        let mut both = windows.iter().zip(totals);
        own.is_paid
            && both.all(|(window, total)| {
                let spent = during(&own.spend, window.changed()) / window.covered;
                (spent - total).abs() < share * totals[0].max(totals[1])
            })
    };
    let mut same = (0..panel.channels.len()).filter(is_same);
    same.next().filter(|_| same.next().is_none())
}

/// A paid channel, by its name in any spacing and with or without a last word `spend`.
fn named(panel: &Panel, name: &str) -> Reasoned<usize> {
    let key = |name: &str| {
        let plain = marketkit_core::words::plain(name);
        plain
            .strip_suffix("spend")
            .map_or(plain.clone(), str::to_owned)
    };
    let paid = (0..panel.channels.len()).filter(|&own| panel.channels[own].is_paid);
    let exact = paid.clone().find(|&own| panel.channels[own].name == name);
    let found = exact.or(paid
        .clone()
        .find(|&own| key(&panel.channels[own].name) == key(name)));
    found.ok_or_else(|| {
        format!(
            "the model has no paid channel {}, only {}. Correct the geo test's setting `channel`",
            quoted(name),
            list(paid.map(|own| quoted(&panel.channels[own].name)))
        )
    })
}

fn clear_change(
    panel: &Panel,
    channel: usize,
    geos: &[usize],
    treated: &[usize],
    window: &Window,
) -> Option<Change> {
    let spend = &panel.channels[channel].spend;
    let of = |is_counted: &dyn Fn(usize) -> bool| -> Vec<f64> {
        let counted = || (0..panel.geos.len()).filter(|&geo| is_counted(geo));
        (0..panel.periods)
            .map(|period| counted().map(|geo| spend[geo][period]).sum())
            .collect()
    };
    let own = of(&|geo| geos.contains(&geo));
    let controls = of(&|geo| !geos.contains(&geo) && !treated.contains(&geo));
    let parts = window.changed();
    let first = parts.iter().position(|&part| part > 0.0)?;
    let length = parts.iter().filter(|&&part| part > 0.0).count();
    let before = first.saturating_sub(panel.period.count(365.0))..first;
    if before.len() + 1 < length + MIN_PLACEBOS {
        return None;
    }
    let [usual, of_controls] =
        [&own, &controls].map(|all| mean(all[before.clone()].iter().copied()));
    let compared = |start: usize| {
        let [own, controls]: [f64; 2] =
            [&own, &controls].map(|all| all[start..start + length].iter().sum());
        let expected = if of_controls > 0.0 {
            controls * usual / of_controls
        } else {
            usual * length as f64
        };
        (own - expected, own.max(expected))
    };
    let placebos = (before.start..=first - length).map(|start| compared(start).0.powi(2));
    let ((change, size), noise) = (compared(first), mean(placebos).sqrt());
    let changed = parts.iter().sum::<f64>() / length as f64;
    (change.abs() > (CLEAR * noise).max(MIN_CHANGE * changed * size)).then_some(Change {
        channel,
        amount: change / window.covered,
        noise: noise / window.covered,
    })
}
