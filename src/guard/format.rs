//! The journal's format: one JSON line for each thing that happens to a run.
//!
//! Each `Stored` type gives the stored form of one type of the model. When a field of the model is
//! renamed, this file stops compiling; keep the stored name with `#[serde(rename)]`, or raise
//! [`VERSION`] and add a migration.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Not;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_with::{As, DeserializeAs, DisplayFromStr, SerializeAs};

use crate::model::*;

pub const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line {
    Approved {
        version: u32,
        at: Timestamp,
        operator: String,
        #[serde(with = "As::<Box<StoredPlan>>")]
        plan: Box<Plan>,
        #[serde(with = "StoredClusterRef")]
        cluster: ClusterRef,
        /// The arguments after `weir` that apply the plan.
        command: Vec<String>,
    },
    Resumed {
        at: Timestamp,
        operator: String,
        /// The risks that it goes on with, which may be more than the run began with.
        #[serde(default, with = "As::<Vec<StoredPlanFinding>>")]
        accepted: Vec<PlanFinding>,
    },
    /// A seek as it is about to be committed, where that differs from its plan.
    Committing(#[serde(with = "StoredSeekOperation")] SeekOperation),
    /// One of several seeks, as it is about to be made.
    Applying {
        step: usize,
        #[serde(with = "StoredOperation")]
        operation: Operation,
    },
    /// A consumer's stop command is about to be run.
    Stopping(Name),
    /// Its start command has succeeded.
    Started(Name),
    /// It has read its window again, and is back where it was.
    Returned(Name),
    Progress(#[serde(with = "StoredCopyProgress")] CopyProgress),
    Ended {
        at: Timestamp,
        #[serde(with = "StoredReceipt")]
        receipt: Receipt,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Plan")]
struct StoredPlan {
    title: String,
    subjects: Vec<Name>,
    #[serde(with = "As::<Vec<StoredFact>>")]
    facts: Vec<Fact>,
    #[serde(with = "As::<Vec<StoredPlanTable>>")]
    tables: Vec<PlanTable>,
    #[serde(with = "As::<Vec<StoredPlanFinding>>")]
    findings: Vec<PlanFinding>,
    /// Payloads stay out of the journal.
    #[serde(skip)]
    sample: Vec<SampleRecord>,
    affected: Vec<Name>,
    undoable: bool,
    rollback: String,
    #[serde(default)]
    loses_data: bool,
    undoes: Option<String>,
    #[serde(with = "StoredOperation")]
    operation: Operation,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Fact")]
struct StoredFact {
    label: String,
    text: String,
    remedy: Option<Remedy>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PlanTable")]
struct StoredPlanTable {
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PlanFinding")]
struct StoredPlanFinding {
    severity: PlanSeverity,
    code: Cow<'static, str>,
    text: String,
    remedy: Option<Remedy>,
    /// A plan with such a blocker never reaches the journal.
    #[serde(skip)]
    is_permanent: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ClusterRef")]
struct StoredClusterRef {
    connection: Name,
    url: String,
    properties_file: Option<PathBuf>,
    profile: Option<String>,
    #[serde(default, with = "As::<Option<StoredProxy>>", skip_serializing_if = "Option::is_none")]
    proxy: Option<Proxy>,
    id: Option<Name>,
    production: bool,
    read_only: bool,
    #[serde(default)]
    guard_reasons: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Proxy", rename_all = "kebab-case")]
enum StoredProxy {
    Ssh(String),
    Socks(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Operation", tag = "kind", rename_all = "kebab-case")]
enum StoredOperation {
    Seek(#[serde(with = "StoredSeekOperation")] SeekOperation),
    Copy(#[serde(with = "As::<Box<StoredCopyOperation>>")] Box<CopyOperation>),
    Drop(#[serde(with = "As::<Box<StoredDropOperation>>")] Box<DropOperation>),
    Reshard(#[serde(with = "StoredReshardOperation")] ReshardOperation),
    QueueScan(#[serde(with = "As::<Box<StoredQueueScan>>")] Box<QueueScan>),
    Action(#[serde(with = "StoredActionOperation")] ActionOperation),
    Several(
        #[serde(serialize_with = "write_steps", deserialize_with = "read_steps")] Vec<Operation>,
    ),
}

/// A tag can stand only in an object, so the list gets one around it.
#[derive(Serialize, Deserialize)]
struct StoredSteps {
    #[serde(with = "As::<Vec<StoredOperation>>")]
    steps: Vec<Operation>,
}

fn write_steps<S: Serializer>(steps: &[Operation], serializer: S) -> Result<S::Ok, S::Error> {
    StoredSteps { steps: steps.to_vec() }.serialize(serializer)
}

fn read_steps<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Operation>, D::Error> {
    StoredSteps::deserialize(deserializer).map(|stored| stored.steps)
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SeekOperation")]
struct StoredSeekOperation {
    consumer: Name,
    #[serde(with = "As::<Vec<StoredMove>>")]
    moves: Vec<Move>,
    unique_ids: BTreeMap<Name, Name>,
    wait: bool,
    #[serde(default)]
    had_members: bool,
    save_skipped: bool,
    #[serde(default)]
    metadata_before: CommitMetadata,
    #[serde(default)]
    metadata_after: CommitMetadata,
    #[serde(skip)]
    target: Option<SeekTarget>,
    return_after: Option<Timestamp>,
    #[serde(skip)]
    hooks: Option<Hooks>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Move")]
struct StoredMove {
    stream: Name,
    partition: PartitionId,
    before: Option<String>,
    after: Option<String>,
    repeated: Option<u64>,
    skipped: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CopyOperation")]
struct StoredCopyOperation {
    #[serde(with = "StoredCopySource")]
    source: CopySource,
    #[serde(with = "StoredSelection")]
    selection: Selection,
    #[serde(default, with = "StoredRewrite")]
    rewrite: Rewrite,
    #[serde(with = "As::<Vec<StoredCopyTarget>>")]
    targets: Vec<CopyTarget>,
    #[serde(with = "StoredCopyPurpose")]
    purpose: CopyPurpose,
    records: Option<u64>,
    counted: bool,
    per_second: Option<u32>,
    skip_rejected: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CopySource", tag = "kind", rename_all = "kebab-case")]
enum StoredCopySource {
    Stream {
        #[serde(with = "StoredClusterRef")]
        cluster: ClusterRef,
        stream: Name,
        unique_id: Option<Name>,
        #[serde(with = "As::<Vec<StoredPositionRange>>")]
        ranges: Vec<PositionRange>,
    },
    File {
        path: PathBuf,
        sha256: String,
        partitions: Vec<String>,
    },
    Subscription {
        #[serde(with = "StoredClusterRef")]
        cluster: ClusterRef,
        #[serde(with = "StoredSubscriptionSource")]
        subscription: SubscriptionSource,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SubscriptionSource")]
struct StoredSubscriptionSource {
    topic: Option<Name>,
    name: Option<Name>,
    #[serde(with = "StoredVia")]
    via: Via,
    quiet: Duration,
    backlog: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Via", tag = "kind", rename_all = "kebab-case")]
enum StoredVia {
    Direct,
    Temporary { days: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PositionRange")]
struct StoredPositionRange {
    partition: PartitionId,
    from: String,
    to: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Selection")]
struct StoredSelection {
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    #[serde(with = "StoredQuery")]
    query: Query,
    #[serde(with = "StoredDecoding")]
    decoding: Decoding,
    uncommitted: bool,
    limit: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Query")]
struct StoredQuery {
    key: Option<String>,
    headers: Vec<String>,
    texts: Vec<String>,
    patterns: Vec<String>,
    ignore_case: bool,
    cause: Option<String>,
    by: Option<String>,
    jq: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Decoding")]
struct StoredDecoding {
    key: Option<Encoding>,
    value: Option<Encoding>,
    proto_files: Vec<PathBuf>,
    proto_paths: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CopyTarget")]
struct StoredCopyTarget {
    stream: Name,
    unique_id: Option<Name>,
    partitions: Vec<PartitionId>,
    keeps_partition: bool,
    partitioner: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CopyPurpose", tag = "kind", rename_all = "kebab-case")]
enum StoredCopyPurpose {
    Replay { provenance: bool, keep_times: bool },
    Redrive(#[serde(with = "StoredRedrive")] Redrive),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Redrive")]
struct StoredRedrive {
    into: Option<Name>,
    failed_in: Option<String>,
    only: Option<PositionRuns>,
    again: bool,
    found_in_target: PositionRuns,
    #[serde(skip)]
    unjournalled: PositionRuns,
    #[serde(default)]
    not_sent: u64,
    #[serde(default)]
    keep_times: bool,
    #[serde(default, with = "As::<Option<StoredSavedFile>>")]
    saved: Option<SavedFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SavedFile")]
struct StoredSavedFile {
    path: PathBuf,
    sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rewrite")]
struct StoredRewrite {
    #[serde(with = "As::<Option<DisplayFromStr>>")]
    payload: Option<FieldPath>,
    #[serde(with = "As::<Option<StoredMend>>")]
    mend: Option<Mend>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Mend", rename_all = "kebab-case")]
enum StoredMend {
    Transform(String),
    Edit {
        path: PathBuf,
        #[serde(skip)]
        text: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DropOperation")]
struct StoredDropOperation {
    #[serde(with = "StoredCopySource")]
    source: CopySource,
    #[serde(with = "StoredSelection")]
    selection: Selection,
    failed_in: Option<String>,
    only: Option<PositionRuns>,
    records: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ReshardOperation")]
struct StoredReshardOperation {
    stream: Name,
    unique_id: Option<Name>,
    before: usize,
    after: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "QueueScan")]
struct StoredQueueScan {
    queue: Name,
    unique_id: Option<Name>,
    #[serde(with = "StoredSelection")]
    selection: Selection,
    max_held: usize,
    #[serde(with = "StoredScanPurpose")]
    purpose: ScanPurpose,
    #[serde(default)]
    #[serde(with = "As::<Option<StoredSubscriptionSource>>")]
    subscription: Option<SubscriptionSource>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ScanPurpose", tag = "kind", rename_all = "kebab-case")]
enum StoredScanPurpose {
    Browse,
    Redrive(#[serde(with = "StoredQueueRedrive")] QueueRedrive),
    Drop { only: Vec<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "QueueRedrive")]
struct StoredQueueRedrive {
    into: Option<Name>,
    targets: Vec<Name>,
    only: Vec<String>,
    per_second: Option<u32>,
    #[serde(default, with = "StoredRewrite")]
    rewrite: Rewrite,
    #[serde(default, with = "As::<Option<StoredSavedFile>>")]
    saved: Option<SavedFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ActionOperation")]
struct StoredActionOperation {
    capability: Capability,
    details: Value,
    payload: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CopyProgress")]
struct StoredCopyProgress {
    written: u64,
    rejected: u64,
    #[serde(default)]
    left_out: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    undecided: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    target_replaced: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    finished: bool,
    through: BTreeMap<PartitionId, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    redriven: PositionRuns,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    found: PositionRuns,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Receipt")]
struct StoredReceipt {
    status: RunStatus,
    summary: String,
    #[serde(with = "As::<Vec<StoredReceiptItem>>")]
    items: Vec<ReceiptItem>,
    notes: Vec<String>,
    #[serde(default)]
    remedies: Vec<Remedy>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ReceiptItem")]
struct StoredReceiptItem {
    subject: String,
    status: RunStatus,
    detail: String,
}

/// Lets a stored form stand inside a `Vec`, an `Option` or a `Box`.
macro_rules! stored_forms {
    ($($stored:ident $model:ident),* $(,)?) => {$(
        impl SerializeAs<$model> for $stored {
            fn serialize_as<S: Serializer>(value: &$model, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(value, serializer)
            }
        }

        impl<'de> DeserializeAs<'de, $model> for $stored {
            fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<$model, D::Error> {
                Self::deserialize(deserializer)
            }
        }
    )*};
}

stored_forms! {
    StoredCopyOperation CopyOperation, StoredCopyTarget CopyTarget, StoredFact Fact,
    StoredMove Move, StoredPlan Plan, StoredPlanFinding PlanFinding, StoredPlanTable PlanTable,
    StoredPositionRange PositionRange, StoredQueueScan QueueScan, StoredReceiptItem ReceiptItem,
    StoredSubscriptionSource SubscriptionSource, StoredSavedFile SavedFile,
    StoredDropOperation DropOperation, StoredMend Mend, StoredOperation Operation,
    StoredProxy Proxy,
}
