//! The front page, which sets jobs' views of each channel's return side by side.

use crate::support::{Sandbox, assert_has, step};

/// The front page as text, with `|` before each cell and a line for each row.
fn front_page(shop: &Sandbox) -> String {
    let report = shop.read("reports/index.html");
    let Some((_, page)) = report.split_once("<div id=\"returns\"") else {
        return String::new();
    };
    let page = page
        .split("<div data-plan")
        .next()
        .unwrap()
        .replace('\n', " ")
        .replace("<tr", "\n<tr")
        .replace("<td", "| <td");
    let text: Vec<&str> = page
        .split('<')
        .map(|part| part.split_once('>').map_or(part, |(_, text)| text))
        .collect();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.join(" ")
        .lines()
        .map(squeeze)
        .collect::<Vec<_>>()
        .join("\n")
        .replace("&#x27;", "'")
}

fn cells(page: &str, channel: &str) -> Vec<String> {
    let row = page
        .lines()
        .find(|line| line.starts_with(&format!("{channel} |")))
        .unwrap_or_else(|| panic!("{page}"));
    row.split("| ").skip(1).map(str::to_owned).collect()
}

/// The figure that a cell starts with, and the ends of its interval.
fn figures(cell: &str) -> [f64; 3] {
    let words: Vec<&str> = cell.split(' ').collect();
    [0, 1, 3].map(|place| words[place].parse().unwrap_or_else(|_| panic!("{cell}")))
}

/// A job whose view is `rows` of `columns`.
fn view(label: &str, columns: &str, rows: &str, more: &str) -> String {
    let table = label.to_lowercase();
    format!(
        "[returns]\nlabel = '{label}'\ntable = '{table}'\ncounts = 'What {label} counts.'\n{more}\n"
    ) + &step(
        &table,
        &format!("select * from (values {rows}) as t({columns})"),
        "",
    )
}

fn project(first: &str, second: &str) -> Sandbox {
    let shop = Sandbox::sales("1,a,2025-01-01,5", first);
    shop.write("jobs/other.toml", second);
    shop
}

#[test]
fn the_three_templates_show_the_planted_claims_credit_and_true_returns() {
    let shop = Sandbox::template("media-mix");
    shop.ok("add ad-spend");
    shop.ok("run");
    assert_has(
        &front_page(&shop),
        &["in 2 views", "Platform-reported", "Modelled"],
    );
    shop.ok("add attribution --run");
    let (report, page) = (shop.read("reports/index.html"), front_page(&shop));
    assert!(report.find("id=\"returns\"") < report.find("id=\"job-1\""));
    assert!(
        !report
            .split("id=\"job-1\"")
            .next()
            .unwrap()
            .contains("class=\"warning\""),
        "{page}"
    );
    assert_eq!(
        page.lines()
            .nth(1)
            .unwrap()
            .matches("2024-01-01 to 2025-12-28")
            .count(),
        3
    );

    let truth = marketkit::simulate::simulator("ads")
        .unwrap()
        .run(marketkit::simulate::SAMPLE_SEED, None)
        .truth
        .unwrap();
    let campaigns: Vec<Vec<&str>> = truth
        .lines()
        .map(|line| line.split(',').collect())
        .collect();
    for channel in ["Paid Search", "Paid Social", "Paid Video", "Display"] {
        let own = campaigns.iter().filter(|cells| cells[0] == channel);
        let own: Vec<[f64; 3]> = own
            .map(|cells| [2, 3, 4].map(|place| cells[place].parse().unwrap()))
            .collect();
        let (spend, planted) = (own.iter().map(|own| own[0]).sum::<f64>(), own[0][2]);
        let claimed = own.iter().map(|own| own[0] * own[1]).sum::<f64>() / spend;
        let cells = cells(&page, channel);
        let spelled = marketkit::core::money::Money::from_f64(spend).rounded(None);
        cells.iter().for_each(|cell| assert_has(cell, &[&spelled]));
        let [reported, attributed, modelled] = [0, 1, 2].map(|view| figures(&cells[view]));
        assert!(
            (reported[1]..=reported[2]).contains(&claimed) && reported[0] > planted,
            "{channel}: {cells:?}"
        );
        assert!(
            (modelled[1]..=modelled[2]).contains(&planted),
            "{channel}: {cells:?}"
        );
        // Search and display get the last touch of sales that social and video caused.
        assert_eq!(
            attributed[0] > planted,
            ["Paid Search", "Display"].contains(&channel),
            "{channel}: {cells:?}"
        );
    }
    let said = [
        "highest return: Paid Search (Platform-reported, Attributed) or Paid Social (Modelled).",
        "furthest apart on Paid Search",
        "Less comes back than is spent on Display (Modelled).",
        "from Google Ads",
        "Why they differ",
    ];
    assert_has(&page, &said);
    let revenue = |sql: &str| shop.number(sql) / shop.number("select sum(revenue) from media");
    assert!((revenue("select sum(value) from conversions") - 1.0).abs() < 0.001);
    let orders =
        std::fs::read_to_string(crate::support::repository().join("datasets/orders.csv")).unwrap();
    let ordered: f64 = orders
        .lines()
        .filter_map(|line| line.split(',').nth(3)?.parse::<f64>().ok())
        .sum();
    assert!((revenue(&format!("select {ordered}")) - 1.0).abs() < 0.05);

    shop.edit("jobs/media-mix.toml", "seed = 0", "draws = 10");
    shop.fails("run", 1, &["converged"]);
    let page = front_page(&shop);
    assert_has(
        &page,
        &["Modelled: No figure is shown, since the model fails its test of convergence."],
    );
    assert_eq!(page.matches("| no figure").count(), 4);
}

