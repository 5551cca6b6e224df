//! The same queries on the same seeded tables in marketkit, SQLite and DuckDB.

use std::fs::File;

use marketkit::core::frame;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use crate::sql_tables::Tables;
use crate::support::repository;

/// Each of our queries against SQLite's form of it.
fn compare(tables: &Tables, queries: &[(&str, &str)]) {
    let sqlite = Connection::open_in_memory().unwrap();
    sqlite
        .execute_batch("pragma case_sensitive_like = on")
        .unwrap();
    for (name, rows) in &tables.frames {
        let columns = "id integer, g integer, x integer, k integer, s text, f real, m real, d text";
        sqlite
            .execute_batch(&format!("create table {name} ({columns})"))
            .unwrap();
        for row in 0..rows.height() {
            let values = rows.get(row).unwrap();
            let insert = format!("insert into {name} values (?, ?, ?, ?, ?, ?, ?, ?)");
            sqlite
                .execute(&insert, params_from_iter(values.iter().map(frame::text)))
                .unwrap();
        }
    }
    let cell = |value: Value| match value {
        Value::Integer(whole) => Some(whole.to_string()),
        Value::Real(real) => Some(real.to_string()),
        Value::Text(text) => Some(text),
        _ => None,
    };
    for (ours, theirs) in queries {
        let mut statement = sqlite
            .prepare(theirs)
            .unwrap_or_else(|error| panic!("{theirs}\n{error}"));
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            (0..width).map(|column| row.get(column).map(cell)).collect()
        });
        tables.assert_gives(ours, rows.unwrap().collect::<Result<_, _>>().unwrap());
    }
}

fn compare_all(queries: &[(&str, &str)]) {
    for (seed, rows) in [(1, 40), (2, 9), (3, 1), (4, 0)] {
        compare(&Tables::new(seed, rows), queries);
    }
    compare(&Tables::stored(5, 40), queries);
}

/// There are enough rows for a range join to sort them.
#[test]
#[ignore = "needs DuckDB"]
fn everyday_queries_give_duckdbs_answers_in_the_library_and_through_the_store() {
    let queries: Vec<&str> = include_str!("everyday.sql")
        .lines()
        .filter(|line| !line.starts_with("--"))
        .collect();
    let mut tables = Tables::stored(6, 520);
    let project = tables.project.as_ref().unwrap();
    project.write("queries.sql", queries.join("\n"));
    let output = (project
        .command("python3")
        .arg(repository().join("tests/duckdb_rows.py")))
    .stdin(File::open(project.path("queries.sql")).unwrap())
    .output()
    .unwrap();
    let answers = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        answers.lines().count(),
        queries.len(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    for _ in ["store", "library"] {
        for (query, answer) in queries.iter().zip(answers.lines()) {
            tables.assert_gives(query, serde_json::from_str(answer).unwrap());
        }
        tables.project = None;
    }
}

fn same<'a>(queries: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    queries.iter().map(|query| (*query, *query)).collect()
}

#[test]
fn expressions() {
    compare_all(&same(&[
        "select id, x + k, x - k, x * k, -x, x % 4, x % k, x % -3, abs(x), abs(m), sign(m), m + x, m * m, m * 1.2, m - f, m / k, f / x, 1.0 * x / k from t",
        "select id, round(m), round(f), round(f, 2), round(x), cast(x as real), cast(x as text) from t",
        "select id, x > k, x = k, x <> k, m >= 10, m < f, s < 'b', x between 0 and k, x not between 0 and 5, x is null, s is not null from t",
        "select id, x > 0 and k > 2, x > 0 or k > 2, not x > 0, (x > 0) is true, (x > 0) is not true, (x > 0) is not false, x is distinct from k from t",
        "select id, x in (1, 2, 3), x not in (1, 2), x in (1, null), x not in (1, null), x in (k, g), s in ('ab', ''), m in (1, 2.5) from t",
        "select id, case when x > 5 then 'high' when x > 0 then 'low' end, case g when 0 then x when 1 then m else 0 end, iif(x > 0, 1, 2) from t",
        "select id, coalesce(x, k, 0), coalesce(m, 0), ifnull(s, '?'), nullif(g, 1), nullif(s, ''), null, null + x, coalesce(null, x) from t",
        "select id, lower(s), upper(s), length(s), trim(s), ltrim(s), rtrim(s), s || '-' || g, replace(s, 'a', '$0'), instr(s, '.'), concat(s, g) from t",
        "select id, substr(s, 2), substr(s, 1, 2), substr(s, k + 1, g), s like 'a%', s like '_b%', s not like '%.%', s like 'a!.c' escape '!' from t",
        "select id, d, d > '2024-01-15', d between '2024-01-01' and '2024-01-31', strftime('%Y-%m', d) from t",
        "select 1, 'a', 2.5 from t",
        "select 1 + 1, null, 'x' || 'y'",
        "select ID, T.X from T where G = 1",
    ]));
}

