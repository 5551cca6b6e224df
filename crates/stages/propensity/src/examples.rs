//! The rows with a known outcome, in the order in which they are learnt from.

use marketkit_core::polars;
use marketkit_core::prelude::*;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::model::MAX_TRAINING_ROWS;

/// Of each outcome, to learn from or to test on.
pub(crate) const MIN_OF_EACH: usize = 20;
pub(crate) const TRAIN: &str = "train";

#[derive(Clone, Copy)]
pub(crate) struct Example {
    pub row: usize,
    pub is_yes: bool,
    /// A hash of the key. One person's rows stay in one fold.
    pub group: u64,
}

impl Example {
    /// The same row with another outcome.
    pub fn saying(self, is_yes: bool) -> Self {
        Self { is_yes, ..self }
    }
}

pub(crate) fn fields(key: &str, outcome: &str) -> Vec<Field> {
    vec![
        Field::new(key, FieldType::Id).named_by("key"),
        Field::new(outcome, FieldType::Flag).named_by("outcome"),
    ]
}

fn group_of(key: Option<&str>) -> u64 {
    xxh3_64(key.unwrap_or_default().as_bytes())
}

/// In an order that looks random, and does not depend on that of the rows.
pub(crate) fn labelled(rows: &DataFrame, key: &str, outcome: &str) -> Result<Vec<Example>> {
    let keys = rows.column(key)?.cast(&DataType::String)?;
    let pairs = keys
        .str()?
        .iter()
        .zip(rows.column(outcome)?.bool()?.iter())
        .enumerate();
    let example = |(row, (key, is_yes)): (usize, (Option<&str>, Option<bool>))| {
        Some(Example {
            row,
            is_yes: is_yes?,
            group: group_of(key),
        })
    };
    let mut examples: Vec<Example> = pairs.filter_map(example).collect();
    let mut columns: Vec<&Column> = rows.columns().iter().collect();
    columns.sort_by_key(|column| column.name());
    let by_content = |a: usize, b: usize| {
        let orders = columns
            .iter()
            .filter_map(|column| column.get(a).ok()?.partial_cmp(&column.get(b).ok()?));
        orders
            .into_iter()
            .find(|order| order.is_ne())
            .unwrap_or(std::cmp::Ordering::Equal)
    };
    examples
        .par_sort_unstable_by(|a, b| a.group.cmp(&b.group).then_with(|| by_content(a.row, b.row)));
    Ok(examples)
}

/// The [labelled] rows from which the first [`MAX_TRAINING_ROWS`] of each of `lists` come.
pub(crate) fn sample<'a>(
    rows: LazyFrame,
    key: &str,
    outcome: &str,
    lists: impl IntoIterator<Item = &'a [Example]>,
) -> LazyFrame {
    let last = |list: &[Example]| Some(list.get(MAX_TRAINING_ROWS - 1).or(list.last())?.group);
    let last = lists.into_iter().filter_map(last).max();
    let is_early = move |keys: Column| {
        let is_early = keys.str()?.iter().map(|key| Some(group_of(key)) <= last);
        Ok(frame::flag_column(keys.name(), is_early))
    };
    let is_early = (frame::named(key).cast(DataType::String)).map(is_early, |_, field| {
        Ok(polars::prelude::Field::new(
            field.name().clone(),
            DataType::Boolean,
        ))
    });
    rows.filter(frame::named(outcome).is_not_null().and(is_early))
}

pub(crate) fn rows_of(examples: &[Example]) -> Vec<usize> {
    examples.iter().map(|example| example.row).collect()
}

pub(crate) fn outcomes_of(examples: &[Example]) -> Vec<bool> {
    examples.iter().map(|example| example.is_yes).collect()
}

pub(crate) fn are_enough(examples: &[Example]) -> bool {
    let yes = examples.iter().filter(|example| example.is_yes).count();
    yes.min(examples.len() - yes) >= MIN_OF_EACH
}

/// Rows to learn from, and rows to test on.
pub(crate) type Trial = (Vec<Example>, Vec<Example>);

/// Each person's rows with their fold. Each fold has about the same share of each outcome.
pub(crate) fn dealt(
    examples: &[Example],
    count: usize,
) -> impl Iterator<Item = (&[Example], usize)> {
    let mut assigned = [0, 0];
    examples
        .chunk_by(|a, b| a.group == b.group)
        .map(move |group| {
            let assigned = &mut assigned[usize::from(group[0].is_yes)];
            *assigned += 1;
            (group, (*assigned - 1) % count)
        })
}

pub(crate) fn folds(examples: &[Example], count: usize) -> Vec<Trial> {
    let mut trials = vec![Trial::default(); count];
    for (group, own) in dealt(examples, count) {
        for (fold, (train, test)) in trials.iter_mut().enumerate() {
            if own == fold { test } else { train }.extend(group);
        }
    }
    trials
}

/// Whether a row is marked for training in the column `part`.
pub(crate) fn is_training(part: &str) -> Expr {
    frame::named(part).eq_missing(lit(TRAIN))
}
