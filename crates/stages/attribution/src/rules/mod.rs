//! Models that share credit by a fixed rule.

mod stage;

use std::collections::BTreeMap;

use marketkit_core::codes::Coded;
use marketkit_core::prelude::*;

pub use stage::RuleCredit;

use crate::credit::Weigh;
use crate::{Credit, Links, Tz, links};

const DEFAULT_HALF_LIFE: Span = Span::days(7);
const DIRECT: [&str; 7] = [
    "direct",
    "direct traffic",
    "direct_traffic",
    "(direct)",
    "(none)",
    "(direct) / (none)",
    "direct / none",
];
/// What the first touch, the milestone and the last touch each get under `w_shaped`.
const W_PEAK: f64 = 0.3;

/// A way to share a conversion among its touches.
#[derive(Clone, Debug)]
pub enum Rule {
    /// All to the first touch.
    FirstTouch,
    /// All to the last touch.
    LastTouch,
    /// The last touch whose channel is none of these, in any letter case, or else the last touch.
    LastNonDirect(Vec<String>),
    /// The same to every touch.
    Linear,
    /// A touch's weight halves with each such span before the conversion.
    TimeDecay(Span),
    /// Weights of the first touch, of all middle touches together, and of the last, under a model's
    /// name.
    Shaped(&'static str, [f64; 3]),
    /// 30% each to the first touch, the milestone and the last. A conversion without a milestone is
    /// U-shaped.
    WShaped,
    /// Weights of your own, under a model's name.
    Custom(String, Weights),
}

/// A model of your own. Each touch's weight is that of its position, times those of its channel and
/// its kind.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    /// The weights of the first touch, of all middle touches together, and of the last. Unset, all
    /// positions are equal.
    pub positions: Option<[f64; 3]>,
    /// A factor for some channels, in any letter case. The others have 1.
    #[serde(default)]
    pub channels: BTreeMap<String, f64>,
    /// A factor for some kinds of touch, such as `view = 0.2`.
    #[serde(default)]
    pub kinds: BTreeMap<String, f64>,
}

impl Weights {
    fn check(&self) -> Result<()> {
        let mut all = self
            .positions
            .iter()
            .flatten()
            .chain(self.channels.values())
            .chain(self.kinds.values());
        if all.all(|weight| (0.0..=1e9).contains(weight)) && self.positions != Some([0.0; 3]) {
            return Ok(());
        }
        Err(
            Error::usage("a weight is out of range, or every position has the weight 0")
                .fix("use numbers from 0 to a billion, and give some position more than 0"),
        )
    }
}

impl Rule {
    /// 40% to the first touch and to the last, and 20% to those between.
    pub const U_SHAPED: Self = Self::Shaped("u_shaped", [0.4, 0.2, 0.4]);
    /// 20% to the first touch, 20% to those between, and 60% to the last.
    pub const J_SHAPED: Self = Self::Shaped("j_shaped", [0.2, 0.2, 0.6]);
    /// 60% to the first touch, 20% to those between, and 20% to the last.
    pub const INVERSE_J: Self = Self::Shaped("inverse_j", [0.6, 0.2, 0.2]);

    /// Every rule that has a name, with its usual parameters.
    pub fn standard() -> [Self; 9] {
        [
            Self::FirstTouch,
            Self::LastTouch,
            Self::LastNonDirect(DIRECT.map(str::to_owned).into()),
            Self::Linear,
            Self::TimeDecay(DEFAULT_HALF_LIFE),
            Self::U_SHAPED,
            Self::J_SHAPED,
            Self::INVERSE_J,
            Self::WShaped,
        ]
    }

    /// As the column `model` has it.
    pub fn name(&self) -> &str {
        match self {
            Self::FirstTouch => "first_touch",
            Self::LastTouch => "last_touch",
            Self::LastNonDirect(_) => "last_non_direct",
            Self::Linear => "linear",
            Self::TimeDecay(_) => "time_decay",
            Self::Shaped(name, _) => name,
            Self::WShaped => "w_shaped",
            Self::Custom(name, _) => name,
        }
    }

    /// An error where `links` lack what the rule needs: times, or milestones.
    pub fn credit(&self, links: &Links) -> Result<Credit> {
        match self.missing_data(links.table().clone().lazy())? {
            None => self.apply(links),
            Some(reason) => Err(Error::usage(format!(
                "`{}` cannot be used: {reason}",
                self.name()
            ))
            .fix("use another model")),
        }
    }

