//! Reads with XRANGE, which no group notices.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use redis::{Value, cmd};

use super::adapter::{Redis, WORDS, whole_stream};
use super::budget::BYTES_IN_FLIGHT;
use super::config::RedisConfig;
use super::count::{Count, count_within_budget};
use super::id::{Id, Ids};
use super::nodes::Nodes;
use super::xinfo::range;
use super::{entry, reply};
use crate::broker::{
    Newest, PartitionReader, PartitionWatermarks, Positions, Read, ReadSettings, StreamReader,
    Visibility, Watermarks,
};
use crate::model::{
    Failure, FailureKind, Name, PartitionId, Position, Reading, Record, Vocabulary,
};
use crate::text::time::Window;

/// Pages grow from at most this until they hold about [`BYTES_IN_FLIGHT`].
const FIRST_PAGE: u64 = 32;
const MAX_PAGE: u64 = 1000;
const BACKWARD_PAGE: u64 = 200;
const FOLLOW_PAUSE: Duration = Duration::from_millis(250);

#[async_trait]
impl Read for Redis {
    fn words(&self, _stream: &str) -> &'static Vocabulary {
        &WORDS
    }

    async fn stream_names(&self, deadline: Instant) -> Result<Vec<Name>, Failure> {
        Ok(self.discovery.keys(deadline).await?.names.into_iter().collect())
    }

    async fn watermarks(
        &self,
        streams: &[Name],
        window: Window,
        _: Visibility,
        deadline: Instant,
    ) -> Result<Vec<PartitionWatermarks>, Failure> {
        let infos = match streams {
            [one] => vec![Ok(self.describe(one, deadline).await?)],
            _ => self.describe_all(streams, deadline).await,
        };
        let present = streams.iter().zip(infos).filter(|(_, info)| {
            !info.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotFound)
        });
        let watermarks = present.map(|(name, info)| PartitionWatermarks {
            stream: name.clone(),
            partition: whole_stream(),
            bounds: info.map_err(|failure| failure.cause.into()).map(|info| {
                let (start, end) = (info.start(), info.end());
                let window_start = window.from.map_or(start, Id::at).clamp(start, end);
                let window_end = window.to.map_or(end, Id::at).clamp(window_start, end);
                let [start, window_start, window_end, end] =
                    [start, window_start, window_end, end].map(Id::position);
                Watermarks { start, window_start, window_end, end, held_back: false }
            }),
        });
        Ok(watermarks.collect())
    }

    async fn newest(
        &self,
        watermarks: &[PartitionWatermarks],
        _: Instant,
    ) -> HashMap<Name, Newest> {
        let newest = |it: &PartitionWatermarks| {
            let time = Reading::exact(Id::of(&it.bounds.as_ref().ok()?.end).previous().time()?);
            Some((it.stream.clone(), Newest { time, ..Newest::default() }))
        };
        watermarks.iter().filter_map(newest).collect()
    }

    fn positions(&self) -> &dyn Positions {
        &Ids
    }

    fn open(
        &self,
        stream: &Name,
        settings: ReadSettings,
    ) -> Result<Box<dyn StreamReader>, Failure> {
        // XINFO's answer holds two entries.
        let fitting =
            self.info_size(stream).map_or(1, |bytes| (2 * BYTES_IN_FLIGHT / bytes).max(1));
        Ok(Box::new(EntryReader {
            nodes: self.nodes.clone(),
            settings: self.settings.clone(),
            stream: stream.clone(),
            timeout: settings.timeout,
            fitting,
        }))
    }

    fn failures_in(&self, stream: &str) -> Option<Name> {
        self.settings.dead_letters.get(stream).map(|it| it.from.clone())
    }

    async fn count_from(&self, stream: &Name, from: &Position, deadline: Instant) -> Reading<u64> {
        let mut count = match self.describe(stream, deadline).await {
            Ok(info) => Count::to_end(&info, Id::of(from), self.settings.count_limit),
            Err(failure) => return Reading::unknown(failure.cause),
        };
        count_within_budget(&self.budget, vec![&mut count], deadline).await;
        count.reading()
    }
}

