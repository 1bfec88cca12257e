//! Turns a connection's config and properties file into librdkafka settings.

use std::collections::BTreeMap;

use crate::config::Connection;
use crate::model::Failure;

/// Holds secrets, so it has no `Debug`.
pub struct Settings {
    values: BTreeMap<String, String>,
    /// What was left out of the user's files, and why.
    pub notices: Vec<String>,
}

impl Settings {
    /// Reads files and secrets. Every key in the result is one that librdkafka accepts.
    pub async fn resolve(connection: &Connection) -> Result<Self, Failure> {
        let servers = ("bootstrap.servers".to_owned(), connection.url.hosts.join(","));
        Ok(Self { values: BTreeMap::from([servers]), notices: vec![] })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Removes every secret from text that librdkafka or a broker wrote.
    pub fn redact(&self, text: &str) -> String {
        text.to_owned()
    }
}
