//! Small statistics on floats. Each is 0 for no values.

/// A normal variable is within this many deviations of its mean 95% of the time.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// The sum of products, as far as the shorter goes.
#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Summed in the order given.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    if count > 0.0 { sum / count } else { 0.0 }
}

/// Between the two nearest values, in proportion.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    // Whole numbers sort several times as fast. This gives those of `total_cmp`, and undoes itself.
    let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let values = values.into_iter();
    let mut keys = Vec::with_capacity(values.size_hint().1.unwrap_or(0).min(1 << 20));
    values.for_each(|value| keys.push(flip(value.to_bits() as i64)));
    keys.sort_unstable();
    let sorted = keys.into_iter().map(|key| f64::from_bits(flip(key) as u64));
    quantile_of_sorted(&Vec::from_iter(sorted), share)
}

/// The [`quantile`] of values that are in order already.
pub fn quantile_of_sorted(sorted: &[f64], share: f64) -> f64 {
    let place = share * sorted.len().saturating_sub(1) as f64;
    let between = |(below, above): (&f64, &f64)| below + (above - below) * place.fract();
    sorted
        .get(place.floor() as usize)
        .zip(sorted.get(place.ceil() as usize))
        .map_or(0.0, between)
}

/// The [`quantile`] at a half.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The 95% interval of a share (Wilson 1927).
pub fn wilson(successes: f64, trials: f64) -> Option<(f64, f64)> {
    (trials > 0.0 && (0.0..=trials).contains(&successes)).then(|| {
        let centre = successes + Z_95 * Z_95 / 2.0;
        let half = Z_95 * (successes * (trials - successes) / trials + Z_95 * Z_95 / 4.0).sqrt();
        (
            ((centre - half) / (trials + Z_95 * Z_95)).max(0.0),
            ((centre + half) / (trials + Z_95 * Z_95)).min(1.0),
        )
    })
}

/// A gamma distribution's quantile over its mean, from its variance over the squared mean (Wilson
/// and Hilferty 1931).
pub fn gamma_factor(relative_variance: f64, z: f64) -> f64 {
    let ninth = relative_variance.min(4.0) / 9.0;
    (1.0 - ninth + z * ninth.sqrt()).max(0.0).powi(3)
}
