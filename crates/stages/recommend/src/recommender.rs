//! Test, fit and rank in one call.

use std::fmt;

use derive_setters::Setters;
use marketkit_core::Cancellation;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::catalogue::{Catalogue, Items};
use crate::interactions::{Interactions, Interest};
use crate::model::ItemModel;
use crate::ranking::{Ranker, popular};
use crate::similarity::Similarity;
use crate::tables::{labels, ranked};
use crate::trial::Trial;

const MAX_TOP: usize = 100;

/// Ranks items for each customer and for each item, and tests that against popularity on a later
/// period.
///
/// Writes `customer_id`, `rank`, `item_id`, `score` and `reason`. Popular items fill a short list,
/// and all lists if the model loses the test. The model is EASE for up to 5,000 items, and each
/// item's 100 nearest by cosine for more.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(generate = false)]
#[must_use]
pub struct Recommender {
    /// The length of a list, up to 100.
    #[setters(generate)]
    pub(crate) top: usize,
    /// Items that are never offered.
    blocked: Vec<String>,
    /// The most items of one category in a list.
    #[setters(generate, strip_option)]
    most_per_category: Option<usize>,
    /// Offer what the customer has already bought, too.
    #[setters(generate)]
    pub(crate) repeats_bought: bool,
    /// The first day to test on, such as "2025-10-01". Unset, the test is on the last fifth of the
    /// time.
    test_from: Option<String>,
    /// EASE's penalty. A larger one leans towards popular items.
    ridge: f64,
    #[serde(skip)]
    items: Option<Items>,
}

/// The lists, each with `rank` and `item_id`.
#[derive(Clone)]
pub struct Recommended {
    /// For each `customer_id`, with `score` and `reason`.
    pub personal: LazyFrame,
    /// For each item, which is `for_item_id`, with `score` and `reason`.
    pub similar: LazyFrame,
    /// For someone of whom nothing is known.
    pub popular: LazyFrame,
    /// `None` where too few customers came back to test on. If it is lost, all lists are of popular
    /// items.
    pub trial: Option<Trial>,
    pub(crate) unlisted: usize,
}

/// The lists are plans, which have no `Debug`.
impl fmt::Debug for Recommended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recommended")
            .field("trial", &self.trial)
            .finish_non_exhaustive()
    }
}

impl Default for Recommender {
    fn default() -> Self {
        Self {
            top: 10,
            blocked: Vec::new(),
            most_per_category: None,
            repeats_bought: false,
            test_from: None,
            ridge: 300.0,
            items: None,
        }
    }
}

impl Recommender {
    /// Ten items that the customer has not bought, tested on the last fifth of the time.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first day of the period to test on.
    pub fn test_from(self, day: NaiveDate) -> Self {
        Self {
            test_from: Some(day.to_string()),
            ..self
        }
    }

    /// Offers only what this table lists: `item_id`, and optionally `name`, `category` and
    /// `is_offered`.
    pub fn items(self, items: impl IntoFrame) -> Self {
        Self {
            items: Some(Items(items.into_plan())),
            ..self
        }
    }

