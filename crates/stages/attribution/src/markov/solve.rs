//! The chance of converting with one channel removed: a sparse linear system, solved to a proven
//! error.
//!
//! Gauss-Seidel sweeps alone settle short journeys at once, but need as many sweeps as a bot's
//! journey has touches. So they precondition a generalised conjugate residual method (Eisenstat,
//! Elman and Schultz 1983).

use marketkit_numeric::statistics::dot;

use super::chain::{Chain, Counts};

/// Search directions kept before a restart.
const DIRECTIONS: usize = 20;

pub(super) struct Removal<'a> {
    pub chain: &'a Chain,
    pub counts: &'a Counts,
    pub channel: u32,
}

impl Removal<'_> {
    /// The conversions that remain, to within `tolerance`. `None` if `rounds` were not enough.
    pub fn conversions(&self, tolerance: f64, rounds: usize) -> Option<f64> {
        let mut chances = vec![0.0; self.counts.visits.len()];
        let (mut directions, mut residual) = (Vec::<(Vec<f64>, Vec<f64>)>::new(), Vec::new());
        for _ in 0..rounds {
            if directions.is_empty() {
                self.sweep(&mut chances, 1.0);
                residual = self.change(&chances, 1.0);
            }
            if self.is_within(&chances, tolerance) {
                return Some(chances[0] * self.counts.visits[0]);
            }
            let (mut direction, mut image) = (residual.clone(), self.change(&residual, 0.0));
            let size = dot(&image, &image);
            for (other, its_image) in &directions {
                let overlap = dot(&image, its_image);
                add(&mut direction, -overlap, other);
                add(&mut image, -overlap, its_image);
            }
            let left = dot(&image, &image);
            if left <= size * 1e-20 || !left.is_normal() || directions.len() == DIRECTIONS {
                directions.clear();
                continue;
            }
            direction
                .iter_mut()
                .chain(&mut image)
                .for_each(|value| *value /= left.sqrt());
            let step = -dot(&residual, &image);
            add(&mut chances, step, &direction);
            add(&mut residual, step, &image);
            directions.push((direction, image));
        }
        None
    }

    /// The states that can still be visited, each with its visits and what flows in from the
    /// others' `chances`. Staying in a state counts as neither.
    fn flows(&self, state: usize, chances: &[f64]) -> Option<(f64, f64)> {
        let (mut visits, mut flow) = (self.counts.visits[state], 0.0);
        if self.chain.channel_of[state] == self.channel || visits == 0.0 {
            return None;
        }
        let moves = self.chain.first_move[state]..self.chain.first_move[state + 1];
        for (&target, &count) in self.chain.targets[moves.clone()]
            .iter()
            .zip(&self.counts.moves[moves])
        {
            if target as usize == state {
                visits -= count
            } else {
                flow += count * chances[target as usize]
            }
        }
        Some((visits, flow))
    }

    /// States are numbered as journeys first reach them, so going backwards settles a journey in
    /// one sweep.
    fn sweep(&self, chances: &mut [f64], with_conversions: f64) {
        for state in (0..chances.len()).rev() {
            chances[state] = self.flows(state, chances).map_or(0.0, |(visits, flow)| {
                (flow + with_conversions * self.counts.conversions[state]) / visits
            });
        }
    }

    fn change(&self, chances: &[f64], with_conversions: f64) -> Vec<f64> {
        let mut swept = chances.to_vec();
        self.sweep(&mut swept, with_conversions);
        add(&mut swept, -1.0, chances);
        swept
    }

    /// No state is visited more often once a channel is gone, so the imbalances, in conversions,
    /// bound the error.
    fn is_within(&self, chances: &[f64], tolerance: f64) -> bool {
        let (mut imbalance, mut size) = (0.0, 0.0);
        for (state, chance) in chances.iter().enumerate() {
            let Some((visits, flow)) = self.flows(state, chances) else {
                continue;
            };
            imbalance += (flow + self.counts.conversions[state] - visits * chance).abs();
            size += flow.abs();
        }
        imbalance <= tolerance + size * 16.0 * f64::EPSILON
    }
}

fn add(to: &mut [f64], factor: f64, values: &[f64]) {
    to.iter_mut()
        .zip(values)
        .for_each(|(to, value)| *to += factor * value);
}
