//! The settings of a connection to Pub/Sub.

use std::path::PathBuf;
use std::time::Duration;

use super::Url;
use crate::model::Failure;

#[derive(Clone, Debug, Default)]
pub struct Google {
    /// In place of the default credentials.
    pub credentials_file: Option<PathBuf>,
    /// A service account's address.
    pub impersonate: Option<String>,
    pub endpoint: Option<String>,
    pub monitoring_endpoint: Option<String>,
    /// A pass ends once no message has come for this long.
    pub quiet_period: Option<Duration>,
}

/// `HOST:PORT`
pub fn emulator_host() -> Option<String> {
    let host = std::env::var("PUBSUB_EMULATOR_HOST").ok()?;
    Some(host.trim().trim_start_matches("http://").to_owned()).filter(|host| !host.is_empty())
}

pub(super) fn has_local_emulator() -> bool {
    let url = emulator_host().and_then(|host| Url::parse(&format!("http://{host}")).ok());
    url.is_some_and(|(url, _)| url.is_loopback())
}

/// Every call carries a token, so plain HTTP may not leave this machine.
pub(super) fn endpoint(text: &str) -> Result<String, Failure> {
    match Url::parse(text).ok().filter(|(url, _)| url.hosts.len() == 1) {
        Some((url, _)) if url.scheme == "https" || url.scheme == "http" && url.is_loopback() => {
            Ok(url.to_string())
        }
        _ => Err(Failure::usage("an endpoint is https://HOST, or http:// on this machine")),
    }
}
