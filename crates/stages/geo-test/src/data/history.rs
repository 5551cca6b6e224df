//! The stage that checks the sales, and gives each geo a role and each period a phase.

use std::ops::Range;

use marketkit_core::chrono::NaiveDate;
use marketkit_core::prelude::*;
use marketkit_core::words::counted;

use super::absent::{self, Absent, Origin, Value};
use super::cadence::{self, Period};
use super::cells::Roles;
use super::grid::{Geo, Grid};
use super::panel::{MIN_BEFORE, PHASES};
use super::repeats;
use crate::shown::{self, named};

/// Adds sales up for each geo and period, fills the gaps, and marks the treated geos and the test.
///
/// Reads `date`, `kpi`, and if they are there `geo`, `spend` and `group`. Periods can be days,
/// weeks, months, quarters or years. Without `geo`, the rows are one series.
///
/// Writes `date`, `last_day`, `geo`, `cell` (null for a control), `phase` (before, test or
/// cool_down), `kpi`, `spend`, `origin` (observed, zero or estimated), and the test's `planned_start`,
/// `planned_end` and `planned_measured_to`, which is the end of its cool-down.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct History {
    /// The geos whose spend changes, in any letter case. A value of `group` is a cell of its own,
    /// and so is an item such as "video=miami+tampa".
    treated: Vec<String>,
    /// The first day of changed spend, such as "2025-03-03", or a month or a year. Unset, all the
    /// data is history.
    start: Option<String>,
    /// The last day of changed spend. Unset, the last in the data.
    end: Option<String>,
    /// How long after `end` the effect is still counted, such as "14d".
    cool_down: Option<Span>,
    /// Geos that are neither treated nor controls.
    exclude: Vec<String>,
    /// What a geo sold in a period without a row: "zero", an "estimate" from its other periods, or
    /// with "auto" zero only where its history makes that likely.
    absent: Absent,
    /// Adds up a geo's rows for one period also where they look like copies.
    add_repeats: bool,
}

/// A geo that takes part.
struct Member<'a> {
    geo: &'a Geo,
    cell: Option<&'a str>,
    values: Vec<Value>,
}

