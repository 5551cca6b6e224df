//! A check is a step whose query returns the offending rows.

use marketkit_core::{Error, Result, Variable, words};
use marketkit_exec::Variables;
use serde_json::Value;

use crate::config::CheckSpec;
use crate::document::Place;
use crate::step::{Role, Step, StepSetting};

/// `taken` holds the names of the checks before this one.
pub(crate) fn step(
    setting: StepSetting,
    check: &CheckSpec,
    place: Place,
    variables: &Variables,
    taken: &[&str],
) -> Result<Step> {
    let mut constants = Variables::new();
    let Test {
        kind,
        query,
        promise,
    } = test(check, &mut constants)?;
    let name = match (&check.name, &check.table) {
        (Some(name), _) => format!("check_{name}"),
        (None, table) => {
            let name = format!(
                "check_{}{kind}",
                table
                    .as_ref()
                    .map_or(String::new(), |table| format!("{table}_"))
            );
            [name.clone()]
                .into_iter()
                .chain((2..).map(|number| format!("{name}_{number}")))
                .find(|name| !taken.contains(&name.as_str()))
                .unwrap_or(name)
        }
    };
    let step =
        Step::sql(setting, &name, &query, constants, variables, place).map_err(|error| Error {
            position: None,
            ..error
        })?;
    Ok(Step {
        role: Role::Check(check.on_failure, check.promise.clone().unwrap_or(promise)),
        ..step
    })
}

struct Test {
    kind: &'static str,
    query: String,
    /// What holds when the query returns no rows.
    promise: String,
}

fn test(check: &CheckSpec, constants: &mut Variables) -> Result<Test> {
    let CheckSpec {
        not_null,
        unique,
        accepted,
        min,
        max,
        fresh_within,
        max_drop,
        query,
        agrees_with,
        ..
    } = check;
    let given = [
        not_null.is_some(),
        unique.is_some(),
        accepted.is_some(),
        min.is_some() || max.is_some(),
        fresh_within.is_some(),
        max_drop.is_some(),
        query.is_some(),
    ];
    let lists_are_filled = not_null
        .iter()
        .chain(unique)
        .all(|columns| !columns.is_empty())
        && accepted.as_ref().is_none_or(|values| !values.is_empty());
    if given.iter().filter(|&&given| given).count() != 1
        || !lists_are_filled
        || (agrees_with.is_some() && query.is_none())
    {
        let fix = "give one of `not_null`, `unique`, `accepted`, `min` and `max`, `fresh_within`, `max_drop` or `query` (with or without `agrees_with`)";
        return Err(Error::usage("a check makes exactly one test").fix(fix));
    }
    if let Some(query) = query {
        let counted = |query: &str| {
            format!(
                "select *, count(*) as copies from (\n{}\n) group by all",
                query.trim().trim_end_matches(';')
            )
        };
        let only = |a: &str, b: &str| {
            format!(
                "select '{a}' as only_in, * from (select * from __{a} except select * from __{b})"
            )
        };
        return Ok(match agrees_with {
            None => Test {
                kind: "query",
                query: query.clone(),
                promise: "its query returns no rows".into(),
            },
            Some(other) => {
                let sides = format!(
                    "with __first as ({}), __second as ({})",
                    counted(query),
                    counted(other)
                );
                Test {
                    kind: "agreement",
                    query: format!(
                        "{sides} {} union all {}",
                        only("first", "second"),
                        only("second", "first")
                    ),
                    promise: "its two queries agree".into(),
                }
            }
        });
    }

    let quote = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    let required = |value: &Option<String>, key: &str| {
        value.clone().ok_or_else(|| {
            Error::usage(format!("this check needs a `{key}`")).fix(format!("add `{key} = \"…\"`"))
        })
    };
    let (table, column) = (required(&check.table, "table")?, || {
        required(&check.column, "column")
    });
    let mut bind = |value: &Value| {
        let name = format!("value_{}", constants.len());
        constants.insert(
            name.clone(),
            Variable::from_json(value).ok_or_else(|| {
                Error::usage("a check compares with texts and numbers").fix("remove the inner list")
            })?,
        );
        Ok::<_, Error>(format!("${name}"))
    };
    let (kind, selected, clause, promise) = if let Some(columns) = not_null {
        let nulls: Vec<String> = columns
            .iter()
            .map(|column| format!("{} is null", quote(column)))
            .collect();
        (
            "not_null",
            "*".into(),
            format!("where {}", nulls.join(" or ")),
            format!("always has {}", words::list(columns)),
        )
    } else if let Some(columns) = unique {
        let key = columns.iter().map(quote).collect::<Vec<_>>().join(", ");
        (
            "unique",
            "*".into(),
            format!("qualify count(*) over (partition by {key}) > 1"),
            format!("has one row for each {}", words::list(columns)),
        )
    } else if let Some(values) = accepted {
        let values = values
            .iter()
            .map(&mut bind)
            .collect::<Result<Vec<_>>>()?
            .join(", ");
        (
            "accepted",
            "*".into(),
            format!("where {} not in ({values})", quote(&column()?)),
            format!("has only accepted values in {}", column()?),
        )
    } else if let Some(age) = fresh_within {
        let latest = format!("max({})", quote(&column()?));
        let clause = format!(
            "having {latest} is null or {latest} < cast($due as timestamp) - interval '{age}'"
        );
        (
            "fresh",
            format!("{latest} as latest"),
            clause,
            format!("has a {} within {age}", column()?),
        )
    } else if let Some(share) = max_drop {
        if !(0.0..1.0).contains(share) {
            return Err(Error::usage("`max_drop` is not a share")
                .fix("give a number from 0 to under 1, such as 0.2 for 20%")
                .about("max_drop"));
        }
        let clause = format!(
            "having count(*) < $previous_rows * (1 - {})",
            bind(&(*share).into())?
        );
        (
            "row_count",
            "count(*) as row_count, $previous_rows as previous_rows".into(),
            clause,
            format!("loses at most {} of its rows", words::percent(*share)),
        )
    } else {
        let bounds = [(min, "<"), (max, ">")]
            .into_iter()
            .filter_map(|(bound, beyond)| Some((bound.as_ref()?, beyond)));
        let beyond = bounds
            .map(|(bound, beyond)| Ok(format!("{} {beyond} {}", quote(&column()?), bind(bound)?)))
            .collect::<Result<Vec<_>>>()?;
        (
            "range",
            "*".into(),
            format!("where {}", beyond.join(" or ")),
            format!("has {} within its range", column()?),
        )
    };
    Ok(Test {
        kind,
        query: format!("select {selected} from {} {clause}", quote(&table)),
        promise: format!("{table} {promise}"),
    })
}
