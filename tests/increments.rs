//! After any history of files, the sources equal a simple model's, and every table equals a full
//! refresh's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use marketkit::STAGES;
use marketkit::core::polars::prelude::{ParquetReader, SerReader};
use marketkit::runner::{Engine, Progress, Project, RunOptions};
use rand::Rng;
use rand::seq::{IteratorRandom, SliceRandom};

use crate::shards::{assert_same, results};
use crate::support::{Sandbox, assert_has, lines, random, sorted, step};

/// A line of an order: its id, customer, day of 2025 and cents.
type Line = (u32, u32, u64, i64);

/// Each content in the order of loading. Of each order, the lines in the last content that has it
/// count.
#[derive(Default)]
struct Model {
    loaded: Vec<(String, Vec<Line>)>,
}

impl Model {
    fn rows(&self) -> Vec<String> {
        let newest: BTreeMap<u32, usize> = self
            .loaded
            .iter()
            .enumerate()
            .flat_map(|(rank, (_, lines))| lines.iter().map(move |line| (line.0, rank)))
            .collect();
        let counted = self
            .loaded
            .iter()
            .enumerate()
            .flat_map(|(rank, (_, lines))| lines.iter().map(move |line| (rank, line)));
        sorted(
            counted
                .filter(|(rank, line)| newest[&line.0] == *rank)
                .map(|(_, line)| spell(line))
                .collect(),
        )
    }
}

fn spell(&(order, customer, day, cents): &Line) -> String {
    let customer = if customer == 0 {
        String::new()
    } else {
        format!("c{customer}")
    };
    format!(
        "{order},{customer},{},{:.2}",
        "2025-01-01".parse::<chrono::NaiveDate>().unwrap() + chrono::Days::new(day),
        cents as f64 / 100.0
    )
}

const BUYERS: &str = "select date_trunc('week', ordered_at) as week, count(distinct if(amount > 0, customer_id, null)) as buyers, \
    sum(amount) filter (where amount < 0) as refunds, count_if(amount > 20) as large from orders group by 1 \
    union all select null, count(distinct customer_id), sum(amount), count(customer_id) from orders group by amount > 0 having count(*) > 2";

fn job_with_every_kind_of_increment() -> String {
    [
        step("spend", "select customer_id, sum(amount) as total, avg(amount) as mean from orders group by customer_id", "key = 'customer_id'"),
        step("buyers", BUYERS, "keep_sums = true"),
        step("plain_buyers", BUYERS, ""),
        step("by_size", "select amount > 20 as is_large, count(*) as lines, sum(amount) as total from orders group by 1 order by 1", "keep_sums = true"),
        step("order_shares", "select o.customer_id, o.order_id, o.amount / s.total as part from orders as o join spend as s on s.customer_id = o.customer_id", "key = ['customer_id', 'order_id']"),
        step("large", "select order_id, amount from orders where amount > 20", "write = 'append'\nonly_new = true"),
        step("seen", "select customer_id from orders", "write = 'merge'\nwrite_key = ['customer_id']\nonly_new = true"),
        step("week", "select interval_date() as day, sum(amount) as total from orders where time_filter(ordered_at, interval '7 days')", "write = 'append'"),
    ]
    .concat()
}

