//! Ad platforms' exports: their layouts, files that overlap, currencies, and `suggest`.

use crate::support::{Sandbox, assert_has};

const NEW: &str = "new ad-spend . --data ads=in --run";
const ROWS: &str = "select period_start, period_end, platform, campaign, currency, spend, impressions, clicks, conversions, revenue from ad_performance order by all";
const SPEND: &str = "select sum(spend) from ad_performance";

const GOOGLE: &str = "Campaign report\n\"1 March 2025 - 31 March 2025\"\n\
Campaign status,Campaign,Optimisation score,Search impr. share,Currency code,Cost,Impr.,Clicks,Conversions,Conv. value\n\
Enabled,\"Brand, UK\", --,< 10%,GBP,\"1,200.50\",\"12,000\",300,10.50,900.00\n\
Paused,Total: Home,80.5,12.5%,GBP,0.25,5,0, --, --\n\
Total: Campaigns, --, --,< 10%,GBP,\"1,200.76\",\"12,005\",300,10.50,900.00\n\
Total: Account,,,,GBP,\"1,500.00\",\"13,000\",310,10.50,900.00\n";
const GOOGLE_ROWS: [&str; 2] = [
    "2025-03-01,2025-03-31,Google Ads,\"Brand, UK\",GBP,1200.50,12000.00,300.00,10.50,900.00",
    "2025-03-01,2025-03-31,Google Ads,Total: Home,GBP,0.25,5.00,0.00,,",
];

fn project(files: &[(&str, &str)]) -> Sandbox {
    let shop = Sandbox::new();
    files
        .iter()
        .for_each(|(name, text)| shop.write(&format!("in/{name}"), text));
    shop
}

fn rows_of(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let shop = Sandbox::new();
    shop.write("in/a.csv", bytes);
    shop.ok(NEW);
    shop.query(&ROWS.replace("order by all", "order by 1, 4"))
}

/// A Google report by day, from `DAY:CAMPAIGN:COST` for days of March.
fn daily(rows: &str) -> String {
    let row = |row: &str| format!("2025-03-{}\n", row.replace(':', ","));
    format!(
        "Day,Campaign,Cost,Impr.\n{}",
        rows.split(' ')
            .map(|own| row(&format!("{own}:10")))
            .collect::<String>()
    )
}

