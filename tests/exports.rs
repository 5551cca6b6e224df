//! Tables written to files, and posted to a server on loopback.

use std::time::Duration;

use crate::server::{Request, serve};
use crate::support::{Sandbox, assert_has, step};

const SALES: &str = "1,=1+1,2025-01-01,10.5 2,00123,2025-01-02,-3 3,cy,2025-01-03,7";

fn shop(exports: &str) -> Sandbox {
    Sandbox::sales(
        SALES,
        &(step(
            "out",
            "select id, who, date(at) as day, amount from sales order by id",
            "",
        ) + exports),
    )
}

fn ids(requests: &[Request]) -> Vec<String> {
    let of = |request: &Request| {
        request.body["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["id"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join("+")
    };
    requests.iter().map(of).collect()
}

#[test]
fn each_format_holds_the_table_and_no_text_becomes_a_formula() {
    let formats = ["csv", "jsonl", "parquet", "xlsx"];
    let shop = shop(
        &formats
            .map(|format| format!("[[export]]\ntable = 'out'\npath = 'exports/out.{format}'\n"))
            .concat(),
    );
    assert_has(&shop.ok("check"), &["out: export to exports/out.xlsx"]);
    shop.ok("run");
    assert_eq!(
        shop.read("exports/out.csv"),
        "id,who,day,amount\n1,'=1+1,2025-01-01,10.50\n2,00123,2025-01-02,-3.00\n3,cy,2025-01-03,7.00\n"
    );
    assert!(shop.read("exports/out.jsonl").starts_with(
        "{\"id\": \"1\", \"who\": \"=1+1\", \"day\": \"2025-01-01\", \"amount\": 10.50}\n"
    ));
    // calamine reads a formula's cached value, so the text shows that the cell is none.
    for format in &formats[1..] {
        let reader = Sandbox::new();
        reader.write(
            "marketkit.toml",
            format!(
                "[sources.back]\npath = '{}'",
                shop.path(&format!("exports/out.{format}")).display()
            ),
        );
        reader.write("jobs/main.toml", "");
        reader.ok("run");
        assert_eq!(
            reader.value("select length(who), day, amount from back"),
            "4,2025-01-01,10.50|5,2025-01-02,-3.00|2,2025-01-03,7.00",
            "{format}"
        );
    }

    assert!(!shop.ok("run").contains("exported"));
    std::fs::remove_file(shop.path("exports/out.csv")).unwrap();
    assert_eq!(shop.ok("run").matches("exported 3 rows").count(), 1);
}

#[test]
fn a_run_that_fails_leaves_the_last_export_and_a_forgotten_customer_leaves_it() {
    let job = step("out", "select who as customer_id, amount from sales", "")
        + "[[export]]\ntable = 'out'\npath = 'exports/out.csv'\n";
    let shop = Sandbox::sales(
        SALES,
        &(job + "[[check]]\ntable = 'out'\ncolumn = 'amount'\nmax = 100"),
    );
    shop.ok("run");
    let before = shop.read("exports/out.csv");
    shop.sell("b", "4,dee,2025-01-04,500");
    shop.fails("run", 1, &["within its range"]);
    assert_eq!(shop.read("exports/out.csv"), before);

    let shop = Sandbox::rfm(crate::support::ORDERS);
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'customer_rfm'\npath = 'exports/all.csv'",
    );
    shop.ok("run");
    shop.ok("forget customer 17850");
    assert!(
        !shop.read("exports/all.csv").contains("17850")
            && shop.read("exports/all.csv").contains("00123")
    );
}

#[test]
fn a_wrong_export_is_refused_before_anything_runs() {
    for (export, cause) in [
        ("table = 'otu'\npath = 'a.csv'", "did you mean `out`"),
        (
            "table = 'out'\npath = 'in/a.csv'",
            "among the files that the project reads",
        ),
        ("table = 'out'\npath = 'a.pdf'", "does not say a format"),
        ("table = 'out'", "exactly one destination"),
        (
            "table = 'out'\nurl = 'ftp://127.0.0.1'",
            "not an http or https URL",
        ),
    ] {
        shop(&format!("[[export]]\n{export}")).fails("run", 2, &[cause, "jobs/main.toml"]);
    }
}

