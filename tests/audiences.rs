//! Rules, consent, hashed lists, and the template `audience-segmentation`.

use marketkit::audience::{Consent, Destination, Format};
use marketkit::polars::prelude::*;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::support::{Sandbox, assert_has, lines, random};

fn prepared(format: Format, column: &str, value: &str) -> String {
    let people = df!(column => [value]).unwrap();
    lines(
        &Destination::new(format, Some("US"))
            .unwrap()
            .prepare(people)
            .unwrap(),
    )[0]
    .replace(',', "")
}

/// From Google's page on formatting customer data, and Meta's on customer information.
#[test]
fn hashes_are_the_vendors_examples() {
    let gmail = "223ebda6f6889b1494551ba902d9d381daf2f642bae055888e96343d53e9f9c4";
    let mary = "f1904cf1a9d73a55fa5de0ac823c4403ded71afd4c3248d00bdcd0866552bb79";
    for (format, column, value, hash) in [
        (
            Format::Google,
            "email",
            "cloudySanFrancisco@GMAIL.com",
            gmail,
        ),
        (
            Format::Google,
            "email",
            " Cloudy.San.Francisco+shop@gmail.com",
            gmail,
        ),
        (Format::Google, "email", &gmail.to_uppercase(), gmail),
        (
            Format::Google,
            "phone",
            "+1-800-555-0100",
            "fb4f73a6ec5fdb7077d564cdd22c3554b43ce49168550c3b12c547b78c517b30",
        ),
        (
            Format::Google,
            "phone",
            "(800) 555-0100",
            "fb4f73a6ec5fdb7077d564cdd22c3554b43ce49168550c3b12c547b78c517b30",
        ),
        (Format::Meta, "email", "Mary@Example.com", mary),
        (
            Format::Meta,
            "email",
            "John_Smith@gmail.com",
            "62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f",
        ),
        (
            Format::Meta,
            "phone",
            "+1 (555) 987-6543",
            "1ef970831d7963307784fa8688e8fce101a15685d62aa765fed23f3a2c576a4e",
        ),
        (
            Format::Meta,
            "phone",
            "(650)555-1212",
            "e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176",
        ),
    ] {
        assert!(prepared(format, column, value).starts_with(hash), "{value}");
    }
    let person =
        df!("first_name" => [" Aa Bb"], "last_name" => ["De La Testa"], "zip" => ["10001"])
            .unwrap();
    let names = &lines(
        &Destination::new(Format::Google, Some("US"))
            .unwrap()
            .prepare(person)
            .unwrap(),
    )[0];
    // `aa bb` and `de la testa`, by `sha256sum`.
    assert_has(
        names,
        &[
            "dc7497ab2b33eeca84dd29607ed1c6784634c35573840628e92adf18e2d99575",
            "624f9df7132c5a1e6d0df2072ff05a740b6b84f2d0d4e2d19f455a5c0c70d5e6",
        ],
    );
    for (format, variant, plain) in [
        (Format::Google, "ma.ry@example.com", "mary@example.com"),
        (Format::Google, "mary+a@example.com", "mary@example.com"),
        (Format::Meta, "ma.ry@gmail.com", "mary@gmail.com"),
        (Format::Meta, "mary+a@gmail.com", "mary@gmail.com"),
    ] {
        assert_ne!(
            prepared(format, "email", variant),
            prepared(format, "email", plain)
        );
    }
}

#[test]
fn one_no_outweighs_every_yes_and_a_phone_has_its_own_consent() {
    let people = df!(
        "customer_id" => ["1", "2", "3", "4", "5", "6", "7"],
        "email" => ["a@x.org", "A@X.org", "c@x.org", "d@x.org", "e@x.org", "Mary@example.com", "g@x.org"],
        "phone" => [None, None, None, None, Some("020 7946 0018"), None, None],
        "Accepts Email Marketing" => [Some("yes"), Some("no"), None, Some("TRUE"), Some("yes"), Some("yes"), Some("1")],
        "Accepts SMS Marketing" => ["yes", "yes", "yes", "no", "yes", "yes", "yes"],
    )
    .unwrap();
    let list = df!("email" => [Some("F1904CF1A9D73A55FA5DE0AC823C4403DED71AFD4C3248D00BDCD0866552BB79"), None], "phone" => [None, Some("+44 20 7946 0018")]);
    let decided = Consent::new()
        .records(people.clone())
        .suppress(list.unwrap())
        .decide(&people)
        .unwrap()
        .people;
    let expected = "1,false,false,said no|2,false,false,said no|3,false,false,no consent on record|4,true,false,|\
        5,false,false,on a suppression list|6,false,false,on a suppression list|7,true,true,";
    assert_eq!(lines(&decided).join("|"), expected);

    let nameless = Consent::new()
        .records(&people)
        .suppress(df!("who" => ["a@x.org"]).unwrap())
        .decide(&people);
    assert_has(
        &nameless.unwrap_err().to_string(),
        &["does not say whom it is about"],
    );
}

