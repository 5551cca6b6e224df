//! The keys by which rows are known to be about the same person, and their keyed hashes.

use std::hash::Hash;

use marketkit_core::prelude::*;
use rayon::prelude::*;
use siphasher::sip128::SipHasher24;

use crate::columns::{IdColumns, Identifier};
use crate::devices::{CUSTOMER, DEVICE, UNKNOWN_PREFIX};
use crate::normalise::{self, address_key, google_email, id_key, phone_key, sha256};

/// Separates the kind of an id from the id, unless it is a customer's.
const KIND_MARK: char = '\u{1f}';

/// Whom one row names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// Ids and addresses, with the addresses' hashes. Rows that share one are one person.
    pub own: Vec<String>,
    /// Phones, devices and placeholder addresses. Several people share these, so they tie nobody
    /// together.
    pub shared: Vec<String>,
}

impl Keys {
    /// For each of `rows`, from `columns`. `country` is that of people who have none, for their
    /// phones.
    pub fn of_rows(
        rows: &DataFrame,
        columns: &IdColumns,
        country: Option<&str>,
    ) -> Result<Vec<Self>> {
        let text = |name: &str| {
            Ok::<_, Error>(
                rows.column(name)?
                    .cast(&DataType::String)?
                    .str()?
                    .rechunk()
                    .into_owned(),
            )
        };
        let cells = columns
            .0
            .iter()
            .map(|(name, column)| Ok((text(name)?, column)))
            .collect::<Result<Vec<_>>>()?;
        let countries = rows
            .schema()
            .contains("country")
            .then(|| text("country"))
            .transpose()?;
        // Without a customer's id beside it, a `user_id` may be one. Beside it, it is another kind
        // of id.
        let customer = Identifier::Id(CUSTOMER.into());
        let has_customer = columns
            .subjects()
            .any(|(_, column)| column.holds.contains(&customer));
        let stand_in = columns
            .subjects()
            .flat_map(|(_, column)| &column.holds)
            .find(|own| own.may_be_customer());
        let stand_in = stand_in.filter(|_| !has_customer);
        let mut personal = Vec::new();
        for (texts, column) in &cells {
            for own in column.holds.iter().filter(|own| own.is_personal()) {
                personal.push((
                    texts,
                    if Some(own) == stand_in {
                        &customer
                    } else {
                        own
                    },
                ));
            }
        }
        let of_row = |row: usize| {
            let country = match countries.as_ref().and_then(|countries| countries.get(row)) {
                Some(place) => normalise::country(place),
                None => country,
            };
            let mut keys = Self::default();
            for (texts, identifier) in &personal {
                (texts.get(row).iter()).for_each(|text| keys.add(identifier, text, country));
            }
            keys.deduplicated()
        };
        Ok((0..rows.height()).into_par_iter().map(of_row).collect())
    }

    /// Of one value.
    pub fn of(identifier: &Identifier, text: &str, country: Option<&str>) -> Self {
        let mut keys = Self::default();
        keys.add(identifier, text, country);
        keys.deduplicated()
    }

    /// For each of `rows`, the addresses and hashes in any text but that of `columns`, such as in a
    /// note.
    pub fn in_texts(rows: &DataFrame, columns: &IdColumns) -> Result<Vec<Self>> {
        let mut keys = vec![Self::default(); rows.height()];
        for column in rows
            .columns()
            .iter()
            .filter(|own| own.dtype().is_string() && !columns.0.contains_key(own.name().as_str()))
        {
            for (keys, text) in keys.iter_mut().zip(frame::texts(rows, column.name())?) {
                keys.add_addresses(text.unwrap_or_default());
            }
        }
        Ok(keys)
    }

