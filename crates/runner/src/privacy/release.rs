//! A private step: replayed if it has been answered, and otherwise paid for and stored in one
//! commit.

use marketkit_core::prelude::*;
use marketkit_core::privacy::{Disclosure, Terms};
use marketkit_exec::{Produced, StepState, Task};
use marketkit_project::Route;
use marketkit_project::Step;
use marketkit_store::rows::{digest, fingerprint};
use marketkit_store::{Commit, Record, Severity};
use serde_json::json;

use super::ledger::{Account, Spend, rounded};
use crate::run::Run;

impl Run<'_> {
    /// On the run's own thread and under the writer's lock, so that no two releases see the same
    /// balance.
    pub(crate) fn release(&self, step: &Step, task: &Task) -> Result<Produced> {
        let stage = step
            .stage(&task.context.variables)
            .map_err(|error| step.locate(error))?;
        let disclosure = stage
            .properties()
            .disclosure
            .filter(|_| self.id.is_some() && !self.is_of_the_past());
        let disclosure = disclosure.ok_or_else(|| {
            let error = Error::usage("a private step cannot be run for past intervals");
            step.locate(error.fix("keep it in a job without steps that write by interval"))
        })?;
        let route = self.engine.project.paid_route(step, &disclosure)?;
        self.require_own_person(step, &disclosure.person, &route)?;
        (stage
            .inputs()
            .and_then(|inputs| self.answer(step, task, &inputs, &disclosure, &route)))
        .map_err(|error| step.locate(error))
    }

    /// Each person is bounded only if the column that names them is the protected source's own,
    /// whatever it is called.
    fn require_own_person(&self, step: &Step, person: &str, route: &Route) -> Result<()> {
        let tracing = self.trace()?;
        let (project, input) = (
            &self.engine.project,
            step.tables_read().next().unwrap_or_default(),
        );
        let is_protected = |table: &str| {
            route.payers.iter().any(|name| {
                project.file.privacy[*name]
                    .sources
                    .iter()
                    .any(|own| own == table)
            })
        };
        let source = tracing.lineage(input)?.column(person).copy_of;
        // The room's join makes its own ids.
        if route.join.is_some()
            || source.is_some_and(|source| *source.name == *person && is_protected(&source.table))
        {
            return Ok(());
        }
        let error = Error::usage(format!(
            "`{person}` in `{input}` is not the protected source's column of that name"
        ));
        Err(step.locate(error.fix("select that column as it is").about("person")))
    }

    fn answer(
        &self,
        step: &Step,
        task: &Task,
        inputs: &[Input],
        disclosure: &Disclosure,
        route: &Route,
    ) -> Result<Produced> {
        let (project, store) = (&self.engine.project, self.store);
        let mut accounts = route
            .payers
            .iter()
            .map(|name| Ok((*name, Account::open(project, store, name)?)))
            .collect::<Result<Vec<_>>>()?;
        let terms = self.terms(route)?;
        terms
            .iter()
            .try_for_each(|terms| require_allowed(terms, disclosure, &route.lookups))?;

        // By what is asked and of which rows, so that no renaming, reordering or rollback makes it
        // a new question.
        let rows = inputs.iter().map(|input| {
            let columns: Vec<Expr> = input
                .fields
                .iter()
                .map(|field| frame::named(&field.name))
                .collect();
            digest(task.inputs[&input.table].scan(&task.files)?.select(columns))
        });
        let key = format!(
            "privacy/release/{}",
            fingerprint(
                json!([
                    step.kind.name,
                    disclosure.question,
                    rows.collect::<Result<Vec<_>>>()?
                ])
                .to_string()
            )
        );
        if let Some(record) = store.record(&key)? {
            return replay(task, &record, &disclosure.title);
        }

        for (name, account) in &mut accounts {
            account.ledger.owners_limit = terms
                .iter()
                .map(|own| (own.budget, own.delta_budget))
                .reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
            if !account.affords(disclosure.cost) {
                let (spent, (epsilon, delta)) = (rounded(account.spent(None)), account.limit());
                let whose = if terms.is_empty() {
                    ""
                } else {
                    ", or its owners have to allow more"
                };
                return Err(Error::failed(format!(
                    "this would overdraw the privacy budget of `{name}`: it has spent {spent} of an epsilon of {epsilon} (with a delta of {delta:e}), and the release costs {} and {:e}",
                    disclosure.cost.epsilon, disclosure.cost.delta
                ))
                .fix(format!("no noise was drawn, and the last release stands; use a smaller `epsilon` or `delta`{whose}"))
                .about("epsilon"));
            }
        }
        let produced = task.produce()?;
        let outputs = step
            .tables
            .iter()
            .enumerate()
            .map(|(place, table)| (place.to_string(), produced.state.output(table)))
            .collect();
        let mut commit = Commit {
            records: [(
                key,
                Some(Record {
                    contents: outputs,
                    ..Record::of(&produced.state.findings)?
                }),
            )]
            .into(),
            ..Commit::default()
        };
        let mut balances = Vec::new();
        for (name, mut account) in accounts {
            account.ledger.spends.push(Spend {
                at: self.engine.now(),
                step: step.name().into(),
                cost: disclosure.cost,
            });
            balances.push(format!(
                "{name} has {} left",
                rounded(account.limit().0 - account.spent(None))
            ));
            commit
                .records
                .insert(account.key, Some(Record::of(&account.ledger)?));
        }
        let message = format!(
            "{} spent epsilon {}; {}",
            step.name(),
            disclosure.cost.epsilon,
            words::list(balances)
        );
        self.engine.log_quietly(
            &mut commit,
            Some(self.job),
            self.id,
            Severity::Info,
            message.clone(),
        );
        store.commit(&commit)?;
        self.engine.say(Severity::Info, &message);
        Ok(produced)
    }

    fn terms(&self, route: &Route) -> Result<Vec<Terms>> {
        let Some(join) = route.join else {
            return Ok(Vec::new());
        };
        let stored = Context {
            model: self.state(join)?.and_then(|state| state.model),
            ..self.engine.project.context()
        };
        stored.stored_model()?.ok_or_else(|| {
            Error::failed(format!("`{}` has not run", join.name())).fix("run its job first")
        })
    }
}

