//! Noticing a file that is lost or damaged. Its name is its checksum.

use marketkit_core::{Error, Result};
use rayon::prelude::*;

use crate::rows::file_fingerprint;
use crate::writer::TRANSIENT_PREFIX;
use crate::{Files, Part};

impl Files {
    /// Those of `parts` that are missing, or whose bytes are not what was written. Each sound file
    /// is read only once.
    pub fn damaged<'a>(&self, parts: impl IntoIterator<Item = &'a Part>) -> Result<Vec<&'a Part>> {
        let unchecked: Vec<&Part> = parts
            .into_iter()
            .flat_map(Part::files)
            .filter(|part| !self.sound.lock().contains(&part.file))
            .collect();
        let check = |part: &'a Part| match self.is_sound(&part.file) {
            Ok(is_sound) => (!is_sound).then_some(Ok(part)),
            Err(error) => Some(Err(Error::io("read", &self.folder.join(&part.file), error)
                .fix("check the disk and the file's permissions, then try again"))),
        };
        unchecked.into_par_iter().filter_map(check).collect()
    }

    pub fn are_sound(&self, parts: &[Part]) -> Result<bool> {
        Ok(self.damaged(parts)?.is_empty())
    }

    pub(crate) fn require_sound(&self, parts: &[Part]) -> Result<()> {
        let Some(part) = self.damaged(parts)?.pop() else {
            return Ok(());
        };
        let path = self.folder.join(&part.file);
        let state = if path.exists() {
            "damaged: it does not match its checksum"
        } else {
            "missing"
        };
        Err(Error::failed(format!("the stored file {} is {state}", path.display()))
            .fix("see what is affected, and what to do, with `marketkit verify`; `marketkit run` rebuilds most of it"))
    }

    pub(crate) fn is_sound(&self, file: &str) -> std::io::Result<bool> {
        if self.sound.lock().contains(file) {
            return Ok(true);
        }
        let expected = file
            .trim_start_matches(TRANSIENT_PREFIX)
            .trim_end_matches(".parquet");
        match file_fingerprint(&self.folder.join(file)) {
            Ok(found) if found == expected => {
                Ok(self.sound.lock().insert(file.into())).map(|_| true)
            }
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error),
            _ => Ok(false),
        }
    }
}
