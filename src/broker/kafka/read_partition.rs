//! Takes one partition's records from librdkafka, and knows when a range is finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::diagnose;
use super::ffi::{Code, Error, Fetched, PartitionFetch};
use super::read_client::FetchClient;
use crate::broker::{Offsets, PartitionReader, StreamReader};
use crate::model::{Arena, Failure, FailureKind, PartitionId, Position, Record};
use crate::text::human;

const CHUNK_BYTES: usize = 256 << 10;
/// A chunk ends after this many calls, so that a scan which matches little can still report.
const CALLS_PER_CHUNK: usize = 8;
const FIRST_CALL_RECORDS: usize = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How many partitions are prefiltered ahead of the scan. weir may share its machine with production.
static READS_AHEAD: Semaphore = Semaphore::const_new(3);

pub struct TopicReader(pub Arc<FetchClient>);

#[async_trait]
impl StreamReader for TopicReader {
    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        let number = id.as_str().parse().map_err(|_| Failure::usage("it is not a number"))?;
        let fetch = PartitionFetch::start(&self.0.topic(), number, Offsets::of(from));
        let range = Range {
            fetch: Some(fetch.map_err(failure)?),
            client: self.0.clone(),
            number,
            next_offset: Offsets::of(from),
            records_per_call: FIRST_CALL_RECORDS,
            partition: id.clone(),
            to: to.map(Offsets::of),
            error: None,
            arena: Arena::default(),
        };
        Ok(Box::new(RangeReader {
            range: Arc::new(range.into()),
            ahead: None,
            passed_over: vec![],
        }))
    }

    async fn partitions(&self) -> Result<Vec<PartitionId>, Failure> {
        let (topic, deadline) = (self.0.topic(), Instant::now() + self.0.options.timeout);
        let count = tokio::task::spawn_blocking(move || topic.partition_count(deadline)).await;
        let count = count.map_err(|_| Failure::other("the request was interrupted"))?;
        Ok((0..count.map_err(failure)?).map(PartitionId::new).collect())
    }
}

struct RangeReader {
    range: Arc<Mutex<Range>>,
    /// The next chunk, which another thread takes while the scan is busy with other partitions.
    ahead: Option<JoinHandle<Result<Chunk, Failure>>>,
    passed_over: Vec<u32>,
}

#[derive(Default)]
struct Chunk {
    records: Vec<Record>,
    /// How many records were ruled out just before each.
    passed_over: Vec<u32>,
}

struct Range {
    /// `None` once the range is finished.
    fetch: Option<PartitionFetch>,
    client: Arc<FetchClient>,
    number: i32,
    next_offset: u64,
    /// As many records as make a chunk, going by the size of the last ones.
    records_per_call: usize,
    partition: PartitionId,
    to: Option<u64>,
    /// An error is held until the records that came before it have been handed over.
    error: Option<Error>,
    arena: Arena,
}

impl Range {
    /// The record just before the end may never come: it can be compacted away, aborted or a
    /// transaction's marker. So any sign of being at or past the end finishes the range.
    fn arrived(&mut self) -> Result<Chunk, Failure> {
        self.switch_to_newest_client()?;
        let (mut chunk, mut bytes, mut unpacked) = (Chunk::default(), 0, 0);
        let Some(fetch) = &self.fetch else { return Ok(chunk) };
        let is_past = |offset| self.to.is_some_and(|to| offset >= to);
        let (client, rules_out) = (&self.client, self.client.options.rules_out.as_deref());
        let mut finished = false;
        for _ in 0..CALLS_PER_CHUNK {
            if finished || bytes >= CHUNK_BYTES || self.error.is_some() {
                break;
            }
            let mut messages = vec![];
            for fetched in fetch.arrived(self.records_per_call) {
                match fetched {
                    _ if finished || self.error.is_some() => break,
                    Fetched::Record(message) => {
                        finished = is_past(message.offset() + 1);
                        messages.extend(Some(message).filter(|it| !is_past(it.offset())));
                    }
                    Fetched::End(offset) => finished = is_past(offset),
                    Fetched::Failed(error) => self.error = Some(error),
                }
            }
            let Some(last) = messages.len().checked_sub(1) else { break };
            let size: usize = messages.iter().map(|message| message.size()).sum();
            self.records_per_call = CHUNK_BYTES * messages.len() / size.max(1);
            self.next_offset = messages[last].offset() + 1;
            unpacked += size;
            let mut passed_over = 0;
            let mut messages = messages.into_iter().enumerate().peekable();
            while let Some((index, message)) = messages.next() {
                messages.peek().inspect(|(_, next)| next.prefetch());
                if index != 0 && index != last && rules_out.is_some_and(|it| message.inspect(it)) {
                    passed_over += 1;
                    continue;
                }
                let record = message.to_record(&client.name, &self.partition, &mut self.arena);
                bytes += chunk.records.push_mut(record).size();
                chunk.passed_over.push(std::mem::take(&mut passed_over));
            }
        }
        if finished {
            self.fetch = None;
        }
        if !chunk.records.is_empty() {
            self.client.observe(&chunk.records, unpacked);
        }
        Ok(chunk)
    }

