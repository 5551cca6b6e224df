//! Files and tables large enough for the quick ways of reading and storing them.

use std::fmt::Write;

use chrono::{NaiveDate, TimeDelta, TimeZone};
use marketkit::core::{Tz, calendar, frame, money};
use marketkit::polars::prelude::*;
use marketkit_store::Files;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{Sandbox, random};

/// 120,000 rows in several blocks: plain ones, one with a quoted line break, blank lines, and
/// faults far down.
#[test]
fn every_block_of_a_file_gives_the_values_and_lines_that_were_written() {
    let (mut random, berlin, mut text) = (
        random(3),
        Tz::Europe__Berlin,
        String::from("A title\r\n\r\nid,who,at,amount\r\n"),
    );
    let (mut line, mut cents_sum, mut time_sum, mut bad_lines) = (3, 0, 0, Vec::new());
    for id in 0..120_000_i64 {
        line += 1;
        if [70_001, 119_999].contains(&id) {
            bad_lines.push(line.to_string());
            write!(text, "{id},w1,2025-02-30 10:00:00,1.00\r\n").unwrap();
            continue;
        }
        // Through both changes of the clocks, but not in the hour that spring skips.
        let clock = NaiveDate::from_ymd_opt(2025, 3, 1)
            .unwrap()
            .and_hms_opt(0, 0, 0)
            .unwrap()
            + TimeDelta::seconds(id * 180);
        let (at, instant) = match (id % 5, berlin.from_local_datetime(&clock).earliest()) {
            (0, _) | (_, None) => (
                format!("{}Z", clock.format("%FT%T")),
                clock.and_utc().timestamp(),
            ),
            (1, _) => (
                format!("{}.000 -03:30", clock.format("%F %T")),
                clock.and_utc().timestamp() + 12_600,
            ),
            (_, Some(local)) => (clock.format("%F %T").to_string(), local.timestamp()),
        };
        let cents = random.gen_range(-900..90_000_i64);
        let who = if id == 40_000 {
            "\"two\nlines\""
        } else {
            *["w1", "17850.0", "Ann@Example.com"]
                .choose(&mut random)
                .unwrap()
        };
        write!(
            text,
            "{id},{who},{at},{}\r\n{}",
            cents as f64 / 100.0,
            if id == 90_000 { "\r\n,,,\r\n" } else { "" }
        )
        .unwrap();
        line += i64::from(id == 40_000) + 2 * i64::from(id == 90_000);
        (cents_sum, time_sum) = (cents_sum + cents, time_sum + instant - 1_735_689_600);
    }
    let shop = Sandbox::sales(
        "",
        &crate::support::step("all_sales", "select count(*) as n from sales", ""),
    );
    shop.write("in/a.csv", text.trim_end());
    shop.prepend("marketkit.toml", "timezone = 'Europe/Berlin'");
    shop.ok("run");
    let sums =
        "count(*), sum(amount) * 100, sum(datediff('second', timestamp '2025-01-01 01:00:00', at))";
    assert_eq!(
        shop.value(&format!("select {sums} from sales")),
        format!("119998,{cents_sum}.00,{time_sum}")
    );
    assert_eq!(shop.query("select line from rejects order by 1"), bad_lines);
    assert_eq!(
        shop.query("select distinct who from sales where id <> '40000' order by 1"),
        ["17850", "ann@example.com", "w1"]
    );
}

#[test]
fn a_spelling_that_shows_only_far_down_a_file_still_counts() {
    let plain: String = (0..60_000)
        .map(|id| format!("{id};w;2025-01-01 10:00:00;5;{id}\n"))
        .collect();
    let shop = Sandbox::sales(
        "",
        &crate::support::step("all_sales", "select count(*) as n from sales", ""),
    );
    shop.write(
        "in/a.csv",
        format!("id;who;at;amount;spare\n{plain}x;w;2025-01-02;0,5;none of these\n"),
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select sum(amount), max(spare) from sales"),
        "300000.50,none of these"
    );

    let dollars = plain.replace(";5;", ";$5;");
    shop.write(
        "in/a.csv",
        format!(
            "id;who;at;amount;spare\n{dollars}{}",
            plain.replace(";5;", ";CA$5;")
        ),
    );
    shop.fails("run", 1, &["two currencies never add"]);
}

