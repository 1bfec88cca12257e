//! Reading the demo's streams. A record is worked out from its position, so none is stored.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::adapter::Demo;
use super::records;
use super::scenario::{Inserted, StreamKind};
use super::world::{Scenario, World};
use crate::broker::{
    Newest, Offsets, PartitionReader, PartitionWatermarks, Positions, Read, ReadSettings,
    StreamReader, Visibility, Watermarks,
};
use crate::model::{Failure, Name, PartitionId, Position, Reading, Record, ShardLoad, Vocabulary};
use crate::text::human;
use crate::text::time::Window;

const CLICK_BYTES: f64 = 180.0;
const CHUNK_RECORDS: u64 = 200;
const FOLLOW_PAUSE: Duration = Duration::from_millis(200);
/// A demo sequence number is a prefix, then a count of this many digits.
const COUNT_DIGITS: usize = 11;

#[async_trait]
impl Read for Demo {
    fn expires_by_age(&self, stream: &str) -> bool {
        self.words(stream) == StreamKind::Shards.words()
    }

    async fn sample(
        &self,
        stream: &Name,
        shard: &PartitionId,
        period: Duration,
    ) -> Result<ShardLoad, Failure> {
        let scenario = self.world.scenario.read();
        let stream = &scenario.streams[scenario.stream_index(stream)?];
        let records_per_second = stream.per_second(stream.index(shard)?);
        Ok(ShardLoad {
            records_per_second,
            bytes_per_second: records_per_second * CLICK_BYTES,
            basis: format!("a sample of the last {}", human::setting(period)).into(),
        })
    }

    fn words(&self, stream: &str) -> &'static Vocabulary {
        let scenario = self.world.scenario.read();
        let index = scenario.stream_index(stream);
        index.map_or(StreamKind::Log, |index| scenario.streams[index].kind).words()
    }

    async fn stream_names(&self, _: Instant) -> Result<Vec<Name>, Failure> {
        Ok(self.world.scenario.read().stream_names())
    }

    async fn watermarks(
        &self,
        streams: &[Name],
        window: Window,
        _: Visibility,
        _: Instant,
    ) -> Result<Vec<PartitionWatermarks>, Failure> {
        let scenario = self.world.scenario.read();
        let seconds = |time| self.world.seconds(time);
        let now = self.world.now();
        let mut watermarks = vec![];
        for name in streams {
            let stream = &scenario.streams[readable(&scenario, name)?];
            let oldest = stream.oldest_kept(now);
            let from = window.from.map_or(oldest, seconds).clamp(oldest, now);
            let to = window.to.map_or(now, seconds).clamp(from, now);
            watermarks.extend((0..stream.partitions).map(|index| {
                let [start, window_start, window_end, end] =
                    [oldest, from, to, now].map(|time| stream.position(index, time));
                let bounds = Watermarks { start, window_start, window_end, end, held_back: false };
                let partition = stream.id(index);
                PartitionWatermarks { stream: name.clone(), partition, bounds: Ok(bounds) }
            }));
        }
        Ok(watermarks)
    }

    async fn newest(
        &self,
        watermarks: &[PartitionWatermarks],
        _: Instant,
    ) -> HashMap<Name, Newest> {
        // The demo's dead letters never stop coming.
        let newest = || Newest { time: Reading::exact(Timestamp::now()), ..Newest::default() };
        watermarks.iter().map(|it| (it.stream.clone(), newest())).collect()
    }

    fn positions(&self) -> &dyn Positions {
        self
    }

    fn open(&self, stream: &Name, _: ReadSettings) -> Result<Box<dyn StreamReader>, Failure> {
        let stream = readable(&self.world.scenario.read(), stream)?;
        Ok(Box::new(DemoReader { stream, world: self.world.clone() }))
    }
}

fn readable(scenario: &Scenario, name: &str) -> Result<usize, Failure> {
    match scenario.stream_index(name)? {
        index if scenario.streams[index].kind != StreamKind::Wal => Ok(index),
        _ => Err(Failure::other("a write-ahead log can be neither read nor rewound")),
    }
}

/// A position's prefix, and the digits of its count.
fn split(position: &Position) -> (&str, &str) {
    let text = position.as_str();
    text.split_at(text.len().saturating_sub(COUNT_DIGITS))
}

pub fn count_of(position: &Position) -> u64 {
    position.count().or(split(position).1.parse().ok()).unwrap_or_default()
}

fn moved(position: &Position, count: u64) -> Position {
    match position.count() {
        Some(_) => Position::counted(count),
        None => Position::with_text(format!("{}{count:0COUNT_DIGITS$}", split(position).0), None),
    }
}

impl Positions for Demo {
    fn parse(&self, text: &str) -> Option<Position> {
        let offset = Offsets.parse(text)?;
        let is_sequence_number = offset.as_str().len() > COUNT_DIGITS;
        Some(if is_sequence_number { Position::with_text(offset, None) } else { offset })
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        count_of(a).cmp(&count_of(b))
    }

    fn after(&self, position: &Position) -> Position {
        moved(position, count_of(position) + 1)
    }
}

#[derive(Clone)]
struct DemoReader {
    world: Arc<World>,
    stream: usize,
}

#[async_trait]
impl StreamReader for DemoReader {
    async fn last(
        &self,
        id: &PartitionId,
        floor: &Position,
        to: &Position,
    ) -> Result<(Position, Vec<Record>), Failure> {
        let from = moved(to, count_of(to).saturating_sub(CHUNK_RECORDS).max(count_of(floor)));
        let records = self.partition(id, &from, Some(to))?.next().await?;
        Ok((from, records))
    }

    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        Ok(Box::new(RangeReader {
            reader: self.clone(),
            partition: self.world.scenario.read().streams[self.stream].index(id)?,
            counts: count_of(from)..to.map_or(u64::MAX, count_of),
        }))
    }
}

struct RangeReader {
    reader: DemoReader,
    partition: usize,
    counts: Range<u64>,
}

#[async_trait]
impl PartitionReader for RangeReader {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        let (DemoReader { world, stream }, partition) = (&self.reader, self.partition);
        let start = self.counts.start;
        let written = loop {
            let written = world.scenario.read().streams[*stream].written(partition, world.now());
            if written > start || self.counts.is_empty() {
                break written;
            }
            tokio::time::sleep(FOLLOW_PAUSE).await;
        };
        // Nothing here waits, so a long scan would keep its thread from every other task.
        tokio::task::yield_now().await;
        self.counts.start = written.min(self.counts.end).min(start + CHUNK_RECORDS);
        let stream = &world.scenario.read().streams[*stream];
        let name = Name::from(stream.name);
        let record = |count| {
            let seconds = stream.time_of(partition, count);
            let (time, key, value, headers) = match stream.find(partition, count) {
                Ok(Inserted { record, .. }) => {
                    (record.time, record.key.clone(), record.value.clone(), record.headers.clone())
                }
                Err(steady) => {
                    let (key, value, headers) =
                        records::content(stream, partition, steady, seconds);
                    (None, Some(key.into()), Some(value.into()), headers)
                }
            };
            Record {
                stream: name.clone(),
                partition: stream.id(partition),
                position: stream.position_of(partition, count),
                time: time.or(Some(world.opened + SignedDuration::from_secs_f64(seconds))),
                key,
                value,
                headers,
            }
        };
        Ok((start..self.counts.start).map(record).collect())
    }
}
