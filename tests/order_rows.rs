//! Which rows of a file of orders count, whose they are, and in which currency.

use crate::support::{Sandbox, assert_has};

const NEW: &str = "new rfm . --data orders=in";
const RUN: &str = "run --select customer_scores";
const CUSTOMERS: &str = "select customer_id, frequency, monetary from customer_scores order by 1";

fn project(files: &[(&str, &str)]) -> Sandbox {
    let shop = Sandbox::new();
    files
        .iter()
        .for_each(|(name, text)| shop.write(&format!("in/{name}"), text));
    shop
}

fn loaded(text: &str) -> Sandbox {
    let shop = project(&[("a.csv", text)]);
    shop.ok(NEW);
    shop.ok(RUN);
    shop
}

#[track_caller]
fn assert_customers(cases: &[(&str, &str)]) {
    for (text, customers) in cases {
        assert_eq!(loaded(text).value(CUSTOMERS), *customers, "{text}");
    }
}

#[test]
fn cancelled_orders_go_with_all_their_lines_and_a_refund_stays() {
    let shop = loaded(
        "order,customer,date,amount,Order Status,Subscription status\n1,ann,2025-01-15,10,paid,cancelled\n2,ann,2025-01-16,20,,\n\
        2,ann,2025-01-16,21,Canceled,\n3,bob,2025-01-17,40,payment_failed,\n4,bob,2025-01-18,50,paid,\n4,bob,2025-01-19,-8,cancelled,\n\
        5,cy,2025-01-20,7,Storniert,\n5,cy,2025-01-21,-7,Storniert,\n",
    );
    assert_eq!(shop.value(CUSTOMERS), "ann,1,10.00|bob,1,42.00");
    assert_eq!(
        shop.value("select rows, amount from reconciliation where reason = 'cancelled or failed'"),
        "5,81.00"
    );
    shop.edit("marketkit.toml", "key = ", "keep_cancelled = true\nkey = ");
    shop.ok(RUN);
    assert_eq!(shop.value("select sum(amount) from orders"), "133.00");
}

#[test]
fn placeholders_join_nobody() {
    let shared: String = (0..6)
        .map(|person| format!("999,p{person}@x.org,2025-01-15,1\n"))
        .collect();
    assert_customers(&[
        (
            "customer_id,date,amount\n0,2025-01-15,5\n0,2025-01-16,5\n1,2025-01-15,1\n2,2025-01-15,2\nGuest,2025-01-15,9\n",
            "1,1,1.00|2,1,2.00",
        ),
        (
            "customer_id,date,amount\n0,2025-01-15,5\n1,2025-01-15,1\n2,2025-01-15,2\n",
            "0,1,5.00|1,1,1.00|2,1,2.00",
        ),
        (
            "email,date,amount\nno-email@shop.com,2025-01-15,5\nNoEmail@shop.com,2025-01-16,5\nnoe@x.org,2025-01-15,1\n",
            "noe@x.org,1,1.00",
        ),
        (
            &format!(
                "customer_id,email,date,amount\n{shared}7,a@x.org,2025-01-15,2\n7,a@x.org,2025-01-16,2\n"
            ),
            "7,2,4.00",
        ),
    ]);
}

#[test]
fn what_starts_after_the_first_rows_is_seen() {
    let start: String = (0..12_000)
        .map(|order| format!("{order},c{order},c{order}@x.org,2025-01-15,1,paid\n"))
        .collect();
    let till: String = (0..300)
        .map(|sale| format!("t{sale},TILL,p{sale}@x.org,2025-01-16,1,paid\n"))
        .collect();
    let refund = "r1,ann,ann@x.org,2025-01-16,50,refunded\nr2,ann,ann@x.org,2025-01-17,-20,paid\n";
    let shop = loaded(&format!(
        "order,customer_id,email,date,amount,status\n{start}{till}{refund}"
    ));
    assert_eq!(
        shop.value(&CUSTOMERS.replace("order by", "where customer_id not like 'c%' order by")),
        "ann,1,30.00"
    );
}

