//! Telling rows and files apart by 128-bit hashes, and the difference between two lists of files.

use std::fs::File;
use std::io;
use std::path::Path;

use marketkit_core::change::Delta;
use marketkit_core::prelude::*;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::{Files, Part, Parts};

/// XXH3-128 in hex. Stored fingerprints depend on it, so it is part of the format.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    format!("{:032x}", xxh3_128(bytes.as_ref()))
}

pub fn file_fingerprint(path: &Path) -> io::Result<String> {
    use io::BufRead;
    let (mut file, mut hasher) = (
        io::BufReader::with_capacity(1 << 18, File::open(path)?),
        Xxh3::new(),
    );
    while let block @ [_, ..] = file.fill_buf()? {
        hasher.update(block);
        let read = block.len();
        file.consume(read);
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

/// A fingerprint of rows' values, whatever their order and files. It is stored, so it rests on XXH3
/// alone.
pub fn digest(rows: LazyFrame) -> Result<String> {
    let sum = marketkit_core::frame::fold_batches(rows, false, 0_u128, |sum, batch| {
        let mut hashes = vec![0_u128; batch.height()];
        for column in batch.columns() {
            let mut places = hashes.iter_mut();
            let mut add = |bytes: Option<&[u8]>| {
                let own = bytes.map_or(0, xxh3_128);
                places.next().into_iter().for_each(|hash| {
                    *hash = xxh3_128([hash.to_le_bytes(), own.to_le_bytes()].as_flattened())
                });
            };
            match column.decimal() {
                Ok(amounts) => amounts.physical().iter().for_each(|amount| {
                    add(amount
                        .map(i128::to_le_bytes)
                        .as_ref()
                        .map(|bytes| &bytes[..]))
                }),
                Err(_) => column
                    .cast(&DataType::String)?
                    .str()?
                    .iter()
                    .for_each(|text| add(text.map(str::as_bytes))),
            }
        }
        *sum = hashes.into_iter().fold(*sum, u128::wrapping_add);
        Ok(())
    })?;
    Ok(format!("{sum:032x}"))
}

/// The files that only `old` has, those that both have, and those that only `new` has.
pub fn split_shared(old: &[Part], new: &[Part]) -> (Parts, Parts, Parts) {
    let mut only_old = old.to_vec();
    let is_shared = |part: &Part| {
        only_old
            .iter()
            .position(|other| other == part)
            .map(|index| only_old.remove(index))
            .is_some()
    };
    let (shared, only_new) = new.iter().cloned().partition(is_shared);
    (only_old, shared, only_new)
}

impl Files {
    /// What changed from the table `old` to the table `new`. Only the files that differ are read.
    pub fn delta(&self, old: &[Part], new: &[Part]) -> Result<Delta> {
        let (only_old, _, only_new) = split_shared(old, new);
        let whole = [new, old].concat();
        Delta::between(
            &frame::collect(self.scan_within(&only_old, &whole)?)?,
            &frame::collect(self.scan_within(&only_new, &whole)?)?,
        )
    }

    /// Rewrites each file in which `keep` drops a row. It gets the file's stored columns.
    pub fn filter_parts(
        &self,
        parts: &[Part],
        keep: impl Fn(LazyFrame) -> Result<LazyFrame>,
    ) -> Result<Parts> {
        let filter = |part: &Part| {
            let kept = keep(self.scan_stored(std::slice::from_ref(part))?)?;
            // A small file is filtered once, in memory; a large one is counted and then streamed.
            let kept = if part.is_small() {
                frame::collect(kept)?.lazy()
            } else {
                kept
            };
            if frame::count(kept.clone())? == part.rows {
                Ok(vec![part.clone()])
            } else {
                self.sink(kept)
            }
        };
        Ok(parts
            .iter()
            .map(filter)
            .collect::<Result<Vec<Parts>>>()?
            .concat())
    }
}
