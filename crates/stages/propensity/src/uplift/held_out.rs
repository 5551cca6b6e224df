//! A test's people with scores from models that had not seen them, and what they measure.

use marketkit_core::prelude::*;
use marketkit_core::words::figure;
use marketkit_numeric::statistics::{Z_95, mean};

use super::{ID, IS_TREATED, OUTCOME, is_yes_or_no};
use crate::examples::labelled;

pub(super) const BASELINE: &str = "baseline";
pub(super) const SCORE: &str = "score";
/// The standard errors by which a ranking must beat a random one. It is more than `Z_95` because
/// each fold also helped to score the others, so their errors go together.
const RANKING_EVIDENCE: f64 = 2.5;

/// A Qini coefficient that is too small to be worth a ranking.
const NEGLIGIBLE: f64 = 0.02;

#[derive(Clone, Copy)]
pub(super) struct Person {
    pub row: usize,
    pub is_treated: bool,
    pub outcome: f64,
    /// The outcome that the features predict, whichever the group.
    pub baseline: f64,
    /// The gain that they predict.
    pub score: Option<f64>,
}

/// Those with a group and an outcome, in an order that looks random.
pub(super) fn people(rows: &DataFrame) -> Result<Vec<Person>> {
    let outcomes = frame::floats(rows, OUTCOME)?;
    let person = |own: crate::examples::Example| {
        Some(Person {
            row: own.row,
            is_treated: own.is_yes,
            outcome: outcomes[own.row].filter(|outcome| outcome.is_finite())?,
            baseline: 0.0,
            score: None,
        })
    };
    Ok(labelled(rows, ID, IS_TREATED)?
        .into_iter()
        .filter_map(person)
        .collect())
}

/// A figure and its standard error.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub value: f64,
    pub error: f64,
}

impl Estimate {
    /// The sum of independent `terms`.
    pub fn sum(terms: impl Iterator<Item = f64>) -> Self {
        let terms = Vec::from_iter(terms);
        let (count, centre) = (terms.len() as f64, mean(terms.iter().copied()));
        let squares: f64 = terms.iter().map(|term| (term - centre).powi(2)).sum();
        Self {
            value: terms.iter().sum::<f64>() + 0.0,
            error: (squares * count / (count - 1.0).max(1.0)).sqrt().abs(),
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            value: self.value * factor,
            error: self.error * factor.abs(),
        }
    }

    pub fn lower(self) -> f64 {
        self.value - Z_95 * self.error
    }

    pub fn upper(self) -> f64 {
        self.value + Z_95 * self.error
    }

    /// Such as `12.3 (4.50 to 20.1)`.
    pub fn in_words(self) -> String {
        let [value, lower, upper] = [self.value, self.lower(), self.upper()].map(figure);
        format!("{value} ({lower} to {upper})")
    }

    /// `name`, `name_lower` and `name_upper`.
    pub fn columns(name: &str, all: impl Iterator<Item = Self> + Clone) -> [Column; 3] {
        [
            frame::float_column(name, all.clone().map(|own| own.value)),
            frame::float_column(&format!("{name}_lower"), all.clone().map(Self::lower)),
            frame::float_column(&format!("{name}_upper"), all.map(Self::upper)),
        ]
    }
}

pub(super) struct HeldOut {
    /// From the highest score down.
    pub people: Vec<Person>,
    /// For each, an unbiased and very noisy measure of their own gain (augmented inverse
    /// propensity weighting). Its mean over any people picked by their features is their effect.
    pub gains: Vec<f64>,
}

impl HeldOut {
    pub fn fields() -> Vec<Field> {
        let mut fields = super::fields();
        fields.extend([BASELINE, SCORE].map(|name| Field::new(name, FieldType::Number)));
        fields
    }

    pub fn read(rows: impl IntoFrame) -> Result<Option<Self>> {
        let rows = frame::collect(typed_fields(rows.into_plan(), &Self::fields(), Tz::UTC)?)?;
        let [baselines, scores] = [
            frame::floats(&rows, BASELINE)?,
            frame::floats(&rows, SCORE)?,
        ];
        let scored = |person: Person| Person {
            baseline: baselines[person.row].unwrap_or(0.0),
            score: scores[person.row],
            ..person
        };
        Ok(Self::new(people(&rows)?.into_iter().map(scored).collect()))
    }

    /// `None` without two people in each group.
    pub fn new(mut people: Vec<Person>) -> Option<Self> {
        let score = |person: &Person| person.score.unwrap_or(f64::MIN);
        people.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let rests = |arm: bool| {
            let own = people.iter().filter(move |person| person.is_treated == arm);
            own.map(|person| person.outcome - person.baseline)
        };
        let counts = [false, true].map(|arm| rests(arm).count() as f64);
        let means = [false, true].map(|arm| mean(rests(arm)));
        let gain = |person: &Person| {
            let arm = usize::from(person.is_treated);
            let weight = [-1.0, 1.0][arm] * people.len() as f64 / counts[arm];
            means[1] - means[0] + weight * (person.outcome - person.baseline - means[arm])
        };
        let gains = people.iter().map(gain).collect();
        (counts[0].min(counts[1]) >= 2.0).then_some(Self { people, gains })
    }

    pub fn is_scored(&self) -> bool {
        self.people[0].score.is_some()
    }

    pub fn is_yes_or_no(&self) -> bool {
        is_yes_or_no(self.people.iter().map(|person| person.outcome))
    }

    /// The effect on the average person.
    pub fn effect(&self) -> Estimate {
        Estimate::sum(self.gains.iter().copied()).times((self.gains.len() as f64).recip())
    }

    /// The standard errors by which high scores go with high gains, beyond what is negligible. It is
    /// a rank-weighted average treatment effect (Yadlowsky and others 2025) with the Qini's weights.
    pub fn evidence(&self) -> f64 {
        let (count, effect) = (self.gains.len() as f64, self.effect().value);
        let term =
            |(rank, gain): (usize, &f64)| (0.5 - (rank as f64 + 0.5) / count) * (gain - effect);
        let area = Estimate::sum(self.gains.iter().enumerate().map(term));
        if self.is_scored() && area.error > 1e-9 {
            (area.value - NEGLIGIBLE * count * effect.abs()) / area.error
        } else {
            0.0
        }
    }

    /// Whether the scores are clearly better than treating everyone alike.
    pub fn is_ranked(&self) -> bool {
        self.evidence() > RANKING_EVIDENCE
    }
}
