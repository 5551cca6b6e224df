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
/// Equal values that stand together this often, on average, are written once with their number.
const MIN_RUN: usize = 3;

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

    /// `DELTA_BINARY_PACKED`, or a dictionary of their runs. `None` for 32-bit numbers whose differences might not fit in 32 bits.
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
        if are_in_runs(values, size) {
            let runs = || values.chunk_by(PartialEq::eq);
            let listed = runs().flat_map(|run| run[0].to_le_bytes().into_iter().take(size));
            let (listed, lengths) = (listed.collect(), Vec::from_iter(runs().map(<[i64]>::len)));
            return Ok(Some(self.in_runs(listed, &lengths, Some(range.into()))));
        }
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
        let entries = Vec::from_iter(coder.texts());
        let (listed, range) = listed(&entries, with_range);
        Ok(self.coded(listed, entries.len(), range, |width, bytes| {
            (codes.chunks(RUN)).for_each(|some| add_codes(some, width, bytes));
        }))
    }

    /// The same with an entry for each run of equal texts, which needs no hashing.
    pub fn runs(&self, with_range: bool) -> PolarsResult<Vec<Page>> {
        let (mut entries, mut lengths) = (Vec::new(), Vec::new());
        for chunk in self.values.str()?.downcast_iter() {
            let mut row = 0;
            for run in chunk.views().chunk_by(|a, b| a.as_u128() == b.as_u128()) {
                let text = chunk.value(row);
                row += run.len();
                match lengths.last_mut().filter(|_| entries.last() == Some(&text)) {
                    Some(length) => *length += run.len(),
                    None => {
                        entries.push(text);
                        lengths.push(run.len());
                    }
                }
            }
        }
        let (listed, range) = listed(&entries, with_range);
        Ok(self.in_runs(listed, &lengths, range))
    }

    /// Each of the values that are `listed` stands in a row so many times.
    fn in_runs(&self, listed: Vec<u8>, lengths: &[usize], range: Range) -> Vec<Page> {
        self.coded(listed, lengths.len(), range, |width, bytes| {
            let runs = lengths.iter().copied().zip(0..);
            if self.values.len() >= MIN_RUN * lengths.len() {
                return runs.for_each(|(length, code)| add_run(code, length, width, bytes));
            }
            let codes =
                Vec::from_iter(runs.flat_map(|(length, code)| std::iter::repeat_n(code, length)));
            (codes.chunks(RUN)).for_each(|some| add_codes(some, width, bytes));
        })
    }

    /// A dictionary of so many `entries`, and the page to which `add` writes their codes, given their
    /// width in bits.
    fn coded(
        &self,
        listed: Vec<u8>,
        entries: usize,
        range: Range,
        add: impl FnOnce(usize, &mut Vec<u8>),
    ) -> Vec<Page> {
        let width = (entries - 1).max(1).ilog2() as usize + 1;
        let mut bytes = self.levels(self.values.len() * (width + 1) / 8);
        bytes.push(width as u8);
        add(width, &mut bytes);
        vec![
            Page::Dict(DictPage::new(CowBuffer::Owned(listed), entries, false)),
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

/// Whether an entry of `size` bytes for each run takes clearly less than differences, which all have
/// the width of the largest.
fn are_in_runs(values: &[i64], size: usize) -> bool {
    let sample = &values[values.len() / 2..][..RUN.min(values.len() / 2)];
    let as_differences = |block: &[i64]| {
        let jumps = block.windows(2).map(|pair| pair[0].abs_diff(pair[1]));
        block.len() * jumps.max().and_then(u64::checked_ilog2).unwrap_or(0) as usize
    };
    let as_runs = sample.chunk_by(PartialEq::eq).count() * (size + 3) * 8;
    5 * as_runs < 4 * sample.chunks(BLOCK).map(as_differences).sum::<usize>()
}

/// The page of a dictionary. Of many `entries`, the least and the greatest are found only
/// `with_range`.
fn listed(entries: &[&str], with_range: bool) -> (Vec<u8>, Range) {
    let mut listed = Vec::with_capacity(entries.iter().map(|text| 4 + text.len()).sum());
    for text in entries {
        listed.extend((text.len() as u32).to_le_bytes());
        listed.extend(text.as_bytes());
    }
    let has_range = with_range || entries.len() <= RUN;
    let range = has_range.then(|| entries.iter().min().zip(entries.iter().max()));
    let range = range
        .flatten()
        .map(|(&least, &most)| (least.into(), most.into()));
    (listed, range)
}

fn add_unsigned(number: usize, bytes: &mut Vec<u8>) {
    let mut encoded = [0; 10];
    let length = uleb128::encode(number as u64, &mut encoded);
    bytes.extend(&encoded[..length]);
}

fn add_run(code: u32, length: usize, width: usize, bytes: &mut Vec<u8>) {
    add_unsigned(length << 1, bytes);
    bytes.extend(&code.to_le_bytes()[..width.div_ceil(8)]);
}

fn add_codes(codes: &[u32], width: usize, bytes: &mut Vec<u8>) {
    if codes.iter().all(|code| *code == codes[0]) {
        return add_run(codes[0], codes.len(), width, bytes);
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
