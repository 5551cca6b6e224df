//! Rates, lift and the tables for a BI tool. The intervals are those of statsmodels 0.14 and scipy.

use marketkit::ads::{Lift, Looks, Ratio, Ratios};
use marketkit::core::frame;
use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has, lines};

#[track_caller]
fn assert_near(rows: &DataFrame, row: usize, expected: &[(&str, f64)]) {
    for (name, expected) in expected {
        let found = frame::floats(rows, name).unwrap()[row].unwrap();
        assert!(
            (found / expected - 1.0).abs() < 1e-6,
            "{name}: {found} is not {expected}"
        );
    }
}

#[test]
fn a_rate_is_a_ratio_of_sums_over_the_rows_that_have_both() {
    let rows = df!(
        "campaign" => ["a", "a", "a", "b"],
        "spend" => [40, 60, 900, 50],
        "conversions" => [Some(1), Some(3), None, Some(0)],
        "clicks" => [1, 29, 0, 0],
        "impressions" => [10, 990, 0, 0],
    );
    let ratios = Ratios::by(["campaign"])
        .sum("spend")
        .ratio(Ratio::share("ctr", "clicks", "impressions"))
        .ratio(Ratio::cost("cpa", "spend", "conversions"));
    let totals = ratios.compute(rows.unwrap()).unwrap();
    assert_near(
        &totals,
        0,
        &[
            ("spend", 1_000.0),
            ("ctr", 0.03),
            ("ctr_lower", 0.021_093_739),
            ("ctr_upper", 0.042_503_414),
            ("cpa", 25.0),
            ("cpa_lower", 9.764_110_2),
            ("cpa_upper", 91.754_452),
        ],
    );
    assert_eq!(
        lines(
            &totals
                .select(["ctr", "ctr_lower", "cpa", "cpa_upper"])
                .unwrap()
        )[1],
        ",,,"
    );
    assert_near(&totals, 1, &[("cpa_lower", 13.554_252)]);
}

fn test(groups: [(&str, usize, usize, f64); 2]) -> DataFrame {
    let people = groups.iter().flat_map(|&(name, people, buyers, value)| {
        (0..people).map(move |person| (name, person < buyers, value))
    });
    let (names, (bought, values)): (Vec<&str>, (Vec<bool>, Vec<f64>)) = people
        .map(|(name, bought, value)| (name, (bought, f64::from(bought) * value)))
        .unzip();
    df!("variant" => names, "bought" => bought, "value" => values).unwrap()
}

#[test]
fn lift_has_the_intervals_of_newcombe_katz_and_welch() {
    let measured = Lift::on(["bought", "value"])
        .looks(Looks::Once)
        .measure(test([("Offer", 200, 30, 10.0), ("CONTROL", 200, 16, 25.0)]))
        .unwrap();
    assert_near(
        &measured.rates().unwrap(),
        0,
        &[
            ("rate", 0.15),
            ("rate_lower", 0.107_135_94),
            ("rate_upper", 0.206_055_79),
        ],
    );
    let lifts = measured.lifts().unwrap();
    assert_near(
        &lifts,
        0,
        &[
            ("difference_lower", 0.007_132_193_9),
            ("difference_upper", 0.133_654_08),
            ("incremental", 14.0),
            ("p_value", 0.028_220_572),
        ],
    );
    assert_near(
        &lifts,
        0,
        &[
            ("lift", 0.875),
            ("lift_lower", 0.055_898_025),
            ("lift_upper", 2.329_511_9),
        ],
    );
    assert_near(
        &lifts,
        1,
        &[
            ("difference_lower", -1.569_233_7),
            ("difference_upper", 0.569_233_74),
            ("p_value", 0.358_192_57),
        ],
    );
    assert_eq!(
        lines(&lifts.select(["verdict"]).unwrap()),
        ["higher", "no clear difference"]
    );
}

/// With 200 people in each group `r` is 1, so the margin is √(2 (ln 2 − 2 ln 0.05)) pooled errors,
/// each √(0.115 × 0.885 / 100), and the p-value is √2 exp(−z² / 4).
#[test]
fn read_daily_a_verdict_needs_more_evidence() {
    let people = test([("Offer", 200, 30, 1.0), ("Control", 200, 16, 1.0)]);
    let lifts = (Lift::on(["bought"]).measure(people).unwrap().lifts()).unwrap();
    let error = (0.115_f64 * 0.885 / 100.0).sqrt();
    let margin = (2.0 * (2.0_f64.ln() - 2.0 * 0.05_f64.ln())).sqrt() * error;
    let p_value = 2.0_f64.sqrt() * (-(0.07 / error).powi(2) / 4.0).exp();
    assert_near(
        &lifts,
        0,
        &[
            ("anytime_difference_upper", 0.07 + margin),
            ("anytime_p_value", p_value),
            ("p_value", 0.028_220_572),
        ],
    );
    assert_eq!(
        lines(&lifts.select(["verdict"]).unwrap()),
        ["no clear difference"]
    );
}

