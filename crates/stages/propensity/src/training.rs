//! Dividing the rows, and fitting on a sample of them. Only that sample is held with all its columns.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use crate::assessment::{Assessment, Strength, is_likely_leak};
use crate::division::Division;
use crate::encoding::Feature;
use crate::examples::{self, Example, rows_of};
use crate::model::{MAX_TRAINING_ROWS, PropensityModel};
use crate::ranking::{Alone, alone};
use crate::scoring::Tested;
use crate::{Propensity, candidates};

pub(crate) const SAMPLE: &str = "#sample";
/// A [`note`] of the [`Fitted`], if there is one.
pub(crate) const FITTED: &str = "#fitted";
/// One of the trials' models, where those are not the final one.
pub(crate) const TRIAL_MODELS: &str = "#models of the trials";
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Fitted {
    pub model: PropensityModel,
    pub features: Vec<Strength>,
    pub unused: Vec<(String, String)>,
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

    /// Whether a row is to get a score.
    pub(crate) fn is_scored(&self) -> Expr {
        (self.part.as_ref()).map_or(lit(true), |part| examples::is_training(part).not())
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
        let rows = rows.into_rows()?;
        require_fields(rows.schema(), &self.fields()?)?;
        let (context, input) = (&Context::new(Tz::UTC), rows.clone().lazy());
        let tables = Pass::run_all(&self.passes(), Tables::of([("input", input)]), context)?;
        let tested = Tested::read(&tables)?;
        let scores = frame::collect(self.shown(&tables, tested.model.is_some())?)?;
        let is_scored = rows
            .lazy()
            .with_column(self.is_scored().alias("#is_scored"));
        let is_scored = frame::collect(is_scored.select([col("#is_scored")]))?;
        let mut next = 0..;
        let places = (is_scored.columns()[0].bool()?.iter())
            .map(|is_scored| is_scored.filter(|own| *own).and_then(|_| next.next()));
        let scores = scores.select(["probability", "reasons", "is_tested"])?;
        let scores = scores.take(&places.collect::<IdxCa>())?.lazy();
        Ok(Trained {
            model: tested.model,
            assessment: tested.assessment,
            scores: frame::collect(scores.with_column(col("is_tested").fill_null(lit(false))))?,
        })
    }

    /// The first pass. It leaves the [`Division`] and the [`SAMPLE`].
    pub(crate) fn divide(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let mut input = tables.get("input")?;
        if self.is_frozen(context) {
            input = input.limit(0);
        }
        let own = [&self.key, &self.outcome]
            .into_iter()
            .chain(&self.part)
            .chain(&self.time);
        let own = Vec::from_iter(
            PlIndexSet::from_iter(own)
                .into_iter()
                .map(|name| frame::named(name)),
        );
        let rows = &frame::collect(input.clone().select(own))?;
        let labelled = examples::labelled(rows, &self.key, &self.outcome)?;
        let division = Division::of(self.test_split(), rows, &labelled)?;
        let trials = division.trials(rows, &labelled)?;
        let mut lists = Vec::from_iter(trials.iter().map(|(train, _)| &train[..]));
        match &self.part {
            Some(part) => input = input.filter(examples::is_training(part)),
            None => lists.extend(trials.first().map(|_| &labelled[..])),
        }
        let mut made = division.tables()?;
        (made.0).insert(
            SAMPLE.into(),
            examples::sample(input, &self.key, &self.outcome, lists),
        );
        Ok(made)
    }

    /// The second. It leaves [`FITTED`] and [`TRIAL_MODELS`].
    pub(crate) fn fit_sample(
        &self,
        tables: &Tables<LazyFrame>,
        _: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let rows = &frame::collect(tables.get(SAMPLE)?)?;
        let propensity = self.with_selection(tables.optional("selection"), rows)?;
        let (fitted, of_trials) = propensity.fitted(rows, &Division::read(tables)?)?.unzip();
        let of_trials = note(&of_trials.unwrap_or_default())?;
        Ok(Tables::of([
            (FITTED, note(&fitted)?),
            (TRIAL_MODELS, of_trials),
        ]))
    }

    /// `None` without a trial or a feature.
    fn fitted(
        &self,
        rows: &DataFrame,
        division: &Division,
    ) -> Result<Option<(Fitted, Vec<PropensityModel>)>> {
        let columns = self.candidates(rows)?;
        let labelled = examples::labelled(rows, &self.key, &self.outcome)?;
        let trials = division.trials(rows, &labelled)?;
        // Test rows of a later period have no say in which columns count.
        let training = match trials.as_slice() {
            [] => return Ok(None),
            [(train, _)] => train,
            _ => &labelled,
        };
        let sample = &training[..training.len().min(MAX_TRAINING_ROWS)];
        let (features, mut unused) = candidates::screen(&columns, &rows_of(sample))?;
        if features.is_empty() {
            return Ok(None);
        }
        let (features, alone) = strongest(features, sample, &mut unused);

        let cancellation = Cancellation::current();
        let fit =
            |examples: &Vec<Example>| PropensityModel::fit(&features, examples, &cancellation);
        let lists = trials.iter().map(|(train, _)| train);
        let lists = Vec::from_iter(lists.chain(self.part.is_none().then_some(&labelled)));
        let mut models: Vec<PropensityModel> =
            lists.into_par_iter().map(fit).collect::<Result<_>>()?;
        let model = models.swap_remove(models.len() - 1);
        let influence = model.influence(&features, &rows_of(sample));
        let fitted = Fitted {
            features: self.strengths(&features, &alone, &influence),
            model,
            unused,
        };
        Ok(Some((fitted, models)))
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
