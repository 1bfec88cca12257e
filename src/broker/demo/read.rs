//! Reading the demo's streams. A record is worked out from its position, so none is stored.

use std::cmp::Ordering;
use std::ops::Range;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::cast::{self, Shape, StreamRole};
use super::{Demo, records};
use crate::broker::{
    Bounds, Extent, Manner, Offsets, PartitionReader, Positions, Read, StreamReader, Visibility,
    not_found,
};
use crate::model::{Failure, Name, PartitionId, Position, Record, Vocabulary};
use crate::text::time::Window;

const CHUNK_RECORDS: u64 = 200;
const FOLLOW_PAUSE: Duration = Duration::from_millis(200);
/// A demo sequence number is a prefix, then a count of this many digits.
const COUNT_DIGITS: usize = 11;

#[async_trait]
impl Read for Demo {
    fn words(&self, stream: &str) -> &'static Vocabulary {
        role(stream).map_or(Shape::Log, |role| role.shape).words()
    }

    async fn stream_names(&self, _: Instant) -> Result<Vec<Name>, Failure> {
        Ok(names())
    }

    async fn extents(
        &self,
        streams: &[Name],
        window: Window,
        _: Visibility,
        _: Instant,
    ) -> Result<Vec<Extent>, Failure> {
        let seconds = |time: Timestamp| time.duration_since(self.world.opened).as_secs_f64();
        let now = seconds(Timestamp::now());
        let mut extents = vec![];
        for name in streams {
            let role = role(name)?;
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

    fn positions(&self) -> &dyn Positions {
        self
    }

    fn open(&self, stream: &Name, _: Manner) -> Result<Box<dyn StreamReader>, Failure> {
        Ok(Box::new(Log { role: role(stream)?, opened: self.world.opened }))
    }
}

fn names() -> Vec<Name> {
    cast::streams().iter().map(|role| role.name.into()).collect()
}

fn role(name: &str) -> Result<StreamRole, Failure> {
    match cast::streams().into_iter().find(|role| role.name == name) {
        Some(role) if role.shape != Shape::Wal => Ok(role),
        Some(_) => Err(Failure::other("a write-ahead log cannot be read without moving a slot")),
        None => Err(not_found("stream", name, names().iter(), "weir streams")),
    }
}

fn split(position: &Position) -> (&str, u64) {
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

    fn before(&self, position: &Position, records: u64, floor: &Position) -> Position {
        moved(position, split(position).1.saturating_sub(records).max(split(floor).1))
    }
}

#[derive(Clone)]
struct Log {
    role: StreamRole,
    opened: Timestamp,
}

impl StreamReader for Log {
    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        let partition = (0..self.role.partitions).find(|index| self.role.id(*index) == *id);
        Ok(Box::new(Stretch {
            log: self.clone(),
            partition: partition.ok_or(Failure::other("there is no such partition"))?,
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
        let (Log { role, opened }, partition) = (&self.log, self.partition);
        let start = self.counts.start;
        let written = loop {
            let now = Timestamp::now().duration_since(*opened).as_secs_f64();
            match role.written(partition, now) {
                written if written > start || self.counts.is_empty() => break written,
                _ => tokio::time::sleep(FOLLOW_PAUSE).await,
            }
        };
        self.counts.start = written.min(self.counts.end).min(start + CHUNK_RECORDS);
        let (stream, first) = (Name::from(role.name), role.position(partition, 0.0));
        let record = |count| {
            let time = role.lifetime(partition).0 + (count + 1) as f64 / role.per_second(partition);
            let (key, value, headers) = records::content(role, partition, count, time);
            Record {
                stream: stream.clone(),
                partition: role.id(partition),
                position: moved(&first, count),
                time: Some(*opened + SignedDuration::from_secs_f64(time)),
                key: Some(key.into()),
                value: Some(value.into()),
                headers,
            }
        };
        Ok((start..self.counts.start).map(record).collect())
    }
}
