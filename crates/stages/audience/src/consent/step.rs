//! The job step over [`Consent`].

use std::collections::BTreeMap;

use marketkit_contacts::spelling::default_country;
use marketkit_contacts::{KEY_COLUMN, OptOuts, Role};
use marketkit_core::consent::ConsentRules;
use marketkit_core::findings::Findings;
use marketkit_core::lineage::{self, ColumnLineage, Lineage, Subject};
use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Field, FieldType, Input, Outcome, Outputs, Result, Stage, StageConfig, Tables, frame, side_tables,
    words,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Consent, Permissions, subjects};

/// Decides who may be contacted. It takes a yes, and an opt-out outweighs it. With this step, the project records every opt-out, and no export has those people.
///
/// Writes `customer_id`, `may_contact`, `may_phone` and the `reason` why not. Rows that share an id or an address are one person.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsentStep {
    /// A row for each `customer_id`, with `email` and `phone` where they are known.
    input: String,
    /// Tables with one of those columns, whose columns of consent and of opt-outs count. They are known by their names.
    #[serde(default)]
    records: Vec<String>,
    /// Tables of people who must not be contacted, by `customer_id`, `email` or `phone`, plain or hashed.
    #[serde(default)]
    lists: Vec<String>,
    /// More columns in which only a yes allows contact.
    #[serde(default)]
    consent_columns: Vec<String>,
    /// Takes everyone who has not said no to have said yes. The report says so.
    #[serde(default)]
    assume_consent: bool,
    /// More columns in which anything but a no forbids it.
    #[serde(default)]
    opt_out_columns: Vec<String>,
    /// Columns that are neither, despite their names.
    #[serde(default)]
    ignore: Vec<String>,
    /// The country of people who have none, such as "US", for their phones.
    country: Option<String>,
    /// A table to write each barred `contact` to, with the `reason`. Name it in the job's `suppresses`, and exports also leave out those who have not said yes.
    barred: Option<String>,
}

impl StageConfig for ConsentStep {
    const NAME: &'static str = "consent";
    const REVISION: u32 = 2;
    const EXAMPLE: &'static str =
        "input = \"contacts\"\nrecords = [\"contacts\"]\nlists = [\"suppressions\"]\nbarred = \"do_not_contact\"";
}

impl ConsentStep {
    fn rules(&self) -> Result<ConsentRules> {
        Ok(ConsentRules {
            records: self.records.clone(),
            lists: self.lists.clone(),
            consent_columns: self.consent_columns.clone(),
            opt_out_columns: self.opt_out_columns.clone(),
            ignore: self.ignore.clone(),
            is_assumed: self.assume_consent,
            country: default_country(self.country.as_deref())?,
        })
    }

    /// Each table in `records` and `lists`, with that parameter.
    fn tables(&self) -> impl Iterator<Item = (&'static str, &String)> {
        self.records.iter().map(|name| ("records", name)).chain(self.lists.iter().map(|name| ("lists", name)))
    }

    fn consent(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Consent> {
        let (mut tables, mut known) = (Vec::new(), Vec::new());
        for (parameter, name) in self.tables() {
            let (table, is_list) = (inputs.get(name)?, parameter == "lists");
            let schema = frame::schema_of(&table)?;
            if subjects(&schema).0.is_empty() {
                return Err(Error::usage(format!("`{name}` does not say whom it is about"))
                    .fix("give it `customer_id`, `email` or `phone`")
                    .about(parameter));
            }
            known.extend(schema.iter_names().filter(|_| !is_list).cloned());
            tables.push((name.clone(), table, if is_list { Role::List } else { Role::Records }));
        }
        for (parameter, names) in
            [("consent_columns", &self.consent_columns), ("opt_out_columns", &self.opt_out_columns)]
        {
            if let Some(name) = names.iter().find(|name| !known.iter().any(|column| words::is_named(name, column))) {
                return Err(Error::usage(format!("no table in `records` has the column `{name}`"))
                    .fix(words::suggest(name, &known))
                    .about(parameter));
            }
        }
        let recorded = context.opt_outs.as_ref().map(OptOuts::from_stored).transpose()?;
        Ok(Consent { tables, rules: self.rules()?, recorded })
    }

    fn describe(&self, Permissions { people, columns, .. }: &Permissions) -> Result<Findings> {
        let (mut findings, mut reasons) = (Findings::default(), BTreeMap::new());
        frame::texts(people, "reason")?
            .into_iter()
            .flatten()
            .for_each(|reason| *reasons.entry(reason).or_insert(0) += 1);
        let (barred, all) = (reasons.values().sum::<usize>(), people.height());
        let read =
            if columns.is_empty() { String::new() } else { format!(" The columns read are {}.", words::list(columns)) };
        let reasons = reasons.iter().map(|(reason, count)| format!("{reason} ({})", words::thousands(count)));
        let others =
            if barred == 0 { String::new() } else { format!(" Barred from every export: {}.", words::list(reasons)) };
        match () {
            () if all == 0 => {}
            () if barred == all => findings.warnings.push(format!("Nobody may be contacted.{others}{read} If a column is about something else, name it in `ignore`, and drop its opt-outs with `marketkit opt-in --from TABLE.COLUMN`.")),
            () => findings.headlines.push(format!("Of {}, {} may be contacted.{others}{read}", words::people(all), words::thousands(all - barred))),
        }
        if self.assume_consent {
            findings
                .warnings
                .push("Consent is assumed, not recorded: everyone who has not said no counts as reachable.".into());
        }
        Ok(findings)
    }
}

impl Stage for ConsentStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.rules()?;
        let others = self.tables().map(|(parameter, table)| Input::new(parameter, table, Vec::new()));
        Ok([Input::new("input", &self.input, vec![Field::new("customer_id", FieldType::Id)])]
            .into_iter()
            .chain(others)
            .collect())
    }

    fn side_tables(&self) -> Vec<(&'static str, String)> {
        side_tables([("barred", &self.barred)])
    }

    fn lineage(&self, inputs: &Tables<Lineage>, outputs: Outputs<Schema>, _: &Context) -> Result<Outputs<Lineage>> {
        let of_table =
            |table: &Lineage| Vec::from_iter(subjects(&table.schema).0.keys().map(|name| table.column(name)));
        let contacts = ColumnLineage::one_of(&inputs.0.values().flat_map(of_table).collect::<Vec<_>>()).reformatted();
        let mut tables = lineage::by_name(self, inputs, outputs)?;
        for barred in &mut tables.side {
            barred.set(KEY_COLUMN, ColumnLineage { subject: Subject::Always, ..contacts.clone() });
        }
        Ok(tables)
    }

    fn consent_rules(&self) -> Option<ConsentRules> {
        self.rules().ok()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let people = frame::collect(inputs.get(&self.input)?.filter(col("customer_id").is_not_null()))?;
        let permissions = self.consent(inputs, context)?.decide(&people)?;
        Ok(Outcome::new(permissions.people.clone().lazy(), self.describe(&permissions)?)
            .with_side(&self.barred, permissions.barred.lazy()))
    }
}
