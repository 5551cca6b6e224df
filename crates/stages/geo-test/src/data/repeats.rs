//! Rows that look like a second copy of a geo's period.

use std::collections::BTreeSet;

use marketkit_core::prelude::*;
use marketkit_numeric::statistics::mean;

use super::cadence::Period;
use super::grid::Geo;

/// Parts of a period add up to its usual KPI, and copies to twice that or more.
const COPIED: f64 = 1.5;
/// The share of the history that may look copied. So little only adds to the noise.
const TOLERATED: f64 = 0.01;
/// Orders can all have one price, but not more prices than this, each for a period.
const PRICES: usize = 7;

/// Stops where most periods have their KPI on each of several rows, as after a join with channels.
fn check_joined(geo: &Geo, periods: &[Period]) -> Result<()> {
    let sums = periods.iter().zip(&geo.sums);
    let even = Vec::from_iter(sums.filter(|(_, sum)| sum.is_even));
    let each = even
        .iter()
        .filter_map(|(_, sum)| Some(Money::from_f64(sum.kpi? / sum.rows as f64)));
    if 2 * even.len() <= periods.len() || BTreeSet::from_iter(each).len() <= PRICES {
        return Ok(());
    }
    let (period, _) = even[0];
    Err(Error::failed(format!(
        "most {}s have the same KPI on each of several rows, such as {} on {}",
        period.noun(),
        label(geo),
        calendar::format_day(period.first)
    ))
    .fix("keep the KPI on one of those rows, or set `add_repeats` to true if they all count"))
}

fn label(geo: &Geo) -> String {
    match geo.name.as_str() {
        "" => "those".into(),
        name => words::quoted(name),
    }
}

/// Stops where copies would change the result, and warns of fewer. The first `before` of `periods`
/// are the history.
pub(super) fn check(
    geos: &[&Geo],
    periods: &[Period],
    before: usize,
    findings: &mut Findings,
) -> Result<()> {
    let (mut singles, mut repeats) = (0, Vec::new());
    for geo in geos {
        let sums = &geo.sums[..periods.len()];
        let single = || sums.iter().filter(|sum| sum.rows == 1);
        let usual = mean(single().filter_map(|sum| sum.kpi));
        singles += single().count();
        let repeated = || (0..sums.len()).filter(|&period| sums[period].rows > 1);
        if usual > 0.0 && mean(repeated().filter_map(|period| sums[period].kpi)) > COPIED * usual {
            repeats.extend(repeated().map(|period| (period, geo)));
        }
    }
    // Orders that come by chance are alone in their period at most 37% of the time.
    let count = geos.len() * periods.len();
    let Some(&(period, geo)) = repeats
        .iter()
        .max_by_key(|own| own.0)
        .filter(|_| 2 * singles > count)
    else {
        return geos.iter().try_for_each(|geo| check_joined(geo, periods));
    };
    let found = format!(
        "the data has one row a {} for each geo, but several in {}, such as {}",
        periods[period].noun(),
        words::counted(repeats.len(), "case"),
        format_args!(
            "{} on {}",
            label(geo),
            calendar::format_day(periods[period].first)
        )
    );
    if period >= before || repeats.len() as f64 > TOLERATED * count as f64 {
        return Err(Error::failed(found).fix(
            "remove the rows that are there twice, or set `add_repeats` to true if they all count",
        ));
    }
    findings.warnings.push(format!(
        "Check that no row is there twice: {found}. They are added up."
    ));
    Ok(())
}