#[test]
fn a_return_or_a_reason_for_cancelling_is_no_revenue() {
    assert_customers(&[
        (
            "customer,date,amount,status\n7,2025-01-13,1,Delivered\n7,2025-01-14,2,Returned\n",
            "7,1,1.00",
        ),
        (
            "customer,date,amount,refund_amount,status\n7,2025-01-13,10,10,refunded\n7,2025-01-14,20,5,refunded\n",
            "7,1,15.00",
        ),
        (
            "customer,date,net_revenue,refund_amount,status\n7,2025-01-13,5,5,refunded\n7,2025-01-14,15,5,refunded\n",
            "7,2,20.00",
        ),
        (
            "customer,date,amount,cancel_reason\n7,2025-01-13,1,\n7,2025-01-14,2,fraud\n",
            "7,1,1.00",
        ),
        (
            "customer,date,amount,status,cancel_reason\n7,2025-01-13,1,paid,\n7,2025-01-14,2,paid,asked\n",
            "7,2,3.00",
        ),
    ]);
}

#[test]
fn a_ledgers_refund_is_taken_off_once_whatever_its_sign() {
    assert_customers(&[
        (
            "customer,date,amount,Type\n7,2025-01-13,30,Sale\n7,2025-01-14,4,Refund\n7,2025-01-15,-2,CREDIT NOTE\n",
            "7,1,24.00",
        ),
        (
            "customer,date,qty,price,Order type,Transaction type\n7,2025-01-13,3,10,web,sale\n7,2025-01-14,1,10,web,return\n",
            "7,1,20.00",
        ),
        (
            "customer,date,amount,type,status\n7,2025-01-12,9,sale,paid\n7,2025-01-13,5,sale,refunded\n7,2025-01-14,5,refund,paid\n",
            "7,2,9.00",
        ),
        (
            "customer,date,amount,Customer type\n7,2025-01-13,30,New\n7,2025-01-14,4,Return\n",
            "7,2,34.00",
        ),
    ]);
}

#[test]
fn a_name_alone_is_no_identity() {
    let woo = "Date,Order #,Status,Customer,Customer type,Net sales\n2025-01-15,1,completed,Jo Lee,new,10\n\
        2025-01-16,2,completed,Jo Lee,returning,1\n2025-01-17,3,completed,Jo Lee,new,20\n2025-01-18,4,refunded,Jo Lee,returning,'-5\n";
    assert_eq!(
        loaded(woo).value(CUSTOMERS),
        "Jo Lee,2,11.00|Jo Lee (2),1,15.00"
    );
    let plain = project(&[(
        "a.csv",
        "Customer Name,Phone,date,amount\nJo Lee,555-0101,2025-01-15,1\nJo Lee,555-0102,2025-01-16,2\n",
    )]);
    plain.fails(
        NEW,
        2,
        &["may be several people's", "--map orders.customer_id=Phone"],
    );
}

#[test]
fn stripe_links_ids_converts_and_takes_off_a_lost_dispute() {
    let stripe = "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Converted Currency,Status,Customer ID,Customer Email,Disputed Amount,Dispute Status\n\
        a,2025-01-15 10:00:00,10.00,0.00,eur,true,11.00,usd,Paid,cus_A,ann@x.org,10.00,won\n\
        b,2025-01-16 10:00:00,200.00,50.00,mxn,true,12.00,usd,Paid,cus_A,,,\n\
        c,2025-01-17 10:00:00,100.00,0.00,eur,true,110.00,usd,Paid,cus_B,,40.00,lost\n";
    assert_eq!(
        loaded(stripe).value(CUSTOMERS),
        "ann@x.org,2,20.00|cus_B,1,66.00"
    );
}

fn purchase(device: &str, user: &str, day: i64, currency: &str) -> String {
    let event = serde_json::json!({
        "event_name": "purchase", "event_timestamp": (1_736_935_200 + day * 86_400) * 1_000_000, "user_pseudo_id": device,
        "user_id": Some(user).filter(|user| !user.is_empty()), "event_params": [{ "key": "currency", "value": { "string_value": currency } }],
        "ecommerce": { "transaction_id": format!("T{day}"), "purchase_revenue": 10, "purchase_revenue_in_usd": 12 },
    });
    format!("{event}\n")
}

