//! Reads one shard page by page. Every GetRecords that weir makes is made here, after taking the
//! shard's `RatePermit`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::error::BuildError;
use aws_sdk_kinesis::operation::get_records::GetRecordsOutput;
use aws_sdk_kinesis::types::{self, ShardIteratorType};
use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::aggregate;
use super::config::KinesisConfig;
use super::pace::ShardLimits;
use super::place::{Place, Sequence, Within};
use crate::cloud::aws::{self, AwsError, call};
use crate::model::{Failure, FailureKind, Name, PartitionId};
use crate::text::human;

const MAX_CALLS_AT_ONCE: usize = 32;
/// How many timeouts a read may go without a record. Throttling should slow it, and not end it.
pub const TIMEOUT_FACTOR: u32 = 6;
/// Kinesis refuses a time in the future, which is what now is by a clock that runs ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

/// Opens cursors, which share its limits on calls.
#[derive(Clone)]
pub struct Cursors {
    client: Client,
    no_retries: Client,
    limits: Arc<ShardLimits>,
    calls: Arc<Semaphore>,
}

impl Cursors {
    pub fn new(client: &Client, no_retries: &Client, config: &KinesisConfig) -> Self {
        Self {
            client: client.clone(),
            no_retries: no_retries.clone(),
            limits: Arc::new(ShardLimits::new(config.shard_reads_per_second)),
            calls: Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE)),
        }
    }

    /// A place within a record opens at the whole of it, so that its absence can be noticed.
    pub fn open(&self, stream: &Name, shard: &PartitionId, from: Place) -> Cursor {
        Cursor {
            cursors: self.clone(),
            stream: stream.clone(),
            shard: shard.clone(),
            reached: from.time(),
            from,
            last: None,
            iterator: None,
            was_behind: None,
            empty_since: None,
        }
    }
}

/// A record as Kinesis holds it.
#[derive(Clone, Debug)]
pub struct RawRecord {
    pub sequence: Sequence,
    pub time: Timestamp,
    /// The partition key, which is empty if the record has none.
    pub key: Bytes,
    pub data: Bytes,
}

impl RawRecord {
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
    pub records: Vec<RawRecord>,
    /// How far the page's end is from the shard's.
    pub behind: Duration,
    /// The shard is closed, and this is its end.
    pub is_last: bool,
    is_full: bool,
}

impl Page {
    pub fn size(&self) -> usize {
        self.records.iter().map(RawRecord::size).sum()
    }

    /// An empty page alone proves nothing, and neither does a full one of the newest millisecond.
    pub fn is_at_tip(&self) -> bool {
        self.is_last || (self.behind.is_zero() && !self.is_full)
    }
}

pub struct Cursor {
    cursors: Cursors,
    pub stream: Name,
    pub shard: PartitionId,
    from: Place,
    last: Option<Sequence>,
    iterator: Option<String>,
    /// The cursor has come at least as far as this arrival time.
    reached: Option<Timestamp>,
    /// How far behind the tip it was at `reached`.
    was_behind: Option<Duration>,
    /// Since when it has had only empty pages, short of the tip.
    empty_since: Option<Instant>,
}