fn one_history(seed: u64) -> usize {
    let (shop, mut random, mut model) = (Sandbox::new(), random(seed), Model::default());
    let save = |name: &str, lines: &[Line]| {
        shop.write(
            &format!("in/{name}"),
            lines.iter().fold(
                String::from("order_id,customer_id,ordered_at,amount\n"),
                |text, line| text + &spell(line) + "\n",
            ),
        );
    };
    save("sample.csv", &[(0, 1, 0, 100)]);
    shop.ok("new rfm . --data orders=in --set overwritten=drop --set overlap=newer --set bins=3");
    fs::remove_file(shop.path("in/sample.csv")).unwrap();
    shop.append("jobs/rfm.toml", &job_with_every_kind_of_increment());
    let engine = Engine::new(
        Project::load(&shop.path(""), STAGES).unwrap(),
        |_: Progress| {},
    );
    let tables = || {
        let names = [
            "orders",
            "order_totals",
            "customer_rfm",
            "rfm_cut_points",
            "customer_clusters",
            "cluster_profiles",
            "segment_profiles",
            "segment_moves",
            "top_customers",
            "reconciliation",
            "spend",
            "buyers",
            "by_size",
            "order_shares",
            "large",
            "seen",
            "week",
        ];
        names.map(|table| {
            (
                table,
                sorted(lines(
                    &engine.query(&format!("select * from {table}")).unwrap(),
                )),
            )
        })
    };

    for turn in 0..9_u32 {
        let present: Vec<usize> = (0..model.loaded.len())
            .filter(|&index| shop.path(&format!("in/{}", model.loaded[index].0)).exists())
            .collect();
        let (name, picked) = (
            format!("{}.csv", random.r#gen::<u32>()),
            present.choose(&mut random).copied(),
        );
        let days = if random.gen_bool(0.3) {
            0..5
        } else {
            u64::from(turn) * 4..u64::from(turn) * 4 + 4
        };
        let mut fresh: Vec<Line> = (0..6)
            .map(|_| {
                (
                    100 * turn + random.gen_range(1..5),
                    random.gen_range(0..9),
                    random.gen_range(days.clone()),
                    random.gen_range(-900..5_000),
                )
            })
            .collect();
        match (random.gen_range(0..7), picked) {
            (0, Some(index)) => save(&name, &model.loaded[index].1),
            (1, Some(index)) => {
                fs::rename(
                    shop.path(&format!("in/{}", model.loaded[index].0)),
                    shop.path(&format!("in/{name}")),
                )
                .unwrap();
                model.loaded[index].0 = name;
            }
            (2, Some(index)) => {
                fs::remove_file(shop.path(&format!("in/{}", model.loaded[index].0))).unwrap()
            }
            (kind, _) => {
                let mut name = name;
                if let (3 | 4, Some(index)) = (kind, picked) {
                    fresh.extend(
                        model.loaded[index]
                            .1
                            .iter()
                            .choose_multiple(&mut random, 3)
                            .into_iter()
                            .map(|line| (line.0, line.1, line.2, line.3 + 1)),
                    );
                    let content = shop.read(&format!("in/{}", model.loaded[index].0));
                    let copies = fs::read_dir(shop.path("in"))
                        .unwrap()
                        .filter(|file| {
                            fs::read_to_string(file.as_ref().unwrap().path()).unwrap() == content
                        })
                        .count();
                    if kind == 3 && copies == 1 {
                        name = model.loaded.remove(index).0;
                    }
                }
                save(&name, &fresh);
                model.loaded.push((name, fresh));
            }
        }
        engine.run(&RunOptions::default()).unwrap();
        let stored = engine
            .query("select order_id, customer_id, date(ordered_at), amount from orders")
            .unwrap();
        assert_eq!(
            sorted(lines(&stored)),
            model.rows(),
            "seed {seed}, turn {turn}"
        );
        let [kept, plain] =
            ["buyers", "plain_buyers"].map(|table| engine.query(&format!("from {table}")).unwrap());
        assert_eq!(
            (kept.schema(), sorted(lines(&kept))),
            (plain.schema(), sorted(lines(&plain))),
            "seed {seed}, turn {turn}"
        );
        if turn % 4 == 0 && turn > 0 {
            let incremental = tables();
            engine
                .run(&RunOptions {
                    full_refresh: true,
                    ..RunOptions::default()
                })
                .unwrap();
            assert_eq!(incremental, tables(), "seed {seed}, turn {turn}");
        }
    }
    engine
        .query("select * from step_log where message like 'redid%'")
        .unwrap()
        .height()
}

#[test]
fn incremental_equals_a_full_refresh_and_a_simple_model() {
    let seeds: u64 = std::env::var("HISTORIES").map_or(3, |count| count.parse().unwrap());
    assert!(
        (0..seeds).map(one_history).sum::<usize>() > 0,
        "no step took its shortcut, so nothing was tested"
    );
}

#[test]
fn only_the_customers_that_changed_are_redone() {
    let shop = Sandbox::rfm(crate::support::ORDERS);
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n7,17850,2025-03-02,0.01\n8,,2025-03-02,1\n",
    );
    assert_has(
        &shop.ok("run"),
        &["redid 2 values of customer_id and order_id"],
    );
    assert_eq!(
        shop.query(crate::support::MEASURES),
        ["00123,16,2,1255.75", "17850,0,2,100.00", "José,41,1,0.00"]
    );
    assert_eq!(
        shop.value("select rows_dropped from step_log where step = 'order_totals'"),
        "1|2"
    );
}

