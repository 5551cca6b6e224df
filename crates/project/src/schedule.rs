//! When a job is due, and the interval that each run is for.

use chrono::{
    DateTime, Datelike, FixedOffset, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset,
    TimeDelta, Utc,
};
use croner::Cron;
use marketkit_core::calendar::{self, Interval};
use marketkit_core::{Error, Result, Stride, Tz, words};

use crate::config::ScheduleSpec;

/// More intervals than this in one go are a slip, such as a wrong year.
pub(crate) const MAX_INTERVALS: usize = 100_000;
const DAY: i64 = 86_400_000_000;

/// A sequence of ticks. The run at each tick is for the interval since the one before. Where ticks
/// are a day or more apart, intervals are whole local days: the run at 02:30 is for yesterday.
pub struct Schedule {
    rule: Rule,
    timezone: Tz,
    whole_days: bool,
    /// The first instant with a run, and the first without.
    pub start: Option<i64>,
    pub end: Option<i64>,
}

enum Rule {
    Cron {
        pattern: Box<Cron>,
        every_hour: bool,
    },
    Every {
        stride: Stride,
        anchor: NaiveDateTime,
    },
}

impl Schedule {
    /// The intervals of a job without a schedule.
    pub fn daily(timezone: Tz) -> Self {
        Self {
            rule: Rule::Every {
                stride: Stride::Days(1),
                anchor: NaiveDateTime::default(),
            },
            timezone,
            whole_days: true,
            start: None,
            end: None,
        }
    }

    pub fn new(spec: &ScheduleSpec, timezone: Tz) -> Result<Self> {
        let instant = |key: &str, text: &String| {
            let error = || {
                Error::usage(format!("{} is not a date", words::quoted(text)))
                    .fix("write it as 2025-01-31 or \"2025-01-31 09:30\"")
                    .about(key)
            };
            calendar::parse_instant(text, timezone).ok_or_else(error)
        };
        let start = spec
            .start
            .as_ref()
            .map(|text| instant("start", text))
            .transpose()?;
        let end = |text: &String| {
            calendar::parse_day(text).map_or_else(
                || instant("end", text).map(|last| last + 1),
                |day| Ok(calendar::end_of_day(day, timezone)),
            )
        };
        let end = spec.end.as_ref().map(end).transpose()?;
        if start.zip(end).is_some_and(|(start, end)| end <= start) {
            return Err(Error::usage("the schedule ends before it starts")
                .fix("correct `start` or `end`")
                .about("end"));
        }
        let (rule, whole_days) = match (&spec.cron, spec.every) {
            (Some(text), None) if spec.at.is_none() => {
                let unreadable = |cause: String| {
                    Error::usage(format!(
                        "{} is not a cron pattern: {cause}",
                        words::quoted(text)
                    ))
                    .fix("give five fields, such as \"30 2 * * *\" for 02:30 each day")
                    .about("cron")
                };
                let fields: Vec<&str> = text.split_whitespace().collect();
                let [minute, hour, _, _, _] = fields[..] else {
                    return Err(unreadable(format!(
                        "it has {}",
                        words::counted(fields.len(), "field")
                    )));
                };
                let pattern = Box::new(
                    text.parse::<Cron>()
                        .map_err(|error| unreadable(error.to_string()))?,
                );
                (
                    Rule::Cron {
                        pattern,
                        every_hour: hour == "*",
                    },
                    minute.parse::<u8>().is_ok() && hour.parse::<u8>().is_ok(),
                )
            }
            (None, Some(every)) if every.micros() >= 60_000_000 => {
                let at = spec
                    .at
                    .as_ref()
                    .map(|text| text.parse::<NaiveTime>())
                    .transpose();
                let at = at.map_err(|_| {
                    Error::usage("`at` is not a time of day")
                        .fix("write it as \"02:30\"")
                        .about("at")
                })?;
                // Without a start, weeks begin on Monday, and months and years on their first day.
                let first = start
                    .and_then(|start| calendar::local(start, timezone))
                    .map(|start| start.naive_local());
                let first = first
                    .or(NaiveDate::from_ymd_opt(2001, 1, 1).map(NaiveDateTime::from))
                    .unwrap_or_default();
                let anchor = first.date().and_time(at.unwrap_or(first.time()));
                (
                    Rule::Every {
                        stride: every.stride(),
                        anchor,
                    },
                    !matches!(every.stride(), Stride::Micros(_)),
                )
            }
            _ => {
                return Err(Error::usage("the schedule does not say when to run").fix(
                    "give either `cron`, or `every` (a minute or more) with or without `at`",
                ));
            }
        };
        let schedule = Self {
            rule,
            timezone,
            whole_days,
            start,
            end,
        };
        schedule
            .tick_after(start.unwrap_or(0))
            .map(|_| schedule)
            .map_err(|error| error.about("cron"))
    }

