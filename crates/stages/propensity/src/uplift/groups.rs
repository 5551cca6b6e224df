//! The stage `test_groups`.

use marketkit_core::prelude::*;
use marketkit_core::words::{figure, quoted};
use marketkit_numeric::statistics;
use rayon::prelude::*;

use super::arms::{self, Arms};
use super::checks::{Check, Test, Verdict};
use super::{ID, IS_TREATED, OUTCOME, is_yes_or_no, take};
use crate::candidates;
use crate::encoding::Feature;
use crate::examples::{labelled, rows_of};

const VARIANT: &str = "variant";
/// With more than this share of the people in both groups, the split is broken.
const MAX_CROSSED: f64 = 0.001;
const NOT_IN_PROSPECTS: &str = "the prospects do not have it";
const BYTES_PER_ROW: u32 = 150;
/// The tables of the passes: two of [`Compared`] and a note of the [`Passed`]; the prospects with
/// their [`arms::namesakes`] in a column of the same name; and their features.
const PEOPLE: &str = "#people";
const CHECKS: &str = "#checks";
const PASSED: &str = "#passed";
const NAMESAKES: &str = "#namesakes";
const PROSPECTS: &str = "#prospects";

/// Takes two groups of a test on people, checks that they look randomised, and leaves out the
/// features that come from after the treatment.
///
/// Writes `person_id`, `is_treated`, `outcome` and the features, of which those left out are empty.
/// Where the groups do not look randomised, it writes no rows. Someone without an id is named by a
/// hash of their values.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct TestGroups {
    /// The column that the campaign is to move: a yes or no, or an amount.
    outcome: String,
    /// The value of `variant` for those who got the campaign. Unset, the only other group.
    treated: Option<String>,
    /// The value for those who did not. Unset, one with a name such as "control".
    control: Option<String>,
    /// Columns that are not features. A `*` stands for any text.
    #[serde(default)]
    exclude: Vec<String>,
    /// Features that were surely known before the treatment, whatever they look like.
    #[serde(default)]
    trusted: Vec<String>,
}

/// What [`TestGroups`] gives.
#[derive(Clone, Debug)]
pub struct Compared {
    /// `person_id`, `is_treated`, `outcome` and the features that passed. It has no rows where the
    /// groups do not look randomised.
    pub people: DataFrame,
    /// `person_id` and those features, for each prospect.
    pub prospects: DataFrame,
    /// `feature`, `verdict`, `reason` and `p_value`, for each column.
    pub checks: DataFrame,
    /// The same in words.
    pub findings: Findings,
}

/// How a test has passed its checks.
#[derive(Serialize, Deserialize)]
struct Passed {
    is_randomised: bool,
    /// Each with whether it is used.
    features: Vec<(String, bool)>,
    findings: Findings,
}

impl Passed {
    /// [`Compared::prospects`], for any of them.
    fn features_of(&self, prospects: &DataFrame) -> Result<DataFrame> {
        let mut named = arms::identify(prospects, "prospect")?;
        named.dedup_by(|a, b| a.0 == b.0);
        named.retain(|_| self.is_randomised);
        let prospects = take(prospects, named.iter().map(|own| own.1))?;
        let mut columns = vec![frame::text_column(ID, named.iter().map(|own| &own.0))];
        columns.extend(self.features.iter().filter_map(|(name, is_used)| {
            Some(feature(column_like(&prospects, name)?, *is_used).with_name(name.into()))
        }));
        Ok(DataFrame::new_infer_height(columns)?)
    }
}

/// The tables' columns must not depend on the rows, so one that failed stays, empty.
fn feature(column: &Column, is_used: bool) -> Column {
    match is_used {
        true => column.clone(),
        false => Column::full_null(column.name().clone(), column.len(), column.dtype()),
    }
}

struct Person {
    id: String,
    row: usize,
    is_treated: bool,
    outcome: f64,
}

impl TestGroups {
    /// `outcome` is a column of yes or no, or of amounts.
    pub fn new(outcome: &str) -> Self {
        Self {
            outcome: outcome.into(),
            treated: None,
            control: None,
            exclude: Vec::new(),
            trusted: Vec::new(),
        }
    }

    /// The two values of `variant` to compare.
    pub fn groups(self, treated: &str, control: &str) -> Self {
        Self {
            treated: Some(treated.into()),
            control: Some(control.into()),
            ..self
        }
    }

