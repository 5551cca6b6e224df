//! The stage `segmentation`.

use derive_setters::Setters;
use marketkit_core::prelude::*;

use crate::profile::customer_id;
use crate::{Grid, Rule, moves};

const BYTES_PER_ROW: u32 = 200;
/// The tables of the pass.
const SEGMENTED: &str = "#segmented";
const MOVES: &str = "#moves";

/// Names each row's segment from rules, a grid of two scores, or both.
///
/// Writes the input with one more column. The first rule that a row meets wins, then its cell in
/// the grid, then `otherwise`.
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
    /// The same table as of an earlier day, such as the `rfm` stage's `earlier_scores`. The report
    /// then shows who moved between segments.
    // Not in `TABLES`, since the scope depends on whether it is named.
    #[setters(skip)]
    earlier: Option<String>,
    /// The column that joins `earlier` to `input`.
    #[setters(skip)]
    key: String,
}

impl Default for Segmentation {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            grid: None,
            otherwise: "Other".into(),
            column: "segment".into(),
            earlier: None,
            key: customer_id(),
        }
    }
}

impl Segmentation {
    /// Without rules or a grid yet. It writes the column `segment`, with `Other` for rows that
    /// nothing places.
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
            let matched = names
                .iter_mut()
                .zip(rule.matches(&table)?)
                .filter(|(_, matches)| *matches);
            matched.for_each(|(name, _)| *name = Some(&rule.name));
        }
        // Each name is stored once, and rows point to it.
        let mut distinct: PlIndexMap<(usize, usize), &str> = PlIndexMap::default();
        let place = |name: &'_ str| (name.as_ptr().addr(), name.len());
        let names = names
            .into_iter()
            .map(|name| name.unwrap_or(&self.otherwise));
        let codes = IdxCa::from_vec(
            "".into(),
            names
                .map(|name| distinct.insert_full(place(name), name).0 as IdxSize)
                .collect(),
        );
        table.with_column(frame::text_column(&self.column, distinct.values()).take(&codes)?)?;
        Ok(table)
    }

    /// Those of the rules, and then those of the grid.
    fn names(&self) -> impl Iterator<Item = &String> {
        self.rules
            .iter()
            .map(|rule| &rule.name)
            .chain(self.grid.iter().flat_map(Grid::all_names))
    }

    /// With the grid stretched to the `bins` of the cut points, if there are any.
    fn stretched(&self, inputs: &Tables<LazyFrame>) -> Result<Self> {
        let mut segmentation = self.clone();
        if let Some(cut_points) = inputs.optional("cut_points") {
            let bins = frame::collect(cut_points.select([col("bins").max()]))?;
            if let Some(bins) = bins.column("bins")?.get(0)?.extract() {
                segmentation.grid = segmentation.grid.map(|grid| grid.top_score(bins));
            }
        }
        Ok(segmentation)
    }

    /// Some customers' segments, and their moves since `earlier`.
    fn compare(&self, now: LazyFrame, earlier: LazyFrame) -> Result<Tables<LazyFrame>> {
        let fields = self.fields()?;
        let read: PlIndexSet<&String> = fields
            .iter()
            .map(|field| &field.name)
            .chain([&self.key])
            .collect();
        let earlier = earlier.select(
            read.into_iter()
                .map(|name| frame::named(name))
                .collect::<Vec<_>>(),
        );
        let (earlier, now) = (
            self.assign(earlier)?.select([&self.key, &self.column])?,
            self.assign(now)?,
        );
        let moves = moves::count(earlier, now.clone(), &self.key, &self.column)?;
        Ok(Tables::of([(SEGMENTED, now.lazy()), (MOVES, moves.lazy())]))
    }

    /// Checks the rules and the grid, and returns the columns that they read.
    fn fields(&self) -> Result<Vec<Field>> {
        if self.rules.is_empty() && self.grid.is_none() {
            return Err(Error::usage("there is nothing to segment by")
                .fix("add a `grid`, `rules`, or both"));
        }
        if self.names().any(|name| name.trim().is_empty()) {
            return Err(Error::usage("a segment has an empty name").fix("name every cell and rule"));
        }
        let mut fields = self
            .grid
            .as_ref()
            .map_or(Ok(Vec::new()), Grid::fields)
            .map_err(|error| error.about("grid"))?;
        for (index, rule) in self.rules.iter().enumerate() {
            fields.extend(
                rule.fields()
                    .map_err(|error| error.about(index).about("rules"))?,
            );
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
        TableParameter::output(
            "moves",
            "A table to write `from_segment`, `to_segment` and `customers` to. The first is empty for those whom `earlier` lacks. Without `earlier`, it has no rows.",
        ),
    ];
}

impl Stage for Segmentation {
    fn inputs(&self) -> Result<Vec<Input>> {
        let mut fields = self.fields()?;
        fields.extend(
            self.earlier
                .iter()
                .map(|_| Field::any(&self.key).named_by("key")),
        );
        let mut inputs = vec![
            Input::of("input", fields.clone()).holding(if self.earlier.is_some() {
                0
            } else {
                BYTES_PER_ROW
            }),
            Input::of("cut_points", vec![Field::new("bins", FieldType::Number)]),
        ];
        inputs.extend(
            self.earlier
                .iter()
                .map(|table| Input::new("earlier", table, fields.clone()).holding(0)),
        );
        Ok(inputs)
    }

    fn scope(&self) -> Scope {
        if self.earlier.is_some() {
            Scope::Global
        } else {
            Scope::Row
        }
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let Some(earlier) = &self.earlier else {
            return Vec::new();
        };
        let compare = move |inputs: &Tables<LazyFrame>, _: &Context| {
            self.stretched(inputs)?
                .compare(inputs.get("input")?, inputs.get(earlier)?)
        };
        let pass = Pass::new(Scope::key(&self.key), compare);
        vec![
            pass.over("input", BYTES_PER_ROW)
                .over(earlier, BYTES_PER_ROW / 2)
                .with("cut_points", 0),
        ]
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let Some(earlier) = &self.earlier else {
            let segments = self.stretched(inputs)?.assign(inputs.get("input")?)?;
            return Ok(Outcome::new(segments.lazy(), Findings::default())
                .with_side("moves", moves::none()));
        };
        let first = frame::collect(inputs.get(earlier)?.limit(1))?;
        let day = first
            .column("scored_on")
            .ok()
            .and_then(|days| frame::text(&days.get(0).ok()?));
        let moves = moves::add_up(inputs.get(MOVES)?)?;
        let findings = moves::describe(&moves, self.names().chain([&self.otherwise]), day)?;
        Ok(Outcome::new(inputs.get(SEGMENTED)?, findings).with_side("moves", moves.lazy()))
    }
}
