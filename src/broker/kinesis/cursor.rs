//! Reads one shard page by page. Every GetRecords that weir makes is made here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::config::retry::RetryConfig;
use aws_sdk_kinesis::operation::get_records::GetRecordsOutput;
use aws_sdk_kinesis::types::{self, ShardIteratorType};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::aggregate;
use super::pace::Turn;
use super::place::{Place, Sequence, Within};
use crate::aws::{self, Fault, call};
use crate::config::Aws;
use crate::model::{Failure, FailureKind, Name, PartitionId};
use crate::text::human;

const MOST_CALLS_AT_ONCE: usize = 32;
/// How many timeouts a read may go without a record. Throttling should slow it, and not end it.
pub const PATIENCE: u32 = 6;
/// Kinesis refuses a time in the future, which is what now is by a clock that runs ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Source {
    client: Client,
    /// For calls whose retries must be paced, or must not happen.
    pub once: Client,
    /// Tells this account's shards from those of the same name elsewhere.
    realm: Name,
    reads_per_second: u32,
    calls: Arc<Semaphore>,
}

impl Source {
    pub fn new(client: &Client, region: &str, settings: &Aws) -> Self {
        let once = client.config().to_builder().retry_config(RetryConfig::disabled()).build();
        Self {
            client: client.clone(),
            once: Client::from_conf(once),
            realm: format!("{:?} {region}", settings.profile).into(),
            reads_per_second: settings.shard_reads_per_second,
            calls: Arc::new(Semaphore::new(MOST_CALLS_AT_ONCE)),
        }
    }

    /// A place within a record opens at the whole of it, so that its absence can be noticed.
    pub fn cursor(&self, stream: &Name, shard: &PartitionId, from: Place) -> Cursor {
        let (stream, shard, from_time) = (stream.clone(), shard.clone(), from.time());
        Cursor {
            source: self.clone(),
            stream,
            shard,
            from,
            last: None,
            iterator: None,
            reached: from_time,
            mark: None,
            empty_since: None,
        }
    }
}

/// A record as Kinesis holds it.
#[derive(Clone, Debug)]
pub struct Stored {
    pub sequence: Sequence,
    pub time: Timestamp,
    /// Empty if it has none.
    pub key: Bytes,
    pub data: Bytes,
}

impl Stored {
    pub fn size(&self) -> usize {
        self.key.len() + self.data.len()
    }

    pub fn parts(&self) -> u64 {
        aggregate::unpack(&self.data).map_or(1, |parts| parts.len() as u64)
    }

    /// Whether any of it lies at or beyond a place that is not a time.
    pub fn reaches(&self, place: &Place) -> bool {
        match place {
            Place::Record(sequence, within) if *sequence == self.sequence => {
                *within < Within::Before(self.parts())
            }
            Place::Record(sequence, _) => *sequence < self.sequence,
            _ => true,
        }
    }
}

pub struct Page {
    pub records: Vec<Stored>,
    /// How far the page's end is from the shard's.
    pub behind: Duration,
    /// The shard is closed, and this is its end.
    pub is_last: bool,
    is_full: bool,
}

impl Page {
    pub fn size(&self) -> usize {
        self.records.iter().map(Stored::size).sum()
    }

    /// An empty page alone proves nothing, and neither does a full one of the newest millisecond.
    pub fn is_at_tip(&self) -> bool {
        self.is_last || self.behind.is_zero() && !self.is_full
    }
}

pub struct Cursor {
    source: Source,
    stream: Name,
    shard: PartitionId,
    from: Place,
    last: Option<Sequence>,
    iterator: Option<String>,
    /// The cursor has come at least as far as this arrival time.
    reached: Option<Timestamp>,
    /// How far behind the tip it was at `reached`.
    mark: Option<Duration>,
    /// Since when it has had only empty pages, short of the tip.
    empty_since: Option<Instant>,
}

impl Cursor {
    /// Goes on through throttling and expired iterators, for `patience` beyond the wait for its
    /// first turn. Asks for `most` records, or as many as are likely to fit in a turn. Safe to cancel.
    pub async fn next(&mut self, most: usize, patience: Duration) -> Result<Page, Fault> {
        let shard = format!("{} {} {}", self.source.realm, self.stream, self.shard);
        let mut first_deadline = None;
        loop {
            let turn = Turn::take(&shard, self.source.reads_per_second).await;
            let (limit, calls) = (most.min(turn.limit()), self.source.calls.clone());
            let _slot = calls.acquire().await;
            let deadline = *first_deadline.get_or_insert(Instant::now() + patience);
            match self.fetch(limit, Instant::now() + patience).await {
                Ok(output) => {
                    let page = self.take_in(output, limit)?;
                    turn.answered(page.records.len(), page.size());
                    self.note_progress(&page);
                    return Ok(page);
                }
                Err(fault) if Instant::now() >= deadline => return Err(fault),
                Err(fault) if fault.code == "ExpiredIteratorException" => {
                    // The new iterator starts at the last record, before the empty pages since.
                    (self.iterator, self.reached, self.mark) = (None, None, None);
                }
                Err(fault) if fault.is_passing || self.is_too_early(&fault) => turn.refused(),
                Err(fault) => return Err(fault),
            }
        }
    }