    /// The first tick after `instant`. A time that the clocks skip comes an hour later, and one
    /// that they repeat comes once, unless the rule is for every hour.
    pub fn tick_after(&self, instant: i64) -> Result<i64> {
        let now = calendar::local(instant, self.timezone);
        let tick = now.and_then(|now| match &self.rule {
            Rule::Cron {
                pattern,
                every_hour: true,
            } => {
                // Each offset that is in force at some time around now gives a candidate, which
                // counts if it is then.
                let minute = DateTime::from_timestamp(instant.div_euclid(60_000_000) * 60, 0)?;
                let offset_at =
                    |time: DateTime<Utc>| time.with_timezone(&self.timezone).offset().fix();
                let first_in = |offset: FixedOffset| {
                    let next = |after: &DateTime<FixedOffset>| {
                        pattern.find_next_occurrence(after, false).ok()
                    };
                    std::iter::successors(next(&minute.with_timezone(&offset)), next)
                };
                let rough = first_in(now.offset().fix()).next()?.to_utc();
                let offsets = [
                    minute,
                    rough - TimeDelta::days(1),
                    rough + TimeDelta::days(1),
                ]
                .map(offset_at);
                let in_force = |offset| {
                    first_in(offset)
                        .take(180)
                        .find(|tick| offset_at(tick.to_utc()) == offset)
                };
                offsets
                    .into_iter()
                    .filter_map(in_force)
                    .map(|tick| tick.timestamp_micros())
                    .min()
            }
            Rule::Cron { pattern, .. } => {
                // From two hours back, since a skipped time takes effect after the clock has passed
                // it.
                let from = DateTime::from_timestamp(
                    (now.naive_local().and_utc().timestamp().div_euclid(60) - 120) * 60,
                    0,
                )?;
                let clocks = std::iter::successors(Some(from), |clock| {
                    pattern.find_next_occurrence(clock, false).ok()
                })
                .skip(1);
                clocks
                    .map(|clock| calendar::instant(clock.naive_utc(), self.timezone))
                    .find(|&tick| tick > instant)
            }
            Rule::Every {
                stride: Stride::Micros(length),
                anchor,
            } => {
                let anchor = calendar::instant(*anchor, self.timezone);
                Some(anchor + ((instant - anchor).div_euclid(*length) + 1) * length)
            }
            Rule::Every {
                stride: Stride::Days(days),
                anchor,
            } => {
                let before = (now.naive_local() - *anchor).num_days().div_euclid(*days) - 1;
                self.first_after(
                    instant,
                    (before..)
                        .map(|count| anchor.checked_add_signed(TimeDelta::try_days(count * days)?)),
                )
            }
            Rule::Every {
                stride: Stride::Months(months),
                anchor,
            } => {
                let before = (i64::from(now.year() - anchor.year()) * 12 + i64::from(now.month())
                    - i64::from(anchor.month()))
                .div_euclid(*months)
                    - 1;
                let shift = |count: i64| {
                    let by = Months::new((count * months).unsigned_abs().try_into().ok()?);
                    if count < 0 {
                        anchor.checked_sub_months(by)
                    } else {
                        anchor.checked_add_months(by)
                    }
                };
                self.first_after(instant, (before..).map(shift))
            }
        });
        tick.ok_or_else(|| {
            Error::usage("the schedule never comes due").fix("choose a day that the month has")
        })
    }

