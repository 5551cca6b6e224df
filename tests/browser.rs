//! Reports in headless Chromium.

use crate::support::{ORDERS, Sandbox, assert_has};

/// Runs in a copy of the page without its content security policy, so that escaping alone is on trial.
const PROBE: &str = "<script>
    const width = document.documentElement.clientWidth;
    const overflowing = [...document.querySelectorAll('body *')].filter(element => element.getBoundingClientRect().right > width + 1);
    const cells = [...document.querySelectorAll('td')].map(cell => cell.textContent);
    parent.postMessage(`width ${width}, alerts ${window.alerts}, scripts ${document.scripts.length}, overflowing ${overflowing.length}, `
        + `requests ${performance.getEntriesByType('resource').length}, as text ${cells.includes('<scr' + 'ipt>alert(1)</scr' + 'ipt>')}`, '*');
</script>";

/// What the probe finds in the report at `width`. A frame sets it, since a window cannot be as narrow as a phone.
fn probe(shop: &Sandbox, width: u32) -> String {
    let report = shop.read("reports/index.html");
    let policy = report.lines().find(|line| line.contains("Content-Security-Policy")).unwrap();
    assert_has(policy, &["default-src 'none'"]);
    shop.write(
        "probed.html",
        report.replace(policy, "<script>window.alerts = 0; window.alert = () => window.alerts++</script>") + PROBE,
    );
    let frame =
        format!("<iframe src='probed.html' width='{width}' height='30000' frameborder='0' scrolling='no'></iframe>");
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
        &format!("--user-data-dir={}", shop.path("profile").display()),
    ]);
    // Chromium does not start as root with its sandbox on.
    if shop.command("id").arg("-u").output().unwrap().stdout == b"0\n" {
        chromium.arg("--no-sandbox");
    }
    let page = String::from_utf8(
        chromium.arg(format!("file://{}", shop.path("frame.html").display())).output().unwrap().stdout,
    )
    .unwrap();
    page.split_once("<title>")
        .and_then(|(_, rest)| rest.split_once("</title>"))
        .unwrap_or_else(|| panic!("{page}"))
        .0
        .into()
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
        ("campaign-reporting", "data/ads/google.csv", "Shopping"),
        ("lead-scoring", "data/leads.csv", "Referral"),
        ("recommendations", "data/items.csv", "Tea"),
        ("private-report", "data/private_report_records.csv", "Coast"),
    ] {
        shop.ok(&format!("add {template}"));
        shop.write(file, shop.read(file).replace(name, hostile));
    }
    shop.ok("add churn-features");
    shop.ok("add audience-segmentation");
    shop.ok("run");
    for width in [360, 1_200] {
        // The two scripts are the test's own.
        assert_eq!(
            probe(&shop, width),
            format!("width {width}, alerts 0, scripts 2, overflowing 0, requests 0, as text true")
        );
    }
}