    /// Columns that are not features. A `*` stands for any text.
    pub fn exclude<'a>(mut self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        self.exclude.extend(columns.into_iter().map(str::to_owned));
        self
    }

    /// `people` has `variant`, the outcome, features, and perhaps `person_id`.
    pub fn compare(&self, people: impl IntoFrame) -> Result<Compared> {
        self.compared(&people.into_rows()?, None)
    }

    /// The same, keeping only the features that `prospects` have too.
    pub fn compare_for(
        &self,
        people: impl IntoFrame,
        prospects: impl IntoFrame,
    ) -> Result<Compared> {
        self.compared(&people.into_rows()?, Some(&prospects.into_rows()?))
    }

    fn compared(&self, rows: &DataFrame, prospects: Option<&DataFrame>) -> Result<Compared> {
        let ([people, checks], passed) = self.check(rows, prospects)?;
        Ok(Compared {
            people,
            prospects: passed.features_of(prospects.unwrap_or(&DataFrame::empty()))?,
            checks,
            findings: passed.findings,
        })
    }

    /// The people and the checks. Of the `prospects`, it reads only the names of the columns.
    fn check(
        &self,
        rows: &DataFrame,
        prospects: Option<&DataFrame>,
    ) -> Result<([DataFrame; 2], Passed)> {
        require_fields(rows.schema(), &[Field::any(VARIANT)])?;
        let outcome = column_like(rows, &self.outcome).ok_or_else(|| {
            Error::usage(format!("there is no column {}", quoted(&self.outcome)))
                .fix(words::suggest(&self.outcome, rows.schema().iter_names()))
                .about("outcome")
        })?;
        let mut findings = Findings::default();
        let (people, names, crossed) = self.people(rows, outcome, &mut findings)?;
        let own = [ID, VARIANT, outcome.name()];
        let rows = take(rows, people.iter().map(|person| person.row))?;
        let mut table = DataFrame::new_infer_height(vec![
            frame::text_column(ID, people.iter().map(|person| &person.id)),
            frame::flag_column(IS_TREATED, people.iter().map(|person| person.is_treated)),
            frame::float_column(OUTCOME, people.iter().map(|person| person.outcome)),
        ])?;
        let columns = candidates::columns(&rows, &own, &self.exclude)?;
        let checks = self.judge(&table, &columns, prospects)?;

        let mut features = Vec::new();
        for (&column, check) in columns
            .iter()
            .zip(&checks)
            .filter(|own| is_candidate(own.0))
        {
            let is_used = check.verdict == Verdict::Used;
            table.with_column(feature(column, is_used))?;
            features.push((column.name().to_string(), is_used));
        }

        let fault = fault(&checks, crossed, people.len());
        if !people.is_empty() {
            findings.exhibits.push(
                Chart::new(
                    Kind::Table,
                    "The columns",
                    "A low p-value says that random groups would seldom differ so much.",
                )
                .column("p_value", "p-value", Format::Number)
                .about_method()
                .draw(Check::table(&checks)?)?,
            );
            findings.warnings.extend(left_out(&checks));
            findings.headlines.extend(
                fault
                    .is_none()
                    .then(|| summary(&people, &names, outcome.name())),
            );
        }
        let is_randomised = fault.is_none();
        if let Some(fault) = fault {
            findings.warnings.insert(0, fault);
            findings.drop_rows(people.len(), "groups not randomised");
            table = table.clear();
        }
        let checks = Check::table(if people.is_empty() { &[] } else { &checks })?;
        Ok((
            [table, checks],
            Passed {
                is_randomised,
                features,
                findings,
            },
        ))
    }

    /// Each person once, the groups' names, and how many people were in both.
    fn people(
        &self,
        rows: &DataFrame,
        outcome: &Column,
        findings: &mut Findings,
    ) -> Result<(Vec<Person>, [String; 2], usize)> {
        if rows.height() == 0 {
            return Ok(Default::default());
        }
        let Arms { names, is_treated } = Arms::read(
            rows.column(VARIANT)?,
            self.treated.as_deref(),
            self.control.as_deref(),
        )?;
        let outcomes = arms::outcomes(outcome)?;
        let is_flag = is_yes_or_no(outcomes.iter().flatten().copied());
        let mut named = arms::identify(rows, "person")?;
        named.retain(|own| is_treated[own.1].is_some());
        findings.drop_rows(rows.height() - named.len(), "in neither group");
        let in_groups = named.len();
        named.retain(|own| outcomes[own.1].is_some());
        let unknown = in_groups - named.len();
        findings.drop_rows(unknown, "no outcome");
        findings.warnings.extend((unknown > 0).then(|| format!(
            "{} without a value in {} are left out. If an empty cell means 0, write 0 there, or the effect may be wrong.",
            words::counted(unknown, "row"),
            quoted(outcome.name())
        )));
        let (mut people, mut crossed, mut merged) = (Vec::new(), 0, 0);
        for own in named.chunk_by(|a, b| a.0 == b.0) {
            let (id, row) = own[0].clone();
            if own
                .iter()
                .any(|other| is_treated[other.1] != is_treated[row])
            {
                crossed += 1;
                continue;
            }
            merged += own.len() - 1;
            let total: f64 = own.iter().filter_map(|other| outcomes[other.1]).sum();
            people.push(Person {
                id,
                row,
                is_treated: is_treated[row] == Some(true),
                outcome: if is_flag { total.min(1.0) } else { total },
            });
        }
        findings.drop_rows(named.len() - merged - people.len(), "in both groups");
        findings.drop_rows(merged, "merged with the same person's other row");
        findings.warnings.extend((merged > 0).then(|| format!(
            "Some ids repeat, on {} in all. Each person counts once, with the outcomes of all their rows and the features of one.",
            words::counted(merged, "extra row")
        )));
        Ok((people, names, crossed))
    }

    fn judge(
        &self,
        table: &DataFrame,
        columns: &[&Column],
        prospects: Option<&DataFrame>,
    ) -> Result<Vec<Check>> {
        let people = labelled(table, ID, IS_TREATED)?;
        let outcomes = Vec::from_iter(frame::floats(table, OUTCOME)?.into_iter().flatten());
        let test = Test {
            people: &people,
            outcomes: &outcomes,
            features: columns.len(),
        };
        let rows = rows_of(&people);
        let check = |&column: &&Column| {
            let name = column.name().as_str();
            if !is_candidate(column) {
                let fault = candidates::fault_of_name(column);
                return Ok(Check::unused(name, fault.unwrap_or("its name is taken")));
            }
            let feature = Feature::read(column)?;
            if let Some(fault) = candidates::fault_of_values(&feature, &rows) {
                return Ok(Check::unused(name, fault));
            }
            let is_trusted = self.trusted.iter().any(|own| words::is_named(own, name));
            let mut check = test.check(&feature, is_trusted);
            if check.verdict == Verdict::Used
                && prospects.is_some_and(|rows| column_like(rows, name).is_none())
            {
                check.verdict = Verdict::Unused(NOT_IN_PROSPECTS);
            }
            Ok(check)
        };
        columns.par_iter().map(check).collect()
    }
}

