//! The demo's state at any time. Each partition is written at a steady rate, so a position is a
//! time, and a consumer is how far it has got through time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cast::{self, ConsumerRole, DAY, Plot, SPLIT_AT, Shape, StreamRole, WAL_LIMIT};
use crate::model::{
    Backlog, Clock, Consumer, Detail, Lineage, Member, Name, Partition, PartitionId, Position,
    Precision, Reading, Scope, Stream, Survey,
};

const CREATED: f64 = -40.0 * DAY;
const SPLIT_SHARD: usize = 1;
const COMMIT_INTERVAL: f64 = 1.7;

pub struct World {
    pub opened: Timestamp,
    streams: Vec<StreamRole>,
    consumers: Vec<ConsumerRole>,
}

/// A fixed number in `0..1` for each input, so that the demo looks uneven and plays the same.
pub fn scatter(name: &str, index: usize) -> f64 {
    let bytes = name.bytes().map(u64::from).chain([index as u64, 1]);
    let hash = bytes.fold(17_u64, |hash, byte| {
        (hash ^ byte).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    });
    (hash % 10_000) as f64 / 10_000.0
}

impl World {
    pub fn new(opened: Timestamp) -> Self {
        Self { opened, streams: cast::streams(), consumers: cast::consumers() }
    }

    pub fn survey(&self, scope: &Scope, at: Timestamp) -> Survey {
        let now = at.duration_since(self.opened).as_secs_f64();
        let mut survey = Survey::new(at);
        survey.notices.push("simulated incident".to_owned());
        for stream in self.streams.iter().filter(|stream| scope.has_stream(stream.name)) {
            survey.streams.push(Arc::new(stream.at(now)));
            let readers = self.consumers.iter().filter(|role| role.stream == stream.name);
            let readers = readers.filter(|role| scope.has_consumer(&role.name));
            survey.consumers.extend(readers.map(|role| role.at(stream, now)));
        }
        survey
    }
}

impl StreamRole {
    pub fn id(&self, partition: usize) -> PartitionId {
        match self.shape {
            Shape::Log => PartitionId::new(partition),
            Shape::Shards => PartitionId::new(format!("shardId-{partition:03}")),
            Shape::Wal => PartitionId::new("wal"),
        }
    }

    /// The times between which the partition takes writes.
    pub fn lifetime(&self, partition: usize) -> (f64, f64) {
        match (self.shape, partition) {
            (Shape::Shards, SPLIT_SHARD) => (CREATED, SPLIT_AT),
            (Shape::Shards, 2..) => (SPLIT_AT, f64::INFINITY),
            _ => (CREATED, f64::INFINITY),
        }
    }

    pub fn per_second(&self, partition: usize) -> f64 {
        match self.shape {
            Shape::Wal => self.per_second,
            _ if self.hot_partition == Some(partition) => self.per_second * 4.5,
            _ => self.per_second * (0.85 + 0.3 * scatter(self.name, partition)),
        }
    }

    /// How much had been written by `time`.
    pub fn written(&self, partition: usize, time: f64) -> u64 {
        let (from, to) = self.lifetime(partition);
        ((time.clamp(from, to) - from) * self.per_second(partition)) as u64
    }

    pub fn position(&self, partition: usize, time: f64) -> Position {
        let count = self.written(partition, time);
        match self.shape {
            Shape::Log => Position::counted(count),
            Shape::Shards => Position::spelled(format!("4965{partition}{count:011}"), None),
            Shape::Wal => {
                Position::spelled(format!("{:X}/{:X}", count >> 32, count as u32), Some(count))
            }
        }
    }

    pub fn oldest_kept(&self, now: f64) -> f64 {
        match (self.shape, self.retention.time) {
            (Shape::Wal, _) => -DAY / 8.0,
            // Whole segments go at once, which in the demo is never while anyone watches.
            (_, Some(kept)) => (now / DAY).trunc() * DAY - kept.as_secs_f64(),
            (_, None) => CREATED,
        }
    }

    fn at(&self, now: f64) -> Stream {
        let partitions = (0..self.partitions).map(|index| Partition {
            id: self.id(index),
            start: Reading::exact(self.position(index, self.oldest_kept(now))),
            end: Reading::exact(self.position(index, now)),
            details: self.details(index),
            warning: None,
            lineage: (self.shape == Shape::Shards).then(|| Box::new(self.lineage(index))),
        });
        let policy = if self.retention.compacted { "compact" } else { "delete" };
        let settings: &[_] = match self.shape {
            Shape::Log => &[("cleanup.policy", policy), ("min.insync.replicas", "2")],
            Shape::Shards => &[("mode", "provisioned")],
            Shape::Wal => &[("wal_level", "logical"), ("max_slot_wal_keep_size", "64GB")],
        };
        Stream {
            name: self.name.into(),
            words: self.shape.words(),
            incarnation: None,
            internal: false,
            retention: match self.shape {
                Shape::Wal => Reading::Absent,
                _ => Reading::exact(self.retention),
            },
            settings: settings
                .iter()
                .map(|(key, value)| ((*key).into(), (*value).into()))
                .collect(),
            partitions: partitions.collect(),
        }
    }

