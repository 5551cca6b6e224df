//! What `marketkit.toml` says of alerts. The doc comments are the book's reference.

use lettre::message::Mailbox;
use marketkit_core::prelude::*;

/// The SMTP server, and who may be written to.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailSpec {
    /// "host" or "host:port". Until it is set, mails wait in the warehouse.
    pub server: Option<String>,
    /// "starttls", "tls" or "none". Unset, it is "tls" on port 465, "none" for a server on this
    /// machine, else "starttls".
    pub security: Option<Security>,
    /// The sender's address.
    pub from: Option<String>,
    /// The name to log in with.
    pub user: Option<String>,
    /// The environment variable that holds the password.
    pub password_env: Option<String>,
    /// The only addresses, or whole domains as "@example.com", that get mail.
    #[serde(default)]
    pub allowed_recipients: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Security {
    Starttls,
    Tls,
    None,
}

/// A message to raise, and where to send it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertSpec {
    /// Its name in the history of alerts.
    pub name: String,
    /// "failure", "success", "delay", "quarantine", "rejects", "query", or "report" for the
    /// figures, actions and headlines of each new report.
    pub on: Occasion,
    /// The job that it watches. Unset, it watches all; a query alert then needs the project to have
    /// one job.
    pub job: Option<String>,
    /// For "query": raised when this returns rows, unless they are the rows of the last run.
    pub query: Option<String>,
    /// For "delay": how long after its time a scheduled run may still be undone.
    pub after: Option<Span>,
    /// Addresses to mail it to.
    #[serde(default)]
    pub mail: Vec<String>,
    /// A URL to post it to as JSON.
    pub webhook: Option<String>,
    /// The environment variable that holds such a URL, for one that is a secret.
    pub webhook_env: Option<String>,
    /// A Jinja template for the subject.
    pub subject: Option<String>,
    /// A Jinja template for the text.
    pub body: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Failure,
    Success,
    Delay,
    Quarantine,
    Rejects,
    Query,
    Report,
}

/// `address` as a mailbox, if the project allows writing to it.
pub(super) fn recipient(address: &str, settings: &MailSpec) -> Result<Mailbox> {
    let mailbox: Mailbox = address.parse().map_err(|_| {
        Error::usage(format!("{} is not a mail address", words::quoted(address)))
            .fix("write one address in each text")
    })?;
    let allows = |allowed: &String| {
        allowed.eq_ignore_ascii_case(mailbox.email.as_ref())
            || allowed.eq_ignore_ascii_case(&format!("@{}", mailbox.email.domain()))
    };
    if settings.allowed_recipients.iter().any(allows) {
        return Ok(mailbox);
    }
    Err(Error::usage(format!("{} is not an allowed recipient", mailbox.email))
        .fix("add the address, or its domain as \"@example.com\", to `allowed_recipients` under [mail]"))
}
