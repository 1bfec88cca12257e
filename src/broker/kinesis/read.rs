//! Reads ranges of shards, with aggregates unpacked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::adapter::Kinesis;
use super::aggregate;
use super::catalog::Catalog;
use super::cursor::{Cursor, Cursors, Page, RawRecord, TIMEOUT_FACTOR};
use super::layout::Shard;
use super::place::{Place, Sequence, Within};
use super::positions::ShardPositions;
use super::words::STREAM_WORDS;
use crate::broker::{
    Child, PartitionReader, PartitionWatermarks, Positions, Read, ReadSettings, StreamReader,
    Visibility, Watermarks,
};
use crate::model::{
    Failure, FailureKind, Name, PartitionId, Position, Record, ShardLoad, Vocabulary,
};
use crate::text::time::Window;

/// Arrival times are not quite in order, so a read goes this far beyond its end.
const DISORDER: Duration = Duration::from_secs(1);

#[async_trait]
impl Read for Kinesis {
    async fn sample(
        &self,
        stream: &Name,
        shard: &PartitionId,
        period: Duration,
    ) -> Result<ShardLoad, Failure> {
        super::sample::sample(&self.cursors, stream, shard, period).await
    }

    fn words(&self, _stream: &str) -> &'static Vocabulary {
        &STREAM_WORDS
    }

    fn expires_by_age(&self, _stream: &str) -> bool {
        true
    }

    async fn stream_names(&self, deadline: Instant) -> Result<Vec<Name>, Failure> {
        Ok(self.catalog.names(deadline).await?.to_vec())
    }

    async fn watermarks(
        &self,
        streams: &[Name],
        window: Window,
        _: Visibility,
        deadline: Instant,
    ) -> Result<Vec<PartitionWatermarks>, Failure> {
        // Before the shards are listed, so that none that holds an earlier record is missing.
        let now = Timestamp::now();
        let end = Place::Until(now);
        let mut watermarks = vec![];
        for name in streams {
            let shards = match self.catalog.list_shards(name, deadline).await {
                Err(failure) if failure.kind == FailureKind::NotFound && streams.len() > 1 => {
                    continue;
                }
                Err(failure) if failure.kind == FailureKind::NotFound => {
                    self.catalog.fresh(name, deadline).await?.shards
                }
                shards => shards?,
            };
            let window_start = match window.from {
                Some(from) if from >= now => end.clone(),
                from => from.map_or(Place::Start, Place::Since),
            };
            let bounds = Watermarks {
                start: Place::Start.position(),
                window_start: window_start.position(),
                window_end: Place::Until(window.to.map_or(now, |to| to.min(now))).position(),
                end: end.position(),
                held_back: false,
            };
            watermarks.extend(shards.iter().map(|shard| PartitionWatermarks {
                stream: name.clone(),
                partition: shard.id.clone(),
                bounds: Ok(bounds.clone()),
            }));
        }
        Ok(watermarks)
    }

    fn positions(&self) -> &dyn Positions {
        &ShardPositions
    }

    fn open(
        &self,
        stream: &Name,
        settings: ReadSettings,
    ) -> Result<Box<dyn StreamReader>, Failure> {
        Ok(Box::new(self.reader(stream, settings.stall_timeout)))
    }

    /// Each shard is read slowly, so it takes many to be fast.
    fn partitions_at_once(&self) -> usize {
        64
    }
}

impl Kinesis {
    pub(super) fn reader(&self, stream: &Name, timeout: Duration) -> KinesisReader {
        KinesisReader {
            cursors: self.cursors.clone(),
            catalog: self.catalog.clone(),
            stream: stream.clone(),
            stall_timeout: timeout * TIMEOUT_FACTOR,
            times: Mutex::default(),
        }
    }
}

pub struct KinesisReader {
    pub cursors: Cursors,
    pub catalog: Arc<Catalog>,
    pub stream: Name,
    pub stall_timeout: Duration,
    /// The arrival times of the records at which backward searches have stopped.
    pub times: Mutex<HashMap<Sequence, Timestamp>>,
}

impl KinesisReader {
    pub fn range(&self, shard: &PartitionId, from: Place, to: Option<Place>) -> RangeReader {
        RangeReader {
            cursor: self.cursors.open(&self.stream, shard, from.clone()),
            catalog: self.catalog.clone(),
            stall_timeout: self.stall_timeout,
            empty_from: to.as_ref().and_then(Place::time),
            unchecked: None,
            is_started: false,
            is_done: false,
            from,
            to,
        }
    }
}

