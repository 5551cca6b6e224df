//! The template `uplift`, against planted effects.

use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::propensity::{Compared, Qini, Targeting, TestGroups, Uplift};
use rand::Rng;

use crate::support::{Sandbox, assert_has, lines, random};

#[test]
fn it_finds_whom_the_coupon_moves_and_what_that_earns() {
    let shop = Sandbox::template("uplift");
    shop.add_truth("uplift");
    shop.ok("run");
    let joined = "from uplift_scores as s join truth as t on t.person_id = s.person_id";
    for is_prospect in [false, true] {
        let error = format!(
            "select avg(abs(s.uplift - t.uplift)) {joined} where s.is_prospect = {is_prospect}"
        );
        // One figure for everyone would be off by 0.11. The scores must remove two thirds of that.
        assert!(shop.number(&error) < 0.11 / 3.0, "{}", shop.number(&error));
    }
    let earned = shop.number(&format!(
        "select sum(40 * t.uplift - 2) {joined} where not s.is_prospect and 40 * s.uplift > 2"
    ));
    assert_eq!(
        shop.value(&format!(
            "select policy, {earned} between gain_lower and gain_upper, over_everyone_lower > 0 from uplift_policies where is_recommended"
        )),
        "targeted,true,true"
    );
    assert_eq!(
        shop.value("select feature from feature_checks where verdict <> 'used'"),
        "opened|revenue"
    );
    // The coefficient by its definition, from the stored scores. Ties may fall another way.
    let by_sql = shop.number(
        "with c as (select row_number() over w as k, sum(if(is_treated, outcome, 0)) over w
           - sum(if(is_treated, 0, outcome)) over w * sum(if(is_treated, 1, 0)) over w / greatest(sum(if(is_treated, 0, 1)) over w, 1) as height
           from held_out_scores window w as (order by score desc, person_id))
         select avg(height / (select height from c where k = 12000) - k / 12000) from c",
    );
    assert!(
        (shop.number("select value from model_metrics where name = 'qini'") - by_sql).abs() < 0.005
    );

    let listed = "from treatment_list as l join prospects as p on p.person_id = l.person_id join truth as t on t.person_id = l.person_id";
    let best = shop.number("select sum(40 * t.uplift - 2) from prospects as p join truth as t on t.person_id = p.person_id where t.uplift > 0 and p.marketing_consent = 'yes'");
    // It earns nine tenths of what knowing the truth would, and has nobody whom the coupon puts off.
    assert_eq!(
        shop.value(&format!("select sum(40 * t.uplift - 2) > 0.9 * {best}, min(t.uplift) >= 0, max(p.marketing_consent), min(p.marketing_consent) {listed}")),
        "true,true,yes,yes"
    );
}

/// The offer moves everyone alike. `more` adds to the header, and to each person's row.
fn offer_file(header: &str, more: impl Fn(usize) -> &'static str) -> String {
    let row = |id: usize| {
        let buys = if id % 2 == 1 && !id.is_multiple_of(3) {
            "yes"
        } else {
            "no"
        };
        format!("C{id},c{id}@example.com,{},{buys}{}\n", id % 2, more(id))
    };
    format!(
        "Customer ID,Email,Treatment,Subscribed{header}\n{}",
        String::from_iter((0..60).map(row))
    )
}

fn exported(shop: &Sandbox, file: &str) -> Vec<String> {
    let text = shop.read(&format!("exports/uplift/{file}.csv"));
    let ids = text
        .lines()
        .skip(1)
        .filter_map(|line| line.split(',').next());
    ids.map(str::to_owned).collect()
}

#[test]
fn the_list_needs_a_yes_and_no_export_has_anyone_who_opted_out() {
    let shop = Sandbox::new();
    let answer = |id: usize| [",no", ","].get(id).copied().unwrap_or(",yes");
    shop.write("people.csv", offer_file(",Accepts Marketing", answer));
    shop.write("left.csv", "email\nC2@example.com\n");
    shop.ok("new uplift . --data people=people.csv --data suppressions=left.csv --set outcome=subscribed --run");
    shop.ok("opt-out C3");
    shop.ok("forget person_id C4");
    for file in ["treat", "scores"] {
        let ids = exported(&shop, file);
        assert_eq!(ids.len(), 55, "{file}");
        assert!((0..5).all(|id| !ids.contains(&format!("C{id}"))), "{file}");
    }
}

#[test]
fn without_a_record_of_consent_there_are_scores_and_no_list() {
    let shop = Sandbox::new();
    let has_left = |id: usize| if id == 7 { ",1" } else { ",0" };
    shop.write("people.csv", offer_file(",unsubscribed", has_left));
    let said = shop.ok("new uplift . --data people=people.csv --set outcome=Subscribed --run");
    assert_has(
        &said,
        &["No column records consent", "50 people in each group"],
    );
    assert_eq!(
        [
            exported(&shop, "treat").len(),
            exported(&shop, "scores").len()
        ],
        [0, 59]
    );
    shop.ok("set consent=assumed");
    shop.ok("run");
    assert_eq!(exported(&shop, "treat").len(), 59);
    assert!(!shop.exported().contains("C7,"));
}

