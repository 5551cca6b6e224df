//! Whether the environment says in full how to sign in to S3.
//!
//! With anything less, `object_store` asks the cloud's instance metadata address for credentials.

use marketkit_core::{Error, Result, words};

use crate::connection::variable;

/// The sets of variables that the library takes, in the order in which it tries them.
const WAYS: [&[&str]; 5] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &[
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ],
    &["AWS_METADATA_ENDPOINT"],
];

pub(super) fn require() -> Result<()> {
    let is_set = |name: &&str| variable(name).is_some();
    let is_true =
        |text: String| ["1", "true", "on", "yes", "y"].contains(&text.to_lowercase().as_str());
    if WAYS.iter().any(|way| way.iter().all(is_set))
        || variable("AWS_SKIP_SIGNATURE").is_some_and(is_true)
    {
        return Ok(());
    }
    let Some(begun) = WAYS.iter().find(|way| way.iter().any(is_set)) else {
        return Err(Error::usage("there are no credentials for S3 in the environment")
            .fix("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL"));
    };
    let (set, unset): (Vec<&str>, Vec<&str>) = begun.iter().copied().partition(is_set);
    let (set, unset) = (words::list(set), words::list(unset));
    Err(Error::usage(format!(
        "the credentials for S3 are incomplete: {set} is set, but {unset} is not"
    ))
    .fix(format!("set {unset} too")))
}
