//! What a step read and wrote when it last succeeded.

use std::collections::BTreeMap;

use marketkit_core::Model;
use marketkit_core::calendar::Interval;
use marketkit_core::prelude::*;
use marketkit_store::{Cut, Parts, Record};

use crate::plan::{Accumulation, Variables};
use crate::view::View;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepState {
    /// A fingerprint of the step's definition, its variables, and the project's time zone and
    /// currency.
    pub logic: String,
    /// For a step that depends on the run's time.
    pub interval: Option<Interval>,
    pub accumulation: Accumulation,
    pub rows_in: u64,
    pub findings: Findings,
    pub model: Option<Model>,
    /// What its stage needs in order to revise this result.
    pub memo: Option<String>,
    /// The variables that it set.
    pub sets: Variables,
    /// For a result that waits after a failed run, a fingerprint of the published state that it
    /// builds on.
    pub resumes: Option<String>,
    #[serde(skip)]
    pub inputs: BTreeMap<String, View>,
    /// This step's own rows of each table that it writes.
    #[serde(skip)]
    pub outputs: BTreeMap<String, Parts>,
    /// The tables of its passes, up to the last one that is kept.
    #[serde(skip)]
    pub kept: BTreeMap<String, Parts>,
}

impl StepState {
    pub fn key(step: &str) -> String {
        format!("step/{step}")
    }

    pub fn from_record(record: &Record) -> Result<Self> {
        let (state, mut cuts): (Self, BTreeMap<String, Cut>) = record.read()?;
        let under = |prefix: &'static str| {
            record.contents.iter().filter_map(move |(name, parts)| {
                Some((name.strip_prefix(prefix)?.to_owned(), parts.clone()))
            })
        };
        let inputs = under("in/")
            .map(|(table, parts)| {
                (
                    table.clone(),
                    View {
                        parts,
                        cut: cuts.remove(&table),
                    },
                )
            })
            .collect();
        Ok(Self {
            inputs,
            outputs: under("out/").collect(),
            kept: under("kept/").collect(),
            ..state
        })
    }

    /// The record holds the inputs' files too, so `vacuum` keeps what the step has yet to compare
    /// with.
    pub fn record(&self) -> Result<Record> {
        let cuts: BTreeMap<&String, &Cut> = self
            .inputs
            .iter()
            .filter_map(|(table, view)| Some((table, view.cut.as_ref()?)))
            .collect();
        let inputs = self
            .inputs
            .iter()
            .map(|(table, view)| (format!("in/{table}"), view.parts.clone()));
        let own = [("out", &self.outputs), ("kept", &self.kept)].map(|(kind, tables)| {
            (tables.iter()).map(move |(table, parts)| (format!("{kind}/{table}"), parts.clone()))
        });
        let contents = inputs.chain(own.into_iter().flatten()).collect();
        Ok(Record {
            contents,
            ..Record::of(&(self, cuts))?
        })
    }

    /// Without all by which the step could be skipped, or could do only part of its work.
    pub fn restarted(self) -> Self {
        Self {
            model: self.model,
            accumulation: self.accumulation,
            outputs: self.outputs,
            ..Self::default()
        }
    }

    /// An input or the table of a pass, as it saw it.
    pub(crate) fn view(&self, table: &str) -> Option<View> {
        let kept = || self.kept.get(table).cloned().map(View::whole);
        self.inputs.get(table).cloned().or_else(kept)
    }

    pub fn output(&self, table: &str) -> Parts {
        self.outputs.get(table).cloned().unwrap_or_default()
    }
}
