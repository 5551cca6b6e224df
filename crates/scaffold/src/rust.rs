//! `new --rust`: the project as a Cargo package too, with a stage of its own.

use std::path::{Path, PathBuf};

use marketkit_core::{Error, Result};
use marketkit_runner::Project;

use crate::draft::Draft;
use crate::render::{Filler, toml_text};
use crate::{Request, outside, template};

const FILES: [&str; 5] = [
    "Cargo.toml",
    "src/main.rs",
    "src/lib.rs",
    "src/completeness.rs",
    "tests/chain.rs",
];

/// Adds the package to a `drafted` project. `origin` is a checkout of marketkit or its git URL, or
/// else empty.
pub(crate) fn add_package(
    request: &Request,
    origin: &str,
    drafted: &Project,
    filler: &mut Filler,
    draft: &mut Draft,
) -> Result<()> {
    let origin = Some(origin)
        .filter(|origin| !origin.is_empty())
        .or(option_env!("MARKETKIT_GIT_URL"));
    let dependency = match origin {
        Some(url)
            if url.starts_with("http")
                && url.split('/').nth(2).is_some_and(|host| host.contains('@')) =>
        {
            return Err(
                Error::usage("the URL has a login in it, and Cargo.toml belongs in git")
                    .fix("take it out, and let git's credential helper give it"),
            );
        }
        Some(url) if outside::is_git_url(url) => format!("git = {}", toml_text(&url.into())),
        _ => {
            let checkout = checkout(origin.map(|path| request.base.join(path)))?;
            // The versions that marketkit is tested with.
            if let Ok(lock) = std::fs::read_to_string(checkout.join("Cargo.lock")) {
                draft.create("Cargo.lock", &lock)?;
            }
            format!(
                "path = {}",
                toml_text(
                    &checkout
                        .join("crates")
                        .join("marketkit")
                        .to_string_lossy()
                        .into()
                )
            )
        }
    };
    let folder = std::path::absolute(&request.folder).unwrap_or_default();
    let name = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    // With the ending, no folder's name is a keyword or another crate's.
    let name = format!(
        "{}-jobs",
        name.trim_start_matches(|c: char| !c.is_ascii_lowercase())
    )
    .trim_start_matches('-')
    .to_owned();
    let tables = drafted
        .steps()
        .into_iter()
        .rev()
        .map(|step| step.tables[0].clone())
        .collect::<Vec<_>>();
    let input = drafted
        .sources()
        .keys()
        .chain(&tables)
        .find(|table| !drafted.is_protected(table));
    let input = input.ok_or_else(|| {
        Error::usage("the template has no table for a stage to read").fix("leave out --rust")
    })?;
    filler.settings.extend(
        [
            ("package", &name),
            ("dependency", &dependency),
            ("input", input),
        ]
        .map(|(key, value)| (key.into(), value.as_str().into())),
    );
    for file in FILES.into_iter().chain(["jobs/custom.toml"]) {
        draft.create(
            file,
            &filler.fill(template::text(&format!("_rust/{file}.in"))?)?,
        )?;
    }
    Ok(())
}

/// The `given` one, or else the one that this program was built from.
fn checkout(given: Option<PathBuf>) -> Result<PathBuf> {
    let cause = given.as_ref().map_or(
        "the source that this program was built from is not on this machine".into(),
        |path| format!("{} is not a checkout of marketkit", path.display()),
    );
    let folder = given
        .unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
        .canonicalize();
    (folder
        .ok()
        .filter(|folder| folder.join("crates/marketkit/Cargo.toml").is_file()))
    .ok_or_else(|| {
        Error::usage(cause).fix("name marketkit's checkout or git URL, as in --rust=../marketkit")
    })
}
