//! `run --engine spark` on a cluster of two executor processes.

#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;

use crate::shards::{assert_same, attribution, orders, results, sharded};
use crate::support::{BINARY, Sandbox, assert_has};

/// Stands in for marketkit on the executors. Its third call kills the executor that made it, once
/// the work is done and before Spark has heard of it.
const SABOTEUR: &str = r#"#!/bin/sh
answer=$('BINARY' work) || exit
echo >> 'HERE/calls'
if [ "$(wc -l < 'HERE/calls')" -ge 3 ] && mkdir 'HERE/killed' 2> /dev/null; then
    id=$$
    until grep -q CoarseGrainedExecutorBackend /proc/$id/cmdline; do id=$(awk '/^PPid/ {print $2}' /proc/$id/status); [ $id -gt 1 ] || exit; done
    kill -9 $id
fi
printf '%s' "$answer"
"#;

#[test]
#[ignore = "needs PySpark and Java"]
fn three_templates_give_the_same_tables_although_an_executor_is_killed() {
    let shop = attribution();
    shop.write("orders.csv", orders(3));
    shop.ok("add rfm --data orders=orders.csv --set k=4");
    shop.ok("add churn-features --run");
    shop.ok("run");
    let local = results(&shop);

    shop.write(
        "worker",
        SABOTEUR
            .replace("BINARY", BINARY)
            .replace("HERE", &shop.path("").to_string_lossy()),
    );
    std::fs::set_permissions(shop.path("worker"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let conf = "'spark.driver.host' = '127.0.0.1', 'spark.ui.enabled' = 'false'";
    shop.append(
        "marketkit.toml",
        &format!(
            "[spark]\nbinary = '{}'\nconf = {{ {conf} }}",
            shop.path("worker").display()
        ),
    );
    let mut shop = shop;
    shop.environment.extend([
        ("SPARK_LOCAL_IP", "127.0.0.1".into()),
        ("SPARK_LOCAL_HOSTNAME", "localhost".into()),
    ]);
    shop.ok("run --full-refresh --engine spark --master local-cluster[2,1,1024]");
    assert_has(&shop.read("warehouse/spark.log"), &["Lost executor"]);
    assert_same(&shop, &local);
    let split = shop
        .query("select distinct step from step_log where message like '%shards'")
        .join(" ");
    assert_has(
        &split,
        &[
            "customer_scores",
            "conversion_touches",
            "markov_model",
            "order_days",
            "rfm_features",
        ],
    );
}

#[test]
fn without_python_the_run_says_what_to_install_and_publishes_nothing() {
    let mut shop = Sandbox::template("rfm");
    shop.environment
        .push(("PYSPARK_DRIVER_PYTHON", "no-such-python".into()));
    shop.fails(
        "run --engine spark",
        2,
        &["cannot start no-such-python", "pip install pyspark"],
    );
    assert_eq!(sharded(&shop), [""; 0]);
    shop.fails("query 'select * from customer_rfm'", 2, &[]);
    shop.fails("run --master yarn", 2, &["--engine spark"]);
}
