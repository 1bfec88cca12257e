//! What one run of weir has been told, by its config and its flags.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use super::StateDirectory;
use crate::broker;
use crate::broker::Broker;
use crate::config::{Config, Connection};
use crate::model::{Failure, Proxy};
use crate::net::{Bastions, Network};

#[derive(Clone, Debug)]
pub struct Session {
    pub config: Config,
    pub overrides: Overrides,
    pub timezone: TimeZone,
    /// The longest that one poll of a connection may take.
    pub timeout: Duration,
    pub state: Arc<StateDirectory>,
    pub bastions: Arc<Bastions>,
}

/// What the command line says about every connection.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub read_only: bool,
    /// This, `profile` and `proxy` apply only to the connections that are given as URLs.
    pub properties_file: Option<PathBuf>,
    pub profile: Option<String>,
    pub proxy: Option<Proxy>,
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

    /// Whether opening it would run a password command or start ssh, either of which may ask the
    /// user for something.
    pub(super) fn may_prompt_for(&self, connection: &Connection) -> bool {
        connection.table.runs_command() || self.stopped_bastion(connection).is_some()
    }

    /// Its bastion, if it has one whose ssh is not running.
    pub fn stopped_bastion<'a>(&self, connection: &'a Connection) -> Option<&'a str> {
        match &connection.proxy {
            Some(Proxy::Ssh(bastion)) if !self.bastions.is_running(bastion) => Some(bastion),
            _ => None,
        }
    }

    /// Starts each ssh in turn, so that its prompts have the terminal to themselves. Gives the
    /// first failure, if that leaves none of the connections.
    pub async fn start_bastions(
        &self,
        connections: impl Iterator<Item = &Connection>,
    ) -> Option<Failure> {
        let (mut failures, mut is_any_left) = (BTreeMap::new(), false);
        for connection in connections {
            match self.stopped_bastion(connection) {
                Some(bastion) if failures.contains_key(bastion) => {}
                Some(bastion) if let Err(failure) = self.bastions.start(bastion).await => {
                    failures.insert(bastion, failure);
                }
                _ => is_any_left = true,
            }
        }
        failures.into_values().next().filter(|_| !is_any_left)
    }

    pub(super) fn network(&self, connection: &Connection) -> Network {
        Network::new(connection.proxy.as_ref(), &self.bastions)
    }

    /// Opens a connection. If it is guarded, this also learns which cluster it leads to.
    pub(super) async fn open(
        &self,
        connection: &Connection,
        network: &Network,
    ) -> Result<Arc<dyn Broker>, Failure> {
        tracing::debug!(name = %connection.name, url = %connection.url, "opening a connection");
        let broker = broker::driver(&connection.url.scheme)?
            .open(connection, network, &self.config.watch)
            .await?;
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
            bastions: Arc::new(Bastions::new(Duration::from_secs(60))),
        }
    }
}
