//! What `marketkit.toml` and the job files hold. The doc comments are the book's reference.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use marketkit_core::chart::OneOrMany;
use marketkit_core::prelude::*;
use marketkit_delivery::alerts::{AlertSpec, MailSpec};
use marketkit_delivery::exports::ExportSpec;
use marketkit_exec::{SparkSpec, WriteMode};
use marketkit_ingest::{Layout, SourceSpec};
use marketkit_store::Severity;
use schemars::schema_for;
use serde_json::{Map, Value};

/// Each kind of table in a project's files, with its JSON Schema.
pub fn config_schemas() -> Vec<(&'static str, Value)> {
    vec![
        ("marketkit.toml", schema_for!(ProjectFile).to_value()),
        ("jobs/NAME.toml", schema_for!(JobFile).to_value()),
        (
            "[[step]] and [[on_error]]",
            schema_for!(StepOptions).to_value(),
        ),
        ("chart", schema_for!(Chart).to_value()),
        ("layouts/NAME.toml", schema_for!(Layout).to_value()),
    ]
}

use crate::branding::ReportSpec;

/// Settings of the whole project.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectFile {
    /// The IANA zone of days, and of times that carry no zone.
    #[serde(default = "utc")]
    pub timezone: String,
    /// The currency of all amounts. Unset, it is the one in the data, else unnamed.
    pub currency: Option<String>,
    /// A run fails when more than this share of a source's rows, or of those it has just read, are
    /// rejects.
    #[serde(default = "five_percent")]
    pub max_reject_share: f64,
    /// How long `vacuum` keeps history and temporary tables.
    #[serde(default = "four_weeks")]
    pub lifetime: Span,
    /// The least severe event that is logged and printed: "debug", "info", "warning" or "error".
    #[serde(default)]
    pub log_level: Severity,
    /// The memory that a run plans with, such as "4GB". Unset, it is 80% of what the machine or
    /// container allows.
    #[schemars(with = "Option<String>")]
    pub memory_limit: Option<ByteSize>,
    /// For `run --engine spark`.
    #[serde(default)]
    pub spark: SparkSpec,
    /// The files to load, by the name of their table.
    #[serde(default)]
    pub sources: BTreeMap<String, SourceSpec>,
    /// Sources from which nothing leaves but through a private step, by the name of their ledger.
    #[serde(default)]
    pub privacy: BTreeMap<String, PrivacySpec>,
    /// How the report looks.
    #[serde(default)]
    pub report: ReportSpec,
    /// How alerts are mailed.
    #[serde(default)]
    pub mail: MailSpec,
    /// When to tell whom.
    #[serde(default)]
    pub alert: Vec<AlertSpec>,
}

fn utc() -> String {
    "UTC".into()
}

fn five_percent() -> f64 {
    0.05
}

fn four_weeks() -> Span {
    Span::days(28)
}

/// Protected sources, and what may be spent on them.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrivacySpec {
    /// The sources.
    pub sources: Vec<String>,
    /// Their column that names the unit of privacy.
    #[serde(default = "person_id")]
    pub person: String,
    /// The most epsilon of all releases together.
    pub budget: f64,
    /// The most delta.
    pub delta_budget: f64,
    /// The id of the ledger in the warehouse, from `new` or `budget --start`.
    pub ledger: Option<String>,
}

fn person_id() -> String {
    "person_id".into()
}

/// Steps whose tables are published together. The file's name is the job's.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobFile {
    /// The heading of its report.
    pub title: Option<String>,
    /// The steps that come first in the report, in order. One without charts shows its table. The
    /// first chart stands beside what to do next.
    #[serde(default)]
    pub report: Vec<String>,
    /// A file with this job's page alone and all that it needs, besides `reports/index.html`.
    pub report_file: Option<String>,
    /// Its view of each channel's return. The front page has the views of two or more jobs side by
    /// side.
    pub returns: Option<ReturnsSpec>,
    /// Jobs that run first. A job also follows those whose tables it reads.
    #[serde(default)]
    pub after: Vec<String>,
    /// When `marketkit schedule` runs it.
    pub schedule: Option<ScheduleSpec>,
    /// Values for `$name` in queries and parameters.
    #[serde(default)]
    pub variables: BTreeMap<String, Value>,
    /// How often a load or a step that failed is tried again, up to 100.
    #[serde(default)]
    pub retries: u32,
    /// The wait before the first retry. It doubles each time, up to an hour.
    #[serde(default = "ten_seconds")]
    pub retry_wait: Span,
    /// How long one step may take.
    pub time_limit: Option<Span>,
    /// The steps.
    #[serde(default)]
    pub step: Vec<Map<String, Value>>,
    /// What must hold before the tables are published.
    #[serde(default)]
    pub check: Vec<CheckSpec>,
    /// Where tables go once they are published.
    #[serde(default)]
    pub export: Vec<ExportSpec>,
    /// The `barred` table of a `consent` step. Besides those who opted out, every export of the
    /// project then leaves out those who have not said yes.
    pub suppresses: Option<String>,
    /// Steps that run after a failure, with `$run_id` and `$error`.
    #[serde(default)]
    pub on_error: Vec<Map<String, Value>>,
}

