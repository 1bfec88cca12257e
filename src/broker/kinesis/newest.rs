//! Finds a shard's last records. Kinesis reads only forwards, so this searches by time.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::pace::PAGE_BYTES;
use super::place::Place;
use super::read::KinesisReader;
use crate::broker::PartitionReader;
use crate::model::{Failure, PartitionId, Record};

/// The search starts near the end, since reading old records raises the stream's iterator age.
const FIRST_REACH: Duration = Duration::from_secs(2);
const GROWTH: u32 = 30;
/// A stretch this short is read through, however much it holds.
const NARROW: Duration = Duration::from_secs(2);
/// How many pages a guess may take before it counts as too far back.
const PAGES_A_GUESS: usize = 2;
/// A shard's first pages are small, so pages count only from this many records or bytes on.
const COUNTED_RECORDS: usize = 100;
const COUNTED_BYTES: usize = PAGE_BYTES / 4;

impl KinesisReader {
    /// The last records of `[floor, to)`, and the place before which all the others lie.
    pub async fn newest(
        &self,
        shard: &PartitionId,
        floor: Place,
        to: Place,
    ) -> Result<(Place, Vec<Record>), Failure> {
        let layout = self.catalog.layout(&self.stream, Instant::now() + self.stall_timeout).await?;
        let earliest = self.time_of(shard, &floor).await?.unwrap_or_default().max(layout.horizon());
        // Nothing wanted is later than `empty_from`, and something is as late as `filled_at`.
        let mut empty_from = self.time_of(shard, &to).await?.unwrap_or_else(Timestamp::now);
        let (mut filled_at, mut reach) = (None::<Timestamp>, FIRST_REACH);
        loop {
            let (guess, is_final) = match filled_at {
                Some(at) if empty_from <= at + NARROW => (at, true),
                Some(at) => (at + empty_from.duration_since(at) / 2, false),
                None => (empty_from - reach, false),
            };
            let is_floor = guess <= earliest;
            let from = if is_floor { floor.clone() } else { Place::Since(guess) };
            let mut range = self.range(shard, from, Some(to.clone()));
            range.empty_from = Some(empty_from);
            let (mut records, mut pages) = (vec![], 0);
            while !range.is_done && (is_final || pages < PAGES_A_GUESS) {
                let page = range.next().await?;
                let values = page.iter().filter_map(|record| record.value.as_ref());
                let bytes: usize = values.map(|value| value.len()).sum();
                records.extend(page);
                pages += usize::from(records.len() >= COUNTED_RECORDS || bytes >= COUNTED_BYTES);
            }
            match (range.is_done, records.first()) {
                (false, _) => filled_at = records.iter().filter_map(|record| record.time).max(),
                (true, None) if is_floor || is_final => return Ok((floor, records)),
                (true, Some(_)) if is_floor => return Ok((floor, records)),
                (true, None) => {
                    empty_from = guess;
                    reach *= GROWTH;
                }
                (true, Some(first)) => {
                    let place = Place::of(&first.position);
                    if let (Place::Record(sequence, _), Some(time)) = (&place, first.time) {
                        self.times.lock().insert(sequence.clone(), time);
                    }
                    return Ok((place, records));
                }
            }
        }
    }

    async fn time_of(
        &self,
        shard: &PartitionId,
        place: &Place,
    ) -> Result<Option<Timestamp>, Failure> {
        let Place::Record(sequence, _) = place else { return Ok(place.time()) };
        if let Some(time) = self.times.lock().remove(sequence) {
            return Ok(Some(time));
        }
        let cursor = self.cursors.open(&self.stream, shard, place.clone());
        Ok(cursor.first(self.stall_timeout).await?.map(|record| record.time))
    }
}
