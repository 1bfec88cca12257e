//! Plans sending dead letters back to where they failed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::dead_letter_scan::{DeadLetterScan, DeadLetterScanner};
use super::describe;
use super::duplicates::Duplicates;
use super::history::RedriveHistory;
use super::position_set::named_records;
use super::source::{self, Input};
use super::target::TargetFacts;

use crate::health::application_of;
use crate::model::provenance::ATTEMPT;
use crate::model::{
    ClusterRef, CopyOperation, CopyPurpose, CopySource, Failure, FailureKind, Name, Operation,
    Plan, PlanFinding, Redrive, Remedy, Selection,
};
use crate::ops::write::consumers::TargetConsumers;
use crate::ops::write::pace::rate_limit;
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::{Intent, PRODUCTION_REDRIVE_RATE, RedriveIntent, saved, selection};
use crate::text::human::{self, counted};

struct RedriveFacts {
    now: Timestamp,
    timezone: TimeZone,
    cluster: ClusterRef,
    source: CopySource,
    selection: Selection,
    notices: Vec<String>,
    /// What was asked for, with the copies that the search of the targets has found.
    redrive: Redrive,
    letters: DeadLetterScan,
    duplicates: Duplicates,
    /// The id of a run that is redriving the same queue now.
    running: Option<String>,
    /// Why an earlier redrive may be missing from the journal.
    journal_error: Option<Failure>,
    targets: Vec<TargetFacts>,
    keeps_headers: bool,
    consumers: TargetConsumers,
    /// The Kafka Streams applications with state in which the records may have failed.
    stateful: BTreeSet<Name>,
}

pub async fn plan_redrive(
    planner: &Planner<'_>,
    intent: RedriveIntent,
) -> Result<Planned, Failure> {
    let facts = inspect(planner, &intent).await?;
    let (plan, repeatable) = decide(&facts, &intent);
    Ok(planner.finish(plan, facts.cluster, Intent::Redrive(Box::new(repeatable))))
}

async fn inspect(planner: &Planner<'_>, intent: &RedriveIntent) -> Result<RedriveFacts, Failure> {
    let (client, copy, queue) = (&planner.client, &intent.copy, &intent.copy.request.stream);
    planner.say(format!("Opening {queue}"));
    let (cluster, broker) = (client.cluster().await?, client.broker().await?);
    let positions = broker.read()?.positions();
    let (source, notices, saved) = match &intent.file {
        Some(path) => {
            let file = saved::pin(path).await?;
            (source::of_saved(client, queue, &file).await?, vec![], Some(file))
        }
        None => source::as_of_now(client, &copy.request)
            .await
            .map(|(source, notices)| (source, notices, None))?,
    };
    let history = RedriveHistory::of(client, queue).await?;
    let mut redrive = Redrive {
        into: intent.into.clone(),
        failed_in: intent.failed_in.clone(),
        only: named_records(&intent.only, positions)?,
        saved: saved.clone(),
        again: intent.again,
        keep_times: copy.keep_times,
        ..Redrive::default()
    };
    let selection = selection::of(&copy.request);
    let input = Input {
        source: &source,
        selection: &selection,
        rewrite: &copy.rewrite,
        are_dead_letters: true,
        saved: saved.as_ref(),
        target: None,
    };
    let scanner = DeadLetterScanner { planner, input, history: &history, resumed: None };
    let (letters, duplicates) = scanner.run(&mut redrive).await?;

    let mut targets = vec![];
    for (name, (_, wanted)) in &letters.origins {
        let stream = client.stream(name).await.map_err(|failure| match failure.kind {
            FailureKind::NotFound if intent.into.is_none() => {
                failure.then("It is the origin of dead letters.").with_remedy(Remedy::ChooseTarget)
            }
            _ => failure,
        })?;
        let (wanted, sent) = (wanted.clone(), letters.contents.keys_for(name));
        targets.push(TargetFacts::inspect(planner, client, stream, wanted, copy, sent).await?);
    }
    let names = Vec::from_iter(targets.iter().map(|target| target.stream.name.clone()));
    let consumers = TargetConsumers::inspect(client, &names).await?;
    let mut stateful = BTreeSet::new();
    if letters.has_streams_letters {
        let groups = consumers
            .targets
            .iter()
            .flat_map(|(_, consumers, _)| consumers)
            .map(|it| &*it.name)
            .collect();
        let topics = broker.read()?.stream_names(client.deadline()).await?;
        let changelogs = topics.iter().filter(|topic| topic.ends_with("-changelog"));
        stateful.extend(changelogs.filter_map(|topic| application_of(topic, &groups)));
    }
    Ok(RedriveFacts {
        consumers,
        stateful,
        now: Timestamp::now(),
        timezone: client.session.timezone.clone(),
        running: history.other_running(None).map(str::to_owned),
        journal_error: history.doubt,
        keeps_headers: broker.publish()?.keeps_headers(),
        cluster,
        source,
        selection,
        notices,
        redrive,
        letters,
        duplicates,
        targets,
    })
}

