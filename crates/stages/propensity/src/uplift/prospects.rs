//! Scoring any of the prospects with the models of a test.

use std::collections::BTreeMap;

use marketkit_core::prelude::*;
use rayon::prelude::*;

use super::ID;
use super::model::{BATCH, EffectModel};
use crate::encoding::{Encoding, Feature, Values};

/// Columns of a test's people: the fold that each was in, and the score that they are given.
pub(super) const FOLD: &str = "#fold";
pub(super) const UPLIFT: &str = "uplift";
/// The share of prospects with an unknown category, beyond that of the test's people.
const MOST_UNKNOWN: f64 = 0.25;

#[derive(Serialize, Deserialize)]
pub(super) struct Scorer {
    /// One for each fold. Without them, everyone gets the `average`.
    models: Vec<EffectModel>,
    average: Option<f64>,
    /// For each feature, the share of the test's people in no category of the first model.
    unknown_shares: Vec<f64>,
}

/// How many of some prospects have a value of a feature that the test does not know.
#[derive(Serialize, Deserialize)]
pub(super) struct Unknown {
    feature: String,
    prospects: usize,
    unknown: usize,
    /// The first in the alphabet.
    example: Option<String>,
    share_in_test: f64,
}

impl Scorer {
    /// `features` are the test's.
    pub fn new(models: Vec<EffectModel>, average: Option<f64>, features: &[Feature]) -> Self {
        let share = |((_, encoding), feature): (&(String, Encoding), &Feature)| {
            let own = Unknown::of(encoding, feature, 0.0);
            own.unknown as f64 / own.prospects.max(1) as f64
        };
        let encodings = models.first().map_or(&[][..], EffectModel::encodings);
        Self {
            unknown_shares: encodings.iter().zip(features).map(share).collect(),
            models,
            average,
        }
    }

    /// The stage's table for some of the `tested` people and the `prospects`. Someone who is both is
    /// in both.
    pub fn score(
        &self,
        tested: &DataFrame,
        prospects: &DataFrame,
    ) -> Result<(DataFrame, Vec<Unknown>)> {
        let their_ids = prospects.column(ID)?.cast(&DataType::String)?;
        let (own, theirs) = (tested.column(ID)?.str()?, their_ids.str()?);
        let (scores, unknown) = if self.models.is_empty() || prospects.height() == 0 {
            (vec![self.average; prospects.height()], Vec::new())
        } else {
            let folds = tested.column(FOLD)?.i64()?.into_no_null_iter();
            let fold_of: PlHashMap<_, _> = own.iter().zip(folds).collect();
            let folds = theirs.iter().map(|id| Some(*fold_of.get(&id)? as usize));
            self.predict(prospects, &Vec::from_iter(folds))?
        };
        let listed: PlHashSet<&str> = theirs.iter().flatten().collect();
        let only_tested = (own.iter().zip(tested.column(UPLIFT)?.f64()?.iter()))
            .filter(|(id, _)| !id.is_some_and(|id| listed.contains(id)));
        let mut all = Vec::from_iter(only_tested.map(|(id, score)| (id, score, false)));
        all.extend((theirs.iter().zip(scores)).map(|(id, score)| (id, score, true)));
        all.par_sort_by_key(|own| own.0);
        let columns = vec![
            frame::optional_text_column(ID, all.iter().map(|own| own.0)),
            frame::float_column(UPLIFT, all.iter().map(|own| own.1)),
            frame::flag_column("is_prospect", all.iter().map(|own| own.2)),
        ];
        Ok((DataFrame::new_infer_height(columns)?, unknown))
    }

    /// By the mean of the models, or for one who was in a fold of the test, by the model without it.
    fn predict(
        &self,
        prospects: &DataFrame,
        folds: &[Option<usize>],
    ) -> Result<(Vec<Option<f64>>, Vec<Unknown>)> {
        let (models, encodings) = (&self.models, self.models[0].encodings());
        let features = encodings.iter().map(|(name, encoding)| {
            require_fields(prospects.schema(), &[Field::any(name)])?;
            encoding.read(prospects.column(name)?).map_err(|_| {
                Error::failed(format!(
                    "{} holds numbers in the test, and text for the prospects",
                    words::quoted(name)
                ))
                .fix("correct the prospects' cells that are not numbers")
            })
        });
        let features: Vec<Feature> = features.collect::<Result<_>>()?;
        let unknown = (encodings.iter().zip(&features).zip(&self.unknown_shares))
            .map(|(((_, encoding), feature), share)| Unknown::of(encoding, feature, *share));
        let of_batch = |rows: &[usize]| {
            let each = Vec::from_iter(models.iter().map(|model| model.predict(&features, rows)));
            let score = |(place, &row): (usize, &usize)| match folds[row] {
                Some(fold) => each[fold][place].1,
                None => each.iter().map(|own| own[place].1).sum::<f64>() / models.len() as f64,
            };
            Vec::from_iter(rows.iter().enumerate().map(score).map(Some))
        };
        let rows = Vec::from_iter(0..prospects.height());
        let scores = rows.par_chunks(BATCH).flat_map_iter(of_batch).collect();
        Ok((scores, unknown.collect()))
    }
}

impl Unknown {
    fn of(encoding: &Encoding, feature: &Feature, share_in_test: f64) -> Self {
        let codes = match &feature.values {
            Values::Texts(texts) => &texts.codes[..],
            Values::Numbers(_) => &[],
        };
        let levels = encoding.apply(feature, &Vec::from_iter(0..codes.len()));
        let rows = || (0..codes.len()).filter(|&row| levels[row] == 0.0);
        Self {
            feature: feature.name.clone(),
            prospects: codes.len(),
            unknown: rows().count(),
            example: (rows().min_by_key(|&row| codes[row])).map(|row| feature.value(row)),
            share_in_test,
        }
    }

    /// Prospects with categories that the test never had would all get the average effect. `parts`
    /// are of all prospects.
    pub fn require_few(parts: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut features: BTreeMap<String, Vec<Self>> = BTreeMap::new();
        for part in parts {
            features.entry(part.feature.clone()).or_default().push(part);
        }
        for (feature, parts) in features {
            let sum = |count: fn(&Self) -> usize| parts.iter().map(count).sum::<usize>() as f64;
            let share = sum(|own| own.unknown) / sum(|own| own.prospects);
            if let Some(example) = parts.iter().flat_map(|own| &own.example).min()
                && share > parts[0].share_in_test + MOST_UNKNOWN
            {
                return Err(Error::failed(format!(
                    "for {} of the prospects, {} has a value that the test does not know, such as {}",
                    words::percent(share),
                    words::quoted(&feature),
                    words::quoted(example)
                ))
                .fix("spell its values as in the test, or name the column in the setting `exclude`"));
            }
        }
        Ok(())
    }
}
