//! Under a small memory limit, and on Spark, jobs give the tables and findings that they give in
//! one piece.

use std::collections::BTreeMap;
use std::fmt::Write;

use marketkit::STAGES;
use marketkit::runner::{Engine, Progress, Project};
use rand::Rng;

use crate::support::{Sandbox, assert_has, lines, random, sorted, step};

/// The rows of every table that a step has written, and what the report says.
pub fn results(shop: &Sandbox) -> BTreeMap<String, Vec<String>> {
    let engine = Engine::new(
        Project::load(&shop.path("."), STAGES).unwrap(),
        |_: Progress| {},
    );
    let tables: Vec<String> = engine
        .project
        .steps()
        .iter()
        .flat_map(|step| step.tables.to_vec())
        .collect();
    let rows = |table: String| {
        let rows = engine.query(&format!("select * from {table}")).unwrap();
        (format!("{table} {:?}", rows.schema()), sorted(lines(&rows)))
    };
    let report = shop.read("reports/index.html");
    let said = report
        .lines()
        .filter(|line| line.contains("<li>") && !line.contains("run "))
        .map(str::to_owned);
    tables
        .into_iter()
        .map(rows)
        .chain([("report".into(), said.collect())])
        .collect()
}

#[track_caller]
pub fn assert_same(shop: &Sandbox, whole: &BTreeMap<String, Vec<String>>) {
    let split = results(shop);
    assert!(split.keys().eq(whole.keys()));
    split
        .iter()
        .for_each(|(table, rows)| assert!(*rows == whole[table], "{table} differs"));
}

/// The steps of the last run that were split.
pub fn sharded(shop: &Sandbox) -> Vec<String> {
    shop.query("select step from step_log where message like '%shards' and run_id = (select max(run_id) from run_log) order by 1")
}

fn under_a_limit(mut shop: Sandbox, limit: &str, expected: &[&str]) -> Sandbox {
    shop.ok("run");
    assert_eq!(sharded(&shop), [""; 0]);
    let whole = results(&shop);
    shop.environment
        .push(("MARKETKIT_MEMORY_LIMIT", limit.into()));
    shop.ok("run --full-refresh");
    assert_has(&sharded(&shop).join(" "), expected);
    assert_same(&shop, &whole);
    let files = std::fs::read_dir(shop.path("warehouse/data")).unwrap();
    assert!(
        files
            .flatten()
            .all(|file| !file.file_name().to_string_lossy().starts_with(['s', '.']))
    );
    shop
}

/// Of 20,000 rows, one customer has a tenth, and some have no customer. Some ids are too long for a
/// view.
fn customer(random: &mut impl Rng) -> String {
    match random.gen_range(0..1_000) {
        0..100 => "whale".into(),
        100..110 => String::new(),
        number @ 110..300 => format!("customer-with-a-long-id-{number}"),
        number => format!("c{number}"),
    }
}

fn time(random: &mut impl Rng) -> String {
    format!(
        "2025-{:02}-{:02} {:02}:30:00",
        random.gen_range(1..=12),
        random.gen_range(1..=28),
        random.gen_range(0..24)
    )
}

/// An order has about `lines_each` lines.
pub fn orders(lines_each: u32) -> String {
    let (mut random, mut text, mut who) = (
        random(1),
        String::from("order_id,customer_id,ordered_at,amount\n"),
        String::new(),
    );
    for line in 0..20_000 {
        who = if line % lines_each == 0 {
            customer(&mut random)
        } else {
            who
        };
        let cents = random.gen_range(-500..9_000);
        writeln!(
            text,
            "{},{who},{},{:.2}",
            line / lines_each,
            time(&mut random),
            f64::from(cents) / 100.0
        )
        .unwrap();
    }
    text
}

