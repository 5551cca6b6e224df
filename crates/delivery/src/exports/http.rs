//! Posting one batch of rows until the server has taken it.

use std::time::{Duration, SystemTime};

use marketkit_core::{Error, Result};
use reqwest::blocking::Response;
use reqwest::{StatusCode, Url};

use super::spec::ExportSpec;
use crate::host::Host;
use crate::web::{self, Poster};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A server that asks for a longer wait is left until the next run.
const MAX_WAIT: Duration = Duration::from_secs(600);

pub(super) struct Receiver<'a> {
    host: &'a dyn Host,
    spec: &'a ExportSpec,
    poster: Poster,
}

impl<'a> Receiver<'a> {
    pub fn new(host: &'a dyn Host, spec: &'a ExportSpec) -> Result<Self> {
        let secret = |variable: &String| {
            web::secret(variable).map_err(|cause| Error::failed(cause).fix("set it, and run again"))
        };
        let url = spec
            .url_env
            .as_ref()
            .map(secret)
            .transpose()?
            .or(spec.url.clone())
            .as_deref()
            .and_then(web::parse_url);
        let url: Url = url.ok_or_else(|| {
            Error::failed("the address is not an http or https URL").fix("correct it")
        })?;
        let token = spec.token_env.as_ref().map(secret).transpose()?;
        if token.is_some()
            && url.scheme() == "http"
            && !marketkit_remote::is_local(url.host_str().unwrap_or_default())
        {
            return Err(
                Error::failed("a token is not sent without encryption").fix("use an https URL")
            );
        }
        Ok(Self {
            host,
            spec,
            poster: Poster::new(url, token, TIMEOUT).map_err(Error::failed)?,
        })
    }

    /// Every attempt has the same `key`, by which the server can tell a repeat.
    pub fn send(&self, key: &str, body: &str) -> Result<()> {
        let (mut backoff, mut retries_left) = (self.spec.retry_wait.duration(), self.spec.retries);
        loop {
            let (cause, wait) = match self.poster.post(key, body) {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) if !may_pass(response.status()) => {
                    return Err(Error::failed(format!("the server answered {}", response.status()))
                        .fix("check the address, the token and the columns that it expects, and run again"));
                }
                Ok(response) => (
                    format!("the server answered {}", response.status()),
                    self.asked_wait(&response),
                ),
                Err(cause) => (cause, None),
            };
            let wait = wait.unwrap_or(backoff.min(MAX_WAIT));
            if retries_left == 0 || wait > MAX_WAIT {
                let asks = if wait > MAX_WAIT {
                    format!(", and asks to wait {} s", wait.as_secs())
                } else {
                    String::new()
                };
                return Err(Error::failed(cause + &asks)
                    .fix("run again later: only the rows that have not arrived are sent"));
            }
            self.host.say(
                marketkit_store::Severity::Info,
                &format!("{cause}; trying again in {:.0} s", wait.as_secs_f64()),
            );
            std::thread::sleep(wait);
            (backoff, retries_left) = (backoff.saturating_mul(2), retries_left - 1);
        }
    }

    /// `Retry-After` is a number of seconds or a time in one of three forms (RFC 9110, 10.2.3).
    fn asked_wait(&self, response: &Response) -> Option<Duration> {
        let text = response.headers().get("Retry-After")?.to_str().ok()?.trim();
        let now = SystemTime::UNIX_EPOCH + Duration::from_micros(self.host.now().max(0) as u64);
        let until = || {
            Some(
                httpdate::parse_http_date(text)
                    .ok()?
                    .duration_since(now)
                    .unwrap_or_default(),
            )
        };
        text.parse().ok().map(Duration::from_secs).or_else(until)
    }
}

fn may_pass(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
}
