//! The capability to take messages from a queue for a while. That raises their delivery counts, so
//! it needs an [`Approved`] plan and never runs on a timer.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::Delivery;
use crate::guard::Approved;
use crate::model::{Failure, Name, Reading, Record};

#[async_trait]
pub trait Lease: Send + Sync {
    /// Every queue, or the one of this name, and what could not be found out. Leases nothing.
    async fn queues(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure>;

    /// `patience` is how long each call of the pass may take.
    async fn open(&self, approved: &Approved, patience: Duration)
    -> Result<Box<dyn Pass>, Failure>;
}

#[derive(Clone, Debug)]
pub struct QueueFacts {
    pub name: Name,
    pub incarnation: Option<Name>,
    pub messages: Reading<u64>,
    pub in_flight: Reading<u64>,
    pub age: Reading<Duration>,
    /// What sends its failures here.
    pub feeders: Vec<Feeder>,
    /// Messages come in order within a key, and holding one hides those behind it.
    pub ordered: bool,
    /// The queue that a message is moved to after so many deliveries.
    pub overflow: Option<(Name, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feeder {
    pub name: Name,
    /// `None` for a queue, which messages can be sent back to. Otherwise what it is.
    pub kind: Option<&'static str>,
}

impl std::fmt::Display for Feeder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind} "))?;
        self.name.fmt(f)
    }
}

/// Messages are named by their records. Whatever is not released comes back when its lease ends.
#[async_trait]
pub trait Pass: Send + Sync {
    /// Leases up to `most` more messages that this pass has not seen; none once no more come.
    async fn receive(&self, most: usize) -> Result<Vec<Record>, Failure>;

    /// Extends the leases that would soon end. Call it every few seconds.
    async fn renew(&self) -> Result<(), Failure>;

    /// Sends copies to another queue. No two records may have the same key.
    async fn forward(&self, records: &[&Record], target: &Name) -> Vec<Delivery>;

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery>;

    /// Gives back all that is still held.
    async fn release(&self) -> Result<(), Failure>;
}