#[test]
fn the_totals_of_the_earlier_day_follow_it_forwards_and_back() {
    let shop = Sandbox::rfm(
        "order_id,customer_id,ordered_at,amount\n1,ann,2025-01-01,10\n2,bob,2025-01-01,1\n\
         3,ann,2025-01-03 23:59:59,20\n4,cy,2025-01-04,5\n5,ann,2025-04-01,40\n",
    );
    let scores = |table: &str| {
        shop.value(&format!(
            "select customer_id, recency_days, frequency, monetary from {table} order by 1"
        ))
    };
    // The earlier day is 90 days before.
    assert_eq!(scores("rfm_earlier_scores"), "ann,0,1,10.00|bob,0,1,1.00");

    // With an order that comes late, and belongs to both days.
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n6,bob,2025-01-02,2\n7,cy,2025-04-03,-5\n",
    );
    assert_has(&shop.ok("run"), &["redid 2 values of customer_id\n"]);
    assert_eq!(scores("rfm_earlier_scores"), "ann,0,2,30.00|bob,1,2,3.00");
    assert_eq!(
        scores("customer_scores"),
        "ann,2,3,70.00|bob,91,2,3.00|cy,89,1,0.00"
    );

    shop.ok("run --as-of 2025-04-02");
    assert_eq!(scores("rfm_earlier_scores"), "ann,1,1,10.00|bob,0,2,3.00");
    assert_eq!(
        scores("customer_scores"),
        "ann,1,3,70.00|bob,90,2,3.00|cy,88,1,5.00"
    );
}

/// The steps of the last run that redid only some rows.
fn redone(shop: &Sandbox) -> String {
    shop.value("select step from step_log where message like 'redid%' and run_id = (select max(run_id) from run_log) order by 1")
}

/// Files of `rows` lines and then four of a few, which may be of any person and any day. Also
/// with a `vacuum` between them, all must be as after a full refresh.
fn days_of(
    template: &str,
    sources: &[(&str, &str, u32)],
    line: impl Fn(&str, u32) -> String,
    steps: &[&str],
) {
    let shop = Sandbox::new();
    let save = |day: u32| {
        for (source, header, rows) in sources {
            let numbers = if day == 0 {
                0..*rows
            } else {
                rows + 20 * day..rows + 20 * day + 20
            };
            let lines: String = numbers.map(|number| line(source, number) + "\n").collect();
            shop.write(
                &format!("in/{source}/{day}.csv"),
                format!("{header}\n{lines}"),
            );
        }
    };
    let is_as_refreshed = || {
        let incremental = results(&shop);
        shop.ok("run --full-refresh");
        assert_same(&shop, &incremental);
    };
    save(0);
    let data = sources
        .iter()
        .map(|(source, ..)| format!(" --data {source}=in/{source}"));
    shop.ok(&format!(
        "new {template} . --run{}",
        String::from_iter(data)
    ));
    for day in 1..=4 {
        save(day);
        shop.ok("run");
        assert_has(&redone(&shop), steps);
        match day {
            2 => is_as_refreshed(),
            3 => _ = shop.ok("vacuum --older-than 0s"),
            _ => {}
        }
    }
    assert_has(&shop.ok("verify"), &["are sound"]);
    is_as_refreshed();
}

/// One of `count`, which follows from `number` and `salt` alone.
fn pick(number: u32, salt: u64, count: u32) -> u32 {
    random(u64::from(number) << 8 | salt).gen_range(0..count)
}

fn person(number: u32) -> String {
    format!("a-long-customer-id-{}", pick(number, 0, 1_500))
}

/// The first is at the start of the quarter, and the second at its end.
fn time(number: u32) -> String {
    let minutes = [0, 90 * 1_440 - 1].get(number as usize).copied();
    let minutes = minutes.unwrap_or(pick(number, 1, 90 * 1_440));
    let start: chrono::NaiveDateTime = "2025-01-01T00:00:00".parse().unwrap();
    (start + chrono::TimeDelta::minutes(minutes.into())).to_string()
}