/// With refunds that name another customer's sale, views with a window of their own, and
/// milestones.
pub fn attribution() -> Sandbox {
    let (shop, mut random) = (Sandbox::new(), random(2));
    let mut touches = String::from("customer_id,touched_at,channel,kind,milestone\n");
    for _ in 0..20_000 {
        let (channel, kind) = (
            ["a", "b", "c", "d", "e"][random.gen_range(0..5)],
            ["click", "view"][random.gen_range(0..2)],
        );
        writeln!(
            touches,
            "{},{},{channel},{kind},{}",
            customer(&mut random),
            time(&mut random),
            random.gen_bool(0.1)
        )
        .unwrap();
    }
    let mut conversions = String::from("conversion_id,customer_id,converted_at,value,refund_of\n");
    for id in 0..4_000 {
        let who = Some(customer(&mut random))
            .filter(|who| who != "whale" || id % 10 == 0)
            .unwrap_or(format!("c{id}"));
        let (value, of) = if id % 20 == 19 {
            (-5, (id - 7).to_string())
        } else {
            (random.gen_range(10..90), String::new())
        };
        writeln!(conversions, "{id},{who},{},{value},{of}", time(&mut random)).unwrap();
    }
    shop.write("touches.csv", touches);
    shop.write("conversions.csv", conversions);
    shop.ok("new attribution . --data touches=touches.csv --data conversions=conversions.csv --set view_lookback=40d");
    shop
}

#[test]
fn rfm_with_one_customer_who_has_a_tenth_of_the_rows() {
    for lines_each in [1, 3] {
        let shop = Sandbox::new();
        shop.write("in/a.csv", orders(lines_each));
        shop.ok("new rfm . --data orders=in --set k=4");
        let shop = under_a_limit(shop, "1MB", &["order_totals", "customer_scores"]);
        let of_whale = "select sum(amount) from orders where customer_id = 'whale'";
        assert_eq!(
            shop.value("select monetary from customer_rfm where customer_id = 'whale'"),
            shop.value(of_whale)
        );

        // An increment builds on tables that were made in shards, and a second file is compared in
        // rounds.
        shop.write(
            "in/b.csv",
            "order_id,customer_id,ordered_at,amount\n90000,whale,2025-12-29,7\n90001,new,2025-12-29,8\n",
        );
        shop.ok("run");
        let increment = results(&shop);
        shop.ok("run --full-refresh");
        assert_same(&shop, &increment);
    }
}

#[test]
fn attribution_under_every_model() {
    let steps = [
        "conversion_touches",
        "journey_paths",
        "basic_models",
        "weighted_models",
        "markov_model",
        "shapley_model",
    ];
    let shop = under_a_limit(attribution(), "2MB", &steps);
    assert_eq!(
        shop.value("select count(distinct model) from channel_credit"),
        "11"
    );
}

/// A job of one `stage` on the table that `query` makes of the numbers `n` up to `rows`.
fn on_numbers(rows: u32, query: &str, stage: &str) -> Sandbox {
    let query = format!("select {query} from generate_series(1, {rows}) as numbers(n)");
    let job = format!("[[step]]\nname = 'result'\ninput = 'made'\n{stage}\n");
    Sandbox::sales("1,a,2025-01-01,1", &(step("made", &query, "") + &job))
}

/// Columns that make a row wide, and say nothing.
fn spare_columns() -> String {
    String::from_iter((0..30).map(|column| format!(", 'x' as spare_{column}")))
}

#[test]
fn leads_merge_across_shards() {
    // Each pair of ids has one address. A tenth have the office's, and another tenth have no names.
    let leads = "if(n % 20 in (0, 1), null, n::varchar) as lead_id, \
                 case when n % 20 in (0, 1) then null when n % 20 in (2, 3) then 'office@shop.example' \
                 else 'lead' || (n // 2) || '@shop.example' end as email, n % 7 as visits";
    let stage = "stage = 'merge_leads'\naliases = 'aliases'";
    let shop = on_numbers(4_000, &(leads.to_owned() + &spare_columns()), stage);
    let shop = under_a_limit(shop, "4MB", &["result"]);
    let counts = "select count(distinct lead_id), count_if(lead_id like 'lead-%') from result";
    assert_eq!(shop.value(counts), "2400,400");
}

