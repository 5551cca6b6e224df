//! Jobs that use each other's results.

use crate::support::{Sandbox, assert_has, step};

const JOB: &str = "jobs/audience-segmentation.toml";

/// Ann and Bob first buy in January, and Cy in February. Bob has not agreed to be contacted.
fn shop() -> Sandbox {
    let shop = Sandbox::new();
    shop.write(
        "orders.csv",
        "order_id,customer_id,ordered_at,amount\n1,ann,2025-01-05,10\n2,bob,2025-01-20,200\n3,cy,2025-02-14,300\n",
    );
    shop.write(
        "customers.csv",
        "customer_id,email,consent,tier\nann,a@x.org,yes,own\nbob,b@x.org,no,own\ncy,c@x.org,yes,\ndi,d@x.org,yes,\n",
    );
    shop.ok("new audience-segmentation . --data orders=orders.csv --data customers=customers.csv --set holdout=0");
    shop
}

fn add_audience(shop: &Sandbox, name: &str, rule: &str) {
    let audience = format!("audiences = [\n{{ name = '{name}', when = {{ {rule} }} }},");
    shop.edit(JOB, "audiences = [", &audience);
}

#[test]
fn a_rule_finds_another_jobs_column_and_that_job_runs_first() {
    let mut shop = shop();
    add_audience(&shop, "x_big", "column = 'spent', min = 100");
    shop.fails(
        "check",
        2,
        &["there is no column `spent`", "add the job that makes it"],
    );

    let firsts = "select customer_id, date(min(ordered_at)) as since, sum(amount) as spent, 'other' as tier from orders group by 1";
    let top = "select * from firsts order by spent desc limit 1";
    shop.write(
        "jobs/value.toml",
        step("firsts", firsts, "") + &step("best", top, ""),
    );
    add_audience(
        &shop,
        "x_january",
        "column = 'since', min = 2025-01-01, max = '2025-01-31'",
    );
    add_audience(&shop, "x_own", "column = 'tier', one_of = ['own']");
    add_audience(
        &shop,
        "x_other",
        "column = 'firsts.tier', one_of = ['other']",
    );
    assert_has(
        &shop.ok("check"),
        &["job audience-segmentation, after value"],
    );
    shop.ok("run audience-segmentation");
    let members =
        "select audience, customer_id from audience_members where audience like 'x%' order by 1, 2";
    assert_eq!(
        shop.value(members),
        "x_big,cy|x_january,ann|x_other,ann|x_other,cy|x_own,ann"
    );
    assert_eq!(
        shop.value("select matched, barred, unknown from audience_sizes where audience = 'x_big'"),
        "2,1,1"
    );
    assert!(!shop.exported().contains("b@x.org"));

    // The other job has no schedule, so nothing else would bring its table up to date.
    shop.append("orders.csv", "4,ann,2025-02-20,90");
    shop.ok("set 'audience-segmentation.schedule=0 5 * * *'");
    shop.set_clock("2025-03-01 06:00");
    shop.ok("schedule --once");
    assert_has(&shop.value(members), &["x_big,ann|x_big,cy|"]);

    shop.write(
        "jobs/lines.toml",
        step(
            "lines",
            "select customer_id, amount as spent from orders",
            "",
        ),
    );
    shop.fails("check", 2, &["write `lines.spent` or `firsts.spent`"]);
    shop.edit(JOB, "'spent'", "'lines.spent'");
    shop.fails(
        "run audience-segmentation",
        1,
        &["the customer `ann` has several rows"],
    );
    shop.edit(
        JOB,
        "min = 2025-01-01, max = '2025-01-31'",
        "one_of = ['2025-01']",
    );
    shop.fails("check", 2, &["`since` holds days"]);
}

#[test]
fn templates_that_are_added_after_the_audiences_still_come_before_them() {
    let shop = shop();
    for (template, column) in [("churn-features", "churn_probability"), ("rfm", "segment")] {
        shop.ok(&format!("add {template}"));
        add_audience(
            &shop,
            column,
            &format!("column = '{column}', is_missing = false"),
        );
    }
    assert_has(
        &shop.ok("check"),
        &[
            "job audience-segmentation, after churn-features and rfm",
            "customer_rfm and customer_outlook, also",
        ],
    );
    shop.fails(
        "add rfm --set bins=3",
        2,
        &["nothing was added", "write `customer_rfm.segment`"],
    );
}

#[test]
fn a_mistake_in_a_later_step_fails_that_step() {
    let job =
        step("good", "select * from sales", "") + &step("broken", "select nope from good", "");
    let shop = Sandbox::sales("1,ann,2025-01-05,10", &job);
    shop.fails("run", 2, &["nope"]);
    assert_eq!(shop.statuses(), "broken:failed good:not run sales:loaded");
}
