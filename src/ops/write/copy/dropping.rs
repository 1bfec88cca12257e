//! Drops dead letters of a log. It cannot remove them, so they are saved, and marked in the journal
//! as dealt with.

use std::sync::Arc;

use jiff::Timestamp;

use super::describe;
use super::history::RedriveHistory;
use super::position_set::{add_to_runs, named_records};
use super::selector::{Choice, RedriveSelector};
use super::source::{self, Input};
use crate::guard::JournalEntry;
use crate::model::{
    CopyProgress, CopySource, DropOperation, Failure, Name, Operation, Plan, PositionRuns, Receipt,
    Record, Redrive, Rewrite, Risk, RunStatus,
};
use crate::ops::write::job::Job;
use crate::ops::write::pace::{Done, Meter};
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::preview::Preview;
use crate::ops::write::{DropIntent, Intent, saved, selection, undecided};
use crate::ops::{Client, NewFile, Scan, ScanProgress};
use crate::payload::Prepared;
use crate::text::human::{counted, grouped};

/// The dead letters that a drop takes, a batch at a time.
struct Junk<'a> {
    scan: Scan<Vec<Prepared>>,
    selector: RedriveSelector<'a>,
    allowance: u64,
    /// How many match, and have been redriven or dropped before.
    dealt_with: u64,
    progress: ScanProgress,
}

impl<'a> Junk<'a> {
    async fn open(
        client: &'a Arc<Client>,
        operation: &DropOperation,
        queue: &Name,
    ) -> Result<Self, Failure> {
        let DropOperation { source, selection, failed_in, only, .. } = operation;
        let rewrite = &Rewrite::default();
        let input =
            Input { source, selection, rewrite, are_dead_letters: true, saved: None, target: None };
        let wanted =
            Redrive { failed_in: failed_in.clone(), only: only.clone(), ..Redrive::default() };
        let (history, positions) =
            (RedriveHistory::of(client, queue).await?, client.broker().await?.read()?.positions());
        Ok(Self {
            scan: input.open(client, &CopyProgress::default(), false).await?,
            selector: RedriveSelector::new(
                &wanted,
                &history,
                &PositionRuns::new(),
                positions,
                client.conventions(),
            ),
            allowance: selection.limit.unwrap_or(u64::MAX),
            dealt_with: 0,
            progress: ScanProgress::default(),
        })
    }

    async fn next(&mut self) -> Result<Option<Vec<Record>>, Failure> {
        if self.allowance == 0 {
            return Ok(None);
        }
        let Some((found, progress)) = self.scan.next_without_gaps().await? else { return Ok(None) };
        self.progress = progress;
        let mut taken = vec![];
        for item in found {
            match self.selector.choose(&item) {
                _ if self.allowance == 0 => break,
                Choice::AlreadySent | Choice::Dropped => self.dealt_with += 1,
                choice if choice.is_taken() => {
                    self.allowance -= 1;
                    taken.push(item.stored);
                }
                _ => {}
            }
        }
        Ok(Some(taken))
    }
}

pub async fn plan_drop(planner: &Planner<'_>, intent: DropIntent) -> Result<Planned, Failure> {
    let (client, queue) = (&planner.client, &intent.request.stream);
    planner.say(format!("Opening {queue}"));
    let (source, notices) = source::as_of_now(client, &intent.request).await?;
    let mut operation = DropOperation {
        only: named_records(&intent.only, client.broker().await?.read()?.positions())?,
        selection: selection::of(&intent.request),
        failed_in: intent.failed_in.clone(),
        records: 0,
        source,
    };
    let (mut junk, mut preview) =
        (Junk::open(client, &operation, queue).await?, Preview::default());
    while let Some(records) = junk.next().await? {
        operation.records += records.len() as u64;
        records.into_iter().for_each(|record| preview.add(&record.into(), queue, Record::clone));
        planner.say(format!("Counting: {} scanned", grouped(junk.progress.scanned)));
    }
    preview.decode(client, &operation.selection.decoding).await;

    let title = format!("Drop {} from {queue}", counted(operation.records, "record"));
    let mut plan = Plan::new(title, queue.clone(), Operation::Drop(Box::new(operation.clone())));
    plan.fact("records", grouped(operation.records));
    if junk.dealt_with > 0 {
        plan.fact("left out", format!("{} already redriven or dropped", grouped(junk.dealt_with)));
    }
    intent.failed_in.iter().for_each(|consumer| plan.fact("failed in", consumer));
    selection::describe(&operation.selection, &client.session.timezone, &mut plan);
    plan.fact("each record", format!("stays in {queue}, since a log cannot remove one. weir on this machine no longer counts or redrives it"));
    plan.undoable = operation.records > 0;
    plan.rollback =
        format!("{}, and `weir undo` makes them count as waiting again.", saved::HOW_TO_UNDO);
    preview.describe_sample(&mut plan);
    describe::ranges_table(&operation.source, &mut plan);
    describe::filter_trouble(&junk.progress, &mut plan);
    notices.iter().for_each(|notice| plan.warn("source-notice", notice));

    let request =
        describe::repeatable_request(&intent.request, &operation.source, Timestamp::now());
    let intent = Intent::Drop(Box::new(DropIntent { request, ..intent }));
    Ok(planner.finish(plan, client.cluster().await?, intent))
}