/// Also gives the intent in a form that would mean the same later.
fn decide(facts: &RedriveFacts, intent: &RedriveIntent) -> (Plan, RedriveIntent) {
    let (letters, copy, queue) = (&facts.letters, &intent.copy, &intent.copy.request.stream);
    let redrive = Redrive { not_sent: letters.not_sent(), ..facts.redrive.clone() };
    let operation = CopyOperation {
        source: facts.source.clone(),
        selection: facts.selection.clone(),
        rewrite: copy.rewrite.clone(),
        targets: facts.targets.iter().map(TargetFacts::target).collect(),
        purpose: CopyPurpose::Redrive(redrive),
        records: Some(letters.to_send),
        counted: true,
        per_second: rate_limit(copy.per_second, &facts.cluster, PRODUCTION_REDRIVE_RATE),
        skip_rejected: copy.skip_rejected,
    };
    let names: Vec<_> = letters.origins.keys().cloned().collect();
    let title = if names.is_empty() {
        format!("Redrive {queue}")
    } else {
        let records = counted(letters.to_send, "record");
        format!("Redrive {records} from {queue} to {}", human::list(&names, 2))
    };
    let mut plan = Plan::new(title, queue.clone(), Operation::Copy(Box::new(operation.clone())));
    if let [only] = &names[..] {
        plan.subjects.insert(0, only.clone());
    }
    letters.describe("records", copy.skip_rejected, &mut plan);
    if letters.already_sent > 0 {
        plan.fact_with(Remedy::SendAgain, "to repeat", "redriven records are not sent again");
    }
    let file = facts.redrive.saved.as_ref().map(|saved| saved.path.clone());
    file.iter().for_each(|path| plan.fact("read from", path.display().to_string()));
    if let Some(consumer) = &intent.failed_in {
        plan.fact("failed in", consumer);
    }
    selection::describe(&facts.selection, &facts.timezone, &mut plan);
    facts.targets.iter().for_each(|target| target.describe(copy, true, &mut plan));
    if names.contains(queue) {
        let text = format!("The records would go back into {queue} itself.");
        let finding = PlanFinding::permanent_blocker("into-itself", text);
        plan.findings.push(finding.with_remedy(Remedy::ChooseTarget));
    }
    if let Some(id) = &facts.running {
        let text = format!("Run {id} is redriving {queue} now. Wait for it, or cancel it.");
        plan.block("already-running", text);
    }
    if letters.to_send > 0 {
        let change = if facts.keeps_headers {
            format!("loses its failure headers, gains {ATTEMPT} and provenance")
        } else {
            "is copied as it is".to_owned()
        };
        plan.fact("each record", format!("{change}, and stays in {queue}"));
        describe::event_times(&operation, &mut plan);
        plan.warn("out-of-order", "The records land after newer ones with the same key.");
        warn_of_state(&facts.stateful, copy.keep_times, &mut plan);
    }
    if intent.again {
        plan.warn("sent-again", "Records that were redriven before are sent again.");
    } else {
        facts.duplicates.describe(queue, letters.to_send > 0, &mut plan);
    }
    letters.contents.describe(&mut plan);
    letters.contents.preview.describe(&copy.rewrite, copy.skip_rejected, &mut plan);
    if let Some(error) = &facts.journal_error {
        let text = format!("An earlier redrive may be missing from the journal: {error}");
        plan.warn("journal-incomplete", text);
    }
    describe::pace(&operation, Some(letters.took), &mut plan);
    facts.consumers.describe(&mut plan);
    describe::ranges_table(&facts.source, &mut plan);
    describe::filter_trouble(&letters.progress, &mut plan);
    facts.notices.iter().for_each(|notice| plan.warn("source-notice", notice));
    (
        plan,
        RedriveIntent {
            copy: describe::repeatable(copy, &operation, facts.now),
            file,
            ..intent.clone()
        },
    )
}

