//! The record of who has opted out. It outlasts the rows that said so, and holds only keyed hashes.
//!
//! An opt-out stands until the same person opts in at a later time, or changes the very answer that
//! was their no.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::consent::StoredOptOuts;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::answers::Answer;
use crate::{Evidence, HashKey, Keys, Person, people_of};

/// Why someone is out. Where there are several, the first is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// They are on a list, or in a file whose name says so.
    Listed,
    /// A column says so.
    SaidNo,
    /// An event says so.
    Event,
    /// A command said so.
    Command,
    /// They have been forgotten.
    Forgotten,
}

impl Reason {
    const ALL: [Self; 5] = [
        Self::Listed,
        Self::SaidNo,
        Self::Event,
        Self::Command,
        Self::Forgotten,
    ];

    /// As tables and reports give it, and as it is stored.
    pub fn text(self) -> &'static str {
        [
            "on a suppression list",
            "said no",
            "unsubscribed",
            "opted out by command",
            "asked to be forgotten",
        ][self as usize]
    }
}

/// An opt-out, or an opt-in by command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    /// Of the place and the record where it was said, by which a changed answer is known.
    origin: u128,
    is_opt_in: bool,
    is_about_phones: bool,
    reason: Reason,
    /// The table, or its column as `table.column`.
    from: String,
    time: i64,
    /// All that has ever been known to be the person's.
    own: BTreeSet<u128>,
    shared: BTreeSet<u128>,
    /// Those of `shared` that suppress everyone who has them, since it is not known which of them
    /// is meant.
    spreading: BTreeSet<u128>,
}

/// Who has opted out.
#[derive(Clone, Default)]
pub struct OptOuts {
    key: HashKey,
    entries: Vec<Entry>,
    /// Each hash in an opt-out, with what it suppresses for a person who has it.
    index: PlHashMap<u128, Suppression>,
}

#[derive(Clone, Copy, Default)]
struct Suppression {
    /// They are out.
    on_person: Option<Reason>,
    /// It is of someone who is out, who may be another member of their household.
    on_row: bool,
    on_phone: bool,
}

impl OptOuts {
    /// Nobody yet.
    pub fn new(key: HashKey) -> Self {
        Self {
            key,
            ..Self::default()
        }
    }

    /// Whether nobody is out.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    /// That of its hashes.
    pub fn key(&self) -> HashKey {
        self.key
    }

