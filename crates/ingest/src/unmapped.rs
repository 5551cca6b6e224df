//! Columns that feed no field though they look like one that the source lacks.

use marketkit_core::{FieldType, words};

use crate::Reader;
use crate::binding::Binding;
use crate::matching::{SourceKind, holds, map_flag};
use crate::table::Table;

const REVENUE: &str = "revenue sales value amount income turnover total";
const CONVERSIONS: &str =
    "conversions conv purchases orders leads results signups installs registrations transactions";

/// A line for each, with the flag that maps it.
pub(crate) fn unmapped(
    table: &Table,
    binding: &Binding,
    kind: &SourceKind,
    reader: &Reader,
) -> Vec<String> {
    let is_dated = binding
        .reading
        .as_ref()
        .and_then(|reading| reading.period.as_ref())
        .is_some_and(|period| period.is_dated());
    let time = kind
        .period_start
        .as_deref()
        .or(kind.event_time.as_deref())
        .filter(|_| !is_dated);
    let value = if kind.fields.contains_key("revenue") {
        Some("revenue")
    } else {
        kind.value.as_deref()
    };
    let mut lines = Vec::new();
    for (field, what) in [
        (time, "a date"),
        (value, "revenue"),
        (Some("conversions"), "conversions"),
    ] {
        let is_fed = |name: &str| {
            let is_product = reader
                .spec
                .fields
                .get(name)
                .is_some_and(|field| field.product_of.is_some());
            is_product
                || binding
                    .fields
                    .iter()
                    .any(|field| field.name == name && field.column.is_some())
        };
        let Some((field, hints)) = field
            .filter(|name| !is_fed(name))
            .and_then(|name| kind.fields.get_key_value(name))
        else {
            continue;
        };
        let looks_so = |column: &usize| {
            let words = table.words(*column);
            let is_named = match hints.kind {
                FieldType::Timestamp => true,
                FieldType::Money => {
                    words.has_any(REVENUE)
                        && !words.has_any("spend spent cost budget bid clicks impressions")
                }
                _ => words.has_any(CONVERSIONS) && !words.has_any("value cost"),
            };
            is_named
                && !words.is_derived()
                && holds(table, *column, hints.kind, false, reader.today)
        };
        for column in binding
            .extras
            .iter()
            .map(|(column, _)| *column)
            .filter(looks_so)
            .take(3)
        {
            let header = &table.header[column];
            lines.push(format!(
                "{} looks like {what}; to use it, add {}",
                words::quoted(header),
                map_flag(reader.source, field, header)
            ));
        }
    }
    lines
}