#[test]
fn a_model_learns_from_a_sample_and_scores_in_shards() {
    let rows = "n as id, if(n % 10 = 0, 'test', 'train') as part, n % 3 as kind, \
                n % 3 = 0 and n % 7 < 5 as bought";
    let stages = "stage = 'propensity'\nkey = 'id'\noutcome = 'bought'\npart = 'part'\nmetrics = 'metrics'\n\
                  [[step]]\nname = 'scaled'\nstage = 'scale'\ninput = 'made'\nkeep = ['bought']\n\
                  [[step]]\nname = 'kept'\nstage = 'select_features'\ninput = 'made'\nkey = 'id'\noutcome = 'bought'";
    let spare = String::from_iter((0..8).map(|column| format!(", 1 as spare_{column}")));
    let mut shop = on_numbers(210_000, &(rows.to_owned() + &spare), stages);
    (shop.environment).push(("MARKETKIT_MEMORY_LIMIT", "100MB".into()));
    shop.ok("run");
    assert_has(&sharded(&shop).join(" "), &["result", "scaled"]);
    assert_eq!(
        shop.value("select count(*), count_if(is_tested) from result"),
        "21000,21000"
    );
    let chance = shop.number("select avg(probability) from result where id % 3 = 0");
    assert!((chance - 5.0 / 7.0).abs() < 0.01, "{chance}");
    assert_eq!(
        shop.value("select feature from kept where is_selected"),
        "kind"
    );
    // The kinds 0, 1 and 2 have a deviation of the root of 2/3.
    assert!((shop.number("select max(kind) from scaled") - 1.5_f64.sqrt()).abs() < 1e-3);
}

#[test]
fn recommendations_are_ranked_in_shards() {
    // With more than 5,000 items, the model keeps each one's neighbours.
    for items in [60, 6_000] {
        let rows = format!(
            "n // 5 as customer_id, (n // 5 * 7 + n % 5 * (1 + n // 5 % 3)) % {items} as item_id, \
             date '2025-01-01' + n % 5 * 30 as occurred_at"
        );
        let stage = "stage = 'recommend'\ntop = 2\nsimilar = 'alike'\nmetrics = 'metrics'";
        under_a_limit(on_numbers(15_000, &rows, stage), "3MB", &["result"]);
    }
}

#[test]
fn a_lookup_holds_only_the_rows_that_a_shard_finds() {
    let stage = "stage = 'enrich'\nwith = 'others'\non = ['id']\nfound = 'is_found'\n";
    let others = format!(
        "select 2 * (n // 2) as id, n // 2 as half{} from generate_series(1, 6000) as numbers(n) order by n % 7",
        spare_columns()
    );
    let shop = on_numbers(
        8_000,
        "n as id",
        &(stage.to_owned() + &step("others", &others, "")),
    );
    let shop = under_a_limit(shop, "4MB", &["result"]);
    assert_eq!(
        shop.value("select count_if(is_found), count_if(2 * half = id), count(*) from result"),
        "3000,3000,8000"
    );
}

#[test]
fn kept_sums_are_added_up_in_shards() {
    let shop = Sandbox::new();
    shop.write("in/a.csv", orders(1));
    shop.ok("new rfm . --data orders=in --set k=4");
    let query = "select month(ordered_at) as month, count(distinct customer_id) as buyers, sum(amount) as total from orders group by 1";
    shop.append("jobs/rfm.toml", &step("months", query, "keep_sums = true"));
    let shop = under_a_limit(shop, "1MB", &["months"]);
    assert_eq!(sorted(shop.query("from months")), sorted(shop.query(query)));
}

/// Of each ten customers, four are out or cannot be phoned because of another's row. Only the last
/// row shows that `status` is about consent, and only the first that `newsletter` is a count.
pub fn tied_customers(rows: u32) -> Sandbox {
    let customer = |n: u32| {
        let (ten, phone) = (n / 10, |n: u32| {
            format!("+1 212 {} {:04}", 600 + n / 10_000, n % 10_000)
        });
        let (email, phone, status) = match n % 10 {
            0 => (format!("a.{ten}@gmail.com"), phone(n), "unsubscribed"),
            1 => (format!("A{ten}+shop@gmail.com"), phone(n), "yes"),
            2 => (format!("{n}@x.org"), phone(n - 2), "yes"),
            4 => (format!("{n}@x.org"), phone(n - 1), "yes"),
            5 => (format!("{n}@x.org"), phone(n), "pending"),
            _ if n + 1 == rows => (format!("{n}@x.org"), phone(n), "subscribed"),
            _ => (format!("{n}@x.org"), phone(n), "yes"),
        };
        format!(
            "c{n},{email},{phone},{status},{}\n",
            if n == 0 { 2 } else { 0 }
        )
    };
    let listed = |ten: u32| format!("+1212{}{:04}\n", 600 + ten / 1_000, (10 * ten + 3) % 10_000);
    let shop = Sandbox::new();
    shop.write(
        "customers.csv",
        "customer_id,email,phone,status,newsletter\n".to_owned()
            + &String::from_iter((0..rows).map(customer)),
    );
    shop.write(
        "list.csv",
        "phone\n".to_owned() + &String::from_iter((0..rows / 10).map(listed)),
    );
    shop.ok(
        "new audience-segmentation . --data customers=customers.csv --data suppressions=list.csv",
    );
    shop
}