/// The sizes are those of `samplesize_proportions_2indep_onetail` and `TTestIndPower`, rounded up.
#[test]
fn sample_size_gives_the_sizes_of_statsmodels_for_one_look() {
    let shop = Sandbox::new();
    for (flags, each) in [
        ("--baseline 4% --lift 10%", "39475"),
        ("--baseline 0.04 --difference 0.4% --variants 2", "47805"),
        ("--baseline 4% --lift 10% --holdout 10%", "200180"),
        ("--mean 5 --sd 20 --lift 10%", "25118"),
        ("--mean 1 --sd 2 --lift 100% --power 90% --alpha 1%", "121"),
    ] {
        let table = shop.ok(&format!("sample-size {flags} --format csv"));
        let once = table.lines().find(|line| line.starts_with("once,"));
        assert_eq!(once.unwrap().split(',').nth(3), Some(each), "{flags}");
    }
    assert_has(
        &shop.ok("sample-size --baseline 4% --people 78950 --per-day 1000"),
        &["(79 days)", "finds one from 4.00% to 4.40%"],
    );
    shop.fails("sample-size --baseline 4%", 2, &["--lift"]);
    shop.fails("sample-size --baseline 80% --lift 50%", 2, &["120%"]);
    shop.fails("sample-size --baseline 4% --people 3", 2, &["too small"]);
}

#[test]
fn a_split_that_chance_cannot_explain_is_broken() {
    let verdict = |lift: Lift, people: DataFrame| {
        lines(
            &lift
                .measure(people)
                .unwrap()
                .lifts()
                .unwrap()
                .select(["verdict"])
                .unwrap(),
        )
        .remove(0)
    };
    let split = |held: usize| {
        test([
            ("Offer", 10_000, 2_000, 1.0),
            ("Holdout", held, held / 10, 1.0),
        ])
    };
    let lift = || Lift::on(["bought"]);
    assert_eq!(
        [9_900, 9_000, 1_100].map(|held| verdict(lift(), split(held))),
        ["higher", "broken split", "higher"]
    );
    assert_eq!(
        [0.5, 0.47].map(|share| verdict(lift().holdout_share(share), split(9_000))),
        ["broken split", "higher"]
    );
    let in_both = split(10_000)
        .hstack(&[frame::integer_column(
            "customer_id",
            (0..20_000).map(|row| row % 19_000),
        )])
        .unwrap();
    assert_eq!(verdict(lift(), in_both), "broken split");
    let even = lift()
        .holdout_share(0.5)
        .measure(test([("Offer", 550, 1, 1.0), ("Holdout", 450, 1, 1.0)]))
        .unwrap();
    assert_near(
        &even.lifts().unwrap(),
        0,
        &[("split_p_value", 0.001_565_402_3)],
    );
}

#[test]
fn unique_counts_are_made_anew_for_each_period() {
    let shop = Sandbox::new();
    shop.write(
        "log.csv",
        "email,time,campaign,channel,event,value\na@x.org,2025-03-03,Spring,Email,Sent,\na@x.org,2025-03-03,Spring,Email,Delivered,\nb@x.org,2025-03-03,Spring,Email,Sent,\n\
         a@x.org,2025-03-03,Spring,,Clicked Email,\nA@x.org,2025-03-04,spring,,click,\na@x.org,2025-03-10,Spring,,click,\n\
         a@x.org,2025-03-10,Spring,,purchase,30\nb@x.org,2025-03-10,Spring,,unsubscribe,\n",
    );
    shop.write("costs.csv", "campaign,cost\nSpring,10\n");
    shop.write("in/mailchimp.csv", "Title,Send Date,Total Recipients,Successful Deliveries,Unique Opens,Unique Clicks,Total Clicks,Unique Id\nNews,\"Mar 05, 2025 09:30 pm\",110,100,40,5,8,m1\n");
    shop.write("in/klaviyo.csv", "Campaign Name,Send Time,Total Recipients,Unique Placed Order,Revenue,Unique Clicks,Campaign ID,Campaign Channel\nText,2025-03-06 11:00:00,50.0,1.0,9.5,10.0,k1,sms\n");
    shop.ok("new campaign-reporting . --data messages=log.csv --data costs=costs.csv --data reports=in --run");
    let clicks = |period: &str| {
        shop.value(&format!("select period, clicks, unique_clicks from campaigns_by_{period} where campaign = 'Spring' and clicks > 0").replace("clicks,", "round(clicks),"))
    };
    assert_eq!(
        clicks("day"),
        "2025-03-03,1,1.00|2025-03-04,1,1.00|2025-03-10,1,1.00"
    );
    assert_eq!(clicks("week"), "2025-03-03,2,1.00|2025-03-10,1,1.00");
    assert_eq!(clicks("month"), "2025-03-01,3,1.00");
    let results =
        "select channel, campaign, sends, ctr, conversion_rate, roi from campaign_results";
    assert_eq!(
        shop.value(results),
        "Email,News,110.00,0.05,,|SMS,Text,50.00,0.2,0.02,|Email,Spring,2.00,0.5,0.5,2.0"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &["1 of the event unsubscribe"],
    );
    // The revenue is 30 and 9.50, and only the 30 has a cost, of 10.
    assert_has(
        &shop.read("reports/index.html"),
        &["<b>39.50</b>", "<b>200.0%</b>"],
    );

    shop.write(
        "in/later.csv",
        shop.read("in/mailchimp.csv").replace(",5,8,", ",7,9,"),
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select ctr from campaign_results where campaign = 'News'"),
        "0.07"
    );
}

