//! The flags of the commands that write.

use std::path::PathBuf;

use clap::{ArgAction, ArgGroup, Args};

use super::shared::Selection;
use super::{Consent, Observation};
use crate::model::{FieldPath, SplitPoint, parse_lsn};

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("destination").required(true))]
pub struct SeekOptions {
    /// Consumer groups, KCL applications or subscriptions, by name or by a pattern such as 'billing-*'
    #[arg(value_name = "CONSUMER", required = true)]
    pub consumers: Vec<String>,
    /// Only on this stream [default: all the consumer's streams]
    #[arg(long)]
    pub stream: Option<String>,
    /// Only these partitions; may be repeated
    #[arg(long, value_name = "P", value_delimiter = ',')]
    pub partition: Vec<String>,
    /// Wait for the consumer's members to leave, instead of refusing
    #[arg(long)]
    pub wait: bool,
    /// Move the group's offsets even if its job keeps its own checkpoints and will ignore them
    #[arg(long)]
    pub offsets_only: bool,
    /// Pub/Sub: do not take a snapshot first, so the seek cannot be undone
    #[arg(long)]
    pub no_snapshot: bool,

    /// Rewind to this time: 14:05, "2026-12-25 14:05", -15m, RFC 3339 or epoch
    #[arg(
        long,
        value_name = "TIME",
        group = "destination",
        allow_hyphen_values = true,
        help_heading = "Where to"
    )]
    pub to_time: Option<String>,
    /// Also move forward the partitions that are still before that time
    #[arg(long, help_heading = "Where to")]
    pub allow_skip: bool,
    /// In the plan, count the repeated records before and after this time separately
    #[arg(
        long,
        value_name = "TIME",
        requires = "to_time",
        allow_hyphen_values = true,
        help_heading = "Where to"
    )]
    pub count_until: Option<String>,
    /// Wait until the consumer has read up to this time, then restore its original position
    #[arg(long, value_name = "TIME", requires = "to_time", conflicts_with_all = ["count_until", "allow_skip"], allow_hyphen_values = true, help_heading = "Where to")]
    pub return_after: Option<String>,

    /// Move to the oldest retained record
    #[arg(long, group = "destination", help_heading = "Where to")]
    pub to_earliest: bool,
    /// Move to the end, which skips the backlog
    #[arg(long, group = "destination", help_heading = "Where to")]
    pub to_latest: bool,
    /// Pub/Sub: move to this snapshot of the same topic
    #[arg(long, value_name = "NAME", group = "destination", help_heading = "Where to")]
    pub to_snapshot: Option<String>,
    /// Move to offset N, which is then the next record to read
    #[arg(long, value_name = "N", group = "destination", help_heading = "Where to")]
    pub to_offset: Option<String>,
    /// Move forward by N offsets, or back if N is negative
    #[arg(
        long,
        value_name = "N",
        group = "destination",
        allow_negative_numbers = true,
        help_heading = "Where to"
    )]
    pub shift_by: Option<i64>,
    /// Move to just after record N; lists and saves the skipped records
    #[arg(
        long,
        value_name = "N",
        group = "destination",
        requires = "partition",
        help_heading = "Where to"
    )]
    pub skip_past: Option<String>,
    /// Move to these positions, such as orders/0=120,orders/1=88
    #[arg(long, value_name = "STREAM/P=N", group = "destination", help_heading = "Where to")]
    pub to_positions: Vec<String>,
    /// Move to the offsets in a CSV that kafka-consumer-groups exported
    #[arg(long, value_name = "CSV", group = "destination", help_heading = "Where to")]
    pub from_file: Option<PathBuf>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct CopyOptions {
    /// Stop after this many records; use 1 to try one first
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// Records per second, or 0 for no limit [default: no limit; on production 1,000 for a replay and 100 for a redrive]
    #[arg(long, value_name = "N")]
    pub rate: Option<u32>,
    /// How keys map to partitions: murmur2, crc32, fnv1a, or source to keep partition numbers [default: detected from the target's keys]
    #[arg(long, value_name = "RULE")]
    pub partitioner: Option<String>,
    /// Accept that several consumers will see the records
    #[arg(long)]
    pub all_consumers: bool,
    /// If the target rejects a record, save it and continue instead of stopping
    #[arg(long)]
    pub skip_rejected: bool,
    /// Keep the records' timestamps [default: they get the current time]
    #[arg(long)]
    pub keep_times: bool,

    /// Edit each record with jq, as in '.value.currency = "EUR"'
    #[arg(
        long,
        value_name = "JQ",
        group = "mend",
        allow_hyphen_values = true,
        help_heading = "Editing"
    )]
    pub transform: Option<String>,

    /// Edit one record in $EDITOR
    #[arg(long, group = "mend", help_heading = "Editing")]
    pub edit: bool,

    /// Send the edited record that an earlier --edit saved in this file
    #[arg(long, value_name = "FILE", group = "mend", help_heading = "Editing")]
    pub edited: Option<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct ReplayOptions {
    /// The stream to read
    #[arg(required_unless_present = "file")]
    pub stream: Option<String>,
    /// Read a file from `weir read --export` instead of a stream
    #[arg(long, value_name = "FILE", conflicts_with_all = ["stream", "offsets", "consumer"])]
    pub file: Option<PathBuf>,
    /// The stream to write to
    #[arg(long, value_name = "STREAM")]
    pub into: String,
    /// The target stream's connection, if it differs from the source's
    #[arg(long, value_name = "NAME|URL")]
    pub into_connection: Option<String>,
    /// Scan the whole range first, for an exact count
    #[arg(long)]
    pub count: bool,
    /// Omit the headers that say where a record came from
    #[arg(long)]
    pub no_provenance: bool,
    #[command(flatten)]
    pub copy: CopyOptions,
}

