//! Adds partitions, after saying what that breaks and whether it would help.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Job;
use super::planner::Planner;
use super::sample::KeySample;
use crate::broker::Partitioner;
use crate::model::{
    Assessment, ConsumerReport, Failure, FailureKind, Operation, Plan, PlanTable, Reading, Receipt,
    Reshaping, ReshardIntent, ReshardOperation, RunStatus, Scope, Stream, StreamReport, Verdict,
};
use crate::ops::{Depth, Watcher};
use crate::text::human::{self, counted, format_reading};

/// A key is hot once it alone fills this many partitions' share, or half of the stream.
const HOT_SHARES: f64 = 1.5;
const MIN_HOT_RECORDS: usize = 20;
const READ_BACK_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct ReshardFacts {
    stream: Arc<Stream>,
    /// The number of partitions that the broker has said it would accept.
    to: usize,
    sample: Result<KeySample, Failure>,
    partitioners: &'static [Partitioner],
    assessment: Assessment,
    /// Why the broker may leave consumers out, as a clause.
    hidden_consumers: Option<String>,
}

pub async fn plan(planner: &Planner<'_>, intent: &ReshardIntent) -> Result<Plan, Failure> {
    Ok(decide(&inspect(planner, intent).await?, intent))
}

async fn inspect(planner: &Planner<'_>, intent: &ReshardIntent) -> Result<ReshardFacts, Failure> {
    let client = planner.client.clone();
    let broker = client.broker().await?;
    let capability = broker.reshard()?;
    let (name, observe) = (&intent.stream, intent.observe.unwrap_or(ReshardIntent::OBSERVE));
    let stream = client.stream(name).await?;
    let Reshaping::To(to) = intent.change else {
        return Err(Failure::usage(format!("{name} has no shards to split or merge"))
            .then("Give the new count."));
    };
    let (before, noun) = (stream.partitions.len(), stream.words.parts.noun());
    if to == before {
        return Err(Failure::refused(format!("{name} already has {}", counted(to, noun))));
    }
    capability.dry_run(&stream, to, client.deadline()).await?;

    planner.say(format!("Sampling keys, and measuring rates for {}", human::setting(observe)));
    let mut watcher = Watcher::new(&client, Scope::default(), Depth::Positions);
    let (sample, assessment) = tokio::join!(
        KeySample::take(&client, &stream),
        watcher.observe(observe, |_| Default::default())
    );
    Ok(ReshardFacts {
        assessment: assessment?,
        partitioners: broker.publish()?.partitioners(&stream),
        hidden_consumers: broker.hidden_consumers(client.deadline()).await,
        stream,
        to,
        sample,
    })
}

fn decide(facts: &ReshardFacts, intent: &ReshardIntent) -> Plan {
    let ReshardFacts { stream, sample, assessment, .. } = facts;
    let (name, noun) = (&stream.name, stream.words.parts.noun());
    let (before, to) = (stream.partitions.len(), facts.to);

    let operation = ReshardOperation {
        stream: name.clone(),
        unique_id: stream.unique_id.clone(),
        before,
        after: to,
    };
    let title = format!("Reshard {name} from {before} to {}", counted(to, noun));
    let mut plan = Plan::new(title, name.clone(), Operation::Reshard(operation));
    plan.rollback = format!("This cannot be undone: a {noun} is never removed.");
    let consumers: Vec<&ConsumerReport> = assessment
        .consumers
        .iter()
        .map(|report| &**report)
        .filter(|report| report.consumer.stream.as_ref() == Some(name))
        .collect();
    plan.affected = consumers.iter().map(|report| report.consumer.name.clone()).collect();

    plan.fact("will it help", advice(stream, sample.as_ref().ok(), &consumers));
    if let Some(report) = assessment.streams.iter().find(|report| report.stream.name == *name) {
        plan.fact("written", rates(report, intent.observe.unwrap_or(ReshardIntent::OBSERVE)));
    }
    match sample {
        Ok(sample) => describe_moving_keys(sample, facts.partitioners, (before, to), &mut plan),
        Err(failure) => plan.warn("no-key-sample", format!("No keys could be sampled: {failure}")),
    }
    warn_of_partners(stream, assessment, &mut plan);
    super::reshard_risks::check(stream, sample.as_ref().ok(), assessment, &mut plan);
    let gap = assessment.gaps.first().map(|gap| &gap.cause);
    let notices = assessment.notices.iter().filter(|_| facts.hidden_consumers.is_none());
    for cause in gap.into_iter().chain(&facts.hidden_consumers).chain(notices) {
        let cause = cause.trim_end_matches('.');
        let text = format!("There may be more consumers than are listed: {cause}.");
        plan.warn("consumers-incomplete", text);
    }
    if !consumers.is_empty() {
        plan.tables.push(table(&consumers));
        plan.warn("rebalance", format!(
            "Each consumer will rebalance. A consumer that starts a new {noun} at its end misses \
             what is written there before it notices."
        ));
    }
    plan
}

