//! People gathered into the groups of a test, and the check that they were split as planned.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;
use marketkit_core::words::{counted, percent, plain};

use super::before::Before;
use super::reading::{ALPHA, Looks, check_alpha};
use crate::intervals::{self, Sample};

/// As [`plain`] writes them.
const HOLDOUT_NAMES: [&str; 12] = [
    "control",
    "controlgroup",
    "ctrl",
    "holdout",
    "holdoutgroup",
    "heldout",
    "noemail",
    "nomail",
    "nomessage",
    "nocontact",
    "notreatment",
    "untreated",
];
/// The name of a group that has none, and is not the holdout.
const TREATED: &str = "treated";
/// The shares of a holdout that people plan.
const ROUND_SHARES: [f64; 12] = [
    0.01,
    0.02,
    0.03,
    0.05,
    0.1,
    0.15,
    0.2,
    0.25,
    0.3,
    1.0 / 3.0,
    0.4,
    0.5,
];
/// A split that chance would give less often than this is broken (Fabijan and others 2019).
const BROKEN_BELOW: f64 = 0.001;

/// By whether a group is the holdout and by its name, the id and the number of each of its rows.
type Members<'a> = BTreeMap<(bool, String), Vec<(Option<&'a str>, usize)>>;

/// Compares each group of people with the holdout of its campaign, with a check of the split and a
/// verdict that may be read every day.
///
/// Writes `campaign`, `variant`, `outcome`, `people`, `holdout_people`, `rate`, `holdout_rate`, the
/// `difference` and the relative `lift` (each with `_lower` and `_upper`), the `incremental` total,
/// `p_value`, `split_p_value` and a `verdict`. With `before`, also the `before_p_value` of the
/// groups being alike then, and the `variance_reduction` where the difference is adjusted for it.
/// Those intervals are at 95%, and like `p_value` hold for a single look. `anytime_difference_lower`,
/// `anytime_lift_lower`, their `_upper` and `anytime_p_value` hold however often you look.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Lift {
    /// Columns of yes or no, or of numbers. An empty cell is no, or 0.
    pub(super) outcomes: Vec<String>,
    /// For an outcome, a column of what each person did before they were assigned. It checks the
    /// groups, and narrows the interval.
    #[serde(default)]
    before: BTreeMap<String, String>,
    /// The name of the group that got nothing. Unset, it is a usual one such as "control",
    /// "holdout" or "No E-Mail".
    holdout: Option<String>,
    /// The share of the people that the holdout was meant to be. Unset, it is the nearest round
    /// share, or an equal split.
    pub(super) holdout_share: Option<f64>,
    /// With "daily", a verdict keeps its error rate however often the test is read. "once" needs
    /// about half the people, but holds only for one look at an end that was fixed beforehand.
    #[serde(default)]
    pub(super) looks: Looks,
    /// The chance of a false verdict on an outcome, over all the variants of a campaign.
    #[serde(default = "alpha")]
    pub(super) alpha: f64,
}

fn alpha() -> f64 {
    ALPHA
}

#[derive(Clone, Debug)]
pub(super) struct Group {
    pub campaign: Option<String>,
    pub variant: String,
    pub is_holdout: bool,
    pub people: usize,
    /// One for each outcome.
    pub samples: Vec<Sample>,
    pub before: Vec<Option<Before>>,
}