#[test]
fn functions_that_sqlite_spells_otherwise() {
    compare_all(&[
        (
            "select id, x / k, x / 2 from t",
            "select id, 1.0 * x / k, x / 2.0 from t",
        ),
        // SQLite holds 82.85 as a float just below it, so its rounding starts from whole cents.
        (
            "select id, round(m, 1) from t",
            "select id, round(round(m * 100) / 10) / 10 from t",
        ),
        (
            "select id, greatest(x, k), least(x, k) from t",
            "select id, coalesce(max(x, k), x, k), coalesce(min(x, k), x, k) from t",
        ),
        (
            "select id, floor(m), ceil(f) from t",
            "select id, cast(m as int) - (m < cast(m as int)), cast(f as int) + (f > cast(f as int)) from t",
        ),
        (
            "select id, date_trunc('month', d), date_trunc('year', d), date_trunc('week', d), date_trunc(d, month) from t",
            "select id, date(d, 'start of month'), date(d, 'start of year'), date(d, '-6 days', 'weekday 1'), date(d, 'start of month') from t",
        ),
        (
            "select id, datediff('day', d, '2024-03-01'), date '2024-03-01' - d, datediff(month, d, date '2024-03-01'), datediff('2024-03-01', d) from t",
            "select id, julianday('2024-03-01') - julianday(d), julianday('2024-03-01') - julianday(d), \
             2024 * 12 + 3 - strftime('%Y', d) * 12 - strftime('%m', d), julianday('2024-03-01') - julianday(d) from t",
        ),
        (
            "select id, d + 7, d - k, d + interval '1 month', d - interval 2 week, extract(year from d), extract(dow from d), month(d) from t",
            "select id, date(d, '+7 days'), date(d, -k || ' days'), date(d, '+1 month', 'floor'), date(d, '-14 days'), \
             strftime('%Y', d) + 0, strftime('%w', d) + 0, strftime('%m', d) + 0 from t",
        ),
        (
            "select id, sum(m) over (order by d range between interval '6 days' preceding and current row) from t",
            "select id, sum(m) over (order by julianday(d) range between 6 preceding and current row) from t",
        ),
        (
            "select g, id from t qualify row_number() over (partition by g order by x desc, id) <= 2",
            "select g, id from (select *, row_number() over (partition by g order by x desc, id) as n from t) where n <= 2",
        ),
        (
            "select g, k, sum(x) from t group by all",
            "select g, k, sum(x) from t group by g, k",
        ),
        (
            "select * exclude (s, f, m, d) from t",
            "select id, g, x, k from t",
        ),
        (
            "select g, var_pop(x), bool_or(x > 5) from t group by g",
            "select g, avg(x * x) - avg(x) * avg(x), max(x > 5) from t group by g",
        ),
    ]);
}

#[test]
fn aggregates() {
    compare_all(&same(&[
        "select count(*), count(x), count(distinct x), sum(x), sum(distinct x), avg(x), min(x), max(s), sum(m), avg(m), sum(f), avg(f), min(d) from t",
        "select g, count(*), count(x), count(distinct s), sum(x), avg(x), min(m), max(m), sum(m), avg(f), sum(1), count(1), max(d) from t group by g",
        "select k, sum(x) filter (where g = 1), count(*) filter (where x > 3), sum(x > 0), sum(case when x > 15 then m end) from t group by 1",
        "select count(*), sum(x), min(s), avg(m), sum(null) from t where x > 100",
        "select g, count(x) - count(*), count(*) - 100, 1.0 * sum(x) / count(*) from t group by g",
        "select x % 3 as rest, count(*) as n from t group by rest having n > 1 order by n desc, rest nulls first",
        "select (g + k) * 2, g, max(x) from t group by g + k, g having min(x) < 5",
        "select t.g from t group by g",
        "select max(x) from t having count(*) > 5",
        "select g from t group by g order by sum(id) desc, g nulls last",
        "select distinct g, s from t",
        "select distinct k from t order by k desc",
    ]));
}

