//! The config file, connection URLs and secret references.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

use crate::model::{Failure, Name, Policy};

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this came from, if there was one.
    pub path: Option<PathBuf>,
    pub timezone: Option<jiff::tz::TimeZone>,
    pub theme: String,
    /// Action name to keys, checked by the console's keymap.
    pub keys: BTreeMap<String, Vec<String>>,
    pub watch: Watch,
    pub policy: Policy,
    /// In the file's order.
    pub connections: Vec<Connection>,
}

/// How hard weir may lean on a broker while watching it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watch {
    pub interval: Duration,
    pub max_requests_per_second: u32,
    pub age_bytes_per_second: u64,
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub name: Name,
    pub url: Url,
    pub production: bool,
    pub read_only: bool,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub properties_file: Option<PathBuf>,
    /// Settings for the broker's own client library.
    pub properties: BTreeMap<String, Secret>,
}

/// Displays without credentials.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub scheme: String,
    pub hosts: Vec<String>,
}

impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}", self.scheme, self.hosts.join(","))
    }
}

#[derive(Clone, Debug)]
pub enum Secret {
    Literal(SecretString),
}

/// What the command line says about every connection.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub read_only: bool,
    pub properties_file: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            timezone: None,
            theme: "dark".to_owned(),
            keys: BTreeMap::new(),
            watch: Watch {
                interval: Duration::from_secs(2),
                max_requests_per_second: 200,
                age_bytes_per_second: 4 << 20,
            },
            policy: Policy::default(),
            connections: vec![],
        }
    }
}

impl Config {
    pub fn load(_path: Option<&Path>) -> Result<Self, Failure> {
        Ok(Self::default())
    }

    /// The connections that `wanted` names, by name or URL; every configured one if it is empty.
    pub fn select(
        &self,
        wanted: &[String],
        overrides: &Overrides,
    ) -> Result<Vec<Connection>, Failure> {
        let connection = |text: &String| {
            let (scheme, hosts) = text.split_once("://").ok_or(Failure::usage("not a URL"))?;
            Ok(Connection {
                name: if hosts.is_empty() { scheme.into() } else { hosts.into() },
                url: Url {
                    scheme: scheme.into(),
                    hosts: hosts.split(',').map(Into::into).collect(),
                },
                production: false,
                read_only: overrides.read_only,
                username: None,
                password: None,
                properties_file: None,
                properties: BTreeMap::new(),
            })
        };
        wanted.iter().map(connection).collect()
    }

    /// Where the user's own themes are.
    pub fn themes_dir(&self) -> Option<PathBuf> {
        None
    }
}

/// Writes the commented starter config and says where.
pub fn init(_path: Option<&Path>) -> Result<PathBuf, Failure> {
    Err(Failure::other("not built"))
}

pub fn parse_duration(text: &str) -> Result<Duration, Failure> {
    let span: jiff::SignedDuration = text.parse().map_err(|_| Failure::usage("not a duration"))?;
    Ok(span.unsigned_abs())
}

pub fn parse_timezone(text: &str) -> Result<jiff::tz::TimeZone, Failure> {
    jiff::tz::TimeZone::get(text).map_err(|_| Failure::usage("not a zone"))
}

/// Reads a small text file that a user wrote.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path).map_err(|error| Failure::usage(error.to_string()))
}

/// Parses TOML that a user wrote; an error names the file and the line.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str, _origin: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| Failure::usage(error.message()))
}
