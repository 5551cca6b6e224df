//! What jobs share: their tables' names, their sources, and their order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use marketkit_core::{Error, Result, TableRef, words};
use marketkit_delivery::exports::resolved;

use crate::order::sort;
use crate::{Job, Place, Project, RECONCILIATION, REJECTS, Role, Step, is_built_in};

/// Checks the names that jobs share, and puts each job after those that it follows.
pub(crate) fn arrange(project: &Project, mut jobs: Vec<Job>) -> Result<Vec<Job>> {
    let writers = writers(project, &jobs)?;
    mark_what_feeds_merges(&mut jobs);
    let names: Vec<String> = jobs.iter().map(|job| job.name.clone()).collect();
    let source_paths: Vec<&str> = project
        .file
        .sources
        .values()
        .map(|source| source.path.as_str())
        .collect();
    let mut paths = BTreeSet::new();
    for job in &mut jobs {
        let known = || project.file.sources.keys().chain(writers.keys());
        for step in job.all_steps() {
            let conditions = step
                .when
                .iter()
                .flat_map(|when| &when.reads)
                .map(|(_, table)| ("when", table));
            for (parameter, table) in step
                .reads
                .iter()
                .map(|(parameter, table)| (*parameter, table))
                .chain(conditions)
            {
                let table = TableRef::parse(table).name;
                if !is_built_in(&table) && !known().any(|name| *name == table) {
                    let parameter = if matches!(step.role, Role::Check(..)) {
                        "table"
                    } else {
                        parameter
                    };
                    return Err(step.locate(
                        Error::usage(format!("there is no table `{table}`"))
                            .fix(words::suggest(&table, known()))
                            .about(parameter),
                    ));
                }
            }
        }
        let (after, report) = (&job.file.after, &job.file.report);
        if let Some(index) = after.iter().position(|name| !names.contains(name)) {
            let error = Error::usage(format!("there is no job `{}`", after[index]));
            let error = error.fix(words::suggest(&after[index], &names));
            return Err(job.document.locate(&[], error.about(index).about("after")));
        }
        if let Some(index) = report.iter().position(|name| !writers.contains_key(name)) {
            let error = Error::usage(format!("there is no table `{}`", report[index]));
            return Err(job.locate_reported(
                index,
                error.fix(words::suggest(&report[index], writers.keys())),
            ));
        }
        if let Some(table) = job
            .file
            .suppresses
            .as_ref()
            .filter(|table| writers.get(*table) != Some(&job.name))
        {
            let error = Error::usage(format!("this job does not write `{table}`"))
                .fix("name the `barred` table of its `consent` step");
            return Err(job.document.locate(&[], error.about("suppresses")));
        }
        for (index, export) in job.file.export.iter().enumerate() {
            let is_known = known().any(|name| *name == export.table)
                || [REJECTS, RECONCILIATION].contains(&export.table.as_str());
            let is_taken = export
                .path
                .as_ref()
                .is_some_and(|path| !paths.insert(resolved(&project.root, path)));
            let checked = match () {
                () if !is_known => Err(Error::usage(format!(
                    "there is no table `{}`",
                    export.table
                ))
                .fix(words::suggest(&export.table, known()))
                .about("table")),
                () if is_taken => Err(Error::usage("two exports write this file")
                    .fix("give each its own")
                    .about("path")),
                () => export.check(&project.root, &source_paths),
            };
            checked.map_err(|error| Place::new(&job.document, "export", index).locate(error))?;
        }
        let exported = job.file.export.iter().map(|export| export.table.as_str());
        let reads: BTreeSet<String> = job
            .steps
            .iter()
            .flat_map(|step| step.tables_read())
            .chain(exported)
            .map(str::to_owned)
            .collect();
        job.after.extend(
            reads
                .iter()
                .chain(&job.file.report)
                .filter_map(|table| writers.get(table))
                .filter(|&writer| *writer != job.name)
                .cloned(),
        );
        job.loads = reads
            .into_iter()
            .filter(|table| project.file.sources.contains_key(table))
            .collect();
    }

    jobs.iter()
        .try_for_each(|job| refuse_timeless_inputs(job, &jobs, &writers))?;

    let needs: Vec<BTreeSet<usize>> = jobs
        .iter()
        .map(|job| {
            (0..names.len())
                .filter(|&index| job.after.contains(&names[index]))
                .collect()
        })
        .collect();
    let order = sort(&needs).map_err(|circle| {
        let error = Error::usage(format!(
            "the jobs {} follow one another",
            words::list(circle.iter().map(|&index| format!("`{}`", names[index])))
        ));
        let links = circle.iter().zip(circle.iter().cycle().skip(1));
        let reads: String = links
            .filter_map(|(&reader, &writer)| {
                let mut tables = jobs[reader].all_steps().flat_map(Step::tables_read);
                let table = tables.find(|&table| writers.get(table) == Some(&names[writer]))?;
                Some(format!(
                    "; jobs/{}.toml reads `{table}` from jobs/{}.toml",
                    names[reader], names[writer]
                ))
            })
            .collect();
        let fix =
            format!("move steps between them, so that only one reads the other's tables{reads}");
        jobs[circle[0]]
            .document
            .locate(&[], error.fix(fix).about("after"))
    })?;
    for &index in &order {
        jobs[index].lineage = needs[index]
            .iter()
            .flat_map(|&leader| &jobs[leader].lineage)
            .chain(&jobs[index].loads)
            .cloned()
            .collect();
    }
    // A source that no step reads is still there to be queried.
    let unread: Vec<String> = project
        .file
        .sources
        .keys()
        .filter(|source| jobs.iter().all(|job| !job.loads.contains(*source)))
        .cloned()
        .collect();
    jobs[order[0]].loads.extend(unread);
    jobs.sort_by_key(|job| order.iter().position(|&index| names[index] == job.name));
    Ok(jobs)
}

