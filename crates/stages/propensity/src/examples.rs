//! The rows with a known outcome, and which of them to learn from and to test on.

use marketkit_core::prelude::*;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

/// Of each outcome, to learn from or to test on.
pub(crate) const MIN_OF_EACH: usize = 20;
pub(crate) const TRAIN: &str = "train";
const TEST: &str = "test";

/// How the model is tested.
#[derive(Clone, Debug, Default)]
pub enum Split {
    /// By five-fold cross-validation.
    #[default]
    Folds,
    /// On the latest quarter of the rows by this column of times, or by folds where that leaves too
    /// few of an outcome.
    Time(String),
    /// On the rows in which this column is "test", having learnt from those in which it is "train".
    Parts(String),
}

#[derive(Clone, Copy)]
pub(crate) struct Example {
    pub row: usize,
    pub is_yes: bool,
    /// A hash of the key. One person's rows stay in one fold.
    group: u64,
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
            group: xxh3_64(key.unwrap_or_default().as_bytes()),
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

/// Each fold has about the same share of each outcome.
pub(crate) fn folds(examples: &[Example], count: usize) -> Vec<Trial> {
    let mut trials = vec![Trial::default(); count];
    let mut assigned = [0, 0];
    for group in examples.chunk_by(|a, b| a.group == b.group) {
        let assigned = &mut assigned[usize::from(group[0].is_yes)];
        for (fold, (train, test)) in trials.iter_mut().enumerate() {
            if *assigned % count == fold {
                test
            } else {
                train
            }
            .extend(group);
        }
        *assigned += 1;
    }
    trials
}

/// Whether each row is marked for training in the column `part`.
pub(crate) fn is_training(rows: &DataFrame, part: &str) -> Result<Vec<bool>> {
    Ok(frame::texts(rows, part)?
        .into_iter()
        .map(|part| part == Some(TRAIN))
        .collect())
}

impl Split {
    /// One trial on a later period, five folds, or none where there are too few outcomes.
    pub(crate) fn trials(&self, rows: &DataFrame, examples: &[Example]) -> Result<Vec<Trial>> {
        let later: Trial = match self {
            Self::Folds => Trial::default(),
            Self::Time(column) => {
                let days = frame::days(rows, column)?;
                let mut known: Vec<i32> = examples
                    .iter()
                    .filter_map(|example| days[example.row])
                    .collect();
                known.sort_unstable();
                let start = known.get(known.len() * 3 / 4).copied();
                examples
                    .iter()
                    .partition(|example| days[example.row] < start)
            }
            Self::Parts(column) => {
                let parts = frame::texts(rows, column)?;
                let of = |part| {
                    examples
                        .iter()
                        .filter(|example| parts[example.row] == Some(part))
                        .copied()
                        .collect()
                };
                (of(TRAIN), of(TEST))
            }
        };
        Ok(match self {
            _ if are_enough(&later.0) && are_enough(&later.1) => vec![later],
            Self::Folds | Self::Time(_) if are_enough(examples) => folds(examples, 5),
            _ => Vec::new(),
        })
    }
}
