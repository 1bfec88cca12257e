//! Reads, filters and decodes a stream's records, for either front end.

mod file;
mod filter_runner;
mod filter_stage;
mod json_objects;
mod lineage;
mod memory;
mod merge;
mod parallel;
mod partition_cursor;
mod plan;
mod request;
mod stream_scan;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::filter_runner::FilterRunner;
use self::filter_stage::{FilterStage, Messages, PreparedRecords, Records};
use super::Client;
use crate::broker::{ReadSettings, Visibility};
use crate::model::{Failure, FailureKind, Mend, Name, PartitionId, Position, Record, Remedy};
use crate::payload::{Decoder, Encodings, Filter, Mender, Message, Prepared};
use crate::registry;

pub(super) use self::file::digest;
pub(super) use self::filter_stage::Collect;
pub(super) use self::request::Span;
pub use self::request::{
    Cursor, PartitionRange, ReadRequest, RecordSource, ScanEnd, ScanEvent, ScanProgress, Start,
};

/// A read that is under way. Dropping it cancels it.
pub struct Scan<T> {
    events: mpsc::Receiver<ScanEvent<T>>,
    task: JoinHandle<()>,
}

impl<T> Scan<T> {
    /// The last event is [`ScanEvent::Ended`]. The scan waits while its events are not taken.
    pub async fn next(&mut self) -> ScanEvent<T> {
        let lost = || ScanEvent::Ended(Err(Failure::other("the read stopped unexpectedly")));
        self.events.recv().await.unwrap_or_else(lost)
    }

    /// The next batch, or `None` at the end. A gap is an error, for work that must not skip one.
    pub(super) async fn next_without_gaps(&mut self) -> Result<Option<(T, ScanProgress)>, Failure> {
        loop {
            match self.next().await {
                ScanEvent::Found(found, progress) => return Ok(Some((found, progress))),
                ScanEvent::Notice(_) => {}
                ScanEvent::Gap(failure) | ScanEvent::Ended(Err(failure)) => return Err(failure),
                ScanEvent::Ended(Ok(_)) => return Ok(None),
            }
        }
    }
}

impl<T> Scan<Vec<T>> {
    /// Collects every match, for a request that is known to find few.
    pub(super) async fn all(mut self) -> Result<Vec<T>, Failure> {
        let mut all = vec![];
        while let Some((found, _)) = self.next_without_gaps().await? {
            all.extend(found);
        }
        Ok(all)
    }
}

impl<T> Drop for Scan<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Client {
    pub fn messages(self: &Arc<Self>, request: ReadRequest) -> Scan<Vec<Message>> {
        self.scan(request, Messages::default())
    }

    /// The records as they are stored, decoded only as far as the filter needs.
    pub fn records(self: &Arc<Self>, request: ReadRequest) -> Scan<Vec<Record>> {
        self.scan(request, Records::default())
    }

    /// The records with what a copy would send for them. They are dead letters if the request says so.
    pub(super) fn prepared(
        self: &Arc<Self>,
        request: ReadRequest,
        mend: Option<&Mend>,
    ) -> Result<Scan<Vec<Prepared>>, Failure> {
        let (are_dead_letters, mender) =
            (request.holds_failures, mend.map(Mender::new).transpose()?);
        Ok(self.scan(request, PreparedRecords { are_dead_letters, mender, found: vec![] }))
    }

    /// The one record at `position`, such as the origin of a dead letter.
    pub async fn fetch(
        self: &Arc<Self>,
        stream: &Name,
        partition: &PartitionId,
        position: &Position,
    ) -> Result<Message, Failure> {
        let partitions = vec![PartitionRange::only(partition.clone(), position)];
        let scan = self.messages(ReadRequest { partitions, ..ReadRequest::new(stream.clone()) });
        scan.all().await?.pop().ok_or_else(|| {
            let cause = format!("{stream}/{partition} has no record at {position}");
            Failure::new(FailureKind::NotFound, cause)
                .then("Retention or compaction may have removed it.")
        })
    }

    /// `record` as a read with `request` would show it.
    pub(super) async fn decoded(
        self: &Arc<Self>,
        record: Record,
        request: ReadRequest,
    ) -> Result<Message, Failure> {
        let scan =
            self.messages(ReadRequest { source: RecordSource::Memory([record].into()), ..request });
        scan.all().await?.pop().ok_or_else(|| Failure::other("the record was not decoded"))
    }

