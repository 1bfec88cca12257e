//! Amazon Kinesis Data Streams, and the KCL applications and functions that read it.

pub mod aggregate;
mod catalog;
mod cursor;
mod fan_out;
mod kcl;
mod managed;
mod newest;
mod pace;
mod place;
mod publish;
mod read;
mod reshard;
mod survey;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use self::catalog::Catalog;
use self::cursor::Source;
use super::{Broker, Lag, Publish, Read, Reshard, SampleShards, Seek, Shards};
use crate::aws::{Account, Mappings, Metrics};
use crate::config::{Connection, Watch};
use crate::model::{Failure, Name, Scope, Shape, Survey, Unit, Vocabulary};

const fn words(
    consumer: &'static str,
    partition: &'static str,
    member: &'static str,
) -> Vocabulary {
    Vocabulary {
        stream: "stream",
        partition,
        position: "checkpoint",
        consumer,
        member,
        unit: Unit::Messages,
        shape: Shape::Log,
        partition_details: &[],
    }
}

static STREAM_WORDS: Vocabulary =
    Vocabulary { position: "sequence number", ..words("consumer", "shard", "worker") };

pub struct Kinesis {
    account: Account,
    source: Source,
    catalog: Arc<Catalog>,
    applications: kcl::Applications,
    fan_out: fan_out::Listings,
    metrics: Metrics,
    mappings: Mappings,
}

impl Kinesis {
    pub async fn open(connection: &Connection, watch: &Watch) -> Result<Self, Failure> {
        let account = Account::of(connection).await?;
        let client = aws_sdk_kinesis::Client::new(&account.config("kinesis")?);
        let source = Source::new(&client, &account.region, &connection.aws);
        Ok(Self {
            applications: kcl::Applications::new(&account, &connection.aws, watch, &source),
            fan_out: fan_out::Listings::new(client.clone()),
            catalog: Arc::new(Catalog::new(client)),
            metrics: Metrics::new(&account),
            mappings: Mappings::new(&account),
            source,
            account,
        })
    }
}

#[async_trait]
impl Broker for Kinesis {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        self.survey_streams(scope, deadline).await
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(self.account.identity(deadline).await?.map(|id| format!("kinesis:{id}").into()))
    }

    fn lag(&self) -> Result<&dyn Lag, Failure> {
        Ok(self)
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

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(Failure::refused("shards are split and merged, and not added"))
    }

    fn sample_shards(&self) -> Option<&dyn SampleShards> {
        Some(self)
    }

    fn shards(&self) -> Option<&dyn Shards> {
        Some(self)
    }
}
