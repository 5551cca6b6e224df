//! A scratch folder in which to run the binary as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use marketkit::core::frame;
use marketkit::polars::prelude::DataFrame;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_marketkit");

/// Three customers and one anonymous sale. [`RFM`] is what they give, worked out by hand.
pub const ORDERS: &str = "\
order_id,customer_id,ordered_at,amount
1,00123,2025-01-05 10:00:00,1200.50
1,00123,2025-01-05 10:00:00,10.25
2,José,2025-01-20 09:30:00,30.00
3,00123,2025-02-14 18:00:00,45.00
4,,2025-03-01 12:00:00,7.75
5,José,2025-02-02 08:00:00,-30.00
6,17850,2025-02-27 23:00:00,99.99
";
pub const MEASURES: &str =
    "select customer_id, recency_days, frequency, monetary from customer_rfm order by 1";
pub const RFM: [&str; 3] = ["00123,15,2,1255.75", "17850,2,1,99.99", "José,40,1,0.00"];

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

pub fn random(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// Each row with commas between its values.
pub fn lines(rows: &DataFrame) -> Vec<String> {
    let cells = |row| {
        rows.columns()
            .iter()
            .map(move |column| frame::text(&column.get(row).unwrap()).unwrap_or_default())
    };
    (0..rows.height())
        .map(|row| cells(row).collect::<Vec<_>>().join(","))
        .collect()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The folder is the project's own, once `new TEMPLATE .` has run or its files are written.
pub struct Sandbox {
    folder: TempDir,
    pub environment: Vec<(&'static str, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            environment: Vec::new(),
        }
    }

    /// A project from a template's simulated data, not yet run.
    pub fn template(name: &str) -> Self {
        let sandbox = Self::new();
        sandbox.ok(&format!("new {name} ."));
        sandbox
    }

    /// An `rfm` project that has run on `orders`, which is the file `in/a.csv`.
    pub fn rfm(orders: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("in/a.csv", orders);
        sandbox.ok("new rfm . --data orders=in --run");
        sandbox
    }

    /// A project whose source `sales` is the folder `in`, with `id`, `who`, `at` and `amount`, and
    /// whose one job is `job`.
    pub fn sales(rows: &str, job: &str) -> Self {
        let sandbox = Self::new();
        let source = "[sources.sales]\npath = 'in'\nevent_time = 'at'\nvalue = 'amount'\nkey = 'id'\n\
            fields = { id.type = 'id', who.type = 'id', at.type = 'timestamp', amount.type = 'money' }\n";
        sandbox.write("marketkit.toml", source);
        sandbox.write("jobs/main.toml", job);
        sandbox.sell("a", rows);
        sandbox
    }

    /// Writes `in/NAME.csv` for [`Sandbox::sales`]. Spaces part its rows.
    pub fn sell(&self, name: &str, rows: &str) {
        self.write(
            &format!("in/{name}.csv"),
            format!("id,who,at,amount\n{}\n", rows.replace(' ', "\n")),
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The text of every file in `exports`, in lower case.
    pub fn exported(&self) -> String {
        let files = walkdir::WalkDir::new(self.path("exports"))
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = files.filter(|entry| entry.file_type().is_file());
        files
            .map(|file| fs::read_to_string(file.path()).unwrap())
            .collect::<String>()
            .to_lowercase()
    }

    /// The text of the report as it reads without scripts, with single spaces.
    pub fn page(&self) -> String {
        let html = self.read("reports/index.html");
        let parts = html
            .split_once("<body")
            .unwrap()
            .1
            .split('<')
            .map(|part| part.split_once('>').map_or("", |own| own.1));
        let text = parts
            .flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
            .join(" ");
        [
            ("&#x27;", "'"),
            ("&#x2f;", "/"),
            ("&quot;", "\""),
            ("&lt;", "<"),
            ("&gt;", ">"),
            ("&amp;", "&"),
        ]
        .iter()
        .fold(text, |text, (from, to)| text.replace(from, to))
    }

    pub fn append(&self, name: &str, text: &str) {
        self.write(name, format!("{}\n{text}\n", self.read(name).trim_end()));
    }

    pub fn prepend(&self, name: &str, text: &str) {
        self.write(name, format!("{text}\n{}", self.read(name)));
    }

    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        assert_has(&self.read(name), &[from]);
        self.write(name, self.read(name).replacen(from, to, 1));
    }

    pub fn set_clock(&mut self, now: &str) {
        self.environment.push(("MARKETKIT_NOW", now.into()));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env("NO_PROXY", "127.0.0.1")
            .envs(self.environment.clone());
        command
    }

    pub fn call(&self, arguments: &str) -> Ran {
        let output = self
            .command(BINARY)
            .args(shell_words::split(arguments).unwrap())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Everything that a call which succeeds prints.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let Ran {
            status,
            stdout,
            stderr,
        } = self.call(arguments);
        assert_eq!(status, 0, "marketkit {arguments}\n{stderr}");
        stdout + &stderr
    }

    /// Asserts that a call exits with `status`, and that its message has each of `parts` and a fix.
    #[track_caller]
    pub fn fails(&self, arguments: &str, status: i32, parts: &[&str]) -> String {
        let ran = self.call(arguments);
        assert_eq!(ran.status, status, "marketkit {arguments}\n{}", ran.stderr);
        assert_has(&ran.stderr, &[parts, &["error: ", "\nfix: "]].concat());
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran.stderr
    }

    /// The one number of a query.
    #[track_caller]
    pub fn number(&self, sql: &str) -> f64 {
        self.value(sql)
            .parse()
            .unwrap_or_else(|_| panic!("{sql} gives {}", self.value(sql)))
    }

    /// Adds a simulator's truth for the sample as the source `truth`.
    pub fn add_truth(&self, simulator: &str) {
        let truth = marketkit::simulate::simulator(simulator)
            .unwrap()
            .run(marketkit::simulate::SAMPLE_SEED, None)
            .truth;
        self.write("truth.csv", truth.unwrap());
        self.append("marketkit.toml", "[sources.truth]\npath = 'truth.csv'");
    }

    /// The result's CSV lines, without the header.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        self.ok(&format!("query --format csv {}", shell_words::quote(sql)))
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.query(sql).join("|")
    }

    /// Each step of the last run with its status, such as `orders:skipped`, by name.
    pub fn statuses(&self) -> String {
        self.query(
            "select step || ':' || status from step_log where run_id = (select max(run_id) from run_log) order by step",
        )
        .join(" ")
    }
}

/// A `[[step]]` of the stage `sql`.
pub fn step(name: &str, query: &str, more: &str) -> String {
    format!("[[step]]\nname = '{name}'\nstage = 'sql'\nquery = \"\"\"{query}\"\"\"\n{more}\n")
}