/// Its entry in the journal is all that it changes.
pub fn plan_undrop(entry: &JournalEntry, done: &DropOperation) -> Plan {
    let operation = DropOperation { records: entry.progress.written, ..done.clone() };
    let records = counted(operation.records, "record");
    let title = format!("count {records} of {} as waiting again", entry.plan.subject());
    let mut plan =
        Plan::new(title, entry.plan.subject().into(), Operation::Drop(Box::new(operation)));
    plan.rollback = "Drop them again.".to_owned();
    plan
}

pub async fn apply_drop(job: &Job, operation: &DropOperation) -> Result<Receipt, Failure> {
    let (client, approved, planned) = (&job.source, &job.run.approved, operation.records);
    let CopySource::Stream { stream: queue, .. } = &operation.source else {
        return Err(Failure::refused("the plan is of another kind"));
    };
    if approved.plan().undoes.is_some() {
        let summary = format!("{queue} has {} waiting again.", counted(planned, "more record"));
        return Ok(Receipt::new(RunStatus::Applied, summary));
    }
    source::check(client, &operation.source, &CopyProgress::default()).await?;
    let _only_run = RedriveHistory::lock(client, &operation.source, approved.id()).await?;
    let positions = client.broker().await?.read()?.positions();
    let path = saved::dropped_file(&client.session.state.journal, approved.id());
    let (mut junk, mut file) =
        (Junk::open(client, operation, queue).await?, NewFile::create(&path)?);

    let (mut dropped, mut meter) = (0, Meter::new());
    let dropping = async {
        while !job.run.is_cancelled()
            && let Some(records) = junk.next().await?
        {
            let mut change =
                CopyProgress { written: records.len() as u64, ..CopyProgress::default() };
            records.iter().for_each(|it| {
                add_to_runs(&mut change.redriven, positions, &it.partition, &it.position)
            });
            if !records.is_empty() {
                file.append_records(&records).and_then(|()| file.sync())?;
                approved.record_progress(&change)?;
                dropped += change.written;
            }
            let fraction = Some((dropped as f64 / planned.max(1) as f64).min(1.0));
            meter.report(&job.run, "Saving.", Done { written: Some(dropped), fraction });
        }
        Ok::<_, Failure>(())
    };
    let outcome = dropping.await;

    let done = format!("{} of {queue} saved, and marked as dropped", counted(dropped, "record"));
    let undecided = junk.progress.undecided.as_ref();
    let is_sure = undecided.is_none() || approved.plan().has_accepted(Risk::UndecidedRecords);
    let (status, summary) = match outcome {
        Err(failure) if dropped == 0 => return Err(failure),
        Err(failure) => (RunStatus::Partial, format!("Stopped: {failure} So far {done}.")),
        Ok(()) if job.run.is_cancelled() && dropped < planned => {
            (RunStatus::Cancelled, format!("So far {done}."))
        }
        Ok(()) if dropped < planned || !is_sure => (
            RunStatus::Partial,
            format!("The plan counted {}. Ended with {done}.", grouped(planned)),
        ),
        Ok(()) => (RunStatus::Applied, format!("Done: {done}.")),
    };
    let notes = (dropped > 0).then(|| saved::note(queue, &path)).into_iter();
    let notes = notes.chain(undecided.map(|found| undecided::note(found, "record"))).collect();
    Ok(Receipt { notes, ..Receipt::new(status, summary) })
}
