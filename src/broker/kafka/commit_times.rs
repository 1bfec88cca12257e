//! Reads from the offsets topic when a group has committed.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::Kafka;
use super::groups::OFFSETS_TOPIC;
use crate::broker::{Manner, Offsets, Read, Visibility};
use crate::model::{Failure, Name, PartitionId};
use crate::text::time::Window;

/// Long enough for three checkpoints at any usual interval.
const LOOK_BACK: SignedDuration = SignedDuration::from_mins(45);
const MOST_RECORDS: u64 = 100_000;

/// Kafka places a group by Java's hash of its name.
fn partition_of(group: &str, partitions: usize) -> usize {
    let hash = group
        .encode_utf16()
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % partitions.max(1)
}

/// A commit's key is a version of 0 or 1, and then the group's name after its length.
fn is_commit_of(key: &[u8], group: &str) -> bool {
    matches!(key, [0, 0 | 1, high, low, rest @ ..]
        if usize::from(u16::from_be_bytes([*high, *low])) == group.len() && rest.starts_with(group.as_bytes()))
}

impl Kafka {
    /// Oldest first, and one for each partition of a commit.
    pub(super) async fn read_commit_times(
        &self,
        group: &str,
        timeout: Duration,
    ) -> Result<Vec<Timestamp>, Failure> {
        let topic = Name::from(OFFSETS_TOPIC);
        let window = Window { from: Some(Timestamp::now() - LOOK_BACK), to: None };
        let (topics, deadline) = ([topic.clone()], Instant::now() + timeout);
        let extents = self.extents(&topics, window, Visibility::Everything, deadline).await?;
        let id = PartitionId::new(partition_of(group, extents.len()));
        let bounds =
            extents.into_iter().find(|extent| extent.partition == id).and_then(|it| it.bounds.ok());
        let bounds =
            bounds.ok_or_else(|| Failure::other(format!("{topic}/{id} cannot be measured")))?;
        let (from, mut times) =
            (Offsets::before(&bounds.end, MOST_RECORDS, &bounds.window_start), vec![]);
        if from == bounds.end {
            return Ok(times);
        }
        let manner = Manner::brief(Visibility::Everything, 1, timeout);
        let stream = Read::open(self, &topic, manner)?;
        let mut reader = stream.partition(&id, &from, Some(&bounds.end))?;
        while let records = reader.next().await?
            && !records.is_empty()
        {
            let own = records
                .iter()
                .filter(|it| it.key.as_ref().is_some_and(|key| is_commit_of(key, group)));
            times.extend(own.filter_map(|record| record.time));
        }
        Ok(times)
    }
}
