//! A template: one that is embedded in the binary, or one from outside.

use std::collections::BTreeMap;
use std::path::Path;

use include_dir::{Dir, DirEntry, File};
use marketkit_core::prelude::*;
use marketkit_ingest::SourceKind;
use marketkit_templates::FILES;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::outside;

/// A template's `template.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    #[serde(skip)]
    pub name: String,
    /// By their paths in its folder.
    #[serde(skip)]
    files: BTreeMap<String, String>,
    /// Pictures for the report, by their names.
    #[serde(skip)]
    pub(crate) logos: BTreeMap<String, Vec<u8>>,
    #[serde(skip)]
    pub(crate) is_from_outside: bool,
    pub description: String,
    /// Settings as `KEY=VALUE`, which `--set` overrides.
    #[serde(default)]
    pub(crate) set: Vec<String>,
    pub sources: PlIndexMap<String, TemplateSource>,
    /// Sets of sources, of which a project has exactly one. The first is simulated.
    #[serde(default)]
    pub forms: Vec<Vec<String>>,
    /// A form of several sources is suggested only where their dates share this many days.
    pub(crate) shared_days: Option<i64>,
    /// Optional sources, of which a project has at least one.
    #[serde(default)]
    pub one_of: Vec<String>,
    /// Sources of other templates, each with its fields, that `lends/NAME.toml` makes from this
    /// one's tables for a job that is added later.
    #[serde(default)]
    pub(crate) lends: BTreeMap<String, Vec<String>>,
    /// It shows how the runner works, and is suggested for nobody's files.
    #[serde(default)]
    pub(crate) teaches: bool,
    /// The time that a first run on the simulated data is for, where the clock would find none of
    /// it.
    pub(crate) sample_as_of: Option<String>,
    /// The projects that it is, unless the request is for one of them.
    pub(crate) parts: Option<Parts>,
    #[serde(default)]
    pub settings: PlIndexMap<String, Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemplateSource {
    /// A file in the template's `kinds/`, or else in `templates/_sources`.
    pub(crate) kind: String,
    /// The text of the first.
    #[serde(skip)]
    own_kind: Option<String>,
    /// Unset, it is the one of the kind's name. Of its several files, the one named as `sample` is
    /// taken.
    pub(crate) simulator: Option<String>,
    /// The file or folder that gets the simulated data. An optional source without one is not
    /// simulated.
    #[serde(default)]
    pub(crate) sample: String,
    /// With `--data`, it is left out unless it is given.
    #[serde(default)]
    pub optional: bool,
    pub(crate) max_reject_share: Option<f64>,
    /// The source of rates. Where the project has that, a step converts this one's currencies.
    pub(crate) converted_by: Option<String>,
    /// Settings whose values name columns, each with the type to read those as.
    #[serde(default)]
    pub(crate) fields_from: PlIndexMap<String, FieldType>,
    /// The one of those whose column is empty in rows that are only planned.
    pub(crate) planned_unless: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub default: Value,
    /// Its default for the simulated data.
    pub(crate) sample: Option<Value>,
    /// With `--data`, it must be given, unless it names a column of a source that the project does
    /// not get.
    #[serde(default)]
    pub(crate) required: bool,
    pub description: String,
}

/// The projects of a template that is several.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parts {
    pub simulator: String,
    /// In order, each a project and perhaps one of its jobs.
    pub runs: Vec<Vec<String>>,
    pub projects: PlIndexMap<String, Part>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Part {
    /// For each source, a file of the simulator.
    pub data: BTreeMap<String, String>,
    pub set: Vec<String>,
}

/// In order of their names.
pub fn templates() -> Result<Vec<Template>> {
    built_in_names().map(Template::built_in).collect()
}

fn built_in_names() -> impl Iterator<Item = &'static str> {
    let is_template = |folder: &&Dir| {
        folder
            .files()
            .any(|file| file.path().ends_with("template.toml"))
    };
    FILES
        .dirs()
        .filter(is_template)
        .filter_map(|folder| folder.path().to_str())
}

impl Template {
    /// A built-in template by its name, or else the one in a folder from `base` on, or at a git
    /// URL.
    pub fn find(name: &str, base: &Path) -> Result<Self> {
        if built_in_names().any(|known| known == name) {
            return Self::built_in(name);
        }
        if !name.contains(['/', '\\', ':']) && !base.join(name).is_dir() {
            return Err(
                Error::usage(format!("there is no template {}", words::quoted(name)))
                    .fix(words::suggest(name, built_in_names())),
            );
        }
        let outside::Contents { name, files, logos } = outside::read(name, base)?;
        let template = Self {
            is_from_outside: true,
            logos,
            ..Self::of(&name, files)?
        };
        let is_misplaced = |source: &TemplateSource| {
            !source.sample.is_empty() && !source.sample.starts_with("data/")
        };
        if template.parts.is_some() || template.sources.values().any(is_misplaced) {
            return Err(Error::usage(
                "only a built-in template may have `parts`, and each `sample` must be a path in data/",
            )
            .fix("correct its template.toml"));
        }
        Ok(template)
    }

