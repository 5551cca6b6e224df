//! One colour for each channel or segment, on every page.

use std::collections::{BTreeMap, BTreeSet};

use crate::returns::channel_key;

/// Each has a contrast of 3 to 1 or more on white.
pub(crate) const PALETTE: [&str; 12] = [
    "#1f5fa8", "#d16a00", "#0f8a6b", "#c2437f", "#7a4fb5", "#1b93bd", "#8a6d1d", "#c0392b",
    "#5b8c1a", "#33415c", "#b5654a", "#6f78d6",
];
pub(crate) const GREY: &str = "#8793a1";
/// What the smaller series of a stack add up to.
pub(crate) const OTHERS: &str = "All others";

pub(crate) struct Colours(BTreeMap<String, &'static str>);

impl Colours {
    /// Names that are drawn together, as in one of `charts`, get different colours while those
    /// last.
    pub fn new(charts: &[Vec<String>]) -> Self {
        let charts: Vec<BTreeSet<String>> = charts
            .iter()
            .map(|names| names.iter().map(|name| channel_key(name)).collect())
            .collect();
        let mut colours =
            BTreeMap::from([OTHERS, "Baseline and noise"].map(|rest| (channel_key(rest), GREY)));
        for name in charts.iter().flatten() {
            // A name in brackets, such as `(unattributed)`, is what belongs to none of the others.
            if name.starts_with('(') {
                colours.insert(name.clone(), GREY);
            }
            if colours.contains_key(name) {
                continue;
            }
            let neighbours = charts.iter().filter(|names| names.contains(name)).flatten();
            let beside: Vec<&str> = neighbours
                .filter_map(|other| colours.get(other).copied())
                .collect();
            let uses = |colour: &&str| beside.iter().filter(|own| *own == colour).count();
            colours.insert(
                name.clone(),
                PALETTE.into_iter().min_by_key(uses).unwrap_or(GREY),
            );
        }
        Self(colours)
    }

    pub fn of(&self, name: &str) -> Option<&'static str> {
        self.0.get(&channel_key(name)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_keeps_its_colour_however_it_is_written_and_shares_it_with_no_neighbour() {
        let charts = [
            ["Paid Search", "Video"],
            ["Mail", "paid_search_spend"],
            ["Mail", "video"],
        ];
        let colours = Colours::new(&charts.map(|names| names.map(String::from).to_vec()));
        assert_eq!(
            ["paid search", "VIDEO", "Mail"].map(|name| colours.of(name)),
            [0, 1, 2].map(|index| Some(PALETTE[index]))
        );
    }
}
