//! Public data, against the figures published beside them in `../shared/data/README.md`.

use std::collections::BTreeSet;
use std::io::Read;

use marketkit::core::frame;
use marketkit::polars::prelude::{DataType, ParquetReader, SerReader};
use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{Sandbox, assert_has, random, repository};

fn shared(name: &str) -> String {
    repository()
        .join("../shared/data")
        .join(name)
        .display()
        .to_string()
}

#[test]
#[ignore = "needs ../shared/data"]
fn online_retails_cohorts_need_no_flags() {
    let (shop, path) = (Sandbox::new(), shared("orders/online_retail.csv.gz"));
    shop.ok(&format!("new cohorts . --data 'orders={path}' --run"));
    assert_eq!(
        shop.value("select count(*), sum(buyers) from cohorts where age = 0"),
        "13,4338"
    );
    assert_eq!(
        shop.value("select refunds, amount from cohort_reconciliation where part like 'before%'"),
        "77,-3810.86"
    );
    assert_eq!(
        shop.query("select cohort, age, buyers, round(revenue, 2), is_complete from cohorts where cohort < '2011-02-01' and age in (0, 1, 11)"),
        [
            "2010-12-01,0,885,558532.69,true",
            "2010-12-01,1,324,267324.58,true",
            "2010-12-01,11,445,499362.92,true",
            "2011-01-01,0,417,209226.64,true",
            "2011-01-01,1,92,54100.54,true",
            "2011-01-01,11,49,26118.19,false"
        ]
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn online_retail_as_it_is_and_as_a_german_spreadsheet_saves_it() {
    let (shop, path) = (Sandbox::new(), shared("orders/online_retail.csv.gz"));
    shop.ok(&format!("new rfm . --data 'orders={path}' --run"));
    assert_eq!(
        shop.value("select sum(rows), sum(amount) from reconciliation"),
        "541909,9747747.934"
    );
    assert_eq!(
        shop.value("select rows, amount from reconciliation where reason = 'no customer id'"),
        "135080,1447682.12"
    );
    let sums = "select as_of_date(), count(*), sum(frequency > 0), sum(frequency = 1), sum(frequency), sum(monetary), sum(recency_days) from customer_rfm";
    assert_eq!(
        shop.value(sums),
        "2011-12-09,4372,4338,1493,18532,8300065.814,399354"
    );
    let named = "select customer_id, recency_days, frequency, monetary from customer_rfm where customer_id in (12346, 12347, 14911, 17850)";
    assert_eq!(
        shop.query(named),
        [
            "12346,325,1,0.00",
            "12347,2,7,4310.00",
            "14911,1,201,132572.62",
            "17850,372,34,5288.63"
        ]
    );
    assert_has(
        &shop.page(),
        &[
            "1,024,637 ▲ 6.1%",
            "Orders 2,463 ▲ 23.1%",
            "Buyers 1,527 ▲ 7.5%",
        ],
    );

    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    let mut saved = csv::WriterBuilder::new()
        .delimiter(b';')
        .flexible(true)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    saved.write_record(["Umsätze 2011"]).unwrap();
    for record in csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes())
        .records()
    {
        let mut cells: Vec<String> = record.unwrap().iter().map(str::to_owned).collect();
        if let Ok(time) = chrono::NaiveDateTime::parse_from_str(&cells[4], "%F %T") {
            (cells[4], cells[5]) = (
                time.format("%d.%m.%Y %H:%M").to_string(),
                cells[5].replace('.', ","),
            );
        }
        saved.write_record(cells).unwrap();
    }
    let german = Sandbox::new();
    german.write(
        "a.csv",
        encoding_rs::WINDOWS_1252
            .encode(&String::from_utf8(saved.into_inner().unwrap()).unwrap())
            .0,
    );
    german.ok("new rfm . --data orders=a.csv --run");
    assert!(german.query("select * from customer_rfm") == shop.query("select * from customer_rfm"));
}

#[test]
#[ignore = "needs ../shared/data"]
fn cdnow_runs_with_the_flag_that_its_error_prints() {
    let (shop, call) = (
        Sandbox::new(),
        format!(
            "new rfm . --data 'orders={}' --run",
            shared("orders/cdnow_sample.csv")
        ),
    );
    let message = shop.fails(&call, 2, &["equally well"]);
    shop.ok(&format!(
        "{call} {}",
        message.rsplit(" or ").next().unwrap().trim()
    ));
    assert_eq!(
        shop.value("select count(*), sum(monetary), sum(frequency) from customer_rfm"),
        format!("2357,244091.94,{}", 6_919 - 8)
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_demo_paths_of_channel_attribution_give_the_exact_figures() {
    let four = |shop: &Sandbox, measure: &str, table: &str| {
        shop.value(&format!(
            "select {measure} from {table} and channel in ('alpha', 'beta', 'eta', 'iota') order by channel"
        ))
    };
    let credit = |shop: &Sandbox, model: &str| {
        four(
            shop,
            "round(conversions, 2)",
            &format!("channel_credit where model = '{model}'"),
        )
    };
    let markov = [
        (
            "0.558399|0.264039|0.349026|0.405835",
            "5344.95|2527.35|3340.85|3884.61",
        ),
        (
            "0.547803|0.23791|0.330767|0.371594",
            "5617.45|2439.65|3391.86|3810.51",
        ),
    ];
    for (order, (effects, conversions)) in (1..).zip(markov) {
        let shop = Sandbox::new();
        shop.ok(&format!(
            "new attribution . --data 'paths={}' --set markov_order={order} --run",
            shared("attribution/paths.csv")
        ));
        assert_eq!(
            four(
                &shop,
                "round(removal_effect, 6)",
                "removal_effects where true"
            ),
            effects
        );
        assert_eq!(credit(&shop, "markov"), conversions);
        assert_eq!(
            credit(&shop, "first_touch"),
            "6308.00|2831.00|3164.00|4606.00"
        );
        assert_eq!(
            credit(&shop, "last_touch"),
            "8447.00|989.00|4167.00|3355.00"
        );
        assert_eq!(credit(&shop, "linear"), "7574.72|2083.50|3539.95|3857.10");
        assert_eq!(
            shop.query(
                "select sum(conversions), round(sum(value), 2) from channel_credit group by model"
            ),
            ["19785.00,74802.97"; 9]
        );
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_model_accounts_for_all_conversions_of_the_event_log() {
    let shop = Sandbox::new();
    shop.ok(&format!(
        "new attribution . --data 'events={}' --run",
        shared("attribution/events.csv.gz")
    ));
    for table in ["channel_credit", "touch_credit"] {
        assert_eq!(
            shop.query(&format!(
                "select sum(conversions), sum(value) from {table} group by model"
            )),
            ["1838.00,11423.50"; 10]
        );
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_clickstreams_funnel_and_flow_are_those_of_sqlite() {
    let (shop, path) = (Sandbox::new(), shared("attribution/clickstream.csv.gz"));
    shop.ok(&format!(
        "new customer-journey . --data 'events={path}' --run"
    ));
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite
        .execute_batch(
            "create table e (person, event, at); create index own on e (person, event, at)",
        )
        .unwrap();
    for record in csv::Reader::from_reader(flate2::read::GzDecoder::new(
        std::fs::File::open(path).unwrap(),
    ))
    .records()
    {
        let record = record.unwrap();
        sqlite
            .execute(
                "insert into e values (?, ?, unixepoch(?))",
                [&record[0], &record[2], &record[3]],
            )
            .unwrap();
    }
    let ask = |sql: &str| {
        sqlite
            .prepare(sql)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<String>>()
    };

    let stages = [
        "product_view",
        "add_to_cart",
        "shipping_details",
        "purchase",
    ];
    let people = |last: usize| {
        let join = |stage: usize| {
            format!(
                " join e e{stage} on e{stage}.person = e0.person and e{stage}.event = '{}' and e{stage}.at between e{}.at and e0.at + 30 * 86400",
                stages[stage],
                stage - 1
            )
        };
        ask(&format!(
            "select '{},' || count(distinct e0.person) from e e0{} where e0.event = '{}'",
            stages[last],
            (1..=last).map(join).collect::<String>(),
            stages[0]
        ))
    };
    assert_eq!(
        shop.query("select stage, people from funnel"),
        (0..stages.len()).flat_map(people).collect::<Vec<_>>()
    );

    let flow = "with gaps as (select *, rowid as id, coalesce(at - lag(at) over (partition by person order by at, event, rowid) > 1800, 1) as starts from e),
        cut as (select *, sum(starts) over (partition by person order by at, event, id) as session from gaps),
        steps as (select event, row_number() over own as step, lead(event, 1, '(exit)') over own as next from cut window own as (partition by person, session order by at, event, id))
        select step || ',' || event || ',' || next || ',' || count(*) from steps where step <= 5 group by step, event, next order by step, event, next";
    assert_eq!(
        shop.query("select * from session_flow order by 1, 2, 3"),
        ask(flow)
    );
    let exits = ask(&flow
        .replace(
            "step || ',' || event || ',' || next || ',' || count(*)",
            "format('%,d', count(*))",
        )
        .replace(
            "step <= 5 group by step, event, next",
            "step = 1 and event = 'home' and next = '(exit)'",
        ));
    assert_has(&shop.page(), &[&format!("1. home 2. (exit) {} ", exits[0])]);
}

fn media_mix(file: &str, flags: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.ok(&format!(
        "new media-mix . --data 'media={}' {flags} --run",
        shared(&format!("media-mix/{file}.csv"))
    ));
    shop
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_example_of_pymc_marketing_gives_back_its_planted_values() {
    let shop = media_mix(
        "pymc_example",
        "--set kpi=y --set channels=x1,x2 --set controls=event_1,event_2",
    );
    let total = "case channel when 'x1' then 274848 else 65906 end";
    assert_eq!(
        shop.value(&format!(
            "select count(*) from channel_roi where {total} between lower * spend and upper * spend"
        )),
        "2"
    );
    let decay = "case channel when 'x1' then 0.4 else 0.2 end";
    assert_eq!(
        shop.value(&format!(
            "select count(*) from carry_over_effects where {decay} between decay_lower and decay_upper"
        )),
        "2"
    );
}

#[test]
#[ignore = "needs ../shared/data, and takes minutes"]
fn no_chain_gets_stuck_in_a_model_of_50_geos_and_30_channels() {
    let (shop, path) = (Sandbox::new(), shared("media-mix/recovery_large.csv.gz"));
    // Without short first paths, two chains of this seed never come back from their first fall.
    shop.ok(&format!(
        "new media-mix . --data 'media={path}' --set kpi=y --set channels=x* --set controls=c* --set seed=1"
    ));
    shop.ok("run --select media_draws");
    assert_eq!(shop.value("select count(*) from check_converged"), "0");
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_demos_of_robyn_and_meridian_run_to_a_report() {
    let robyn = "--set kpi=revenue --set channels=*_S --set exposures=facebook_S:facebook_I,search_S:search_clicks_P --set organic=newsletter --set controls=competitor_sales_B,events";
    let meridian = "--set kpi=conversions --set value=revenue_per_conversion --set channels=*_spend --set exposures=*_spend:*_impression --set organic=Organic* --set controls=*_control,Promo";
    for shop in [
        media_mix("robyn_weekly", robyn),
        media_mix("meridian_national", meridian),
    ] {
        assert_has(
            &shop.page(),
            &[
                "Whether to trust it",
                "Last 13 weeks, against the 13 weeks before",
            ],
        );
        assert_eq!(
            shop.value("select count(*) from channel_roi where lower <= mean and mean <= upper"),
            "5"
        );
        // No truth is published, so either verdict may be right; the plan must follow it.
        let planned = if shop.value("select bool_or(stops_advice) from verdict") == "true" {
            "0,"
        } else {
            "5,true"
        };
        assert_eq!(
            shop.value("select count(*), sum(planned_spend) = sum(current_spend) from budget_plan"),
            planned
        );
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn ad_platforms_exports_give_their_figures_alone_and_in_one_folder() {
    let totals = |files: &[&str]| {
        let shop = Sandbox::new();
        files.iter().for_each(|name| {
            shop.write(
                &format!("in/{name}.csv"),
                std::fs::read(shared(&format!("exports/{name}.csv"))).unwrap(),
            )
        });
        shop.ok("new ad-spend . --data ads=in --run");
        shop.value("select count(*), max(currency), sum(spend), sum(impressions), sum(clicks), min(period_start), max(period_end) from ad_performance")
    };
    let google = "12,USD,199421.15,14117313.00,167739.00,2026-03-01,2026-03-31";
    assert_eq!(
        [
            totals(&["google_ads_campaigns"]),
            totals(&["google_ads_campaigns_excel"])
        ],
        [google; 2]
    );
    assert_eq!(
        totals(&["meta_ads_daily"]),
        "992,USD,103255.29,5332650.00,52116.00,2025-08-12,2025-08-18"
    );
    assert_eq!(totals(&["google_ads_empty"]), "0,,,,,,");
    assert_has(
        &totals(&[
            "google_ads_campaigns",
            "google_ads_campaigns_excel",
            "google_ads_empty",
            "meta_ads_daily",
            "shopify_orders",
        ]),
        &["1004,USD,302676.44,"],
    );
    let refused = format!(
        "new ad-spend . --data 'ads={}'",
        shared("exports/microsoft_ads_layout.csv")
    );
    Sandbox::new().fails(
        &refused,
        2,
        &["a Microsoft Advertising report, but it has no spend column"],
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn shopify_and_ga4_give_their_figures() {
    let shop = Sandbox::new();
    shop.ok(&format!(
        "new rfm . --data 'orders={}' --run",
        shared("exports/shopify_orders.csv")
    ));
    assert_eq!(
        shop.value("select count(*), sum(amount), max(currency) from orders"),
        "19,14089.04,EUR"
    );
    assert_eq!(
        shop.value("select frequency, monetary from customer_rfm order by customer_id"),
        "4,1184.90|2,1763.14|3,389.55"
    );

    let (site, events) = (Sandbox::new(), shared("exports/ga4_events.parquet"));
    site.ok(&format!("new rfm . --data 'orders={events}'"));
    site.ok(&format!("add attribution --data 'events={events}'"));
    site.ok("add customer-journey --run");
    assert_eq!(
        site.value(
            "select count(*), count(order_id), count(distinct customer_id), sum(amount) from orders"
        ),
        "618,525,599,41233.00"
    );
    assert_eq!(
        site.value("select rows_read, amount_read from reconciliation group by 1, 2"),
        "24219,41529.00"
    );
    assert_eq!(
        site.value(
            "select distinct sum(conversions), sum(value) from channel_credit group by model"
        ),
        "618.00,41233.00"
    );
    // The sessions are counted by DuckDB.
    assert_eq!(
        site.value("select count(*) from touches union all select count(*) from sessions"),
        "20705|20705"
    );

    let sample = Sandbox::new();
    sample.ok(&format!(
        "new customer-journey . --data 'events={}' --run",
        shared("exports/ga4_events.jsonl.gz")
    ));
    let columns = "occurred_at, event, anonymous_id, session_id, source, medium, campaign, value";
    let all = site.query(&format!("select {columns} from events"));
    assert!(
        sample
            .query(&format!("select {columns} from events"))
            .iter()
            .all(|row| all.contains(row))
    );
    assert_eq!(
        sample.value("select max(rows_read) from reconciliation"),
        "400"
    );
}

/// Two logistic models in scikit-learn reach 0.160 and 0.021, and two boosted ones 0.150 and 0.018.
#[test]
#[ignore = "needs ../shared/data"]
fn on_hillstrom_the_womens_mail_is_worth_targeting_and_the_mens_is_not() {
    let shop = Sandbox::new();
    let said = shop.ok(&format!(
        "new uplift . --data 'people={}' --set outcome=visit --set 'treated=Womens E-Mail' --run",
        shared("leads/hillstrom.csv.gz")
    ));
    assert_has(&said, &["after the treatment: `conversion`", "`spend`"]);
    let qini = || shop.number("select value from model_metrics where name = 'qini'");
    assert!((0.155..0.2).contains(&qini()), "{}", qini());
    // 15.140% against 10.617%.
    assert!((shop.number("select avg(uplift) from uplift_scores") - 0.04523).abs() < 0.002);

    shop.ok("set 'treated=Mens E-Mail'");
    shop.ok("run");
    assert!(qini() < 0.05);
    assert_has(&shop.page(), &["Targeting gains little", "Treat everyone"]);
    assert_eq!(
        shop.value("select count(*), count(distinct uplift) from uplift_scores"),
        "42613,1"
    );
}

/// The intervals are those of statsmodels 0.14 (Wilson, Newcombe, log) and scipy (Welch).
#[test]
#[ignore = "needs ../shared/data"]
fn hillstrom_gives_its_rates_and_lifts() {
    let shop = Sandbox::new();
    shop.ok(&format!(
        "new campaign-reporting . --data 'recipients={}' --run",
        shared("leads/hillstrom.csv.gz")
    ));
    let rates = "select variant, people, total, round(100 * rate, 3) from group_rates where outcome = 'visited'";
    assert_eq!(
        shop.value(rates),
        "Mens E-Mail,21307,3894.00,18.276|Womens E-Mail,21387,3238.00,15.14|No E-Mail,21306,2262.00,10.617"
    );
    let rounded = |names: &str, from: &str| {
        shop.value(&format!(
            "select {} from {from}",
            names
                .split(' ')
                .map(|name| format!("round({name}, 6)"))
                .collect::<Vec<_>>()
                .join(", ")
        ))
    };
    assert_eq!(
        rounded(
            "rate_lower rate_upper",
            "group_rates where outcome = 'visited' and not is_holdout"
        ),
        "0.177625,0.188003|0.146659,0.156267"
    );
    assert_eq!(
        rounded(
            "difference_lower difference_upper lift_lower lift_upper",
            "lift where outcome = 'visited'"
        ),
        "0.069953,0.083227,0.640385,0.806426|0.038894,0.051574,0.356171,0.49954"
    );
    assert_eq!(
        rounded(
            "difference_lower difference_upper",
            "lift where outcome = 'revenue'"
        ),
        "0.48514,1.054515|0.168957,0.679868"
    );
    assert_eq!(
        shop.value("select conversions, revenue from campaign_results order by campaign"),
        "267.00,30311.69|189.00,23038.11"
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn cdnow_gives_the_published_parameters_and_predicts_its_holdout() {
    let (shop, path) = (Sandbox::new(), shared("orders/cdnow_sample.csv"));
    shop.ok(&format!(
        "new churn-features . --data 'orders={path}' --map orders.customer_id=id --set value_horizon=273d"
    ));
    shop.ok("run --as-of 1997-09-30");
    for (name, published) in [
        ("r", 0.243),
        ("alpha", 4.414),
        ("a", 0.793),
        ("b", 2.426),
        ("p", 6.25),
        ("q", 3.74),
        ("v", 15.44),
    ] {
        let own = shop.number(&format!(
            "select value from lifetime_value_parameters where name = '{name}'"
        ));
        assert!((own / published - 1.0).abs() < 0.01, "{name} is {own}");
    }
    let predicted = shop.number("select sum(expected_purchases) from customer_value");
    assert!((predicted / 1_882.0 - 1.0).abs() < 0.15, "{predicted}");
    shop.ok("run --select lifetime_value_holdout");
    assert_eq!(
        shop.value("select sum(actual) from lifetime_value_holdout"),
        "1882"
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn the_bank_scores_as_well_as_scikit_learn_and_its_leak_is_flagged() {
    let (shop, path) = (Sandbox::new(), shared("leads/bank.csv"));
    shop.ok(&format!("new lead-scoring . --data 'leads={path}' --map leads.converted=y --set exclude=duration --run"));
    let metric = |name: &str| {
        shop.number(&format!(
            "select value from model_metrics where name = '{name}'"
        ))
    };
    assert!(
        metric("auc") >= 0.738 && metric("likely_leaks") == 0.0,
        "{}",
        metric("auc")
    );
    assert_eq!(
        shop.value("select count(*), sum(converted) from lead_scores"),
        "4521,521"
    );
    shop.edit(
        "jobs/lead-scoring.toml",
        "exclude = [\"duration\"]",
        "exclude = []",
    );
    assert_has(&shop.ok("run"), &["`duration` is a likely leak"]);
    assert_eq!(metric("likely_leaks"), 1.0);
}

#[test]
#[ignore = "needs ../shared/data"]
fn online_retail_recommendations_beat_popularity_and_churn_beats_recency() {
    let (shop, path) = (Sandbox::new(), shared("orders/online_retail.csv.gz"));
    shop.ok(&format!(
        "new recommendations . --data 'interactions={path}' --set test_from=2011-10-01"
    ));
    shop.ok(&format!("add churn-features --data 'orders={path}' --run"));
    shop.ok("run");
    let metric = |table: &str, name: &str| {
        shop.number(&format!("select value from {table} where name = '{name}'"))
    };
    assert_eq!(
        metric("recommendation_metrics", "tested_customers"),
        1_753.0
    );
    // pandas gives this with ties in order of the items' codes. The published figure is 0.288.
    assert!((metric("recommendation_metrics", "popularity_hit_rate") - 0.286_937).abs() < 1e-6);
    assert!((metric("recommendation_metrics", "hit_rate") - 0.508).abs() < 0.001);
    assert!(metric("model_metrics", "auc") > metric("model_metrics", "baseline_auc"));
}

/// Each method's `columns`, in the order of the methods' names.
fn geo_effects(file: &str, flags: &str, columns: &str) -> (Sandbox, Vec<String>) {
    let (shop, path) = (Sandbox::new(), shared(&format!("experiments/{file}")));
    shop.ok(&format!(
        "new geo-test . --data 'sales={path}' {flags} --run"
    ));
    let effects = shop.query(&format!("select {columns} from geo_effect order by method"));
    (shop, effects)
}

#[test]
#[ignore = "needs ../shared/data"]
fn geo_tests_give_their_published_effects() {
    let (geolift, effects) = geo_effects(
        "geolift.csv",
        "--set treated=chicago,portland --set start=2021-04-01 --set end=2021-04-15",
        "round(effect, 3)",
    );
    assert_eq!(effects[..3], ["255.076", "155.556", "236.185"]);
    assert_eq!(
        geolift.value(
            "select method, round(total), round(lift, 3), lower > 0 from geo_effect where is_chosen"
        ),
        "synthetic_control,4667.0,0.054,true"
    );
    assert_eq!(
        geolift.query("select geo, round(weight, 4) from geo_weights where method = 'synthetic_control' order by weight desc limit 3"),
        ["cincinnati,0.2272", "miami,0.2028", "baton rouge,0.1335"]
    );

    let (_, effects) = geo_effects(
        "sales_and_cost.csv",
        "--set treated=treatment --set start=2015-02-16 --set end=2015-03-15",
        "round(total, 2), round(formula_standard_error, 2), round(roas, 6)",
    );
    assert_eq!(effects[3], "147337.12,4625.51,2.946742");

    let (_, effects) = geo_effects(
        "california_prop99.csv",
        "--map sales.kpi=PacksPerCapita --set treated=California --set start=1989",
        "round(effect, 3)",
    );
    assert_eq!([&effects[0], &effects[2]], ["-27.349", "-15.605"]);
}

/// Geos are drawn at random and read as treated, at the end of some part of the history.
/// `GEO_TESTS` sets how many tests each file gets, and `--nocapture` prints the figures.
#[test]
#[ignore = "needs ../shared/data"]
fn placebo_tests_before_real_geo_tests_raise_a_false_alarm_in_a_tenth() {
    let count: usize = std::env::var("GEO_TESTS").map_or(167, |text| text.parse().unwrap());
    let (mut random, mut alarms) = (random(1), 0);
    for (file, columns, first_tested, length, sizes) in [
        (
            "geolift.csv",
            "date::date as date, location as geo, Y as kpi",
            90,
            15,
            [1, 2, 4],
        ),
        (
            "sales_and_cost.csv",
            "date::date as date, geo, sales as kpi",
            42,
            10,
            [2, 10, 50],
        ),
        (
            "california_prop99.csv",
            "make_date(Year, 1, 1) as date, State as geo, PacksPerCapita as kpi",
            19,
            4,
            [1, 2, 3],
        ),
    ] {
        let (shop, path) = (Sandbox::new(), shared(&format!("experiments/{file}")));
        shop.ok(&format!(
            "query \"select {columns} from '{path}'\" --output sales.parquet"
        ));
        let sales = ParquetReader::new(std::fs::File::open(shop.path("sales.parquet")).unwrap())
            .finish()
            .unwrap();
        let distinct = |column: &str| {
            let values = sales
                .column(column)
                .unwrap()
                .cast(&DataType::String)
                .unwrap();
            Vec::from_iter(BTreeSet::from_iter(
                values.str().unwrap().iter().flatten().map(str::to_owned),
            ))
        };
        let (dates, geos) = (distinct("date"), distinct("geo"));
        // The squared errors of each method's lift, and then of the chosen one's.
        let (mut own_alarms, mut found, mut squares) = (0, 0, [0.0; 5]);
        for round in 0..count {
            let start = random.gen_range(first_tested * 5 / 8..=first_tested - length);
            let treated = Vec::from_iter(
                geos.choose_multiple(&mut random, sizes[round % 3])
                    .map(|geo| format!("a={geo}")),
            );
            let settings = marketkit::json!({ "treated": treated, "start": dates[start], "end": dates[start + length - 1] });
            let effect = crate::geo_test::read_out(&sales, settings).effect;
            let chosen = effect
                .column("is_chosen")
                .unwrap()
                .bool()
                .unwrap()
                .iter()
                .position(|own| own == Some(true))
                .unwrap();
            let value = |column: &str, row: usize| {
                frame::floats(&effect, column).unwrap()[row].unwrap_or(0.0)
            };
            let planted =
                value("detectable_lift", chosen) * value("total", chosen) / value("lift", chosen);
            own_alarms += usize::from(value("lower", chosen) > 0.0 || value("upper", chosen) < 0.0);
            found += usize::from(value("lower", chosen) + planted > 0.0);
            for (sum, row) in squares.iter_mut().zip([0, 1, 2, 3, chosen]) {
                *sum += value("lift", row).powi(2) / count as f64;
            }
        }
        println!(
            "{file}: {own_alarms} false alarms and {found} lifts found in {count}; errors {:.4?}",
            squares.map(f64::sqrt)
        );
        assert!(
            (0.7..=0.9).contains(&(found as f64 / count as f64)),
            "{file}"
        );
        assert!(
            squares[4].sqrt() <= 1.1 * squares.into_iter().fold(f64::INFINITY, f64::min).sqrt(),
            "{file}"
        );
        alarms += own_alarms;
    }
    assert!(
        (0.07..=0.13).contains(&(alarms as f64 / (3 * count) as f64)),
        "{alarms}"
    );
}
