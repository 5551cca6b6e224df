//! The stage that chooses a method before it sees the test.

use marketkit_core::prelude::*;

use crate::data::{HISTORY, Panel};
use crate::model::choice::{best, expected_errors};
use crate::model::methods::Method;
use crate::shown;

/// Rehearses the test at the end of the history with each method, and chooses the one whose error
/// should be least. It reads nothing from the test's own periods.
///
/// Writes `cell`, `method`, `expected_error` (of the effect for a treated geo and period) and
/// `is_chosen`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// A method that was fixed in the test's plan, which is then taken whatever the rehearsals say.
    method: Option<String>,
}

impl Choice {
    /// From the table of [`History`](crate::History).
    pub fn choose(&self, history: impl IntoFrame) -> Result<DataFrame> {
        shown::run(self, [("input", history.into_plan())])
    }

    /// The place of the method that is set.
    fn fixed(&self, methods: &[Method]) -> Result<Option<usize>> {
        let place = |name: &String| {
            let names = || methods.iter().map(|own| own.name());
            names()
                .position(|own| words::plain(own) == words::plain(name))
                .ok_or_else(|| {
                    Error::usage(format!(
                        "{} is not a method for this data",
                        words::quoted(name)
                    ))
                    .fix(words::suggest(name, names()))
                    .about("method")
                })
        };
        self.method.as_ref().map(place).transpose()
    }
}

impl StageConfig for Choice {
    const NAME: &'static str = "geo_method";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "geo_history""#;
    const TABLES: &'static [TableParameter] = &[HISTORY];
}

impl Stage for Choice {
    fn inputs(&self) -> Result<Vec<Input>> {
        Ok(vec![Panel::input()])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        let panel = Panel::read(inputs)?;
        let (mut rows, mut findings) = (Vec::new(), Findings::default());
        for cell in panel.started_cells() {
            let splits = [panel.split(cell)];
            let methods = Method::all(&splits[0]);
            // By the planned length, so that the choice stays as the test goes on.
            let planned = panel.measured().len() + panel.to_come[1];
            let errors = expected_errors(&panel.kpi, &splits, panel.test.start, planned)?.remove(0);
            let chosen = self.fixed(methods)?.unwrap_or(best(&errors));
            findings.warnings.extend(self.method.iter().map(|_| {
                "The method is set in the job. That is sound only if it was settled before anyone saw the test's data.".into()
            }).filter(|_: &String| rows.is_empty()));
            let table = DataFrame::new_infer_height(vec![
                frame::text_column("method", methods.iter().map(|own| own.label())),
                frame::float_column("error", errors.iter().copied()),
            ])?;
            let caption = "The error to expect in the effect for one treated geo and period, from the periods before the test. The test's own data has no say in the choice.";
            let chart = Chart::new(
                Kind::Bar,
                panel.titled("How each method did in rehearsals", cell),
                caption,
            )
            .plot("method", ["error"])
            .column("error", "Expected error", Format::Number);
            findings.exhibits.push(chart.about_method().draw(table)?);
            rows.extend(
                (0..methods.len())
                    .map(|place| (&cell.name, methods[place], errors[place], place == chosen)),
            );
        }
        let table = DataFrame::new_infer_height(vec![
            frame::text_column("cell", rows.iter().map(|own| own.0)),
            frame::text_column("method", rows.iter().map(|own| own.1.name())),
            frame::float_column("expected_error", rows.iter().map(|own| own.2)),
            frame::flag_column("is_chosen", rows.iter().map(|own| own.3)),
        ])?;
        Ok(Outcome::new(table.lazy(), findings))
    }
}

/// The row of a table with `cell` and `is_chosen` that is chosen for `cell`.
pub(super) fn chosen_row(rows: &DataFrame, cell: &str) -> Result<usize> {
    let (cells, flags) = (
        frame::texts(rows, "cell")?,
        rows.column("is_chosen")?.bool()?,
    );
    let mut chosen =
        (0..rows.height()).filter(|&row| cells[row] == Some(cell) && flags.get(row) == Some(true));
    chosen
        .next()
        .filter(|_| chosen.next().is_none())
        .ok_or_else(|| not_chosen(cell))
}

pub(super) fn not_chosen(cell: &str) -> Error {
    Error::failed(format!(
        "the cell {} does not have one chosen method",
        words::quoted(cell)
    ))
    .fix("make this step's tables from the same history")
}
