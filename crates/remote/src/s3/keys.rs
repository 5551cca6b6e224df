//! Keys that S3 allows and `object_store` does not, such as `exports//a.csv` or the folder marker
//! `exports/`.
//!
//! One of them would fail a whole listing. So the library sees each with a mark in its odd parts,
//! and the mark is taken out of a request on its way to the server.

use std::sync::{Arc, OnceLock};

use object_store::ClientOptions;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

const MARK: &str = "\u{e000}";
const MARK_IN_URLS: &str = "%EE%80%80";

/// `key` as the library takes it.
pub(super) fn marked(key: &str) -> String {
    let mark = |part: &str| {
        if ["", ".", ".."].contains(&part) {
            format!("{MARK}{part}")
        } else {
            part.into()
        }
    };
    key.split('/').map(mark).collect::<Vec<_>>().join("/")
}

pub(super) fn unmarked(key: &str) -> String {
    key.replace(MARK, "")
}

/// The credentials are the store's own, and so are known only once it is built.
#[derive(Clone, Debug)]
pub(super) struct Connector {
    pub credentials: Arc<OnceLock<AwsCredentialProvider>>,
    pub region: String,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service {
            client: ReqwestConnector::default().connect(options)?,
            signing: self.clone(),
        }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    signing: Connector,
}

impl Service {
    async fn unmark(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let address = request.uri().to_string().replace(MARK_IN_URLS, "");
        *request.uri_mut() = address
            .parse()
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let was_signed = request.headers_mut().remove("authorization").is_some();
        if let Some(provider) = self.signing.credentials.get().filter(|_| was_signed) {
            let credential = provider.get_credential().await;
            let credential =
                credential.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            AwsAuthorizer::new(&credential, "s3", &self.signing.region).authorize(request, None);
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.uri().to_string().contains(MARK_IN_URLS) {
            self.unmark(&mut request).await?;
        }
        let is_listing = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("list-type=2"));
        let response = self.client.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let listing = with_marked_keys(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}

fn with_marked_keys(listing: &str) -> String {
    let mark = |piece: &str| match piece.split_once("</Key>") {
        // XML spells a control character as `&#13;`, and the library takes none.
        Some((key, rest)) => {
            let has_control = ["&#13;", "&#x0d;", "&#x0D;", "&#xD;", "&#10;", "&#9;"];
            let key = has_control
                .iter()
                .fold(key.replace(char::is_control, MARK), |key, code| {
                    key.replace(code, MARK)
                });
            format!("{}</Key>{rest}", marked(&key))
        }
        None => piece.into(),
    };
    listing
        .split("<Key>")
        .map(mark)
        .collect::<Vec<_>>()
        .join("<Key>")
}
