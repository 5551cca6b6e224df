//! Handing tasks to Spark, through a Python process that runs `driver.py`. They talk in lines of
//! JSON.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use bytesize::ByteSize;
use marketkit_core::prelude::*;
use marketkit_store::Files;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::executor::{Errand, Request, Response};

/// Where shards go under `run --engine spark`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SparkSpec {
    /// Such as "yarn" or "spark://host:7077". Unset, it is that of Spark's own settings, else this
    /// machine.
    pub master: Option<String>,
    /// The path of marketkit on the executors. Unset, it is the same as here.
    pub binary: Option<PathBuf>,
    /// What one shard may hold. It lies outside the executor's Java heap. Unset, it is "1GB".
    #[schemars(with = "Option<String>")]
    pub task_memory: Option<ByteSize>,
    /// Spark's own properties, such as `"spark.executor.cores" = "4"`.
    #[serde(default)]
    pub conf: BTreeMap<String, String>,
}

pub struct Spark {
    spec: SparkSpec,
    log: PathBuf,
    /// Started by the first step that needs it, since Java takes seconds to.
    driver: Mutex<Option<Result<Driver>>>,
}

struct Driver {
    process: Child,
    answers: BufReader<ChildStdout>,
    parallelism: u64,
}

impl Spark {
    pub fn new(spec: SparkSpec, warehouse: &Path) -> Self {
        Self {
            spec,
            log: warehouse.join("spark.log"),
            driver: Mutex::default(),
        }
    }

    pub fn task_memory(&self) -> u64 {
        self.spec
            .task_memory
            .map_or(1_000_000_000, |size| size.as_u64().max(1 << 16))
    }

    /// How many tasks Spark would run at once.
    pub fn parallelism(&self) -> Result<u64> {
        self.with_driver(|driver| Ok(driver.parallelism))
    }

    /// Has executors load a source's files, a task for each.
    pub fn load(&self, tasks: Vec<Value>, files: &Files) -> Result<Vec<Value>> {
        self.execute(tasks.into_iter().map(Errand::Load), files)
    }

    pub(super) fn execute<T: DeserializeOwned>(
        &self,
        tasks: impl Iterator<Item = Errand>,
        files: &Files,
    ) -> Result<Vec<T>> {
        let folder = files
            .folder()
            .canonicalize()
            .map_err(|error| Error::io("find", files.folder(), error))?;
        let version = env!("CARGO_PKG_VERSION");
        let requests = tasks.map(|task| {
            serde_json::to_string(&Request {
                version: version.into(),
                folder: folder.clone(),
                task,
            })
        });
        let requests = json!(requests.collect::<Result<Vec<_>, _>>()?);
        let answers: Vec<String> = self.with_driver(|driver| self.ask(driver, &requests))?;
        let answers = answers
            .iter()
            .map(|answer| serde_json::from_str(answer))
            .collect::<Result<Vec<Response>, _>>()?;
        files
            .unpublished()
            .extend(answers.iter().flat_map(|answer| answer.new_files.clone()));
        let reply = |answer: Response| Ok(serde_json::from_str(&answer.reply?)?);
        answers.into_iter().map(reply).collect()
    }

    fn with_driver<T>(&self, work: impl FnOnce(&mut Driver) -> Result<T>) -> Result<T> {
        let mut driver = self.driver.lock();
        driver
            .get_or_insert_with(|| self.start())
            .as_mut()
            .map_err(|error| error.clone())
            .and_then(work)
    }

    fn start(&self) -> Result<Driver> {
        let python = ["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"]
            .into_iter()
            .find_map(std::env::var_os)
            .unwrap_or("python3".into());
        let log = File::create(&self.log).map_err(|error| Error::io("write", &self.log, error))?;
        let mut command = Command::new(&python);
        // From its own folder, so that Python imports nothing from the project's.
        command.current_dir(self.log.parent().unwrap_or(Path::new(".")));
        command
            .args(["-c", include_str!("driver.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log);
        let mut process = command.spawn().map_err(|error| {
            Error::usage(format!("cannot start {}: {error}", python.display()))
                .fix("install Python and Java 17, run `pip install pyspark`, and name that Python in PYSPARK_PYTHON")
        })?;
        let answers = BufReader::new(
            process
                .stdout
                .take()
                .ok_or_else(|| self.failed("its driver has no output"))?,
        );
        let mut driver = Driver {
            process,
            answers,
            parallelism: 0,
        };
        let binary = self.spec.binary.clone().map_or_else(crate::program, Ok)?;
        driver.parallelism = self.ask(
            &mut driver,
            &json!({ "master": self.spec.master, "conf": self.spec.conf, "binary": binary }),
        )?;
        Ok(driver)
    }

    fn ask<T: DeserializeOwned>(&self, driver: &mut Driver, question: &Value) -> Result<T> {
        let mut line = String::new();
        // A driver that has died shows in the answer.
        let _ = driver
            .process
            .stdin
            .as_mut()
            .map(|input| input.write_all(format!("{question}\n").as_bytes()));
        let _ = driver.answers.read_line(&mut line);
        let answer: Result<T, String> =
            serde_json::from_str(&line).map_err(|_| self.failed("its driver has stopped"))?;
        answer.map_err(|cause| self.failed(&cause))
    }

    fn failed(&self, cause: &str) -> Error {
        Error::failed(format!("Spark failed: {cause}")).fix(format!(
            "it needs `pip install pyspark` and Java 17, and each executor needs marketkit; Spark's own messages are in {}",
            self.log.display()
        ))
    }
}

impl Drop for Driver {
    /// The end of its input tells it to stop Spark.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
