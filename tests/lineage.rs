//! Where columns come from, through SQL, and the `key` that rests on it.

use marketkit::STAGES;
use marketkit::core::lineage::{Derivation, Identity, Lineage};
use marketkit::core::{Context, StageStep, Tables, Tz, frame};
use marketkit::polars::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;
use serde_json::json;

use crate::support::{Sandbox, lines, random, sorted, step};

fn sql(parameters: serde_json::Value) -> StageStep {
    STAGES
        .iter()
        .find(|kind| kind.name == "sql")
        .unwrap()
        .configure(parameters)
        .unwrap()
}

#[test]
fn each_column_knows_its_sources() {
    let schema = frame::schema(["k", "a", "b"].map(|name| (name, DataType::Int64)));
    let inputs = Tables::of(["t", "u"].map(|table| {
        (
            table,
            Lineage::of_source(table, schema.clone(), |_| Identity::None),
        )
    }));
    let schemas = Tables::of(["t", "u"].map(|table| (table, schema.clone())));
    // `=` is copied, `+` computed and `#` summarised.
    for (query, expected) in [
        ("select a as k, k as a from t", "=t.a, =t.k"),
        ("select k from t as r(b, k)", "=t.a"),
        (
            "select x from (select a + b, 1 from t) as s(x)",
            "+t.a +t.b",
        ),
        (
            "select b, sum(a), max(k), count(*) from t group by 1",
            "=t.b, #t.a, =t.k, ",
        ),
        ("select k from t union all select a from u", "=t.k =u.a"),
        ("select k from t except select a from u", "=t.k"),
        (
            "select case when a > 0 then k else b end, a > b from t",
            "#t.a =t.b =t.k, #t.a #t.b",
        ),
        (
            "with w as (select k, b as z from u) select k, z from t join w using (k)",
            "=t.k =u.k, =u.b",
        ),
        (
            "select lag(a) over (order by k), (select max(b) from u) from t",
            "=t.a, =u.b",
        ),
    ] {
        let (stage, context) = (sql(json!({ "query": query })), Context::new(Tz::UTC));
        let lineage = stage
            .lineage(
                &inputs,
                stage.schemas(&schemas, &context).unwrap().into_vec(),
                &context,
            )
            .unwrap()
            .remove(0);
        let column = |column: &marketkit::core::lineage::ColumnLineage| {
            let sign = |how: Derivation| ["=", "+", "#"][how as usize];
            column
                .sources
                .iter()
                .map(|(own, how)| format!("{}{}.{}", sign(*how), own.table, own.name))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            lineage
                .columns
                .values()
                .map(column)
                .collect::<Vec<_>>()
                .join(", "),
            expected,
            "{query}"
        );
    }
}

/// A query with the columns `k`, `a` and `b`, which often but not always keeps `k` apart.
fn query(random: &mut impl Rng, depth: usize) -> String {
    let from = match random.gen_range(0..if depth == 0 { 2 } else { 8 }) {
        0 if random.gen_bool(0.3) => "t as r(a, k, b)".into(),
        0 | 1 => "t".into(),
        2 => format!(
            "({}) as s({})",
            query(random, depth - 1),
            ["k, a, b", "k, b, a", "a, k, b"].choose(random).unwrap()
        ),
        3 => format!(
            "({} {} {})",
            query(random, depth - 1),
            ["union all", "union", "except", "intersect"]
                .choose(random)
                .unwrap(),
            query(random, depth - 1)
        ),
        4 if random.gen_bool(0.3) => {
            format!("({} order by 1, 2, 3 limit 9)", query(random, depth - 1))
        }
        5 => format!("(with w as ({}) select * from w)", query(random, depth - 1)),
        _ if random.gen_bool(0.7) => join(random, depth - 1),
        _ => format!("({})", query(random, depth - 1)),
    };
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let key = pick(&[
        "k",
        "k",
        "k",
        "k",
        "k",
        "k",
        "a",
        "k % 2",
        "coalesce(k, a)",
        "case when a > 1 then k else k end",
    ]);
    let filter = pick(&[
        "",
        "",
        "",
        "",
        "where a > 0",
        "where b in (select a from t where k = 1)",
        "where b in (select a from whole)",
    ]);
    match pick(&[
        "rows", "rows", "star", "group", "group", "window", "distinct",
    ]) {
        "star" => format!("select * from {from} {filter}"),
        "group" => format!(
            "select {key} as k, {}",
            pick(&[
                "sum(a) as a, count(*) as b FROM group by 1",
                "a, max(b) as b FROM group by 2, 1",
                "a, min(b) as b FROM group by all"
            ])
        )
        .replace("FROM", &format!("from {from} {filter}")),
        "window" => format!(
            "select {key} as k, a, {} over ({} order by a, b) as b from {from} {filter}",
            pick(&["sum(b)", "row_number()", "lag(k)"]),
            pick(&["partition by k", "partition by k, a", "partition by a", ""])
        ),
        "distinct" => format!("select distinct {key} as k, a, b % 2 as b from {from} {filter}"),
        _ => format!(
            "select {key} as k, {} from {from} {filter}",
            pick(&["a, b", "b as a, k as b", "a + b as a, 1 as b"])
        ),
    }
}

