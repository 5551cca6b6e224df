//! Quantiles from a noisy histogram.

use marketkit_core::Result;
use marketkit_numeric::statistics::Z_95;

use crate::noise::Noise;

const BINS: usize = 40;

pub(crate) struct Histogram {
    range: (f64, f64),
    /// The noisy number of people up to each edge.
    below: Vec<f64>,
    deviation: f64,
}

impl Histogram {
    /// `sums` lie within `range`. Each person is in one bin, so all bins together cost one share of
    /// epsilon.
    pub fn new(
        sums: impl Iterator<Item = i128>,
        (least, most): (i128, i128),
        noise: Noise,
    ) -> Result<Self> {
        let mut counts = [0; BINS];
        for sum in sums {
            counts[(((sum - least) * BINS as i128 / (most - least).max(1)) as usize)
                .min(BINS - 1)] += 1;
        }
        let mut below = vec![0.0];
        for count in counts {
            below.push(below[below.len() - 1] + noise.add(count)? as f64);
        }
        Ok(Self {
            range: (least as f64, most as f64),
            below,
            deviation: noise.deviation(),
        })
    }

    /// The estimate and its 95% margin: how far it is to the edges beyond which the noise cannot
    /// have moved it.
    pub fn quantile(&self, share: f64) -> (f64, f64) {
        let excess = |edge: usize| self.below[edge] - share * self.below[BINS];
        let doubt = |edge: usize| {
            Z_95 * self.deviation
                * ((1.0 - share).powi(2) * edge as f64 + share.powi(2) * (BINS - edge) as f64)
                    .sqrt()
        };
        let bin = (1..BINS).filter(|&edge| excess(edge) < 0.0).count();
        let within = excess(bin) / (excess(bin) - excess(bin + 1));
        let place = bin as f64
            + if within.is_finite() {
                within.clamp(0.0, 1.0)
            } else {
                0.5
            };
        let lowest = (1..=bin)
            .rfind(|&edge| excess(edge) < -doubt(edge))
            .unwrap_or(0);
        let highest = (bin + 1..BINS)
            .find(|&edge| excess(edge) > doubt(edge))
            .unwrap_or(BINS);
        let width = (self.range.1 - self.range.0) / BINS as f64;
        (
            self.range.0 + width * place,
            width * (place - lowest as f64).max(highest as f64 - place),
        )
    }
}