#[derive(Debug, Args)]
#[command(mut_arg("consumer", |flag| flag.help("Only the records on which this consumer failed")))]
pub struct RedriveOptions {
    /// The queue
    pub name: String,
    /// Send to this stream instead of each record's origin
    #[arg(long, value_name = "STREAM")]
    pub into: Option<String>,
    /// Only these records of the queue, such as 0:17,2:40
    #[arg(long, value_name = "P:OFFSET", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Send the records that `weir dlq drop` saved in this file
    #[arg(long, value_name = "SAVED", conflicts_with_all = ["offsets", "partition"])]
    pub file: Option<PathBuf>,

    /// The path of an envelope's payload, such as .value.payload; .value sends the whole body
    #[arg(long, value_name = "PATH", help_heading = "Editing")]
    pub payload: Option<FieldPath>,

    /// Also send records that were already redriven
    #[arg(long)]
    pub again: bool,
    /// On a queue: how many messages that do not match may be held at once [default: 10,000]
    #[arg(long, value_name = "N")]
    pub hold: Option<usize>,
    #[command(flatten)]
    pub copy: CopyOptions,
}

#[derive(Debug, Args)]
#[command(mut_arg("consumer", |flag| flag.help("Only the records on which this consumer failed")))]
pub struct DropOptions {
    /// The queue
    pub name: String,

    /// Only these records of the queue, such as 0:17,2:40
    #[arg(long, value_name = "P:OFFSET", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Stop after this many records
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// On a queue: how many messages that do not match may be held at once [default: 10,000]
    #[arg(long, value_name = "N")]
    pub hold: Option<usize>,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("change").required(true))]
pub struct ReshardOptions {
    /// The topic or stream
    pub stream: String,
    /// The new number of partitions or open shards
    #[arg(long, value_name = "N", group = "change")]
    pub to: Option<usize>,
    /// Split this shard, given by its id or its number
    #[arg(long, value_name = "SHARD", group = "change")]
    pub split: Option<String>,
    /// Where to split: midpoint, median (of its newest records' keys) or a hash key [default: midpoint]
    #[arg(long, value_name = "WHERE", conflicts_with_all = ["to", "merge"])]
    pub at: Option<SplitPoint>,
    /// Merge these two adjacent shards
    #[arg(long, value_name = "SHARD", num_args = 2, action = ArgAction::Set, group = "change")]
    pub merge: Vec<String>,
    #[command(flatten)]
    pub observation: Observation,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("destination").required(true))]
pub struct AdvanceOptions {
    pub slot: String,
    /// Advance to this LSN, such as 16/B374D848
    #[arg(long, value_name = "LSN", group = "destination", value_parser = parse_lsn)]
    pub to_lsn: Option<u64>,
    /// Advance to the end of the log
    #[arg(long, group = "destination")]
    pub to_latest: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct UndoOptions {
    /// The run's id, from `weir journal`
    pub id: String,
    /// Wait for the consumer's members to leave, instead of refusing
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct ResumeOptions {
    /// The run's id, from `weir journal`
    pub id: String,
    /// Records per second, or 0 for no limit [default: the run's original rate]
    #[arg(long, value_name = "N")]
    pub rate: Option<u32>,
    /// If the target rejects a record, save it and continue instead of stopping
    #[arg(long)]
    pub skip_rejected: bool,
    /// The schema registry, if the run was started with --registry
    #[arg(long, value_name = "URL")]
    pub registry: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}