#[test]
fn attribution_credits_only_the_conversions_that_changed() {
    let sources = [
        ("touches", "customer_id,touched_at,channel", 9_000),
        (
            "conversions",
            "conversion_id,customer_id,converted_at,value,refund_of",
            3_000,
        ),
    ];
    let line = |source: &str, number: u32| match (source, number % 10) {
        ("touches", _) => format!(
            "{},{},c{}",
            person(number),
            time(number),
            pick(number, 2, 5)
        ),
        (_, 9) => format!(
            "{number},{},{},-5,{}",
            person(number),
            time(1),
            pick(number, 3, 290) * 10
        ),
        _ => format!(
            "{number},{},{},{},",
            person(number + 50_000),
            time(number),
            10 + pick(number, 3, 80)
        ),
    };
    let steps = [
        "basic_models",
        "channel_touches",
        "conversion_touches",
        "conversion_windows",
        "weighted_models",
    ];
    days_of("attribution", &sources, line, &steps);
}

#[test]
fn sessions_follow_late_events_and_a_device_that_gains_an_owner() {
    let sources = [(
        "events",
        "customer_id,anonymous_id,occurred_at,event",
        9_000,
    )];
    let line = |_: &str, number: u32| {
        let known = Some(person(number)).filter(|_| pick(number, 2, 8) == 0);
        let event = ["page_view", "add_to_cart", "purchase"][pick(number, 3, 3) as usize];
        format!(
            "{},d{},{},{event}",
            known.unwrap_or_default(),
            pick(number, 4, 2_000),
            time(number)
        )
    };
    let steps = ["interactions", "person_events", "session_events"];
    days_of("customer-journey", &sources, line, &steps);
}

#[test]
fn campaign_totals_count_each_person_once_across_days() {
    let sources = [
        ("messages", "customer_id,occurred_at,event,campaign", 9_000),
        ("costs", "campaign,spent_on,cost", 100),
    ];
    let line = |source: &str, number: u32| {
        let campaign = format!(
            "{}{}",
            ["Sale ", "sale "][number as usize % 2],
            pick(number, 2, 400)
        );
        let event = ["sent", "delivered", "open", "click", "other"][pick(number, 3, 5) as usize];
        match source {
            "costs" => format!("{campaign},{},{number}", &time(number)[..10]),
            _ => format!("{},{},{event},{campaign}", person(number), time(number)),
        }
    };
    let steps = [
        "campaign_activity",
        "campaign_periods",
        "campaign_totals",
        "message_events",
        "message_kinds",
    ];
    days_of("campaign-reporting", &sources, line, &steps);
}

/// What the last run says of `step`.
fn message(shop: &Sandbox, step: &str) -> String {
    shop.value(&format!(
        "select replace(message, ',', '') from step_log where step = '{step}' order by run_id desc limit 1"
    ))
}

#[test]
fn a_day_of_a_long_campaign_leaves_its_other_days_and_people_alone() {
    let shop = Sandbox::new();
    let save = |name: &str, rows: &str| {
        let rows = rows.replace(' ', "\n");
        shop.write(
            name,
            format!("customer_id,occurred_at,event,campaign\n{rows}\n"),
        );
    };
    save(
        "in/a.csv",
        "a,2025-01-01,delivered,Welcome b,2025-01-01,delivered,Welcome a,2025-01-02,open,Welcome",
    );
    shop.ok("new campaign-reporting . --data messages=in --run");
    let totals = "select campaign, sends::int, recipients::int, opens::int, unique_opens::int from campaign_totals order by 1";

    save(
        "in/b.csv",
        "a,2025-01-03,open,Welcome c,2025-01-03,sent,Sale",
    );
    shop.ok("run");
    assert_eq!(shop.value(totals), "Sale,1,1,,|Welcome,2,2,2,1");
    assert_eq!(
        message(&shop, "campaign_activity"),
        "redid 1 value of campaign_key and first_day and 1 value of campaign_key"
    );
    assert_eq!(
        message(&shop, "campaign_totals"),
        "redid 2 values of campaign and customer_id"
    );

    // Now that the campaign logs its sends, the deliveries of the first day no longer count.
    save("in/c.csv", "d,2025-01-04,sent,Welcome");
    shop.ok("run");
    assert_eq!(shop.value(totals), "Sale,1,1,,|Welcome,1,1,2,1");
}

#[test]
fn kept_sums_lose_a_group_with_its_last_row_and_a_sum_with_its_last_value() {
    let query = "select nullif(who, 'c') as buyer, count(*) as sales, sum(amount) filter (where amount > 5) as large from sales group by 1";
    let shop = Sandbox::sales(
        "1,a,2025-01-01,1 2,a,2025-01-02,7 3,b,2025-01-02,9 4,c,2025-01-01,0",
        &step("t", query, "keep_sums = true"),
    );
    shop.ok("run");
    let rows = "select * from t order by buyer";
    assert_eq!(shop.value(rows), "a,2,7.00|b,1,9.00|,1,");
    shop.sell("b", "2,a,2025-01-02,2 3,a,2025-01-02,3");
    shop.ok("run");
    assert_eq!(shop.value(rows), "a,3,|,1,");
}

