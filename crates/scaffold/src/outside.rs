//! A template from a folder or a git repository. It is only ever read, never run.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use marketkit_core::{Error, Result, words};
use marketkit_runner::Project;
use walkdir::WalkDir;

const MAX_FILES: usize = 1_000;
const MAX_BYTES: u64 = 4 << 20;
const FILES: [&str; 4] = ["template.toml", "job.toml", "project.toml", "README.md"];
const FOLDERS: [(&str, &str); 4] = [
    ("jobs", "toml"),
    ("sql", "sql"),
    ("kinds", "toml"),
    ("layouts", "toml"),
];

/// The name, without its ending, of the picture for the report.
pub(crate) const LOGO: &str = "logo";

/// What a template's folder holds.
pub(crate) struct Contents {
    pub name: String,
    pub files: BTreeMap<String, String>,
    /// Each picture that is called [`LOGO`], by its file's name.
    pub logos: BTreeMap<String, Vec<u8>>,
}

impl Contents {
    fn of(place: &str, folder: &Path) -> Result<Self> {
        let mut logos = BTreeMap::new();
        let entries = WalkDir::new(folder).min_depth(1).max_depth(1);
        for entry in entries.into_iter().flatten() {
            let path = entry.path();
            if path.file_stem().is_some_and(|stem| stem == LOGO)
                && entry.file_type().is_file()
                && entry.metadata().is_ok_and(|file| file.len() <= MAX_BYTES)
            {
                let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
                logos.insert(entry.file_name().to_string_lossy().into(), bytes);
            }
        }
        Ok(Self {
            name: name_of(place),
            files: files_in(folder)?,
            logos,
        })
    }
}

pub(crate) fn is_git_url(text: &str) -> bool {
    text.contains("://")
        || text
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@') && !host.contains('/'))
}

/// The template at `place`: a folder from `base` on, or a git URL and
/// perhaps `#folder`.
pub(crate) fn read(place: &str, base: &Path) -> Result<Contents> {
    if !is_git_url(place) {
        let folder = base.join(place).canonicalize().map_err(|error| {
            Error::usage(format!("cannot read the template {place}: {error}"))
                .fix("give a folder, a git URL, or one of `marketkit templates`")
        })?;
        return Contents::of(&folder.to_string_lossy(), &folder);
    }
    let (url, within) = place.split_once('#').unwrap_or((place, ""));
    let scratch =
        tempfile::tempdir().map_err(|error| Error::io("write in", &std::env::temp_dir(), error))?;
    clone(url, scratch.path())?;
    let root = scratch
        .path()
        .canonicalize()
        .map_err(|error| Error::io("read", scratch.path(), error))?;
    let folder = root
        .join(within)
        .canonicalize()
        .ok()
        .filter(|folder| folder.starts_with(&root));
    let folder = folder.ok_or_else(|| {
        Error::usage(format!(
            "the repository has no folder {}",
            words::quoted(within)
        ))
        .fix("correct what follows #")
    })?;
    Contents::of(if within.is_empty() { url } else { within }, &folder)
}

/// Without hooks, submodules, links, or the transports that start a program.
fn clone(url: &str, folder: &Path) -> Result<()> {
    let mut git = Command::new("git");
    git.args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.symlinks=false",
        "clone",
        "--quiet",
        "--depth=1",
        "--no-recurse-submodules",
        "--",
        url,
    ]);
    git.arg(folder)
        .env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file")
        .env("GIT_LFS_SKIP_SMUDGE", "1")
        .stdin(Stdio::null());
    let done = git.output().map_err(|error| {
        Error::usage(format!("cannot start git: {error}"))
            .fix("install it, or give the template as a folder")
    })?;
    if done.status.success() {
        return Ok(());
    }
    let login = url
        .split_once("://")
        .and_then(|(_, rest)| rest.rsplit_once('@'))
        .map_or("\0", |(login, _)| login);
    let said = String::from_utf8_lossy(&done.stderr).replace(login, "***");
    Err(Error::failed(format!(
        "git cannot fetch the template: {}",
        said.lines().next().unwrap_or_default()
    ))
    .fix("check the URL, and your access to it"))
}

/// It names the job.
fn name_of(place: &str) -> String {
    let last = place
        .trim_end_matches(['/', '\\'])
        .trim_end_matches(".git")
        .rsplit(['/', '\\', ':'])
        .next()
        .unwrap_or_default();
    let name: String = last
        .to_lowercase()
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .collect();
    Some(name.trim_start_matches(|c: char| !c.is_ascii_lowercase()))
        .filter(|name| !name.is_empty())
        .unwrap_or("job")
        .into()
}

/// The files that make a template, by their paths in `folder`. Any others are left alone.
pub(crate) fn files_in(folder: &Path) -> Result<BTreeMap<String, String>> {
    let is_part = |entry: &walkdir::DirEntry| {
        entry.depth() != 1
            || FILES
                .iter()
                .chain(FOLDERS.iter().map(|(name, _)| name))
                .any(|name| entry.file_name() == *name)
    };
    let (mut files, mut bytes) = (BTreeMap::new(), 0);
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_entry(is_part)
    {
        let entry = entry.map_err(|error| Error::io("list", folder, error))?;
        let name = entry
            .path()
            .strip_prefix(folder)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .replace('\\', "/");
        if entry.path_is_symlink() {
            return Err(Error::usage(format!(
                "{} is a link, which could bring in any file",
                words::quoted(&name)
            ))
            .fix("put the file itself there"));
        }
        let is_in = |(folder, ending): &(&str, &str)| {
            name.starts_with(&format!("{folder}/")) && name.ends_with(&format!(".{ending}"))
        };
        if !entry.file_type().is_file() || !(entry.depth() == 1 || FOLDERS.iter().any(is_in)) {
            continue;
        }
        bytes += entry.metadata().map_or(0, |file| file.len());
        if bytes > MAX_BYTES || files.len() >= MAX_FILES {
            return Err(
                Error::usage(format!("a template has at most {MAX_FILES} files and 4 MB"))
                    .fix("leave data out of it"),
            );
        }
        let text = std::fs::read_to_string(entry.path())
            .map_err(|error| Error::io("read", entry.path(), error).fix("save it as UTF-8"))?;
        files.insert(
            name,
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        );
    }
    Ok(files)
}

/// Refuses a `drafted` project that would write outside its folder. Returns the servers that it
/// would talk to, apart from those in `known`.
pub(crate) fn judge(drafted: &Project, known: &[String]) -> Result<Vec<String>> {
    let mut reach = drafted.reach();
    if let Some(file) = reach.files.iter().find(|file| !known.contains(file)) {
        return Err(Error::usage(format!(
            "the template would write {}, outside exports/ and reports/ or in a hidden folder",
            words::quoted(file)
        ))
        .fix("have it write under exports/ or reports/"));
    }
    reach.servers.retain(|server| !known.contains(server));
    Ok(reach.servers)
}
