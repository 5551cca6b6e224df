//! The stage `segmentation`.

use derive_setters::Setters;
use marketkit_core::prelude::*;

use crate::{Grid, Rule};

/// Names each row's segment from rules, a grid of two scores, or both.
///
/// Writes the input with one more column. The first rule that a row meets wins, then its cell in the
/// grid, then `otherwise`.
#[derive(Clone, Debug, Deserialize, JsonSchema, Setters)]
#[serde(default, deny_unknown_fields)]
#[setters(strip_option)]
#[must_use]
pub struct Segmentation {
    /// Segments defined by conditions, tried in order.
    #[setters(skip)]
    rules: Vec<Rule>,
    /// Segments laid out over two scores.
    grid: Option<Grid>,
    /// The segment of rows that nothing else places, such as those without scores.
    #[setters(into)]
    otherwise: String,
    /// The column to write.
    #[setters(into)]
    column: String,
}

impl Default for Segmentation {
    fn default() -> Self {
        Self { rules: Vec::new(), grid: None, otherwise: "Other".into(), column: "segment".into() }
    }
}

impl Segmentation {
    /// Without rules or a grid yet. It writes the column `segment`, with `Other` for rows that nothing places.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule after the others.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// `table` with each row's segment.
    pub fn assign(&self, table: impl IntoFrame) -> Result<DataFrame> {
        let mut table = table.into_rows()?;
        require_fields(table.schema(), &self.fields()?)?;
        let mut names = match &self.grid {
            Some(grid) => grid.names(&table)?,
            None => vec![None; table.height()],
        };
        for rule in self.rules.iter().rev() {
            let matched = names.iter_mut().zip(rule.matches(&table)?).filter(|(_, matches)| *matches);
            matched.for_each(|(name, _)| *name = Some(&rule.name));
        }
        // Each name is stored once, and rows point to it.
        let mut distinct: PlIndexMap<(usize, usize), &str> = PlIndexMap::default();
        let place = |name: &'_ str| (name.as_ptr().addr(), name.len());
        let names = names.into_iter().map(|name| name.unwrap_or(&self.otherwise));
        let codes = IdxCa::from_vec(
            "".into(),
            names.map(|name| distinct.insert_full(place(name), name).0 as IdxSize).collect(),
        );
        table.with_column(frame::text_column(&self.column, distinct.values()).take(&codes)?)?;
        Ok(table)
    }

    /// Checks the rules and the grid, and returns the columns that they read.
    fn fields(&self) -> Result<Vec<Field>> {
        if self.rules.is_empty() && self.grid.is_none() {
            return Err(Error::usage("there is nothing to segment by").fix("add a `grid`, `rules`, or both"));
        }
        let mut names = self.grid.iter().flat_map(Grid::all_names).chain(self.rules.iter().map(|rule| &rule.name));
        if names.any(|name| name.trim().is_empty()) {
            return Err(Error::usage("a segment has an empty name").fix("name every cell and rule"));
        }
        let mut fields =
            self.grid.as_ref().map_or(Ok(Vec::new()), Grid::fields).map_err(|error| error.about("grid"))?;
        for (index, rule) in self.rules.iter().enumerate() {
            fields.extend(rule.fields().map_err(|error| error.about(index).about("rules"))?);
        }
        Ok(fields)
    }
}

impl StageConfig for Segmentation {
    const NAME: &'static str = "segmentation";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "customers"
rules = [{ name = "VIP", when = { monetary = { min = 1000 } } }]
grid.rows = "r_score"
grid.columns = "f_score"
grid.cells = [
  ["New", "Active", "Champions"],
  ["Cooling", "Active", "Loyal"],
  ["Lost", "At risk", "At risk"],
]"#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input("input", "The table, with one row per customer."),
        TableParameter::optional(
            "cut_points",
            "The `rfm` stage's table of cut points. With it, the grid stretches to fit any number of `bins`.",
        ),
    ];
}

impl Stage for Segmentation {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![
            Input::of("input", self.fields()?).holding(200),
            Input::of("cut_points", vec![Field::new("bins", FieldType::Number)]),
        ])
    }

    fn scope(&self) -> Scope {
        Scope::Row
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let mut segmentation = self.clone();
        if let Some(cut_points) = inputs.optional("cut_points") {
            let bins = frame::collect(cut_points.select([col("bins").max()]))?;
            if let Some(bins) = bins.column("bins")?.get(0)?.extract() {
                segmentation.grid = segmentation.grid.map(|grid| grid.top_score(bins));
            }
        }
        let segmented = segmentation.assign(inputs.get("input")?)?;
        Ok(Outcome::new(segmented.lazy(), Findings::default()))
    }
}
