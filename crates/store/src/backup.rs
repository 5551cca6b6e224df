//! Copying one state of the warehouse while a writer goes on.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use marketkit_core::{Error, Result};

use crate::open::CATALOGUE;
use crate::{Parts, Store, sync_folder};

impl Store {
    /// Copies the warehouse in `folder`, as one commit left it, into the new folder `target`.
    /// Returns the files that did not arrive sound.
    pub fn back_up(folder: &Path, target: &Path) -> Result<Parts> {
        let (data, catalogue) = (target.join("data"), target.join(CATALOGUE));
        fs::create_dir_all(&data).map_err(|error| Error::io("write", &data, error))?;
        let mut tried = None;
        // Published files never change, but `vacuum` and `forget` remove some. A later state no
        // longer holds those.
        loop {
            _ = fs::remove_file(&catalogue);
            let original = Self::open(folder)?;
            original.execute("vacuum into ?", [catalogue.to_string_lossy()])?;
            let copy = Self::read(target)?;
            copy.check_catalogue()?;
            let parts = copy.all_parts()?;
            for part in parts.iter().filter(|part| !data.join(&part.file).exists()) {
                match copy_durably(
                    &original.files.folder.join(&part.file),
                    &data.join(&part.file),
                ) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    copied => copied.map_err(|error| Error::io("copy into", &data, error))?,
                }
            }
            let lost: Parts = copy.files.damaged(&parts)?.into_iter().cloned().collect();
            if lost.is_empty() || tried.as_ref() == Some(&lost) {
                copy.sweep()?;
                drop(copy);
                let sync = || {
                    File::options()
                        .write(true)
                        .open(&catalogue)?
                        .sync_all()
                        .and(sync_folder(&data))
                };
                return sync()
                    .map(|()| lost)
                    .map_err(|error| Error::io("write in", target, error));
            }
            tried = Some(lost);
        }
    }
}

/// Copies a file, and waits until the copy is on the disk.
pub fn copy_durably(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = File::open(from)?;
    let mut copy = File::create_new(to)?;
    copy.set_permissions(original.metadata()?.permissions())?;
    io::copy(&mut original, &mut copy).and_then(|_| copy.sync_all())
}
