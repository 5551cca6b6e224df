//! Real orders, against the figures published beside them in `../shared/data/README.md`.

use std::io::Read;

use crate::support::{Sandbox, repository};

fn shared(name: &str) -> String {
    repository().join("../shared/data").join(name).display().to_string()
}

#[test]
#[ignore = "needs ../shared/data"]
fn online_retail_as_it_is_and_as_a_german_spreadsheet_saves_it() {
    let (shop, path) = (Sandbox::new(), shared("orders/online_retail.csv.gz"));
    shop.ok(&format!("new rfm . --data 'orders={path}' --run"));
    assert_eq!(shop.value("select sum(rows), sum(amount) from reconciliation"), "541909,9747747.934");
    assert_eq!(
        shop.value("select rows, amount from reconciliation where reason = 'no customer id'"),
        "135080,1447682.12"
    );
    let sums = "select as_of_date(), count(*), sum(frequency > 0), sum(frequency = 1), sum(frequency), sum(monetary), sum(recency_days) from customer_rfm";
    assert_eq!(shop.value(sums), "2011-12-09,4372,4338,1493,18532,8300065.814,399354");
    let named = "select customer_id, recency_days, frequency, monetary from customer_rfm where customer_id in (12346, 12347, 14911, 17850)";
    assert_eq!(
        shop.query(named),
        ["12346,325,1,0.00", "12347,2,7,4310.00", "14911,1,201,132572.62", "17850,372,34,5288.63"]
    );

    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    let mut saved = csv::WriterBuilder::new()
        .delimiter(b';')
        .flexible(true)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    saved.write_record(["Umsätze 2011"]).unwrap();
    for record in csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes()).records() {
        let mut cells: Vec<String> = record.unwrap().iter().map(str::to_owned).collect();
        if let Ok(time) = chrono::NaiveDateTime::parse_from_str(&cells[4], "%F %T") {
            (cells[4], cells[5]) = (time.format("%d.%m.%Y %H:%M").to_string(), cells[5].replace('.', ","));
        }
        saved.write_record(cells).unwrap();
    }
    let german = Sandbox::new();
    german.write("a.csv", encoding_rs::WINDOWS_1252.encode(&String::from_utf8(saved.into_inner().unwrap()).unwrap()).0);
    german.ok("new rfm . --data orders=a.csv --run");
    assert!(german.query("select * from customer_rfm") == shop.query("select * from customer_rfm"));
}

#[test]
#[ignore = "needs ../shared/data"]
fn cdnow_runs_with_the_flag_that_its_error_prints() {
    let (shop, call) =
        (Sandbox::new(), format!("new rfm . --data 'orders={}' --run", shared("orders/cdnow_sample.csv")));
    let message = shop.fails(&call, 2, &["equally well"]);
    shop.ok(&format!("{call} {}", message.rsplit(" or ").next().unwrap().trim()));
    assert_eq!(
        shop.value("select count(*), sum(monetary), sum(frequency) from customer_rfm"),
        format!("2357,244091.94,{}", 6_919 - 8)
    );
}
