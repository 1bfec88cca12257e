//! Where a consumer of the demo is at any time, by the scenario or after a seek.

use std::time::Duration;

use super::records::POISON_AFTER_COMMIT;
use super::scenario::{Behaviour, DemoConsumer, DemoStream, StreamKind};
use super::world::{SPLIT_SHARD, scatter};
use crate::model::{Backlog, Clock, Consumer, Member, Name, Precision, Progress, Reading};

const COMMIT_INTERVAL: f64 = 1.7;
/// How many seconds of records a consumer gets through each second after a seek.
const CATCH_UP_SPEED: f64 = 15.0;

impl DemoConsumer {
    /// The time at which the last record that it has committed was written.
    fn reached(
        &self,
        behaviour: Behaviour,
        stream: &DemoStream,
        partition: usize,
        now: f64,
    ) -> f64 {
        let phase = scatter(&self.name, partition % self.members.max(1)) * COMMIT_INTERVAL;
        let committed = now - (now + phase).rem_euclid(COMMIT_INTERVAL);
        let gaining = |behind: f64, gain: f64| committed - (behind - gain * committed).max(0.1);
        match behaviour {
            Behaviour::Stuck { partition: stuck, since } if partition == stuck => {
                since.min(committed)
            }
            Behaviour::Gone { since } => since.min(committed),
            Behaviour::Outrun { share } if let Some((since, _)) = stream.surge => {
                committed.min(since + (committed - since) * share) - 0.1
            }
            Behaviour::Recovering { behind, gain } => gaining(behind, gain),
            Behaviour::BeforeSplit { behind, gain } if partition >= SPLIT_SHARD => {
                gaining(behind, gain)
            }
            _ => committed - 0.1,
        }
    }

    pub fn members_at(&self, now: f64) -> usize {
        let is_stopped = self.stopped.is_some_and(|(from, until)| (from..until).contains(&now));
        if is_stopped { 0 } else { self.members }
    }

    /// Its position as a count, and when the record there was written.
    pub fn progress(&self, stream: &DemoStream, partition: usize, now: f64) -> (u64, f64) {
        let stopped = self.stopped.filter(|_| self.members_at(now) == 0);
        let now = stopped.map_or(now, |(from, _)| from.min(now));
        let Some(&(count, resumes)) = self.seeks.get(&partition) else {
            let reached = self.reached(self.behaviour, stream, partition, now);
            return (stream.written(partition, reached), reached);
        };
        let ceiling =
            |behaviour| stream.written(partition, self.reached(behaviour, stream, partition, now));
        let ceiling = match self.behaviour {
            Behaviour::Gone { .. } => count,
            Behaviour::Stuck { .. } if count <= ceiling(self.behaviour) + POISON_AFTER_COMMIT => {
                ceiling(self.behaviour)
            }
            _ => ceiling(Behaviour::Healthy),
        };
        let gained = (now - resumes).max(0.0) * CATCH_UP_SPEED * stream.per_second(partition);
        let count = (count + gained as u64).min(ceiling).max(count);
        (count, stream.time_of(partition, count).min(now))
    }

    fn backlog(&self, stream: &DemoStream, partition: usize, now: f64) -> Backlog {
        let (committed, reached) = self.progress(stream, partition, now);
        let oldest = stream.oldest_kept(now);
        let members = self.members_at(now);
        let (opened, closed) = stream.lifetime(partition);
        let count = |time| stream.written(partition, time);
        let unread = count(now).saturating_sub(committed.max(count(oldest)));
        let waited = if unread == 0 { 0.0 } else { now - reached.max(oldest).max(opened) };
        let age = || Reading::exact(Duration::from_secs_f64(waited));
        let mut backlog = Backlog::new(stream.id(partition));
        let (start, end) = (stream.position(partition, oldest), stream.position(partition, now));
        let progress = |at| Progress::between(at, Some(start.clone()), Reading::exact(end.clone()));
        backlog.progress = progress(Reading::exact(stream.position_of(partition, committed)));
        backlog.owner = (members > 0 && reached < closed).then(|| partition % members);
        backlog.clock = Clock::Broker;
        match stream.kind {
            StreamKind::Log => {
                let is_bound = stream.retention.compacted && unread > 0;
                let precision = if is_bound { Precision::AtMost } else { Precision::Exact };
                backlog.messages = Reading::Known(unread, precision);
                backlog.expired = Reading::exact(count(oldest).saturating_sub(committed));
                backlog.age = age();
            }
            StreamKind::Shards if reached < opened => {
                // Its wait is its parent's, and is judged there.
                backlog.progress = progress(Reading::Absent);
                backlog.age = age();
                backlog.owner = None;
                backlog.cause =
                    Some(format!("waits for its parent {}", stream.id(SPLIT_SHARD)).into());
            }
            StreamKind::Shards => backlog.age = age(),
            StreamKind::Wal => backlog.bytes = Reading::exact(count(now).saturating_sub(committed)),
        }
        backlog
    }

    pub fn at(&self, stream: &DemoStream, now: f64) -> Consumer {
        let member = |index| {
            let prefix = self.name.split('-').next().unwrap_or_default();
            let label =
                format!("{prefix}-{:04x}", (scatter(&self.name, index + 100) * 65_535.0) as u16);
            let label = Name::from(label);
            Member { id: label.clone(), label, host: format!("192.0.2.{}", 11 + index).into() }
        };
        let members = self.members_at(now);
        let name = self.name.as_str().into();
        let state = if members == 0 { "empty" } else { "stable" };
        let facts: &[_] = match stream.kind {
            StreamKind::Log => &[("state", state), ("protocol", "consumer")],
            StreamKind::Shards => &[("checkpoints", "lease table")],
            StreamKind::Wal => &[],
        };
        Consumer {
            members: Reading::exact((0..members).map(member).collect()),
            facts: facts.iter().map(|(label, value)| (*label, (*value).into())).collect(),
            partitions: (0..stream.partitions)
                .map(|index| self.backlog(stream, index, now))
                .collect(),
            role: self.row_kind(stream, now),
            ..Consumer::new(name, Some(stream.name.into()), stream.kind.words())
        }
    }
}
