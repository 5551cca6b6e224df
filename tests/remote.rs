//! Sources and exports in PostgreSQL and S3. `.ci/with-servers` starts the servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;

use crate::shards::orders;
use crate::support::{MEASURES, ORDERS, RFM, Sandbox, assert_has};

const ALL: &str = "select * from customer_rfm order by 1";
const COLUMNS: &str =
    "(order_id bigint, customer_id text, ordered_at timestamptz, amount numeric(30, 3))";

fn setting(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run this under .ci/with-servers"))
}

#[track_caller]
fn output(shop: &Sandbox, program: &str, arguments: &[&str]) -> String {
    let done = shop
        .command(program)
        .args(arguments)
        .env("PGTZ", "UTC")
        .env("PGDATESTYLE", "ISO")
        .output()
        .unwrap();
    assert!(
        done.status.success(),
        "{}",
        String::from_utf8_lossy(&done.stderr)
    );
    String::from_utf8(done.stdout).unwrap().trim().into()
}

#[track_caller]
fn psql(shop: &Sandbox, sql: &str) -> String {
    output(shop, "psql", &["-XAtq", "-F,", "-c", sql])
}

/// Python with `s3`, a client of Amazon's own library.
#[track_caller]
fn boto(shop: &Sandbox, code: &str) -> String {
    output(
        shop,
        "python3",
        &[
            "-c",
            &format!("import boto3; s3 = boto3.client('s3')\n{code}"),
        ],
    )
}

fn with_table(name: &str, rows: &str) -> Sandbox {
    let shop = Sandbox::new();
    shop.write("rows.csv", rows);
    psql(&shop, &format!("create table {name} {COLUMNS}"));
    psql(&shop, &format!("\\copy {name} from rows.csv csv header"));
    shop
}

/// The port of a relay to `port`, which hangs up once `bytes` have passed in one direction of a
/// connection.
fn unreliable(port: &str, bytes: u64) -> u16 {
    let (listener, target) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        format!("127.0.0.1:{port}"),
    );
    let own = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten().take(200) {
            let server = TcpStream::connect(&target).unwrap();
            for (from, mut to) in [
                (client.try_clone().unwrap(), server.try_clone().unwrap()),
                (server, client),
            ] {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut (&from).take(bytes), &mut to);
                    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                });
            }
        }
    });
    own
}

