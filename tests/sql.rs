//! What SQLite and DuckDB cannot vouch for: exact money, time zones, other spellings, and refusals.

use marketkit::core::Tz;
use marketkit::polars::prelude::*;
use marketkit::sql::{Sql, function_names};

use crate::support::{Sandbox, assert_has, lines, repository, step};

fn run_in(timezone: Tz, sql: &str) -> marketkit::Result<String> {
    let t = df!("id" => [1, 2, 3, 4], "x" => [10, 20, 30, 60], "who" => ["007", "7", "7", "b"])
        .unwrap();
    Ok(lines(&Sql::parse(sql)?.timezone(timezone).run([("t", t)])?).join("|"))
}

fn run(sql: &str) -> String {
    run_in(Tz::UTC, sql).unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

#[test]
fn windows_that_polars_sql_gets_wrong() {
    assert_eq!(
        run("select avg(x) over (order by id) from t"),
        "10.0|15.0|20.0|30.0"
    );
    assert_eq!(
        run(
            "select last_value(x) over (order by id rows between unbounded preceding and unbounded following) from t"
        ),
        "60|60|60|60"
    );
    assert_eq!(
        run("select sum(x) over (order by who) from t"),
        "10|60|60|120"
    );
}

#[test]
fn distinct_counts_hold_across_batches_groups_and_nulls() {
    let rows = 0..250_000;
    let name = |number: i32| format!("a name of over twelve bytes, {number}");
    let t = df!(
        "kind" => Vec::from_iter(rows.clone().map(|row| (row % 3 > 0).then(|| name(row % 3)))),
        "who" => Vec::from_iter(rows.clone().map(|row| (row % 10 > 0).then(|| name(row % 1_000)))),
        "zero" => Vec::from_iter(rows.map(|row| [0.0, -0.0][row as usize % 2])),
    )
    .unwrap();
    let sql = "select count(distinct who), count(distinct kind), count(distinct zero),
        count(distinct who) filter (where who like '%7'), count(distinct null), count(*) from t group by kind";
    // 3 and 1,000 have no common factor, so each kind has every name but the hundred that end in 0.
    assert_eq!(
        lines(&Sql::parse(sql).unwrap().run([("t", t)]).unwrap()),
        [
            "900,0,1,100,0,83334",
            "900,1,1,100,0,83333",
            "900,1,1,100,0,83333"
        ]
    );
    assert_eq!(run("select count(distinct who) from t where id > 9"), "0");
}

#[test]
fn sums_of_floats_are_the_same_in_any_order() {
    let values = (0..60_000).map(|row| f64::from(row % 997 - 400) / 7.0 * 10_f64.powi(row % 9 - 4));
    let t =
        df!("x" => Vec::from_iter(values), "g" => Vec::from_iter((0..60_000).map(|row| row % 3)));
    let t = t.unwrap();
    let all = "sum(x), avg(x), stddev(x), var_pop(x), corr(x, x * x), regr_slope(x, abs(x))";
    for query in [
        format!("select {all} from t"),
        format!("select {all} from t group by g order by g"),
    ] {
        let on = |rows: DataFrame| lines(&Sql::parse(&query).unwrap().run([("t", rows)]).unwrap());
        assert_eq!(on(t.clone()), on(t.reverse()));
        assert_eq!(
            on(t.clone()),
            on(t.sort(["x"], Default::default()).unwrap())
        );
    }
    let of = |aggregate: &str, values: &str| {
        run(&format!(
            "select {aggregate} from (select unnest([{values}]) as x)"
        ))
    };
    assert_eq!(of("sum(x)", "1e20, 1e0, -1e20"), "1.0");
    assert_eq!(of("sum(x)", "1e-300, 1e-300"), "2e-300");
    assert_eq!(of("sum(x)", "1e300, 1e300"), "2e300");
    assert_eq!(of("stddev(x), corr(x, x)", "1e-1, 1e-1, 1e-1"), "0.0,");
}

#[test]
fn decimals_stay_exact() {
    assert_eq!(
        run(
            "select 0.1 + 0.2, 0.1 + 0.2 = 0.3, 19.99 * 3, 1.005 * 1.005, round(2.675, 2), round(-0.5), round(1250, -2)"
        ),
        "0.3,true,59.97,1.010025,2.68,-1,1300"
    );
    assert_eq!(
        run("select sum(x * 0.1), cast(sum(x) / 7 as decimal(10, 2)), 9007199254740993 + 1 from t"),
        "12.0,17.14,9007199254740994"
    );
}

#[test]
fn halves_and_remainders_of_amounts() {
    assert_eq!(
        run("select round(2.01 / 2, 2), round(-0.29 / 2, 2), 10.25 % 3, -10.25 % 0.5"),
        "1.01,-0.15,1.25,-0.25"
    );
}

#[test]
fn quantiles_and_spread() {
    assert_eq!(
        run(
            "select median(x), quantile_cont(x, 0.25), percentile_cont(0.25) within group (order by x desc), var_pop(x) from t"
        ),
        "25.0,17.5,37.5,350.0"
    );
}

#[test]
fn columns_may_have_names_that_other_dialects_reserve() {
    assert_eq!(
        run(
            "select id, cluster, user, view, start, key from (select id, 1 as cluster, 2 as user, 3 as view, 4 as start, 5 as key from t) where id = 1"
        ),
        "1,1,2,3,4,5"
    );
}

#[test]
fn ids_compare_as_text() {
    assert_eq!(run("select id from t where who = 7"), "2|3");
    assert_eq!(run("select id from t where who in (007, 'b')"), "1|4");
}

#[test]
fn days_are_local_across_a_clock_change() {
    let berlin = |sql| run_in(Tz::Europe__Berlin, sql).unwrap();
    assert_eq!(
        berlin(
            "select date(timestamp '2025-03-29T23:30:00Z'), hour(timestamp '2025-03-29T23:30:00Z')"
        ),
        "2025-03-30,0"
    );
    assert_eq!(
        berlin(
            "select datediff('hour', '2025-03-30', '2025-03-31'), datediff('day', '2025-03-29 23:59', '2025-03-30 00:01')"
        ),
        "23,1"
    );
    assert_eq!(
        berlin(
            "select timestamp '2025-03-29 12:00' + interval '1 day', timestamp '2025-03-29 12:00' + interval '24 hours'"
        ),
        "2025-03-30 12:00:00+02:00,2025-03-30 13:00:00+02:00"
    );
    assert_eq!(
        berlin(
            "select date_trunc('quarter', '2025-06-30 23:59'), date_trunc('hour', timestamp '2025-10-26T01:30:00Z')"
        ),
        "2025-04-01,2025-10-26 02:00:00+01:00"
    );
}

#[test]
fn ties_do_not_depend_on_row_order() {
    let sql = Sql::parse(
        "select who, row_number() over (order by tie) as n, lag(who) over (order by tie) from t order by tie limit 2",
    )
    .unwrap();
    let t = df!("tie" => [1, 1, 1], "who" => ["c", "a", "b"]).unwrap();
    for rows in [t.clone(), t.reverse()] {
        assert_eq!(lines(&sql.run([("t", rows)]).unwrap()), ["a,1,", "b,2,a"]);
    }
}

/// In a step, the first rows are picked from each batch. 7,919 is prime, so the amount is each
/// number below 250,000 once.
#[test]
fn the_first_rows_of_a_sort_are_found_across_batches() {
    let sales: String = (0..250_000_i64)
        .map(|id| format!("{id},w{},2025-01-01,{} ", id % 3, id * 7_919 % 250_000))
        .collect();
    let top = step(
        "top",
        "select amount from sales order by amount desc limit 3 offset 2",
        "",
    );
    let tied = step(
        "tied",
        "select nullif(who, 'w1') as who, amount from sales order by 1 nulls first limit 2",
        "",
    );
    let shop = Sandbox::sales(sales.trim_end(), &(top + &tied));
    shop.ok("run");
    assert_eq!(
        shop.value("select * from top"),
        "249997.00|249996.00|249995.00"
    );
    let mut of_w1: Vec<i64> = (1..250_000)
        .step_by(3)
        .map(|id| id * 7_919 % 250_000)
        .collect();
    of_w1.sort_unstable();
    assert_eq!(
        shop.value("select * from tied"),
        format!(",{}.00|,{}.00", of_w1[0], of_w1[1])
    );
}

#[test]
fn a_limit_takes_the_rows_of_a_join_as_they_are_stored() {
    let sales: String = (0..3_000)
        .map(|id| format!("{id},w{id},2025-01-01,{id} "))
        .collect();
    let shop = Sandbox::sales(
        sales.trim_end(),
        &step("few", "select who from sales where amount < 2", ""),
    );
    shop.ok("run");
    let first = "select a.amount from sales a join sales b on a.who = b.who limit 10";
    assert_eq!(
        shop.value(&format!("select sum(amount) from ({first}) as x")),
        "45.00"
    );
    for side in ["right", "full"] {
        let rows = format!(
            "select f.who, s.who from few f {side} join sales s on f.who = s.who limit 4 offset 1"
        );
        assert_eq!(shop.value(&rows), "w1,w1|,w2|,w3|,w4");
    }
}

#[test]
fn what_cannot_be_shown_right_is_refused() {
    let refusals = [
        ("delete from t", "exactly one SELECT"),
        ("select 1; select 2", "exactly one SELECT"),
        (
            "select who, x from t group by who",
            "`x` has many values in a group",
        ),
        (
            "select (select x from t b where b.who = a.who) from t a",
            "2 rows where one value is needed",
        ),
        (
            "select (select max(x) from (select x from t b where b.id < a.id)) from t a",
            "the outer query's `id`",
        ),
        (
            "select (select x from t)",
            "4 rows where one value is needed",
        ),
        (
            "select sum(x) over (order by id groups 1 preceding) from t",
            "GROUPS",
        ),
        (
            "select 1 from t group by cube (1, 1, 1, 1, 1, 1, 1, 1, 1)",
            "more than 256 grouping sets",
        ),
        (
            "select * from generate_series(1, 99999999999)",
            "more than 10,000,000 values",
        ),
        (
            "select * from generate_series(1, 2, 0)",
            "check its start, its end and its step",
        ),
        ("select unnest([1]), unnest([2]) from t", "several lists"),
        (
            "select * from t a asof join t b on a.id = b.id",
            "needs one inequality",
        ),
        (
            "select regexp_extract(who, '(')  from t",
            "not a regular expression: unclosed group",
        ),
        ("select who ->> 'a' from t", "`007` is not JSON"),
        (
            "select to_char(date '2025-01-31', 'YYYY WW')",
            "`WW` starts no field",
        ),
        (
            "select lpad(who, 99999999999, '0') from t",
            "at most 10,000",
        ),
        (
            "with recursive n as (select 1) select * from n",
            "RECURSIVE",
        ),
        ("select id from t except all select 1", "not supported"),
        (
            "select * from t natural join t u",
            "does not say which rows match",
        ),
        ("select current_date", "as_of_date()"),
        (
            "select x + who from t",
            "text is used where a number is needed",
        ),
        ("select id from t where who > 5", "CAST"),
        ("select id from t where x", "not a condition"),
        (
            "select id from t where sum(x) > 1",
            "cannot be used in this place",
        ),
        ("select 9223372036854775807 + x from t", "too large"),
        (
            "select cast(who as integer) from t",
            "`b` cannot be an integer\nfix: correct it, or use TRY_CAST",
        ),
        ("select date '2025-02-30'", "is not a date"),
        (
            "select id from t join t u on t.x = u.x",
            "more than one column is called `id`",
        ),
        ("select distinct who from t order by x", "with DISTINCT"),
        ("select whp from t", "did you mean `who`"),
        ("select lowr(who) from t", "the nearest names are `lower`"),
        (
            "select who, strng_agg(x) from t group by 1",
            "there is no function `strng_agg`\nfix: the nearest names are `string_agg`",
        ),
    ];
    for (sql, reason) in refusals {
        assert_has(&run_in(Tz::UTC, sql).expect_err(sql).to_string(), &[reason]);
    }
}

#[test]
fn a_with_name_hides_a_table_only_after_its_own_query() {
    assert_eq!(
        run("with t as (select x from t where id = 2) select * from t"),
        "20"
    );
}

#[test]
fn conversions_fail_only_on_the_rows_that_reach_them() {
    let shop = Sandbox::sales(
        "1,12,2025-01-01,5 2,n/k,2025-01-02,7 3,7,2025-01-03,9",
        &step("copy", "select * from sales", ""),
    );
    shop.ok("run");
    let number = "cast(who as int)";
    assert_eq!(
        shop.value(&format!(
            "select who from sales where {number} > 8 and who <> 'n/k'"
        )),
        "12"
    );
    assert_eq!(
        shop.value(&format!(
            "select who from (select * from sales where amount <> 7) s where {number} > 8"
        )),
        "12"
    );
    assert_eq!(
        shop.value(&format!(
            "select sum(case when who = 'n/k' then 100 else {number} end) from sales"
        )),
        "119"
    );
    assert_eq!(
        shop.value(
            "select max(case when strpos(who, '/') > 0 then substr(who, 1, strpos(who, '/') - 1) end) from sales"
        ),
        "n"
    );
    shop.fails(
        &format!("query 'select * from sales where {number} > 8'"),
        1,
        &["`n/k` cannot be an integer", "TRY_CAST"],
    );
    shop.fails(
        "query 'select * from sales a join copy b on a.amount = b.amount and cast(b.who as int) > 8'",
        1,
        &["`n/k` cannot be an integer"],
    );
    assert_eq!(
        shop.value("select amount > 6, 1 in (1, 2) from sales order by 1"),
        "false,true|true,true|true,true"
    );
}

#[test]
fn text_rounds_as_numbers_do_and_having_sees_an_alias_over_a_column() {
    assert_eq!(
        run(
            "select cast('0.125' as decimal(10, 2)), cast('-2.5' as decimal(10, 0)), try_cast('x' as decimal(10, 2))"
        ),
        "0.13,-3,"
    );
    assert_eq!(
        run("select who, sum(x) as x from t group by who having x > 10 and max(x) < 60"),
        "7,50"
    );
}

/// Worked out by hand, since neither can be run here.
#[test]
fn bigquerys_and_snowflakes_spellings() {
    for (values, expected) in [
        (
            "safe_divide(1, 0), div0(1, 0), div(7, 2), safe_cast('x' as int64), iff(1 > 2, 'a', 'b')",
            ",0.0,3,,b",
        ),
        (
            "nvl(null, 2), nvl2(null, 1, 2), zeroifnull(null), nullifzero(0), initcap('new YORK-city')",
            "2,2,0,,New York-City",
        ),
        (
            "charindex('c', 'abc'), regexp_contains('abc', 'b'), regexp_substr('abc', 'x'), to_hex(md5('a'))",
            "3,true,,0cc175b9c0f1b6a831c399e269772661",
        ),
        (
            r#"json_value('{"a": "x"}', '$.a'), json_extract_scalar('{"a": [1]}', '$.a'), left(sha2('a', 256), 8)"#,
            "x,,ca978112",
        ),
        (
            "date_add(d, interval 1 month), date_sub(d, interval 1 week), add_months(d, 13), dateadd(quarter, 1, d)",
            "2025-02-28,2025-01-24,2026-02-28,2025-04-30",
        ),
        (
            "date_diff(d, date '2024-12-31', month), timestamp_diff(d, timestamp '2025-01-29 12:00', day), timestamp_trunc(d, year)",
            "1,1,2025-01-01",
        ),
        (
            "format_date('%b %Y', d), to_char(d, 'Dy FMMM/DD/YY \"Q\"Q'), parse_date('%Y%m%d', '20250131'), to_date('31.01.2025', 'DD.MM.YYYY')",
            "Jan 2025,Fri 1/31/25 Q1,2025-01-31,2025-01-31",
        ),
        (
            "date(timestamp '2025-01-31 02:00', 'America/New_York'), unix_seconds(d), date(timestamp_micros(1738281600000000))",
            "2025-01-30,1738281600,2025-01-31",
        ),
        (
            "array_length(generate_date_array(d, d + 6)), 2 in unnest([1, 2])",
            "7,true",
        ),
    ] {
        assert_eq!(
            run(&format!(
                "select {values} from (select date '2025-01-31' as d)"
            )),
            expected
        );
    }
    assert_eq!(
        run(
            "select countif(x > 10), listagg(who, '/') within group (order by x desc), logical_and(x > 10), approx_count_distinct(who) from t"
        ),
        "3,b/7/7/007,false,3"
    );
    assert_eq!(
        run(
            "select a.id, b.id from t a asof join t b match_condition (a.x > b.x) on a.who = b.who order by 1"
        ),
        "1,|2,|3,2|4,"
    );
}

/// Were each part computed for each use, the last would take 2^40 of them.
#[test]
fn a_with_part_that_is_used_twice_is_computed_once() {
    let part = |n: usize| format!("a{} as (select a.x + b.x as x from a{n} a, a{n} b)", n + 1);
    let parts = Vec::from_iter((0..40).map(part)).join(", ");
    assert_eq!(
        run(&format!(
            "with a0 as (select 1 as x), {parts} select x from a40"
        )),
        (1_i64 << 40).to_string()
    );
}

#[test]
fn a_job_refuses_what_only_a_query_can_have() {
    for (query, reason) in [
        ("select * from 'in/a.csv'", "add the file as a source"),
        (
            "pivot sales on who using sum(amount)",
            "list the pivot's values",
        ),
        (
            "select list(who) as people from sales",
            "cannot hold the list `people`",
        ),
    ] {
        Sandbox::sales("1,ann,2025-01-01,5", &step("own", query, "")).fails("check", 2, &[reason]);
    }
}

#[test]
fn the_book_names_every_function() {
    let page = std::fs::read_to_string(repository().join("book/src/reference/sql.md")).unwrap();
    let is_named = |name: &&str| {
        ["`", "("]
            .iter()
            .any(|end| page.contains(&format!("`{name}{end}")))
    };
    let missing = Vec::from_iter(function_names().filter(|name| !is_named(name)));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn a_sentence_gives_money_its_currency() {
    let said = "say = '{n} sales brought {total:money}, or {mean:money} each.'";
    let query = "select count(*) as n, sum(amount) as total, avg(amount) as mean from sales";
    let shop = Sandbox::sales(
        "1,ann,2025-01-01,1000 2,bob,2025-01-02,0.01",
        &step("own", query, said),
    );
    shop.prepend("marketkit.toml", "currency = 'EUR'\n");
    shop.ok("run");
    assert_has(
        &shop.page(),
        &["2 sales brought EUR 1,000.01, or EUR 500.01 each."],
    );
}