fn is_candidate(column: &Column) -> bool {
    candidates::fault_of_name(column).is_none()
        && ![IS_TREATED, OUTCOME].contains(&column.name().as_str())
}

/// The column of that name, or else of that name in another case and spacing.
fn column_like<'a>(rows: &'a DataFrame, name: &str) -> Option<&'a Column> {
    let is_alike = |column: &&Column| words::plain(column.name()) == words::plain(name);
    (rows.column(name).ok()).or_else(|| {
        rows.columns()
            .iter()
            .filter(is_alike)
            .min_by_key(|own| own.name())
    })
}

fn named(checks: &[Check], verdict: Verdict) -> Option<String> {
    let mut names = checks
        .iter()
        .filter(|own| own.verdict == verdict)
        .peekable();
    names.peek()?;
    Some(words::short_list(names.map(|own| quoted(&own.feature)), 8))
}

/// Why the test shows no cause.
fn fault(checks: &[Check], crossed: usize, people: usize) -> Option<String> {
    if crossed as f64 > MAX_CROSSED * people as f64 {
        return Some(format!(
            "The groups do not look randomised, so nobody is scored: both groups have {}. Give each person one group.",
            words::people(crossed)
        ));
    }
    named(checks, Verdict::Unlike).map(|names| format!(
        "The groups do not look randomised, so nobody is scored: they differ in {names} by more than chance allows. \
         If that was recorded after the treatment, add it to `exclude`. If not, run a test in which chance alone picks the groups."
    ))
}

