//! Plans the republishing of a window, or of an export file.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::contents::Contents;
use super::describe;
use super::source::{self, Input};
use super::target::{BY_SOURCE, TargetFacts, WantedPartitions};
use super::trial_read::TrialRead;
use crate::broker::{QueueFacts, SubscriptionFacts};
use crate::model::provenance::{OPERATOR, RUN, SOURCE, SOURCE_TIME};
use crate::model::{
    ClusterRef, CopyOperation, CopyProgress, CopyPurpose, CopySource, Failure, Name, Operation,
    Plan, Record, Risk, Selection, Stream,
};
use crate::ops::Client;
use crate::ops::read::digest;
use crate::ops::write::consumers::TargetConsumers;
use crate::ops::write::pace::rate_limit;
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::queue::{self, temporary};
use crate::ops::write::{Intent, PRODUCTION_REPLAY_RATE, ReplayIntent, selection, undecided};
use crate::payload::Prepared;
use crate::registry;
use crate::text::{human, time};

struct ReplayFacts {
    now: Timestamp,
    timezone: TimeZone,
    /// The cluster that is written to.
    cluster: ClusterRef,
    source: CopySource,
    selection: Selection,
    notices: Vec<String>,
    /// Set where the source is a topic, which is read through a temporary subscription.
    topic: Option<(QueueFacts, SubscriptionFacts)>,
    /// Set where the source is a log and the window has a start: the log, and whether its records
    /// expire by age alone.
    retention: Option<(Arc<Stream>, bool)>,
    /// The most records that the source can have, where positions count them.
    room: Option<u64>,
    trial: TrialRead,
    contents: Contents,
    target: TargetFacts,
    keeps_headers: bool,
    consumers: TargetConsumers,
    /// Whether both connections have the same schema registry, if that is known.
    shares_registry: Option<bool>,
}

pub async fn plan_replay(
    planner: &Planner<'_>,
    mut intent: ReplayIntent,
) -> Result<Planned, Failure> {
    // A topic has no positions, so only a time can end its window.
    if is_from_topic(&planner.client, &intent).await? {
        let (window, now) = (&mut intent.copy.request.window, Timestamp::now());
        window.to = Some(window.to.map_or(now, |to| to.min(now)));
    }
    let writer = match &intent.into_connection {
        Some(name) => planner.clients.named(name)?,
        None => planner.client.clone(),
    };
    let facts = inspect(planner, &writer, &intent).await?;
    let (plan, cluster, repeatable) = decide(&facts, &intent);
    Ok(Planned {
        target: writer,
        ..planner.finish(plan, cluster, Intent::Replay(Box::new(repeatable)))
    })
}

async fn is_from_topic(client: &Client, intent: &ReplayIntent) -> Result<bool, Failure> {
    Ok(intent.file.is_none() && client.is_queue(&intent.copy.request.stream).await?)
}

