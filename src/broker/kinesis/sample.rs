//! Measures how fast a shard is written to, by reading its latest records.

use std::time::Duration;

use jiff::Timestamp;

use super::cursor::Cursors;
use super::place::Place;
use crate::cloud::aws;
use crate::model::{Failure, Name, PartitionId, ShardLoad};
use crate::text::human;

/// A full shard takes this many records, or this many bytes, in two seconds.
const SAMPLE_RECORDS: usize = 2000;
const SAMPLE_BYTES: usize = 2 << 20;
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(20);

pub async fn sample(
    cursors: &Cursors,
    stream: &Name,
    shard: &PartitionId,
    period: Duration,
) -> Result<ShardLoad, Failure> {
    let start = Timestamp::now() - period;
    let mut cursor = cursors.open(stream, shard, Place::Since(start));
    let (mut records, mut bytes) = (vec![], 0);
    let covered = loop {
        cursor.check_progress(SAMPLE_TIMEOUT)?;
        let page = cursor.next(SAMPLE_RECORDS, SAMPLE_TIMEOUT).await?;
        let is_at_tip = page.is_at_tip();
        bytes += page.size();
        records.extend(page.records);
        if is_at_tip {
            break aws::since(start);
        }
        let has_enough = records.len() >= SAMPLE_RECORDS || bytes >= SAMPLE_BYTES;
        if has_enough && let Some(last) = records.last() {
            break last.time.duration_since(start).unsigned_abs();
        }
    };
    // The limits are by the second, so a burst within one is not stretched into a rate.
    let covered = covered.max(Duration::from_secs(1));
    Ok(ShardLoad {
        records_per_second: records.len() as f64 / covered.as_secs_f64(),
        bytes_per_second: bytes as f64 / covered.as_secs_f64(),
        basis: format!("a sample from the last {}", human::setting(period)).into(),
    })
}
