//! A source's field, bound to the columns of one file.

use marketkit_core::FieldType;

use crate::names::is_utc;
use crate::table::Table;
use crate::{FieldSpec, IfEmpty};

pub(crate) struct BoundField {
    pub name: String,
    pub kind: FieldType,
    pub if_empty: IfEmpty,
    pub origin: Origin,
    /// The column's header, or the field's name.
    pub label: String,
    /// The header says that its times are in UTC.
    pub is_utc: bool,
    /// The file's column that it mainly comes from.
    pub column: Option<usize>,
    pub minus: Vec<Deduction>,
    /// The decimal places by which its unit is smaller than the field's: 2 for cents, and -3 for
    /// thousands.
    pub shift: i32,
    /// For a field of people, the ids that are nobody's.
    pub placeholders: Option<Vec<String>>,
}

/// A column to subtract.
pub(crate) struct Deduction {
    pub column: usize,
    pub label: String,
    /// Where it is in another currency, the column of the whole amount in that one.
    pub share_of: Option<usize>,
}

impl BoundField {
    pub fn new(name: &str, field: &FieldSpec, origin: Origin) -> Self {
        let (kind, if_empty) = (field.kind, field.if_empty);
        Self {
            name: name.into(),
            kind,
            if_empty,
            origin,
            label: name.into(),
            is_utc: false,
            column: None,
            minus: Vec::new(),
            shift: 0,
            placeholders: None,
        }
    }

    pub fn reading(self, table: &Table, column: usize) -> Self {
        let label = table.header[column].clone();
        let units = [("micro", 6), ("cents pence", 2), ("000 thousands", -3)];
        let unit = units
            .into_iter()
            .find(|(words, _)| self.kind == FieldType::Money && table.words(column).has_any(words));
        Self {
            is_utc: is_utc(&label),
            shift: unit.map_or(self.shift, |(_, shift)| shift),
            label,
            column: Some(column),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Column(usize),
    /// Two indexes into the fields.
    Product(usize, usize),
}
