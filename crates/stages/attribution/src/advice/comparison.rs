//! Where the models disagree, and by how much.

use marketkit_core::prelude::*;
use marketkit_core::words::percent;

use super::{Credits, SHOWN_CHANNELS, credit_fields, extremes, showing};
use crate::UNATTRIBUTED;

/// More channels than this do not fit a page as columns.
const SHOWN_COLUMNS: usize = 7;
/// Models whose shares for a channel are this far apart call for an experiment.
const WIDE_SPREAD: f64 = 0.1;

struct Channel {
    name: String,
    /// Of the attributed conversions, under each model.
    shares: Vec<f64>,
    mean: f64,
    lowest: usize,
    highest: usize,
}

impl Channel {
    fn spread(&self) -> f64 {
        self.shares[self.highest] - self.shares[self.lowest]
    }
}

struct Comparison {
    credits: Credits,
    /// The largest first.
    channels: Vec<Channel>,
}

/// From rows of `model`, `channel`, `conversions` and `value`, each channel's share of the
/// attributed conversions: `mean_share`, `lowest_share`, `lowest_model`, `highest_share` and
/// `highest_model`.
pub fn compare_models(channel_credit: impl IntoFrame) -> Result<DataFrame> {
    Comparison::new(channel_credit.into_plan())?.table()
}

impl Comparison {
    fn new(rows: LazyFrame) -> Result<Self> {
        let credits = Credits::read(rows)?;
        let attributed = credits
            .channels
            .iter()
            .filter(|(name, _)| *name != UNATTRIBUTED);
        let totals: Vec<Money> = (0..credits.models.len())
            .map(|model| {
                attributed
                    .clone()
                    .map(|(_, own)| own[model].conversions)
                    .sum()
            })
            .collect();
        let mut channels = Vec::new();
        for (name, own) in attributed.filter(|_| totals.iter().any(|total| total.0 > 0)) {
            let shares: Vec<f64> = own
                .iter()
                .zip(&totals)
                .map(|(own, &total)| own.conversions.share_of(total).unwrap_or(0.0))
                .collect();
            let (lowest, highest) = extremes(&shares);
            channels.push(Channel {
                name: name.clone(),
                mean: shares.iter().sum::<f64>() / shares.len() as f64,
                shares,
                lowest,
                highest,
            });
        }
        channels.sort_by(|a, b| b.mean.total_cmp(&a.mean));
        Ok(Self { credits, channels })
    }