    pub(crate) fn built_in(name: &str) -> Result<Self> {
        let (mut files, mut waiting) = (
            BTreeMap::new(),
            Vec::from_iter(FILES.get_dir(name).into_iter().flat_map(Dir::entries)),
        );
        while let Some(entry) = waiting.pop() {
            waiting.extend(entry.children());
            let path = entry
                .path()
                .strip_prefix(name)
                .unwrap_or(entry.path())
                .to_string_lossy()
                .replace('\\', "/");
            files.extend(
                DirEntry::as_file(entry)
                    .and_then(File::contents_utf8)
                    .map(|text| (path, text.to_owned())),
            );
        }
        Self::of(name, files)
    }

    fn of(name: &str, files: BTreeMap<String, String>) -> Result<Self> {
        let missing = || {
            Error::usage(format!("{name} has no template.toml"))
                .fix("make a template from a project with `marketkit save DIR`")
        };
        let mut template: Self = parse(
            &format!("{name}/template.toml"),
            files.get("template.toml").ok_or_else(missing)?,
        )?;
        template.sources.values_mut().for_each(|source| {
            source.own_kind = files.get(&format!("kinds/{}.toml", source.kind)).cloned()
        });
        Ok(Self {
            name: name.into(),
            files,
            ..template
        })
    }

    pub(crate) fn file(&self, name: &str) -> Option<&str> {
        self.files.get(name).map(String::as_str)
    }

    /// The name, without its ending, and the text of each file in one of the template's folders.
    pub(crate) fn files_in<'a>(
        &'a self,
        folder: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.files.iter().filter_map(move |(path, text)| {
            Some((
                path.strip_prefix(folder)?
                    .strip_prefix('/')?
                    .rsplit_once('.')?
                    .0,
                text.as_str(),
            ))
        })
    }

    /// The settings that must be given with the `source` of that name.
    pub(crate) fn required_with<'a>(
        &'a self,
        source: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a Setting)> {
        self.settings.iter().filter(move |(name, setting)| {
            let mut naming = self
                .sources
                .iter()
                .filter(|(_, own)| own.fields_from.contains_key(*name));
            setting.required
                && (naming.clone().count() == 0 || naming.any(|(own, _)| own == source))
        })
    }

    /// The sources that a project gets, where the user has `given` some, and `own` ones may stand
    /// in for others. With neither, all are simulated; simulated and real rows never mix.
    pub(crate) fn chosen_sources(
        &self,
        given: &[&str],
        own: &[&str],
    ) -> Result<Vec<(&String, &TemplateSource)>> {
        let is_in = |form: &Vec<String>, names: &[&str]| {
            form.iter().any(|name| names.contains(&name.as_str()))
        };
        let forms = || {
            self.forms
                .iter()
                .map(|form| words::list(form.iter().map(|name| format!("--data {name}=PATH"))))
                .collect::<Vec<_>>()
                .join(", or ")
        };
        let named: Vec<&Vec<String>> = self
            .forms
            .iter()
            .filter(|form| is_in(form, given))
            .collect();
        if let [first, second, ..] = named.as_slice() {
            return Err(Error::usage(format!(
                "`{}` and `{}` are two ways to give the same data",
                first[0], second[0]
            ))
            .fix(format!("give either {}", forms())));
        }
        let is_own = |form: &&Vec<String>| form.iter().all(|name| own.contains(&name.as_str()));
        let form = named
            .first()
            .copied()
            .or(self.forms.iter().find(is_own))
            .or(self.forms.first());
        let is_needed = |name: &String, source: &TemplateSource| {
            !source.optional
                && (form.is_some_and(|form| form.contains(name))
                    || !self.forms.iter().flatten().any(|other| other == name))
        };
        let has = |name: &String| given.contains(&name.as_str()) || own.contains(&name.as_str());
        let is_simulated = given.is_empty()
            && !self.sources.iter().any(|(name, source)| {
                (is_needed(name, source) || self.one_of.contains(name)) && has(name)
            });
        if !is_simulated && !self.one_of.is_empty() && !self.one_of.iter().any(has) {
            return Err(Error::usage(format!(
                "the template needs one of the sources {}",
                words::list(&self.one_of)
            ))
            .fix(format!("add --data {}=PATH", self.one_of[0])));
        }
        if let Some((name, _)) = self
            .sources
            .iter()
            .find(|(name, source)| !is_simulated && is_needed(name, source) && !has(name))
        {
            let fix = if named.is_empty() && !self.forms.is_empty() {
                forms()
            } else {
                format!("--data {name}=PATH")
            };
            return Err(Error::usage(format!(
                "the source `{name}` is missing, and real rows are never mixed with simulated ones"
            ))
            .fix(format!("add {fix}")));
        }
        // The project's optional sources belong with its own data, not with new files.
        let keeps_own = !self
            .sources
            .iter()
            .any(|(name, source)| !source.optional && given.contains(&name.as_str()));
        Ok(self
            .sources
            .iter()
            .filter(|(name, source)| {
                is_needed(name, source)
                    || (source.optional
                        && ((is_simulated && !source.sample.is_empty())
                            || given.contains(&name.as_str())
                            || (!is_simulated && keeps_own && has(name))))
            })
            .collect())
    }
}

