//! Plans sending the messages of a dead-letter queue back to where they failed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::plan::{MAX_HELD_BY_A_FILTER, ScanFacts, check_max_held, find, operation};
use crate::broker::QueueRequest;
use crate::model::{
    ClusterRef, Failure, Name, Operation, Plan, PlanFinding, QueueRedrive, Remedy, ScanPurpose,
};
use crate::ops::write::consumers::TargetConsumers;
use crate::ops::write::pace::rate_limit;
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::preview::Preview;
use crate::ops::write::{Intent, PRODUCTION_REDRIVE_RATE, RedriveIntent, saved, undecided};
use crate::ops::{Client, JournalEntry, RecordSource};
use crate::text::human::{self, grouped};

struct RedriveFacts {
    scan: ScanFacts,
    cluster: ClusterRef,
    /// Why the list of the queue's sources may be incomplete.
    gap: Option<Failure>,
    /// What the adapter says of those sources.
    source_findings: Vec<PlanFinding>,
    targets: Vec<Name>,
    targets_are_ordered: bool,
    /// Empty unless the targets are topics.
    consumers: TargetConsumers,
    /// How many messages of a saved file match.
    in_file: u64,
    /// A run that has sent some of the same file.
    sent_by: Option<String>,
}

pub async fn plan_redrive(
    planner: &Planner<'_>,
    mut intent: RedriveIntent,
) -> Result<Planned, Failure> {
    let facts = inspect(&planner.client, &intent).await?;
    let plan = decide(&facts, &intent);
    intent.file = facts.scan.operation.saved().map(|file| file.path.clone());
    intent.copy.per_second = per_second(&intent, &facts.cluster).or(intent.copy.per_second);
    Ok(planner.finish(plan, facts.cluster, Intent::Redrive(Box::new(intent))))
}

fn per_second(intent: &RedriveIntent, cluster: &ClusterRef) -> Option<u32> {
    rate_limit(intent.copy.per_second, cluster, PRODUCTION_REDRIVE_RATE)
}

async fn inspect(client: &Arc<Client>, intent: &RedriveIntent) -> Result<RedriveFacts, Failure> {
    let RedriveIntent { copy, into, only, hold, .. } = intent;
    let for_logs = [
        (intent.failed_in.is_some(), "choosing by consumer"),
        (copy.partitioner.is_some(), "a partitioner"),
        (copy.skip_rejected, "setting rejected records aside"),
        (copy.keep_times, "keeping times"),
    ];
    if let Some((_, what)) = for_logs.iter().find(|(is_asked, _)| *is_asked) {
        return Err(Failure::usage(format!("{what} does not work on a queue")).then("Leave it out. A filter by cause, or on .dead_letter, picks the messages of one source."));
    }
    let max_held = check_max_held(hold.unwrap_or(MAX_HELD_BY_A_FILTER))?;
    let (queue, gaps) = find(client, &copy.request, true).await?;
    let fed_by = queue.sources.iter().filter_map(|source| source.target.clone());
    let origins = BTreeSet::from_iter(fed_by.chain(queue.other_origins.clone()));
    let targets = into.clone().map_or_else(|| Vec::from_iter(origins), |into| vec![into]);
    let cluster = client.cluster().await?;
    let saved = match &intent.file {
        Some(path) => Some(saved::pin(path).await?),
        None => None,
    };
    let source = saved
        .as_ref()
        .map_or(copy.request.source.clone(), |it| RecordSource::File(it.path.clone()));
    let is_same_file = |run: &&Arc<JournalEntry>| {
        let Operation::QueueScan(scan) = &run.plan.operation else { return false };
        run.progress.written > 0
            && scan.saved().zip(saved.as_ref()).is_some_and(|(a, b)| a.sha256 == b.sha256)
    };
    let sent_by = saved.as_ref().and_then(|_| {
        let runs = client.session.state.journal.entries().unwrap_or_default().runs;
        runs.iter().find(is_same_file).map(|run| run.id.clone())
    });
    let purpose = ScanPurpose::Redrive(QueueRedrive {
        rewrite: copy.rewrite.clone(),
        saved,
        into: into.clone(),
        targets: targets.clone(),
        only: only.iter().map(|(_, id)| id.clone()).collect(),
        per_second: per_second(intent, &cluster),
    });
    let operation = operation(&queue, &copy.request, max_held, purpose, true);
    let mut scan = ScanFacts::inspect(client, queue, operation).await?;
    let in_file = scan.try_on(client, &source).await?;

    let receive = client.receive().await?;
    // The possible origins have just been listed, and are of the same kind as the queue.
    let mut targets_are_ordered = scan.queue.ordered;
    let mut consumers = TargetConsumers::default();
    if scan.operation.subscription.is_some() {
        for topic in &targets {
            client.stream(topic).await?;
        }
        consumers = TargetConsumers::inspect(client, &targets).await?;
    } else if let Some(target) = into {
        let (target, _) = receive.find(&QueueRequest::queue(target), client.deadline()).await?;
        targets_are_ordered = target.ordered;
    }
    let (gap, source_findings) = (gaps.into_iter().next(), receive.source_findings(&scan.queue));
    Ok(RedriveFacts {
        scan,
        cluster,
        gap,
        source_findings,
        targets,
        targets_are_ordered,
        consumers,
        in_file,
        sent_by,
    })
}

