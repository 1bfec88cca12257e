//! The settings of a connection to Kafka that librdkafka has no name for.

use std::collections::BTreeMap;

use super::Secret;
use super::url::parse_hosts;
use crate::model::Failure;

#[derive(Clone, Debug, Default)]
pub struct Kafka {
    /// For hosts whose names do not tell.
    pub sign_in: Option<Cloud>,
    /// Fetched again before each expiry.
    pub token: Option<Secret>,
    /// The ARN of an IAM role to assume.
    pub role: Option<String>,
    /// From the `host:port` that a broker advertises to the one that leads there.
    pub addresses: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

impl TryFrom<String> for Cloud {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match &*text.trim().to_lowercase() {
            "aws" => Ok(Self::Aws),
            "google" => Ok(Self::Google),
            "azure" => Ok(Self::Azure),
            _ => Err("write \"aws\", \"google\" or \"azure\""),
        }
    }
}

/// `host:port`
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub String);

impl TryFrom<String> for Address {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        match &parse_hosts(&text, None)?[..] {
            [one] if one.contains(':') && !one.ends_with(']') => Ok(Self(one.clone())),
            _ => Err(Failure::usage("write one address in quotes, like \"host:9092\"")),
        }
    }
}
