//! Plans going on with a copy that stopped short.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::sync::watch;

use super::contents::Contents;
use super::dead_letter_scan::{DeadLetterScan, DeadLetterScanner};
use super::describe;
use super::duplicates::Duplicates;
use super::history::RedriveHistory;
use super::limits::MAX_IN_FLIGHT;
use super::source::{self, Input};
use crate::broker::Publish;
use crate::guard::{JournalEntry, Stage};
use crate::model::{
    ClusterRef, CopyOperation, CopyProgress, CopyPurpose, CopySource, Failure, Mend, Name,
    Operation, Plan, PlanFinding, Record, Redrive, Risk,
};
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::{Intent, ResumeIntent, undecided};
use crate::ops::{Client, Clients};
use crate::text::human::counted;
use crate::text::time;

/// How long the plan reads for a sample of what is left.
const SAMPLING: Duration = Duration::from_secs(2);

struct ResumeFacts {
    timezone: TimeZone,
    /// The cluster that is written to, with the guards that it has now.
    cluster: ClusterRef,
    /// The cluster of a source that is read through a temporary subscription.
    topic_cluster: Option<ClusterRef>,
    /// What the adapter says of the targets now.
    target_findings: Vec<PlanFinding>,
    rest: Rest,
}

/// What the run has yet to send.
enum Rest {
    /// The next records, if any were found soon.
    Replay(Contents),
    Redrive {
        queue: Name,
        redrive: Redrive,
        letters: Box<DeadLetterScan>,
        duplicates: Duplicates,
    },
}

pub async fn plan_resume(
    clients: &Clients,
    activity: &watch::Sender<String>,
    intent: ResumeIntent,
) -> Result<Planned, Failure> {
    let entry = clients.session.state.journal.entry(&intent.id)?;
    let operation = resumed_operation(&entry, &intent)?;
    activity.send_replace("Checking that the rest is still there".to_owned());
    let (writer, cluster) = clients.return_to(entry.plan.cluster()).await?;
    let (client, topic_cluster) = match &operation.source {
        CopySource::Stream { cluster, .. } => (clients.return_to(cluster).await?.0, None),
        CopySource::Subscription { cluster, .. } => {
            clients.return_to(cluster).await.map(|(client, cluster)| (client, Some(cluster)))?
        }
        CopySource::File { .. } => (writer.clone(), None),
    };
    let planner = Planner { clients, client, activity };
    let (target_findings, rest) = inspect(&planner, &writer, &entry, &operation).await?;
    let timezone = clients.session.timezone.clone();
    let facts = ResumeFacts { timezone, cluster, topic_cluster, target_findings, rest };
    let (plan, cluster) = decide(&facts, &entry, operation);
    let intent = Intent::Resume(ResumeIntent { id: entry.id.clone(), ..intent });
    Ok(Planned { target: writer, ..planner.finish(plan, cluster, intent) })
}

/// The run's operation with the user's changes, unless the run cannot be resumed.
fn resumed_operation(
    entry: &JournalEntry,
    intent: &ResumeIntent,
) -> Result<CopyOperation, Failure> {
    let id = &entry.id;
    let mut operation = match &entry.plan.operation {
        Operation::Copy(operation) if entry.is_resumable() => (**operation).clone(),
        Operation::Copy(_) if entry.stage == Stage::Running => {
            return Err(Failure::refused(format!("run {id} is still running")));
        }
        Operation::Copy(_) => return Err(Failure::refused(format!("run {id} has finished"))),
        _ => {
            return Err(Failure::refused(format!("run {id} is not a replay or a redrive"))
                .then("Make a new plan."));
        }
    };
    if entry.version == 1 && operation.selection.query.cause.is_some() {
        return Err(Failure::refused(format!("run {id} selects by a cause as weir 0.1.0 grouped them"))
            .then("Find the cause with `weir dlq causes`, and make a new plan. A redrive skips what this run has sent."));
    }
    if let Some(Mend::Edit { path, .. }) = &operation.rewrite.mend {
        return Err(Failure::refused(format!("run {id} is for one edited record"))
            .then(format!("Make a new plan. The edit is in {}.", path.display())));
    }
    operation.per_second = intent.per_second.or(operation.per_second).filter(|rate| *rate > 0);
    operation.skip_rejected |= intent.skip_rejected;
    Ok(operation)
}

