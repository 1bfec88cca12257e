//! Carries out a pass: leases messages, takes those that match, and holds the rest until the end.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::mirror;
use crate::broker::{Delivery, Pass, Wanted};
use crate::model::{
    Checkpoint, Failure, Item, Name, PassWork, QueueRedrive, Receipt, Record, Status, Tap,
};
use crate::ops::Request;
use crate::ops::write::Control;
use crate::ops::write::copy::{filter_note, request_for};
use crate::ops::write::run::Job;
use crate::ops::write::step_of;
use crate::text::human::{self, counted, grouped};

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// What a browse keeps in memory.
const MOST_KEPT_BYTES: usize = 128 << 20;
const MOST_LISTED: usize = 20;

enum End {
    Drained,
    Satisfied,
    Full,
    Cancelled,
    Failed(Failure),
}

struct Tally<'a> {
    job: &'a Job,
    work: &'a PassWork,
    pass: &'a dyn Pass,
    request: Request,
    started: (Timestamp, Instant),
    seen: u64,
    matched: u64,
    sent: u64,
    deleted: u64,
    homeless: u64,
    filter_errors: Option<(u64, String)>,
    kept: Vec<Record>,
    kept_bytes: usize,
    items: Vec<Item>,
}

pub(in crate::ops::write) async fn apply(job: &Job, work: &PassWork) -> Result<Receipt, Failure> {
    let (reader, lease) = (&job.target, job.target.lease().await?);
    let depth = match &work.tap {
        None => reader.same_stream(&work.queue, work.incarnation.as_ref()).await?.depth.get(),
        Some(Tap { subscription: Some(name), .. }) => {
            lease.find(&Wanted::queue(name), reader.deadline()).await?.0.messages.get()
        }
        Some(_) => None,
    };
    let pass = lease.open(&job.approved, reader.session.timeout).await?;
    let mut tally = Tally {
        job,
        work,
        pass: &*pass,
        request: Request {
            needs_schemas: work.redrive.is_some(),
            ..request_for(&work.selection, work.queue.clone())
        },
        started: (Timestamp::now(), Instant::now()),
        seen: 0,
        matched: 0,
        sent: 0,
        deleted: 0,
        homeless: 0,
        filter_errors: None,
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
        end = tally.run(depth) => end.unwrap_or_else(End::Failed),
        never = renewals => never,
    };
    job.say(match work.is_mirrored() {
        true => "Removing the temporary subscription.",
        false => "Releasing the messages that are held.",
    });
    let released = pass.release().await;
    if work.redrive.is_none() {
        reader.keep_browsed(&work.queue, std::mem::take(&mut tally.kept));
    }
    let mut receipt = tally.receipt(&end, depth);
    if let Err(failure) = released {
        receipt.status =
            if receipt.status == Status::Applied { Status::Partial } else { receipt.status };
        receipt.notes.push(match work.is_mirrored() {
            true => mirror::leftover_note(&failure),
            false => format!("{}: {failure}", lease.terms().unreleased),
        });
    }
    Ok(receipt)
}

