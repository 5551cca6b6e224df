//! The templates that are embedded in the binary.

use include_dir::{Dir, File, include_dir};
use marketkit_core::polars::prelude::PlIndexMap;
use marketkit_core::{Error, Result, words};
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
    #[serde(default)]
    pub settings: PlIndexMap<String, Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TemplateSource {
    /// A file in `templates/_sources`, and the simulator of the same name.
    pub(crate) kind: String,
    /// The file or folder that gets the simulated data.
    pub(crate) sample: String,
    pub(crate) max_reject_share: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub default: Value,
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

    /// The name and text of each file in the template's `sql` folder.
    pub(crate) fn queries(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let files = TEMPLATES.get_dir(format!("{}/sql", self.name)).into_iter().flat_map(Dir::files);
        files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents_utf8()?)))
    }
}

impl TemplateSource {
    pub(crate) fn kind(&self) -> Result<SourceKind> {
        parse(&format!("_sources/{}.toml", self.kind))
    }

    /// Such as `customer_id, order_id?, amount (or quantity and unit_price)`.
    pub fn fields(&self) -> Result<String> {
        let kind = self.kind()?;
        let shown = kind.fields.iter().filter(|(name, _)| !kind.is_factor(name)).map(|(name, hints)| {
            let product = hints.product_of.iter().map(|[a, b]| format!(" (or {a} and {b})")).collect::<String>();
            format!("{name}{}{product}", if hints.optional { "?" } else { "" })
        });
        Ok(shown.collect::<Vec<_>>().join(", "))
    }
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
