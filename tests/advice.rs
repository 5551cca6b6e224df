//! Plans that move money only where it is likely to pay, and figures that claim no more than they
//! show.

use marketkit::ads::Lift;
use marketkit::core::frame;
use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has};

/// Its platform, name, conversions for 100 a day, and the days on which it runs.
type Campaign<'a> = (&'a str, &'a str, u32, &'a dyn Fn(u64) -> bool);

/// With sixty days of data.
fn ads(campaigns: &[Campaign], settings: &str) -> Sandbox {
    let (shop, mut text) = (
        Sandbox::new(),
        String::from("date,platform,campaign,spend,conversions\n"),
    );
    for day in 0..60 {
        let date = chrono::NaiveDate::from_ymd_opt(2025, 1, 2).unwrap() + chrono::Days::new(day);
        for (platform, name, conversions, _) in campaigns.iter().filter(|campaign| campaign.3(day))
        {
            text += &format!("{date},{platform},{name},100,{conversions}\n");
        }
    }
    shop.write("ads.csv", text);
    shop.ok(&format!(
        "new ad-spend . --data ads=ads.csv {settings} --run"
    ));
    shop
}

#[test]
fn a_plan_holds_what_follows_demand_and_gives_nothing_to_what_was_switched_off() {
    const CHANGES: &str = "select campaign, sign(change) from budget_proposal order by 1";
    // The data ends on a Sunday.
    let (always, stopped, weekdays) = (
        |_| true,
        |day| day < 57 && !(40..46).contains(&day),
        |day| !(2..4).contains(&(day % 7)),
    );
    let campaigns: [Campaign; 5] = [
        ("A", "Brand", 90, &always),
        ("A", "Good", 30, &always),
        ("A", "Poor", 5, &always),
        ("A", "Stopped", 60, &stopped),
        ("B", "Weekdays", 5, &weekdays),
    ];
    let shop = ads(&campaigns, "");
    let changes = shop.query(CHANGES);
    assert_eq!(changes[..3], ["Brand,0", "Good,1", "Poor,-1"]);
    assert_eq!(changes.len(), 4);
    assert_has(
        &shop.value("select note from budget_proposal where campaign = 'Brand'"),
        &["follows demand", "holdout"],
    );
    assert_eq!(
        shop.value("select campaign, round(threshold, 1), verdict from campaign_verdicts where campaign in ('Poor', 'Weekdays') order by 1"),
        // The others spent 17,100 on 10,260 conversions.
        "Poor,1.7,loser|Weekdays,,nothing to compare with"
    );
    shop.edit("jobs/ad-spend.toml", "\"brand\",", "");
    shop.ok("run");
    assert_eq!(shop.query(CHANGES)[0], "Brand,1");

    let brand = |budget: u32| {
        ads(&campaigns[..3], &format!("--set budget={budget}"))
            .number("select planned_spend from budget_proposal where campaign = 'Brand'")
    };
    assert_eq!([brand(4_200), brand(10_000)], [1_400.0, 2_800.0]);
}

#[test]
fn attribution_moves_nothing_to_channels_that_follow_demand() {
    let shop = Sandbox::new();
    shop.write(
        "paths.csv",
        "path,conversions\nBrand Search,900\nSocial,300\nVideo,100\n",
    );
    shop.write(
        "spend.csv",
        "channel,spend\nBrand Search,100\nSocial,1000\nVideo,1000\n",
    );
    shop.ok(
        "new attribution . --data paths=paths.csv --data spend=spend.csv --set models=first_touch,last_touch --run",
    );
    assert_eq!(
        shop.value("select channel, change from budget_moves order by 1"),
        "Brand Search,0.00|Social,100.00|Video,-100.00"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &["The plan gives no more to Brand Search", "random holdout"],
    );
}