/// Of two among a query, the table `u`, which has the key too, and `whole`, which has not.
fn join(random: &mut impl Rng, depth: usize) -> String {
    let [left, right] = [(); 2].map(|()| match random.gen_range(0..4) {
        0 => "(select x as k, a, b from whole)".into(),
        1 => "u".into(),
        _ => format!("({})", query(random, depth)),
    });
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let kind = pick(&["", "", "left", "left", "right", "full", "semi", "anti"]);
    let on = pick(&[
        "on l.k = r.k",
        "on l.k = r.k and l.a < r.a",
        "using (k)",
        "on l.a = r.k",
        "on l.k = r.k or l.a = r.b",
    ]);
    let columns = match (kind, on) {
        ("semi" | "anti", _) => "l.k, l.a, l.b",
        (_, "using (k)") => "k, l.a, r.b",
        _ => pick(&["l.k, l.a, r.b", "r.k, l.a, r.b"]),
    };
    format!("(select {columns} from {left} as l {kind} join {right} as r {on})")
}

#[test]
fn whenever_a_key_is_accepted_shards_give_what_the_whole_gives() {
    let thread = std::thread::Builder::new().stack_size(marketkit::core::threads::STACK_BYTES);
    thread
        .spawn(compare_shards_with_the_whole)
        .unwrap()
        .join()
        .unwrap();
}

fn compare_shards_with_the_whole() {
    let (mut random, context) = (random(17), Context::new(Tz::UTC));
    let mut column = || {
        (0..40)
            .map(|_| Some(random.gen_range(0..5_i64)).filter(|value| *value < 4))
            .collect::<Vec<_>>()
    };
    let rows = df!("k" => column(), "a" => column(), "b" => column()).unwrap();
    let others = df!("k" => column(), "a" => column(), "b" => column())
        .unwrap()
        .head(Some(7));
    let lookup = df!("x" => column(), "a" => column(), "b" => column())
        .unwrap()
        .head(Some(4));
    let shards = rows.partition_by(["k"], true).unwrap();
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..900 {
        let query = query(&mut random, 2);
        let stage = sql(json!({ "query": query, "key": "k" }));
        let run = |rows: &DataFrame| {
            let keys = rows.column("k").unwrap();
            let tables = Tables::of([
                ("t", rows.clone().lazy()),
                ("u", frame::with_values_of(others.clone().lazy(), keys)?),
                ("whole", lookup.clone().lazy()),
            ]);
            frame::collect(stage.run(tables, &context)?.tables.main)
        };
        match run(&rows) {
            Ok(whole) => {
                let mut pieces = Vec::new();
                for shard in &shards {
                    let (piece, key) = (
                        run(shard).unwrap(),
                        shard.column("k").unwrap().get(0).unwrap(),
                    );
                    // An increment finds the rows to replace by their key.
                    assert!(
                        piece
                            .column("k")
                            .unwrap()
                            .as_materialized_series()
                            .rechunk()
                            .iter()
                            .all(|own| own == key),
                        "{query}"
                    );
                    pieces.extend(lines(&piece));
                }
                assert_eq!(sorted(pieces), sorted(lines(&whole)), "{query}");
                accepted += 1;
            }
            Err(error) => {
                assert!(error.cause.contains("is not a key"), "{query}: {error}");
                refused += 1;
            }
        }
    }
    println!("{accepted} keys accepted, {refused} refused");
    assert!(
        accepted > 100 && refused > 100,
        "{accepted} accepted, {refused} refused"
    );
}

#[test]
fn an_alias_list_cannot_pass_another_column_off_as_the_person() {
    let shop = Sandbox::new();
    let rows: String = (0..400)
        .map(|visit| format!("ann,Secret,5,v{visit}\n"))
        .collect();
    shop.write("r.csv", format!("person_id,segment,value,visit_id\n{rows}"));
    shop.ok("new private-report . --data records=r.csv --set value_max=10");
    shop.edit(
        "jobs/private-report.toml",
        "input = \"records\"",
        "input = \"spread\"",
    );
    let spread = "select person_id, segment, value from records as r(x, segment, value, person_id)";
    shop.append(
        "jobs/private-report.toml",
        &step("spread", spread, "key = 'person_id'"),
    );
    shop.fails("check", 2, &["`person_id` is not a key"]);
    shop.fails("run", 2, &["`person_id` is not a key"]);
    assert!(!shop.path("exports").exists());
}
