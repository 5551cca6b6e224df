//! Fitted models, as a program that uses the stage crates keeps and reuses them.

use marketkit::core::Tz;
use marketkit::core::chrono::{Days, NaiveDate};
use marketkit::kmeans::KMeans;
use marketkit::lifetime_value::{LifetimeValue, Purchases};
use marketkit::media_mix::{Budget, Calendar, Columns, MediaMix, ridge};
use marketkit::polars::prelude::*;
use marketkit::propensity::{Propensity, Scaler};
use marketkit::rfm::Rfm;
use rand::Rng;

use crate::support::{assert_has, random};

/// The model after a trip through JSON text.
macro_rules! reloaded {
    ($model:expr) => {{
        let copy = serde_json::from_str(&serde_json::to_string(&$model).unwrap()).unwrap();
        like(&$model, copy)
    }};
}

/// Gives `copy` the model's type, and holds that type to what every model derives.
fn like<T: Clone + std::fmt::Debug>(_: &T, copy: T) -> T {
    copy
}

#[track_caller]
fn assert_same(before: marketkit::Result<DataFrame>, after: marketkit::Result<DataFrame>) {
    let (before, after) = (before.unwrap(), after.unwrap());
    assert!(
        before.height() > 0 && before.equals_missing(&after),
        "{before}\n{after}"
    );
}

fn day(days: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2025, 1, 1).unwrap() + Days::new(days)
}

fn orders() -> DataFrame {
    let orders: Vec<(u64, u64)> = (0..200)
        .flat_map(|id| (0..=id % 7).map(move |order| (id, order)))
        .collect();
    df!(
        "customer_id" => Vec::from_iter(orders.iter().map(|(id, _)| *id)),
        "ordered_at" => Vec::from_iter(orders.iter().map(|(id, order)| day(order * (10 + id % 50)))),
        "amount" => Vec::from_iter(orders.iter().map(|(id, order)| 20 + id % 30 + 3 * order)),
    )
    .unwrap()
}

/// `chance` is that of converting, from whether the plan is "team" and from the usage.
fn leads(chance: fn(bool, f64) -> f64) -> DataFrame {
    let mut random = random(1);
    let rows: Vec<(bool, f64)> = (0..2_000)
        .map(|_| (random.r#gen(), random.r#gen()))
        .collect();
    df!(
        "lead_id" => Vec::from_iter(0..2_000),
        "plan" => Vec::from_iter(rows.iter().map(|row| if row.0 { "team" } else { "solo" })),
        "usage" => Vec::from_iter(rows.iter().map(|row| row.1)),
        "converted" => Vec::from_iter(rows.iter().map(|row| random.gen_bool(chance(row.0, row.1)))),
    )
    .unwrap()
}

fn weeks() -> DataFrame {
    let tv = Vec::from_iter((0..60).map(|week| f64::from(week * 7 % 11) * 100.0));
    let sales = Vec::from_iter(
        (0..60).map(|week| 9_000.0 + 3.0 * tv[week] + (week * week % 13) as f64 * 40.0),
    );
    df!("date" => Vec::from_iter((0..60).map(|week| day(7 * week))), "tv" => tv, "sales" => sales)
        .unwrap()
}

#[test]
fn cut_points_and_clusters_survive_json() {
    let rfm = Rfm::new();
    let cut_points = rfm.fit(orders()).unwrap();
    assert_same(
        rfm.apply(&cut_points, orders()),
        rfm.apply(&reloaded!(cut_points), orders()),
    );

    let customers = rfm.score(orders()).unwrap();
    let model = KMeans::new(["recency_days", "monetary"])
        .k(3)
        .fit(&customers)
        .unwrap();
    assert_same(
        model.assign(&customers),
        reloaded!(model).assign(&customers),
    );
}

#[test]
fn a_value_model_survives_json() {
    let purchases = Purchases::new(orders(), Tz::UTC).unwrap();
    let (model, value) = (
        purchases.fit(day(364)).unwrap(),
        LifetimeValue::new().discount_rate(0.05),
    );
    assert_same(
        value.predict(&model, &purchases, day(364)),
        value.predict(&reloaded!(model), &purchases, day(364)),
    );
}

#[test]
fn both_propensity_learners_and_the_scaler_survive_json() {
    let additive =
        leads(|is_team, usage| 1.0 / (1.0 + (3.0 - 4.0 * usage - f64::from(is_team)).exp()));
    let interacting = leads(|is_team, usage| if is_team == (usage > 0.4) { 0.7 } else { 0.1 });
    for (leads, learner) in [
        (additive, "logistic regression"),
        (interacting, "boosted trees"),
    ] {
        let model = Propensity::new("lead_id", "converted").fit(&leads).unwrap();
        assert_eq!(model.learner(), learner);
        assert_same(model.score(&leads), reloaded!(model).score(&leads));

        let scaler = Scaler::fit(&leads, &["converted"]).unwrap();
        assert_same(scaler.apply(&leads), reloaded!(scaler).apply(&leads));
    }
}

#[test]
fn a_propensity_fit_without_a_model_says_why() {
    let error = Propensity::new("lead_id", "converted")
        .fit(leads(|_, _| 0.5).head(Some(10)))
        .unwrap_err();
    assert_has(&error.to_string(), &["too little to learn from"]);
}

#[test]
fn a_regression_survives_json() {
    let line = ridge(weeks(), "sales", &["tv"], 0.1).unwrap();
    assert_eq!(
        line.predict(weeks()).unwrap(),
        reloaded!(line).predict(weeks()).unwrap()
    );
}

#[test]
fn a_media_mix_fit_survives_json() {
    let panel = Calendar::new()
        .arrange(Columns::new("sales", ["tv"]).collect(weeks()).unwrap())
        .unwrap();
    let fit = MediaMix::new().fit(&panel).unwrap();
    let copy = reloaded!(fit);
    assert_eq!(fit.has_converged(), copy.has_converged());
    assert_same(fit.diagnostics(), copy.diagnostics());
    assert_same(fit.baseline(), copy.baseline());
    assert_same(fit.future_baseline(), copy.future_baseline());

    let (before, after) = (fit.posterior(), copy.posterior());
    assert_same(before.roi(), after.roi());
    assert_same(before.contributions(), after.contributions());
    assert_same(
        Budget::new().plan(before).unwrap().table(),
        Budget::new().plan(after).unwrap().table(),
    );
}
