//! Texts as small numbers, for algorithms that compare and count them many times.

use std::ops::Range;

use polars::chunked_array::ops::row_encode::encode_rows_unordered;
use polars::prelude::*;
use polars_arrow::array::{Array, View};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

/// Arrow keeps a text of up to this many bytes in its view.
const SHORT: usize = 12;
/// The rows that are coded at a time, whose keys stay in the cache.
const STRETCH: usize = 2_048;

type Texts = <StringType as PolarsDataType>::Array;

/// A text as one number, which compares and hashes without following a pointer. It holds the length
/// and then all of a short text, or 96 bits of a long one's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u128);

impl Key {
    /// That of one text.
    #[inline]
    pub fn of(text: &str) -> Self {
        let content = match text.len() {
            ..=SHORT => lead(text).swap_bytes(),
            _ => xxh3_128(text.as_bytes()),
        };
        Self(content << 32 | text.len() as u128)
    }

    /// One for each of `texts`, which has no null.
    pub fn of_each(texts: &StringChunked) -> Vec<Self> {
        let mut keys = Vec::with_capacity(texts.len());
        for chunk in texts.downcast_iter() {
            keys.extend((0..chunk.len()).map(|row| Self::at(chunk, row)));
        }
        keys
    }

    /// The view of a short text is its key.
    #[inline]
    fn at(texts: &Texts, row: usize) -> Self {
        match texts.views()[row] {
            view if view.is_inline() => Self(view.as_u128()),
            _ => Self::of(texts.value(row)),
        }
    }

    /// The bytes in its text.
    #[inline]
    pub fn length(self) -> usize {
        self.0 as u32 as usize
    }

    /// Whether it holds all of its text.
    #[inline]
    pub fn is_short(self) -> bool {
        self.length() <= SHORT
    }

    /// The text of a short key, written in `buffer`.
    #[inline]
    pub fn text(self, buffer: &mut [u8; 16]) -> Option<&str> {
        *buffer = self.0.to_le_bytes();
        str::from_utf8(buffer.get(4..4 + self.length())?).ok()
    }

    /// Sixty-four well-mixed bits.
    #[inline]
    pub fn mixed(self, seed: u64) -> u64 {
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let hash = fold(
            fold(self.0 as u64, 0x9e37_79b9_7f4a_7c15) ^ (self.0 >> 64) as u64,
            0xbf58_476d_1ce4_e5b9,
        );
        fold(hash.wrapping_add(seed), 0x94d0_49bb_1331_11eb)
    }
}

/// The first twelve bytes of a text as a number. Where two differ, they are in the order of their
/// texts.
#[inline]
pub fn lead(text: &str) -> u128 {
    let (mut bytes, length) = ([0; 16], text.len().min(SHORT));
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    u128::from_be_bytes(bytes)
}

/// The [`lead`] of each text.
pub fn leads(texts: &StringChunked) -> impl Iterator<Item = u128> {
    texts.downcast_iter().flat_map(|chunk| {
        (chunk.views().iter().enumerate()).map(|(row, view)| match view.is_inline() {
            true => (view.as_u128() >> 32).swap_bytes(),
            false => lead(chunk.value(row)),
        })
    })
}

/// The numbers of some texts in the texts' order. Most comparisons need only their `leads`.
fn in_order<'a>(
    leads: impl Iterator<Item = u128>,
    text: impl Fn(u32) -> &'a str + Sync,
) -> Vec<u32> {
    let numbered = |(lead, number): (u128, u32)| lead | u128::from(number);
    let mut entries: Vec<u128> = leads.zip(0..).map(numbered).collect();
    let whole = |entry: &u128| (text(*entry as u32), *entry as u32);
    entries.par_sort_unstable_by(|a, b| {
        (a >> 32)
            .cmp(&(b >> 32))
            .then_with(|| whole(a).cmp(&whole(b)))
    });
    entries.iter().map(|&entry| entry as u32).collect()
}

/// `rows` in the order of their column `id`, which is text without nulls.
pub fn sorted_by(rows: DataFrame, id: &str) -> crate::Result<DataFrame> {
    let ids = rows.column(id)?.str()?.rechunk().into_owned();
    let order = in_order(leads(&ids), |row| {
        ids.downcast_as_array().value(row as usize)
    });
    if order.is_sorted() {
        return Ok(rows);
    }
    crate::order::take(rows, order)
}

/// Numbers texts as they come. A null is the empty text.
#[derive(Default)]
pub struct Coder {
    codes: PlHashMap<Key, u32>,
    /// The texts end to end, and where each one ends.
    texts: String,
    ends: Vec<usize>,
}

impl Coder {
    /// With room for about so many distinct texts.
    pub fn with_capacity(texts: usize) -> Self {
        Self {
            codes: PlHashMap::with_capacity(texts),
            ..Self::default()
        }
    }

    /// The number of `text`, which is the next one if it is new.
    pub fn code(&mut self, text: Option<&str>) -> u32 {
        let text = text.unwrap_or_default();
        self.code_by(Key::of(text), || text)
    }

    /// That of each of `texts`.
    pub fn code_all(&mut self, texts: &StringChunked) -> Vec<u32> {
        if texts.null_count() == texts.len() && !texts.is_empty() {
            return vec![self.code(None); texts.len()];
        }
        let mut codes = Vec::with_capacity(texts.len());
        for chunk in texts.downcast_iter() {
            for start in (0..chunk.len()).step_by(STRETCH) {
                self.code_rows(chunk, start..chunk.len().min(start + STRETCH), &mut codes);
            }
        }
        codes
    }

