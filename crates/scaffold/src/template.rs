//! The templates that are embedded in the binary.

use include_dir::{Dir, File, include_dir};
use marketkit_core::polars::prelude::PlIndexMap;
use marketkit_core::{Error, FieldType, Result, words};
use marketkit_ingest::SourceKind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../templates");

/// A template's `template.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    #[serde(skip)]
    pub name: String,
    pub description: String,
    pub sources: PlIndexMap<String, TemplateSource>,
    /// Sets of sources, of which a project has exactly one. The first is simulated.
    #[serde(default)]
    pub forms: Vec<Vec<String>>,
    /// Optional sources, of which a project has at least one.
    #[serde(default)]
    pub one_of: Vec<String>,
    /// It shows how the runner works, and is suggested for nobody's files.
    #[serde(default)]
    pub(crate) teaches: bool,
    /// The projects that it is, unless the request is for one of them.
    pub(crate) parts: Option<crate::parts::Parts>,
    #[serde(default)]
    pub settings: PlIndexMap<String, Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemplateSource {
    /// A file in `templates/_sources`.
    pub(crate) kind: String,
    /// Unset, it is the one of the kind's name. Of its several files, the one named as `sample` is taken.
    pub(crate) simulator: Option<String>,
    /// The file or folder that gets the simulated data. An optional source without one is not simulated.
    #[serde(default)]
    pub(crate) sample: String,
    /// With `--data`, it is left out unless it is given.
    #[serde(default)]
    pub optional: bool,
    pub(crate) max_reject_share: Option<f64>,
    /// Settings whose values name columns, each with the type to read those as.
    #[serde(default)]
    pub(crate) fields_from: PlIndexMap<String, FieldType>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub default: Value,
    /// Its default for the simulated data.
    pub(crate) sample: Option<Value>,
    /// With `--data`, it must be given.
    #[serde(default)]
    pub(crate) required: bool,
    pub description: String,
}

/// In order of their names.
pub fn templates() -> Result<Vec<Template>> {
    let names = TEMPLATES.dirs().filter_map(|folder| folder.path().to_str()).filter(|name| !name.starts_with('_'));
    names.map(|name| Ok(Template { name: name.into(), ..parse(&format!("{name}/template.toml"))? })).collect()
}

impl Template {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let mut all = templates()?;
        let missing = |all: &[Self]| {
            Error::usage(format!("there is no template {}", words::quoted(name)))
                .fix(words::suggest(name, all.iter().map(|template| &template.name)))
        };
        let index = all.iter().position(|template| template.name == name).ok_or_else(|| missing(&all))?;
        Ok(all.swap_remove(index))
    }

    pub(crate) fn file(&self, name: &str) -> Option<&'static str> {
        text(&format!("{}/{name}", self.name)).ok()
    }

    /// The name and text of each file in one of the template's folders.
    pub(crate) fn files_in(&self, folder: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
        let files = TEMPLATES.get_dir(format!("{}/{folder}", self.name)).into_iter().flat_map(Dir::files);
        files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
    }

    /// The sources that a project gets, where the user has `given` some, and `own` ones may stand in for others.
    /// With neither, all are simulated; simulated and real rows never mix.
    pub(crate) fn chosen_sources(&self, given: &[&str], own: &[&str]) -> Result<Vec<(&String, &TemplateSource)>> {
        let is_in = |form: &Vec<String>, names: &[&str]| form.iter().any(|name| names.contains(&name.as_str()));
        let forms = || {
            self.forms
                .iter()
                .map(|form| words::list(form.iter().map(|name| format!("--data {name}=PATH"))))
                .collect::<Vec<_>>()
                .join(", or ")
        };
        let named: Vec<&Vec<String>> = self.forms.iter().filter(|form| is_in(form, given)).collect();
        if let [first, second, ..] = named.as_slice() {
            return Err(Error::usage(format!("`{}` and `{}` are two ways to give the same data", first[0], second[0]))
                .fix(format!("give either {}", forms())));
        }
        let form = named.first().copied().or(self.forms.iter().find(|form| is_in(form, own))).or(self.forms.first());
        let is_needed = |name: &String, source: &TemplateSource| {
            !source.optional
                && (form.is_some_and(|form| form.contains(name))
                    || !self.forms.iter().flatten().any(|other| other == name))
        };
        let has = |name: &String| given.contains(&name.as_str()) || own.contains(&name.as_str());
        let is_simulated = given.is_empty()
            && !self
                .sources
                .iter()
                .any(|(name, source)| (is_needed(name, source) || self.one_of.contains(name)) && has(name));
        if !is_simulated && !self.one_of.is_empty() && !self.one_of.iter().any(has) {
            return Err(Error::usage(format!("the template needs one of the sources {}", words::list(&self.one_of)))
                .fix(format!("add --data {}=PATH", self.one_of[0])));
        }
        if let Some((name, _)) =
            self.sources.iter().find(|(name, source)| !is_simulated && is_needed(name, source) && !has(name))
        {
            let fix = if named.is_empty() && !self.forms.is_empty() { forms() } else { format!("--data {name}=PATH") };
            return Err(Error::usage(format!(
                "the source `{name}` is missing, and real rows are never mixed with simulated ones"
            ))
            .fix(format!("add {fix}")));
        }
        // The project's optional sources belong with its own data, not with new files.
        let keeps_own = !self.sources.iter().any(|(name, source)| !source.optional && given.contains(&name.as_str()));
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
        let mut kind: toml::Table = parse(&format!("_sources/{}.toml", self.kind))?;
        let fields = kind.get_mut("fields").and_then(toml::Value::as_table_mut).into_iter().flatten();
        for field in fields.filter_map(|(_, field)| field.as_table_mut()) {
            inherit(field)?;
        }
        kind.entry("name").or_insert(self.kind.as_str().into());
        kind.try_into().map_err(|error| Error::failed(format!("templates/_sources/{}.toml: {error}", self.kind)))
    }

    /// Such as `customer_id, order_id?, amount (or quantity and unit_price)`.
    pub fn fields(&self) -> Result<String> {
        let kind = self.kind()?;
        let shown = kind.fields.iter().filter(|(name, hints)| !kind.is_factor(name) && !hints.from_layout).map(
            |(name, hints)| {
                let product = hints.product_of.iter().map(|[a, b]| format!(" (or {a} and {b})")).collect::<String>();
                format!("{name}{}{product}", if hints.optional { "?" } else { "" })
            },
        );
        Ok(shown.collect::<Vec<_>>().join(", "))
    }
}

/// `like = "orders.customer_id"` gives a field the keys of that one which it does not have itself.
fn inherit(field: &mut toml::Table) -> Result<()> {
    while let Some(like) = field.remove("like") {
        let (kind, name) = like.as_str().and_then(|like| like.split_once('.')).unwrap_or_default();
        let kind: toml::Table = parse(&format!("_sources/{kind}.toml"))?;
        let model = kind.get("fields").and_then(|fields| fields.get(name)?.as_table());
        for (key, value) in model.ok_or_else(|| Error::failed(format!("the templates have no field {like}")))? {
            field.entry(key).or_insert_with(|| value.clone());
        }
    }
    Ok(())
}

pub(crate) fn text(path: &str) -> Result<&'static str> {
    TEMPLATES
        .get_file(path)
        .and_then(File::contents_utf8)
        .ok_or_else(|| Error::failed(format!("the templates have no {path}")))
}

fn parse<T: DeserializeOwned>(path: &str) -> Result<T> {
    toml::from_str(text(path)?).map_err(|error| Error::failed(format!("templates/{path}: {error}")))
}
