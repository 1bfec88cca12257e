//! Opens `postgres://USER@HOST:PORT/DATABASE`.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Postgres;
use super::config::PostgresConfig;
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;

pub struct PostgresDriver;

#[async_trait]
impl Driver for PostgresDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "PostgreSQL",
            example: "postgres://postgres@localhost:5432/postgres",
            hint: "The user, the host and the database, for replication slots. A password can \
                   come from PGPASSWORD or ~/.pgpass.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["postgres", "postgresql"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        super::url::parse(parts)
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Postgres::open(connection, network).await?))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        PostgresConfig::read(table).map(drop)
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Slots]
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["postgres"]
    }
}
