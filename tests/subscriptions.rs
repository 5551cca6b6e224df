//! The template `subscriptions`.

use rand::Rng;

use crate::support::{Sandbox, assert_has, random};

const MOVEMENTS: &str =
    "select month, new, reactivation, expansion, contraction, churn, mrr from mrr_movements";

fn project(rows: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("in/a.csv", rows);
    shop.ok("new subscriptions . --data subscriptions=in");
    shop
}

#[test]
fn movements_and_retention_are_those_worked_out_by_hand() {
    // `a` upgrades in mid-month and adds a second plan. `b` ends on a month's last day and comes
    // back, and `c` ends on a first. `d` is gone within a month, and `e` ends before it starts.
    // `f` swaps two plans for one of the same worth.
    let shop = project(
        "Customer,Plan,Start date,End date,Price,Billing cycle
a,Basic,2025-01-10,2025-02-15,10,Monthly
a,Pro,2025-02-15,,30,month
a,Extra,2025-03-31,2025-04-20,15,every 3 months
b,Basic,2025-01-31,2025-02-28,10,monthly
b,Pro,2025-04-02,2025-05-25,240,Annual
c,Pro,2025-01-05,2025-03-01,100,yearly
d,Basic,2025-02-03,2025-02-20,10,monthly
e,Basic,2025-03-10,2025-01-01,10,monthly
f,Pro,2025-02-01,2025-03-10,50,year
f,Pro,2025-02-01,2025-03-10,50,year
f,Pro,2025-03-10,,100,year
g,Basic,2025-05-10,,3,weekly
",
    );
    assert_has(&shop.ok("run"), &["ending before it starts"]);
    assert_eq!(
        shop.query(
            "select month(month), round(new, 2), round(reactivation, 2), round(expansion, 2), round(contraction, 2), round(churn, 2), round(mrr, 2), is_complete \
             from mrr_movements"
        ),
        [
            "1,28.33,0.00,0.00,0.00,0.00,28.33,true",
            "2,8.33,0.00,20.00,0.00,-10.00,46.67,true",
            "3,0.00,0.00,5.00,0.00,-8.33,43.33,true",
            "4,0.00,20.00,0.00,-5.00,0.00,58.33,true",
            "5,13.00,0.00,0.00,0.00,0.00,71.33,false",
        ]
    );
    assert_eq!(
        shop.value("select count(*) from customer_movements where customer_id = 'f'"),
        "1"
    );
    // One of three leaves, with 10 of 28.33, and another adds 20.
    assert_eq!(
        shop.value(
            "select cast(1000 * customer_churn_rate as integer), cast(1000 * gross_retention as integer), cast(1000 * net_retention as integer) \
             from mrr_retention where month = '2025-02-01'"
        ),
        "333,647,1353"
    );
    assert_eq!(
        shop.value("select age, customers, paying from plan_retention where first_plan = 'Basic'"),
        "0,2,2|1,2,1|2,2,1|3,2,2"
    );
    assert_has(
        &shop.page(),
        &["May 2025 is not over", "end after 2025-05-10 (1 in"],
    );
    shop.ok("run --as-of 2025-05-31");
    assert_eq!(
        shop.value(
            "select round(churn, 2), is_complete from mrr_movements where month = '2025-05-01'"
        ),
        "-20.00,true"
    );
    assert_has(&shop.ok("suggest in"), &["new subscriptions "]);

    shop.edit("in/a.csv", "weekly", "biannual");
    shop.fails("run", 1, &["billing_intervals.sql"]);
}

#[test]
fn stripes_export_counts_what_was_paid_for_until_it_ended() {
    let shop = project(
        "id,Customer ID,Customer Email,Plan,Quantity,Currency,Interval,Amount,Status,Created (UTC),Start (UTC),Start Date (UTC),\
Current Period Start (UTC),Current Period End (UTC),Trial Start (UTC),Trial End (UTC),Canceled At (UTC),Cancel At Period End,Ended At (UTC)
sub_1,cus_seats,a@example.com,team,3,eur,month,25.00,active,2025-01-10 09:00,2025-03-01 09:00,2025-01-10 09:00,2025-03-10 09:00,2025-04-10 09:00,,,2025-03-12 09:00,true,
sub_2,cus_notice,b@example.com,solo,1,eur,month,10.00,canceled,2025-01-15 09:00,2025-01-15 09:00,2025-01-15 09:00,2025-02-15 09:00,2025-03-15 09:00,,,2025-02-20 09:00,true,2025-03-15 09:00
sub_3,cus_quarter,c@example.com,solo,1,eur,month,27.00,past_due,2025-01-20 09:00,2025-01-20 09:00,2025-01-20 09:00,2025-02-03 09:00,2025-05-03 09:00,2025-01-20 09:00,2025-02-03 09:00,,false,
sub_4,cus_left,d@example.com,solo,1,eur,month,10.00,canceled,2025-01-25 09:00,2025-01-25 09:00,2025-01-25 09:00,2025-01-25 09:00,2025-02-08 09:00,2025-01-25 09:00,2025-02-08 09:00,2025-01-26 09:00,true,2025-02-08 09:00
sub_5,cus_failed,e@example.com,solo,1,eur,month,10.00,incomplete_expired,2025-01-31 09:00,2025-01-31 09:00,2025-01-31 09:00,2025-01-31 09:00,2025-02-28 09:00,,,,false,2025-02-01 08:00
sub_6,cus_year,f@example.com,team,2,eur,year,120.00,active,2025-02-14 09:00,2025-02-14 09:00,2025-02-14 09:00,2025-02-14 09:00,2026-02-14 09:00,,,,false,
sub_7,cus_trial,g@example.com,solo,1,eur,month,10.00,trialing,2025-03-31 09:00,2025-03-31 09:00,2025-03-31 09:00,2025-03-31 09:00,2025-04-14 09:00,2025-03-31 09:00,2025-04-14 09:00,,false,
",
    );
    shop.ok("run");
    assert_eq!(
        shop.query(MOVEMENTS),
        [
            "2025-01-01,85.00,0.00,0.00,0.00,0.00,85.00",
            "2025-02-01,29.00,0.00,0.00,0.00,0.00,114.00",
            "2025-03-01,0.00,0.00,0.00,0.00,-10.00,104.00",
        ]
    );
    shop.edit("in/a.csv", "2,eur", "2,usd");
    shop.fails("run", 1, &["USD"]);
}

