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
    let place = share * keys.len().saturating_sub(1) as f64;
    if place.ceil() as usize >= keys.len() {
        return 0.0;
    }
    let (lower, &mut above, _) = keys.select_nth_unstable(place.ceil() as usize);
    let below = lower.iter().max().filter(|_| place.fract() > 0.0);
    let ends = [*below.unwrap_or(&above), above].map(|key| f64::from_bits(flip(key) as u64));
    quantile_of_sorted(&ends, place.fract())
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

/// For each of `values`, the [`median`] of the others whose `places`, which rise, are within `reach`
/// of its own. The window is kept in order as it slides.
pub fn medians_around(places: &[usize], values: &[f64], reach: usize) -> Vec<f64> {
    let find = |window: &[f64], value: f64| window.iter().filter(|own| **own < value).count();
    let (mut window, mut first, mut end) = (Vec::new(), 0, 0);
    let around = |(&place, &value): (&usize, &f64)| {
        while places.get(end).is_some_and(|&next| next <= place + reach) {
            window.insert(find(&window, values[end]), values[end]);
            end += 1;
        }
        while places[first] + reach < place {
            window.remove(find(&window, values[first]));
            first += 1;
        }
        let (own, Some(last)) = (find(&window, value), window.len().checked_sub(2)) else {
            return 0.0;
        };
        let ends = [last / 2, last.div_ceil(2)].map(|at| window[at + usize::from(at >= own)]);
        quantile_of_sorted(&ends, 0.5)
    };
    places.iter().zip(values).map(around).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_lies_between_the_two_nearest_values() {
        let of = |share| quantile([40.0, -10.0, 20.0, 0.0, 20.0], share);
        assert_eq!(
            [0.0, 0.125, 0.5, 0.875, 1.0].map(of),
            [-10.0, -5.0, 20.0, 30.0, 40.0]
        );
        assert_eq!(median([]), 0.0);
    }

    #[test]
    fn a_value_has_no_part_in_the_median_around_it() {
        let (places, values) = ([0, 1, 2, 3, 5, 9], [7.0, 1.0, 7.0, 4.0, 2.0, 8.0]);
        assert_eq!(
            medians_around(&places, &values, 2),
            [4.0, 7.0, 4.0, 2.0, 4.0, 0.0]
        );
    }
}
