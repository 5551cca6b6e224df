//! `forget` removes all of one person, and nothing of anyone else.

use marketkit::polars::prelude::*;

use crate::support::{Sandbox, assert_has, lines, step};

/// Every cell of the warehouse, and the text of all else that runs write.
fn everything(shop: &Sandbox) -> String {
    let folders =
        ["warehouse", "exports", "reports"].map(|folder| walkdir::WalkDir::new(shop.path(folder)));
    let text = |path: &std::path::Path| match path.extension() {
        Some(ending) if ending == "parquet" => lines(
            &ParquetReader::new(std::fs::File::open(path).unwrap())
                .finish()
                .unwrap(),
        )
        .join("\n"),
        _ => String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned(),
    };
    folders
        .into_iter()
        .flatten()
        .flatten()
        .filter(|file| file.path().is_file())
        .map(|file| text(file.path()))
        .collect::<String>()
        .to_lowercase()
}

#[test]
fn a_person_leaves_everything_even_if_the_run_fails_and_their_opt_out_stays() {
    let shop = Sandbox::new();
    let customers = "customer_id,email,phone,first_name,referrer_customer_id,note,opt_in\n\
        c7731,anna.k@x.org,+442079460018,Annika,,,yes\n\
        c8,bob@x.org,+442079460019,Bob,c7731,met anna.k@x.org in May,yes\n\
        ,ANNA.K@x.org,,Annika,,,yes\n";
    shop.write("c.csv", customers);
    shop.write("list.csv", "email\n");
    shop.ok("new audience-segmentation . --data customers=c.csv --data suppressions=list.csv --set holdout=0");
    let job = [
        "report_file = 'reports/crm.html'\nreport = ['by_address']\n".into(),
        step(
            "by_address",
            "select upper(email) as who, count(*) as n from customers group by 1",
            "",
        ),
        step(
            "renamed",
            "select customer_id as a, phone as b from customers",
            "",
        ),
        step(
            "pairs",
            "select a.customer_id, b.first_name from customers a cross join customers b",
            "",
        ),
        "[[export]]\ntable = 'customers'\npath = 'exports/by/{first_name}.csv'\n".into(),
        step("names", "select first_name from customers", ""),
        "[[export]]\ntable = 'renamed'\npath = 'exports/old.jsonl'\n".into(),
    ];
    shop.write("jobs/crm.toml", job.concat());
    shop.ok("run");
    // History keeps a column that today's query no longer has, and a file stays behind its export.
    shop.write(
        "jobs/crm.toml",
        job.concat()
            .replace(" as a,", " as z,")
            .replace("old.jsonl", "new.parquet"),
    );
    shop.write("list.csv", "email\nanna.k@x.org\n");
    shop.ok("run");
    shop.write("exports/.tmp-new.parquet-AbC123", "c7731");
    assert_has(
        &everything(&shop),
        &["c7731", "anna.k", "annika", "079460018"],
    );

    shop.append(
        "jobs/crm.toml",
        &step(
            "broken",
            "select cast(first_name as integer) as n from customers",
            "",
        ),
    );
    shop.write("list.csv", "email\nanna.k@x.org\nnot an address\n");
    assert_ne!(shop.call("forget customer c7731").status, 0);
    // The SHA-256 of her address, by `sha256sum`.
    for name in [
        "c7731",
        "anna.k",
        "annika",
        "079460018",
        "cf00ea337ad4ca0fdc524040bc9f60687a330575240dbff080007f93f35d7537",
    ] {
        assert!(!everything(&shop).contains(name), "{name}");
    }
    assert_eq!(
        shop.value("select customer_id, referrer_customer_id, note from customers"),
        "c8,,met (forgotten) in May"
    );
    assert_has(&shop.read("exports/old.jsonl"), &["c8"]);
    assert!(!shop.path("exports/by/annika.csv").exists());
    shop.ok("verify");

    shop.write("jobs/crm.toml", job.concat());
    shop.write("list.csv", "email\n");
    shop.write("c.csv", format!("{customers}c9,anna.k@x.org,,A,,,yes\n"));
    shop.ok("run");
    assert_eq!(
        shop.value("select customer_id, may_contact from consent order by 1"),
        "c8,true|c9,false"
    );
}

#[test]
fn nothing_of_anyone_else_goes() {
    let shop = Sandbox::new();
    shop.write("o.csv", "order,customer,date,amount,Email,Phone\n\
        1,7,2025-01-01,1,home@x.org,020 7946 0018\n7,007,2025-01-02,7,home@x.org,\n3,9,2025-01-03,7,cy@x.org,020 7946 0018\n\
        4,7,never,2,,\n7,9,never,7,,\n");
    shop.write("leads.csv", "lead_id,name\n7,Dee\n17,Eve\n");
    shop.write("ads.csv", "ad_id,title\n17,Shoes\n19,Hats\n");
    shop.ok("new rfm . --data orders=o.csv --map orders.customer_id=customer --set max_reject_share=0.9");
    shop.append(
        "marketkit.toml",
        "[sources.leads]\npath = 'leads.csv'\n[sources.ads]\npath = 'ads.csv'",
    );
    shop.write(
        "jobs/x.toml",
        step("l", "select lead_id as id from leads", "")
            + &step("a", "select ad_id as id from ads", ""),
    );
    shop.append(
        "jobs/x.toml",
        &step("amounts", "select order_id, amount from orders", ""),
    );
    shop.ok("run");
    assert_has(
        &shop.ok("forget customer 7"),
        &["also on someone else's record"],
    );
    assert_eq!(
        shop.value("select customer_id, email, phone from orders order by 1"),
        "007,home@x.org,|9,cy@x.org,020 7946 0018"
    );
    assert_eq!(
        shop.value("select raw from rejects order by line"),
        "(forgotten)|\"7,9,never,7,,\""
    );
    assert_eq!(
        shop.value("select count(*) from event_log where message = '(forgotten)'"),
        "0"
    );

    assert_eq!(
        shop.value("select order_id from amounts snapshot as of 'head' order by 1"),
        "3|7"
    );
    shop.fails("forget email nobody", 2, &["is not an address"]);
    shop.ok("forget email CY@x.org");
    assert_eq!(
        shop.value("select customer_id from customer_rfm snapshot as of 'head'"),
        "007"
    );

    shop.ok("forget ad 17");
    assert_eq!(
        [
            shop.value("select id from a snapshot as of 'head'"),
            shop.value("select id from l order by 1")
        ],
        ["19", "17|7"]
    );
}
