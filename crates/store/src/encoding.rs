//! How each column of a row group is laid out in Parquet.
//!
//! Trying a dictionary on every column, compressing every page and finding the least and greatest
//! text are most of the time that Polars' writer takes. Here a sample says which of them is worth
//! doing.

use marketkit_core::polars::io::parquet::write::get_encodings;
use marketkit_core::prelude::*;
use polars_arrow::array::{Array, DictionaryArray, PrimitiveArray, Utf8ViewArray};
use polars_parquet::write::{
    CompressedPage, CompressionOptions, Encoding, Page, ParquetType, Version, WriteOptions,
    array_to_columns, compress,
};

use crate::pages;

const SAMPLE_ROWS: usize = 1_000;
/// Texts that are shorter on average are ids, which LZ4 barely shrinks.
const SHORT_TEXT: usize = 16;
/// The digits that Parquet stores in 64 bits.
const NARROW_DIGITS: usize = 18;

pub(crate) fn options() -> WriteOptions {
    WriteOptions {
        statistics: StatisticsOptions::default(),
        version: Version::V1,
        compression: CompressionOptions::Lz4Raw,
        // Polars compares the ranges of two pages of wide decimals as unsigned bytes, so a group
        // has only one.
        data_page_size: Some(1 << 30),
    }
}

/// The type under which `column` is stored. A decimal whose values fit takes 64 bits in place of
/// 128; the file's Arrow schema still gives its full type to the reader.
pub(crate) fn stored_field(column: &Column) -> ArrowField {
    let field = column.field().to_arrow(CompatLevel::newest());
    let fits = |amounts: &&DecimalChunked| {
        let (amounts, most) = (amounts.physical(), 10_i128.pow(NARROW_DIGITS as u32));
        amounts.downcast_iter().all(|chunk| {
            chunk
                .non_null_values_iter()
                .all(|amount| -most < amount && amount < most)
        })
    };
    match column
        .try_decimal()
        .filter(|amounts| amounts.scale() <= NARROW_DIGITS)
        .filter(fits)
    {
        Some(amounts) => ArrowField {
            dtype: ArrowDataType::Decimal(NARROW_DIGITS, amounts.scale()),
            ..field
        },
        None => field,
    }
}

/// The pages of each of the column's leaves. `field` is from [`stored_field`], and `stored` is the
/// same to Parquet.
pub(crate) fn pages(
    column: &Column,
    field: &ArrowField,
    stored: &ParquetType,
) -> PolarsResult<Vec<Vec<CompressedPage>>> {
    let mut options = options();
    let (values, encodings) = match (stored, column.str()) {
        (ParquetType::PrimitiveType(kind), Ok(texts)) if column.len() >= 4 * SAMPLE_ROWS => {
            let sample: Vec<&str> = (0..SAMPLE_ROWS)
                .filter_map(|row| texts.get(row * texts.len() / SAMPLE_ROWS))
                .collect();
            // A range of values lets a reader skip the group only where they rise or fall through
            // the file.
            let rises = sample.windows(2).filter(|pair| pair[0] < pair[1]).count();
            let has_range = rises.abs_diff(sample.len() / 2) * 5 > sample.len() * 2;
            let is_short =
                sample.iter().map(|text| text.len()).sum::<usize>() < SHORT_TEXT * sample.len();
            if !sample.is_empty() && PlHashSet::from_iter(&sample).len() * 2 < SAMPLE_ROWS {
                (dictionary(texts)?, vec![Encoding::RleDictionary])
            } else if is_short && !texts.has_nulls() {
                return uncompressed(pages::texts(texts, has_range, kind)?);
            } else {
                options.statistics = StatisticsOptions {
                    min_value: has_range,
                    max_value: has_range,
                    ..options.statistics
                };
                (as_stored(column, field), vec![Encoding::Plain])
            }
        }
        (ParquetType::PrimitiveType(kind), _) if column.len() >= 4 * SAMPLE_ROWS => {
            if is_whole_number(&field.dtype)
                && !column.has_nulls()
                && let Some(page) = pages::whole_numbers(column, kind)?
            {
                return uncompressed(page);
            }
            (as_stored(column, field), vec![Encoding::Plain])
        }
        _ => {
            let usual = get_encodings(&[field.clone()].into_iter().collect());
            (
                as_stored(column, field),
                usual.iter().flatten().copied().collect(),
            )
        }
    };
    let compressed = |page: PolarsResult<_>| Ok(compress(page?, Vec::new(), options.compression)?);
    let leaves = array_to_columns(values, stored.clone(), options, &encodings)?;
    leaves
        .into_iter()
        .map(|pages| pages.map(compressed).collect())
        .collect()
}

fn uncompressed(page: Page) -> PolarsResult<Vec<Vec<CompressedPage>>> {
    Ok(vec![vec![compress(
        page,
        Vec::new(),
        CompressionOptions::Uncompressed,
    )?]])
}

fn as_stored(column: &Column, field: &ArrowField) -> ArrayRef {
    let values = column.clone().rechunk_to_arrow(CompatLevel::newest());
    match values.as_any().downcast_ref::<PrimitiveArray<i128>>() {
        Some(amounts) => amounts.clone().to(field.dtype.clone()).boxed(),
        None => values,
    }
}

fn is_whole_number(dtype: &ArrowDataType) -> bool {
    use ArrowDataType::{Date32, Decimal, Int32, Int64, Timestamp, UInt32};
    matches!(
        dtype,
        Int32 | Int64 | UInt32 | Date32 | Timestamp(..) | Decimal(NARROW_DIGITS, _)
    )
}

fn dictionary(texts: &StringChunked) -> PolarsResult<ArrayRef> {
    let (mut distinct, mut keys) = (
        PlIndexSet::<&str>::default(),
        Vec::with_capacity(texts.len()),
    );
    for chunk in texts.downcast_iter() {
        // Within a chunk, equal views are equal texts, and compare without following a pointer.
        let mut by_view = PlHashMap::<u128, u32>::new();
        let is_valid = |row: usize| {
            chunk
                .validity()
                .is_none_or(|validity| validity.get_bit(row))
        };
        keys.extend(chunk.views().iter().enumerate().map(|(row, view)| {
            let new_key = || distinct.insert_full(chunk.value(row)).0 as u32;
            if is_valid(row) {
                *by_view.entry(view.as_u128()).or_insert_with(new_key)
            } else {
                0
            }
        }));
    }
    let keys = PrimitiveArray::from_vec(keys).with_validity(texts.rechunk_validity());
    Ok(DictionaryArray::try_from_keys(
        keys,
        Utf8ViewArray::from_slice_values(Vec::from_iter(distinct)).boxed(),
        false,
    )?
    .boxed())
}
