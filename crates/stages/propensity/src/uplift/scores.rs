//! The stage `uplift`.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use rayon::prelude::*;

use super::held_out::{self, BASELINE, HeldOut, Person, SCORE};
use super::model::{BATCH, EffectModel};
use super::prospects::{FOLD, Scorer, UPLIFT, Unknown};
use super::{ID, IS_TREATED, OUTCOME, fields, profile, take};
use crate::candidates;
use crate::encoding::Feature;
use crate::examples::MIN_OF_EACH;

const FOLDS: usize = 5;
/// In each group.
const MIN_PEOPLE: usize = 50;
/// A model learns from no more cells than this, to bound its memory.
const MAX_CELLS: usize = 10_000_000;
const BYTES_PER_PERSON: u32 = 500;
const BYTES_PER_PROSPECT: u32 = 200;
/// The tables of the passes: the test's people, and notes of the [`Scorer`] and the findings; then
/// the stage's rows, and notes of the [`Unknown`].
const TESTED: &str = "#tested";
const SCORER: &str = "#scorer";
const FINDINGS: &str = "#findings";
const SCORES: &str = "#scores";
const UNKNOWN: &str = "#unknown";

/// Estimates what the treatment adds to each person's outcome, by models that have not seen that
/// person.
///
/// Writes `person_id`, `uplift` and `is_prospect`, for the test's people and the prospects. Someone
/// who is both has one row, as a prospect. Unless the scores are clearly better than treating
/// everyone alike, everyone gets the average effect.
///
/// ```
/// use marketkit_propensity::{Targeting, TestGroups, Uplift, polars::prelude::*};
///
/// // The coupon makes every lapsed customer in a third of the list buy, and moves nobody else.
/// let people = df!(
///     "variant" => (0..1_200).map(|id| ["coupon", "control"][id % 2]).collect::<Vec<_>>(),
///     "kind" => (0..1_200).map(|id| ["lapsed", "new", "loyal"][id % 3]).collect::<Vec<_>>(),
///     "bought" => (0..1_200).map(|id| id % 6 == 0 || id % 5 == 0).collect::<Vec<_>>(),
/// )?;
/// let compared = TestGroups::new("bought").compare(&people)?;
/// let scored = Uplift::default().score(&compared.people)?;
/// assert!(scored.is_ranked);
///
/// let policies = Targeting::default().value(10.0).cost(2.0).compare(&scored.held_out)?;
/// assert_eq!(policies.column("people")?.i64()?.to_vec(), [Some(0), Some(1_200), Some(400)]);
/// # Ok::<(), marketkit_propensity::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Uplift {}

/// What [`Uplift`] gives.
#[derive(Clone, Debug)]
pub struct Scored {
    /// `person_id`, `uplift` and `is_prospect`.
    pub scores: DataFrame,
    /// For [`Qini`](crate::Qini) and [`Targeting`](crate::Targeting): `person_id`, `is_treated`,
    /// `outcome`, and the `baseline` and `score` that the other folds predict.
    pub held_out: DataFrame,
    /// Whether the scores are clearly better than treating everyone alike.
    pub is_ranked: bool,
    /// Whom the treatment moves, in words.
    pub findings: Findings,
}

impl Uplift {
    /// `people` are those of [`TestGroups`](crate::TestGroups).
    pub fn score(&self, people: impl IntoFrame) -> Result<Scored> {
        self.score_with(people, no_prospects()?)
    }

    /// The same, and `prospects` too.
    pub fn score_with(&self, people: impl IntoFrame, prospects: impl IntoFrame) -> Result<Scored> {
        let prospects = prospects.into_rows()?;
        let learnt = Learnt::from_test(&people.into_rows()?, prospects.height() > 0)?;
        let (scores, unknown) = learnt.scorer.score(&learnt.tested, &prospects)?;
        Unknown::require_few(unknown)?;
        Ok(Scored {
            scores,
            held_out: learnt.tested.drop_many([FOLD, UPLIFT]),
            is_ranked: learnt.is_ranked,
            findings: learnt.findings,
        })
    }
}

fn no_prospects() -> Result<DataFrame> {
    Ok(DataFrame::new_infer_height(vec![frame::text_column(
        ID, [""; 0],
    )])?)
}

struct Learnt {
    /// [`Scored::held_out`], with [`FOLD`] and [`UPLIFT`].
    tested: DataFrame,
    scorer: Scorer,
    is_ranked: bool,
    findings: Findings,
}

impl Learnt {
    fn from_test(rows: &DataFrame, has_prospects: bool) -> Result<Self> {
        require_fields(rows.schema(), &fields())?;
        let mut people = held_out::people(rows)?;
        let places = Vec::from_iter(people.iter().map(|person| person.row));
        let columns = candidates::columns(rows, &[ID, IS_TREATED, OUTCOME], &[])?;
        let features = candidates::screen(&columns, &places)?.0;
        let lack = lack(&people, &features);
        let folds = folds(&people);
        let mut models = match lack {
            Some(_) => Vec::new(),
            None => cross_fit(&features, &mut people, &folds)?,
        };
        let test = HeldOut::new(people.clone());
        let ranked = test.as_ref().filter(|test| test.is_ranked());
        let average = test.as_ref().map(|test| test.effect().value);
        models.retain(|_| ranked.is_some() && has_prospects);

        let mut findings = ranked.map_or_else(
            || Ok(Findings::default()),
            |test| profile::describe(test, &features),
        )?;
        if let Some(lack) = lack.filter(|_| !people.is_empty()) {
            findings.warnings.push(format!(
                "Nobody is ranked: a model of who is moved needs {lack}."
            ));
        }
        let ids = take(&rows.select([ID])?, places)?;
        Ok(Self {
            tested: DataFrame::new_infer_height(vec![
                ids.column(ID)?.cast(&DataType::String)?,
                frame::flag_column(IS_TREATED, people.iter().map(|own| own.is_treated)),
                frame::float_column(OUTCOME, people.iter().map(|own| own.outcome)),
                frame::float_column(BASELINE, people.iter().map(|own| own.baseline)),
                frame::float_column(SCORE, people.iter().map(|own| own.score)),
                frame::integer_column(FOLD, folds.iter().map(|&fold| fold as i64)),
                frame::float_column(
                    UPLIFT,
                    people
                        .iter()
                        .map(|own| ranked.map_or(average, |_| own.score)),
                ),
            ])?,
            scorer: Scorer::new(models, average, &features),
            is_ranked: ranked.is_some(),
            findings,
        })
    }
}