/// A column for each way of storing one.
fn columns_of_every_kind() -> DataFrame {
    let (mut random, rows) = (random(4), 450_000_i64);
    let extremes = [i64::MIN, i64::MAX, 0, -1];
    DataFrame::new_infer_height(vec![
        frame::integer_column("rising", 0..rows),
        frame::integer_column(
            "extreme",
            (0..rows).map(|_| *extremes.choose(&mut random).unwrap()),
        ),
        Column::new(
            "unsigned".into(),
            (0..rows).map(|_| random.r#gen()).collect::<Vec<u32>>(),
        ),
        calendar::timestamps(
            "at",
            (0..rows)
                .map(|row| (row != 7).then_some(row * 1_000))
                .collect(),
            Tz::UTC,
        ),
        // It outgrows 64 bits in the second stretch that is written.
        money::column(
            "amount",
            (0..rows).map(|row| {
                Some(if row == 300_000 {
                    -10_i128.pow(30)
                } else {
                    i128::from(row - 9) * 10_001
                })
            }),
        ),
        money::column(
            "sparse",
            (0..rows).map(|row| (row % 9 == 0).then_some(10_i128.pow(18) - 1 - i128::from(row))),
        ),
        frame::optional_text_column(
            "id",
            (0..rows).map(|row| {
                (row % 11 > 0 && row < 400_000).then(|| format!("é{}", row * 7_919 % 1_000_003))
            }),
        ),
        frame::text_column(
            "empty_or_rising",
            (0..rows).map(|row| {
                if row % 50 == 49 {
                    String::new()
                } else {
                    format!("{row:07}")
                }
            }),
        ),
        frame::text_column(
            "channel",
            (0..rows).map(|row| ["a", "a name of over twelve bytes"][row as usize % 2]),
        ),
        frame::text_column(
            "some_long",
            (0..rows).map(|row| format!("{row:0width$}", width = 9 + row as usize % 7)),
        ),
        frame::text_column(
            "one_start",
            (0..rows).map(|row| format!("same-twelve-{:03x}", row / 110)),
        ),
        frame::text_column(
            "scattered",
            (0..rows).map(|row| (row * 7_919 % 1_000_003).to_string()),
        ),
        frame::day_column("day", (0..rows).map(|_| random.gen_range(-400..30_000))),
        Column::new("line".into(), Vec::from_iter(0..rows as u32)),
        frame::day_column(
            "days_in_runs",
            (0..rows).map(|row| (row / 9 * 7_919 % 30_011) as i32 - 400),
        ),
        money::column(
            "amounts_in_runs",
            (0..rows).map(|row| {
                (row % 17 > 0).then_some(i128::from(row / 4 * 7_919 % 65_537 - 99) << 30)
            }),
        ),
        frame::integer_column(
            "pairs",
            (0..rows).map(|row| (row * 2 / 5).wrapping_mul(i64::MAX / 7)),
        ),
        frame::integer_column("constant", (0..rows).map(|_| -3)),
        frame::integer_column("never", (0..rows).map(|_| None)),
        frame::float_column("late", (0..rows).map(|row| (row > 333_333).then_some(0.5))),
        frame::optional_text_column(
            "hashes_in_runs",
            (0..rows)
                .map(|row| (row % 13 > 1).then(|| format!("{:032x}", (row / 3 * 7_919) % 65_537))),
        ),
        // In runs, of which the sample takes too few to see that some texts come again.
        frame::text_column(
            "back_again",
            (0..rows).map(|row| format!("a text in its run, {}", row / 5 % 4_900)),
        ),
        frame::optional_text_column(
            "rare_or_one",
            (0..rows).map(|row| (row % 40_001 == 5 || row > 420_000).then_some("one")),
        ),
    ])
    .unwrap()
}

#[test]
fn stored_columns_come_back_as_they_were_whole_and_filtered() {
    let (folder, table) = (tempfile::tempdir().unwrap(), columns_of_every_kind());
    let files = Files::new(folder.path().into());
    let parts = files.sink(table.clone().lazy()).unwrap();
    assert_eq!(parts.len(), 2);
    let amount = |millionths: i128| {
        lit(money::filled_column("", vec![millionths])
            .as_materialized_series()
            .first())
    };
    for test in [
        lit(true),
        col("rising").gt(lit(449_990)),
        col("amount").eq(amount(10_001)),
        col("amount").lt(amount(0)),
        col("extreme")
            .eq(lit(i64::MIN))
            .and(col("unsigned").gt(lit(u32::MAX - 1_000_000))),
        col("id").eq(lit("é7919")),
        col("id").is_null(),
        col("hashes_in_runs").eq(lit(format!("{:032x}", 65_536))),
        col("back_again").eq(lit("a text in its run, 7")),
        col("rare_or_one").is_not_null().and(col("never").is_null()),
        col("empty_or_rising").gt_eq(lit("0449000")),
        // The first and the last row of a group, which its statistics must not hide.
        col("one_start").eq(lit("same-twelve-38d")),
        col("some_long").eq(lit("000000000100001")),
        col("line")
            .eq(lit(99_999_u32))
            .or(col("line").eq(lit(200_000_u32))),
        col("day").eq(lit(NaiveDate::default() - TimeDelta::days(400))),
    ] {
        let read = frame::collect(files.scan(&parts).unwrap().filter(test.clone())).unwrap();
        let expected = table.clone().lazy().filter(test.clone()).collect().unwrap();
        assert!(
            expected.height() > 0
                && read.equals_missing(&expected)
                && read.schema() == table.schema(),
            "{test}"
        );
    }
}

#[test]
#[ignore = "needs DuckDB and PyArrow"]
fn other_programs_read_stored_columns_and_find_their_ranges_true() {
    let (shop, mut table) = (Sandbox::new(), columns_of_every_kind());
    ParquetWriter::new(std::fs::File::create(shop.path("by_polars")).unwrap())
        .finish(&mut table)
        .unwrap();
    Files::new(shop.path("")).sink(table.lazy()).unwrap();
    let script = "
import duckdb, glob, pyarrow.compute as pc, pyarrow.parquet as pq
stored, original = \"from read_parquet('*.parquet', union_by_name = true)\", \"from read_parquet('by_polars')\"
for a, b in [(stored, original), (original, stored)]:
    assert duckdb.sql(f'select count(*) from ({a} except all {b})').fetchall() == [(0,)]
ranges = 0
for file in map(pq.ParquetFile, glob.glob('*.parquet')):
    for group in range(file.num_row_groups):
        for index, values in enumerate(file.read_row_group(group).columns):
            values = values.cast('string') if values.type == 'string_view' else values
            stated, found = file.metadata.row_group(group).column(index).statistics, pc.min_max(values).as_py()
            assert stated.null_count == values.null_count
            if stated.has_min_max:
                assert (stated.min, stated.max) == (found['min'], found['max']), (group, index, stated, found)
                ranges += 1
assert ranges > 50, ranges";
    let ran = shop
        .command("python3")
        .args(["-c", script])
        .output()
        .unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&ran.stderr)
    );
}

