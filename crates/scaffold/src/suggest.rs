//! `marketkit suggest`: what each file in a folder is, and the `new` commands that would run on
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use marketkit_core::{Error, Result, Tz, calendar, words};
use marketkit_ingest::{Layouts, Reader, SourceKind, SourceSpec, glance, list_files, propose};

use crate::source::as_flags;
use crate::{Template, templates};

/// Of files that are alike, this many are read.
const MAX_TRIED: usize = 20;

pub struct Suggestions {
    /// Each file's name, and what it is.
    pub files: Vec<(String, String)>,
    /// The words of each command after `marketkit`.
    pub commands: Vec<Vec<String>>,
}

/// Files with one header, or of one vendor.
struct Group {
    files: Vec<PathBuf>,
    /// The name and the title of their layout.
    layout: Option<(String, String)>,
    /// The kinds of source that they can be, each with the number of its fields that they have.
    fits: BTreeMap<String, usize>,
    /// How each of those reads them.
    specs: BTreeMap<String, SourceSpec>,
    /// Why the kind that they come nearest to does not take them.
    refusal: Option<Error>,
}

struct Folder<'a> {
    /// As the user gave it.
    given: &'a Path,
    root: PathBuf,
    files: Vec<PathBuf>,
    groups: Vec<Group>,
}

/// `folder` starts from `base`, whose own layouts count.
pub fn suggest(base: &Path, given: &Path, today: NaiveDate) -> Result<Suggestions> {
    let (layouts, root) = (marketkit_runner::layouts(base)?, base.join(given));
    let files = list_files(
        base,
        &SourceSpec {
            path: given.to_string_lossy().into(),
            ..SourceSpec::default()
        },
    )?
    .files;
    if files.is_empty() {
        return Err(
            Error::usage(format!("there is no data file in {}", given.display()))
                .fix("name a folder of CSV, xlsx, Parquet or JSON Lines files"),
        );
    }
    let templates: Vec<Template> = templates()?
        .into_iter()
        .filter(|template| !template.teaches)
        .collect();
    let mut kinds = BTreeMap::new();
    for source in templates
        .iter()
        .flat_map(|template| template.sources.values())
    {
        kinds.insert(source.kind.clone(), source.kind()?);
    }

    let (mut by_header, mut told) = (BTreeMap::new(), BTreeMap::new());
    for file in &files {
        match glance(&layouts, file) {
            Ok(seen) => by_header
                .entry((seen.layout, seen.header))
                .or_insert_with(Vec::new)
                .push(file.clone()),
            Err(error) => _ = told.insert(file.clone(), format!("cannot be read: {}", error.cause)),
        }
    }
    let has_consent: Vec<bool> = by_header
        .keys()
        .map(|(_, header)| crate::consent::is_in(header))
        .collect();
    let group = |((layout, _), files)| Group::new(files, layout, &kinds, &layouts, today);
    let folder = Folder {
        given,
        root,
        groups: by_header.into_iter().map(group).collect(),
        files,
    };
    let mut commands = Vec::new();
    let mut used: BTreeMap<usize, BTreeSet<&str>> = BTreeMap::new();
    for template in &templates {
        for choice in folder.choices(template, &kinds) {
            if crate::consent::is_needed_by(template)
                && !choice
                    .iter()
                    .flat_map(|own| &own.1)
                    .any(|&group| has_consent[group])
            {
                continue;
            }
            if let Some(days) = template.shared_days.filter(|_| choice.len() > 1) {
                let span = |(source, groups): &(&str, Vec<usize>)| {
                    let spans = groups.iter().flat_map(|&group| {
                        folder.groups[group].spans(&template.sources[*source].kind, &layouts, today)
                    });
                    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                };
                let spans = choice.iter().map(|own| span(own).unwrap_or_default());
                let shared = spans.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)));
                if shared.is_none_or(|(first, last)| (last - first) / calendar::DAY + 1 < days) {
                    continue;
                }
            }
            let taken = commands
                .iter()
                .filter(|words: &&Vec<String>| words[1] == template.name)
                .count();
            let project = if taken == 0 {
                template.name.clone()
            } else {
                format!("{}-{}", template.name, taken + 1)
            };
            let mut words = vec!["new".into(), template.name.clone(), project];
            for (source, groups) in choice {
                words.extend(folder.flags(source, &groups, &kinds[&template.sources[source].kind]));
                groups
                    .iter()
                    .for_each(|&group| _ = used.entry(group).or_default().insert(source));
            }
            commands.push([words, vec!["--run".into()]].concat());
        }
    }
    for (index, group) in folder.groups.iter().enumerate() {
        let what = match (&group.layout, used.get(&index), &group.refusal) {
            (Some((_, title)), None, Some(refusal)) if !refusal.cause.contains(title) => {
                format!("{title}, but {}", reason(refusal))
            }
            (Some(_), None, Some(refusal)) => reason(refusal).replace("this is ", ""),
            (Some((_, title)), ..) => title.clone(),
            (None, Some(sources), _) => format!("a table of {}", words::list(sources).replace(" and ", " or ")),
            (None, None, Some(refusal)) => format!("not recognised: {}", reason(refusal)),
            (None, None, None) => {
                "a table that no template runs on by itself; `marketkit templates` lists their columns and settings"
                    .into()
            }
        };
        told.extend(group.files.iter().map(|file| (file.clone(), what.clone())));
    }
    Ok(Suggestions {
        files: told
            .into_iter()
            .map(|(file, what)| (folder.name(&file), what))
            .collect(),
        commands,
    })
}

