//! Parquet pages for the commonest kinds of column: whole numbers, texts, and nothing but nulls.
//!
//! Polars' encoders take these a value at a time, and cost more than computing most tables.

use marketkit_core::codes::{Coder, leads};
use marketkit_core::polars::chunked_array::cast::CastOptions;
use marketkit_core::prelude::*;
use polars_arrow::bitmap::Bitmap;
use polars_parquet::parquet::CowBuffer;
use polars_parquet::parquet::encoding::{bitpacked, uleb128, zigzag_leb128};
use polars_parquet::parquet::page::{DataPage, DataPageHeader, DataPageHeaderV1, DictPage};
use polars_parquet::parquet::schema::types::{PhysicalType, PrimitiveType};
use polars_parquet::parquet::statistics::BinaryStatistics;
use polars_parquet::write::{Descriptor, Encoding, Page};

/// The differences that share a width in bits.
const BLOCK: usize = 256;
/// The codes of a dictionary that are packed together, or written once if they are equal.
const RUN: usize = 2_048;

/// The least and the greatest value, as Parquet writes them.
type Range = Option<(Vec<u8>, Vec<u8>)>;

/// One column of a row group.
pub(crate) struct Leaf<'a> {
    kind: &'a PrimitiveType,
    rows: usize,
    validity: Option<Bitmap>,
    /// Without the nulls.
    values: Column,
}

impl<'a> Leaf<'a> {
    pub fn new(column: &Column, kind: &'a PrimitiveType) -> Self {
        Self {
            kind,
            rows: column.len(),
            validity: column.rechunk_validity().filter(|_| column.has_nulls()),
            values: column.drop_nulls(),
        }
    }

    pub fn values(&self) -> &Column {
        &self.values
    }

    /// For a column without a value.
    pub fn nulls(&self) -> Vec<Page> {
        vec![self.page(self.levels(0), Encoding::Plain, None)]
    }

    /// `DELTA_BINARY_PACKED`. `None` for 32-bit numbers whose differences might not fit in 32 bits.
    pub fn whole_numbers(&self) -> PolarsResult<Option<Vec<Page>>> {
        let wide = (self.values.to_physical_repr())
            .cast_with_options(&DataType::Int64, CastOptions::Overflowing)?;
        let values = wide.i64()?.rechunk();
        let values = values.cont_slice()?;
        let (least, most) = values.iter().fold((i64::MAX, i64::MIN), |(a, b), &value| {
            (a.min(value), b.max(value))
        });
        let size = match self.kind.physical_type {
            PhysicalType::Int64 => 8,
            _ if least > -(1 << 29) && most < 1 << 29 => 4,
            _ => return Ok(None),
        };
        let range = [least, most].map(|end| end.to_le_bytes()[..size].to_vec());
        let mut bytes = self.levels(4 * values.len());
        add_differences(values, &mut bytes);
        let page = self.page(bytes, Encoding::DeltaBinaryPacked, Some(range.into()));
        Ok(Some(vec![page]))
    }

    /// `PLAIN`. The least and the greatest text are found only `with_range`.
    pub fn texts(&self, with_range: bool) -> PolarsResult<Vec<Page>> {
        let texts = self.values.str()?;
        let size: usize = texts.downcast_iter().map(|own| own.total_bytes_len()).sum();
        let mut bytes = self.levels(size + 4 * texts.len());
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
        let range = with_range.then(|| range(texts)).flatten();
        Ok(vec![self.page(bytes, Encoding::Plain, range)])
    }

    /// `RLE_DICTIONARY`: each of `about` so many texts once, and a code for each row.
    pub fn dictionary(&self, about: usize, with_range: bool) -> PolarsResult<Vec<Page>> {
        let mut coder = Coder::with_capacity(about);
        let codes = coder.code_all(self.values.str()?);
        Ok(self.coded(&Vec::from_iter(coder.texts()), &codes, with_range))
    }

    /// The same with an entry for each run of equal texts, which needs no hashing.
    pub fn runs(&self, with_range: bool) -> PolarsResult<Vec<Page>> {
        let (mut entries, mut codes) = (Vec::new(), Vec::with_capacity(self.values.len()));
        for chunk in self.values.str()?.downcast_iter() {
            let mut last = None;
            for (row, view) in chunk.views().iter().enumerate() {
                if last.replace(view.as_u128()) != Some(view.as_u128()) {
                    let text = chunk.value(row);
                    entries.extend((entries.last() != Some(&text)).then_some(text));
                }
                codes.push(entries.len() as u32 - 1);
            }
        }
        Ok(self.coded(&entries, &codes, with_range))
    }

