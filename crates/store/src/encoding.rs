//! How each column of a row group is laid out in Parquet.
//!
//! Polars tries a dictionary on every column of text or integers, which is most of the time that writing takes.
//! Here a sample says whether one is worth building.

use marketkit_core::polars::io::parquet::write::get_encodings;
use marketkit_core::polars::prelude::*;
use polars_arrow::array::{Array, DictionaryArray, PrimitiveArray, Utf8ViewArray};
use polars_parquet::write::Encoding;

const SAMPLE_ROWS: usize = 1_000;

/// The column's values, and the encoding of each of its leaves.
pub(crate) fn encode(column: &Column) -> PolarsResult<(ArrayRef, Vec<Encoding>)> {
    let values = column.clone().rechunk_to_arrow(CompatLevel::newest());
    if column.dtype().is_nested() || column.len() < 4 * SAMPLE_ROWS {
        let field = column.field().to_arrow(CompatLevel::newest());
        return Ok((values, get_encodings(&[field].into_iter().collect()).iter().flatten().copied().collect()));
    }
    Ok(match values.as_any().downcast_ref::<Utf8ViewArray>().filter(|texts| repeats_often(texts)) {
        Some(texts) => (dictionary(texts)?, vec![Encoding::RleDictionary]),
        None => (values, vec![Encoding::Plain]),
    })
}

fn repeats_often(texts: &Utf8ViewArray) -> bool {
    let sample: PlHashSet<Option<&str>> =
        (0..SAMPLE_ROWS).map(|number| texts.get(number * texts.len() / SAMPLE_ROWS)).collect();
    sample.len() * 2 < SAMPLE_ROWS && texts.non_null_values_iter().next().is_some()
}

fn dictionary(texts: &Utf8ViewArray) -> PolarsResult<ArrayRef> {
    let (mut distinct, mut by_view) = (PlIndexSet::<&str>::default(), PlHashMap::<u128, u32>::new());
    // Equal views are equal texts, and compare without following a pointer.
    let mut key = |(row, view): (usize, &polars_arrow::array::View)| {
        *by_view
            .entry(view.as_u128())
            .or_insert_with(|| texts.get(row).map_or(0, |text| distinct.insert_full(text).0 as u32))
    };
    let is_valid = |row: usize| texts.validity().is_none_or(|validity| validity.get_bit(row));
    let keys: Vec<u32> =
        texts.views().iter().enumerate().map(|entry| if is_valid(entry.0) { key(entry) } else { 0 }).collect();
    let keys = PrimitiveArray::from_vec(keys).with_validity(texts.validity().cloned());
    Ok(DictionaryArray::try_from_keys(keys, Utf8ViewArray::from_slice_values(Vec::from_iter(distinct)).boxed(), false)?
        .boxed())
}
