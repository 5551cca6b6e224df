//! The template `cohorts`.

use crate::support::{Sandbox, assert_has};

/// `b` has a refund before buying and two orders on their first day, `c` a later refund under their
/// order's id, and `d` no purchase.
const ORDERS: &str = "\
order_id,customer_id,ordered_at,amount,sku,channel
1,a,2025-01-10T12:00:00Z,100,tea,Google
2,a,2025-03-05T12:00:00Z,50,tea,Email
3,b,2025-01-20T12:00:00Z,-15,mug,
4,b,2025-02-03T12:00:00Z,60,tea,Google
4,b,2025-02-03T12:00:00Z,20,mug,Email
5,b,2025-02-03T15:00:00Z,10,pot,Email
6,b,2025-04-02T12:00:00Z,30,tea,Email
7,c,2025-02-28T23:30:00Z,40,mug,GOOGLE
7,c,2025-03-04T12:00:00Z,-10,mug,GOOGLE
8,d,2025-02-15T12:00:00Z,-5,tea,
9,,2025-03-01T12:00:00Z,7,tea,
10,e,2025-03-12T12:00:00Z,80,tea,facebook
11,e,2025-03-22T12:00:00Z,20,pot,Email
12,f,2025-03-15T12:00:00Z,30,pot,
13,g,2025-04-10T12:00:00Z,25,pot,Organic
";
const SPEND: &str = "\
month,channel,spend
2025-02,Google Ads,50
2025-02,Meta,10
2025-02,TikTok,9
2025-03,google ads,10
2025-03,Meta,60
2025-03,TikTok,9
";
const CELLS: &str = "select cohort, age, buyers, revenue, is_complete from cohorts";

fn project(flags: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("orders.csv", ORDERS);
    shop.write("spend.csv", SPEND);
    shop.ok(&format!("new cohorts . --data orders=orders.csv {flags}"));
    shop
}

#[test]
fn cohorts_second_purchases_and_payback_are_those_worked_out_by_hand() {
    let shop = project("--data spend=spend.csv --set margin=50% --set repeat_days=20 --run");
    assert_eq!(
        shop.query(CELLS),
        [
            "2025-01-01,0,1,100.00,true",
            "2025-01-01,1,0,0.00,true",
            "2025-01-01,2,1,50.00,true",
            "2025-01-01,3,0,0.00,false",
            "2025-02-01,0,2,130.00,true",
            "2025-02-01,1,0,-10.00,true",
            "2025-02-01,2,1,30.00,false",
            "2025-03-01,0,2,130.00,true",
            "2025-03-01,1,0,0.00,false",
            "2025-04-01,0,1,25.00,false",
        ]
    );
    assert_eq!(
        shop.value("select distinct cohort from cohorts where includes_earlier"),
        "2025-01-01"
    );
    assert_eq!(
        shop.value("select part, amount from cohort_reconciliation"),
        "in a cohort,455.00|no customer id,7.00|customers with no purchase,-5.00|before the customer's cohort,-15.00"
    );
    assert_eq!(
        shop.value("select customer_id, month(cohort), first_channel, days_to_second_purchase from customer_cohorts order by 1"),
        "a,1,Google,54|b,2,Google,58|c,2,Google,|e,3,facebook,10|f,3,(unknown),|g,4,Organic,"
    );
    assert_eq!(
        shop.value("select new_revenue, returning_revenue from new_and_returning"),
        "100.00,0.00|130.00,0.00|130.00,40.00|25.00,30.00"
    );
    // Neither January's cohort nor April is in an average.
    assert_eq!(
        shop.value(
            "select age, customers, cast(revenue_per_customer as integer) from cohort_curve"
        ),
        "0,4,65|1,2,60"
    );
    // `g` has been seen for no days, `f` for 26 and `c` for 41.
    assert_eq!(
        shop.value("select days, waiting, cast(100 * repeat_rate as integer), cast(1000 * upper as integer) from second_purchases where second_purchases > 0"),
        "10,4,25,574|58,1,100,"
    );
    assert_eq!(
        shop.value(
            "select customers, repeaters, cast(1000 * repeat_rate_upper as integer), cast(revenue_per_customer as integer), cast(revenue_upper / 10 as integer) \
             from repeat_by_first_channel where first_channel = 'Google'"
        ),
        "2,0,658,60,44"
    );
    assert_eq!(
        shop.value("select item_id, customers, repeaters from repeat_by_first_item"),
        "mug,2,0|tea,2,1|pot,1,0"
    );
    assert_eq!(
        shop.query("select channel, spend, customers, cast(cost_per_customer as integer), payback_age, cast(100 * value_over_cost as integer), status from payback"),
        [
            "(all),148.00,4,37,,81,not yet",
            "Meta,70.00,1,70,,,not yet",
            "Google Ads,60.00,2,30,0,100,paid back",
            "TikTok,18.00,0,,,,no customers",
        ]
    );
    assert_has(&shop.page(), &["No new customer has the channel TikTok"]);
}