#[test]
fn after_a_429_and_a_500_each_row_arrives_once_by_its_key() {
    let (url, server) = serve(&["429 retry-after: 1", "500", "200", "200"]);
    let mut shop = shop(
        "[[export]]\ntable = 'out'\nurl_env = 'URL'\ntoken_env = 'TOKEN'\nbatch_rows = 2\nretry_wait = '1ms'",
    );
    shop.environment
        .extend([("URL", url), ("TOKEN", "t0ken".into())]);
    let printed = shop.ok("run")
        + &shop.ok("run")
        + &shop.ok("run --full-refresh")
        + &shop.ok("events")
        + &shop.read("reports/index.html");
    let requests = server.join().unwrap();
    assert_eq!(ids(&requests), ["1+2", "1+2", "1+2", "3"]);
    let keys: Vec<&String> = requests
        .iter()
        .map(|request| &request.headers["idempotency-key"])
        .collect();
    assert!(keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3]);
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    assert_eq!(requests[0].headers["authorization"], "Bearer t0ken");
    assert!(!printed.contains("s3cret") && !printed.contains("t0ken"));
}

#[test]
fn a_delivery_that_fails_is_resumed_and_only_changes_follow() {
    let (url, server) = serve(&["200", "400", "200", "200", "200"]);
    let shop = shop(&format!(
        "[[export]]\ntable = 'out'\nurl = '{url}'\nbatch_rows = 2\nonly_changed = true"
    ));
    shop.fails("run", 1, &["the tables are published", "400 Bad Request"]);
    assert_eq!(shop.value("select count(*) from out"), "3");
    shop.ok("run");
    assert_has(
        &shop.ok("run --as-of 2025-01-01"),
        &["not sent, since the run is for a past day"],
    );
    shop.sell("b", "3,cy,2025-01-03,8");
    shop.ok("run");
    shop.sell("c", "3,cy,2025-01-03,7.0");
    shop.ok("run");
    let requests = server.join().unwrap();
    assert_eq!(ids(&requests), ["1+2", "3", "3", "3", "3"]);
    let key = |index: usize| &requests[index].headers["idempotency-key"];
    // The last request has the rows of the third again, and is no repeat of it.
    assert!(key(1) == key(2) && key(2) != key(4));
}

#[test]
fn retry_after_is_read_in_each_of_its_date_forms() {
    const ANSWERS: [&[&str]; 3] = [
        &["503 retry-after: Sat, 01 Mar 2025 10:00:00 GMT"],
        &["503 retry-after: Saturday, 01-Mar-25 10:00:00 GMT"],
        &["503 retry-after: Sat Mar  1 10:00:00 2025"],
    ];
    for answers in ANSWERS {
        let mut shop = shop(&format!(
            "[[export]]\ntable = 'out'\nurl = '{}'",
            serve(answers).0
        ));
        // Two hours before, less the moments that the run takes.
        shop.set_clock("2025-03-01 08:00");
        shop.fails("run", 1, &["asks to wait 71"]);
    }
}

#[test]
fn a_token_for_this_machine_goes_to_no_proxy() {
    let ((url, server), proxy) = (
        serve(&["200"]),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mut shop = shop(&format!(
        "[[export]]\ntable = 'out'\nurl = '{url}'\ntoken_env = 'TOKEN'\nretries = 0"
    ));
    let address = format!("http://{}", proxy.local_addr().unwrap());
    shop.environment.extend([
        ("TOKEN", "t0ken".into()),
        ("NO_PROXY", String::new()),
        ("no_proxy", String::new()),
    ]);
    shop.environment
        .extend([("HTTP_PROXY", address.clone()), ("http_proxy", address)]);
    shop.ok("run");
    assert_eq!(
        server.join().unwrap()[0].headers["authorization"],
        "Bearer t0ken"
    );
    assert!(
        proxy
            .set_nonblocking(true)
            .and_then(|()| proxy.accept())
            .is_err()
    );
}