fn members(report: &ConsumerReport) -> Option<usize> {
    report.consumer.members.value().map(|members| members.len())
}

fn advice(stream: &Stream, sample: Option<&KeySample>, consumers: &[&ConsumerReport]) -> String {
    let (partitions, noun) = (stream.partitions.len(), stream.words.parts.noun());
    if let Some(sample) = sample
        && let Some((key, (_, count))) = sample.keys.iter().max_by_key(|(_, (_, count))| count)
        && let share = *count as f64 / sample.records as f64
        && *count >= MIN_HOT_RECORDS
        && share >= (HOT_SHARES / partitions as f64).min(0.5)
    {
        let key: String = String::from_utf8_lossy(key).chars().take(40).collect();
        return format!(
            "no: the one key \"{key}\" has {:.0}% of the newest {}, and a key stays in one {noun}",
            (share * 100.0).floor(),
            counted(sample.records, "record")
        );
    }
    let running = consumers.iter().filter(|report| members(report) > Some(0));
    let (full, short): (Vec<&&ConsumerReport>, Vec<_>) =
        running.partition(|report| members(report) >= Some(partitions));
    let names =
        |reports: &[&&ConsumerReport]| human::list(reports.iter().map(|r| &r.consumer.name), 3);
    let is_slower = |report: &&&ConsumerReport| {
        report
            .consume_rate
            .get()
            .zip(report.write_rate.get())
            .is_some_and(|(read, written)| read < written * 0.9)
    };
    let slow: Vec<_> = full.iter().copied().filter(is_slower).collect();
    let is_unmeasured = |report: &&&ConsumerReport| {
        report.consume_rate.get().is_none() && report.size().get() > Some(0)
    };
    let unmeasured: Vec<_> = full.iter().copied().filter(is_unmeasured).collect();
    if !slow.is_empty() {
        format!(
            "yes, if members are added too: {} has one for each {noun}, and reads slower than is written",
            names(&slow)
        )
    } else if !unmeasured.is_empty() {
        format!(
            "yes, if members are added too and it is slow: {} has one for each {noun}, but its speed is unknown until two commits are seen",
            names(&unmeasured)
        )
    } else if !full.is_empty() {
        format!(
            "only if members are added too: {} has one for each {noun}, but was not seen to fall behind",
            names(&full)
        )
    } else if !short.is_empty() {
        format!("no: there are fewer members than {noun}s in {}; add members first", names(&short))
    } else {
        "unknown: no consumer is running".to_owned()
    }
}

fn rates(report: &StreamReport, observed: Duration) -> String {
    let words = report.stream.words;
    let rate = format_reading(&report.write_rate, |rate| human::rate(*rate, words.unit));
    let skew = report
        .skew
        .map(|skew| format!("; the busiest {} takes {skew:.1}x its share", words.parts.noun()));
    format!("{rate} over {}{}", human::setting(observed), skew.unwrap_or_default())
}

fn describe_moving_keys(
    sample: &KeySample,
    rules: &[Partitioner],
    (before, after): (usize, usize),
    plan: &mut Plan,
) {
    let found = sample.rule(rules, before).map(|(rule, _)| rule);
    let Some(rule) = found.or(rules.first()).filter(|_| !sample.keys.is_empty()) else {
        return plan.fact(
            "keys that move",
            format!("no key in a sample of {}", counted(sample.records, "record")),
        );
    };
    let moves = |key: &&bytes::Bytes| (rule.place)(key, before) != (rule.place)(key, after);
    let (moving, all) = (sample.keys.keys().filter(moves).count(), sample.keys.len());
    let basis = if found.is_some() { "by" } else { "if the producers' own rule were like" };
    let share = format!(
        "{}% ({moving} of {} sampled), {basis} {}",
        moving * 100 / all,
        human::grouped(all as u64),
        rule.name
    );
    plan.fact("keys that move", share);
    if moving > 0 {
        plan.warn("keys-move", "If a key moves, its new records are read separately from its old ones, and perhaps before them.");
    }
}

