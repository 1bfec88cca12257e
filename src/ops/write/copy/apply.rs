//! Carries out a copy: reads ahead a little, and keeps a bounded amount on its way to the target.

use std::collections::VecDeque;
use std::time::Instant;

use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use super::history::RedriveHistory;
use super::limits::{MAX_BYTES_IN_FLIGHT, MAX_IN_FLIGHT, TIMEOUT_FACTOR};
use super::originals::Originals;
use super::route::{OpenTarget, Route, Router};
use super::selector::RedriveSelector;
use super::source::Input;
use super::tally::{Chunk, CopyTally, RecordOutcome, StopReason};
use super::verify::Verifier;
use super::{source, target};
use crate::broker::{Delivery, LARGEST_BATCH, Outgoing};
use crate::model::{
    Control, CopyOperation, CopyProgress, CopyPurpose, CopySource, Failure, Receipt,
};
use crate::ops::write::job::Job;
use crate::ops::write::pace::Throttle;
use crate::ops::write::saved;
use crate::payload::Prepared;

/// The records that are sent together.
struct Step {
    chunk: Chunk,
    /// For each record of the chunk, the index of the target that it goes to.
    targets: Vec<Option<usize>>,
    /// The records for each target.
    batches: Vec<Vec<Outgoing>>,
}

struct Copier<'a> {
    operation: &'a CopyOperation,
    router: Router<'a>,
    tally: CopyTally<'a>,
    ready: VecDeque<Prepared>,
    in_flight: FuturesOrdered<BoxFuture<'static, Chunk>>,
    records_in_flight: usize,
    bytes_in_flight: usize,
    /// How many more records the limit allows.
    allowance: u64,
    /// Routed, and waiting for the rate limit.
    staged: Option<Step>,
    /// A record has been met that stops the copy, once those before it are settled.
    is_blocked: bool,
}

/// `shortfall` is a sentence on what a topic failed to give.
pub async fn copy(
    job: &Job,
    operation: &CopyOperation,
    shortfall: Option<&str>,
) -> Result<Receipt, Failure> {
    let earlier = &job.run.approved.earlier;
    let mut verifier = Verifier::new(job, operation);
    source::check(&job.source, &operation.source, earlier).await?;
    let _only_run = match operation.redrive() {
        Some(_) => {
            RedriveHistory::lock(&job.source, &operation.source, job.run.approved.id()).await?
        }
        None => None,
    };
    if let Some(file) = Input::of(operation).saved {
        saved::check_is_same(file).await?;
    }
    // Lines that are added to a file as it is read are in no plan.
    let is_file = matches!(operation.source, CopySource::File { .. });
    let limit = operation
        .selection
        .limit
        .into_iter()
        .chain(operation.records.filter(|_| is_file && operation.counted))
        .min();
    let mut copier = Copier {
        operation,
        router: router(job, operation).await?,
        tally: CopyTally::open(job, operation).await?,
        ready: VecDeque::new(),
        in_flight: FuturesOrdered::new(),
        records_in_flight: 0,
        bytes_in_flight: 0,
        allowance: limit.map_or(u64::MAX, |limit| limit.saturating_sub(earlier.settled())),
        staged: None,
        is_blocked: false,
    };
    let mut scan =
        Input::of(operation).open(&job.source, earlier, !copier.tally.accepts_undecided()).await?;
    let mut to_skip = source::read_again(operation, earlier);
    let (throttle, mut has_more) = (Throttle::new(operation.per_second), true);
    loop {
        let control = job.run.control();
        let is_idle = copier.staged.is_none();
        let is_done = is_idle && (copier.allowance == 0 || (!has_more && copier.ready.is_empty()));
        if control == Control::Cancel && !is_done {
            copier.tally.stop(StopReason::Cancelled);
        }
        if verifier.due <= Instant::now()
            && let Some(replaced) = verifier.quick_check().await
        {
            copier.tally.abandon(replaced, copier.records_in_flight);
            return Ok(copier.tally.close(false, shortfall));
        }
        let is_ending = is_done || (is_idle && copier.is_blocked) || copier.tally.is_stopped();
        if is_ending && copier.in_flight.is_empty() {
            let stopped_short = copier.tally.is_stopped();
            let found =
                if stopped_short { verifier.quick_check().await } else { verifier.check().await };
            if let Some(stop) = found {
                copier.tally.abandon(stop, 0);
            }
            return Ok(copier.tally.close(is_idle && copier.allowance == 0, shortfall));
        }
        if !is_ending
            && is_idle
            && copier.ready.front().is_some_and(|next| copier.router.awaits_original(next))
        {
            let letters = copier.ready.iter().filter(|letter| copier.router.lacks_payload(letter));
            match Originals::fetch(&job.source, Input::of(operation), letters).await {
                Ok(originals) => copier.router.originals = originals,
                Err(failure) => copier.tally.stop(StopReason::Failed(failure)),
            }
            continue;
        }
        if !is_ending && is_idle && copier.has_room() && !copier.ready.is_empty() {
            copier.stage(throttle.step);
        }
        copier.tally.report_if_due();
        let to_send = copier.staged.as_ref().map(|step| step.targets.iter().flatten().count());
        let may_send = !is_ending && control == Control::Go && to_send.is_some();
        let may_read = !is_ending && has_more && to_send.is_none() && copier.ready.is_empty();
        tokio::select! {
            biased;
            Some(chunk) = copier.in_flight.next() => copier.settle(chunk),
            () = job.run.until(|now| now != control), if !is_ending => {}
            () = throttle.admit(to_send.unwrap_or(0)), if may_send => copier.send(),
            () = tokio::time::sleep_until(verifier.due.into()) => {}
            found = scan.next_without_gaps(), if may_read => match found {
                Ok(Some((records, progress))) => {
                    let passed = to_skip.min(records.len());
                    to_skip -= passed;
                    copier.ready.extend(records.into_iter().skip(passed));
                    copier.tally.note_scan(progress, copier.ready.is_empty() && copier.in_flight.is_empty());
                }
                Ok(None) => has_more = false,
                Err(failure) => copier.tally.stop(StopReason::Failed(failure)),
            },
        }
    }
}