    /// Those of `records` that the request matches. Adds to the filter's errors and undecided
    /// records in `total`.
    pub(super) async fn filter_records(
        self: &Arc<Self>,
        records: Vec<Record>,
        request: &ReadRequest,
        mend: Option<&Mend>,
        total: &mut ScanProgress,
    ) -> Result<Vec<Prepared>, Failure> {
        let request =
            ReadRequest { source: RecordSource::Memory(records.into()), ..request.clone() };
        let mut scan = self.prepared(request, mend)?;
        let (mut matches, mut last) = (vec![], ScanProgress::default());
        while let Some((found, progress)) = scan.next_without_gaps().await? {
            matches.extend(found);
            last = progress;
        }
        for (sum, more) in
            [(&mut total.filter_errors, last.filter_errors), (&mut total.undecided, last.undecided)]
        {
            if let Some((count, first)) = more {
                sum.get_or_insert((0, first)).0 += count;
            }
        }
        Ok(matches)
    }

    /// Starts each span at its first record, where its start is a time and not a count. A later
    /// read can then tell if retention has passed it, and this fails as `NotFound` if it has.
    pub(super) async fn start_at_first_records(
        &self,
        name: &Name,
        spans: Vec<Span>,
    ) -> Result<Vec<Span>, Failure> {
        if spans.iter().all(|span| span.from.count().is_some()) {
            return Ok(spans);
        }
        let read = self.broker().await?.read()?;
        let settings = ReadSettings::brief(
            Visibility::default(),
            read.partitions_at_once(),
            self.session.timeout,
        );
        let stream = &read.open(name, settings)?;
        let started = stream::iter(spans).map(|span| async move {
            if read.positions().compare(&span.from, &span.to).is_ge() {
                return Ok(span);
            }
            let mut reader = stream.partition(&span.partition, &span.from, Some(&span.to))?;
            let records = reader.next().await;
            let first =
                records.map_err(|failure| failure.about(&format!("{name}/{}", span.partition)))?;
            let from = first.into_iter().next().map_or(span.to.clone(), |first| first.position);
            Ok(Span { from, ..span })
        });
        started.buffered(read.partitions_at_once()).try_collect().await
    }

    /// Where a request begins and ends as things stand, and what is worth knowing about that.
    pub(super) async fn spans(
        &self,
        request: &ReadRequest,
    ) -> Result<(Vec<Span>, Vec<String>), Failure> {
        let plan = plan::plan(self, self.broker().await?.read()?, request).await?;
        match plan.gaps.into_iter().next() {
            Some(gap) => {
                Err(gap.then("Wait for it, or leave it out.").with_remedy(Remedy::ChoosePartitions))
            }
            None => Ok((plan.cursor.spans, plan.notices)),
        }
    }

    pub(super) fn scan<C: Collect>(
        self: &Arc<Self>,
        request: ReadRequest,
        collect: C,
    ) -> Scan<C::Found> {
        let (sender, events) = mpsc::channel(2);
        let client = self.clone();
        let task = tokio::spawn(async move {
            let ending = async {
                let stage = client.filter_stage(&request, collect)?;
                let runner = FilterRunner::new(&client, &request, &sender);
                match &request.source {
                    RecordSource::File(path) => file::run(path, runner, stage).await,
                    RecordSource::Memory(records) => {
                        memory::run(records.to_vec(), runner, stage).await
                    }
                    RecordSource::Broker => stream_scan::run(runner, stage).await,
                }
            };
            let _ = sender.send(ScanEvent::Ended(ending.await)).await;
        });
        Scan { events, task }
    }

    fn filter_stage<C: Collect>(
        &self,
        request: &ReadRequest,
        collect: C,
    ) -> Result<FilterStage<C>, Failure> {
        let filter = Filter::new(&request.query)?.tracing(request.traced.as_deref());
        let configured = self.session.config.decoding(&self.connection.name, &request.stream);
        let decoding = request.decoding.clone().or(&configured);
        let messages = registry::load_messages(&decoding)?;
        let (key, value) = (decoding.key.unwrap_or_default(), decoding.value.unwrap_or_default());
        let decoder = Decoder::new(Encodings { key, value }, messages)?;
        let mut conventions = self.conventions();
        let asks_for_failures = request.query.cause.is_some()
            || request.query.jq.as_ref().is_some_and(|jq| jq.contains("dead_letter"));
        if request.holds_failures || asks_for_failures || self.has_queue_name(&request.stream) {
            conventions = conventions.reading_bodies(request.payload.clone());
        }
        Ok(FilterStage::new(request, filter, decoder, conventions, collect))
    }
}
