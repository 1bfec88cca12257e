//! Carries out a pass: leases messages, takes those that match, and holds the rest until the end.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::account::{Account, Counts, End, Expected, MOST_KEPT_BYTES};
use super::mirror;
use crate::broker::{Delivery, Letter, Pass};
use crate::model::{
    Checkpoint, Failure, Item, Name, PassWork, QueueRedrive, Receipt, Record, Risk, Status,
};
use crate::ops::Request;
use crate::ops::write::Control;
use crate::ops::write::copy::{filter_note, request_for};
use crate::ops::write::run::Job;
use crate::ops::write::step_of;

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How often a paused pass checks that it may go on holding.
const PAUSE_CHECK: Duration = Duration::from_millis(500);
const MOST_LISTED: usize = 20;

struct Tally<'a> {
    job: &'a Job,
    work: &'a PassWork,
    pass: &'a dyn Pass,
    request: Request,
    started: Instant,
    expected: Expected,
    counts: Counts,
    kept: Vec<Record>,
    kept_bytes: usize,
    items: Vec<Item>,
}

pub(in crate::ops::write) async fn apply(job: &Job, work: &PassWork) -> Result<Receipt, Failure> {
    let (reader, lease) = (&job.target, job.target.lease().await?);
    let depth = match &work.tap {
        None => reader.same_stream(&work.queue, work.incarnation.as_ref()).await?.depth.get(),
        Some(tap) => tap.backlog,
    };
    let pass = lease.open(&job.approved, reader.session.timeout).await?;
    let expected = pass.waiting().map(Expected::Exactly).or(depth.map(Expected::About));
    let mut tally = Tally {
        job,
        work,
        pass: &*pass,
        request: request_for(&work.selection, work.queue.clone()),
        started: Instant::now(),
        expected: expected.unwrap_or(Expected::Unknown),
        counts: Counts::default(),
        kept: vec![],
        kept_bytes: 0,
        items: vec![],
    };
    // A lease that lapses is only received again, so a failed renewal need not stop the pass.
    let renewals = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let _ = pass.renew().await;
        }
    };
    let end = tokio::select! {
        end = tally.run() => end.unwrap_or_else(End::Failed),
        never = renewals => never,
    };
    tally.report();
    job.say("Checking that the queues are the same.");
    let changed = pass.verify().await.err();
    job.say(if work.is_mirrored() {
        "Removing the temporary subscription."
    } else {
        "Releasing the messages that are held."
    });
    let released = pass.release().await;
    if work.redrive.is_none() {
        reader.keep_browsed(&work.queue, std::mem::take(&mut tally.kept));
    }
    let mut receipt = tally.receipt(&end, changed);
    if let Err(failure) = released {
        if receipt.status == Status::Applied {
            receipt.status = Status::Partial;
            receipt.summary = receipt.summary.replacen("Done:", "So far", 1);
        }
        receipt.notes.push(if work.is_mirrored() {
            mirror::leftover_note(&failure)
        } else {
            format!("{}: {failure}", lease.terms().unreleased)
        });
    }
    Ok(receipt)
}

