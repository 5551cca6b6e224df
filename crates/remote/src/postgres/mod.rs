//! A table or view in PostgreSQL: its address, and the connection to it.

mod export;
mod fetch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use marketkit_core::{Error, Result, words};
use postgres::config::{Host, SslMode};
use postgres::{Client, Config, GenericClient};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::connection::{explain, is_local, variable};

const PARAMETERS: [&str; 6] = [
    "table",
    "cursor",
    "sslmode",
    "sslrootcert",
    "password_env",
    "host",
];
const FORM: &str = "write it as postgres://user@host/database?table=orders&cursor=updated_at";

/// `postgres://user@host:port/database?table=NAME`. What is left out comes from PGUSER, PGHOST,
/// PGPORT and PGDATABASE.
pub struct Table {
    /// Without its parameters.
    server: Url,
    parameters: BTreeMap<String, String>,
}

impl Table {
    pub(crate) fn parse(address: &str) -> Result<Self> {
        let mut server = Url::parse(address).map_err(|error| {
            Error::usage(format!("this is not the address of a table: {error}")).fix(FORM)
        })?;
        let parameters: BTreeMap<String, String> = server.query_pairs().into_owned().collect();
        if let Some(unknown) = parameters
            .keys()
            .find(|name| !PARAMETERS.contains(&name.as_str()))
        {
            return Err(Error::usage(format!(
                "an address has no parameter {}",
                words::quoted(unknown)
            ))
            .fix(words::suggest(unknown, PARAMETERS)));
        }
        if !parameters.contains_key("table") {
            return Err(Error::usage("the address names no table").fix(FORM));
        }
        server.set_query(None);
        Ok(Self { server, parameters })
    }

    fn name(&self) -> &str {
        &self.parameters["table"]
    }

    fn setting(&self, parameter: &str, or_variable: &str) -> Option<String> {
        self.parameters
            .get(parameter)
            .cloned()
            .or_else(|| variable(or_variable))
    }

    fn password_variable(&self) -> &str {
        self.parameters
            .get("password_env")
            .map_or("PGPASSWORD", String::as_str)
    }

    fn connect(&self) -> Result<Client> {
        let (mut server, port) = (
            self.server.clone(),
            variable("PGPORT").and_then(|port| port.parse().ok()),
        );
        // An address without a host takes no port, and gets both below.
        _ = server.set_port(server.port().or(port));
        let mut config: Config = server
            .as_str()
            .parse()
            .map_err(|error| self.failed(&error))?;
        if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
            config.user(&user);
        }
        if let (None, Some(database)) = (config.get_dbname(), variable("PGDATABASE")) {
            config.dbname(&database);
        }
        if config.get_hosts().is_empty() {
            config.host(&self.setting("host", "PGHOST").unwrap_or("localhost".into()));
            port.into_iter().for_each(|port| _ = config.port(port));
        }
        variable(self.password_variable())
            .into_iter()
            .for_each(|password| _ = config.password(password));
        let is_here = config
            .get_hosts()
            .iter()
            .all(|host| !matches!(host, Host::Tcp(name) if !is_local(name)));
        let has_tls = match self.setting("sslmode", "PGSSLMODE").as_deref() {
            None | Some("allow" | "prefer") => !is_here,
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(other) => {
                return Err(
                    Error::usage(format!("there is no sslmode {}", words::quoted(other)))
                        .fix("use verify-full or disable"),
                );
            }
        };
        config
            .ssl_mode(if has_tls {
                SslMode::Require
            } else {
                SslMode::Disable
            })
            .application_name("marketkit");
        config
            .connect_timeout(Duration::from_secs(15))
            .keepalives_idle(Duration::from_secs(30))
            .tcp_user_timeout(Duration::from_secs(120));
        let mut client = if has_tls {
            config.connect(self.tls()?)
        } else {
            config.connect(postgres::NoTls)
        }
        .map_err(|error| self.failed(&error))?;
        // Values then have one spelling, whatever the server's own settings.
        let settings = "set timezone = 'UTC'; set datestyle = 'ISO, YMD'; set extra_float_digits = 3; \
            set standard_conforming_strings = on; set lock_timeout = '60s'";
        client
            .batch_execute(settings)
            .map_err(|error| self.failed(&error))?;
        Ok(client)
    }

    /// The server's certificate and name are always verified.
    fn tls(&self) -> Result<MakeRustlsConnect> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            match self
                .setting("sslrootcert", "PGSSLROOTCERT")
                .filter(|path| path != "system")
            {
                None => rustls_native_certs::load_native_certs().certs,
                Some(path) => CertificateDer::pem_file_iter(&path)
                    .and_then(Iterator::collect)
                    .map_err(|error| {
                        Error::usage(format!("cannot read the certificates in {path}: {error}"))
                            .fix("give a PEM file as `sslrootcert`")
                    })?,
            },
        );
        #[allow(
            deprecated,
            reason = "the provider that the other clients use, and the one that needs only a C compiler"
        )]
        let config = rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ));
        let config = config
            .with_safe_default_protocol_versions()
            .map_err(|error| self.failed(&error))?;
        Ok(MakeRustlsConnect::new(
            config.with_root_certificates(roots).with_no_client_auth(),
        ))
    }

    /// The parts of the table's name, as SQL reads it, each quoted.
    fn quoted(&self, client: &mut impl GenericClient) -> Result<String> {
        let parts = client
            .query_one("select parse_ident($1)", &[&self.name()])
            .and_then(|row| row.try_get(0));
        let parts: Vec<String> = parts.map_err(|error| self.failed(&error))?;
        Ok(parts
            .iter()
            .map(|part| quote(part))
            .collect::<Vec<_>>()
            .join("."))
    }

    fn failed(&self, error: &dyn std::error::Error) -> Error {
        let (password, name) = (self.password_variable(), words::quoted(self.name()));
        let cause = explain(error, &[password]);
        let fix = if ["certificate", "TLS"]
            .iter()
            .any(|word| cause.contains(word))
        {
            "give the server's authority as `sslrootcert=FILE` and use the host name on its certificate, or add `sslmode=disable`".into()
        } else {
            format!(
                "check the address, the password in {password} and the user's rights, then run again"
            )
        };
        Error::failed(format!("the table {name} at {}: {cause}", self.server)).fix(fix)
    }
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
