//! Texts as small numbers, for algorithms that compare and count them many times.

use polars::prelude::*;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

/// Arrow keeps a text of up to this many bytes in its view.
const SHORT: usize = 12;

/// A text as one number, which compares and hashes without following a pointer. It holds the length
/// and then all of a short text, or 96 bits of a long one's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u128);

impl Key {
    /// One for each of `texts`, which has no null.
    pub fn of_each(texts: &StringChunked) -> Vec<Self> {
        let mut keys = Vec::with_capacity(texts.len());
        for chunk in texts.downcast_iter() {
            keys.extend(chunk.views().iter().enumerate().map(|(row, view)| {
                let hashed =
                    || xxh3_128(chunk.value(row).as_bytes()) << 32 | u128::from(view.length);
                Self(if view.is_inline() {
                    view.as_u128()
                } else {
                    hashed()
                })
            }));
        }
        keys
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

/// The first twelve bytes of each text as a number. Where two differ, they are in the order of
/// their texts.
pub fn leads(texts: &StringChunked) -> impl Iterator<Item = u128> {
    texts.downcast_iter().flat_map(|chunk| {
        chunk.views().iter().enumerate().map(move |(row, view)| {
            let mut bytes = (view.as_u128() >> 32).to_le_bytes();
            if !view.is_inline() {
                bytes[..SHORT].copy_from_slice(&chunk.value(row).as_bytes()[..SHORT]);
            }
            u128::from_be_bytes(bytes)
        })
    })
}

/// `rows` in the order of their column `id`, which is text without nulls. Most comparisons need
/// only [`leads`].
pub fn sorted_by(rows: DataFrame, id: &str) -> crate::Result<DataFrame> {
    let ids = rows.column(id)?.str()?.rechunk().into_owned();
    let texts = ids.downcast_as_array();
    let mut order: Vec<u128> = leads(&ids)
        .zip(0_u32..)
        .map(|(lead, row)| lead | u128::from(row))
        .collect();
    let text = |entry: &u128| (texts.value(*entry as u32 as usize), *entry as u32);
    let compare = |a: &u128, b: &u128| {
        (a >> 32)
            .cmp(&(b >> 32))
            .then_with(|| text(a).cmp(&text(b)))
    };
    if order.is_sorted_by(|a, b| compare(a, b).is_le()) {
        return Ok(rows);
    }
    order.par_sort_unstable_by(compare);
    let order = IdxCa::from_vec(
        "".into(),
        order.iter().map(|&entry| entry as IdxSize).collect(),
    );
    // A column at a time, so that the table is never held twice.
    let columns = rows
        .into_columns()
        .into_iter()
        .map(|column| column.rechunk().take(&order));
    Ok(DataFrame::new(
        order.len(),
        columns.collect::<PolarsResult<_>>()?,
    )?)
}

/// Numbers texts as they come. A null is the empty text.
#[derive(Default)]
pub struct Coder(PlHashMap<PlSmallStr, u32>);

impl Coder {
    /// The number of `text`, which is the next one if it is new.
    pub fn code(&mut self, text: Option<&str>) -> u32 {
        let (text, next) = (text.unwrap_or_default(), self.0.len() as u32);
        self.0
            .get(text)
            .copied()
            .unwrap_or_else(|| *self.0.entry(text.into()).or_insert(next))
    }

    /// The texts in order, and for each code that was given out, its place among them.
    pub fn sorted(self) -> (Vec<String>, Vec<u32>) {
        let mut entries: Vec<(PlSmallStr, u32)> = self.0.into_iter().collect();
        entries.sort_unstable();
        let mut places = vec![0; entries.len()];
        entries
            .iter()
            .zip(0..)
            .for_each(|((_, code), place)| places[*code as usize] = place);
        (
            entries
                .into_iter()
                .map(|(text, _)| text.into_string())
                .collect(),
            places,
        )
    }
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
        if texts.null_count() == texts.len() && !texts.is_empty() {
            return Self {
                names: vec![String::new()],
                codes: vec![0; texts.len()],
            };
        }
        let mut coder = Coder::default();
        let mut codes = Vec::with_capacity(texts.len());
        // Equal views are equal texts, and are quicker to look up.
        let mut by_view: PlHashMap<u128, u32> = PlHashMap::new();
        let has_nulls = texts.has_nulls();
        for chunk in texts.downcast_iter() {
            codes.extend(chunk.views().iter().enumerate().map(|(row, view)| {
                if view.is_inline() && !has_nulls {
                    *by_view
                        .entry(view.as_u128())
                        .or_insert_with(|| coder.code(chunk.get(row)))
                } else {
                    coder.code(chunk.get(row))
                }
            }));
        }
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
