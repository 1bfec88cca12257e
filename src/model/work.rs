//! The part of a plan that is carried out. Positions are text, which their adapter parses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Aim, Decoding, Name, PartitionId, Query, ShardStep, Site};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Work {
    Seek(SeekWork),
    TimeSeek(TimeSeekWork),
    Copy(Box<CopyWork>),
    Reshard(ReshardWork),
    Pass(Box<PassWork>),
    Slot(SlotWork),
    Restart(RestartWork),
}

impl Work {
    pub fn sends_records(&self) -> bool {
        match self {
            Self::Copy(_) => true,
            Self::Pass(pass) => pass.redrive.is_some(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeekWork {
    pub consumer: Name,
    pub moves: Vec<Move>,
    /// Tells each stream from a later one of the same name.
    pub incarnations: BTreeMap<Name, Name>,
    /// Wait for the members to leave, in place of refusing.
    pub wait: bool,
    /// When it was planned.
    #[serde(default)]
    pub had_members: bool,
    /// Save the records that are passed over.
    pub save_skipped: bool,
    /// What the consumer had stored with the positions, as found just before the commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata_before: CommitMetadata,
    /// What is stored with the new ones. Only an undo has any, since it is about other positions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata_after: CommitMetadata,
    /// Set where the consumer is expected to move on before it stops, and the moves are found again.
    #[serde(skip)]
    pub aim: Option<Aim>,
}

/// By [`Move::place`].
pub type CommitMetadata = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub stream: Name,
    pub partition: PartitionId,
    /// `None` is no position at all.
    pub before: Option<String>,
    pub after: Option<String>,
    /// Upper bounds, since not every position holds a record.
    pub repeated: Option<u64>,
    pub skipped: Option<u64>,
}

impl Move {
    /// Where the count is unknown, the other count tells the direction.
    pub fn skips(&self) -> bool {
        self.skipped.map_or(self.repeated == Some(0), |count| count > 0)
    }

    pub fn repeats(&self) -> bool {
        self.repeated.map_or(self.skipped == Some(0), |count| count > 0)
    }

    pub fn place(&self) -> String {
        format!("{}/{}", self.stream, self.partition)
    }
}

/// A seek of a consumer that has no positions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeSeekWork {
    pub consumer: Name,
    pub stream: Option<Name>,
    pub goal: TimeGoal,
    pub takes_snapshot: bool,
}

impl TimeSeekWork {
    /// The name of the snapshot that undoes the run `id`.
    pub fn snapshot_of(&self, id: &str) -> Option<String> {
        self.takes_snapshot.then(|| format!("weir-undo-{id}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimeGoal {
    Time(Timestamp),
    Snapshot(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyWork {
    pub source: Source,
    pub selection: Selection,
    pub targets: Vec<Target>,
    pub purpose: Purpose,
    /// How many records there are to write: exactly if `counted`, else at most.
    pub records: Option<u64>,
    pub counted: bool,
    pub per_second: Option<u32>,
    /// Set aside a record that the target rejects, in place of stopping.
    pub skip_rejected: bool,
}

impl CopyWork {
    pub fn is_redrive(&self) -> bool {
        matches!(self.purpose, Purpose::Redrive(_))
    }

    pub fn keeps_times(&self) -> bool {
        match &self.purpose {
            Purpose::Replay { keep_times, .. } | Purpose::Redrive(Redrive { keep_times, .. }) => {
                *keep_times
            }
        }
    }

    /// How many records the plan saw, each of which must end as written, rejected or left out.
    pub fn to_account_for(&self) -> Option<u64> {
        let not_sent = match &self.purpose {
            Purpose::Redrive(redrive) => redrive.not_sent,
            Purpose::Replay { .. } => 0,
        };
        self.records.filter(|_| self.counted).map(|records| records.saturating_add(not_sent))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Source {
    Stream { site: Site, stream: Name, incarnation: Option<Name>, ranges: Vec<Range> },
    File { path: PathBuf, sha256: String, partitions: Vec<String> },
    Tap { site: Site, tap: Tap },
}

/// How the messages of a topic, or of one of its subscriptions, are reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tap {
    /// `None` if it has been deleted.
    pub topic: Option<Name>,
    /// `None` is what the topic itself retains.
    pub subscription: Option<Name>,
    /// How long the temporary subscription outlives its use. `None` pulls from the real one.
    pub mirror_days: Option<u64>,
    /// Reading ends once nothing has come for this long.
    pub quiet: Duration,
    /// About how many messages the subscription held when it was planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backlog: Option<u64>,
}

/// The positions `[from, to)`, fixed before the first write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub partition: PartitionId,
    pub from: String,
    pub to: String,
}

/// Which of the source's records are copied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub query: Query,
    pub decoding: Decoding,
    pub uncommitted: bool,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub stream: Name,
    pub incarnation: Option<Name>,
    pub partitions: Vec<PartitionId>,
    /// A record goes to the partition that it came from, if the target has it.
    pub keeps_partition: bool,
    /// Places the other records by key. Without one, the broker does.
    pub partitioner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Purpose {
    Replay { provenance: bool, keep_times: bool },
    Redrive(Redrive),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Redrive {
    /// In place of each record's origin.
    pub into: Option<Name>,
    /// Only the records on which this consumer failed.
    pub failed_in: Option<String>,
    /// Only these records.
    pub only: Option<Marks>,
    /// Also those that earlier runs have sent.
    pub again: bool,
    /// Records whose copies were found in the target, though this journal lacks them.
    pub found_in_target: Marks,
    /// For a resume: records that its run had sent, and not yet journalled, when it died.
    #[serde(skip)]
    pub unjournalled: Marks,
    /// How many records match and are not to be sent, since they have been or cannot be.
    #[serde(default)]
    pub not_sent: u64,
    /// Give each copy the time of the record that failed.
    #[serde(default)]
    pub keep_times: bool,
}

/// Records, as the first and last position of each unbroken run of them.
pub type Marks = BTreeMap<PartitionId, Vec<[String; 2]>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReshardWork {
    pub stream: Name,
    pub incarnation: Option<Name>,
    pub before: usize,
    pub after: usize,
    /// For shards: the calls to make, one after another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ShardStep>,
    /// For shards: those that were open when it was planned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<PartitionId>,
}

/// One pass over a queue whose messages must be leased to be seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassWork {
    pub queue: Name,
    pub incarnation: Option<Name>,
    pub selection: Selection,
    /// The most messages that are held at once. The pass stops there.
    pub most_held: usize,
    /// `None` only looks.
    pub redrive: Option<QueueRedrive>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tap: Option<Tap>,
}

impl PassWork {
    /// Whether messages are expected to be taken and given back.
    pub fn releases(&self) -> bool {
        let Selection { from, to, query, .. } = &self.selection;
        self.redrive.as_ref().is_none_or(|redrive| !redrive.only.is_empty())
            || from.or(*to).is_some()
            || !query.is_empty()
    }

    /// It takes nothing from the real queue.
    pub fn is_mirrored(&self) -> bool {
        self.tap.as_ref().is_some_and(|tap| tap.mirror_days.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueRedrive {
    /// In place of each message's origin.
    pub into: Option<Name>,
    /// No message is sent anywhere else.
    pub targets: Vec<Name>,
    /// Only the messages with these ids, unless it is empty.
    pub only: Vec<String>,
    pub per_second: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotWork {
    pub slot: Name,
    /// A logical slot is changed from within its database.
    pub database: Option<Name>,
    /// Tells the server from its standbys, and from one that has taken its place.
    pub incarnation: Option<Name>,
    /// The slot is changed only while it is still at this LSN.
    pub before: Option<String>,
    /// `None` drops it.
    pub advance_to: Option<String>,
    /// At most.
    pub freed_bytes: u64,
}

/// Of what has failed in a connector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartWork {
    pub connector: Name,
    pub tasks: Vec<u32>,
}

/// How far a copy has got. The journal holds the changes, which add up to the whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub written: u64,
    pub rejected: u64,
    /// Dead letters that another run had sent.
    pub left_out: u64,
    /// The record that the run stopped at, since the filter could not tell of it, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undecided: Option<String>,
    /// A target was replaced under the run, so what it had confirmed may be gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub target_replaced: bool,
    /// The end of the source has been reached.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
    /// For each partition, the end of the unbroken run of records that are dealt with.
    pub through: BTreeMap<PartitionId, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub redriven: Marks,
    /// Dead letters whose copies a resume found in the target.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub found: Marks,
}

impl Checkpoint {
    pub fn add(&mut self, later: Self) {
        self.written = self.written.saturating_add(later.written);
        self.rejected = self.rejected.saturating_add(later.rejected);
        self.left_out = self.left_out.saturating_add(later.left_out);
        self.undecided = later.undecided;
        self.target_replaced |= later.target_replaced;
        self.finished |= later.finished;
        self.through.extend(later.through);
        for (own, later) in [(&mut self.redriven, later.redriven), (&mut self.found, later.found)] {
            for (partition, runs) in later {
                own.entry(partition).or_default().extend(runs);
            }
        }
    }

    pub fn settled(&self) -> u64 {
        self.written.saturating_add(self.rejected)
    }
}