    /// Those of each entry.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = impl Iterator<Item = u128>> {
        let sets = self
            .entries
            .iter()
            .map(|entry| [&entry.own, &entry.shared, &entry.spreading]);
        sets.map(|sets| sets.into_iter().flatten().copied())
    }

    /// Makes a `change` to each of `count` parts in turn. `parts` has that of each entry.
    pub(crate) fn in_parts(
        &mut self,
        count: usize,
        parts: impl Iterator<Item = usize>,
        mut change: impl FnMut(usize, &mut Self),
    ) {
        let mut all = vec![Self::new(self.key); count];
        for (entry, part) in self.entries.drain(..).zip(parts) {
            all[part].entries.push(entry);
        }
        for (number, mut part) in all.into_iter().enumerate() {
            change(number, &mut part);
            self.entries.append(&mut part.entries);
        }
        self.entries.sort_unstable();
        self.reindex();
    }

    /// Why the person with these keys must not be contacted.
    pub fn reason(&self, keys: &Keys) -> Option<Reason> {
        self.suppressions(keys)
            .filter_map(|suppression| suppression.on_person)
            .min()
    }

    /// Whether any of the keys is that of someone who is out.
    pub fn suppresses_row(&self, keys: &Keys) -> bool {
        self.suppressions(keys)
            .any(|suppression| suppression.on_row)
    }

    /// Whether the phone of the person with these keys must not be used.
    pub fn suppresses_phone(&self, keys: &Keys) -> bool {
        self.suppressions(keys)
            .any(|suppression| suppression.on_phone)
    }

    fn suppressions(&self, keys: &Keys) -> impl Iterator<Item = &Suppression> {
        keys.all()
            .filter(|_| !self.is_empty())
            .filter_map(|key| self.index.get(&self.key.loose_hash(key)))
    }

    /// Records an opt-out that no table has. [`OptOuts::take_in`] then finds all else that is the
    /// person's.
    pub fn opt_out(&mut self, keys: &Keys, reason: Reason, time: i64) {
        let entry = self.entry(keys, "", reason, time);
        let spreading = if reason == Reason::Command {
            entry.shared.clone()
        } else {
            BTreeSet::new()
        };
        self.entries.push(Entry { spreading, ..entry });
    }

    /// Lifts the person's opt-outs from before `time`, with the next [`OptOuts::take_in`].
    pub fn opt_in(&mut self, keys: &Keys, time: i64) {
        self.entries.push(Entry {
            is_opt_in: true,
            ..self.entry(keys, "", Reason::Command, time)
        });
    }

    /// Drops the opt-outs that came from one table or `table.column`, and returns how many.
    pub fn withdraw(&mut self, from: &str) -> usize {
        let (dropped, mut kept): (Vec<Entry>, _) = self
            .entries
            .drain(..)
            .partition(|entry| !from.is_empty() && entry.from == from);
        // One of them may have been the one that held all the person's keys.
        let by_first: PlHashMap<_, _> = dropped
            .iter()
            .filter(|entry| entry.own.len() + entry.shared.len() > 1)
            .map(|entry| (entry.own.first().copied(), entry))
            .collect();
        for entry in kept
            .iter_mut()
            .filter(|entry: &&mut Entry| !entry.own.is_empty())
        {
            if let Some(whole) = by_first.get(&entry.own.first().copied()) {
                entry.own.extend(&whole.own);
                entry.shared.extend(&whole.shared);
            }
        }
        self.entries = kept;
        self.reindex();
        dropped.len()
    }

    fn entry(&self, keys: &Keys, place: &str, reason: Reason, time: i64) -> Entry {
        let hashes = |keys: &[String]| keys.iter().map(|key| self.key.loose_hash(key)).collect();
        Entry {
            origin: self.origin(place, keys),
            is_opt_in: false,
            is_about_phones: false,
            reason,
            from: String::new(),
            time,
            own: hashes(&keys.own),
            shared: hashes(&keys.shared),
            spreading: BTreeSet::new(),
        }
    }

    /// A record is known by its id, which outlasts a change of address. The id is exact: `04` does
    /// not answer for `4`.
    fn origin(&self, place: &str, keys: &Keys) -> u128 {
        let is_id = |key: &&String| crate::normalise::address_key(key).is_none();
        let name = keys
            .own
            .iter()
            .find(is_id)
            .or_else(|| keys.own.iter().find(|key| key.contains('@')));
        self.key.hash(
            format!(
                "{place}\0{}",
                name.or(keys.all().next()).map_or("", String::as_str)
            )
            .as_bytes(),
        )
    }

    /// Adds the opt-outs in `evidence`, extends each to all that is known to be the same person,
    /// and lifts those that have been taken back. What `evidence` no longer says changes nothing.
    pub fn take_in(&mut self, evidence: &Evidence) {
        let hashes = |keys: &[String]| {
            keys.iter()
                .map(|key| self.key.loose_hash(key))
                .collect::<Vec<u128>>()
        };
        let (mut groups, shared): (Vec<_>, Vec<_>) = evidence
            .records
            .par_iter()
            .map(|record| (hashes(&record.keys.own), hashes(&record.keys.shared)))
            .unzip();
        groups.extend(
            self.entries
                .iter()
                .map(|entry| entry.own.iter().copied().collect()),
        );
        let people = people_of(&groups);

        let stored = std::mem::take(&mut self.entries);
        let mut entries: Vec<(Person, Entry)> =
            people[shared.len()..].iter().copied().zip(stored).collect();
        let mut lifts = Lifts::default();
        for statement in &evidence.statements {
            let (place, keys) = (
                &evidence.places[statement.place],
                &evidence.records[statement.record].keys,
            );
            let name = format!(
                "{}\0{}\0{}",
                place.table, place.column, place.is_about_phones
            );
            let (person, time) = (people[statement.record], statement.time);
            match statement.answer {
                Answer::No if !keys.is_empty() => {
                    let entry = self.entry(keys, &name, place.reason, time);
                    let spreads = entry.own.is_empty() || place.column.is_empty();
                    let spreading = if spreads {
                        entry.shared.clone()
                    } else {
                        BTreeSet::new()
                    };
                    let (from, is_about_phones) = (place.name(), place.is_about_phones);
                    entries.push((
                        person,
                        Entry {
                            from,
                            is_about_phones,
                            spreading,
                            ..entry
                        },
                    ));
                }
                Answer::OptIn => raise(&mut lifts.of_person, (person, place.is_about_phones), time),
                Answer::Yes => raise(&mut lifts.of_origin, self.origin(&name, keys), time),
                Answer::No | Answer::Unknown => {}
            }
        }
        entries.extend(spread(&entries, &people, &shared));

        let mut known: PlHashMap<Person, [BTreeSet<u128>; 2]> = PlHashMap::new();
        for (person, entry) in &entries {
            let [own, shared] = known.entry(*person).or_default();
            own.extend(&entry.own);
            shared.extend(&entry.shared);
        }
        for ((person, own), shared) in people.iter().zip(&groups).zip(&shared) {
            if let Some(known) = known.get_mut(person) {
                known[0].extend(own);
                known[1].extend(shared);
            }
        }
        for (person, entry) in entries.iter().filter(|(_, entry)| entry.is_opt_in) {
            for is_about_phones in [false, true] {
                raise(&mut lifts.of_person, (*person, is_about_phones), entry.time);
            }
            for key in &known[person][1] {
                raise(&mut lifts.of_shared, *key, entry.time);
            }
        }
        entries.retain(|(person, entry)| entry.is_opt_in || !lifts.covers(*person, entry));

        self.entries = merged(entries, &known);
        self.entries.sort_unstable();
        self.reindex();
    }

    fn reindex(&mut self) {
        self.index.clear();
        for entry in self.entries.iter().filter(|entry| !entry.is_opt_in) {
            for key in entry.own.iter().chain(&entry.shared) {
                let suppression = self.index.entry(*key).or_default();
                suppression.on_phone = true;
                suppression.on_row |= !entry.is_about_phones;
                if !entry.is_about_phones
                    && (entry.own.contains(key) || entry.spreading.contains(key))
                {
                    suppression.on_person = suppression
                        .on_person
                        .into_iter()
                        .chain([entry.reason])
                        .min();
                }
            }
        }
    }

    /// A row for each opt-out, or for each of the person's with these keys: `reason`, `from`,
    /// `only_phone` and `time`.
    pub fn list(&self, keys: Option<&Keys>) -> Result<DataFrame> {
        let mut hashes: BTreeSet<u128> = keys
            .iter()
            .flat_map(|keys| keys.all())
            .map(|key| self.key.loose_hash(key))
            .collect();
        let has = |entry: &Entry, hashes: &BTreeSet<u128>| {
            !entry.own.is_disjoint(hashes) || !entry.shared.is_disjoint(hashes)
        };
        let leading: Vec<u128> = self
            .entries
            .iter()
            .filter(|entry| has(entry, &hashes))
            .filter_map(|entry| entry.own.first())
            .copied()
            .collect();
        hashes.extend(leading);
        let is_meant = |entry: &&Entry| !entry.is_opt_in && (keys.is_none() || has(entry, &hashes));
        Ok(
            as_rows(&self.entries.iter().filter(is_meant).collect::<Vec<_>>())?.select([
                "reason",
                "from",
                "only_phone",
                "time",
            ])?,
        )
    }

    /// The form in which it is stored.
    pub fn to_rows(&self) -> Result<DataFrame> {
        as_rows(&self.entries.iter().collect::<Vec<_>>())
    }

    /// From [`OptOuts::to_rows`] and its key.
    pub fn from_stored(StoredOptOuts { key, rows, .. }: &StoredOptOuts) -> Result<Self> {
        let mut all = Self::new(HashKey(*key));
        if rows.height() == 0 {
            return Ok(all);
        }
        let texts = ["origin", "reason", "from", "own", "shared", "spreading"]
            .map(|name| frame::texts(rows, name));
        let texts = texts.into_iter().collect::<Result<Vec<_>>>()?;
        let (opt_ins, phones) = (
            rows.column("is_opt_in")?.bool()?,
            rows.column("only_phone")?.bool()?,
        );
        let times = rows.column("time")?.i64()?;
        let entry = |row: usize| {
            let hashes = |column: usize| {
                texts[column][row]?
                    .split_whitespace()
                    .map(|hash| u128::from_str_radix(hash, 16).ok())
                    .collect::<Option<BTreeSet<_>>>()
            };
            Some(Entry {
                origin: hashes(0)?.pop_first()?,
                is_opt_in: opt_ins.get(row)?,
                is_about_phones: phones.get(row)?,
                reason: Reason::ALL
                    .into_iter()
                    .find(|reason| Some(reason.text()) == texts[1][row])?,
                from: texts[2][row]?.into(),
                time: times.get(row)?,
                own: hashes(3)?,
                shared: hashes(4)?,
                spreading: hashes(5)?,
            })
        };
        let unreadable =
            || Error::failed("a recorded opt-out cannot be read").fix("upgrade marketkit");
        all.entries = (0..rows.height())
            .map(entry)
            .collect::<Option<_>>()
            .ok_or_else(unreadable)?;
        all.reindex();
        Ok(all)
    }
}

