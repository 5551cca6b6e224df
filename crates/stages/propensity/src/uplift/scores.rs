//! The stage `uplift`.

use marketkit_core::Cancellation;
use marketkit_core::prelude::*;
use marketkit_numeric::statistics::mean;
use rayon::prelude::*;

use super::held_out::{self, BASELINE, HeldOut, Person, SCORE};
use super::model::EffectModel;
use super::{ID, IS_TREATED, OUTCOME, fields, profile, take};
use crate::candidates;
use crate::encoding::{Encoding, Feature, Values};
use crate::examples::MIN_OF_EACH;

const FOLDS: usize = 5;
/// In each group.
const MIN_PEOPLE: usize = 50;
/// A model learns from no more cells than this, to bound its memory.
const MAX_CELLS: usize = 10_000_000;
const BATCH: usize = 16_384;
/// The share of prospects with an unknown category, beyond that of the test's people.
const MOST_UNKNOWN: f64 = 0.25;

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
        self.score_with(
            people,
            DataFrame::new_infer_height(vec![frame::text_column(ID, [""; 0])])?,
        )
    }

    /// The same, and `prospects` too.
    pub fn score_with(&self, people: impl IntoFrame, prospects: impl IntoFrame) -> Result<Scored> {
        let (rows, prospects) = (people.into_rows()?, prospects.into_rows()?);
        require_fields(rows.schema(), &fields())?;
        let mut people = held_out::people(&rows)?;
        let places = Vec::from_iter(people.iter().map(|person| person.row));
        let columns = candidates::columns(&rows, &[ID, IS_TREATED, OUTCOME], &[])?;
        let features = candidates::screen(&columns, &places)?.0;
        let lack = lack(&people, &features);
        let folds = folds(&people);
        let models = match lack {
            Some(_) => Vec::new(),
            None => cross_fit(&features, &mut people, &folds)?,
        };
        let test = HeldOut::new(people.clone());
        let ranked = test.as_ref().filter(|test| test.is_ranked());
        let average = test.as_ref().map(|test| test.effect().value);

        let ids = |rows: &DataFrame| rows.column(ID)?.cast(&DataType::String);
        let (own_ids, their_ids) = (ids(&take(&rows, places)?)?, ids(&prospects)?);
        let (own, theirs) = (own_ids.str()?, their_ids.str()?);
        let their_scores = if ranked.is_some() && prospects.height() > 0 {
            let fold_of: PlHashMap<_, _> = own.iter().zip(folds).collect();
            let folds = Vec::from_iter(theirs.iter().map(|id| fold_of.get(&id).copied()));
            score_prospects(&models, &features, &prospects, &folds)?
        } else {
            vec![average; prospects.height()]
        };
        let listed: PlHashSet<&str> = theirs.iter().flatten().collect();
        let mut all = Vec::from_iter(
            (own.iter().zip(&people))
                .filter(|(id, _)| !id.is_some_and(|id| listed.contains(id)))
                .map(|(id, person)| (id, ranked.map_or(average, |_| person.score), false)),
        );
        all.extend(
            theirs
                .iter()
                .zip(their_scores)
                .map(|(id, score)| (id, score, true)),
        );
        all.sort_by_key(|own| own.0);

        let mut findings = ranked.map_or_else(
            || Ok(Findings::default()),
            |test| profile::describe(test, &features),
        )?;
        if let Some(lack) = lack.filter(|_| !people.is_empty()) {
            findings.warnings.push(format!(
                "Nobody is ranked: a model of who is moved needs {lack}."
            ));
        }
        Ok(Scored {
            scores: DataFrame::new_infer_height(vec![
                frame::optional_text_column(ID, all.iter().map(|own| own.0)),
                frame::float_column("uplift", all.iter().map(|own| own.1)),
                frame::flag_column("is_prospect", all.iter().map(|own| own.2)),
            ])?,
            held_out: DataFrame::new_infer_height(vec![
                own_ids.clone(),
                frame::flag_column(IS_TREATED, people.iter().map(|own| own.is_treated)),
                frame::float_column(OUTCOME, people.iter().map(|own| own.outcome)),
                frame::float_column(BASELINE, people.iter().map(|own| own.baseline)),
                frame::float_column(SCORE, people.iter().map(|own| own.score)),
            ])?,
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

/// By the mean of the models, or for one who was in a fold of the test, by the model without it.
fn score_prospects(
    models: &[EffectModel],
    of_test: &[Feature],
    prospects: &DataFrame,
    folds: &[Option<usize>],
) -> Result<Vec<Option<f64>>> {
    let features = (models[0].encodings().iter()).map(|(name, encoding)| {
        require_fields(prospects.schema(), &[Field::any(name)])?;
        let column = prospects.column(name)?;
        encoding.read(column).map_err(|_| {
            Error::failed(format!(
                "{} holds numbers in the test, and text for the prospects",
                words::quoted(name)
            ))
            .fix("correct the prospects' cells that are not numbers")
        })
    });
    let features: Vec<Feature> = features.collect::<Result<_>>()?;
    for ((own, known), (_, encoding)) in features.iter().zip(of_test).zip(models[0].encodings()) {
        require_known_values(encoding, known, own)?;
    }
    let of_batch = |rows: &[usize]| {
        let each = Vec::from_iter(models.iter().map(|model| model.predict(&features, rows)));
        let score = |(place, &row): (usize, &usize)| match folds[row] {
            Some(fold) => each[fold][place].1,
            None => each.iter().map(|own| own[place].1).sum::<f64>() / FOLDS as f64,
        };
        Vec::from_iter(rows.iter().enumerate().map(score).map(Some))
    };
    let rows = Vec::from_iter(0..prospects.height());
    Ok(rows.par_chunks(BATCH).flat_map_iter(of_batch).collect())
}

/// Prospects with categories that the test never had would all get the average effect.
fn require_known_values(encoding: &Encoding, of_test: &Feature, own: &Feature) -> Result<()> {
    let unknown = |feature: &Feature| {
        let Values::Texts(texts) = &feature.values else {
            return None;
        };
        let levels = encoding.apply(feature, &Vec::from_iter(0..texts.codes.len()));
        let share = mean(levels.iter().map(|&level| f64::from(level == 0.0)));
        Some((share, levels.iter().position(|&level| level == 0.0)?))
    };
    match unknown(own) {
        Some((share, row)) if share > unknown(of_test).unwrap_or_default().0 + MOST_UNKNOWN => {
            Err(Error::failed(format!(
                "for {} of the prospects, {} has a value that the test does not know, such as {}",
                words::percent(share),
                words::quoted(&own.name),
                words::quoted(&own.value(row))
            ))
            .fix("spell its values as in the test, or name the column in the setting `exclude`"))
        }
        _ => Ok(()),
    }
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
            Input::of("input", fields()).holding_all_columns(500),
            Input::of("prospects", vec![Field::new(ID, FieldType::Id)]).holding_all_columns(200),
        ])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let scored = match inputs.optional("prospects") {
            Some(prospects) => self.score_with(inputs.get("input")?, prospects),
            None => self.score(inputs.get("input")?),
        }?;
        Ok(Outcome::new(scored.scores.lazy(), scored.findings)
            .with_side("held_out", scored.held_out.lazy()))
    }
}
