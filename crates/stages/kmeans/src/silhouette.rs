//! The mean silhouette (Rousseeuw 1987). It compares every pair of points, so callers pass a
//! sample.

use ndarray::Array2;
use rayon::prelude::*;

use crate::features::each_point;
use crate::fit::{nearest, rows_of, squared_distance};

pub(crate) const SAMPLE_POINTS: usize = 2_000;

/// From -1 to 1: how much nearer points are to their own cluster than to the next one.
pub(crate) fn silhouette(points: &Array2<f64>, centres: &[Vec<f64>]) -> f64 {
    let labels: Vec<usize> = each_point(points)
        .map(|point| nearest(point, centres))
        .collect();
    let mut sizes = vec![0.0; centres.len()];
    labels.iter().for_each(|&label| sizes[label] += 1.0);
    let points = rows_of(points);
    let width = |(point, &own): (&Vec<f64>, &usize)| {
        let mut sums = vec![0.0; centres.len()];
        for (other, &label) in points.iter().zip(&labels) {
            sums[label] += squared_distance(point, other).sqrt();
        }
        let within = sums[own] / (sizes[own] - 1.0);
        let others = (0..centres.len()).filter(|&label| label != own && sizes[label] > 0.0);
        let next = others
            .map(|label| sums[label] / sizes[label])
            .fold(f64::INFINITY, f64::min);
        // A point alone in its cluster, or in the only cluster, has width 0.
        Some((next - within) / next.max(within))
            .filter(|width| width.is_finite())
            .unwrap_or(0.0)
    };
    // Summed in order, so that the thread count cannot change the last digits.
    let widths: Vec<f64> = points.par_iter().zip(&labels).map(width).collect();
    widths.iter().sum::<f64>() / widths.len() as f64
}
