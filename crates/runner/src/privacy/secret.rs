//! The project's own key, in a file that only its owner can read and that git ignores.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use marketkit_core::privacy::Secret;
use marketkit_core::{Error, Result};
use rand::RngCore;

const FILE: &str = "keys/secret.key";
const BYTES: usize = 48;

/// Made on first use.
pub(crate) fn own_secret(root: &Path) -> Result<Secret> {
    let path = root.join(FILE);
    if !path.exists() {
        create(&path).map_err(|error| Error::io("write", &path, error))?;
    }
    #[cfg(unix)]
    if path
        .metadata()
        .is_ok_and(|file| std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o077 != 0)
    {
        return Err(
            Error::usage(format!("others on this machine can read {FILE}"))
                .fix(format!("run `chmod 600 {FILE}`")),
        );
    }
    let bytes = fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
    secret_from(&bytes).ok_or_else(|| {
        Error::usage(format!("{FILE} is not a key"))
            .fix("restore it, or remove it and send all packages again")
    })
}

/// The key in the 48 `bytes` of a project's `keys/secret.key`.
pub fn secret_from(bytes: &[u8]) -> Option<Secret> {
    let (id, rest) = bytes.split_first_chunk()?;
    Some(Secret {
        id: u128::from_le_bytes(*id),
        bytes: rest.try_into().ok()?,
    })
}

fn create(path: &Path) -> io::Result<()> {
    let (folder, mut bytes) = (path.parent().unwrap_or(path), [0; BYTES]);
    rand::rngs::OsRng.try_fill_bytes(&mut bytes)?;
    fs::create_dir_all(folder)?;
    fs::write(folder.join(".gitignore"), "*\n")?;
    // A temporary file is its owner's alone from the start.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&bytes)
        .and_then(|()| file.as_file().sync_all())?;
    file.persist_noclobber(path)
        .map(drop)
        .map_err(|error| error.error)
}