    /// Of many `entries`, the least and the greatest are found only `with_range`.
    fn coded(&self, entries: &[&str], codes: &[u32], with_range: bool) -> Vec<Page> {
        let mut listed = Vec::with_capacity(entries.iter().map(|text| 4 + text.len()).sum());
        for text in entries {
            listed.extend((text.len() as u32).to_le_bytes());
            listed.extend(text.as_bytes());
        }
        let width = (entries.len() - 1).max(1).ilog2() as usize + 1;
        let mut bytes = self.levels(codes.len() * width / 8 + codes.len() / RUN * 4);
        bytes.push(width as u8);
        (codes.chunks(RUN)).for_each(|run| add_codes(run, width, &mut bytes));
        let has_range = with_range || entries.len() <= RUN;
        let range = has_range.then(|| entries.iter().min().zip(entries.iter().max()));
        let range = range.flatten();
        let range = range.map(|(&least, &most)| (least.into(), most.into()));
        let listed = DictPage::new(CowBuffer::Owned(listed), entries.len(), false);
        vec![
            Page::Dict(listed),
            self.page(bytes, Encoding::RleDictionary, range),
        ]
    }

    /// The start of a page, which says which rows are null, with room for `more`.
    fn levels(&self, more: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.rows / 8 + more + 64);
        bytes.extend([0; 4]);
        match &self.validity {
            Some(validity) if !self.values.is_empty() => {
                let size = self.rows.div_ceil(8);
                add_unsigned(size << 1 | 1, &mut bytes);
                let (end, mut words) = (bytes.len() + size, validity.chunks::<u64>());
                (words.by_ref()).for_each(|word| bytes.extend(word.to_le_bytes()));
                // The bits past the last row may be those of a longer column.
                let used = (1_u64 << words.remainder_len()) - 1;
                bytes.extend((words.remainder() & used).to_le_bytes());
                bytes.truncate(end);
            }
            _ => {
                add_unsigned(self.rows << 1, &mut bytes);
                bytes.push(u8::from(!self.values.is_empty()));
            }
        }
        let size = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&size.to_le_bytes());
        bytes
    }

    fn page(&self, bytes: Vec<u8>, encoding: Encoding, range: Range) -> Page {
        let (min_value, max_value) = range.unzip();
        // Whatever their type, the ends are stored as these bytes.
        let statistics = BinaryStatistics {
            primitive_type: self.kind.clone(),
            null_count: Some((self.rows - self.values.len()) as i64),
            distinct_count: None,
            min_value,
            max_value,
        };
        let header = DataPageHeaderV1 {
            num_values: self.rows as i32,
            encoding: encoding.into(),
            definition_level_encoding: Encoding::Rle.into(),
            repetition_level_encoding: Encoding::Rle.into(),
            statistics: Some(statistics.serialize()),
        };
        let descriptor = Descriptor {
            primitive_type: self.kind.clone(),
            max_def_level: 1,
            max_rep_level: 0,
        };
        Page::Data(DataPage::new(
            DataPageHeader::V1(header),
            CowBuffer::Owned(bytes),
            descriptor,
            self.rows,
        ))
    }
}

fn add_unsigned(number: usize, bytes: &mut Vec<u8>) {
    let mut encoded = [0; 10];
    let length = uleb128::encode(number as u64, &mut encoded);
    bytes.extend(&encoded[..length]);
}

fn add_codes(codes: &[u32], width: usize, bytes: &mut Vec<u8>) {
    if codes.iter().all(|code| *code == codes[0]) {
        add_unsigned(codes.len() << 1, bytes);
        return bytes.extend(&codes[0].to_le_bytes()[..width.div_ceil(8)]);
    }
    let groups = codes.len().div_ceil(8);
    add_unsigned(groups << 1 | 1, bytes);
    // They are packed 32 at a time.
    let start = bytes.len();
    bytes.resize(start + groups.next_multiple_of(4) * width, 0);
    bitpacked::encode(codes, width, &mut bytes[start..]);
    bytes.truncate(start + groups * width);
}

fn add_differences(values: &[i64], bytes: &mut Vec<u8>) {
    let add_signed = |number: i64, bytes: &mut Vec<u8>| {
        let (encoded, length) = zigzag_leb128::encode(number);
        bytes.extend(&encoded[..length]);
    };
    let miniblocks = 1;
    for number in [BLOCK, miniblocks, values.len()] {
        add_unsigned(number, bytes);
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

fn range(texts: &StringChunked) -> Range {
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
