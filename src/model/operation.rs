//! The part of a plan that is carried out. Positions are text, which their adapter parses.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Capability, ClusterRef, Decoding, Failure, Hooks, Name, PartitionId, Query, Rewrite, SeekTarget,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Seek(SeekOperation),

    Copy(Box<CopyOperation>),
    Drop(Box<DropOperation>),
    Reshard(ReshardOperation),
    QueueScan(Box<QueueScan>),
    Action(ActionOperation),
    /// A seek of each of several consumers, in the order of the plan's `affected`.
    Several(Vec<Operation>),
}

impl Operation {
    pub fn sends_records(&self) -> bool {
        match self {
            Self::Copy(_) => true,
            Self::QueueScan(scan) => scan.redrive().is_some(),
            _ => false,
        }
    }

    /// Its parts, each of which is about one consumer.
    pub fn steps(&self) -> &[Self] {
        match self {
            Self::Several(steps) => steps,
            one => std::slice::from_ref(one),
        }
    }

    pub fn seeks(&self) -> impl Iterator<Item = &SeekOperation> {
        self.steps()
            .iter()
            .filter_map(|step| if let Self::Seek(seek) = step { Some(seek) } else { None })
    }

    /// Whether it sets dead letters aside, and sends them nowhere.
    pub fn is_drop(&self) -> bool {
        match self {
            Self::Drop(_) => true,
            Self::QueueScan(scan) => matches!(scan.purpose, ScanPurpose::Drop { .. }),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeekOperation {
    pub consumer: Name,
    pub moves: Vec<Move>,
    /// Tells each stream from a later one of the same name.
    pub unique_ids: BTreeMap<Name, Name>,
    /// Wait for the members to leave, in place of refusing.
    pub wait: bool,
    /// The consumer was running when the seek was planned.
    pub had_members: bool,
    /// Save the records that are passed over.
    pub save_skipped: bool,
    /// What the consumer had stored with the positions, as found just before the commit.
    pub metadata_before: CommitMetadata,
    /// What is stored with the new ones. Only an undo has any, since it is about other positions.
    pub metadata_after: CommitMetadata,
    /// Set where the consumer is expected to move on before it stops, and the moves are found again.
    pub target: Option<SeekTarget>,
    /// Once it has read up to this time, it is put back where it was.
    pub return_after: Option<Timestamp>,
    /// The journal has them only as the plan shows them, since an argument may be a secret.
    pub hooks: Option<Hooks>,
}

impl SeekOperation {
    pub fn first_stream(&self) -> Option<&Name> {
        self.moves.first().map(|step| &step.stream)
    }
}

/// What a consumer stores with each position, by [`Move::place`].
pub type CommitMetadata = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
pub struct CopyOperation {
    pub source: CopySource,
    pub selection: Selection,
    pub rewrite: Rewrite,
    pub targets: Vec<CopyTarget>,
    pub purpose: CopyPurpose,
    /// How many records there are to write: exactly if `counted`, else at most.
    pub records: Option<u64>,
    pub counted: bool,
    pub per_second: Option<u32>,
    /// Set aside a record that the target rejects, in place of stopping.
    pub skip_rejected: bool,
}

impl CopyOperation {
    pub fn redrive(&self) -> Option<&Redrive> {
        match &self.purpose {
            CopyPurpose::Redrive(redrive) => Some(redrive),
            CopyPurpose::Replay { .. } => None,
        }
    }

    pub fn is_redrive(&self) -> bool {
        self.redrive().is_some()
    }

    pub fn keeps_times(&self) -> bool {
        match &self.purpose {
            CopyPurpose::Replay { keep_times, .. }
            | CopyPurpose::Redrive(Redrive { keep_times, .. }) => *keep_times,
        }
    }

    /// How many records the plan saw, each of which must end as written, rejected or left out.
    pub fn to_account_for(&self) -> Option<u64> {
        let not_sent = match &self.purpose {
            CopyPurpose::Redrive(redrive) => redrive.not_sent,
            CopyPurpose::Replay { .. } => 0,
        };
        self.records.filter(|_| self.counted).map(|records| records.saturating_add(not_sent))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopySource {
    Stream {
        cluster: ClusterRef,
        stream: Name,
        unique_id: Option<Name>,
        ranges: Vec<PositionRange>,
    },
    File {
        path: PathBuf,
        sha256: String,
        partitions: Vec<String>,
    },
    Subscription {
        cluster: ClusterRef,
        subscription: SubscriptionSource,
    },
}

/// How the messages of a topic, or of one of its subscriptions, are reached.
#[derive(Clone, Debug, PartialEq)]
pub struct SubscriptionSource {
    /// `None` if it has been deleted.
    pub topic: Option<Name>,
    /// The subscription whose backlog is read. Without one, it is what the topic itself retains.
    pub name: Option<Name>,
    pub via: Via,
    /// Reading ends once nothing has come for this long.
    pub quiet: Duration,
    /// About how many messages the subscription held when it was planned.
    pub backlog: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    /// Pulls from the subscription itself.
    Direct,
    /// Pulls from a temporary subscription, which expires so many days after its last use.
    Temporary { days: u64 },
}

/// The positions `[from, to)`, fixed before the first write.
#[derive(Clone, Debug, PartialEq)]
pub struct PositionRange {
    pub partition: PartitionId,
    pub from: String,
    pub to: String,
}

/// Which of the source's records are copied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub query: Query,
    pub decoding: Decoding,
    pub uncommitted: bool,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CopyTarget {
    pub stream: Name,
    pub unique_id: Option<Name>,
    pub partitions: Vec<PartitionId>,
    /// A record goes to the partition that it came from, if the target has it.
    pub keeps_partition: bool,
    /// Places the other records by key. Without one, the broker does.
    pub partitioner: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyPurpose {
    Replay { provenance: bool, keep_times: bool },
    Redrive(Redrive),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redrive {
    /// The target to use in place of each record's origin.
    pub into: Option<Name>,
    /// Only the records on which this consumer failed.
    pub failed_in: Option<String>,
    /// Only these records.
    pub only: Option<PositionRuns>,
    /// Also those that earlier runs have sent.
    pub again: bool,
    /// Records whose copies were found in the target, though this journal lacks them.
    pub found_in_target: PositionRuns,
    /// For a resume: records that its run had sent, and not yet journalled, when it died.
    pub unjournalled: PositionRuns,
    /// How many records match and are not to be sent, since they have been or cannot be.
    pub not_sent: u64,
    /// Give each copy the time of the record that failed.
    pub keep_times: bool,
    /// The dead letters are read from this file, and not from their queue.
    pub saved: Option<SavedFile>,
}

/// A file of dead letters, as a drop writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFile {
    pub path: PathBuf,
    pub sha256: String,
}

/// Saves dead letters of a log, and marks them in the journal, since a log cannot remove them.
#[derive(Clone, Debug, PartialEq)]
pub struct DropOperation {
    pub source: CopySource,
    pub selection: Selection,
    /// Only the records on which this consumer failed.
    pub failed_in: Option<String>,
    pub only: Option<PositionRuns>,
    /// How many the plan counted.
    pub records: u64,
}

/// Records, as the first and last position of each unbroken run of them.
pub type PositionRuns = BTreeMap<PartitionId, Vec<[String; 2]>>;

#[derive(Clone, Debug, PartialEq)]
pub struct ReshardOperation {
    pub stream: Name,
    pub unique_id: Option<Name>,
    pub before: usize,
    pub after: usize,
}

/// One scan of a queue whose messages must be received to be seen.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueScan {
    pub queue: Name,
    pub unique_id: Option<Name>,
    pub selection: Selection,
    /// The most messages that are held at once. The scan stops there.
    pub max_held: usize,
    pub purpose: ScanPurpose,
    /// Set where the queue is a topic or a subscription.
    pub subscription: Option<SubscriptionSource>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ScanPurpose {
    Browse,
    Redrive(QueueRedrive),
    /// Saves and removes. It takes only the messages with these ids, unless there are none.
    Drop {
        only: Vec<String>,
    },
}

impl QueueScan {
    pub fn redrive(&self) -> Option<&QueueRedrive> {
        match &self.purpose {
            ScanPurpose::Redrive(redrive) => Some(redrive),
            ScanPurpose::Browse | ScanPurpose::Drop { .. } => None,
        }
    }

    pub fn is_browse(&self) -> bool {
        self.purpose == ScanPurpose::Browse
    }

    /// The ids of the only messages that it takes. Empty for all that match.
    pub fn only(&self) -> &[String] {
        match &self.purpose {
            ScanPurpose::Redrive(QueueRedrive { only, .. }) | ScanPurpose::Drop { only } => only,
            ScanPurpose::Browse => &[],
        }
    }

    /// The file that is read in place of the queue.
    pub fn saved(&self) -> Option<&SavedFile> {
        self.redrive()?.saved.as_ref()
    }

    pub fn is_filtered(&self) -> bool {
        let Selection { from, to, query, .. } = &self.selection;
        !self.only().is_empty() || from.or(*to).is_some() || !query.is_empty()
    }

    /// Whether messages are expected to be taken and given back.
    pub fn releases(&self) -> bool {
        self.saved().is_none() && (self.is_browse() || self.is_filtered())
    }

    /// Whether it reads a temporary subscription, and so takes nothing from the real queue.
    pub fn is_temporary(&self) -> bool {
        self.subscription.as_ref().is_some_and(|it| it.via != Via::Direct)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueRedrive {
    /// The target to use in place of each message's origin.
    pub into: Option<Name>,
    /// No message is sent anywhere else.
    pub targets: Vec<Name>,
    /// Only the messages with these ids, unless it is empty.
    pub only: Vec<String>,
    pub per_second: Option<u32>,
    pub rewrite: Rewrite,
    /// The messages are read from this file, and the queue is left alone.
    pub saved: Option<SavedFile>,
}

/// A write that is one broker's own. Only its adapter knows what the payload means.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionOperation {
    pub capability: Capability,
    /// The fields that it adds to a plan's JSON.
    pub details: Value,
    pub payload: Value,
}

impl Operation {
    pub fn action(capability: Capability, details: Value, payload: &impl Serialize) -> Self {
        Self::Action(ActionOperation { capability, details, payload: json!(payload) })
    }
}

impl ActionOperation {
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        T::deserialize(&self.payload)
            .map_err(|error| Failure::refused("the plan is of another kind").caused_by(&error))
    }
}

/// How far a copy has got. The journal holds the changes, which add up to the whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CopyProgress {
    pub written: u64,
    pub rejected: u64,
    /// Dead letters that another run had sent.
    pub left_out: u64,
    /// The record that the run stopped at, since the filter could not tell of it, and why.
    pub undecided: Option<String>,
    /// A target was replaced under the run, so what it had confirmed may be gone.
    pub target_replaced: bool,
    /// The end of the source has been reached.
    pub finished: bool,
    /// For each partition, the end of the unbroken run of records that are dealt with.
    pub through: BTreeMap<PartitionId, String>,
    /// The dead letters that it has sent or, for a drop, saved.
    pub redriven: PositionRuns,
    /// Dead letters whose copies a resume found in the target.
    pub found: PositionRuns,
}

impl CopyProgress {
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