fn ten_seconds() -> Span {
    Span::seconds(10)
}

/// What a job holds that each channel brings back.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReturnsSpec {
    /// The heading of its column.
    pub label: String,
    /// A table of `channel`, `spend` and `roas`. It may have an interval in `lower` and `upper`,
    /// `first_day` and `last_day`, `currency`, a `unit` where the return is not money, and a
    /// `note`. The note of a row without a channel is about the whole view.
    pub table: String,
    /// A sentence or two on what this view counts.
    pub counts: String,
    /// What `lower` and `upper` are, such as "90% interval".
    pub interval: Option<String>,
    /// What other views call this one's channels, such as `{ "Google Ads" = "Paid Search" }`. Names
    /// that differ only in case, spacing or a last word `spend` match anyway.
    #[serde(default)]
    pub channels: BTreeMap<String, String>,
}

/// Times in the project's zone. Give `cron` or `every`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSpec {
    /// Five fields: minute, hour, day of the month, month, day of the week.
    pub cron: Option<String>,
    /// A number of minutes, hours, days, weeks, months or years, counted from `start`.
    pub every: Option<Span>,
    /// The time of day for `every`, such as "02:30". Unset, it is midnight.
    pub at: Option<String>,
    /// The first day, or day and time, with a run. Unset, the first run is the latest that is due.
    pub start: Option<String>,
    /// The last day, or day and time, with a run.
    pub end: Option<String>,
}

/// What a step takes besides its stage's own parameters.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepOptions {
    /// Lower-case letters, digits and `_`. It is also the table that the step writes.
    pub name: String,
    /// One of `marketkit stages`.
    pub stage: String,
    /// A sentence for `check` and the report.
    pub description: Option<String>,
    /// A [chart](#chart) of its table for the report, or a list of them.
    #[schemars(with = "Option<OneOrMany<Chart>>")]
    pub chart: Option<Value>,
    /// Another table to write. The writers of one table run in file order.
    pub into: Option<String>,
    /// "replace", "append", "merge" or "partitions".
    #[serde(default)]
    pub write: WriteMode,
    /// For "merge", the columns that identify a row; for "partitions", those whose values are
    /// replaced as a whole.
    #[serde(default)]
    pub write_key: Vec<String>,
    /// Read only the rows that the first input has gained since the step last succeeded.
    #[serde(default)]
    pub only_new: bool,
    /// A condition in SQL. When it is not true, the step is passed over and its table stays as it
    /// is.
    pub when: Option<String>,
    /// Makes one step for each value, named after it, with the value as `$item`.
    pub for_each: Option<Vec<Value>>,
    /// Variables to set from the columns of the same names in the step's one row. They are kept for
    /// the next run.
    #[serde(default)]
    pub sets: Vec<String>,
    /// `vacuum` drops the table once it has not been written for the project's `lifetime`.
    #[serde(default)]
    pub temporary: bool,
    /// Overrides the job's.
    pub retries: Option<u32>,
    /// Overrides the job's.
    pub retry_wait: Option<Span>,
    /// Overrides the job's.
    pub time_limit: Option<Span>,
}

/// One test. Its offending rows go to the table `check_NAME`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckSpec {
    /// Unset, it is made from the table and the kind of test.
    pub name: Option<String>,
    /// "block" fails the run and publishes nothing; "warn" publishes with a warning;
    /// "publish_and_fail" publishes, and the run then fails.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// What holds when it passes, for messages: "every order has a customer".
    pub promise: Option<String>,
    /// The table to test, for all but `query`.
    pub table: Option<String>,
    /// Columns that must have a value in every row.
    pub not_null: Option<Vec<String>>,
    /// Columns whose values together must not repeat.
    pub unique: Option<Vec<String>>,
    /// The column that `accepted`, `min`, `max` and `fresh_within` test.
    pub column: Option<String>,
    /// The only values allowed, besides null.
    pub accepted: Option<Vec<Value>>,
    /// The least value allowed.
    pub min: Option<Value>,
    /// The greatest value allowed.
    pub max: Option<Value>,
    /// How old the latest time may be: at the scheduled time or `--as-of`, else now.
    pub fresh_within: Option<Span>,
    /// The largest share of its rows that the table may lose from one run to the next.
    pub max_drop: Option<f64>,
    /// A query that must return no rows.
    pub query: Option<String>,
    /// A second query. `query` must then return the same rows as this one.
    pub agrees_with: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Block,
    Warn,
    PublishAndFail,
}