impl History {
    /// Sets the geos whose spend changes.
    pub fn treated<T: Into<String>>(self, geos: impl IntoIterator<Item = T>) -> Self {
        Self {
            treated: geos.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the first day of changed spend.
    pub fn start(self, day: NaiveDate) -> Self {
        Self {
            start: Some(day.to_string()),
            ..self
        }
    }

    /// Sets the last day of changed spend.
    pub fn end(self, day: NaiveDate) -> Self {
        Self {
            end: Some(day.to_string()),
            ..self
        }
    }

    /// The table that the other stages read.
    pub fn arrange(&self, sales: impl IntoFrame) -> Result<DataFrame> {
        shown::run(self, [("input", sales.into_plan())])
    }

    /// The first and the last day of changed spend, as far as they are set.
    fn days(&self) -> Result<(Option<i32>, Option<i32>)> {
        let parse = |name, text: &Option<String>| {
            text.as_deref()
                .map(|text| Period::parse(name, text))
                .transpose()
        };
        let (start, end) = (
            parse("start", &self.start)?.map(|own| own.first),
            parse("end", &self.end)?.map(|own| own.last),
        );
        let (parameter, cause, fix) = match (start, end) {
            (None, Some(_)) => (
                "end",
                "the test has an `end` and no `start`",
                "set `start` to read it out, or remove `end` to design one",
            ),
            (Some(start), Some(end)) if end < start => (
                "end",
                "`end` is before `start`",
                "set it to the last day of changed spend",
            ),
            (_, None) if self.cool_down.is_some() => (
                "cool_down",
                "a `cool_down` follows `end`, which is not set",
                "set `end` to the last day of changed spend",
            ),
            days => return Ok(days),
        };
        Err(Error::usage(cause).fix(fix).about(parameter))
    }

    /// The last day of changed spend, and of the cool-down.
    fn planned(&self) -> Result<[Option<i32>; 2]> {
        let end = self.days()?.1;
        Ok([
            end,
            end.map(|end| self.cool_down.map_or(end, |span| cadence::later(end, span))),
        ])
    }

    /// The places of the history, the test and the cool-down.
    fn phases(&self, periods: &[Period], findings: &mut Findings) -> Result<[Range<usize>; 3]> {
        let (start, end) = self.days()?;
        let before = periods.partition_point(|own| start.is_none_or(|start| own.last < start));
        let [test, all] = self
            .planned()?
            .map(|day| periods.partition_point(|own| day.is_none_or(|day| own.first <= day)));
        if let (Some(first), Some(last)) =
            (periods[before..test].first(), periods[before..test].last())
            && (start > Some(first.first) || end.is_some_and(|end| end < last.last))
        {
            findings.warnings.push(format!(
                "The test's dates cut through a {}, which counts as part of the test: it is read from {} to {}. Each date in the data is taken as the first day of its period.",
                first.noun(),
                calendar::format_day(first.first),
                calendar::format_day(last.last)
            ));
        }
        Ok([0..before, before..test, test..all])
    }

    fn roles(&self, grid: &Grid, before: usize, findings: &mut Findings) -> Result<Roles> {
        let mut roles = Roles::assign(&grid.geos, &self.treated, &self.exclude, findings)?;
        if self.start.is_some() && roles.cells.is_empty() {
            let groups =
                std::collections::BTreeSet::from_iter(grid.geos.iter().flat_map(|geo| &geo.groups));
            let or_group = if groups.is_empty() {
                String::new()
            } else {
                format!(", or to one of the groups {}", named(groups))
            };
            return Err(
                Error::usage("the test has a `start`, but no geo is treated")
                    .fix(format!(
                        "set `treated` to the geos whose spend changed{or_group}"
                    ))
                    .about("treated"),
            );
        }
        let is_free = |geo: &usize| {
            !roles.left_out.contains(geo) && !roles.cells.iter().any(|cell| cell.geos.contains(geo))
        };
        if let Some(total) = grid.total(before).filter(is_free) {
            findings.warnings.push(format!(
                "{} is left out, since it is the sum of the other geos.",
                words::quoted(&grid.geos[total].name)
            ));
            roles.left_out.push(total);
        }
        Ok(roles)
    }
}

fn require_history(periods: &[Period], before: usize) -> Result<()> {
    if before >= MIN_BEFORE {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the data, which starts on {}, has {} before the test, and needs at least {MIN_BEFORE}",
        calendar::format_day(periods[0].first),
        counted(before, periods[0].noun())
    ))
    .fix("check `start`, or give a longer history: three times the test's length or more is best"))
}

