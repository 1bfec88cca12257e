//! Streams and their layout.

use std::time::Duration;

use jiff::Timestamp;

use super::{Lineage, Name, PartitionId, Position, Reading};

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
    /// Its messages can be read only by leasing them.
    Queue,
    /// Each subscription is a queue of its own. They stand where a log has its partitions.
    Topic,
}

/// The broker's own words for things, so that no screen has to know the kind of broker.
#[derive(Debug, PartialEq, Eq)]
pub struct Vocabulary {
    pub stream: &'static str,
    pub partition: &'static str,
    pub position: &'static str,
    pub consumer: &'static str,
    pub member: &'static str,
    pub unit: Unit,
    pub shape: Shape,
    /// Titles for each partition's `details`.
    pub partition_details: &'static [&'static str],
}

impl Vocabulary {
    /// For a label, which needs a word even where the broker has none.
    pub fn partition_label(&self) -> &'static str {
        if self.partition.is_empty() { "partition" } else { self.partition }
    }
}

#[derive(Clone, Debug)]
pub struct Stream {
    pub name: Name,
    pub words: &'static Vocabulary,
    /// Changes when the stream is deleted and created again under the same name.
    pub incarnation: Option<Name>,
    /// The broker's own bookkeeping, hidden unless asked for.
    pub internal: bool,
    pub retention: Reading<Retention>,
    /// What a queue holds. Absent for a log, whose positions tell.
    pub depth: Reading<u64>,
    /// Where the broker meters it, and no positions tell.
    pub write_rate: Reading<f64>,
    /// The few settings that matter in an incident, in the broker's spelling.
    pub settings: Vec<(Name, Name)>,
    /// What kind of stream it is, in a few words for a list.
    pub note: Option<Name>,
    /// In id order.
    pub partitions: Vec<Partition>,
    /// Where the operator chooses it.
    pub replication: Option<Box<Replication>>,
    /// The time of its oldest record, where clients trim it in place of a retention setting.
    pub trimmed_to: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Replication {
    /// The least of its partitions'.
    pub factor: usize,
    /// `None` if the settings could not be read.
    pub min_in_sync: Option<usize>,
    pub offline: Vec<PartitionId>,
    /// Those that have a leader, and a replica that is out of sync.
    pub out_of_sync: Vec<PartitionId>,
    pub fewest_in_sync: usize,
}

impl Stream {
    /// One of which nothing is known yet, for an adapter to fill in.
    pub fn new(name: Name, words: &'static Vocabulary) -> Self {
        Self {
            name,
            words,
            incarnation: None,
            internal: false,
            retention: Reading::Absent,
            depth: Reading::Absent,
            write_rate: Reading::Absent,
            settings: vec![],
            note: None,
            partitions: vec![],
            replication: None,
            trimmed_to: None,
        }
    }

    pub fn partition(&self, id: &PartitionId) -> Option<&Partition> {
        let found = self.partitions.binary_search_by(|partition| partition.id.cmp(id));
        found.ok().map(|index| &self.partitions[index])
    }

    /// Those that take writes.
    pub fn open_partitions(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|partition| partition.is_open())
    }

    /// Where it does not, `partitions` holds its subscriptions or its bindings.
    pub fn has_partitions(&self) -> bool {
        self.is_log() || self.words.partition.is_empty()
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
    pub lineage: Option<Box<Lineage>>,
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
