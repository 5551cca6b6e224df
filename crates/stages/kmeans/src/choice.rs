//! Which number of clusters to make, where the user leaves it open.
//!
//! The highest silhouette alone nearly always cuts customers into two, which nobody can act on. It
//! decides only where the clusters are really apart. Otherwise the number is one that comes back on
//! other samples (Ben-Hur and others 2002).

use std::ops::RangeInclusive;

use marketkit_numeric::statistics::mean;
use ndarray::Array2;

use crate::features::each_point;
use crate::fit::{self, nearest, rows_of, squared_distance};

const WORKABLE: RangeInclusive<usize> = 3..=6;
const RESAMPLES: u64 = 4;
const RESAMPLE_POINTS: usize = 3_000;
/// The mean adjusted Rand index from which clusters count as stable.
const STABLE: f64 = 0.8;
/// In silhouette.
const CLEAR_LEAD: f64 = 0.03;
/// Two clusters are apart if the middle between their centres has under this share of the points
/// around either.
const VALLEY: f64 = 0.6;

/// The centres for one number of clusters.
pub(crate) struct Candidate {
    pub centres: Array2<f64>,
    pub silhouette: f64,
}

fn labels(points: &Array2<f64>, centres: &Array2<f64>) -> Vec<usize> {
    let centres = rows_of(centres);
    each_point(points)
        .map(|point| nearest(point, &centres))
        .collect()
}

/// Hubert and Arabie (1985).
fn adjusted_rand(a: &[usize], b: &[usize], k: usize) -> f64 {
    let mut counts = vec![vec![0.0; k]; k];
    a.iter().zip(b).for_each(|(&a, &b)| counts[a][b] += 1.0);
    let pairs = |count: f64| count * (count - 1.0) / 2.0;
    let both: f64 = counts.iter().flatten().map(|&count| pairs(count)).sum();
    let in_a: f64 = counts.iter().map(|row| pairs(row.iter().sum())).sum();
    let in_b: f64 = (0..k)
        .map(|label| pairs(counts.iter().map(|row| row[label]).sum()))
        .sum();
    let by_chance = in_a * in_b / pairs(a.len() as f64);
    (both - by_chance) / ((in_a + in_b) / 2.0 - by_chance)
}

/// How well clusters fitted on halves of `points` agree with `centres`, on the points `compared`.
fn stability(
    points: &Array2<f64>,
    compared: &Array2<f64>,
    centres: &Array2<f64>,
    seed: u64,
) -> f64 {
    let (k, own) = (centres.nrows(), labels(compared, centres));
    let agreement = |resample: u64| {
        let half = fit::sample(
            points,
            (points.nrows() / 2).min(RESAMPLE_POINTS),
            seed.wrapping_add(resample),
        );
        let centres = Some(half)
            .filter(|half| half.nrows() > k)
            .and_then(|half| fit::search(&half, k, seed).ok());
        centres.map_or(0.0, |centres| {
            adjusted_rand(&own, &labels(compared, &centres), k)
        })
    };
    mean((1..=RESAMPLES).map(agreement))
}

/// Whether the points thin out between every two clusters.
fn are_apart(points: &Array2<f64>, centres: &Array2<f64>) -> bool {
    let (labels, centres) = (labels(points, centres), rows_of(centres));
    let is_apart = |(a, b): (usize, usize)| {
        let own = each_point(points)
            .zip(&labels)
            .filter(|(_, label)| [a, b].contains(label));
        // From -1 at one centre to 1 at the other.
        let lean = |point: &[f64]| {
            squared_distance(point, &centres[a]) - squared_distance(point, &centres[b])
        };
        let places: Vec<f64> = own
            .map(|(point, _)| lean(point) / squared_distance(&centres[a], &centres[b]))
            .collect();
        let around = |middle: f64| {
            places
                .iter()
                .filter(|place| (*place - middle).abs() < 0.25)
                .count() as f64
        };
        around(0.0) < VALLEY * around(-1.0).min(around(1.0))
    };
    (0..centres.len())
        .flat_map(|a| (0..a).map(move |b| (a, b)))
        .all(is_apart)
}

/// The centres to use among `tried`, which are in order of their number.
pub(crate) fn choose(
    mut tried: Vec<Candidate>,
    points: &Array2<f64>,
    compared: &Array2<f64>,
    seed: u64,
) -> Array2<f64> {
    tried.sort_by(|a, b| b.silhouette.total_cmp(&a.silhouette));
    let is_stable = |own: &Candidate| stability(points, compared, &own.centres, seed) >= STABLE;
    let is_settled =
        tried.len() < 2 || (are_apart(compared, &tried[0].centres) && is_stable(&tried[0]));
    // Many clusters that are clearly more distinct than fewer are real, though they touch.
    let is_rival = |own: &Candidate| {
        tried[0].centres.nrows() == 2 || own.silhouette > tried[0].silhouette - CLEAR_LEAD
    };
    let is_workable = |own: &Candidate| {
        WORKABLE.contains(&own.centres.nrows()) && is_rival(own) && is_stable(own)
    };
    let place = if is_settled {
        None
    } else {
        tried.iter().position(is_workable)
    };
    tried
        .into_iter()
        .nth(place.unwrap_or(0))
        .map(|own| own.centres)
        .unwrap_or_default()
}
