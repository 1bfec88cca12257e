//! Takes one partition's records from librdkafka, and knows when a range is finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::ffi::{Code, Error, Fetched, PartitionFetch, Topic};
use crate::broker::{Offsets, PartitionReader, StreamReader};
use crate::model::{Arena, Failure, FailureKind, Name, PartitionId, Position, Record};
use crate::text::human;

const CHUNK_BYTES: usize = 256 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct TopicReader {
    pub name: Name,
    pub topic: Arc<Topic>,
    pub patience: Duration,
}

impl StreamReader for TopicReader {
    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure> {
        let number = id.as_str().parse().map_err(|_| Failure::usage("it is not a number"))?;
        let fetch = PartitionFetch::start(&self.topic, number, Offsets::of(from));
        Ok(Box::new(Range {
            fetch: Some(fetch.map_err(|error| failure(&error))?),
            stream: self.name.clone(),
            partition: id.clone(),
            to: to.map(Offsets::of),
            patience: self.patience,
            error: None,
            arena: Arena::default(),
        }))
    }
}

struct Range {
    /// `None` once the range is finished.
    fetch: Option<PartitionFetch>,
    stream: Name,
    partition: PartitionId,
    to: Option<u64>,
    patience: Duration,
    /// Waits until the records that came before it have been handed over.
    error: Option<Error>,
    arena: Arena,
}

impl Range {
    /// The record just before the end may never come: it can be compacted away, aborted or a
    /// transaction's marker. So any sign of being at or past the end finishes the range.
    fn arrived(&mut self) -> Vec<Record> {
        let (mut records, mut bytes) = (vec![], 0);
        let Some(fetch) = &self.fetch else { return records };
        let is_past = |offset| self.to.is_some_and(|to| offset >= to);
        let mut finished = false;
        while !finished && bytes < CHUNK_BYTES && self.error.is_none() {
            match fetch.next() {
                Some(Fetched::Record(message)) => {
                    finished = is_past(message.offset() + 1);
                    if !is_past(message.offset()) {
                        let record =
                            message.to_record(&self.stream, &self.partition, &mut self.arena);
                        bytes += record.size();
                        records.push(record);
                    }
                }
                Some(Fetched::End(offset)) => finished = is_past(offset),
                Some(Fetched::Failed(error)) => self.error = Some(error),
                None => break,
            }
        }
        if finished {
            self.fetch = None;
        }
        records
    }
}

#[async_trait]
impl PartitionReader for Range {
    async fn next(&mut self) -> Result<Vec<Record>, Failure> {
        let asked = Instant::now();
        loop {
            let records = self.arrived();
            if !records.is_empty() || self.fetch.is_none() {
                return Ok(records);
            }
            if let Some(error) = self.error.take() {
                return Err(failure(&error));
            }
            if self.to.is_some() && asked.elapsed() > self.patience {
                let cause =
                    format!("its leader sent nothing for {}", human::setting(self.patience));
                return Err(Failure::new(FailureKind::Unreachable, cause)
                    .then("Check that broker; a slow link may need a longer --timeout."));
            }
            tokio::time::sleep((asked.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }
}

fn failure(error: &Error) -> Failure {
    match error.code {
        Code::OFFSET_OUT_OF_RANGE | Code::OFFSET_RESET_NEEDED => {
            Failure::new(FailureKind::NotFound, "the offset is no longer in the log")
        }
        _ if error.is_denial() => Failure::new(FailureKind::Denied, error.to_string())
            .then("Reading records needs Read on the topic."),
        _ => Failure::other(error.to_string()),
    }
}
