//! Texts as small numbers, for algorithms that compare and count them many times.

use polars::prelude::*;

/// Numbers texts as they come. A null is the empty text.
#[derive(Default)]
pub struct Coder(PlHashMap<PlSmallStr, u32>);

impl Coder {
    pub fn code(&mut self, text: Option<&str>) -> u32 {
        let (text, next) = (text.unwrap_or_default(), self.0.len() as u32);
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.into()).or_insert(next))
    }

    /// The texts in order, and for each code that was given out, its place among them.
    pub fn sorted(self) -> (Vec<String>, Vec<u32>) {
        let mut entries: Vec<(PlSmallStr, u32)> = self.0.into_iter().collect();
        entries.sort_unstable();
        let mut places = vec![0; entries.len()];
        entries.iter().zip(0..).for_each(|((_, code), place)| places[*code as usize] = place);
        (entries.into_iter().map(|(text, _)| text.into_string()).collect(), places)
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
    pub fn new(texts: &StringChunked) -> Self {
        if texts.null_count() == texts.len() && !texts.is_empty() {
            return Self { names: vec![String::new()], codes: vec![0; texts.len()] };
        }
        let mut coder = Coder::default();
        let mut codes = Vec::with_capacity(texts.len());
        texts.iter().for_each(|text| codes.push(coder.code(text)));
        let (names, places) = coder.sorted();
        codes.iter_mut().for_each(|code| *code = places[*code as usize]);
        Self { names, codes }
    }

    pub fn name(&self, row: usize) -> &str {
        &self.names[self.codes[row] as usize]
    }
}
