//! `kafka://HOST:PORT,...`

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Kafka;
use super::config::KafkaConfig;
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;

pub struct KafkaDriver;

#[async_trait]
impl Driver for KafkaDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Kafka",
            example: "kafka://localhost:9092",
            hint: "One broker or several, with commas between them. Also for MSK, Confluent and \
                   other managed Kafka.",
            options: &[UrlOption::PropertiesFile, UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["kafka"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        if parts.has_tail() {
            return Err(Failure::usage("a kafka:// URL takes nothing after its hosts").then(
                "Write kafka://host:9092,host2:9092, and put settings in a properties file.",
            ));
        }
        parts.to_url(Some(9092), "")
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        match Kafka::open(connection, network, watch).await? {
            #[cfg(feature = "azure")]
            hubs if hubs.is_event_hubs() => {
                Ok(Arc::new(super::event_hubs::EventHubs::wrap(hubs, connection).await?))
            }
            #[cfg(not(feature = "azure"))]
            hubs if hubs.is_event_hubs() => Err(Failure::left_out("Event Hubs")),
            kafka => Ok(Arc::new(kafka)),
        }
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Streams, Resource::Brokers, Resource::Transactions]
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        KafkaConfig::read(table).map(drop)
    }

    fn is_tunnelled(&self, table: &ConfigTable) -> bool {
        KafkaConfig::read(table).is_ok_and(|config| !config.addresses.is_empty())
    }
}