    /// Never offers these.
    pub fn blocked<'a>(self, items: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            blocked: items.into_iter().map(str::to_owned).collect(),
            ..self
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.test_day()?;
        let (name, value, fix) = match self {
            Self { top, .. } if !(1..=MAX_TOP).contains(top) => {
                ("top", top.to_string(), "give 1 to 100")
            }
            Self {
                most_per_category: Some(0),
                ..
            } => ("most_per_category", "0".into(), "give 1 or more"),
            Self { ridge, .. } if !(1e-3..1e12).contains(ridge) => (
                "ridge",
                ridge.to_string(),
                "give a number from 0.001 to under 1e12, such as 300",
            ),
            _ => return Ok(()),
        };
        Err(Error::usage(format!("`{name}` cannot be {value}"))
            .fix(fix)
            .about(name))
    }

    fn test_day(&self) -> Result<Option<i32>> {
        let Some(text) = &self.test_from else {
            return Ok(None);
        };
        let day = calendar::parse_day(text).ok_or_else(|| {
            Error::usage(format!("{} is not a date", words::quoted(text)))
                .fix("write it as \"2025-10-01\"")
                .about("test_from")
        })?;
        Ok(Some(calendar::day_number(day)))
    }

    /// Tests the model against popularity, and then ranks by the better, fitted on all of `all`.
    pub fn recommend(&self, all: &Interactions) -> Result<Recommended> {
        self.apply(&self.fit(all)?, all)
    }

    /// The model that [`Recommender::recommend`] would use, to keep for later data.
    pub fn fit(&self, all: &Interactions) -> Result<ItemModel> {
        self.check()?;
        let catalogue = self.catalogue(&all.items)?;
        let first_day = self.test_day()?.or_else(|| usual_test_day(all));
        let trial =
            first_day.and_then(|day| Trial::run(all, day, self.rules(&catalogue), self.ridge));
        Cancellation::current().check()?;
        let interests = all.before(i32::MAX);
        let items = all.items.len();
        let similarity = trial
            .is_none_or(|trial| !trial.is_lost())
            .then(|| Similarity::fit(&interests, items, self.ridge));
        Ok(ItemModel {
            items: all.items.clone(),
            similarity,
            popular: popular(&interests, items),
            trial,
        })
    }

    /// Lists for the customers in `all`, by a model that was fitted before. Items that it has not
    /// seen are passed over.
    pub fn apply(&self, model: &ItemModel, all: &Interactions) -> Result<Recommended> {
        self.lists(model, all, model.items.len())
    }

    /// The same, with a list of similar items for only so many `items`.
    pub(crate) fn lists(
        &self,
        model: &ItemModel,
        all: &Interactions,
        items: usize,
    ) -> Result<Recommended> {
        self.check()?;
        model.check()?;
        let ItemModel {
            items: ids,
            similarity,
            trial,
            ..
        } = model;
        let catalogue = self.catalogue(ids)?;
        let interests = all.among(ids);
        let popular = catalogue.offered(&model.popular);
        let ranker = Ranker {
            similarity: similarity.as_ref(),
            popular: &popular,
            ..self.rules(&catalogue)
        };
        let reasons = catalogue
            .names
            .iter()
            .map(|name| format!("goes with {name}"))
            .chain(["popular".into()]);
        let columns = [
            col("rank"),
            labels("item", "item_id", ids),
            col("score"),
            labels("reason", "reason", reasons),
        ];
        let with_owner = |name: &str, owners: &[String]| {
            [&[labels("owner", name, owners)][..], &columns].concat()
        };
        let alone = |item: usize| {
            [Interest {
                item: item as u32,
                weight: 1.0,
                last_day: 0,
                is_bought: true,
            }]
        };
        Ok(Recommended {
            personal: ranked(&ranker, all.customers.len(), |own| interests.of(own))?
                .select(with_owner("customer_id", &all.customers)),
            similar: ranked(
                &Ranker {
                    repeats_bought: false,
                    ..ranker
                },
                items,
                alone,
            )?
            .select(with_owner("for_item_id", ids)),
            popular: ranked(&ranker, 1, |_| [])?.select(&columns[..2]),
            trial: *trial,
            unlisted: catalogue.unlisted,
        })
    }

    fn catalogue(&self, ids: &[String]) -> Result<Catalogue> {
        let mut catalogue = self
            .items
            .as_ref()
            .map_or(Ok(Catalogue::open(ids)), |items| {
                Catalogue::read(ids, items)
            })?;
        let blocked: PlHashSet<String> = self
            .blocked
            .iter()
            .map(|id| id.trim().to_lowercase())
            .collect();
        for (is_offered, id) in catalogue.is_offered.iter_mut().zip(ids) {
            *is_offered &= !blocked.contains(&id.to_lowercase());
        }
        Ok(catalogue)
    }

    /// The rules of a list, with nothing yet to fill it from.
    fn rules<'a>(&self, catalogue: &'a Catalogue) -> Ranker<'a> {
        let Self {
            top,
            repeats_bought,
            ..
        } = *self;
        let max_per_category = self.most_per_category.unwrap_or(top);
        Ranker {
            similarity: None,
            popular: &[],
            catalogue,
            top,
            max_per_category,
            repeats_bought,
        }
    }
}

/// The start of the last fifth of the time, which one stray old row must not lengthen.
fn usual_test_day(all: &Interactions) -> Option<i32> {
    let mut days: Vec<i32> = all.events.iter().map(|event| event.day).collect();
    let last = *days.iter().max()?;
    let early = days.len() / 100;
    let first = *days.select_nth_unstable(early).1;
    Some(last - (last - first) / 5)
}
