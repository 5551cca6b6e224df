//! What every simulator is.

use rand::SeedableRng;

use crate::draws::Random;

pub struct Simulator {
    pub name: &'static str,
    pub description: &'static str,
    /// What the size counts, and how many of them a sample has. `None` where the size is fixed.
    pub size: Option<(&'static str, u32)>,
    pub(crate) generate: fn(&mut Random, u32) -> Simulated,
}

pub struct Simulated {
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
    /// What was planted, as CSV.
    pub truth: Option<String>,
}

impl Simulated {
    pub(crate) fn new<const N: usize>(files: [(&str, String); N], truth: Option<String>) -> Self {
        Self {
            files: files.map(|(name, text)| (name.into(), text)).into(),
            truth,
        }
    }
}

impl Simulator {
    /// Unset, `size` is the sample's.
    pub fn run(&self, seed: u64, size: Option<u32>) -> Simulated {
        (self.generate)(
            &mut Random::seed_from_u64(seed),
            size.or(self.size.map(|(_, size)| size)).unwrap_or(0),
        )
    }
}