#[test]
fn ga4_ties_a_device_to_its_one_user_and_falls_back_on_dollars() {
    let events = [
        ("1.1", ""),
        ("1.1", "ann"),
        ("2.2", "bob"),
        ("2.2", "cy"),
        ("2.2", ""),
    ];
    let file = |last: &str| {
        (0..)
            .zip(events)
            .map(|(day, (device, user))| {
                purchase(device, user, day, if day == 4 { last } else { "EUR" })
            })
            .collect::<String>()
    };
    assert_eq!(
        loaded(&file("EUR")).value(CUSTOMERS),
        "2.2,1,10.00|ann,2,20.00|bob,1,10.00|cy,1,10.00"
    );
    assert_eq!(
        loaded(&file("GBP")).value("select currency, sum(amount) from orders group by 1"),
        "USD,60.00"
    );
}

#[test]
fn a_paged_export_continues_an_order_and_a_correction_replaces_it() {
    let first = "order,customer,date,sku,amount\n1,ann,2025-01-15,A,10\n2,bob,2025-01-30,A,10\n";
    for (sku, bob) in [("B", "30.00"), ("A", "20.00")] {
        let second = format!(
            "order,customer,date,sku,amount\n2,bob,2025-01-30,{sku},20\n3,cy,2025-01-31,A,1\n"
        );
        let shop = project(&[("1.csv", first), ("2.csv", &second)]);
        shop.ok(NEW);
        shop.ok(RUN);
        assert_eq!(
            shop.value(CUSTOMERS),
            format!("ann,1,10.00|bob,1,{bob}|cy,1,1.00")
        );
    }
}

#[test]
fn columns_are_known_by_their_words_and_figures() {
    assert_customers(&[
        (
            "household_id,basket_id,sales_value,retail_disc,transaction_timestamp\n7,10,5.5,1,2025-01-13 10:00:00\n",
            "7,1,5.50",
        ),
        (
            "Member_number,Customer Name,Purchase Day,Ship Day,Tax amount,Montant TTC\n7,Jo,2025-01-13,2025-01-15,1,6\n",
            "7,1,6.00",
        ),
        (
            "customer,date,Items,Amount,Total_Amount\n7,2025-01-13,2,5,10\n7,2025-01-14,3,7,21\n7,2025-01-15,4,1,4\n",
            "7,3,35.00",
        ),
        (
            "orderID,customer-email,OrderAmt,tax_$,created\n1,a@x.org,5.5,1,2025-01-13\n",
            "a@x.org,1,5.50",
        ),
        (
            "cliente_id,monto,descuento,fecha\n7,5.5,1,2025-01-13\n",
            "7,1,5.50",
        ),
        (
            "data_venda,cliente,quantidade,preço_unitário\n2025-01-13,7,2,5.5\n",
            "7,1,11.00",
        ),
        (
            "Kundencode,Verkaufsdatum,Lieferdatum,Versandkosten,Gesamtpreis\n7,2025-01-13,2025-01-15,1,6\n",
            "7,1,6.00",
        ),
        (
            "customer,date,quantity,price,Loyalty amount\n7,2025-01-13,2,5,100\n7,2025-01-14,3,7,300\n",
            "7,2,31.00",
        ),
        (
            "customer,date,amount,currency,Amount (USD)\n7,2025-01-13,10,EUR,11\n7,2025-01-14,200,MXN,12\n",
            "7,2,23.00",
        ),
    ]);
}