    /// Most repeats have the view of a recent row, as those from a dictionary or a join do. Only the
    /// others are looked up, in a loop of their own, so that the processor waits for several at once.
    fn code_rows(&mut self, texts: &Texts, rows: Range<usize>, codes: &mut Vec<u32>) {
        const NO_VIEW: u128 = u128::MAX;
        let (mut recent, validity) = ([(NO_VIEW, 0); 128], texts.validity());
        let (mut unseen, start) = (Vec::with_capacity(rows.len()), codes.len());
        let place = |(row, view): (usize, &View)| {
            let is_valid = validity.is_none_or(|validity| validity.get_bit(row));
            let view = if is_valid { view.as_u128() } else { 0 };
            let folded = (view as u64).wrapping_add(((view >> 64) as u64).rotate_left(17));
            let known = &mut recent[(folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57) as usize];
            if known.0 != view {
                *known = (view, unseen.len() as u32);
                unseen.push((
                    if is_valid {
                        Key::at(texts, row)
                    } else {
                        Key(0)
                    },
                    row,
                ));
            }
            known.1
        };
        codes.extend(rows.clone().zip(&texts.views()[rows]).map(place));
        let code = |(key, row)| self.code_by(key, || texts.get(row).unwrap_or_default());
        let found = Vec::from_iter(unseen.into_iter().map(code));
        (codes[start..].iter_mut()).for_each(|code| *code = found[*code as usize]);
    }

    #[inline]
    fn code_by<'a>(&mut self, key: Key, text: impl FnOnce() -> &'a str) -> u32 {
        *self.codes.entry(key).or_insert_with(|| {
            self.texts.push_str(text());
            self.ends.push(self.texts.len());
            self.ends.len() as u32 - 1
        })
    }

    fn text(&self, code: u32) -> &str {
        let start = code
            .checked_sub(1)
            .map_or(0, |last| self.ends[last as usize]);
        &self.texts[start..self.ends[code as usize]]
    }

    /// Each text, in the order of the codes.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len() as u32).map(|code| self.text(code))
    }

    /// The codes in the order of their texts.
    fn order(&self) -> Vec<u32> {
        in_order(self.texts().map(lead), |code| self.text(code))
    }

    /// For each code that was given out, the place of its text among all.
    pub fn places(&self) -> Vec<u32> {
        inverse(&self.order())
    }

    /// The texts in order, and their [`places`](Self::places).
    pub fn sorted(self) -> (Vec<String>, Vec<u32>) {
        let order = self.order();
        let texts = order.iter().map(|&code| self.text(code).into());
        (texts.collect(), inverse(&order))
    }
}

/// What `work` gives for each of `texts`, row by row. Where they repeat, as names of events and
/// campaigns do, it sees each only once.
pub fn for_distinct(
    texts: &StringChunked,
    work: impl FnOnce(&StringChunked) -> PolarsResult<Column>,
) -> PolarsResult<Column> {
    const SAMPLE: usize = 1_000;
    let distinct_in_sample = || {
        let mut coder = Coder::default();
        coder.code_all(&texts.head(Some(SAMPLE)));
        coder.texts().len()
    };
    if texts.len() <= SAMPLE || 2 * distinct_in_sample() > SAMPLE {
        return work(texts);
    }
    // A null gets a place of its own, before the texts.
    let mut coder = Coder::default();
    let mut codes = coder.code_all(&texts.drop_nulls()).into_iter();
    let place = |text: Option<&str>| text.and_then(|_| codes.next()).map_or(0, |code| code + 1);
    let places = IdxCa::from_vec("".into(), texts.iter().map(place).collect());
    let distinct: StringChunked = [None].into_iter().chain(coder.texts().map(Some)).collect();
    work(&distinct.with_name(texts.name().clone()))?.take(&places)
}

/// A hash for each row of `columns`. It is never stored.
pub fn hashes(columns: &[Column]) -> PolarsResult<Vec<u128>> {
    Ok(match columns {
        [] => Vec::new(),
        [only] if let Ok(texts) = only.str() => texts
            .iter()
            .map(|text| text.map_or(0, |text| xxh3_128(text.as_bytes())))
            .collect(),
        _ => encode_rows_unordered(columns)?
            .iter()
            .map(|row| xxh3_128(row.unwrap_or_default()))
            .collect(),
    })
}

/// For each number that `order` has, its place there.
pub fn inverse(order: &[u32]) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    (order.iter().zip(0..)).for_each(|(&own, place)| places[own as usize] = place);
    places
}

/// A column of text as codes that sort as the texts do, whatever the order of the rows.
pub struct Coded {
    /// Each distinct text, in order. A null is the empty text.
    pub names: Vec<String>,
    /// For each row, an index into `names`.
    pub codes: Vec<u32>,
}

impl Coded {
    /// Codes every row of `texts`.
    pub fn new(texts: &StringChunked) -> Self {
        let mut coder = Coder::default();
        let mut codes = coder.code_all(texts);
        let (names, places) = coder.sorted();
        codes
            .iter_mut()
            .for_each(|code| *code = places[*code as usize]);
        Self { names, codes }
    }

    /// The text in `row`.
    pub fn name(&self, row: usize) -> &str {
        &self.names[self.codes[row] as usize]
    }
}
