//! `marketkit set`, and what else changes a project after it is made.

use crate::support::{ORDERS, Sandbox, assert_has};

const FILES: [&str; 3] = ["marketkit.toml", "jobs/rfm.toml", ".origins/rfm.json"];

#[test]
fn set_writes_what_new_would_and_keeps_edits_comments_and_line_ends() {
    let settings = [
        "k=2",
        "bins=3",
        "timezone=Asia/Tokyo",
        "currency=EUR",
        "mail_to=a@b.c",
    ];
    let [shop, fresh] = [String::new(), format!("--set {}", settings.join(" --set "))].map(|set| {
        let shop = Sandbox::new();
        shop.write("in/a.csv", ORDERS);
        shop.ok(&format!("new rfm . --data orders=in {set}"));
        shop.edit("jobs/rfm.toml", "floor = 0", "floor = 1");
        shop.edit(
            "jobs/rfm.toml",
            "\ncut_points",
            "  # ours\n# See the wiki\ncut_points",
        );
        shop.write(
            "marketkit.toml",
            shop.read("marketkit.toml").replace('\n', "\r\n"),
        );
        shop
    });
    shop.ok("run --select orders");
    assert_has(
        &shop.ok(&format!("set {}", settings.join(" "))),
        &[
            "rfm.k = 2, in jobs/rfm.toml",
            "timezone = \"Asia/Tokyo\" (was \"UTC\")",
        ],
    );
    for file in &FILES[..2] {
        assert_eq!(shop.read(file), fresh.read(file));
    }
    shop.ok("run --select orders");
    assert_eq!(
        shop.value("select min(ordered_at) from orders"),
        "2025-01-05 10:00:00+09:00"
    );

    shop.edit("jobs/rfm.toml", "k = 2", "k = 7");
    let before = FILES.map(|file| shop.read(file));
    for (setting, status, said) in [
        ("timezon=UTC", 2, "did you mean `timezone`"),
        ("timezone=Mars", 2, "unknown time zone"),
        ("order.sheet=x", 2, "did you mean `orders`"),
        ("separator=';'", 1, "there is no column"),
        (
            "k=3",
            2,
            "in jobs/rfm.toml, in `customer_clusters`, write:\n    k = 3",
        ),
        ("k=2", 2, "write:\n    k = 2"),
    ] {
        shop.fails(
            &format!("set bins=4 {setting}"),
            status,
            &["nothing was changed", said],
        );
        assert_eq!(FILES.map(|file| shop.read(file)), before);
    }
    shop.ok("set k=7 currency= 'schedule=0 3 * * *'");
    assert_has(&shop.read("marketkit.toml"), &["\n# currency = "]);
    assert_has(
        &shop.read("jobs/rfm.toml"),
        &["\nschedule = { cron = \"0 3 * * *\" }"],
    );

    shop.ok("add rfm --set bins=3 --set k=4");
    shop.fails("set k=5", 2, &["write rfm.k or rfm-2.k"]);
    shop.fails("set rfm-2.bins=4", 2, &["takes from another job"]);
    shop.ok("set rfm-2.k=5");
    assert_has(&shop.read("jobs/rfm-2.toml"), &["\nk = 5\n"]);
    assert_has(&shop.read("jobs/rfm.toml"), &["\nk = 7\n"]);
}

#[test]
fn set_follows_columns_and_budgets_and_needs_no_record_of_an_only_job() {
    let mix = Sandbox::template("media-mix");
    std::fs::remove_dir_all(mix.path(".origins")).unwrap();
    mix.ok("set seed=3");
    assert_has(&mix.read("jobs/media-mix.toml"), &["seed = 3"]);

    let mix = Sandbox::template("media-mix");
    mix.ok("set channels=display,price controls=promotion");
    let fields = [
        "\nprice = { type = \"money\"",
        "\n# paid_video = ",
        "\ndisplay = ",
    ];
    assert_has(&mix.read("marketkit.toml"), &fields);

    let private = Sandbox::template("private-report");
    let before = private.read("marketkit.toml");
    private.ok("set budget=77");
    let after = private.read("marketkit.toml");
    let changed = after.lines().zip(before.lines()).filter(|(a, b)| a != b);
    let changed: Vec<&str> = changed.map(|(line, _)| line).collect();
    assert_eq!(changed[0], "budget = 77");
    assert!(changed.iter().all(|line| line.contains("budget = ")));
}

#[test]
fn a_like_file_beside_a_sources_one_file_is_named_with_a_fix_that_works() {
    let shop = Sandbox::new();
    let header = "order_id,customer_id,ordered_at,amount\n";
    shop.write(
        "in/orders_jan.csv",
        format!("{header}1,ann,2025-01-05,10\n"),
    );
    shop.write("in/bank.csv", "date,amount\n2025-01-05,10\n");
    shop.write("in/orders_2019.csv", "sku,stock\na,1\n");
    shop.write(
        "in/orders_jan.tsv",
        shop.read("in/orders_jan.csv").replace(',', "\t"),
    );
    shop.write("in/photo.jpg", [0xff, 0xd8, 0]);
    shop.write("in/orders_jan (1).csv", shop.read("in/orders_jan.csv"));
    shop.ok("new rfm . --data orders=in/orders_jan.csv");
    assert!(!shop.ok("check").contains("warning"));

    for name in ["orders_jan (1).csv", "orders_jan.tsv", "orders_2019.csv"] {
        std::fs::remove_file(shop.path("in").join(name)).unwrap();
    }
    shop.write(
        "in/orders_feb.csv",
        format!("{header}2,bob,2025-02-05,20\n").replace(',', ";"),
    );
    let said = shop.ok("run --select orders");
    assert_has(
        &said,
        &["reads only orders_jan.csv, and not orders_feb.csv"],
    );
    let fixes: Vec<&str> = said
        .split("`marketkit ")
        .skip(1)
        .filter_map(|rest| rest.split('`').next())
        .collect();
    assert_has(&shop.ok("check"), &fixes);
    shop.ok(fixes[1]);
    assert!(!shop.ok("check").contains("warning"));
    shop.ok("set skip=");
    shop.ok(fixes[0]);
    assert!(!shop.ok("run --select orders").contains("warning"));
    assert_eq!(shop.value("select sum(amount) from orders"), "30.00");
}

#[test]
fn a_saved_template_has_the_logo_and_a_project_with_one_takes_more_jobs() {
    let (shop, picture) = (Sandbox::new(), [0x89, b'P', b'N', b'G', 0xff]);
    shop.write("a.csv", ORDERS);
    shop.ok("new rfm north --data orders=a.csv");
    shop.write("north/brand/Mark.PNG", picture);
    shop.append("north/marketkit.toml", "[report]\nlogo = 'brand/Mark.PNG'");
    shop.ok("-C north save ours");
    shop.ok("new ./ours south --data orders=a.csv");
    assert_eq!(std::fs::read(shop.path("south/logo.png")).unwrap(), picture);
    assert_has(&shop.read("south/marketkit.toml"), &["logo = \"logo.png\""]);
    shop.ok("-C north set k=2");
    shop.ok("-C north add ./ours");
    assert!(!shop.path("north/logo.png").exists());
}