#[test]
fn more_shops() {
    assert_customers(&[
        (
            "Day,Order name,Customer email,Net sales,Total sales\n2025-01-13,#1,a@x.org,10,12\n2025-01-13,#1,a@x.org,0,3\n2025-01-20,#1,a@x.org,-5,-6\n",
            "a@x.org,1,9.00",
        ),
        (
            "Date,Time,Gross Sales,Net Sales,Total Collected,Transaction ID,Event Type,Customer ID,Transaction Status\n\
        2025-01-13,10:02:11,$30.00,$27.00,$31.16,T1,Payment,C1,Complete\n2025-01-14,09:00:00,-$5.00,-$5.00,-$5.40,T1,Refund,C1,Complete\n\
        2025-01-14,09:30:00,$9.00,$9.00,$9.00,T2,Payment,C1,Voided\n",
            "C1,1,22.00",
        ),
        (
            "Sale Date,Order ID,Buyer User ID,Currency,Order Total,Adjusted Order Total\n03/02/25,1,jo,USD,49.00,0.00\n03/04/25,2,jo,USD,20.00,15.00\n",
            "jo,2,64.00",
        ),
        (
            "Sale Date,Order ID,Listing ID,Buyer,Discount Amount,Item Total\n03/02/25,1,7,Jo (jo),5,50\n03/02/25,1,8,Jo (jo),5,10\n03/04/25,2,7,Jo (jo),0,2\n",
            "jo,2,57.00",
        ),
        (
            "amazon-order-id\tpurchase-date\torder-status\tbuyer-email\tquantity\titem-price\n1-1\t2025-03-02T14:03:22+00:00\tShipped\tb@x.org\t2\t30.0\n\
        1-2\t2025-03-03T14:03:22+00:00\tCancelled\tb@x.org\t1\t9.0\n",
            "b@x.org,1,30.00",
        ),
    ]);
}

#[test]
fn a_row_of_units_or_totals_is_no_lead() {
    let shop = project(&[(
        "a.csv",
        "id,status,size\n,,$\na,1,$10.50\nb,0,$2.00\nTotal,,$12.50\n",
    )]);
    shop.ok("new lead-scoring . --data leads=in");
    shop.ok("run --select collected_leads");
    assert_eq!(
        shop.value("select count(*), sum(converted), sum(size) from collected_leads"),
        "2,1,12.50"
    );
}

#[test]
fn a_crms_stage_is_the_outcome_and_what_follows_from_it_is_no_feature() {
    for text in [
        "deal_id,created_at,where_it_stands\n1,2025-01-13,won\n2,2025-01-14,lost\n",
        "Record ID,Deal Name,Deal Stage,Is Closed Won,Create Date,Close Date\n1,A,Signed,true,2025-01-02 09:05,2025-01-20 14:00\n2,B,Closed Lost,false,2025-01-03 09:05,\n",
        "Opportunity ID,Opportunity Name,Stage,Probability (%),Created Date,Close Date\n1,A,Closed Won,100,1/13/2025,1/20/2025\n2,B,Closed Lost,0,1/14/2025,1/20/2025\n\n\
        Confidential Information - Do Not Distribute\n",
    ] {
        let shop = project(&[("a.csv", text)]);
        shop.ok("new lead-scoring . --data leads=in");
        shop.ok("run --select collected_leads");
        assert_eq!(
            shop.value("select lead_id, converted from collected_leads order by 1"),
            "1,true|2,false"
        );
        assert!(
            !shop
                .ok("query 'select * from leads'")
                .contains("Close Date")
        );
    }
}

#[test]
fn rates_convert_orders_and_conversions() {
    let shop = project(&[(
        "a.csv",
        "customer_id,date,amount,currency\n7,2025-01-13,10,EUR\n7,2025-01-14,100,USD\n",
    )]);
    shop.write("rates.csv", "date,currency,rate\n2025-01-14,USD,0.9\n");
    shop.write(
        "touches.csv",
        "customer_id,date,channel\n7,2025-01-12,Email\n",
    );
    let rates = "--data rates=rates.csv --set currency=EUR";
    shop.ok(&format!("new rfm a --data orders=in {rates} --run"));
    assert_has(
        &shop.ok("-C a query 'select monetary from customer_rfm'"),
        &["100.00"],
    );
    shop.write(
        "spend.csv",
        "date,channel,spend,currency\n2025-01-14,Email,10,USD\n2025-01-14,Email,1,EUR\n",
    );
    let data = "--data touches=touches.csv --data conversions=in --data spend=spend.csv";
    shop.ok(&format!(
        "new attribution b {data} {rates} --set models=linear --run"
    ));
    assert_has(
        &shop.ok("-C b query 'select sum(spend) from converted_spend'"),
        &["10.00"],
    );
    assert_has(
        &shop.ok("-C b query 'select sum(value) from channel_credit'"),
        &["100.00"],
    );
    shop.write(
        "symbols.csv",
        "customer_id,date,amount\n7,2025-01-13,€10\n7,2025-01-14,US$100\n",
    );
    shop.ok(&format!(
        "new rfm d --data orders=symbols.csv {rates} --run"
    ));
    assert_has(
        &shop.ok("-C d query 'select monetary from customer_rfm'"),
        &["100.00"],
    );
    shop.fails(
        "new rfm c --data orders=in --run",
        1,
        &["never add without a rate", "--data rates=FILE"],
    );
}

