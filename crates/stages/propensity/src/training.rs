//! Training, testing and scoring in one call.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::assessment::{Assessment, Strength, is_likely_leak};
use crate::encoding::Feature;
use crate::examples::{self, Example, Split, Trial, rows_of};
use crate::model::{self, MAX_TRAINING_ROWS, PropensityModel, Score};
use crate::ranking::{Alone, alone, auc};
use crate::{Propensity, candidates};

const MAX_FEATURES: usize = 100;

/// What training gives.
#[derive(Clone, Debug)]
pub struct Trained {
    /// `None` unless it clearly beats chance.
    pub model: Option<PropensityModel>,
    /// `None` with fewer than 20 of either outcome to learn from or to test on, or without a
    /// feature.
    pub assessment: Option<Assessment>,
    /// For each row, `probability`, `reasons`, and `is_tested` where the score is from a model that
    /// had not seen the row's outcome. Rows marked "train" get no score.
    pub scores: DataFrame,
}

impl Propensity {
    pub(crate) fn candidates<'a>(&self, rows: &'a DataFrame) -> Result<Vec<&'a Column>> {
        let own = [&self.key, &self.outcome]
            .into_iter()
            .chain(&self.part)
            .chain(&self.time);
        let own: Vec<&str> = own.map(String::as_str).collect();
        candidates::columns(rows, &own, &self.exclude)
    }

    /// Whether each row is to get a score.
    pub(crate) fn is_scored(&self, rows: &DataFrame) -> Result<Vec<bool>> {
        let Some(part) = &self.part else {
            return Ok(vec![true; rows.height()]);
        };
        Ok(examples::is_training(rows, part)?
            .into_iter()
            .map(|is_training| !is_training)
            .collect())
    }

    /// The model alone, as [`train`](Self::train) finds it. It is an error if there is none that
    /// clearly beats chance.
    pub fn fit(&self, rows: impl IntoFrame) -> Result<PropensityModel> {
        let Trained {
            model, assessment, ..
        } = self.train(rows)?;
        model.ok_or_else(|| match assessment {
            Some(Assessment { auc, .. }) => {
                Error::failed(format!("the model does not clearly beat chance: its AUC is {auc:.2}"))
                    .fix("add rows, or columns that say more about the outcome")
            }
            None => Error::failed("there is too little to learn from")
                .fix("give at least 20 rows of each outcome to learn from and to test on, and a column that varies"),
        })
    }

    /// Chooses between logistic regression and boosted trees, tests the choice, and scores `rows`.
    pub fn train(&self, rows: impl IntoFrame) -> Result<Trained> {
        let rows = &rows.into_rows()?;
        require_fields(rows.schema(), &self.fields()?)?;
        let columns = self.candidates(rows)?;
        let labelled = examples::labelled(rows, &self.key, &self.outcome)?;
        let trials = self.test_split().trials(rows, &labelled)?;
        // Test rows of a later period have no say in which columns count.
        let training = if let [(train, _)] = trials.as_slice() {
            train
        } else {
            &labelled
        };
        let sample = &training[..training.len().min(MAX_TRAINING_ROWS)];
        let (features, mut unused) = candidates::screen(&columns, &rows_of(sample))?;
        let (mut scores, mut is_tested) = (vec![None; rows.height()], vec![false; rows.height()]);
        if trials.is_empty() || features.is_empty() {
            return Ok(Trained {
                model: None,
                assessment: None,
                scores: table(&scores, is_tested)?,
            });
        }
        let (features, alone) = strongest(features, sample, &mut unused);

        let cancellation = Cancellation::current();
        let tried = trials.par_iter().map(|(train, test)| {
            let model = PropensityModel::fit(&features, train, &cancellation)?;
            Ok((model.scores(&features, &rows_of(test)), model))
        });
        let (tested, mut models): (Vec<Vec<Score>>, Vec<PropensityModel>) =
            tried.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let model = match self.test_split() {
            Split::Parts(_) => models.swap_remove(0),
            _ => PropensityModel::fit(&features, &labelled, &cancellation)?,
        };
        let paired = |(scores, (_, test)): (&Vec<Score>, &Trial)| {
            scores
                .iter()
                .zip(test)
                .map(|(score, example)| (score.probability, example.is_yes))
                .collect()
        };
        let assessment = Assessment {
            baseline: self.baseline_auc(rows, &trials)?,
            learner: model.learner().into(),
            features: self.strengths(
                &features,
                &alone,
                &model.influence(&features, &rows_of(sample)),
            ),
            unused,
            ..Assessment::new(&tested.iter().zip(&trials).map(paired).collect::<Vec<_>>())
        };
        let model = assessment.is_useful().then_some(model);
        if let Some(model) = &model {
            for (score, example) in tested
                .into_iter()
                .flatten()
                .zip(trials.iter().flat_map(|(_, test)| test))
            {
                (scores[example.row], is_tested[example.row]) = (Some(score), true);
            }
            let is_scored = self.is_scored(rows)?;
            let others: Vec<usize> = (0..rows.height())
                .filter(|&row| is_scored[row] && !is_tested[row])
                .collect();
            for (&row, score) in others.iter().zip(model.scores(&features, &others)) {
                scores[row] = Some(score);
            }
        }
        Ok(Trained {
            model,
            assessment: Some(assessment),
            scores: table(&scores, is_tested)?,
        })
    }

    fn strengths(&self, features: &[Feature], alone: &[Alone], influence: &[f64]) -> Vec<Strength> {
        let strength = |((feature, own), &influence): ((&Feature, &Alone), &f64)| Strength {
            name: feature.name.clone(),
            influence,
            auc_alone: own.auc,
            is_likely_leak: !self.trusted.contains(&feature.name) && is_likely_leak(own, alone),
        };
        let mut strengths: Vec<Strength> = features
            .iter()
            .zip(alone)
            .zip(influence)
            .map(strength)
            .collect();
        strengths.sort_by(|a, b| b.influence.total_cmp(&a.influence));
        strengths
    }

    /// On the tested rows, in whichever direction does better.
    fn baseline_auc(&self, rows: &DataFrame, trials: &[Trial]) -> Result<Option<(String, f64)>> {
        let Some(name) = &self.baseline else {
            return Ok(None);
        };
        let values = frame::floats(rows, name)?;
        let scored = trials
            .iter()
            .flat_map(|(_, test)| test)
            .map(|own| (values[own.row].unwrap_or(f64::MAX), own.is_yes));
        Ok(auc(scored).map(|auc| (name.clone(), auc.max(1.0 - auc))))
    }
}

fn strongest(
    features: Vec<Feature>,
    examples: &[Example],
    unused: &mut Vec<(String, String)>,
) -> (Vec<Feature>, Vec<Alone>) {
    let strengths: Vec<Alone> = features
        .par_iter()
        .map(|feature| alone(feature, examples))
        .collect();
    let mut ranked: Vec<(Feature, Alone)> = features.into_iter().zip(strengths).collect();
    if ranked.len() > MAX_FEATURES {
        ranked.sort_by(|a, b| b.1.auc.total_cmp(&a.1.auc));
        let reason = format!("not among the {MAX_FEATURES} strongest");
        unused.extend(
            ranked
                .drain(MAX_FEATURES..)
                .map(|(feature, _)| (feature.name, reason.clone())),
        );
    }
    ranked.into_iter().unzip()
}

pub(crate) fn table(scores: &[Option<Score>], is_tested: Vec<bool>) -> Result<DataFrame> {
    let [probability, reasons] = model::columns(scores);
    Ok(DataFrame::new_infer_height(vec![
        probability,
        reasons,
        frame::flag_column("is_tested", is_tested),
    ])?)
}