/// What a model needs, and the test does not have.
fn lack(people: &[Person], features: &[Feature]) -> Option<String> {
    let treated = people.iter().filter(|person| person.is_treated).count();
    let mut outcomes = Vec::from_iter(people.iter().map(|person| person.outcome));
    outcomes.sort_unstable_by(f64::total_cmp);
    let commonest = outcomes.chunk_by(|a, b| a == b).map(<[f64]>::len).max();
    match () {
        () if treated.min(people.len() - treated) < MIN_PEOPLE => {
            Some(format!("{MIN_PEOPLE} people in each group"))
        }
        () if people.len() - commonest.unwrap_or(0) < MIN_OF_EACH => Some(format!(
            "{MIN_OF_EACH} people with the outcome, and as many without"
        )),
        () if features.is_empty() => Some("a feature that was known before the treatment".into()),
        () => None,
    }
}

/// Each person's fold. Every fold gets the same mix of groups and outcomes.
fn folds(people: &[Person]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..people.len());
    order.sort_by(|&a, &b| {
        let (a, b) = (people[a], people[b]);
        a.is_treated
            .cmp(&b.is_treated)
            .then(a.outcome.total_cmp(&b.outcome))
    });
    let mut folds = vec![0; people.len()];
    for (turn, person) in order.into_iter().enumerate() {
        folds[person] = turn % FOLDS;
    }
    folds
}

/// A model for each fold, from the other folds. It gives that fold's people their scores.
fn cross_fit(
    features: &[Feature],
    people: &mut [Person],
    folds: &[usize],
) -> Result<Vec<EffectModel>> {
    let cancellation = Cancellation::current();
    let fit = |fold: usize| {
        cancellation.check()?;
        let (tested, others): (Vec<usize>, Vec<usize>) =
            (0..people.len()).partition(|&own| folds[own] == fold);
        let training = others
            .iter()
            .take(MAX_CELLS / features.len())
            .map(|&own| people[own]);
        let model = EffectModel::fit(features, &Vec::from_iter(training))?;
        let rows = Vec::from_iter(tested.iter().map(|&own| people[own].row));
        let predicted = rows
            .chunks(BATCH)
            .flat_map(|rows| model.predict(features, rows));
        let predicted = Vec::from_iter(tested.into_iter().zip(predicted));
        Ok((model, predicted))
    };
    let fitted: Vec<_> = (0..FOLDS).into_par_iter().map(fit).collect::<Result<_>>()?;
    for &(own, (baseline, score)) in fitted.iter().flat_map(|own| &own.1) {
        (people[own].baseline, people[own].score) = (baseline, Some(score));
    }
    Ok(fitted.into_iter().map(|own| own.0).collect())
}

impl StageConfig for Uplift {
    const NAME: &'static str = "uplift";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = "input = \"test_people\"\nheld_out = \"held_out_scores\"";
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table of a `test_groups` step."),
        TableParameter::optional("prospects", "That step's `prospect_features`."),
        TableParameter::output(
            "held_out",
            "A table to write the test's people to, with the `baseline` and the `score` that the other folds predict, even where those are no use.",
        ),
    ];
}

impl Stage for Uplift {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", fields()).holding_all_columns(BYTES_PER_PERSON),
            Input::of("prospects", vec![Field::new(ID, FieldType::Id)])
                .holding_all_columns(BYTES_PER_PROSPECT),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let learn = Pass::new(Scope::Global, |tables, _| {
            let rows = frame::collect(tables.get("input")?)?;
            let learnt = Learnt::from_test(&rows, tables.optional("prospects").is_some())?;
            Ok(Tables::of([
                (TESTED, learnt.tested.lazy()),
                (SCORER, note(&learnt.scorer)?),
                (FINDINGS, note(&learnt.findings)?),
            ]))
        });
        let score = Pass::new(Scope::key(ID), |tables, _| {
            let prospects =
                (tables.optional("prospects")).map_or_else(no_prospects, frame::collect)?;
            let tested = frame::collect(tables.get(TESTED)?)?;
            let (scores, unknown) = tables.note::<Scorer>(SCORER)?.score(&tested, &prospects)?;
            Ok(Tables::of([
                (SCORES, scores.lazy()),
                (UNKNOWN, note(&unknown)?),
            ]))
        });
        let score = score
            .over(TESTED, 100)
            .over("prospects", BYTES_PER_PROSPECT);
        vec![
            learn
                .with("input", BYTES_PER_PERSON)
                .with("prospects", 0)
                .holding_all_columns(),
            score.with(SCORER, 0).holding_all_columns(),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Unknown::require_few(inputs.notes::<Vec<_>>(UNKNOWN)?.into_iter().flatten())?;
        let held_out = inputs.get(TESTED)?.drop(cols([FOLD, UPLIFT]));
        Ok(Outcome::new(inputs.get(SCORES)?, inputs.note(FINDINGS)?)
            .with_side("held_out", held_out))
    }
}
