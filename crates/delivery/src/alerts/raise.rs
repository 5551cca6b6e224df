//! An alert's subject and text, from its templates.

use marketkit_core::prelude::*;
use marketkit_store::Alert;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value, json};

use super::spec::{AlertSpec, MailSpec, Occasion, recipient};
use crate::web::parse_url;

const SUBJECT: &str = "[marketkit] {{ job }}: {{ alert }}";
const BODY: &str = "{{ message }}\n{% for row in rows %}\n{% for name in row %}{{ name }}: {{ row[name] }}\n{% endfor %}{% endfor %}";
const MAX_ROWS: usize = 20;

/// What an alert's templates can say.
pub struct Notice<'a> {
    job: &'a str,
    run: Option<i64>,
    message: String,
    rows: Vec<Map<String, Value>>,
    row_count: usize,
}

impl<'a> Notice<'a> {
    pub fn new(job: &'a str, run: Option<i64>, message: String) -> Self {
        Self {
            job,
            run,
            message,
            rows: Vec::new(),
            row_count: 0,
        }
    }

    /// With the first of `rows`, which number `row_count` in all.
    pub fn with_rows(self, rows: &DataFrame, row_count: usize) -> Self {
        let cell = |row: usize, column: &marketkit_core::polars::prelude::Column| {
            let text = column
                .get(row)
                .ok()
                .and_then(|value| frame::text(&value))
                .unwrap_or_default();
            (
                column.name().to_string(),
                words::printable(&text.chars().take(500).collect::<String>()).into(),
            )
        };
        let rows = (0..rows.height().min(MAX_ROWS))
            .map(|row| {
                rows.columns()
                    .iter()
                    .map(|column| cell(row, column))
                    .collect()
            })
            .collect();
        Self {
            rows,
            row_count,
            ..self
        }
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

impl AlertSpec {
    /// Checks it against `all` the project's alerts, its `mail` settings and the names of its
    /// `jobs`.
    pub fn check(&self, all: &[Self], mail: &MailSpec, jobs: &[String]) -> Result<()> {
        let refuse =
            |key: &str, cause: &str, fix: &str| Err(Error::usage(cause).fix(fix).about(key));
        match &self.job {
            _ if all.iter().filter(|other| other.name == self.name).count() > 1 => {
                return refuse("name", "two alerts have this name", "choose another");
            }
            _ if (self.on == Occasion::Query) != self.query.is_some() => {
                return refuse(
                    "on",
                    "`on = \"query\"` and `query` go together",
                    "give both or neither",
                );
            }
            _ if (self.on == Occasion::Delay) != self.after.is_some() => {
                return refuse(
                    "on",
                    "`on = \"delay\"` and `after` go together",
                    "give both or neither",
                );
            }
            Some(job) if !jobs.contains(job) => {
                return refuse(
                    "job",
                    &format!("there is no job `{job}`"),
                    &words::suggest(job, jobs),
                );
            }
            None if self.on == Occasion::Query && jobs.len() > 1 => {
                return refuse(
                    "name",
                    "the alert does not say in which job its query runs",
                    "add `job = \"…\"`",
                );
            }
            _ => {}
        }
        if self
            .webhook
            .as_ref()
            .is_some_and(|url| self.webhook_env.is_some() || parse_url(url).is_none())
        {
            return refuse(
                "webhook",
                "this is not a webhook",
                "give either `webhook`, an http or https URL, or `webhook_env`",
            );
        }
        for (index, address) in self.mail.iter().enumerate() {
            recipient(address, mail).map_err(|error| error.about(index).about("mail"))?;
        }
        for (key, template) in [("subject", &self.subject), ("body", &self.body)] {
            let environment = Environment::new();
            let names = environment
                .template_from_str(template.as_deref().unwrap_or_default())
                .map(|template| template.undeclared_variables(false));
            let names = names.map_err(|error| {
                Error::usage(format!("the template cannot be read: {error}"))
                    .fix("correct its Jinja syntax")
                    .about(key)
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

    /// Whether it is raised on this `occasion` for `job`.
    pub fn watches(&self, occasion: Occasion, job: &str) -> bool {
        self.on == occasion && self.job.as_ref().is_none_or(|name| name == job)
    }

    /// What to store with the commit that `notice` is about: an alert for each of its channels.
    pub fn raise(&self, notice: &Notice, now: i64) -> Vec<Alert> {
        let values = values(&self.name, notice.job, Some(notice));
        // A template that fails on this data must not swallow the alert.
        let text = |own: &Option<String>, standard: &str| {
            let standard = || render(standard, &values).unwrap_or_default();
            own.as_ref().map_or_else(standard, |own| {
                render(own, &values).unwrap_or_else(|error| {
                    format!("{} (its own template failed: {error})", standard())
                })
            })
        };
        let (subject, body) = (text(&self.subject, SUBJECT), text(&self.body, BODY));
        let subject = subject
            .split(char::is_control)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let channels = [
            ("mail", !self.mail.is_empty()),
            (
                "webhook",
                self.webhook.is_some() || self.webhook_env.is_some(),
            ),
        ];
        let mut channels: Vec<&str> = channels
            .into_iter()
            .filter(|(_, is_used)| *is_used)
            .map(|(channel, _)| channel)
            .collect();
        if channels.is_empty() {
            channels.push("none");
        }
        let alert = |channel: &str| Alert {
            raised_at: now,
            run: notice.run,
            job: notice.job.into(),
            name: self.name.clone(),
            channel: channel.into(),
            subject: subject.clone(),
            body: body.clone(),
        };
        channels.into_iter().map(alert).collect()
    }
}
