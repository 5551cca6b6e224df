//! The read-outs of geo tests as lift tests of the model. One that cannot be used gets a reason.

mod evidence;
mod findings;
mod read_out;
mod window;

use std::collections::BTreeMap;

use marketkit_core::words::{figure, percent, quoted, short_list};

use super::knowledge::LiftTest;
use super::model::{Arms, Test};
use super::screening::{self, Finding};
use crate::data::Panel;
pub(super) use findings::{describe, table};
pub(super) use read_out::{ReadOut, fields};
use window::Window;

/// How far a test's KPI may be from the model's, in whole periods and in others.
const SAME_KPI: (f64, f64) = (0.1, 0.2);
/// The least share of a national KPI that a test's geos can have.
const MIN_SHARE: f64 = 0.005;
/// For their share of a national KPI, the most times the channel's usual spend that a test's geos
/// can have been without, and the most times all channels' that they can have had.
const MAX_CHANGE: (f64, f64) = (2.5, 3.0);
/// No test can see a change of less than this share of a channel's spend.
const LEAST_CHANGE: f64 = 0.02;

/// What became of one read-out.
pub(super) struct Calibration<'a> {
    pub read_out: &'a ReadOut,
    /// Or why it is left out.
    pub used: Reasoned<Used>,
}

type Reasoned<T> = std::result::Result<T, String>;

pub(super) struct Used {
    pub channel: usize,
    /// The change in spend.
    pub spend: f64,
    /// The change in the KPI or its value, for each unit of that.
    pub roas: f64,
    pub test: Test,
    /// What was assumed, in sentences.
    pub notes: Vec<String>,
    /// A channel whose spend moved as the test says, where this one's hardly did.
    pub rival: Option<usize>,
}

/// Where a test ran, in the model's terms.
struct Site {
    geos: Vec<usize>,
    /// The part of those that it ran in, which is 1 unless the model is national.
    share: f64,
}

/// `typed` are the job's own lift tests.
pub(super) fn calibrate<'a>(
    panel: &Panel,
    read_outs: &'a [ReadOut],
    typed: &[LiftTest],
) -> Vec<Calibration<'a>> {
    let mut all: Vec<Calibration> = Vec::new();
    for read_out in read_outs {
        let used = place(panel, read_out, read_outs).and_then(|used| {
            let is_typed = |test: &LiftTest| {
                panel.channel(&test.channel).ok() == Some(used.channel)
                    && read_out.overlaps(test.start, test.end, &test.geos)
            };
            let is_counted = |other: &Calibration| {
                let own = other.read_out;
                (other.used.as_ref()).is_ok_and(|other| other.channel == used.channel)
                    && read_out.overlaps(own.start, own.end, &own.geos)
            };
            match () {
                () if typed.iter().any(is_typed) => {
                    Err("`lift_tests` in the job has it already".into())
                }
                () if all.iter().any(is_counted) => {
                    Err("another read-out of the same geos and dates is used".into())
                }
                () => Ok(used),
            }
        });
        all.push(Calibration { read_out, used });
    }
    all
}

/// `all` are the project's read-outs, whose geos are no controls.
fn place(panel: &Panel, read_out: &ReadOut, all: &[ReadOut]) -> Reasoned<Used> {
    if !read_out.is_controlled {
        return Err(
            "it compares before with after, which cannot tell an effect from demand".into(),
        );
    }
    let error = read_out.standard_error.filter(|&error| error > 0.0);
    let (lift, error) = (read_out.lift.zip(error)).ok_or("it has no lift with a standard error")?;
    let window = Window::new(panel, read_out)?;
    let mut notes = Vec::from_iter(window.note(panel));
    let site = site(panel, read_out, lift, &window, &mut notes)?;
    let others = all.iter().filter(|other| other.start <= read_out.end);
    let others = others.filter(|other| read_out.start <= other.end);
    let treated: Vec<usize> = others
        .flat_map(|own| own.geos.iter())
        .filter_map(|name| panel.geo(name))
        .collect();
    let (channel, spend) = evidence::change(panel, read_out, &site, &treated, &window, &mut notes)?;
    if let Some(Finding::Absent(reason)) = &screening::screen(panel)[channel] {
        return Err(format!(
            "the model has no effect of {}: {reason}",
            quoted(&panel.label(channel))
        ));
    }
    if spend.signum() * lift < -3.0 * error {
        return Err("it says that more spend brings clearly less. Check its dates, and that spend which was withheld is negative".into());
    }
    let (arms, modelled) = arms(panel, channel, spend, &site, &window)?;
    let cells = site
        .geos
        .iter()
        .flat_map(|&geo| window.measured().map(move |period| (geo, period)));
    let worth = crate::interval::mean(cells.map(|(geo, period)| panel.worth(geo, period)));
    let test = Test {
        arms,
        periods: window.measured(),
        weights: window.weights(),
        lift: lift * modelled / spend,
        error: error * modelled / spend,
    };
    Ok(Used {
        channel,
        spend,
        roas: lift * worth / spend,
        test,
        notes,
        rival: evidence::rival(panel, channel, spend, &site.geos, &window),
    })
}