    /// Moves to the client with larger fetches, once there is one.
    fn switch_to_newest_client(&mut self) -> Result<(), Failure> {
        let topic = self.client.topic();
        if self.fetch.as_ref().is_some_and(|fetch| !Arc::ptr_eq(fetch.topic(), &topic)) {
            let fetch = PartitionFetch::start(&topic, self.number, self.next_offset);
            self.fetch = Some(fetch.map_err(failure)?);
        }
        Ok(())
    }

    /// Fails if no more records are going to arrive.
    fn check_silence(&mut self, waited: Duration) -> Result<(), Failure> {
        if let Some(error) = self.error.take() {
            return Err(failure(error));
        }
        if waited > self.client.options.stall_timeout {
            let errors = self.client.topic().lasting_errors();
            if let Some(denial) = diagnose::denial(&errors, &self.client.settings) {
                return Err(denial);
            } else if self.to.is_some() {
                let waited = human::setting(self.client.options.stall_timeout);
                let cause = format!("its leader sent nothing for {waited}");
                return Err(Failure::new(FailureKind::Unreachable, cause)
                    .then("Check that broker; a slow link may need a longer --timeout."));
            }
        }
        Ok(())
    }
}

impl RangeReader {
    async fn arrived(&mut self) -> Result<Chunk, Failure> {
        if let Some(ahead) = &mut self.ahead {
            let chunk = ahead.await;
            self.ahead = None;
            let chunk = chunk.map_err(|_| Failure::other("the read was interrupted"))??;
            if !chunk.records.is_empty() {
                return Ok(chunk);
            }
        }
        self.range.lock().arrived()
    }

    fn read_ahead(&mut self) {
        if self.range.lock().client.options.rules_out.is_some()
            && let Ok(permit) = READS_AHEAD.try_acquire()
        {
            let range = self.range.clone();
            self.ahead = Some(tokio::spawn(async move {
                let _permit = permit;
                range.lock().arrived()
            }));
        }
    }
}

/// The fetch must stop now, since the next reader of this partition may start at once.
impl Drop for RangeReader {
    fn drop(&mut self) {
        self.range.lock().fetch = None;
    }
}

#[async_trait]
impl PartitionReader for RangeReader {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        let asked = Instant::now();
        loop {
            let Chunk { records, passed_over } = self.arrived().await?;
            self.passed_over = passed_over;
            if self.range.lock().fetch.is_none() {
                return Ok(records);
            }
            if !records.is_empty() {
                self.read_ahead();
                return Ok(records);
            }
            self.range.lock().check_silence(asked.elapsed())?;
            tokio::time::sleep((asked.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    fn passed_over(&self) -> &[u32] {
        &self.passed_over
    }
}

fn failure(error: Error) -> Failure {
    let failure = match error.code {
        Code::OFFSET_OUT_OF_RANGE | Code::OFFSET_RESET_NEEDED => {
            Failure::new(FailureKind::NotFound, "the offset is no longer in the log")
        }
        _ if error.is_denial() => Failure::new(FailureKind::Denied, error.to_string())
            .then("Reading records needs Read on the topic."),
        _ => Failure::other(error.to_string()),
    };
    failure.caused_by(&error)
}