/// The geos that take part, with their values in the periods that are known.
fn members<'a>(
    grid: &'a Grid,
    roles: &'a Roles,
    phases: &[Range<usize>; 3],
    absent: Absent,
    findings: &mut Findings,
) -> Result<(Vec<usize>, Vec<Member<'a>>)> {
    let count = phases[2].end;
    let rows = |geo: &Geo, periods: Range<usize>| {
        geo.sums[periods].iter().map(|sum| sum.rows).sum::<usize>()
    };
    let cell = |geo: usize| {
        roles
            .cells
            .iter()
            .find(|cell| cell.geos.contains(&geo))
            .map(|cell| cell.name.as_str())
    };
    let (left_out, taken): (Vec<usize>, Vec<usize>) =
        (0..grid.geos.len()).partition(|geo| roles.left_out.contains(geo));
    findings.drop_rows(
        grid.geos
            .iter()
            .map(|geo| rows(geo, count..geo.sums.len()))
            .sum(),
        "after the test",
    );
    findings.drop_rows(
        left_out
            .iter()
            .map(|&geo| rows(&grid.geos[geo], 0..count))
            .sum(),
        "of a geo that is left out",
    );

    let sums: Vec<_> = taken
        .iter()
        .map(|&geo| (&grid.geos[geo].sums[..count], cell(geo).is_none()))
        .collect();
    let filled = absent::fill(&sums, phases, absent);
    let (mut members, mut sparse) = (Vec::new(), Vec::new());
    for (place, values) in taken.into_iter().zip(filled.geos) {
        let (geo, cell) = (&grid.geos[place], cell(place));
        match (values, cell) {
            (Some(values), _) => members.push(Member { geo, cell, values }),
            (None, None) => sparse.push(geo),
            (None, Some(_)) => {
                return Err(Error::failed(format!(
                    "the treated geo {} has no KPI for over a third of the history, the test or the cool-down",
                    words::quoted(&geo.name)
                ))
                .fix("add its rows, or set `absent` to \"zero\" if it sold nothing then"));
            }
        }
    }
    if !sparse.is_empty() {
        findings.drop_rows(
            sparse.iter().map(|geo| rows(geo, 0..count)).sum(),
            "of a geo with too many gaps",
        );
        findings.warnings.push(format!(
            "Geos with no KPI for over a third of the history or the test are left out: {}. If they sold nothing then, set `absent` to \"zero\".",
            named(sparse.iter().map(|geo| &geo.name))
        ));
    }
    if grid.geos.len() > 1 && members.iter().all(|own| own.cell.is_some()) {
        return Err(Error::usage("no geo is left as a control")
            .fix("treat or exclude fewer geos; to compare before with after in all of them together, leave out the column `geo` with --map sales.geo="));
    }
    Ok((filled.periods, members))
}

fn describe(
    grid: &Grid,
    known: &[usize],
    members: &[Member],
    count: usize,
    findings: &mut Findings,
) {
    let noun = grid.periods[0].noun();
    let with = |origin: Origin| {
        let count = |own: &Member| {
            own.values
                .iter()
                .filter(|value| value.origin == origin)
                .count()
        };
        let geos = members
            .iter()
            .filter(|own| count(own) > 0)
            .map(|own| &own.geo.name);
        let place = if grid.geos.len() > 1 {
            format!(", in {}", named(geos))
        } else {
            String::new()
        };
        let noun = if grid.geos.len() > 1 {
            format!("geo-{noun}")
        } else {
            noun.into()
        };
        let count: usize = members.iter().map(count).sum();
        (count > 0).then(|| format!("{}{place}", counted(count, &noun)))
    };
    findings.headlines.extend(with(Origin::Zero).map(|which| {
        format!("Rows are absent for {which}. They count as no sales; if the rows were lost, set `absent` to \"estimate\".")
    }));
    findings.warnings.extend(with(Origin::Estimated).map(|which| {
        format!("The KPI is absent for {which}. It is estimated from the nearest {noun}s; if nothing was sold, set `absent` to \"zero\".")
    }));
    let unknown: Vec<usize> = (0..count)
        .filter(|own| known.binary_search(own).is_err())
        .collect();
    if !unknown.is_empty() {
        findings.warnings.push(format!(
            "Nothing is known of {}, so every total is without them: {}.",
            counted(unknown.len(), noun),
            named(
                unknown
                    .iter()
                    .map(|&own| calendar::format_day(grid.periods[own].first))
            )
        ));
    }
}

fn table(
    periods: &[(Period, &str)],
    members: &[Member],
    start: Option<i32>,
    planned: [Option<i32>; 2],
) -> Result<LazyFrame> {
    let rows = || {
        members.iter().flat_map(|own| {
            periods
                .iter()
                .zip(&own.values)
                .map(move |(period, value)| (own, period, value))
        })
    };
    Ok(DataFrame::new_infer_height(vec![
        frame::day_column("date", rows().map(|own| own.1.0.first)),
        frame::day_column("last_day", rows().map(|own| own.1.0.last)),
        frame::optional_text_column(
            "geo",
            rows().map(|own| Some(&own.0.geo.name).filter(|name| !name.is_empty())),
        ),
        frame::optional_text_column("cell", rows().map(|own| own.0.cell)),
        frame::text_column("phase", rows().map(|own| own.1.1)),
        frame::float_column("kpi", rows().map(|own| own.2.kpi)),
        frame::float_column("spend", rows().map(|own| own.2.spend)),
        frame::text_column("origin", rows().map(|own| own.2.origin.name())),
        frame::day_column("planned_start", rows().map(|_| start)),
        frame::day_column("planned_end", rows().map(|_| planned[0])),
        frame::day_column("planned_measured_to", rows().map(|_| planned[1])),
    ])?
    .lazy())
}

