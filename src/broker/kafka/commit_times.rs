//! Reads from the offsets topic when a group has committed.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::adapter::Kafka;
use super::groups::OFFSETS_TOPIC;
use crate::broker::{Offsets, Read, ReadSettings, Visibility};
use crate::model::{Failure, Name, PartitionId};
use crate::text::time::Window;

/// Long enough for three checkpoints at any usual interval.
const LOOK_BACK: SignedDuration = SignedDuration::from_mins(45);
const MAX_RECORDS: u64 = 100_000;

/// Kafka places a group by Java's hash of its name.
pub fn partition_of(group: &str, partitions: usize) -> usize {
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
    /// The times of the group's recent commits, oldest first. Each partition counts once.
    pub async fn read_commit_times(
        &self,
        group: &str,
        timeout: Duration,
    ) -> Result<Vec<Timestamp>, Failure> {
        let topic = Name::from(OFFSETS_TOPIC);
        let window = Window { from: Some(Timestamp::now() - LOOK_BACK), to: None };
        let (topics, deadline) = ([topic.clone()], Instant::now() + timeout);
        let watermarks = self.watermarks(&topics, window, Visibility::Everything, deadline).await?;
        let id = PartitionId::new(partition_of(group, watermarks.len()));
        let bounds =
            watermarks.into_iter().find_map(|it| it.bounds.ok().filter(|_| it.partition == id));
        let bounds =
            bounds.ok_or_else(|| Failure::other(format!("{topic}/{id} cannot be measured")))?;
        let from = Offsets::before(&bounds.end, MAX_RECORDS, &bounds.window_start);
        let mut times = vec![];
        if from == bounds.end {
            return Ok(times);
        }
        let options = ReadSettings::brief(Visibility::Everything, 1, timeout);
        let stream = Read::open(self, &topic, options)?;
        let mut reader = stream.partition(&id, &from, Some(&bounds.end))?;
        while let records = reader.next().await?
            && !records.is_empty()
        {
            for record in records {
                let is_own = record.key.is_some_and(|key| is_commit_of(&key, group));
                times.extend(record.time.filter(|_| is_own));
            }
        }
        Ok(times)
    }
}
