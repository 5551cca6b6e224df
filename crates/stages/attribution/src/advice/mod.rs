//! What the models say together: where they differ, what each channel returns, and where to move
//! budget.

mod budget;
mod comparison;
mod returns;
mod spend;

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

pub use budget::BudgetMoves;
pub use comparison::{ModelComparison, compare_models};
pub use returns::{ChannelReturns, returns};

use crate::Rule;

pub(crate) const SHOWN_CHANNELS: usize = 15;

/// The end of a caption for a chart of `channels`, if it cannot show them all.
pub(crate) fn showing(channels: usize) -> String {
    if channels > SHOWN_CHANNELS {
        format!(
            " Showing {SHOWN_CHANNELS} of {}.",
            words::counted(channels, "channel")
        )
    } else {
        String::new()
    }
}

#[derive(Clone, Copy, Default)]
struct Credited {
    conversions: Money,
    value: Money,
}

/// Each channel's credit under each model.
struct Credits {
    /// Rule models first, in their usual order.
    models: Vec<String>,
    /// For each channel, an entry for each model.
    channels: BTreeMap<String, Vec<Credited>>,
}

fn credit_fields() -> Vec<Field> {
    vec![
        Field::new("model", FieldType::Text),
        Field::new("channel", FieldType::Text),
        Field::new("conversions", FieldType::Number),
        Field::new("value", FieldType::Money),
    ]
}

impl Credits {
    /// Rows without conversions are passed over.
    fn read(rows: LazyFrame) -> Result<Self> {
        let is_whole = col("model")
            .is_not_null()
            .and(col("channel").is_not_null())
            .and(col("conversions").is_not_null());
        let rows = frame::collect(typed_fields(rows, &credit_fields(), Tz::UTC)?.filter(is_whole))?;
        let texts = |name: &str| Ok::<_, Error>(rows.column(name)?.str()?.iter().flatten());
        let mut models: Vec<String> = texts("model")?
            .collect::<PlHashSet<_>>()
            .into_iter()
            .map(str::to_owned)
            .collect();
        let standard = Rule::standard();
        models.sort_by_key(|name| {
            (
                standard
                    .iter()
                    .position(|rule| rule.name() == name)
                    .unwrap_or(usize::MAX),
                name.clone(),
            )
        });

        let (conversions, values) = (
            money::millionths(rows.column("conversions")?)?,
            money::millionths(rows.column("value")?)?,
        );
        let mut channels: BTreeMap<String, Vec<Credited>> = BTreeMap::new();
        for ((model, channel), (conversions, value)) in texts("model")?
            .zip(texts("channel")?)
            .zip(conversions.iter().zip(values.iter()))
        {
            let own = channels
                .entry(channel.into())
                .or_insert_with(|| vec![Credited::default(); models.len()]);
            let own = &mut own[models
                .iter()
                .position(|name| name == model)
                .unwrap_or_default()];
            own.conversions += Money(conversions.unwrap_or(0));
            own.value += Money(value.unwrap_or(0));
        }
        Ok(Self { models, channels })
    }

    fn has_values(&self) -> bool {
        self.channels
            .values()
            .flatten()
            .any(|credited| credited.value.0 > 0)
    }
}

/// The indexes of the least and of the greatest of `values`, the first where several are equal.
fn extremes(values: &[f64]) -> (usize, usize) {
    let first = |sign: f64| {
        (0..values.len())
            .min_by(|&a, &b| (sign * values[a]).total_cmp(&(sign * values[b])))
            .unwrap_or(0)
    };
    (first(1.0), first(-1.0))
}
