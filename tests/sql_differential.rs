//! The same queries on the same seeded tables in marketkit and in SQLite.

use marketkit::polars::prelude::*;
use marketkit::sql::Sql;
use rand::Rng;
use rand::seq::SliceRandom;
use rusqlite::Connection;
use rusqlite::types::Value;

use crate::support::random;

/// `t` and `u` have a unique `id`, and ties and nulls in every other column. `m` is exact in
/// marketkit.
struct Tables {
    frames: Vec<(&'static str, DataFrame)>,
    sqlite: Connection,
}

impl Tables {
    fn new(seed: u64, rows: usize) -> Self {
        let (mut random, sqlite) = (random(seed), Connection::open_in_memory().unwrap());
        sqlite
            .execute_batch("pragma case_sensitive_like = on")
            .unwrap();
        let mut frames = Vec::new();
        for (name, rows) in [("t", rows), ("u", rows / 2)] {
            let mut maybe = |low: i64, high: i64| -> Vec<Option<i64>> {
                (0..rows)
                    .map(|_| random.gen_bool(0.85).then(|| random.gen_range(low..=high)))
                    .collect()
            };
            let (g, x, k, cents, words, days) = (
                maybe(0, 2),
                maybe(-9, 20),
                maybe(0, 6),
                maybe(-500, 9_000),
                maybe(0, 5),
                maybe(19_700, 19_800),
            );
            let mut ids: Vec<i64> = (1..=rows as i64).collect();
            ids.shuffle(&mut random);
            let s: Vec<Option<&str>> = words
                .iter()
                .map(|word| word.map(|word| ["ab", "Abc", " b ", "a.c", "", "zeta"][word as usize]))
                .collect();
            let f: Vec<Option<f64>> = cents
                .iter()
                .rev()
                .map(|cents| cents.map(|cents| cents as f64 / 8.0))
                .collect();
            sqlite
                .execute_batch(&format!(
                    "create table {name} (id integer, g integer, x integer, k integer, s text, f real, m real, d text)"
                ))
                .unwrap();
            for row in 0..rows {
                let values = (
                    ids[row], g[row], x[row], k[row], s[row], f[row], cents[row], days[row],
                );
                sqlite
                    .execute(
                        &format!(
                            "insert into {name} values (?, ?, ?, ?, ?, ?, ? / 100.0, date(? * 86400, 'unixepoch'))"
                        ),
                        values,
                    )
                    .unwrap();
            }
            let mut frame =
                df!("id" => ids, "g" => g, "x" => x, "k" => k, "s" => s, "f" => f).unwrap();
            frame
                .with_column(marketkit::core::money::column(
                    "m",
                    cents
                        .iter()
                        .map(|cents| cents.map(|cents| i128::from(cents) * 10_000)),
                ))
                .unwrap();
            frame
                .with_column(Column::new("d".into(), days).cast(&DataType::Date).unwrap())
                .unwrap();
            frames.push((name, frame));
        }
        Self { frames, sqlite }
    }

    /// Rows are compared in order only where the query has a final ORDER BY.
    fn compare(&self, ours: &str, theirs: &str) {
        let number = |number: f64| format!("{:.6}", (number * 1e6).round() / 1e6 + 0.0);
        let result = Sql::parse(ours)
            .and_then(|sql| sql.run(self.frames.clone()))
            .unwrap_or_else(|error| panic!("{ours}\n{error}"));
        let cell = |value: AnyValue| match value {
            AnyValue::Null => "null".into(),
            AnyValue::Boolean(truth) => number(f64::from(u8::from(truth))),
            _ if value.dtype().is_numeric() => number(
                marketkit::core::frame::text(&value)
                    .unwrap()
                    .parse()
                    .unwrap(),
            ),
            _ => marketkit::core::frame::text(&value).unwrap(),
        };
        let mut found: Vec<Vec<String>> = (0..result.height())
            .map(|row| result.get(row).unwrap().into_iter().map(cell).collect())
            .collect();

        let mut statement = self
            .sqlite
            .prepare(theirs)
            .unwrap_or_else(|error| panic!("{theirs}\n{error}"));
        let (width, cell) = (statement.column_count(), |value: Value| match value {
            Value::Integer(whole) => number(whole as f64),
            Value::Real(real) => number(real),
            Value::Text(text) => text,
            _ => "null".into(),
        });
        let rows = statement
            .query_map([], |row| {
                (0..width).map(|column| row.get(column).map(cell)).collect()
            })
            .unwrap();
        let mut expected: Vec<Vec<String>> = rows.collect::<Result<_, _>>().unwrap();
        if !ours.rsplit(')').next().unwrap().contains("order by") {
            found.sort();
            expected.sort();
        }
        let differing = found
            .iter()
            .zip(&expected)
            .find(|(found, expected)| found != expected);
        assert_eq!((found.len(), differing), (expected.len(), None), "{ours}");
    }
}

fn compare_all(queries: &[(&str, &str)]) {
    for (seed, rows) in [(1, 40), (2, 9), (3, 1), (4, 0)] {
        let tables = Tables::new(seed, rows);
        queries
            .iter()
            .for_each(|(ours, theirs)| tables.compare(ours, theirs));
    }
}

fn same<'a>(queries: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    queries.iter().map(|query| (*query, *query)).collect()
}

#[test]
fn expressions() {
    compare_all(&same(&[
        "select id, x + k, x - k, x * k, -x, x % 4, x % k, x % -3, abs(x), abs(m), sign(m), m + x, m * m, m * 1.2, m - f, m / k, f / x, 1.0 * x / k from t",
        "select id, round(m), round(f), round(f, 2), round(x), cast(m as integer), cast(f as integer), cast(x as real), cast(x as text) from t",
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
        "select x % 3 as rest, count(*) as n from t group by rest having n > 1 order by n desc, rest",
        "select (g + k) * 2, g, max(x) from t group by g + k, g having min(x) < 5",
        "select t.g from t group by g",
        "select max(x) from t having count(*) > 5",
        "select g from t group by g order by sum(id) desc, g",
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
        "select x, s from t union all select m, null from u order by 1 desc, 2",
        "select g, k from t intersect select g, k from u",
        "select k from t except select k from u",
        "select * from (values (1, 'a'), (2.5, null))",
        "select id, x from t order by x, id limit 7",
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
        for order in ["k", "k desc", "k nulls last", "s, k"] {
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
        for (frame, order) in ranges
            .iter()
            .zip(["k", "k desc", "m", "k desc nulls first", "f"])
        {
            add(
                &aggregates[..4],
                format!("{partition} order by {order} range between {frame}"),
            );
        }
    }
    queries.extend(
        [
            "select g, sum(x), sum(sum(x)) over (order by g), rank() over (order by count(*) desc), 1.0 * count(*) / sum(count(*)) over () from t group by g",
            "select id, x - lag(x) over (order by id) from t where g = 1 order by id limit 4",
            "select * from (select id, sum(x) over (order by id) as running from t) where id > 5",
            "select id, sum(x) over (w order by id rows 1 preceding) from t window w as (partition by g)",
            "select id from t order by row_number() over (order by x, id) desc",
        ]
        .map(str::to_owned),
    );
    for (seed, rows) in [(1, 30), (3, 1), (4, 0)] {
        let tables = Tables::new(seed, rows);
        queries
            .iter()
            .for_each(|query| tables.compare(query, query));
    }
}
