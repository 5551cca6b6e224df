//! Alerts are stored in the commit of what they are about, and delivered afterwards until they arrive.

mod deliver;

use marketkit_core::polars::prelude::DataFrame;
use marketkit_core::{Error, Result, frame, words};
use marketkit_store::{Alert, Commit, Event, Severity};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value, json};

use crate::Engine;
use crate::project::config::{AlertSpec, Occasion, ProjectFile};
use crate::project::{Job, check_name};

const SUBJECT: &str = "[marketkit] {{ job }}: {{ alert }}";
const BODY: &str =
    "{{ message }}\n{% for row in rows %}\n{% for name in row %}{{ name }}: {{ row[name] }}\n{% endfor %}{% endfor %}";
const MAX_ROWS: usize = 20;

/// What an alert's templates can say.
pub(crate) struct Notice<'a> {
    job: &'a Job,
    run: Option<i64>,
    message: String,
    rows: Vec<Map<String, Value>>,
    row_count: usize,
}

impl<'a> Notice<'a> {
    pub fn new(job: &'a Job, run: Option<i64>, message: String) -> Self {
        let message = if job.is_guarded {
            "The job reads protected data, so the details are only in `marketkit events`.".into()
        } else {
            message
        };
        Self { job, run, message, rows: Vec::new(), row_count: 0 }
    }

    /// With the first of `rows`, which number `row_count` in all.
    pub fn with_rows(self, rows: &DataFrame, row_count: usize) -> Self {
        let cell = |row: usize, column: &marketkit_core::polars::prelude::Column| {
            let text = column.get(row).ok().and_then(|value| frame::text(&value)).unwrap_or_default();
            (column.name().to_string(), words::printable(&text.chars().take(500).collect::<String>()).into())
        };
        let rows = (0..rows.height().min(MAX_ROWS))
            .map(|row| rows.columns().iter().map(|column| cell(row, column)).collect())
            .collect();
        Self { rows, row_count, ..self }
    }
}

fn render(template: &str, values: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.render_str(template, Serde(values))
}

fn values(alert: &str, job: &str, notice: Option<&Notice>) -> Value {
    json!({
        "alert": alert,
        "job": job,
        "run_id": notice.and_then(|notice| notice.run),
        "message": notice.map_or("", |notice| &notice.message),
        "rows": notice.map_or(&[][..], |notice| &notice.rows),
        "row_count": notice.map_or(0, |notice| notice.row_count),
    })
}

/// Checks an alert against the project's settings and the names of its `jobs`.
pub(crate) fn check(alert: &AlertSpec, file: &ProjectFile, jobs: &[String]) -> Result<()> {
    let refuse = |key: &str, cause: &str, fix: &str| Err(Error::usage(cause).fix(fix).about(key));
    check_name(&alert.name).map_err(|error| error.about("name"))?;
    match &alert.job {
        _ if file.alert.iter().filter(|other| other.name == alert.name).count() > 1 => {
            return refuse("name", "two alerts have this name", "choose another");
        }
        _ if (alert.on == Occasion::Query) != alert.query.is_some() => {
            return refuse("on", "`on = \"query\"` and `query` go together", "give both or neither");
        }
        _ if (alert.on == Occasion::Delay) != alert.after.is_some() => {
            return refuse("on", "`on = \"delay\"` and `after` go together", "give both or neither");
        }
        Some(job) if !jobs.contains(job) => {
            return refuse("job", &format!("there is no job `{job}`"), &words::suggest(job, jobs));
        }
        None if alert.on == Occasion::Query && jobs.len() > 1 => {
            return refuse("name", "the alert does not say in which job its query runs", "add `job = \"…\"`");
        }
        _ => {}
    }
    if alert.webhook.as_ref().is_some_and(|url| alert.webhook_env.is_some() || crate::web::parse_url(url).is_none()) {
        return refuse(
            "webhook",
            "this is not a webhook",
            "give either `webhook`, an http or https URL, or `webhook_env`",
        );
    }
    for (index, address) in alert.mail.iter().enumerate() {
        deliver::recipient(address, &file.mail).map_err(|error| error.about(index).about("mail"))?;
    }
    for (key, template) in [("subject", &alert.subject), ("body", &alert.body)] {
        let environment = Environment::new();
        let names = environment
            .template_from_str(template.as_deref().unwrap_or_default())
            .map(|template| template.undeclared_variables(false));
        let names = names.map_err(|error| {
            Error::usage(format!("the template cannot be read: {error}")).fix("correct its Jinja syntax").about(key)
        })?;
        let known = values("", "", None);
        if let Some(name) = names.iter().find(|name| known.get(name).is_none()) {
            return refuse(
                key,
                &format!("the template uses `{name}`, which an alert does not have"),
                &words::suggest(name, known.as_object().into_iter().flat_map(Map::keys)),
            );
        }
    }
    Ok(())
}

impl Engine {
    /// Prints an event and adds it to `commit`, if it is as severe as the project's log level.
    pub(crate) fn log(
        &self,
        commit: &mut Commit,
        job: Option<&Job>,
        run: Option<i64>,
        severity: Severity,
        message: String,
    ) {
        self.say(severity, &message);
        self.log_quietly(commit, job, run, severity, message);
    }

    pub(crate) fn log_quietly(
        &self,
        commit: &mut Commit,
        job: Option<&Job>,
        run: Option<i64>,
        severity: Severity,
        message: String,
    ) {
        if severity >= self.project.file.log_level {
            commit.events.push(Event { at: self.now(), run, job: job.map(|job| job.name.clone()), severity, message });
        }
    }

    pub(crate) fn alerts_on<'a>(&'a self, occasion: Occasion, job: &'a Job) -> impl Iterator<Item = &'a AlertSpec> {
        self.project
            .file
            .alert
            .iter()
            .filter(move |alert| alert.on == occasion && alert.job.as_ref().is_none_or(|name| *name == job.name))
    }

    pub(crate) fn raise_all(&self, commit: &mut Commit, occasion: Occasion, notice: &Notice) {
        self.alerts_on(occasion, notice.job).for_each(|alert| self.raise(commit, alert, notice));
    }

    pub(crate) fn raise(&self, commit: &mut Commit, alert: &AlertSpec, notice: &Notice) {
        let values = values(&alert.name, &notice.job.name, Some(notice));
        // A template that fails on this data must not swallow the alert.
        let text = |own: &Option<String>, standard: &str| {
            let standard = || render(standard, &values).unwrap_or_default();
            own.as_ref().map_or_else(standard, |own| {
                render(own, &values)
                    .unwrap_or_else(|error| format!("{} (its own template failed: {error})", standard()))
            })
        };
        let (subject, body) = (text(&alert.subject, SUBJECT), text(&alert.body, BODY));
        let subject = subject.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
        let channels =
            [("mail", !alert.mail.is_empty()), ("webhook", alert.webhook.is_some() || alert.webhook_env.is_some())];
        let mut channels: Vec<&str> =
            channels.into_iter().filter(|(_, is_used)| *is_used).map(|(channel, _)| channel).collect();
        if channels.is_empty() {
            channels.push("none");
        }
        for channel in channels {
            let (job, name) = (notice.job.name.clone(), alert.name.clone());
            commit.alerts.push(Alert {
                raised_at: self.now(),
                run: notice.run,
                job,
                name,
                channel: channel.into(),
                subject: subject.clone(),
                body: body.clone(),
            });
        }
    }
}