#[test]
fn cells_and_rows_as_they_come() {
    let spare: String = (0..120).map(|column| format!(",x{column}")).collect();
    assert_customers(&[
        (
            "customer,month,amount\n7,2025-01,£5.00\n7,2025-02,£-\n7,2025-03,'-£1.00\n",
            "7,1,4.00",
        ),
        (
            "customer,date,amount,note\n7,2025-01-13,1,gift\n7,2025-01-14,2\n7,2025-01-15,4\n",
            "7,3,7.00",
        ),
        (
            "customer,date,amount\n7,2025-01-13,1\n7,2025-01-14,2\n,,3\n",
            "7,2,3.00",
        ),
        (
            &format!(
                "customer,date,amount{spare}\n7,2025-01-13 10:00:00,5{}\n",
                ",1".repeat(120)
            ),
            "7,1,5.00",
        ),
    ]);
    assert_eq!(
        loaded("customer,date,amount,margin\n7,2025-01-13,1,9.83%\n")
            .value("select margin from orders"),
        "0.0983"
    );

    let cut = project(&[(
        "a.csv",
        "customer,date,amount,note\n7,2025-01-13,1,gift\n7,2025-01-14,2\n7,2025-01-15,4\n7,2025-01-16,1",
    )]);
    cut.ok(NEW);
    cut.fails(RUN, 1, &["line 5", "cut short"]);
}

#[test]
fn hive_folders_give_columns_and_their_own_files_are_passed_over() {
    let shop = project(&[
        ("date=2025-01-13/part-0.csv", "customer,amount\n7,1\n"),
        ("date=2025-01-14/part-0.csv", "customer,amount\n7,2\n"),
        (
            "_temporary/date=2025-01-14/part-1.csv",
            "customer,amount\n7,50\n",
        ),
        ("_manifest.json", "{\"files\": 2}"),
    ]);
    shop.ok(NEW);
    shop.ok(RUN);
    assert_eq!(
        shop.value("select day(ordered_at), amount from orders order by 1"),
        "13,1.00|14,2.00"
    );
    shop.write(
        "in/_delta_log/1.json",
        "{\"remove\":{\"path\":\"part-0.csv\"}}",
    );
    shop.fails(RUN, 1, &["is a Delta table"]);
}

#[test]
fn a_field_that_is_mapped_later_acts_as_with_the_flag_and_edits_stay() {
    let files = [
        ("i.csv", "customer_id,item_id,date\n1,a,2025-01-13\n"),
        ("items.csv", "item_id,qoh\na,0\nb,9\n"),
    ];
    let (later, flagged) = (project(&files), project(&files));
    let new = "new recommendations . --data interactions=in/i.csv --data items=in/items.csv";
    flagged.ok(&format!("{new} --map items.stock=qoh"));
    later.ok(new);
    later.append("sql/catalogue.sql", "-- mine\n");
    later.append(
        "marketkit.toml",
        "stock = { type = \"text\", column = \"qoh\", if_empty = \"keep\" }\n",
    );
    assert_has(
        &later.ok("run --select catalogue"),
        &["changed sql/catalogue.sql", "`items.stock`"],
    );
    assert_eq!(
        later.read("sql/catalogue.sql"),
        flagged.read("sql/catalogue.sql") + "-- mine\n\n"
    );
    assert_eq!(
        later.value("select item_id from catalogue where is_offered"),
        "b"
    );

    later.edit(
        "sql/catalogue.sql",
        "item_id as name",
        "upper(item_id) as name",
    );
    later.append(
        "marketkit.toml",
        "name = { type = \"text\", column = \"qoh\" }\n",
    );
    later.fails(
        "check",
        2,
        &["sql/catalogue.sql must change with `items.name`"],
    );
}