async fn inspect(
    planner: &Planner<'_>,
    writer: &Arc<Client>,
    intent: &ReplayIntent,
) -> Result<ReplayFacts, Failure> {
    let ReplayIntent { copy, file, into, .. } = intent;
    let (client, request) = (&planner.client, &copy.request);
    let mut topic = None;
    if is_from_topic(client, intent).await? {
        let (queue, _) = queue::find(client, request, false).await?;
        topic = queue.subscription_facts.clone().map(|facts| (queue, facts));
    }
    planner.say("Finding the window and the target");
    let target = async {
        let publish = writer.broker().await?.publish()?;
        Ok((publish, writer.cluster().await?, writer.stream(into).await?))
    };
    let (publish, cluster, stream) =
        target.await.map_err(|failure: Failure| match intent.into_connection {
            Some(_) => failure.about(&format!("the target, {}", writer.connection())),
            None => failure,
        })?;
    let (source, notices) = match (file, &topic) {
        (Some(path), _) => {
            let partitions = request.partitions.iter().map(ToString::to_string).collect();
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            (CopySource::File { sha256: digest(&path).await?, path, partitions }, vec![])
        }
        (None, Some((_, facts))) => {
            let (cluster, subscription) = (client.cluster().await?, facts.source.clone());
            (CopySource::Subscription { cluster, subscription }, vec![])
        }
        (None, None) => source::as_of_now(client, request).await?,
    };
    let selection = selection::of(request);
    let mut contents = Contents::new(stream.is_compacted());
    let (mut trial, mut room) = (TrialRead::default(), None);
    if topic.is_none() {
        let input = Input {
            source: &source,
            selection: &selection,
            rewrite: &copy.rewrite,
            are_dead_letters: false,
            saved: None,
            target: Some(into),
        };
        let add = |item: &Prepared| contents.add(publish, item, into, Record::clone);
        // A broken line, or a record that cannot be mended, must stop the plan and not the copy.
        let is_whole = intent.count || file.is_some() || copy.rewrite.mend.is_some();
        trial = TrialRead::take(planner, input, is_whole, add).await?;
        room = source::room(&source::left(client, &source, &CopyProgress::default()).await?);
    }
    let mut retention = None;
    if let (CopySource::Stream { stream, .. }, Some(_)) = (&source, selection.from) {
        let expires_by_age = client.broker().await?.read()?.expires_by_age(stream);
        retention = Some((client.stream(stream).await?, expires_by_age));
    }
    let mut wanted = wanted_partitions(&source, &trial, &cluster, intent);
    wanted.extend(contents.has_new_keys.then_some(None));
    let target =
        TargetFacts::inspect(planner, writer, stream, wanted, copy, contents.keys_for(into))
            .await?;
    contents.preview.decode(client, &selection.decoding).await;
    Ok(ReplayFacts {
        consumers: TargetConsumers::inspect(writer, std::slice::from_ref(&target.stream.name))
            .await?,
        now: Timestamp::now(),
        timezone: client.session.timezone.clone(),
        keeps_headers: publish.keeps_headers(),
        shares_registry: registry::is_shared(&client.connection, &writer.connection),
        cluster,
        source,
        selection,
        notices,
        topic,
        retention,
        room,
        trial,
        contents,
        target,
    })
}

/// Records keep their partitions when they go back into their own stream, or when that is asked for.
fn wanted_partitions(
    source: &CopySource,
    trial: &TrialRead,
    target: &ClusterRef,
    intent: &ReplayIntent,
) -> WantedPartitions {
    let (is_own, partitions) = match source {
        CopySource::Stream { cluster, stream, ranges, .. } => (
            cluster.is_same_cluster(target) && *stream == intent.into,
            ranges.iter().map(|range| Some(range.partition.clone())).collect(),
        ),
        CopySource::Subscription { .. } => (false, WantedPartitions::new()),
        CopySource::File { .. } => {
            (trial.streams.iter().all(|it| *it == intent.into), trial.partitions.clone())
        }
    };
    let keeps = is_own || intent.copy.partitioner.as_deref() == Some(BY_SOURCE);
    if keeps { partitions } else { [None].into() }
}

