//! Each conversion with its touches in order: what every model shares credit among.

use std::ops::Range;

use marketkit_core::codes::Coded;
use marketkit_core::prelude::*;

use crate::UNATTRIBUTED;

/// Conversions and their touches, from [`crate::Windows::link`] or [`crate::Paths::links`]. Clones
/// share the rows.
#[derive(Clone)]
pub struct Links {
    rows: DataFrame,
    pub(crate) timezone: Tz,
    /// The first row of each conversion, then the number of rows.
    starts: Arc<Vec<usize>>,
    pub(crate) conversions: Arc<Vec<Worth>>,
    /// For each row.
    pub(crate) channels: Arc<Coded>,
}

impl std::fmt::Debug for Links {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.rows.fmt(f)
    }
}

/// What a conversion, or a path's conversions, are worth. Both are in millionths.
pub(crate) struct Worth {
    pub count: i128,
    pub value: i128,
    pub has_touches: bool,
}

/// The memory that [`Links`] take for a row, with what is worked out from them.
pub(crate) const BYTES_PER_ROW: u32 = 240;

pub(crate) fn fields() -> Vec<Field> {
    vec![
        Field::new("conversion_id", FieldType::Id),
        Field::new("customer_id", FieldType::Id).optional(),
        Field::new("converted_at", FieldType::Timestamp).optional(),
        Field::new("conversion_count", FieldType::Number),
        Field::new("conversion_value", FieldType::Money),
        Field::new("window_start", FieldType::Timestamp).optional(),
        Field::new("window_is_cut", FieldType::Flag).optional(),
        Field::any("position"),
        Field::new("touched_at", FieldType::Timestamp).optional(),
        Field::new("channel", FieldType::Text),
        Field::new("campaign", FieldType::Text).optional(),
        Field::new("kind", FieldType::Text).optional(),
        Field::new("is_milestone", FieldType::Flag).optional(),
    ]
}

/// A table of links as a stage's input.
pub(crate) fn input(parameter: &'static str) -> Input {
    Input::of(parameter, fields()).holding(BYTES_PER_ROW)
}

impl Links {
    /// From a table as [`Links::table`] gives it, in any order of rows.
    pub fn read(table: impl IntoFrame, timezone: Tz) -> Result<Self> {
        let typed = typed_fields(table.into_plan(), &fields(), timezone)?;
        let filled = [
            col("position")
                .strict_cast(DataType::Int64)
                .fill_null(lit(0_i64)),
            col("channel").fill_null(lit(UNATTRIBUTED)),
        ];
        let mut rows = frame::collect(typed.with_columns(filled))?;
        let code =
            |rows: &DataFrame| Ok::<_, Error>(Arc::new(Coded::new(rows.column("channel")?.str()?)));
        let (starts, channels) = rayon::join(|| find_starts(&rows), || code(&rows));
        let (mut starts, is_in_order) = starts?;
        let mut channels = channels?;
        if !is_in_order {
            let names = ["customer_id", "conversion_id", "position"].map(PlSmallStr::from);
            let others = rows
                .get_column_names_owned()
                .into_iter()
                .filter(|name| !names.contains(name));
            rows = marketkit_core::order::sorted(rows, names.iter().cloned().chain(others))?;
            starts = find_starts(&rows)?.0;
            channels = code(&rows)?;
        }
        let first_rows = IdxCa::from_vec(
            "".into(),
            starts.iter().map(|&row| row as IdxSize).collect(),
        );
        let own = rows
            .select(["conversion_count", "conversion_value", "position"])?
            .take(&first_rows)?;
        let (counts, values) = (
            money::millionths(own.column("conversion_count")?)?,
            money::millionths(own.column("conversion_value")?)?,
        );
        let worth = |((count, value), position): ((Option<i128>, Option<i128>), i64)| Worth {
            count: count.unwrap_or(0),
            value: value.unwrap_or(0),
            has_touches: position > 0,
        };
        let conversions: Vec<Worth> = counts
            .iter()
            .zip(values.iter())
            .zip(own.column("position")?.i64()?.into_no_null_iter())
            .map(worth)
            .collect();
        if conversions.iter().any(|worth| worth.count < 0) {
            return Err(Error::failed("a `conversion_count` is negative")
                .fix("give a refund a negative value instead"));
        }
        starts.push(rows.height());
        Ok(Self {
            rows,
            timezone,
            starts: Arc::new(starts),
            conversions: Arc::new(conversions),
            channels,
        })
    }

    /// A row for each touch of each conversion, and one at position 0 for a conversion without
    /// touches.
    pub fn table(&self) -> &DataFrame {
        &self.rows
    }

    pub(crate) fn rows_of(&self, conversion: usize) -> Range<usize> {
        self.starts[conversion]..self.starts[conversion + 1]
    }

    pub(crate) fn conversion_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    /// For each row, the days from its touch to its conversion, or 0 where there are no times.
    pub(crate) fn ages(&self) -> Result<Vec<f64>> {
        let (touched, converted) = (
            frame::instants(&self.rows, "touched_at")?,
            frame::instants(&self.rows, "converted_at")?,
        );
        let day = calendar::DAY as f64;
        let ages = touched
            .iter()
            .zip(converted.iter())
            .map(|(touched, converted)| {
                touched
                    .zip(converted)
                    .map_or(0.0, |(a, b)| (b - a) as f64 / day)
            });
        Ok(ages.collect())
    }
}

pub(crate) fn distinct(channels: &[u32]) -> Vec<u32> {
    let mut channels = channels.to_vec();
    channels.sort_unstable();
    channels.dedup();
    channels
}

/// The rows at which the conversion changes, and whether each conversion's positions count up from
/// its start.
fn find_starts(rows: &DataFrame) -> Result<(Vec<usize>, bool)> {
    let owners = rows
        .column("conversion_id")?
        .str()?
        .iter()
        .zip(rows.column("customer_id")?.str()?.iter());
    let (mut starts, mut is_in_order, mut last) = (Vec::new(), true, None);
    for (row, (owner, position)) in owners
        .zip(rows.column("position")?.i64()?.into_no_null_iter())
        .enumerate()
    {
        match last.replace((owner, position)) {
            Some((previous, before)) if previous == owner => is_in_order &= position == before + 1,
            _ => {
                starts.push(row);
                is_in_order &= position <= 1;
            }
        }
    }
    Ok((starts, is_in_order))
}
