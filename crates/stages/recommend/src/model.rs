//! What a recommender has learnt, to keep and use on later data.

use std::fmt;

use marketkit_core::prelude::*;

use crate::Trial;
use crate::similarity::Similarity;

/// A [`note`] of the model without its weights.
pub(crate) const ABOUT: &str = "#model";
/// Each `weight` in order. Where they are few, they have the items that they lead `from` and `to`.
pub(crate) const WEIGHTS: &str = "#weights";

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

    /// [`ABOUT`] and [`WEIGHTS`], since millions of weights would be slow as JSON.
    pub(crate) fn into_tables(mut self) -> Result<Tables<LazyFrame>> {
        let weights = match &mut self.similarity {
            None => df!("weight" => [0_f32; 0])?,
            Some(Similarity::Dense { weights, .. }) => df!("weight" => std::mem::take(weights))?,
            Some(Similarity::Sparse(nearest)) => {
                let lists = nearest.iter_mut().map(std::mem::take).zip(0_u32..);
                let all = lists.flat_map(|(near, from)| {
                    near.into_iter().map(move |(to, weight)| (from, to, weight))
                });
                let (from, to, weights): (Vec<_>, Vec<_>, Vec<_>) = all.collect();
                df!("from" => from, "to" => to, "weight" => weights)?
            }
        };
        Ok(Tables::of([
            (ABOUT, note(&self)?),
            (WEIGHTS, weights.lazy()),
        ]))
    }

    pub(crate) fn read(tables: &Tables<LazyFrame>) -> Result<Self> {
        let (mut model, rows) = (
            tables.note::<Self>(ABOUT)?,
            frame::collect(tables.get(WEIGHTS)?)?,
        );
        let all = rows.column("weight")?.f32()?.into_no_null_iter();
        match &mut model.similarity {
            None => {}
            Some(Similarity::Dense { weights, .. }) => weights.extend(all),
            Some(Similarity::Sparse(nearest)) => {
                let items = |name| Ok::<_, Error>(rows.column(name)?.u32()?.into_no_null_iter());
                for (from, near) in items("from")?.zip(items("to")?.zip(all)) {
                    nearest[from as usize].push(near);
                }
            }
        }
        Ok(model)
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
