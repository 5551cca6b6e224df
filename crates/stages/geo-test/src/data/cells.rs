//! The geos that a user's names stand for.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::prelude::*;

use super::grid::{Geo, key};
use super::panel::Cell;
use crate::shown::named;

/// The name of a cell that was given none.
pub(crate) const UNNAMED: &str = "treated";
/// Values of `group` that say that the other groups are not controls.
const CONTROLS: [&str; 4] = ["control", "controls", "controlgroup", "ctrl"];

/// The names of the geos, in their order.
pub(crate) struct Names<'a>(pub Vec<&'a str>);

impl Names<'_> {
    /// In any letter case, and with any punctuation if only one geo then fits.
    fn find(&self, name: &str) -> Option<usize> {
        let only = |form: fn(&str) -> String| {
            let name = form(name);
            let mut fitting = (0..self.0.len()).filter(|&geo| form(self.0[geo]) == name);
            fitting
                .next()
                .filter(|_| !name.is_empty() && fitting.next().is_none())
        };
        only(key).or_else(|| only(words::plain))
    }

    fn unknown(&self, parameter: &str, name: &str, groups: &BTreeSet<&str>) -> Error {
        let fix = match self.0.as_slice() {
            [""] => "map the file's column of geos with --map sales.geo=COLUMN, or leave the setting out to compare before with after".into(),
            geos => words::suggest(name, groups.iter().chain(geos)),
        };
        Error::usage(format!(
            "`{parameter}` names {}, which is not a geo in the data",
            words::quoted(name)
        ))
        .fix(fix)
        .about(parameter)
    }

    /// `items`, with `Portland` and `OR` put together again where a geo's name has a comma.
    fn rejoined(&self, items: &[String]) -> Vec<String> {
        let mut joined: Vec<String> = Vec::new();
        for item in items {
            let both = joined.last().map(|last| format!("{last}, {item}"));
            let is_geo = |both: &String| {
                let name = both.rsplit(['=', '+']).next().unwrap_or(both);
                self.find(name).is_some_and(|geo| self.0[geo].contains(','))
            };
            match both.filter(is_geo) {
                Some(both) => _ = joined.splice(joined.len() - 1.., [both]),
                None => joined.push(item.clone()),
            }
        }
        joined
    }

    /// The geos that the setting `parameter` lists, in order and each once.
    pub fn all(&self, parameter: &str, items: &[String]) -> Result<Vec<usize>> {
        let find = |name: &String| {
            self.find(name)
                .ok_or_else(|| self.unknown(parameter, name, &BTreeSet::new()))
        };
        let geos: BTreeSet<usize> = self
            .rejoined(items)
            .iter()
            .map(find)
            .collect::<Result<_>>()?;
        Ok(geos.into_iter().collect())
    }
}

/// What the settings make of the geos.
pub(super) struct Roles {
    pub cells: Vec<Cell>,
    /// Neither treated nor controls.
    pub left_out: Vec<usize>,
}

impl Roles {
    pub fn assign(
        geos: &[Geo],
        treated: &[String],
        exclude: &[String],
        findings: &mut Findings,
    ) -> Result<Self> {
        let names = Names(geos.iter().map(|geo| geo.name.as_str()).collect());
        let groups: BTreeSet<&str> = geos
            .iter()
            .flat_map(|geo| &geo.groups)
            .map(String::as_str)
            .collect();
        let mut left_out = names.all("exclude", exclude)?;
        let refuse = |cause: String, fix: &str| Err(Error::usage(cause).fix(fix).about("treated"));
        let (mut cell_of, mut is_by_group) = (BTreeMap::<usize, String>::new(), false);
        if geos.len() == 1 && treated.is_empty() {
            cell_of.insert(0, UNNAMED.into());
        }
        for item in names.rejoined(treated) {
            let group = key(item.strip_prefix("group:").unwrap_or(&item));
            let geo = names.find(&item).filter(|_| !item.starts_with("group:"));
            let in_group: Vec<usize> = (0..geos.len())
                .filter(|&geo| geos[geo].groups.contains(&group))
                .collect();
            let (cell, members) = match (geo, item.split_once('=')) {
                (Some(geo), _) if in_group.is_empty() || in_group == [geo] => {
                    (UNNAMED.into(), vec![geo])
                }
                (Some(_), _) => {
                    let fix = format!(
                        "write `group:{group}` for the group, or `{UNNAMED}={group}` for the geo"
                    );
                    return refuse(
                        format!(
                            "{} is both a geo and a value of `group`",
                            words::quoted(&item)
                        ),
                        &fix,
                    );
                }
                _ if !in_group.is_empty() => {
                    is_by_group = true;
                    (
                        group,
                        in_group
                            .into_iter()
                            .filter(|geo| !left_out.contains(geo))
                            .collect(),
                    )
                }
                (_, Some((cell, members))) => {
                    let members: Vec<String> = members.split('+').map(str::to_owned).collect();
                    (cell.trim().to_owned(), names.all("treated", &members)?)
                }
                _ => return Err(names.unknown("treated", &item, &groups)),
            };
            for geo in members {
                let name = words::quoted(&geos[geo].name);
                if left_out.contains(&geo) {
                    return refuse(
                        format!("{name} is both treated and excluded"),
                        "name it in only one of `treated` and `exclude`",
                    );
                }
                if cell_of
                    .insert(geo, cell.clone())
                    .is_some_and(|other| other != cell)
                {
                    return refuse(
                        format!("{name} is in two cells"),
                        "give each geo one cell, and one value of `group`",
                    );
                }
            }
        }

        let is_control = |geo: &Geo| {
            geo.groups
                .iter()
                .any(|own| CONTROLS.contains(&words::plain(own).as_str()))
        };
        let untreated = || (0..geos.len()).filter(|geo| !cell_of.contains_key(geo));
        if is_by_group && untreated().any(|geo| is_control(&geos[geo])) {
            let others: Vec<usize> = untreated()
                .filter(|&geo| !is_control(&geos[geo]) && !left_out.contains(&geo))
                .collect();
            if !others.is_empty() {
                findings.warnings.push(format!(
                    "Geos that are neither treated nor in the control group are left out: {}.",
                    named(others.iter().map(|&geo| &geos[geo].name))
                ));
            }
            left_out.extend(others);
        }
        Ok(Self {
            cells: Cell::gather(cell_of),
            left_out,
        })
    }
}