/// Also gives the cluster with all the guards that apply, and the intent in a form that would mean
/// the same later.
fn decide(facts: &ReplayFacts, intent: &ReplayIntent) -> (Plan, ClusterRef, ReplayIntent) {
    let ReplayFacts { source, selection, trial, contents, target, .. } = facts;
    let ReplayIntent { copy, into, provenance, .. } = intent;
    let mut cluster = facts.cluster.clone();
    let count = trial.count(selection.limit);
    let operation = CopyOperation {
        source: source.clone(),
        selection: selection.clone(),
        rewrite: copy.rewrite.clone(),
        targets: vec![target.target()],
        purpose: CopyPurpose::Replay { provenance: *provenance, keep_times: copy.keep_times },
        records: count.or(facts.room).into_iter().chain(selection.limit).min(),
        counted: count.is_some(),
        per_second: rate_limit(copy.per_second, &cluster, PRODUCTION_REPLAY_RATE),
        skip_rejected: copy.skip_rejected,
    };
    let is_whole = operation.counted && facts.topic.is_none();
    let is_other_cluster =
        matches!(source, CopySource::Stream { cluster: own, .. } if !own.is_same_cluster(&cluster));
    let (origin, file) = match (source, &facts.topic) {
        (CopySource::File { path, .. }, _) => (path.display().to_string(), Some(path.clone())),
        (CopySource::Stream { cluster: own, stream, .. }, _) if is_other_cluster => {
            (format!("{stream} of {}", own.connection), None)
        }
        (_, Some((queue, _))) => (queue.name.to_string(), None),
        (_, None) => (copy.request.stream.to_string(), None),
    };
    let title = format!("Replay {origin} into {into}");
    let mut plan = Plan::new(title, into.clone(), Operation::Copy(Box::new(operation.clone())));
    plan.fact("records", describe::amount(&operation));
    selection::describe(selection, &facts.timezone, &mut plan);
    if let (Some((queue, subscription)), CopySource::Subscription { cluster: own, .. }) =
        (&facts.topic, source)
    {
        temporary::describe(queue, subscription, selection, facts.now, &mut plan);
        let first =
            "the messages are fetched into a file beside the journal, until the copy is done";
        plan.fact("first", first);
        describe::guard_source(own, &mut cluster, &mut plan);
    }
    describe_retention(facts, &mut plan);
    target.describe(copy, is_whole, &mut plan);
    contents.describe(&mut plan);
    contents.preview.describe(&copy.rewrite, copy.skip_rejected, &mut plan);
    if facts.topic.is_some() && copy.rewrite.mend.is_some() {
        plan.warn(
            "mend-untried",
            "The transform has not been tried. If it fails on a message, the copy stops there.",
        );
    }
    if facts.topic.is_some() {
        plan.fact("sample", "none, since a topic can be read only through a subscription");
    }
    describe::event_times(&operation, &mut plan);
    if facts.keeps_headers {
        describe_changes(intent, &target.stream, &mut plan)
    } else {
        describe_losses(into, contents.has_headers, is_whole, &mut plan)
    }
    describe::pace(&operation, trial.reading_time(selection.limit, facts.room), &mut plan);
    facts.consumers.describe(&mut plan);
    describe::ranges_table(source, &mut plan);
    describe::filter_trouble(&trial.progress, &mut plan);
    if !is_whole {
        undecided::warn(selection, "stops the copy", &mut plan);
    }
    facts.notices.iter().for_each(|notice| plan.warn("source-notice", notice));
    describe_registries(facts, is_other_cluster, is_whole, &mut plan);
    let copy = describe::repeatable(copy, &operation, facts.now);
    (plan, cluster, ReplayIntent { copy, file, count: false, ..intent.clone() })
}

fn describe_registries(
    facts: &ReplayFacts,
    is_other_cluster: bool,
    is_whole: bool,
    plan: &mut Plan,
) {
    let registries = match facts.shares_registry {
        Some(false) => Some("The two connections have different schema registries"),
        None if is_other_cluster => Some("The two clusters may have different schema registries"),
        _ => None,
    };
    match registries {
        Some(differ) if facts.contents.names_schemas => plan.risk(
            Risk::OtherRegistry,
            format!("{differ}. These records carry schema ids, which are copied unchanged and may mean other schemas there."),
        ),
        Some(differ) if !is_whole => plan.warn(
            "registries-differ",
            format!("{differ}. No record that was scanned carries a schema id."),
        ),
        _ => {}
    }
}

fn describe_retention(facts: &ReplayFacts, plan: &mut Plan) {
    let (CopySource::Stream { ranges, .. }, Some(from), Some((stream, expires_by_age))) =
        (&facts.source, facts.selection.from, &facts.retention)
    else {
        return;
    };
    let kept_for = stream.retention.value().and_then(|retention| retention.time);
    let cut = ranges.iter().filter(|range| {
        if *expires_by_age {
            return kept_for
                .is_some_and(|kept| facts.now.duration_since(from).unsigned_abs() > kept);
        }
        // Where the window's first record is the oldest kept, older ones of the window may have gone.
        let start =
            stream.partition(&range.partition).and_then(|partition| partition.start.value());
        start.is_some_and(|start| start.as_str() == range.from && start.count() != Some(0))
    });
    let cut: Vec<_> = cut.map(|range| format!("{}/{}", stream.name, range.partition)).collect();
    if !cut.is_empty() {
        plan.fact("retention", "may no longer cover the window");
        plan.warn("beyond-retention", format!(
            "Retention may have removed the start of the window: {} kept nothing from before {}.",
            human::list(cut, 4),
            time::show(from, &facts.timezone)
        ));
    } else if stream.is_compacted() {
        plan.fact(
            "retention",
            "covers the window, but compaction may have removed records from it",
        );
    } else {
        plan.fact("retention", "covers the window");
    }
}