#[test]
fn joins_and_subqueries() {
    compare_all(&same(&[
        "select t.id, u.id from t join u on t.k = u.k",
        "select t.id, u.id, u.k from t left join u on u.k = t.k and t.g = u.g",
        "select t.id, u.id from t left join u on t.k = u.k and u.x > 3",
        "select t.id, u.id from t left join u on t.k = u.k and t.x > 3 where u.id is null",
        "select t.id, u.id, t.k, u.k from t right join u on t.k = u.k",
        "select t.id, u.id, t.k, u.k from t full join u on t.k = u.k",
        "select t.id, u.id from t full join u on t.x < u.x - 15",
        "select k, t.id, u.id, u.k from t full join u using (k)",
        "select k, g, count(*) from t join u using (k, g) group by 1, 2",
        "select a.id, b.id from t a join t b on a.id = b.id + 1 or a.m = b.x",
        "select a.id, u.id, b.id from t a left join u on a.x = u.x left join t b on b.k = u.g and b.id < 5",
        "select count(*) from t, u where t.x > u.x",
        "select t.id, u.id from t, u where t.k = u.k and u.g = 1",
        "select count(*) from t cross join u",
        "select t.id, u.id from t join u on t.m = u.x",
        "select id from t where x in (select x from u)",
        "select id from t where x not in (select x from u)",
        "select id, x not in (select x from u where x is not null), x in (select x from u where id < 0) from t",
        "select id, m - (select avg(m) from t), (select x from u where id = 1), (select max(d) from u), (select sum(m) from u) from t",
        "select id from t where exists (select 1 from u where x > 10) and not exists (select 1 from u where x > 100)",
        "with big as (select * from t where x > 0), sums as (select g, sum(x) as x from big group by g) select big.id, sums.x from big join sums using (g)",
        "with c(a, b) as (select id, x from t) select a from (select * from c where b > 2) as inner_query",
        "select x from t union select k from u",
        "select x, s from t union all select m, null from u order by 1 desc, 2 nulls last",
        "select g, k from t intersect select g, k from u",
        "select k from t except select k from u",
        "select * from (values (1, 'a'), (2.5, null))",
        "select id, x from t order by x nulls first, id limit 7",
        "select id from t order by x desc nulls first, s nulls last, id limit 5 offset 2",
        "select -id as id from t order by id",
        "select id from (select id from t order by id limit 5) where id > 2",
    ]));
}

/// Every function over every frame, with and without partitions, with ties and without.
#[test]
fn windows() {
    let aggregates = [
        "sum(x)",
        "avg(x)",
        "count(x)",
        "count(*)",
        "min(m)",
        "max(s)",
        "sum(m)",
        "avg(f)",
        "sum(x) filter (where k > 2)",
    ];
    let picks = ["first_value(x)", "last_value(s)", "nth_value(m, 2)"];
    let by_rank = ["rank()", "dense_rank()", "percent_rank()", "cume_dist()"];
    let by_row = [
        "row_number()",
        "ntile(4)",
        "ntile(50)",
        "lag(x)",
        "lag(m, 2, 0)",
        "lead(s, 1, 'end')",
        "lag(x, 0)",
        "lead(x, 3, k)",
    ];
    let rows = [
        "unbounded preceding and current row",
        "2 preceding and current row",
        "1 preceding and 2 following",
        "3 preceding and 1 preceding",
        "1 following and unbounded following",
        "unbounded preceding and unbounded following",
    ];
    let ranges = [
        "2 preceding and current row",
        "1 preceding and 1 following",
        "current row and unbounded following",
        "1 following and 3 following",
        "unbounded preceding and 1 preceding",
    ];
    let mut queries = Vec::new();
    let mut add = |functions: &[&str], window: String| {
        let columns: Vec<String> = functions
            .iter()
            .map(|function| format!("{function} over w"))
            .collect();
        queries.push(format!(
            "select id, {} from t window w as ({window})",
            columns.join(", ")
        ));
    };
    for partition in ["", "partition by g"] {
        add(&aggregates, partition.into());
        add(
            &[&picks[..], &by_row, &["avg(x)"]].concat(),
            format!("{partition} order by k desc, id"),
        );
        for order in [
            "k nulls first",
            "k desc",
            "k nulls last",
            "s nulls last, k nulls first",
        ] {
            add(
                &[&aggregates[..], &by_rank].concat(),
                format!("{partition} order by {order}"),
            );
        }
        rows.iter().for_each(|frame| {
            add(
                &[&aggregates[..], &picks].concat(),
                format!("{partition} order by id rows between {frame}"),
            )
        });
        for (frame, order) in ranges.iter().zip([
            "k nulls first",
            "k desc",
            "m nulls last",
            "k desc nulls first",
            "f nulls first",
        ]) {
            add(
                &aggregates[..4],
                format!("{partition} order by {order} range between {frame}"),
            );
        }
    }
    queries.extend(
        [
            "select g, sum(x), sum(sum(x)) over (order by g nulls last), rank() over (order by count(*) desc), 1.0 * count(*) / sum(count(*)) over () from t group by g",
            "select id, x - lag(x) over (order by id) from t where g = 1 order by id limit 4",
            "select * from (select id, sum(x) over (order by id) as running from t) where id > 5",
            "select id, sum(x) over (w order by id rows 1 preceding) from t window w as (partition by g)",
            "select id from t order by row_number() over (order by x nulls last, id) desc",
        ]
        .map(str::to_owned),
    );
    let queries = same(&Vec::from_iter(queries.iter().map(String::as_str)));
    for tables in [Tables::stored(1, 30), Tables::new(3, 1), Tables::new(4, 0)] {
        compare(&tables, &queries);
    }
}
