//! The tables in which a fit is stored, and from which the later stages read it.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;

use crate::data::{self, Panel, floats};
use crate::fit::form::Form;
use crate::posterior::{Doubt, Draw, Effect, Posterior, Scale};
use crate::{CarryOver, Saturation};

pub(crate) const DRAWS: TableParameter =
    TableParameter::input("input", "The table that the stage `media_mix` writes.");
pub(crate) const CALENDAR: TableParameter =
    TableParameter::input("calendar", "The table that it read.");
pub(crate) const CHECKS: TableParameter = TableParameter::input("checks", "Its table of checks.");
pub(crate) const VERDICT: TableParameter = TableParameter::optional(
    "verdict",
    "The table that the stage `media_verdict` writes. Where it stops advice, the report shows nothing of this step.",
);
const NUMBERS: [&str; 7] = [
    "draw",
    "ceiling",
    "half_saturation",
    "slope",
    "decay",
    "delay",
    "lags",
];

/// Those of [`DRAWS`], [`CALENDAR`] and [`CHECKS`], then `more`.
pub(crate) fn inputs(more: impl IntoIterator<Item = Input>) -> Vec<Input> {
    let mut inputs = vec![
        Input::of("input", draw_fields()),
        Input::of("calendar", data::fields()),
        Input::of("checks", check_fields()),
    ];
    inputs.extend(more);
    inputs
}

/// From the tables of [`inputs`].
pub(crate) fn posterior(inputs: &Tables<LazyFrame>) -> Result<Posterior> {
    match Panel::read(inputs.get("calendar")?)? {
        Some(panel) => Posterior::read(panel, inputs.get("input")?, inputs.get("checks")?),
        None => Ok(Posterior::none()),
    }
}

/// That of [`VERDICT`].
pub(crate) fn verdict() -> Input {
    Input::of("verdict", vec![Field::new("stops_advice", FieldType::Flag)])
}

/// Whether the fit has converged, and passes the [`VERDICT`] if there is one.
pub(crate) fn is_trusted(posterior: &Posterior, inputs: &Tables<LazyFrame>) -> Result<bool> {
    let is_stopped = match inputs.optional("verdict") {
        Some(verdict) => frame::count(verdict.filter(col("stops_advice")))? > 0,
        None => false,
    };
    Ok(posterior.has_converged() && !is_stopped)
}

fn draw_fields() -> Vec<Field> {
    let mut fields = vec![
        Field::new("channel", FieldType::Text),
        Field::new("geo", FieldType::Text),
    ];
    fields.extend(NUMBERS.map(|name| Field::new(name, FieldType::Number)));
    fields.push(Field::new("change", FieldType::Number).optional());
    fields
}

pub(crate) fn check_fields() -> Vec<Field> {
    vec![
        Field::new("channel", FieldType::Text),
        Field::new("has_estimate", FieldType::Flag),
        Field::new("reason", FieldType::Text),
    ]
}

/// The channels that a table of checks gives a reason for.
pub(crate) fn doubts(checks: &DataFrame) -> Result<Vec<(&str, Doubt)>> {
    let reasons = frame::texts(checks, "reason")?;
    let has_estimate = checks.column("has_estimate")?.bool()?;
    let mut doubts = Vec::new();
    for (row, channel) in frame::texts(checks, "channel")?.into_iter().enumerate() {
        let Some((channel, reason)) = channel.zip(reasons[row]) else {
            continue;
        };
        let is_hopeless = has_estimate.get(row) == Some(false);
        doubts.push((
            channel,
            Doubt {
                reason: reason.to_owned().into(),
                is_hopeless,
            },
        ));
    }
    Ok(doubts)
}

impl Posterior {
    /// A row for each `draw`, `channel` and `geo`: `ceiling`, `half_saturation`, `slope` (null for
    /// a logistic curve), `decay`, `delay` (null for geometric carry-over), `lags`, and the
    /// `change` in the ceiling from the middle of the data to its end.
    pub fn table(&self) -> Result<DataFrame> {
        let geos = &self.panel.geos;
        let rows = self.effects.iter().flat_map(|effect| {
            effect
                .draws
                .iter()
                .zip(1_i64..)
                .flat_map(move |(draw, number)| {
                    (0..geos.len()).map(move |geo| (effect, draw, number, geo))
                })
        });
        Ok(DataFrame::new_infer_height(vec![
            frame::integer_column("draw", rows.clone().map(|row| row.2)),
            frame::text_column(
                "channel",
                rows.clone()
                    .map(|row| &self.panel.channels[row.0.channel].name),
            ),
            frame::text_column("geo", rows.clone().map(|row| &geos[row.3])),
            frame::float_column(
                "ceiling",
                rows.clone().map(|(_, draw, _, geo)| draw.geos[geo].ceiling),
            ),
            frame::float_column(
                "half_saturation",
                rows.clone().map(|(_, draw, _, geo)| draw.geos[geo].half),
            ),
            frame::float_column("slope", rows.clone().map(|row| row.1.slope)),
            frame::float_column("decay", rows.clone().map(|row| row.1.decay)),
            frame::float_column(
                "delay",
                rows.clone().map(|(effect, draw, ..)| {
                    (effect.form.carry_over == CarryOver::Delayed).then_some(draw.delay)
                }),
            ),
            frame::integer_column("lags", rows.clone().map(|row| row.0.form.lags as i64)),
            frame::float_column("change", rows.map(|row| row.1.change)),
        ])?)
    }