#[test]
fn nobody_who_opted_out_is_in_any_export_however_their_address_is_written() {
    for seed in 0..3 {
        let (shop, mut random) = (Sandbox::new(), random(seed));
        let address = |person: usize| {
            format!(
                "per.son{person}x@{}",
                ["gmail.com", "example.com"][person % 2]
            )
        };
        let [mut customers, mut orders, mut list] = [
            "id,email,consent,unsubscribed_at\n",
            "email,date,amount\n",
            "email\n",
        ]
        .map(String::from);
        let mut suppressed = Vec::new();
        for person in 0..60 {
            let way = *[0, 0, 0, 1, 2, 3, 4, 5].choose(&mut random).unwrap();
            let mut variant = || {
                address(person)
                    .chars()
                    .map(|c| {
                        if random.r#gen() {
                            c.to_ascii_uppercase()
                        } else {
                            c
                        }
                    })
                    .collect::<String>()
            };
            let (consent, left) = [
                ("Yes", ""),
                ("NO", ""),
                ("", ""),
                ("yes", "2025-01-01"),
                ("yes", ""),
                ("yes", ""),
            ][way];
            customers += &format!("id{person}x,{},{consent},{left}\n", variant());
            orders += &format!("{},2025-03-01,5\n", variant());
            match way {
                4 => {
                    list += &format!(
                        " {} \n",
                        if person % 2 == 0 {
                            variant().replacen('.', "", 1).replace('@', "+ads@")
                        } else {
                            variant()
                        }
                    )
                }
                5 => customers += &format!("twin{person}x,{},no,\n", variant()),
                _ => {}
            }
            suppressed.push(way > 0);
        }
        [
            ("customers.csv", customers),
            ("orders.csv", orders),
            ("list.csv", list),
        ]
        .iter()
        .for_each(|(name, text)| shop.write(name, text));
        shop.ok("new audience-segmentation . --data customers=customers.csv --data orders=orders.csv --data suppressions=list.csv --set holdout=0");
        // This job runs first, and knows nothing of consent.
        shop.write("jobs/a.toml", "[[export]]\ntable = 'orders'\npath = 'exports/orders.jsonl'\n[[export]]\ntable = 'customers'\npath = 'exports/all.csv'\n");
        shop.fails("run a", 1, &["has not said who must not be contacted"]);
        shop.ok("run");
        let text = shop.exported();
        for (person, is_suppressed) in suppressed.into_iter().enumerate() {
            let hashes = [Format::Google, Format::Meta]
                .map(|format| prepared(format, "email", &address(person))[..64].to_owned());
            for name in hashes
                .into_iter()
                .chain([address(person), format!("id{person}x")])
            {
                assert_eq!(
                    text.contains(&name),
                    !is_suppressed,
                    "seed {seed}: {name} of person {person}"
                );
            }
        }
    }
}

#[test]
fn a_job_with_only_a_meta_list_is_warned_of_unreadable_phones() {
    let shop = Sandbox::new();
    shop.write(
        "c.csv",
        "id,email,phone,opt_in\n1,a@x.org,+44 20 7946 0018,yes\n2,b@x.org,12,yes\n",
    );
    shop.ok("new audience-segmentation . --data customers=c.csv --set holdout=0");
    shop.edit(
        "jobs/audience-segmentation.toml",
        "format = 'google'",
        "format = 'meta'",
    );
    assert_has(
        &shop.ok("run"),
        &["Meta list as unreadable: 1 phone number"],
    );
}

