//! The job step over [`Profile`].

use marketkit_core::codes;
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

    /// The `customers` that are in `groups`, with their columns of it.
    fn with_groups(&self, customers: LazyFrame, groups: LazyFrame) -> Result<DataFrame> {
        let key = [frame::named(&self.key)];
        let (own, of_groups) = (frame::schema_of(&customers)?, frame::schema_of(&groups)?);
        // The keys are read on their own, and are gone before the other columns come.
        let found = || {
            let (all, some) = (customers.clone().select(&key), groups.clone().select(&key));
            let (all, some) = (frame::collect(all)?, frame::collect(some)?);
            let texts = all.column(&self.key)?.try_str().zip(some.column(&self.key)?.try_str());
            Ok::<_, Error>(texts.and_then(|(all, some)| in_step(all, some)))
        };
        if own.iter_names().all(|name| *name == self.key || !of_groups.contains(name))
            && let Some(is_in) = found()?
        {
            let measures = own.iter_names().filter(|name| **name != self.key).map(|name| frame::named(name));
            let measures = frame::collect(customers.select(measures.collect::<Vec<_>>()))?.into_columns();
            let kept = measures.into_iter().map(|column| column.filter(&is_in)).collect::<PolarsResult<Vec<_>>>()?;
            let by: PlIndexSet<&str> = self.by.iter().map(String::as_str).collect();
            return Ok(
                frame::collect(groups.select(by.into_iter().map(frame::named).collect::<Vec<_>>()))?.hstack(&kept)?
            );
        }
        // A key that repeats among the groups would count its customer's revenue twice.
        let one_group_each = JoinArgs { validation: JoinValidation::ManyToOne, ..JoinArgs::new(JoinType::Inner) };
        let (customers, groups) = (frame::collect(customers)?, frame::collect(groups)?);
        Ok(customers.lazy().join(groups.lazy(), &key, &key, one_group_each).collect()?)
    }
}

/// Which of `all` are in `some`, where both rise and `some` has no others, as when one table was made from the other.
fn in_step(all: &StringChunked, some: &StringChunked) -> Option<BooleanChunked> {
    fn ids(texts: &StringChunked) -> impl Iterator<Item = (u128, &str)> {
        codes::leads(texts).zip(texts.downcast_iter().flat_map(|chunk| chunk.values_iter()))
    }
    let (mut wanted, mut last, mut is_in) = (ids(some).peekable(), None, Vec::with_capacity(all.len()));
    for id in ids(all) {
        last.replace(id).is_none_or(|last| last < id).then_some(())?;
        is_in.push(wanted.next_if_eq(&id).is_some());
    }
    (wanted.peek().is_none() && !all.has_nulls() && !some.has_nulls())
        .then(|| BooleanChunked::from_slice("".into(), &is_in))
}

impl Stage for ProfileStep {
    fn inputs(&self) -> Result<Vec<Input>> {
        let (by, measures) = (self.profile().group_fields()?, self.profile().measure_fields());
        let key = vec![Field::any(&self.key).named_by("key")];
        let (of_groups, of_measures) = (24 + 24 * by.len() as u32, 24 + 12 * measures.len() as u32);
        Ok(match &self.groups {
            None => vec![Input::new("input", &self.input, [by, measures].concat()).holding(of_groups + of_measures)],
            Some(groups) => vec![
                Input::new("input", &self.input, [measures, key.clone()].concat()).holding(of_measures),
                Input::new("groups", groups, [by, key].concat()).holding(of_groups),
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
        let customers = tables.next().transpose()?.unwrap_or_default();
        let customers = match tables.next().transpose()? {
            Some(groups) => self.with_groups(customers, groups)?,
            None => frame::collect(customers)?,
        };
        let gathered = self.profile().gather(&customers)?;
        drop(customers);
        let profiles = self.profile().combine(gathered)?;
        let findings = profile_findings::describe(self, &profiles, context.currency.as_deref())?;
        Ok(Outcome::new(profiles.lazy(), findings))
    }
}
