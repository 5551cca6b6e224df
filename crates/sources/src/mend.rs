//! Reading a source's files again when some of its stored rows are lost or damaged.

use std::collections::BTreeMap;

use marketkit_core::frame::FILE_COLUMN;
use marketkit_core::prelude::*;
use marketkit_store::Parts;

use crate::{Loader, SourceState};

impl Loader<'_> {
    /// `state` without the stored files that cannot be read. Its next [sync](Loader::sync) reads
    /// every file again.
    pub fn without_damage(&self, mut state: SourceState) -> Result<SourceState> {
        let lost: Parts = self
            .files
            .damaged(&state.parts())?
            .into_iter()
            .cloned()
            .collect();
        if !lost.is_empty() {
            for parts in [
                &mut state.rows,
                &mut state.replaced,
                &mut state.aside,
                &mut state.rejects,
            ] {
                parts.retain(|part| !lost.contains(part));
            }
            (state.spelling, state.combining, state.is_damaged) =
                (String::new(), String::new(), true);
        }
        Ok(state)
    }

    /// An error that names the files whose rows have not come back. Rejects count without their
    /// text.
    pub(crate) fn require_whole(&self, state: &SourceState) -> Result<()> {
        let mut stored: BTreeMap<u32, u64> = BTreeMap::new();
        for part in state
            .rows
            .iter()
            .chain(&state.replaced)
            .chain(&state.aside)
            .filter(|part| part.rows > 0)
        {
            let rows = self.files.scan_stored(std::slice::from_ref(part))?;
            let counts = frame::collect(rows.group_by([col(FILE_COLUMN)]).agg([len()]))?;
            for (file, count) in counts
                .column(FILE_COLUMN)?
                .u32()?
                .into_no_null_iter()
                .zip(counts.column("len")?.idx()?.into_no_null_iter())
            {
                *stored.entry(file).or_default() += u64::from(count);
            }
        }
        let mut gone = Vec::new();
        for entry in &state.entries {
            let unstored = entry.forgotten.rows
                + entry.tally.rejected.rows
                + entry.tally.set_aside.values().sum::<u64>();
            if let missing @ 1.. = entry
                .tally
                .read
                .rows
                .saturating_sub(unstored + stored.get(&entry.id).unwrap_or(&0))
            {
                gone.push(format!(
                    "{} of {}",
                    words::counted(missing, "row"),
                    entry.name
                ));
            }
        }
        if gone.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "stored files of `{}` are lost or damaged, and these cannot be read again from their files: {}",
            self.source,
            words::short_list(gone, 10)
        ))
        .fix("put those files back, copy what `marketkit verify` lists from a backup, or go on without them with `marketkit forget file NAME`"))
    }
}
