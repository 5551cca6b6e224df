//! Three projects that exchange packages.

use std::fs;

use marketkit::audience::{Destination, Format};
use marketkit::core::words;
use marketkit::polars::prelude::*;
use marketkit::privacy::{Party, Secret, Terms, join_packages, normalise_ids};

use crate::support::{Sandbox, assert_has, lines, sorted};

/// A company's offer and attributes, and its side of the room.
fn company(
    name: &str,
    partner: &str,
    key: u8,
    customers: DataFrame,
) -> (Party, DataFrame, DataFrame) {
    let party = Party::new(
        name,
        partner,
        &Secret {
            id: 0,
            bytes: [key; 32],
        },
    );
    let terms = Terms {
        measures: vec!["n".into()],
        ..Terms::default()
    };
    let (offer, attributes) = party
        .blind(
            normalise_ids(&customers, Some("US"), &[], &terms.measures).unwrap(),
            &terms,
        )
        .unwrap();
    (party, offer, attributes)
}

#[test]
fn people_match_by_address_or_by_a_phone_of_their_own_and_a_wrong_package_is_named() {
    let first = df!(
        "email" => [Some("Ann@X.org"), Some("ann@x.org"), Some("b.o.b+ads@gmail.com"), None, Some("d@x.org"), Some("e@x.org"), Some("f@x.org")],
        "phone" => [None, None, None, Some("(202) 555-0143"), Some("202 555 0100"), Some("202 555 0100"), None],
        "n" => [1, 2, 4, 8, 16, 32, 64],
    );
    let second = df!(
        "email" => ["ann@x.org ", "bob@googlemail.com", "cy@y.org", "dee@y.org"],
        "phone" => [None, None, Some("+12025550143"), Some("+12025550100")],
        "n" => [100, 200, 300, 400],
    )
    .unwrap();
    let (a, a_offer, a_attributes) = company("a", "b", 1, first.unwrap());
    let (b, b_offer, b_attributes) = company("b", "a", 2, second.clone());
    let (a_ids, b_ids) = (b.reblind(&a_offer).unwrap(), a.reblind(&b_offer).unwrap());
    let join = |ids: &DataFrame, attributes: &DataFrame| {
        join_packages([("a", &a_ids, &a_attributes), ("b", ids, attributes)])
    };
    let overlap = join(&b_ids, &b_attributes)
        .unwrap()
        .0
        .drop("person_id")
        .unwrap();
    assert_eq!(
        sorted(lines(&overlap)),
        [
            "email,3.00,100.00",
            "email,4.00,200.00",
            "phone,8.00,300.00"
        ]
    );

    let (_, new_offer, new_attributes) = company("b", "a", 3, second);
    let mut edited = b_attributes.clone();
    edited
        .with_column(b_attributes.column("n").unwrap().reverse())
        .unwrap();
    for (ids, attributes, cause) in [
        (
            &b_ids.head(Some(3)),
            &b_attributes,
            "the reply package of b has 2 of its 4 rows",
        ),
        (
            &b_offer,
            &b_attributes,
            "is in fact the offer package of `b`",
        ),
        (
            &b_ids,
            &a_attributes,
            "is in fact the attributes package of `a`",
        ),
        (
            &b_ids,
            &edited,
            "the attributes package of b has been changed",
        ),
        (&b_ids, &new_attributes, "of different offers"),
        (
            &a.reblind(&new_offer).unwrap(),
            &new_attributes,
            "under different keys",
        ),
    ] {
        assert_has(&join(ids, attributes).unwrap_err().to_string(), &[cause]);
    }
}

#[test]
fn the_three_parties_find_the_planted_overlap_and_the_room_keeps_to_the_terms() {
    let all = Sandbox::new();
    all.ok("new clean-room . --run");
    let room = |sql: &str| {
        all.ok(&format!("-C room query --format csv \"{sql}\""))
            .lines()
            .skip(1)
            .collect::<Vec<_>>()
            .join("|")
    };
    assert_eq!(
        room("select count(*), sum(matched_by = 'phone') from overlap"),
        "1600,250"
    );
    assert_eq!(
        room("select abs(people - 1600) < 7 * people_margin from private_overlap"),
        "true"
    );
    assert_eq!(
        room("select segment from high_value_segments where mean > 130"),
        "Travel"
    );
    assert_has(
        &all.read("room/outbox/brand/report.html"),
        &["In the group Travel", "on the group Travel first"],
    );
    let ends = ["-", "+"].map(|sign| {
        words::thousands(room(&format!(
            "select people {sign} people_margin from private_overlap"
        )))
    });
    assert_has(
        &all.read("room/outbox/publisher/report.html"),
        &[&ends.join(" to ")],
    );
    assert!(
        !all.read("room/outbox/publisher/report.html")
            .contains("In the group")
    );

    // Parquet is compressed, so each file is read as a table.
    let known = df!("email" => ["reader1@example.com"], "phone" => ["+447700900001"]).unwrap();
    let hashes = [Format::Google, Format::Meta].map(|format| {
        lines(
            &Destination::new(format, None)
                .unwrap()
                .prepare(known.clone())
                .unwrap(),
        )
        .remove(0)
    });
    let secrets = Vec::from_iter(hashes.iter().flat_map(|row| row.split(',').take(2)).chain([
        "1@example",
        "7700 9",
        "+4477009",
    ]));
    let files = ["room", "brand/inbox", "publisher/inbox"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(all.path(folder)));
    for file in files.flatten().filter(|entry| entry.file_type().is_file()) {
        let text = match file
            .path()
            .extension()
            .is_some_and(|ending| ending == "parquet")
        {
            true => lines(
                &ParquetReader::new(fs::File::open(file.path()).unwrap())
                    .finish()
                    .unwrap(),
            )
            .concat(),
            false => String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into(),
        };
        assert_eq!(
            secrets
                .iter()
                .find(|secret| text.to_lowercase().contains(*secret)),
            None,
            "{}",
            file.path().display()
        );
    }

    let job = all.read("room/jobs/room.toml");
    let release = |input: &str, more: &str| {
        format!(
            "{job}\n[[step]]\nname = 'more'\nstage = 'private_totals'\ninput = '{input}'\n{more}"
        )
    };
    let disguise = crate::support::step(
        "x",
        "select person_id, brand_spend > 99 as rich from overlap",
        "key = 'person_id'",
    );
    for (text, status, cause) in [
        (
            release("overlap", "epsilon = 1\nby = ['brand_district']"),
            2,
            "brand does not allow the room to group by `brand_district`",
        ),
        (
            release("x", "epsilon = 1\nby = ['rich']\n") + &disguise,
            2,
            "get round their owners' terms",
        ),
        (
            release("overlap", "epsilon = 7"),
            1,
            "has spent 4 of an epsilon of 10",
        ),
    ] {
        all.write("room/jobs/room.toml", text);
        all.write(
            "room/marketkit.toml",
            all.read("room/marketkit.toml")
                .replace("\nbudget = 10.0", "\nbudget = 99.0"),
        );
        all.fails("-C room run", status, &[cause]);
    }
    all.write("room/jobs/room.toml", job);
    let package = fs::read(all.path("room/inbox/brand-ids.parquet")).unwrap();
    all.write(
        "room/inbox/brand-ids.parquet",
        &package[..package.len() / 2],
    );
    all.fails("-C room run", 1, &["brand-ids.parquet"]);

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let key = all.path("brand/keys/secret.key");
        assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::set_permissions(key, fs::Permissions::from_mode(0o644)).unwrap();
        all.fails("-C brand run", 2, &["chmod 600"]);
    }
}
