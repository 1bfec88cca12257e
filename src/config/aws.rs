//! The settings of a connection to AWS. Credentials and endpoints are AWS's own files and variables.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Url;
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Aws {
    pub profile: Option<String>,
    /// By the name of the lease table.
    pub applications: BTreeMap<Name, Application>,
    /// Look through the account's tables for those of other applications.
    pub discover: bool,
    /// Of the five that all readers of a shard share.
    pub shard_reads_per_second: u32,
}

impl Aws {
    pub const MOST_SHARD_READS: u32 = 5;
}

impl Default for Aws {
    fn default() -> Self {
        Self {
            profile: None,
            applications: BTreeMap::new(),
            discover: true,
            shard_reads_per_second: 1,
        }
    }
}

/// What a KCL lease table does not say about its application.
#[derive(Clone, Debug, Default)]
pub struct Application {
    pub stream: Option<Name>,
    /// For how long a worker may go without renewing its leases.
    pub failover: Option<Duration>,
}

/// The endpoint that the environment gives an AWS service, if it is on this machine.
pub fn local_endpoint(service: &str) -> Option<String> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let own = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
    let endpoint = variable(&own).or_else(|| variable("AWS_ENDPOINT_URL"))?;
    let is_ignored = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (!is_ignored && Url::parse(&endpoint).ok()?.0.is_loopback()).then_some(endpoint)
}
