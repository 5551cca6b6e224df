//! Which rows a model learns from, and which it is tested on.

use marketkit_core::prelude::*;

use crate::examples::{Example, TRAIN, Trial, are_enough, dealt};

const TEST: &str = "test";
const FOLDS: usize = 5;
/// A [`note`] of the [`Test`].
pub(crate) const TEST_NOTE: &str = "#test";
/// Each person's `group` and `fold`, where the test is by folds.
pub(crate) const FOLDS_TABLE: &str = "#folds";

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

#[derive(Serialize, Deserialize)]
enum Test {
    /// There are too few outcomes for any.
    Nothing,
    Folds,
    /// On the rows whose column of times is on this day or later.
    Since(String, Option<i32>),
    Parts(String),
}

/// A [`Split`] as all the rows have settled it, to apply to any of them.
pub(crate) struct Division {
    test: Test,
    /// In order of the groups.
    folds: Vec<(u64, u32)>,
}

impl Division {
    /// One trial on a later period, five folds, or none where there are too few outcomes.
    pub fn of(split: Split, rows: &DataFrame, examples: &[Example]) -> Result<Self> {
        let plain = |test| Self {
            test,
            folds: Vec::new(),
        };
        let later = plain(match &split {
            Split::Folds => Test::Nothing,
            Split::Time(column) => {
                let days = frame::days(rows, column)?;
                let mut known = Vec::from_iter(examples.iter().filter_map(|own| days[own.row]));
                known.sort_unstable();
                Test::Since(column.clone(), known.get(known.len() * 3 / 4).copied())
            }
            Split::Parts(column) => Test::Parts(column.clone()),
        });
        let is_sound = |(train, test): &Trial| are_enough(train) && are_enough(test);
        Ok(match split {
            _ if later.trials(rows, examples)?.iter().any(is_sound) => later,
            Split::Folds | Split::Time(_) if are_enough(examples) => Self {
                test: Test::Folds,
                folds: (dealt(examples, FOLDS).map(|(own, fold)| (own[0].group, fold as u32)))
                    .collect(),
            },
            _ => plain(Test::Nothing),
        })
    }

    /// The trials among `examples`, which are of `rows`.
    pub fn trials(&self, rows: &DataFrame, examples: &[Example]) -> Result<Vec<Trial>> {
        Ok(match &self.test {
            Test::Nothing => Vec::new(),
            Test::Folds => {
                let mut trials = vec![Trial::default(); FOLDS];
                let mut folds = self.folds.iter().peekable();
                for example in examples {
                    while folds.next_if(|(group, _)| *group < example.group).is_some() {}
                    let own = folds.peek().map(|(_, fold)| *fold);
                    for ((train, test), fold) in trials.iter_mut().zip(0..) {
                        if own == Some(fold) { test } else { train }.push(*example);
                    }
                }
                trials
            }
            Test::Since(column, start) => {
                let days = frame::days(rows, column)?;
                vec![examples.iter().partition(|own| days[own.row] < *start)]
            }
            Test::Parts(column) => {
                let parts = frame::texts(rows, column)?;
                let of = |part| {
                    let own = examples.iter().filter(|own| parts[own.row] == Some(part));
                    own.copied().collect()
                };
                vec![(of(TRAIN), of(TEST))]
            }
        })
    }

    pub fn tables(&self) -> Result<Tables<LazyFrame>> {
        let (groups, folds): (Vec<u64>, Vec<u32>) = self.folds.iter().copied().unzip();
        let folds = df!("group" => groups, "fold" => folds)?;
        Ok(Tables::of([
            (TEST_NOTE, note(&self.test)?),
            (FOLDS_TABLE, folds.lazy()),
        ]))
    }

    pub fn read(tables: &Tables<LazyFrame>) -> Result<Self> {
        let folds = frame::collect(tables.get(FOLDS_TABLE)?)?;
        let groups = folds.column("group")?.u64()?.into_no_null_iter();
        Ok(Self {
            test: tables.note(TEST_NOTE)?,
            folds: (groups.zip(folds.column("fold")?.u32()?.into_no_null_iter())).collect(),
        })
    }
}
