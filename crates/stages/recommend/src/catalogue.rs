//! What is known of the items, and which may be offered.

use marketkit_core::codes::Coder;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Field, FieldType, Result, Tz, frame, typed_fields};

/// For each item of the interactions.
pub(crate) struct Catalogue {
    pub names: Vec<String>,
    pub categories: Vec<Option<u32>>,
    pub is_offered: Vec<bool>,
    /// How many the table of items does not list.
    pub unlisted: usize,
}

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("item_id", FieldType::Id),
        Field::new("name", FieldType::Text).optional(),
        Field::new("category", FieldType::Text).optional(),
        Field::new("is_offered", FieldType::Flag).optional(),
    ]
}

impl Catalogue {
    /// The first of `items` that are offered. A list that the rules keep short would otherwise try every item.
    pub fn offered(&self, items: &[u32]) -> Vec<u32> {
        items.iter().copied().filter(|&item| self.is_offered[item as usize]).take(2_000).collect()
    }

    /// Everything may be offered.
    pub fn open(ids: &[String]) -> Self {
        Self { names: ids.to_vec(), categories: vec![None; ids.len()], is_offered: vec![true; ids.len()], unlisted: 0 }
    }

    /// An item may be offered if one of its rows does not say otherwise.
    pub fn read(ids: &[String], items: &DataFrame) -> Result<Self> {
        let items = typed_fields(items.clone().lazy(), &fields(), Tz::UTC)?
            .sort(["item_id", "name", "category"], Default::default())
            .collect()?;
        let (mut own, mut coder) = (Self { is_offered: vec![false; ids.len()], ..Self::open(ids) }, Coder::default());
        let (names, categories, offered) =
            (frame::texts(&items, "name")?, frame::texts(&items, "category")?, items.column("is_offered")?.bool()?);
        let mut is_listed = vec![false; ids.len()];
        for (row, id) in frame::texts(&items, "item_id")?.into_iter().enumerate() {
            let Some(item) = id.and_then(|id| ids.binary_search_by(|known| known.as_str().cmp(id)).ok()) else {
                continue;
            };
            own.names[item] = names[row].unwrap_or(&ids[item]).into();
            own.categories[item] = categories[row].map(|category| coder.code(Some(&category.trim().to_lowercase())));
            own.is_offered[item] |= offered.get(row) != Some(false);
            is_listed[item] = true;
        }
        Ok(Self { unlisted: is_listed.iter().filter(|is_listed| !**is_listed).count(), ..own })
    }
}