fn assert_no_secret(shop: &Sandbox, printed: &str) {
    assert!(!printed.contains("s3cret"), "{printed}");
    for file in walkdir::WalkDir::new(shop.path(""))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("s3cret"),
            "{file:?}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_gives_what_a_file_gives_and_follows_late_commits_updates_and_deletes() {
    let shop = with_table("followed", ORDERS);
    shop.ok("new rfm . --data 'orders=postgres://?table=followed&cursor=ordered_at' --run");
    assert_eq!(shop.query(MEASURES), RFM);
    assert_has(&shop.ok("check"), &["the project is valid"]);
    assert_has(&shop.ok("run"), &["nothing new"]);

    // An order of January is still being written while a later one commits and is read.
    let mut slow = shop
        .command("psql")
        .arg("-XAtq")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut session = slow.stdin.take().unwrap();
    writeln!(
        session,
        "begin; insert into followed values (7, 'late', '2025-01-10 12:00Z', 1.234); select 1;"
    )
    .unwrap();
    BufReader::new(slow.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    psql(
        &shop,
        "insert into followed values (8, 'prompt', '2025-03-02 00:30+02', 900000000000.001)",
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select rows_in from step_log where step = 'orders' and run_id = 3"),
        "2"
    );
    writeln!(session, "commit;").unwrap();
    drop(session);
    assert!(slow.wait().unwrap().success());
    psql(
        &shop,
        "update followed set amount = 50 where order_id = 3; delete from followed where order_id = 6",
    );
    shop.ok("run");
    assert_eq!(
        shop.query(MEASURES),
        [
            "00123,15,2,1260.75",
            "José,40,1,0.00",
            "late,50,1,1.234",
            "prompt,0,1,900000000000.001"
        ]
    );
    psql(&shop, "delete from followed");
    shop.call("run --select orders");
    assert_eq!(shop.value("select count(*) from orders"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_export_is_exact_keeps_views_and_replaces_no_table_of_someone_elses() {
    let shop = with_table("theirs", ORDERS);
    shop.write(
        "in/a.csv",
        ORDERS.replace("José", "\"'); drop table theirs; --\"\"\""),
    );
    shop.ok("new rfm . --data orders=in --set timezone=Europe/Berlin");
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'orders'\npath = 'postgres://?table=public.ours'",
    );
    shop.ok("run");
    let rows = "select ordered_at, coalesce(customer_id, 'nobody'), amount from ours where order_id in ('2', '4') order by order_id";
    assert_eq!(
        psql(&shop, rows),
        "2025-01-20 08:30:00+00,'); drop table theirs; --\",30.000000\n2025-03-01 11:00:00+00,nobody,7.750000"
    );

    psql(&shop, "create view on_ours as select count(*) from ours");
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n9,cy,2025-03-02,1\n",
    );
    shop.ok("run");
    assert_eq!(psql(&shop, "select * from on_ours"), "8");
    shop.append("jobs/rfm.toml", "leave_out = ['customer_id']");
    shop.fails("run", 1, &["other objects depend on it"]);
    psql(&shop, "drop view on_ours");
    shop.ok("run");
    assert_eq!(
        psql(&shop, "select * from ours where order_id = '9'"),
        "2025-03-01 23:00:00+00,9,1.000000"
    );

    psql(&shop, "drop table ours");
    shop.ok("run --full-refresh");
    assert_eq!(psql(&shop, "select count(*) from ours"), "8");

    shop.edit("jobs/rfm.toml", "public.ours", "theirs");
    shop.fails("run", 2, &["marketkit did not make it"]);
    assert_eq!(psql(&shop, "select count(*) from theirs"), "7");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_that_drops_leaves_both_sides_as_they_were() {
    let mut shop = with_table("dropping", &orders(3));
    shop.ok("new rfm . --data 'orders=postgres://?table=dropping&cursor=order_id' --set k=3");
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'order_totals'\npath = 'postgres://?table=dropping_totals'",
    );
    shop.ok("run");
    let (before, exported) = (
        shop.query(ALL),
        psql(&shop, "select count(*), sum(amount) from dropping_totals"),
    );
    let from_file = Sandbox::new();
    from_file.ok(&format!(
        "new rfm . --data orders={} --set k=3 --run",
        shop.path("rows.csv").display()
    ));
    assert_eq!(before, from_file.query(ALL));

    psql(&shop, "update dropping set amount = amount + 1");
    shop.environment.push((
        "PGPORT",
        unreliable(&setting("PGPORT"), 100_000).to_string(),
    ));
    let mut printed = shop.fails("run", 1, &["`dropping`"]);
    assert_eq!(shop.query(ALL), before);
    let relay = shop.environment.pop().unwrap();
    shop.ok("run --select orders");
    shop.environment.push(relay);
    printed += &shop.fails("run", 1, &["the tables are published, but the export"]);
    shop.environment.pop();
    assert_eq!(
        psql(&shop, "select count(*), sum(amount) from dropping_totals"),
        exported
    );
    shop.ok("run");
    assert_ne!(
        psql(&shop, "select count(*), sum(amount) from dropping_totals"),
        exported
    );
    assert_no_secret(&shop, &printed);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_verified_and_a_wrong_password_is_not_shown() {
    let mut shop = with_table("secured", ORDERS);
    let new = |host: &str, more: &str| {
        format!(
            "new rfm . --data 'orders=postgres://{host}?table=secured&sslmode=require{more}' --run"
        )
    };
    let authority = format!("&sslrootcert={}", setting("TEST_AUTHORITY"));
    shop.fails(&new("localhost", ""), 1, &["certificate"]);
    shop.fails(&new("127.0.0.1", &authority), 1, &["certificate"]);
    shop.ok(&new("localhost", &authority));
    assert_eq!(shop.query(MEASURES), RFM);
    shop.environment.push(("PGPASSWORD", "wrong-s3cret".into()));
    assert_no_secret(
        &shop,
        &shop.fails("run", 1, &["password authentication failed"]),
    );
}

#[test]
fn a_password_in_an_address_is_refused_and_not_shown() {
    let shop = Sandbox::rfm(ORDERS);
    let mut printed = shop.fails(
        "add rfm --data 'orders=postgres://me:s3cret@127.0.0.1/shop?table=t'",
        2,
        &["PGPASSWORD"],
    );
    for address in [
        "me:my s3cret@127.0.0.1:9/shop?table=t",
        "me:s3cret@127.0.0.1:9/shop?table=a@b",
    ] {
        printed += &shop.fails(
            &format!("new rfm p --data 'orders=postgres://{address}'"),
            2,
            &["password in it"],
        );
    }
    shop.edit(
        "marketkit.toml",
        "path = \"in\"",
        "path = \"postgresql://127.0.0.1/shop?table=t&password=s3cret",
    );
    printed += &shop.fails("run", 2, &["marketkit.toml, line", "PGPASSWORD"]);
    assert!(!printed.contains("s3cret"), "{printed}");
}

#[test]
#[ignore = "needs moto"]
fn objects_give_what_files_give_from_every_page_of_a_listing() {
    let shop = Sandbox::new();
    let (header, rows) = ORDERS.split_once('\n').unwrap();
    let (early, late) = rows.split_at(rows.find("3,00123").unwrap());
    shop.write("a.csv", format!("{header}\n{early}"));
    shop.write("z.csv", format!("{header}\n{late}"));
    let fill =
        "[s3.put_object(Bucket='paged', Key=f'in/m{n}.done', Body=b'') for n in range(1001)]";
    let upload = "[s3.upload_file(name[-5:], 'paged', name) for name in ['in/a.csv', 'in/z z/z.csv', 'in/.hidden/z.csv', 'inbox/a.csv']]";
    boto(
        &shop,
        &format!("s3.create_bucket(Bucket='paged'); {fill}; {upload}"),
    );
    shop.ok("new rfm p --data orders=s3://paged/in");
    shop.append(
        "p/jobs/rfm.toml",
        "[[export]]\ntable = 'customer_rfm'\npath = 's3://paged/out/{segment}.csv'",
    );
    let measures = || {
        shop.ok(&format!("-C p query --format csv '{MEASURES}'"))
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    shop.ok("-C p run");
    assert_eq!(measures(), RFM);
    let exported = "print(*(s3.get_object(Bucket='paged', Key=o['Key'])['Body'].read().decode() for o in s3.list_objects_v2(Bucket='paged', Prefix='out/')['Contents']))";
    assert_has(&boto(&shop, exported), &RFM);
    assert_has(&shop.ok("-C p run"), &["nothing new"]);

    shop.edit("z.csv", "99.99", "11.11");
    boto(&shop, "s3.upload_file('z.csv', 'paged', 'in/z z/z.csv')");
    assert_has(&shop.ok("-C p run"), &["exported 3 rows"]);
    assert_eq!(measures()[1], "17850,2,1,11.11");
    shop.edit("p/marketkit.toml", "s3://paged/in", "s3://paged/in*/a.csv");
    shop.ok("-C p run");
    assert_eq!(measures(), ["00123,15,1,1210.75", "José,0,1,30.00"]);
}

#[test]
#[ignore = "needs moto"]
fn a_download_or_an_upload_that_is_cut_off_changes_nothing() {
    let mut shop = Sandbox::new();
    shop.write("orders.csv", ORDERS);
    boto(
        &shop,
        "s3.create_bucket(Bucket='cut'); s3.upload_file('orders.csv', 'cut', 'orders.csv')",
    );
    shop.ok("new rfm . --data orders=s3://cut/orders.csv --set k=2");
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'orders'\npath = 's3://cut/out.csv'",
    );
    shop.ok("run");
    shop.write("orders.csv", orders(1));
    boto(&shop, "s3.upload_file('orders.csv', 'cut', 'orders.csv')");
    let relay = unreliable(
        setting("AWS_ENDPOINT_URL").rsplit(':').next().unwrap(),
        20_000,
    );
    let relay = ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{relay}"));
    shop.environment.push(relay.clone());
    let mut printed = shop.fails("run", 1, &["s3://cut/orders.csv"]);
    assert_eq!(shop.query(MEASURES), RFM);

    shop.environment.pop();
    shop.ok("run --select orders");
    shop.environment.push(relay);
    printed += &shop.fails("run", 1, &["the tables are published, but the export"]);
    shop.environment.pop();
    let lines = "print(s3.get_object(Bucket='cut', Key='out.csv')['Body'].read().count(b'\\n'))";
    assert_eq!(boto(&shop, lines), "8");
    shop.ok("run");
    assert_eq!(boto(&shop, lines), "20001");
    assert_no_secret(&shop, &printed);
}

/// Only the refusal is tested. Should it fail, every request goes to this test's own listener.
#[test]
fn incomplete_credentials_are_refused_before_anything_is_asked() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = format!("http://{}", listener.local_addr().unwrap());
    for (name, value, missing) in [
        (
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "token",
            "AWS_ROLE_ARN is not",
        ),
        (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            &own,
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE is not",
        ),
        ("AWS_ACCESS_KEY_ID", "a", "AWS_SECRET_ACCESS_KEY is not"),
        ("AWS_SKIP_SIGNATURE", "false", "no credentials"),
    ] {
        let shop = Sandbox::new();
        let mut command = shop.command(crate::support::BINARY);
        command
            .env_clear()
            .env(name, value)
            .envs(["HTTP_PROXY", "AWS_PROXY_URL", "AWS_ENDPOINT_URL"].map(|name| (name, &own)));
        let ran = command
            .args(["new", "rfm", "p", "--data", "orders=s3://bucket/in"])
            .output()
            .unwrap();
        assert_eq!(ran.status.code(), Some(2));
        assert_has(&String::from_utf8_lossy(&ran.stderr), &[missing, "\nfix: "]);
    }
    assert!(
        listener
            .set_nonblocking(true)
            .and_then(|()| listener.accept())
            .is_err()
    );
}

#[test]
#[ignore = "needs moto"]
fn odd_keys_are_read_markers_are_passed_over_and_a_removed_object_is_written_again() {
    let shop = Sandbox::new();
    let (header, rows) = ORDERS.split_once('\n').unwrap();
    let (early, late) = rows.split_at(rows.find("3,00123").unwrap());
    shop.write("a.csv", format!("{header}\n{early}"));
    shop.write("z.csv", format!("{header}\n{late}"));
    let markers = "[s3.put_object(Bucket='odd', Key=key, Body=b'') for key in ['in', 'in/', 'in/sub/', 'in/old.csv/', 'in/sub_$folder$', 'in//x.done']]";
    boto(
        &shop,
        &format!(
            "s3.create_bucket(Bucket='odd'); {markers}; s3.upload_file('a.csv', 'odd', 'in/a.csv'); s3.upload_file('z.csv', 'odd', 'in/sub//z.csv')"
        ),
    );
    shop.ok("new rfm . --data orders=s3://odd/in");
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'customer_rfm'\npath = 's3://odd/out/all.csv'",
    );
    shop.ok("run");
    assert_eq!(shop.query(MEASURES), RFM);
    assert!(!shop.ok("run").contains("exported"));
    boto(&shop, "s3.delete_object(Bucket='odd', Key='out/all.csv')");
    assert_has(&shop.ok("run"), &["exported 3 rows"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn numbers_ignore_the_decimal_mark_a_reload_is_waited_for_and_a_dropped_export_is_written_again() {
    let shop = with_table(
        "reloaded",
        "order_id,customer_id,ordered_at,amount\n1,ann,2025-01-05,1.234\n",
    );
    psql(
        &shop,
        "alter table reloaded add fee text default '2,5'; create materialized view frozen as select * from reloaded",
    );
    shop.ok("new rfm view --data 'orders=postgres://?table=frozen' --run");
    shop.ok("new rfm . --data 'orders=postgres://?table=reloaded' --set decimal_mark=,");
    shop.append(
        "jobs/rfm.toml",
        "[[export]]\ntable = 'customer_rfm'\npath = 'postgres://?table=dropped'",
    );
    shop.ok("run");
    assert_eq!(
        shop.value("select amount, fee * 2 = 5 from orders"),
        "1.234,true"
    );

    let mut reload = shop
        .command("psql")
        .arg("-XAtq")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let wait = "do $$ begin for i in 1..600 loop exit when exists (select from pg_locks where not granted and relation = 'reloaded'::regclass); perform pg_sleep(0.05); end loop; end $$";
    let script = format!(
        "begin; truncate reloaded; insert into reloaded values (1, 'ann', '2025-01-05', 1.234); select 1;\n{wait}; commit;"
    );
    writeln!(reload.stdin.take().unwrap(), "{script}").unwrap();
    BufReader::new(reload.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    shop.ok("run");
    assert!(reload.wait().unwrap().success());
    assert_eq!(shop.value("select count(*) from orders"), "1");

    for removal in ["drop table dropped", "delete from dropped"] {
        psql(&shop, removal);
        shop.ok("run");
        assert_eq!(psql(&shop, "select customer_id from dropped"), "ann");
    }
}