#[test]
fn a_corrected_row_changes_only_its_part_of_kept_sums() {
    let sales = Vec::from_iter((0..10).map(|id| format!("{id},c{},2025-01-01,{id}", id % 2)));
    let query = "select who, sum(amount) as total from sales group by who";
    let shop = Sandbox::sales(&sales.join(" "), &step("t", query, "keep_sums = true"));
    shop.ok("run");
    shop.sell("a", &sales.join(" ").replace("01,7", "01,100"));
    shop.ok("run");
    assert_eq!(message(&shop, "t"), "redid 1 row");
    assert_eq!(shop.value("from t order by who"), "c0,20.00|c1,118.00");
}

#[test]
fn late_rows_redo_only_their_customers_features() {
    let shop = Sandbox::new();
    shop.write("in/a.csv", crate::shards::orders(1));
    shop.ok("new churn-features . --data orders=in --set horizon=60d --run");
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n90000,c500,2025-03-01,7\n",
    );
    shop.ok("run");
    for step in ["rfm_features", "activity_features", "feature_rows"] {
        assert_eq!(message(&shop, step), "redid 1 value of customer_id");
    }
    let incremental = results(&shop);
    shop.ok("run --full-refresh");
    assert_same(&shop, &incremental);
}

/// Ten customers with one sale of their own number, and a step that adds up each one's.
fn with_totals() -> Sandbox {
    let sales = (0..10).map(|who| format!("{who},c{who},2025-01-01,{who}"));
    let totals = "select who, sum(amount) as total from sales group by who";
    let shop = Sandbox::sales(
        &Vec::from_iter(sales).join(" "),
        &step("totals", totals, "key = 'who'"),
    );
    shop.ok("run");
    shop
}

#[test]
fn a_changed_row_is_all_that_is_written_and_history_has_the_old_one() {
    let shop = with_totals();
    let files = || {
        BTreeSet::from_iter(
            fs::read_dir(shop.path("warehouse/data"))
                .unwrap()
                .map(|file| file.unwrap().path()),
        )
    };
    let rows = |file: &PathBuf| {
        ParquetReader::new(fs::File::open(file).unwrap())
            .num_rows()
            .unwrap()
    };
    let before = files();
    shop.sell("b", "10,c4,2025-01-02,100");
    shop.ok("run");
    assert_eq!(files().difference(&before).map(rows).max(), Some(1));
    let first = shop.value("select min(snapshot_id) from history_meta('totals')");
    let sum =
        |clause: &str| shop.value(&format!("select count(*), sum(total) from totals {clause}"));
    assert_eq!(
        [sum(""), sum(&format!("snapshot as of {first}"))],
        ["10,145.00", "10,45.00"]
    );
    assert_eq!(shop.value("select count(*) from totals"), "10");
}

#[test]
fn a_sorted_table_stays_in_order_through_a_step_that_takes_each_row_alone() {
    let shop = with_totals();
    let ranked = step("ranked", "select * from totals order by total desc", "");
    shop.append(
        "jobs/main.toml",
        &(ranked + &step("names", "select who from ranked", "")),
    );
    shop.ok("run");
    shop.sell("b", "10,c4,2025-01-02,100");
    shop.ok("run");
    assert_eq!(
        shop.value("select * from names"),
        "c4|c9|c8|c7|c6|c5|c3|c2|c1|c0"
    );
}

#[test]
fn a_merge_takes_the_last_row_after_an_equal_one_has_come_and_gone() {
    let others = Vec::from_iter((3..12).map(|id| format!("{id},c{id},2025-01-01,1"))).join(" ");
    let job = step("amounts", "select who, amount from sales", "")
        + &step(
            "latest",
            "select * from amounts",
            "write = 'merge'\nwrite_key = ['who']",
        );
    let shop = Sandbox::sales(
        &format!("1,ann,2025-01-01,5 2,ann,2025-01-02,7 {others}"),
        &job,
    );
    shop.sell("b", "20,ann,2025-01-03,5");
    for (as_of, amount) in [
        ("03", "5.00"),
        ("02", "7.00"),
        ("01", "5.00"),
        ("02", "7.00"),
    ] {
        shop.ok(&format!("run --as-of 2025-01-{as_of}"));
        assert_eq!(
            shop.value("select amount from latest where who = 'ann'"),
            amount
        );
    }
}

