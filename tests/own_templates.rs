//! Templates from a folder or a git repository, saving a project as one, and `--rust`.

use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has, repository, step};

fn everything_in(shop: &Sandbox, folder: &str) -> String {
    let files = walkdir::WalkDir::new(shop.path(folder))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|file| {
            format!(
                "{}\n{}",
                file.file_name().display(),
                std::fs::read_to_string(file.path()).unwrap()
            )
        })
        .collect()
}

/// A template in the folder `t`, on simulated orders.
fn template(about: &str, job: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write(
        "t/template.toml",
        format!("description = 'Mine.'\n{about}\n[sources.orders]\nkind = 'orders'\nsample = 'data/orders.csv'"),
    );
    shop.write(
        "t/job.toml",
        step("total", "select count(*) as n from orders", "") + job,
    );
    shop
}

#[test]
fn a_saved_project_has_no_data_or_secret_and_runs_on_other_files() {
    let shop = Sandbox::new();
    shop.write("in/private-name.csv", ORDERS.replace("customer_id", "Kd"));
    shop.ok("new rfm . --data orders=in --map orders.customer_id=Kd --set timezone=Europe/Berlin --set mail_to=boss@example.com --run");
    shop.append("marketkit.toml", "[[alert]]\nname = 'a'\non = 'failure'\njob = 'rfm'\nwebhook = 'https://example.com/s3cret'\nsubject = 'Run {{ run_id }} {#1#}'");
    shop.append(
        "jobs/rfm.toml",
        &step(
            "braces",
            "select '{{{ x }}} {% y %} {#' as text from orders limit 1",
            "",
        ),
    );
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'customer_rfm'\nurl = 'https://example.com/?key=s3cret'\ntoken_env = 'T'",
    );
    for path in [
        "postgres://?table=s3cret",
        "s3://s3cret/by/{segment}.parquet",
    ] {
        shop.append(
            "jobs/rfm.toml",
            &format!("[[export]]\ntable = 'customer_rfm'\npath = '{path}'"),
        );
    }
    shop.write("keys/secret", "s3cret");
    assert_has(
        &shop.ok("save shared/my-rfm"),
        &[
            "left out: the destination of `customer_rfm`",
            "left out: the webhook",
        ],
    );
    let saved = everything_in(&shop, "shared");
    assert!(
        ["s3cret", "boss@", "private-name", "José", "1200.50"]
            .iter()
            .all(|private| !saved.contains(private)),
        "{saved}"
    );
    shop.fails("save shared/my-rfm", 2, &["already exists"]);

    let other = Sandbox::new();
    let new = format!("new {} .", shop.path("shared/my-rfm").display());
    other.fails(&new, 2, &["--data orders=PATH"]);
    other.write(
        "theirs.csv",
        ORDERS
            .replace("customer_id", "Kd")
            .replace("ordered_at", "Invoice Date"),
    );
    other.ok(&format!("{new} --data orders=theirs.csv --run"));
    assert_eq!(other.query(MEASURES), RFM);
    assert_eq!(
        other.value("select text from braces"),
        "{{{ x }}} {% y %} {#"
    );
    assert_has(
        &other.read("marketkit.toml"),
        &[
            "Europe/Berlin",
            "job = \"my-rfm\"",
            "Run {{ run_id }} {#1#}",
        ],
    );
    assert_has(&other.read("exports/customer_rfm.csv"), &RFM);
    assert_has(&other.read("exports/customer_rfm-2.csv"), &RFM);
    assert_has(
        &other.read("jobs/my-rfm.toml"),
        &["exports/customer_rfm/{segment}.parquet"],
    );
}

#[test]
fn a_saved_project_finds_the_fields_that_its_own_files_lacked() {
    let shop = Sandbox::rfm("customer,date,total\nann,2025-01-05,10\n");
    shop.ok("save t");
    let lines = "order,customer,date,quantity,unit price,currency\n1,ann,2025-01-05,2,3,EUR\n1,ann,2025-01-05,1,4,EUR\n";
    shop.write("lines.csv", lines);
    shop.ok("new ./t p --data orders=lines.csv --run");
    assert_has(
        &shop.ok("-C p query --format csv 'select frequency, monetary from customer_rfm'"),
        &["\n1,10"],
    );
    shop.fails(
        "new ./t q --data orders=lines.csv --set currency=USD --run",
        1,
        &["EUR"],
    );

    shop.ok("-C p run --as-of 2025-03-06");
    assert_has(
        &shop.read("p/reports/index.html"),
        &["Nobody bought in the last 60 days"],
    );
}