#[test]
fn lift_allows_for_what_people_did_before_and_claims_nothing_for_unlike_groups() {
    // After is twice before, plus 3 for the mailed, plus or minus 1. The mailed happen to be
    // `ahead` before.
    let lifts = |ahead: f64| {
        let people = || {
            (0..80).map(|person| {
                (
                    person >= 40,
                    f64::from(person / 2 % 20),
                    f64::from(person % 2 * 2 - 1),
                )
            })
        };
        let before = |(is_mailed, own, _): (bool, f64, f64)| own + ahead * f64::from(is_mailed);
        let after =
            |person: (bool, f64, f64)| 2.0 * before(person) + 3.0 * f64::from(person.0) + person.2;
        let rows = df!(
            "variant" => people().map(|person| if person.0 { "mailed" } else { "control" }).collect::<Vec<_>>(),
            "earlier" => people().map(before).collect::<Vec<_>>(),
            "revenue" => people().map(after).collect::<Vec<_>>(),
        );
        Lift::on(["revenue"])
            .before("revenue", "earlier")
            .measure(rows.unwrap())
            .unwrap()
            .lifts()
            .unwrap()
    };
    let (alike, unlike) = (lifts(1.0), lifts(8.0));
    let figure = |name: &str| frame::floats(&alike, name).unwrap()[0].unwrap();
    // The rates differ by 5. What is left has a variance of 40/39 in each group, and t is 1.9908
    // for 78 degrees of freedom.
    assert!((figure("difference") - 3.0).abs() < 1e-9);
    assert!((figure("difference_upper") - 3.0 - 1.9908 * (2.0_f64 / 39.0).sqrt()).abs() < 1e-4);
    // The variance of 0 to 19 is 33.25.
    assert!((figure("variance_reduction") - 133.0 / 134.0).abs() < 1e-9);
    assert_eq!(
        [&alike, &unlike].map(|rows| frame::texts(rows, "verdict").unwrap()[0]),
        [Some("higher"), Some("groups differed before")]
    );
}

#[test]
fn the_template_checks_a_holdout_against_earlier_orders() {
    let shop = Sandbox::new();
    let group = |person: u32| {
        if person < 30 {
            ("mailed", 100 + person)
        } else {
            ("control", person)
        }
    };
    let recipients: String = (0..60)
        .map(|person| format!("c{person},{},2025-02-15\n", group(person).0))
        .collect();
    let orders: String = (0..60)
        .flat_map(|person| {
            ["01-20", "02-20", "03-20"]
                .map(|day| format!("c{person},2025-{day},{}\n", group(person).1))
        })
        .collect();
    shop.write(
        "r.csv",
        format!("customer_id,variant,assigned_at\n{recipients}"),
    );
    shop.write("o.csv", format!("customer_id,date,amount\n{orders}"));
    let said =
        shop.ok("new campaign-reporting . --data recipients=r.csv --data orders=o.csv --run");
    assert_has(&said, &["already differed before"]);
    assert_eq!(
        shop.value("select distinct verdict from lift"),
        "groups differed before"
    );
    assert!(
        !shop
            .read("reports/index.html")
            .contains("Against its holdout")
    );
}

#[test]
fn simulated_figures_are_marked_and_never_stand_beside_real_ones() {
    const MARK: &str = "come from simulated data";
    let shop = Sandbox::new();
    shop.write(
        "ads.csv",
        "date,platform,campaign,spend,conversions,revenue\n2025-03-01,Google,A,100,9,900\n",
    );
    shop.ok("new ad-spend . --data ads=ads.csv --run");
    assert!(!shop.page().contains("simulated"));
    assert_has(
        &shop.ok("add attribution --set models=linear --run"),
        &["simulated data: conversions"],
    );
    let page = shop.read("reports/index.html");
    assert!(page.matches(MARK).count() == 1 && !page.contains("id=\"returns\""));
    assert_has(
        &shop.ok("query 'select * from channel_credit'"),
        &["simulated"],
    );
    assert!(
        !shop
            .ok("query 'select * from ad_performance'")
            .contains("simulated")
    );
    shop.write(
        "touches.csv",
        "customer_id,date,channel\n7,2025-01-12,Email\n",
    );
    shop.fails(
        "add attribution --data touches=touches.csv",
        2,
        &["never mixed"],
    );

    let shop = Sandbox::template("rfm");
    shop.ok("run");
    assert_has(&shop.read("reports/index.html"), &[MARK]);
    let own: String = shop.read("data/orders.csv").replace("C0", "K0");
    shop.write("data/orders.csv", own);
    shop.ok("run");
    assert!(!shop.read("reports/index.html").contains(MARK));
}