#[test]
fn on_a_users_files_nothing_is_guessed_and_add_renames_the_declared_table() {
    let shop = Sandbox::new();
    shop.write(
        "ads.csv",
        "date,platform,campaign,spend,conversions,revenue\n2025-03-01,Google,A,100,9,900\n",
    );
    shop.write("paths.csv", "path,conversions,value\nPaid Search,3,300\n");
    shop.write("spend.csv", "channel,spend\nPaid Search,100\n");
    shop.ok("new ad-spend . --data ads=ads.csv");
    shop.ok("add attribution --data paths=paths.csv --set models=linear --run");
    assert_has(
        &front_page(&shop),
        &["Attributed: There is no return without the spend."],
    );

    shop.ok("add attribution --data paths=paths.csv --data spend=spend.csv --set models=last_touch --run");
    assert_has(
        &shop.read("jobs/attribution-2.toml"),
        &["table = \"attribution_2_attributed_returns\""],
    );
    assert_has(
        &front_page(&shop),
        &[
            "Attributed 2",
            "period not known",
            "Only one view has Google Ads and Paid Search.",
        ],
    );
    shop.edit("jobs/ad-spend.toml", "# channels =", "channels =");
    shop.ok("run");
    let cells = cells(&front_page(&shop), "Paid Search");
    assert!(
        cells[0].starts_with("9.00 ") && cells.iter().any(|cell| cell.starts_with("3.00 ")),
        "{cells:?}"
    );
    assert_eq!(
        shop.value("select channel, view, spend, roas, mapped_from from return_comparison"),
        "Paid Search,Platform-reported,100.00,9.0,Google Ads|Paid Search,Attributed 2,100.00,3.0,"
    );
}

#[test]
fn a_kpi_that_is_not_money_is_not_compared() {
    let shop = Sandbox::new();
    shop.ok("simulate ads downloads");
    shop.ok("new ad-spend . --data ads=downloads/ads");
    shop.ok("simulate media downloads");
    shop.write(
        "media.csv",
        shop.read("downloads/media.csv")
            .replace("revenue", "signups"),
    );
    shop.ok("add media-mix --data media=media.csv --set kpi=signups --set channels=paid_*,display --set controls=price,promotion --run");
    let page = front_page(&shop);
    assert_has(
        &page,
        &["Modelled: Its returns are in signups, not money", "`value`"],
    );
    assert!(
        !page.contains("(Modelled)") && cells(&page, "Display")[1].contains("in signups"),
        "{page}"
    );
}

