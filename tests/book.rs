//! The book's commands, run page by page in an empty folder.
//!
//! In a `console` block, each line under a `$` command must be in what it prints, spacing aside;
//! `…` stands for anything. A block whose first line is `# add to FILE` or
//! `# put at the top of FILE` edits that file. A page's `python` blocks can run after that, as one
//! program.

#![cfg(unix)]

use std::path::Path;

use crate::support::{BINARY, Sandbox, repository};

fn run_page(page: &Path, with_python: bool) -> usize {
    let (text, sandbox) = (std::fs::read_to_string(page).unwrap(), Sandbox::new());
    let path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let (mut folder, mut commands, mut python) = (String::from("."), 0, String::new());
    for (language, block) in text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
    {
        let (first, rest) = block.split_once('\n').unwrap_or_default();
        let existing = |file: &str| std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
        if let Some(file) = first
            .strip_prefix("# add to ")
            .map(|file| format!("{folder}/{file}"))
        {
            sandbox.write(&file, format!("{}\n{rest}", existing(&file)));
        } else if let Some(file) = first
            .strip_prefix("# put at the top of ")
            .map(|file| format!("{folder}/{file}"))
        {
            sandbox.write(&file, format!("{rest}\n{}", existing(&file)));
        } else {
            assert_ne!(
                language,
                "toml",
                "{}: a TOML block does not say where it goes:\n{block}",
                page.display()
            );
        }
        if language == "python" {
            python.push_str(block);
        }
        for entry in format!("\n{block}")
            .split("\n$ ")
            .skip(1)
            .filter(|_| language == "console")
        {
            let (command, expected) = entry.split_once('\n').unwrap_or((entry, ""));
            let output = sandbox
                .command("sh")
                .env("PATH", &path)
                .args(["-c", &format!("cd {folder} && {command} 2>&1")])
                .output()
                .unwrap();
            let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
            let (printed, place) = (
                String::from_utf8(output.stdout).unwrap(),
                format!("{}: {command}", page.display()),
            );
            assert_eq!(
                output.status.success(),
                !expected.contains("error:"),
                "{place}\n{printed}"
            );
            for piece in expected.lines().flat_map(|line| line.split('…')) {
                assert!(
                    squeeze(&printed).contains(&squeeze(piece)),
                    "{place}\ndoes not print `{piece}`:\n{printed}"
                );
            }
            if let Some(next) = command.strip_prefix("cd ") {
                folder = format!("{folder}/{next}");
            }
            commands += 1;
        }
    }
    if with_python {
        assert!(!python.is_empty(), "{} has no Python", page.display());
        let mut command = sandbox.command("python3");
        let output = command
            .current_dir(sandbox.path(&folder))
            .env("PATH", &path)
            .args(["-c", &python])
            .output();
        let output = output.unwrap();
        assert!(
            output.status.success(),
            "{}\n{}",
            page.display(),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    commands
}

fn run_pages(section: &str) {
    let pages = std::fs::read_dir(repository().join("book/src").join(section)).unwrap();
    let pages = pages
        .map(|page| page.unwrap().path())
        .filter(|page| page.is_file());
    assert!(pages.map(|page| run_page(&page, false)).sum::<usize>() > 0);
}

#[test]
fn tutorials() {
    run_pages("tutorials");
}

#[test]
fn guides() {
    run_pages("guides");
}

#[test]
fn reference() {
    run_pages("reference");
}

#[test]
#[ignore = "needs the Python package, which .ci/packages installs"]
fn python_package_runs_its_page() {
    run_page(&repository().join("book/src/guides/python.md"), true);
}

#[test]
#[ignore = "needs pandas and DuckDB"]
fn results_are_read_from_python() {
    run_page(&repository().join("book/src/guides/results.md"), true);
}
