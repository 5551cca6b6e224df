//! One id for each person, across the devices on which they have signed in.

use marketkit_contacts::devices::{CUSTOMER, DEVICE, UNKNOWN_PREFIX, device_owners};
use marketkit_core::lineage::{self, ColumnLineage, Derivation, Lineage};
use marketkit_core::prelude::*;
use marketkit_core::words::counted;

const IDS: [&str; 2] = [CUSTOMER, DEVICE];
const STITCHED: &str = "#stitched events";

fn fields() -> Vec<Field> {
    IDS.map(|name| Field::new(name, FieldType::Id).optional())
        .into()
}

/// `events` with a `customer_id` on every row that has an id, and an `identity` that says how it
/// was found.
///
/// An event that has one is `known`. One from an `anonymous_id` on which exactly one customer was
/// ever seen is `stitched` to them. The others get the id `anon:DEVICE`, and are `anonymous` or,
/// where several customers were seen, on a `shared device`. Rows with neither id have nulls.
pub fn stitch(events: impl IntoFrame) -> Result<LazyFrame> {
    let events = with_ids(events.into_plan())?;
    let (customer, device) = (|| col("customer_id"), || col("anonymous_id"));
    let owners = device_owners(events.clone()).with_column(lit(true).alias("_is_used"));
    let is_stitched = || col("_owner").is_not_null();
    let identity = (when(customer().is_not_null()).then(lit("known")))
        .when(is_stitched())
        .then(lit("stitched"))
        .when(col("_is_used").is_not_null())
        .then(lit("shared device"))
        .when(device().is_not_null())
        .then(lit("anonymous"))
        .otherwise(lit(NULL));
    let found = when(is_stitched())
        .then(col("_owner"))
        .otherwise(concat_str([lit(UNKNOWN_PREFIX), device()], "", false));
    let in_order = JoinArgs {
        maintain_order: MaintainOrderJoin::Left,
        ..JoinArgs::new(JoinType::Left)
    };
    Ok(events
        .join(owners, [device()], [device()], in_order)
        .with_columns([
            identity.alias("identity"),
            coalesce(&[customer(), found]).alias("customer_id"),
        ])
        .drop(cols(["_owner", "_is_used"])))
}

fn with_ids(events: LazyFrame) -> Result<LazyFrame> {
    let schema = frame::schema_of(&events)?;
    require_fields(&schema, &fields())?;
    if !IDS.iter().any(|name| schema.contains(name)) {
        return Err(
            Error::usage("there is no column `customer_id` or `anonymous_id`")
                .fix("give the events at least one of them"),
        );
    }
    Ok(events.with_columns(IDS.map(|name| frame::text_or_null(&schema, name).alias(name))))
}

/// Gives anonymous events the id of the one customer who has signed in on their device.
///
/// Writes the input's columns with a `customer_id` on every row that has an id, and an `identity`:
/// "known", "stitched", "anonymous" or "shared device". The last two have the id `anon:DEVICE`. A
/// device that two customers share merges nobody.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stitch {}

impl StageConfig for Stitch {
    const NAME: &'static str = "stitch";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "events""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table of events, with `customer_id`, `anonymous_id` or both.",
    )];
}

impl Stage for Stitch {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Input::of("input", fields())])
    }

    fn lineage(
        &self,
        inputs: &Tables<Lineage>,
        outputs: Outputs<Schema>,
        _: &Context,
    ) -> Result<Outputs<Lineage>> {
        let input = inputs.get("input")?;
        let mut tables = lineage::by_name(self, inputs, outputs)?;
        let (customer, device) = (input.column(CUSTOMER), input.column(DEVICE));
        let subject = customer.subject.max(device.subject);
        let prefixed = ColumnLineage::derived(Derivation::Computed, [&device]);
        tables.main.set(
            CUSTOMER,
            ColumnLineage {
                subject,
                ..ColumnLineage::one_of(&[customer, prefixed])
            },
        );
        Ok(tables)
    }

    /// By device, not by customer: an event's identity depends only on who has signed in on its own
    /// device.
    fn passes(&self) -> Vec<Pass<'_>> {
        let work = |inputs: &Tables<LazyFrame>, _: &Context| {
            Ok(Tables::of([(STITCHED, stitch(inputs.get("input")?)?)]))
        };
        vec![Pass::new(Scope::key(DEVICE), work).over("input", 96).kept()]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let stitched = inputs.get(STITCHED)?;
        let counts = frame::collect(
            stitched
                .clone()
                .group_by([col("identity")])
                .agg([len(), col(CUSTOMER).n_unique()]),
        )?;
        let of = |identity: Option<&str>, measure: &str| {
            let row = counts
                .column("identity")?
                .str()?
                .iter()
                .position(|name| name == identity);
            row.map_or(Ok::<u64, Error>(0), |row| {
                Ok(counts.column(measure)?.get(row)?.extract().unwrap_or(0))
            })
        };
        let mut findings = Findings::default();
        if let events @ 1.. = of(None, "len")? {
            findings.headlines.push(format!(
                "Without any id, and so in no journey: {}.",
                counted(events, "event")
            ));
        }
        if let events @ 1.. = of(Some("stitched"), "len")? {
            let customers = counted(of(Some("stitched"), CUSTOMER)?, "customer");
            findings.headlines.push(format!(
                "Signing in ties {} to {customers}.",
                counted(events, "anonymous event")
            ));
        }
        if let events @ 1.. = of(Some("shared device"), "len")? {
            let devices = counted(of(Some("shared device"), CUSTOMER)?, "device");
            findings.headlines.push(format!(
                "On {devices} that several customers share, {} could be anyone's and stay anonymous.",
                counted(events, "event")
            ));
        }
        Ok(Outcome::new(stitched, findings))
    }
}