#[test]
fn a_column_of_refusals_cannot_be_named_as_consent() {
    for (header, no, other) in [
        ("Opted Out", ",TRUE", ",FALSE"),
        ("Do Not Mail", ",X", ","),
        ("Contact Preference", ",Do not contact", ",Email"),
    ] {
        let shop = Sandbox::new();
        let answer = |id: usize| if id < 10 { no } else { other };
        shop.write("people.csv", offer_file(&format!(",{header}"), answer));
        let new = "new uplift . --data people=people.csv --set outcome=Subscribed --run --set";
        if other != ",Email" {
            shop.fails(
                &format!("{new} 'consent={header}'"),
                2,
                &["records who said no"],
            );
        }
        shop.ok(&format!("{new} consent=assumed"));
        let ids = exported(&shop, "treat");
        assert!(ids.len() == 50 && !ids.contains(&"C9".into()), "{header}");
    }
}

#[test]
fn an_outcome_to_prevent_cannot_be_worth_more_than_nothing() {
    for outcome in ["Churned", "attrition", "Exited"] {
        let shop = Sandbox::new();
        shop.write(
            "people.csv",
            offer_file("", |_| "").replace("Subscribed", outcome),
        );
        let new = format!(
            "new uplift . --data people=people.csv --set consent=assumed --set outcome={outcome}"
        );
        shop.fails(&format!("{new} --set value=100"), 2, &["--set value=-100"]);
        // The offer only adds to the outcome.
        shop.ok(&format!("{new} --run"));
        assert!(exported(&shop, "treat").is_empty(), "{outcome}");
    }
}

#[test]
fn prospects_with_categories_that_the_test_never_had_are_refused() {
    let kind = |id: usize| ["lapsed", "new", "loyal"][id % 3];
    let people = df!(
        "variant" => Vec::from_iter((0..1_200).map(|id| ["coupon", "control"][id % 2])),
        "kind" => Vec::from_iter((0..1_200).map(kind)),
        "bought" => Vec::from_iter((0..1_200).map(|id| id % 6 == 0 || id % 5 == 0)),
    );
    let people = TestGroups::new("bought")
        .compare(people.unwrap())
        .unwrap()
        .people;
    let score = |kinds: [&str; 2]| {
        let prospects = df!("person_id" => ["a", "b"], "kind" => kinds).unwrap();
        Uplift::default().score_with(&people, prospects)
    };
    assert!(score(["LAPSED", "new"]).unwrap().is_ranked);
    assert_has(
        &score(["lapsed buyer", "new"]).unwrap_err().cause,
        &["50%", "`kind`", "`lapsed buyer`"],
    );
}

struct Person {
    is_treated: bool,
    age: i64,
    buys: bool,
}

/// From the age, `assigned` gives the chance of the treatment, and `effect` what that adds to a
/// chance of 30%.
fn people(assigned: fn(i64) -> f64, effect: fn(i64) -> f64) -> Vec<Person> {
    let mut random = random(3);
    let person = |_| {
        let age = random.gen_range(20..70);
        let is_treated = random.gen_bool(assigned(age));
        let buys = random.gen_bool(0.3 + effect(age) * f64::from(is_treated));
        Person {
            is_treated,
            age,
            buys,
        }
    };
    (0..4_000).map(person).collect()
}

fn table(people: &[Person], more: impl IntoIterator<Item = Column>) -> DataFrame {
    let mut columns = vec![
        frame::text_column(
            "variant",
            people
                .iter()
                .map(|own| if own.is_treated { "B" } else { "Holdout" }),
        ),
        frame::integer_column("age", people.iter().map(|own| own.age)),
        frame::flag_column("bought", people.iter().map(|own| own.buys)),
    ];
    columns.extend(more);
    DataFrame::new_infer_height(columns).unwrap()
}

fn compare(people: DataFrame) -> Compared {
    TestGroups::new("bought").compare(people).unwrap()
}

fn recommended(targeting: Targeting, held_out: &DataFrame) -> String {
    let policies = targeting
        .compare(held_out)
        .unwrap()
        .lazy()
        .filter(col("is_recommended"));
    lines(&frame::collect(policies.select([col("policy")])).unwrap()).concat()
}

