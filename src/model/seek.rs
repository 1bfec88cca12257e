//! Where a seek is meant to lead, before that is resolved into positions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::{Name, PartitionId};

#[derive(Clone, Debug, PartialEq)]
pub struct SeekTarget {
    pub streams: Vec<Name>,
    /// The partitions to move, or all of them if this is empty.
    pub partitions: Vec<PartitionId>,
    pub destination: Destination,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// Without `allow_skip`, a partition that is still before the time is left alone.
    Time {
        at: Timestamp,
        allow_skip: bool,
    },
    Earliest,
    Latest,
    Position(String),
    /// Just beyond the record at this position.
    Past(String),
    Shift(i64),
    Snapshot(String),
    /// The positions in a CSV file, which is read when the seek is planned.
    File(PathBuf),
    Each(PartitionPositions),
}

/// A position for each partition. `None` removes the position.
pub type PartitionPositions = BTreeMap<(Name, PartitionId), Option<String>>;

/// Refuses a second position for one partition.
pub fn add_position(
    each: &mut PartitionPositions,
    stream: &str,
    partition: &str,
    position: &str,
) -> Result<(), String> {
    match each.insert((stream.into(), PartitionId::new(partition)), Some(position.to_owned())) {
        Some(Some(other)) if other != position => {
            Err(format!("{stream}/{partition} is given both {other} and {position}"))
        }
        _ => Ok(()),
    }
}

/// The commands that stop and start a consumer, each a program and its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Hooks {
    pub stop: Vec<String>,
    pub start: Vec<String>,
    /// How long each may take.
    pub timeout: Duration,
}
