//! What connections to any server share: where it is, its credentials, and errors that do not show
//! them.

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `error` with its causes, and without the values of the `secret` variables.
pub(crate) fn explain(error: &dyn std::error::Error, secret: &[&str]) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = if text.is_empty() {
                cause
            } else {
                format!("{text}: {cause}")
            };
        }
    }
    let text = secret
        .iter()
        .filter_map(|name| variable(name))
        .fold(text, |text, secret| text.replace(&secret, "***"));
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(600)
        .collect()
}

/// Whether `host` is this machine.
pub fn is_local(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
