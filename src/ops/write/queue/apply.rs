//! Carries out a scan: receives messages, takes those that match, and holds the rest until the end.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use super::receipt::{Counts, Expected, MAX_KEPT_BYTES, ScanEnding, ScanOutcome};
use super::temporary;
use crate::broker::{Delivery, HeldMessage, ReceiveSession};
use crate::model::{
    Control, CopyProgress, Failure, Name, QueueRedrive, QueueScan, Receipt, ReceiptItem, Record,
    Risk, RunStatus,
};
use crate::ops::ReadRequest;
use crate::ops::write::job::Job;
use crate::ops::write::pace::{Done, Meter, Throttle};
use crate::ops::write::selection::{filter_note, request_for};

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How often a paused scan checks that it may go on holding.
const PAUSE_CHECK: Duration = Duration::from_millis(500);
const MAX_LISTED: usize = 20;

struct RunningScan<'a> {
    job: &'a Job,
    operation: &'a QueueScan,
    session: &'a dyn ReceiveSession,
    request: ReadRequest,
    throttle: Throttle,
    meter: Meter,
    expected: Expected,
    counts: Counts,
    kept: Vec<Record>,
    kept_bytes: usize,
    items: Vec<ReceiptItem>,
}

pub async fn apply(job: &Job, operation: &QueueScan) -> Result<Receipt, Failure> {
    let (client, receive) = (&job.target, job.target.receive().await?);
    let depth = match &operation.subscription {
        None => {
            client.same_stream(&operation.queue, operation.unique_id.as_ref()).await?.depth.get()
        }
        Some(subscription) => subscription.backlog,
    };
    let session = receive.open(&job.run.approved, client.session.timeout).await?;
    let expected = session.waiting().map(Expected::Exactly).or(depth.map(Expected::About));
    let mut scan = RunningScan {
        job,
        operation,
        session: &*session,
        request: request_for(&operation.selection, operation.queue.clone()),
        throttle: Throttle::new(operation.redrive().and_then(|redrive| redrive.per_second)),
        meter: Meter::new(),
        expected: expected.unwrap_or(Expected::Unknown),
        counts: Counts::default(),
        kept: vec![],
        kept_bytes: 0,
        items: vec![],
    };
    // A message whose hold lapses is only received again, so a failed renewal need not stop the scan.
    let renewals = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let _ = session.renew().await;
        }
    };
    let end = tokio::select! {
        end = scan.run() => end.unwrap_or_else(ScanEnding::Failed),
        never = renewals => never,
    };
    scan.report();
    job.run.say("Checking that the queues are the same.");
    let changed = session.verify().await.err();
    job.run.say(if operation.is_temporary() {
        "Removing the temporary subscription."
    } else {
        "Releasing the messages that are held."
    });
    let unreleased = session.release().await.err().map(|failure| {
        if operation.is_temporary() {
            temporary::leftover_note(&failure)
        } else {
            format!("{}: {failure}", receive.wording().unreleased)
        }
    });
    if operation.redrive().is_none() {
        let mut kept = std::mem::take(&mut scan.kept);
        kept.sort_by_key(|record| record.time);
        job.run.progress.send_modify(|progress| progress.browsed = Some(kept.into()));
    }
    Ok(scan.receipt(&end, changed, unreleased))
}