fn describe_changes(intent: &ReplayIntent, target: &Stream, plan: &mut Plan) {
    let headers = if intent.provenance {
        [SOURCE, SOURCE_TIME, RUN, OPERATOR].join(", ")
    } else {
        "no header".to_owned()
    };
    plan.fact("each record", format!("gains {headers}"));
    if intent.copy.keep_times
        && target.retention.value().is_some_and(|retention| retention.time.is_some())
    {
        plan.warn(
            "expires-sooner",
            format!("With their old times, the records expire from {} sooner.", target.name),
        );
    }
}

/// For a target whose records are only a key and a value.
fn describe_losses(into: &Name, has_headers: bool, is_whole: bool, plan: &mut Plan) {
    plan.fact("each record", "has no headers, so nothing says where it came from");
    if has_headers || !is_whole {
        let have = if has_headers { "have" } else { "may have" };
        plan.warn(
            "headers-dropped",
            format!("The records {have} headers, which {into} cannot hold. They are dropped."),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Reading, Retention, Scope};
    use crate::ops::write::testing::{check, cluster, copy_of, failure};

    fn base() -> (ReplayFacts, ReplayIntent) {
        let mut facts = ReplayFacts {
            now: Timestamp::now(),
            timezone: TimeZone::UTC,
            cluster: cluster(),
            source: CopySource::File {
                path: "a".into(),
                sha256: String::new(),
                partitions: vec![],
            },
            selection: Selection::default(),
            notices: vec![],
            topic: None,
            retention: None,
            room: None,
            trial: TrialRead::default(),
            contents: Contents::default(),
            target: TargetFacts::example(),
            keeps_headers: true,
            consumers: TargetConsumers::default(),
            shares_registry: Some(false),
        };
        facts.trial.is_whole = true;
        let intent = ReplayIntent {
            copy: copy_of("a"),
            file: None,
            into: "orders".into(),
            into_connection: None,
            provenance: true,
            count: false,
        };
        (facts, intent)
    }

    fn compact(facts: &mut ReplayFacts, replaced_keys: u64) {
        let retention = Retention { compacted: true, ..Retention::default() };
        Arc::make_mut(&mut facts.target.stream).retention = Reading::exact(retention);
        facts.target.rollbacks.as_mut().unwrap().keys = replaced_keys;
    }

    fn add_consumers(facts: &mut ReplayFacts) {
        let poll = crate::broker::demo::World::new(facts.now).poll(&Scope::default(), facts.now);
        facts.consumers.targets.push(("orders".into(), poll.consumers, None));
    }

    #[test]
    fn the_facts_decide_the_findings() {
        check(
            base,
            |facts, intent| decide(facts, intent).0,
            &[
                (|_, _| {}, ""),
                (|f, _| Arc::make_mut(&mut f.target.stream).internal = true, "!internal-target"),
                (|_, i| i.copy.keep_times = true, "!times-not-kept expires-sooner"),
                (|f, _| f.target.keys = Err(failure()), "!partitioner-unknown"),
                (|f, _| compact(f, 0), ""),
                (|f, _| compact(f, 1), "!rolls-back-keys"),
                (
                    |f, _| _ = f.contents.harms.insert("", (Risk::LosesProperties, 1)),
                    "!loses-properties",
                ),
                (|f, _| f.consumers.hidden = Some(String::new()), "!hidden-consumers"),
                (|f, _| add_consumers(f), "!several-consumers"),
                (
                    |f, _| f.trial.progress.undecided = Some((1, String::new())),
                    "!undecided-records",
                ),
                (|f, _| f.contents.names_schemas = true, "!other-registry"),
                (|f, _| f.trial.is_whole = false, "registries-differ"),
            ],
        );
    }
}