impl TemplateSource {
    pub(crate) fn kind(&self) -> Result<SourceKind> {
        let path = format!("kinds/{}.toml", self.kind);
        let built_in = || text(&format!("_sources/{}.toml", self.kind));
        let text = self.own_kind.as_deref().map_or_else(built_in, Ok)?;
        kind_of(&self.kind, kind_table(&path, text)?)
    }

    /// Such as `customer_id, order_id?, amount (or quantity and unit_price)`.
    pub fn fields(&self) -> Result<String> {
        let kind = self.kind()?;
        let shown = kind
            .fields
            .iter()
            .filter(|(name, hints)| !kind.is_factor(name) && !hints.from_layout)
            .map(|(name, hints)| {
                let product = hints
                    .product_of
                    .iter()
                    .map(|[a, b]| format!(" (or {a} and {b})"))
                    .collect::<String>();
                format!("{name}{}{product}", if hints.optional { "?" } else { "" })
            });
        Ok(shown.collect::<Vec<_>>().join(", "))
    }
}

/// The kind of source that `table` describes, from the file of this `name`.
pub(crate) fn kind_of(name: &str, mut table: toml::Table) -> Result<SourceKind> {
    let path = format!("kinds/{name}.toml");
    table.entry("name").or_insert(name.into());
    let kind: SourceKind = table.try_into().map_err(|error| unreadable(&path, error))?;
    let factors = (kind.fields.values()).flat_map(|hints| hints.product_of.iter().flatten());
    let mut named = kind.one_of.iter().flatten().chain(factors);
    match named.find(|field| !kind.fields.contains_key(*field)) {
        Some(field) => Err(unreadable(&path, format!("there is no field `{field}`"))),
        None => Ok(kind),
    }
}

/// Each kind of source in `templates/_sources`, by name.
pub(crate) fn built_in_kinds() -> Result<Vec<(String, toml::Table)>> {
    let files = FILES.get_dir("_sources").into_iter().flat_map(Dir::files);
    let named =
        files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)));
    named
        .map(|(name, text)| Ok((name.into(), kind_table(name, text)?)))
        .collect()
}

fn kind_table(path: &str, text: &str) -> Result<toml::Table> {
    let mut kind: toml::Table = parse(path, text)?;
    let fields = kind
        .entry("fields")
        .or_insert(toml::Table::new().into())
        .as_table_mut()
        .into_iter()
        .flatten();
    fields
        .filter_map(|(_, field)| field.as_table_mut())
        .try_for_each(inherit)
        .map(|()| kind)
}

/// `like = "orders.customer_id"` gives a field the keys of that one which it does not have itself.
fn inherit(field: &mut toml::Table) -> Result<()> {
    while let Some(like) = field.remove("like") {
        let (kind, name) = like
            .as_str()
            .and_then(|like| like.split_once('.'))
            .unwrap_or_default();
        let kind: toml::Table = parse(kind, text(&format!("_sources/{kind}.toml"))?)?;
        let model = kind
            .get("fields")
            .and_then(|fields| fields.get(name)?.as_table());
        for (key, value) in
            model.ok_or_else(|| Error::failed(format!("the templates have no field {like}")))?
        {
            field.entry(key).or_insert_with(|| value.clone());
        }
    }
    Ok(())
}

pub(crate) fn text(path: &str) -> Result<&'static str> {
    FILES
        .get_file(path)
        .and_then(File::contents_utf8)
        .ok_or_else(|| Error::failed(format!("the templates have no {path}")))
}

fn parse<T: DeserializeOwned>(path: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("{path}: {cause}")).fix("correct the template")
}
