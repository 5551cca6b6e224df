//! What happened: runs, their steps, events and alerts.

use marketkit_core::calendar::Interval;
use marketkit_core::prelude::*;
use rusqlite::types::Value;

use crate::Store;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Debug,
    #[default]
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: i64,
    pub run: Option<i64>,
    pub job: Option<String>,
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub raised_at: i64,
    pub run: Option<i64>,
    pub job: String,
    pub name: String,
    /// `mail`, `webhook`, or `none` for one that is only listed. Addresses stay in the project.
    pub channel: String,
    pub subject: String,
    pub body: String,
}

pub struct PendingAlert {
    pub id: i64,
    pub alert: Alert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
pub struct RunEnd {
    pub run: i64,
    pub status: RunStatus,
    pub seconds: f64,
    pub interval: Option<Interval>,
    pub message: Option<String>,
    pub steps: Vec<StepLog>,
}

#[derive(Clone, Debug, Default)]
pub struct StepLog {
    pub step: String,
    pub stage: String,
    pub status: &'static str,
    pub rows_in: Option<u64>,
    pub rows_out: Option<u64>,
    pub rows_dropped: Option<u64>,
    pub seconds: f64,
    pub attempts: u32,
    pub message: Option<String>,
}

/// The tables that SQL can read from the log, each with its query.
pub const LOG_TABLES: [(&str, &str); 4] = [
    (
        "run_log",
        "select id as run_id, job, trigger, status, started_at, seconds, interval_start, interval_end, message from runs order by id",
    ),
    ("step_log", "select * from steps order by rowid"),
    (
        "event_log",
        "select id as event_id, at as logged_at, run_id, job, severity, message from events order by id",
    ),
    (
        "alert_log",
        "select id as alert_id, raised_at, run_id, job, name, channel, \
         case when delivered_at is not null then 'delivered' when channel = 'none' then 'listed' else 'pending' end as status, \
         attempts, delivered_at, subject, body, last_error from alerts order by id",
    ),
];

fn lower(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

pub(crate) fn append(
    store: &Store,
    events: &[Event],
    alerts: &[Alert],
    run_end: Option<&RunEnd>,
) -> Result<()> {
    for Event {
        at,
        run,
        job,
        severity,
        message,
    } in events
    {
        store.execute(
            "insert into events (at, run_id, job, severity, message) values (?, ?, ?, ?, ?)",
            (at, run, job, lower(severity), message),
        )?;
    }
    for Alert {
        raised_at,
        run,
        job,
        name,
        channel,
        subject,
        body,
    } in alerts
    {
        let sql = "insert into alerts (raised_at, run_id, job, name, channel, subject, body) values (?, ?, ?, ?, ?, ?, ?)";
        store.execute(sql, (raised_at, run, job, name, channel, subject, body))?;
    }
    let Some(RunEnd {
        run,
        status,
        seconds,
        interval,
        message,
        steps,
    }) = run_end
    else {
        return Ok(());
    };
    let (start, end) = interval
        .map(|interval| (interval.start, interval.end))
        .unzip();
    let sql = "update runs set status = ?, seconds = round(?, 3), interval_start = ?, interval_end = ?, message = ? where id = ?";
    store.execute(sql, (lower(status), seconds, start, end, message, run))?;
    for StepLog {
        step,
        stage,
        status,
        rows_in,
        rows_out,
        rows_dropped,
        seconds,
        attempts,
        message,
    } in steps
    {
        store.execute(
            "insert into steps values (?, ?, ?, ?, ?, ?, ?, round(?, 3), ?, ?)",
            (
                run,
                step,
                stage,
                status,
                rows_in,
                rows_out,
                rows_dropped,
                seconds,
                attempts,
                message,
            ),
        )?;
    }
    Ok(())
}

impl Store {
    /// Logs a run as open, so that one that dies leaves a trace.
    pub fn start_run(&self, job: &str, trigger: &str, now: i64) -> Result<i64> {
        self.execute(
            "insert into runs (job, trigger, status, started_at) values (?, ?, 'running', ?)",
            (job, trigger, now),
        )?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn pending_alerts(&self) -> Result<Vec<PendingAlert>> {
        let sql = "select id, raised_at, run_id, job, name, channel, subject, body from alerts where delivered_at is null and channel <> 'none' order by id";
        self.select(sql, [], |row| {
            let (id, raised_at, run, job, name, channel, subject, body) = row.try_into()?;
            Ok(PendingAlert {
                id,
                alert: Alert {
                    raised_at,
                    run,
                    job,
                    name,
                    channel,
                    subject,
                    body,
                },
            })
        })
    }

    /// Notes an attempt to deliver an alert: when it arrived, or why it did not.
    pub fn note_delivery(&self, alert: i64, outcome: Result<i64, &str>) -> Result<()> {
        self.execute(
            "update alerts set attempts = attempts + 1, delivered_at = ?, last_error = ? where id = ?",
            (outcome.ok(), outcome.err(), alert),
        )
        .map(drop)
    }

    /// One of [`LOG_TABLES`], or `None` for another name.
    pub fn log_table(&self, name: &str, timezone: Tz) -> Result<Option<DataFrame>> {
        let Some((_, sql)) = LOG_TABLES.iter().find(|(table, _)| *table == name) else {
            return Ok(None);
        };
        self.check_seals(&crate::seals::LOG)?;
        let statement = self
            .connection
            .prepare(sql)
            .map_err(crate::catalogue::failed)?;
        let names: Vec<&str> = statement.column_names().collect();
        let rows: Vec<Vec<Value>> = self.select(sql, [], |row| {
            (0..names.len()).map(|column| row.get(column)).collect()
        })?;
        let column = |(index, &name): (usize, &&str)| {
            let values = rows.iter().map(|row| &row[index]);
            let integers = || {
                values
                    .clone()
                    .map(|value| {
                        if let Value::Integer(number) = value {
                            Some(*number)
                        } else {
                            None
                        }
                    })
                    .collect::<Int64Chunked>()
            };
            let column = match name {
                _ if name.ends_with("_at") || name.starts_with("interval_") => {
                    calendar::timestamps(name, integers(), timezone)
                }
                _ if name.ends_with("_id") || name.starts_with("rows_") || name == "attempts" => {
                    integers().into_column()
                }
                "seconds" => values
                    .map(|value| {
                        if let Value::Real(number) = value {
                            Some(*number)
                        } else {
                            None
                        }
                    })
                    .collect::<Float64Chunked>()
                    .into_column(),
                _ => values
                    .map(|value| {
                        if let Value::Text(text) = value {
                            Some(text.as_str())
                        } else {
                            None
                        }
                    })
                    .collect::<StringChunked>()
                    .into_column(),
            };
            column.with_name(name.into())
        };
        Ok(Some(DataFrame::new(
            rows.len(),
            names.iter().enumerate().map(column).collect(),
        )?))
    }
}
