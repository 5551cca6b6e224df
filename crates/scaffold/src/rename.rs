//! A template's job under other names. Only values that name a table change, and comments and
//! layout stay.

use std::collections::{BTreeMap, BTreeSet};

use marketkit_core::{Result, StageKind, TableRef};
use marketkit_project::repeated_step_name;
use marketkit_sql::{Sql, rename_tables};
use toml_edit::{InlineTable, Value};

use crate::toml_file::{TomlFile, entries, strings};

/// Old names and new.
pub(crate) type Renames = BTreeMap<String, String>;

/// The `job` without the steps and checks that are `reused`.
pub(crate) fn without_steps(job: &str, reused: &BTreeSet<String>) -> Result<String> {
    if reused.is_empty() {
        return Ok(job.into());
    }
    let mut file = TomlFile::parse(job)?;
    let root = file.root();
    for (list, prefix) in [("step", ""), ("on_error", ""), ("check", "check_")] {
        for (index, entry) in entries(&root, list).into_iter().enumerate() {
            if name_of(entry).is_some_and(|name| reused.contains(&format!("{prefix}{name}"))) {
                file.remove_entry(list, index);
            }
        }
    }
    Ok(file.finish())
}

pub(crate) fn has_steps(job: &str) -> Result<bool> {
    Ok(steps(&TomlFile::parse(job)?.root()).next().is_some())
}

/// The name of each step with `for_each`, and the names of the steps that it makes.
pub(crate) fn repeated_steps(job: &str) -> Result<Vec<(String, Vec<String>)>> {
    let root = TomlFile::parse(job)?.root();
    let repeated = |step: &InlineTable| {
        let name = name_of(step)?;
        let step_of = |item: &Value| {
            let item = to_json(item, &|text| text.as_str().into());
            repeated_step_name(
                name,
                &item
                    .as_str()
                    .map_or_else(|| item.to_string(), str::to_owned),
            )
        };
        Some((
            name.to_owned(),
            step.get("for_each")?
                .as_array()?
                .iter()
                .map(step_of)
                .collect(),
        ))
    };
    Ok(steps(&root).filter_map(repeated).collect())
}

/// The names of the files in sql/ that the steps of `job` read.
pub(crate) fn query_files(job: &str) -> Result<BTreeSet<String>> {
    let root = TomlFile::parse(job)?.root();
    Ok(steps(&root)
        .flat_map(InlineTable::iter)
        .filter_map(|(key, value)| query_file(key, value))
        .map(str::to_owned)
        .collect())
}

/// Where the template's `sql/NAME.sql` goes. A file that is named after a table follows it.
pub(crate) fn query_path(name: &str, renames: &Renames) -> String {
    let by_table = || format!("sql/{}.sql", renames.get(name).map_or(name, String::as_str));
    renames
        .get(&format!("sql/{name}.sql"))
        .cloned()
        .unwrap_or_else(by_table)
}

/// The names of the alerts in what a template adds to `marketkit.toml`.
pub(crate) fn alert_names(additions: &str) -> Result<Vec<String>> {
    let root = TomlFile::parse(additions)?.root();
    Ok(entries(&root, "alert")
        .into_iter()
        .filter_map(name_of)
        .map(str::to_owned)
        .collect())
}

/// Renames the tables of one job.
pub(crate) struct Renamer {
    /// Only the names that change.
    pub renames: Renames,
    stages: &'static [StageKind],
}

impl Renamer {
    pub fn new(job: &str, renames: &Renames, stages: &'static [StageKind]) -> Result<Self> {
        let mut renames = renames.clone();
        renames.retain(|old, new| old != new);
        if !renames.is_empty() {
            // The prefix goes to a check's name, and so its table is `check_PREFIX_NAME`.
            for name in entries(&TomlFile::parse(job)?.root(), "check")
                .into_iter()
                .filter_map(name_of)
            {
                let table = format!("check_{name}");
                if let Some(new) = renames.get_mut(&table) {
                    *new = format!("check_{}", new.replace(&table, name));
                }
            }
        }
        Ok(Self { renames, stages })
    }

    pub fn job(&self, job: &str) -> Result<String> {
        if self.renames.is_empty() {
            return Ok(job.into());
        }
        let mut file = TomlFile::parse(job)?;
        let root = file.root();
        let mut with_table = [entries(&root, "check"), entries(&root, "export")].concat();
        with_table.extend(root.get("returns").and_then(Value::as_inline_table));
        let tables = with_table
            .into_iter()
            .flat_map(|entry| values(entry, &["table"]));
        for table in tables.chain(values(&root, &["report", "suppresses"])) {
            self.table(&mut file, table);
        }
        for step in steps(&root) {
            self.step(&mut file, step, &root)?;
        }
        for check in entries(&root, "check") {
            let new = name_of(check).and_then(|name| {
                self.renames
                    .get(&format!("check_{name}"))?
                    .strip_prefix("check_")
            });
            if let Some((name, new)) = check.get("name").zip(new) {
                file.replace(name, new);
            }
            self.queries(&mut file, check, &["query", "agrees_with"])?;
        }
        Ok(file.finish())
    }

    /// What a template adds to `marketkit.toml`. `alerts` has the new names of its alerts.
    pub fn additions(&self, additions: &str, alerts: &Renames) -> Result<String> {
        let mut file = TomlFile::parse(additions)?;
        let root = file.root();
        for alert in entries(&root, "alert") {
            if let Some((name, new)) = alert
                .get("name")
                .zip(name_of(alert).and_then(|name| alerts.get(name)))
            {
                file.replace(name, new);
            }
            self.queries(&mut file, alert, &["query"])?;
        }
        let budgets = root
            .get("privacy")
            .and_then(Value::as_inline_table)
            .into_iter()
            .flatten();
        for budget in budgets.filter_map(|(_, budget)| budget.as_inline_table()) {
            values(budget, &["sources"])
                .into_iter()
                .for_each(|source| self.table(&mut file, source));
        }
        Ok(file.finish())
    }

