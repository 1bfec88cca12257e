//! Opens `flink://HOST:PORT/PATH`, and `flink+https://` for TLS.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Flink;
use super::api::SERVICE;
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::{Network, RestClient};

pub struct FlinkDriver;

#[async_trait]
impl Driver for FlinkDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Flink",
            example: "flink://localhost:8081",
            hint: "The JobManager's REST address. Write flink+https:// for TLS.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["flink", "flink+https"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        parts.to_rest_url("flink", 8081, "jobmanager")
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        let token = connection.table.secret("token")?;
        Ok(Arc::new(Flink::new(RestClient::new(connection, network, token, SERVICE).await?)))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        table.secret("token").map(drop)
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Jobs]
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["flink+https"]
    }
}
