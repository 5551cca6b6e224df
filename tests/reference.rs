//! The book's generated pages are what the code says today. `UPDATE_BOOK=1` writes them anew.

use clap::CommandFactory;
use marketkit::STAGES;
use marketkit::cli::{Arguments, parameter_rows};
use serde_json::Value;

use crate::support::{Sandbox, repository};

/// `file` starts from the repository.
pub fn assert_generated(file: &str, text: &str) {
    let path = repository().join(file);
    if std::env::var_os("UPDATE_BOOK").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "{file} is out of date; its first line says how to update it"
    );
}

fn assert_current(page: &str, title: &str, body: String) {
    assert_generated(
        &format!("book/src/reference/{page}"),
        &format!(
            "<!-- Generated: UPDATE_BOOK=1 cargo test --workspace reference -->\n# {title}\n{body}"
        ),
    );
}

fn section(title: &str, schema: &Value) -> String {
    let row = |[name, default, meaning]: [String; 3]| {
        format!(
            "| `{name}` | {default} | {} |\n",
            meaning.replace('|', "\\|")
        )
    };
    let rows: String = parameter_rows(schema).into_iter().map(row).collect();
    format!(
        "\n## {title}\n\n{}\n\n| key | default | meaning |\n|---|---|---|\n{rows}",
        schema["description"].as_str().unwrap()
    )
}

#[test]
fn stages() {
    let stage = |kind: &marketkit::core::StageKind| {
        format!(
            "{}\n```ini\nstage = \"{}\"\n{}\n```\n",
            section(kind.name, &kind.json_schema()),
            kind.name,
            kind.example
        )
    };
    assert_current("stages.md", "Stages", STAGES.iter().map(stage).collect());
}

#[test]
fn project_files() {
    let files = marketkit::runner::config_schemas();
    assert_current(
        "project.md",
        "Project files",
        files
            .iter()
            .map(|(name, schema)| section(&format!("`{name}`"), schema))
            .collect(),
    );
}

#[test]
fn commands() {
    let sandbox = Sandbox::new();
    let help = |name: &str| format!("\n```text\n{}```\n", sandbox.ok(&format!("{name} --help")));
    let each: String = Arguments::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .map(|command| {
            format!(
                "\n## {0}\n{1}",
                command.get_name(),
                help(command.get_name())
            )
        })
        .collect();
    assert_current("commands.md", "Commands", help("") + &each);
    assert_current(
        "templates.md",
        "Templates",
        format!("\n```text\n{}```\n", sandbox.ok("templates")),
    );
}
