//! The report: a job's own charts, its figures, its look, and the ways of sharing it.

use crate::support::{ORDERS, Sandbox, assert_has, step};

const SOURCE: &str = r#"currency = "€"
[sources.ads]
path = "ads.csv"
event_time = "day"
fields = { day = { type = "timestamp" }, channel = { type = "text" }, campaign = { type = "text" }, spend = { type = "money" }, revenue = { type = "money" } }
"#;

const JOB: &str = r#"[[step]]
name = "days"
stage = "sql"
query = "select * from ads"
chart = [
  { kind = "kpi", x = "day", y = ["spend", "roas"], period = "7d", channel = "channel", ratios.roas = ["revenue", "spend"] },
  { kind = "line", x = "day", y = "spend", series = "channel", channel = "channel", title = "Spend by day" },
  { kind = "table", x = "campaign", y = ["spend", "roas"], date = "day", channel = "channel", ratios.roas = ["revenue", "spend"], title = "Campaigns" },
  { kind = "bar", x = "campaign", y = "spend" },
  { kind = "area", x = "day", y = "revenue", series = "campaign", every = "7d" },
  { kind = "scatter", x = "spend", y = "revenue", series = "channel" },
  { kind = "heatmap", x = "channel", y = "campaign", value = "spend" },
]
"#;

/// Sixteen campaigns for four weeks. Campaign `c` spends 100 + `c` + `d` on day `d`, and brings 50
/// `c` + 20 `d`.
pub fn ads_project() -> Sandbox {
    let (shop, mut rows) = (
        Sandbox::new(),
        String::from("day,channel,campaign,spend,revenue\n"),
    );
    for (day, number) in (1..=28).flat_map(|day| (1..=16).map(move |number| (day, number))) {
        let campaign = match number {
            1 => "=cmd()".into(),
            16 => "<script>alert(1)</script>".into(),
            15 => "<b>Tom's</b> %{x} &amp;".into(),
            _ => format!("Campaign {number}"),
        };
        let (channel, spend, revenue) = (
            ["Search", "Social"][number % 2],
            100 + number + day,
            50 * number + 20 * day,
        );
        rows += &format!("2025-01-{day:02},{channel},{campaign},{spend},{revenue}\n");
    }
    shop.write("ads.csv", rows);
    shop.write("marketkit.toml", SOURCE);
    shop.write("jobs/ads.toml", JOB);
    shop.ok("run");
    shop
}

#[test]
fn figures_and_tables_are_in_the_page_itself() {
    // The last week spends 112 × (100 + 8.5 + 25) and brings 112 × (425 + 500). The week before,
    // 126.5 and 785 a row.
    let page = ads_project().page();
    assert_has(
        &page,
        &[
            "Spend €14,952 ▲ 5.5% Last 7 days, against the 7 days before",
            "ROAS 6.93 ▲ 11.7%",
        ],
    );
    assert_has(
        &page,
        &[
            "=cmd() €3,234 2.94",
            "Spend by campaign",
            "All others",
            "Ads 2025-01-28 448 1",
        ],
    );
}

#[test]
fn a_chart_that_leaves_its_period_open_goes_by_day_for_under_four_weeks() {
    let shop = ads_project();
    let chart = r#"chart = { kind = "bar", x = "day", y = "spend", every = "7d", title = "Cost by {every}" }"#;
    // Day `d` spends 16 × (108.5 + `d`).
    for (query, shown) in [
        (
            "",
            "Cost by week The figures Week from Spend 2025-01-01 €12,600",
        ),
        (
            "where day(day) > 1",
            "Cost by day The figures Day Spend 2025-01-02 €1,768",
        ),
    ] {
        shop.write("jobs/ads.toml", format!("[[step]]\nname = 'days'\nstage = 'sql'\nquery = 'select * from ads {query}'\n{chart}"));
        shop.ok("run");
        assert_has(&shop.page(), &[shown]);
    }
}

#[test]
fn a_figure_of_ones_own_has_a_human_label_and_is_rounded() {
    let query = "select 8300065.814 as aov, 0.256 as repeat_rate";
    let shop = Sandbox::sales(
        "1,a,2025-01-01,5",
        &step(
            "own",
            query,
            "chart = { kind = 'kpi', y = ['aov', 'repeat_rate'] }",
        ),
    );
    shop.prepend("marketkit.toml", "currency = 'GBP'\n");
    shop.ok("run");
    assert_has(&shop.page(), &["AOV GBP 8,300,066", "Repeat rate 25.6%"]);
}