/// A refusal without the file's path and its list of columns.
fn reason(refusal: &Error) -> String {
    let cause = refusal
        .cause
        .split(". The file (")
        .next()
        .unwrap_or_default();
    let flags = refusal
        .fix
        .as_ref()
        .filter(|fix| fix.starts_with("add --"))
        .map_or(String::new(), |fix| {
            format!(" ({})", fix.lines().next().unwrap_or_default())
        });
    format!(
        "{}{flags}",
        cause.split_once(": ").map_or(cause, |(_, cause)| cause)
    )
}

fn reader<'a>(
    source: &'a str,
    spec: &'a SourceSpec,
    layouts: &'a Layouts,
    today: NaiveDate,
) -> Reader<'a> {
    Reader {
        source,
        spec,
        layouts,
        folder: "",
        timezone: Tz::UTC,
        today,
    }
}

impl Group {
    fn new(
        files: Vec<PathBuf>,
        layout: Option<(String, String)>,
        kinds: &BTreeMap<String, SourceKind>,
        layouts: &Layouts,
        today: NaiveDate,
    ) -> Self {
        let (spec, mut group) = (
            SourceSpec::default(),
            Self {
                files,
                layout,
                fits: BTreeMap::new(),
                specs: BTreeMap::new(),
                refusal: None,
            },
        );
        for (name, kind) in kinds.iter().filter(|(_, kind)| {
            group
                .layout
                .as_ref()
                .is_none_or(|(layout, _)| layouts.feeds(layout, &kind.name))
        }) {
            match propose(
                reader(name, &spec, layouts, today),
                kind,
                &group.files[..group.files.len().min(MAX_TRIED)],
                &BTreeMap::new(),
            )
            .map_err(as_flags)
            {
                Ok(proposal)
                    if kind.telling.as_ref().is_some_and(|fields| {
                        !fields
                            .iter()
                            .any(|own| proposal.spec.fields.contains_key(own))
                    }) => {}
                Ok(proposal) => {
                    let most = proposal
                        .layouts
                        .values()
                        .map(|(_, columns)| columns.len())
                        .max();
                    // What a kind adds to `orders`, say, does not make the file less of that.
                    let extends = |plain: &&SourceKind| {
                        plain.fields.keys().all(|own| kind.fields.contains_key(own))
                    };
                    let plain = kinds.get(&kind.name).filter(extends).unwrap_or(kind);
                    let fields = proposal.spec.fields.keys();
                    let found = fields.filter(|own| plain.fields.contains_key(*own)).count();
                    group.fits.insert(name.clone(), most.unwrap_or(found));
                    group.specs.insert(name.clone(), proposal.spec);
                }
                // Columns that are there but ambiguous are worth telling of; missing ones only in a
                // vendor's export.
                Err(_) if kind.telling.is_some() => {}
                Err(error) if group.layout.is_some() || !error.cause.contains("was recognised") => {
                    group.refusal = group.refusal.or(Some(error))
                }
                Err(_) => {}
            }
        }
        group
    }

    /// The first and the last time in each file, as a `kind` that it fits.
    fn spans(&self, kind: &str, layouts: &Layouts, today: NaiveDate) -> Vec<(i64, i64)> {
        let reader = reader(kind, &self.specs[kind], layouts, today);
        let span = |file: &PathBuf| reader.tally(file).ok()?.span;
        self.files.iter().filter_map(span).collect()
    }

    /// A vendor's export is every kind that its layout feeds. Another table is the kinds that find
    /// nearly as much in it as any does.
    fn is(&self, kind: &str) -> bool {
        self.fits.get(kind).is_some_and(|fields| {
            self.layout.is_some() || self.fits.values().all(|other| *other <= fields + 1)
        })
    }
}

