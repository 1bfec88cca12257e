//! Where a server is and how to sign in, from the URL, the config and libpq's environment.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use postgres_openssl::MakeTlsConnector;
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use super::url::Parameters;
use super::{passfile, tls};
use crate::config::{Connection, Url, expand_home};
use crate::model::Failure;
use crate::net::Network;

const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub struct Settings {
    pub hosts: Vec<Host>,
    pub network: Network,
    pub user: String,
    database: String,
    password: Option<SecretString>,
    passfile: PathBuf,
    tls: (SslMode, MakeTlsConnector),
    /// The TLS for a password that goes to another machine, unless the user has chosen an `sslmode`.
    verified_tls: Option<(SslMode, MakeTlsConnector)>,
    required: TargetSessionAttrs,
    /// Which kind of host to choose among several. `None` takes the first that answers.
    prefers_standby: Option<bool>,
}

pub struct SignIn {
    pub config: Config,
    pub tls: MakeTlsConnector,
    /// TLS is required and verified only because a password is sent.
    pub protects_password: bool,
}

#[derive(Clone)]
pub struct Host {
    /// A host name, or the directory of a Unix socket.
    pub name: String,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

impl Settings {
    pub async fn of(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let parameters = &Parameters::of(&connection.url)?;
        let user = connection.username.clone().or_else(|| parameters.get("user"));
        let user = user.or_else(|| whoami::username().ok()).unwrap_or("postgres".to_owned());
        let password = match &connection.password {
            Some(secret) => Some(secret.resolve().await?),
            None => parameters.get("password").map(Into::into),
        };
        let (required, prefers_standby) = match parameters.get("target_session_attrs").as_deref() {
            None => (TargetSessionAttrs::Any, Some(false)),
            Some("any") => (TargetSessionAttrs::Any, None),
            Some("read-write" | "primary") => (TargetSessionAttrs::ReadWrite, Some(false)),
            Some("read-only" | "standby") => (TargetSessionAttrs::ReadOnly, Some(true)),
            Some("prefer-standby") => (TargetSessionAttrs::Any, Some(true)),
            Some(_) => {
                return Err(Failure::usage("target_session_attrs has an unknown value").then(
                    "It is any, primary, standby, prefer-standby, read-write or read-only.",
                ));
            }
        };
        let has_no_mode = parameters.get("sslmode").is_none();
        let tls = |default_mode| tls::connector(connection, default_mode);
        let passfile = parameters.get("passfile").unwrap_or("~/.pgpass".to_owned());
        let hosts = hosts(&connection.url, parameters);
        if let Some(proxy) = network.proxy().filter(|_| hosts.iter().any(Host::is_socket)) {
            return Err(Failure::usage(format!("a Unix socket cannot be reached through {proxy}"))
                .then("Name a host, as in postgres://localhost/DATABASE."));
        }
        Ok(Self {
            hosts,
            network: network.clone(),
            database: parameters.get("dbname").unwrap_or(user.clone()),
            passfile: expand_home(Path::new(&passfile)),
            user,
            password,
            tls: tls("prefer")?,
            verified_tls: has_no_mode.then(|| tls("verify-full")).transpose()?,
            required,
            prefers_standby,
        })
    }

    /// Whether such a host will do, so that the others need not be tried.
    pub fn is_preferred(&self, is_standby: bool) -> bool {
        self.hosts.len() == 1 || self.prefers_standby.is_none_or(|it| it == is_standby)
    }

    /// Through a proxy this connects too, and the result is good for one sign-in.
    pub async fn sign_in(
        &self,
        host: &Host,
        database: Option<&str>,
        deadline: Instant,
    ) -> Result<SignIn, Failure> {
        let database = database.unwrap_or(&self.database);
        let mut config = Config::new();
        let name = host.name.trim_matches(['[', ']']);
        config.host(name).user(&self.user).dbname(database);
        config.application_name("weir").target_session_attrs(self.required);
        config.keepalives_idle(Duration::from_secs(30));
        let password = match &self.password {
            Some(password) => Some(password.clone()),
            None => {
                let name = if host.is_socket() { "localhost" } else { name };
                let port = host.port.to_string();
                passfile::find(&self.passfile, [name, &port, database, &self.user])?
            }
        };
        let leaves_machine =
            password.is_some() && !host.is_socket() && !self.network.is_private(&host.name);
        let verified = self.verified_tls.as_ref().filter(|_| leaves_machine);
        let (mode, tls) = verified.unwrap_or(&self.tls).clone();
        config.ssl_mode(if host.is_socket() { SslMode::Disable } else { mode });
        if let Some(password) = password {
            config.password(password.expose_secret());
        }
        if self.network.proxy().is_some() {
            // TLS still checks the name that `host` gave.
            let local = self.network.open_port(&host.to_string(), None, deadline).await?;
            config.hostaddr(local.ip()).port(local.port());
        } else {
            config.port(host.port);
        }
        Ok(SignIn { config, tls, protects_password: verified.is_some() })
    }
}

fn hosts(url: &Url, parameters: &Parameters) -> Vec<Host> {
    let port = parameters.port();
    let host = |endpoint: &String| {
        let (name, port) = endpoint.rsplit_once(':')?;
        Some(Host { name: name.to_owned(), port: port.parse().ok()? })
    };
    if !url.hosts.is_empty() {
        return url.hosts.iter().filter_map(host).collect();
    }
    let has_socket =
        |directory: &&str| Path::new(directory).join(format!(".s.PGSQL.{port}")).exists();
    let found = SOCKET_DIRECTORIES.into_iter().find(has_socket).unwrap_or(SOCKET_DIRECTORIES[0]);
    vec![Host { name: parameters.get("host").unwrap_or(found.to_owned()), port }]
}
