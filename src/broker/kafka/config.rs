//! The settings of a connection to Kafka that librdkafka has no name for.

use std::collections::BTreeMap;

use crate::config::{Cloud, ConfigTable, Secret, parse_hosts};
use crate::model::{Failure, Name};

#[derive(Clone, Debug, Default)]
pub struct KafkaConfig {
    /// The cloud to sign in with, for hosts whose names do not show it.
    pub sign_in: Option<Cloud>,
    /// An OAUTHBEARER token, which is fetched again before each expiry.
    pub token: Option<Secret>,
    /// The ARN of an IAM role to assume.
    pub role: Option<String>,
    /// From the `host:port` that a broker advertises to the one that leads there.
    pub addresses: BTreeMap<String, String>,
    /// The connection string that signs in to Event Hubs.
    pub connection_string: Option<Secret>,
    pub managed_identity: bool,
    /// Groups to ask about even when they are not listed, as on Event Hubs.
    pub groups: Vec<Name>,
}

impl KafkaConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        let addresses: BTreeMap<Address, Address> = table.get_or_default("addresses")?;
        Ok(Self {
            sign_in: table.get("sign_in")?,
            token: table.secret("token")?,
            role: table.get("role")?,
            addresses: addresses.into_iter().map(|(from, to)| (from.0, to.0)).collect(),
            connection_string: table.secret("connection_string")?,
            managed_identity: table.get_or_default("managed_identity")?,
            groups: table.get_or_default("groups")?,
        })
    }
}

/// `host:port`
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
struct Address(String);

impl TryFrom<String> for Address {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        match &parse_hosts(&text, None)?[..] {
            [one] if one.contains(':') && !one.ends_with(']') => Ok(Self(one.clone())),
            _ => Err(Failure::usage("write one address in quotes, like \"host:9092\"")),
        }
    }
}
