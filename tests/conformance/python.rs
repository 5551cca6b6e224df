//! Every stage's example as a job, for the Python package to be compared with.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use marketkit::core::StageKind;
use marketkit::core::prelude::*;
use marketkit::runner::{Engine, JobBuilder, Progress, ProjectBuilder, RunOptions, StepBuilder};
use marketkit::{STAGES, json};
use serde_json::Value;

use super::tables::{ZONE, table};
use super::{context, packages, parameters};
use crate::support::{Sandbox, repository};

/// Writes one of the examples' tables.
#[derive(Deserialize, JsonSchema)]
struct Example {
    of: String,
}

impl StageConfig for Example {
    const NAME: &'static str = "example";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "";
}

impl Stage for Example {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(Vec::new())
    }

    fn run(&self, _: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(Outcome::new(table(&self.of).lazy(), Default::default()))
    }
}

/// Runs the job, and leaves its tables in the stage's folder. Returns what Python needs to repeat it.
fn run_example(kind: &StageKind, sandbox: &Sandbox, stages: &'static [StageKind]) -> Value {
    let step = kind.configure(parameters(kind)).unwrap();
    let inputs = std::collections::BTreeSet::from_iter(
        step.inputs().unwrap().into_iter().map(|own| own.table),
    );
    let given = kind.example.parse::<toml::Table>().unwrap().into_iter();
    let own = given.fold(
        StepBuilder::new("result", kind.name),
        |own, (key, value)| own.set(&key, value),
    );
    let job = inputs
        .iter()
        .fold(JobBuilder::new("example").step(own), |job, name| {
            job.step(StepBuilder::new(name, "example").set("of", name.as_str()))
        });
    let secret = packages::secret();
    let key = format!("{}/keys/secret.key", kind.name);
    sandbox.write(&key, [&secret.id.to_le_bytes()[..], &secret.bytes].concat());
    fs::set_permissions(sandbox.path(&key), fs::Permissions::from_mode(0o600)).unwrap();
    let project = ProjectBuilder::new(sandbox.path(kind.name))
        .set("timezone", ZONE.name())
        .job(job);
    let engine = Engine::new(project.build(stages).unwrap(), |_: Progress| {});
    let as_of = context().as_of().map(|day| day.to_string());
    let options = RunOptions {
        as_of: as_of.clone(),
        ..RunOptions::default()
    };
    engine
        .run(&options)
        .unwrap_or_else(|error| panic!("{}: {error}", kind.name));

    let sides = step.side_tables();
    let names = inputs
        .iter()
        .map(String::as_str)
        .chain(sides.iter().map(|own| own.1.as_str()))
        .chain(["result"]);
    for name in names {
        let mut rows = engine.query(&format!("select * from {name}")).unwrap();
        let file = fs::File::create(sandbox.path(&format!("{}/{name}.parquet", kind.name)));
        ParquetWriter::new(file.unwrap()).finish(&mut rows).unwrap();
    }
    json!({
        "parameters": parameters(kind),
        "inputs": inputs,
        "sides": sides,
        "timezone": ZONE.name(),
        "as_of": as_of.filter(|_| step.properties().depends_on_time),
    })
}

#[test]
#[ignore = "needs the Python package, which .ci/packages installs"]
fn python_package_gives_the_tables_of_a_job() {
    let (sandbox, stages) = (
        Sandbox::new(),
        marketkit::stages_with(&[StageKind::of::<Example>()]),
    );
    // A release has new noise each time.
    let repeatable = STAGES.iter().filter(|kind| kind.name != "private_totals");
    let examples: Value = repeatable
        .map(|kind| (kind.name, run_example(kind, &sandbox, stages)))
        .collect();
    sandbox.write("examples.json", examples.to_string());
    let script = repository().join("tests/python/examples.py");
    let output = sandbox.command("python3").arg(script).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}