#[test]
fn periods_are_local_and_of_any_length() {
    let sizes = "select cohort, buyers, is_complete from cohorts where age = 0";
    let weeks = project("--set period=week --set timezone=Pacific/Kiritimati");
    weeks.ok("run");
    assert_eq!(
        weeks.value(sizes),
        "2025-01-06,1,true|2025-02-03,1,true|2025-02-24,1,true|2025-03-10,2,true|2025-04-07,1,false"
    );
    // There, noon in UTC is on the next day.
    assert_eq!(
        weeks.value("select first_day from first_purchases where customer_id = 'a'"),
        "2025-01-11"
    );
    assert_eq!(
        weeks.value("select age from cohorts where cohort = '2025-01-06' and buyers > 0"),
        "0|8"
    );
    // The refund before `b`'s first purchase is now within their cohort's period.
    assert_eq!(
        project("--set period=Quarterly --run").value(CELLS),
        "2025-01-01,0,5,385.00,true|2025-01-01,1,1,30.00,false|2025-04-01,0,1,25.00,false"
    );
    let years = project("--set period=year");
    years.ok("run --as-of 2025-12-31");
    assert_eq!(years.value(CELLS), "2025-01-01,0,6,440.00,true");

    let new = "new cohorts other --set";
    years.fails(&format!("{new} period=hour"), 2, &["week, month"]);
    years.fails(&format!("{new} margin=half"), 2, &["such as 0.4"]);
    years.fails(&format!("{new} margin=140"), 2, &["such as 0.4"]);
}

#[test]
fn a_cost_comes_before_the_margin_and_later_spend_completes_no_month() {
    let shop = Sandbox::new();
    let line = |day: u32| {
        format!(
            "c{day},2025-01-{day:02},100,{}\n",
            ["70", ""][day as usize % 2]
        )
    };
    let lines: String = (1..=20).map(line).collect();
    shop.write(
        "orders.csv",
        format!("customer,date,amount,cogs\n{lines}c2,2025-01-20,-100,70\n"),
    );
    shop.write(
        "spend.csv",
        "date,channel,spend\n2025-01-01,x,5\n2025-02-10,x,5\n",
    );
    shop.ok("new cohorts . --data orders=orders.csv --data spend=spend.csv --set margin=0.5 --run");
    // Nine lines leave 30, and ten 50.
    assert_eq!(shop.number("select margin from cohort_earnings"), 770.0);
    assert_eq!(shop.value(CELLS), "2025-01-01,0,20,1900.00,false");
}

#[test]
fn cohorts_join_an_rfm_project_on_its_orders() {
    let shop = Sandbox::rfm(ORDERS);
    assert_has(
        &shop.ok("add cohorts --run"),
        &["reused: order_totals and orders"],
    );
    assert_eq!(
        shop.value("select count(*), sum(frequency) from customer_rfm join customer_cohorts using (customer_id) where cohort = '2025-02-01'"),
        "2,4"
    );
    assert_has(&shop.ok("suggest in"), &["new rfm ", "new cohorts "]);
}

#[test]
fn cohorts_find_each_channels_planted_loyalty_cost_and_value() {
    let shop = Sandbox::template("cohorts");
    shop.add_truth("cohorts");
    shop.ok("run");
    // Three standard errors are one and a half of an interval's halves.
    assert_eq!(
        shop.value(
            "select count(*) from repeat_by_first_channel as r join truth as t on t.channel = first_channel \
             where abs(r.repeat_rate - t.repeat_rate) < 0.75 * (repeat_rate_upper - repeat_rate_lower)"
        ),
        "4"
    );
    assert_eq!(
        shop.value(
            "select channel, status from payback as p join truth as t using (channel) \
             where abs(p.cost_per_customer / t.cost_per_customer - 1) < 0.1 and abs(value_per_customer / first_year_margin - 1) < 0.15 order by 1"
        ),
        "Display,not yet|Paid Search,paid back|Paid Social,paid back"
    );
    // The channels' shares of the customers give 0.329.
    assert_eq!(
        shop.value("select lower < 0.329 and upper > 0.329 from second_purchase_summary"),
        "true"
    );
    assert_has(
        &shop.page(),
        &[
            "Customers from Organic return most",
            "Test offering Tea sampler",
            "Cut back or rework Display",
            "Test more spend on Paid Social",
        ],
    );
}