    /// An empty page tells no time, but the cursor has moved at least as far as it has gained on
    /// the tip, which only moves away.
    fn note_progress(&mut self, page: &Page) {
        let gained = self.mark.replace(page.behind).map(|mark| mark.saturating_sub(page.behind));
        self.reached = match page.records.last() {
            Some(last) => Some(last.time),
            None => self.reached.and_then(|at| at.checked_add(gained.unwrap_or_default()).ok()),
        };
        let is_searching = page.records.is_empty() && !page.is_at_tip();
        self.empty_since = is_searching.then(|| self.empty_since.unwrap_or_else(Instant::now));
    }

    pub fn has_reached(&self, time: Timestamp) -> bool {
        self.reached.is_some_and(|reached| reached >= time)
    }

    /// Fails once there have been only empty pages for `limit`.
    pub fn check_progress(&self, limit: Duration) -> Result<(), Failure> {
        let Some(spent) = self.empty_since.map(|at| at.elapsed()).filter(|it| *it >= limit) else {
            return Ok(());
        };
        let cause = format!(
            "Kinesis gave only empty pages of {} for {}, with the last {} still to read",
            self.shard,
            human::roughly(spent),
            human::roughly(self.mark.unwrap_or_default())
        );
        Err(Failure::new(FailureKind::Other, cause).then(
            "Start at a later time, give a longer --timeout, or raise shard_reads_per_second.",
        ))
    }

    fn is_too_early(&self, fault: &Fault) -> bool {
        fault.code == "InvalidArgumentException"
            && self.iterator.is_none()
            && self.from.time().is_some_and(|time| aws::since(time) < CLOCK_SKEW)
    }

    async fn fetch(&mut self, limit: usize, deadline: Instant) -> Result<GetRecordsOutput, Fault> {
        if self.iterator.is_none() {
            self.iterator = self.open(deadline).await?;
        }
        let Some(iterator) = &self.iterator else { return Ok(ended()?) };
        let request = self.source.once.get_records().shard_iterator(iterator).limit(limit as i32);
        call("kinesis:GetRecords", deadline, request.send()).await
    }

    async fn open(&self, deadline: Instant) -> Result<Option<String>, Fault> {
        let request = self.source.client.get_shard_iterator();
        let request = request.stream_name(&*self.stream).shard_id(self.shard.as_str());
        let request = match (&self.last, &self.from) {
            (Some(last), _) => request
                .shard_iterator_type(ShardIteratorType::AfterSequenceNumber)
                .starting_sequence_number(last.as_str()),
            (None, Place::Record(sequence, _)) => request
                .shard_iterator_type(ShardIteratorType::AtSequenceNumber)
                .starting_sequence_number(sequence.as_str()),
            (None, Place::Since(time) | Place::Until(time)) => request
                .shard_iterator_type(ShardIteratorType::AtTimestamp)
                .timestamp(aws::date_time(*time)),
            (None, Place::Start) => request.shard_iterator_type(ShardIteratorType::TrimHorizon),
            (None, Place::End) => return Ok(None),
        };
        Ok(call("kinesis:GetShardIterator", deadline, request.send()).await?.shard_iterator)
    }

    fn take_in(&mut self, output: GetRecordsOutput, limit: usize) -> Result<Page, Failure> {
        let records: Option<Vec<_>> = output.records.into_iter().map(stored).collect();
        let records = records.ok_or(Failure::other("a record has no sequence number or time"))?;
        self.last = records.last().map(|last| last.sequence.clone()).or(self.last.take());
        self.iterator = output.next_shard_iterator;
        if self.iterator.is_none() {
            (self.from, self.last) = (Place::End, None);
        }
        let behind = output.millis_behind_latest.and_then(|millis| millis.try_into().ok());
        Ok(Page {
            behind: Duration::from_millis(behind.unwrap_or(0)),
            is_last: self.iterator.is_none(),
            is_full: records.len() >= limit,
            records,
        })
    }

    /// The first record, past any empty pages. `None` at the shard's tip.
    pub async fn first(mut self, patience: Duration) -> Result<Option<Stored>, Fault> {
        loop {
            self.check_progress(patience)?;
            let page = self.next(1, patience).await?;
            if page.is_at_tip() || !page.records.is_empty() {
                return Ok(page.records.into_iter().next());
            }
        }
    }

    /// Another cursor in the same shard.
    pub fn at(&self, from: Place) -> Self {
        self.source.cursor(&self.stream, &self.shard, from)
    }
}

fn ended() -> Result<GetRecordsOutput, Failure> {
    let output = GetRecordsOutput::builder().set_records(Some(vec![])).build();
    output.map_err(|error| Failure::other(error.to_string()))
}

fn stored(record: types::Record) -> Option<Stored> {
    Some(Stored {
        sequence: Sequence::parse(&record.sequence_number)?,
        time: aws::timestamp(record.approximate_arrival_timestamp.as_ref()?)?,
        key: Bytes::copy_from_slice(record.partition_key().unwrap_or_default().as_bytes()),
        data: record.data.into_inner().into(),
    })
}