/// Also holds the test's KPI against the model's.
fn site(
    panel: &Panel,
    read_out: &ReadOut,
    lift: f64,
    window: &Window,
    notes: &mut Vec<String>,
) -> Reasoned<Site> {
    let found: BTreeMap<&String, Option<usize>> = read_out
        .geos
        .iter()
        .map(|name| (name, panel.geo(name)))
        .collect();
    let unknown = || {
        found
            .iter()
            .filter(|own| own.1.is_none())
            .map(|own| quoted(own.0))
    };
    let is_part = panel.geos.len() == 1 && unknown().next().is_some();
    if !is_part && unknown().next().is_some() {
        return Err(format!("the model has no geo {}", short_list(unknown(), 3)));
    }
    let mut geos: Vec<usize> = found.values().flatten().copied().collect();
    geos.sort_unstable();
    geos.dedup();
    if geos.is_empty() {
        geos.extend(0..panel.geos.len());
    }
    let name = quoted(&panel.kpi_name);
    let own = window.kpi(panel, &geos).filter(|&kpi| kpi > 0.0);
    let own = own.ok_or(format!("the model's {name} is not known during it"))?;
    let kpi = read_out
        .kpi
        .ok_or("it does not say how large its KPI was")?;
    let another = format!(
        "its KPI is not the model's: it has {} where the model's {name} is {}",
        figure(kpi),
        figure(own)
    );
    if !is_part {
        let tolerance = if window.is_whole() {
            SAME_KPI.0
        } else {
            SAME_KPI.1
        };
        return if (kpi / own - 1.0).abs() <= tolerance {
            Ok(Site { geos, share: 1.0 })
        } else {
            Err(another)
        };
    }
    let share = (kpi - lift) / (own - lift);
    if !(MIN_SHARE..1.0).contains(&share) {
        return Err(another + " in all geos");
    }
    notes.push(format!(
        "The model is national. The test's KPI is taken to be its {name}, of which its geos then have {}, with as much of the usual spend.",
        percent(share)
    ));
    Ok(Site { geos, share })
}

