//! A connection to the demo, and what it offers.

use super::world::World;
use crate::broker::{Action, Broker, Doctor, Lag, Publish, Read, Reshard, Seek, not_found};
use crate::config::Connection;
use crate::model::{Capability, Failure, Histories, HistoryRequest, Name, Poll, Scope};
use async_trait::async_trait;
use jiff::Timestamp;
use std::sync::Arc;
use std::time::Instant;

pub struct Demo {
    address: String,
    pub world: Arc<World>,
}

impl Demo {
    pub fn open(connection: &Connection) -> Self {
        Self { address: connection.url.to_string(), world: Arc::new(World::new(Timestamp::now())) }
    }

    pub fn poll_now(&self, scope: &Scope) -> Result<Poll, Failure> {
        let everything = self.world.poll(&Scope::default(), Timestamp::now());
        let streams = everything.streams.iter().map(|stream| &stream.name);
        if let Some(wanted) = scope.stream.as_ref().filter(|name| everything.stream(name).is_none())
        {
            return Err(not_found("stream", wanted, streams, "weir streams"));
        }
        let consumers = everything.consumers.iter().map(|consumer| &consumer.name);
        if let Some(wanted) = &scope.consumer
            && !consumers.clone().any(|name| name == wanted)
        {
            return Err(not_found("consumer", wanted, consumers, "weir lag"));
        }
        Ok(self.world.poll(scope, everything.at))
    }
}

#[async_trait]
impl Broker for Demo {
    async fn catalog(&self, scope: &Scope, _deadline: Instant) -> Result<Poll, Failure> {
        Ok(Poll { consumers: vec![], ..self.poll_now(scope)? })
    }

    async fn identity(&self, _deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(Some(self.address.as_str().into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        None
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

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        match capability {
            #[cfg(feature = "postgres")]
            Capability::AdvanceSlot | Capability::DropSlot => {
                Some(Box::new(crate::broker::postgres::slot_action::SlotAction(self)))
            }
            Capability::PauseConnector | Capability::ResumeConnector => {
                Some(Box::new(crate::broker::connect::pause::PauseAction(self)))
            }
            Capability::RestartConnector => {
                Some(Box::new(crate::broker::connect::restart::RestartAction(self)))
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Lag for Demo {
    async fn poll(&self, scope: &Scope, _deadline: Instant) -> Result<Poll, Failure> {
        self.poll_now(scope)
    }

    async fn history(&self, requests: &[HistoryRequest], _deadline: Instant) -> Histories {
        Histories { each: requests.iter().map(|it| self.world.history(it)).collect(), requests: 0 }
    }
}
