//! What one run of weir has been told, by its config and its flags.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use super::StateDirectory;
use crate::broker;
use crate::broker::Broker;
use crate::config::{Config, Connection};
use crate::model::Failure;

#[derive(Clone, Debug)]
pub struct Session {
    pub config: Config,
    pub overrides: Overrides,
    pub timezone: TimeZone,
    /// The longest that one poll of a connection may take.
    pub timeout: Duration,
    pub state: Arc<StateDirectory>,
}

/// What the command line says about every connection.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub read_only: bool,
    /// This and `profile` apply only to the connections that are given as URLs.
    pub properties_file: Option<PathBuf>,
    pub profile: Option<String>,
    /// The URL of a schema registry, in place of each connection's own.
    pub registry: Option<String>,
}

impl Session {
    /// The connection's name if the config has it, or else its URL without any login.
    pub fn address_of(&self, connection: &Connection) -> String {
        if self.is_configured(connection) {
            connection.name.to_string()
        } else {
            connection.url.to_string()
        }
    }

    pub fn is_configured(&self, connection: &Connection) -> bool {
        self.config.connections.iter().any(|configured| configured.name == connection.name)
    }

    /// Only guarded connections are worth recognising under another address.
    fn is_guarded(&self, connection: &Connection) -> bool {
        self.is_configured(connection) && (connection.production || connection.read_only)
    }

    pub(super) fn note_cluster(&self, connection: &Connection, cluster: &str) {
        if self.is_guarded(connection) {
            self.state.clusters.remember(connection, cluster);
        }
    }

    /// Opens a connection. If it is guarded, this also learns which cluster it leads to.
    pub(super) async fn open(&self, connection: &Connection) -> Result<Arc<dyn Broker>, Failure> {
        tracing::debug!(name = %connection.name, url = %connection.url, "opening a connection");
        let broker =
            broker::driver(&connection.url.scheme)?.open(connection, &self.config.watch).await?;
        if self.is_guarded(connection) && self.state.clusters.recall(connection).is_none() {
            let (broker, session, connection) = (broker.clone(), self.clone(), connection.clone());
            tokio::spawn(async move {
                if let Ok(Some(cluster)) = broker.identity(Instant::now() + session.timeout).await {
                    session.note_cluster(&connection, &cluster);
                }
            });
        }
        Ok(broker)
    }
}

#[cfg(test)]
impl Session {
    pub fn for_tests() -> Self {
        Self {
            config: Config::default(),
            overrides: Overrides::default(),
            timezone: TimeZone::UTC,
            timeout: Duration::from_secs(60),
            state: StateDirectory::scratch().unwrap(),
        }
    }
}
