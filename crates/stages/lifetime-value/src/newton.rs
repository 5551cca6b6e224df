//! The maximum of a likelihood over a few positive parameters.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};

/// Logarithms stay within this, so that data without variation, such as one price, gives finite
/// parameters.
const LIMIT: f64 = 12.0;
/// Of a wide normal prior, which settles only what the data leaves open.
const PRIOR_VARIANCE: f64 = 400.0;
const MAX_STEPS: usize = 300;

/// Newton's method on the parameters' logarithms. `likelihood` gives the log-likelihood and its
/// gradient. `None` if it does not settle.
pub(crate) fn maximise<const N: usize>(
    start: [f64; N],
    likelihood: impl Fn([f64; N]) -> (f64, [f64; N]),
) -> Option<[f64; N]> {
    let parameters = |free: [f64; N]| free.map(|free| (LIMIT * (free / LIMIT).tanh()).exp());
    let objective = |free: [f64; N]| {
        let own = parameters(free);
        let (value, gradient) = likelihood(own);
        let slope = |i: usize| {
            gradient[i] * own[i] / (free[i] / LIMIT).cosh().powi(2) - free[i] / PRIOR_VARIANCE
        };
        (
            value - free.iter().map(|free| free * free).sum::<f64>() / (2.0 * PRIOR_VARIANCE),
            Col::from_fn(N, slope),
        )
    };
    let mut free = start.map(|start| LIMIT * (start.ln() / LIMIT).clamp(-0.7, 0.7).atanh());
    let (mut value, mut gradient) = objective(free);
    for _ in 0..MAX_STEPS {
        const NUDGE: f64 = 1e-4;
        let nudged: [Col<f64>; N] = std::array::from_fn(|j| {
            objective(std::array::from_fn(|i| {
                free[i] + if i == j { NUDGE } else { 0.0 }
            }))
            .1
        });
        let curvature = |i: usize, j: usize| {
            (gradient[i] - nudged[j][i] + gradient[j] - nudged[i][j]) / (2.0 * NUDGE)
        };
        let solve = |power: i32| {
            let damped = Mat::from_fn(N, N, |i, j| {
                curvature(i, j) + if i == j { 10_f64.powi(power) } else { 0.0 }
            });
            Some(damped.llt(Side::Lower).ok()?.solve(&gradient))
        };
        let step = (-8..14).find_map(solve)?;
        // Twice what the step would gain, which is its length in standard errors, squared.
        let gain: f64 = (0..N).map(|i| step[i] * gradient[i]).sum();
        if gain < 1e-7 {
            return Some(parameters(free));
        }
        let longest = (2.0 / step.norm_max()).min(1.0);
        let better = (0..20).find_map(|halvings| {
            let next =
                std::array::from_fn(|i| free[i] + step[i] * longest * 0.5_f64.powi(halvings));
            Some((next, objective(next))).filter(|(_, (next, _))| *next > value)
        });
        // Rounding hides a gain that is small beside the likelihood.
        let Some(better) = better else {
            return (gain < 1e-2 + 1e-8 * value.abs()).then(|| parameters(free));
        };
        (free, (value, gradient)) = better;
    }
    None
}