impl RunningScan<'_> {
    async fn run(&mut self) -> Result<ScanEnding, Failure> {
        let redrive = self.operation.redrive();
        let named = redrive.map(|redrive| redrive.only.len() as u64).filter(|count| *count > 0);
        let limit =
            self.operation.selection.limit.into_iter().chain(named).min().unwrap_or(u64::MAX);
        let is_filtered = named.is_some()
            || !self.request.query.is_empty()
            || self.request.window != Default::default();

        loop {
            let Counts { seen, deleted, matched, .. } = self.counts;
            if matched >= limit {
                return Ok(ScanEnding::Satisfied);
            }
            if let Some(end) = self.interruption().await {
                return Ok(end);
            }
            let held = if self.operation.is_temporary() { 0 } else { seen - deleted };
            let room = (self.operation.max_held as u64).saturating_sub(held);
            let allowed = self.most_taken().saturating_sub(self.counts.came());
            if self.kept_bytes >= MAX_KEPT_BYTES {
                return Ok(ScanEnding::OutOfMemory);
            } else if room == 0 {
                return Ok(ScanEnding::Full);
            } else if allowed == 0 {
                return Ok(ScanEnding::Overrun);
            }
            // Each message that is received has its count raised, so no more are than can be used.
            let usable = (!is_filtered).then(|| (self.throttle.step as u64).min(limit - matched));
            let most = usable.unwrap_or(room).min(room).min(allowed) as usize;
            let received = self.session.receive(most).await;
            self.counts.passed_over = self.session.passed_over();
            let Some(mut records) = received? else { return Ok(ScanEnding::Drained) };
            let count = records.len();
            records.retain(|record| redrive.is_none() || !self.session.is_late(record));
            self.counts.seen += count as u64;
            self.counts.late += (count - records.len()) as u64;
            // A queue that goes on filling never falls quiet.
            let has_all = self.expected.count().is_some_and(|all| self.counts.came() >= all);
            if count > 0 && records.is_empty() && has_all && self.operation.subscription.is_none() {
                return Ok(ScanEnding::Drained);
            }
            let mut matches = self.matches(records).await?;
            matches.truncate(usize::try_from(limit - matched).unwrap_or(usize::MAX));
            self.counts.matched += matches.len() as u64;
            if let Some(redrive) = redrive {
                if let Some(end) = self.redrive(redrive, &matches).await? {
                    return Ok(end);
                }
            } else {
                self.kept_bytes += matches.iter().map(Record::size).sum::<usize>();
                self.kept.extend(matches);
            }
        }
    }

    /// A message that fails during a redrive may keep the time at which it was first sent, and
    /// cannot then be told from the planned ones. Their count is the only bound.
    fn most_taken(&self) -> u64 {
        match self.expected {
            Expected::About(count)
                if self.operation.redrive().is_some() && self.operation.subscription.is_none() =>
            {
                count.saturating_add(Expected::margin(count))
            }
            _ => u64::MAX,
        }
    }

    /// Waits while it is paused, and gives the end if it is not to go on.
    async fn interruption(&mut self) -> Option<ScanEnding> {
        loop {
            if let Some(reason) = self.session.must_release() {
                return Some(ScanEnding::MustRelease(reason));
            }
            if self.meter.is_due(&self.job.run) {
                self.report();
            }
            match self.job.run.control() {
                Control::Go => return None,
                Control::Cancel => return Some(ScanEnding::Cancelled),
                Control::Pause => {
                    let resumed = self.job.run.until(|now| now != Control::Pause);
                    let _ = tokio::time::timeout(PAUSE_CHECK, resumed).await;
                }
            }
        }
    }

    async fn matches(&mut self, mut records: Vec<Record>) -> Result<Vec<Record>, Failure> {
        if let Some(QueueRedrive { only, .. }) = self.operation.redrive() {
            records
                .retain(|it| only.is_empty() || only.iter().any(|id| id == it.position.as_str()));
        }
        self.job.target.filter_records(records, &self.request, &mut self.counts.filter).await
    }

    /// Where a message goes, and as what. One that stays in the queue is counted, and gives `None`.
    fn route<'r>(
        &mut self,
        redrive: &QueueRedrive,
        record: &'r Record,
    ) -> Option<(Name, HeldMessage<'r>)> {
        let conventions = self.job.target.conventions();
        let origin = conventions.explain(record).and_then(|letter| letter.stream);
        let origin = origin.map(|name| self.session.qualified(&name));
        let Some(target) = redrive.into.clone().or(origin.clone()) else {
            self.counts.without_origin += 1;
            return None;
        };
        if !redrive.targets.contains(&target) {
            let (count, origins) = &mut self.counts.unplanned;
            *count += 1;
            origins.extend((origins.len() < MAX_LISTED).then_some(target));
            return None;
        }
        // Anywhere but at its origin, the headers about its failure are still its evidence.
        let mut dropped = vec![];
        if origin.as_ref() == Some(&target) {
            let kept = conventions.original_headers(record);
            let others = record.headers.iter().filter(|header| !kept.contains(header));
            dropped.extend(others.map(|header| header.name.clone()));
        }
        Some((target, HeldMessage { record, origin, dropped }))
    }

    /// Sends in waves of one message a key, so that none can overtake one that fails. It gives the end
    /// if it is stopped with some unsent.
    async fn redrive(
        &mut self,
        redrive: &QueueRedrive,
        records: &[Record],
    ) -> Result<Option<ScanEnding>, Failure> {
        let routed: Vec<_> = records.iter().filter_map(|it| self.route(redrive, it)).collect();
        let mut waiting = VecDeque::from_iter(&routed);
        let most = self.throttle.step;
        while !waiting.is_empty() {
            let (mut wave, mut keys, mut size) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new(), 0);
            waiting.retain(|(target, letter)| {
                let goes =
                    size < most && letter.record.key.as_ref().is_none_or(|it| keys.insert(it));
                if goes {
                    wave.entry(target).or_default().push(letter);
                    size += 1;
                }
                !goes
            });
            // A pause that comes during the wait makes it wait again, so that two waves never go at once.
            loop {
                if let Some(end) = self.interruption().await {
                    return Ok(Some(end));
                }
                self.throttle.admit(size).await;
                if self.job.run.control() == Control::Go {
                    break;
                }
            }
            for (target, letters) in wave {
                self.move_to(target, &letters).await?;
            }
        }
        Ok(None)
    }

    async fn move_to(
        &mut self,
        target: &Name,
        letters: &[&HeldMessage<'_>],
    ) -> Result<(), Failure> {
        let (mut confirmed, mut stop) = (vec![], None);
        let records: Vec<_> = letters.iter().map(|letter| letter.record).collect();
        for (record, delivery) in records.iter().zip(self.session.forward(letters, target).await) {
            match delivery {
                Delivery::Confirmed => confirmed.push(*record),
                Delivery::Rejected(reason) => {
                    self.note(record, RunStatus::Failed, format!("not sent, and kept: {reason}"));
                    stop = stop.or(Some(Failure::other(format!("{target} rejected a message"))));
                }
                Delivery::Failed(failure) => {
                    self.note(
                        record,
                        RunStatus::Unknown,
                        format!("kept, since its send was not confirmed: {failure}"),
                    );
                    stop = stop.or(Some(failure));
                }
            }
        }
        self.counts.sent += confirmed.len() as u64;
        self.counts.sent_to.extend(confirmed.first().map(|_| target.clone()));
        for (record, outcome) in confirmed.iter().zip(self.session.delete(&confirmed).await) {
            let failure = match outcome {
                Delivery::Confirmed => {
                    self.counts.deleted += 1;
                    continue;
                }
                Delivery::Rejected(reason) => Failure::other(reason),
                Delivery::Failed(failure) => failure,
            };
            self.note(
                record,
                RunStatus::Partial,
                format!("sent, but it may still be in the queue too: {failure}"),
            );
            stop = stop.or(Some(failure));
        }
        self.job.run.approved.record_progress(&CopyProgress {
            written: confirmed.len() as u64,
            ..CopyProgress::default()
        })?;
        stop.map_or(Ok(()), Err)
    }

    fn note(&mut self, record: &Record, status: RunStatus, detail: String) {
        if self.items.len() < MAX_LISTED {
            self.items.push(ReceiptItem {
                subject: format!("message {}", record.position),
                status,
                detail,
            });
        }
    }

    fn report(&mut self) {
        let (counts, redrive) = (&self.counts, self.operation.redrive());
        let unsent =
            redrive.map_or(0, |_| counts.matched.saturating_sub(counts.sent + counts.unroutable()));
        let settled = counts.came().saturating_sub(unsent) as f64;
        let fraction = self.expected.count().map(|all| (settled / all.max(1) as f64).min(1.0));
        let done = Done { written: redrive.map(|_| counts.sent), fraction };
        self.meter.report(&self.job.run, "Fetching messages.", done);
    }

    fn receipt(
        self,
        end: &ScanEnding,
        changed: Option<Failure>,
        unreleased: Option<String>,
    ) -> Receipt {
        let outcome = ScanOutcome {
            operation: self.operation,
            counts: &self.counts,
            expected: self.expected,
            accepts_undecided: self.job.run.approved.plan().has_accepted(Risk::UndecidedRecords),
            changed,
            unreleased,
        };
        let mut receipt = Receipt { items: self.items, ..outcome.receipt(end) };
        let drained =
            self.operation.subscription.as_ref().filter(|_| matches!(end, ScanEnding::Drained));
        receipt.notes.extend(self.counts.filter.filter_errors.as_ref().map(filter_note));
        receipt.notes.extend(drained.map(temporary::quiet_note));
        receipt
    }
}
