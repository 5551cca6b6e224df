//! Features at cut-offs. A feature is computed from rows that are already cut, so it cannot see
//! later ones.

use derive_setters::Setters;
use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;

use crate::cutoffs::MAX_CUTOFFS;
use crate::feature::{Feature, Label};
use crate::history::{History, Rows};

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
        let history = History::read(days.into_plan(), &self.fields()?, self.timezone)?;
        let day = calendar::day_number(day);
        self.measured(&history, &self.known(&history, day).0, day)
    }

    /// The same for each row of `cutoffs` (see [`crate::Cutoffs`]), with its `cutoff`, `part` and
    /// the label. The label is null where the outcome period has not ended by `as_of`.
    pub fn at_cutoffs(
        &self,
        days: impl IntoFrame,
        cutoffs: impl IntoFrame,
        as_of: NaiveDate,
    ) -> Result<DataFrame> {
        let history = History::read(days.into_plan(), &self.fields()?, self.timezone)?;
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
        let mut stacked = self.labelled(&history, i32::MIN / 2, None, None)?;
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
            stacked.vstack_mut(&self.labelled(&history, cutoff, part, end)?)?;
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

    /// For each customer who is known by `cutoff`, their rows up to it, and their later ones.
    fn known(&self, history: &History, cutoff: i32) -> (Vec<Rows>, Vec<Rows>) {
        let by = self.known_by.as_ref().map(|name| history.numbers(name));
        let is_known = |(rows, _): &(Rows, Rows)| {
            (rows.clone()).any(|row| by.is_none_or(|numbers| numbers.is_positive(row)))
        };
        history.cut_at(cutoff).filter(is_known).unzip()
    }

    fn measured(&self, history: &History, known: &[Rows], cutoff: i32) -> Result<DataFrame> {
        let features = (self.features.iter()).map(|own| own.measure(history, known, cutoff));
        let columns = [history.customers(known)].into_iter().chain(features);
        Ok(DataFrame::new(
            known.len(),
            columns.collect::<Result<_>>()?,
        )?)
    }

    fn labelled(
        &self,
        history: &History,
        cutoff: i32,
        part: Option<&str>,
        end: Option<i32>,
    ) -> Result<DataFrame> {
        let (known, later) = self.known(history, cutoff);
        let mut rows = self.measured(history, &known, cutoff)?;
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
            let numbers = history.numbers(column);
            let labels = later.iter().map(|later| {
                let mut outcome_period = history.split(later, end?).0;
                Some(outcome_period.any(|row| numbers.is_positive(row)) == if_positive)
            });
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