    /// For each `channel`: whether it `is_measurable`, whether it `has_estimate` at all, and the
    /// `reason` if not.
    pub fn checks(&self) -> Result<DataFrame> {
        let doubts = self.doubts.iter().map(Option::as_ref);
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column(
                "channel",
                self.panel.channels.iter().map(|channel| &channel.name),
            ),
            frame::flag_column("is_measurable", doubts.clone().map(|doubt| doubt.is_none())),
            frame::flag_column(
                "has_estimate",
                doubts
                    .clone()
                    .map(|doubt| doubt.is_none_or(|doubt| !doubt.is_hopeless)),
            ),
            frame::optional_text_column("reason", doubts.map(|doubt| Some(doubt?.reason.as_str()))),
        ])?)
    }

    /// From the tables that [`Posterior::table`] and [`Posterior::checks`] give.
    pub fn read(panel: Panel, draws: impl IntoFrame, checks: impl IntoFrame) -> Result<Self> {
        let (rows, checks) = (draws.into_rows()?, checks.into_rows()?);
        require_fields(rows.schema(), &draw_fields())
            .and(require_fields(checks.schema(), &check_fields()))?;
        let [number, ceiling, half, slope, decay, delay, lags] =
            NUMBERS.map(|name| floats(&rows, name));
        let (number, ceiling, half, slope, decay, delay, lags) =
            (number?, ceiling?, half?, slope?, decay?, delay?, lags?);
        let changes = floats(&rows, "change").unwrap_or_default();
        let mut channels: BTreeMap<&str, (Form, BTreeMap<i64, Draw>)> = BTreeMap::new();
        for (row, (channel, geo)) in rows
            .column("channel")?
            .str()?
            .iter()
            .zip(rows.column("geo")?.str()?.iter())
            .enumerate()
        {
            let scale = ceiling[row]
                .zip(half[row])
                .map(|(ceiling, half)| Scale { ceiling, half });
            let (Some(channel), Some(geo), Some(number), Some(scale), Some(decay), Some(lags)) =
                (channel, geo, number[row], scale, decay[row], lags[row])
            else {
                continue;
            };
            let geo = panel
                .geos
                .binary_search_by(|own| own.as_str().cmp(geo))
                .map_err(|_| {
                    Error::failed(format!(
                        "the draws are of a geo {} that the data does not have",
                        words::quoted(geo)
                    ))
                    .fix("read the calendar that the model was fitted to")
                })?;
            let carry_over = if delay[row].is_some() {
                CarryOver::Delayed
            } else {
                CarryOver::Geometric
            };
            let form = Form::new(
                carry_over,
                if slope[row].is_some() {
                    Saturation::Hill
                } else {
                    Saturation::Logistic
                },
                Some(lags as usize),
                panel.period,
            );
            let draw = || Draw {
                decay,
                delay: delay[row].unwrap_or(0.0),
                change: changes.get(row).copied().flatten().unwrap_or(0.0),
                slope: slope[row],
                geos: vec![
                    Scale {
                        ceiling: 0.0,
                        half: 1.0
                    };
                    panel.geos.len()
                ],
            };
            channels
                .entry(channel)
                .or_insert((form, BTreeMap::new()))
                .1
                .entry(number as i64)
                .or_insert_with(draw)
                .geos[geo] = scale;
        }
        let effect = |(name, (form, draws)): (&str, (Form, BTreeMap<i64, Draw>))| {
            Ok(Effect {
                channel: panel.channel(name)?,
                form,
                draws: draws.into_values().collect(),
            })
        };
        let effects = channels.into_iter().map(effect).collect::<Result<_>>()?;

        let mut doubts = vec![None; panel.channels.len()];
        for (channel, doubt) in self::doubts(&checks)? {
            doubts[panel.channel(channel)?] = Some(doubt);
        }
        Ok(Self::new(panel, effects, doubts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::posterior::Reason;

    #[test]
    fn stored_checks_tell_a_failed_fit_from_a_doubted_channel() {
        let checks = df!(
            "channel" => ["a", "b", "c"],
            "has_estimate" => [true, false, true],
            "reason" => [Some("the fit has not converged"), Some("it has no spend"), None],
        );
        let expected = [
            (
                "a",
                Doubt {
                    reason: Reason::NotConverged,
                    is_hopeless: false,
                },
            ),
            (
                "b",
                Doubt {
                    reason: Reason::OfChannel("it has no spend".into()),
                    is_hopeless: true,
                },
            ),
        ];
        assert_eq!(doubts(&checks.unwrap()).unwrap(), expected);
    }
}
