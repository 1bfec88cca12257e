//! A simulated incident, so that weir can be tried without a broker.

mod cast;
mod consumer;
mod pipeline;
mod read;
mod records;
mod world;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

pub use self::world::World;
use super::{
    Broker, ChangeSlot, Lag, Publish, Read, Reshard, Restart, SampleShards, Seek, not_found,
};
use crate::config::Connection;
use crate::model::{Failure, Intake, Name, PartitionId, Scope, Survey};
use crate::text::human;

const HISTORY_SECONDS: i64 = 600;
const HISTORY_STEP_SECONDS: usize = 6;
const CLICK_BYTES: f64 = 180.0;

pub struct Demo {
    address: String,
    world: Arc<World>,
}

impl Demo {
    pub fn open(connection: &Connection) -> Self {
        // Whatever opens one address in one run of weir must see the same incident.
        static WORLDS: Mutex<BTreeMap<String, Arc<World>>> = Mutex::new(BTreeMap::new());
        let (address, mut worlds) = (connection.url.to_string(), WORLDS.lock());
        let world =
            worlds.entry(address.clone()).or_insert_with(|| Arc::new(World::new(Timestamp::now())));
        Self { address, world: world.clone() }
    }

    fn survey_now(&self, scope: &Scope) -> Result<Survey, Failure> {
        let everything = self.world.survey(&Scope::default(), Timestamp::now());
        let streams = everything.streams.iter().map(|stream| &stream.name);
        if let Some(wanted) = scope.stream.as_ref().filter(|name| everything.stream(name).is_none())
        {
            return Err(not_found("stream", wanted, streams, "weir streams"));
        }
        let consumers = || everything.consumers.iter().map(|consumer| &consumer.name);
        if let Some(wanted) =
            scope.consumer.as_ref().filter(|name| !consumers().any(|c| c == *name))
        {
            return Err(not_found("consumer", wanted, consumers(), "weir lag"));
        }
        Ok(self.world.survey(scope, everything.at))
    }
}

impl World {
    /// The minutes before the demo opened, so that trends and charts are there at once.
    pub fn history(&self, scope: &Scope) -> Vec<Survey> {
        let seconds = (-HISTORY_SECONDS..0).step_by(HISTORY_STEP_SECONDS);
        seconds
            .map(|offset| self.survey(scope, self.opened + SignedDuration::from_secs(offset)))
            .collect()
    }
}

#[async_trait]
impl Broker for Demo {
    async fn catalog(&self, scope: &Scope, _deadline: Instant) -> Result<Survey, Failure> {
        Ok(Survey { consumers: vec![], ..self.survey_now(scope)? })
    }

    async fn identity(&self, _deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(Some(self.address.as_str().into()))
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
        Ok(self)
    }

    fn sample_shards(&self) -> Option<&dyn SampleShards> {
        Some(self)
    }

    fn slots(&self) -> Option<&dyn ChangeSlot> {
        Some(self)
    }

    fn connectors(&self) -> Option<&dyn Restart> {
        Some(self)
    }
}

#[async_trait]
impl Lag for Demo {
    async fn survey(&self, scope: &Scope, _deadline: Instant) -> Result<Survey, Failure> {
        self.survey_now(scope)
    }

    async fn history(&self, scope: &Scope) -> Vec<Survey> {
        self.world.history(scope)
    }
}

#[async_trait]
impl SampleShards for Demo {
    async fn sample(
        &self,
        stream: &Name,
        shard: &PartitionId,
        period: Duration,
    ) -> Result<Intake, Failure> {
        let cast = self.world.cast.read();
        let role = &cast.streams[cast.stream_index(stream)?];
        let records_per_second = role.per_second(role.index(shard)?);
        Ok(Intake {
            records_per_second,
            bytes_per_second: records_per_second * CLICK_BYTES,
            basis: format!("a sample of the last {}", human::setting(period)).into(),
        })
    }
}