impl Tally<'_> {
    async fn run(&mut self) -> Result<End, Failure> {
        let redrive = self.work.redrive.as_ref();
        let named = redrive.map(|redrive| redrive.only.len() as u64).filter(|count| *count > 0);
        let limit = self.work.selection.limit.into_iter().chain(named).min().unwrap_or(u64::MAX);
        let is_filtered = named.is_some()
            || !self.request.query.is_empty()
            || self.request.window != Default::default();
        let step = redrive.and_then(|redrive| redrive.per_second).map(step_of);
        loop {
            let Counts { seen, deleted, matched, .. } = self.counts;
            if matched >= limit {
                return Ok(End::Satisfied);
            }
            if let Some(end) = self.interruption().await {
                return Ok(end);
            }
            let held = if self.work.is_mirrored() { 0 } else { seen - deleted };
            let room = (self.work.most_held as u64).saturating_sub(held);
            let allowed = self.most_taken().saturating_sub(self.counts.came());
            if self.kept_bytes >= MOST_KEPT_BYTES {
                return Ok(End::OutOfMemory);
            } else if room == 0 {
                return Ok(End::Full);
            } else if allowed == 0 {
                return Ok(End::Overrun);
            }
            // Each message that is leased has its count raised, so no more are than can be used.
            let usable =
                (!is_filtered).then(|| step.map_or(u64::MAX, u64::from).min(limit - matched));
            let most = usable.unwrap_or(room).min(room).min(allowed) as usize;
            let received = self.pass.receive(most).await;
            self.counts.passed_over = self.pass.passed_over();
            let Some(mut records) = received? else { return Ok(End::Drained) };
            let count = records.len();
            records.retain(|record| redrive.is_none() || !self.pass.is_late(record));
            self.counts.seen += count as u64;
            self.counts.late += (count - records.len()) as u64;
            // A queue that goes on filling never falls quiet.
            let has_all = self.expected.count().is_some_and(|all| self.counts.came() >= all);
            if count > 0 && records.is_empty() && has_all && self.work.tap.is_none() {
                return Ok(End::Drained);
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
            Expected::About(count) if self.work.redrive.is_some() && self.work.tap.is_none() => {
                count.saturating_add(Expected::margin(count))
            }
            _ => u64::MAX,
        }
    }

    /// Waits while it is paused, and gives the end if it is not to go on.
    async fn interruption(&self) -> Option<End> {
        loop {
            if let Some(reason) = self.pass.must_release() {
                return Some(End::MustRelease(reason));
            }
            self.report();
            match self.job.control() {
                Control::Go => return None,
                Control::Cancel => return Some(End::Cancelled),
                Control::Pause => {
                    let resumed = self.job.control_leaves(Control::Pause);
                    let _ = tokio::time::timeout(PAUSE_CHECK, resumed).await;
                }
            }
        }
    }

    async fn matches(&mut self, mut records: Vec<Record>) -> Result<Vec<Record>, Failure> {
        if let Some(QueueRedrive { only, .. }) = &self.work.redrive {
            records
                .retain(|it| only.is_empty() || only.iter().any(|id| id == it.position.as_str()));
        }
        self.job.target.sift(records, &self.request, &mut self.counts.filter).await
    }

    /// Where it goes, and as what. `None`, and counted, for one that stays.
    fn route<'r>(
        &mut self,
        redrive: &QueueRedrive,
        record: &'r Record,
    ) -> Option<(Name, Letter<'r>)> {
        let conventions = self.job.target.conventions();
        let origin = conventions.explain(record).and_then(|letter| letter.stream);
        let origin = origin.map(|name| self.pass.qualified(&name));
        let Some(target) = redrive.into.clone().or(origin.clone()) else {
            self.counts.homeless += 1;
            return None;
        };
        if !redrive.targets.contains(&target) {
            let (count, origins) = &mut self.counts.unplanned;
            *count += 1;
            origins.extend((origins.len() < MOST_LISTED).then_some(target));
            return None;
        }
        // Anywhere but at home, the headers about its failure are still its evidence.
        let mut dropped = vec![];
        if origin.as_ref() == Some(&target) {
            let kept = conventions.original_headers(record);
            let others = record.headers.iter().filter(|header| !kept.contains(header));
            dropped.extend(others.map(|header| header.name.clone()));
        }
        Some((target, Letter { record, origin, dropped }))
    }

    /// In waves of one message a key, so that none can overtake one that fails. It gives the end
    /// if it is stopped with some unsent.
    async fn redrive(
        &mut self,
        redrive: &QueueRedrive,
        records: &[Record],
    ) -> Result<Option<End>, Failure> {
        let routed: Vec<_> = records.iter().filter_map(|it| self.route(redrive, it)).collect();
        let mut waiting = VecDeque::from_iter(&routed);
        let most = redrive.per_second.map_or(usize::MAX, |rate| step_of(rate) as usize);
        while !waiting.is_empty() {
            if let Some(end) = self.interruption().await {
                return Ok(Some(end));
            }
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
            let began = Instant::now();
            for (target, letters) in wave {
                self.move_to(target, &letters).await?;
            }
            if let Some(rate) = redrive.per_second {
                tokio::time::sleep_until((began + Duration::from_secs(size as u64) / rate).into())
                    .await;
            }
        }
        Ok(None)
    }

    async fn move_to(&mut self, target: &Name, letters: &[&Letter<'_>]) -> Result<(), Failure> {
        let (mut confirmed, mut stop) = (vec![], None);
        let records: Vec<_> = letters.iter().map(|letter| letter.record).collect();
        for (record, delivery) in records.iter().zip(self.pass.forward(letters, target).await) {
            match delivery {
                Delivery::Confirmed => confirmed.push(*record),
                Delivery::Rejected(reason) => {
                    self.note(record, Status::Failed, format!("not sent, and kept: {reason}"));
                    stop = stop.or(Some(Failure::other(format!("{target} rejected a message"))));
                }
                Delivery::Failed(failure) => {
                    self.note(
                        record,
                        Status::Unknown,
                        format!("kept, since its send was not confirmed: {failure}"),
                    );
                    stop = stop.or(Some(failure));
                }
            }
        }
        self.counts.sent += confirmed.len() as u64;
        self.counts.sent_to.extend(confirmed.first().map(|_| target.clone()));
        for (record, outcome) in confirmed.iter().zip(self.pass.delete(&confirmed).await) {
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
                Status::Partial,
                format!("sent, but it may still be in the queue too: {failure}"),
            );
            stop = stop.or(Some(failure));
        }
        self.job.approved.record_progress(&Checkpoint {
            written: confirmed.len() as u64,
            ..Checkpoint::default()
        })?;
        stop.map_or(Ok(()), Err)
    }

    fn note(&mut self, record: &Record, status: Status, detail: String) {
        if self.items.len() < MOST_LISTED {
            self.items.push(Item {
                subject: format!("message {}", record.position),
                status,
                detail,
            });
        }
    }

    fn report(&self) {
        let (paused, elapsed) = (self.job.control() == Control::Pause, self.started.elapsed());
        let counts = &self.counts;
        let unsent = self
            .work
            .redrive
            .as_ref()
            .map_or(0, |_| counts.matched.saturating_sub(counts.sent + counts.unroutable()));
        let settled = counts.came().saturating_sub(unsent) as f64;
        self.job.pulse.send_modify(|pulse| {
            pulse.phase = if paused { "Paused." } else { "Fetching messages." }.to_owned();
            pulse.paused = paused;
            pulse.written = self.work.redrive.as_ref().map(|_| counts.sent);
            pulse.fraction =
                self.expected.count().map(|all| (settled / all.max(1) as f64).min(1.0));
            pulse.per_second =
                (elapsed.as_secs() > 0).then(|| counts.sent as f64 / elapsed.as_secs_f64());
        });
    }

    fn receipt(self, end: &End, changed: Option<Failure>) -> Receipt {
        let account = Account {
            work: self.work,
            counts: &self.counts,
            expected: self.expected,
            accepts_undecided: self.job.approved.plan().has_accepted(Risk::UndecidedRecords),
            changed,
        };
        let mut receipt = Receipt { items: self.items, ..account.receipt(end) };
        let drained = self.work.tap.as_ref().filter(|_| matches!(end, End::Drained));
        receipt.notes.extend(self.counts.filter.filter_errors.as_ref().map(filter_note));
        receipt.notes.extend(drained.map(mirror::quiet_note));
        receipt
    }
}
