//! The stage `profile`.

use marketkit_core::codes;
use marketkit_core::prelude::*;

use crate::profile_findings;

/// Grouping takes several times the memory of its rows, so it sees this many at once.
const BATCH_ROWS: usize = 250_000;

/// Sums up each segment or cluster, and draws the result in the report.
///
/// Writes a row per group: the `by` columns, `customers`, `customer_share`, `revenue`,
/// `revenue_share` and a `median_…` for each of `medians`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Profile {
    /// The columns that name a group.
    pub(crate) by: Vec<String>,
    /// Another table to take the `by` columns from. Only customers in both tables count.
    // Not in `TABLES`, since the fields that `input` must have depend on whether it is named.
    groups: Option<String>,
    /// The column that joins `groups` to `input`.
    #[serde(default = "customer_id")]
    key: String,
    /// The column of money to sum as `revenue`.
    pub(crate) value: Option<String>,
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
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Median {
    /// The numeric column.
    pub column: String,
    /// What the report calls it.
    pub label: Option<String>,
}

/// Groups that matter together.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Highlight {
    /// The groups' names. Those without customers are passed over.
    pub groups: Vec<String>,
    /// What to say about them, as a sentence.
    pub say: String,
    /// What to do about them, for the report's list of what to do next.
    pub action: Option<String>,
}

pub(crate) fn customer_id() -> String {
    "customer_id".into()
}

impl Profile {
    /// Groups by the columns `by`.
    pub fn new<S: Into<String>>(by: impl IntoIterator<Item = S>) -> Self {
        Self {
            by: by.into_iter().map(Into::into).collect(),
            groups: None,
            key: customer_id(),
            value: None,
            medians: Vec::new(),
            title: None,
            highlights: Vec::new(),
        }
    }

    /// The column of money to sum as `revenue`.
    pub fn value(self, column: &str) -> Self {
        Self {
            value: Some(column.into()),
            ..self
        }
    }

    /// Adds the median of `column`, as `median_<column>`.
    pub fn median(mut self, column: &str) -> Self {
        self.medians.push(Median {
            column: column.into(),
            label: None,
        });
        self
    }

    /// A row per group, highest revenue first: the `by` columns, `customers`, `customer_share`,
    /// `revenue`, `revenue_share` and the medians.
    pub fn summarise(&self, customers: impl IntoFrame) -> Result<DataFrame> {
        let gathered = self.gather(&customers.into_rows()?)?;
        self.combine(gathered)
    }

    /// A row for each group in each batch of `customers`, with its sums and a list of the values
    /// for each median.
    fn gather(&self, customers: &DataFrame) -> Result<DataFrame> {
        require_fields(
            customers.schema(),
            &[self.group_fields()?, self.measure_fields()].concat(),
        )?;
        self.schema(customers.schema())?;
        let by: Vec<Expr> = self.by.iter().map(|name| frame::named(name)).collect();
        let mut sums = vec![len().cast(DataType::Int64).alias("customers")];
        sums.extend(self.value.iter().map(|value| {
            frame::named(value)
                .strict_cast(money::DATA_TYPE)
                .sum()
                .alias("revenue")
        }));
        sums.extend(self.median_columns().map(|name| {
            frame::named(name)
                .cast(DataType::Float64)
                .alias(median_name(name))
        }));
        let batch = |start: usize| {
            customers
                .slice(start as i64, BATCH_ROWS)
                .lazy()
                .group_by(&by)
                .agg(&sums)
                .collect()
        };
        let mut gathered = batch(0)?;
        for start in (BATCH_ROWS..customers.height()).step_by(BATCH_ROWS) {
            gathered.vstack_mut_owned(batch(start)?)?;
        }
        Ok(gathered)
    }

