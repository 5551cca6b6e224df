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

/// Has the executors run the script `worker`.
fn on_spark(shop: &mut Sandbox, worker: &str) {
    shop.write("worker", worker);
    std::fs::set_permissions(shop.path("worker"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let conf = "'spark.driver.host' = '127.0.0.1', 'spark.ui.enabled' = 'false'";
    shop.append(
        "marketkit.toml",
        &format!(
            "[spark]\nbinary = '{}'\nconf = {{ {conf} }}",
            shop.path("worker").display()
        ),
    );
    shop.environment.extend([
        ("SPARK_LOCAL_IP", "127.0.0.1".into()),
        ("SPARK_LOCAL_HOSTNAME", "localhost".into()),
    ]);
}

#[test]
#[ignore = "needs PySpark and Java"]
fn three_templates_give_the_same_tables_although_an_executor_is_killed() {
    let mut shop = attribution();
    shop.write("orders.csv", orders(3));
    shop.ok("add rfm --data orders=orders.csv --set k=4");
    shop.ok("add churn-features --run");
    shop.ok("run");
    let local = results(&shop);

    let saboteur = SABOTEUR.replace("BINARY", BINARY);
    let saboteur = saboteur.replace("HERE", &shop.path("").to_string_lossy());
    on_spark(&mut shop, &saboteur);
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
            "churn_scores",
            "model_sets",
        ],
    );
}

#[test]
#[ignore = "needs PySpark and Java"]
fn executors_score_prospects_and_know_the_recorded_opt_outs() {
    let mut shop = crate::shards::test_with_prospects(true);
    shop.ok("opt-out p2001");
    shop.ok("run");
    let local = results(&shop);
    on_spark(&mut shop, &format!("#!/bin/sh\nexec {BINARY} \"$@\"\n"));
    shop.ok("run --full-refresh --engine spark --master local-cluster[2,1,1024]");
    assert_same(&shop, &local);
    assert_has(
        &crate::shards::sharded(&shop).join(" "),
        &["test_people", "uplift_consent", "uplift_scores"],
    );
    assert_eq!(
        shop.value("select customer_id from uplift_consent where not may_contact"),
        "p2001"
    );
}

#[test]
#[ignore = "needs PySpark and Java"]
fn executors_load_the_files_that_they_see_without_those_who_are_forgotten() {
    let header = "order_id,customer_id,ordered_at,amount\n";
    let mut shop = Sandbox::rfm(&format!("{header}1,c0,2025-01-01,5\n2,c1,2025-01-01,5\n"));
    shop.ok("forget customer c0");
    for (name, first) in [("b", 100_000), ("c", 200_000), ("unseen", 300_000)] {
        let line = |id: u32| format!("{id},c{},2025-02-01 10:00:00,2\n", id % 100);
        let lines = String::from_iter((first..first + 20_000).map(line));
        shop.write(&format!("in/{name}.csv"), format!("{header}{lines}"));
    }
    // It keeps each answer, and finds nothing at the path of one file.
    let worker = format!(
        "#!/bin/sh\nsed 's,in/unseen.csv,nowhere,g' | '{BINARY}' work | tee -a '{}'",
        shop.path("answers").display()
    );
    on_spark(&mut shop, &worker);
    shop.ok("run --engine spark --master local[2]");
    let answers = shop.read("answers");
    assert_has(&answers, &["in/b.csv", "in/c.csv", r#"{"Ok":"null"}"#]);
    let totals = "select count(*), sum(amount), count_if(customer_id = 'c0') from orders";
    assert_eq!(shop.value(totals), "59401,118805.00,0");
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