#[test]
fn the_outcomes_of_a_holdout_can_come_from_orders() {
    let shop = Sandbox::new();
    shop.write("sent.csv", "customer_id,audience,is_holdout,sent at\n1,Lapsed,false,2025-03-01\n2,Lapsed,false,2025-03-01\n3,Lapsed,true,2025-03-01\n4,Lapsed,true,2025-03-01\n");
    shop.write(
        "orders.csv",
        "customer,date,amount\n1,2025-03-02,10\n1,2025-03-03,20\n2,2025-02-28,99\n3,2025-03-14,4\n4,2025-03-15,99\n",
    );
    shop.ok("new campaign-reporting . --data recipients=sent.csv --data orders=orders.csv --run");
    assert_eq!(
        shop.value("select campaign, outcome, rate, holdout_rate from lift"),
        "Lapsed,converted,0.5,0.5|Lapsed,revenue,15.0,2.0"
    );
}

#[test]
fn the_template_finds_the_planted_rates_and_the_one_offer_that_works() {
    let shop = Sandbox::template("campaign-reporting");
    shop.ok("simulate campaigns planted");
    shop.append(
        "marketkit.toml",
        "[sources.truth]\npath = 'planted/campaigns_truth.csv'",
    );
    shop.ok("run");
    // Within one and a half times the 95% interval's reach, which is three standard errors.
    let near = |rate: &str, planted: &str| {
        format!("sum(abs(r.{rate} - t.{planted}) < 0.75 * (r.{rate}_upper - r.{rate}_lower))")
    };
    let planted = format!(
        "select count(*), {}, {} from campaign_results r join truth t using (campaign)",
        near("ctr", "click_rate"),
        near("conversion_rate", "conversion_rate")
    );
    assert_eq!(shop.value(&planted), "5,5,5");
    assert_eq!(
        shop.value("select variant, verdict from lift where outcome = 'converted'"),
        "Discount,higher|Reminder,no clear difference"
    );
    assert_has(
        &shop.read("reports/index.html"),
        &[
            "Keep Win-back: Discount if",
            "Change Win-back: Reminder, or",
        ],
    );
    let totals = ["day", "week", "month"].map(|period| {
        shop.value(&format!(
            "select sum(cost), sum(revenue), sum(clicks) from campaigns_by_{period}"
        ))
    });
    assert_eq!(
        totals.to_vec(),
        vec![shop.value("select sum(cost), sum(revenue), sum(clicks) from campaign_results"); 3]
    );
}

#[test]
fn a_cost_of_several_channels_stands_apart_and_no_send_counts_twice() {
    let shop = Sandbox::new();
    shop.write(
        "in/a.csv",
        "campaign,channel,month,sends,revenue\nSale,Email,2025-01,100,500\nSale,SMS,2025-01,100,100\n",
    );
    shop.write(
        "in/b.csv",
        "campaign,channel,month,sends,revenue\nSale,Email,2025-02,200,0\n",
    );
    shop.write("costs.csv", "campaign,cost\nSale,300\n");
    shop.write(
        "log.csv",
        "email,time,campaign,channel,event\na@x.org,2025-01-03,Sale,Email,Sent\n",
    );
    shop.fails(
        "new campaign-reporting both --data reports=in --data messages=log.csv --run",
        1,
        &["count twice"],
    );
    shop.ok("new campaign-reporting . --data reports=in --data costs=costs.csv --run");
    assert_eq!(
        shop.value("select channel, sends, cost from campaign_results"),
        "Email,300.00,|SMS,100.00,|(several channels),,300.00"
    );
}

#[test]
fn the_total_row_of_an_email_report_is_no_campaign() {
    let shop = Sandbox::new();
    shop.write(
        "in/mailchimp.csv",
        "Title,Send Date,Total Recipients\nNews,2025-03-05,110\nTotal,2025-03-06,40\nTotal,,150\n",
    );
    shop.write(
        "in/klaviyo.csv",
        "Campaign Name,Send Time,Total Recipients\nText,2025-03-06,50\nTOTAL,,50\n",
    );
    shop.ok("new campaign-reporting . --data reports=in --run");
    // The campaign that is called "Total" has a date, and stays.
    assert_eq!(
        shop.value("select campaign, sends from reports order by 1"),
        "News,110.00|Text,50.00|Total,40.00"
    );
}
