//! Several templates in one project.

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has};
use crate::templates::template_names;

#[test]
fn every_template_fits_into_one_project() {
    let shop = Sandbox::rfm(ORDERS);
    // Each party of a clean room is a project of its own.
    let apart = [
        "rfm",
        "clean-room",
        "incremental-rollup",
        "uplift",
        "audience-segmentation",
    ];
    for template in template_names() {
        if !apart.contains(&template.as_str()) {
            shop.ok(&format!("add {template}"));
        }
    }
    assert_has(&shop.ok("add incremental-rollup"), &["reused: visits"]);
    // Last, since each later command traces all jobs for its rules. The orders say nothing of consent.
    shop.ok("add uplift");
    shop.ok("add audience-segmentation --set consent=assumed");
    assert_has(&shop.ok("check"), &["the project is valid"]);
    shop.ok("run");
    assert_eq!(shop.query(MEASURES), RFM);
    assert_eq!(
        shop.value("select count(distinct job), count(distinct status) from run_log"),
        "20,1"
    );
    assert_eq!(shop.value("select count(*) from stock_prices union all select count(*) from records union all select count(*) from monthly_top_ten"), "90|10|20");
    assert_has(
        &shop.read("reports/index.html"),
        &[
            "in 3 views",
            "Customer segments",
            "Stock prices",
            "The last hour",
        ],
    );
}

#[test]
fn what_means_the_same_is_reused_and_other_names_get_the_jobs_prefix() {
    let shop = Sandbox::rfm(ORDERS);
    shop.fails("add rfm", 2, &["already has every step"]);
    shop.ok("add rfm --set k=3 --run");
    assert_eq!(
        shop.statuses(),
        "rfm_2_cluster_profiles:ran rfm_2_customer_clusters:ran"
    );
    assert_eq!(
        shop.value("select count(*) from rfm_2_cluster_profiles"),
        "3"
    );

    shop.write("other.csv", "customer,date,amount\nz,2025-01-01,5\n");
    shop.ok("add rfm --data orders=other.csv --run");
    assert_eq!(
        shop.value("select customer_id, net_spend from rfm_3_top_customers"),
        "z,5.00"
    );
    assert_eq!(shop.query(MEASURES), RFM);
}

#[test]
fn checks_and_alerts_are_renamed_with_their_job() {
    let shop = Sandbox::template("incremental-rollup");
    shop.write("more.csv", "user,date,country\nu,2025-01-01,DE\n");
    shop.ok("add incremental-rollup --data visits=more.csv --run");
    assert_eq!(
        shop.value("select country, users from incremental_rollup_2_monthly_top_ten"),
        "DE,1"
    );
    assert_has(
        &shop.read("marketkit.toml"),
        &[
            "name = \"incremental_rollup_2_rollup_failed\"",
            "job = \"incremental-rollup-2\"",
        ],
    );
}

/// A project of the template `t` on one file of orders, with the job added again on another. Its
/// tables start with `t_2_`.
fn added_twice(job: &str, queries: &[(&str, &str)]) -> Sandbox {
    let shop = Sandbox::new();
    shop.write(
        "t/template.toml",
        "description = 'Mine.'\n[sources.orders]\nkind = 'orders'",
    );
    shop.write("t/job.toml", job);
    for (name, query) in queries {
        shop.write(&format!("t/sql/{name}.sql"), query);
    }
    shop.write("first.csv", "customer,date,amount\na,2025-01-01,5\n");
    shop.write(
        "second.csv",
        "customer,date,amount\nb,2025-01-01,7\nc,2025-01-02,9\n",
    );
    shop.ok("new ./t . --data orders=first.csv");
    shop.ok("add ./t --data orders=second.csv");
    shop.ok("run");
    shop
}

#[test]
fn a_query_reads_its_own_jobs_tables_however_it_is_written() {
    let query = "-- from orders\nwith totals as (select orders.amount, 'from orders' as note FROM\n  Orders)\n\
                 select count(*) as n, sum(totals.amount) as worth, min(note) as note from totals, \"orders\" as o\n";
    let shop = added_twice(
        "[[step]]\nname = 'totals'\nstage = 'sql'\nquery_file = 'sql/q.sql'",
        &[("q", query)],
    );
    // Each of the two orders is paired with both.
    assert_eq!(
        shop.value("select * from t_2_totals"),
        "4,32.00,from orders"
    );
    let renamed = query
        .replace("Orders", "t_2_orders as orders")
        .replace("\"orders\"", "\"t_2_orders\"");
    assert_eq!(shop.read("sql/t_2_q.sql"), renamed);
}

#[test]
fn only_values_that_name_tables_are_renamed() {
    let job = r#"report = ['counts', 'check_few']
variables = { source = "orders", label = "orders" }

[[step]]
name = 'totals'
stage = 'order_totals'
input = "$source"  # taken from orders

[[step]]
name = "counts"
stage = "sql"
when = "(SELECT count(*) FROM orders) > 0"
query = "select count(*) as \"orders\", $label as label from totals"

[[step]]
name = "each"
stage = "sql"
for_each = [1, 2]
query = "select $item * sum(amount) as worth from orders"

[[check]]
name = "few"
promise = "little comes from orders"
table = "counts"
column = "orders"
max = 5
"#;
    let shop = added_twice(job, &[]);
    assert_eq!(
        shop.value("select orders, label from t_2_counts"),
        "2,orders"
    );
    assert_eq!(shop.value("select worth from t_2_each_2"), "32.00");
    let written = shop.read("jobs/t-2.toml");
    assert_has(
        &written,
        &[
            "['t_2_counts', 'check_t_2_few']",
            "# taken from orders",
            "comes from orders",
        ],
    );
    assert_has(&written, &["FROM t_2_orders) > 0", "column = \"orders\""]);
}

#[test]
fn a_column_that_has_a_tables_name_keeps_it() {
    let shop = Sandbox::template("lead-scoring");
    shop.write("more.csv", shop.read("data/leads.csv"));
    shop.ok("add lead-scoring --data leads=more.csv");
    assert_has(
        &shop.read("jobs/lead-scoring-2.toml"),
        &["sums = [\"leads\", \"conversions\"]", "per = \"leads\""],
    );
    shop.ok("check");
}
