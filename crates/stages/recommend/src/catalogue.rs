//! What is known of the items, and which may be offered.

use std::fmt;

use marketkit_core::codes::Coder;
use marketkit_core::prelude::*;

/// A table with [`fields`].
#[derive(Clone)]
pub(crate) struct Items(pub LazyFrame);

/// A plan has no `Debug`.
impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}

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
    /// The first of `items` that are offered. A list that the rules keep short would otherwise try
    /// every item.
    pub fn offered(&self, items: &[u32]) -> Vec<u32> {
        items
            .iter()
            .copied()
            .filter(|&item| self.is_offered[item as usize])
            .take(2_000)
            .collect()
    }

    /// Everything may be offered.
    pub fn open(ids: &[String]) -> Self {
        Self {
            names: ids.to_vec(),
            categories: vec![None; ids.len()],
            is_offered: vec![true; ids.len()],
            unlisted: 0,
        }
    }

    /// An item may be offered if one of its rows does not say otherwise.
    pub fn read(ids: &[String], items: &Items) -> Result<Self> {
        let items = typed_fields(items.0.clone(), &fields(), Tz::UTC)?
            .sort(["item_id", "name", "category"], Default::default())
            .collect()?;
        let (names, categories) = (
            frame::texts(&items, "name")?,
            frame::texts(&items, "category")?,
        );
        let offered = items.column("is_offered")?.bool()?;
        let mut own = Self {
            is_offered: vec![false; ids.len()],
            ..Self::open(ids)
        };
        let mut coder = Coder::default();
        let mut is_listed = vec![false; ids.len()];
        for (row, id) in frame::texts(&items, "item_id")?.into_iter().enumerate() {
            let Some(item) =
                id.and_then(|id| ids.binary_search_by(|known| known.as_str().cmp(id)).ok())
            else {
                continue;
            };
            own.names[item] = names[row].unwrap_or(&ids[item]).into();
            own.categories[item] =
                categories[row].map(|category| coder.code(Some(&category.trim().to_lowercase())));
            own.is_offered[item] |= offered.get(row) != Some(false);
            is_listed[item] = true;
        }
        Ok(Self {
            unlisted: is_listed.iter().filter(|is_listed| !**is_listed).count(),
            ..own
        })
    }
}
