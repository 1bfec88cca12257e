//! Names the transaction that holds a consumer back, once a probe has run into one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::adapter::Kafka;
use super::admin::PartitionKey;
use super::timeouts::OPTIONAL_WAIT;
use crate::model::{Backlog, Name, Poll, Reading, Transaction};

const TTL: Duration = Duration::from_secs(10);

/// The oldest open transaction of each partition that was looked up, and when that was.
#[derive(Default)]
pub struct Holders(Mutex<HashMap<PartitionKey, (Instant, Holder)>>);

type Holder = Reading<Arc<Transaction>>;

fn key(topic: &Name, backlog: &Backlog) -> Option<PartitionKey> {
    Some((topic.clone(), backlog.partition.as_str().parse().ok()?))
}

impl Holders {
    pub fn of(&self, topic: &Name, backlog: &Backlog) -> Holder {
        let known = key(topic, backlog).and_then(|key| Some(self.0.lock().get(&key)?.1.clone()));
        known.unwrap_or_else(|| Reading::unknown("it has not been looked up"))
    }
}

impl Kafka {
    /// Looks up the transactions that hold the poll's backlogs back. False if none was due.
    pub async fn look_up_holders(&self, poll: &Poll) -> bool {
        let held = poll.consumers.iter().flat_map(|row| {
            let backlogs = row.partitions.iter().filter(|backlog| backlog.is_held_by_transaction());
            backlogs.filter_map(|backlog| key(row.stream.as_ref()?, backlog))
        });
        let due = {
            let mut known = self.holders.0.lock();
            known.retain(|_, (at, _)| at.elapsed() < TTL);
            Vec::from_iter(BTreeSet::from_iter(held.filter(|key| !known.contains_key(key))))
        };
        if due.is_empty() {
            return false;
        }
        let cached = self.cached_metadata.lock().clone();
        let context = cached.context(&self.admin, Instant::now() + OPTIONAL_WAIT);
        let found = self.transactions_on(&context, &due).await.into_iter().map(Arc::new);
        let found = Vec::from_iter(found);
        let problem =
            context.gaps.lock().first_cause().unwrap_or_else(|| "it has just ended".into());
        for key in due {
            let first_offsets = found.iter().filter_map(|transaction| {
                let mut parts = transaction.partitions.iter();
                let own = parts.find(|it| (&it.stream, it.partition) == (&key.0, key.1))?;
                Some((own.first_offset?, transaction))
            });
            let oldest = first_offsets.min_by_key(|(offset, _)| *offset);
            let holder = oldest
                .map_or(Reading::Unknown(problem.clone()), |(_, it)| Reading::exact(it.clone()));
            self.holders.0.lock().insert(key, (Instant::now(), holder));
        }
        true
    }
}
