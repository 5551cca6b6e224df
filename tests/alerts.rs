//! Alerts by webhook and by mail, against servers on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use crate::server::serve;
use crate::support::{Sandbox, assert_has};

#[test]
fn a_webhook_is_retried_until_delivered_and_its_url_stays_secret() {
    let (url, server) = serve(&["500", "429", "200"]);
    let mut shop = Sandbox::sales("1,<!channel>,2025-01-01,-5", "");
    shop.environment.push(("HOOK", url));
    let alert = "[[alert]]\nname = 'refunds'\non = 'query'\nquery = 'select who from sales where amount < 0'\nwebhook_env = 'HOOK'";
    shop.append(
        "marketkit.toml",
        &format!("{alert}\nsubject = \"{{{{ row_count }}}} refund\\nby {{{{ rows[0].who }}}}\""),
    );
    let mut printed = shop.ok("run");
    assert_has(
        &printed,
        &["waits to be sent by webhook: the server answered 500"],
    );
    printed += &shop.fails("alerts --send", 1, &["1 alert could not be delivered"]);
    printed += &shop.ok("run");
    printed += &shop.ok("run");

    let bodies: Vec<_> = server
        .join()
        .unwrap()
        .into_iter()
        .map(|request| request.body)
        .collect();
    assert!(bodies.iter().all(|body| *body == bodies[0]));
    assert_eq!(bodies[0]["subject"], "1 refund by <!channel>");
    assert!(!bodies[0]["text"].as_str().unwrap().contains('<'));
    assert_eq!(
        shop.value("select name, run_id, status, attempts from alert_log"),
        "refunds,1,delivered,3"
    );
    assert!(
        !(printed
            + &String::from_utf8_lossy(
                &std::fs::read(shop.path("warehouse/catalogue.sqlite")).unwrap()
            ))
            .contains("s3cret")
    );
}

#[test]
fn each_occasion_raises_its_alert_once() {
    let shop = Sandbox::sales("1,a,2025-01-01,5", "");
    ["success", "failure", "rejects"].iter().for_each(|on| {
        shop.append(
            "marketkit.toml",
            &format!("[[alert]]\nname = '{on}'\non = '{on}'"),
        )
    });
    shop.ok("run");
    shop.sell("b", "2,a,never,5 3,a,2025-01-02,5");
    for _ in 0..2 {
        assert_eq!(shop.call("run").status, 1);
    }
    assert_eq!(
        shop.value("select run_id, name, status from alert_log"),
        "1,success,listed|2,failure,listed|2,rejects,listed|3,failure,listed"
    );
}

#[test]
fn mail_goes_only_to_allowed_recipients() {
    let shop = Sandbox::sales("1,a,2025-01-01,5", "");
    shop.append("marketkit.toml", "[mail]\nallowed_recipients = ['@example.org']\n[[alert]]\nname = 'a'\non = 'failure'\nmail = ['Ops <ops@Example.org>']");
    shop.ok("check");
    shop.edit("marketkit.toml", "ops@Example.org", "ops@notexample.org");
    shop.fails(
        "run",
        2,
        &[
            "ops@notexample.org is not an allowed recipient",
            "allowed_recipients",
        ],
    );
    shop.edit(
        "marketkit.toml",
        "mail = ['Ops <ops@notexample.org>']",
        "body = '{{ mesage }}'",
    );
    shop.fails("check", 2, &["did you mean `message`"]);
}

/// aiosmtpd, saving to a maildir in the sandbox.
struct MailServer {
    process: Child,
    address: String,
}

impl MailServer {
    fn start(shop: &Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        let arguments = [
            "-m",
            "aiosmtpd",
            "-n",
            "-l",
            &address,
            "-c",
            "aiosmtpd.handlers.Mailbox",
        ];
        let mut server = Self {
            process: Command::new("python3")
                .args(arguments)
                .arg(shop.path("mail"))
                .spawn()
                .unwrap(),
            address,
        };
        while TcpStream::connect(&server.address).is_err() {
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "aiosmtpd did not start"
            );
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        server
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn mails(shop: &Sandbox) -> Vec<String> {
    std::fs::read_dir(shop.path("mail/new"))
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect()
}

#[test]
#[ignore = "needs aiosmtpd"]
fn dead_letters_mails_once_a_server_is_set_and_only_once() {
    let shop = Sandbox::new();
    let server = MailServer::start(&shop);
    assert_has(
        &shop.ok("new dead-letters . --set mail_to=ops@example.org --run"),
        &["no `server` is set"],
    );
    shop.edit(
        "marketkit.toml",
        "# server = \"smtp.example.com:587\"",
        &format!("server = '{}'", server.address),
    );
    assert_has(&shop.ok("run"), &["nothing new", "was sent by mail"]);
    assert!(!shop.ok("run").contains("by mail"));
    let [mail] = mails(&shop).try_into().unwrap();
    assert_has(
        &mail,
        &[
            "To: ops@example.org",
            "Subject: 2 records could not be read",
            "cut short",
            "2023-02-29",
        ],
    );
}

#[test]
#[ignore = "needs aiosmtpd"]
fn the_rollup_mails_its_own_failure_text() {
    let shop = Sandbox::new();
    let server = MailServer::start(&shop);
    shop.ok(&format!(
        "new incremental-rollup . --set mail_to=ops@example.org --set smtp_server={} --run",
        server.address
    ));
    assert!(mails(&shop).is_empty());
    shop.edit(
        "sql/monthly_users.sql",
        "count(distinct user_id)",
        "count(user_id)",
    );
    shop.fails("run", 1, &["its two queries agree"]);
    let [mail] = mails(&shop).try_into().unwrap();
    assert_has(
        &mail,
        &[
            "Subject: The monthly rollup failed in run 2",
            "The job incremental-rollup failed",
        ],
    );
}

/// Relays such as Google's refuse a greeting with a loopback address.
#[test]
fn a_mail_server_is_greeted_with_this_machines_name() {
    use std::io::{BufRead, Write};
    let (shop, listener) = (
        Sandbox::sales("1,a,2025-01-01,5", ""),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mail = format!(
        "[mail]\nserver = '{}'\nallowed_recipients = ['@example.org']",
        listener.local_addr().unwrap()
    );
    shop.append(
        "marketkit.toml",
        &format!("{mail}\n[[alert]]\nname = 'a'\non = 'success'\nmail = ['ops@example.org']"),
    );
    let server = std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        client.write_all(b"220 ready\r\n").unwrap();
        std::io::BufReader::new(client)
            .lines()
            .next()
            .unwrap()
            .unwrap()
    });
    shop.ok("run");
    let name = Command::new("uname").arg("-n").output().unwrap().stdout;
    assert_eq!(
        server.join().unwrap(),
        format!("EHLO {}", String::from_utf8_lossy(&name).trim())
    );
}
