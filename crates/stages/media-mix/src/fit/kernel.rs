//! The inner loops: carry-over, saturation and their derivatives, on series padded to whole
//! vectors.
//!
//! They are in single precision, which doubles the lanes and halves the polynomials. Sums that the
//! sampler compares are added up in double precision. Everything is inlined into [`vectorised`],
//! which compiles it for the processor at hand.

pub(crate) const LANES: usize = 16;
pub(crate) type Lanes = [f32; LANES];
/// Keeps logarithms finite and products away from the slow subnormal range.
const TINY: f32 = 1e-12;
const LARGEST_EXPONENT: f32 = 30.0;
const LN_3: f32 = 1.098_612_3;

/// Runs `work` with the widest vectors that the processor has, which all give the same result. The
/// closure must be `#[inline(always)]`.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2+fma"))]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(crate) fn padded(length: usize) -> usize {
    length.next_multiple_of(LANES)
}

#[inline(always)]
pub(crate) fn ln(x: f32) -> f32 {
    // x = 2^exponent · mantissa, with the mantissa between √½ and √2.
    let exponent = (x.to_bits() as i32).wrapping_sub(0x3f35_04f3) >> 23;
    let mantissa = f32::from_bits((x.to_bits() as i32).wrapping_sub(exponent << 23) as u32);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let square = s * s;
    exponent as f32 * std::f32::consts::LN_2
        + s * (2.0 + square * (2.0 / 3.0 + square * (0.4 + square * (2.0 / 7.0))))
}

#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, which then stands in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let power = 1.0
        + r * (1.0
            + r * (0.5
                + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    f32::from_bits(power.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline]
pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[inline]
pub(crate) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

#[inline]
pub(crate) fn unsoftplus(y: f64) -> f64 {
    y + (-(-y).exp_m1()).ln()
}

#[inline(always)]
pub(crate) fn total(lanes: Lanes) -> f64 {
    let half: [f32; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    let quarter: [f32; 4] = std::array::from_fn(|lane| half[lane] + half[lane + 4]);
    f64::from((quarter[0] + quarter[2]) + (quarter[1] + quarter[3]))
}

/// `sums` with the products of `a` and `b`, lane by lane.
#[inline(always)]
pub(crate) fn with_products(mut sums: Lanes, a: &[f32], b: &[f32]) -> Lanes {
    for (a, b) in (a.as_chunks::<LANES>().0.iter()).zip(b.as_chunks::<LANES>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f64 {
    total(with_products([0.0; LANES], a, b))
}

#[inline(always)]
pub(crate) fn dot3(a: &[f32], b: &[f32], c: &[f32]) -> f64 {
    let mut sums = [0.0; LANES];
    for ((a, b), c) in a
        .as_chunks::<LANES>()
        .0
        .iter()
        .zip(b.as_chunks::<LANES>().0)
        .zip(c.as_chunks::<LANES>().0)
    {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane] * c[lane]);
    }
    total(sums)
}

/// Multiplies `values` by a strength that changes along `times`, which run from -1 to 1.
#[inline(always)]
pub(crate) fn strengthen(values: &mut [f32], change: f64, times: &[f32]) {
    if change == 0.0 {
        return;
    }
    for (value, time) in values.iter_mut().zip(times) {
        *value *= 1.0 + change as f32 * time;
    }
}

#[inline(always)]
pub(crate) fn add_scaled(to: &mut [f32], factor: f32, values: &[f32]) {
    for (to, value) in to.iter_mut().zip(values) {
        *to += factor * value;
    }
}

/// Adds rows of `values`, which start `stride` apart, each times one of the `weights`. `to` is
/// padded, and stays in registers a block at a time.
#[inline(always)]
pub(crate) fn add_rows(
    to: &mut [f32],
    weights: impl Iterator<Item = f32> + Clone,
    values: &[f32],
    stride: usize,
) {
    #[inline(always)]
    fn in_blocks<'a, const SIZE: usize>(
        (to, mut values): (&'a mut [f32], &'a [f32]),
        weights: impl Iterator<Item = f32> + Clone,
        stride: usize,
    ) -> (&'a mut [f32], &'a [f32]) {
        let (blocks, rest) = to.as_chunks_mut::<SIZE>();
        for block in blocks {
            let mut sums = *block;
            for (row, weight) in weights.clone().enumerate() {
                let row = &values[row * stride..][..SIZE];
                for lane in 0..SIZE {
                    sums[lane] += weight * row[lane];
                }
            }
            (*block, values) = (sums, &values[SIZE..]);
        }
        (rest, values)
    }
    let rest = in_blocks::<{ 4 * LANES }>((to, values), weights.clone(), stride);
    let rest = in_blocks::<{ 2 * LANES }>(rest, weights.clone(), stride);
    in_blocks::<LANES>(rest, weights, stride);
}

/// `exposure` starts with one period fewer of history than there are `weights`, which are by lag.
#[inline(always)]
pub(crate) fn carry(exposure: &[f32], weights: &[f32], carried: &mut [f32]) {
    carried.fill(TINY);
    let unused = weights.iter().rev().take_while(|own| **own == 0.0).count();
    let used = weights[..weights.len() - unused].iter().rev();
    add_rows(carried, used.copied(), &exposure[unused..], 1);
}

/// A channel's saturation in one geo.
#[derive(Clone, Copy, Default)]
pub(crate) struct Curve {
    /// The logarithm of the exposure that gives half of the most.
    pub ln_half: f32,
    /// Hill's, or `None` for the logistic curve.
    pub slope: Option<f32>,
}

impl Curve {
    /// Fills `response`, from 0 to 1, and `position`, which the derivatives need.
    #[inline(always)]
    pub fn saturate(self, carried: &[f32], position: &mut [f32], response: &mut [f32]) {
        if let Some(slope) = self.slope {
            // The processor overlaps more rounds of two short loops than of one long one.
            for (&carried, position) in carried.iter().zip(&mut *position) {
                *position = ln(carried) - self.ln_half;
            }
            for (position, response) in position.iter().zip(response) {
                *response = 1.0 / (1.0 + exp(-slope * position));
            }
        } else {
            let rate = LN_3 * exp(-self.ln_half);
            for ((&carried, position), response) in carried.iter().zip(position).zip(response) {
                *position = rate * carried;
                let rest = exp(-*position);
                *response = (1.0 - rest) / (1.0 + rest);
            }
        }
    }

    /// Turns `gradient` from that by the response into that by the carried exposure. Returns those
    /// by `ln_half` and the slope.
    #[inline(always)]
    pub fn pull_back(
        self,
        carried: &[f32],
        position: &[f32],
        response: &[f32],
        gradient: &mut [f32],
    ) -> (f64, f64) {
        let cells = gradient.iter_mut().zip(response).zip(position);
        let by_slope = if let Some(slope) = self.slope {
            for ((gradient, response), _) in cells {
                *gradient *= slope * response * (1.0 - response);
            }
            dot(gradient, position) / f64::from(slope)
        } else {
            for ((gradient, response), position) in cells {
                *gradient *= position * 0.5 * (1.0 - response * response);
            }
            0.0
        };
        // Both curves see only the ratio of exposure to its half point.
        for (gradient, carried) in gradient.iter_mut().zip(carried) {
            *gradient /= carried;
        }
        (-dot(gradient, carried), by_slope)
    }
}