fn warn_of_state(applications: &BTreeSet<Name>, keeps_times: bool, plan: &mut Plan) {
    if applications.is_empty() {
        return;
    }
    let names = human::list(applications, 3);
    plan.warn("counted-twice", format!("{names} keeps state in Kafka Streams. A record that changed it before it failed is counted twice."));
    if !keeps_times {
        plan.warn_with(Remedy::KeepTimes, "misses-window", format!("With the present time, a record misses its window in a join or an aggregate of {names}."));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::write::testing::{check, cluster, failure};

    fn base() -> (RedriveFacts, RedriveIntent) {
        let (stream, unique_id) = ("dlq".into(), None);
        let mut facts = RedriveFacts {
            now: Timestamp::now(),
            timezone: TimeZone::UTC,
            cluster: cluster(),
            source: CopySource::Stream { cluster: cluster(), stream, unique_id, ranges: vec![] },
            selection: Selection::default(),
            notices: vec![],
            redrive: Redrive::default(),
            letters: DeadLetterScan::default(),
            duplicates: Duplicates::default(),
            running: None,
            journal_error: None,
            targets: vec![TargetFacts::example()],
            keeps_headers: true,
            consumers: TargetConsumers::default(),
            stateful: BTreeSet::new(),
        };
        facts.letters.to_send = 1;
        (facts, RedriveIntent::new("dlq".into()))
    }

    #[test]
    fn the_facts_decide_the_findings() {
        check(
            base,
            |facts, intent| decide(facts, intent).0,
            &[
                (|_, _| {}, "out-of-order"),
                (|_, i| i.again = true, "out-of-order sent-again"),
                (|f, _| f.letters.without_headers = 1, "headers-lost out-of-order"),
                (
                    |f, _| f.stateful = ["totals".into()].into(),
                    "out-of-order counted-twice misses-window",
                ),
                (
                    |f, i| (f.stateful, i.copy.keep_times) = (["totals".into()].into(), true),
                    "!times-not-kept out-of-order counted-twice",
                ),
                (|f, _| f.letters.without_origin = 1, "!no-origin out-of-order"),
                (
                    |f, i| (f.letters.without_origin, i.copy.skip_rejected) = (1, true),
                    "set-aside out-of-order",
                ),
                (
                    |f, _| f.letters.without_payload = Some((1, "".into())),
                    "!no-payload out-of-order",
                ),
                (
                    |f, _| _ = f.letters.origins.entry("dlq".into()).or_default(),
                    "!into-itself out-of-order",
                ),
                (|f, _| f.running = Some("1".into()), "!already-running out-of-order"),
                (|f, _| f.duplicates.failures.push("".into()), "out-of-order !duplicates-unknown"),
                (|f, _| f.targets[0].keys = Err(failure()), "!partitioner-unknown out-of-order"),
            ],
        );
    }
}