#[test]
fn google_is_read_in_both_forms_and_its_total_is_compared() {
    let shop = project(&[("a.csv", GOOGLE)]);
    assert!(!shop.ok(NEW).contains("total row says"));
    assert_eq!(shop.query(&ROWS.replace("all", "4")), GOOGLE_ROWS);
    assert_eq!(
        shop.value("select reason, rows, sum_of_rows, own_total, difference from reconciliation"),
        ",2,,,|total row,2,1200.75,1200.76,-0.01"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &["it needs figures by day", "claims every conversion"],
    );

    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(GOOGLE.as_bytes());
    let tabbed: String = reader
        .records()
        .map(|record| Vec::from_iter(&record.unwrap()).join("\t") + "\n")
        .collect();
    assert_eq!(
        rows_of(
            format!("\u{feff}{tabbed}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>()
        ),
        GOOGLE_ROWS
    );

    let cut_short = project(&[("a.csv", &GOOGLE.replace("\"1,200.50\"", "200.50"))]);
    assert_has(
        &cut_short.ok(NEW),
        &["add up to 200.75, but its total row says 1,200.76"],
    );
    assert_eq!(cut_short.value(SPEND), "200.75");
}

#[test]
fn google_in_micros_by_week_and_by_month() {
    let micros = "segments.date,campaign.name,customer.currency_code,metrics.cost_micros,metrics.conversions_value\n2025-03-01,A,EUR,1234567,2.5\n";
    assert_eq!(
        rows_of(micros),
        ["2025-03-01,2025-03-01,Google Ads,A,EUR,1.234567,,,,2.50"]
    );
    let weeks = "Campaign report\n\"March 5, 2025 - March 12, 2025\"\nWeek,Campaign,Cost,Impr.\n2025-03-03,A,1,1\n2025-03-10,A,2,1\n2025-03-10,Total: Account,2,1\n";
    assert_eq!(
        rows_of(weeks),
        [
            "2025-03-05,2025-03-09,Google Ads,A,,1.00,1.00,,,",
            "2025-03-10,2025-03-12,Google Ads,A,,2.00,1.00,,,"
        ]
    );
    assert_eq!(
        rows_of("Month,Campaign,Cost,Impr.\nFebruary 2024,A,1,1\n"),
        ["2024-02-01,2024-02-29,Google Ads,A,,1.00,1.00,,,"]
    );
    assert_eq!(
        rows_of("Campaign report\nAll time\nCampaign,Cost,Impr.\nA,1,1\n"),
        [",,Google Ads,A,,1.00,1.00,,,"]
    );
}

#[test]
fn metas_results_are_conversions_only_where_their_type_says_so() {
    let meta = "Reporting starts,Reporting ends,Campaign name,Results,Result indicator,Amount spent (EUR),Impressions,Link clicks\n\
        2025-03-01,2025-03-07,,,,60,3000,\n\
        2025-03-01,2025-03-07,Sales,4,actions:offsite_conversion.fb_pixel_purchase,30,1000,20\n\
        2025-03-01,2025-03-07,Traffic,500,actions:link_click,20,1000,500\n\
        2025-03-01,2025-03-07,Unlucky,,,10,1000,\n";
    let ends = [
        "Sales,EUR,30.00,1000.00,20.00,4.00,",
        "Traffic,EUR,20.00,1000.00,500.00,,",
        "Unlucky,EUR,10.00,1000.00,0.00,0.00,",
    ];
    assert_eq!(
        rows_of(meta),
        ends.map(|end| format!("2025-03-01,2025-03-07,Meta,{end}"))
    );
}

#[test]
fn microsoft_tiktok_and_linkedin_are_read_without_their_preambles_and_totals() {
    let microsoft = "\"Report Name: Weekly\"\n\"Report Time: 3/4/2025, 3/6/2025\"\n\"Time Zone: (GMT-08:00) Pacific Time; Tijuana\"\n\"Report Aggregation: Weekly\"\n\"Rows: 1\"\n\n\
        \"TimePeriod\",\"CampaignName\",\"CurrencyCode\",\"Spend\",\"Revenue\"\n\"2025-03-02\",\"A\",\"USD\",\"12.50\",\"1,000.00\"\n\n\"©2025 Microsoft Corporation. All rights reserved. \"\n";
    assert_eq!(
        rows_of(microsoft),
        ["2025-03-02,2025-03-08,Microsoft Advertising,A,USD,12.50,,,,1000.00"]
    );
    let summary = microsoft
        .replace("Weekly", "Summary")
        .replace("\"TimePeriod\",", "")
        .replace("\"2025-03-02\",", "");
    assert_eq!(
        rows_of(summary),
        ["2025-03-04,2025-03-06,Microsoft Advertising,A,USD,12.50,,,,1000.00"]
    );

    let tiktok = "Campaign name,By Day,Cost,Impressions,Clicks (destination),Conversions,Currency\nA,2025-03-01,5.5,100,3,1,USD\nTotal of 1 results,-,5.5,100,3,1,USD\n";
    assert_eq!(
        rows_of(tiktok),
        ["2025-03-01,2025-03-01,TikTok,A,USD,5.50,100.00,3.00,1.00,"]
    );

    let linkedin = "Campaign Performance Report (in UTC)\n\"Report Start: March 1, 2025, 12:00 AM\"\n\"Report End: March 3, 2025, 11:59 PM\"\n\n\
        Start Date (in UTC)\tCampaign Name\tCurrency\tTotal Spent\n3/1/2025\tA\tUSD\t7.25\n";
    assert_eq!(
        rows_of(linkedin),
        ["2025-03-01,2025-03-03,LinkedIn,A,USD,7.25,,,,"]
    );
    assert_eq!(
        rows_of(format!("{linkedin}3/2/2025\tA\tUSD\t1\n")),
        [
            "2025-03-01,2025-03-01,LinkedIn,A,USD,7.25,,,,",
            "2025-03-02,2025-03-02,LinkedIn,A,USD,1.00,,,,"
        ]
    );
}

#[test]
fn a_report_without_rows_says_so_and_one_without_spend_is_refused() {
    let empty = project(&[(
        "a.csv",
        "Campaign report\nAll time\nCampaign status,Campaign,Budget\n",
    )]);
    assert_has(
        &empty.ok(NEW),
        &["in/a.csv is a Google Ads report with no rows"],
    );
    assert_eq!(empty.value("select count(*) from ad_performance"), "0");
    let keywords = project(&[(
        "a.csv",
        "\"Report Aggregation: Summary\"\n\n\"CampaignId\",\"Keyword\",\"Clicks\"\n\"1\",\"hat\",\"3\"\n",
    )]);
    keywords.fails(
        NEW,
        2,
        &["a Microsoft Advertising report, but it has no spend column"],
    );
}

#[test]
fn an_unknown_language_gets_the_flags_that_read_it() {
    let shop = project(&[(
        "a.csv",
        "Kampanjrapport\n1 mars 2025 - 31 mars 2025\nKampanj;Kostnad;Klick\nVår;1 200,50;7\nTotalt: konto;1 200,50;7\n",
    )]);
    shop.fails(
        NEW,
        2,
        &[
            "`Kostnad`",
            "--map ads.spend=COLUMN --map ads.campaign=COLUMN",
            "--map ads.clicks=COLUMN",
        ],
    );
    shop.fails(
        &format!("{NEW} --map ads.spend=Kostnad --map ads.campaign=Kampanj --map ads.clicks=Klik"),
        2,
        &["did you mean `Klick`"],
    );
    shop.ok(&format!(
        "{NEW} --map ads.spend=Kostnad --map ads.campaign=Kampanj --map ads.clicks=Klick"
    ));
    assert_eq!(
        shop.query(&ROWS.replace("all", "1")),
        ["2025-03-01,2025-03-31,Other,Vår,,1200.50,,7.00,,"]
    );
}

#[test]
fn a_projects_own_layout_is_used_and_an_edit_reads_the_files_again() {
    let shop = project(&[("a.csv", "When,Pin set,Outlay\n2025-03-01,A,2500000\n")]);
    let layout = "title = 'a Pins report'\nrecognise = [['Pin set']]\nperiod = [{ start = ['When'] }]\n[feeds.ads.fields]\nplatform.text = 'Pins'\ncampaign = 'Pin set'\nspend = { column = 'Outlay', micros = false }\n";
    shop.write("layouts/pins.toml", layout);
    assert_has(&shop.ok(NEW), &["1 file read as a Pins report"]);
    shop.edit("layouts/pins.toml", "false", "true");
    shop.ok("run");
    assert_eq!(
        shop.value("select platform, spend from ad_performance"),
        "Pins,2.50"
    );
    shop.edit("layouts/pins.toml", "recognise", "recognize");
    shop.fails(
        "check",
        2,
        &["layouts/pins.toml:2", "did you mean `recognise`"],
    );
}

#[test]
fn a_newer_export_replaces_what_it_restates_and_leaves_the_rest() {
    let shop = project(&[("a.csv", &daily("01:A:10 01:A:10 01:B:5 02:A:7 02:B:6"))]);
    shop.ok(NEW);
    assert_eq!(shop.value(SPEND), "38.00");
    shop.write("in/b.csv", daily("01:a:21 02:A:9 03:A:1"));
    assert_has(
        &shop.ok("run"),
        &["in/b.csv replaces 3 rows of in/a.csv: a spend of 27.00 becomes 30.00"],
    );
    assert_eq!(shop.value(SPEND), "42.00");
    assert_eq!(
        shop.value("select reason, rows, amount from reconciliation"),
        ",5,42.00|replaced by a newer file,3,27.00"
    );
    shop.write(
        "in/meta.csv",
        "Day,Campaign name,Amount spent\n2025-03-01,A,100\n",
    );
    shop.ok("run");
    assert_eq!(shop.value(SPEND), "142.00");
    shop.ok("forget file b.csv");
    assert_eq!(shop.value(SPEND), "138.00");
}

#[test]
fn settled_days_that_differ_widely_stop_the_run_until_the_account_is_named() {
    let (ours, theirs) = (
        daily("01:A:10 02:A:10 20:A:10"),
        daily("01:A:50 02:A:50 20:A:50"),
    );
    let shop = project(&[("a.csv", &ours)]);
    shop.ok(NEW);
    shop.write("in/b.csv", &theirs);
    shop.fails(
        "run",
        1,
        &[
            "a spend of 30.00 becomes 150.00",
            "may be of another account",
            "subfolder",
        ],
    );
    assert_eq!(shop.value(SPEND), "30.00");
    for (file, account) in [("a", "uk"), ("b", "us")] {
        std::fs::create_dir_all(shop.path(&format!("in/{account}/2025-03"))).unwrap();
        std::fs::rename(
            shop.path(&format!("in/{file}.csv")),
            shop.path(&format!("in/{account}/2025-03/{file}.csv")),
        )
        .unwrap();
    }
    shop.ok("run");
    assert_eq!(
        shop.value("select account, sum(spend) from ad_performance group by 1 order by 1"),
        "uk,30.00|us,150.00"
    );

    let with_account = |text: &str, name: &str| {
        text.replace("Day,", "Account,Day,")
            .replace("\n2025", &format!("\n{name},2025"))
    };
    let named = project(&[
        ("a.csv", &with_account(&ours, "One")),
        ("b.csv", &with_account(&theirs, "Two")),
    ]);
    named.ok(NEW);
    named.write("in/c.csv", with_account(&daily("01:A:99"), "One"));
    named.ok("run");
    assert_eq!(named.value(SPEND), "269.00");
}

#[test]
fn periods_that_overlap_in_part_and_two_grains_are_never_summed() {
    let of_range = |range: &str| format!("Campaign report\n{range}\nCampaign,Cost,Impr.\nA,10,1\n");
    let by_group = "Day,Campaign,Ad group,Cost,Impr.\n2025-03-01,A,G,4,1\n";
    let by_ad = "Day,Ad name,Amount spent\n2025-03-01,X,4\n";
    for (first, second, why) in [
        (
            of_range("1 March 2025 - 20 March 2025"),
            of_range("15 March 2025 - 31 March 2025"),
            "overlap only in part",
        ),
        (
            of_range("1 March 2025 - 20 March 2025"),
            daily("02:A:1"),
            "overlap only in part",
        ),
        (
            of_range("All time"),
            daily("02:A:1"),
            "overlap only in part",
        ),
        (daily("01:A:4"), by_group.into(), "two grains"),
        (
            by_ad.replace("Ad name", "Campaign name"),
            by_ad.into(),
            "two grains",
        ),
    ] {
        project(&[("a.csv", &first), ("b.csv", &second)]).fails(
            NEW,
            1,
            &["in/a.csv has", "in/b.csv has", why],
        );
    }
    let apart = project(&[("a.csv", &daily("01:B:1 02:A:2")), ("b.csv", by_group)]);
    apart.ok(NEW);
    assert_eq!(apart.value(SPEND), "7.00");
}

#[test]
fn currencies_convert_by_the_days_rate_and_a_missing_one_is_named() {
    let meta = "Day,Campaign name,Amount spent (IDR)\n2025-03-06,A,1000000\n2025-03-08,A,2000000\n";
    let shop = project(&[("google.csv", GOOGLE), ("meta.csv", meta)]);
    shop.fails(
        "new ad-spend one --data ads=in --run",
        1,
        &["GBP and IDR", "--set currency=CODE --data rates=FILE"],
    );
    // 8 March is a Saturday, and these rates skip weekends.
    let rupiah: String = [3, 4, 5, 6, 7]
        .map(|day| format!("2025-03-0{day},IDR,0.0000{day}125\n"))
        .concat();
    shop.write(
        "rates.csv",
        format!(
            "date,currency,rate\n2025-03-03,GBP,1.1\n2025-03-28,GBP,1.3\n2025-04-01,GBP,9\n{rupiah}"
        ),
    );
    shop.ok(&format!("{NEW} --data rates=rates.csv --set currency=EUR"));
    let converted = "select original_currency, currency, sum(spend) from ad_performance group by 1, 2 order by 1";
    assert_eq!(shop.value(converted), "GBP,EUR,1440.90|IDR,EUR,203.75");
    assert_eq!(
        shop.value("select count(amount) from reconciliation where source = 'ads'"),
        "0"
    );
    shop.append("in/meta.csv", "2025-03-10,A,5");
    shop.fails("run", 1, &["no rate from IDR to EUR on 2025-03-10"]);

    let crossed = project(&[("google.csv", GOOGLE)]);
    crossed.write(
        "rates.csv",
        "date,base,quote,rate\n2025-03-03,EUR,GBP,0.8\n2025-03-03,EUR,USD,1.6\n",
    );
    crossed.ok(&format!("{NEW} --data rates=rates.csv --set currency=USD"));
    assert_eq!(crossed.value(converted), "GBP,USD,2401.50");
}

#[test]
fn suggest_names_each_file_and_every_command_that_it_prints_runs() {
    let shop = project(&[
        ("google 1.csv", GOOGLE),
        ("google 2.csv", &GOOGLE.replace("March", "May")),
        (
            "keywords.csv",
            "\"Report Aggregation: Summary\"\n\n\"CampaignId\",\"Keyword\",\"Clicks\"\n\"1\",\"hat\",\"3\"\n",
        ),
        ("orders.csv", crate::support::ORDERS),
        ("shopify.csv", crate::shop_exports::SHOPIFY),
        ("shoe sizes.csv", "size,width\n41,3\n"),
    ]);
    let printed = shop.ok("suggest in");
    assert_has(
        &printed,
        &[
            "google 1.csv: a Google Ads report\n",
            "keywords.csv: a Microsoft Advertising report, but it has no spend column",
            "orders.csv: a table of orders",
            "shoe sizes.csv: a table that no template",
        ],
    );
    let commands: Vec<&str> = printed
        .lines()
        .filter_map(|line| line.strip_prefix("marketkit "))
        .collect();
    assert_eq!(
        commands
            .iter()
            .map(|command| command.split(' ').nth(1).unwrap())
            .collect::<Vec<_>>(),
        [
            "ad-spend",
            "campaign-reporting",
            "churn-features",
            "churn-features",
            "cohorts",
            "cohorts",
            "recommendations",
            "rfm",
            "rfm"
        ],
        "{printed}"
    );
    commands
        .into_iter()
        .for_each(|command| _ = shop.ok(command));
    assert_has(
        &shop.ok(&format!("-C ad-spend query '{SPEND}'")),
        &["2401.50"],
    );
}

#[test]
fn the_same_spend_in_another_shape_is_not_counted_twice() {
    let spend = |files: &[(&str, &str)]| {
        let shop = project(files);
        shop.ok(NEW);
        shop.value(SPEND)
    };
    let google = daily("01:Brand:10");
    assert_eq!(
        spend(&[
            ("old/a.csv", &google),
            ("week 14/b.csv", &daily("01:Brand:10 02:Brand:1"))
        ]),
        "11.00"
    );
    assert_eq!(
        spend(&[
            ("a.csv", &google),
            (
                "b.csv",
                "date,platform,campaign,spend\n2025-03-01,google,Brand,10\n"
            )
        ]),
        "10.00"
    );
    let pivot = "Campaign name,Gender,Amount spent (USD),Day\nV,All,100,2025-03-01\nV,male,60,2025-03-01\nV,female,40,2025-03-01\n";
    assert_eq!(spend(&[("a.csv", pivot)]), "100.00");
    let terms = "Day,Search term,Campaign,Cost,Impr.\n2025-03-01,shoes,Brand,4,3\n";
    project(&[("a.csv", &google), ("b.csv", terms)]).fails(NEW, 1, &["two grains"]);
}

#[test]
fn currencies_that_could_be_read_two_ways_are_refused() {
    project(&[(
        "a.csv",
        "date,campaign,Spend (GBP),Revenue (USD)\n2025-03-01,A,100,300\n",
    )])
    .fails(NEW, 1, &["different currencies"]);
    let shop = project(&[(
        "a.csv",
        "Campaign name,Amount spent (USD),Reporting starts,Reporting ends\nV,100,2025-01-01,2025-03-31\n",
    )]);
    shop.write(
        "rates.csv",
        "date,base,currency,rate\n2025-01-01,EUR,USD,1.25\n",
    );
    let new = "--data ads=in --data rates=rates.csv --set currency=EUR --run";
    shop.fails(&format!("new ad-spend a {new}"), 2, &["direction open"]);
    let new = format!("{new} --map rates.currency=base --map rates.to_currency=currency");
    shop.fails(
        &format!("new ad-spend b {new}"),
        1,
        &["no rate from USD to EUR from 2025-01-01 to 2025-03-31"],
    );
    shop.ok(&format!("new ad-spend . {new} --set rates_valid_for=90d"));
    assert_eq!(shop.value(SPEND), "80.00");
}
