//! Merges partitions into one sequence: by time, in order within a partition, and parents first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::filter_stage::PendingRecord;
use super::lineage::LineageQueue;
use super::partition_cursor::{OpenStream, PartitionCursor};
use super::request::{Cursor, ReadRequest};
use crate::broker::{Prefilter, Read};
use crate::model::Failure;
use crate::ops::Client;

/// A read with a limit is worth more open partitions, since its few results should be the earliest.
const OPEN_FOR_A_PAGE: usize = 64;
/// What all partitions together may hold while reading backwards.
const BACKWARDS_BYTES: usize = 48 << 20;
const BATCH_BYTES: usize = 1 << 20;

/// The partitions of a read that has an end.
pub struct Merge<'a> {
    stream: OpenStream<'a>,
    backwards: bool,
    cursors: Vec<PartitionCursor>,
    /// The partitions that have not been started.
    waiting: LineageQueue,
    /// The started partitions whose queues are empty.
    drained: Vec<usize>,
    /// The other started partitions, with the one that has the next record on top.
    ready: BinaryHeap<Reverse<(i64, usize)>>,
    max_open: usize,
}

impl<'a> Merge<'a> {
    pub async fn new(
        client: &'a Client,
        read: &'a dyn Read,
        request: &'a ReadRequest,
        cursor: &Cursor,
        rules_out: Option<Prefilter>,
    ) -> Result<Self, Failure> {
        let count = cursor.spans.len().max(1);
        let stride = (request.limit.unwrap_or(0).saturating_mul(2) / count as u64).clamp(16, 1000);
        let spans = cursor.spans.iter().cloned().enumerate();
        // Going backwards a partition holds no connection between steps, so all can take part.
        let max_open = match (cursor.backwards, request.limit) {
            (true, _) => count,
            (false, Some(_)) => OPEN_FOR_A_PAGE,
            (false, None) => read.partitions_at_once(),
        };
        let stream = OpenStream::new(client, read, request, max_open.min(count), false, rules_out)?;
        let mut waiting = LineageQueue::default();
        waiting.admit(&stream.reader.children().await?, &cursor.spans, cursor.backwards);
        Ok(Self {
            stream,
            backwards: cursor.backwards,
            cursors: spans.map(|(index, span)| PartitionCursor::new(index, span, stride)).collect(),
            waiting,
            drained: vec![],
            ready: BinaryHeap::new(),
            max_open,
        })
    }

    /// The next records, and any gaps met on the way. No records means that the read is finished.
    pub async fn next(&mut self) -> (Vec<PendingRecord>, Vec<Failure>) {
        let (mut entries, mut gaps, mut bytes) = (vec![], vec![], 0);
        self.refill(&mut gaps).await;
        // A drained partition might hold the next record in time, so the batch ends there.
        while self.drained.is_empty() && bytes < BATCH_BYTES {
            let Some(Reverse((_, index))) = self.ready.pop() else { break };
            if let Some(entry) = self.cursors[index].queue.pop_front() {
                bytes += entry.record.size();
                entries.push(entry);
            }
            match self.sort_key(index) {
                Some(sort_key) => self.ready.push(sort_key),
                None => self.drained.push(index),
            }
        }
        (entries, gaps)
    }

    async fn refill(&mut self, gaps: &mut Vec<Failure>) {
        loop {
            let room = self.max_open - self.ready.len() - self.drained.len();
            self.drained.extend(self.waiting.take(room));
            if self.drained.is_empty() {
                return;
            }
            self.fill_drained().await;
            for index in std::mem::take(&mut self.drained) {
                gaps.append(&mut self.cursors[index].gaps);
                match self.sort_key(index) {
                    Some(sort_key) => self.ready.push(sort_key),
                    None => self.waiting.finish(index),
                }
            }
        }
    }

    async fn fill_drained(&mut self) {
        let (stream, backwards) = (&self.stream, self.backwards);
        let max_bytes = BACKWARDS_BYTES / self.cursors.len();
        let mut filling = FuturesUnordered::new();
        for cursor in self.cursors.iter_mut().filter(|cursor| self.drained.contains(&cursor.index))
        {
            if backwards && filling.len() == stream.read.partitions_at_once() {
                filling.next().await;
            }
            filling.push(async move {
                if backwards {
                    cursor.fill_backwards(stream, max_bytes).await
                } else {
                    cursor.fill_forwards(stream, false).await
                }
            });
        }
        while filling.next().await.is_some() {}
    }

    fn sort_key(&self, index: usize) -> Option<Reverse<(i64, usize)>> {
        let time =
            self.cursors[index].queue.front()?.record.time.map_or(0, |time| time.as_millisecond());
        Some(Reverse((if self.backwards { -time } else { time }, index)))
    }

    /// Whether nothing is left, as far as can be told without asking the broker.
    pub fn is_exhausted(&self) -> bool {
        self.cursors.iter().all(|cursor| cursor.queue.is_empty() && cursor.is_fetched(&self.stream))
    }
}
