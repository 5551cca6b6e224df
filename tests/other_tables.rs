//! Sources that are not orders: no event time, few fields, and columns of any type.

use marketkit::polars::prelude::*;
use rust_xlsxwriter::{Format, Workbook};

use crate::support::{Sandbox, step};

fn project(name: &str, bytes: impl AsRef<[u8]>, settings: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write(name, bytes);
    shop.write(
        "marketkit.toml",
        format!("timezone = 'America/New_York'\n[sources.t]\npath = '{name}'\n{settings}\n"),
    );
    shop.write("jobs/main.toml", step("copy", "select * from t", ""));
    shop
}

fn read(name: &str, bytes: impl AsRef<[u8]>, settings: &str, columns: &str) -> String {
    let shop = project(name, bytes, settings);
    shop.ok("run");
    shop.value(&format!("select {columns} from t"))
}

#[test]
fn a_header_may_have_fewer_words_than_its_rows() {
    assert_eq!(
        read(
            "t.csv",
            "Sales\nregion,2024,2025\nNorth,1,5\nSouth,shut,4\n",
            "",
            "region, \"2025\""
        ),
        "North,5|South,4"
    );
    assert_eq!(
        read("t.csv", ",name,city\nA,Ann,X\nB,Bob,Y\n", "", "name"),
        "Ann|Bob"
    );
}

#[test]
fn a_readable_total_row_must_add_up() {
    let fields = "fields = { who.type = 'id', spend.type = 'money' }";
    let rows = "who,spend\nA,1\nB,2\nSubtotal,3\nTotal,40\nC,4\nSubtotal,44\nTotal,47\n";
    assert_eq!(read("t.csv", rows, fields, "who"), "A|B|Total|C");
}

#[test]
fn a_total_word_in_a_later_cell_hides_no_reject() {
    let fields = "event_time = 'at'\nfields = { who.type = 'id', at.type = 'timestamp' }";
    let shop = project(
        "t.csv",
        "who,at,kind\nA,2025-01-31,x\nB,2025-02-31,Total\n",
        fields,
    );
    shop.fails("run", 1, &["1 of 2 rows", "`2025-02-31`"]);
}

#[test]
fn two_digit_years_far_ahead_are_not_taken_for_days() {
    let rows = "who,renews\nA,15/03/59\nB,16/04/60\nC,17/05/31\n";
    assert_eq!(
        read("t.csv", rows, "", "renews"),
        "15/03/59|16/04/60|17/05/31"
    );
    project("t.csv", rows, "fields.renews.type = 'timestamp'").fails(
        "run",
        1,
        &["needs a year of four digits"],
    );
}

#[test]
fn compact_times_are_not_unix_times() {
    let rows = "at\n2025011509\n202501150930\n20250115.0\n2025-01-15 9:30 p.m.\n";
    assert_eq!(
        read(
            "t.csv",
            rows,
            "fields.at.type = 'timestamp'",
            "strftime(at, '%m-%d %H:%M')"
        ),
        "01-15 09:00|01-15 09:30|01-15 00:00|01-15 21:30"
    );
    assert_eq!(
        read(
            "t.csv",
            "at\n15/03/2025\n16/04/2025\n",
            "fields.at.type = 'timestamp'",
            "month(at)"
        ),
        "3|4"
    );
}

#[test]
fn a_header_in_utc_holds_for_midnight_and_for_spare_columns() {
    let rows = "at UTC,paid UTC\n2025-01-15 00:00:00,2025-01-15 10:00:00\n2025-01-15 06:00:00,2025-01-15 00:00:00\n";
    let field = "fields.at = { type = 'timestamp', column = 'at UTC' }";
    assert_eq!(
        read("t.csv", rows, field, "hour(at), hour(\"paid UTC\")"),
        "19,5|1,19"
    );
}

#[test]
fn parquet_text_lists_and_bytes_stay_whole() {
    let mut frame = df!(
        "version" => ["1.10", "1.1"],
        "items" => [Series::new("".into(), [1, 2, 3, 4, 5, 6, 7]), Series::new("".into(), [8])],
        "token" => [&b"alice"[..], &[0x80, 0x01][..]],
    )
    .unwrap();
    let mut parquet = Vec::new();
    ParquetWriter::new(&mut parquet).finish(&mut frame).unwrap();
    assert_eq!(
        read(
            "t.parquet",
            parquet,
            "",
            "version, replace(items, ',', ' '), token"
        ),
        "1.10,[1 2 3 4 5 6 7],alice|1.1,[8],8001"
    );
}

#[test]
fn a_spreadsheets_times_and_durations_are_text() {
    let mut book = Workbook::new();
    let sheet = book
        .add_worksheet()
        .write_row(0, 0, ["opens", "lasts"])
        .unwrap();
    sheet
        .write_with_format(1, 0, 9.5 / 24.0, &Format::new().set_num_format("hh:mm"))
        .unwrap();
    sheet
        .write_with_format(1, 1, 1.25, &Format::new().set_num_format("[h]:mm:ss"))
        .unwrap();
    assert_eq!(
        read("t.xlsx", book.save_to_buffer().unwrap(), "", "opens, lasts"),
        "09:30:00,30:00:00"
    );
}
