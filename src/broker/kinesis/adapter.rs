//! One connection to the streams of a region, and what it offers.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::config::retry::RetryConfig;

use super::catalog::Catalog;
use super::config::KinesisConfig;
use super::cursor::Cursors;
use super::fan_out::FanOutConsumers;
use super::kcl::Applications;
use crate::broker::{Action, Broker, Doctor, Publish, Read, Seek};
use crate::cloud::aws::{Account, Mappings, Metrics};
use crate::config::{Connection, Watch};
use crate::model::{Capability, Failure, Name, Poll, Scope};
use crate::net::Network;

pub struct Kinesis {
    pub account: Account,
    /// The client for calls whose retries must be paced, or must not happen.
    pub no_retries: Client,
    pub cursors: Cursors,
    pub catalog: Arc<Catalog>,
    pub applications: Applications,
    pub fan_out: FanOutConsumers,
    pub metrics: Metrics,
    pub mappings: Mappings,
}

impl Kinesis {
    pub async fn open(
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Self, Failure> {
        let account = Account::of(connection, network).await?;
        let client = Client::new(&account.config("kinesis")?);
        let no_retries = client.config().to_builder().retry_config(RetryConfig::disabled());
        let no_retries = Client::from_conf(no_retries.build());
        let config = KinesisConfig::read(&connection.table)?;
        let cursors = Cursors::new(&client, &no_retries, &config);
        let catalog = Arc::new(Catalog::new(client.clone()));
        Ok(Self {
            applications: Applications::new(&account, config, watch, &cursors, &catalog),
            fan_out: FanOutConsumers::new(client),
            metrics: Metrics::new(&account),
            mappings: Mappings::new(&account),
            no_retries,
            catalog,
            cursors,
            account,
        })
    }
}

#[async_trait]
impl Broker for Kinesis {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        self.poll_streams(scope, deadline).await
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(self.account.identity(deadline).await?.map(|id| format!("kinesis:{id}").into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Ok(self)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Ok(self)
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Ok(self)
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        (capability == Capability::Reshard).then(|| Box::new(self) as _)
    }
}
