//! One job's part of the report, as it is stored.

use marketkit_core::chart::{self, Exhibit};
use marketkit_core::findings::Findings;
use serde::{Deserialize, Serialize};

use crate::returns::ReturnsView;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobReport {
    pub title: String,
    /// Short facts under the title, such as the as-of day.
    pub facts: Vec<String>,
    /// That of its amounts.
    pub currency: Option<String>,
    /// The sources that are simulated.
    pub simulated: Vec<String>,
    pub findings: Findings,
    /// Those of its headlines and actions that may name someone.
    pub personal_sentences: Vec<String>,
    pub checks: Vec<CheckResult>,
    pub sources: Vec<SourceFacts>,
    /// What became of each source's rows.
    #[serde(deserialize_with = "chart::exhibits")]
    pub accounts: Vec<Exhibit>,
    pub chain: Vec<Link>,
    /// Its view of each channel's return. The front page compares those of several jobs.
    pub returns: Option<ReturnsView>,
    /// What went wrong in a run since the one that it describes.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A check of the job, and how it went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckResult {
    /// What holds when it passes.
    pub promise: String,
    pub failed_rows: u64,
}

/// How much of a source is loaded, and how fresh it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFacts {
    pub name: String,
    pub files: usize,
    pub rows: u64,
    /// The day of its latest row, if it has dates.
    pub last_day: Option<String>,
}

/// A step of the chain that made the report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub name: String,
    pub description: Option<String>,
    pub facts: Vec<String>,
}

impl JobReport {
    /// Takes out the lists of people and the sentences that may name one. Returns how many lists
    /// went.
    pub fn remove_people(&mut self) -> usize {
        let personal = std::mem::take(&mut self.personal_sentences);
        for sentences in [
            &mut self.findings.headlines,
            &mut self.findings.actions,
            &mut self.findings.warnings,
        ] {
            sentences.retain(|sentence| !personal.contains(sentence));
        }
        let lists = [&mut self.findings.exhibits, &mut self.accounts];
        lists
            .into_iter()
            .map(|exhibits| {
                exhibits
                    .extract_if(.., |exhibit| exhibit.names_people)
                    .count()
            })
            .sum()
    }
}
