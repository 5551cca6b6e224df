//! What a step found, as data. The report draws it; stages know nothing of HTML.

use serde::{Deserialize, Serialize};

use crate::chart::{self, Exhibit};

/// What a step has to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// What it found, in plain sentences.
    pub headlines: Vec<String>,
    /// What to do next, in plain sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    /// What a reader must know before acting on the numbers.
    pub warnings: Vec<String>,
    /// Input rows that the step left out.
    pub dropped: Vec<Dropped>,
    /// Its figures, charts and tables.
    #[serde(deserialize_with = "chart::exhibits")]
    pub exhibits: Vec<Exhibit>,
}

impl Findings {
    /// Records rows left out, unless there were none.
    pub fn drop_rows(&mut self, rows: usize, reason: impl Into<String>) {
        if rows > 0 {
            self.dropped.push(Dropped {
                rows,
                reason: reason.into(),
            });
        }
    }

    /// Adds the findings of the same work on other rows. What both say is said once.
    pub fn absorb(&mut self, other: Self) {
        fn add_new<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
            more.into_iter()
                .for_each(|item| all.extend((!all.contains(&item)).then_some(item)));
        }
        add_new(&mut self.headlines, other.headlines);
        add_new(&mut self.actions, other.actions);
        add_new(&mut self.warnings, other.warnings);
        add_new(&mut self.exhibits, other.exhibits);
        for more in other.dropped {
            match self
                .dropped
                .iter_mut()
                .find(|own| own.reason == more.reason)
            {
                Some(own) => own.rows += more.rows,
                None => self.dropped.push(more),
            }
        }
    }
}

/// Rows that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// How many.
    pub rows: usize,
    /// Why, such as "no customer id".
    pub reason: String,
}
