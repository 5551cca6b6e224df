//! The same orders as people save them, and the rows that cannot be read.

use std::io::Write;

use marketkit::polars::prelude::*;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has};

fn cells() -> impl Iterator<Item = [&'static str; 4]> {
    ORDERS
        .lines()
        .skip(1)
        .map(|line| line.split(',').collect::<Vec<_>>().try_into().unwrap())
}

/// [`ORDERS`] with another separator, and each date and amount spelled anew.
fn respelled(
    separator: &str,
    date: fn(chrono::NaiveDateTime) -> String,
    amount: fn(&str) -> String,
) -> String {
    let time = |text| chrono::NaiveDateTime::parse_from_str(text, "%F %T").unwrap();
    let rows = cells().map(|[order, customer, at, value]| {
        [order, customer, &date(time(at)), &amount(value)].join(separator) + "\n"
    });
    ["Order ID", "Customer ID", "Order Date", "Amount"].join(separator)
        + "\n"
        + &rows.collect::<String>()
}

fn load(name: &str, bytes: impl AsRef<[u8]>, flags: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write(name, bytes);
    shop.ok(&format!("new rfm . --data orders={name} {flags}"));
    shop.ok("run --select customer_rfm");
    shop
}

#[track_caller]
fn assert_same(name: &str, bytes: impl AsRef<[u8]>) -> Sandbox {
    let shop = load(name, bytes, "");
    assert_eq!(shop.query(MEASURES), RFM, "{name}");
    shop
}

fn workbook(fill: impl Fn(&mut Workbook)) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(&mut workbook);
    workbook.save_to_buffer().unwrap()
}

fn add_orders(workbook: &mut Workbook, name: &str) {
    let sheet = workbook.add_worksheet().set_name(name).unwrap();
    sheet
        .write(0, 0, "Orders, first quarter")
        .unwrap()
        .write_row(2, 1, ["Order", "Customer", "Date", "Amount"])
        .unwrap();
    for ([order, customer, at, amount], row) in cells().zip(4..) {
        sheet
            .write(row, 1, order.parse::<f64>().unwrap())
            .unwrap()
            .write(row, 4, amount.parse::<f64>().unwrap())
            .unwrap();
        if customer == "17850" {
            sheet.write(row, 2, 17850.0)
        } else {
            sheet.write(row, 2, customer)
        }
        .unwrap();
        sheet
            .write_with_format(
                row,
                3,
                ExcelDateTime::parse_from_str(at).unwrap(),
                &Format::new().set_num_format("dd/mm/yy hh:mm"),
            )
            .unwrap();
    }
}

#[test]
fn separators_and_spellings() {
    let european = assert_same(
        "de.csv",
        respelled(
            ";",
            |at| at.format("%d.%m.%Y %H:%M").to_string(),
            |amount| amount.replace('.', ",").replace("1200", "1.200"),
        ),
    );
    assert_has(
        &european.read("marketkit.toml"),
        &["\ndate_order = \"dmy\"", "\ndecimal_mark = \",\""],
    );
    assert_same(
        "us.csv",
        respelled(
            ",",
            |at| at.format("%-m/%-d/%y %-I:%M %p").to_string(),
            |amount| {
                format!("\"${}\"", amount.replace("1200", "1,200")).replace("$-30.00", "($30.00)")
            },
        ),
    );
    assert_same(
        "named.tsv",
        respelled(
            "\t",
            |at| at.format("\"%a, %-d %B %Y\"").to_string(),
            |amount| format!("{} €", amount.replace('-', "−")),
        ),
    );
    assert_same(
        "zoned.txt",
        respelled(
            "|",
            |at| {
                (at + chrono::TimeDelta::hours(2))
                    .format("%FT%T.000+02:00")
                    .to_string()
            },
            str::to_owned,
        ),
    );
    assert_same(
        "epoch.csv",
        respelled(
            ",",
            |at| at.and_utc().timestamp().to_string(),
            |amount| format!("{:e}", amount.parse::<f64>().unwrap()),
        ),
    );
}