#[test]
fn check_blames_the_step_and_the_key_of_a_wrong_chart() {
    for (chart, parts) in [
        (
            "{ kind = 'pie', y = 'amount' }",
            ["`kind` cannot be `pie`", "'pie'"],
        ),
        (
            "[{ kind = 'kpi', y = 'amount' }, { kind = 'bar', x = 'day', y = 'amuont' }]",
            ["the chart of `second`", "did you mean `amount`"],
        ),
        (
            "{ kind = 'heatmap', x = 'day', y = 'note' }",
            ["the chart of `second`", "need a `value`"],
        ),
        (
            "{ kind = 'line', x = 'day', y = 'note' }",
            ["the chart of `second`", "column `note` has the type"],
        ),
    ] {
        let first = step(
            "first",
            "select date('2025-01-01') as day, amount, 'a' as note from sales",
            "",
        );
        let shop = Sandbox::sales(
            "1,a,2025-01-01,5",
            &(first + &step("second", "select * from first", &format!("chart = {chart}"))),
        );
        shop.fails("check", 2, &parts);
    }
}

#[test]
fn a_changed_chart_needs_no_new_computing() {
    let shop = ads_project();
    shop.edit("jobs/ads.toml", "Spend by day", "Daily spend");
    shop.ok("run");
    assert_eq!(shop.statuses(), "ads:skipped days:skipped");
    assert_has(&shop.page(), &["Daily spend"]);
}

#[test]
fn a_project_sets_its_title_logo_colour_and_labels() {
    let shop = ads_project();
    shop.write("logo.svg", "<svg/>");
    let settings = "[report]\ntitle = 'Tea <b>'\nlogo = 'logo.svg'\ncolour = '#0f8a6b'\nlabels = { spend = 'Outlay', Social = 'Meta' }\n";
    shop.append("marketkit.toml", settings);
    shop.ok("report");
    assert_has(
        &shop.read("reports/index.html"),
        &[
            "<title>Tea &lt;b&gt;",
            "base64,PHN2Zy8+",
            "--brand: #0f8a6b",
        ],
    );
    assert_has(&shop.page(), &["Outlay €14,952", "2025-01-01 Meta"]);
    shop.edit("marketkit.toml", "#0f8a6b", "red}");
    shop.fails("check", 2, &["not a colour"]);
    shop.edit("marketkit.toml", "red}", "#0f8a6b");
    shop.edit("marketkit.toml", "logo.svg", "../logo.svg");
    shop.fails("check", 2, &["not a picture in the project"]);
}

#[test]
fn a_single_file_needs_nothing_beside_it_and_names_nobody_unless_asked() {
    let shop = Sandbox::rfm(&ORDERS.replace("17850", "ann@example.com"));
    let own = "say = '{who} is one.'\nchart = { kind = 'bar', x = 'who', y = 'monetary' }";
    shop.append(
        "jobs/rfm.toml",
        &step(
            "own",
            "select customer_id as who, monetary from customer_rfm",
            own,
        ),
    );
    shop.ok("run");
    assert_has(&shop.page(), &["ann@example.com is one."]);
    assert_has(
        &shop.ok("report --single-file sent.html"),
        &["that may name people"],
    );
    let sent = shop.read("sent.html");
    assert!(
        sent.contains("plotly.js")
            && !sent.contains("<script defer")
            && !sent.contains("ann@example.com")
    );
    shop.ok("report --single-file sent.html --with-people");
    assert_has(&shop.read("sent.html"), &["ann@example.com"]);
    shop.fails("report --single-file orders.csv", 2, &[".html"]);
}

#[test]
fn a_failed_check_is_at_the_top_until_a_run_succeeds() {
    let shop = ads_project();
    shop.append(
        "jobs/ads.toml",
        "[[check]]\ntable = 'days'\ncolumn = 'spend'\nmax = 143\npromise = 'spend is modest'\n",
    );
    shop.fails("run", 1, &["spend is modest"]);
    let page = shop.page();
    assert_has(
        page.split("€14,952").next().unwrap(),
        &["The last run failed", "spend is modest fails on 1 row"],
    );
    shop.edit("jobs/ads.toml", "143", "144");
    shop.ok("run");
    assert_has(&shop.page(), &["1 check passed"]);
    assert!(!shop.page().contains("failed"));
}

#[test]
fn each_new_report_can_be_sent_once() {
    let shop = ads_project();
    shop.append(
        "marketkit.toml",
        "[[alert]]\nname = 'monday'\non = 'report'\n",
    );
    shop.edit(
        "jobs/ads.toml",
        "[[step]]",
        "title = 'Ads this week'\n[[step]]",
    );
    shop.ok("run");
    shop.ok("run");
    assert_eq!(shop.value("select count(*) from alert_log"), "1");
    assert_has(
        &shop.value("select body from alert_log"),
        &["Ads this week", "- ROAS: 6.93 · ▲ 11.7%"],
    );
}

#[cfg(target_os = "linux")]
#[test]
fn open_hands_the_page_to_the_browser() {
    let shop = ads_project();
    let output = shop
        .command(crate::support::BINARY)
        .env("BROWSER", "true")
        .arg("open")
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["reports/index.html"],
    );
    Sandbox::template("rfm").fails("open", 2, &["no report yet"]);
}