    /// Whether it names nobody.
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.shared.is_empty()
    }

    /// Its own keys, then the shared.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.own.iter().chain(&self.shared)
    }

    fn add(&mut self, identifier: &Identifier, text: &str, country: Option<&str>) {
        match identifier {
            Identifier::Email => self.add_addresses(text),
            Identifier::Phone if text.contains('@') => {}
            Identifier::Phone => {
                let full = normalise::phone(text, country);
                self.shared.extend(
                    [Some(text), full.as_deref()]
                        .into_iter()
                        .flatten()
                        .filter_map(phone_key),
                );
                self.shared.extend(
                    full.iter()
                        .flat_map(|full| [sha256(full), sha256(&full[1..])]),
                );
            }
            Identifier::Id(_) if address_key(text).is_some() => self.add_addresses(text),
            Identifier::Id(kind) => match (kind.as_str(), text.strip_prefix(UNKNOWN_PREFIX)) {
                (_, Some(device)) => self.shared.push(format!("{DEVICE}{KIND_MARK}{device}")),
                (DEVICE, _) => self.shared.push(format!("{DEVICE}{KIND_MARK}{text}")),
                (CUSTOMER, _) => self.own.extend(id_key(text)),
                _ => self
                    .own
                    .extend(id_key(text).map(|id| format!("{kind}{KIND_MARK}{id}"))),
            },
        }
    }

    /// A cell may list several.
    fn add_addresses(&mut self, cell: &str) {
        if !cell.contains('@') {
            return self.own.extend(address_key(cell));
        }
        let words = cell.split(|c: char| c.is_whitespace() || ";,|:()[]{}\"=?&/".contains(c));
        for text in words.filter(|word| *word != cell).chain([cell]) {
            let keys = if normalise::is_placeholder_address(text) {
                &mut self.shared
            } else {
                &mut self.own
            };
            keys.extend(address_key(text));
            keys.extend(
                [normalise::email(text), google_email(text)]
                    .into_iter()
                    .flatten()
                    .map(|own| sha256(&own)),
            );
        }
    }

    fn deduplicated(mut self) -> Self {
        for keys in [&mut self.own, &mut self.shared] {
            keys.sort_unstable();
            keys.dedup();
        }
        self
    }
}

/// A group of records that share ids or addresses, or else one record that has neither. Either is
/// named by its first record.
pub type Person = Result<usize, usize>;

/// For each record, from its ids and addresses. Someone with neither is on their own.
pub fn people_of<K: Hash + Eq>(
    keys: impl IntoIterator<Item = impl IntoIterator<Item = K>>,
) -> Vec<Person> {
    // Union-find, in which each record points to an earlier one.
    let root = |people: &mut [usize], mut record: usize| {
        while people[record] != record {
            people[record] = people[people[record]];
            record = people[record];
        }
        record
    };
    let keys = keys.into_iter();
    let (mut people, mut holders) = (Vec::new(), PlHashMap::with_capacity(keys.size_hint().0));
    let mut has_keys = Vec::new();
    for (record, keys) in keys.enumerate() {
        let mut keys = keys.into_iter().peekable();
        has_keys.push(keys.peek().is_some());
        people.push(record);
        for key in keys {
            let holder = *holders.entry(key).or_insert(record);
            let (own, other) = (root(&mut people, record), root(&mut people, holder));
            people[own.max(other)] = own.min(other);
        }
    }
    let person = |(record, has_keys)| match has_keys {
        true => Ok(root(&mut people, record)),
        false => Err(record),
    };
    has_keys.into_iter().enumerate().map(person).collect()
}

/// The key of a project's hashes, without which they cannot be looked up or matched with another
/// project's.
#[derive(Clone, Copy, Default)]
pub struct HashKey(pub [u8; 16]);

impl HashKey {
    /// SipHash-2-4 with 128 bits. Stored hashes depend on it, so it is part of the format.
    pub fn hash(self, bytes: &[u8]) -> u128 {
        SipHasher24::new_with_key(&self.0).hash(bytes).as_u128()
    }

    /// The same for all that could be variants of one of [`Keys`]: `004` and `4`, or `AB7` and
    /// `ab7`. Such doubt is enough to keep someone out, and never to let them in.
    pub fn loose_hash(self, key: &str) -> u128 {
        let (kind, id) = key.split_once(KIND_MARK).unwrap_or(("", key));
        let id = id.trim_start_matches('\'');
        let whole = id
            .strip_suffix(".0")
            .or(id.strip_suffix(".00"))
            .unwrap_or(id);
        let is_number = !whole.is_empty() && whole.bytes().all(|byte| byte.is_ascii_digit());
        let id = if is_number {
            whole.trim_start_matches('0')
        } else {
            id
        };
        self.hash(format!("{kind}{KIND_MARK}{}", id.to_lowercase()).as_bytes())
    }
}
