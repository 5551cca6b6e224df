//! The people who have been forgotten, kept as fingerprints so that their rows are never loaded again.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::Result;
use marketkit_core::polars::prelude::*;
use marketkit_store::rows::fingerprint;
use serde::{Deserialize, Serialize};

/// For each column, such as `customer_id`, the fingerprints of its forgotten values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Forgotten(BTreeMap<String, BTreeSet<String>>);

impl Forgotten {
    pub const KEY: &str = "forgotten";

    pub fn add(&mut self, column: &str, id: &str) {
        self.0.entry(column.into()).or_default().insert(fingerprint(id));
    }

    /// The rows that stay, and those of forgotten people. A column such as `first_customer_id` counts too.
    pub fn split(&self, rows: DataFrame) -> Result<(DataFrame, DataFrame)> {
        let mut is_forgotten = BooleanChunked::full("".into(), false, rows.height());
        for (name, ids) in &self.0 {
            for column in rows.columns().iter().filter(|column| column.name().to_lowercase().ends_with(name.as_str())) {
                let values = column.cast(&DataType::String)?;
                let matches =
                    values.str()?.iter().map(|value| value.is_some_and(|value| ids.contains(&fingerprint(value))));
                is_forgotten = is_forgotten | BooleanChunked::from_iter_values("".into(), matches);
            }
        }
        Ok(if is_forgotten.any() {
            (rows.filter(&!&is_forgotten)?, rows.filter(&is_forgotten)?)
        } else {
            (rows.clone(), rows.clear())
        })
    }

    /// Whether a forgotten id stands in `text` as a whole cell or word.
    pub fn is_in(&self, text: &str) -> bool {
        let cells = text.split([',', ';', '\t', '|', '"', '`', '\n', '{', '}', ':']).map(str::trim);
        let is_forgotten = |word: &str| {
            [word, &word.to_lowercase(), word.trim_end_matches(".0")]
                .iter()
                .any(|id| self.0.values().any(|ids| ids.contains(&fingerprint(id))))
        };
        !self.0.is_empty() && cells.flat_map(|cell| cell.split(' ').chain([cell])).any(is_forgotten)
    }

    /// Rejects with the text blanked where it has a forgotten id. They stay, so that they still count.
    pub fn redact(&self, mut rejects: DataFrame) -> Result<DataFrame> {
        let is_clean = BooleanChunked::from_iter_values(
            "".into(),
            rejects.column("raw")?.str()?.iter().map(|raw| !self.is_in(raw.unwrap_or_default())),
        );
        for name in ["raw", "reason"].into_iter().filter(|_| !is_clean.all()) {
            let texts = rejects.column(name)?.str()?.set(&!&is_clean, Some("(forgotten)"))?;
            rejects.with_column(texts.with_name(name.into()).into_column())?;
        }
        Ok(rejects)
    }
}
