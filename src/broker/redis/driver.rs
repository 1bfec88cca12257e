//! `redis://HOST:PORT/DATABASE`, and `rediss://` for TLS.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Redis;
use super::config::RedisConfig;
use super::entry::{ERROR_HEADER, SOURCE_HEADER};
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::{Failure, FailureFields};
use crate::net::Network;
use crate::payload::dead_letter::BrokerConvention;

pub struct RedisDriver;

#[async_trait]
impl Driver for RedisDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Redis",
            example: "redis://localhost:6379",
            hint: "For Redis Streams. Write rediss:// for TLS, and /3 at the end for a \
                   database. A password can come from REDISCLI_AUTH.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["redis", "rediss"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        let scheme = &parts.scheme;
        let database = parts.tail.strip_prefix('/').unwrap_or(parts.tail);
        let path = if matches!(database, "" | "0") { "" } else { parts.tail };
        let url = parts.to_url(Some(6379), path)?;
        if url.hosts.is_empty() || !(database.is_empty() || database.parse::<u16>().is_ok()) {
            return Err(Failure::usage(format!("that is not the form of a {scheme}:// URL"))
                .then(format!("Write {scheme}://host:6379/0, where the number is the database.")));
        }
        Ok(Url { protocol: "redis".to_owned(), ..url })
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Redis::open(connection, network, watch).await?))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        RedisConfig::read(table).map(drop)
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["rediss"]
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Streams, Resource::PendingEntries]
    }

    fn dead_letter_convention(&self) -> Option<BrokerConvention> {
        Some(BrokerConvention::Headers(Box::new(FailureFields {
            name: "redis".to_owned(),
            stream: Some(SOURCE_HEADER.to_owned()),
            message: Some(ERROR_HEADER.to_owned()),
            ..Default::default()
        })))
    }
}
