//! Objects in S3, or in storage that speaks its protocol.

mod credentials;
mod keys;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use marketkit_core::{Error, Result, words};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path as Key;
use object_store::{
    ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tempfile::TempPath;
use tokio::runtime::Runtime;

use crate::connection::{explain, is_local, variable};
use crate::item::{FetchOptions, Item, scratch};

/// One request moves this much, so that each can have a time limit.
const CHUNK: u64 = 16 << 20;
const SAMPLE_BYTES: u64 = 100 << 20;
const SAMPLE_OBJECTS: usize = 50;
const SECRETS: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// `s3://bucket/` and then an object, a folder or a glob.
pub struct Objects {
    bucket: String,
    path: String,
}

struct Session<'a> {
    objects: &'a Objects,
    store: AmazonS3,
    runtime: Runtime,
}

impl Objects {
    pub(crate) fn parse(address: &str) -> Result<Self> {
        let (bucket, path) = address.split_once('/').unwrap_or((address, ""));
        let is_name = !bucket.is_empty()
            && bucket
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        if !is_name || path.contains(char::is_control) {
            return Err(Error::usage("this is not the address of objects")
                .fix("write it as s3://bucket/folder/"));
        }
        Ok(Self {
            bucket: bucket.into(),
            path: path.into(),
        })
    }

    pub(crate) fn fetch(&self, options: FetchOptions) -> Result<Vec<Item>> {
        let session = self.open()?;
        let item = |object: ObjectMeta| {
            let (name, tag) = (
                self.name(&object),
                object.e_tag.as_deref().unwrap_or_default(),
            );
            let stamp = format!("{} {} {tag}", object.size, object.last_modified.timestamp());
            let file = (options.is_wanted)(&name, &stamp)
                .then(|| session.download(&object, options.folder))
                .transpose()?;
            Ok(Item {
                name,
                stamp,
                modified: object.last_modified.into(),
                file,
            })
        };
        session
            .list(options.is_listed)?
            .into_iter()
            .map(item)
            .collect()
    }

    /// The newest objects.
    pub(crate) fn sample(&self, is_listed: &dyn Fn(&str) -> bool) -> Result<Vec<TempPath>> {
        let session = self.open()?;
        let (mut objects, mut bytes) = (session.list(is_listed)?, 0);
        objects.sort_by_key(|object| std::cmp::Reverse(object.last_modified));
        let is_within = |object: &&ObjectMeta| {
            bytes += object.size;
            bytes == object.size || bytes < SAMPLE_BYTES
        };
        objects
            .iter()
            .take(SAMPLE_OBJECTS)
            .take_while(is_within)
            .map(|object| session.download(object, &std::env::temp_dir()))
            .collect()
    }

    /// Puts the content of `file` in place of the object. A reader sees the old one or the new.
    pub fn upload(&self, file: &Path) -> Result<()> {
        let (session, key) = (self.open()?, key(&self.path));
        let mut source = File::open(file).map_err(|error| Error::io("read", file, error))?;
        let mut next = || {
            let mut chunk = Vec::new();
            (&mut source)
                .take(CHUNK)
                .read_to_end(&mut chunk)
                .map(|_| chunk)
                .map_err(|error| Error::io("read", file, error))
        };
        let mut chunk = next()?;
        if (chunk.len() as u64) < CHUNK {
            return session
                .wait(session.store.put(&key, chunk.into()))
                .map(drop);
        }
        let mut upload = session.wait(session.store.put_multipart(&key))?;
        let mut send = || {
            while !chunk.is_empty() {
                session.wait(upload.put_part(std::mem::replace(&mut chunk, next()?).into()))?;
            }
            session.wait(upload.complete()).map(drop)
        };
        send().inspect_err(|_| _ = session.wait(upload.abort()))
    }

