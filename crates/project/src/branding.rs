//! What `marketkit.toml` says of the report. The doc comments are the book's reference.

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::is_inside;

const MAX_LOGO_BYTES: u64 = 500_000;
const PICTURES: [(&str, &str); 5] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("webp", "image/webp"),
    ("svg", "image/svg+xml"),
];

/// The report's name and look.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReportSpec {
    /// The name at the top of every page.
    pub title: Option<String>,
    /// A PNG, JPEG, WebP or SVG file in the project, of up to 500 kB.
    pub logo: Option<String>,
    /// The colour of accents and of a chart's only line, such as "#0f8a6b".
    #[serde(alias = "color")]
    pub colour: Option<String>,
    /// What to call columns and categories in charts and tables, such as
    /// `{ monetary = "Net sales" }`.
    pub labels: BTreeMap<String, String>,
}

impl ReportSpec {
    pub(crate) fn check(&self, root: &Path) -> Result<()> {
        let is_colour = |text: &String| {
            text.strip_prefix('#').is_some_and(|digits| {
                digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
            })
        };
        if !self.colour.as_ref().is_none_or(is_colour) {
            return Err(Error::usage("this is not a colour")
                .fix("write `#` and six hex digits, such as \"#0f8a6b\"")
                .about("colour"));
        }
        self.read_logo(root).map(drop)
    }

    /// Its media type and its bytes.
    pub fn read_logo(&self, root: &Path) -> Result<Option<(&'static str, Vec<u8>)>> {
        let Some(name) = &self.logo else {
            return Ok(None);
        };
        let refuse = |cause: String| {
            Error::usage(cause)
                .fix("name a PNG, JPEG, WebP or SVG file of up to 500 kB inside the project")
                .about("logo")
        };
        let (path, ending) = (
            root.join(name),
            Path::new(name).extension().unwrap_or_default(),
        );
        let Some((_, kind)) = PICTURES
            .iter()
            .find(|(own, _)| ending.eq_ignore_ascii_case(own) && is_inside(name))
        else {
            return Err(refuse("the logo is not a picture in the project".into()));
        };
        if path
            .metadata()
            .is_ok_and(|file| file.len() > MAX_LOGO_BYTES)
        {
            return Err(refuse("the logo is too large".into()));
        }
        Ok(Some((
            kind,
            std::fs::read(path).map_err(|error| refuse(format!("cannot read {name}: {error}")))?,
        )))
    }
}
