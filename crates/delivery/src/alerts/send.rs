//! Sending stored alerts by SMTP and by webhook.

use std::collections::BTreeSet;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Message, SmtpTransport, Transport};
use marketkit_core::Result;
use marketkit_store::{PendingAlert, Severity, Store};
use reqwest::Url;

use super::spec::{AlertSpec, MailSpec, Security, recipient};
use crate::host::Host;
use crate::web::{Poster, parse_url, secret};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Tries the alerts that are waiting, and returns how many still are. One that cannot be sent is no
/// error.
pub fn send_pending(
    store: &Store,
    alerts: &[AlertSpec],
    settings: &MailSpec,
    host: &dyn Host,
) -> Result<usize> {
    let (mut waiting, mut unreachable) = (0, BTreeSet::new());
    for pending in store.pending_alerts()? {
        let route = (pending.alert.name.clone(), pending.alert.channel.clone());
        // After one failure the later alerts on that route wait too, which keeps their order.
        let outcome = (!unreachable.contains(&route)).then(|| send(&pending, alerts, settings));
        match &outcome {
            Some(Ok(())) => host.say(
                Severity::Info,
                &format!("the alert `{}` was sent by {}", route.0, route.1),
            ),
            Some(Err(cause)) => host.say(
                Severity::Warning,
                &format!(
                    "the alert `{}` waits to be sent by {}: {cause}",
                    route.0, route.1
                ),
            ),
            None => {}
        }
        if let Some(outcome) = &outcome {
            store.note_delivery(
                pending.id,
                outcome
                    .as_ref()
                    .map(|()| host.now())
                    .map_err(String::as_str),
            )?;
        }
        if !matches!(outcome, Some(Ok(()))) {
            waiting += 1;
            unreachable.insert(route);
        }
    }
    Ok(waiting)
}

fn send(pending: &PendingAlert, alerts: &[AlertSpec], settings: &MailSpec) -> Result<(), String> {
    let spec = alerts
        .iter()
        .find(|spec| spec.name == pending.alert.name)
        .ok_or("marketkit.toml no longer has this alert")?;
    // The same on every attempt, so that a receiver can tell a repeat.
    let key = format!("marketkit-{}-{}", pending.alert.raised_at, pending.id);
    if pending.alert.channel == "mail" {
        mail(pending, spec, settings, &key)
    } else {
        post(pending, spec, &key)
    }
}

fn mail(
    pending: &PendingAlert,
    spec: &AlertSpec,
    settings: &MailSpec,
    key: &str,
) -> Result<(), String> {
    let server = settings
        .server
        .as_ref()
        .ok_or("no `server` is set under [mail] in marketkit.toml")?;
    let from = settings
        .from
        .as_deref()
        .unwrap_or("marketkit@localhost")
        .parse()
        .map_err(|_| "`from` under [mail] is not a mail address")?;
    let mut message = Message::builder()
        .from(from)
        .subject(&pending.alert.subject)
        .message_id(Some(format!("<{key}@marketkit.invalid>")));
    for address in &spec.mail {
        message = message.to(recipient(address, settings).map_err(|error| error.cause)?);
    }
    let message = message
        .header(ContentType::TEXT_PLAIN)
        .body(pending.alert.body.clone())
        .map_err(|error| error.to_string())?;

    let server = Url::parse(&format!("smtp://{server}"))
        .map_err(|_| "`server` under [mail] is not \"host\" or \"host:port\"")?;
    let host = server
        .host_str()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_local = marketkit_remote::is_local(host);
    let usual = match server.port() {
        Some(465) => Security::Tls,
        _ if is_local => Security::None,
        _ => Security::Starttls,
    };
    let transport = match settings.security.unwrap_or(usual) {
        Security::Starttls => SmtpTransport::starttls_relay(host),
        Security::Tls => SmtpTransport::relay(host),
        Security::None if settings.user.is_some() && !is_local => {
            return Err(
                "a password is not sent without encryption; change `security` under [mail]".into(),
            );
        }
        Security::None => Ok(SmtpTransport::builder_dangerous(host)),
    };
    let mut transport = transport
        .map_err(|error| error.to_string())?
        .timeout(Some(TIMEOUT));
    if let Some(port) = server.port() {
        transport = transport.port(port);
    }
    if let Some(user) = &settings.user {
        let password = secret(
            settings
                .password_env
                .as_deref()
                .ok_or("`user` under [mail] needs `password_env`")?,
        )?;
        transport = transport.credentials(Credentials::new(user.clone(), password));
    }
    transport
        .build()
        .send(&message)
        .map(drop)
        .map_err(|error| error.to_string())
}

fn post(pending: &PendingAlert, spec: &AlertSpec, key: &str) -> Result<(), String> {
    let url = spec
        .webhook_env
        .as_deref()
        .map(secret)
        .or(spec.webhook.clone().map(Ok))
        .ok_or("the alert no longer has a webhook")??;
    let url = parse_url(&url).ok_or("the webhook is not an http or https URL")?;
    let alert = &pending.alert;
    // Chat tools show `text`, and read these three characters as mentions and links.
    let text = format!("{}\n{}", alert.subject, alert.body)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let body = serde_json::json!({ "id": key, "alert": alert.name, "job": alert.job, "run_id": alert.run, "subject": alert.subject, "body": alert.body, "text": text });
    let status = Poster::new(url, None, TIMEOUT)?
        .post(key, &body.to_string())?
        .status();
    if status.is_success() {
        Ok(())
    } else {
        Err(format!("the server answered {status}"))
    }
}
