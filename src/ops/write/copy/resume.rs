//! Plans going on with a copy that stopped short.

use std::sync::Arc;
use std::time::Duration;

use super::contents::Contents;
use super::ledger::Ledger;
use super::letters::Count;
use super::pump::MOST_IN_FLIGHT;
use super::{outline, replay, source};
use crate::guard::Stage;
use crate::model::{Checkpoint, CopyWork, Failure, Plan, Purpose, Risk, Source, Work};
use crate::ops::Reader;
use crate::ops::write::command::Command;
use crate::ops::write::{Draft, Planner, ResumeIntent, undecided};
use crate::text::human::counted;
use crate::text::time;

/// How long the plan reads for a sample of what is left.
const SAMPLING: Duration = Duration::from_secs(2);

pub(in crate::ops::write) async fn plan_resume(
    planner: &Planner<'_>,
    intent: ResumeIntent,
) -> Result<Draft, Failure> {
    let session = &planner.links.session;
    let entry = session.state.journal.entry(&intent.id)?;
    let (id, earlier, done) = (&entry.id, &entry.plan, &entry.progress);
    let mut work = match &earlier.work {
        Work::Copy(work) if entry.is_resumable() => work.clone(),
        Work::Copy(_) if entry.stage == Stage::Running => {
            return Err(Failure::refused(format!("run {id} is still running")));
        }
        Work::Copy(_) => return Err(Failure::refused(format!("run {id} has finished"))),
        _ => {
            return Err(Failure::refused(format!("run {id} is not a replay or a redrive"))
                .then("Plan it afresh."));
        }
    };
    if entry.version == 1 && work.selection.query.cause.is_some() {
        return Err(Failure::refused(format!("run {id} selects by a cause as weir 0.1.0 grouped them"))
            .then("Find the cause with `weir dlq causes`, and plan anew. A redrive leaves out what this run has sent."));
    }
    work.per_second = intent.per_second.or(work.per_second).filter(|rate| *rate > 0);
    work.skip_rejected |= intent.skip_rejected;

    planner.say("Checking that the rest is still there");
    let (writer, site) = planner.links.return_to(&earlier.site).await?;
    let (reader, source_site) = match &work.source {
        Source::Stream { site, .. } | Source::Tap { site, .. } => {
            planner.links.return_to(site).await?
        }
        Source::File { .. } => (writer.clone(), site.clone()),
    };
    let is_tapped = matches!(work.source, Source::Tap { .. });
    source::check(&reader, &work.source, done).await?;
    let (publish, mut room) = (writer.broker().await?.publish()?, vec![]);
    for target in &work.targets {
        let stream = writer.same_stream(&target.stream, target.incarnation.as_ref()).await?;
        room.extend(publish.vet(&stream, writer.deadline()).await?);
    }
    room.retain(|it| {
        it.risk() == Some(Risk::FillsTarget) && !earlier.has_accepted(Risk::FillsTarget)
    });

    let mut rest = (*work).clone();
    rest.records = work.records.map(|records| records.saturating_sub(done.settled()));
    let mut plan = Plan {
        title: format!("Resume run {id}: {}", earlier.title),
        site,
        facts: vec![],
        work: Work::Copy(work.clone()),
        ..earlier.clone()
    };
    // What the run accepted stays accepted, but its targets are searched again.
    plan.findings.retain(|it| it.is_accepted() && it.risk() != Some(Risk::DuplicatesUnknown));
    plan.findings.extend(room);
    if is_tapped {
        replay::guard_source(&source_site, &mut plan);
    }
    let started = time::show(entry.at, &session.timezone);
    plan.fact("started", format!("{started} by {}; {}", entry.operator, entry.outcome()));
    plan.fact("confirmed", counted(done.written, "record"));
    let mut met = done.undecided.clone().map(|first| (1, first));
    let mut repeats_some = true;
    if let (Purpose::Redrive(redrive), Source::Stream { stream, .. }) =
        (&work.purpose, &work.source)
    {
        let (ledger, mut redrive) = (Ledger::of(&reader, stream).await?, redrive.clone());
        let count = Count {
            planner,
            reader: &reader,
            work: &work,
            ledger: &ledger,
            resumed: Some((id, done)),
        };
        let (letters, duplicates) = count.with_duplicates(&mut redrive).await?;
        letters.describe("left", work.skip_rejected, &mut plan);
        if !redrive.again {
            duplicates.describe(stream, letters.to_send > 0, &mut plan);
            repeats_some = !duplicates.is_whole();
        }
        letters.contents.show_sample(&reader, &work.selection, &mut plan).await;
        (rest.records, met) = (Some(letters.to_send), letters.progress.undecided);
        plan.work = Work::Copy(Box::new(CopyWork {
            purpose: Purpose::Redrive(redrive),
            ..(*work).clone()
        }));
    } else {
        plan.fact("left", outline::amount(&rest));
        if !is_tapped {
            let next = next_records(&reader, &writer, &work, done).await?;
            next.show_sample(&reader, &work.selection, &mut plan).await;
        }
    }
    match met.filter(|_| !earlier.has_accepted(Risk::UndecidedRecords)) {
        Some(met) => undecided::block(&met, &mut plan),
        None if work.is_redrive() => {}
        None => undecided::warn(&work.selection, "stops the copy", &mut plan),
    }
    outline::state_event_times(&work, &mut plan);
    outline::state_pace(&rest, None, &mut plan);
    if repeats_some {
        let most = counted(MOST_IN_FLIGHT, "record");
        plan.warn(
            "may-repeat",
            format!(
                "Records that were on their way when it stopped are sent again: at most {most}."
            ),
        );
    }
    Command::new("resume", Some(id))
        .value("--rate", intent.per_second)
        .switch("--skip-rejected", intent.skip_rejected)
        .finish(session, &mut plan);
    Ok(Draft { source: reader, resumes: Some(id.clone()), ..Draft::on(writer, plan) })
}

/// The first records that a replay has yet to send, if they are found soon.
async fn next_records<'w>(
    reader: &Arc<Reader>,
    writer: &'w Reader,
    work: &CopyWork,
    done: &Checkpoint,
) -> Result<Contents<'w>, Failure> {
    let mut contents = Contents::new(writer.broker().await?.publish()?, false);
    let mut scan = source::open(reader, work, done, false).await?;
    let mut to_pass = source::read_again(work, done);
    let sampling = async {
        while let Ok(Some((records, _))) = scan.next_whole().await {
            let passed = to_pass.min(records.len());
            to_pass -= passed;
            if let Some(target) = work.targets.first().filter(|_| records.len() > passed) {
                return records[passed..]
                    .iter()
                    .for_each(|record| contents.add(record, &target.stream));
            }
        }
    };
    let _ = tokio::time::timeout(SAMPLING, sampling).await;
    Ok(contents)
}