#[test]
fn a_monthly_figure_is_not_divided_and_a_cancelled_subscription_needs_its_date() {
    let shop = project(
        "account_id,start_date,canceled_at,seats,mrr,billing_frequency,status
a,2025-01-05,,4,100,annual,active
b,2025-01-06,2025-02-10,1,20,monthly,cancelled
c,2025-02-28,,1,20,monthly,trial
",
    );
    shop.ok("run");
    assert_eq!(shop.value("select mrr from mrr_movements"), "120.00|100.00");
    shop.edit("in/a.csv", "2025-02-10", "");
    shop.fails("run", 1, &["an end date if its status"]);
}

#[test]
fn subscriptions_find_the_planted_movements_and_the_plan_that_loses_most() {
    let shop = Sandbox::template("subscriptions");
    shop.add_truth("subscriptions");
    shop.ok("run");
    assert_same(
        &shop,
        &shop.query(&MOVEMENTS.replace("mrr_movements", "truth")),
    );
    assert_has(&shop.page(), &["Ask those who leave Taster why"]);
}

/// Asserts that the movements are `expected` to a hundredth of a cent, and add up exactly.
fn assert_same(shop: &Sandbox, expected: &[String]) {
    let found = shop.query(MOVEMENTS);
    assert_eq!((found.len(), expected.len()), (24, 24));
    for (found, expected) in found.iter().zip(expected) {
        let is_close = |(a, b): (&str, &str)| {
            a == b || (a.parse::<f64>().unwrap() - b.parse::<f64>().unwrap()).abs() < 1e-4
        };
        assert!(
            found.split(',').zip(expected.split(',')).all(is_close),
            "{found} is not {expected}"
        );
    }
    assert_eq!(
        shop.value(
            "select bool_and(before + new + reactivation + expansion + contraction + churn = mrr) \
             from (select *, coalesce(lag(mrr) over (order by month), 0) as before from mrr_movements)"
        ),
        "true"
    );
}

const DUCKDB: &str = r#"
import duckdb
rows = duckdb.sql("""
with months as (select cast(range as date) as month from range(date '2024-01-01', date '2026-01-01', interval 1 month)),
totals as (
  select month, customer_id, sum(case when started_at <= last_day(month) and coalesce(ended_at > last_day(month), true)
    then round(amount * 100) * case "interval" when 'year' then 1 when 'quarter' then 4 else 12 end else 0 end) as now
  from months, 'in/a.csv' group by all
), pairs as (
  select *, lag(now, 1, 0) over own as was, count_if(now > 0) over own as paid from totals window own as (partition by customer_id order by month)
)
select month, sum(if(was = 0 and paid = 1, now, 0)), sum(if(was = 0 and paid > 1, now, 0)), sum(if(was > 0 and now > was, now - was, 0)),
       sum(if(now > 0 and now < was, now - was, 0)), sum(if(now = 0, -was, 0)), sum(now)
from pairs group by month order by month""").fetchall()
for month, *sums in rows:
    print(month, *(total / 1200 for total in sums), sep=",")
"#;

#[test]
#[ignore = "needs DuckDB"]
fn random_overlapping_subscriptions_move_as_duckdb_says() {
    let (mut random, first) = (
        random(7),
        chrono::NaiveDate::from_ymd_opt(2024, 1, 1).unwrap(),
    );
    let mut rows = String::from("customer_id,started_at,ended_at,amount,interval\n");
    for _ in 0..3_000 {
        let start = first + chrono::Days::new(random.gen_range(0..731));
        let end = (start + chrono::Days::new(random.gen_range(0..200))).to_string();
        rows += &format!(
            "c{},{start},{},{}.{:02},{}\n",
            random.gen_range(0..800),
            if random.gen_bool(0.8) { &end } else { "" },
            random.gen_range(0..2_000),
            random.gen_range(0..100),
            ["month", "quarter", "year"][random.gen_range(0..3)]
        );
    }
    let shop = project(&rows);
    shop.ok("run --as-of 2025-12-31");
    let peer = shop
        .command("python3")
        .args(["-c", DUCKDB])
        .output()
        .unwrap();
    assert!(peer.status.success(), "{peer:?}");
    let expected: Vec<String> = String::from_utf8_lossy(&peer.stdout)
        .lines()
        .map(str::to_owned)
        .collect();
    assert_same(&shop, &expected);
}