async fn router<'a>(job: &'a Job, operation: &'a CopyOperation) -> Result<Router<'a>, Failure> {
    let selector = match (&operation.purpose, &operation.source) {
        (CopyPurpose::Redrive(redrive), CopySource::Stream { stream, .. }) => {
            if job.run.approved.is_resumed && !redrive.found_in_target.is_empty() {
                let found = redrive.found_in_target.clone();
                job.run
                    .approved
                    .record_progress(&CopyProgress { found, ..CopyProgress::default() })?;
            }
            let history = RedriveHistory::of(&job.source, stream).await?;
            let positions = job.source.broker().await?.read()?.positions();
            Some(RedriveSelector::new(
                redrive,
                &history,
                &job.run.approved.earlier.redriven,
                positions,
                job.source.conventions(),
            ))
        }
        _ => None,
    };
    let publish = job.target.broker().await?.publish()?;
    let mut targets = vec![];
    for target in &operation.targets {
        let stream = job.target.same_stream(&target.stream, target.unique_id.as_ref()).await?;
        let rule = target
            .partitioner
            .as_ref()
            .map(|name| target::named(publish.partitioners(&stream), name));
        let publisher = publish
            .open(&job.run.approved, &stream, job.target.session.timeout * TIMEOUT_FACTOR)
            .await?;
        targets.push(OpenTarget { target, rule: rule.transpose()?, publisher });
    }
    Ok(Router::new(&job.run.approved, operation, targets, selector))
}

impl Copier<'_> {
    fn has_room(&self) -> bool {
        self.records_in_flight + LARGEST_BATCH <= MAX_IN_FLIGHT
            && self.bytes_in_flight < MAX_BYTES_IN_FLIGHT
    }

    /// Routes up to `step` records that are to be sent, and those between them that are not.
    fn stage(&mut self, step: usize) {
        let mut batches = vec![vec![]; self.router.targets.len()];
        let (mut chunk, mut targets, mut taken) = (Chunk::new(), vec![], 0);
        while taken < step
            && chunk.len() < LARGEST_BATCH
            && self.bytes_in_flight < MAX_BYTES_IN_FLIGHT
            && self.allowance > 0
            && !self.is_blocked
            && let Some(record) = self.ready.pop_front_if(|next| !self.router.awaits_original(next))
        {
            let (index, outcome) = match self.router.route(&record) {
                Route::Nowhere => (None, RecordOutcome::Unwanted),
                Route::LeftOut => (None, RecordOutcome::LeftOut),
                Route::Found => {
                    self.allowance -= 1;
                    (None, RecordOutcome::Sent(Delivery::Confirmed))
                }
                Route::To(index, outgoing) => {
                    batches[index].push(outgoing);
                    taken += 1;
                    self.allowance -= 1;
                    (Some(index), RecordOutcome::Unwanted)
                }
                Route::Rejected(reason) => {
                    self.is_blocked = !self.operation.skip_rejected;
                    self.allowance -= 1;
                    (None, RecordOutcome::Sent(Delivery::Rejected(reason)))
                }
            };
            self.bytes_in_flight += record.stored.size();
            chunk.push((record.stored, outcome));
            targets.push(index);
        }
        self.staged = Some(Step { chunk, targets, batches });
    }

    fn send(&mut self) {
        let Some(Step { mut chunk, targets, batches }) = self.staged.take() else { return };
        self.records_in_flight += chunk.len();
        let sending = self.router.targets.iter().zip(batches).map(|(open, batch)| {
            if batch.is_empty() {
                std::future::ready(vec![]).boxed()
            } else {
                open.publisher.send(batch)
            }
        });
        let settled = join_all(sending).map(move |deliveries| {
            let mut deliveries: Vec<_> = deliveries.into_iter().map(Vec::into_iter).collect();
            for ((_, outcome), index) in chunk.iter_mut().zip(targets) {
                if let Some(index) = index {
                    let silent = || {
                        Delivery::Failed(Failure::other(
                            "the target did not say what happened to a record",
                        ))
                    };
                    *outcome = RecordOutcome::Sent(deliveries[index].next().unwrap_or_else(silent));
                }
            }
            chunk
        });
        self.in_flight.push_back(settled.boxed());
    }

    fn settle(&mut self, chunk: Chunk) {
        self.records_in_flight -= chunk.len();
        self.bytes_in_flight -= chunk.iter().map(|(record, _)| record.size()).sum::<usize>();
        self.tally.settle(chunk);
    }
}