#[derive(Clone)]
struct EntryReader {
    nodes: Arc<Nodes>,
    settings: Arc<RedisConfig>,
    stream: Name,
    timeout: Duration,
    /// How many entries a page can hold, by the size of the stream's first and last.
    fitting: u64,
}

impl EntryReader {
    fn records(&self, entries: Value) -> Vec<Record> {
        let entries = reply::items(entries).into_iter();
        entries.filter_map(|it| entry::record(&self.settings, &self.stream, it)).collect()
    }
}

#[async_trait]
impl StreamReader for EntryReader {
    fn partition(
        &self,
        _: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        let (from, to) = (Id::of(from), to.map(Id::of));
        let size = FIRST_PAGE.min(self.fitting);
        Ok(Box::new(PageReader { reader: self.clone(), from, to, size, is_behind: to.is_some() }))
    }

    async fn last(
        &self,
        _: &PartitionId,
        floor: &Position,
        to: &Position,
    ) -> Result<(Position, Vec<Record>), Failure> {
        let ends = [Id::of(to).previous(), Id::of(floor)].map(|id| id.to_string());
        let length = BACKWARD_PAGE.min(self.fitting);
        let page =
            cmd("XREVRANGE").arg(&*self.stream).arg(&ends).arg("COUNT").arg(length).to_owned();
        let mut records =
            self.records(self.nodes.ask(&self.stream, page, Instant::now() + self.timeout).await?);
        records.reverse();
        let oldest = records.first().filter(|_| records.len() as u64 == length);
        Ok((oldest.map_or(floor, |oldest| &oldest.position).clone(), records))
    }
}

struct PageReader {
    reader: EntryReader,
    from: Id,
    to: Option<Id>,
    size: u64,
    /// Entries were waiting at `from`, so a start beyond it means that they have been trimmed.
    is_behind: bool,
}

#[async_trait]
impl PartitionReader for PageReader {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        let EntryReader { nodes, stream, timeout, .. } = &self.reader;
        let to = self.to.unwrap_or(Id::LAST);
        while self.from < to {
            let commands =
                [range(stream, self.from, to, self.size), range(stream, Id::ZERO, Id::LAST, 1)];
            let commands = commands.into_iter().take(1 + usize::from(self.is_behind));
            let commands = commands.map(|command| (stream.clone(), command)).collect();
            let mut answers = nodes.ask_all(commands, Instant::now() + *timeout).await.into_iter();
            let (records, is_unreachable) = match answers.next().unwrap_or(Ok(Value::Nil)) {
                Err(failure) if self.to.is_none() && failure.kind == FailureKind::Unreachable => {
                    (vec![], true)
                }
                page => (self.reader.records(page?), false),
            };
            let reaches_back =
                records.first().is_some_and(|first| Id::of(&first.position) == self.from);
            if let Some(Ok(oldest)) = answers.next()
                && !reaches_back
                && reply::id(&oldest).map_or(self.to.is_some(), |start| start > self.from)
            {
                let cause = "the stream may have been trimmed past this read";
                return Err(Failure::new(FailureKind::NotFound, cause));
            }
            let Some(last) = records.last() else {
                if self.to.is_some() {
                    break;
                }
                // Entries may come, and be trimmed, before it answers again.
                self.is_behind = is_unreachable;
                tokio::time::sleep(FOLLOW_PAUSE).await;
                continue;
            };
            self.is_behind = records.len() as u64 == self.size;
            self.from = match self.to {
                Some(to) if !self.is_behind => to,
                _ => Id::of(&last.position).next(),
            };
            let mean = records.iter().map(Record::size).sum::<usize>() / records.len();
            self.size = (BYTES_IN_FLIGHT / mean as u64).clamp(1, MAX_PAGE.min(4 * self.size));
            return Ok(records);
        }
        Ok(vec![])
    }
}
