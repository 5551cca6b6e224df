//! Whom the project's rows are about: tracing them, recording opt-outs, and forgetting.

mod forget;
mod forgotten;
mod intake;
mod opt_outs;
mod own_names;
mod trace;

pub(crate) use forgotten::Forgotten;
pub(crate) use opt_outs::Register;
pub(crate) use trace::{Traced, Tracing};

use marketkit_contacts::HashKey;
use marketkit_core::{Error, Result};
use marketkit_store::{Commit, Record, Store};
use rand::RngCore;

const HASH_KEY: &str = "hash_key";

/// The key under which opt-outs and forgotten people are hashed. It is in the warehouse, so the two are never parted.
fn hash_key(store: &Store) -> Result<HashKey> {
    store.value(HASH_KEY).map(HashKey)
}

/// Gives a warehouse that is open for writing its key, and brings what format 1 stored under it.
pub(crate) fn prepare(store: &Store) -> Result<()> {
    if store.record(HASH_KEY)?.is_some() {
        return Ok(());
    }
    let mut key = HashKey::default();
    rand::rngs::OsRng
        .try_fill_bytes(&mut key.0)
        .map_err(|error| Error::failed(format!("cannot make a key: {error}")))?;
    let forgotten = Forgotten::from_format_1(store.value(Forgotten::KEY)?, key);
    let records = [(HASH_KEY, Record::of(&key.0)?), (Forgotten::KEY, Record::of(&forgotten)?)];
    store.commit(&Commit {
        records: records.map(|(key, record)| (key.into(), Some(record))).into(),
        ..Commit::default()
    })
}
