//! Who has been forgotten, as keyed hashes, and which rows and texts are theirs.
//!
//! Unlike an opt-out, this cannot be undone, so ids match only exactly.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_contacts::devices::{DEVICE, UNKNOWN_PREFIX};
use marketkit_contacts::normalise::{address_key, phone_key, uuid};
use marketkit_contacts::{HashKey, IdColumn, IdColumns, Identifier, Keys};
use marketkit_core::prelude::*;
use marketkit_ingest::SourceSpec;
use marketkit_store::{Commit, Record, Store};
use rand::RngCore;
use xxhash_rust::xxh3::xxh3_128;

use crate::ledger::SourceState;
use crate::rejects::{REJECT_INDEX, reject_cells};

const HASH_KEY: &str = "hash_key";
const BLANK: &str = "(forgotten)";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Forgotten {
    /// For each kind of id, such as `customer_id`.
    ids: BTreeMap<String, BTreeSet<Hash>>,
    /// Addresses, phones, and their SHA-256.
    contacts: BTreeSet<Hash>,
    /// For a source whose headers do not say whom its rows are about, the columns that steps have
    /// shown to.
    pub columns: BTreeMap<String, IdColumns>,
    #[serde(skip)]
    pub(crate) key: HashKey,
}

/// In halves, since a number in JSON has 64 bits.
type Hash = (u64, u64);

/// What one cell says of whose row it is on. The strongest decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    None,
    /// A phone or a device, which someone else may have by now.
    TheirShared,
    OtherAddress,
    TheirAddress,
    OtherId,
    TheirId,
}

impl Sign {
    fn is_theirs(self) -> bool {
        matches!(self, Self::TheirShared | Self::TheirAddress | Self::TheirId)
    }
}

impl Forgotten {
    pub const KEY: &str = "forgotten";

    pub fn read(store: &Store) -> Result<Self> {
        Ok(Self {
            key: hash_key(store)?,
            ..store.value(Self::KEY)?
        })
    }

