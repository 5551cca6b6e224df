//! The point of a convex hull that is nearest to the origin, which is what synthetic weights are.
//!
//! It is solved as non-negative least squares by the active set method of Lawson and Hanson (1974),
//! on inner products alone, with a Cholesky factor that is kept from one round to the next.

use marketkit_numeric::statistics::dot;

const TOLERANCE: f64 = 1e-10;

/// Weights of 0 or more that add up to 1 and minimise `w'Mw + ridge w'w`. `diagonal` is that of
/// `M`, and `column` is asked only for the columns that get a weight on the way.
pub(super) fn nearest(
    diagonal: &[f64],
    ridge: f64,
    column: impl Fn(usize) -> Vec<f64>,
) -> Vec<f64> {
    let count = diagonal.len();
    let largest = diagonal.iter().copied().fold(0.0, f64::max) + ridge;
    if largest <= 0.0 {
        return vec![1.0 / count as f64; count];
    }
    // With a constant added to M, the weights need no sum of 1: scaled to it, they are the answer.
    let smallest = diagonal.iter().copied().fold(f64::INFINITY, f64::min) + ridge;
    let shift = smallest.max(1e-12 * largest);
    let lengths: Vec<f64> = (diagonal.iter())
        .map(|own| ((own + ridge).max(0.0) / shift + 1.0).sqrt())
        .collect();
    let (mut active, mut is_tried) = (Active::default(), vec![false; count]);
    for _ in 0..10 * count {
        let slack = active.slack(count);
        let gain = |place: usize| slack[place] / lengths[place];
        let entering = (0..count)
            .filter(|&place| !is_tried[place] && slack[place] > TOLERANCE)
            .max_by(|&a, &b| gain(a).total_cmp(&gain(b)));
        let Some(place) = entering else { break };
        let mut products = column(place);
        products[place] += ridge;
        products
            .iter_mut()
            .for_each(|own| *own = *own / shift + 1.0);
        is_tried[place] = true;
        if active.add(place, products) {
            // One that leaves at once is there by rounding, and would come back for ever.
            for left in active.settle() {
                is_tried[left] = left == place;
            }
        }
    }
    let (mut weights, sum) = (vec![0.0; count], active.weights.iter().sum::<f64>());
    for (&place, weight) in active.places.iter().zip(&active.weights) {
        weights[place] = weight / sum;
    }
    weights
}

/// The points that have a weight.
#[derive(Default)]
struct Active {
    places: Vec<usize>,
    columns: Vec<Vec<f64>>,
    weights: Vec<f64>,
    /// The rows of the lower Cholesky factor.
    factor: Vec<Vec<f64>>,
}

impl Active {
    /// Positive for each point that would improve the fit.
    fn slack(&self, count: usize) -> Vec<f64> {
        let mut slack = vec![1.0; count];
        for (column, weight) in self.columns.iter().zip(&self.weights) {
            (slack.iter_mut().zip(column)).for_each(|(own, product)| *own -= weight * product);
        }
        slack
    }

    fn forward(&self, mut values: Vec<f64>) -> Vec<f64> {
        for (place, row) in self.factor.iter().enumerate() {
            values[place] = (values[place] - dot(&row[..place], &values)) / row[place];
        }
        values
    }

    /// False for a point that the others already span.
    fn add(&mut self, place: usize, column: Vec<f64>) -> bool {
        let mut row = self.forward(self.places.iter().map(|&own| column[own]).collect());
        let rest = column[place] - dot(&row, &row);
        if rest <= 1e-13 * column[place] {
            return false;
        }
        row.push(rest.sqrt());
        self.factor.push(row);
        self.places.push(place);
        self.columns.push(column);
        self.weights.push(0.0);
        true
    }

    fn remove(&mut self, index: usize) -> usize {
        self.factor.remove(index);
        // Rotations make the later rows triangular again.
        for pivot in index..self.factor.len() {
            let (a, b) = (self.factor[pivot][pivot], self.factor[pivot][pivot + 1]);
            let length = a.hypot(b);
            for row in &mut self.factor[pivot..] {
                let (x, y) = (row[pivot], row[pivot + 1]);
                (row[pivot], row[pivot + 1]) = ((a * x + b * y) / length, (a * y - b * x) / length);
            }
            self.factor[pivot].pop();
        }
        self.columns.remove(index);
        self.weights.remove(index);
        self.places.remove(index)
    }

    /// Moves to the best weights for these points, and gives those that drop out on the way.
    fn settle(&mut self) -> Vec<usize> {
        let mut left = Vec::new();
        loop {
            let mut best = self.forward(vec![1.0; self.places.len()]);
            for (place, row) in self.factor.iter().enumerate().rev() {
                best[place] /= row[place];
                let solved = best[place];
                (best.iter_mut().zip(&row[..place])).for_each(|(own, by)| *own -= solved * by);
            }
            let blocking = (self.weights.iter().zip(&best).enumerate())
                .filter(|(_, (_, best))| **best < 0.0)
                .map(|(index, (now, best))| (now / (now - best), index))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((step, index)) = blocking else {
                self.weights = best;
                return left;
            };
            (self.weights.iter_mut().zip(best))
                .for_each(|(now, best)| *now += step * (best - *now));
            left.push(self.remove(index));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_weights(points: &[[f64; 2]], ridge: f64, expected: &[f64]) {
        let diagonal: Vec<f64> = points.iter().map(|own| dot(own, own)).collect();
        let column = |place: usize| points.iter().map(|own| dot(own, &points[place])).collect();
        let found = nearest(&diagonal, ridge, column);
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-9;
        assert!(found.iter().zip(expected).all(is_close), "{found:?}");
    }

    #[test]
    fn weights_are_those_worked_out_by_hand() {
        // The nearest point is (0, 1). The first point is tried first, and must drop out.
        let points = [[0.0, 1.2], [-3.0, 1.0], [1.0, 1.0]];
        assert_weights(&points, 0.0, &[0.0, 0.25, 0.75]);
        // At right angles, weights are in inverse proportion to 1 + 2 and 4 + 2.
        assert_weights(&[[1.0, 0.0], [0.0, 2.0]], 2.0, &[2.0 / 3.0, 1.0 / 3.0]);
        assert_weights(&[[0.0, 0.0], [0.0, 0.0]], 0.0, &[0.5, 0.5]);
    }
}
