//! Fetches the records of one partition for a scan.

use std::collections::VecDeque;

use super::filter_stage::PendingRecord;
use super::request::{ReadRequest, Span};
use crate::broker::{Offsets, PartitionReader, Prefilter, Read, ReadSettings, StreamReader};
use crate::model::{Failure, FailureKind, Position, Record};
use crate::ops::Client;
use crate::text::time::Window;

/// A stream that is open for one read, and what its partition cursors share.
pub struct OpenStream<'a> {
    client: &'a Client,
    pub read: &'a dyn Read,
    request: &'a ReadRequest,
    pub reader: Box<dyn StreamReader>,
}

impl<'a> OpenStream<'a> {
    pub fn new(
        client: &'a Client,
        read: &'a dyn Read,
        request: &'a ReadRequest,
        partitions_at_once: usize,
        following: bool,
        rules_out: Option<Prefilter>,
    ) -> Result<Self, Failure> {
        let timeout = client.session.timeout;
        let settings = ReadSettings {
            visibility: request.visibility,
            partitions_at_once,
            following,
            timeout,
            stall_timeout: timeout * request.timeout_factor,
            rules_out,
        };
        Ok(Self { client, read, request, reader: read.open(&request.stream, settings)? })
    }

    /// Where the partition starts now, if retention has passed the start of `span`.
    async fn start_after_retention(&self, span: &Span) -> Option<Position> {
        let streams = [self.request.stream.clone()];
        let deadline = self.client.deadline();
        let watermarks =
            self.read.watermarks(&streams, Window::default(), self.request.visibility, deadline);
        let found =
            watermarks.await.ok()?.into_iter().find(|found| found.partition == span.partition);
        let start = found?.bounds.ok()?.start;
        // A start that counts nothing stands for the oldest record, wherever that is by now.
        let is_later =
            start.count().is_none() || self.read.positions().compare(&start, &span.from).is_gt();
        (is_later && start != span.from).then_some(start)
    }
}

/// Fetches one partition's span, forwards or backwards.
pub struct PartitionCursor {
    pub index: usize,
    /// What has not been fetched yet.
    span: Span,
    reader: Option<Box<dyn PartitionReader>>,
    /// What has been fetched, and not yet handed on.
    pub queue: VecDeque<PendingRecord>,
    /// How many records the next step backwards takes.
    stride: u64,
    pub gaps: Vec<Failure>,
}

impl PartitionCursor {
    pub fn new(index: usize, span: Span, stride: u64) -> Self {
        Self { index, span, reader: None, queue: VecDeque::new(), stride, gaps: vec![] }
    }

    pub fn is_fetched(&self, stream: &OpenStream) -> bool {
        stream.read.positions().compare(&self.span.from, &self.span.to).is_ge()
    }

    /// Leaves the queue empty only when the span is finished or has failed.
    pub async fn fill_forwards(&mut self, stream: &OpenStream<'_>, following: bool) {
        while following || !self.is_fetched(stream) {
            let failure = match self.fetch(stream, following).await {
                Ok(entries) => {
                    let next =
                        |last: &PendingRecord| stream.read.positions().after(&last.record.position);
                    self.span.from = entries.last().map_or_else(|| self.span.to.clone(), next);
                    self.queue = entries.into();
                    return;
                }
                Err(failure) => failure,
            };
            self.reader = None;
            if failure.kind != FailureKind::NotFound {
                return self.fail(stream, failure);
            }
            let Some(start) = stream.start_after_retention(&self.span).await else {
                return self.fail(stream, failure);
            };
            let cause = match start.count() {
                Some(_) => format!("the records before {start} were removed before they were read"),
                None => "retention has passed the first record that was asked for".to_owned(),
            };
            self.note_gap(stream, Failure::new(FailureKind::NotFound, cause));
            self.span.from = start;
        }
    }

    async fn fetch(
        &mut self,
        stream: &OpenStream<'_>,
        following: bool,
    ) -> Result<Vec<PendingRecord>, Failure> {
        let Span { partition, from, to } = &self.span;
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => stream.reader.partition(partition, from, (!following).then_some(to))?,
        };
        let reader = self.reader.insert(reader);
        let records = reader.next().await?;
        Ok(entries(self.index, records, reader.passed_over()).collect())
    }

    /// Logs can only be read forwards, so this steps back, reads up to where it was, and reverses.
    pub async fn fill_backwards(&mut self, stream: &OpenStream<'_>, max_bytes: usize) {
        while self.queue.is_empty() && !self.is_fetched(stream) {
            if let Err(failure) = self.step_back(stream, max_bytes).await {
                self.queue.clear();
                return self.fail(stream, failure);
            }
        }
    }

    async fn step_back(
        &mut self,
        stream: &OpenStream<'_>,
        max_bytes: usize,
    ) -> Result<(), Failure> {
        let Span { partition, from: floor, to } = &self.span;
        if to.count().is_none() {
            let (rest, records) = stream.reader.last(partition, floor, to).await?;
            self.span.to = rest;
            self.queue = entries(self.index, records, &[]).rev().collect();
            return Ok(());
        }
        let mut from = Offsets::before(to, self.stride, floor);
        let mut reader = stream.reader.partition(partition, &from, Some(to))?;
        let (mut bytes, mut overflowed) = (0, false);
        while let records = reader.next().await?
            && !records.is_empty()
        {
            // Going backwards, those before a record are met on the way to the one before it.
            let passed_over = reader.passed_over().get(1..).unwrap_or_default();
            for entry in entries(self.index, records, passed_over) {
                bytes += entry.record.size();
                self.queue.push_front(entry);
            }
            while bytes > max_bytes && self.queue.len() > 1 {
                bytes -= self.queue.pop_back().map_or(0, |oldest| oldest.record.size());
                overflowed = true;
            }
        }
        let seen: u64 = self.queue.iter().map(|entry| 1 + u64::from(entry.passed_over)).sum();
        match self.queue.back() {
            Some(oldest) if overflowed => {
                from = oldest.record.position.clone();
                self.stride = seen;
            }
            _ => {
                // Count the records that were passed over too: a step gives nothing until it
                // ends, so it must stay short.
                let bytes = bytes / self.queue.len().max(1) * seen as usize;
                let growth = (max_bytes / bytes.max(1)).clamp(1, 8);
                self.stride = self.stride.saturating_mul(growth as u64);
            }
        }
        self.span.to = from;
        Ok(())
    }

    fn fail(&mut self, stream: &OpenStream, failure: Failure) {
        self.note_gap(stream, failure);
        self.span.to = self.span.from.clone();
    }

    fn note_gap(&mut self, stream: &OpenStream, failure: Failure) {
        let noun = stream.read.words(&stream.request.stream).parts.noun();
        let cause =
            format!("{noun} {} was not read in full: {}", self.span.partition, failure.cause);
        self.gaps.push(Failure { cause, ..failure });
    }
}

fn entries(
    span: usize,
    records: Vec<Record>,
    passed_over: &[u32],
) -> impl DoubleEndedIterator<Item = PendingRecord> {
    records.into_iter().enumerate().map(move |(index, record)| PendingRecord {
        span,
        passed_over: passed_over.get(index).copied().unwrap_or(0),
        record,
    })
}