    /// Format 1 kept each id's XXH3-128 without a key.
    fn from_format_1(ids: BTreeMap<String, Vec<String>>, key: HashKey) -> Self {
        let keyed = |hash: &String| Some(keyed(key, u128::from_str_radix(hash, 16).ok()?));
        let ids = ids
            .into_iter()
            .map(|(kind, hashes)| (kind, hashes.iter().filter_map(keyed).collect()));
        Self {
            ids: ids.collect(),
            key,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.contacts.is_empty()
    }

    /// Nobody, under the same key.
    pub fn nobody(&self) -> Self {
        Self {
            key: self.key,
            ..Self::default()
        }
    }

    fn hash(&self, text: &str) -> Hash {
        keyed(self.key, xxh3_128(text.as_bytes()))
    }

    pub fn add(&mut self, identifier: &Identifier, value: &str, country: Option<&str>) {
        if let Identifier::Id(kind) = identifier {
            let hash = self.hash(uuid(value).as_deref().unwrap_or(value));
            self.ids.entry(kind.clone()).or_default().insert(hash);
        }
        if !matches!(identifier, Identifier::Id(_))
            || (identifier.is_personal() && address_key(value).is_some())
        {
            let hashes: Vec<Hash> = Keys::of(identifier, value, country)
                .all()
                .map(|key| self.hash(key))
                .collect();
            self.contacts.extend(hashes);
        }
    }

    fn has_id(&self, kind: &str, id: &str) -> bool {
        let Some(hashes) = self.ids.get(kind) else {
            return false;
        };
        let has = |id: &str| hashes.contains(&self.hash(id));
        // Format 1 has a UUID as its file spelled it.
        has(id) || uuid(id).is_some_and(|own| has(&own) || has(&own.replace('-', "")))
    }

    fn has_contact(&self, key: Option<String>) -> bool {
        !self.contacts.is_empty() && key.is_some_and(|key| self.contacts.contains(&self.hash(&key)))
    }

    fn sign(&self, column: &IdColumn, cell: &str) -> Sign {
        let of = |identifier: &Identifier| match identifier {
            Identifier::Id(kind) if kind == DEVICE || cell.starts_with(UNKNOWN_PREFIX) => {
                if self.has_id(DEVICE, cell.trim_start_matches(UNKNOWN_PREFIX)) {
                    Sign::TheirShared
                } else {
                    Sign::None
                }
            }
            Identifier::Id(kind) if self.has_id(kind, cell) => Sign::TheirId,
            Identifier::Phone if self.has_contact(phone_key(cell)) => Sign::TheirShared,
            _ if !identifier.is_personal() || *identifier == Identifier::Phone => Sign::None,
            _ => match address_key(cell) {
                None if *identifier == Identifier::Email => Sign::None,
                None => Sign::OtherId,
                key if self.has_contact(key.clone()) => Sign::TheirAddress,
                _ => Sign::OtherAddress,
            },
        };
        column
            .holds
            .iter()
            .map(of)
            .max_by_key(|sign| (sign.is_theirs(), *sign))
            .unwrap_or(Sign::None)
    }

    /// The rows that stay, and those of forgotten people.
    pub fn split(&self, rows: DataFrame, columns: &IdColumns) -> Result<(DataFrame, DataFrame)> {
        if self.is_empty() {
            return Ok((rows.clone(), rows.clear()));
        }
        let (rows, is_theirs) = self.find(rows, columns)?;
        Ok((rows.filter(&!&is_theirs)?, rows.filter(&is_theirs)?))
    }

    /// `rows` with whether each is a forgotten person's. Where someone else's row mentions one,
    /// only that is blanked.
    pub fn find(
        &self,
        mut rows: DataFrame,
        columns: &IdColumns,
    ) -> Result<(DataFrame, BooleanChunked)> {
        let (columns, mut verdicts) = (
            columns.within(rows.schema()),
            vec![Sign::None; rows.height()],
        );
        for (name, column) in &columns.0 {
            let is_personal = column.holds.iter().any(Identifier::is_personal);
            if !is_personal
                && !column
                    .holds
                    .iter()
                    .any(|own| matches!(own, Identifier::Id(kind) if self.ids.contains_key(kind)))
            {
                continue;
            }
            let cells = rows.column(name)?.cast(&DataType::String)?;
            let signs = cells
                .str()?
                .iter()
                .map(|cell| cell.map_or(Sign::None, |cell| self.sign(column, cell)));
            if column.is_subject || !is_personal {
                verdicts
                    .iter_mut()
                    .zip(signs)
                    .for_each(|(verdict, sign)| *verdict = sign.max(*verdict));
            } else if let stays =
                BooleanChunked::from_iter_values("".into(), signs.map(|sign| !sign.is_theirs()))
                && !stays.all()
            {
                let own = rows.column(name)?;
                rows.with_column(own.zip_with(
                    &stays,
                    &Column::full_null(own.name().clone(), own.len(), own.dtype()),
                )?)?;
            }
        }
        let has_subjects = columns.subjects().next().is_some();
        for column in rows
            .clone()
            .columns()
            .iter()
            .filter(|_| !self.contacts.is_empty())
        {
            let (Ok(texts), is_subject) = (
                column.str(),
                columns
                    .subjects()
                    .any(|(name, _)| name == column.name().as_str()),
            ) else {
                continue;
            };
            let mut blanked = BTreeMap::new();
            for (row, text) in texts
                .iter()
                .enumerate()
                .filter_map(|(row, text)| Some((row, text?)))
            {
                match self.without_addresses(text) {
                    Some(rest) if rest == BLANK && is_subject => {}
                    Some(rest) if rest == BLANK && !has_subjects => {
                        verdicts[row] = verdicts[row].max(Sign::TheirAddress)
                    }
                    rest => blanked.extend(rest.map(|rest| (row, rest))),
                }
            }
            if !blanked.is_empty() {
                let texts = texts
                    .iter()
                    .enumerate()
                    .map(|(row, text)| blanked.get(&row).map(String::as_str).or(text));
                rows.with_column(frame::optional_text_column(column.name(), texts))?;
            }
        }
        let is_theirs = verdicts.into_iter().map(Sign::is_theirs);
        Ok((rows, is_theirs.collect()))
    }

    /// `text` without the forgotten addresses and hashes in it, if it has any.
    fn without_addresses(&self, text: &str) -> Option<String> {
        if !text.contains('@') && text.len() != 64 {
            return None;
        }
        let theirs: Vec<&str> = words_of(text)
            .filter(|word| self.has_contact(address_key(word)))
            .collect();
        (!theirs.is_empty()).then(|| {
            theirs
                .into_iter()
                .fold(text.to_owned(), |text, word| text.replace(word, BLANK))
        })
    }

    /// Whether a forgotten id or address stands in `text` as a whole cell or word.
    pub fn is_in(&self, text: &str) -> bool {
        let cells = text
            .split([',', ';', '\t', '|', '"', '`', '\n'])
            .map(str::trim);
        !self.is_empty() && cells.chain(words_of(text)).any(|word| self.is_word(word))
    }

    /// The same for a message, where a number is an id only in quotes.
    pub fn is_in_message(&self, text: &str) -> bool {
        let words = words_of(text).filter(|word| word.parse::<f64>().is_err());
        text.split('`')
            .skip(1)
            .step_by(2)
            .chain(words)
            .any(|word| self.is_word(word))
    }

    fn is_word(&self, word: &str) -> bool {
        let spellings = [word, &word.to_lowercase(), word.trim_end_matches(".0")];
        self.has_contact(address_key(word))
            || spellings
                .iter()
                .any(|id| self.ids.keys().any(|kind| self.has_id(kind, id)))
    }

    /// A source's rejects, with the text of forgotten people's blanked. They stay, so that they
    /// still count.
    pub fn redact(
        &self,
        mut rejects: DataFrame,
        state: &SourceState,
        spec: &SourceSpec,
        columns: &IdColumns,
    ) -> Result<DataFrame> {
        if self.is_empty() || rejects.height() == 0 {
            return Ok(rejects);
        }
        let mut is_theirs: Vec<bool> = frame::texts(&rejects, "raw")?
            .into_iter()
            .map(|raw| self.is_in(raw.unwrap_or_default()))
            .collect();
        // Where a row falls into its file's columns, an amount or an order's id that is the same
        // number does not count.
        for cells in reject_cells(&rejects, state, spec)? {
            let mut own = IdColumns::of_headers(cells.schema());
            own.extend(columns);
            if own.within(cells.schema()).subjects().next().is_some() {
                let (kept, _) = self.split(cells.clone(), &own)?;
                let places = kept.column(REJECT_INDEX)?.idx()?;
                let raws = rejects.column("raw")?.str()?;
                for row in places.into_no_null_iter().map(|row| row as usize) {
                    is_theirs[row] &= self.is_in_message(raws.get(row).unwrap_or_default());
                }
            }
        }
        let is_theirs = BooleanChunked::from_slice("".into(), &is_theirs);
        for name in ["raw", "reason"].into_iter().filter(|_| is_theirs.any()) {
            let texts = rejects.column(name)?.str()?.set(&is_theirs, Some(BLANK))?;
            rejects.with_column(texts.with_name(name.into()).into_column())?;
        }
        Ok(rejects)
    }
}

/// The key under which opt-outs and forgotten people are hashed. It is in the warehouse, so the two
/// are never parted.
pub fn hash_key(store: &Store) -> Result<HashKey> {
    store.value(HASH_KEY).map(HashKey)
}

/// Gives a warehouse that is open for writing its key, and brings what format 1 stored under it.
pub fn prepare_hash_key(store: &Store) -> Result<()> {
    if store.record(HASH_KEY)?.is_some() {
        return Ok(());
    }
    let mut key = HashKey::default();
    rand::rngs::OsRng
        .try_fill_bytes(&mut key.0)
        .map_err(|error| Error::failed(format!("cannot make a key: {error}")))?;
    let forgotten = Forgotten::from_format_1(store.value(Forgotten::KEY)?, key);
    let records = [
        (HASH_KEY, Record::of(&key.0)?),
        (Forgotten::KEY, Record::of(&forgotten)?),
    ];
    store.commit(&Commit {
        records: records
            .map(|(key, record)| (key.into(), Some(record)))
            .into(),
        ..Commit::default()
    })
}

fn keyed(key: HashKey, fingerprint: u128) -> Hash {
    let hash = key.hash(&fingerprint.to_le_bytes());
    ((hash >> 64) as u64, hash as u64)
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;|\"`{}[]()<>:=?&/".contains(c))
        .filter(|word| !word.is_empty())
}
