//! Which intervals a job's tables hold, and which of them rows that came late have put out of date.

use marketkit_core::calendar::Interval;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// A fingerprint of the steps and the calendar that made the intervals.
    pub logic: String,
    /// The start of the last interval with data, as of the last run.
    latest: Option<i64>,
    /// In order, and apart from one another.
    current: Vec<Interval>,
    stale: Vec<Interval>,
}

impl Coverage {
    pub fn key(job: &str) -> String {
        format!("coverage/{job}")
    }

    pub fn mark_done(&mut self, interval: Interval) {
        self.stale = without(&self.stale, interval);
        self.current = with(&self.current, [interval]);
    }

    pub fn mark_stale(&mut self, interval: Interval) {
        self.current = without(&self.current, interval);
        self.stale = with(&self.stale, [interval]);
    }

    /// The data now reaches the interval at `start`. What it has passed on its way there becomes
    /// work to do.
    pub fn advance_to(&mut self, start: i64) {
        if let Some(before) = self.latest.replace(start).filter(|&before| before < start) {
            let gaps = self.current.iter().fold(
                vec![Interval {
                    start: before,
                    end: start,
                }],
                |gaps, &done| without(&gaps, done),
            );
            self.stale = with(&self.stale, gaps);
        }
    }

    pub fn holds(&self, interval: Interval) -> bool {
        self.current
            .iter()
            .any(|range| range.start <= interval.start && interval.end <= range.end)
    }

    pub fn reaches_past(&self, instant: i64) -> bool {
        self.current
            .iter()
            .chain(&self.stale)
            .any(|range| range.end > instant)
    }

    /// A row at `instant` has come or gone. A query may look back from any later interval, so all
    /// are stale.
    pub fn invalidate_from(&mut self, instant: i64) {
        let later = self
            .current
            .iter()
            .filter(|range| range.end > instant)
            .map(|range| Interval {
                start: range.start.max(instant),
                ..*range
            });
        self.stale = with(&self.stale, later);
        self.current = without(
            &self.current,
            Interval {
                start: instant,
                end: i64::MAX,
            },
        );
    }

    pub fn stale(&self) -> &[Interval] {
        &self.stale
    }
}

fn with(ranges: &[Interval], more: impl IntoIterator<Item = Interval>) -> Vec<Interval> {
    let mut all: Vec<Interval> = ranges.iter().copied().chain(more).collect();
    all.sort_by_key(|range| range.start);
    all.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches {
            kept.end.max(next.end)
        } else {
            kept.end
        };
        touches
    });
    all
}

fn without(ranges: &[Interval], hole: Interval) -> Vec<Interval> {
    let sides = |range: &Interval| {
        [
            Interval {
                end: range.end.min(hole.start),
                ..*range
            },
            Interval {
                start: range.start.max(hole.end),
                ..*range
            },
        ]
    };
    ranges
        .iter()
        .flat_map(sides)
        .filter(|range| range.start < range.end)
        .collect()
}
