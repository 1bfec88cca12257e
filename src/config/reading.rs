//! The settings for reading records: schema registries, decoders and dead letters.

use std::path::PathBuf;

use secrecy::SecretString;
use wildmatch::WildMatch;

use super::files::Tls;
use super::secret::Secret;
use super::table::{ConfigTable, WrittenSecret};
use crate::model::{Decoding, Failure, FailureFields};

#[derive(Clone, Debug, Default)]
pub struct SchemaRegistry {
    /// One URL or several, with commas between. A URL may hold a password.
    pub url: SecretString,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    /// Confluent Cloud needs these two beside an OAuth token.
    pub logical_cluster: Option<String>,
    pub identity_pool: Option<String>,
    pub tls: Tls,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a url")]
struct WrittenRegistry {
    url: String,
    username: Option<String>,
    password: WrittenSecret,
    token: WrittenSecret,
    logical_cluster: Option<String>,
    identity_pool: Option<String>,
    ca_file: Option<PathBuf>,
    certificate_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

impl SchemaRegistry {
    pub(super) fn read(table: &ConfigTable) -> Result<Option<Self>, Failure> {
        const KEY: &str = "schema_registry";
        let Some(written) = table.get::<WrittenRegistry>(KEY)? else { return Ok(None) };
        if written.username.is_some() != written.password.is_some() {
            let cause = "a schema registry's `username` and `password` go together";
            return Err(table.place(KEY).blame(Failure::usage(cause)));
        }
        let [ca_file, certificate_file, key_file] =
            [written.ca_file, written.certificate_file, written.key_file]
                .map(|file| file.map(|path| table.place(KEY).locate(path)));
        Ok(Some(Self {
            url: written.url.into(),
            username: written.username,
            password: table.secret_from("password", written.password)?,
            token: table.secret_from("token", written.token)?,
            logical_cluster: written.logical_cluster,
            identity_pool: written.identity_pool,
            tls: Tls { ca_file, certificate_file, key_file },
        }))
    }
}

/// How to decode the streams that match its patterns.
#[derive(Clone, Debug)]
pub struct DecoderRule {
    pub connection: Option<WildMatch>,
    pub stream: WildMatch,
    pub decoding: Decoding,
}

#[derive(Clone, Debug, Default)]
pub struct DeadLetters {
    pub names: Vec<WildMatch>,
    pub ignore: Vec<WildMatch>,
    pub conventions: Vec<FailureFields>,
}

impl DeadLetters {
    /// Whether a stream is a dead-letter queue, if the config has a view on it.
    pub fn is_queue(&self, stream: &str) -> Option<bool> {
        let lists = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(stream));
        lists(&self.ignore).then_some(false).or(lists(&self.names).then_some(true))
    }
}