impl Tally<'_> {
    async fn run(&mut self, depth: Option<u64>) -> Result<End, Failure> {
        let redrive = self.work.redrive.as_ref();
        let named = redrive.map(|redrive| redrive.only.len() as u64).filter(|count| *count > 0);
        let limit = self.work.selection.limit.into_iter().chain(named).min().unwrap_or(u64::MAX);
        let is_filtered = named.is_some()
            || !self.request.query.is_empty()
            || self.request.window != Default::default();
        let step = redrive.and_then(|redrive| redrive.per_second).map(step_of);
        loop {
            self.report(depth);
            let held = if self.work.is_mirrored() { 0 } else { self.seen - self.deleted };
            let room = (self.work.most_held as u64).saturating_sub(held);
            let is_satisfied = self.matched >= limit;
            let is_settled = redrive.is_none() || self.sent + self.homeless >= self.matched;
            match self.job.control() {
                Control::Cancel if is_satisfied && is_settled => return Ok(End::Satisfied),
                Control::Cancel => return Ok(End::Cancelled),
                _ if is_satisfied => return Ok(End::Satisfied),
                Control::Pause => {
                    self.job.control_leaves(Control::Pause).await;
                    continue;
                }
                Control::Go if room == 0 || self.kept_bytes >= MOST_KEPT_BYTES => {
                    return Ok(End::Full);
                }
                Control::Go => {}
            }
            // Each message that is leased has its count raised, so no more are than can be used.
            let usable =
                (!is_filtered).then(|| step.map_or(u64::MAX, u64::from).min(limit - self.matched));
            let most = usable.unwrap_or(room).min(room) as usize;
            let Some(records) = self.pass.receive(most).await? else { return Ok(End::Drained) };
            self.seen += records.len() as u64;
            let mut matches = self.matches(records).await?;
            matches.truncate(usize::try_from(limit - self.matched).unwrap_or(usize::MAX));
            self.matched += matches.len() as u64;
            match redrive {
                Some(redrive) => self.redrive(redrive, matches).await?,
                None => {
                    self.kept_bytes += matches.iter().map(Record::size).sum::<usize>();
                    self.kept.extend(matches);
                }
            }
        }
    }

    async fn matches(&mut self, mut records: Vec<Record>) -> Result<Vec<Record>, Failure> {
        if let Some(QueueRedrive { only, .. }) = &self.work.redrive {
            // One that was sent since the start may be this pass's own copy, which failed again.
            records.retain(|record| {
                record.time.is_none_or(|time| time < self.started.0)
                    && (only.is_empty() || only.iter().any(|id| id == record.position.as_str()))
            });
        }
        self.job.target.sift(records, &self.request, &mut self.filter_errors).await
    }

    /// In waves of one message a key, so that none can overtake one that fails.
    async fn redrive(
        &mut self,
        redrive: &QueueRedrive,
        records: Vec<Record>,
    ) -> Result<(), Failure> {
        let conventions = self.job.target.conventions();
        let mut waiting = VecDeque::new();
        for record in &records {
            let origin = || Some(conventions.explain(record)?.stream?.into());
            match redrive
                .into
                .clone()
                .or_else(origin)
                .filter(|name: &Name| redrive.targets.contains(name))
            {
                Some(target) => waiting.push_back((target, record)),
                None => self.homeless += 1,
            }
        }
        let most = redrive.per_second.map_or(usize::MAX, |rate| step_of(rate) as usize);
        while !waiting.is_empty() && self.job.control() != Control::Cancel {
            let (mut wave, mut keys, mut size) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new(), 0);
            waiting.retain(|(target, record)| {
                let goes =
                    size < most && record.key.as_ref().is_none_or(|key| keys.insert(key.clone()));
                if goes {
                    wave.entry(target.clone()).or_default().push(*record);
                    size += 1;
                }
                !goes
            });
            let began = Instant::now();
            for (target, records) in wave {
                self.move_to(&target, &records).await?;
            }
            if let Some(rate) = redrive.per_second {
                tokio::time::sleep_until((began + Duration::from_secs(size as u64) / rate).into())
                    .await;
            }
        }
        Ok(())
    }

    async fn move_to(&mut self, target: &Name, records: &[&Record]) -> Result<(), Failure> {
        let (mut confirmed, mut stop) = (vec![], None);
        for (record, delivery) in records.iter().zip(self.pass.forward(records, target).await) {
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
        self.sent += confirmed.len() as u64;
        for (record, outcome) in confirmed.iter().zip(self.pass.delete(&confirmed).await) {
            let failure = match outcome {
                Delivery::Confirmed => {
                    self.deleted += 1;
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

    fn report(&self, depth: Option<u64>) {
        let (paused, elapsed) = (self.job.control() == Control::Pause, self.started.1.elapsed());
        self.job.pulse.send_modify(|pulse| {
            pulse.phase = if paused { "Paused." } else { "Fetching messages." }.to_owned();
            pulse.paused = paused;
            pulse.written = self.work.redrive.as_ref().map(|_| self.sent);
            pulse.fraction = depth.map(|depth| (self.seen as f64 / depth.max(1) as f64).min(1.0));
            pulse.per_second =
                (elapsed.as_secs() > 0).then(|| self.sent as f64 / elapsed.as_secs_f64());
        });
    }

    fn receipt(mut self, end: &End, depth: Option<u64>) -> Receipt {
        let (tap, is_mirrored) = (self.work.tap.as_ref(), self.work.is_mirrored());
        let queue = tap.and_then(|tap| tap.subscription.as_ref()).unwrap_or(&self.work.queue);
        let released = if is_mirrored { 0 } else { self.seen - self.deleted };
        let has_window = self.request.window != Default::default();
        let done = match &self.work.redrive {
            Some(redrive) => format!(
                "{} confirmed {}; {} deleted from {queue}, and {} released",
                human::list(&redrive.targets, 3),
                counted(self.sent, "message"),
                grouped(self.deleted),
                grouped(released)
            ),
            None => format!(
                "{} seen{}, of which {} matched",
                counted(self.seen, "message"),
                if is_mirrored { "" } else { " and released" },
                grouped(self.matched)
            ),
        };
        // The count is approximate, so a shortfall counts only where holding could explain it.
        let unreached = depth
            .map(|depth| depth.saturating_sub(self.seen))
            .filter(|count| *count > 0 && released > 0);
        let (status, summary) = match (end, unreached) {
            (End::Failed(failure), _) if self.sent == 0 && self.kept_bytes == 0 => {
                (Status::Failed, format!("Stopped: {failure} So far {done}."))
            }
            (End::Failed(failure), _) => {
                (Status::Partial, format!("Stopped: {failure} So far {done}."))
            }
            (End::Cancelled, _) => (Status::Cancelled, format!("So far {done}.")),
            (End::Full, _) if self.kept_bytes >= MOST_KEPT_BYTES => (
                Status::Partial,
                format!(
                    "Stopped at {}: {done}. Narrow the window or the filter.",
                    human::bytes(MOST_KEPT_BYTES as u64)
                ),
            ),
            (End::Drained, _)
                if tap.is_some() && !has_window && self.seen == 0 && depth > Some(0) =>
            {
                (
                    Status::Partial,
                    format!(
                        "No message came, though the metrics count about {}.",
                        grouped(depth.unwrap_or(0))
                    ),
                )
            }
            (End::Full, _) if self.homeless > 0 => (
                Status::Partial,
                format!("Stopped with too many held that name no source: {done}."),
            ),
            (End::Full, None) if depth.is_some() && self.sent == 0 => {
                (Status::Applied, format!("Done: {done}."))
            }
            (End::Full, _) => (
                Status::Partial,
                format!("Stopped with as many held as it may hold: {done}. --hold raises that."),
            ),
            (End::Drained, Some(count)) => (
                Status::Partial,
                format!(
                    "About {} did not come, such as those behind a held one of their group: {done}.",
                    counted(count, "message")
                ),
            ),
            _ if self.homeless > 0 => {
                (Status::Partial, format!("Done, but not for every match: {done}."))
            }
            (End::Drained | End::Satisfied, _) => (Status::Applied, format!("Done: {done}.")),
        };
        let homeless = (self.homeless > 0).then(|| {
            format!(
                "The source of {} is not known. --into names a target for them.",
                counted(self.homeless, "message")
            )
        });
        let quiet = tap.filter(|_| matches!(end, End::Drained)).map(mirror::quiet_note);
        let notes = [homeless, self.filter_errors.as_ref().map(filter_note), quiet];
        Receipt {
            status,
            summary,
            items: std::mem::take(&mut self.items),
            notes: notes.into_iter().flatten().collect(),
        }
    }
}
