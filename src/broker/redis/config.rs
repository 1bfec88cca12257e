//! The settings of a connection to Redis.

use std::collections::BTreeMap;

use crate::config::{ConfigTable, Count};
use crate::model::{Failure, Name};

#[derive(Clone, Debug)]
pub struct RedisConfig {
    /// The streams to watch, in place of a search through all keys.
    pub streams: Option<Vec<Name>>,
    /// The field that holds a payload, in entries that have one.
    pub value_field: String,
    /// The most entries that are counted for one backlog.
    pub count_limit: u64,
    /// A pending entry that has been delivered this often is poison.
    pub poison_after: u64,
    /// The dead-letter streams, by name.
    pub dead_letters: BTreeMap<Name, DeadLetterStream>,
}

impl RedisConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        let count =
            |key, default| table.get(key).map(|count| count.map_or(default, |Count(it)| it));
        Ok(Self {
            streams: table.get("streams")?,
            value_field: table.get("value_field")?.unwrap_or("value".to_owned()),
            count_limit: count("count_limit", 10_000)?.min(u32::MAX.into()),
            poison_after: count("poison_after", 5)?,
            dead_letters: table.get_or_default("dead_letters")?,
        })
    }
}

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { from = \"orders\" }")]
pub struct DeadLetterStream {
    pub from: Name,
    /// The field in which the consumer says why it gave up.
    pub error_field: Option<String>,
}