#[test]
fn a_merge_by_other_columns_than_a_key_takes_the_last_row_in_the_files() {
    let sales = (0..8_000).map(|id| format!("{id},c{},2025-01-01,{}", id % 4_000, id % 2));
    let shares = "select id, who, amount, sum(amount) over (partition by who) as total from sales";
    let merge = |query: &str, key: &str| {
        let how = format!("write = 'merge'\nwrite_key = ['{key}']");
        step("totals", shares, "key = 'who'") + &step("latest", query, &how)
    };
    let all = "select * from totals";
    let alone = step("totals", shares, "key = 'who'");
    let mut shop = Sandbox::sales(&Vec::from_iter(sales).join(" "), &alone);
    shop.ok("run");
    // These change the totals of old sales of 1, which do not become the last such sale by that.
    shop.sell("b", "8500,c3,2025-01-02,5");
    assert_has(&shop.ok("run"), &["redid"]);
    shop.write("jobs/main.toml", merge(all, "amount"));
    shop.ok("run");
    let latest = "select id from latest order by amount";
    assert_eq!(shop.value(latest), "7998|7999|8500");
    shop.sell("c", "9000,c1,2025-01-02,5");
    shop.ok("run");
    assert_eq!(shop.value(latest), "7998|7999|9000");

    (shop.environment).push(("MARKETKIT_MEMORY_LIMIT", "2MB".into()));
    for job in [
        merge(all, "amount"),
        merge("select id, amount as who from totals", "who"),
        merge("select * replace (amount as who) from totals", "who"),
        merge(
            "select * from (select id, amount from totals) as t(id, who)",
            "who",
        ),
    ] {
        shop.write("jobs/main.toml", job);
        shop.fails(
            "run --full-refresh",
            2,
            &["`totals`", "raise `memory_limit`"],
        );
    }
    shop.write("jobs/main.toml", merge(all, "who"));
    assert_has(&shop.ok("run --full-refresh"), &["shards"]);
    assert_eq!(
        shop.value("select id from latest where who in ('c1', 'c2') order by who"),
        "9000|4002"
    );

    // Groups come in no order, so theirs is that of their values.
    let groups = "select amount, who, count(*) as sales from totals group by amount, who";
    shop.write("jobs/main.toml", merge(groups, "amount"));
    assert_has(&shop.ok("run --full-refresh"), &["shards"]);
    assert_eq!(
        shop.value("select who from latest order by amount"),
        "c998|c999|c3"
    );
}

#[test]
fn shards_tell_a_table_from_its_earlier_state_in_the_same_file() {
    let sales = Vec::from_iter((0..8_000).map(|id| format!("{id},c{id},2025-01-01,1")));
    let owing = "select who from sales group by who having sum(amount) > 0";
    let mut shop = Sandbox::sales(&sales.join(" "), &step("owing", owing, "key = 'who'"));
    shop.ok("run");
    let first = shop.value("select min(snapshot_id) from history_meta('owing')");
    shop.sell("b", "9000,c7,2025-01-02,-1");
    shop.ok("run");
    let paid = format!("select who from owing snapshot as of {first} except select who from owing");
    shop.append("jobs/main.toml", &step("paid", &paid, "key = 'who'"));
    shop.environment
        .push(("MARKETKIT_MEMORY_LIMIT", "1MB".into()));
    assert_has(&shop.ok("run"), &["shards"]);
    assert_eq!(shop.value("select * from paid"), "c7");
}

