//! The demo's state at any time. Each partition is written at a steady rate, so a position is a
//! time, and a consumer is how far it has got through time.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;

use super::scenario::{self, DAY, DemoConsumer, DemoStream, Inserted, SPLIT_AT, StreamKind};
use crate::broker::not_found;
use crate::model::{
    Detail, Failure, Name, Partition, PartitionId, Poll, Position, Reading, Replication, Scope,
    ShardRange, Stream, lsn,
};

const CREATED: f64 = -40.0 * DAY;
pub const SPLIT_SHARD: usize = 1;

pub struct World {
    pub opened: Timestamp,
    pub(super) scenario: RwLock<Scenario>,
}

/// The streams and consumers, with what weir's writes have changed in them.
pub(super) struct Scenario {
    pub is_connector_paused: bool,
    pub streams: Vec<DemoStream>,
    pub consumers: Vec<DemoConsumer>,
}

impl Scenario {
    pub fn stream_names(&self) -> Vec<Name> {
        self.streams.iter().map(|stream| stream.name.into()).collect()
    }

    pub fn stream_index(&self, name: &str) -> Result<usize, Failure> {
        let found = self.streams.iter().position(|stream| stream.name == name);
        found.ok_or_else(|| not_found("stream", name, self.stream_names().iter(), "weir streams"))
    }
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
        let scenario = Scenario {
            is_connector_paused: false,
            streams: scenario::streams(),
            consumers: scenario::consumers(),
        };
        Self { opened, scenario: RwLock::new(scenario) }
    }

    pub fn now(&self) -> f64 {
        self.seconds(Timestamp::now())
    }

    /// The seconds from the opening of the demo to `at`.
    pub fn seconds(&self, at: Timestamp) -> f64 {
        at.duration_since(self.opened).as_secs_f64()
    }

    pub fn poll(&self, scope: &Scope, at: Timestamp) -> Poll {
        let (scenario, now) = (self.scenario.read(), self.seconds(at));
        let mut poll = Poll::new(at);
        poll.notices.push("simulated incident".to_owned());
        for stream in scenario.streams.iter().filter(|stream| scope.has_stream(stream.name)) {
            let mut shown = stream.at(now);
            if stream.kind == StreamKind::Wal {
                shown.partitions[0].start = Reading::exact(lsn(scenario.oldest_wal(stream, now)));
            }
            poll.streams.push(Arc::new(shown));
            let readers = scenario.consumers.iter().filter(|it| it.stream == stream.name);
            let readers = readers.filter(|consumer| scope.has_consumer(&consumer.name));
            poll.consumers.extend(readers.map(|consumer| consumer.at(stream, now)));
        }
        poll.consumers.push(scenario.connector());
        poll
    }
}

impl DemoStream {
    pub fn id(&self, partition: usize) -> PartitionId {
        match self.kind {
            StreamKind::Log => PartitionId::new(partition),
            StreamKind::Shards => PartitionId::new(format!("shardId-{partition:03}")),
            StreamKind::Wal => PartitionId::new("wal"),
        }
    }

    pub fn index(&self, id: &PartitionId) -> Result<usize, Failure> {
        let found = (0..self.partitions).find(|index| self.id(*index) == *id);
        found.ok_or_else(|| Failure::other(format!("{} has no partition {id}", self.name)))
    }

    /// How many partitions there were before any reshard.
    pub fn first_partitions(&self) -> usize {
        self.partitions - self.added.len()
    }

    /// The times between which the partition takes writes.
    pub fn lifetime(&self, partition: usize) -> (f64, f64) {
        match (self.kind, partition) {
            (StreamKind::Shards, SPLIT_SHARD) => (CREATED, SPLIT_AT),
            (StreamKind::Shards, 2..) => (SPLIT_AT, f64::INFINITY),
            _ => {
                let added = partition.checked_sub(self.first_partitions());
                (added.map_or(CREATED, |index| self.added[index]), f64::INFINITY)
            }
        }
    }

    pub fn per_second(&self, partition: usize) -> f64 {
        match self.kind {
            StreamKind::Wal => self.per_second,
            _ if self.hot_partition == Some(partition) => self.per_second * 4.5,
            _ => self.per_second * (0.85 + 0.3 * scatter(self.name, partition)),
        }
    }

