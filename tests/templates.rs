//! Each template finds the truth that its simulator planted.

use crate::support::{MEASURES, Sandbox, assert_has, repository, sorted};

fn truth(simulator: &str) -> Vec<String> {
    marketkit::simulate::simulator(simulator)
        .unwrap()
        .run(marketkit::simulate::SAMPLE_SEED, None)
        .truth
        .unwrap()
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect()
}

/// Every template that the binary lists.
pub fn template_names() -> Vec<String> {
    let listed = Sandbox::new().ok("templates");
    let starts = listed
        .lines()
        .filter(|line| line.starts_with(|c: char| c.is_ascii_lowercase()));
    let names: Vec<String> = starts
        .filter_map(|line| line.split([' ', ':']).next())
        .map(str::to_owned)
        .collect();
    assert!(names.len() >= 17, "{listed}");
    names
}

/// Each then runs alone in its tutorial, and in the test of its planted truth.
#[test]
fn every_template_is_generated_and_checked_alone() {
    let shop = Sandbox::new();
    for template in template_names() {
        let tutorial =
            std::fs::read_to_string(repository().join(format!("book/src/tutorials/{template}.md")))
                .unwrap();
        assert_has(
            &tutorial,
            &[
                &format!("$ marketkit new {template} "),
                &format!("(pictures/{template}.png)"),
            ],
        );
        // The parties of a clean room get their files from one another's runs.
        shop.ok(&format!(
            "new {template} {template} {}",
            if template == "clean-room" {
                "--run"
            } else {
                ""
            }
        ));
        let found = walkdir::WalkDir::new(shop.path(&template))
            .into_iter()
            .flatten();
        let projects: Vec<_> = found
            .filter(|file| file.file_name() == "marketkit.toml")
            .collect();
        assert!(!projects.is_empty(), "{template}");
        for folder in projects.iter().map(|file| file.path().parent().unwrap()) {
            assert_has(
                &shop.ok(&format!("-C '{}' check", folder.display())),
                &["the project is valid"],
            );
        }
    }
}

#[test]
fn rfm_finds_the_planted_customers_and_those_who_have_left() {
    let shop = Sandbox::template("rfm");
    shop.add_truth("orders");
    shop.ok("run");
    assert_eq!(
        shop.query(MEASURES),
        shop.query(&MEASURES.replace("customer_rfm", "truth"))
    );
    assert_eq!(shop.query(MEASURES).len(), 1_000);
    let alive = |segments: &str| {
        shop.number(&format!(
            "select avg(is_alive) from customer_rfm join truth using (customer_id) where segment in ({segments})"
        ))
    };
    assert!(alive("'At risk', 'Cannot lose'") < 0.25 && alive("'Champions', 'New'") > 0.75);

    let page = shop.page();
    let headings = [
        "Revenue by week",
        "What to do next",
        "Segment sizes and revenue",
        "Moves between segments",
        "Customers by recency and frequency",
        "Cluster profiles",
        "What each score means",
        "How this was made",
    ];
    assert!(
        headings
            .map(|heading| page.find(heading).expect(heading))
            .is_sorted()
    );
    let buyers =
        shop.value("select count(distinct customer_id) from orders where amount > 0 and ordered_at >= '2025-12-04'");
    assert_has(&page, &[&format!("Buyers {buyers} ▼")]);
}

#[test]
fn the_customer_templates_have_the_same_orders() {
    let orders = |template: &str| {
        let text = Sandbox::template(template).read("data/orders.csv");
        text.lines()
            .map(|line| line.rsplit_once(',').unwrap().0.to_owned())
            .collect::<Vec<_>>()
    };
    assert!(orders("rfm") == orders("churn-features"));
}