    /// Whether the object is there.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.open()?.head()?.is_some())
    }

    fn name(&self, object: &ObjectMeta) -> String {
        format!(
            "s3://{}/{}",
            self.bucket,
            keys::unmarked(object.location.as_ref())
        )
    }

    fn open(&self) -> Result<Session<'_>> {
        credentials::require()?;
        let builder = AmazonS3Builder::from_env();
        let region = builder
            .get_config_value(&AmazonS3ConfigKey::Region)
            .unwrap_or("us-east-1".into());
        let connector = keys::Connector {
            credentials: Arc::default(),
            region,
        };
        let mut builder = builder
            .with_http_connector(connector.clone())
            .with_bucket_name(&self.bucket)
            .with_retry(RetryConfig {
                max_retries: 4,
                retry_timeout: Duration::from_secs(300),
                ..RetryConfig::default()
            })
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "120s");
        let endpoint = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
            .into_iter()
            .find_map(variable);
        if let Some(endpoint) = endpoint {
            let url = url::Url::parse(&endpoint)
                .ok()
                .filter(|url| url.scheme().starts_with("http") && url.password().is_none());
            let url = url.ok_or_else(|| {
                Error::usage("AWS_ENDPOINT_URL is not a URL without a password")
                    .fix("write it as https://host:port")
            })?;
            if url.host_str().is_some_and(is_local) {
                builder = builder.with_allow_http(true);
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| self.failed(&error))?;
        let store = builder.build().map_err(|error| self.failed(&error))?;
        connector
            .credentials
            .get_or_init(|| Arc::clone(store.credentials()));
        Ok(Session {
            objects: self,
            store,
            runtime,
        })
    }

    fn failed(&self, error: &dyn std::error::Error) -> Error {
        Error::failed(format!(
            "s3://{}/{}: {}",
            self.bucket,
            words::printable(&self.path),
            explain(error, &SECRETS)
        ))
        .fix(
            "check the bucket, the credentials, and AWS_REGION or AWS_ENDPOINT_URL, then run again",
        )
    }
}

impl Session<'_> {
    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime
            .block_on(request)
            .map_err(|error| self.objects.failed(&error))
    }

    fn head(&self) -> Result<Option<ObjectMeta>> {
        match self
            .runtime
            .block_on(self.store.head(&key(&self.objects.path)))
        {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| self.objects.failed(&error)),
        }
    }

    /// The object itself, else those below it or that it matches, from all pages of the listing.
    fn list(&self, is_listed: &dyn Fn(&str) -> bool) -> Result<Vec<ObjectMeta>> {
        let path = &self.objects.path;
        let glob_start = path.find(['*', '?', '[']);
        if glob_start.is_none()
            && !path.is_empty()
            && !path.ends_with('/')
            && let Some(object) = self.head()?.filter(|object| !is_folder_marker(object))
        {
            return Ok(vec![object]);
        }
        let folder = glob_start.map_or(path.as_str(), |start| {
            &path[..path[..start].rfind('/').unwrap_or(0)]
        });
        let pattern = glob_start.map(|_| glob::Pattern::new(path)).transpose();
        let pattern = pattern.map_err(|error| {
            Error::usage(format!("the path is not a glob: {error}"))
                .fix("use a pattern such as exports/*.csv")
        })?;
        let options = glob::MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let prefix = (!folder.is_empty()).then(|| key(folder.strip_suffix('/').unwrap_or(folder)));
        let mut all: Vec<ObjectMeta> = self.wait(self.store.list(prefix.as_ref()).try_collect())?;
        all.retain(|object| !is_folder_marker(object));
        all.retain(|object| {
            let key = &keys::unmarked(object.location.as_ref());
            let matches = |pattern: &glob::Pattern| {
                Path::new(key)
                    .ancestors()
                    .any(|part| pattern.matches_path_with(part, options))
            };
            pattern.as_ref().is_none_or(matches)
                && is_listed(key.strip_prefix(folder).unwrap_or(key))
        });
        Ok(all)
    }

    /// It fails if the object changes meanwhile.
    fn download(&self, object: &ObjectMeta, folder: &Path) -> Result<TempPath> {
        let (mut file, path) = scratch(folder, object.location.as_ref())?;
        for start in (0..object.size).step_by(CHUNK as usize) {
            let range = Some((start..object.size.min(start + CHUNK)).into());
            let options = GetOptions {
                if_match: object.e_tag.clone(),
                range,
                ..GetOptions::default()
            };
            let bytes = self.wait(async {
                self.store
                    .get_opts(&object.location, options)
                    .await?
                    .bytes()
                    .await
            })?;
            file.write_all(&bytes)
                .map_err(|error| Error::io("write", &path, error))?;
        }
        Ok(path)
    }
}

fn key(path: &str) -> Key {
    Key::parse(keys::marked(path)).unwrap_or_default()
}

/// Consoles make `folder/`, and other tools an empty `folder` or `folder_$folder$`.
fn is_folder_marker(object: &ObjectMeta) -> bool {
    let name = keys::unmarked(object.location.filename().unwrap_or_default());
    name.is_empty() || (object.size == 0 && (!name.contains('.') || name.ends_with("$folder$")))
}