async fn inspect(
    planner: &Planner<'_>,
    writer: &Client,
    entry: &JournalEntry,
    operation: &CopyOperation,
) -> Result<(Vec<PlanFinding>, Rest), Failure> {
    let (client, done) = (&planner.client, &entry.progress);
    source::check(client, &operation.source, done).await?;
    let (publish, mut findings) = (writer.broker().await?.publish()?, vec![]);
    for target in &operation.targets {
        let stream = writer.same_stream(&target.stream, target.unique_id.as_ref()).await?;
        findings.extend(publish.preflight(&stream, writer.deadline()).await?);
    }
    let rest = match (&operation.purpose, &operation.source) {
        (CopyPurpose::Redrive(redrive), CopySource::Stream { stream, .. }) => {
            let history = &RedriveHistory::of(client, stream).await?;
            let (input, resumed) = (Input::of(operation), Some((&*entry.id, done)));
            let mut redrive = redrive.clone();
            let (letters, duplicates) =
                DeadLetterScanner { planner, input, history, resumed }.run(&mut redrive).await?;
            Rest::Redrive { queue: stream.clone(), redrive, letters: letters.into(), duplicates }
        }
        (_, CopySource::Subscription { .. }) => Rest::Replay(Contents::default()),
        _ => Rest::Replay(next_records(client, publish, operation, done).await?),
    };
    Ok((findings, rest))
}

/// Also gives the cluster with all the guards that apply.
fn decide(
    facts: &ResumeFacts,
    entry: &JournalEntry,
    mut operation: CopyOperation,
) -> (Plan, ClusterRef) {
    let (earlier, done, mut cluster) = (&entry.plan, &entry.progress, facts.cluster.clone());
    let mut records = operation.records.map(|records| records.saturating_sub(done.settled()));
    let mut first_undecided = done.undecided.clone().map(|first| (1, first));
    if let Rest::Redrive { redrive, letters, .. } = &facts.rest {
        operation.purpose = CopyPurpose::Redrive(redrive.clone());
        records = Some(letters.to_send);
        first_undecided = letters.progress.undecided.clone();
    }
    let rest = CopyOperation { records, ..operation.clone() };
    let mut plan = Plan {
        title: format!("Resume run {}: {}", entry.id, earlier.title),
        facts: vec![],
        operation: Operation::Copy(Box::new(operation)),
        ..Plan::clone(earlier)
    };
    // What the run accepted stays accepted, but its targets are searched again.
    plan.findings.retain(|it| it.is_accepted() && it.risk() != Some(Risk::DuplicatesUnknown));
    if !earlier.has_accepted(Risk::FillsTarget) {
        let fills = facts.target_findings.iter().filter(|it| it.risk() == Some(Risk::FillsTarget));
        plan.findings.extend(fills.cloned());
    }
    if let Some(source) = &facts.topic_cluster {
        describe::guard_source(source, &mut cluster, &mut plan);
    }
    let started = time::show(entry.at, &facts.timezone);
    plan.fact("started", format!("{started} by {}; {}", entry.operator, entry.outcome()));
    plan.fact("confirmed", counted(done.written, "record"));
    let mut repeats_some = true;
    match &facts.rest {
        Rest::Redrive { queue, redrive, letters, duplicates } => {
            letters.describe("left", rest.skip_rejected, &mut plan);
            if !redrive.again {
                duplicates.describe(queue, letters.to_send > 0, &mut plan);
                repeats_some = !duplicates.is_whole();
            }
            letters.contents.preview.describe(&rest.rewrite, rest.skip_rejected, &mut plan);
        }
        Rest::Replay(next) => {
            plan.fact("left", describe::amount(&rest));
            next.preview.describe_sample(&mut plan);
        }
    }
    if earlier.has_accepted(Risk::ChangesNothing) || done.written > 0 {
        plan.accept(Risk::ChangesNothing);
    }
    match first_undecided.filter(|_| !earlier.has_accepted(Risk::UndecidedRecords)) {
        Some(found) => undecided::block(&found, &mut plan),
        None if rest.is_redrive() => {}
        None => undecided::warn(&rest.selection, "stops the copy", &mut plan),
    }
    describe::event_times(&rest, &mut plan);
    describe::pace(&rest, None, &mut plan);
    if repeats_some {
        let most = counted(MAX_IN_FLIGHT, "record");
        let text =
            format!("Records that were in flight when it stopped are sent again: at most {most}.");
        plan.warn("may-repeat", text);
    }
    (plan, cluster)
}

