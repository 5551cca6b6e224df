//! An export in pages can end one file in the middle of an order, and go on with it in the next.

use marketkit_core::codes::hashes;
use marketkit_core::frame::{FILE_COLUMN, LINE_COLUMN};
use marketkit_core::prelude::*;
use marketkit_ingest::SourceSpec;

/// What the name of a column has that tells one line of an order from another.
const ITEM_WORDS: [&str; 8] = [
    "sku",
    "item",
    "product",
    "article",
    "artikel",
    "stockcode",
    "line",
    "description",
];

/// Whether the one key that the `files` among `rows` share is an order that runs from the end of
/// one into the start of the other. A correction would repeat its items.
pub(crate) fn continues(rows: LazyFrame, spec: &SourceSpec, files: [u32; 2]) -> Result<bool> {
    let Some(key) = &spec.key else {
        return Ok(false);
    };
    let of = |file: u32| {
        frame::collect(
            rows.clone()
                .filter(col(FILE_COLUMN).eq(lit(file)))
                .sort([LINE_COLUMN], Default::default()),
        )
    };
    let (a, b) = (of(files[0])?, of(files[1])?);
    if a.height() == 0 || b.height() == 0 {
        return Ok(false);
    }
    let seam = |first: &DataFrame, second: &DataFrame| {
        let (end, start) = (
            first.column(key).ok()?.str().ok()?.last()?,
            second.column(key).ok()?.str().ok()?.first()?,
        );
        (end == start).then(|| end.to_owned())
    };
    let Some(order) = seam(&a, &b).or_else(|| seam(&b, &a)) else {
        return Ok(false);
    };
    let is_item = |name: &&PlSmallStr| {
        let is_label = |rows: &DataFrame| {
            rows.column(name).is_ok_and(|own| {
                (own.dtype().is_string() || own.dtype().is_integer())
                    && own.null_count() < own.len()
            })
        };
        let plain = words::plain(name);
        ITEM_WORDS.iter().any(|word| plain.contains(word))
            && ![
                "status", "count", "quantity", "qty", "items", "category", "type",
            ]
            .iter()
            .any(|word| plain.contains(word))
            && *name != LINE_COLUMN
            && is_label(&a)
            && is_label(&b)
    };
    let mut compared: Vec<PlSmallStr> = a.schema().iter_names().filter(is_item).cloned().collect();
    let names_items = !compared.is_empty();
    if !names_items {
        // Where every other order has one row, a second row is a newer version.
        let has_lines = |rows: &DataFrame| {
            rows.column(key)
                .map(Column::drop_nulls)
                .and_then(|keys| Ok(keys.n_unique()? < keys.len()))
        };
        if !has_lines(&a)? && !has_lines(&b)? {
            return Ok(false);
        }
        compared = spec.fields.keys().map(PlSmallStr::from).collect();
    }
    let lines = |rows: &DataFrame| {
        hashes(
            rows.filter(&rows.column(key)?.str()?.equal(order.as_str()))?
                .select(compared.clone())?
                .columns(),
        )
    };
    let first: PlHashSet<u128> = lines(&a)?.into_iter().collect();
    let second = lines(&b)?;
    // Without items to go by, a file of that order alone is more likely its correction.
    Ok((names_items || b.height() > second.len())
        && !second.iter().any(|line| first.contains(line)))
}