#[test]
fn forgetting_reaches_deleted_rows_and_keeps_the_others_deleted() {
    // A note on someone else's order names them, and is only blanked.
    let note = |who| {
        if who == 1 {
            "from p3@example.com"
        } else {
            "none"
        }
    };
    let orders = (0..30).map(|who| {
        format!(
            "{who},person{who:02},2025-01-01,1,p{who}@example.com,{}\n",
            note(who)
        )
    });
    let header = "order_id,customer_id,ordered_at,amount,email,note\n";
    let shop = Sandbox::rfm(&format!("{header}{}", String::from_iter(orders)));
    let spend = "select customer_id, max(note) as note, sum(amount) as total from orders group by customer_id";
    let events = "select 'web:' || customer_id as customer_id, ordered_at as occurred_at, 'order' as event from orders";
    let sessions = "[[step]]\nname = 'visits'\nstage = 'sessions'\ninput = 'events'\n";
    shop.append("jobs/rfm.toml", &(step("events", events, "") + sessions));
    shop.append(
        "jobs/rfm.toml",
        &step("spend", spend, "key = 'customer_id'"),
    );
    shop.ok("run");
    shop.write(
        "in/b.csv",
        format!("{header}30,person03,2025-01-02,10,,\n31,person20,2025-01-02,100,,\n"),
    );
    shop.ok("run");
    let snapshot = shop.value("select max(snapshot_id) from history_meta('spend')");
    shop.ok("forget customer person03");
    let totals = "select count(*), sum(total), max(total) filter (where customer_id = 'person20') from spend";
    assert_eq!(
        shop.value(&format!("{totals} snapshot as of {snapshot}")),
        "29,129.00,101.00"
    );
    for file in fs::read_dir(shop.path("warehouse/data")).unwrap().flatten() {
        let rows = ParquetReader::new(fs::File::open(file.path()).unwrap()).finish();
        assert!(!lines(&rows.unwrap()).concat().contains("person03"));
    }
}

#[test]
fn a_step_reads_only_what_is_new_since_it_last_succeeded() {
    let job = step(
        "batch",
        "select count(*) as n, sum(cast(who as integer)) as total from sales",
        "only_new = true",
    );
    let shop = Sandbox::sales("1,1,2025-01-01,1 2,2,2025-01-02,1", &job);
    shop.ok("run");
    shop.sell("b", "3,10,2024-06-01,1");
    shop.sell("c", "4,oops,2025-01-03,1");
    assert_eq!(shop.call("run").status, 1);
    shop.sell("c", "4,20,2025-01-03,1");
    shop.ok("vacuum --older-than 0s");
    shop.ok("run");
    assert_eq!(shop.value("select * from batch"), "2,30");
}

#[test]
fn a_key_or_an_append_that_would_be_wrong_is_refused() {
    let wrong = [
        (
            "select who, amount / (select sum(amount) from sales) as part from sales",
            "key = 'who'",
            "a subquery only in FROM",
        ),
        (
            "select who, rank() over (order by amount) as place from sales",
            "key = 'who'",
            "PARTITION BY",
        ),
        (
            "select max(who) as who from sales",
            "key = 'who'",
            "must GROUP BY that column",
        ),
        (
            "select upper(who) as who from sales",
            "key = 'who'",
            "must select that column",
        ),
        (
            "select who, sum(amount) as total from sales group by who",
            "write = 'append'\nonly_new = true",
            "would differ from its result on all rows",
        ),
        (
            "select * from sales",
            "write = 'append'",
            "the same rows again",
        ),
    ];
    let without_sums = [
        (
            "select 1 as one from sales group by all",
            "nothing to group",
        ),
        (
            "select at, count(distinct WHO) from sales group by at",
            "`WHO` must be a column",
        ),
        (
            "select who, max(amount) from sales group by who",
            "only count, count_if, and sum",
        ),
        (
            "select who, sum(distinct amount) from sales group by who",
            "without DISTINCT",
        ),
        (
            "select who, sum(amount::double) from sales group by who",
            "whole numbers and decimals",
        ),
        (
            "select who, count(*) from sales group by rollup (who)",
            "ROLLUP",
        ),
        (
            "select who, count(*) from sales where amount > (select avg(amount) from sales) group by who",
            "subquery",
        ),
        (
            "select who, count(*) from sales group by who union all select who, 1 from sales",
            "GROUP BY of one table",
        ),
        (
            "select who, count(*) from sales where time_filter(at) group by who",
            "the run's time",
        ),
        (
            "select at, count(distinct lower(who)) from sales group by at",
            "all be of one column",
        ),
        (
            "select at, count(distinct who), count(distinct id) from sales group by at",
            "all be of one column",
        ),
    ];
    let without_sums = without_sums.map(|(query, reason)| (query, "keep_sums = true", reason));
    let second_key = (
        "select who, max(id) as id from sales group by who",
        "key = ['who', 'id']",
        "`id` is not a key",
    );
    for (query, options, reason) in wrong.into_iter().chain(without_sums).chain([second_key]) {
        Sandbox::sales("1,a,2025-01-01,1", &step("t", query, options)).fails("check", 2, &[reason]);
    }
}