/// The latest times at which opt-outs were taken back.
#[derive(Default)]
struct Lifts {
    /// With whether it was for phones.
    of_person: PlHashMap<(Person, bool), i64>,
    of_origin: PlHashMap<u128, i64>,
    /// For an opt-out that names only a phone or a device.
    of_shared: PlHashMap<u128, i64>,
}

impl Lifts {
    fn covers(&self, person: Person, entry: &Entry) -> bool {
        let of_shared = entry
            .shared
            .iter()
            .filter(|_| person.is_err())
            .map(|key| self.of_shared.get(key));
        let times = [
            self.of_person.get(&(person, entry.is_about_phones)),
            self.of_origin.get(&entry.origin),
        ];
        times
            .into_iter()
            .chain(of_shared)
            .flatten()
            .any(|time| *time > entry.time)
    }
}

fn raise<K: std::hash::Hash + Eq>(times: &mut PlHashMap<K, i64>, key: K, time: i64) {
    let latest = times.entry(key).or_insert(time);
    *latest = time.max(*latest);
}

/// The latest entry of each person and origin. One of each kind gets all that is `known` to be the
/// person's, and the others just a key that leads to it, so that a placeholder address with many
/// opt-outs does not square the size.
fn merged(
    mut entries: Vec<(Person, Entry)>,
    known: &PlHashMap<Person, [BTreeSet<u128>; 2]>,
) -> Vec<Entry> {
    let mut latest: BTreeMap<_, (Person, Entry)> = BTreeMap::new();
    entries.sort_by_key(|(_, entry)| entry.time);
    for (person, mut entry) in entries {
        let place = (
            person.map_err(|_| entry.origin),
            entry.origin,
            entry.is_opt_in,
        );
        entry.spreading.extend(
            latest
                .remove(&place)
                .into_iter()
                .flat_map(|(_, earlier)| earlier.spreading),
        );
        latest.insert(place, (person, entry));
    }
    let mut entries = Vec::from_iter(latest.into_values());
    let mut served = PlHashSet::new();
    entries.sort_by_key(|(_, entry)| (entry.reason, entry.origin));
    for (person, entry) in &mut entries {
        let [own, shared] = &known[&*person];
        (entry.own, entry.shared) =
            match served.insert((*person, entry.is_opt_in, entry.is_about_phones)) {
                true => (own.clone(), shared.clone()),
                false => (
                    own.first().into_iter().copied().collect(),
                    entry.spreading.clone(),
                ),
            };
    }
    entries.into_iter().map(|(_, entry)| entry).collect()
}