#[test]
fn changes_are_listed_and_a_wild_one_stops_the_send() {
    let shop = Sandbox::new();
    let customers = |last: usize, consents: fn(usize) -> bool| {
        let rows: String = (1..=last)
            .map(|id| format!("{id},p{id}@x.org,{}\n", consents(id)))
            .collect();
        shop.write("customers.csv", format!("id,email,opt_in\n{rows}"));
    };
    customers(100, |_| true);
    shop.ok("new audience-segmentation . --data customers=customers.csv --set holdout=0 --run");
    customers(101, |id| id != 7);
    shop.ok("run");
    shop.ok("run --full-refresh");
    assert_eq!(
        shop.value("select customer_id, change from audience_changes"),
        "101,entered|7,left"
    );
    assert_eq!(
        shop.value("select run, reachable from audience_reach"),
        "the run before,100|Now,100"
    );
    assert_has(
        &shop.page(),
        &[
            "People to reach 100 0.0%",
            "Known people 101",
            "May be contacted 99.0%",
        ],
    );
    let (sent, list) = (
        shop.exported(),
        "exports/audience-segmentation/email/everyone.csv",
    );
    assert_has(
        &shop.read(list),
        &["Email Address,First Name,Last Name,offer\np1@x.org,,,news\n"],
    );

    // An export that has lost its answers is no opt-out.
    shop.write(
        "customers.csv",
        shop.read("customers.csv").replace("true", ""),
    );
    shop.fails("run", 1, &["accept_sizes"]);
    assert_eq!(shop.exported(), sent);
    shop.ok("run --var accept_sizes=true");
    shop.ok("run");
    assert_eq!(shop.read(list).lines().count(), 1);
}

#[test]
fn the_template_reaches_the_planted_people_and_campaign_reporting_reads_its_holdout() {
    let shop = Sandbox::template("audience-segmentation");
    shop.add_truth("shop");
    shop.ok("run");
    let everyone =
        "select customer_id from audience_members where audience = 'everyone' order by 1";
    assert_eq!(
        shop.query(everyone),
        shop.query("select customer_id from truth where may_contact order by 1")
    );
    let regulars = "select customer_id from orders where ordered_at >= '2025-07-05' and amount > 0 and customer_id in (select customer_id from truth where may_contact) group by 1 having count(distinct order_id) >= 3 order by 1";
    assert_eq!(
        shop.query(&everyone.replace("everyone", "regulars")),
        shop.query(regulars)
    );
    assert!((0.07..0.13).contains(&shop.number(
        "select held_out / (held_out + reachable) from audience_sizes where audience = 'everyone'"
    )));
    assert_eq!(shop.value("select count(*) from google_list where customer_id in (select customer_id from assignments where is_holdout)"), "0");
    let reachable = shop.number("select reachable from audience_sizes where audience = 'lapsed'");
    assert_eq!(
        shop.read("exports/audience-segmentation/meta/lapsed.csv")
            .lines()
            .count() as f64,
        reachable + 1.0
    );

    let buyers = shop.query(
        "select customer_id from audience_members where audience = 'lapsed' and not is_holdout",
    );
    shop.write(
        "later.csv",
        buyers
            .iter()
            .fold(String::from("customer_id,date,amount\n"), |text, id| {
                text + id + ",2026-01-05,10\n"
            }),
    );
    shop.ok("new campaign-reporting lift --data recipients=exports/audience-segmentation/assignments.csv --data orders=later.csv --run");
    assert_has(&shop.ok("-C lift query --format csv \"select rate, holdout_rate from lift where campaign = 'lapsed' and outcome = 'converted'\""), &["1.0,0.0"]);
}

#[test]
fn opt_outs_are_found_however_the_files_hold_them() {
    let shop = Sandbox::new();
    shop.write(
        "orders.csv",
        "customer_id,date,amount,Email\n1,2025-01-01,5,a@x.org\n2,2025-01-01,5,B@x.org\n3,2025-01-01,5,c@x.org\n",
    );
    shop.write("list.csv", "email,Status\na@x.org,subscribed\nb@x.org,subscribed\nc@x.org,pending\nd@x.org,subscribed\ne@x.org,subscribed\nf@x.org,Subscribed\n");
    shop.write(
        "suppressed.csv",
        "email,Additional emails\n\"a@x.org; d@x.org\",\nother@x.org,e@x.org\n",
    );
    shop.ok("new audience-segmentation . --data orders=orders.csv --data customers=list.csv --data suppressions=suppressed.csv --set holdout=0 --run");
    assert_eq!(
        shop.value(
            "select customer_id, \"Email Address\" from email_list where audience = 'everyone'"
        ),
        "2,b@x.org|f@x.org,f@x.org"
    );
    shop.append("suppressed.csv", "0cc175b9c0f1b6a831c399e269772661,");
    shop.fails("run", 1, &["1 row", "not an MD5"]);
}
