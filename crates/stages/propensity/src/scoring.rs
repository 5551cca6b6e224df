//! Scoring any of the rows, and judging the model by the scores of those that it had not seen.

use marketkit_core::prelude::*;

use crate::assessment::Assessment;
use crate::division::Division;
use crate::model::{self, PropensityModel};
use crate::ranking::auc;
use crate::training::{FITTED, Fitted, TRIAL_MODELS};
use crate::{Propensity, examples, presence};

/// The stage's rows, were the model useful, with the three columns below for the tested ones.
pub(crate) const SCORES: &str = "#scores";
const TRIAL: &str = "#trial";
const UNSEEN: &str = "#probability in the trial";
const BASELINE: &str = "#baseline";
/// A [`note`] of the [`Tested`].
const TESTED: &str = "#tested";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tested {
    /// `None` unless it clearly beats chance.
    pub model: Option<PropensityModel>,
    pub assessment: Option<Assessment>,
    /// Of who is in the side tables.
    pub findings: Findings,
}

impl Tested {
    pub fn read(tables: &Tables<LazyFrame>) -> Result<Self> {
        tables.note(TESTED)
    }
}

impl Propensity {
    /// The third pass. It leaves [`SCORES`].
    pub(crate) fn score_rows(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let rows = &frame::collect(tables.get("input")?.filter(self.is_scored()))?;
        let model = match self.frozen(context)? {
            Some(frozen) => Some(frozen.model),
            None => tables.note::<Option<Fitted>>(FITTED)?.map(|own| own.model),
        };
        let (mut scores, mut tested) = (vec![None; rows.height()], vec![None; rows.height()]);
        if let Some(model) = &model {
            let features = model.read(rows)?;
            self.require_allowed(model, rows)?;
            let labelled = examples::labelled(
                &rows.select([&self.key, &self.outcome])?,
                &self.key,
                &self.outcome,
            )?;
            let trials = Division::read(tables)?.trials(rows, &labelled)?;
            let of_trials: Vec<PropensityModel> = tables.note(TRIAL_MODELS)?;
            for (trial, (_, test)) in trials.iter().enumerate() {
                let (own, test) = (of_trials.get(trial), examples::rows_of(test));
                for (&row, score) in test
                    .iter()
                    .zip(own.unwrap_or(model).scores(&features, &test))
                {
                    tested[row] = Some((trial as i64, score.probability));
                    scores[row] = (!self.freeze || own.is_none()).then_some(score);
                }
            }
            let others = Vec::from_iter((0..rows.height()).filter(|&row| scores[row].is_none()));
            for (&row, score) in others.iter().zip(model.scores(&features, &others)) {
                scores[row] = Some(score);
            }
        }
        let baseline = (self.baseline.as_ref()).map(|name| frame::floats(rows, name));
        let baseline = baseline.unwrap_or_else(|| Ok(vec![None; rows.height()]))?;
        let of_tests = [
            frame::integer_column(TRIAL, tested.iter().map(|own| Some((*own)?.0))),
            frame::float_column(UNSEEN, tested.iter().map(|own| Some((*own)?.1))),
            frame::float_column(BASELINE, baseline),
        ];
        let named = rows.select([&self.key, &self.outcome].into_iter().chain(&self.part))?;
        let scores = named.hstack(&model::columns(&scores))?.hstack(&of_tests)?;
        Ok(Tables::of([(SCORES, scores.lazy())]))
    }

    fn require_allowed(&self, model: &PropensityModel, rows: &DataFrame) -> Result<()> {
        let allowed = self.candidates(rows)?;
        let is_excluded = |name: &&str| allowed.iter().all(|column| column.name() != name);
        let Some(name) = model.features().find(is_excluded) else {
            return Ok(());
        };
        Err(Error::usage(format!(
            "the frozen model uses {}, which is now excluded",
            words::quoted(name)
        ))
        .fix("run once with `freeze = false` to fit a new model")
        .about("exclude"))
    }

    /// The last. It leaves the [`Tested`].
    pub(crate) fn assess(
        &self,
        tables: &Tables<LazyFrame>,
        context: &Context,
    ) -> Result<Tables<LazyFrame>> {
        let mut tested = Tested::default();
        if let Some(frozen) = self.frozen(context)? {
            (tested.model, tested.assessment) = (Some(frozen.model), Some(frozen.assessment));
        } else if let Some(Fitted {
            model,
            features,
            unused,
        }) = tables.note(FITTED)?
        {
            let assessment = Assessment {
                learner: model.learner().into(),
                features,
                unused,
                ..self.assessment_of(tables.get(SCORES)?)?
            };
            tested.model = assessment.is_useful().then_some(model);
            tested.assessment = Some(assessment);
        }
        for (table, column) in self.side_tables.iter().filter(|_| tested.model.is_some()) {
            let counts = presence::counts(tables.get("input")?, column, &self.outcome)?;
            presence::describe(table, counts, &self.verb, &mut tested.findings);
        }
        Ok(Tables::of([(TESTED, note(&tested)?)]))
    }

    fn assessment_of(&self, scores: LazyFrame) -> Result<Assessment> {
        let columns = [&self.outcome, TRIAL, UNSEEN, BASELINE].map(frame::named);
        let rows = &frame::collect(scores.filter(col(TRIAL).is_not_null()).select(columns))?;
        let outcomes = || Ok::<_, Error>(rows.column(&self.outcome)?.bool()?.iter().flatten());
        let pairs = rows
            .column(UNSEEN)?
            .f64()?
            .into_no_null_iter()
            .zip(outcomes()?);
        let mut trials: Vec<Vec<(f64, bool)>> = Vec::new();
        for (trial, pair) in rows.column(TRIAL)?.i64()?.into_no_null_iter().zip(pairs) {
            trials.resize(trials.len().max(trial as usize + 1), Vec::new());
            trials[trial as usize].push(pair);
        }
        let baselines = rows.column(BASELINE)?.f64()?.iter();
        let baselines = baselines
            .map(|value| value.unwrap_or(f64::MAX))
            .zip(outcomes()?);
        // In whichever direction does better.
        let baseline = |name| auc(baselines).map(|auc| (name, auc.max(1.0 - auc)));
        Ok(Assessment {
            baseline: self.baseline.clone().and_then(baseline),
            ..Assessment::new(&trials)
        })
    }

    /// The stage's table. Unless the model `is_useful`, it has no scores.
    pub(crate) fn shown(&self, tables: &Tables<LazyFrame>, is_useful: bool) -> Result<LazyFrame> {
        let is_tested = match is_useful && !self.freeze {
            true => col(TRIAL).is_not_null(),
            false => lit(false),
        };
        let mut rows = tables
            .get(SCORES)?
            .with_column(is_tested.alias("is_tested"));
        if !is_useful {
            rows = rows.with_columns([
                lit(NULL).cast(DataType::Float64).alias("probability"),
                lit(NULL).cast(DataType::String).alias("reasons"),
            ]);
        }
        Ok(rows.drop(cols([TRIAL, UNSEEN, BASELINE])))
    }
}
