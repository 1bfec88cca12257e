//! `amqp://HOST:PORT/VHOST`, and `amqps://` for TLS.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::RabbitMq;
use super::api::MANAGEMENT_URL;
use crate::broker::{Broker, Driver, System, UrlOption};
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;
use crate::payload::dead_letter::BrokerConvention;

pub struct RabbitMqDriver;

#[async_trait]
impl Driver for RabbitMqDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "RabbitMQ",
            example: "amqp://localhost:5672",
            hint: "Write amqps:// for TLS, USER:PASSWORD@ before the host, and /shop at the end \
                   for one virtual host. It needs the management plugin.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["amqp", "amqps"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        let scheme = &parts.scheme;
        let vhost = parts.tail.strip_prefix('/').unwrap_or(parts.tail);
        let port = if scheme == "amqps" { 5671 } else { 5672 };
        let url = parts.to_url(Some(port), if vhost.is_empty() { "" } else { parts.tail })?;
        if url.hosts.len() != 1 || vhost.contains(['/', '?', '#']) {
            return Err(Failure::usage(format!("that is not the form of a {scheme}:// URL"))
                .then(format!("Write {scheme}://host:{port}/VHOST, and without a virtual host for all of them.")));
        }
        Ok(Url { protocol: "amqp".to_owned(), ..url })
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(RabbitMq::open(connection, network, watch).await?))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        table.get::<String>(MANAGEMENT_URL).map(drop)
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["amqp", "amqps"]
    }

    fn address_keys(&self) -> &'static [&'static str] {
        &[MANAGEMENT_URL]
    }

    fn dead_letter_convention(&self) -> Option<BrokerConvention> {
        Some(super::dead_letters::convention())
    }
}