impl Cursor {
    /// Reads the next page, of `most` records or as many as one permit is likely to pay for. It retries
    /// throttling and expired iterators for `timeout` after its first permit. Safe to cancel.
    pub async fn next(&mut self, most: usize, timeout: Duration) -> Result<Page, AwsError> {
        let shard = format!("{} {}", self.stream, self.shard);
        let mut first_deadline = None;
        loop {
            let permit = self.cursors.limits.acquire(&shard).await;
            let limit = most.min(permit.limit());
            let calls = self.cursors.calls.clone();
            let _slot = calls.acquire().await;
            let deadline = *first_deadline.get_or_insert(Instant::now() + timeout);
            match self.fetch(limit, Instant::now() + timeout).await {
                Ok(output) => {
                    let page = self.advance(output, limit)?;
                    permit.charge(page.records.len(), page.size());
                    self.note_progress(&page);
                    return Ok(page);
                }
                Err(error) if Instant::now() >= deadline => return Err(error),
                Err(error) if error.code == "ExpiredIteratorException" => {
                    // The new iterator starts at the last record, before the empty pages since.
                    self.iterator = None;
                    self.reached = None;
                    self.was_behind = None;
                }
                Err(error) if error.is_retryable || self.is_too_early(&error) => {
                    tracing::debug!(shard, code = error.code, "backing off from a shard");
                    permit.back_off();
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// An empty page tells no time, but the cursor has moved at least as far as it has gained on
    /// the tip, which only moves away.
    fn note_progress(&mut self, page: &Page) {
        let gained = self
            .was_behind
            .replace(page.behind)
            .map(|was_behind| was_behind.saturating_sub(page.behind));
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
            human::roughly(self.was_behind.unwrap_or_default())
        );
        Err(Failure::other(cause).then(
            "Start at a later time, give a longer --timeout, or raise shard_reads_per_second.",
        ))
    }

    fn is_too_early(&self, error: &AwsError) -> bool {
        error.code == "InvalidArgumentException"
            && self.iterator.is_none()
            && self.from.time().is_some_and(|time| aws::since(time) < CLOCK_SKEW)
    }

    async fn fetch(
        &mut self,
        limit: usize,
        deadline: Instant,
    ) -> Result<GetRecordsOutput, AwsError> {
        if self.iterator.is_none() {
            self.iterator = self.open(deadline).await?;
        }
        let Some(iterator) = &self.iterator else {
            // An empty page with no next iterator stands for the end of the shard.
            let ended = GetRecordsOutput::builder().set_records(Some(vec![])).build();
            return Ok(ended.map_err(build_failure)?);
        };
        let request =
            self.cursors.no_retries.get_records().shard_iterator(iterator).limit(limit as i32);
        call("kinesis:GetRecords", deadline, request.send()).await
    }

    async fn open(&self, deadline: Instant) -> Result<Option<String>, AwsError> {
        let request = self.cursors.client.get_shard_iterator();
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

    fn advance(&mut self, output: GetRecordsOutput, limit: usize) -> Result<Page, Failure> {
        let records: Option<Vec<_>> = output.records.into_iter().map(raw_record).collect();
        let records = records.ok_or(Failure::other("a record has no sequence number or time"))?;
        self.last = records.last().map(|last| last.sequence.clone()).or(self.last.take());
        self.iterator = output.next_shard_iterator;
        if self.iterator.is_none() {
            self.from = Place::End;
            self.last = None;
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
    pub async fn first(mut self, timeout: Duration) -> Result<Option<RawRecord>, AwsError> {
        loop {
            self.check_progress(timeout)?;
            let page = self.next(1, timeout).await?;
            if page.is_at_tip() || !page.records.is_empty() {
                return Ok(page.records.into_iter().next());
            }
        }
    }

    /// Another cursor in the same shard.
    pub fn at(&self, from: Place) -> Self {
        self.cursors.open(&self.stream, &self.shard, from)
    }
}

/// Whether the shard does not know the place at which a cursor was opened.
pub fn is_unknown_place(error: &AwsError) -> bool {
    error.code == "InvalidArgumentException" || error.failure.kind == FailureKind::NotFound
}

pub fn build_failure(error: BuildError) -> Failure {
    Failure::other(error.to_string()).caused_by(&error)
}

fn raw_record(record: types::Record) -> Option<RawRecord> {
    Some(RawRecord {
        sequence: Sequence::parse(&record.sequence_number)?,
        time: aws::timestamp(record.approximate_arrival_timestamp.as_ref()?)?,
        key: Bytes::copy_from_slice(record.partition_key().unwrap_or_default().as_bytes()),
        data: record.data.into_inner().into(),
    })
}