    /// The profiles, from what [`Self::gather`] gave.
    fn combine(&self, gathered: DataFrame) -> Result<DataFrame> {
        let by: Vec<Expr> = self.by.iter().map(|name| frame::named(name)).collect();
        let mut sums = vec![col("customers").sum()];
        sums.extend(self.value.iter().map(|_| col("revenue").sum()));
        let as_they_are = ExplodeOptions {
            empty_as_null: false,
            keep_nulls: false,
        };
        sums.extend(self.median_columns().map(|name| {
            frame::named(&median_name(name))
                .explode(as_they_are)
                .median()
        }));

        let share = |of: &str| {
            let (part, whole) = (
                col(of).cast(DataType::Float64),
                col(of).sum().cast(DataType::Float64),
            );
            when(whole.clone().gt(lit(0)))
                .then(part / whole)
                .otherwise(lit(NULL))
        };
        let mut shares = vec![share("customers").alias("customer_share")];
        shares.extend(
            self.value
                .iter()
                .map(|_| share("revenue").alias("revenue_share")),
        );

        let size = col(if self.value.is_some() {
            "revenue"
        } else {
            "customers"
        });
        let descending = (0..=by.len()).map(|index| index == 0);
        let columns: Vec<Expr> = self
            .schema(gathered.schema())?
            .iter_names()
            .map(|name| frame::named(name))
            .collect();
        Ok(
            (gathered.lazy().group_by(&by).agg(sums).with_columns(shares))
                .sort_by_exprs(
                    [vec![size], by].concat(),
                    SortMultipleOptions::default().with_order_descending_multi(descending),
                )
                .select(columns)
                .collect()?,
        )
    }

    fn median_columns(&self) -> impl Iterator<Item = &String> {
        self.medians.iter().map(|median| &median.column)
    }

    fn group_fields(&self) -> Result<Vec<Field>> {
        if self.by.is_empty() {
            return Err(Error::usage("`by` is empty")
                .fix("list the columns that name a group")
                .about("by"));
        }
        Ok(self
            .by
            .iter()
            .map(|name| Field::any(name).named_by("by"))
            .collect())
    }

    fn measure_fields(&self) -> Vec<Field> {
        let value = self
            .value
            .iter()
            .map(|name| Field::new(name, FieldType::Money).named_by("value"));
        value
            .chain(
                self.median_columns()
                    .map(|name| Field::new(name, FieldType::Number).named_by("medians")),
            )
            .collect()
    }

    /// The output's schema, given a schema that has the `by` columns.
    fn schema(&self, groups: &Schema) -> Result<Schema> {
        let mut schema = groups.try_project(&self.by)?;
        let mut added = vec![
            ("customers".to_owned(), DataType::Int64),
            ("customer_share".into(), DataType::Float64),
        ];
        if self.value.is_some() {
            added.extend([
                ("revenue".into(), money::DATA_TYPE),
                ("revenue_share".into(), DataType::Float64),
            ]);
        }
        for (name, dtype) in added.into_iter().chain(
            self.median_columns()
                .map(|name| (median_name(name), DataType::Float64)),
        ) {
            if schema.insert(name.as_str().into(), dtype).is_some() {
                return Err(Error::usage(format!(
                    "the profile would have two columns named `{name}`"
                ))
                .fix("rename the column in an earlier step")
                .about("by"));
            }
        }
        Ok(schema)
    }

    /// The `customers` that are in `groups`, with their columns of it.
    fn with_groups(&self, customers: LazyFrame, groups: LazyFrame) -> Result<DataFrame> {
        let key = [frame::named(&self.key)];
        let (own, of_groups) = (frame::schema_of(&customers)?, frame::schema_of(&groups)?);
        // The keys are read on their own, and are gone before the other columns come.
        let found = || {
            let (all, some) = (customers.clone().select(&key), groups.clone().select(&key));
            let (all, some) = (frame::collect(all)?, frame::collect(some)?);
            let texts = all
                .column(&self.key)?
                .try_str()
                .zip(some.column(&self.key)?.try_str());
            Ok::<_, Error>(texts.and_then(|(all, some)| sorted_membership(all, some)))
        };
        if own
            .iter_names()
            .all(|name| *name == self.key || !of_groups.contains(name))
            && let Some(is_in) = found()?
        {
            let measures = own
                .iter_names()
                .filter(|name| **name != self.key)
                .map(|name| frame::named(name));
            let measures =
                frame::collect(customers.select(measures.collect::<Vec<_>>()))?.into_columns();
            let kept = measures
                .into_iter()
                .map(|column| column.filter(&is_in))
                .collect::<PolarsResult<Vec<_>>>()?;
            let by: PlIndexSet<&str> = self.by.iter().map(String::as_str).collect();
            return Ok(frame::collect(
                groups.select(by.into_iter().map(frame::named).collect::<Vec<_>>()),
            )?
            .hstack(&kept)?);
        }
        // A key that repeats among the groups would count its customer's revenue twice.
        let one_group_each = JoinArgs {
            validation: JoinValidation::ManyToOne,
            ..JoinArgs::new(JoinType::Inner)
        };
        let (customers, groups) = (frame::collect(customers)?, frame::collect(groups)?);
        Ok(customers
            .lazy()
            .join(groups.lazy(), &key, &key, one_group_each)
            .collect()?)
    }
}

