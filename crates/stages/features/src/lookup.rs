//! Finding rows in a table, of which only hashes are held, and then the rows that were found.

use marketkit_core::codes::{Key, hashes};
use marketkit_core::prelude::*;

/// A key and a row's place, in a map that is half full.
pub(crate) const BYTES_PER_ROW: u32 = 70;

/// The first row with each value of one column.
pub(crate) struct Index<'a> {
    key: &'a str,
    places: PlHashMap<Key, IdxSize>,
}

impl<'a> Index<'a> {
    /// Rows of `table` that share a `key` must agree in the columns `added`.
    pub fn new(table: &LazyFrame, key: &'a str, added: &[Expr]) -> Result<Self> {
        // The map, each repeat's place after that of its first, and the rows so far.
        type State = (PlHashMap<Key, IdxSize>, Vec<[IdxSize; 2]>, IdxSize);
        let add = |(places, repeats, place): &mut State, batch: DataFrame| {
            for value in values(&batch.columns()[0])? {
                let first = value.map_or(*place, |value| *places.entry(value).or_insert(*place));
                repeats.extend((first != *place).then_some([first, *place]));
                *place += 1;
            }
            Ok(())
        };
        let keys = table.clone().select([frame::named(key)]);
        let (places, repeats, _) = frame::fold_batches(keys, true, State::default(), add)?;
        if !repeats.is_empty() && !added.is_empty() {
            require_agreement(table, key, added, &repeats)?;
        }
        Ok(Self { key, places })
    }

    /// Gives a place to each of `rows` that has none `found` yet.
    pub fn find(&self, rows: &DataFrame, found: &mut [Option<IdxSize>]) -> Result<()> {
        for (found, value) in found.iter_mut().zip(values(rows.column(self.key)?)?) {
            *found = found.or_else(|| self.places.get(&value?).copied());
        }
        Ok(())
    }
}

fn require_agreement(
    table: &LazyFrame,
    key: &str,
    added: &[Expr],
    repeats: &[[IdxSize; 2]],
) -> Result<()> {
    let add = |all: &mut Vec<u128>, batch: DataFrame| {
        all.extend(hashes(batch.columns())?);
        Ok(())
    };
    let contents = frame::fold_batches(table.clone().select(added), true, Vec::new(), add)?;
    let differ =
        |[first, other]: &&[IdxSize; 2]| contents[*first as usize] != contents[*other as usize];
    let Some(places) = repeats.iter().find(differ).map(|pair| pair.map(Some)) else {
        return Ok(());
    };
    let both = |columns: &[Expr]| rows_at(table.clone().select(columns), &places);
    let (keys, rows) = (both(&[frame::named(key)])?, both(added)?);
    let column = (rows.columns().iter()).find(|own| own.get(0).ok() != own.get(1).ok());
    let value = with_texts(&keys.columns()[0], |text| text.to_owned())?.swap_remove(0);
    Err(Error::failed(format!(
        "two rows with the {key} {} differ in `{}`",
        words::quoted(&value.unwrap_or_default()),
        column.map_or(key, |own| own.name())
    ))
    .fix(format!("keep one row for each {key}"))
    .about("with"))
}

/// The row of `table` at each of `places`, or nulls.
pub(crate) fn rows_at(table: LazyFrame, places: &[Option<IdxSize>]) -> Result<DataFrame> {
    let last = places.iter().flatten().max();
    let mut is_wanted = vec![false; last.map_or(0, |last| *last as usize + 1)];
    (places.iter().flatten()).for_each(|place| is_wanted[*place as usize] = true);
    let mut count = 0;
    let ranks = Vec::from_iter(is_wanted.iter().map(|&is_wanted| {
        count += IdxSize::from(is_wanted);
        count - IdxSize::from(is_wanted)
    }));
    let none = (DataFrame::empty_with_schema(&frame::schema_of(&table)?), 0);
    let keep = move |(kept, first): &mut (DataFrame, usize), batch: DataFrame| {
        let own = (0..batch.height() as IdxSize).zip(is_wanted.iter().skip(*first));
        let own = Vec::from_iter(own.filter(|own| *own.1).map(|own| own.0));
        *first += batch.height();
        // Unlike a filter, this lets go of the other rows' texts.
        kept.vstack_mut_owned(match own.len() == batch.height() {
            true => batch,
            false => batch.take(&IdxCa::from_vec("".into(), own))?,
        })?;
        Ok(())
    };
    let (kept, _) = frame::fold_batches(table, true, none, keep)?;
    Ok(kept.take(&(places.iter().map(|place| Some(ranks[(*place)? as usize]))).collect())?)
}

fn values(column: &Column) -> Result<Vec<Option<Key>>> {
    with_texts(column, Key::of)
}

/// `make` of what each value matches by. Ids are exact. Names and addresses match in any letter
/// case, and a web address by its domain.
fn with_texts<T>(column: &Column, make: fn(&str) -> T) -> Result<Vec<Option<T>>> {
    let (is_id, is_domain) = (column.name().ends_with("id"), column.name() == "domain");
    // A missing value makes floats of whole numbers.
    let ending = if column.dtype().is_float() { ".0" } else { "" };
    let value = |text: Option<&str>| {
        let text = text?.strip_suffix(ending).or(text)?.trim();
        let lower = (!is_id).then(|| text.to_lowercase());
        let mut text = lower.as_deref().unwrap_or(text);
        if is_domain {
            let host = text.rsplit("://").next()?.split('/').next()?;
            text = host.trim_start_matches("www.");
        }
        (!text.is_empty()).then(|| make(text))
    };
    Ok(column
        .cast(&DataType::String)?
        .str()?
        .iter()
        .map(value)
        .collect())
}
