//! Posting JSON, for alerts and exports. An address may be a secret, so no message has it.

use std::time::Duration;

use marketkit_remote::is_local;
use reqwest::Url;
use reqwest::blocking::{Client, Response};

pub(crate) fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
}

pub(crate) fn secret(variable: &str) -> Result<String, String> {
    std::env::var(variable).map_err(|_| format!("the environment variable {variable} is not set"))
}

/// Follows no redirect, so that nothing goes to an address that the project does not name.
pub(crate) struct Poster {
    client: Client,
    url: Url,
    token: Option<String>,
}

impl Poster {
    pub fn new(url: Url, token: Option<String>, timeout: Duration) -> Result<Self, String> {
        let client = Client::builder()
            .timeout(timeout)
            .redirect(reqwest::redirect::Policy::none());
        // A token may go to this machine unencrypted, and a proxy is another machine.
        let client = if url.host_str().is_some_and(is_local) {
            client.no_proxy()
        } else {
            client
        }
        .build();
        Ok(Self {
            client: client
                .map_err(|error| format!("cannot set up HTTP: {}", error.without_url()))?,
            url,
            token,
        })
    }

    pub fn post(&self, key: &str, body: &str) -> Result<Response, String> {
        let request = self
            .client
            .post(self.url.clone())
            .header("Content-Type", "application/json")
            .header("Idempotency-Key", key);
        let request = self
            .token
            .iter()
            .fold(request, |request, token| request.bearer_auth(token.trim()));
        request.body(body.to_owned()).send().map_err(|error| {
            if error.is_timeout() {
                "the server did not answer in time"
            } else {
                "the server cannot be reached, or its certificate is not trusted"
            }
            .into()
        })
    }
}