#[test]
fn consent_and_opt_outs_are_the_same_for_some_people_at_a_time() {
    let mut split = tied_customers(6_000);
    (split.environment).push(("MARKETKIT_MEMORY_LIMIT", "6MB".into()));
    split.ok("run");
    assert_has(&sharded(&split).join(" "), &["consent"]);
    let by_place = "select substr(customer_id, 2)::int % 10, count_if(may_contact), count_if(may_phone) from consent group by 1 order by 1 limit 7";
    assert_eq!(
        split.value(by_place),
        "0,0,0|1,0,0|2,600,0|3,0,0|4,0,0|5,0,0|6,600,600"
    );

    let whole = tied_customers(6_000);
    whole.ok("run");
    assert_same(&split, &results(&whole));
    let recorded = |shop: &Sandbox| {
        let rows = shop.call("opt-outs --format csv").stdout;
        Vec::from_iter(
            rows.lines()
                .map(|row| row.rsplit_once(',').unwrap().0.to_owned()),
        )
    };
    assert_eq!(recorded(&split), recorded(&whole));

    // The record alone holds an opt-out once its row is gone.
    split.write("list.csv", "phone\n+12125550000\n");
    split.ok("opt-out c16");
    split.ok("run");
    assert_eq!(
        split.value(by_place),
        "0,0,0|1,0,0|2,600,0|3,0,0|4,0,0|5,0,0|6,599,599"
    );
}

/// The coupon moves only the lapsed. Prospects come with ids, some twice or from the test, or without.
pub fn test_with_prospects(has_ids: bool) -> Sandbox {
    let features = |n: u32| {
        let kind = ["lapsed", "new", "loyal"][n as usize % 3];
        format!("{kind},{},town {},plan {}", n % 7, n % 11, n % 13)
    };
    let tested = (0..1_200).map(|n| {
        let variant = ["coupon", "control"][n as usize % 2];
        format!(
            "p{n},{variant},{},{}\n",
            features(n),
            n % 6 == 0 || n % 5 == 0
        )
    });
    let prospects = (600..30_600).map(|n| match has_ids {
        true => format!("p{},{}\n", n % 29_000, features(n)),
        false => features(n) + "\n",
    });
    let (shop, id) = (Sandbox::new(), if has_ids { "person_id," } else { "" });
    shop.write(
        "people.csv",
        "person_id,variant,kind,visits,town,plan,bought\n".to_owned() + &String::from_iter(tested),
    );
    shop.write(
        "prospects.csv",
        format!("{id}kind,visits,town,plan\n") + &String::from_iter(prospects),
    );
    shop.ok("new uplift . --data people=people.csv --data prospects=prospects.csv --set outcome=bought --set consent=assumed");
    shop
}

#[test]
fn prospects_are_scored_in_shards() {
    for (has_ids, limit, expected) in [
        (true, "20MB", "29000,29000"),
        (false, "12MB", "31200,30000"),
    ] {
        let shop = under_a_limit(
            test_with_prospects(has_ids),
            limit,
            &["test_people", "uplift_scores"],
        );
        let counts = "select count(distinct person_id), count_if(is_prospect) from uplift_scores";
        assert_eq!(shop.value(counts), expected);
        // A fifth of the lapsed buy anyway.
        let gain = "select avg(uplift) from uplift_scores join prospect_features using (person_id) where kind = 'lapsed'";
        assert!((shop.number(gain) - 0.8).abs() < 0.05);
    }
}

