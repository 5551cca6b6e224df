//! Reports in headless Chromium.

use crate::support::{ORDERS, Sandbox, assert_has};
use crate::templates::template_names;

/// Runs in a copy of the page without its content security policy, so that escaping alone is on trial.
const PROBE: &str = concat!("<script>", include_str!("browser.js"), "</script>");

/// What the probe finds in the report at `width`. A frame sets it, since a window cannot be as narrow as a phone.
fn probe(shop: &Sandbox, file: &str, width: u32) -> String {
    let report = shop.read(file);
    let policy = report.lines().find(|line| line.contains("Content-Security-Policy")).unwrap();
    assert_has(policy, &["default-src 'none'"]);
    shop.write(
        "probed.html",
        report.replace(policy, "<script>window.alerts = 0; window.alert = () => window.alerts++</script>") + PROBE,
    );
    // The page as it is goes beside the copy, since only its policy reports a blocked request to the console.
    let frame = ["probed.html", file]
        .map(|page| {
            format!("<iframe src='{page}' width='{width}' height='1000' frameborder='0' scrolling='no'></iframe>")
        })
        .concat();
    shop.write("frame.html", format!("<script>onmessage = event => document.title = event.data</script>{frame}"));

    let mut chromium = shop.command("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.args([
        "--disable-sync",
        "--virtual-time-budget=3000",
        "--dump-dom",
        "--enable-logging=stderr",
        &format!("--user-data-dir={}", shop.path("profile").display()),
    ]);
    // Chromium does not start as root with its sandbox on.
    if shop.command("id").arg("-u").output().unwrap().stdout == b"0\n" {
        chromium.arg("--no-sandbox");
    }
    let output = chromium.arg(format!("file://{}", shop.path("frame.html").display())).output().unwrap();
    let (page, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let console: Vec<&str> = log.lines().filter(|line| line.contains(":CONSOLE")).collect();
    let title = page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    format!("{}, console {console:?}", title.unwrap_or_else(|| panic!("{page}\n{console:?}")).0)
}

/// The two scripts are the test's own.
fn sound(width: u32, has_script_as_text: bool) -> String {
    format!("width {width}, alerts 0, scripts 2, requests 0, as text {has_script_as_text}, faults [], console []")
}

#[test]
#[ignore = "needs Chromium"]
fn no_templates_report_has_a_clipped_label_an_overlap_an_empty_chart_or_an_error() {
    let (shop, mut parts) = (Sandbox::new(), Vec::new());
    for template in template_names() {
        shop.ok(&format!("new {template} {template} --run"));
        let found = walkdir::WalkDir::new(shop.path(&template)).sort_by_file_name().into_iter().flatten();
        let pages = found.filter(|file| file.path().extension().is_some_and(|ending| ending == "html"));
        parts.extend(pages.map(|page| std::fs::read_to_string(page.path()).unwrap()));
    }
    // One page of them all saves starting Chromium for each.
    let body = |page: &String| page.split_once("<body>").unwrap().1.replace("</body>\n</html>", "");
    let head = parts[0].split_once("<body>").unwrap().0;
    shop.write("all.html", format!("{head}<body>{}", parts.iter().map(body).collect::<String>()));
    for width in [360, 1_200] {
        assert_eq!(probe(&shop, "all.html", width), sound(width, false));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_probe_sees_each_kind_of_fault() {
    let shop = Sandbox::rfm(ORDERS);
    let faults = "<section class='lines'><p style='width:2em;overflow:hidden;white-space:nowrap'>A long label</p><p style='width:1em'>12345</p>\
        <p style='margin-bottom:-2.2em'>One</p><p>Two</p><p style='width:200%'></p><img src='missing.png'></section></body>";
    shop.write("faulty.html", shop.read("reports/index.html").replace("</body>", faults));
    let found = probe(&shop, "faulty.html", 360);
    assert_has(&found, &["clipped in", "broken in", "overlap in", "empty in", "off the page in", "missing.png"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_customer_called_script_is_text_and_every_report_fits_a_phone() {
    let shop = Sandbox::rfm(
        &ORDERS
            .replace("00123", "<script>alert(1)</script>")
            .replace("17850", &"very-long-".repeat(15))
            .replace("José", "<img src=x onerror=alert(2)>"),
    );
    for template in ["snapshots", "dead-letters", "backfill", "incremental-rollup", "rolling-window"] {
        shop.ok(&format!("add {template}"));
    }
    let hostile = "<img src=x onerror=alert(3)>";
    for (template, file, name) in [
        ("attribution", "jobs/attribution.toml", "Paid Search"),
        ("customer-journey", "data/events.csv", "catalog"),
        ("media-mix", "data/media.csv", "sale"),
        ("ad-spend", "data/ads/meta.csv", "Lookalikes"),
        ("campaign-reporting", "data/ads/google.csv", "Product ads"),
        ("lead-scoring", "data/leads.csv", "Referral"),
        ("recommendations", "data/items.csv", "Tea"),
        ("private-report", "data/private_report_records.csv", "Coast"),
    ] {
        shop.ok(&format!("add {template}"));
        shop.write(file, shop.read(file).replace(name, hostile));
    }
    shop.ok("add churn-features");
    shop.ok("add audience-segmentation --set consent=assumed");
    shop.ok("run");
    for width in [360, 1_200] {
        assert_eq!(probe(&shop, "reports/index.html", width), sound(width, true));
    }
}
