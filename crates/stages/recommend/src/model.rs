//! What a recommender has learnt, to keep and use on later data.

use std::fmt;

use marketkit_core::prelude::*;

use crate::Trial;
use crate::similarity::Similarity;

/// From [`Recommender::fit`](crate::Recommender::fit). It holds nothing of any customer.
#[derive(Clone, Serialize, Deserialize)]
pub struct ItemModel {
    /// In order. The other fields know an item by its place here.
    pub(crate) items: Vec<String>,
    /// `None` where it lost its trial.
    pub(crate) similarity: Option<Similarity>,
    pub(crate) popular: Vec<u32>,
    pub(crate) trial: Option<Trial>,
}

impl fmt::Debug for ItemModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemModel")
            .field("items", &self.items.len())
            .field("trial", &self.trial)
            .finish_non_exhaustive()
    }
}

impl ItemModel {
    /// Its test against popularity, unless too few customers came back to test on.
    pub fn trial(&self) -> Option<Trial> {
        self.trial
    }

    /// One that was read back may have been edited.
    pub(crate) fn check(&self) -> Result<()> {
        let count = self.items.len();
        let is_item = |item: &u32| (*item as usize) < count;
        let is_whole = self.similarity.iter().all(|similarity| match similarity {
            Similarity::Dense { items, weights } => {
                *items == count && weights.len() == count * count
            }
            Similarity::Sparse(nearest) => {
                nearest.len() == count && nearest.iter().flatten().all(|near| is_item(&near.0))
            }
        });
        if is_whole && self.items.is_sorted() && self.popular.iter().all(is_item) {
            return Ok(());
        }
        Err(Error::failed("the model's weights do not match its items").fix("fit it again"))
    }
}