    fn table(&self) -> Result<DataFrame> {
        let (channels, models) = (self.channels.iter(), &self.credits.models);
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("channel", channels.clone().map(|channel| &channel.name)),
            frame::float_column("mean_share", channels.clone().map(|channel| channel.mean)),
            frame::float_column(
                "lowest_share",
                channels
                    .clone()
                    .map(|channel| channel.shares[channel.lowest]),
            ),
            frame::text_column(
                "lowest_model",
                channels.clone().map(|channel| &models[channel.lowest]),
            ),
            frame::float_column(
                "highest_share",
                channels
                    .clone()
                    .map(|channel| channel.shares[channel.highest]),
            ),
            frame::text_column(
                "highest_model",
                channels.map(|channel| &models[channel.highest]),
            ),
        ])?)
    }

    /// Each pair of models, with the share of credit that changes channel from one to the other.
    fn pairs(&self) -> Vec<(&str, &str, f64)> {
        let models = &self.credits.models;
        let moved = |a: usize, b: usize| {
            self.channels
                .iter()
                .map(|channel| (channel.shares[a] - channel.shares[b]).abs())
                .sum::<f64>()
                / 2.0
        };
        let pairs = (0..models.len())
            .flat_map(|a| (a + 1..models.len()).map(move |b| (a, b)))
            .filter(|_| !self.channels.is_empty());
        pairs
            .map(|(a, b)| (models[a].as_str(), models[b].as_str(), moved(a, b)))
            .collect()
    }

    fn distances(&self) -> Result<DataFrame> {
        let pairs = self.pairs();
        Ok(DataFrame::new_infer_height(vec![
            frame::text_column("model", pairs.iter().map(|pair| pair.0)),
            frame::text_column("other_model", pairs.iter().map(|pair| pair.1)),
            frame::float_column("moved_share", pairs.iter().map(|pair| pair.2)),
        ])?)
    }

    fn describe(&self) -> Result<Findings> {
        let mut findings = Findings::default();
        let models = &self.credits.models;
        let Some(largest) = self.channels.first() else {
            return Ok(findings);
        };
        let range = |channel: &Channel| match [channel.lowest, channel.highest]
            .map(|model| percent(channel.shares[model]))
        {
            [low, high] if low == high => low,
            [low, high] => format!("{low} to {high}"),
        };
        let leads = (0..models.len())
            .filter(|&model| {
                self.channels[1..]
                    .iter()
                    .all(|other| other.shares[model] < largest.shares[model])
            })
            .count();
        let under = match models.as_slice() {
            [only] => only.clone(),
            _ if leads == models.len() => format!("all {leads} models"),
            _ => format!("{leads} of the {} models", models.len()),
        };
        findings.headlines.push(format!(
            "{} gets {} of the attributed conversions, and is first under {under}.",
            largest.name,
            range(largest)
        ));
        let disputed = self
            .channels
            .iter()
            .rev()
            .max_by(|a, b| a.spread().total_cmp(&b.spread()))
            .filter(|channel| channel.spread() > 0.001);
        if let (Some(channel), Some((a, b, moved))) = (
            disputed,
            self.pairs().into_iter().max_by(|a, b| a.2.total_cmp(&b.2)),
        ) {
            let under = |model: usize| {
                format!("{} under {}", percent(channel.shares[model]), models[model])
            };
            findings.headlines.push(format!(
                "The models disagree most on {}: {} and {}. Between {a} and {b}, the two furthest apart, {} of all credit changes channel.",
                channel.name,
                under(channel.lowest),
                under(channel.highest),
                percent(moved)
            ));
            findings.actions.extend((channel.spread() >= WIDE_SPREAD).then(|| {
                format!(
                    "Test {} with a holdout before you rely on its credit: the models give it anything from {}.",
                    channel.name,
                    range(channel)
                )
            }));
        }
        findings.headlines.push("Credit is not proof of cause. It shows which channels came before conversions, and many of those people would have bought anyway. Only an experiment shows what a channel adds.".into());

        let shown = || self.channels.iter().take(SHOWN_CHANNELS);
        let mut rows = self.table()?.head(Some(SHOWN_CHANNELS));
        rows.with_column(frame::text_column("range", shown().map(range)))?;
        let caption = format!(
            "Over all dates. Each bar is the mean of the models. The longer its line, the more a channel's credit depends on the model that you choose.{}",
            showing(self.channels.len())
        );
        let mut shares = Chart::new(Kind::Bar, "Share of attributed conversions", caption)
            .plot("channel", ["mean_share"])
            .interval("lowest_share", "highest_share")
            .details(["lowest_model", "highest_model"])
            .column("mean_share", "Mean of the models", Format::Percent)
            .column("lowest_share", "Least", Format::Percent)
            .column("highest_share", "Most", Format::Percent)
            .column("lowest_model", "Least under", Format::Text)
            .column("highest_model", "Most under", Format::Text);
        (shares.text, shares.channel) = (Some("range".into()), Some("channel".into()));

        let dots = || {
            shown().flat_map(|channel| {
                models
                    .iter()
                    .zip(&channel.shares)
                    .map(move |dot| (channel, dot))
            })
        };
        let dots = DataFrame::new_infer_height(vec![
            frame::text_column("channel", dots().map(|(channel, _)| &channel.name)),
            frame::text_column("model", dots().map(|(_, (model, _))| model)),
            frame::float_column("share", dots().map(|(_, (_, share))| *share)),
        ])?;
        let each = Chart::new(
            Kind::Scatter,
            "Share under each model",
            "Each dot is one model.",
        )
        .plot("channel", ["share"])
        .series("model")
        .column("share", "Share of attributed conversions", Format::Percent);
        findings.exhibits.extend([
            shares.draw(rows)?,
            each.about_method().draw(dots)?,
            self.by_model()?,
        ]);
        Ok(findings)
    }

    fn by_model(&self) -> Result<Exhibit> {
        let (shown, others) = self
            .channels
            .split_at(if self.channels.len() > SHOWN_COLUMNS + 1 {
                SHOWN_COLUMNS
            } else {
                self.channels.len()
            });
        let mut groups: Vec<(String, Vec<&str>)> = shown
            .iter()
            .map(|channel| (channel.name.clone(), vec![channel.name.as_str()]))
            .collect();
        groups.extend((!others.is_empty()).then(|| {
            (
                format!("{} others", others.len()),
                others.iter().map(|channel| channel.name.as_str()).collect(),
            )
        }));
        groups.extend(
            self.credits
                .channels
                .contains_key(UNATTRIBUTED)
                .then(|| (UNATTRIBUTED.into(), vec![UNATTRIBUTED])),
        );
        let models = &self.credits.models;
        let mut table = Chart::new(
            Kind::Table,
            "Conversions under each model",
            "Before rounding, every row adds up to all conversions.",
        );
        let mut columns = vec![frame::text_column("model", models)];
        for (index, (label, members)) in groups.into_iter().enumerate() {
            let total = |model: usize| {
                members
                    .iter()
                    .map(|&member| self.credits.channels[member][model].conversions)
                    .sum::<Money>()
                    .to_f64()
            };
            // A channel may have any name, even `model`.
            let name = format!("channel_{index}");
            columns.push(frame::float_column(&name, (0..models.len()).map(total)));
            table = table.column(&name, label, Format::Number);
        }
        table
            .about_method()
            .draw(DataFrame::new_infer_height(columns)?)
    }
}

/// Shows where attribution models disagree, and by how much.
///
/// Writes each `channel` with its share of the attributed conversions: `mean_share`,
/// `lowest_share`, `lowest_model`, `highest_share` and `highest_model`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelComparison {}

impl StageConfig for ModelComparison {
    const NAME: &'static str = "model_comparison";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"channel_credit\"\ndistances = \"model_distances\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The table of `model`, `channel`, `conversions` and `value`.",
        ),
        TableParameter::output(
            "distances",
            "A table to write each `model` and `other_model` to, with the `moved_share` of credit that changes channel between them.",
        ),
    ];
}

impl Stage for ModelComparison {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", credit_fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let comparison = Comparison::new(inputs.get("input")?)?;
        Ok(
            Outcome::new(comparison.table()?.lazy(), comparison.describe()?)
                .with_side("distances", comparison.distances()?.lazy()),
        )
    }
}
