//! Reports in headless Chromium, which `browser.py` drives.

use crate::reports::ads_project;
use crate::support::{BINARY, ORDERS, Sandbox, assert_has, repository};
use crate::templates::template_names;

pub fn browse(shop: &Sandbox, arguments: &[&str]) -> String {
    let output = shop
        .command("python3")
        .arg(repository().join("tests/browser.py"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[test]
#[ignore = "needs Chromium"]
fn no_templates_report_has_a_clipped_label_an_overlap_an_empty_chart_a_contrast_fault_or_an_error()
{
    let shop = Sandbox::new();
    for template in template_names() {
        shop.ok(&format!("new {template} {template} --run"));
    }
    let files = walkdir::WalkDir::new(shop.path(""))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let pages: Vec<String> = files
        .map(|file| file.path().display().to_string())
        .filter(|path| path.ends_with(".html"))
        .collect();
    assert!(pages.len() >= template_names().len());
    assert_eq!(
        browse(
            &shop,
            &["sound"]
                .into_iter()
                .chain(pages.iter().map(String::as_str))
                .collect::<Vec<_>>()
        ),
        ""
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_probe_sees_each_kind_of_fault() {
    let shop = ads_project();
    let faults = "<section><h2>Faulty</h2><p style='width:200%;color:#ccc'>Pale</p><div class='plot'><svg>\
        <text x='-9' y='20'>One</text><text x='0' y='20'>Two</text></svg></div></section></article>";
    shop.edit("reports/index.html", "</article>", faults);
    shop.edit("reports/index.html", "<td>=cmd()", "<td>other");
    let found = browse(&shop, &["sound", "reports/index.html"]);
    assert_has(
        &found,
        &[
            "clipped in",
            "overlap in",
            "empty in",
            "off the page in",
            "color-contrast",
            "with scripts",
        ],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn hovering_filtering_sorting_and_downloading_give_the_figures_of_a_query() {
    let shop = ads_project();
    shop.ok("report --single-file sent/report.html");
    browse(&shop, &["interactive", BINARY]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_customer_called_script_is_text_and_every_page_fits_a_phone() {
    let shop = Sandbox::rfm(
        &ORDERS
            .replace("00123", "<script>alert(1)</script>")
            .replace("17850", &"very-long-".repeat(15))
            .replace("José", "<img src=x onerror=alert(2)>"),
    );
    let hostile = "<img src=x onerror=alert(3)>";
    for (template, file, name) in [
        ("attribution", "jobs/attribution.toml", "Paid Search"),
        ("customer-journey", "data/events.csv", "catalog"),
        ("media-mix", "data/media.csv", "sale"),
        ("ad-spend", "data/ads/meta.csv", "Lookalikes"),
        ("campaign-reporting", "data/ads/google.csv", "Product ads"),
        ("lead-scoring", "data/leads.csv", "Referral"),
        ("recommendations", "data/items.csv", "Tea"),
        ("private-report", "data/records.csv", "Coast"),
        ("geo-test", "data/sales.csv", "Glasgow"),
        ("subscriptions", "data/subscriptions.csv", "Taster"),
        ("uplift", "data/people.csv", "Coupon"),
    ] {
        shop.ok(&format!("add {template}"));
        shop.write(file, shop.read(file).replace(name, hostile));
    }
    shop.ok("add churn-features");
    shop.ok("add cohorts");
    shop.ok("add audience-segmentation --set consent=assumed");
    shop.ok("run");
    // Without its content security policy, so that escaping alone is on trial.
    shop.edit("reports/index.html", "Content-Security-Policy", "none");
    assert_has(
        &shop.read("reports/index.html"),
        &["&lt;script&gt;alert(1)"],
    );
    assert_eq!(browse(&shop, &["sound", "reports/index.html"]), "");
}
