//! Parquet pages for the two commonest kinds of column, whole numbers and short ids, where they
//! have no null.
//!
//! Polars' encoders take these a value at a time, and cost more than computing most tables.

use marketkit_core::codes::leads;
use marketkit_core::polars::chunked_array::cast::CastOptions;
use marketkit_core::prelude::*;
use polars_parquet::parquet::CowBuffer;
use polars_parquet::parquet::encoding::{bitpacked, uleb128, zigzag_leb128};
use polars_parquet::parquet::page::{DataPage, DataPageHeader, DataPageHeaderV1};
use polars_parquet::parquet::schema::types::{PhysicalType, PrimitiveType};
use polars_parquet::parquet::statistics::{
    BinaryStatistics, ParquetStatistics, PrimitiveStatistics,
};
use polars_parquet::write::{Descriptor, Encoding, Page, Version, write_def_levels};

/// The differences that share a width in bits.
const BLOCK: usize = 256;

/// `DELTA_BINARY_PACKED`. `None` for 32-bit numbers whose differences might not fit in 32 bits.
pub(crate) fn whole_numbers(column: &Column, stored: &PrimitiveType) -> PolarsResult<Option<Page>> {
    let wide = column
        .to_physical_repr()
        .cast_with_options(&DataType::Int64, CastOptions::Overflowing)?;
    let values = wide.i64()?.rechunk();
    let values = values.cont_slice()?;
    let (least, most) = values.iter().fold((i64::MAX, i64::MIN), |(a, b), &value| {
        (a.min(value), b.max(value))
    });
    let (primitive_type, null_count, distinct_count) = (stored.clone(), Some(0), None);
    let statistics = match stored.physical_type {
        PhysicalType::Int64 => {
            let (min_value, max_value) = (Some(least), Some(most));
            PrimitiveStatistics {
                primitive_type,
                null_count,
                distinct_count,
                min_value,
                max_value,
            }
            .serialize()
        }
        _ if least > -(1 << 29) && most < 1 << 29 => {
            let (min_value, max_value) = (Some(least as i32), Some(most as i32));
            PrimitiveStatistics {
                primitive_type,
                null_count,
                distinct_count,
                min_value,
                max_value,
            }
            .serialize()
        }
        _ => return Ok(None),
    };
    let mut bytes = without_nulls(values.len(), 4 * values.len())?;
    add_differences(values, &mut bytes);
    Ok(Some(page(
        bytes,
        Encoding::DeltaBinaryPacked,
        values.len(),
        statistics,
        stored,
    )))
}

fn add_differences(values: &[i64], bytes: &mut Vec<u8>) {
    let add_signed = |number: i64, bytes: &mut Vec<u8>| {
        let (encoded, length) = zigzag_leb128::encode(number);
        bytes.extend(&encoded[..length]);
    };
    let (mut encoded, miniblocks) = ([0; 10], 1);
    for number in [BLOCK, miniblocks, values.len()] {
        let length = uleb128::encode(number as u64, &mut encoded);
        bytes.extend(&encoded[..length]);
    }
    add_signed(values[0], bytes);
    for (earlier, later) in values.chunks(BLOCK).zip(values[1..].chunks(BLOCK)) {
        let differences = || {
            later
                .iter()
                .zip(earlier)
                .map(|(later, earlier)| later.wrapping_sub(*earlier))
        };
        let (least, mut above, mut bits) =
            (differences().fold(i64::MAX, i64::min), [0_u64; BLOCK], 0);
        for (above, difference) in above.iter_mut().zip(differences()) {
            *above = difference.wrapping_sub(least) as u64;
            bits |= *above;
        }
        let width = (u64::BITS - bits.leading_zeros()) as usize;
        add_signed(least, bytes);
        bytes.push(width as u8);
        if width > 0 {
            let start = bytes.len();
            bytes.resize(start + BLOCK / 8 * width, 0);
            bitpacked::encode(&above, width, &mut bytes[start..]);
        }
    }
}

/// `PLAIN`, which Polars reads fastest. The least and the greatest text are found only
/// `with_range`.
pub(crate) fn texts(
    texts: &StringChunked,
    with_range: bool,
    stored: &PrimitiveType,
) -> PolarsResult<Page> {
    let mut bytes = without_nulls(texts.len(), 16 * (texts.len() + 1))?;
    for chunk in texts.downcast_iter() {
        for (row, view) in chunk.views().iter().enumerate() {
            // A view starts with the length as Parquet writes it, and then has all of a short text.
            let end = bytes.len() + 4 + view.length as usize;
            bytes.extend_from_slice(&view.as_u128().to_le_bytes());
            if view.is_inline() {
                bytes.truncate(end);
            } else {
                bytes.truncate(end - view.length as usize);
                bytes.extend_from_slice(chunk.value(row).as_bytes());
            }
        }
    }
    let (min_value, max_value) = with_range.then(|| range(texts)).flatten().unzip();
    let (primitive_type, null_count, distinct_count) = (stored.clone(), Some(0), None);
    let statistics = BinaryStatistics {
        primitive_type,
        null_count,
        distinct_count,
        min_value,
        max_value,
    };
    Ok(page(
        bytes,
        Encoding::Plain,
        texts.len(),
        statistics.serialize(),
        stored,
    ))
}

fn range(texts: &StringChunked) -> Option<(Vec<u8>, Vec<u8>)> {
    let leads: Vec<u128> = leads(texts).collect();
    let with = |lead: u128| {
        leads
            .iter()
            .enumerate()
            .filter(move |(_, own)| **own == lead)
            .filter_map(|(row, _)| texts.get(row))
    };
    Some((
        with(*leads.iter().min()?).min()?.into(),
        with(*leads.iter().max()?).max()?.into(),
    ))
}

/// The start of a page, which says that no row is null.
fn without_nulls(rows: usize, capacity: usize) -> PolarsResult<Vec<u8>> {
    let mut bytes = Vec::with_capacity(capacity + 32);
    write_def_levels(&mut bytes, true, None, rows, Version::V1).map(|()| bytes)
}

fn page(
    bytes: Vec<u8>,
    encoding: Encoding,
    rows: usize,
    statistics: ParquetStatistics,
    kind: &PrimitiveType,
) -> Page {
    let header = DataPageHeaderV1 {
        num_values: rows as i32,
        encoding: encoding.into(),
        definition_level_encoding: Encoding::Rle.into(),
        repetition_level_encoding: Encoding::Rle.into(),
        statistics: Some(statistics),
    };
    let descriptor = Descriptor {
        primitive_type: kind.clone(),
        max_def_level: 1,
        max_rep_level: 0,
    };
    Page::Data(DataPage::new(
        DataPageHeader::V1(header),
        CowBuffer::Owned(bytes),
        descriptor,
        rows,
    ))
}
