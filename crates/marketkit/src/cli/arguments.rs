//! The command line's grammar. Its doc comments are `--help` and the book's reference.

use std::path::PathBuf;

use chrono::NaiveDate;
use clap::{Args, Parser, Subcommand, ValueEnum};
use marketkit_core::calendar;
use marketkit_runner::Span;

/// Marketing analytics jobs: from the files you have to a report you can defend.
#[derive(Parser)]
#[command(
    name = "marketkit",
    version,
    after_help = "Exit status: 0 if everything passed, 1 if the work failed, 2 if the call or the project is wrong."
)]
pub struct Arguments {
    /// Work in this project's folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true
    )]
    pub(super) folder: PathBuf,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// List the templates with their sources and settings
    Templates {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Say what each file in a folder is, and print the `new` commands that would run on them
    Suggest {
        /// The folder, such as that of your downloads
        #[arg(value_name = "FOLDER")]
        dir: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write a project from a template
    New {
        /// One of `marketkit templates`, a folder, or a git URL
        template: String,
        /// The folder to write
        dir: PathBuf,
        #[command(flatten)]
        choices: Choices,
        /// Make it a Cargo package too, with a stage of its own; it depends on this checkout or git
        /// URL of marketkit
        #[arg(long, value_name = "ORIGIN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
        rust: Option<String>,
    },
    /// Add another template's job to the project
    Add {
        /// One of `marketkit templates`, a folder, or a git URL
        template: String,
        #[command(flatten)]
        choices: Choices,
    },
    /// Change settings, and keep your edits and comments
    Set {
        /// As for `new --set`, or SOURCE.path; JOB.KEY is one job's, and nothing after = unsets it
        #[arg(value_name = "KEY=VALUE", required = true)]
        settings: Vec<String>,
    },
    /// Save the project as a template, without its data or secrets
    Save {
        /// The folder to write
        dir: PathBuf,
    },
    /// Validate the project without running it, and print the chain
    Check {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Load what is new, run what is out of date, and write the report
    Run {
        /// Only this job, after the steps of other jobs whose tables it reads
        job: Option<String>,
        /// See nothing after this day, or from this day and time on
        #[arg(long, value_name = "DATE")]
        as_of: Option<String>,
        /// Run only what this table needs
        #[arg(long, value_name = "TABLE", value_delimiter = ',')]
        select: Vec<String>,
        /// Recompute everything from the stored sources
        #[arg(long)]
        full_refresh: bool,
        /// Give one of the job's variables another value
        #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
        variables: Vec<(String, String)>,
        /// Print where the time and memory went
        #[arg(long)]
        profile: bool,
        /// Print each step's status, rows and time as JSON, also after a failure
        #[arg(long, conflicts_with = "profile")]
        json: bool,
        /// Where steps that can be split run
        #[arg(long, value_enum, default_value_t = Place::Local)]
        engine: Place,
        /// With `--engine spark`, the cluster, in place of the project's
        #[arg(long, value_name = "URL")]
        master: Option<String>,
    },
    /// Carry out one order of `run --engine spark`, from standard input
    #[command(hide = true)]
    Work,
    /// Open the report in your browser
    Open,
    /// Write the report again from what is published, or as one file to send
    Report {
        /// Write one HTML file that needs nothing beside it, and has no lists of people
        #[arg(long, value_name = "FILE")]
        single_file: Option<PathBuf>,
        /// Keep the lists of people in that file
        #[arg(long, requires = "single_file")]
        with_people: bool,
    },
    /// Run SQL over the project's tables, or straight on files
    Query(Query),
    /// Keep the current tables as Parquet files for BI tools, and print DuckDB views of them
    Views {
        /// Remove the files, and stop keeping them
        #[arg(long)]
        remove: bool,
    },
    /// Show the last runs, with each step's status, rows and time
    Runs {
        /// Only this run
        run: Option<i64>,
        /// How many runs
        #[arg(long, value_name = "N", default_value_t = 10)]
        last: u32,
        #[command(flatten)]
        output: Output,
    },
    /// Show the rows that could not be read, or load them once corrected
    Rejects {
        /// Load this file, which is `rejects --format csv` with `raw` corrected, and run
        #[arg(long, value_name = "FILE")]
        replay: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Show a table's snapshots
    History {
        /// The table
        table: String,
        #[command(flatten)]
        output: Output,
    },
    /// Trace one customer or conversion from file lines to results
    Explain {
        /// What the id is of: `customer` looks in the column customer_id, `conversion` in
        /// conversion_id
        kind: String,
        /// The id
        #[arg(allow_hyphen_values = true)]
        id: String,
        #[command(flatten)]
        output: Output,
    },
    /// Compare two runs: rows, totals, and what caused the change
    Diff {
        /// The earlier run; by default the one before the later
        from: Option<i64>,
        /// The later run; by default the last that published anything
        to: Option<i64>,
        /// Only this table, with the rows that differ
        #[arg(long)]
        table: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Run a job for past days
    Backfill(Backfill),
    /// Run jobs when their schedules say so, until stopped
    Schedule {
        /// Do what is due and exit, for cron, systemd or Airflow
        #[arg(long, conflicts_with = "json")]
        once: bool,
        /// Show each schedule's state, and run nothing
        #[arg(long, conflicts_with = "once")]
        list: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Take a job off its schedule
    Suspend {
        /// The job
        job: String,
    },
    /// Put a suspended or quarantined job back on its schedule
    Resume {
        /// The job
        job: String,
    },
    /// Show the alerts that have been raised
    Alerts {
        /// First try again those that are not delivered
        #[arg(long)]
        send: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show the event log
    Events {
        /// How many events
        #[arg(long, value_name = "N", default_value_t = 50)]
        last: u32,
        #[command(flatten)]
        output: Output,
    },
    /// Restore an earlier state of a table, as a new snapshot
    Rollback {
        /// The table
        table: String,
        /// A snapshot_id from `history`; by default the one before the current
        snapshot: Option<i64>,
    },
    /// Drop old history and temporary tables, and merge small files
    Vacuum {
        /// In place of the project's `lifetime`, such as 7d or 0s
        #[arg(long, value_name = "AGE")]
        older_than: Option<Span>,
    },
    /// Check every stored file against its checksum, and say what is lost or damaged
    Verify {
        /// Give up what is lost and cannot be made anew, such as old snapshots; a private release
        /// is then paid for again
        #[arg(long)]
        drop_lost: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Copy the project and its warehouse into a new folder; a run may go on meanwhile
    Backup {
        /// The folder to write
        dir: PathBuf,
    },
    /// Count the recorded opt-outs by where they came from
    OptOuts {
        /// Only those of the person with this customer id, address or phone
        who: Option<String>,
        /// Give up a record that is lost or damaged, and start one from today's files
        #[arg(long, conflicts_with = "who")]
        rebuild: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Record that someone must not be contacted, and take them out of the exports
    OptOut {
        /// A customer id, an address, or a phone with its +
        who: String,
    },
    /// Lift someone's opt-outs; the next run puts them back in the exports
    OptIn {
        /// A customer id, an address, or a phone with its +
        #[arg(required_unless_present = "from")]
        who: Option<String>,
        /// Drop all that were read by mistake from this table, or TABLE.COLUMN
        #[arg(long, value_name = "TABLE", conflicts_with = "who")]
        from: Option<String>,
    },
    /// Remove a file's rows, or one customer from every table, all history and the exports, then
    /// run
    Forget {
        /// `file`, `email`, or what the id is of, such as `customer`
        kind: String,
        /// The file's name, the address, or the id
        #[arg(allow_hyphen_values = true)]
        name: String,
    },
    /// Show what has been spent of each privacy budget, and what is left
    Budget {
        /// Make a ledger for each protected source that has never had one
        #[arg(long)]
        start: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Show the margins to expect of a private release, from sizes that you state; it reads no data
    /// and costs nothing
    Margins(Margins),
    /// Size a test on people: how many it needs for a lift, or what lift so many can find
    SampleSize(super::sample_size::Arguments),
    /// List the stages and their parameters
    Stages {
        /// Only this stage, with an example
        stage: Option<String>,
        /// Print JSON Schemas
        #[arg(long)]
        json: bool,
    },
    /// Write the JSON Schemas by which an editor checks the project's files
    Schema,
    /// Print the script with which a shell completes marketkit's commands
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write simulated data with its planted truth
    Simulate {
        #[arg(help = simulators())]
        kind: String,
        /// The folder to write to
        dir: PathBuf,
        /// How many customers, campaigns or weeks, up to 5,000,000
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
        size: Option<u32>,
        /// Another seed gives other data
        #[arg(long, default_value_t = marketkit_simulate::SAMPLE_SEED)]
        seed: u64,
    },
}

fn simulators() -> String {
    let names = marketkit_simulate::SIMULATORS.iter().map(|own| own.name);
    format!("One of {}", Vec::from_iter(names).join(", "))
}

#[derive(Args)]
pub(super) struct Query {
    /// One SELECT, `show tables` or `describe TABLE`; a path in quotes is a file: from 'orders.csv'
    #[arg(allow_hyphen_values = true)]
    pub sql: String,
    /// By default a table, or what the name of --output ends in. In CSV, text that a spreadsheet
    /// would run as a formula gets an apostrophe in front
    #[arg(long, value_enum)]
    pub format: Option<ResultFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// Write the result to this file
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// How to read the files: date_order, decimal_mark, separator, encoding, sheet, skip or
    /// max_reject_share
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum ResultFormat {
    Table,
    Csv,
    Json,
    Parquet,
    Xlsx,
}

#[derive(Args)]
pub(super) struct Margins {
    /// What the release would spend; give several to compare them
    #[arg(long, value_delimiter = ',', default_value = "1")]
    pub epsilon: Vec<f64>,
    /// The chance that its guarantee fails
    #[arg(long, default_value_t = 1e-6)]
    pub delta: f64,
    /// The sizes of groups
    #[arg(
        long,
        value_name = "N",
        value_delimiter = ',',
        default_value = "100,1000,10000"
    )]
    pub people: Vec<u32>,
    /// The most groups in which one person counts
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub max_segments: usize,
    /// With totals too: the most that one person adds to a group's
    #[arg(long, value_name = "AMOUNT")]
    pub value_max: Option<f64>,
    /// Gaussian noise in place of Laplace
    #[arg(long)]
    pub gaussian: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub(super) struct Choices {
    /// A source's file, folder or glob, or an s3:// or postgres:// address; without it the source
    /// gets simulated data
    #[arg(long, value_name = "SOURCE=PATH")]
    pub data: Vec<String>,
    /// The column that holds a field; nothing after = means none
    #[arg(long, value_name = "SOURCE.FIELD=COLUMN")]
    pub map: Vec<String>,
    /// A setting of the template; lists are comma-separated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Run it at once
    #[arg(long)]
    pub run: bool,
}

#[derive(Args)]
pub(super) struct Backfill {
    /// By default the only job that writes by interval
    pub job: Option<String>,
    /// The first day
    #[arg(long, value_name = "DATE", value_parser = day, requires = "to", required_unless_present = "base")]
    pub from: Option<NaiveDate>,
    /// The last day
    #[arg(long, value_name = "DATE", value_parser = day, requires = "from")]
    pub to: Option<NaiveDate>,
    /// The day that --window counts from
    #[arg(long, value_name = "DATE", value_parser = day, requires = "window", conflicts_with = "from")]
    pub base: Option<NaiveDate>,
    /// Day offsets and ranges, such as '(-4,-2],0'
    #[arg(long, allow_hyphen_values = true, requires = "base")]
    pub window: Option<String>,
    /// How many days to compute at once, up to 64
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub parallel: u8,
    /// Print the days, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Raise and send alerts as a run would
    #[arg(long)]
    pub alerts: bool,
}

#[derive(Args, Clone, Copy)]
pub(super) struct Output {
    /// In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Output {
    pub fn format(self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

fn day(text: &str) -> Result<NaiveDate, &'static str> {
    calendar::parse_day(text).ok_or("write a day that exists as 2025-01-31")
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Place {
    Local,
    Spark,
}
