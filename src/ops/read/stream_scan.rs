//! Runs a scan of a stream: feeds its records to the filter, and reports its progress.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::filter_runner::FilterRunner;
use super::filter_stage::{Collect, FilterStage, PendingRecord};
use super::lineage::LineageQueue;
use super::merge::Merge;
use super::partition_cursor::{OpenStream, PartitionCursor};
use super::plan::{ReadPlan, plan};
use super::request::{Cursor, ReadRequest, ScanEnd, ScanEvent, Span};
use crate::broker::{Child, Read};
use crate::model::{Failure, PartitionId, Position};
use crate::ops::Client;
use crate::text::human;

const REPORT_EVERY: Duration = Duration::from_millis(100);
/// How often a read that follows asks whether partitions have been added.
const LIST_PARTITIONS_EVERY: Duration = Duration::from_secs(3);

pub async fn run<C: Collect>(
    runner: FilterRunner<'_, C::Found>,
    mut stage: FilterStage<C>,
) -> Result<ScanEnd, Failure> {
    let FilterRunner { client, request, .. } = runner;
    let read = client.broker().await?.read()?;
    let ReadPlan { cursor, notices, gaps } = plan(client, read, request).await?;
    if let ([], [gap, ..]) = (&cursor.spans[..], &gaps[..]) {
        return Err(gap.clone());
    }
    tracing::debug!(stream = %request.stream, spans = cursor.spans.len(), gaps = gaps.len(), "starting a scan");
    stage.reached = vec![None; cursor.spans.len()];
    let mut scan = StreamScan { client, read, request, runner, cursor, reported: Instant::now() };
    for notice in notices {
        scan.runner.send(ScanEvent::Notice(notice)).await;
    }
    scan.send_gaps(gaps).await;

    let exhausted;
    (stage, exhausted) = scan.read_range(stage).await?;
    let more = (!exhausted).then(|| scan.remaining(&stage));
    let beyond = |span: &Span| Span { from: span.to.clone(), ..span.clone() };
    let mut newer = Cursor {
        spans: scan.cursor.spans.iter().map(beyond).collect(),
        backwards: false,
        left_out: scan.cursor.left_out.clone(),
    };
    if request.follow && !scan.cursor.backwards && !stage.has_reached_limit() {
        stage.reached.fill(None);
        scan.cursor = newer;
        stage = scan.follow(stage).await?;
        newer = scan.remaining(&stage);
    }
    Ok(ScanEnd { more, newer, is_of_browse: false })
}

struct StreamScan<'a, T> {
    client: &'a Client,
    read: &'a dyn Read,
    request: &'a ReadRequest,
    runner: FilterRunner<'a, T>,
    /// The spans as they were at the start.
    cursor: Cursor,
    reported: Instant,
}

