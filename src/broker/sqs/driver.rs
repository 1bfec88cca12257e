//! `sqs://REGION`

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Sqs;
use crate::broker::{Broker, Driver, System, UrlOption};
use crate::cloud::aws;
use crate::config::{Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;
use crate::payload::dead_letter::BrokerConvention;

pub struct SqsDriver;

#[async_trait]
impl Driver for SqsDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "SQS",
            example: "sqs://eu-west-1",
            hint: "The region. weir signs in as the AWS CLI does.",
            options: &[UrlOption::AwsProfile, UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["sqs"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        aws::parse_url(parts)
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Sqs::open(connection, network).await?))
    }

    fn dead_letter_convention(&self) -> Option<BrokerConvention> {
        Some(super::dead_letters::convention())
    }

    /// Lambda reports a batch that it gave up on by its place in a shard.
    fn origin_scheme(&self) -> Option<&'static str> {
        Some("kinesis")
    }
}
