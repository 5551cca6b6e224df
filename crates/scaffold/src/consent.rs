//! Stopping before a project is written whose files do not say who has agreed to be contacted.

use std::path::Path;

use marketkit_contacts::Evidence;
use marketkit_core::prelude::*;
use marketkit_ingest::{Reader, Sink, list_files};
use marketkit_runner::{Project, sample_remote};

use crate::{Request, Template};

/// The template's setting that names the column, or is "assumed".
const SETTING: &str = "consent";

struct ConsentFinder(Evidence);

impl Sink for ConsentFinder {
    fn write(&mut self, kept: DataFrame, _: DataFrame) -> Result<()> {
        self.0.survey(&kept)
    }
}

/// A template that can do without consent gives the setting a default.
pub(crate) fn is_needed_by(template: &Template) -> bool {
    (template.settings.get(SETTING)).is_some_and(|setting| setting.default == "")
}

/// Whether a file with this header has a column that is known to hold consent.
pub(crate) fn is_in(header: &[String]) -> bool {
    let columns = frame::schema(header.iter().map(|name| (name.as_str(), DataType::String)));
    let mut evidence = Evidence::default();
    evidence
        .survey(&DataFrame::empty_with_schema(&columns))
        .is_ok()
        && !evidence.consent_columns.is_empty()
}

/// `drafted` lies in a scratch folder, with any simulated files.
pub(crate) fn require(request: &Request, template: &Template, drafted: &Project) -> Result<()> {
    let rules = drafted.consent_rules();
    if rules.is_assumed || !is_needed_by(template) {
        return Ok(());
    }
    let (mut evidence, layouts) = (
        Evidence::new(rules.clone()),
        marketkit_runner::layouts(&drafted.root)?,
    );
    let (timezone, today) = (
        drafted.timezone,
        request.now.with_timezone(&drafted.timezone).date_naive(),
    );
    for (source, spec) in drafted
        .sources()
        .iter()
        .filter(|(source, _)| rules.records.contains(source))
    {
        let fetched = sample_remote(spec)?;
        let is_simulated =
            Path::new(&spec.path).starts_with("data") && drafted.root.join(&spec.path).exists();
        let files = match &fetched {
            Some(files) => files.iter().map(|file| file.to_path_buf()).collect(),
            None => {
                list_files(
                    if is_simulated {
                        &drafted.root
                    } else {
                        &request.folder
                    },
                    spec,
                )?
                .files
            }
        };
        let reader = Reader {
            source,
            spec,
            layouts: &layouts,
            folder: "",
            timezone,
            today,
        };
        for file in &files {
            let (name, mut own) = (file.to_string_lossy(), Evidence::new(rules.clone()));
            let columns = DataFrame::empty_with_schema(&reader.schema(file, &name)?);
            own.survey(&columns).and(evidence.survey(&columns))?;
            // Whether a status is one of consent shows only in its values.
            if own.consent_columns.is_empty() && own.has_status {
                own = reader
                    .load(file, &name, 0, || {
                        Ok(ConsentFinder(Evidence::new(rules.clone())))
                    })?
                    .sink
                    .0;
            }
            if !own.consent_columns.is_empty() {
                return Ok(());
            }
        }
    }
    let column = evidence
        .likely_columns()
        .first()
        .map_or("COLUMN".into(), |name| words::printable(name));
    Err(evidence.no_consent().fix(format!(
        "add --set {SETTING}={}; or if everyone in your files has agreed, --set {SETTING}=assumed, which the report then shows",
        shell_words::quote(&column)
    )))
}