fn decide(facts: &RedriveFacts, intent: &RedriveIntent) -> Plan {
    let RedriveFacts { scan, targets, .. } = facts;
    let name = &intent.copy.request.stream;
    let mut plan = scan.plan(match targets.len() {
        0 => format!("Redrive {name}"),
        1 | 2 => format!("Redrive {name} to {}", human::list(targets, 2)),
        _ => format!("Redrive {name} to the origin of each message"),
    });
    if let [only] = &targets[..] {
        plan.subjects.insert(0, only.clone());
    }
    if let Some(file) = scan.operation.saved() {
        plan.fact(
            "read from",
            format!("{}, in which {} match", file.path.display(), grouped(facts.in_file)),
        );
    }
    if let Some(id) = facts.sent_by.as_ref().filter(|_| !intent.again) {
        plan.block_with(
            Remedy::SendAgain,
            "already-sent",
            format!("Run {id} has sent messages of this file."),
        );
    }
    undecided::warn(&scan.operation.selection, "makes the run partial", &mut plan);
    scan.describe_unseen(&mut plan);
    let rewrite = &intent.copy.rewrite;
    scan.preview.as_ref().unwrap_or(&Preview::default()).describe(rewrite, false, &mut plan);
    if rewrite.mend.is_some() && scan.preview.is_none() {
        plan.warn(
            "mend-untried",
            "The transform has not been tried. If it fails on a message, that message stays in the queue.",
        );
    }
    plan.findings.extend_from_slice(&facts.source_findings);
    if intent.into.is_none() {
        describe_origins(facts, &mut plan);
    }
    plan.fact("each message", scan.wording.forwarding);
    plan.fact("event times", scan.wording.times);
    let rate = per_second(intent, &facts.cluster).map(|rate| grouped(rate.into()) + " a second");
    plan.fact("rate", rate.as_deref().unwrap_or("no limit"));
    plan.rollback = "Sent messages cannot be removed. A stop between a send and its delete leaves that message in both queues.".to_owned();
    describe_targets(facts, intent.into.as_ref(), &mut plan);
    plan
}

fn describe_targets(facts: &RedriveFacts, into: Option<&Name>, plan: &mut Plan) {
    let ScanFacts { queue, operation, wording, .. } = &facts.scan;
    let name = &queue.name;
    let into_itself = |name| format!("The messages would go back into {name} itself.");
    if let Some(subscription) = &operation.subscription {
        if let Some(topic) = subscription.topic.as_ref().filter(|it| facts.targets.contains(it)) {
            plan.rule_out("into-itself", into_itself(topic));
        }
        return facts.consumers.describe(plan);
    }
    plan.affected = facts.targets.clone();
    if let Some(target) = into.filter(|_| facts.targets_are_ordered && !queue.ordered) {
        let ordered = wording.ordered;
        let text =
            format!("{target} is {ordered}, and the messages of {name} have no order or group.");
        plan.block("needs-group", text);
    }
    if facts.targets.contains(name) && operation.saved().is_none() {
        plan.rule_out("into-itself", into_itself(name));
    } else if facts.targets_are_ordered && queue.ordered {
        plan.fact("deduplication", wording.deduplication);
        plan.warn("out-of-order", "The messages land after newer ones of the same group.");
    }
}

fn describe_origins(facts: &RedriveFacts, plan: &mut Plan) {
    let (name, targets) = (&facts.scan.queue.name, &facts.targets);
    if targets.is_empty() {
        let why = match &facts.gap {
            Some(gap) => {
                format!("No origin of the messages in {name} is known, since {}.", gap.cause)
            }
            None => format!("No queue or topic is known to send its failures to {name}."),
        };
        return plan.block_with(Remedy::ChooseTarget, "no-target", why);
    }
    let among = human::list(targets, 6);
    let which = if targets.len() == 1 { among } else { format!("one of {among}") };
    plan.fact(
        "back to",
        format!("the origin that a message names, if that is {which}. Other messages stay"),
    );
    if let Some(gap) = &facts.gap {
        plan.warn("source-unknown", format!("Some origins may be missing, since {}.", gap.cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::write::testing::{check, cluster, failure};

    fn base() -> (RedriveFacts, RedriveIntent) {
        let redrive = QueueRedrive::default();
        let facts = RedriveFacts {
            scan: ScanFacts::example(ScanPurpose::Redrive(redrive)),
            cluster: cluster(),
            gap: None,
            source_findings: vec![],
            targets: vec!["jobs".into()],
            targets_are_ordered: false,
            consumers: TargetConsumers::default(),
            in_file: 0,
            sent_by: None,
        };
        (facts, RedriveIntent::new("dlq".into()))
    }

    #[test]
    fn the_facts_decide_the_findings() {
        check(
            base,
            decide,
            &[
                (|_, _| {}, ""),
                (|f, _| f.targets.clear(), "!no-target"),
                (|f, _| f.sent_by = Some("1".into()), "!already-sent"),
                (|f, _| f.targets.push("dlq".into()), "!into-itself"),
                (|f, _| f.gap = Some(failure()), "source-unknown"),
                (|f, _| f.scan.queue.overflow = Some(("x".into(), 3)), "counts-as-receive"),
                (|f, i| (f.targets_are_ordered, i.into) = (true, Some("x".into())), "!needs-group"),
                (
                    |f, _| (f.targets_are_ordered, f.scan.queue.ordered) = (true, true),
                    "out-of-order",
                ),
            ],
        );
    }
}