    /// How much had been written by `time`.
    pub fn written(&self, partition: usize, time: f64) -> u64 {
        let (from, to) = self.lifetime(partition);
        let inserted = self.inserted(partition).partition_point(|record| record.time <= time);
        let outage = self.outage.map_or(0.0, |(from, to)| time.clamp(from, to) - from);
        let surge =
            self.surge.map_or(0.0, |(since, factor)| (time - since).max(0.0) * (factor - 1.0));
        let seconds_written = (time.clamp(from, to) - from - outage + surge).max(0.0);
        (seconds_written * self.per_second(partition)) as u64 + inserted as u64
    }

    fn inserted(&self, partition: usize) -> &[Inserted] {
        self.inserted.get(&partition).map_or(&[], |records| records)
    }

    /// The record that weir wrote at `count`, or else which of the steady ones is there.
    pub fn find(&self, partition: usize, count: u64) -> Result<&Inserted, u64> {
        let inserted = self.inserted(partition);
        let found = inserted.binary_search_by_key(&count, |record| record.count);
        found.map(|index| &inserted[index]).map_err(|earlier| count - earlier as u64)
    }

    pub fn time_of(&self, partition: usize, count: u64) -> f64 {
        match self.find(partition, count) {
            Ok(inserted) => inserted.time,
            Err(steady) => {
                let time =
                    self.lifetime(partition).0 + (steady + 1) as f64 / self.per_second(partition);
                let surge = self.surge.filter(|(since, _)| time > *since);
                let time = surge.map_or(time, |(since, factor)| since + (time - since) / factor);
                let ended_outage = self.outage.filter(|(from, to)| time > *from && to.is_finite());
                time + ended_outage.map_or(0.0, |(from, to)| to - from)
            }
        }
    }

    pub fn position(&self, partition: usize, time: f64) -> Position {
        self.position_of(partition, self.written(partition, time))
    }

    pub fn position_of(&self, partition: usize, count: u64) -> Position {
        match self.kind {
            StreamKind::Log => Position::counted(count),
            StreamKind::Shards => Position::with_text(format!("4965{partition}{count:011}"), None),
            StreamKind::Wal => lsn(count),
        }
    }

    pub fn oldest_kept(&self, now: f64) -> f64 {
        match (self.kind, self.retention.time) {
            (StreamKind::Wal, _) => -DAY / 8.0,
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
            lineage: (self.kind == StreamKind::Shards).then(|| Box::new(self.lineage(index))),
        });
        let policy = if self.retention.compacted { "compact" } else { "delete" };
        let settings: &[_] = match self.kind {
            StreamKind::Log => &[("cleanup.policy", policy), ("min.insync.replicas", "2")],
            StreamKind::Shards => &[("mode", "provisioned")],
            StreamKind::Wal => &[("wal_level", "logical"), ("max_slot_wal_keep_size", "64GB")],
        };
        let replication = Replication {
            factor: 3,
            min_in_sync: Some(2),
            fewest_in_sync: 3,
            ..Replication::default()
        };
        Stream {
            replication: (self.kind == StreamKind::Log).then(|| Box::new(replication)),
            retention: match self.kind {
                StreamKind::Wal => Reading::Absent,
                _ => Reading::exact(self.retention),
            },
            settings: settings.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            partitions: partitions.collect(),
            ..Stream::new(self.name.into(), self.kind.words())
        }
    }

    fn details(&self, partition: usize) -> Vec<Detail> {
        let broker = |step: usize| ["1", "2", "3"][(partition + step) % 3].into();
        let replicas = || Detail::List((0..3).map(broker).collect());
        match self.kind {
            StreamKind::Log => vec![Detail::One(broker(0)), replicas(), replicas()],
            _ => vec![],
        }
    }

    fn lineage(&self, shard: usize) -> ShardRange {
        let (from, to) = [(0, 2), (2, 4), (2, 3), (3, 4)][shard];
        let quarter = 1_u128 << 126;
        ShardRange {
            intake: Reading::Absent,
            is_keyed: true,
            open: shard != SPLIT_SHARD,
            parents: (shard > SPLIT_SHARD).then(|| self.id(SPLIT_SHARD)).into_iter().collect(),
            hash_start: from * quarter,
            hash_end: quarter.wrapping_mul(to).wrapping_sub(1),
        }
    }
}
