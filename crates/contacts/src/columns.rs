//! Which columns hold ids, addresses and phones. Headers are read for that only in a source: from
//! there on, lineage says where each has gone.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::lineage::Identity;
use marketkit_core::prelude::*;

use crate::devices::{CUSTOMER, DEVICE};

/// Ids that may be the customer's under another name.
const CUSTOMER_IDS: [&str; 8] = [
    CUSTOMER,
    "user_id",
    "person_id",
    "contact_id",
    "member_id",
    "subscriber_id",
    "customer_number",
    "member_number",
];
const OTHER_PERSON_IDS: [&str; 2] = ["lead_id", DEVICE];
/// Words that leave an address or a phone the person's own, and not that of a colleague who owns
/// the record.
const OWN: &str = "additional secondary other alternate primary customer contact user billing shipping default address \
    home work personal mobile hashed";
const EMAILS: &str = "email emails email2 emailaddress emailaddresses mail";
const PHONES: &str = "phone phonenumber telephone telefon tel mobile mobilenumber cell cellphone";
const NAMES: &str = "firstname lastname fullname surname givenname familyname vorname nachname customername contactname";
/// These are a person's only in a table of people.
const VAGUE_NAMES: &str = "name address address1 street streetaddress";

/// What a column's values are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identifier {
    /// Ids of the kind that this names, such as `customer_id` or `ad_id`. A person's may be an
    /// address.
    Id(String),
    /// E-mail addresses, plain or hashed.
    Email,
    /// Phone numbers, plain or hashed.
    Phone,
}

impl Identifier {
    /// The kind of id in a column of this name.
    pub fn id(name: &str) -> Self {
        let plain = words::plain(name);
        let known = CUSTOMER_IDS
            .into_iter()
            .chain(OTHER_PERSON_IDS)
            .find(|id| words::plain(id) == plain);
        Self::Id(known.map_or_else(|| words::split(name).join("_"), str::to_owned))
    }

    /// Whether it leads to a person.
    pub fn is_personal(&self) -> bool {
        !matches!(self, Self::Id(kind) if !self.may_be_customer() && !OTHER_PERSON_IDS.contains(&kind.as_str()))
    }

    pub(crate) fn may_be_customer(&self) -> bool {
        matches!(self, Self::Id(kind) if CUSTOMER_IDS.contains(&kind.as_str()))
    }

    /// What a source's column holds, and whether that is of the person whom the row is about.
    fn of_header(name: &str, dtype: &DataType) -> Option<(Self, bool)> {
        let (parts, plain) = (words::split(name), words::plain(name));
        let is_own = |names: &str| {
            let own = parts.iter().take_while(|part| is_among(part, OWN)).count();
            (0..=own).any(|skipped| is_among(&parts[skipped..].concat(), names))
        };
        let (id, ending) = (
            Self::id(name),
            Self::id(&parts[parts.len().saturating_sub(2)..].join("_")),
        );
        Some(match () {
            () if !dtype.is_string() && !dtype.is_integer() && !dtype.is_null() => return None,
            () if id.is_personal() => (id, true),
            () if ending.is_personal() => (ending, false),
            () if parts.last()? == "id" => (id, false),
            () if is_own(EMAILS) && !dtype.is_integer() => (Self::Email, true),
            // Whole numbers under `mobile` are more often visits than phones.
            () if is_own(PHONES) => (Self::Phone, !dtype.is_integer() || plain.contains("phone")),
            () if plain.ends_with("phone") || plain.ends_with("phonenumber") => {
                (Self::Phone, false)
            }
            () => return None,
        })
    }
}

/// A column that holds identifiers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IdColumn {
    /// Several, where it takes its values from several columns.
    pub holds: BTreeSet<Identifier>,
    /// Whether it names the person whom the row is about, and not, say, whoever referred them.
    pub is_subject: bool,
}

/// Such columns of one table, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IdColumns(pub BTreeMap<String, IdColumn>);

impl IdColumns {
    /// By the headers of a source, whose fields have their standard names.
    pub fn of_headers(schema: &Schema) -> Self {
        let mut columns = Self::default();
        for (name, dtype) in schema.iter() {
            if let Some((identifier, is_subject)) = Identifier::of_header(name, dtype) {
                columns.add(name, identifier, is_subject);
            }
        }
        if columns.subjects().next().is_none() {
            // With nobody else on the row, `first_customer_id` is whom it is about.
            let is_person_id =
                |own: &Identifier| matches!(own, Identifier::Id(_)) && own.is_personal();
            columns
                .0
                .values_mut()
                .for_each(|column| column.is_subject = column.holds.iter().any(is_person_id));
        }
        columns
    }

    /// Notes that the column `name` holds `identifier`.
    pub fn add(&mut self, name: &str, identifier: Identifier, is_subject: bool) {
        let column = self.0.entry(name.into()).or_default();
        column.holds.insert(identifier);
        column.is_subject |= is_subject;
    }

    /// Adds all that `other` knows.
    pub fn extend(&mut self, other: &Self) {
        for (name, column) in &other.0 {
            column
                .holds
                .iter()
                .for_each(|identifier| self.add(name, identifier.clone(), column.is_subject));
        }
    }

    /// Only those that `schema` has.
    #[must_use]
    pub fn within(&self, schema: &Schema) -> Self {
        let kept = self
            .0
            .iter()
            .filter(|(name, _)| schema.get(name).is_some_and(|dtype| !dtype.is_nested()));
        Self(
            kept.map(|(name, column)| (name.clone(), column.clone()))
                .collect(),
        )
    }

    /// Only those of them that are [subjects](Self::subjects).
    #[must_use]
    pub fn of_subjects(&self, schema: &Schema) -> Self {
        let mut subjects = self.within(schema);
        subjects.0.retain(|_, column| column.is_subject);
        subjects
    }

    /// Those that name the person whom the row is about.
    pub fn subjects(&self) -> impl Iterator<Item = (&String, &IdColumn)> {
        self.0.iter().filter(|(_, column)| column.is_subject)
    }
}

/// What the column `name` of a source with these `columns` says of who someone is.
pub fn source_identity(columns: &IdColumns, name: &str) -> Identity {
    let (plain, has_people) = (words::plain(name), columns.subjects().next().is_some());
    match columns.0.get(name) {
        Some(column) if column.is_subject => Identity::Subject,
        Some(column) if has_people && column.holds.iter().any(Identifier::is_personal) => {
            Identity::Detail
        }
        _ if is_among(&plain, NAMES) || (has_people && is_among(&plain, VAGUE_NAMES)) => {
            Identity::Detail
        }
        _ => Identity::None,
    }
}

pub(crate) fn is_among(word: &str, known: &str) -> bool {
    known.split_whitespace().any(|own| own == word)
}
