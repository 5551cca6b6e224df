//! What people did before they were assigned: a check of the groups, and less noise in the
//! comparison.

use crate::intervals::{self, Sample};

/// Groups that chance would make this different less often than this were not alike.
pub(super) const DIFFERED_BELOW: f64 = 0.005;
/// An adjustment that takes less of the variance than this is not worth a figure that differs from
/// the plain one.
const MIN_REDUCTION: f64 = 0.02;
/// With fewer of a yes in a group, the intervals for shares are the better ones.
const MIN_YES: f64 = 20.0;

/// One group's values from before, with the sum of their products with an outcome.
#[derive(Clone, Copy, Debug)]
pub(super) struct Before {
    pub sample: Sample,
    pub products: f64,
}

/// The chance of groups that differed at least this much beforehand, if they were drawn at random.
pub(super) fn p_value(a: Before, b: Before) -> Option<f64> {
    let are_apart = a.sample.mean() != b.sample.mean() && a.sample.count.min(b.sample.count) > 10.0;
    intervals::of_means(a.sample, b.sample)
        .p_value
        .or(are_apart.then_some(0.0))
}

/// Both groups' outcomes less what their values from before predict, and the share of the variance
/// that this takes away. This is CUPED (Deng, Xu, Kohavi and Walker 2013). `None` where it would
/// not help.
pub(super) fn adjust(groups: [(Sample, Before); 2], is_flag: bool) -> Option<([Sample; 2], f64)> {
    let centred = |products: f64, a: Sample, b: Sample| products - a.total * b.mean();
    let within = |sum: &dyn Fn(Sample, Before) -> f64| {
        groups
            .iter()
            .map(|&(own, before)| sum(own, before))
            .sum::<f64>()
    };
    let both = within(&|own, before| centred(before.products, own, before.sample));
    let earlier = within(&|_, before| centred(before.sample.squares, before.sample, before.sample));
    let reduction = both * both / earlier / within(&|own, _| centred(own.squares, own, own));
    let has_enough =
        |(own, _): &(Sample, Before)| own.count > 10.0 && (!is_flag || own.total >= MIN_YES);
    if !(MIN_REDUCTION..1.0 + 1e-9).contains(&reduction) || !groups.iter().all(has_enough) {
        return None;
    }
    let (slope, middle) = (
        both / earlier,
        within(&|_, before| before.sample.total) / within(&|own, _| own.count),
    );
    let adjusted = |(own, before): (Sample, Before)| {
        let total = own.total - slope * (before.sample.total - own.count * middle);
        let spread = centred(own.squares, own, own)
            - 2.0 * slope * centred(before.products, own, before.sample)
            + slope * slope * centred(before.sample.squares, before.sample, before.sample);
        Sample {
            count: own.count,
            total,
            squares: spread + total * total / own.count,
        }
    };
    Some((groups.map(adjusted), reduction.min(1.0)))
}