fn left_out(checks: &[Check]) -> impl Iterator<Item = String> {
    let after = Vec::from_iter(checks.iter().filter_map(|check| match check.verdict {
        Verdict::After(evidence) => Some(format!("{} ({evidence})", quoted(&check.feature))),
        _ => None,
    }));
    let after = (!after.is_empty()).then(|| format!(
        "Left out as coming from after the treatment: {}. If one was known before it, add it to `trusted`.",
        words::short_list(after, 8)
    ));
    let lacking = named(checks, Verdict::Unused(NOT_IN_PROSPECTS))
        .map(|names| format!("The prospects do not have {names}, so the model does without."));
    after.into_iter().chain(lacking)
}

fn summary(people: &[Person], names: &[String; 2], outcome: &str) -> String {
    let is_flag = is_yes_or_no(people.iter().map(|person| person.outcome));
    let [treated, control] = [(true, &names[0]), (false, &names[1])].map(|(arm, name)| {
        let own = || people.iter().filter(move |person| person.is_treated == arm);
        let mean = statistics::mean(own().map(|person| person.outcome));
        let mean = if is_flag {
            format!("{}%", figure(100.0 * mean))
        } else {
            figure(mean)
        };
        format!("{mean} in {name} ({})", words::people(own().count()))
    });
    format!(
        "The groups look randomised, and {} averaged {treated} against {control}.",
        quoted(outcome)
    )
}

impl StageConfig for TestGroups {
    const NAME: &'static str = "test_groups";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "coupon_test"
outcome = "converted"
treated = "Coupon"
control = "Control"
checks = "feature_checks""#;
    const TABLES: &'static [TableParameter] = &[
        TableParameter::input(
            "input",
            "The test's people: `variant`, the outcome, any features, and perhaps `person_id`.",
        ),
        TableParameter::optional(
            "prospects",
            "Other people, to be scored. A feature that they lack is left out.",
        ),
        TableParameter::output(
            "checks",
            "A table to write each `feature` to, with its `verdict`, the `reason`, and the `p_value` of the groups being alike in it.",
        ),
        TableParameter::output(
            "prospect_features",
            "A table to write each prospect's `person_id` and features to.",
        ),
    ];
}

impl Stage for TestGroups {
    fn inputs(&self) -> Result<Vec<Input>> {
        let id = || Field::new(ID, FieldType::Id).optional();
        Ok(vec![
            Input::of("input", vec![id(), Field::any(VARIANT)]).holding_all_columns(BYTES_PER_ROW),
            Input::of("prospects", vec![id()]).holding_all_columns(BYTES_PER_ROW),
        ])
    }

    fn passes(&self) -> Vec<Pass<'_>> {
        let check = Pass::new(Scope::Global, |tables, _| {
            let prospects =
                (tables.optional("prospects")).map(|rows| frame::collect(rows.limit(0)));
            let rows = frame::collect(tables.get("input")?)?;
            let ([people, checks], passed) = self.check(&rows, prospects.transpose()?.as_ref())?;
            Ok(Tables::of([
                (PEOPLE, people.lazy()),
                (CHECKS, checks.lazy()),
                (PASSED, note(&passed)?),
            ]))
        });
        let prospects = |tables: &Tables<LazyFrame>| {
            (tables.optional("prospects")).map_or(Ok(DataFrame::empty()), frame::collect)
        };
        let mark = Pass::new(Scope::Row, move |tables, _| {
            let mut rows = prospects(tables)?;
            rows.with_column(Column::new(NAMESAKES.into(), arms::namesakes(&rows)?))?;
            Ok(Tables::of([(NAMESAKES, rows.lazy())]))
        });
        let name = Pass::new(Scope::key(NAMESAKES), move |tables, _| {
            let rows = match tables.optional(NAMESAKES) {
                Some(rows) => frame::collect(rows)?.drop(NAMESAKES)?,
                None => prospects(tables)?,
            };
            let features = tables.note::<Passed>(PASSED)?.features_of(&rows)?;
            Ok(Tables::of([(PROSPECTS, features.lazy())]))
        });
        let passes = [
            check.with("input", BYTES_PER_ROW).with("prospects", 0),
            mark.over("prospects", 16).only_to_split(),
            name.over(NAMESAKES, BYTES_PER_ROW).with(PASSED, 0),
        ];
        passes.map(Pass::holding_all_columns).into()
    }

    fn run(&self, inputs: &Tables<LazyFrame>, _: &Context) -> Result<Outcome> {
        Ok(
            Outcome::new(inputs.get(PEOPLE)?, inputs.note::<Passed>(PASSED)?.findings)
                .with_side("checks", inputs.get(CHECKS)?)
                .with_side("prospect_features", inputs.get(PROSPECTS)?),
        )
    }
}
