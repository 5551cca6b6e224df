//! An opt-out holds in every export until it is lifted, and a list needs a yes.

use std::collections::BTreeSet;

use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{Sandbox, assert_has, random, step};

const LIST: &str = "exports/audience-segmentation/email/everyone.csv";
const CUSTOMERS: &str = "customer_id,email,first_name,marketing_consent\n007,ann@x.org,Ann,yes\n008,bob@x.org,Bob,yes\n";

/// A project on `in/customers/a.csv` and `in/lists/a.csv`, not yet run.
fn project(customers: &str, list: &str, more: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("in/customers/a.csv", customers);
    shop.write("in/lists/a.csv", list);
    shop.ok(&format!(
        "new audience-segmentation . --data customers=in/customers --data suppressions=in/lists --set holdout=0 {more}"
    ));
    shop
}

fn export(name: &str, query: &str, more: &str) -> String {
    step(
        name,
        query,
        &format!("[[export]]\ntable = '{name}'\npath = 'exports/{name}.csv'\n{more}"),
    )
}

/// The part before the @ of each address in the e-mail list.
fn listed(shop: &Sandbox) -> String {
    shop.read(LIST)
        .lines()
        .skip(1)
        .map(|line| line.split('@').next().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn an_export_is_screened_under_any_name_or_else_refused() {
    let shop = project(CUSTOMERS, "email\nann@x.org\n", "");
    let traceable = [
        "select customer_id as id, first_name from customers",
        "select upper(trim(email)) as x, first_name from customers",
        "select cast(customer_id as integer) as n, first_name from customers",
        "select a, c as first_name from (select customer_id, email, first_name from customers) as t(a, b, c)",
        "select customer_id as k, max(first_name) as first_name from customers group by 1",
        "select 'total' as who, 'all' as first_name union all select email, first_name from customers",
        "select a.customer_id, b.email, b.first_name from customers a cross join customers b",
        "select a.customer_id, b.first_name from customers a join customers b on a.email = b.email",
        "with c as (select * from customers) select coalesce(email, customer_id) as ref, first_name from c",
    ];
    let job: String = traceable
        .iter()
        .enumerate()
        .map(|(index, query)| export(&format!("t{index}"), query, ""))
        .collect();
    let totals = export(
        "totals",
        "select email is null as unknown, count(distinct customer_id) as n from customers group by 1",
        "",
    );
    let each = "[[export]]\ntable = 't0'\npath = 'exports/each/{id}.csv'";
    shop.write("jobs/crm.toml", job + &totals + each);
    shop.ok("check");
    shop.ok("run");
    for (index, query) in traceable.iter().enumerate() {
        let text = shop.read(&format!("exports/t{index}.csv"));
        assert!(
            text.contains("Bob") && !text.contains("Ann"),
            "{query}: {text}"
        );
    }
    assert_eq!(
        ["007", "008"].map(|id| shop.path(&format!("exports/each/{id}.csv")).exists()),
        [false, true]
    );
    assert_eq!(shop.read("exports/totals.csv"), "unknown,n\nfalse,2\n");

    for query in [
        "select first_name from customers",
        "select 'id-' || customer_id as ref from customers",
        "select substr(email, 1, 3) as start, count(*) as n from customers group by 1",
        "select case when first_name = 'Bob' then customer_id end as id, first_name from customers",
        "select lag(customer_id) over (order by email) as customer_id, first_name from customers",
        "select customer_id, lead(first_name) over (order by email) as next from customers",
        "select a.customer_id, b.first_name from customers a cross join customers b",
        "select max(email) as email, min(first_name) as first_name from customers",
        "select customer_id, (select min(first_name) from customers) as first from customers",
        "select email from customers union all select first_name from customers",
        "select s.email, c.first_name from customers c left join suppressions s on s.email = c.first_name",
    ] {
        shop.write("jobs/crm.toml", export("lost", query, ""));
        shop.fails("check", 2, &["jobs/crm.toml", "no column says who each is"]);
    }
    shop.fails("run", 2, &["no column says who each is"]);
    assert!(!shop.path("exports/lost.csv").exists());
    shop.write(
        "jobs/crm.toml",
        export(
            "domains",
            "select substr(email, 5) as domain, count(*) as n from customers group by 1",
            "anonymous = true",
        ),
    );
    shop.ok("run");
    assert_eq!(shop.read("exports/domains.csv"), "domain,n\nx.org,2\n");
}

#[test]
fn an_opt_out_reaches_all_that_is_known_to_be_the_person() {
    let shop = project(CUSTOMERS, "customer_id\n7\n", "");
    shop.write(
        "leads.csv",
        "lead_id,Email Address,score\n8,ANN@x.org,1\n7,bob@x.org,2\n",
    );
    shop.write(
        "clicks.csv",
        "user_id,anonymous_id,page\n007,d1,a\n,d1,b\n,d2,c\n",
    );
    shop.write("points.csv", "member,points\n007,3\n008,4\n");
    shop.append(
        "marketkit.toml",
        &["leads", "clicks", "points"]
            .map(|name| format!("[sources.{name}]\npath = '{name}.csv'\n"))
            .concat(),
    );
    let exports = [
        export("scores", "select lead_id, score from leads", ""),
        export("pages", "select anonymous_id, page from clicks", ""),
        // Only this step says that a member is a customer.
        step("renamed", "select member as customer_id from points", ""),
        export("balances", "select member, points from points", ""),
    ];
    shop.write("jobs/crm.toml", exports.concat());
    shop.ok("run");
    let written =
        ["scores", "pages", "balances"].map(|name| shop.read(&format!("exports/{name}.csv")));
    assert_eq!(
        written,
        [
            "lead_id,score\n7,2\n",
            "anonymous_id,page\nd2,c\n",
            "member,points\n008,4\n"
        ]
    );

    // Her record goes, and her address comes back on another.
    shop.write("in/lists/a.csv", "customer_id\n");
    shop.write("in/customers/a.csv", CUSTOMERS.replace("007", "009"));
    shop.ok("run");
    assert_eq!(listed(&shop), "bob");
}

#[test]
fn a_list_needs_a_yes() {
    let shop = Sandbox::new();
    shop.write("c.csv", "customer_id,email,DOI ok,consent_level,status\n1,ann@x.org,no,full,active\n2,bob@x.org,yes,full,active\n3,cy@x.org,,none,active\n");
    let new = |folder: &str, set: &str| {
        format!("new audience-segmentation {folder} --data customers=c.csv --set holdout=0 {set}")
    };
    shop.fails(
        &new("p", ""),
        2,
        &[
            "`consent_level` or `status` or `DOI ok`",
            "--set consent=assumed",
        ],
    );
    assert!(!shop.path("p").exists());
    shop.write("unknown/c.csv", "customer_id,email\n1,ann@x.org\n");
    shop.write("known/c.csv", CUSTOMERS);
    let is_suggested = ["unknown", "known"].map(|folder| {
        shop.ok(&format!("suggest {folder}"))
            .contains("new audience")
    });
    assert_eq!(is_suggested, [false, true]);
    let reached = |folder: &str| {
        shop.ok(&format!(
            "-C {folder} query --format csv 'select customer_id from consent where may_contact'"
        ))
    };
    shop.ok(&new("named", "--set 'consent=DOI ok' --run"));
    assert_eq!(reached("named"), "customer_id\n2\n");
    shop.ok(&new("assumed", "--set consent=assumed --run"));
    assert_eq!(reached("assumed"), "customer_id\n1\n2\n");
    assert_has(
        &shop.read("assumed/reports/index.html"),
        &["Consent is assumed"],
    );

    shop.edit(
        "assumed/jobs/audience-segmentation.toml",
        "assume_consent = true",
        "",
    );
    shop.fails(
        "-C assumed run",
        2,
        &["no column of consent was found", "assume_consent = true"],
    );
}

#[test]
fn vendors_ways_of_saying_no_count() {
    let columns = [
        ("HasOptedOutOfEmail", "true", "false"),
        ("Newsletter (paid)", "no", "yes"),
        ("mailable", "no", "yes"),
        ("Accepts Terms and Marketing", "no", "yes"),
        ("consent_withdrawn_at", "2025-01-02", ""),
        ("not_subscribed", "1", "0"),
        ("Email Marketing Consent", "NEVER_SUBSCRIBED", "SUBSCRIBED"),
        (
            "Marketing contact status",
            "Non-marketing contact",
            "Marketing contact",
        ),
        ("EMAIL_BLACKLISTED", "Yes", "No"),
    ];
    let header: Vec<&str> = columns.iter().map(|column| column.0).collect();
    let row = |person: usize| {
        let cells = columns
            .iter()
            .enumerate()
            .map(|(index, (_, no, yes))| if index == person { *no } else { *yes });
        format!("p{person}@x.org,{}\n", cells.collect::<Vec<_>>().join(","))
    };
    let shop = project(
        &format!(
            "email,{}\n{}",
            header.join(","),
            (0..=9).map(row).collect::<String>()
        ),
        "email\n",
        "--set consent=assumed",
    );
    for (name, person) in [
        ("nonsubscribed_members_export_1", 10),
        ("cleaned_members_export_1", 11),
        ("Unsubscribes March", 12),
        ("customers_cleaned", 13),
        ("all_without_unsubscribed", 14),
        ("unsubscribed_and_bounced", 15),
        ("Removed - unsubscribed", 16),
        ("spam_reports", 17),
        ("no_marketing", 18),
    ] {
        shop.write(
            &format!("in/customers/{name}.csv"),
            format!("email\np{person}@x.org\n"),
        );
    }
    shop.ok("run");
    assert_eq!(listed(&shop), "p13 p14 p9");
}

#[test]
fn only_a_later_opt_in_or_a_command_lifts_an_opt_out() {
    let shop = Sandbox::new();
    let customers = |ann: &str, bob: &str| {
        shop.write(
            "c.csv",
            format!("customer_id,email,opt_in,unsubscribed\n1,ann@x.org,{ann}\n2,bob@x.org,{bob}\n3,cy@x.org,yes,\n"),
        )
    };
    customers("no,", "yes,true");
    shop.write(
        "e.csv",
        "customer_id,occurred_at,event\n3,2025-03-01 10:00,Unsubscribed\n3,2025-02-01 10:00,resubscribe\n",
    );
    shop.ok("new audience-segmentation . --data customers=c.csv --data events=e.csv --set holdout=0 --run");
    let reached = || {
        shop.ok("run");
        shop.value("select customer_id from consent where may_contact order by 1")
    };
    assert_eq!(reached(), "");
    assert_has(
        &shop.ok("opt-outs --format csv"),
        &[
            "said no,customers.opt_in,false,1",
            "said no,customers.unsubscribed,false,1",
            "unsubscribed,events.event,false,1",
        ],
    );

    // Ann changes her answer, and Cy opts in again. That Bob's mark is gone is no opt-in.
    customers("yes,", "yes,false");
    shop.append("e.csv", "3,2025-03-02 10:00,resubscribe");
    assert_eq!(reached(), "1|3");
    shop.ok("opt-in BOB@x.org");
    assert_eq!(reached(), "1|2|3");
    shop.fails("opt-in 2", 2, &["no opt-out is recorded"]);
    shop.ok("opt-out 1");
    assert_eq!(listed(&shop), "bob cy");

    // A column that was taken for an opt-out by mistake.
    customers("yes,", "yes,true");
    assert_eq!(reached(), "3");
    shop.edit(
        "jobs/audience-segmentation.toml",
        "barred =",
        "ignore = ['unsubscribed']\nbarred =",
    );
    assert_eq!(reached(), "3");
    shop.ok("opt-in --from customers.unsubscribed");
    assert_eq!(reached(), "2|3");
}

#[test]
fn an_opt_out_counts_from_a_failed_run_a_rejected_row_or_a_query() {
    let shop = Sandbox::new();
    shop.write(
        "c.csv",
        "customer_id,email,opt_in\n1,ann@x.org,yes\n2,bob@x.org,yes\n3,cy@x.org,yes\n4,dee@x.org,yes\n",
    );
    shop.write(
        "e.csv",
        "customer_id,occurred_at,event\n1,2025-03-01,view\n",
    );
    shop.write("list.csv", "email\n");
    shop.ok("new audience-segmentation . --data customers=c.csv --data events=e.csv --data suppressions=list.csv --set holdout=0 --set max_reject_share=0.9");
    shop.edit(
        "jobs/audience-segmentation.toml",
        "lists = [",
        "lists = ['angry', ",
    );
    shop.append(
        "jobs/audience-segmentation.toml",
        &step(
            "angry",
            "select customer_id from events where event = 'shouted'",
            "",
        ),
    );
    shop.write(
        "jobs/crm.toml",
        export("crm", "select customer_id from customers", ""),
    );
    shop.ok("run");

    shop.append("e.csv", "2,2025-03-02,shouted\n3,someday,unsubscribe");
    shop.ok("run crm");
    assert_eq!(
        [shop.read("exports/crm.csv"), listed(&shop)],
        ["customer_id\n1\n4\n", "ann dee"]
    );

    let customers = shop.read("c.csv");
    shop.write("c.csv", "nothing,that,fits\n1,2,3\n");
    shop.write("list.csv", "email\nann@x.org\n");
    assert_ne!(shop.call("run").status, 0);
    assert_eq!(listed(&shop), "dee");
    shop.write("c.csv", customers);
    shop.write("list.csv", "email\n");
    shop.ok("run");
    assert_eq!(listed(&shop), "dee");
}

#[test]
fn a_count_or_an_empty_date_is_no_answer_and_a_phone_has_its_own() {
    let shop = Sandbox::new();
    shop.write(
        "c.csv",
        "customer_id,email,phone,Email Marketing Consent,Email Marketing Consent Timestamp,Marketing emails delivered,newsletters,DoNotCall\n\
        1,ann@x.org,202-555-0141,SUBSCRIBED,,0,0,true\n2,bob@x.org,202-555-0142,SUBSCRIBED,2025-01-01 10:00,3,3,false\n\
        3,cy@x.org,202-555-0143,,2025-01-01 10:00,1,1,false\n4,dee@x.org,202-555-0144,SUBSCRIBED,,1,1,false\n\
        5,eve@x.org,,SUBSCRIBED,,1,1,false\n",
    );
    shop.write(
        "e.csv",
        "customer_id,occurred_at,event\n2,2025-03-01,unsubscribe_page_viewed\n5,2025-03-01,email.complained\n",
    );
    shop.ok("new audience-segmentation . --data customers=c.csv --data events=e.csv --set holdout=0 --set country=US");
    shop.write(
        "jobs/crm.toml",
        export("calls", "select customer_id, phone from customers", ""),
    );
    shop.ok("run");
    shop.ok("opt-out 202-555-0144");
    shop.fails("opt-out ann@example", 2, &["is no id, address or phone"]);
    assert_eq!(
        [listed(&shop), shop.read("exports/calls.csv")],
        ["ann bob", "customer_id,phone\n1,\n2,202-555-0142\n"]
    );
}

#[test]
fn rows_that_were_loaded_before_there_was_a_record_count() {
    let shop = project(CUSTOMERS, "email\nann@x.org\n", "");
    let job = "jobs/audience-segmentation.toml";
    let audiences = shop.read(job);
    shop.write(job, "");
    shop.ok("run");
    shop.write(job, audiences);
    shop.write("in/lists/a.csv", "email\n");
    shop.ok("run");
    assert_eq!(listed(&shop), "bob");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Route {
    ListedId,
    ListedAddress,
    ListedPhone,
    Column,
    Answer,
    Event,
    FileName,
}

const PEOPLE: usize = 14;

/// The files of a random history, and who has opted out by the last time that marketkit could have
/// seen them.
struct History {
    shop: Sandbox,
    /// What the files say now.
    said: BTreeSet<(usize, Route)>,
    out: BTreeSet<(usize, Route)>,
    forgotten: BTreeSet<usize>,
    events: String,
    files: usize,
}

fn id(person: usize) -> String {
    format!("00{}", 7_310 + person)
}

fn address(person: usize) -> String {
    format!("p{person}x@example.org")
}

fn phone(person: usize) -> String {
    format!("+4420794600{person:02}")
}

impl History {
    fn save(&self) {
        let says = |person, route| self.said.contains(&(person, route));
        let customer = |person: usize| {
            let (consent, left) = (
                if says(person, Route::Answer) {
                    "no"
                } else {
                    "yes"
                },
                if says(person, Route::Column) {
                    "true"
                } else {
                    ""
                },
            );
            format!(
                "{},{},{},name{person}x,{consent},{left}\n",
                id(person),
                address(person),
                phone(person)
            )
        };
        let customers: String = (0..PEOPLE).map(customer).collect();
        self.shop.write(
            "in/customers/a.csv",
            format!(
                "customer_id,email,phone,first_name,marketing_consent,unsubscribed\n{customers}"
            ),
        );
        let entry = |&(person, route): &(usize, Route)| match route {
            Route::ListedId => format!("{},,\n", id(person).trim_start_matches('0')),
            Route::ListedAddress => format!(",{},\n", address(person).to_uppercase()),
            Route::ListedPhone => format!(",,020 7946 00{person:02}\n"),
            _ => String::new(),
        };
        self.shop.write(
            "in/lists/a.csv",
            format!(
                "customer_id,email,phone\n{}",
                self.said.iter().map(entry).collect::<String>()
            ),
        );
        self.shop.write("in/events.csv", &self.events);
    }

    fn opt_out(&mut self, person: usize, route: Route) {
        self.said.insert((person, route));
        match route {
            Route::Event => {
                self.events += &format!("{},2025-03-09 10:00:00,Email Unsubscribed\n", id(person))
            }
            Route::FileName => {
                self.files += 1;
                let text = format!(
                    "customer_id,email,phone,first_name,marketing_consent,unsubscribed\nlater{},{},,,yes,\n",
                    self.files,
                    address(person)
                );
                self.shop.write(
                    &format!("in/customers/unsubscribed_{}.csv", self.files),
                    text,
                );
            }
            _ => {}
        }
    }

    /// Runs a command that reads the files, and holds every export to the model.
    fn call(&mut self, command: &str, story: &str) {
        self.save();
        self.shop.ok(command);
        self.shop.ok("verify");
        // A no that has become a yes in the same column is the one opt-in that these files can
        // hold.
        self.out
            .retain(|own| own.1 != Route::Answer || self.said.contains(own));
        self.out.extend(&self.said);
        let text = self.shop.exported();
        for person in self
            .out
            .iter()
            .map(|own| own.0)
            .chain(self.forgotten.iter().copied())
        {
            for name in [
                id(person)[2..].to_owned(),
                address(person),
                format!("name{person}x"),
            ] {
                let is_there = text
                    .split(|c: char| c == ',' || c.is_whitespace())
                    .any(|cell| cell.trim_start_matches('0') == name);
                assert!(!is_there, "{name} is in an export after {story}{command}");
            }
        }
    }
}

/// `HISTORIES=100` plays more.
#[test]
fn no_export_of_a_random_history_holds_someone_who_opted_out() {
    let routes = [
        Route::ListedId,
        Route::ListedAddress,
        Route::ListedPhone,
        Route::Column,
        Route::Answer,
        Route::Event,
        Route::FileName,
    ];
    let queries = [
        "select customer_id as ref, first_name from customers",
        "select upper(email) as ref, first_name from customers",
        "select c as ref, n as first_name from (select customer_id, max(first_name) from customers group by 1) as t(c, n)",
        "select phone as ref, first_name from customers where phone is not null",
    ];
    for seed in 0..std::env::var("HISTORIES").map_or(3, |count| count.parse().unwrap()) {
        let events = format!(
            "customer_id,occurred_at,event\n{0},2025-03-01 10:00:00,view\n{0},2025-03-10 10:00:00,view\n",
            id(0)
        );
        let (said, out, forgotten) = Default::default();
        let (mut history, mut random) = (
            History {
                shop: Sandbox::new(),
                said,
                out,
                forgotten,
                events,
                files: 0,
            },
            random(seed),
        );
        history.save();
        history.shop.ok("new audience-segmentation . --data customers=in/customers --data suppressions=in/lists --data events=in/events.csv --set holdout=0 --set country=GB");
        history
            .shop
            .write("jobs/crm.toml", export("crm", queries[0], ""));
        let mut story = format!("seed {seed}: ");
        history.call("run", &story);
        for _ in 0..10 {
            let (person, route) = (
                random.gen_range(1..PEOPLE),
                *routes.choose(&mut random).unwrap(),
            );
            match random.gen_range(0..6) {
                0 => history
                    .said
                    .retain(|own| own.1 == Route::Event || random.r#gen()),
                1 => history.shop.write(
                    "jobs/crm.toml",
                    export("crm", queries.choose(&mut random).unwrap(), ""),
                ),
                _ => history.opt_out(person, route),
            }
            let person = random.gen_range(1..PEOPLE);
            let command = match random.gen_range(0..9) {
                0 | 1 => "run crm".into(),
                2 => "run --as-of 2025-03-05".into(),
                3 => "run --select people".into(),
                4 => {
                    for table in [
                        "customers",
                        "suppressions",
                        "do_not_contact",
                        "consent",
                        "crm",
                    ] {
                        history.shop.call(&format!("rollback {table}"));
                    }
                    "run crm".into()
                }
                5 => {
                    history.forgotten.insert(person);
                    format!("forget customer {}", id(person))
                }
                6 => {
                    history.shop.ok("vacuum --older-than 0s");
                    "run --full-refresh".into()
                }
                _ => "run".into(),
            };
            history.call(&command, &story);
            story += &format!("{:?}, {command}; ", history.said);
            // The file has been seen, and now it vanishes.
            _ = std::fs::remove_file(
                history
                    .shop
                    .path(&format!("in/customers/unsubscribed_{}.csv", history.files)),
            );
        }

        // Nobody else is lost. New rows end any rollback.
        history.said.retain(|own| own.1 == Route::Event);
        history.shop.write(
            "in/customers/b.csv",
            "customer_id,email,phone,first_name,marketing_consent,unsubscribed\nnew,new@example.org,,,no,\n",
        );
        history.call("run --full-refresh", &story);
        let is_in = |person: &usize| {
            !history.forgotten.contains(person) && history.out.iter().all(|own| own.0 != *person)
        };
        let expected: Vec<String> = (0..PEOPLE)
            .filter(is_in)
            .map(|person| format!("p{person}x"))
            .collect();
        assert_eq!(listed(&history.shop), expected.join(" "), "{story}");
    }
}
