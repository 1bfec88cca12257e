//! Streams and their layout.

use std::time::Duration;

use jiff::Timestamp;

use super::{Capability, Failure, Name, PartitionId, Position, Reading, ShardRange};

/// What a stream's positions count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Messages,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Partitions, which can be read without a trace.
    Log,
    /// Its messages can be read only by receiving them.
    Queue,
    /// Each subscription is a queue of its own. They stand where a log has its partitions.
    Topic,
}

/// The broker's own words for things, so that no screen has to know the kind of broker.
#[derive(Debug, PartialEq, Eq)]
pub struct Vocabulary {
    pub stream: &'static str,
    pub parts: Parts,
    pub position: &'static str,
    pub consumer: &'static str,
    pub member: &'static str,
    pub unit: Unit,
    pub shape: Shape,
    /// What a screen offers for a stream or a consumer of this kind.
    pub capabilities: &'static [Capability],
    /// Titles for each partition's `details`.
    pub partition_details: &'static [&'static str],
}

impl Vocabulary {
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}

/// What the entries of a stream's or a consumer's `partitions` stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parts {
    Partitions,
    /// Partitions that any number of members read together.
    SharedPartitions,
    /// Partitions that each take a range of the hash space, and split and merge.
    Shards,
    Subscriptions,
    Bindings,
    /// There is one entry, for the whole stream.
    Whole,
}

impl Parts {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Partitions | Self::SharedPartitions | Self::Whole => "partition",
            Self::Shards => "shard",
            Self::Subscriptions => "subscription",
            Self::Bindings => "binding",
        }
    }

    /// Whether each record is in one of several, and each of those goes to one member.
    pub fn divide_records(self) -> bool {
        matches!(self, Self::Partitions | Self::Shards)
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: Name,
    pub words: &'static Vocabulary,
    /// Changes when the stream is deleted and created again under the same name.
    pub unique_id: Option<Name>,
    /// The broker's own bookkeeping, hidden unless asked for.
    pub internal: bool,
    pub retention: Reading<Retention>,
    /// What a queue holds. Absent for a log, whose positions tell.
    pub depth: Reading<u64>,
    /// The write rate, where the broker meters it and no positions tell.
    pub write_rate: Reading<f64>,
    /// The few settings that matter in an incident, in the broker's spelling.
    pub settings: Vec<(Name, Name)>,
    /// What kind of stream it is, in a few words for a list.
    pub note: Option<Name>,
    /// The partitions, in id order.
    pub partitions: Vec<Partition>,
    /// Its replication, where the operator chooses that.
    pub replication: Option<Box<Replication>>,
    /// The time of its oldest record, where clients trim it in place of a retention setting.
    pub trimmed_to: Option<Timestamp>,
    /// The alias of the cluster that it is a mirrored copy from.
    pub mirrored_from: Option<Name>,
    /// The snapshots that weir has taken of it, so that seeks can be undone.
    pub undo_snapshots: Vec<Name>,
}

#[derive(Clone, Debug, Default)]
pub struct Replication {
    /// The fewest replicas that any of its partitions has.
    pub factor: usize,
    /// `None` if the settings could not be read.
    pub min_in_sync: Option<usize>,
    pub offline: Vec<PartitionId>,
    /// The partitions that have a leader, and a replica that is out of sync.
    pub out_of_sync: Vec<PartitionId>,
    pub fewest_in_sync: usize,
}

impl Stream {
    /// A stream of which nothing is known yet, for an adapter to fill in.
    pub fn new(name: Name, words: &'static Vocabulary) -> Self {
        Self {
            name,
            words,
            unique_id: None,
            internal: false,
            retention: Reading::Absent,
            depth: Reading::Absent,
            write_rate: Reading::Absent,
            settings: vec![],
            note: None,
            partitions: vec![],
            replication: None,
            trimmed_to: None,
            mirrored_from: None,
            undo_snapshots: vec![],
        }
    }

    pub fn partition(&self, id: &PartitionId) -> Option<&Partition> {
        Some(&self.partitions[id.index_in(&self.partitions, |partition| &partition.id)?])
    }

    /// The partitions that take writes.
    pub fn open_partitions(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|partition| partition.is_open())
    }

    /// Whether it has real partitions. If not, `partitions` holds its subscriptions or its bindings.
    pub fn has_partitions(&self) -> bool {
        !matches!(self.words.parts, Parts::Subscriptions | Parts::Bindings)
    }

    /// Refuses a stream that has taken the name of the one whose id was `planned`.
    pub fn check_is_same(&self, planned: Option<&Name>) -> Result<(), Failure> {
        if self.unique_id.as_ref().zip(planned).is_some_and(|(now, then)| now != then) {
            return Err(Failure::refused(format!(
                "{} has been deleted and created again since the plan",
                self.name
            )));
        }
        Ok(())
    }

    pub fn is_compacted(&self) -> bool {
        self.retention.value().is_some_and(|retention| retention.compacted)
    }

    pub fn is_log(&self) -> bool {
        self.words.shape == Shape::Log
    }
}

/// When the broker removes data. With no limit set, it never does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub time: Option<Duration>,
    pub bytes_per_partition: Option<u64>,
    /// Older values of a key are removed, so distances between positions are upper bounds.
    pub compacted: bool,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub id: PartitionId,
    pub start: Reading<Position>,
    pub end: Reading<Position>,
    /// One for each of the vocabulary's `partition_details`.
    pub details: Vec<Detail>,
    /// What is wrong with it, such as replicas out of sync.
    pub warning: Option<Name>,
    /// Set for shards, which split and merge.
    pub lineage: Option<Box<ShardRange>>,
}

impl Partition {
    pub fn new(id: PartitionId) -> Self {
        let (start, end) = (Reading::Absent, Reading::Absent);
        Self { id, start, end, details: vec![], warning: None, lineage: None }
    }

    pub fn is_open(&self) -> bool {
        self.lineage.as_ref().is_none_or(|lineage| lineage.open)
    }
}

/// A value in one of an adapter's own columns.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Missing,
    One(compact_str::CompactString),
    List(Vec<compact_str::CompactString>),
}
