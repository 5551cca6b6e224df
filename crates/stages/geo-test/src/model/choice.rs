//! Which method to believe, by rehearsing the test on the periods before it.

use marketkit_core::Result;
use marketkit_core::threads::side_by_side;
use marketkit_numeric::statistics::mean;

use super::methods::Method;
use super::placebo::{Placebos, Reading};
use super::window::{Series, Split, Window};

const REHEARSALS: usize = 3;
const PLACEBOS_EACH: usize = 20;
/// The share of a method's score that is its miss in the rehearsal. One miss is mostly luck, so the
/// rest is the miss to be expected from its gaps.
const OWN_MISS: f64 = 0.5;
/// How much the placebos count in ranking the methods. They are many, so they have far less luck in
/// them than the treated geos' own few rehearsals.
const PLACEBOS_SHARE: f64 = 0.8;

/// For each of `splits` and each of [`Method::all`], the error to expect in the effect of a test of
/// `after` periods. It reads only the first `before` periods.
pub(crate) fn expected_errors(
    series: &Series,
    splits: &[Split],
    before: usize,
    after: usize,
) -> Result<Vec<Vec<f64>>> {
    let Some(typical) = splits.get(splits.len() / 2) else {
        return Ok(Vec::new());
    };
    let length = after.min(before / 3);
    let starts: Vec<usize> = (0..REHEARSALS)
        .filter_map(|back| (before - length).checked_sub(back * length.div_ceil(2)))
        .filter(|start| 2 * start >= before)
        .collect();
    let count = Method::all(typical).len();
    let (mut squares, mut others) = (
        vec![vec![0.0; count]; splits.len()],
        vec![Vec::new(); count],
    );
    for &start in &starts {
        let window = Window::new(series, start, length);
        let placebos = Placebos::run(&window, typical, PLACEBOS_EACH)?;
        let fits = side_by_side(splits, |split| Ok(window.fit_all(split)))?;
        for method in 0..count {
            let inflation = placebos.inflation(method);
            let square = |own: Reading| {
                OWN_MISS * own.effect.powi(2)
                    + (1.0 - OWN_MISS) * (own.deviation * inflation).powi(2)
            };
            others[method].extend(
                placebos
                    .tests
                    .iter()
                    .map(|(_, own)| square(own[method]).ln()),
            );
            for ((squares, fits), split) in squares.iter_mut().zip(&fits).zip(splits) {
                squares[method] +=
                    square(placebos.reading(method, split, &fits[method])) / starts.len() as f64;
            }
        }
    }
    let share = if others[0].is_empty() {
        0.0
    } else {
        PLACEBOS_SHARE
    };
    let others: Vec<f64> = others.into_iter().map(mean).collect();
    let blend = |squares: Vec<f64>| {
        let own: Vec<f64> = squares.into_iter().map(f64::ln).collect();
        // The placebos rank the methods, but are geos of other sizes.
        let size = mean(own.iter().zip(&others).map(|(own, other)| own - other));
        let error = |(own, other): (&f64, &f64)| {
            (0.5 * ((1.0 - share) * own + share * (other + size))).exp()
        };
        own.iter().zip(&others).map(error).collect()
    };
    Ok(squares.into_iter().map(blend).collect())
}

/// The place of the smallest of `errors`.
pub(crate) fn best(errors: &[f64]) -> usize {
    (0..errors.len())
        .min_by(|&a, &b| errors[a].total_cmp(&errors[b]))
        .unwrap_or(0)
}
