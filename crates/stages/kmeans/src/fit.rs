//! Finding centres with linfa: many starts on a sample, then the best of them on every point.

use linfa::DatasetBase;
use linfa::traits::Fit;
use linfa_clustering::{KMeans, KMeansAlgorithm, KMeansInit};
use linfa_nn::distance::Distance;
use marketkit_core::{Cancellation, Error, Result};
use ndarray::{Array2, ArrayView, Dimension};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256Plus;
use rayon::prelude::*;

use crate::features::take_rows;

/// Enough points to rank local optima to a few tenths of a percent of inertia.
pub(crate) const SEARCH_POINTS: usize = 30_000;
const STARTS: u64 = 16;
/// The centres have settled when together they move less than this many standard deviations.
const TOLERANCE: f64 = 2e-3;
/// From the sample's centres, smaller moves than this change the inertia by about a hundredth of a
/// percent.
const FINAL_TOLERANCE: f64 = 1e-2;

/// At most `size` of `points`, drawn by `seed`.
pub(crate) fn sample(points: &Array2<f64>, size: usize, seed: u64) -> Array2<f64> {
    if points.nrows() <= size {
        return points.clone();
    }
    let mut rng = Xoshiro256Plus::seed_from_u64(seed);
    take_rows(
        points,
        rand::seq::index::sample(&mut rng, points.nrows(), size).into_iter(),
    )
}

/// The best centres from several k-means++ starts.
pub(crate) fn search(points: &Array2<f64>, k: usize, seed: u64) -> Result<Array2<f64>> {
    let cancellation = Cancellation::current();
    let start = |start| {
        cancellation.check()?;
        converge(
            points,
            k,
            KMeansInit::KMeansPlusPlus,
            seed.wrapping_mul(STARTS).wrapping_add(start),
        )
    };
    let fits: Vec<(f64, Array2<f64>)> = (0..STARTS)
        .into_par_iter()
        .map(start)
        .collect::<Result<_>>()?;
    Ok(fits
        .into_iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .unwrap_or_default()
        .1)
}

pub(crate) fn refine(points: &Array2<f64>, centres: Array2<f64>) -> Result<Array2<f64>> {
    Cancellation::current().check()?;
    Ok(converge(points, centres.nrows(), KMeansInit::Precomputed(centres), 0)?.1)
}

/// The mean inertia and the centres of one run.
fn converge(
    points: &Array2<f64>,
    k: usize,
    init: KMeansInit<f64>,
    seed: u64,
) -> Result<(f64, Array2<f64>)> {
    let tolerance = if points.nrows() > SEARCH_POINTS {
        FINAL_TOLERANCE
    } else {
        TOLERANCE
    };
    let fitted = KMeans::params_with(k, Xoshiro256Plus::seed_from_u64(seed), Euclidean)
        .algorithm(KMeansAlgorithm::Hamerly)
        .init_method(init)
        .n_runs(1)
        .tolerance(tolerance)
        .fit(&DatasetBase::from(points.view()))
        .map_err(|error| Error::failed(format!("k-means failed: {error}")))?;
    Ok((fitted.inertia(), fitted.centroids().clone()))
}

/// linfa's own spends more on checking shapes than on a few subtractions.
#[derive(Clone)]
struct Euclidean;

impl Distance<f64> for Euclidean {
    #[inline]
    fn distance<D: Dimension>(&self, a: ArrayView<f64, D>, b: ArrayView<f64, D>) -> f64 {
        self.rdistance(a, b).sqrt()
    }

    #[inline(always)]
    fn rdistance<D: Dimension>(&self, a: ArrayView<f64, D>, b: ArrayView<f64, D>) -> f64 {
        match a.as_slice().zip(b.as_slice()) {
            Some((a, b)) => squared_distance(a, b),
            None => squared_distance(&a, &b),
        }
    }

    fn rdist_to_dist(&self, squared: f64) -> f64 {
        squared.sqrt()
    }

    fn dist_to_rdist(&self, distance: f64) -> f64 {
        distance * distance
    }
}

#[inline]
pub(crate) fn squared_distance<'a>(
    a: impl IntoIterator<Item = &'a f64>,
    b: impl IntoIterator<Item = &'a f64>,
) -> f64 {
    a.into_iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// The index of the centre nearest to `point`.
pub(crate) fn nearest(point: &[f64], centres: &[Vec<f64>]) -> usize {
    let distances = centres.iter().map(|centre| squared_distance(point, centre));
    distances
        .enumerate()
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map_or(0, |(index, _)| index)
}

pub(crate) fn rows_of(centres: &Array2<f64>) -> Vec<Vec<f64>> {
    centres
        .rows()
        .into_iter()
        .map(|centre| centre.to_vec())
        .collect()
}
