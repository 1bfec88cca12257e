//! Reading the demo's streams. A record is worked out from its position, so none is stored.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::cast::{Inserted, Shape};
use super::world::{Cast, World};
use super::{Demo, records};
use crate::broker::{
    Bounds, Extent, Manner, Newest, Offsets, PartitionReader, Positions, Read, StreamReader,
    Visibility,
};
use crate::model::{Failure, Name, PartitionId, Position, Reading, Record, Vocabulary};
use crate::text::time::Window;

const CHUNK_RECORDS: u64 = 200;
const FOLLOW_PAUSE: Duration = Duration::from_millis(200);
/// A demo sequence number is a prefix, then a count of this many digits.
const COUNT_DIGITS: usize = 11;

#[async_trait]
impl Read for Demo {
    fn words(&self, stream: &str) -> &'static Vocabulary {
        let cast = self.world.cast.read();
        cast.stream_index(stream).map_or(Shape::Log, |index| cast.streams[index].shape).words()
    }

    async fn stream_names(&self, _: Instant) -> Result<Vec<Name>, Failure> {
        Ok(self.world.cast.read().stream_names())
    }

    async fn extents(
        &self,
        streams: &[Name],
        window: Window,
        _: Visibility,
        _: Instant,
    ) -> Result<Vec<Extent>, Failure> {
        let (cast, seconds) = (self.world.cast.read(), |time| self.world.seconds(time));
        let now = seconds(Timestamp::now());
        let mut extents = vec![];
        for name in streams {
            let role = &cast.streams[readable(&cast, name)?];
            let oldest = role.oldest_kept(now);
            let from = window.from.map_or(oldest, seconds).clamp(oldest, now);
            let to = window.to.map_or(now, seconds).clamp(from, now);
            extents.extend((0..role.partitions).map(|index| {
                let [start, window_start, window_end, end] =
                    [oldest, from, to, now].map(|time| role.position(index, time));
                let bounds = Bounds { start, window_start, window_end, end, held_back: false };
                Extent { stream: name.clone(), partition: role.id(index), bounds: Ok(bounds) }
            }));
        }
        Ok(extents)
    }

    async fn newest(&self, extents: &[Extent], _: Instant) -> HashMap<Name, Newest> {
        // The demo's dead letters never stop coming.
        let newest = || Newest { time: Reading::exact(Timestamp::now()), ..Newest::default() };
        extents.iter().map(|extent| (extent.stream.clone(), newest())).collect()
    }

    fn positions(&self) -> &dyn Positions {
        self
    }

    fn open(&self, stream: &Name, _: Manner) -> Result<Box<dyn StreamReader>, Failure> {
        Ok(Box::new(Log {
            stream: readable(&self.world.cast.read(), stream)?,
            world: self.world.clone(),
        }))
    }
}

fn readable(cast: &Cast, name: &str) -> Result<usize, Failure> {
    match cast.stream_index(name)? {
        index if cast.streams[index].shape != Shape::Wal => Ok(index),
        _ => Err(Failure::other("a write-ahead log can be neither read nor rewound")),
    }
}

pub(super) fn split(position: &Position) -> (&str, u64) {
    let text = position.as_str();
    let (prefix, count) = text.split_at(text.len().saturating_sub(COUNT_DIGITS));
    (prefix, position.count().or(count.parse().ok()).unwrap_or_default())
}

fn moved(position: &Position, count: u64) -> Position {
    match position.count() {
        Some(_) => Position::counted(count),
        None => Position::spelled(format!("{}{count:0COUNT_DIGITS$}", split(position).0), None),
    }
}

impl Positions for Demo {
    fn parse(&self, text: &str) -> Option<Position> {
        let offset = Offsets.parse(text)?;
        let is_sequence_number = offset.as_str().len() > COUNT_DIGITS;
        Some(if is_sequence_number { Position::spelled(offset, None) } else { offset })
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        split(a).1.cmp(&split(b).1)
    }

    fn after(&self, position: &Position) -> Position {
        moved(position, split(position).1 + 1)
    }
}

#[derive(Clone)]
struct Log {
    world: Arc<World>,
    stream: usize,
}

#[async_trait]
impl StreamReader for Log {
    async fn last(
        &self,
        id: &PartitionId,
        floor: &Position,
        to: &Position,
    ) -> Result<(Position, Vec<Record>), Failure> {
        let from = moved(to, split(to).1.saturating_sub(CHUNK_RECORDS).max(split(floor).1));
        let records = self.partition(id, &from, Some(to))?.next().await?;
        Ok((from, records))
    }

    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        Ok(Box::new(Stretch {
            log: self.clone(),
            partition: self.world.cast.read().streams[self.stream].index(id)?,
            counts: split(from).1..to.map_or(u64::MAX, |to| split(to).1),
        }))
    }
}

struct Stretch {
    log: Log,
    partition: usize,
    counts: Range<u64>,
}

#[async_trait]
impl PartitionReader for Stretch {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        let (Log { world, stream }, partition) = (&self.log, self.partition);
        let start = self.counts.start;
        let written = loop {
            let written = world.cast.read().streams[*stream]
                .written(partition, world.seconds(Timestamp::now()));
            match written > start || self.counts.is_empty() {
                true => break written,
                false => tokio::time::sleep(FOLLOW_PAUSE).await,
            }
        };
        // Nothing here waits, so a long scan would keep its thread from every other task.
        tokio::task::yield_now().await;
        self.counts.start = written.min(self.counts.end).min(start + CHUNK_RECORDS);
        let role = &world.cast.read().streams[*stream];
        let name = Name::from(role.name);
        let record = |count| {
            let seconds = role.time_of(partition, count);
            let (time, key, value, headers) = match role.find(partition, count) {
                Ok(Inserted { record, .. }) => {
                    (record.time, record.key.clone(), record.value.clone(), record.headers.clone())
                }
                Err(steady) => {
                    let (key, value, headers) = records::content(role, partition, steady, seconds);
                    (None, Some(key.into()), Some(value.into()), headers)
                }
            };
            Record {
                stream: name.clone(),
                partition: role.id(partition),
                position: role.position_of(partition, count),
                time: time.or(Some(world.opened + SignedDuration::from_secs_f64(seconds))),
                key,
                value,
                headers,
            }
        };
        Ok((start..self.counts.start).map(record).collect())
    }
}
