//! Features at cut-offs. A feature is computed from rows that are already cut, so it cannot see
//! later ones.

use derive_setters::Setters;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::cutoffs::MAX_CUTOFFS;
use crate::feature::{Feature, Label, is_positive};

const OWN_COLUMNS: [&str; 3] = ["customer_id", "cutoff", "part"];

/// Measures each customer from what was known on a day, and labels them by what followed.
///
/// Writes `customer_id` and each feature; with `cutoffs`, also `cutoff`, `part` and the label,
/// which is null until its period has ended.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Features {
    /// The columns to compute.
    #[setters(skip)]
    features: Vec<Feature>,
    /// A customer has a row once this column has been positive. Unset, once they are in the input.
    #[setters(into)]
    known_by: Option<String>,
    /// What to predict.
    label: Option<Label>,
    /// The zone of days.
    #[serde(skip)]
    timezone: Tz,
}

impl Features {
    /// For everyone with a row by the cut-off, in UTC, without a label.
    pub fn new(features: impl IntoIterator<Item = Feature>) -> Self {
        Self {
            features: features.into_iter().collect(),
            known_by: None,
            label: None,
            timezone: Tz::UTC,
        }
    }

    /// `customer_id` and each feature, from the rows up to and including `day`. A label is refused,
    /// since nothing later is known.
    pub fn as_of(&self, days: impl IntoFrame, day: NaiveDate) -> Result<DataFrame> {
        if self.label.is_some() {
            return Err(Error::usage(
                "a label needs cut-offs, since nothing is known of the time after the as-of day",
            )
            .fix("name a table of earlier days in `cutoffs`, or remove `label`")
            .about("label"));
        }
        frame::collect(self.known(&self.typed(days.into_plan())?, calendar::day_number(day)))
    }

    /// The same for each row of `cutoffs` (see [`crate::Cutoffs`]), with its `cutoff`, `part` and
    /// the label. The label is null where the outcome period has not ended by `as_of`.
    pub fn at_cutoffs(
        &self,
        days: impl IntoFrame,
        cutoffs: impl IntoFrame,
        as_of: NaiveDate,
    ) -> Result<DataFrame> {
        let days = self.typed(days.into_plan())?;
        let as_of = calendar::day_number(as_of);
        let cutoffs = typed_fields(cutoffs.into_plan(), &cutoff_fields(), self.timezone)?;
        let cutoffs = cutoffs
            .sort(["cutoff", "part", "outcome_end"], Default::default())
            .collect()?;
        if cutoffs.height() > MAX_CUTOFFS {
            return Err(Error::failed(format!(
                "there are more than {MAX_CUTOFFS} cut-offs, the limit"
            ))
            .fix("keep fewer rows in the table of cut-offs")
            .about("cutoffs"));
        }
        let mut stacked = self.labelled(&days.clone().limit(0), 0, None, None)?;
        let (parts, ends) = (
            frame::texts(&cutoffs, "part")?,
            frame::days(&cutoffs, "outcome_end")?,
        );
        for ((cutoff, part), end) in frame::days(&cutoffs, "cutoff")?
            .into_iter()
            .zip(parts)
            .zip(ends)
        {
            let Some(cutoff) = cutoff.filter(|&cutoff| cutoff <= as_of) else {
                continue;
            };
            let end = end.filter(|&end| cutoff < end && end <= as_of);
            stacked.vstack_mut(&self.labelled(&days, cutoff, part, end)?)?;
        }
        Ok(stacked)
    }

    fn fields(&self) -> Result<Vec<Field>> {
        let mut names = PlHashSet::from_iter(OWN_COLUMNS);
        for (index, feature) in self.features.iter().enumerate() {
            feature
                .check()
                .map_err(|error| error.about(index).about("features"))?;
        }
        let written = self
            .features
            .iter()
            .map(|feature| &feature.name)
            .chain(self.label.iter().map(|label| &label.name));
        if let Some(name) = written
            .into_iter()
            .find(|name| name.starts_with('_') || !names.insert(name))
        {
            return Err(Error::usage(format!("the name `{name}` is taken"))
                .fix("choose another, which does not start with `_`")
                .about("features"));
        }
        let label = self
            .label
            .as_ref()
            .map(Label::test)
            .transpose()?
            .map(|(column, _)| column);
        let read: PlIndexSet<&String> = self
            .features
            .iter()
            .flat_map(Feature::columns)
            .chain(&self.known_by)
            .chain(label)
            .collect();
        let numbers = read
            .into_iter()
            .map(|name| Field::new(name, FieldType::Number).named_by("features"));
        Ok([
            Field::new("customer_id", FieldType::Id),
            Field::new("day", FieldType::Timestamp),
        ]
        .into_iter()
        .chain(numbers)
        .collect())
    }

