//! Which column becomes which field, and what `new` writes.

use crate::support::{ORDERS, Sandbox, assert_has};

/// Each field with its column, as `new` decides them for `text`.
#[track_caller]
fn decided(text: &str, flags: &str) -> String {
    let shop = Sandbox::new();
    shop.write("a.csv", text);
    shop.ok(&format!("new rfm . --data orders=a.csv {flags}"));
    let project: toml::Table = shop.read("marketkit.toml").parse().unwrap();
    let fields = project["sources"]["orders"]["fields"]
        .as_table()
        .unwrap()
        .iter();
    fields
        .map(|(field, spec)| {
            format!(
                "{field}={}",
                spec.get("column")
                    .map_or("×", |column| column.as_str().unwrap())
            )
        })
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn refused(text: &str, parts: &[&str]) {
    let shop = Sandbox::new();
    shop.write("a.csv", text);
    shop.fails("new rfm shop --data orders=a.csv", 2, parts);
    assert!(!shop.path("shop").exists());
}

#[test]
fn names_are_matched_and_look_alikes_are_not() {
    assert_eq!(
        decided(
            "Ship Date,Order Date,Customer Name,Customer No,Qty,Price\n2025-01-03,2025-01-01,Ann,7,2,1.50\n",
            ""
        ),
        "ordered_at=Order Date customer_id=Customer No amount=× quantity=Qty unit_price=Price"
    );
    assert_eq!(
        decided(
            "email,date,quantity,unit_price,Total (EUR)\na@b.org,2025-01-01,2,1.5,2.70\n",
            ""
        ),
        "ordered_at=date customer_id=email amount=Total (EUR)"
    );
    assert_eq!(
        decided("customer,date,price\na,2025-01-01,2.70\n", ""),
        "ordered_at=date customer_id=customer amount=price"
    );
}

#[test]
fn content_finds_dates_addresses_and_order_numbers() {
    let text = "Tilaus,Päivä,Asiakas,Amount\nT1,2025-01-01,a@b.org,1\nT1,2025-01-01,a@b.org,2\nT2,2025-01-05,a@b.org,3\nT3,2025-01-05,c@b.org,4\n";
    assert_eq!(
        decided(text, ""),
        "ordered_at=Päivä customer_id=Asiakas order_id=Tilaus amount=Amount"
    );
}

#[test]
fn an_id_is_a_customer_only_if_it_comes_back_and_an_order_only_if_it_does_not() {
    let two_ids = "_id,id,date,spent\n4,1,19970101,29.33\n4,1,19970118,29.73\n";
    refused(
        two_ids,
        &[
            "`_id` and `id` fit `customer_id` equally well",
            "--map orders.customer_id=id",
        ],
    );
    assert_eq!(
        decided(two_ids, "--map orders.customer_id=id"),
        "ordered_at=date customer_id=id amount=spent"
    );
    refused(
        "id,date,amount\n1,2025-01-01,5\n2,2025-01-02,5\n",
        &["no column was recognised as `customer_id`"],
    );
}

#[test]
fn a_missing_column_is_not_replaced_by_a_neighbour() {
    refused(
        "customer,signup_date,amount\na,2025-01-01,5\n",
        &[
            "`ordered_at`",
            "--map orders.ordered_at=COLUMN",
            "`signup_date`",
        ],
    );
    refused(
        "customer,date,quantity\na,2025-01-01,5\n",
        &["`amount`", "orders.unit_price=COLUMN"],
    );
    refused(
        "customer,date,Revenue,Order Total\na,2025-01-01,5,6\n",
        &["--map orders.amount=Revenue or --map 'orders.amount=Order Total'"],
    );
}

#[test]
fn an_order_total_on_every_line_is_not_added_up() {
    let rows: String = (1..=4)
        .flat_map(|order| {
            (1..=2).map(move |line| {
                format!("{order},a,2025-01-0{order},{},{line},{order}\n", 3 * order)
            })
        })
        .collect();
    refused(
        &format!("order,customer,date,total,line,size\n{rows}"),
        &["`total` is the same on every line of an order"],
    );
    assert_has(
        &decided(
            &format!("order,customer,date,total,quantity,price\n{rows}"),
            "",
        ),
        &["amount=× quantity=quantity unit_price=price"],
    );
}

#[test]
fn one_order_can_show_that_a_total_repeats_and_a_price_is_no_amount_beside_a_count() {
    let text = "order,customer,date,quantity,unit_price,total\n1,a,2025-01-05,1,10,30\n1,a,2025-01-05,1,20,30\n";
    assert_has(&decided(text, ""), &["amount=×"]);
    refused(
        "customer,date,kpl,price\na,2025-01-05,3,10\n",
        &["`amount`", "orders.quantity=COLUMN"],
    );
}

#[test]
fn new_never_overwrites_a_file() {
    let shop = Sandbox::new();
    shop.write("README.md", "mine");
    shop.fails("new rfm .", 2, &["README.md already exists"]);
    assert_eq!(std::fs::read_dir(shop.path("")).unwrap().count(), 1);
    assert_eq!(shop.read("README.md"), "mine");
}

#[test]
fn a_project_refers_to_its_files_where_they_lie() {
    let mut home = Sandbox::new();
    home.environment
        .push(("HOME", home.path("").display().to_string()));
    home.write("Down [1]/a.CSV", ORDERS);
    home.write("Down [1]/~$a.xlsx", "a lock file");
    home.write("Down [1]/picture.png", "no table");
    for (project, path) in [
        ("folder", "~/Down [1]"),
        ("glob", "Down*/*.csv"),
        ("Down [1]/inside", "Down [1]"),
    ] {
        home.ok(&format!("new rfm '{project}' --data 'orders={path}' --run"));
    }
    home.write(
        "Down [1]/b.csv",
        "Customer_ID;Order_ID;Ordered_At;Amount\nz;9;2025-03-02;1\n",
    );
    for project in ["folder", "glob", "Down [1]/inside"] {
        home.ok(&format!("-C '{project}' run --select orders"));
        assert_eq!(
            home.ok(&format!(
                "-C '{project}' query --format csv 'select count(*) as n from orders'"
            )),
            "n\n8\n"
        );
    }
}
