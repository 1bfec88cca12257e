//! The settings of a connection to Event Hubs.

use std::time::Duration;

use crate::config::{ConfigTable, Count, Period, Secret, Url, WrittenSecret};
use crate::model::Failure;

#[derive(Clone, Debug, Default)]
pub struct EventHubsConfig {
    pub managed_identity: bool,
    /// The Kafka endpoint gives neither the tier nor the units, so the config has to.
    pub tier: Option<Tier>,
    pub throughput_units: Option<u64>,

    pub checkpoints: Vec<CheckpointStore>,
    /// Where AMQP is served, if not at the namespace's port 5671.
    pub amqp_endpoint: Option<String>,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a container")]
struct WrittenStore {
    container: String,
    connection_string: WrittenSecret,
    sas: WrittenSecret,
    ownership_expiry: Option<Period>,
}

impl EventHubsConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        let store = |written: WrittenStore| {
            Ok(CheckpointStore {
                container: written.container.trim().to_owned(),
                connection_string: table
                    .secret_from("connection_string", written.connection_string)?,
                sas: table.secret_from("sas", written.sas)?,
                ownership_expiry: written.ownership_expiry.map(|period| period.0),
            })
        };
        let stores: Vec<_> = table.get_or_default("checkpoints")?;
        Ok(Self {
            managed_identity: table.get_or_default("managed_identity")?,
            tier: table.get("tier")?,
            amqp_endpoint: table.get("amqp_endpoint")?.map(|AmqpEndpoint(url)| url),
            throughput_units: table.get("throughput_units")?.map(|Count(units)| units),
            checkpoints: stores.into_iter().map(store).collect::<Result<_, Failure>>()?,
        })
    }
}

/// A token is sent there, so plain AMQP may not leave this machine.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
struct AmqpEndpoint(String);

impl TryFrom<String> for AmqpEndpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::of_private_endpoint(&text, "amqp").map(|url| Self(url.text));
        url.ok_or("write amqps://HOST:PORT, or amqp:// on this machine")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Tier {
    Standard,
    Premium,
    Dedicated,
}

impl TryFrom<String> for Tier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match &*text.trim().to_lowercase() {
            "standard" => Ok(Self::Standard),
            "premium" => Ok(Self::Premium),
            "dedicated" => Ok(Self::Dedicated),
            _ => {
                Err("write \"standard\", \"premium\" or \"dedicated\"; Basic has no Kafka endpoint")
            }
        }
    }
}

/// A container of Blob Storage in which native consumers keep their checkpoints.
#[derive(Clone, Debug)]
pub struct CheckpointStore {
    /// Its URL, or its name in the account of the connection string.
    pub container: String,
    pub connection_string: Option<Secret>,
    pub sas: Option<Secret>,
    /// An owner that has not renewed its claim for this long is gone.
    pub ownership_expiry: Option<Duration>,
}
