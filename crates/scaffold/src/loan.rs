//! A source that an added job makes from the tables of a job which the project has.

use std::collections::BTreeMap;

use marketkit_core::Result;
use marketkit_runner::Project;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Template;
use crate::origin::Origin;
use crate::rename::Renames;
use crate::render::Filler;

/// The job that lends, as it was when the other was added.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Loan {
    template: String,
    settings: Map<String, Value>,
    sources: Map<String, Value>,
    renames: Renames,
}

/// By the names of the sources.
pub(crate) type Loans = BTreeMap<String, Loan>;

impl Loan {
    /// From the first job on real data whose template lends `source`, with the fields that it gets.
    pub fn find(project: &Project, source: &str) -> Result<Option<(Self, Vec<String>)>> {
        for origin in Origin::all(&project.root)? {
            let (Ok(template), Ok(job)) = (
                Template::built_in(&origin.template),
                project.job(&origin.job),
            ) else {
                continue;
            };
            let fields = template.lends.get(source);
            if let Some(fields) = fields.filter(|_| project.simulated(&job.lineage).is_empty()) {
                let loan = Self {
                    template: origin.template,
                    settings: origin.settings,
                    sources: origin.sources,
                    renames: origin.renames,
                };
                return Ok(Some((loan, fields.clone())));
            }
        }
        Ok(None)
    }

    /// The steps that write `table`, for the job that `borrower` fills in. `empty` are the
    /// project's tables that are known to have no rows.
    pub fn steps(
        &self,
        source: &str,
        table: &str,
        borrower: &Filler,
        empty: &[String],
    ) -> Result<String> {
        let mut filler = borrower.clone();
        filler.settings.extend([
            ("table".into(), json!(table)),
            ("lender".into(), json!(self)),
            ("empty".into(), json!(empty)),
        ]);
        let template = Template::built_in(&self.template)?;
        filler.fill(
            template
                .file(&format!("lends/{source}.toml"))
                .unwrap_or_default(),
        )
    }
}
