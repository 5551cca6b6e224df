//! The Kaplan-Meier (1958) estimate of how many are still waiting, where some have not been watched
//! to the end.

/// Of a 90% interval.
const STANDARD_ERRORS: f64 = 1.644_853_626_951_472_2;

/// The curve just after a time at which someone moved on.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub time: i64,
    pub at_risk: usize,
    pub moved_on: usize,
    pub waiting: f64,
    /// By Greenwood's formula on the log-log scale.
    pub interval: (f64, f64),
}

/// Each wait has its length and whether it ended. One that has not is at risk up to and including
/// its length.
pub(crate) fn curve(mut waits: Vec<(i64, bool)>) -> Vec<Point> {
    waits.sort_unstable();
    let mut points = Vec::new();
    let mut at_risk = waits.len();
    let mut waiting = 1.0;
    let mut greenwood = 0.0;
    for tied in waits.chunk_by(|a, b| a.0 == b.0) {
        if let moved_on @ 1.. = tied.iter().filter(|wait| wait.1).count() {
            let (risk, moved) = (at_risk as f64, moved_on as f64);
            waiting *= 1.0 - moved / risk;
            greenwood += moved / (risk * (risk - moved));
            let spread = (STANDARD_ERRORS * greenwood.sqrt() / -f64::ln(waiting)).exp();
            let interval = if moved_on < at_risk {
                (f64::powf(waiting, spread), f64::powf(waiting, 1.0 / spread))
            } else {
                (0.0, 0.0)
            };
            points.push(Point {
                time: tied[0].0,
                at_risk,
                moved_on,
                waiting,
                interval,
            });
        }
        at_risk -= tied.len();
    }
    points
}

/// The first time at which `share` is at most a half, if it gets there.
pub(crate) fn median(curve: &[Point], share: impl Fn(&Point) -> f64) -> Option<i64> {
    curve
        .iter()
        .find(|point| share(point) <= 0.5 + 1e-12)
        .map(|point| point.time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_has_not_ended_is_at_risk_up_to_its_length() {
        let points = curve(vec![(5, true), (1, true), (1, false), (9, false)]);
        let found: Vec<_> = points
            .iter()
            .map(|point| (point.time, point.at_risk, point.waiting))
            .collect();
        // 3/4, and then 3/4 × 1/2.
        assert_eq!(found, [(1, 4, 0.75), (5, 2, 0.375)]);
        assert_eq!(median(&points, |point| point.waiting), Some(5));
    }
}
