//! The tables that the clean room's examples read, for the conformance test.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use marketkit::core::frame;
use marketkit::polars::prelude::*;
use marketkit::privacy::{Party, Secret, Terms, normalise_ids};

/// The key of the company "brand", as which the examples run.
pub fn secret() -> Secret {
    Secret {
        id: 1,
        bytes: [1; 32],
    }
}

/// `None` for a table that is not the clean room's.
pub fn table(name: &str) -> Option<DataFrame> {
    TABLES.get(name).cloned()
}

/// Every fifth has only a phone.
fn people(numbers: Range<usize>) -> DataFrame {
    let each = || numbers.clone();
    let customers = DataFrame::new_infer_height(vec![
        frame::optional_text_column(
            "email",
            each().map(|n| (n % 5 > 0).then(|| format!("p{n}@example.com"))),
        ),
        frame::text_column("phone", each().map(|n| format!("+12025550{}", 100 + n))),
        frame::text_column("tier", each().map(|n| ["gold", "silver", "bronze"][n % 3])),
    ]);
    normalise_ids(customers.unwrap(), None, &["tier".into()], &[]).unwrap()
}

/// The two companies share 20 people.
static TABLES: LazyLock<BTreeMap<&str, DataFrame>> = LazyLock::new(|| {
    let terms = Terms {
        budget: 5.0,
        delta_budget: 1e-5,
        groups: vec!["tier".into()],
        ..Terms::default()
    };
    let brand = Party::new("brand", "publisher", &secret());
    let publisher = Party::new(
        "publisher",
        "brand",
        &Secret {
            id: 2,
            bytes: [2; 32],
        },
    );
    let customers = people(0..40);
    let (brand_offer, brand_attributes) = brand.blind(&customers, &terms).unwrap();
    let (publisher_offer, publisher_attributes) = publisher.blind(people(20..60), &terms).unwrap();
    BTreeMap::from([
        ("people", customers),
        ("brand_ids", publisher.reblind(&brand_offer).unwrap()),
        ("brand_attributes", brand_attributes),
        ("publisher_ids", brand.reblind(&publisher_offer).unwrap()),
        ("publisher_attributes", publisher_attributes),
        ("publisher_offer", publisher_offer),
    ])
});
