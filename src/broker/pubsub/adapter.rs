//! A connection to one project, which every capability shares.

use std::sync::Arc;
use std::time::Duration;

use super::catalog::Catalog;
use super::client::Client;
use super::config::PubSubConfig;
use super::metrics::Monitoring;
use super::names::Project;
use crate::config::Connection;
use crate::model::Failure;

/// Twice a temporary subscription's ack deadline, so that what an abandoned pull took comes back.
const QUIET_PERIOD: Duration = Duration::from_secs(20);
const EMULATOR_QUIET_PERIOD: Duration = Duration::from_secs(2);

pub struct PubSub {
    pub client: Arc<Client>,
    pub project: Project,
    pub catalog: Catalog,
    pub monitoring: Monitoring,
    pub quiet_period: Duration,
}

impl PubSub {
    pub async fn open(connection: &Connection) -> Result<Self, Failure> {
        let project = Project::new(connection.url.hosts.first().map_or("", String::as_str));
        let config = PubSubConfig::read(&connection.table)?;
        let client = Arc::new(Client::open(&config).await?);
        let default = if client.is_emulated { EMULATOR_QUIET_PERIOD } else { QUIET_PERIOD };
        Ok(Self {
            catalog: Catalog::new(client.clone(), project.clone()),
            quiet_period: config.quiet_period.unwrap_or(default),
            monitoring: Monitoring::new(client.clone(), project.clone()),
            client,
            project,
        })
    }
}