/// One refund in the first part of a row group, and none in the rest.
#[test]
fn a_filter_on_amounts_misses_no_row_of_an_older_file_or_of_an_export() {
    let amounts = money::column(
        "amount",
        (0..100_000).map(|row| Some(if row == 5 { -1 } else { row })),
    );
    let (shop, mut table) = (
        Sandbox::new(),
        DataFrame::new_infer_height(vec![amounts]).unwrap(),
    );
    let writer = ParquetWriter::new(std::fs::File::create(shop.path("older.parquet")).unwrap());
    let bytes = writer.finish(&mut table).unwrap();
    let name =
        marketkit_store::rows::file_fingerprint(&shop.path("older.parquet")).unwrap() + ".parquet";
    std::fs::copy(shop.path("older.parquet"), shop.path(&name)).unwrap();
    let older = serde_json::json!([{ "file": name, "rows": 100_000, "bytes": bytes, "shape": 1 }]);
    let refunds = |rows: LazyFrame| {
        frame::count(rows.filter(col("amount").lt(lit(0).cast(money::DATA_TYPE)))).unwrap()
    };
    assert_eq!(
        refunds(
            Files::new(shop.path(""))
                .scan(&serde_json::from_value::<Vec<_>>(older).unwrap())
                .unwrap()
        ),
        1
    );

    shop.write(
        "marketkit.toml",
        "[sources.sales]\npath = 'older.parquet'\nfields.amount.type = 'money'",
    );
    let export = "[[export]]\ntable = 'same'\npath = 'out/same.parquet'";
    shop.write(
        "jobs/main.toml",
        crate::support::step("same", "select * from sales", export),
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select count(*) from same where amount < 0"),
        "1"
    );
    let exported = PlRefPath::try_from_pathbuf(shop.path("out/same.parquet")).unwrap();
    assert_eq!(
        refunds(LazyFrame::scan_parquet(exported, Default::default()).unwrap()),
        1
    );
}