fn replay(task: &Task, record: &Record, title: &str) -> Result<Produced> {
    if let Some(table) = task.step.tables.get(record.contents.len()) {
        return Err(Error::usage(format!(
            "this question has been answered, without the table `{table}`"
        ))
        .fix("remove that table until the data changes"));
    }
    let mut findings: Findings = record.read()?;
    findings
        .exhibits
        .iter_mut()
        .for_each(|exhibit| exhibit.chart.title = title.into());
    let outputs = task
        .step
        .tables
        .iter()
        .enumerate()
        .map(|(place, table)| (table.clone(), record.parts(&place.to_string())))
        .collect();
    let state = StepState {
        outputs,
        findings,
        ..task.blank()
    };
    let state = StepState {
        sets: task.variables_from(&state.output(&task.step.tables[0]))?,
        ..state
    };
    Ok(Produced {
        state,
        continues: false,
        shortcut: Some("replayed the stored release, at no cost".into()),
    })
}

fn require_allowed(terms: &Terms, disclosure: &Disclosure, lookups: &[String]) -> Result<()> {
    let uses = [
        ("group by", &disclosure.groups[..], &terms.groups),
        ("add up", &disclosure.measures, &terms.measures),
        ("look up", lookups, &terms.lookups),
    ];
    for (verb, used, allowed) in uses {
        if let Some(column) = used
            .iter()
            .find(|column| terms.columns().any(|own| own == *column) && !allowed.contains(column))
        {
            return Err(Error::usage(format!(
                "{} does not allow the room to {verb} `{column}`",
                terms.owner
            ))
            .fix(format!(
                "it allows that for {}; ask it for a package with other terms",
                words::list(allowed)
            )));
        }
    }
    Ok(())
}