#[test]
fn rfm_finds_four_planted_kinds_of_customer_as_segments_and_clusters() {
    let shop = Sandbox::new();
    shop.ok("simulate customer-kinds planted");
    shop.ok("new rfm . --data orders=planted/orders.csv");
    shop.add_truth("customer-kinds");
    shop.ok("run");
    assert_eq!(
        shop.query(MEASURES),
        shop.query(&MEASURES.replace("customer_rfm", "truth"))
    );
    assert_eq!(shop.query(MEASURES).len(), 500);

    let share = |kind: &str, segments: &str| {
        shop.value(&format!("select avg(segment in ({segments})) >= 0.9 from customer_rfm join truth using (customer_id) where kind = '{kind}'"))
    };
    assert_eq!(share("regular", "'Champions', 'Loyal'"), "true");
    assert_eq!(share("lapsed", "'At risk', 'Cannot lose'"), "true");
    assert_eq!(share("one_off", "'Lost', 'Hibernating', 'Cooling'"), "true");
    let purity = "with n as (select kind, cluster, count(*) as n from customer_clusters join truth using (customer_id) group by 1, 2) \
        select count(distinct cluster), sum(n) >= 490 from (select * from n qualify rank() over (partition by kind order by n desc) = 1)";
    assert_eq!(shop.value(purity), "4,true");
    assert_eq!(shop.value("select count(*) from cluster_profiles"), "4");
}

#[test]
fn the_samples_in_datasets_are_what_the_simulator_makes() {
    let shop = Sandbox::new();
    shop.ok("simulate orders .");
    for name in ["orders.csv", "orders_truth.csv"] {
        assert!(
            shop.read(name)
                == std::fs::read_to_string(repository().join("datasets").join(name)).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn dead_letters_merges_ten_keeps_two_and_then_rests() {
    let shop = Sandbox::template("dead-letters");
    shop.ok("run");
    assert_eq!(shop.value("select count(*) from records"), "10");
    assert_eq!(
        shop.value(
            "select line, reason like '%cut short', reason like '%2023-02-29%' from rejects"
        ),
        "4,true,false|9,false,true"
    );
    assert_has(&shop.ok("run"), &["nothing new"]);
    assert_eq!(
        shop.value("select subject from alert_log"),
        "2 records could not be read"
    );

    shop.write(
        "data/incoming/batch-2.jsonl",
        "{\"record_id\": \"R01\", \"recorded_at\": \"2023-03-01\", \"value\": 1}\n",
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*), max(value) filter (where record_id = 'R01') from records"),
        "10,1.00"
    );
    assert_eq!(shop.value("select count(*) from alert_log"), "1");
}

#[test]
fn backfill_counts_each_days_lines() {
    let shop = Sandbox::template("backfill");
    shop.ok("backfill --base 2023-02-10 --window '(-4,-2],0' --parallel 2");
    let file = shop.read("data/visits/2023-02.csv");
    let expected = ["2023-02-07", "2023-02-08", "2023-02-10"]
        .map(|day| format!("{day},{}", file.matches(day).count()));
    assert_eq!(
        shop.query("select day, visit_count from daily_traffic order by day"),
        expected
    );
    assert_has(
        &shop.page(),
        &[&format!(
            "Days run 3 Visits {}",
            shop.value("select sum(visit_count) from daily_traffic")
        )],
    );
}

#[test]
fn the_rollup_finds_the_planted_users_a_month_at_a_time() {
    let shop = Sandbox::template("incremental-rollup");
    std::fs::rename(shop.path("data/visits/2023-02.csv"), shop.path("later.csv")).unwrap();
    shop.ok("run");
    std::fs::rename(shop.path("later.csv"), shop.path("data/visits/2023-02.csv")).unwrap();
    assert_has(&shop.ok("run"), &["read only the new rows"]);
    assert_eq!(
        shop.query("select * from monthly_users order by 1, 2"),
        sorted(truth("visits"))
    );
    assert_eq!(
        shop.value("select country from monthly_top_ten where month = '2023-02-01'"),
        "US|DE|GB|FR|IN|BR|JP|ES|NL|SE"
    );
}

#[test]
fn the_rolling_window_finds_the_planted_burst() {
    let mut shop = Sandbox::template("rolling-window");
    shop.edit(
        "jobs/rolling-window.toml",
        "every = \"5 minutes\"",
        "every = \"5 minutes\", start = \"2025-03-01 21:00\"",
    );
    shop.set_clock("2025-03-01 21:36");
    shop.ok("schedule --once");
    // Each five minutes of the burst add fifteen views to the usual sixty.
    assert_eq!(
        shop.value("select views from hourly_views order by window_end"),
        "60|75|90|105|120|135|150|150"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &["ended at 2025-03-01 21:30, with 150 views"],
    );
    assert_has(&shop.page(), &["Views in the hour 150"]);
}