    /// Why a table of links cannot support the rule, if so.
    fn missing_data(&self, links: LazyFrame) -> Result<Option<&'static str>> {
        let links = typed_fields(links, &links::fields(), Tz::UTC)?;
        let has =
            |test: Expr| frame::count(links.clone().filter(test).limit(1)).map(|rows| rows > 0);
        Ok(match self {
            Self::TimeDecay(_) if !has(col("converted_at").is_not_null())? && has(lit(true))? => {
                Some("the touches have no times")
            }
            Self::WShaped if !has(col("is_milestone"))? => {
                Some("no conversion has a milestone, such as becoming a lead")
            }
            _ => None,
        })
    }

    fn check(&self) -> Result<()> {
        match self {
            Self::TimeDecay(half_life) if half_life.micros() == 0 => {
                Err(Error::usage("`half_life` is 0")
                    .fix("give a length such as \"7d\"")
                    .about("half_life"))
            }
            Self::Shaped(_, positions) => Weights {
                positions: Some(*positions),
                ..Weights::default()
            }
            .check(),
            Self::Custom(name, _) if built_in_names().contains(name) => {
                Err(Error::usage(format!("`{name}` is already a model"))
                    .fix("give yours another name")
                    .about(name)
                    .about("custom"))
            }
            Self::Custom(name, weights) => weights
                .check()
                .map_err(|error| error.about(name).about("custom")),
            _ => Ok(()),
        }
    }

    fn apply(&self, links: &Links) -> Result<Credit> {
        self.check()?;
        let weigh: Weigh = match self {
            Self::FirstTouch => Arc::new(|_, _, weights| weights[0] = 1.0),
            Self::LastTouch => Arc::new(|_, _, weights| weights[weights.len() - 1] = 1.0),
            Self::Linear => Arc::new(|_, _, weights| weights.fill(1.0)),
            &Self::Shaped(_, positions) => {
                Arc::new(move |_, _, weights| by_position(positions, weights))
            }
            Self::LastNonDirect(direct) => {
                let factors = factors(
                    &links.channels,
                    &direct.iter().map(|name| (name.clone(), 0.0)).collect(),
                );
                Arc::new(move |links, conversion, weights| {
                    let channels = &links.channels.codes[links.rows_of(conversion)];
                    let last = channels
                        .iter()
                        .rposition(|&channel| factors[channel as usize] > 0.0);
                    weights[last.unwrap_or(channels.len() - 1)] = 1.0;
                })
            }
            Self::TimeDecay(half_life) => {
                let ages = links.ages()?;
                let half_life = half_life.micros() as f64 / calendar::DAY as f64;
                Arc::new(move |links, conversion, weights| {
                    // Ages count from the youngest touch, so that old ones cannot all round to
                    // nothing.
                    let ages = &ages[links.rows_of(conversion)];
                    let youngest = ages.iter().copied().fold(f64::INFINITY, f64::min);
                    for (weight, age) in weights.iter_mut().zip(ages) {
                        *weight = ((youngest - age) / half_life).exp2();
                    }
                })
            }
            Self::WShaped => {
                let marks: Vec<bool> = links
                    .table()
                    .column("is_milestone")?
                    .bool()?
                    .iter()
                    .map(|mark| mark == Some(true))
                    .collect();
                Arc::new(move |links, conversion, weights| {
                    w_shaped(&marks[links.rows_of(conversion)], weights)
                })
            }
            Self::Custom(_, own) => {
                let kinds = Coded::new(links.table().column("kind")?.str()?);
                let (positions, of_channel, of_kind) = (
                    own.positions,
                    factors(&links.channels, &own.channels),
                    factors(&kinds, &own.kinds),
                );
                Arc::new(move |links, conversion, weights| {
                    weights.fill(1.0);
                    positions
                        .into_iter()
                        .for_each(|positions| by_position(positions, weights));
                    for (weight, row) in weights.iter_mut().zip(links.rows_of(conversion)) {
                        *weight *= of_channel[links.channels.codes[row] as usize]
                            * of_kind[kinds.codes[row] as usize];
                    }
                })
            }
        };
        Ok(Credit::new(self.name(), links, weigh, None))
    }
}

/// The names of the standard rules and of the data-driven models.
pub(crate) fn built_in_names() -> Vec<String> {
    Rule::standard()
        .iter()
        .map(Rule::name)
        .chain(["markov", "shapley"])
        .map(str::to_owned)
        .collect()
}

/// Two touches have no middle, and share in the proportion of first to last.
fn by_position([first, middle, last]: [f64; 3], weights: &mut [f64]) {
    weights.fill(middle / (weights.len().max(3) - 2) as f64);
    weights[0] = first;
    weights[weights.len() - 1] = last;
}

/// A touch in two of the three roles gets both shares.
fn w_shaped(marks: &[bool], weights: &mut [f64]) {
    let Some(milestone) = marks.iter().position(|&mark| mark) else {
        return by_position([0.4, 0.2, 0.4], weights);
    };
    [0, milestone, weights.len() - 1]
        .into_iter()
        .for_each(|peak| weights[peak] += W_PEAK);
    let others = weights.iter().filter(|&&weight| weight == 0.0).count() as f64;
    weights
        .iter_mut()
        .filter(|weight| **weight == 0.0)
        .for_each(|weight| *weight = (1.0 - 3.0 * W_PEAK) / others);
}

/// For each name in `coded`, its factor in `given`, or else 1.
fn factors(coded: &Coded, given: &BTreeMap<String, f64>) -> Vec<f64> {
    let given: BTreeMap<String, f64> = given
        .iter()
        .map(|(name, &factor)| (name.to_lowercase(), factor))
        .collect();
    coded
        .names
        .iter()
        .map(|name| given.get(&name.to_lowercase()).copied().unwrap_or(1.0))
        .collect()
}
