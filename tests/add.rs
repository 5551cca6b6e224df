//! Several templates in one project.

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has};
use crate::templates::template_names;

#[test]
fn every_template_fits_into_one_project() {
    let shop = Sandbox::rfm(ORDERS);
    // Each party of a clean room is a project of its own.
    let apart = ["rfm", "clean-room", "incremental-rollup"];
    for template in template_names().iter().filter(|name| !apart.contains(&name.as_str())) {
        // These orders say nothing of consent.
        let set = if template == "audience-segmentation" { "--set consent=assumed" } else { "" };
        shop.ok(&format!("add {template} {set}"));
    }
    assert_has(&shop.ok("add incremental-rollup"), &["reused: visits"]);
    assert_has(&shop.ok("check"), &["the project is valid"]);
    shop.ok("run");
    assert_eq!(shop.query(MEASURES), RFM);
    assert_eq!(shop.value("select count(distinct job), count(distinct status) from run_log"), "16,1");
    assert_eq!(shop.value("select count(*) from stock_prices union all select count(*) from records union all select count(*) from monthly_top_ten"), "90|10|20");
    assert_has(&shop.read("reports/index.html"), &["in 3 views", "Customer segments", "Stock prices", "The last hour"]);
}

#[test]
fn what_means_the_same_is_reused_and_other_names_get_the_jobs_prefix() {
    let shop = Sandbox::rfm(ORDERS);
    shop.fails("add rfm", 2, &["already has every step"]);
    shop.ok("add rfm --set k=3 --run");
    assert_eq!(shop.statuses(), "rfm_2_cluster_profiles:ran rfm_2_customer_clusters:ran");
    assert_eq!(shop.value("select count(*) from rfm_2_cluster_profiles"), "3");

    shop.write("other.csv", "customer,date,amount\nz,2025-01-01,5\n");
    shop.ok("add rfm --data orders=other.csv --run");
    assert_eq!(shop.value("select customer_id, net_spend from rfm_3_top_customers"), "z,5.00");
    assert_eq!(shop.query(MEASURES), RFM);
}

#[test]
fn checks_and_alerts_are_renamed_with_their_job() {
    let shop = Sandbox::template("incremental-rollup");
    shop.write("more.csv", "user,date,country\nu,2025-01-01,DE\n");
    shop.ok("add incremental-rollup --data visits=more.csv --run");
    assert_eq!(shop.value("select country, users from incremental_rollup_2_monthly_top_ten"), "DE,1");
    assert_has(
        &shop.read("marketkit.toml"),
        &["name = \"incremental_rollup_2_rollup_failed\"", "job = \"incremental-rollup-2\""],
    );
}