/// The exposure with the test and without, and the difference in spend between the two. In a
/// national model that is as if the test had run everywhere: going dark in a fifth of the country
/// measures all of the curve, and a national cut of a fifth only its flat end.
fn arms(
    panel: &Panel,
    channel: usize,
    spend: f64,
    site: &Site,
    window: &Window,
) -> Reasoned<(Vec<Arms>, f64)> {
    let own = &panel.channels[channel];
    let scales = panel.scales().map_err(|error| error.cause)?;
    let of_geos = |grid: &Vec<Vec<f64>>| -> Vec<Vec<f64>> {
        site.geos
            .iter()
            .map(|&geo| grid[geo][..panel.periods].to_vec())
            .collect()
    };
    // `amount` over the geos and periods, by `sizes` and the days of each period that are `changed`.
    let spread = |amount: f64, sizes: &[Vec<f64>], changed: &[f64]| -> Vec<Vec<f64>> {
        let weighted = |sizes: &Vec<f64>| -> Vec<f64> {
            sizes
                .iter()
                .zip(changed)
                .map(|(size, part)| size * part)
                .collect()
        };
        let weights: Vec<Vec<f64>> = sizes.iter().map(weighted).collect();
        let factor = amount / sum(&weights).max(f64::MIN_POSITIVE);
        let scaled = |own: &Vec<f64>| {
            own.iter()
                .map(|weight| if *weight > 0.0 { weight * factor } else { 0.0 })
                .collect()
        };
        weights.iter().map(scaled).collect()
    };
    let even: Vec<Vec<f64>> = site
        .geos
        .iter()
        .map(|&geo| vec![scales[geo]; panel.periods])
        .collect();
    let data = of_geos(&own.spend);
    let (within, real) = (spend * window.covered, window.changed());
    let spent = during(
        &data,
        &real.iter().map(|part| part.ceil()).collect::<Vec<f64>>(),
    );
    if within > spent * 1.05 {
        return Err(format!(
            "it added {} to {}, and the data has only {} there and then",
            figure(within),
            quoted(&panel.label(channel)),
            figure(spent)
        ));
    }
    let made = spread(within, if spend > 0.0 { &data } else { &even }, real);
    let without = added(&data, &made, -1.0);
    let moved = window.moved();
    let usual = during(&without, &moved);
    // Where a channel went dark, only its other periods show its size.
    let typical = site.share * sum(&data) * moved.iter().sum::<f64>() / panel.periods as f64;
    if spend.abs() < LEAST_CHANGE * typical {
        return Err(format!(
            "its change in spend of {} is too small to be measured, beside a usual {} on {}. Check its unit",
            figure(spend),
            figure(typical),
            quoted(&panel.label(channel))
        ));
    }
    // A launch has no usual spend to be a share of, and the national curve is fitted to it as it is.
    let share = if usual > 0.05 * spend {
        site.share
    } else {
        1.0
    };
    let all: f64 = panel
        .channels
        .iter()
        .map(|own| during(&of_geos(&own.spend), &moved))
        .sum();
    let is_plausible = (-MAX_CHANGE.0 * usual..=MAX_CHANGE.1 * all).contains(&(spend / site.share));
    if site.share < 1.0 && !is_plausible {
        return Err(format!(
            "its KPI seems not to be the model's: its geos would have {} of {}, too little for a change in spend of {}",
            percent(site.share),
            quoted(&panel.kpi_name),
            figure(spend)
        ));
    }
    let with = if share == 1.0 && !window.is_moved() {
        data.clone()
    } else {
        let change = spread(
            spend / share,
            if spend > 0.0 { &even } else { &without },
            &moved,
        );
        added(&without, &change, 1.0)
    };
    let modelled = sum(&with) - sum(&without);
    if modelled / spend < 0.1 {
        return Err(format!(
            "the data has too little spend of {} in its geos",
            quoted(&panel.label(channel))
        ));
    }
    let price = sum(&own
        .exposure
        .iter()
        .map(|own| own[..panel.periods].to_vec())
        .collect::<Vec<_>>())
        / own.spend_in(0..panel.periods);
    let arms = site.geos.iter().enumerate().map(|(index, &geo)| {
        let exposure = |spend: &[f64]| {
            let cells = spend.iter().zip(&own.spend[geo]).zip(&own.exposure[geo]);
            let bought = cells.map(|((&spend, &real), &exposure)| {
                if spend < real {
                    exposure * spend / real
                } else {
                    exposure + (spend - real) * price
                }
            });
            bought.collect()
        };
        Arms {
            geo,
            exposures: [exposure(&with[index]), exposure(&without[index])],
        }
    });
    Ok((arms.collect(), modelled))
}

fn sum(grid: &[Vec<f64>]) -> f64 {
    grid.iter().flatten().sum()
}

/// The sum of `grid`, with each period counted by its part.
fn during(grid: &[Vec<f64>], parts: &[f64]) -> f64 {
    grid.iter()
        .map(|own| marketkit_numeric::statistics::dot(own, parts))
        .sum()
}

/// No spend falls below 0.
fn added(grid: &[Vec<f64>], change: &[Vec<f64>], sign: f64) -> Vec<Vec<f64>> {
    let of_geo = |(own, change): (&Vec<f64>, &Vec<f64>)| {
        own.iter()
            .zip(change)
            .map(|(own, change)| (own + sign * change).max(0.0))
            .collect()
    };
    grid.iter().zip(change).map(of_geo).collect()
}