#[test]
fn files_that_overlap_are_compared_in_rounds() {
    let mut shop = Sandbox::new();
    shop.environment
        .push(("MARKETKIT_MEMORY_LIMIT", "1MB".into()));
    let all = orders(1);
    let all: Vec<&str> = all.lines().collect();
    shop.write("in/a.csv", all[..=12_000].join("\n"));
    shop.write("in/b.csv", [&all[..1], &all[9_001..]].concat().join("\n"));
    shop.ok("new rfm . --data orders=in --run");
    assert_eq!(
        shop.value("select count(*), count(distinct order_id) from orders"),
        "20000,20000"
    );
    assert_eq!(
        shop.value("select rows from reconciliation where reason like 'replaced%'"),
        "3000"
    );
}

#[test]
fn a_step_that_cannot_fit_says_so_and_publishes_nothing() {
    let rows: Vec<String> = (0..20_000)
        .map(|id| format!("{id},w{},2025-01-01,1", id % 500))
        .collect();
    let ranked = |over: &str, key: &str| {
        step(
            "ranked",
            &format!("select who, row_number() over ({over} order by id) as n from sales"),
            key,
        )
    };
    let shop = Sandbox::sales(&rows.join(" "), &ranked("", ""));
    shop.prepend("marketkit.toml", "memory_limit = '1MB'");
    shop.fails(
        "run",
        2,
        &[
            "`ranked`",
            "20,000 rows of sales",
            "the memory limit is 1.0 MB",
            "raise `memory_limit`",
        ],
    );
    shop.fails("query 'select * from ranked'", 2, &[]);

    for key in ["key = 'who'", ""] {
        shop.write("jobs/main.toml", ranked("partition by who", key));
        assert_has(&shop.ok("run"), &["shards"]);
        assert_eq!(
            shop.value("select count(*), max(n), sum(n) from ranked"),
            "20000,40,410000"
        );
    }
    shop.edit("marketkit.toml", "'1MB'", "'4'");
    shop.fails("run", 2, &["give it with a unit"]);
}

#[test]
fn a_sorted_table_stays_sorted_and_both_zeros_are_one_group() {
    let rows: Vec<String> = (0..20_000)
        .map(|id| format!("{id},w,2025-01-01,{}", id - 10_000))
        .collect();
    let zeros = step(
        "signed",
        "select cast(amount as double) * (abs(amount) % 2) as zero from sales",
        "",
    ) + &step(
        "zeros",
        "select zero, count(*) as n from signed group by zero",
        "key = 'zero'",
    );
    let mut shop = Sandbox::sales(&rows.join(" "), &zeros);
    shop.environment
        .push(("MARKETKIT_MEMORY_LIMIT", "2MB".into()));
    assert_has(&shop.ok("run"), &["shards"]);
    assert_eq!(shop.value("select n from zeros where zero = 0"), "10000");

    (shop.environment).push(("MARKETKIT_MEMORY_LIMIT", "1MB".into()));
    let sort = |by: &str| {
        let query = format!(
            "select id, if(amount % 10 = 0, null, amount // 2) as half, who from sales order by {by}"
        );
        shop.write("jobs/main.toml", step("sorted", &query, ""));
        query
    };
    for by in ["half desc nulls first", "2, id desc", "id"] {
        let whole = shop.query(&sort(by));
        assert_has(&shop.ok("run"), &["shards"]);
        assert!(shop.query("select * from sorted") == whole, "{by}");
    }
    assert_eq!(shop.value("select id from sorted limit 4"), "0|1|10|100");
    for (by, cause) in [
        ("amount", "20,000 rows of sales"),
        ("who", "one value of `who`"),
    ] {
        sort(by);
        shop.fails("run", 2, &["`sorted`", cause, "raise `memory_limit`"]);
    }
}

#[test]
fn a_table_that_a_step_leaves_as_it_is_is_not_copied_and_keeps_its_columns() {
    let shop = Sandbox::rfm(
        "ordered_at,customer_id,order_id,amount\n2025-01-01,ann,1,5\n2025-01-02,bob,2,7\n",
    );
    let totals = "query --format csv 'select * from order_totals order by order_id'";
    assert_has(
        &shop.ok(totals),
        &["customer_id,order_id,ordered_at,amount\nann,1,2025-01-01"],
    );
    shop.write(
        "in/b.csv",
        "ordered_at,customer_id,order_id,amount\n2025-01-03,ann,3,1\n",
    );
    shop.ok("run");
    assert_has(
        &shop.ok(totals),
        &[
            "customer_id,order_id,ordered_at,amount\nann,1,2025-01-01",
            "ann,3,",
        ],
    );
    shop.ok("forget customer ann");
    assert_eq!(shop.value("select customer_id from order_totals"), "bob");
}

