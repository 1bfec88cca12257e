//! The settings of a connection to Kinesis. Credentials and endpoints are AWS's own files and variables.

use std::collections::BTreeMap;

use crate::config::{ConfigTable, Count, Period};
use crate::model::{Failure, Name};

#[derive(Clone, Debug)]
pub struct KinesisConfig {
    /// The configured KCL applications, by the name of their lease table.
    pub applications: BTreeMap<Name, Application>,
    /// Whether to look through the account's tables for those of other applications.
    pub discover: bool,
    /// weir's share of the five reads a second that a shard allows all its readers.
    pub shard_reads_per_second: u32,
}

impl KinesisConfig {
    pub const MAX_SHARD_READS: u32 = 5;

    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        const READS: &str = "shard_reads_per_second";
        let (Count(reads), most) = (table.get(READS)?.unwrap_or(Count(1)), Self::MAX_SHARD_READS);
        if reads > u64::from(most) {
            let cause =
                format!("a shard allows {most} reads a second, for all its readers together");
            return Err(table.place(READS).blame(Failure::usage(cause)));
        }
        Ok(Self {
            applications: table.get_or_default("applications")?,
            discover: table.get("discover_applications")?.unwrap_or(true),
            shard_reads_per_second: reads as u32,
        })
    }
}

/// What a KCL lease table does not say about its application.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { stream = \"orders\" }")]
pub struct Application {
    pub stream: Option<Name>,
    /// For how long a worker may go without renewing its leases.
    pub failover: Option<Period>,
}
