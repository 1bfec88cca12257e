//! The settings of a connection to Pub/Sub.

use std::time::Duration;

use crate::cloud::google::{Endpoint, GoogleConfig};
use crate::config::{ConfigTable, Period, Url};
use crate::model::Failure;

pub struct PubSubConfig {
    pub credentials: GoogleConfig,
    pub endpoint: Option<String>,
    pub monitoring_endpoint: Option<String>,
    /// A scan ends once no message has come for this long.
    pub quiet_period: Option<Duration>,
}

impl PubSubConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        Ok(Self {
            credentials: GoogleConfig::read(table)?,
            endpoint: table.get("endpoint")?.map(|Endpoint(url)| url),
            monitoring_endpoint: table.get("monitoring_endpoint")?.map(|Endpoint(url)| url),
            quiet_period: table.get("quiet_period")?.map(|Period(period)| period),
        })
    }
}

/// The emulator's `HOST:PORT`, if the environment names one.
pub fn emulator_host() -> Option<String> {
    let host = std::env::var("PUBSUB_EMULATOR_HOST").ok()?;
    Some(host.trim().trim_start_matches("http://").to_owned()).filter(|host| !host.is_empty())
}

pub(super) fn has_local_emulator() -> bool {
    let url = emulator_host().and_then(|host| Url::of_endpoint(&format!("http://{host}")));
    url.is_some_and(|url| url.is_loopback())
}