#[test]
fn encodings_and_compression() {
    assert_same(
        "bom.csv",
        format!("\u{feff}{}", ORDERS.replace('\n', "\r\n")),
    );
    assert_same(
        "utf16.csv",
        format!("\u{feff}{}", ORDERS.replace(',', "\t"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>(),
    );
    assert_same("ansi.csv", encoding_rs::WINDOWS_1252.encode(ORDERS).0);
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zipped.write_all(ORDERS.as_bytes()).unwrap();
    assert_same("orders.csv.gz", zipped.finish().unwrap());
}

#[test]
fn titles_blank_rows_totals_and_repeated_headers() {
    let (header, rows) = ORDERS.split_once('\n').unwrap();
    let shop = assert_same(
        "messy.csv",
        format!(
            "Sales report\nDate,2025-03-02\n\n{}\n\n{rows},,,\n{header}\nTotal,,,1363.49\n",
            header.to_uppercase()
        ),
    );
    assert_eq!(
        shop.value("select reason, rows from reconciliation where reason <> 'no customer id'"),
        "repeated header,1|total row,1"
    );
    assert_eq!(
        shop.value("select amount from reconciliation where reason = 'total row'"),
        "1363.49"
    );
    assert_eq!(
        shop.value("select sum(amount), max(amount_read) from reconciliation"),
        "2726.98,2726.98"
    );
}

#[test]
fn workbooks_parquet_and_json_lines() {
    assert_same(
        "book.xlsx",
        workbook(|book| {
            book.add_worksheet().write(0, 0, "Read me first").unwrap();
            add_orders(book, "Data");
        }),
    );
    let json = cells().map(|[order, customer, at, amount]| {
        format!(
            r#"{{"order_id": {order}, "customer": {{"id": "{customer}"}}, "ordered_at": "{at}", "amount": {amount}}}"#
        )
    });
    assert_same("orders.jsonl", json.collect::<Vec<_>>().join("\n"));
    let mut frame = df!(
        "order_id" => cells().map(|row| row[0].parse::<f64>().unwrap()).collect::<Vec<_>>(),
        "customer_id" => cells().map(|row| row[1].replace("17850", "17850.0")).collect::<Vec<_>>(),
        "ordered_at" => cells().map(|row| chrono::NaiveDateTime::parse_from_str(row[2], "%F %T").unwrap()).collect::<Vec<_>>(),
        "amount" => cells().map(|row| row[3].parse::<f32>().unwrap()).collect::<Vec<_>>(),
    )
    .unwrap();
    let mut parquet = Vec::new();
    ParquetWriter::new(&mut parquet)
        .with_row_group_size(Some(3))
        .finish(&mut frame)
        .unwrap();
    assert_same("orders.parquet", parquet);
}

#[test]
fn two_sheets_of_orders_need_a_choice() {
    let shop = Sandbox::new();
    shop.write(
        "book.xlsx",
        workbook(|book| {
            ["Jan", "Feb"]
                .iter()
                .for_each(|name| add_orders(book, name))
        }),
    );
    shop.fails(
        "new rfm . --data orders=book.xlsx",
        2,
        &["`Jan` and `Feb`", "--set sheet=NAME"],
    );
    shop.ok("new rfm . --data orders=book.xlsx --set sheet=feb --run");
    assert_eq!(shop.query(MEASURES), RFM);
}

#[test]
fn what_the_data_cannot_settle_names_the_setting() {
    let shop = Sandbox::new();
    shop.write(
        "a.csv",
        "customer;date;amount\na;01/02/2025;1.200\nb;03/02/2025;300\n",
    );
    shop.fails(
        "new rfm . --data orders=a.csv",
        2,
        &[
            "`01/02/2025` (line 2",
            "--set date_order=dmy",
            "--set date_order=mdy",
        ],
    );
    shop.fails(
        "new rfm . --data orders=a.csv --set date_order=dmy",
        2,
        &["`1.200`", "--set decimal_mark=,"],
    );
    assert!(!shop.path("marketkit.toml").exists());
    shop.ok("new rfm . --data orders=a.csv --set date_order=dmy --set orders.decimal_mark=, --run");
    assert_eq!(shop.query(MEASURES), ["a,2,1,1200.00", "b,0,1,300.00"]);

    shop.write(
        "a.csv",
        "customer;date;amount\na;01/02/2025;1\nb;02/13/2025;3\n",
    );
    shop.fails(
        "run",
        1,
        &[
            "`02/13/2025`",
            "month first",
            "date_order = \"mdy\"",
            "marketkit.toml",
        ],
    );
    shop.edit("marketkit.toml", "date_order = \"dmy\"", "");
    shop.write(
        "a.csv",
        "customer;date;amount\na;13/01/2025;1\nb;02/13/2025;3\n",
    );
    shop.fails("run", 1, &["mixes two spellings", "line 2", "line 3"]);
}

#[test]
fn a_value_far_down_settles_the_whole_column() {
    let rows = "a;01/02/2025;1,000;7\n".repeat(12_000);
    let late = [
        format!("customer;date;amount;size\n{rows}").as_bytes(),
        b"M\xfcller;13/02/2025;0,5;XL\n",
    ]
    .concat();
    let shop = load("a.csv", late, "");
    assert_eq!(
        shop.query(MEASURES),
        ["Müller,0,1,0.50", "a,12,12000,12000.00"]
    );
    assert_eq!(shop.value("select distinct size from orders"), "7|XL");
}

#[test]
fn a_spreadsheet_that_swapped_day_and_month_is_caught() {
    let shop = Sandbox::new();
    shop.write(
        "book.xlsx",
        workbook(|book| {
            let sheet = book.add_worksheet();
            sheet
                .write_row(0, 0, ["customer", "amount", "date"])
                .unwrap()
                .write_row(1, 0, ["a", "1"])
                .unwrap()
                .write_row(2, 0, ["b", "1", "13/02/2025"])
                .unwrap();
            sheet
                .write_with_format(
                    1,
                    2,
                    ExcelDateTime::from_ymd(2025, 12, 2).unwrap(),
                    &Format::new().set_num_format("m/d/yy"),
                )
                .unwrap();
        }),
    );
    shop.fails(
        "new rfm . --data orders=book.xlsx",
        1,
        &["swapped their day and month"],
    );
}

#[test]
fn rejects_keep_their_line_reason_and_text() {
    let bad = "7,x,2025-02-30,5\n\n8,x,2025-02-01,\"about\n5\"\n9,x,2025-02-01\n10,x,2999-01-01,2\n11,1.23457E+17,2025-02-01,1\n12,x,2025-02-01,1,000\n13,x,2025-02-01,\n";
    let shop = Sandbox::rfm(ORDERS);
    shop.write("in/a.csv", format!("{ORDERS}{bad}").replace('\n', "\r\n"));
    shop.fails(
        "run",
        1,
        &[
            "7 of 14 rows (50%)",
            "more than the 5% allowed",
            "max_reject_share",
        ],
    );
    assert_eq!(shop.value("select count(*) from orders"), "7");
    assert_eq!(
        shop.value("select line from rejects"),
        "9|11|13|14|15|16|17"
    );
    assert_eq!(
        shop.value("select source, file, raw from rejects where line = 9"),
        "orders,in/a.csv,\"7,x,2025-02-30,5\""
    );
    assert_has(
        &shop.ok("rejects"),
        &[
            "not a date that exists",
            "is not a number",
            "cut short",
            "in the future",
            "lost digits",
            "without quotes",
            "has no value",
        ],
    );

    shop.edit(
        "marketkit.toml",
        "max_reject_share = 0.05",
        "max_reject_share = 0.5",
    );
    assert_has(&shop.ok("run"), &["warning: orders: 7 rows cannot be read"]);
    assert_eq!(shop.query(MEASURES), RFM);
    assert_eq!(
        shop.value("select rows, amount, rows_read from reconciliation where outcome = 'rejected'"),
        "7,8.00,14"
    );
    shop.write("in/a.csv", ORDERS);
    shop.ok("run");
    assert_eq!(shop.value("select count(*) from rejects"), "0");
}

#[test]
fn a_future_row_loads_once_its_day_has_come() {
    let mut shop = Sandbox::sales("1,a,2025-03-01,5 2,a,2025-03-03,7", "");
    shop.prepend("marketkit.toml", "max_reject_share = 0.5");
    for (now, total) in [("2025-03-02 12:00", "5.00"), ("2025-03-03 00:01", "12.00")] {
        shop.set_clock(now);
        shop.ok("run");
        assert_eq!(shop.value("select sum(amount) from sales"), total);
    }
}

#[test]
fn an_unclosed_quote_cannot_swallow_rows() {
    let shop = Sandbox::new();
    shop.write("a.csv", "customer,date,amount,note\na,2025-01-01,1,\"two\nlines, fine\"\nb,2025-01-02,2,\"12 inch\nc,2025-01-03,3,x\nd,2025-01-04,4,y\n");
    shop.fails("new rfm . --data orders=a.csv", 1, &["line 4", "quote"]);
}

#[test]
fn ids_are_text_and_other_columns_keep_their_types() {
    let text = "customer,date,amount,Items,Zip,Share,Shipped,Gift\n\
        123456789012345678,2025-01-01,1,2,01234,0.5,2025-01-03,true\n123456789012345679,2025-01-01,1,,99999,1.25,,FALSE\n\
        17850.0,2025-01-01,1,3,x,,2025-01-04,\n17850,2025-01-01,1,n/a,,,,\nAnn@Shop.org,2025-01-01,1,,,,,\nann@shop.org,2025-01-01,1,,,,,\nNULL,2025-01-01,1,,,,,\nGuest,2025-01-01,1,,,,,\n";
    let shop = load("a.csv", text, "");
    assert_eq!(
        shop.value("select customer_id, frequency from customer_rfm"),
        "123456789012345678,1|123456789012345679,1|17850,2|ann@shop.org,2"
    );
    assert_eq!(
        shop.value("select sum(items), min(zip), sum(share), max(shipped) - min(shipped), sum(gift) from orders"),
        "5,01234,1.75,1,1"
    );
}

#[test]
fn two_currencies_never_add() {
    let shop = Sandbox::new();
    shop.write(
        "a.csv",
        "customer,date,amount,currency\na,2025-01-01,1,eur\nb,2025-01-01,1,USD\n",
    );
    shop.fails(
        "new rfm . --data orders=a.csv --run",
        1,
        &["EUR (a.csv, line 2)", "USD (a.csv, line 3)"],
    );
    shop.write(
        "a.csv",
        "customer,date,amount,currency\na,2025-01-01,$1,\nb,2025-01-01,CA$1,\n",
    );
    shop.fails("run", 1, &["two currencies", "CAD"]);
    shop.write(
        "a.csv",
        "customer,date,amount,currency\na,2025-01-01,$1,USD\n",
    );
    shop.ok("run");
    assert_has(&shop.read("reports/index.html"), &["USD\u{a0}1.00"]);
    shop.prepend("marketkit.toml", "currency = 'EUR'");
    shop.fails("run", 1, &["the setting `currency`"]);
}

#[test]
fn times_without_a_zone_are_local_and_others_are_converted() {
    let shop = load(
        "a.csv",
        "customer,date,amount\na,2025-03-01 23:30,1\nb,2025-03-01T23:30:00Z,1\nc,2025-03-30 02:30,1\n",
        "--set timezone=europe/berlin",
    );
    assert_eq!(
        shop.value("select ordered_at from orders"),
        "2025-03-01 23:30:00+01:00|2025-03-02 00:30:00+01:00|2025-03-30 03:30:00+02:00"
    );
    assert_eq!(
        shop.value("select recency_days from customer_rfm"),
        "29|28|0"
    );
    let shop = load(
        "a.csv",
        "customer,Created (UTC),amount\na,2025-01-05 02:30,1\n",
        "--set timezone=America/Los_Angeles",
    );
    assert_eq!(
        shop.value("select ordered_at from orders"),
        "2025-01-04 18:30:00-08:00"
    );
}

#[test]
#[ignore = "needs DuckDB"]
fn a_uuid_in_parquet_is_spelled_as_in_any_other_file() {
    // The second one's bytes are also text.
    let ids = [
        "f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e12",
        "41424344-4546-4748-4950-515253545556",
    ];
    let rows = format!("select unnest({ids:?}::uuid[]) as customer_id, date '2025-01-01' as ordered_at, 5 as amount")
        .replace('"', "'");
    let (shop, script) = (
        Sandbox::new(),
        format!("import duckdb; duckdb.sql(\"copy ({rows}) to 'o.parquet'\")"),
    );
    assert!(
        shop.command("python3")
            .args(["-c", &script])
            .status()
            .unwrap()
            .success()
    );
    shop.ok("new rfm . --data orders=o.parquet --run");
    assert_eq!(shop.query("select customer_id from orders"), ids);
}

#[test]
#[ignore = "needs PyArrow"]
fn int96_timestamps_are_instants() {
    let script = "import datetime, pyarrow as pa, pyarrow.parquet as pq
rows = pa.table({'customer_id': ['a'], 'ordered_at': [datetime.datetime(2025, 3, 1, 2)], 'amount': [5]})
pq.write_table(rows, 'o.parquet', use_deprecated_int96_timestamps=True)";
    let shop = Sandbox::new();
    assert!(
        shop.command("python3")
            .args(["-c", script])
            .status()
            .unwrap()
            .success()
    );
    shop.ok("new rfm . --data orders=o.parquet --set timezone=America/New_York --run");
    assert_eq!(
        shop.value("select strftime(ordered_at, '%Y-%m-%d %H') from orders"),
        "2025-02-28 21"
    );
}
