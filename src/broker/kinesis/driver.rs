//! `kinesis://REGION`

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Kinesis;
use super::config::KinesisConfig;
use crate::broker::{Broker, Driver, System, UrlOption};
use crate::cloud::aws;
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;

pub struct KinesisDriver;

#[async_trait]
impl Driver for KinesisDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Kinesis",
            example: "kinesis://eu-west-1",
            hint: "The region. weir signs in as the AWS CLI does.",
            options: &[UrlOption::AwsProfile, UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["kinesis"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        aws::parse_url(parts)
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Kinesis::open(connection, network, watch).await?))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        KinesisConfig::read(table).map(drop)
    }
}
