//! The settings of a connection to Redis.

use std::collections::BTreeMap;

use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Redis {
    /// In place of a search through all keys.
    pub streams: Option<Vec<Name>>,
    /// The field that holds a payload, in entries that have one.
    pub value_field: String,
    /// The most entries that are counted for one backlog.
    pub count_limit: u64,
    /// A pending entry that has been delivered this often is poison.
    pub poison_after: u64,
    /// By the stream that holds them.
    pub dead_letters: BTreeMap<Name, DeadLetterStream>,
    /// `REDISCLI_AUTH` is its password, unless it has one of its own.
    pub takes_redis_cli_password: bool,
}

impl Default for Redis {
    fn default() -> Self {
        Self {
            streams: None,
            value_field: "value".to_owned(),
            count_limit: 10_000,
            poison_after: 5,
            dead_letters: BTreeMap::new(),
            takes_redis_cli_password: false,
        }
    }
}

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { from = \"orders\" }")]
pub struct DeadLetterStream {
    pub from: Name,
    /// The field in which the consumer says why it gave up.
    pub error_field: Option<String>,
}
