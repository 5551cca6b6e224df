//! Partitioning rows into shards by a hash of their key.

use marketkit_core::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Files, Part};

impl Files {
    /// A file for each of `count` shards, which last until the store is closed. Rows that agree in
    /// `key` land in one shard and keep their order. All of `rows` is held in memory.
    pub fn partition(&self, rows: LazyFrame, key: &[String], count: usize) -> Result<Vec<Part>> {
        let (key, empty) = (
            key.to_vec(),
            DataFrame::empty_with_schema(&frame::schema_of(&rows)?),
        );
        let shards =
            frame::fold_batches(rows, true, vec![empty; count], move |shards, mut batch| {
                batch.rechunk_mut();
                let mut members = vec![Vec::with_capacity(2 * batch.height() / count); count];
                hashes(&batch, &key)?
                    .into_iter()
                    .zip(0..)
                    .for_each(|(hash, row)| members[hash as usize % count].push(row));
                for (shard, members) in shards
                    .iter_mut()
                    .zip(members)
                    .filter(|(_, members)| !members.is_empty())
                {
                    let members = IdxCa::from_vec("".into(), members);
                    let columns = batch
                        .columns()
                        .iter()
                        .map(|column| column.take(&members))
                        .collect::<PolarsResult<_>>()?;
                    shard.vstack_mut_owned(DataFrame::new(members.len(), columns)?)?;
                }
                Ok(())
            })?;
        shards
            .into_iter()
            .map(|shard| self.writer().transient().write_whole(&shard))
            .collect()
    }
}

/// Of the values as text, so that an id is in the same shard in a table where it is a number.
fn hashes(rows: &DataFrame, key: &[String]) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows.height()];
    for name in key {
        let column = rows.column(name)?;
        // Adding zero turns -0 into 0, which groups with it.
        let texts = if column.dtype().is_float() {
            column
                .cast(&DataType::Float64)?
                .f64()?
                .apply_values(|value| value + 0.0)
                .into_column()
        } else {
            column.clone()
        };
        let texts = texts.cast(&DataType::String)?;
        for (hash, text) in hashes.iter_mut().zip(texts.str()?.iter()) {
            *hash = xxh3_64_with_seed(text.unwrap_or_default().as_bytes(), *hash);
        }
    }
    Ok(hashes)
}
