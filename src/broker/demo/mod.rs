//! A simulated incident, so that weir can be tried without a broker.

mod cast;
mod read;
mod records;
mod world;

use std::sync::LazyLock;
use std::time::Instant;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

pub use self::world::World;
use super::{Broker, Lag, Read, not_found};
use crate::model::{BacklogIndex, Failure, Scope, Survey};

const HISTORY_SECONDS: i64 = 600;
const HISTORY_STEP_SECONDS: usize = 6;

pub struct Demo {
    world: World,
}

impl Demo {
    pub fn open() -> Self {
        // Whatever opens the demo in one run of weir must see the same incident.
        static OPENED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
        Self { world: World::new(*OPENED) }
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
}

#[async_trait]
impl Lag for Demo {
    async fn survey(&self, scope: &Scope, _deadline: Instant) -> Result<Survey, Failure> {
        self.survey_now(scope)
    }

    /// Every age comes with the survey.
    async fn measure_ages(&self, _: &mut Survey, _: &[BacklogIndex], _: Instant) {}

    async fn history(&self, scope: &Scope) -> Vec<Survey> {
        self.world.history(scope)
    }
}