#[test]
#[ignore = "needs Python for a terminal"]
fn on_a_terminal_new_asks_and_shows_values() {
    let shop = project(&[(
        "a.csv",
        "Kunde;Datum;Umsatz;Gesamt\nA;01.02.2025;10,50;12,50\n",
    )]);
    let script = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))";
    shop.write("answers", "4\n1\n");
    let mut python = shop.command("python3");
    python
        .args(["-c", script, env!("CARGO_BIN_EXE_marketkit")])
        .args(NEW.split(' '));
    let output = python
        .stdin(std::fs::File::open(shop.path("answers")).unwrap())
        .output()
        .unwrap();
    assert_has(
        &String::from_utf8_lossy(&output.stdout),
        &[
            "Which column is `amount`?",
            "4  Gesamt: `12,50`",
            "1  day first",
        ],
    );
    shop.ok(RUN);
    assert_eq!(
        shop.value("select month(ordered_at), amount from orders"),
        "2,12.50"
    );
}

#[test]
fn statuses_and_details_that_only_look_like_evidence() {
    let reps: String = (1..6)
        .map(|day| format!("7,2025-01-1{day},1,rep{day}@x.org\n"))
        .collect();
    let statuses = [
        "Cancelled before delivery",
        "falhou",
        "refunded",
        "Cancellation rejected",
        "Delivery failed",
        "not cancelled",
    ];
    let orders: String = (0..)
        .zip(statuses)
        .map(|(power, status)| format!("7,2025-01-15,{},{status},2025-06-01\n", 1 << power))
        .collect();
    assert_customers(&[
        (
            &format!("customer_id,date,amount,sales_rep_email\n{reps}"),
            "7,5,5.00",
        ),
        (
            &format!("customer_id,date,amount,txn_status,cancellation_date\n{orders}"),
            "7,3,56.00",
        ),
        (
            "customer,date,quantity,unit_price,total_cost\n7,2025-01-13,2,50,60\n",
            "7,1,100.00",
        ),
        (
            "ID_Client,Date,Quantite,Prix_Unitaire\n7,\"mar. 14 janv. 2025\",2,50\n",
            "7,1,100.00",
        ),
        (
            "customer,date,amount_cents\n7,2025-01-13,3050\n",
            "7,1,30.50",
        ),
    ]);
}

#[test]
fn later_files_link_a_device_and_add_to_an_order_of_a_sales_report() {
    let report = |rows: &str| format!("Day,Order name,Customer email,Total sales\n{rows}");
    for (first, second, customers) in [
        (
            purchase("1.1", "", 0, "EUR"),
            purchase("1.1", "ann", 1, "EUR"),
            "ann,2,20.00",
        ),
        (
            report("2025-03-13,#1,a@x.org,100\n"),
            report("2025-04-13,#1,a@x.org,60\n"),
            "a@x.org,1,160.00",
        ),
    ] {
        let shop = project(&[("1.txt", &first), ("2.txt", &second)]);
        shop.ok(NEW);
        shop.ok(RUN);
        assert_eq!(shop.value(CUSTOMERS), customers);
    }
}

#[test]
fn a_refunded_order_stays_only_beside_a_negative_row_that_may_be_its_own() {
    let revenue = |refund: &str| {
        let sales = "order,customer,date,amount,status\n1,eve,2025-01-05,100,paid\n2,fay,2025-01-06,25,refunded\n";
        Sandbox::rfm(&format!("{sales}{refund}\n")).value("select sum(amount) from orders")
    };
    assert_eq!(revenue("3,eve,2025-01-07,-5,paid"), "95.00");
    assert_eq!(revenue("3,fay,2025-01-07,-25,paid"), "100.00");
}