#[test]
fn names_match_by_case_spacing_suffix_or_mapping_and_what_differs_is_said() {
    let columns = "channel, spend, roas, lower, upper, first_day, last_day, currency";
    let row = |name: &str, spend: u32, roas: u32, last: &str| {
        format!(
            "('{name}', {spend}, {roas}, 0.5, 9, date('2025-01-01'), date('2025-{last}'), 'EUR')"
        )
    };
    let first = [
        row("Google", 100, 2, "03-31"),
        row("Bing", 300, 6, "03-31"),
        row("TV", 50, 1, "03-31"),
        row("C+", 5, 1, "03-31"),
    ];
    let second = [
        row("paid_search_spend", 400, 3, "03-31"),
        row("t v", 70, 4, "02-28"),
        row("C", 5, 1, "03-31"),
    ];
    let mapping = "channels = { google = 'Paid Search', Bing = 'Paid Search' }";
    let shop = project(
        &view("One", columns, &first.join(","), mapping),
        &view("Two", columns, &second.join(","), ""),
    );
    shop.ok("run");
    let page = front_page(&shop);
    // (100 × 2 + 300 × 6) / 400, without an interval.
    assert_eq!(
        cells(&page, "Paid Search"),
        [
            "5.00 spend EUR 400.00 from Bing and Google ",
            "3.00 0.50 to 9.00 spend EUR 400.00"
        ]
    );
    let said = [
        "The periods differ for TV,",
        "2025-01-01 to 2025-02-28",
        "The spend differs for TV,",
        "Only one view has C and C+.",
        "C not matched | not in this view | 1.00",
        "Paid Search (One) or TV (Two)",
        "furthest apart on TV: 1.00 (One) and 4.00 (Two).",
        "What One counts.",
    ];
    assert_has(&page, &said);

    shop.write(
        "jobs/other.toml",
        shop.read("jobs/other.toml").replace("EUR", "USD"),
    );
    shop.ok("run");
    assert!(
        front_page(&shop).contains("EUR (One) and USD (Two)")
            && !front_page(&shop).contains("The spend differs")
    );
    shop.write("jobs/other.toml", step("two", "select 1 as one", ""));
    shop.ok("run main");
    assert_eq!(front_page(&shop), "");
}

#[test]
fn a_wrong_or_protected_table_is_refused() {
    let sound = |label: &str| view(label, "channel, spend, roas", "('TV', 1, 2)", "");
    let shop = project(
        &sound("One"),
        &sound("Two").replace("table = 'two'", "table = 'twoo'"),
    );
    shop.fails("check", 2, &["did you mean `two`?", "table = 'twoo'"]);
    shop.write("jobs/other.toml", sound("Two").replace("roas", "roi"));
    for command in ["check", "run"] {
        shop.fails(command, 2, &["there is no column `roas`", "table = 'two'"]);
    }

    let own = "(select who, amount, amount as again from sales)";
    shop.write(
        "jobs/other.toml",
        sound("Two")
            .replace("(values ('TV', 1, 2)) as t(channel, spend, roas)", own)
            .replace(
                "select *",
                "select who as channel, amount as spend, again as roas",
            ),
    );
    shop.ok("run");
    assert_has(&front_page(&shop), &["a not matched"]);
    shop.append(
        "marketkit.toml",
        "[privacy.all]\nsources = ['sales']\nperson = 'who'\nbudget = 1\ndelta_budget = 0.001",
    );
    shop.fails(
        "run",
        2,
        &["the report would let out `two`", "table = 'two'"],
    );
}