/// The first records that a replay has yet to send, if they are found soon.
async fn next_records(
    client: &Arc<Client>,
    publish: &dyn Publish,
    operation: &CopyOperation,
    done: &CopyProgress,
) -> Result<Contents, Failure> {
    let mut contents = Contents::default();
    let mut scan = Input::of(operation).open(client, done, false).await?;
    let mut to_skip = source::read_again(operation, done);
    let sampling = async {
        while let Ok(Some((records, _))) = scan.next_without_gaps().await {
            let passed = to_skip.min(records.len());
            to_skip -= passed;
            if let Some(target) = operation.targets.first().filter(|_| records.len() > passed) {
                return records[passed..].iter().for_each(|record| {
                    contents.add(publish, record, &target.stream, Record::clone)
                });
            }
        }
    };
    let _ = tokio::time::timeout(SAMPLING, sampling).await;
    contents.preview.decode(client, &operation.selection.decoding).await;
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::GuardedPlan;
    use crate::ops::write::testing::{check, cluster};

    fn operation() -> CopyOperation {
        CopyOperation {
            source: CopySource::File {
                path: "a".into(),
                sha256: String::new(),
                partitions: vec![],
            },
            selection: Default::default(),
            rewrite: Default::default(),
            targets: vec![],
            purpose: CopyPurpose::Replay { provenance: true, keep_times: false },
            records: None,
            counted: false,
            per_second: None,
            skip_rejected: false,
        }
    }

    /// A run that was planned with a warning, and that accepted `risk`.
    fn accepting(risk: Risk) -> JournalEntry {
        let mut plan = Plan::new(String::new(), "a".into(), Operation::Copy(operation().into()));
        plan.warn("out-of-order", "");
        plan.risk(risk, "");
        plan.accept(risk);
        JournalEntry {
            id: "1".into(),
            version: 2,
            at: jiff::Timestamp::now(),
            operator: String::new(),
            plan: GuardedPlan::new(plan, cluster()),
            command: vec![],
            resumed: vec![],
            progress: CopyProgress::default(),
            begun: vec![],
            returned: vec![],
            stopped: vec![],
            stage: Stage::Interrupted,
        }
    }

    fn base() -> (ResumeFacts, JournalEntry) {
        let facts = ResumeFacts {
            timezone: TimeZone::UTC,
            cluster: cluster(),
            topic_cluster: None,
            target_findings: vec![],
            rest: Rest::Replay(Contents::default()),
        };
        (facts, accepting(Risk::DuplicatesUnknown))
    }

    #[test]
    fn the_facts_decide_the_findings() {
        fn full() -> Vec<PlanFinding> {
            vec![PlanFinding::of_risk(Risk::FillsTarget, "")]
        }
        check(
            base,
            |facts, entry| decide(facts, entry, operation()).0,
            &[
                (|_, _| {}, "may-repeat"),
                (|f, _| f.target_findings = full(), "!fills-target may-repeat"),
                (
                    |f, e| (f.target_findings, *e) = (full(), accepting(Risk::FillsTarget)),
                    "fills-target may-repeat",
                ),
                (
                    |_, e| e.progress.undecided = Some(String::new()),
                    "!undecided-records may-repeat",
                ),
                (
                    |f, _| f.topic_cluster = Some(ClusterRef { read_only: true, ..cluster() }),
                    "!source-read-only may-repeat",
                ),
            ],
        );
    }
}
