//! Carries out a scan: receives messages, takes those that match, and holds the rest until the end.

use std::time::Duration;

use super::plan::{is_named, scan_request};
use super::receipt::{Counts, Expected, MAX_KEPT_BYTES, ScanEnding, ScanOutcome};
use super::running::RunningScan;
use super::temporary;
use crate::model::{Failure, QueueScan, Receipt, Record, Risk, ScanPurpose};
use crate::ops::write::job::Job;
use crate::ops::write::pace::{Meter, Throttle};
use crate::ops::write::saved;
use crate::ops::write::selection::filter_note;
use crate::ops::{ReadRequest, RecordSource};
use crate::payload::Prepared;

const RENEW_EVERY: Duration = Duration::from_secs(5);

pub async fn apply(job: &Job, operation: &QueueScan) -> Result<Receipt, Failure> {
    let (client, receive) = (&job.target, job.target.receive().await?);
    let depth = match &operation.subscription {
        None => {
            client.same_stream(&operation.queue, operation.unique_id.as_ref()).await?.depth.get()
        }
        Some(subscription) => subscription.backlog,
    };
    let mut file = None;
    if let Some(saved) = operation.saved() {
        saved::check_is_same(saved).await?;
        let source = RecordSource::File(saved.path.clone());
        file = Some(
            client.records(ReadRequest { source, ..ReadRequest::new(operation.queue.clone()) }),
        );
    }
    let session = receive.open(&job.run.approved, client.session.timeout).await?;
    let expected = session.waiting().map(Expected::Exactly).or(depth.map(Expected::About));
    let mut scan = RunningScan {
        job,
        operation,
        session: &*session,
        request: scan_request(operation),
        throttle: Throttle::new(operation.redrive().and_then(|redrive| redrive.per_second)),
        meter: Meter::new(),
        expected: expected.filter(|_| file.is_none()).unwrap_or(Expected::Unknown),
        file,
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
    if operation.is_browse() {
        let mut kept = std::mem::take(&mut scan.kept);
        kept.sort_by_key(|record| record.time);
        job.run.progress.send_modify(|progress| progress.browsed = Some(kept.into()));
    }
    Ok(scan.receipt(&end, changed, unreleased))
}

impl RunningScan<'_> {
    async fn run(&mut self) -> Result<ScanEnding, Failure> {
        let operation = self.operation;
        let named = Some(operation.only().len() as u64).filter(|count| *count > 0);
        let limit =
            self.operation.selection.limit.into_iter().chain(named).min().unwrap_or(u64::MAX);
        loop {
            let Counts { seen, deleted, matched, .. } = self.counts;
            if matched >= limit {
                return Ok(ScanEnding::Satisfied);
            }
            if let Some(end) = self.interruption().await {
                return Ok(end);
            }
            let held =
                if operation.is_temporary() || self.file.is_some() { 0 } else { seen - deleted };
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
            let usable = (!operation.is_filtered())
                .then(|| (self.throttle.step as u64).min(limit - matched));
            let most = usable.unwrap_or(room).min(room).min(allowed) as usize;
            let received = match &mut self.file {
                Some(file) => {
                    file.next_without_gaps().await.map(|it| it.map(|(records, _)| records))
                }
                None => self.session.receive(most).await,
            };
            self.counts.passed_over = self.session.passed_over();
            let Some(mut records) = received? else { return Ok(ScanEnding::Drained) };
            let count = records.len();
            records.retain(|record| {
                operation.is_browse() || self.file.is_some() || !self.session.is_late(record)
            });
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
            match &operation.purpose {
                ScanPurpose::Redrive(redrive) => {
                    if let Some(end) = self.redrive(redrive, &matches).await? {
                        return Ok(end);
                    }
                }
                ScanPurpose::Drop { .. } => self.save_and_delete(&matches).await?,
                ScanPurpose::Browse => {
                    self.kept_bytes += matches.iter().map(Prepared::size).sum::<usize>();
                    self.kept.extend(matches.into_iter().map(|it| it.stored));
                }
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

    async fn matches(&mut self, mut records: Vec<Record>) -> Result<Vec<Prepared>, Failure> {
        records.retain(|record| is_named(self.operation, record));
        let mend = self.operation.redrive().and_then(|redrive| redrive.rewrite.mend.as_ref());
        self.job.target.filter_records(records, &self.request, mend, &mut self.counts.filter).await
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
        if self.job.run.approved.plan().operation.is_drop() && self.counts.sent > 0 {
            let path = saved::dropped_file(
                &self.job.target.session.state.journal,
                self.job.run.approved.id(),
            );
            receipt.notes.insert(0, saved::note(&self.operation.queue, &path));
        }
        let drained = self
            .operation
            .subscription
            .as_ref()
            .filter(|_| matches!(end, ScanEnding::Drained) && self.file.is_none());
        receipt.notes.extend(self.counts.filter.filter_errors.as_ref().map(filter_note));
        receipt.notes.extend(drained.map(temporary::quiet_note));
        receipt
    }
}
