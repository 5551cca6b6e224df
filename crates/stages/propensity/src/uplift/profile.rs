//! Whom the treatment moves, told by the features that the scores follow most.

use marketkit_core::prelude::*;
use marketkit_core::words::figure;
use marketkit_numeric::statistics::mean;

use super::held_out::{Estimate, HeldOut};
use crate::encoding::{Feature, Values};

const MAX_FEATURES: usize = 3;
/// A feature is shown if it accounts for this share of the variance of the scores.
const MIN_SHARE: f64 = 0.05;
/// A smaller share of the people has too wide an interval to show.
const MIN_GROUP: f64 = 0.03;

/// People who are alike in one feature, by their places among the held out.
struct Group {
    label: String,
    places: Vec<usize>,
}

/// By category, or in about four ranges.
fn groups(test: &HeldOut, feature: &Feature) -> Vec<Group> {
    let row = |place: usize| test.people[place].row;
    let value = |place: usize| feature.order(row(place));
    let mut order = Vec::from_iter(0..test.people.len());
    order.sort_by(|&a, &b| value(a).total_cmp(&value(b)));
    let is_number = matches!(feature.values, Values::Numbers(_));
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for tied in order.chunk_by(|&a, &b| value(a).total_cmp(&value(b)).is_eq()) {
        let has_room = |run: &Vec<usize>| 4 * run.len() + 2 * tied.len() <= order.len();
        match runs.last_mut() {
            Some(run) if is_number && !value(tied[0]).is_nan() && has_room(run) => run.extend(tied),
            _ => runs.push(tied.to_vec()),
        }
    }
    runs.retain(|run| run.len() as f64 >= MIN_GROUP * order.len() as f64);
    let group = |places: Vec<usize>| {
        let [first, last] = [places[0], places[places.len() - 1]].map(row);
        let mut label = feature.label(first);
        if feature.order(first) < feature.order(last) {
            label = format!("{label} to {}", feature.value(last));
        }
        Group { label, places }
    };
    runs.into_iter().map(group).collect()
}

pub(super) fn describe(test: &HeldOut, features: &[Feature]) -> Result<Findings> {
    let scores = Vec::from_iter(test.people.iter().map(|own| own.score.unwrap_or(0.0)));
    let centre = mean(scores.iter().copied());
    let variance: f64 = scores.iter().map(|score| (score - centre).powi(2)).sum();
    let score = |group: &Group| mean(group.places.iter().map(|&place| scores[place]));
    let explained = |feature: &Feature| {
        let groups = groups(test, feature);
        let between = groups
            .iter()
            .map(|own| own.places.len() as f64 * (score(own) - centre).powi(2));
        (between.sum::<f64>() / variance, groups)
    };
    let mut strong = Vec::from_iter(
        features
            .iter()
            .map(explained)
            .filter(|own| own.0 >= MIN_SHARE),
    );
    strong.sort_by(|a, b| b.0.total_cmp(&a.0));
    let shown = Vec::from_iter(strong.into_iter().take(MAX_FEATURES).flat_map(|own| own.1));
    let by_score = |a: &&Group, b: &&Group| score(a).total_cmp(&score(b));
    let Some((most, least)) = shown
        .iter()
        .max_by(by_score)
        .zip(shown.iter().min_by(by_score))
    else {
        return Ok(Findings::default());
    };
    let effect = |group: &Group| {
        Estimate::sum(group.places.iter().map(|&place| test.gains[place]))
            .times((group.places.len() as f64).recip())
    };
    let is_flag = test.is_yes_or_no();
    let change = |group: &Group| match effect(group).value {
        value if is_flag => format!("{} points", figure(100.0 * value)),
        value => format!("{} a person", figure(value)),
    };
    let mut columns = vec![
        frame::text_column("group", shown.iter().map(|group| &group.label)),
        frame::integer_column(
            "people",
            shown.iter().map(|group| group.places.len() as i64),
        ),
    ];
    columns.extend(Estimate::columns("effect", shown.iter().map(effect)));
    let chart = Chart::new(
        Kind::Bar,
        "Whom the campaign moves",
        "What it added to the outcome in the test, with 95% intervals, by the features that the scores follow most.",
    )
    .plot("group", ["effect"])
    .interval("effect_lower", "effect_upper")
    .details(["people"])
    .column("effect", "Effect", if is_flag { Format::Percent } else { Format::Number })
    .column("people", "People", Format::Integer);
    Ok(Findings {
        headlines: vec![format!(
            "The campaign raises the outcome most where {} (by {}), and least where {} (by {}).",
            most.label,
            change(most),
            least.label,
            change(least)
        )],
        exhibits: vec![chart.draw(DataFrame::new_infer_height(columns)?)?],
        ..Findings::default()
    })
}