#[test]
fn what_follows_from_the_treatment_is_left_out_and_what_came_before_stays() {
    let (people, mut random) = (people(|_| 0.8, |_| 0.15), random(4));
    let mut column = |name: &str, value: fn(&Person, f64) -> f64| {
        frame::float_column(
            name,
            Vec::from_iter(
                people
                    .iter()
                    .map(|own| value(own, random.gen_range(0.0..1.0))),
            ),
        )
    };
    let more = [
        column("a_basket", |own, luck| f64::from(own.buys && luck < 0.1)),
        column("b_seen", |own, luck| {
            f64::from(own.is_treated && luck < 0.4)
        }),
        column("c_visits", |own, luck| {
            1.0 + luck + 0.1 * f64::from(own.is_treated)
        }),
        column("d_minutes", |own, luck| 1.0 + luck + f64::from(own.buys)),
        column("e_arm", |own, _| 1.0 + f64::from(own.is_treated)),
        column("f_calls_after", |_, luck| luck),
        column("past_spend", |own, luck| luck + 0.01 * own.age as f64),
    ];
    let compared = compare(table(&people, more));
    let used = compared
        .checks
        .lazy()
        .filter(col("verdict").neq(lit("from after the treatment")));
    assert_eq!(
        lines(&frame::collect(used.select([col("feature"), col("verdict")])).unwrap()),
        ["age,used", "past_spend,used"]
    );
    assert_eq!(
        compared.people.column("d_minutes").unwrap().null_count(),
        4_000
    );
}

#[test]
fn groups_that_were_not_random_get_no_scores() {
    let compared = compare(table(
        &people(|age| if age > 50 { 0.6 } else { 0.45 }, |_| 0.0),
        [],
    ));
    assert_has(
        &compared.findings.warnings[0],
        &["do not look randomised", "`age`"],
    );
    assert_eq!(compared.people.height(), 0);

    let ids = frame::integer_column("person_id", (0..4_000).map(|row| row % 3_900));
    let compared = compare(table(&people(|_| 0.5, |_| 0.1), [ids]));
    assert_has(&compared.findings.warnings[0], &["both groups"]);
    assert_eq!(compared.people.height(), 0);
}

#[test]
fn one_effect_for_all_ranks_nobody_and_the_cost_decides() {
    let scored = Uplift::default()
        .score(compare(table(&people(|_| 0.5, |_| 0.15), [])).people)
        .unwrap();
    let scores = frame::floats(&scored.scores, "uplift").unwrap();
    assert!(scores.iter().all(|&own| own == scores[0]) && (scores[0].unwrap() - 0.15).abs() < 0.04);
    let at = |cost: f64| {
        recommended(
            Targeting::default().value(10.0).cost(cost),
            &scored.held_out,
        )
    };
    assert_eq!([at(0.5), at(2.5)], ["everyone", "nobody"]);
    let unknown = Targeting::default().cost(1.0).compare(&scored.held_out);
    assert_has(&unknown.unwrap_err().to_string(), &["value="]);
}

#[test]
fn effects_that_cancel_out_are_found_in_amounts_and_despite_missing_features() {
    let people = people(|_| 0.75, |age| if age < 45 { 0.2 } else { -0.2 });
    let rows = DataFrame::new_infer_height(vec![
        frame::flag_column("variant", people.iter().map(|own| own.is_treated)),
        frame::integer_column("person_id", 0..4_000),
        frame::integer_column(
            "income",
            people
                .iter()
                .map(|own| (own.age >= 45).then_some(own.age % 5 + 1)),
        ),
        // Those who bought nothing have an empty cell.
        frame::float_column(
            "bought",
            people
                .iter()
                .zip(0..)
                .map(|(own, row)| own.buys.then_some(f64::from(10 + row % 81))),
        ),
    ]);
    let prospects = df!("person_id" => ["new", "old"], "Income" => [None, Some(3)]).unwrap();
    let compared = TestGroups::new("bought")
        .compare_for(rows.unwrap(), prospects)
        .unwrap();
    let scored = Uplift::default()
        .score_with(compared.people, compared.prospects)
        .unwrap();
    // An order is 50 on average.
    let scores = frame::floats(&scored.scores.tail(Some(2)), "uplift").unwrap();
    assert!(
        (scores[0].unwrap() - 10.0).abs() < 3.0 && (scores[1].unwrap() + 10.0).abs() < 3.0,
        "{scores:?}"
    );
    assert_eq!(
        recommended(Targeting::default(), &scored.held_out),
        "targeted"
    );
    // A share of an effect that may be 0 has no interval.
    let metrics = lines(&Qini::default().measure(&scored.held_out).unwrap().1).concat();
    assert!(metrics.contains("qini_area_lower") && !metrics.contains("qini_lower"));
}

#[test]
fn groups_and_outcomes_that_are_not_clear_are_refused() {
    let rows = df!("variant" => ["A", "B", "C"], "y" => [0, 1, 0], "note" => ["1", "2.5", "soon"])
        .unwrap();
    for (groups, parts) in [
        (TestGroups::new("y"), ["`A`, `B` and `C`", "control="]),
        (TestGroups::new("y").groups("D", "a"), ["`D`", "`C`"]),
        (TestGroups::new("y").groups("A", "a"), ["same group", "`B`"]),
        (
            TestGroups::new("note").groups("A", "B"),
            ["`note`", "`soon`"],
        ),
        (TestGroups::new("notes"), ["`notes`", "`note`"]),
    ] {
        assert_has(&groups.compare(&rows).unwrap_err().to_string(), &parts);
    }
}