/// Streams that one consumer reads with the same count are most likely joined by key.
fn warn_of_partners(stream: &Stream, assessment: &Assessment, plan: &mut Plan) {
    let reads = |report: &StreamReport| -> BTreeSet<_> {
        let awake = report.consumers.iter().filter(|(_, verdict)| *verdict != Verdict::Dormant);
        awake.map(|(name, _)| name.clone()).filter(|name| plan.affected.contains(name)).collect()
    };
    let others = assessment.streams.iter().filter(|other| {
        // Records are keyed anew on their way into a repartition topic, so it is no input to a join.
        other.stream.name != stream.name
            && !other.stream.name.ends_with("-repartition")
            && other.stream.partitions.len() == stream.partitions.len()
    });
    let partners: Vec<_> = others
        .map(|other| (&other.stream.name, reads(other)))
        .filter(|(_, shared)| !shared.is_empty())
        .map(|(name, shared)| format!("{name} (read with it by {})", human::list(shared, 2)))
        .collect();
    if !partners.is_empty() {
        plan.warn(
            "co-partitioning",
            format!(
                "It would stop being co-partitioned with {}, which breaks a join by key.",
                human::list(partners, 8)
            ),
        );
    }
}

fn table(consumers: &[&ConsumerReport]) -> PlanTable {
    let row = |report: &&ConsumerReport| {
        let unit = report.consumer.words.unit;
        let rate = |rate: &Reading<f64>| format_reading(rate, |rate| human::rate(*rate, unit));
        vec![
            report.consumer.name.to_string(),
            format_reading(&report.consumer.members, |members| members.len().to_string()),
            rate(&report.consume_rate),
            format_reading(report.size(), |size| human::amount(*size, unit)),
        ]
    };
    PlanTable::new(&["consumer", "members", "read", "backlog"], consumers.iter().map(row))
}

pub(super) async fn apply(job: &Job, operation: &ReshardOperation) -> Result<Receipt, Failure> {
    let (client, name) = (&job.target, &operation.stream);

    let stream = client.same_stream(name, operation.unique_id.as_ref()).await?;
    let count = |count| counted(count, stream.words.parts.noun());
    if stream.partitions.len() != operation.before {
        return Err(Failure::refused(format!("{name} now has {}", count(stream.partitions.len()))));
    }
    job.run.say(format!("Resharding {name}."));
    match client.broker().await?.reshard()?.apply(&job.run.approved, client.deadline()).await {
        // Without an answer it may still have been done, which reading back will tell.
        Err(failure) if failure.kind != FailureKind::Unreachable => return Err(failure),
        _ => job.run.say("Reading the layout back."),
    }
    let deadline = client.deadline();
    while Instant::now() < deadline {
        if client.stream(name).await.is_ok_and(|stream| stream.partitions.len() == operation.after)
        {
            return Ok(Receipt::new(
                RunStatus::Applied,
                format!("{name} now has {}.", count(operation.after)),
            ));
        }
        tokio::time::sleep(READ_BACK_PAUSE).await;
    }
    let summary =
        format!("{name} does not show {} yet. Check with `weir layout`.", count(operation.after));
    Ok(Receipt::new(RunStatus::Unknown, summary))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Clients;
    use crate::ops::write::testing::{check, failure};

    #[tokio::test]
    async fn the_facts_decide_the_findings() {
        let (clients, activity) = (&Clients::demo(""), &Default::default());
        let planner = Planner { clients, client: clients.open[0].clone(), activity };
        let (change, observe) = (Reshaping::To(24), Some(Duration::ZERO));
        let intent = ReshardIntent { stream: "orders".into(), change, observe };
        let mut facts = inspect(&planner, &intent).await.unwrap();
        facts.sample = Ok(KeySample::default());
        facts.assessment.gaps.clear();
        facts.assessment.notices.clear();
        check(
            || (facts.clone(), intent.clone()),
            decide,
            &[
                (|_, _| {}, "rebalance"),
                (|f, _| f.sample = Err(failure()), "no-key-sample rebalance"),
                (|f, _| f.assessment.gaps.push(failure()), "consumers-incomplete rebalance"),
                (|f, _| Arc::make_mut(&mut f.stream).name = "_schemas".into(), "!service-topic"),
                (
                    |f, _| Arc::make_mut(&mut f.stream).name = "a-changelog".into(),
                    "!stops-streams-application",
                ),
            ],
        );
    }
}
