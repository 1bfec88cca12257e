//! The settings of a connection to Event Hubs.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::Secret;
use crate::model::{Failure, Name};

#[derive(Clone, Debug, Default)]
pub struct Azure {
    pub connection_string: Option<Secret>,
    pub managed_identity: bool,
    /// The Kafka endpoint tells neither this nor the units.
    pub tier: Option<Tier>,
    pub throughput_units: Option<u64>,
    /// Kafka groups to ask about even when they are not listed.
    pub groups: Vec<Name>,
    pub checkpoints: Vec<CheckpointStore>,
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

/// `Name=value;Name=value`. It holds a key, so it has no `Debug`.
pub struct ConnectionString(BTreeMap<String, String>);

impl ConnectionString {
    pub fn parse(text: &SecretString) -> Result<Self, Failure> {
        let parts = text.expose_secret().split(';').filter(|part| !part.trim().is_empty());
        let pair = |part: &str| {
            let (name, value) = part.split_once('=')?;
            Some((name.trim().to_lowercase(), value.trim().to_owned()))
        };
        parts.map(pair).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Failure::usage("the connection string is not of the form Name=value;Name=value")
                .then("Copy it whole from the Azure portal.")
        })
    }

    /// `name` is in lower case.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}