/// A copy of each entry for everyone whose record has one of its spreading keys.
fn spread(
    entries: &[(Person, Entry)],
    people: &[Person],
    shared: &[Vec<u128>],
) -> Vec<(Person, Entry)> {
    let mut by_key: PlHashMap<(u128, bool), &Entry> = PlHashMap::new();
    for (_, entry) in entries {
        for key in &entry.spreading {
            let latest = by_key.entry((*key, entry.is_about_phones)).or_insert(entry);
            *latest = std::cmp::max_by_key(*latest, entry, |own| (own.time, own.origin));
        }
    }
    let mut copies = BTreeSet::new();
    for (person, keys) in people
        .iter()
        .zip(shared)
        .filter(|(person, _)| person.is_ok())
    {
        for entry in keys
            .iter()
            .flat_map(|key| [(*key, false), (*key, true)])
            .filter_map(|key| by_key.get(&key))
        {
            let (own, shared, spreading) = Default::default();
            copies.insert((
                *person,
                Entry {
                    own,
                    shared,
                    spreading,
                    from: entry.from.clone(),
                    ..**entry
                },
            ));
        }
    }
    copies.into_iter().collect()
}

fn as_rows(entries: &[&Entry]) -> Result<DataFrame> {
    let hashes = |name: &str, pick: fn(&Entry) -> &BTreeSet<u128>| {
        let to_hex = |entry: &&Entry| {
            pick(entry)
                .iter()
                .map(|hash| format!("{hash:x}"))
                .collect::<Vec<_>>()
                .join(" ")
        };
        frame::text_column(name, entries.iter().map(to_hex))
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::text_column(
            "origin",
            entries.iter().map(|entry| format!("{:x}", entry.origin)),
        ),
        frame::flag_column("is_opt_in", entries.iter().map(|entry| entry.is_opt_in)),
        frame::flag_column(
            "only_phone",
            entries.iter().map(|entry| entry.is_about_phones),
        ),
        frame::text_column("reason", entries.iter().map(|entry| entry.reason.text())),
        frame::text_column("from", entries.iter().map(|entry| &entry.from)),
        frame::integer_column("time", entries.iter().map(|entry| entry.time)),
        hashes("own", |entry| &entry.own),
        hashes("shared", |entry| &entry.shared),
        hashes("spreading", |entry| &entry.spreading),
    ])?)
}
