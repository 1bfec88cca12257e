//! `eventhubs://NAMESPACE`

use std::sync::Arc;

use async_trait::async_trait;

use super::EventHubs;
use super::config::EventHubsConfig;
use crate::broker::kafka::adapter::Kafka;
use crate::broker::{Broker, Driver, System, UrlOption};
use crate::config::{
    ConfigTable, Connection, Url, UrlParts, Watch, is_loopback, is_word, parse_hosts,
};
use crate::model::Failure;
use crate::net::Network;

pub struct EventHubsDriver;

#[async_trait]
impl Driver for EventHubsDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Event Hubs",
            example: "eventhubs://my-namespace",
            hint: "The namespace. weir signs in with Microsoft Entra, as after `az login`. A \
                   connection string goes in the config.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["eventhubs"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        let is_namespace = is_word(parts.hosts, "-") && !is_loopback(parts.hosts);
        let domain = if is_namespace { ".servicebus.windows.net" } else { "" };
        let hosts =
            parse_hosts(&format!("{}{domain}", parts.hosts), Some(9093)).unwrap_or_default();
        if hosts.len() != 1 || !parts.is_bare() {
            return Err(Failure::usage("an eventhubs:// URL takes only a namespace")
                .then("Write eventhubs://my-namespace. A connection string goes in the config."));
        }
        let host = &hosts[0];
        let name = format!("eventhubs/{}", host.split(".servicebus.").next().unwrap_or(host));
        Ok(Url { name, protocol: "kafka".to_owned(), ..Url::new(&parts.scheme, hosts, "") })
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(
            EventHubs::wrap(Kafka::open(connection, network, watch).await?, connection).await?,
        ))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        EventHubsConfig::read(table).map(drop)
    }
}
