//! Cells by their keys, from JSON.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::cells::Cell;

pub(crate) type Pairs = Vec<(String, Cell<'static>)>;

pub(crate) fn value_of(pairs: &Pairs, key: &str) -> Cell<'static> {
    pairs
        .iter()
        .find(|(own, _)| own == key)
        .map_or(Cell::Empty, |(_, value)| value.clone())
}

/// A value that is an object, with a member for each type, is the first member that is filled.
pub(super) fn parse_pairs(text: &str) -> Pairs {
    let pair = |object: Map<String, Value>| {
        let mut members = Pairs::new();
        let mut keep = |name: &str, cell: Cell| members.push((name.into(), cell.into_owned()));
        each_member(Value::Object(object), &mut keep).ok()?;
        let key = members
            .iter()
            .find(|(name, _)| name == "key")?
            .1
            .to_text()
            .into_owned();
        Some((
            key,
            members
                .into_iter()
                .find(|(name, cell)| name != "key" && *cell != Cell::Empty)?
                .1,
        ))
    };
    serde_json::from_str::<Vec<_>>(text)
        .unwrap_or_default()
        .into_iter()
        .filter_map(pair)
        .collect()
}

/// Gives `take` each value of `object` with its name. Those of inner objects have names such as
/// `customer.id`, and a list is its JSON.
pub(super) fn each_member<'de, D: Deserializer<'de>>(
    object: D,
    take: &mut impl FnMut(&str, Cell),
) -> Result<(), D::Error> {
    object.deserialize_map(Member {
        name: &mut String::new(),
        separator: "",
        take,
    })
}

/// Reads a value without building a tree of it.
struct Member<'a, F> {
    name: &'a mut String,
    separator: &'static str,
    take: &'a mut F,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<F: FnMut(&str, Cell)> Member<'_, F> {
    fn give<E>(self, cell: Cell) -> Result<(), E> {
        (self.take)(self.name, cell);
        Ok(())
    }
}

impl<'de, F: FnMut(&str, Cell)> DeserializeSeed<'de> for Member<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de, F: FnMut(&str, Cell)> Visitor<'de> for Member<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.give(Cell::Empty)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.give(Cell::text(if flag { "true" } else { "false" }))
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.give(Cell::integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.give(Cell::integer(number))
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.give(Cell::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.give(Cell::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        let list = Value::deserialize(SeqAccessDeserializer::new(items))?;
        self.give(Cell::text(&list.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let own = self.name.len();
        while let Some(Key(key)) = members.next_key()? {
            self.name.truncate(own);
            self.name.extend([self.separator, &key]);
            members.next_value_seed(Member {
                name: self.name,
                separator: ".",
                take: self.take,
            })?;
        }
        Ok(())
    }
}
