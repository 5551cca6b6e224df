//! What the runner must know to keep protected data in: what a release costs, and which steps keep
//! people apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Two guarantees that one release has: (`epsilon`, `delta`)-DP, and `rho_delta`-approximate
/// `rho`-zCDP.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// The bound on the privacy loss.
    pub epsilon: f64,
    /// The chance that `epsilon` does not hold.
    pub delta: f64,
    /// The loss under zero-concentrated privacy, which adds up more slowly.
    pub rho: f64,
    /// The chance that `rho` does not hold.
    pub rho_delta: f64,
}

/// What a private step lets out of its main input.
#[derive(Clone, Debug)]
pub struct Disclosure {
    /// What the release spends.
    pub cost: Cost,
    /// What is asked, written the same whenever it means the same.
    pub question: serde_json::Value,
    /// The heading of its exhibits, which a replay takes anew.
    pub title: String,
    /// The column that names the unit of privacy.
    pub person: String,
    /// The columns that it groups by.
    pub groups: Vec<String>,
    /// The columns that it measures.
    pub measures: Vec<String>,
}

/// A step's promise that a person's rows out depend on that person's rows in, and on nobody else's.
#[derive(Clone, Debug, PartialEq)]
pub enum Passage {
    /// From its main input, it may compute any column.
    Computes,
    /// It keeps the main input's columns, and adds public ones that it looks up by these.
    LooksUp(Vec<String>),
    /// It joins all its inputs into a row for each value of this column, and its model is a list of
    /// their owners' [`Terms`].
    Joins(String),
}

/// What the owner of some columns allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The party that set them.
    pub owner: String,
    /// The most epsilon, in all.
    pub budget: f64,
    /// The most delta, in all.
    pub delta_budget: f64,
    /// The columns that may name groups.
    pub groups: Vec<String>,
    /// The columns that may be measured.
    pub measures: Vec<String>,
    /// The columns that may be looked up in other tables.
    pub lookups: Vec<String>,
}

impl Terms {
    /// Every column that is allowed for some use.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.groups
            .iter()
            .chain(&self.measures)
            .chain(&self.lookups)
    }
}

/// A project's own key. It is never printed.
#[derive(Clone, PartialEq)]
pub struct Secret {
    /// Tells keys apart, and says nothing of them.
    pub id: u128,
    /// The key itself.
    pub bytes: [u8; 32],
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({:032x})", self.id)
    }
}