type Choice<'t> = Vec<(&'t str, Vec<usize>)>;

impl Folder<'_> {
    /// Each way to give the template its sources, as the groups for each.
    fn choices<'t>(
        &self,
        template: &'t Template,
        kinds: &BTreeMap<String, SourceKind>,
    ) -> Vec<Choice<'t>> {
        let options = |source: &str| {
            if template.required_with(source).next().is_some() {
                return Vec::new();
            }
            let kind = &template.sources[source].kind;
            let mut sets: BTreeMap<(Option<&String>, usize), Vec<usize>> = BTreeMap::new();
            for (index, group) in self
                .groups
                .iter()
                .enumerate()
                .filter(|(_, group)| group.is(kind))
            {
                let vendor = group.layout.as_ref().map(|(name, _)| name);
                sets.entry(if kinds[kind].mixes_vendors {
                    (None, 0)
                } else {
                    (vendor, vendor.map_or(index, |_| 0))
                })
                .or_default()
                .push(index);
            }
            Vec::from_iter(sets.into_values())
        };
        if template.parts.is_some() {
            return Vec::new();
        }
        if !template.one_of.is_empty() {
            let choice: Choice = template
                .one_of
                .iter()
                .filter_map(|source| Some((source.as_str(), options(source).into_iter().next()?)))
                .collect();
            return Vec::from_iter(Some(choice).filter(|choice| !choice.is_empty()));
        }
        let mut forms: Vec<Vec<&String>> = template
            .forms
            .iter()
            .map(|form| form.iter().collect())
            .collect();
        if forms.is_empty() {
            forms.push(
                template
                    .sources
                    .iter()
                    .filter(|(_, source)| !source.optional)
                    .map(|(name, _)| name)
                    .collect(),
            );
        }
        let of_form = |form: Vec<&'t String>| {
            let extend = |choices: Vec<Choice<'t>>, source: &'t String| {
                let with = |choice: &Choice<'t>| {
                    let free = options(source)
                        .into_iter()
                        .filter(|groups| choice.iter().all(|(_, taken)| taken != groups));
                    free.map(|groups| [choice.clone(), vec![(source.as_str(), groups)]].concat())
                        .collect::<Vec<_>>()
                };
                choices.iter().flat_map(with).collect()
            };
            let is_pair = form.len() > 1;
            let choices: Vec<Choice> = form.into_iter().fold(vec![Vec::new()], extend);
            // Which files belong together cannot be told where there are many ways to pair them.
            if is_pair && choices.len() > 2 {
                Vec::new()
            } else {
                choices
            }
        };
        forms.into_iter().flat_map(of_form).collect()
    }

    fn flags(&self, source: &str, groups: &[usize], kind: &SourceKind) -> Vec<String> {
        let wanted: BTreeSet<&PathBuf> = groups
            .iter()
            .flat_map(|&group| &self.groups[group].files)
            .collect();
        let data = |path: &Path| vec!["--data".into(), format!("{source}={}", path.display())];
        if let [only] = Vec::from_iter(&wanted).as_slice() {
            return data(&if self.root.is_dir() {
                self.given.join(self.name(only))
            } else {
                (**only).clone()
            });
        }
        // A source passes over other vendors' exports by itself.
        let vendor = self.groups[groups[0]]
            .layout
            .as_ref()
            .map(|(name, _)| name)
            .filter(|_| !kind.mixes_vendors);
        let is_foreign = |group: &&Group| {
            group.layout.is_some()
                && (vendor.is_some() || (kind.mixes_vendors && group.refusal.is_none()))
        };
        let foreign: BTreeSet<&PathBuf> = self
            .groups
            .iter()
            .filter(is_foreign)
            .flat_map(|group| &group.files)
            .collect();
        let skipped: Vec<String> = self
            .files
            .iter()
            .filter(|file| !wanted.contains(file) && !foreign.contains(file))
            .map(|file| self.name(file))
            .collect();
        let mut flags = data(self.given);
        flags.extend(
            vendor
                .into_iter()
                .flat_map(|name| ["--set".into(), format!("{source}.layout={name}")]),
        );
        if !skipped.is_empty() {
            flags.extend([
                "--set".into(),
                format!("{source}.skip={}", skipped.join(",")),
            ]);
        }
        flags
    }

    fn name(&self, file: &Path) -> String {
        file.strip_prefix(&self.root)
            .ok()
            .filter(|name| !name.as_os_str().is_empty())
            .unwrap_or(file)
            .display()
            .to_string()
    }
}
