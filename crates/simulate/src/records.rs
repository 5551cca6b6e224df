//! JSON records from a careless sender.

use rand::Rng;

use crate::draws::{Random, cents};
use crate::{Simulated, Simulator};

pub(crate) const SIMULATOR: Simulator = Simulator {
    name: "records",
    description: "twelve JSON lines, of which one is cut short and one is dated 29 February 2023",
    size: None,
    generate,
};

const CUT_SHORT: u32 = 4;
const LEAP_DAY: u32 = 9;

fn generate(random: &mut Random, _: u32) -> Simulated {
    let line = |number: u32| {
        let day = if number == LEAP_DAY { 29 } else { 10 + number };
        let mut line = format!(
            r#"{{"record_id": "R{number:02}", "recorded_at": "2023-02-{day}", "value": {}}}"#,
            cents(random.gen_range(500..20_000))
        );
        if number == CUT_SHORT {
            line.truncate(44);
        }
        line + "\n"
    };
    Simulated::new([("batch-1.jsonl", (1..=12).map(line).collect())], None)
}