    fn first_after(
        &self,
        instant: i64,
        clocks: impl Iterator<Item = Option<NaiveDateTime>>,
    ) -> Option<i64> {
        clocks
            .map_while(|clock| Some(calendar::instant(clock?, self.timezone)))
            .find(|&tick| tick > instant)
    }

    /// The last tick at or before `instant`.
    pub fn tick_up_to(&self, instant: i64) -> Result<i64> {
        let mut reach = 60_000_000;
        let mut tick = loop {
            match self.tick_after(instant - reach)? {
                tick if tick <= instant => break tick,
                _ => reach *= 2,
            }
        };
        loop {
            match self.tick_after(tick)? {
                next if next <= instant => tick = next,
                _ => return Ok(tick),
            }
        }
    }

    /// The interval that the run at `tick` is for.
    pub fn interval_of(&self, tick: i64) -> Result<Interval> {
        Ok(Interval {
            start: self.boundary(self.tick_up_to(tick - 1)?),
            end: self.boundary(tick),
        })
    }

    /// The interval of the last run that was due at `now`. `None` before the first.
    pub fn latest_interval(&self, now: i64) -> Result<Option<Interval>> {
        let tick = self.tick_up_to(self.end.map_or(now, |end| now.min(end - 1)))?;
        self.start
            .is_none_or(|start| start <= tick)
            .then(|| self.interval_of(tick))
            .transpose()
    }

    /// The intervals that overlap `range`, in order.
    pub fn intervals_in(&self, range: Interval) -> Result<Vec<Interval>> {
        let mut tick = self.tick_up_to(range.start - if self.whole_days { DAY } else { 0 })?;
        let mut intervals = Vec::new();
        while self.boundary(tick) < range.end {
            let next = self.tick_after(tick)?;
            intervals.extend(
                Some(Interval {
                    start: self.boundary(tick),
                    end: self.boundary(next),
                })
                .filter(|interval| interval.end > range.start),
            );
            if intervals.len() > MAX_INTERVALS {
                return Err(too_many());
            }
            tick = next;
        }
        Ok(intervals)
    }

    /// The interval that holds the last instant before `end`, cut off there.
    pub fn interval_until(&self, end: i64) -> Result<Interval> {
        Ok(Interval {
            start: self
                .intervals_in(Interval {
                    start: end - 1,
                    end,
                })?
                .first()
                .map_or(end - 1, |whole| whole.start),
            end,
        })
    }

    /// The ticks up to `now` that come after `done`, the last one run.
    pub fn due(&self, done: Option<i64>, now: i64) -> Result<Vec<i64>> {
        let now = self.end.map_or(now, |end| now.min(end - 1));
        let mut tick = match done
            .into_iter()
            .chain(self.start.map(|start| start - 1))
            .max()
        {
            Some(after) => self.tick_after(after)?,
            None => self.tick_up_to(now)?,
        };
        let mut due = Vec::new();
        while tick <= now {
            due.push(tick);
            if due.len() > MAX_INTERVALS {
                return Err(too_many());
            }
            tick = self.tick_after(tick)?;
        }
        Ok(due)
    }

    fn boundary(&self, tick: i64) -> i64 {
        if self.whole_days {
            calendar::start_of_day(calendar::day_of(tick, self.timezone), self.timezone)
        } else {
            tick
        }
    }
}

fn too_many() -> Error {
    Error::usage(format!(
        "that makes more than {} runs, the limit",
        words::thousands(MAX_INTERVALS)
    ))
    .fix("give the schedule a later `start`, or backfill fewer days")
}
