//! `marketkit query`: a statement on a project's tables and on files, and where its result goes.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use marketkit_core::prelude::*;
use marketkit_runner::{Engine, FileFormat, Project, in_query, replace_file, write_file};
use marketkit_sql::{Sql, Statement, type_name};

use super::arguments::{Format, Query, ResultFormat};
use super::terminal::say;
use super::{Stages, open, output};

pub(super) fn run(query: &Query, folder: &Path, stages: Stages) -> Result<()> {
    let format = format(query)?;
    let statement = Statement::parse(&query.sql).map_err(|error| in_query(&query.sql, error))?;
    let (tables, has_files) = match &statement {
        Statement::Select(sql) | Statement::Describe(sql) => {
            (sql.tables().collect(), sql.files().next().is_some())
        }
        Statement::ShowTables => (Vec::new(), false),
    };
    if !has_files && !query.set.is_empty() {
        return Err(
            Error::usage("--set says how to read a file, and the query names none")
                .fix("leave it out, or change the project with `marketkit set`"),
        );
    }
    let needs_project = !tables.is_empty() || matches!(statement, Statement::ShowTables);
    let engine = open(if needs_project || folder.join("marketkit.toml").exists() {
        Project::load_to_read(folder, stages)?
    } else {
        Project::empty(folder, stages)?
    })?;

    let (rows, files) = answer(&engine, &query.sql, &query.set)?;
    match (&query.output, as_text(format)) {
        (Some(path), _) => {
            engine.check_output(path, &files)?;
            save(&rows, path, format, engine.project.timezone)?;
            say(&format!(
                "wrote {} to {}",
                words::counted(rows.height(), "row"),
                path.display()
            ));
        }
        (None, text) => output::print_table(&rows, text.unwrap_or(Format::Table))?,
    }
    let is_for_people = format == ResultFormat::Table && matches!(statement, Statement::Select(_));
    if is_for_people && engine.reads_simulated(&tables)? {
        say("note: this comes from simulated data");
    }
    Ok(())
}

/// The result of the statement `text`, and the files that it read with these `settings`, each as
/// `KEY=VALUE`.
pub fn answer(
    engine: &Engine,
    text: &str,
    settings: &[String],
) -> Result<(DataFrame, Vec<PathBuf>)> {
    let mut files = Vec::new();
    let mut plan = |sql: &Sql| {
        let (mut tables, context) = engine.tables(sql.tables())?;
        for (key, path) in sql.files() {
            let spec = marketkit_scaffold::reading_settings(&engine.file_spec(path)?, settings)?;
            let (rows, read) = engine
                .read_files(&spec)
                .map_err(marketkit_scaffold::as_flags)?;
            tables.0.insert(key.into(), rows);
            files.extend(read);
        }
        sql.plan(&tables, &context)
            .map_err(|error| in_query(text, error))
    };
    let rows = match Statement::parse(text).map_err(|error| in_query(text, error))? {
        Statement::ShowTables => engine.table_list()?,
        Statement::Select(sql) => frame::collect(plan(&sql)?)?,
        Statement::Describe(sql) => {
            let schema = frame::schema_of(&plan(&sql)?)?;
            DataFrame::new_infer_height(vec![
                frame::text_column("column_name", schema.iter_names()),
                frame::text_column("column_type", schema.iter_values().map(type_name)),
            ])?
        }
    };
    Ok((rows, files))
}

fn format(query: &Query) -> Result<ResultFormat> {
    let given = query.format.or(query.json.then_some(ResultFormat::Json));
    match (given, &query.output) {
        (Some(format), None) if as_text(format).is_none() => {
            Err(Error::usage("that format is not text, so it needs a file")
                .fix("add --output FILE"))
        }
        (Some(format), _) => Ok(format),
        (None, None) => Ok(ResultFormat::Table),
        (None, Some(path)) => {
            let ending = path.extension().unwrap_or_default().to_string_lossy();
            ResultFormat::from_str(&ending, true).map_err(|_| {
                Error::usage(format!("{} does not say a format", path.display()))
                    .fix("end it in .csv, .json, .parquet or .xlsx, or add --format")
            })
        }
    }
}

fn as_text(format: ResultFormat) -> Option<Format> {
    match format {
        ResultFormat::Table => Some(Format::Table),
        ResultFormat::Csv => Some(Format::Csv),
        ResultFormat::Json => Some(Format::Json),
        ResultFormat::Parquet | ResultFormat::Xlsx => None,
    }
}

fn save(rows: &DataFrame, path: &Path, format: ResultFormat, timezone: Tz) -> Result<()> {
    let whole = std::path::absolute(path).map_err(|error| Error::io("write", path, error))?;
    let format = match (as_text(format), format) {
        (Some(text), _) => {
            return replace_file(&whole, |out| output::write(out, rows, text)).map_err(|error| {
                Error::io("write", path, error)
                    .fix("close the file if it is open, and check the folder's permissions")
            });
        }
        (None, ResultFormat::Xlsx) => FileFormat::Xlsx,
        (None, _) => FileFormat::Parquet,
    };
    write_file(&whole, format, [Ok(rows.clone())].into_iter(), timezone)
}