/// Another job's table has no past to go back to unless it is written by interval, so a backfill
/// would put today's rows under every day.
fn refuse_timeless_inputs(
    job: &Job,
    jobs: &[Job],
    writers: &BTreeMap<String, String>,
) -> Result<()> {
    let has_past = |table: &str| {
        jobs.iter()
            .flat_map(Job::interval_tables)
            .any(|own| own == table)
    };
    for step in job
        .with_needs(job.interval_steps())
        .into_iter()
        .map(|index| &job.steps[index])
    {
        if let Some((table, other)) = step
            .tables_read()
            .filter_map(|table| writers.get_key_value(table))
            .find(|(table, other)| **other != job.name && !has_past(table))
        {
            let error = Error::usage(format!(
                "this job writes by interval from `{table}`, which the job `{other}` has only as it is today"
            ));
            return Err(step.locate(
                error
                    .fix(format!("move these steps into jobs/{other}.toml, where past intervals can be computed"))
                    .about("name"),
            ));
        }
    }
    Ok(())
}

/// The job that writes each table.
fn writers(project: &Project, jobs: &[Job]) -> Result<BTreeMap<String, String>> {
    let (mut writers, mut step_names) = (BTreeMap::new(), BTreeSet::new());
    for job in jobs {
        for (list, step) in [&job.steps, &job.handlers]
            .into_iter()
            .enumerate()
            .flat_map(|(list, steps)| steps.iter().map(move |step| (list, step)))
        {
            let clash = |cause: String| {
                Err(step.locate(Error::usage(cause).fix("choose another name").about("name")))
            };
            if !step_names.insert(step.name()) {
                return clash(format!("two steps are called `{}`", step.name()));
            }
            for (index, table) in step.tables.iter().enumerate() {
                match writers.insert(table.clone(), (job.name.clone(), list)) {
                    _ if project.file.sources.contains_key(table) => {
                        return clash(format!("`{table}` is a source, which steps cannot write"));
                    }
                    Some((other, other_list))
                        if index > 0 || (&other, other_list) != (&job.name, list) =>
                    {
                        return clash(format!("`{table}` is already written in the job `{other}`"));
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(writers
        .into_iter()
        .map(|(table, (job, _))| (table, job))
        .collect())
}

fn mark_what_feeds_merges(jobs: &mut [Job]) {
    let mut steps = Vec::from_iter(jobs.iter_mut().flat_map(|job| &mut job.steps));
    let mut is_settled = false;
    while !is_settled {
        let mut merges: BTreeMap<String, BTreeSet<Vec<String>>> = BTreeMap::new();
        for step in &steps {
            let has_own_order = step.properties.sorts || step.properties.is_unordered;
            for (_, table) in step.reads.iter().filter(|_| !has_own_order) {
                let of_table = merges.entry(TableRef::parse(table).name).or_default();
                for mut key in step.merged_by.iter().cloned() {
                    let copies = step.properties.only_copies.as_ref();
                    key.retain(|column| copies.is_none_or(|copies| copies.contains(column)));
                    of_table.insert(key);
                }
            }
        }
        is_settled = true;
        for step in &mut steps {
            let fed = step.tables.iter().filter_map(|table| merges.get(table));
            let fed = BTreeSet::from_iter(fed.flatten().cloned());
            if !fed.is_subset(&step.merged_by) {
                Arc::make_mut(step).plan.merged_by.extend(fed);
                is_settled = false;
            }
        }
    }
}