/// The groups of one campaign.
#[derive(Clone, Debug)]
pub(super) struct Test {
    pub groups: Vec<Group>,
    /// People who are in several of them.
    crossed: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Split {
    pub p_value: f64,
    /// Why it cannot be trusted.
    pub fault: Option<String>,
}

/// One outcome on every row, in millionths.
struct Values {
    own: Vec<i128>,
    before: Option<Vec<i128>>,
    is_flag: bool,
}

impl Values {
    /// A person's rows add up, but each repeats their value from before.
    fn of(&self, people: &[&[(Option<&str>, usize)]]) -> (Sample, Option<Before>) {
        let of_person = |rows: &&[(Option<&str>, usize)]| {
            let own: i128 = rows.iter().map(|&(_, row)| self.own[row]).sum();
            let before = self
                .before
                .iter()
                .flat_map(|values| rows.iter().map(|&(_, row)| values[row]))
                .max();
            [
                if self.is_flag {
                    own.min(money::UNIT)
                } else {
                    own
                },
                before.unwrap_or(0),
            ]
            .map(Money)
        };
        let mut each: Vec<[Money; 2]> = people.iter().map(of_person).collect();
        each.sort_unstable();
        let products = |a: usize, b: usize| {
            each.iter()
                .map(|own| own[a].to_f64() * own[b].to_f64())
                .sum()
        };
        let sample = |side: usize| Sample {
            count: each.len() as f64,
            total: each.iter().map(|own| own[side]).sum::<Money>().to_f64(),
            squares: products(side, side),
        };
        (
            sample(0),
            self.before.is_some().then(|| Before {
                sample: sample(1),
                products: products(0, 1),
            }),
        )
    }
}

impl Lift {
    /// Each outcome is a column of yes or no, or of numbers. An empty cell is no, or 0.
    pub fn on<'a>(outcomes: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            outcomes: outcomes.into_iter().map(str::to_owned).collect(),
            before: BTreeMap::new(),
            holdout: None,
            holdout_share: None,
            looks: Looks::Daily,
            alpha: ALPHA,
        }
    }

    /// A column of what each person did before they were assigned. It checks the groups, and
    /// narrows the outcome's interval.
    pub fn before(mut self, outcome: &str, column: &str) -> Self {
        self.before.insert(outcome.into(), column.into());
        self
    }

    /// The name of the group that got nothing, unless it is a usual one such as `control`.
    pub fn holdout(self, name: &str) -> Self {
        Self {
            holdout: Some(name.into()),
            ..self
        }
    }

    /// The share of the people that the holdout was meant to be.
    pub fn holdout_share(self, share: f64) -> Self {
        Self {
            holdout_share: Some(share),
            ..self
        }
    }

    /// How often the test is read. Unset, daily.
    pub fn looks(self, looks: Looks) -> Self {
        Self { looks, ..self }
    }

    /// The chance of a false verdict on an outcome, over all the variants of a campaign. Unset, 0.05.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_alpha(self.alpha)?;
        if let Some(name) = self
            .before
            .keys()
            .find(|name| !self.outcomes.contains(name))
        {
            let fix = words::suggest(name, &self.outcomes);
            return Err(
                Error::usage(format!("{} is not an outcome", words::quoted(name)))
                    .fix(fix)
                    .about("before"),
            );
        }
        if self
            .holdout_share
            .is_some_and(|share| !(share > 0.0 && share < 1.0))
        {
            Err(Error::not_a_share("holdout_share"))
        } else {
            Ok(())
        }
    }

    pub(super) fn fields(&self) -> Vec<Field> {
        let known = [
            ("customer_id", FieldType::Id),
            ("campaign", FieldType::Text),
            ("variant", FieldType::Text),
            ("holdout", FieldType::Flag),
        ];
        let mut fields = Vec::from(known.map(|(name, kind)| Field::new(name, kind).optional()));
        fields.extend(
            self.outcomes
                .iter()
                .map(|name| Field::any(name).named_by("outcomes")),
        );
        let before: BTreeSet<&String> = self.before.values().collect();
        fields.extend(
            before
                .into_iter()
                .map(|name| Field::any(name).named_by("before")),
        );
        fields
    }

    /// Also whether each outcome is a yes or no.
    pub(super) fn read(&self, rows: LazyFrame) -> Result<(Vec<Test>, Vec<bool>)> {
        let rows = frame::collect(typed_fields(rows, &self.fields(), Tz::UTC)?)?;
        let numbers = |name: &String, parameter: &str| {
            let column = rows.column(name)?;
            if !column.dtype().is_bool() && !FieldType::Number.accepts(column.dtype()) {
                return Err(Error::usage(format!(
                    "the outcome `{name}` is neither a yes or no nor a number"
                ))
                .fix("name another column")
                .about(parameter));
            }
            let numbers = if column.dtype().is_bool() {
                column.cast(&DataType::Int64)?
            } else {
                column.clone()
            };
            Ok(money::millionths(&numbers)?
                .iter()
                .map(|value| value.unwrap_or(0))
                .collect::<Vec<i128>>())
        };
        let mut outcomes = Vec::new();
        for name in &self.outcomes {
            outcomes.push(Values {
                own: numbers(name, "outcomes")?,
                before: self
                    .before
                    .get(name)
                    .map(|earlier| numbers(earlier, "before"))
                    .transpose()?,
                is_flag: rows.column(name)?.dtype().is_bool(),
            });
        }
        let (ids, campaigns, variants) = (
            frame::texts(&rows, "customer_id")?,
            frame::texts(&rows, "campaign")?,
            frame::texts(&rows, "variant")?,
        );
        let flags: Vec<Option<bool>> = rows.column("holdout")?.bool()?.iter().collect();
        // With nothing else to tell groups apart, the campaigns are the groups of one test.
        let is_one_test = variants.iter().all(Option::is_none) && flags.iter().all(Option::is_none);

        type Key<'a> = (Option<&'a str>, Option<&'a str>, bool);
        let mut members: BTreeMap<Key, Vec<(Option<&str>, usize)>> = BTreeMap::new();
        for row in 0..rows.height() {
            let (campaign, variant) = if is_one_test {
                (None, campaigns[row])
            } else {
                (campaigns[row], variants[row])
            };
            members
                .entry((campaign, variant, flags[row] == Some(true)))
                .or_default()
                .push((ids[row], row));
        }
        let is_named = |name: &str| {
            self.holdout.as_ref().map_or_else(
                || HOLDOUT_NAMES.contains(&plain(name).as_str()),
                |wanted| plain(wanted) == plain(name),
            )
        };
        let names = || members.keys().filter_map(|key| key.1);
        if let Some(wanted) = self
            .holdout
            .as_ref()
            .filter(|_| !members.is_empty() && !names().any(is_named))
        {
            return Err(
                Error::failed(format!("no group is called {}", words::quoted(wanted)))
                    .fix(words::suggest(wanted, names().take(50)))
                    .about("holdout"),
            );
        }

        let mut tests: BTreeMap<Option<&str>, Members> = BTreeMap::new();
        for ((campaign, variant, is_flagged), rows) in members {
            let is_holdout = is_flagged || variant.is_some_and(is_named);
            let name = variant.filter(|_| !is_flagged).unwrap_or(if is_holdout {
                "holdout"
            } else {
                TREATED
            });
            let groups = tests.entry(campaign).or_default();
            // Two spellings of a name, or two holdouts, are one group.
            let known = groups
                .keys()
                .find(|(other, known)| {
                    *other == is_holdout
                        && (is_holdout || known.to_lowercase() == name.to_lowercase())
                })
                .cloned();
            groups
                .entry(known.unwrap_or((is_holdout, name.into())))
                .or_default()
                .extend(rows);
        }
        let test = |(campaign, groups): (Option<&str>, Members)| {
            let (mut test, mut seen) = (
                Test {
                    groups: Vec::new(),
                    crossed: 0,
                },
                PlHashMap::<&str, usize>::default(),
            );
            for ((is_holdout, variant), mut rows) in groups {
                rows.sort_unstable();
                let people: Vec<_> = rows.chunk_by(|a, b| a.0.is_some() && a.0 == b.0).collect();
                people
                    .iter()
                    .filter_map(|rows| rows[0].0)
                    .for_each(|id| *seen.entry(id).or_default() += 1);
                let (samples, before) = outcomes.iter().map(|values| values.of(&people)).unzip();
                test.groups.push(Group {
                    campaign: campaign.map(str::to_owned),
                    variant,
                    is_holdout,
                    people: people.len(),
                    samples,
                    before,
                });
            }
            Test {
                crossed: seen.values().filter(|&&groups| groups > 1).count(),
                ..test
            }
        };
        Ok((
            tests.into_iter().map(test).collect(),
            outcomes.iter().map(|values| values.is_flag).collect(),
        ))
    }
}

