//! Kinds of source, as the templates describe them.

use marketkit_core::prelude::*;

use crate::names::{normal, plain};
use crate::wording::{Wording, Words};
use crate::{IfEmpty, SourceSpec, languages};

/// What a kind of source, such as orders, holds and how its columns can be recognised.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceKind {
    /// What layouts call it, if not by its file's name.
    #[serde(default)]
    pub name: String,
    /// Files of several vendors add up, as ad platforms' do. A shop's and its payment provider's do
    /// not.
    #[serde(default)]
    pub mixes_vendors: bool,
    #[serde(default)]
    pub mixed_currencies: bool,
    pub overlap: Option<crate::Overlap>,
    pub period_start: Option<String>,
    pub event_time: Option<String>,
    pub value: Option<String>,
    pub key: Option<String>,
    #[serde(default)]
    pub refunds_share_key: bool,
    /// Lists of optional fields, of each of which a file must have one.
    #[serde(default)]
    pub one_of: Vec<Vec<String>>,
    /// `suggest` takes a file for this kind only if it has one of these fields. Unset, it needs
    /// none.
    pub telling: Option<Vec<String>>,
    /// Matched in this order, so that the content of later fields can be judged against earlier
    /// ones.
    pub fields: PlIndexMap<String, FieldHints>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldHints {
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub if_empty: IfEmpty,
    /// Tiers of headers, best first. Within a tier they fit equally well.
    #[serde(default)]
    pub(super) names: Vec<Vec<String>>,
    /// For a header that is none of those.
    pub(super) words: Option<Wording>,
    /// Headers such as `id` or `total`, which count only where the content agrees.
    #[serde(default)]
    pub(super) vague: Vec<String>,
    /// Cells, such as `won`, that show a column to be this field whatever it is called.
    #[serde(default)]
    pub(super) cells: Vec<String>,
    /// Words that rule out a column whose header is not among the names.
    #[serde(default)]
    pub(super) avoid: Vec<String>,
    /// What an id stands for, which tells how its values repeat.
    pub(super) identifies: Option<Identifies>,
    /// Two optional fields whose product stands in when no column fits.
    pub product_of: Option<[String; 2]>,
    /// Few rows have a value, so a column with the right name counts whatever the first rows hold.
    #[serde(default)]
    pub(super) sparse: bool,
    /// Content alone is no evidence, as a lead's many dates are none of when it was created.
    #[serde(default)]
    pub(super) by_name: bool,
    /// Only a layout gives it.
    #[serde(default)]
    pub from_layout: bool,
    /// An earlier field without which this one is not looked for.
    pub(super) only_with: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Identifies {
    /// Comes back on other days.
    Person,
    /// Happens on one day.
    Event,
}

impl SourceKind {
    /// Whether `field` is read only to be multiplied.
    pub fn is_factor(&self, field: &str) -> bool {
        self.fields.values().any(|hints| {
            hints
                .product_of
                .iter()
                .flatten()
                .any(|factor| factor == field)
        })
    }

    /// Whether a source has the fields that this kind needs.
    pub fn is_met_by(&self, source: &SourceSpec) -> bool {
        let has = |field: &String| {
            source
                .fields
                .get(field)
                .is_some_and(|own| own.kind == self.fields[field].kind)
        };
        self.fields
            .iter()
            .all(|(field, hints)| hints.optional || has(field))
            && self.one_of.iter().all(|fields| fields.iter().any(has))
    }

    pub(crate) fn knows(&self, header: &str) -> bool {
        let (words, header) = (Words::of(header), HeaderNames::of(header));
        self.fields.iter().any(|(field, hints)| {
            hints.name_rank(field, &header).is_some()
                || hints.words.as_ref().is_some_and(|own| {
                    own.rank(&words, false)
                        .is_some_and(|(_, length)| length < 5)
                })
                || hints.is_vague(&header)
        })
    }
}

impl FieldHints {
    /// A field that is mapped by hand, and may be empty.
    pub fn plain(kind: FieldType) -> Self {
        let (names, words, vague, cells, avoid, identifies, product_of, only_with) =
            Default::default();
        Self {
            kind,
            optional: true,
            if_empty: IfEmpty::Keep,
            names,
            words,
            vague,
            cells,
            avoid,
            identifies,
            product_of,
            sparse: true,
            by_name: false,
            from_layout: false,
            only_with,
        }
    }

    /// Lower is better.
    pub(super) fn name_rank(&self, field: &str, header: &HeaderNames) -> Option<usize> {
        let rank = |header: &String| {
            let tier = || {
                self.names
                    .iter()
                    .position(|tier| tier.iter().any(|name| normal(name) == *header))
            };
            if normal(field) == *header {
                Some(0)
            } else {
                tier().map(|tier| tier + 1)
            }
        };
        rank(&header.own).or_else(|| rank(header.english.as_ref()?))
    }

    pub(super) fn is_vague(&self, header: &HeaderNames) -> bool {
        self.vague
            .iter()
            .map(|name| normal(name))
            .any(|name| name == header.own || Some(name) == header.english)
    }
}

/// A header as it is compared with names: as it stands, and word by word in English if that
/// differs.
pub(super) struct HeaderNames {
    pub own: String,
    english: Option<String>,
}

impl HeaderNames {
    pub fn of(header: &str) -> Self {
        let is_translated = words::split(header)
            .iter()
            .any(|word| languages::english_words(&plain(word)).is_some());
        Self {
            own: normal(header),
            english: is_translated.then(|| Words::of(header).joined()),
        }
    }

    pub fn contains(&self, text: &str) -> bool {
        self.own.contains(text)
            || self
                .english
                .as_ref()
                .is_some_and(|english| english.contains(text))
    }
}