#[test]
fn a_profile_adds_up_to_the_whole_run() {
    let shop = Sandbox::template("rfm");
    let printed = shop.call("run --profile").stdout;
    let seconds = |line: &str| {
        line.split_whitespace()
            .find_map(|word| word.parse::<f64>().ok())
    };
    let mut all: Vec<f64> = printed.lines().filter_map(seconds).collect();
    assert_has(
        &printed,
        &["orders", "customer_clusters", "(whole run)", "peak_mb"],
    );
    assert!(
        (all.pop().unwrap() - all.iter().sum::<f64>()).abs() < 0.06,
        "{printed}"
    );
}

/// 40,000 sales, two of each `who`, whose names are 1,000 bytes long: 40 MB that do not compress.
fn with_long_names(query: &str) -> Sandbox {
    let mut random = random(3);
    let mut name = || String::from_iter((0..1_000).map(|_| random.gen_range('a'..='z')));
    let names = Vec::from_iter((0..20_000).map(|_| name()));
    let row = |id: usize| format!("{id},{},2025-01-01,{}", names[id % 20_000], id / 20_000 + 1);
    let rows = Vec::from_iter((0..40_000).map(row));
    let mut shop = Sandbox::sales(&rows.join(" "), &step("result", query, ""));
    (shop.environment).push(("MARKETKIT_MEMORY_LIMIT", "100MB".into()));
    shop
}

#[test]
fn a_join_or_grouping_without_a_key_is_split_or_refused_before_it_starts() {
    let joined = "select who, a.amount * b.amount as product from sales a join sales b using (who)";
    let shop = with_long_names(joined);
    assert_has(&shop.ok("run"), &["shards"]);
    // Each has the amounts 1 and 2, and so four pairs that add up to (1 + 2)².
    assert_eq!(
        shop.value("select count(*), sum(product) from result"),
        "80000,180000.00"
    );

    let change = |query: &str| shop.write("jobs/main.toml", step("result", query, ""));
    change("select who, max(who || 'x') as marked, sum(amount) as total from sales group by who");
    assert_has(&shop.ok("run"), &["shards"]);
    assert_eq!(
        shop.value("select count(*) from result where total = 3"),
        "20000"
    );

    change(&format!("select sum(product) as total from ({joined})"));
    shop.fails(
        "run",
        2,
        &[
            "`result`",
            "the 40,000 rows of a join",
            "100.0 MB",
            "a query is split if",
        ],
    );

    // Shards would change which of a key's rows comes last.
    let merge = "write = 'merge'\nwrite_key = ['product']";
    let last = step("last", "select product, who from result", merge);
    shop.write("jobs/main.toml", step("result", joined, "") + &last);
    shop.fails("run", 2, &["`result`", "feeds no merge"]);

    // Each shard of `few` would hold all the names again.
    let few = step("few", "select id as number from sales limit 5000", "");
    let named = step(
        "result",
        "select number, who from few join sales on id = number",
        "",
    );
    shop.write("jobs/main.toml", few + &named);
    shop.fails("run", 2, &["`result`", "the 40,000 rows of a join"]);

    // These hold next to nothing, however large their table is.
    for (query, expected) in [
        (
            "select amount as a, count(who) as n from sales group by 1",
            "1.00,20000|2.00,20000",
        ),
        (
            "select max(a.amount), count(*) from sales a join sales b using (id)",
            "2.00,40000",
        ),
        ("select count(distinct who) from sales", "20000"),
        (
            "select max(a.amount), count(*) from sales a full join sales b using (id)",
            "2.00,40000",
        ),
        (
            "select count(*) from sales a where exists (select * from sales b where b.id = a.id)",
            "40000",
        ),
        (
            "select count(*) from (select a.* from (select id from sales) a join sales b using (id))",
            "40000",
        ),
        (
            "select count(*), max(length(b.who)) from sales a join sales b using (id) where b.id = '7'",
            "1,1000",
        ),
    ] {
        change(query);
        assert!(!shop.ok("run").contains("shards"), "{query}");
        assert_eq!(shop.value("select * from result"), expected);
    }
}
