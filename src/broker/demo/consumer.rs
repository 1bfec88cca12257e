//! Where a consumer of the demo is at any time: on its plot, or on its way from a seek.

use std::time::Duration;

use super::cast::{ConsumerRole, Plot, Shape, StreamRole};
use super::records::POISON_AFTER_COMMIT;
use super::world::{SPLIT_SHARD, scatter};
use crate::model::{Backlog, Clock, Consumer, Member, Name, Precision, Reading};

const COMMIT_INTERVAL: f64 = 1.7;
/// How many seconds of records a consumer gets through each second after a seek.
const CATCH_UP_SPEED: f64 = 15.0;

impl ConsumerRole {
    /// The time at which the last record that it has committed was written.
    fn reached(&self, plot: Plot, partition: usize, now: f64) -> f64 {
        let phase = scatter(&self.name, partition % self.members.max(1)) * COMMIT_INTERVAL;
        let committed = now - (now + phase).rem_euclid(COMMIT_INTERVAL);
        let gaining = |behind: f64, gain: f64| committed - (behind - gain * committed).max(0.1);
        match plot {
            Plot::Stuck { partition: stuck, since } if partition == stuck => since,
            Plot::Gone { since } => since,
            Plot::Recovering { behind, gain } => gaining(behind, gain),
            Plot::BeforeSplit { behind, gain } if partition >= SPLIT_SHARD => gaining(behind, gain),
            _ => committed - 0.1,
        }
    }

    pub fn members_at(&self, now: f64) -> usize {
        if self.halt.is_some_and(|(from, until)| (from..until).contains(&now)) {
            0
        } else {
            self.members
        }
    }

    /// Its position as a count, and when the record there was written.
    pub fn progress(&self, stream: &StreamRole, partition: usize, now: f64) -> (u64, f64) {
        let now =
            self.halt.filter(|_| self.members_at(now) == 0).map_or(now, |(from, _)| from.min(now));
        let Some(&(count, resumes)) = self.sought.get(&partition) else {
            let reached = self.reached(self.plot, partition, now);
            return (stream.written(partition, reached), reached);
        };
        let ceiling = |plot| stream.written(partition, self.reached(plot, partition, now));
        let ceiling = match self.plot {
            Plot::Gone { .. } => count,
            Plot::Stuck { .. } if count <= ceiling(self.plot) + POISON_AFTER_COMMIT => {
                ceiling(self.plot)
            }
            _ => ceiling(Plot::Healthy),
        };
        let gained = (now - resumes).max(0.0) * CATCH_UP_SPEED * stream.per_second(partition);
        let count = (count + gained as u64).min(ceiling).max(count);
        (count, stream.time_of(partition, count).min(now))
    }

    fn backlog(&self, stream: &StreamRole, partition: usize, now: f64) -> Backlog {
        let ((committed, reached), oldest) =
            (self.progress(stream, partition, now), stream.oldest_kept(now));
        let members = self.members_at(now);
        let (opened, closed) = stream.lifetime(partition);
        let count = |time| stream.written(partition, time);
        let unread = count(now).saturating_sub(committed.max(count(oldest)));
        let age = if unread == 0 { 0.0 } else { now - reached.max(oldest).max(opened) };
        let mut backlog = Backlog::new(stream.id(partition));
        backlog.position = Reading::exact(stream.position_of(partition, committed));
        backlog.start = Some(stream.position(partition, oldest));
        backlog.end = Reading::exact(stream.position(partition, now));
        backlog.owner = (members > 0 && reached < closed).then(|| partition % members);
        backlog.clock = Clock::Broker;
        match stream.shape {
            Shape::Log => {
                let is_bound = stream.retention.compacted && unread > 0;
                let precision = if is_bound { Precision::AtMost } else { Precision::Exact };
                backlog.messages = Reading::Known(unread, precision);
                backlog.expired = Reading::exact(count(oldest).saturating_sub(committed));
                backlog.age = Reading::exact(Duration::from_secs_f64(age));
            }
            Shape::Shards if reached < opened => {
                // Its wait is its parent's, and is judged there.
                backlog.position = Reading::Absent;
                backlog.age = Reading::exact(Duration::from_secs_f64(age));
                backlog.owner = None;
                backlog.cause =
                    Some(format!("waits for its parent {}", stream.id(SPLIT_SHARD)).into());
            }
            Shape::Shards => backlog.age = Reading::exact(Duration::from_secs_f64(age)),
            Shape::Wal => backlog.bytes = Reading::exact(count(now).saturating_sub(committed)),
        }
        backlog
    }

    pub fn at(&self, stream: &StreamRole, now: f64) -> Consumer {
        let member = |index| {
            let prefix = self.name.split('-').next().unwrap_or_default();
            let label =
                format!("{prefix}-{:04x}", (scatter(&self.name, index + 100) * 65_535.0) as u16);
            let label = Name::from(label);
            Member { id: label.clone(), label, host: format!("192.0.2.{}", 11 + index).into() }
        };
        let members = self.members_at(now);
        let state = if members == 0 { "empty" } else { "stable" };
        let facts: &[_] = match stream.shape {
            Shape::Log => &[("state", state), ("protocol", "consumer")],
            Shape::Shards => &[("checkpoints", "lease table")],
            Shape::Wal => &[],
        };
        Consumer {
            name: self.name.as_str().into(),
            stream: Some(stream.name.into()),
            words: stream.shape.words(),
            members: Reading::exact((0..members).map(member).collect()),
            needs_members: false,
            rebalancing: false,
            facts: facts.iter().map(|(label, value)| (*label, (*value).into())).collect(),
            partitions: (0..stream.partitions)
                .map(|index| self.backlog(stream, index, now))
                .collect(),
            problem: None,
            caveat: None,
            holding: None,
            commit_retention: None,
            role: self.role(stream, now),
        }
    }
}