    fn details(&self, partition: usize) -> Vec<Detail> {
        let broker = |step: usize| ["1", "2", "3"][(partition + step) % 3].into();
        let replicas = || Detail::List((0..3).map(broker).collect());
        match self.shape {
            Shape::Log => vec![Detail::One(broker(0)), replicas(), replicas()],
            _ => vec![],
        }
    }

    fn lineage(&self, shard: usize) -> Lineage {
        let (from, to) = [(0, 2), (2, 4), (2, 3), (3, 4)][shard];
        let quarter = 1_u128 << 126;
        Lineage {
            open: shard != SPLIT_SHARD,
            parents: (shard > SPLIT_SHARD).then(|| self.id(SPLIT_SHARD)).into_iter().collect(),
            hash_start: from * quarter,
            hash_end: quarter.wrapping_mul(to).wrapping_sub(1),
        }
    }
}

impl ConsumerRole {
    /// The time at which the last record that it has committed was written.
    fn reached(&self, partition: usize, now: f64) -> f64 {
        let phase = scatter(&self.name, partition % self.members.max(1)) * COMMIT_INTERVAL;
        let committed = now - (now + phase).rem_euclid(COMMIT_INTERVAL);
        let gaining = |behind: f64, gain: f64| committed - (behind - gain * committed).max(0.1);
        match self.plot {
            Plot::Stuck { partition: stuck, since } if partition == stuck => since,
            Plot::Gone { since } => since,
            Plot::Recovering { behind, gain } => gaining(behind, gain),
            Plot::BeforeSplit { behind, gain } if partition >= SPLIT_SHARD => gaining(behind, gain),
            _ => committed - 0.1,
        }
    }

    fn backlog(&self, stream: &StreamRole, partition: usize, now: f64) -> Backlog {
        let (reached, oldest) = (self.reached(partition, now), stream.oldest_kept(now));
        let (opened, closed) = stream.lifetime(partition);
        let count = |time| stream.written(partition, time);
        let unread = count(now) - count(reached.max(oldest));
        let age = if unread == 0 { 0.0 } else { now - reached.max(oldest).max(opened) };
        let mut backlog = Backlog::new(stream.id(partition));
        backlog.position = Reading::exact(stream.position(partition, reached));
        backlog.start = Some(stream.position(partition, oldest));
        backlog.end = Reading::exact(stream.position(partition, now));
        backlog.owner = (self.members > 0 && reached < closed).then(|| partition % self.members);
        backlog.clock = Clock::Broker;
        match stream.shape {
            Shape::Log => {
                let is_bound = stream.retention.compacted && unread > 0;
                let precision = if is_bound { Precision::AtMost } else { Precision::Exact };
                backlog.messages = Reading::Known(unread, precision);
                backlog.expired = Reading::exact(count(oldest).saturating_sub(count(reached)));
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
            Shape::Wal => {
                backlog.bytes = Reading::exact(unread);
                backlog.expired = Reading::exact(if unread > WAL_LIMIT { unread } else { 0 });
                backlog.headroom_bytes = WAL_LIMIT.checked_sub(unread);
                backlog.cause =
                    Some("its connector has disconnected, and the slot pins the WAL".into());
            }
        }
        backlog
    }

    fn at(&self, stream: &StreamRole, now: f64) -> Consumer {
        let member = |index| {
            let prefix = self.name.split('-').next().unwrap_or_default();
            let label =
                format!("{prefix}-{:04x}", (scatter(&self.name, index + 100) * 65_535.0) as u16);
            let label = Name::from(label);
            Member { id: label.clone(), label, host: format!("192.0.2.{}", 11 + index).into() }
        };
        let state = if self.members == 0 { "empty" } else { "stable" };
        let facts: &[_] = match stream.shape {
            Shape::Log => &[("state", state), ("protocol", "consumer")],
            Shape::Shards => &[("checkpoints", "lease table")],
            Shape::Wal => &[("type", "logical"), ("plugin", "pgoutput")],
        };
        Consumer {
            name: self.name.as_str().into(),
            stream: Some(stream.name.into()),
            words: stream.shape.words(),
            members: Reading::exact((0..self.members).map(member).collect()),
            rebalancing: false,
            facts: facts.iter().map(|(label, value)| (*label, (*value).into())).collect(),
            partitions: (0..stream.partitions)
                .map(|index| self.backlog(stream, index, now))
                .collect(),
            problem: None,
            pins_storage: stream.shape == Shape::Wal,
        }
    }
}