#[async_trait]
impl StreamReader for KinesisReader {
    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        Ok(Box::new(self.range(id, Place::of(from), to.map(Place::of))))
    }

    async fn children(&self) -> Result<Vec<Child>, Failure> {
        let shards =
            self.catalog.list_shards(&self.stream, Instant::now() + self.stall_timeout).await?;
        let child = |shard: &Shard| Child {
            id: shard.id.clone(),
            parents: shard.lineage.parents.clone(),
            start: Place::Start.position(),
        };
        Ok(shards.iter().filter(|shard| !shard.lineage.parents.is_empty()).map(child).collect())
    }

    async fn last(
        &self,
        id: &PartitionId,
        floor: &Position,
        to: &Position,
    ) -> Result<(Position, Vec<Record>), Failure> {
        let (rest, records) = self.newest(id, Place::of(floor), Place::of(to)).await?;
        Ok((rest.position(), records))
    }
}

pub struct RangeReader {
    cursor: Cursor,
    catalog: Arc<Catalog>,
    from: Place,
    to: Option<Place>,
    stall_timeout: Duration,
    /// Nothing that is wanted arrived after this, so empty pages need not be read beyond it.
    pub empty_from: Option<Timestamp>,
    /// The first page, kept here so that cancelling its check loses nothing.
    unchecked: Option<Page>,
    is_started: bool,
    pub is_done: bool,
}

#[async_trait]
impl PartitionReader for RangeReader {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        while !self.is_done {
            if self.unchecked.is_none() {
                self.cursor.check_progress(self.stall_timeout)?;
                self.unchecked = Some(self.cursor.next(usize::MAX, self.stall_timeout).await?);
            }
            let first = self.unchecked.as_ref().and_then(|page| page.records.first());
            if let Some(first) = first.filter(|_| !self.is_started) {
                self.check_start(first).await?;
                self.is_started = true;
            }
            let records =
                self.unchecked.take().map(|page| self.wanted_records(page)).unwrap_or_default();
            if !records.is_empty() {
                return Ok(records);
            }
        }
        Ok(vec![])
    }
}

impl RangeReader {
    async fn check_start(&self, first: &RawRecord) -> Result<(), Failure> {
        let Place::Record(wanted, _) = &self.from else { return Ok(()) };
        if first.sequence == *wanted {
            return Ok(());
        }
        let layout =
            self.catalog.layout(&self.cursor.stream, Instant::now() + self.stall_timeout).await?;
        if layout.shard(&self.cursor.shard).is_some_and(|shard| shard.first == *wanted) {
            return Ok(());
        }
        // Kinesis goes on from the oldest record silently, once retention has passed.
        let oldest = self.cursor.at(Place::Start).first(self.stall_timeout).await?;
        if oldest.is_some_and(|oldest| oldest.sequence <= *wanted) {
            Ok(())
        } else {
            Err(Failure::new(FailureKind::NotFound, "retention has passed its start"))
        }
    }

    fn wanted_records(&mut self, page: Page) -> Vec<Record> {
        let is_beyond = |last: &RawRecord| match &self.to {
            Some(Place::Until(end)) => last.time >= *end + DISORDER,
            Some(Place::Record(end, _)) => last.sequence >= *end,
            _ => false,
        };
        self.is_done = page.is_last
            || (self.to.is_some() && page.is_at_tip())
            || page.records.last().is_some_and(is_beyond)
            || self.empty_from.is_some_and(|end| self.cursor.has_reached(end + DISORDER));
        let mut records = vec![];
        for stored in page.records {
            // A read that goes on where another ended must not repeat a record that arrived late.
            let is_early = matches!(self.from, Place::Until(start) if stored.time < start);
            let is_late = matches!(self.to, Some(Place::Until(end)) if stored.time >= end);
            if !is_early && !is_late {
                self.unpack(stored, &mut records);
            }
        }
        records
    }

    fn unpack(&self, stored: RawRecord, records: &mut Vec<Record>) {
        let RawRecord { sequence, time, key, data } = stored;
        let parts = aggregate::unpack(&data);
        let is_aggregate = parts.is_some();
        for (index, (key, data)) in (0..).zip(parts.unwrap_or_else(|| vec![(key, data)])) {
            let place = Place::Record(sequence.clone(), Within::Before(index));
            let is_before = matches!(self.from, Place::Record(..)) && place < self.from;
            if is_before || self.to.as_ref().is_some_and(|to| place >= *to) {
                continue;
            }
            let position = if is_aggregate {
                Position::with_text(format_args!("{}.{index}", sequence.as_str()), None)
            } else {
                place.position()
            };
            records.push(Record {
                stream: self.cursor.stream.clone(),
                partition: self.cursor.shard.clone(),
                position,
                time: Some(time),
                key: Some(key).filter(|key| !key.is_empty()),
                value: Some(data),
                headers: vec![],
            });
        }
    }
}
