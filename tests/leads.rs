//! Propensity, points, and the template `lead-scoring`.

use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::propensity::Propensity;
use rand::Rng;

use crate::server::serve;
use crate::support::{Sandbox, assert_has, random};

#[test]
fn trees_win_where_features_interact_and_new_or_missing_values_get_a_score() {
    let mut random = random(1);
    let rows: Vec<(bool, f64)> = (0..2_000)
        .map(|_| (random.r#gen(), random.r#gen()))
        .collect();
    let leads = df!(
        "lead_id" => Vec::from_iter(0..2_000),
        "serial" => Vec::from_iter(5_000..7_000),
        "plan" => Vec::from_iter(rows.iter().map(|row| if row.0 { "Team" } else { "solo" })),
        "usage" => Vec::from_iter(rows.iter().map(|row| row.1)),
        "converted" => Vec::from_iter(rows.iter().map(|row| random.gen_bool(if row.0 == (row.1 > 0.4) { 0.7 } else { 0.1 }))),
    )
    .unwrap();
    let trained = Propensity::new("lead_id", "converted")
        .train(&leads)
        .unwrap();
    let model = trained.model.unwrap();
    assert_eq!(
        (model.learner(), Vec::from_iter(model.features())),
        ("boosted trees", vec!["plan", "usage"])
    );
    let new = df!("plan" => [Some("TEAM "), Some("team"), Some("unheard of"), None], "usage" => [Some(0.8), Some(0.2), Some(0.5), None]).unwrap();
    let chances: Vec<f64> = frame::floats(&model.score(&new).unwrap(), "probability")
        .unwrap()
        .into_iter()
        .flatten()
        .collect();
    assert!(
        chances.len() == 4 && (chances[0] - 0.7).abs() < 0.1 && (chances[1] - 0.1).abs() < 0.07,
        "{chances:?}"
    );
}

fn leads(row: impl Fn(f64, bool) -> String) -> Sandbox {
    let (shop, mut random) = (Sandbox::new(), random(2));
    let rows: String = (0..800)
        .map(|id| format!("{id},{}\n", row(random.r#gen(), random.gen_bool(0.25))))
        .collect();
    shop.write(
        "leads.csv",
        format!("lead_id,size,Contract Value,converted\n{rows}"),
    );
    shop
}

#[test]
fn a_model_of_noise_is_no_use_and_a_column_filled_by_the_sale_is_flagged() {
    let new = "new lead-scoring . --data leads=leads.csv --run";
    let noise = leads(|size, converted| format!("{size:.2},1,{converted}"));
    noise.ok(new);
    assert_has(&noise.read("reports/index.html"), &["is no use"]);
    assert!(
        (noise.number("select value from model_metrics where name = 'auc'") - 0.5).abs() < 0.06
    );
    assert_eq!(
        noise.value("select count(*), count(probability) from lead_scores"),
        "800,0"
    );
    assert!(!noise.page().contains("Call the hot leads"));

    let leaky = leads(|size, converted| {
        format!(
            "{size:.2},{},{converted}",
            if converted && size > 0.6 { "900" } else { "" }
        )
    });
    assert_has(&leaky.ok(new), &["is a likely leak"]);
    assert!(
        leaky.page().contains("Before you act on the scores")
            && !leaky.page().contains("Call the hot leads")
    );
    leaky.fails(
        "new lead-scoring b --data leads=leads.csv --set exclude=contract_valu --run",
        2,
        &["to exclude", "did you mean"],
    );
    assert!(
        !leaky
            .ok("new lead-scoring c --data leads=leads.csv --set 'exclude=Contract Value' --run")
            .contains("leak")
    );
}

#[test]
fn without_outcomes_merged_leads_get_points_that_fade_and_the_crm_gets_only_changes() {
    let (shop, (url, server)) = (Sandbox::new(), serve(&["200", "200"]));
    shop.write("leads.csv", "id,email,title,created\n1,ann@x.org,Intern,2025-01-01\n2, ANN@x.org,Director,2025-01-02\n3,bob@x.org,,2025-01-01\n4,cy@x.org,,2025-01-01\n");
    shop.write("in/a.csv", "lead_id,date,activity\n2,2025-01-30,Demo request\n3,2025-03-01 09:00,Pricing page\n3,2025-03-01 10:00,Pricing page\nBob@x.org,2025-01-30,Pricing page\n");
    shop.ok(&format!(
        "new lead-scoring . --data leads=leads.csv --data activities=in --set crm_url={url} --run"
    ));
    // 15 for the later title and 30 halved once; 15 once for the day, and 15 halved.
    let scores = "select lead_id, points, tier, reasons from lead_scores";
    assert_eq!(
        shop.query(scores),
        [
            "1,30.0,warm,senior (+15); Demo request (+15)",
            "3,22.5,warm,Pricing page (+22)",
            "4,0.0,cold,"
        ]
    );

    shop.write(
        "in/b.csv",
        "lead_id,date,activity\n4,2025-03-01,demo\n4,2025-03-01,trial\n",
    );
    shop.ok("run");
    shop.ok("run");
    assert_eq!(
        shop.read("exports/lead-scoring/changed_scores.csv"),
        "lead_id,email,score,tier\n4,cy@x.org,60,hot\n"
    );
    let sent: Vec<usize> = server
        .join()
        .unwrap()
        .iter()
        .map(|request| request.body["rows"].as_array().unwrap().len())
        .collect();
    assert_eq!(sent, [3, 1]);
}

#[test]
fn the_template_finds_the_planted_chances_and_a_frozen_model_stays() {
    let shop = Sandbox::template("lead-scoring");
    shop.add_truth("leads");
    assert!(!shop.ok("run").contains("leak"));
    let error = "select count(*), avg(abs(s.probability - t.probability)) < 0.05 from lead_scores as s left join truth as t on t.lead_id = s.lead_id";
    assert_eq!(shop.value(error), "2000,true");
    assert_eq!(
        shop.value("select tier from tier_results order by conversion_rate desc"),
        "hot|warm|cold"
    );
    let hot =
        shop.value("select count(*) from lead_scores where tier = 'hot' and converted is not true");
    assert_has(
        &shop.page(),
        &[
            &format!("Hot leads {hot} "),
            &format!("Call the hot leads first ({hot})"),
        ],
    );
    assert_eq!(
        shop.value("select count(converted) from lead_examples where created_at > '2025-12-02'"),
        "0"
    );
    let first_tested = "select min(created_at) from lead_examples where lead_id in (select lead_id from lead_probabilities where is_tested)";
    assert!(shop.value(first_tested).as_str() > "2025-08-15");

    shop.edit("jobs/lead-scoring.toml", "freeze = false", "freeze = true");
    shop.ok("run");
    let scores = "select lead_id, probability from lead_scores where lead_id < 'N'";
    let before = shop.query(scores);
    shop.append(
        "data/leads.csv",
        "N1,2025-02-01,new@other.example,Director,Radio,true",
    );
    shop.ok("run");
    assert_eq!(shop.query(scores), before);
    assert_eq!(
        shop.value("select count(probability) from lead_scores where lead_id = 'N1'"),
        "1"
    );
}

#[test]
fn a_placeholder_address_merges_no_leads() {
    let shop = Sandbox::new();
    shop.write(
        "l.csv",
        "lead_id,email\n1,noemail@x.org\n2,noemail@x.org\n3,a@x.org\n4,A@x.org\n",
    );
    shop.ok("new lead-scoring . --data leads=l.csv");
    shop.ok("run --select merged_leads");
    assert_eq!(
        shop.value("select lead_id from merged_leads order by 1"),
        "1|2|3"
    );
}
