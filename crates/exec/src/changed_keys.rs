//! The values of a step's key that a change reaches, and the rows that have them.

use marketkit_core::change::Change;
use marketkit_core::prelude::*;

use crate::writes::matching;

/// No row has one of both kinds.
pub(crate) struct ChangedKeys {
    /// Of the tables that are split, in those columns of the key that they all have.
    pub whole: DataFrame,
    /// Of the tables that are looked up in, which have fewer of the columns.
    partial: Option<DataFrame>,
}

impl ChangedKeys {
    /// `None` where the tables of one kind have no column of `key` in common.
    pub fn of(
        key: &[String],
        split: &[Change],
        looked_up: &Tables<Change>,
    ) -> Result<Option<Self>> {
        let Some(whole) = values(key, &Vec::from_iter(split))? else {
            return Ok(None);
        };
        let looked_up = Vec::from_iter(looked_up.0.values().filter(|own| !own.rows.is_empty()));
        if looked_up.is_empty() {
            let partial = None;
            return Ok(Some(Self { whole, partial }));
        }
        let with_partial = |partial: DataFrame| {
            let (keys, on) = (partial.clone().lazy(), names(&partial));
            Ok(Self {
                whole: frame::collect(matching(whole.lazy(), keys, &on, JoinType::Anti))?,
                partial: Some(partial),
            })
        };
        values(key, &looked_up)?.map(with_partial).transpose()
    }

    fn kinds(&self) -> impl Iterator<Item = &DataFrame> {
        let has_whole = self.whole.height() > 0 || self.partial.is_none();
        (has_whole.then_some(&self.whole).into_iter()).chain(&self.partial)
    }

    /// Such as `12 values of customer_id`.
    pub fn in_words(&self) -> String {
        let kinds = self.kinds().map(|keys| {
            let values = words::counted(keys.height(), "value");
            format!("{values} of {}", words::list(names(keys)))
        });
        Vec::from_iter(kinds).join(", and ")
    }

    /// The rows that each table had for them, and those that it has now. `None` for too many.
    pub fn rows(&self, changes: &[Change]) -> Result<Option<(Vec<DataFrame>, Vec<DataFrame>)>> {
        let pick = |rows: LazyFrame| {
            let kinds = self.kinds().map(|keys| having(rows.clone(), keys));
            let kinds = kinds.collect::<Result<Vec<_>>>()?;
            Ok(concat(kinds, UnionArgs::default())?)
        };
        let of_table = |change: &Change| Ok(change.part(pick)?.map(|[old, new]| (old, new)));
        changes.iter().map(of_table).collect()
    }
}

/// The values that have changed, in those columns of `key` that every table has. `None` if there is
/// no such column.
fn values(key: &[String], changes: &[&Change]) -> Result<Option<DataFrame>> {
    let sides = || (changes.iter()).flat_map(|own| [&own.rows.added, &own.rows.removed]);
    let is_everywhere = |name: &&String| sides().all(|rows| rows.schema().contains(name));
    let key = Vec::from_iter(key.iter().filter(is_everywhere));
    if key.is_empty() {
        return Ok(None);
    }
    let values = sides().map(|rows| Ok(rows.select(&key)?.lazy()));
    let values = concat(values.collect::<Result<Vec<_>>>()?, UnionArgs::default())?;
    frame::collect(values.unique_stable(None, UniqueKeepStrategy::Any)).map(Some)
}

/// Those of `rows` that have one of `keys`.
pub(crate) fn having(rows: LazyFrame, keys: &DataFrame) -> Result<LazyFrame> {
    let near = (keys.columns().iter()).try_fold(rows, frame::with_values_of)?;
    Ok(match keys.width() {
        1 => near,
        _ => matching(near, keys.clone().lazy(), &names(keys), JoinType::Semi),
    })
}

fn names(keys: &DataFrame) -> Vec<String> {
    Vec::from_iter(keys.schema().iter_names().map(ToString::to_string))
}
