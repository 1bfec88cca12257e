//! Opens `connect://HOST:PORT/PATH`, and `connect+https://` for TLS.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Connect;
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;

pub struct ConnectDriver;

#[async_trait]
impl Driver for ConnectDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Kafka Connect",
            example: "connect://localhost:8083",
            hint: "A worker's REST address. Write connect+https:// for TLS.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["connect", "connect+https"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        parts.to_rest_url("connect", 8083, "worker")
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Connect::open(connection, network).await?))
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Connectors]
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["connect+https"]
    }
}
