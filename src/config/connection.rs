//! What every connection has, whatever its broker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::files::Tls;
use super::reading::SchemaRegistry;
use super::secret::Secret;
use super::table::{ConfigTable, Property};
use super::url::{Login, Url};
use crate::model::{Failure, Name, Proxy};

#[derive(Clone, Debug)]
pub struct Connection {
    pub name: Name,
    pub url: Url,
    pub production: bool,
    /// Only its address on loopback says that it is not production.
    pub may_be_tunnel: bool,
    pub read_only: bool,
    pub proxy: Option<Proxy>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// A password in the environment names no host, so only one connection may be sent it.
    pub takes_password_from_environment: bool,
    /// The AWS profile, which also signs in to a managed broker or a schema registry.
    pub profile: Option<String>,
    pub properties_file: Option<PathBuf>,
    pub properties: BTreeMap<String, Property>,
    pub schema_registry: Option<SchemaRegistry>,
    pub tls: Tls,
    /// Its table in the config, from which an adapter reads the keys that are its own.
    pub table: ConfigTable,
}

impl Connection {
    pub fn from_url(url: Url, login: Login) -> Self {
        let password = login.password.map(Secret::Literal);
        password.iter().for_each(|it| it.remember_as("password"));
        Self {
            name: url.name.as_str().into(),
            production: !url.is_local(),
            may_be_tunnel: url.is_loopback(),
            read_only: false,
            proxy: None,
            username: login.username,
            password,
            takes_password_from_environment: false,
            profile: None,
            properties_file: None,
            properties: BTreeMap::new(),
            schema_registry: None,
            tls: Tls::default(),
            table: ConfigTable::default(),
            url,
        }
    }

    /// Behind a proxy, even `localhost` is another machine.
    pub fn through(self, proxy: Option<Proxy>) -> Self {
        if proxy.is_none() || self.url.is_simulation() {
            return self;
        }
        Self { proxy, production: true, may_be_tunnel: false, ..self }
    }

    /// Its URL, with any proxy.
    pub fn describe_address(&self) -> String {
        let through = self.proxy.as_ref().map(|it| format!(" through {it}")).unwrap_or_default();
        format!("{}{through}", self.url)
    }

    /// Whether all that it reaches is on this machine.
    pub fn is_local(&self) -> bool {
        self.proxy.is_none() && self.url.is_local()
    }

    /// Adds what the config says to what the URL does.
    pub fn with_table(mut self, table: &ConfigTable) -> Result<Self, Failure> {
        self = self.through(super::proxy::read(table)?);
        let production = table.get("production")?;
        Ok(Self {
            name: table.name.clone(),
            production: production.unwrap_or(self.production),
            may_be_tunnel: self.may_be_tunnel && production.is_none(),
            read_only: table.get_or_default("read_only")?,
            username: table.get("username")?.or(self.username),
            password: table.secret("password")?.or(self.password),
            profile: table.get("profile")?,
            properties_file: table.path("properties_file")?,
            properties: table.properties("properties")?,
            schema_registry: SchemaRegistry::read(table)?,
            tls: Tls {
                ca_file: table.path("ca_file")?,
                certificate_file: table.path("certificate_file")?,
                key_file: table.path("key_file")?,
            },
            table: table.clone(),
            ..self
        })
    }

    pub fn is_same_cluster(&self, other: &Self) -> bool {
        let file = |connection: &Self| connection.properties_file.as_ref()?.canonicalize().ok();
        if self.url.cloud().is_some() {
            // A region holds many accounts.
            return self.url == other.url && self.profile == other.profile;
        }
        // A private address is another server in each network.
        if self.proxy != other.proxy {
            return false;
        }
        match (self.url.hosts.is_empty(), other.url.hosts.is_empty()) {
            (false, false) => self.url.shares_endpoint(&other.url),
            (true, true) => self.url == other.url && file(self) == file(other),
            _ => {
                self.url.scheme == other.url.scheme
                    && file(self).is_some_and(|own| Some(own) == file(other))
            }
        }
    }
}