impl StageConfig for Profile {
    const NAME: &'static str = "profile";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customers"
by = ["country"]
value = "monetary"
medians = [{ column = "frequency", label = "purchases" }]"#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "The table, with one row per customer.",
    )];
}

impl Stage for Profile {
    fn inputs(&self) -> Result<Vec<Input>> {
        let (by, measures) = (self.group_fields()?, self.measure_fields());
        let key = vec![Field::any(&self.key).named_by("key")];
        let (of_groups, of_measures) = (24 + 24 * by.len() as u32, 24 + 12 * measures.len() as u32);
        Ok(match &self.groups {
            None => {
                vec![Input::of("input", [by, measures].concat()).holding(of_groups + of_measures)]
            }
            Some(groups) => vec![
                Input::of("input", [measures, key.clone()].concat()).holding(of_measures),
                Input::new("groups", groups, [by, key].concat()).holding(of_groups),
            ],
        })
    }

    fn schemas(&self, inputs: &Schemas, _: &Context) -> Result<Outputs<Schema>> {
        Ok(Outputs::only(self.schema(
            &inputs.get(self.groups.as_deref().unwrap_or("input"))?,
        )?))
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let mut tables = self.inputs()?.into_iter().map(|input| {
            let names: PlIndexSet<&str> = input
                .fields
                .iter()
                .map(|field| field.name.as_str())
                .collect();
            Ok::<_, Error>(
                inputs
                    .get(&input.table)?
                    .select(names.into_iter().map(frame::named).collect::<Vec<_>>()),
            )
        });
        let customers = tables.next().transpose()?.unwrap_or_default();
        let customers = match tables.next().transpose()? {
            Some(groups) => self.with_groups(customers, groups)?,
            None => frame::collect(customers)?,
        };
        let profiles = self.summarise(customers)?;
        let findings = profile_findings::describe(self, &profiles)?;
        Ok(Outcome::new(profiles.lazy(), findings))
    }
}

/// Which of `all` are in `some`, where both rise and `some` has no others, as when one table was
/// made from the other.
fn sorted_membership(all: &StringChunked, some: &StringChunked) -> Option<BooleanChunked> {
    fn ids(texts: &StringChunked) -> impl Iterator<Item = (u128, &str)> {
        codes::leads(texts).zip(texts.downcast_iter().flat_map(|chunk| chunk.values_iter()))
    }
    let (mut wanted, mut last, mut is_in) =
        (ids(some).peekable(), None, Vec::with_capacity(all.len()));
    for id in ids(all) {
        last.replace(id)
            .is_none_or(|last| last < id)
            .then_some(())?;
        is_in.push(wanted.next_if_eq(&id).is_some());
    }
    (wanted.peek().is_none() && !all.has_nulls() && !some.has_nulls())
        .then(|| BooleanChunked::from_slice("".into(), &is_in))
}

pub(crate) fn median_name(column: &str) -> String {
    format!("median_{column}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_of_all_of_a_groups_rows_however_many() {
        let numbers = 0..600_000_i64;
        let is_odd: Vec<i64> = numbers.clone().map(|number| number % 2).collect();
        let spend: Vec<_> = numbers
            .map(|number| (number % 2 == 0).then_some(number))
            .collect();
        let rows = df!("odd" => is_odd, "spend" => spend).unwrap();
        let profiles = Profile::new(["odd"])
            .median("spend")
            .summarise(&rows)
            .unwrap();
        assert_eq!(
            profiles
                .column("customers")
                .unwrap()
                .i64()
                .unwrap()
                .to_vec(),
            [Some(300_000); 2]
        );
        assert_eq!(
            profiles
                .column("median_spend")
                .unwrap()
                .f64()
                .unwrap()
                .to_vec(),
            [Some(299_999.0), None]
        );
    }
}
