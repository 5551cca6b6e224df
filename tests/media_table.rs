//! A media mix's table from ad reports and orders, on files whose sums can be worked out by hand.

use chrono::NaiveDate;

use crate::support::{Sandbox, assert_has};

const NEW: &str = "new media-mix . --data ads=ads --data orders=orders.csv";
const RUN: &str = "run media-table";

/// `rows` on each day from a Wednesday to a Tuesday, between which lie 29 whole weeks.
fn daily(header: &str, rows: &[&str], is_kept: impl Fn(&str) -> bool) -> String {
    let days = NaiveDate::from_ymd_opt(2024, 1, 3).unwrap().iter_days();
    let days = days.take(210).map(|day| day.to_string());
    let of_day = |day: String| String::from_iter(rows.iter().map(|row| format!("{day},{row}\n")));
    format!("{header}\n") + &String::from_iter(days.filter(|day| is_kept(day)).map(of_day))
}

fn meta(rows: &[&str], is_kept: impl Fn(&str) -> bool) -> String {
    let header = "Day,Campaign name,Amount spent (USD),Impressions,Region";
    daily(header, rows, is_kept)
}

const META: [&str; 2] = ["Reels,3,90,California", "Reels,2,60,TEXAS"];

fn files() -> Sandbox {
    let shop = Sandbox::new();
    let header = "Day,Campaign,Currency code,Cost,Impr.,Region (Matched location)";
    let google = [
        "Brand search,USD,10,50,California",
        "Brand search,USD,6,50,Texas",
        "YT spring,USD,5,50,California",
    ];
    shop.write("ads/google.csv", daily(header, &google, |_| true));
    shop.write("ads/meta.csv", meta(&META, |_| true));
    let header = "Order date,Total,Status,Shipping state";
    let orders = daily(header, &["100,paid,CA", "60,paid,TX"], |_| true);
    let odd = "2024-01-10,-30,paid,CA\n2024-01-11,999,cancelled,CA\n";
    shop.write("orders.csv", orders + odd);
    shop
}

#[test]
fn whole_weeks_of_net_revenue_and_spend_are_added_up_by_geo_and_channel() {
    let shop = files();
    assert_has(&shop.ok("suggest ."), &["new media-mix "]);
    shop.ok(NEW);
    shop.ok(RUN);
    assert_eq!(
        shop.value("select min(date), max(date), count(*) from media"),
        "2024-01-08,2024-07-22,174"
    );
    assert_eq!(
        shop.query("select geo, channel, spend::int, revenue::int from media where date = '2024-01-08' order by 1, 2"),
        [
            "CA,Paid Search,70,670",
            "CA,Paid Social,21,670",
            "CA,Paid Video,35,670",
            "TX,Paid Search,42,420",
            "TX,Paid Social,14,420",
            "TX,Paid Video,0,420",
        ]
    );
    // Seven days lie outside the weeks.
    assert_eq!(
        shop.value("select source, sum(amount)::int from media_accounts where outcome <> 'in the table' group by 1 order by 1"),
        "ads,182|orders,1120"
    );

    let rule = "# { channel = \"Paid Search\"";
    shop.edit("jobs/media-table.toml", rule, &rule[2..]);
    shop.ok("set geo=none");
    shop.ok(RUN);
    assert_eq!(
        shop.value("select geo, channel, spend::int, revenue::int from media where date = '2024-01-15' order by 2"),
        "all,Brand Search,112,1120|all,Paid Social,35,1120|all,Paid Video,35,1120"
    );
}

#[test]
fn spend_without_geos_is_never_split_and_missing_spend_is_never_zero() {
    let shop = files();
    shop.ok(NEW);
    let with_meta = |rows: &[&str], is_kept: &dyn Fn(&str) -> bool| {
        shop.write("ads/meta.csv", meta(rows, is_kept));
    };
    with_meta(&["Reels,5,90,"], &|_| true);
    shop.ok(RUN);
    assert_eq!(shop.value("select distinct geo from media"), "all");
    assert_has(
        &shop.page(),
        &["The table is national", "100% of Paid Social"],
    );

    with_meta(&META, &|day| day < "2024-07-15");
    assert_has(&shop.ok(RUN), &["27 whole weeks of 29"]);

    with_meta(&META, &|day| !day.starts_with("2024-03"));
    let gap = "`Meta` has no row from 2024-03-01 to 2024-03-31";
    shop.fails(RUN, 1, &[gap, "marketkit set complete_exports=Meta"]);
    shop.ok("set complete_exports=Meta");
    let months = (1..=7).map(|month| format!("2024-0{month},Radio,USD,310\n"));
    let months = String::from_iter(months);
    shop.write(
        "ads/radio.csv",
        format!("month,platform,currency,spend\n{months}"),
    );
    shop.fails(
        RUN,
        1,
        &["totals over up to 31 days", "spread_evenly=Radio"],
    );
    shop.ok("set spread_evenly=radio");
    shop.ok(RUN);
    assert_eq!(
        shop.value("select channel, spend::int from media where date = '2024-03-04' order by 1"),
        "Paid Search,112|Paid Social,0|Paid Video,35|Radio,70"
    );
}

#[test]
fn a_geo_test_that_is_added_borrows_the_sales_and_the_tested_channels_spend() {
    let shop = files();
    let name = r#"O'Neil's \ """ads"#;
    let rows = ["7,Texas", "4,California"]
        .map(|own| format!("\"{}\",USD,{own}", name.replace('"', "\"\"")));
    let header = "date,platform,currency,spend,region";
    shop.write(
        "ads/own.csv",
        daily(header, &[&rows[0], &rows[1]], |_| true),
    );
    shop.ok(NEW);
    let channel = shell_words::quote(name);
    shop.ok(&format!("add geo-test --set channel={channel}"));
    shop.ok("run --select sales");
    assert_eq!(
        shop.value(
            "select geo, kpi::int, spend::int from sales where date = '2024-01-10' order by 1"
        ),
        "CA,70,4|TX,60,7"
    );
}