impl Test {
    pub fn holdout(&self) -> Option<&Group> {
        self.groups.iter().find(|group| group.is_holdout)
    }

    /// Without a `planned` share, the holdout is held to the nearest of the round shares and an
    /// equal split.
    pub fn split(&self, holdout: &Group, planned: Option<f64>) -> Split {
        let (held, all) = (
            holdout.people as f64,
            self.groups
                .iter()
                .map(|group| group.people as f64)
                .sum::<f64>(),
        );
        let shares = planned.map_or_else(
            || {
                ROUND_SHARES
                    .into_iter()
                    .chain([1.0 / self.groups.len().max(2) as f64])
                    .collect()
            },
            |share| vec![share],
        );
        let tried = shares.into_iter().map(|share| {
            (
                intervals::split_p_value(held, all, share),
                -(share - held / all).abs(),
                share,
            )
        });
        let (p_value, _, share) = tried
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))
            .unwrap_or_default();
        let fault = match planned {
            _ if self.crossed > 0 && self.crossed as f64 > 0.001 * all => Some(format!(
                "{} in more than one group",
                counted(self.crossed, "id") + if self.crossed == 1 { " is" } else { " are" }
            )),
            _ if p_value >= BROKEN_BELOW => None,
            Some(_) => Some(format!(
                "the holdout is {} of the people, too far from the planned {} to be chance",
                percent(held / all),
                percent(share)
            )),
            None => Some(format!(
                "the holdout is {} of the people, too far from {} to be chance; if you planned another share, set `holdout_share`",
                percent(held / all),
                percent(share)
            )),
        };
        Split { p_value, fault }
    }
}

impl Group {
    pub fn label(&self) -> String {
        match &self.campaign {
            Some(campaign) if self.variant == TREATED => campaign.clone(),
            Some(campaign) => format!("{campaign}: {}", self.variant),
            None => self.variant.clone(),
        }
    }
}
