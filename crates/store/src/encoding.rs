//! How each column of a row group is laid out in Parquet.
//!
//! Trying a dictionary on every column, compressing every page and finding the least and greatest
//! text are most of the time that Polars' writer takes. Here a sample says which of them is worth
//! doing.

use marketkit_core::polars::io::parquet::write::get_encodings;
use marketkit_core::prelude::*;
use polars_arrow::array::PrimitiveArray;
use polars_parquet::parquet::compression;
use polars_parquet::write::{
    CompressedPage, CompressionOptions, DynIter, Encoding, Page, ParquetType, Version,
    WriteOptions, array_to_columns, compress,
};

use crate::pages::Leaf;

const SAMPLE_ROWS: usize = 1_000;
const SAMPLE_BYTES: usize = 16 << 10;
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
    if let (ParquetType::PrimitiveType(kind), true) = (stored, column.len() >= 4 * SAMPLE_ROWS) {
        let leaf = Leaf::new(column, kind);
        let own = match leaf.values() {
            values if values.is_empty() && !values.dtype().is_null() => Some((leaf.nulls(), false)),
            values if let Ok(texts) = values.str() => {
                let sample = Sample::of(texts);
                let pages = match sample.distinct {
                    Some(_) if sample.is_in_runs => leaf.runs(sample.has_range)?,
                    Some(about) => leaf.dictionary(about, sample.has_range)?,
                    None => leaf.texts(sample.has_range)?,
                };
                Some((pages, !sample.is_short))
            }
            _ if is_whole_number(&field.dtype) => leaf.whole_numbers()?.map(|own| (own, false)),
            _ => None,
        };
        return match own {
            Some((pages, may_shrink)) => Ok(vec![compressed(pages, may_shrink)?]),
            None => by_polars(column, field, stored, &[Encoding::Plain]),
        };
    }
    let usual = get_encodings(&[field.clone()].into_iter().collect());
    let usual = Vec::from_iter(usual.iter().flatten().copied());
    by_polars(column, field, stored, &usual)
}

fn by_polars(
    column: &Column,
    field: &ArrowField,
    stored: &ParquetType,
    encodings: &[Encoding],
) -> PolarsResult<Vec<Vec<CompressedPage>>> {
    let leaves = array_to_columns(
        as_stored(column, field),
        stored.clone(),
        options(),
        encodings,
    )?;
    let leaf = |pages: DynIter<_>| compressed(pages.collect::<PolarsResult<_>>()?, true);
    leaves.into_iter().map(leaf).collect()
}

/// With LZ4 where a piece of the first page shows that it pays, which it does not for hashes and
/// most floats.
fn compressed(pages: Vec<Page>, may_shrink: bool) -> PolarsResult<Vec<CompressedPage>> {
    let mut codec = CompressionOptions::Uncompressed;
    if let Some(page) = pages.first().filter(|_| may_shrink) {
        let bytes = match page {
            Page::Data(page) => page.buffer(),
            Page::Dict(page) => &page.buffer[..],
        };
        let piece = &bytes[bytes.len().saturating_sub(SAMPLE_BYTES)..];
        let mut packed = Vec::new();
        compression::compress(CompressionOptions::Lz4Raw, piece, &mut packed)?;
        if 3 * packed.len() < 2 * piece.len() {
            codec = CompressionOptions::Lz4Raw;
        }
    }
    let pages = pages.into_iter();
    (pages.map(|page| Ok(compress(page, Vec::new(), codec)?))).collect()
}

/// What some of a column's texts say of all.
struct Sample {
    /// They rise or fall through the file, so that their range lets a reader skip the group.
    has_range: bool,
    is_short: bool,
    /// About how many differ, if that is few enough for a dictionary to pay.
    distinct: Option<usize>,
    /// Nearly all that are equal stand together.
    is_in_runs: bool,
}

impl Sample {
    fn of(texts: &StringChunked) -> Self {
        let size = SAMPLE_ROWS.min(texts.len());
        let at = |offset: usize| {
            // Even steps could fall on the same place in every run.
            let place = |row: usize| row * texts.len() / size + row * row / 3 % 7;
            let rows = (0..size).map(|row| (place(row) + offset) % texts.len());
            Vec::from_iter(rows.filter_map(|row| texts.get(row)))
        };
        let (sample, next) = (at(0), at(1));
        let rises = sample.windows(2).filter(|pair| pair[0] < pair[1]).count();
        let is_short = sample.iter().map(|text| text.len()).sum::<usize>() < SHORT_TEXT * size;
        let repeated = size - PlHashSet::from_iter(&sample).len();
        let in_runs = sample.iter().zip(next).filter(|(a, b)| *a == b).count();
        // With d distinct ones, about size² / 2d of the sample repeat.
        let runs = texts.len() * (size - in_runs) / size;
        let distinct = (size * size / (2 * repeated).max(1)).min(runs);
        let is_in_runs = 2 * runs <= 3 * distinct;
        let max_distinct = match is_short {
            true if is_in_runs => texts.len() * 2 / 5,
            // It is as quickly copied as looked up.
            true => size,
            false => texts.len() * 3 / 5,
        };
        Self {
            has_range: rises.abs_diff(size / 2) * 5 > size * 2,
            is_short,
            is_in_runs,
            distinct: Some(distinct).filter(|distinct| *distinct <= max_distinct),
        }
    }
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
