//! The job step over [`Profile`].

use marketkit_core::polars::prelude::*;
use marketkit_core::{
    Context, Error, Field, Input, Outcome, Outputs, Result, Schemas, Scope, Stage, StageConfig, Tables, frame,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Profile, profile_findings};

/// Sums up each segment or cluster, and draws the result in the report.
///
/// Writes a row per group: the `by` columns, `customers`, `customer_share`, `revenue`, `revenue_share`
/// and a `median_…` for each of `medians`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProfileStep {
    /// The table, with one row per customer.
    input: String,
    /// The columns that name a group.
    pub(crate) by: Vec<String>,
    /// Another table to take the `by` columns from. Only customers in both tables count.
    groups: Option<String>,
    /// The column that joins `groups` to `input`.
    #[serde(default = "default_key")]
    key: String,
    /// The column of money to sum as `revenue`.
    value: Option<String>,
    /// The columns to give the median of.
    #[serde(default)]
    pub(crate) medians: Vec<Median>,
    /// The chart's title.
    pub(crate) title: Option<String>,
    /// Groups to call out in the report's opening findings.
    #[serde(default)]
    pub(crate) highlights: Vec<Highlight>,
}

/// A column whose median describes a group.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Median {
    /// The numeric column.
    pub column: String,
    /// What the report calls it.
    pub label: Option<String>,
}

/// Groups that matter together.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Highlight {
    /// The groups' names. Those without customers are passed over.
    pub groups: Vec<String>,
    /// What to say about them, as a sentence.
    pub say: String,
}

fn default_key() -> String {
    "customer_id".into()
}

impl StageConfig for ProfileStep {
    const NAME: &'static str = "profile";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customers"
by = ["country"]
value = "monetary"
medians = [{ column = "frequency", label = "purchases" }]"#;
}

impl ProfileStep {
    fn profile(&self) -> Profile {
        let medians = self.medians.iter().map(|median| median.column.clone()).collect();
        Profile { by: self.by.clone(), value: self.value.clone(), medians }
    }
}

impl Stage for ProfileStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let (by, measures) = (self.profile().group_fields()?, self.profile().measure_fields());
        let key = vec![Field::any(&self.key).named_by("key")];
        Ok(match &self.groups {
            None => vec![Input::new("input", &self.input, [by, measures].concat())],
            Some(groups) => vec![
                Input::new("input", &self.input, [measures, key.clone()].concat()),
                Input::new("groups", groups, [by, key].concat()),
            ],
        })
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(self.profile().schema(&inputs.get(self.groups.as_ref().unwrap_or(&self.input))?)?))
    }

    fn scope(&self) -> Scope {
        Scope::Global
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut tables = self.inputs()?.into_iter().map(|input| {
            let names: PlIndexSet<&str> = input.fields.iter().map(|field| field.name.as_str()).collect();
            Ok::<_, Error>(inputs.get(&input.table)?.select(names.into_iter().map(frame::named).collect::<Vec<_>>()))
        });
        let mut customers = tables.next().transpose()?.unwrap_or_default();
        if let Some(groups) = tables.next().transpose()? {
            // A key that repeats among the groups would count its customer's revenue twice.
            let one_group_each = JoinArgs { validation: JoinValidation::ManyToOne, ..JoinArgs::new(JoinType::Inner) };
            customers = customers.join(groups, [frame::named(&self.key)], [frame::named(&self.key)], one_group_each);
        }
        let profiles = self.profile().summarise(&customers.collect()?)?;
        let findings = profile_findings::describe(self, &profiles, context.currency.as_deref())?;
        Ok(Outcome::new(profiles.lazy(), findings))
    }
}
