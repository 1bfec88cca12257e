//! `demo://`

use super::adapter::Demo;
use std::sync::Arc;

use async_trait::async_trait;

use crate::broker::{Broker, Driver, Resource, System};
use crate::config::{Connection, Location, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;

pub struct DemoDriver;

#[async_trait]
impl Driver for DemoDriver {
    fn system(&self) -> Option<&'static System> {
        None
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["demo"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        Ok(Url { location: Location::Simulation, ..parts.to_url(None, "")? })
    }

    async fn open(
        &self,
        connection: &Connection,
        _network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Demo::open(connection)))
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Streams, Resource::Slots, Resource::Connectors]
    }
}