#[test]
fn a_saved_project_of_several_jobs_gets_a_ledger_of_its_own_and_reads_vendors_files() {
    let shop = Sandbox::template("private-report");
    shop.ok("add ad-spend");
    shop.ok("save t");
    let ledger = |file: &str| {
        shop.read(file)
            .lines()
            .find(|line| line.starts_with("ledger"))
            .unwrap()
            .split('"')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert!(!everything_in(&shop, "t").contains(&ledger("marketkit.toml")));
    let project = marketkit::runner::Project::load(&shop.path("."), marketkit::STAGES).unwrap();
    let data: String = project
        .sources()
        .iter()
        .map(|(name, source)| format!(" --data {name}={}", source.path))
        .collect();
    shop.ok(&format!("new ./t copy{data} --run"));
    shop.ok("run ad-spend");
    let spend = "query --format csv 'select sum(spend) from ad_performance'";
    assert_eq!(shop.ok(&format!("-C copy {spend}")), shop.ok(spend));
    shop.fails("add ./t", 2, &["several jobs"]);
}

#[test]
fn a_template_writes_nothing_outside_its_project_and_sends_nothing_unread() {
    let export = |to: &str| format!("[[export]]\ntable = 'total'\n{to}\n");
    for (job, message) in [
        (
            export("path = '../outside.csv'"),
            "outside exports/ and reports/",
        ),
        (export("path = 'exports/.github/x.csv'"), "hidden folder"),
        (export("path = 'mine.csv'"), "outside exports/ and reports/"),
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".into(),
            "cannot be filled in",
        ),
        (
            "{% include '../../etc/passwd' %}".into(),
            "cannot be filled in",
        ),
    ] {
        let shop = template("", &job);
        shop.fails("new ./t p --run", 2, &[message]);
        assert!(!shop.path("p").exists());
    }
    let shop = template(
        "[sources.other]\nkind = 'orders'\nsample = 'data/../../outside.csv'",
        "",
    );
    shop.fails("new ./t p", 2, &["outside the project"]);

    let shop = template("", "");
    shop.write("t/project.toml", "[spark]\nbinary = '/bin/false'");
    shop.fails(
        "new ./t p --run",
        2,
        &[
            "the cluster and program under `[spark]`",
            "written and not run",
        ],
    );

    let shop = template(
        "",
        &export("url = 'http://127.0.0.1:9/'\ntoken_env = 'HOME'"),
    );
    shop.write("t/build.rs", "fn main() {}");
    shop.fails(
        "new ./t p --run",
        2,
        &["the server 127.0.0.1", "written and not run"],
    );
    assert!(
        shop.path("p/jobs/t.toml").exists()
            && !shop.path("p/warehouse").exists()
            && !shop.path("p/build.rs").exists()
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(shop.path("p/marketkit.toml"), shop.path("t/README.md"))
            .unwrap();
        shop.fails("new ./t q", 2, &["`README.md` is a link"]);
    }
}

#[test]
#[ignore = "needs git"]
fn a_template_comes_from_a_git_url_and_can_be_added() {
    let shop = template(
        "[settings.least]\ndefault = 5\ndescription = 'the least amount'",
        &step(
            "large",
            "select * from orders where amount > {{ least }}",
            "",
        ),
    );
    let commit =
        "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a";
    assert!(
        shop.command("sh")
            .args(["-c", commit])
            .status()
            .unwrap()
            .success()
    );
    let (url, other) = (
        format!("file://{}", shop.path("").display()),
        Sandbox::rfm(ORDERS),
    );
    other.ok(&format!("add '{url}#t' --set least=40 --run"));
    assert_eq!(other.value("select count(*) from large"), "3");
    other.fails(&format!("new '{url}#..' p"), 2, &["no folder"]);
    other.fails(&format!("new {url} p"), 2, &["no template.toml"]);
    other.fails("new 'ext::sh -c touch% ran://' p", 1, &["git cannot fetch"]);
}

/// `.ci/packages` builds and tests one.
#[test]
fn a_rust_project_depends_on_this_checkout_or_on_what_is_named() {
    let shop = Sandbox::new();
    assert_has(&shop.ok("new rfm '1 Shop' --rust"), &["cargo run"]);
    let manifest: toml::Table = shop.read("1 Shop/Cargo.toml").parse().unwrap();
    assert_eq!(manifest["package"]["name"].as_str(), Some("shop-jobs"));
    assert_eq!(
        manifest["dependencies"]["marketkit"]["path"].as_str(),
        repository().join("crates/marketkit").to_str()
    );
    shop.ok("new private-report p --rust=https://example.com/marketkit.git");
    assert_has(
        &shop.read("p/Cargo.toml"),
        &["git = \"https://example.com/marketkit.git\""],
    );
    assert!(
        !shop
            .read("p/jobs/custom.toml")
            .contains("input = \"records\"")
    );
    shop.fails(
        "new rfm q --rust=https://me:token@example.com/marketkit.git",
        2,
        &["a login"],
    );
    shop.fails("new rfm q --rust=nowhere", 2, &["is not a checkout"]);
    assert!(!shop.path("q").exists());
}