impl<T> StreamScan<'_, T> {
    /// Reads up to the planned end, and says whether the whole range was read.
    async fn read_range<C: Collect<Found = T>>(
        &mut self,
        mut stage: FilterStage<C>,
    ) -> Result<(FilterStage<C>, bool), Failure> {
        let mut merge =
            Merge::new(self.client, self.read, self.request, &self.cursor, stage.prefilter())
                .await?;
        while !stage.has_reached_limit() {
            let mut next = std::pin::pin!(merge.next());
            let (entries, gaps) = match tokio::time::timeout(REPORT_EVERY, &mut next).await {
                Ok(arrived) => arrived,
                // What has been found must not wait for a slow partition.
                Err(_) => {
                    self.report(&mut stage).await;
                    next.await
                }
            };
            self.send_gaps(gaps).await;
            if entries.is_empty() {
                break;
            }
            stage = self.filter(stage, entries).await?;
        }
        let exhausted = stage.pending.is_empty() && merge.is_exhausted();
        let fraction = if exhausted { Some(1.0) } else { self.fraction(&stage) };
        self.report_at(&mut stage, fraction).await;
        Ok((stage, exhausted))
    }

    /// Takes records as they come, from whichever partition. Ends at the limit, or when every
    /// partition has failed or been closed.
    async fn follow<C: Collect<Found = T>>(
        &mut self,
        mut stage: FilterStage<C>,
    ) -> Result<FilterStage<C>, Failure> {
        let count = self.cursor.spans.len();
        let stream = &OpenStream::new(self.client, self.read, self.request, count, true, None)?;
        let fill = |mut cursor: PartitionCursor| async move {
            cursor.fill_forwards(stream, true).await;
            cursor
        };
        let (mut filling, mut waiting) = (FuturesUnordered::new(), LineageQueue::default());
        stage.progress.following = true;
        let (mut unreported, mut may_start_more) = (true, true);
        let mut admitted = Instant::now();
        let list_partitions = || {
            async {
                tokio::time::sleep(LIST_PARTITIONS_EVERY).await;
                stream.reader.partitions().await
            }
            .boxed()
        };
        let mut listing = list_partitions();
        while !stage.has_reached_limit() {
            if self.request.partitions.is_empty()
                && let Some(partitions) = (&mut listing).now_or_never()
            {
                // A new partition is read from its start, so a failed listing loses nothing.
                may_start_more |= self.admit_new(partitions.unwrap_or_default()).await;
                listing = list_partitions();
            }
            if may_start_more && (filling.is_empty() || admitted.elapsed() >= REPORT_EVERY) {
                self.admit_children(stream, &mut waiting).await?;
                stage.reached.resize(self.cursor.spans.len(), None);
                let cursor =
                    |index: usize| PartitionCursor::new(index, self.cursor.spans[index].clone(), 0);
                filling.extend(waiting.take(usize::MAX).into_iter().map(cursor).map(fill));
                may_start_more = false;
                admitted = Instant::now();
            }
            match tokio::time::timeout(REPORT_EVERY / 4, filling.next()).await {
                Ok(Some(mut cursor)) => {
                    self.send_gaps(std::mem::take(&mut cursor.gaps)).await;
                    let entries = Vec::from(std::mem::take(&mut cursor.queue));
                    if entries.is_empty() {
                        waiting.finish(cursor.index);
                        may_start_more = true;
                    } else {
                        filling.push(fill(cursor));
                        stage = self.filter(stage, entries).await?;
                        unreported = true;
                    }
                }
                Ok(None) => break,
                Err(_) if std::mem::take(&mut unreported) => self.report(&mut stage).await,
                Err(_) => {}
            }
        }
        self.report(&mut stage).await;
        Ok(stage)
    }

    /// Adds those of `partitions` that were not there when the read began. True if there are any.
    async fn admit_new(&mut self, mut partitions: Vec<PartitionId>) -> bool {
        let Cursor { spans, left_out, .. } = &mut self.cursor;
        let known: HashSet<_> =
            spans.iter().map(|span| &span.partition).chain(&*left_out).collect();
        partitions.retain(|partition| !known.contains(partition));
        if partitions.is_empty() {
            return false;
        }
        let noun = self.read.words(&self.request.stream).parts.noun();
        let added = human::counted(partitions.len(), &format!("new {noun}"));
        let notice = format!("Also following {added}: {}.", human::list(&partitions, 5));
        let start = || Position::counted(0);
        spans.extend(partitions.into_iter().map(|partition| Span {
            partition,
            from: start(),
            to: start(),
        }));
        self.runner.send(ScanEvent::Notice(notice)).await;
        true
    }

    /// Adds the shards that have come of splits and merges since the read began.
    async fn admit_children(
        &mut self,
        stream: &OpenStream<'_>,
        waiting: &mut LineageQueue,
    ) -> Result<(), Failure> {
        let (children, spans) = (stream.reader.children().await?, &mut self.cursor.spans);
        let mut known: HashSet<_> = spans.iter().map(|span| span.partition.clone()).collect();
        for Child { id, parents, start } in
            children.iter().filter(|_| self.request.partitions.is_empty())
        {
            if parents.iter().any(|parent| known.contains(parent)) && known.insert(id.clone()) {
                spans.push(Span { partition: id.clone(), from: start.clone(), to: start.clone() });
            }
        }
        waiting.admit(&children, spans, false);
        Ok(())
    }

    async fn filter<C: Collect<Found = T>>(
        &mut self,
        mut stage: FilterStage<C>,
        entries: Vec<PendingRecord>,
    ) -> Result<FilterStage<C>, Failure> {
        stage.pending = entries.into();
        while stage.has_work() {
            stage = self.runner.run_batch(stage).await?;
            if stage.is_full() || self.reported.elapsed() >= REPORT_EVERY {
                self.report(&mut stage).await;
            }
        }
        Ok(stage)
    }

    async fn report<C: Collect<Found = T>>(&mut self, stage: &mut FilterStage<C>) {
        let fraction = if stage.progress.following { Some(1.0) } else { self.fraction(stage) };
        self.report_at(stage, fraction).await;
    }

    async fn report_at<C: Collect<Found = T>>(
        &mut self,
        stage: &mut FilterStage<C>,
        fraction: Option<f64>,
    ) {
        stage.progress.fraction = fraction;
        self.runner.send_found(stage).await;
        self.reported = Instant::now();
    }

    async fn send_gaps(&self, gaps: Vec<Failure>) {
        for gap in gaps {
            self.runner.send(ScanEvent::Gap(gap)).await;
        }
    }

    fn remaining<C>(&self, stage: &FilterStage<C>) -> Cursor {
        let mut cursor = self.cursor.clone();
        for (span, reached) in cursor.spans.iter_mut().zip(&stage.reached) {
            match reached {
                Some(position) if cursor.backwards => span.to = position.clone(),
                Some(position) => {
                    span.from = self.read.positions().after(position);
                    if stage.progress.following {
                        span.to = span.from.clone();
                    }
                }
                None => {}
            }
        }
        cursor
    }

    fn fraction<C>(&self, stage: &FilterStage<C>) -> Option<f64> {
        let length = |cursor: &Cursor| {
            let lengths = cursor.spans.iter();
            lengths.map(|span| Some(span.to.count()?.saturating_sub(span.from.count()?))).sum()
        };
        let [left, total]: [Option<u64>; 2] = [&self.remaining(stage), &self.cursor].map(length);
        Some(1.0 - left? as f64 / total?.max(1) as f64)
    }
}