    /// SQL that cannot be parsed stays, so that the project's check shows the mistake in its file.
    pub fn query(&self, query: &str) -> Result<String> {
        if self.renames.is_empty() || Sql::parse(query).is_err() {
            return Ok(query.into());
        }
        rename_tables(query, &self.renames)
    }

    fn step(&self, file: &mut TomlFile, step: &InlineTable, root: &InlineTable) -> Result<()> {
        let stage = step.get("stage").and_then(Value::as_str);
        let Some(kind) = self.stages.iter().find(|kind| Some(kind.name) == stage) else {
            return Ok(());
        };
        for (key, value) in step {
            if let Some(name) = query_file(key, value) {
                file.replace(value, &query_path(name, &self.renames));
            }
            let is_table =
                ["name", "into"].contains(&key) || kind.tables.iter().any(|own| own.name == key);
            for text in strings(value) {
                let names = resolve(text, step, root);
                if names.iter().any(|name| self.new_name(name).is_some())
                    && (is_table || is_input(kind, step, root, text))
                {
                    names.into_iter().for_each(|name| self.table(file, name));
                }
            }
        }
        if let Some(when) = step.get("when") {
            let condition = when.as_str().unwrap_or_default();
            let start = if Sql::parse(condition).is_ok() {
                ""
            } else {
                "select "
            };
            file.replace(
                when,
                &self.query(&format!("{start}{condition}"))?[start.len()..],
            );
        }
        self.queries(file, step, kind.query.as_slice())
    }

    fn queries(&self, file: &mut TomlFile, entry: &InlineTable, keys: &[&str]) -> Result<()> {
        for query in values(entry, keys) {
            file.replace(query, &self.query(query.as_str().unwrap_or_default())?);
        }
        Ok(())
    }

    fn table(&self, file: &mut TomlFile, table: &Value) {
        if let Some(new) = self.new_name(table) {
            file.replace(table, &new);
        }
    }

    /// With any snapshot that the old one names.
    fn new_name(&self, table: &Value) -> Option<String> {
        let TableRef { name, version } = TableRef::parse(table.as_str()?);
        Some(
            TableRef {
                name: self.renames.get(&name)?.clone(),
                version,
            }
            .to_string(),
        )
    }
}

/// Whether the string `text` among a step's parameters names a table: with another in its place,
/// the stage would read that. One list may hold both tables and columns, which only the stage can
/// tell apart.
fn is_input(kind: &StageKind, step: &InlineTable, root: &InlineTable, text: &Value) -> bool {
    const OTHER: &str = "some_other_table";
    let fill = |own: &Value| match resolve(own, step, root).first() {
        _ if std::ptr::eq(own, text) => OTHER.into(),
        Some(value) => to_json(value, &|text| text.as_str().into()),
        None => serde_json::Value::Null,
    };
    let schema = kind.json_schema();
    let parameters = step
        .iter()
        .filter(|(key, _)| schema["properties"].get(key).is_some());
    let step = kind.configure(
        parameters
            .map(|(key, value)| (key, to_json(value, &fill)))
            .collect(),
    );
    step.and_then(|step| step.inputs())
        .is_ok_and(|inputs| inputs.iter().any(|input| input.table == OTHER))
}

/// The values that `$item` or another variable stands for, or else `text` itself.
fn resolve<'t>(text: &'t Value, step: &'t InlineTable, root: &'t InlineTable) -> Vec<&'t Value> {
    match text.as_str().and_then(|text| text.strip_prefix('$')) {
        Some("item") if let Some(Value::Array(items)) = step.get("for_each") => {
            items.iter().collect()
        }
        Some(name) => vec![
            root.get("variables")
                .and_then(|all| all.as_inline_table()?.get(name))
                .unwrap_or(text),
        ],
        None => vec![text],
    }
}

fn to_json(value: &Value, of_string: &dyn Fn(&Value) -> serde_json::Value) -> serde_json::Value {
    match value {
        Value::String(_) => of_string(value),
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(truth) => (*truth.value()).into(),
        Value::Datetime(time) => time.value().to_string().into(),
        Value::Array(items) => items.iter().map(|item| to_json(item, of_string)).collect(),
        Value::InlineTable(table) => table
            .iter()
            .map(|(key, item)| (key, to_json(item, of_string)))
            .collect(),
    }
}

fn steps(root: &InlineTable) -> impl Iterator<Item = &InlineTable> {
    entries(root, "step")
        .into_iter()
        .chain(entries(root, "on_error"))
}

fn name_of(entry: &InlineTable) -> Option<&str> {
    entry.get("name")?.as_str()
}

/// The strings under any of `keys`.
fn values<'t>(entry: &'t InlineTable, keys: &[&str]) -> Vec<&'t Value> {
    keys.iter()
        .filter_map(|key| entry.get(key))
        .flat_map(strings)
        .collect()
}

/// The `NAME` in `query_file = "sql/NAME.sql"`.
fn query_file<'t>(key: &str, value: &'t Value) -> Option<&'t str> {
    let path = value.as_str().filter(|_| key.ends_with("_file"))?;
    path.trim_start_matches("./")
        .strip_prefix("sql/")?
        .strip_suffix(".sql")
}
