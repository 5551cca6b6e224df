//! Test, fit and rank in one call.

use std::fmt;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::polars::prelude::*;
use marketkit_core::{Error, Result, calendar};

use crate::catalogue::Catalogue;
use crate::interactions::{Interactions, Interest};
use crate::model::ItemModel;
use crate::ranking::{Ranker, popular};
use crate::similarity::Similarity;
use crate::tables::{ranked, spelled};
use crate::trial::Trial;

pub(crate) const DEFAULT_TOP: usize = 10;
pub(crate) const DEFAULT_RIDGE: f64 = 300.0;
const MAX_TOP: usize = 100;

/// EASE for up to 5,000 items, and each item's 100 nearest by cosine for more.
#[derive(Clone, Debug)]
#[must_use]
pub struct Recommender {
    pub(crate) top: usize,
    pub(crate) ridge: f64,
    pub(crate) test_from: Option<NaiveDate>,
    pub(crate) items: Option<DataFrame>,
    pub(crate) blocked: Vec<String>,
    pub(crate) most_per_category: Option<usize>,
    pub(crate) repeats_bought: bool,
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
    /// `None` where too few customers came back to test on. If it is lost, all lists are of popular items.
    pub trial: Option<Trial>,
    pub(crate) unlisted: usize,
}

/// The lists are plans, which have no `Debug`.
impl fmt::Debug for Recommended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recommended").field("trial", &self.trial).finish_non_exhaustive()
    }
}

impl Default for Recommender {
    fn default() -> Self {
        Self::new()
    }
}

impl Recommender {
    /// Ten items that the customer has not bought, tested on the last fifth of the time.
    pub fn new() -> Self {
        let (test_from, items, blocked, most_per_category, repeats_bought) = Default::default();
        Self { top: DEFAULT_TOP, ridge: DEFAULT_RIDGE, test_from, items, blocked, most_per_category, repeats_bought }
    }

    /// The length of a list, up to 100.
    pub fn top(self, top: usize) -> Self {
        Self { top, ..self }
    }

    /// The first day of the period to test on.
    pub fn test_from(self, day: NaiveDate) -> Self {
        Self { test_from: Some(day), ..self }
    }

    /// Offers only what this table lists: `item_id`, and optionally `name`, `category` and `is_offered`.
    pub fn items(self, items: DataFrame) -> Self {
        Self { items: Some(items), ..self }
    }

    /// Never offers these.
    pub fn blocked<'a>(self, items: impl IntoIterator<Item = &'a str>) -> Self {
        Self { blocked: items.into_iter().map(str::to_owned).collect(), ..self }
    }

    /// The most items of one category in a list.
    pub fn most_per_category(self, most: usize) -> Self {
        Self { most_per_category: Some(most), ..self }
    }

    /// Whether to offer what the customer has already bought.
    pub fn repeats_bought(self, repeats_bought: bool) -> Self {
        Self { repeats_bought, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (name, fix) = match self {
            Self { top: 0, .. } => ("top", "give 1 to 100"),
            Self { top, .. } if *top > MAX_TOP => ("top", "give 1 to 100"),
            Self { most_per_category: Some(0), .. } => ("most_per_category", "give 1 or more"),
            Self { ridge, .. } if !(1e-3..1e12).contains(ridge) => ("ridge", "give a positive number, such as 300"),
            _ => return Ok(()),
        };
        Err(Error::usage(format!("`{name}` is out of range")).fix(fix).about(name))
    }

    /// Tests the model against popularity, and then ranks by the better, fitted on all of `all`.
    pub fn recommend(&self, all: &Interactions) -> Result<Recommended> {
        self.apply(&self.fit(all)?, all)
    }

    /// The model that [`Recommender::recommend`] would use, to keep for later data.
    pub fn fit(&self, all: &Interactions) -> Result<ItemModel> {
        self.check()?;
        let catalogue = self.catalogue(&all.items)?;
        let trial = self.first_test_day(all).and_then(|day| Trial::run(all, day, self, &catalogue));
        let (interests, items) = (all.before(i32::MAX), all.items.len());
        let similarity =
            trial.is_none_or(|trial| !trial.is_lost()).then(|| Similarity::fit(&interests, items, self.ridge));
        Ok(ItemModel { items: all.items.clone(), similarity, popular: popular(&interests, items), trial })
    }

    /// Lists for the customers in `all`, by a model that was fitted before. Items that it has not seen are passed over.
    pub fn apply(&self, model: &ItemModel, all: &Interactions) -> Result<Recommended> {
        self.check().and_then(|()| model.check())?;
        let ItemModel { items: ids, similarity, trial, .. } = model;
        let catalogue = self.catalogue(ids)?;
        let (interests, popular) = (all.among(ids), catalogue.offered(&model.popular));
        let ranker = self.ranker(similarity.as_ref(), &popular, &catalogue);
        let reasons = catalogue.names.iter().map(|name| format!("goes with {name}")).chain(["popular".into()]);
        let columns =
            [col("rank"), spelled("item", "item_id", ids), col("score"), spelled("reason", "reason", reasons)];
        let with_owner = |name: &str, owners: &[String]| [&[spelled("owner", name, owners)][..], &columns].concat();
        let alone = |item: usize| [Interest { item: item as u32, weight: 1.0, last_day: 0, is_bought: true }];
        Ok(Recommended {
            personal: ranked(&ranker, all.customers.len(), |own| interests.of(own))?
                .select(with_owner("customer_id", &all.customers)),
            similar: ranked(&Ranker { repeats_bought: false, ..ranker }, ids.len(), alone)?
                .select(with_owner("for_item_id", ids)),
            popular: ranked(&ranker, 1, |_| [])?.select(&columns[..2]),
            trial: *trial,
            unlisted: catalogue.unlisted,
        })
    }

    fn catalogue(&self, ids: &[String]) -> Result<Catalogue> {
        let mut catalogue =
            self.items.as_ref().map_or(Ok(Catalogue::open(ids)), |items| Catalogue::read(ids, items))?;
        let blocked: PlHashSet<String> = self.blocked.iter().map(|id| id.trim().to_lowercase()).collect();
        for (is_offered, id) in catalogue.is_offered.iter_mut().zip(ids) {
            *is_offered &= !blocked.contains(&id.to_lowercase());
        }
        Ok(catalogue)
    }

    pub(crate) fn ranker<'a>(
        &self,
        similarity: Option<&'a Similarity>,
        popular: &'a [u32],
        catalogue: &'a Catalogue,
    ) -> Ranker<'a> {
        let (top, repeats_bought) = (self.top, self.repeats_bought);
        Ranker {
            similarity,
            popular,
            catalogue,
            top,
            most_per_category: self.most_per_category.unwrap_or(top),
            repeats_bought,
        }
    }

    /// By default the last fifth of the time, which one stray old row must not stretch.
    fn first_test_day(&self, all: &Interactions) -> Option<i32> {
        let mut days: Vec<i32> = all.events.iter().map(|event| event.day).collect();
        let (last, early) = (*days.iter().max()?, days.len() / 100);
        let first = *days.select_nth_unstable(early).1;
        Some(self.test_from.map_or(last - (last - first) / 5, calendar::day_number))
    }
}
