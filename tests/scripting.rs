//! What scripts, shells and editors use: JSON, completions, colour and schemas.

use serde_json::Value;

use crate::support::{ORDERS, Sandbox, assert_has};

fn json(shop: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&shop.call(arguments).stdout)
        .unwrap_or_else(|error| panic!("{arguments}: {error}"))
}

#[test]
fn commands_print_json() {
    let shop = Sandbox::rfm(ORDERS);
    assert_eq!(
        json(
            &shop,
            "query --json 'select count(*) as n from customer_rfm'"
        )[0]["n"],
        3
    );
    assert_eq!(json(&shop, "check --json")[0]["links"][0]["name"], "orders");
    assert!(
        json(&shop, "templates --json")
            .as_array()
            .unwrap()
            .iter()
            .any(|template| template["name"] == "rfm")
    );
    assert_eq!(json(&shop, "suggest in --json")["commands"][0][0], "new");
    let steps = json(&shop, "run --json");
    assert!(
        steps
            .as_array()
            .unwrap()
            .iter()
            .all(|step| step["run_id"] == 2 && step["status"] == "skipped"),
        "{steps}"
    );
    shop.write(
        "in/b.csv",
        "order_id,customer_id,ordered_at,amount\n9,a,never,1\n",
    );
    assert_eq!(json(&shop, "run --json")[0]["run_status"], "failed");
}

#[test]
fn a_shell_gets_completions_and_no_color_turns_colour_off() {
    let mut shop = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_has(
            &shop.ok(&format!("completions {shell}")),
            &["backfill", "full-refresh"],
        );
    }
    shop.environment
        .extend([("CLICOLOR_FORCE", "1".into()), ("NO_COLOR", String::new())]);
    assert!(shop.ok("--help").contains('\u{1b}'));
    shop.environment.push(("NO_COLOR", "1".into()));
    assert!(!shop.ok("--help").contains('\u{1b}'));
}

#[test]
fn a_schedule_can_be_set_with_the_template() {
    let shop = Sandbox::new();
    shop.fails("new rfm . --set schedule=often", 2, &["cron"]);
    shop.ok("new rolling-window . --set 'schedule=5 4 * * *'");
    shop.ok("add rfm --set 'schedule=30 2 * * *'");
    assert_has(&shop.ok("schedule --list"), &["04:05", "02:30"]);
}

/// Prints how many faults an independent validator finds in each file, by the schema that its first
/// line names.
const VALIDATE: &str = "
import json, pathlib, tomllib, jsonschema
for path in [pathlib.Path('marketkit.toml'), *sorted(pathlib.Path('jobs').iterdir())]:
    text = path.read_text()
    schema = json.loads((path.parent / text.splitlines()[0].removeprefix('#:schema ')).read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    for fault in jsonschema.Draft202012Validator(schema).iter_errors(tomllib.loads(text)):
        print(path, fault.json_path, fault.message)
";

#[test]
#[ignore = "needs Python's jsonschema"]
fn every_templates_job_fits_the_schema_that_it_names_and_a_slip_does_not() {
    let shop = Sandbox::template("rfm");
    let faults = || {
        let done = shop
            .command("python3")
            .args(["-c", VALIDATE])
            .output()
            .unwrap();
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    };
    for template in json(&shop, "templates --json")
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|template| template["name"].as_str())
    {
        if !["rfm", "clean-room"].contains(&template) {
            let set = if template == "audience-segmentation" {
                "--set consent=assumed"
            } else {
                ""
            };
            shop.ok(&format!("add {template} {set}"));
        }
    }
    assert_eq!(faults(), "");
    shop.edit("jobs/rfm.toml", "bins = 5", "bin = 5");
    shop.edit("jobs/rfm.toml", "floor = 0", "floor = 'none'");
    assert_has(&faults(), &["'bin' was unexpected", "floor"]);
}