fn chart(periods: &[(Period, &str)], members: &[Member]) -> Result<Exhibit> {
    let sum = |period: usize| {
        members
            .iter()
            .map(|own| own.values[period].kpi)
            .sum::<f64>()
    };
    let rows = DataFrame::new_infer_height(vec![
        frame::day_column("date", periods.iter().map(|own| own.0.first)),
        frame::float_column("kpi", (0..periods.len()).map(sum)),
    ])?;
    let (first, last) = (periods[0].0, periods[periods.len() - 1].0);
    let caption = format!(
        "{} over {}, from {} to {}. Look for values that cannot be right: they make every test less sure.",
        if members.len() > 1 {
            counted(members.len(), "geo")
        } else {
            "One series".into()
        },
        counted(periods.len(), first.noun()),
        calendar::format_day(first.first),
        calendar::format_day(last.last)
    );
    Chart::new(Kind::Line, "The KPI in all geos", caption)
        .plot("date", ["kpi"])
        .column("kpi", "KPI", Format::Number)
        .about_method()
        .draw(rows)
}

impl StageConfig for History {
    const NAME: &'static str = "geo_history";
    const REVISION: u32 = 1;
    const EXAMPLE: &'static str = r#"input = "sales"
treated = ["Leeds", "York"]
start = "2024-03-04"
end = "2024-03-17"
cool_down = "7d""#;
    const TABLES: &'static [TableParameter] = &[TableParameter::input(
        "input",
        "Sales by date and geo, or single orders.",
    )];
}

impl Stage for History {
    fn inputs(&self) -> Result<Vec<Input>> {
        self.days()?;
        Ok(vec![Input::of("input", Grid::fields())])
    }

    fn run(&self, inputs: &Tables<LazyFrame>, context: &Context) -> Result<Outcome> {
        let mut findings = Findings::default();
        let grid = Grid::read(inputs.get("input")?, context.timezone, &mut findings)?;
        if grid.periods.is_empty() {
            return Ok(Outcome::new(table(&[], &[], None, [None; 2])?, findings));
        }
        let phases = self.phases(&grid.periods, &mut findings)?;
        require_history(&grid.periods, phases[0].end)?;
        let roles = self.roles(&grid, phases[0].end, &mut findings)?;
        let (known, members) = members(&grid, &roles, &phases, self.absent, &mut findings)?;
        require_history(
            &grid.periods,
            known.partition_point(|&own| own < phases[0].end),
        )?;
        if !self.add_repeats {
            let geos: Vec<&Geo> = members.iter().map(|own| own.geo).collect();
            let periods = &grid.periods[..phases[2].end];
            repeats::check(&geos, periods, phases[0].end, &mut findings)?;
        }
        describe(&grid, &known, &members, phases[2].end, &mut findings);
        if self.start.is_some() && !known.iter().any(|own| phases[1].contains(own)) {
            findings.warnings.push("The data has no day of the test yet, so there is nothing to read out. Check `start`, or run again when there is.".into());
        }
        let phase = |own: usize| PHASES[phases.partition_point(|phase| phase.end <= own)];
        let periods: Vec<(Period, &str)> = known
            .iter()
            .map(|&own| (grid.periods[own], phase(own)))
            .collect();
        findings.exhibits.push(chart(&periods, &members)?);
        Ok(Outcome::new(
            table(&periods, &members, self.days()?.0, self.planned()?)?,
            findings,
        ))
    }
}