    /// Counts stay whole, and other numbers become decimals, whose sums do not depend on their
    /// order.
    fn typed(&self, days: LazyFrame) -> Result<LazyFrame> {
        let schema = frame::schema_of(&days)?;
        let fields = self.fields()?;
        let counts = fields[2..]
            .iter()
            .filter(|field| schema.get(&field.name).is_some_and(DataType::is_integer));
        let whole: Vec<Expr> = counts
            .map(|field| frame::named(&field.name).cast(DataType::Int64))
            .collect();
        Ok(typed_fields(days, &fields, self.timezone)?
            .with_columns(whole)
            .with_column(col("day").dt().date().cast(DataType::Int32))
            .filter(col("customer_id").is_not_null()))
    }

    fn known(&self, days: &LazyFrame, cutoff: i32) -> LazyFrame {
        let is_known = self
            .known_by
            .as_deref()
            .map_or(col("day").is_not_null(), is_positive);
        let mut aggregates: Vec<Expr> = self
            .features
            .iter()
            .flat_map(|feature| feature.aggregates(cutoff))
            .collect();
        aggregates.push(is_known.cast(DataType::Int64).sum().alias("_known"));
        let columns: Vec<Expr> = [col("customer_id")]
            .into_iter()
            .chain(self.features.iter().map(Feature::value))
            .collect();
        (days.clone().filter(col("day").lt_eq(lit(cutoff))))
            .group_by([col("customer_id")])
            .agg(aggregates)
            .filter(col("_known").gt(lit(0)))
            .select(columns)
            .sort(["customer_id"], Default::default())
    }

    fn labelled(
        &self,
        days: &LazyFrame,
        cutoff: i32,
        part: Option<&str>,
        end: Option<i32>,
    ) -> Result<DataFrame> {
        let mut rows = frame::collect(self.known(days, cutoff))?;
        rows.insert_column(
            1,
            frame::day_column("cutoff", std::iter::repeat_n(cutoff, rows.height())),
        )?;
        rows.insert_column(
            2,
            frame::optional_text_column("part", std::iter::repeat_n(part, rows.height())),
        )?;
        if let Some(label) = &self.label {
            let (column, if_positive) = label.test()?;
            let follows = col("day")
                .gt(lit(cutoff))
                .and(col("day").lt_eq(lit(end.unwrap_or(cutoff))));
            let active = frame::collect(
                days.clone()
                    .filter(follows.and(is_positive(column)))
                    .select([col("customer_id")]),
            )?;
            let active: PlHashSet<Option<&str>> =
                frame::texts(&active, "customer_id")?.into_iter().collect();
            let labels = frame::texts(&rows, "customer_id")?
                .into_iter()
                .map(|id| end.map(|_| active.contains(&id) == if_positive));
            rows.with_column(frame::flag_column(&label.name, labels))?;
        }
        Ok(rows)
    }
}

fn cutoff_fields() -> Vec<Field> {
    vec![
        Field::new("cutoff", FieldType::Timestamp),
        Field::new("part", FieldType::Text).optional(),
        Field::new("outcome_end", FieldType::Timestamp).optional(),
    ]
}

impl StageConfig for Features {
    const NAME: &'static str = "features";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customer_days"
cutoffs = "cutoffs"
features = [
  { name = "recency_days", days_since_last = "purchases" },
  { name = "spend_90d", sum = "spend", within = "90d" },
  { name = "order_value", sum = "spend", per = "purchases" },
]
label = { name = "churned", none = "purchases" }"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "A table with `customer_id`, `day` and columns of numbers. A row holds only what was known on its day.",
        ),
        TableParameter::optional(
            "cutoffs",
            "The table of a `cutoffs` step. Unset, the features are those of the as-of day.",
        ),
    ];
}

impl Stage for Features {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", self.fields()?),
            Input::of("cutoffs", cutoff_fields()),
        ])
    }

    fn properties(&self) -> Properties {
        Properties::time_dependent()
    }

    fn scope(&self) -> Scope {
        Scope::key("customer_id")
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let features = self.clone().timezone(context.timezone);
        let as_of = context.as_of().unwrap_or_default();
        let rows = match inputs.optional("cutoffs") {
            Some(cutoffs) => features.at_cutoffs(inputs.get("input")?, cutoffs, as_of)?,
            None => features.as_of(inputs.get("input")?, as_of)?,
        };
        Ok(Outcome::new(rows.lazy(), Findings::default()))
    }
}
