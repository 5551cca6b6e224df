//! What several private releases cost together.

use marketkit_core::privacy::Cost;

/// The epsilon at `delta` of `rho`-zCDP (Canonne, Kamath and Steinke 2020, corollary 13). Every
/// order gives a true bound.
pub fn zcdp_epsilon(rho: f64, delta: f64) -> f64 {
    let at = |order: f64| {
        order * rho + (-delta.ln() - order.ln()) / (order - 1.0) + (-order.recip()).ln_1p()
    };
    let orders = (-2_000..5_000).map(|step| 1.0 + (f64::from(step) / 300.0).exp());
    if delta > 0.0 {
        orders.map(at).fold(f64::INFINITY, f64::min).max(0.0)
    } else {
        f64::INFINITY
    }
}

/// What `costs` come to with a delta of at most `delta`: their sum, or by zCDP where that is less.
/// Infinite if delta has run out.
pub fn total_epsilon(costs: &[Cost], delta: f64) -> f64 {
    let sum = |part: fn(&Cost) -> f64| costs.iter().map(part).fold(0.0, |sum, own| sum + own);
    let added = if sum(|cost| cost.delta) <= delta * (1.0 + 1e-9) {
        sum(|cost| cost.epsilon)
    } else {
        f64::INFINITY
    };
    added.min(zcdp_epsilon(
        sum(|cost| cost.rho),
        delta - sum(|cost| cost.rho_delta),
    ))
}
