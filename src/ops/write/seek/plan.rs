//! Plans a seek: where each partition is, where it would go, and what stands in the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::checkpoints::{self, Evidence};
use super::jobs::{self, Rewind};
use super::target::{name_members, target_of};
use super::{counts, hooks, returning, skipped};
use crate::broker::{ConsumerPositions, Resolution};
use crate::model::{
    CommitMetadata, Destination, Failure, FailureKind, Hooks, Move, Name, Operation, Plan,
    PlanFinding, PlanTable, Record, Remedy, SeekIntent, SeekOperation, SeekTarget, Vocabulary,
};
use crate::ops::write::planner::Planner;
use crate::ops::{Client, ReadRequest, Start};
use crate::text::human::{self, planned_position};
use crate::text::time;

/// The newest records that are looked at for their times.
const RECORDS_SAMPLED: u64 = 20;
const STREAMS_SAMPLED: usize = 8;

struct SeekFacts {
    timezone: TimeZone,
    current: ConsumerPositions,
    target: SeekTarget,
    resolution: Resolution,
    unique_ids: BTreeMap<Name, Name>,
    hooks: Option<Hooks>,
    /// A sentence, if an earlier run has left it stopped.
    left_stopped: Option<String>,
    /// `None` if nothing moves.
    effects: Option<Effects>,
    /// If nothing moves: the job that commits to it, which has read past its last commit.
    job: Option<Rewind>,
    /// The streams whose records a seek by time would not find, each with a clause on why.
    unusable_times: Vec<(Name, &'static str)>,
}

/// What the moves would do.
struct Effects {
    words: &'static Vocabulary,
    /// The records that "skip past" passes over, as table rows.
    skipped: Option<Vec<Vec<String>>>,
    /// How many of the repeated records lie inside the user's window, and how many after it.
    window_counts: Option<[u64; 2]>,
    checkpoints: Evidence,
    /// The consumer may read streams that these credentials cannot see.
    may_hide_streams: bool,
}

/// Also gives the intent in a form that would mean the same later. `metadata` is stored with the
/// new positions.
pub async fn plan(
    planner: &Planner<'_>,
    intent: SeekIntent,
    metadata: CommitMetadata,
) -> Result<(Plan, SeekIntent), Failure> {
    let facts = inspect(planner, &intent).await?;
    let Resolution { moves, has_opaque_positions, .. } = &facts.resolution;
    let wait = intent.wait
        || (facts.hooks.is_none() && !moves.is_empty() && !facts.current.members.is_empty());
    let repeatable = SeekIntent { wait, ..repeatable(&intent, moves, *has_opaque_positions) };
    Ok((decide(&facts, &intent, metadata), repeatable))
}

async fn inspect(planner: &Planner<'_>, intent: &SeekIntent) -> Result<SeekFacts, Failure> {
    let (client, consumer) = (&planner.client, &intent.consumer);
    if matches!(intent.destination, Destination::Snapshot(_)) {
        return Err(Failure::refused(format!("{} has no snapshots", client.connection())));
    }
    planner.say(format!("Asking where {consumer} is"));
    let broker = client.broker().await?;
    let seek = broker.seek()?;
    let current =
        seek.consumer_positions(consumer, named_stream(intent), client.deadline()).await?;
    let target = target(intent, &current)?;
    let resolution = seek.resolve(&target, &current, client.deadline()).await?;
    let moves = &resolution.moves;

    let mut unique_ids = BTreeMap::new();
    for name in moves.iter().map(|step| &step.stream).collect::<BTreeSet<_>>() {
        unique_ids
            .extend(client.stream(name).await?.unique_id.clone().map(|id| (name.clone(), id)));
    }
    let mut effects = None;
    if let Some(first) = moves.first() {
        let words = broker.read()?.words(&first.stream);
        let repeats = moves.iter().any(|step| step.repeated > Some(0));
        let (skipped, window_counts) = match (&intent.destination, intent.count_until) {
            (Destination::Past(_), _) => (Some(skipped::inspect(client, first).await?), None),
            (_, Some(until)) if repeats => (None, counts::split_at(client, moves, until).await?),
            _ => (None, None),
        };
        let checkpoints = checkpoints::inspect(planner, intent, &target, &current).await?;
        let is_for_all =
            intent.stream.is_none() && !matches!(intent.destination, Destination::Each(_));
        let may_hide_streams = is_for_all && broker.may_hide_streams(client.deadline()).await;
        effects = Some(Effects { words, skipped, window_counts, checkpoints, may_hide_streams });
    }
    let mut job = None;
    if moves.is_empty() && current.never_joined {
        job = jobs::of_group(planner, intent, &current).await.unwrap_or_default();
    }
    let is_by_time =
        matches!(intent.destination, Destination::Time { .. }) && !resolution.has_opaque_positions;
    let unusable_times =
        if is_by_time { unusable_times(client, &target.streams).await } else { vec![] };
    let timezone = client.session.timezone.clone();
    let hooks = hooks::configured(client, consumer);
    let runs = client.session.state.journal.entries().unwrap_or_default().runs;
    let last = runs.iter().find(|it| {
        it.plan.cluster().connection == *client.connection() && it.plan.affected.contains(consumer)
    });
    let left_stopped = last
        .filter(|it| current.members.is_empty() && it.stopped.contains(consumer))
        .and_then(|it| it.left_stopped());
    Ok(SeekFacts {
        timezone,
        hooks,
        left_stopped,
        current,
        target,
        resolution,
        unique_ids,
        effects,
        job,
        unusable_times,
    })
}

fn decide(facts: &SeekFacts, intent: &SeekIntent, metadata_after: CommitMetadata) -> Plan {
    let SeekFacts { timezone, current, target, .. } = facts;
    let Resolution { moves, remarks, findings, has_opaque_positions } = &facts.resolution;
    let (consumer, is_running) = (&intent.consumer, !current.members.is_empty());
    let save_skipped = matches!(intent.destination, Destination::Past(_));
    let wait = intent.wait || facts.hooks.is_some();
    let operation = SeekOperation {
        consumer: consumer.clone(),
        moves: moves.clone(),
        unique_ids: facts.unique_ids.clone(),
        wait,
        had_members: is_running && !moves.is_empty(),
        save_skipped,
        metadata_before: CommitMetadata::new(),
        metadata_after,
        target: (wait && is_running && !save_skipped).then(|| fixed(target, moves)),
        return_after: intent.count_until.filter(|_| intent.returns),
        hooks: facts.hooks.clone(),
    };
    let mut plan = Plan::new(
        title(intent, target, timezone),
        consumer.clone(),
        Operation::Seek(operation.clone()),
    );
    plan.affected = vec![consumer.clone()];
    if let Some(effects) = &facts.effects {
        plan.undoable = true;
        plan.rollback =
            "`weir undo` restores the positions. It cannot undo what the consumer does \
            with the records meanwhile."
                .to_owned();
        plan.tables.push(table(effects.words, moves, *has_opaque_positions));
        match &effects.skipped {
            Some(rows) => skipped::describe(rows, &mut plan),
            None => counts::describe(moves, timezone, effects.window_counts, intent, &mut plan),
        }
        match &facts.hooks {
            Some(hooks) => hooks::describe(hooks, is_running, &mut plan),
            None if is_running => describe_members(intent, current, &mut plan),
            None => {}
        }
        if let Some(until) = operation.return_after {
            returning::describe(&operation, &time::show(until, timezone), &mut plan);
        }
        checkpoints::describe(&effects.checkpoints, consumer, timezone, &mut plan);
        if effects.may_hide_streams {
            let streams = human::list(&target.streams, 4);
            plan.warn("streams-hidden", format!("Only {streams} can be seen with these credentials. If {consumer} reads more, it stays where it is there."));
        }
    } else {
        plan.fact(
            "moves",
            "nothing: every position is already at its target, or is not to be moved",
        );
        plan.rollback = "There is nothing to undo.".to_owned();
        if let Some(job) = &facts.job {
            let how = job.describe(timezone, &mut plan);
            plan.warn(
                "may-ignore-seek",
                format!(
                    "The job {} may have read past these positions, and ignores a seek. {how}",
                    job.name
                ),
            );
        }
    }
    plan.findings.extend_from_slice(findings);
    facts.left_stopped.iter().for_each(|text| plan.warn("left-stopped", text));
    for (stream, why) in &facts.unusable_times {
        plan.warn("times-unusable", format!("Records of {stream} {why}, so a seek by time does not find them. Seek to an offset, or by a number of records."));
    }
    let mut by_remark: BTreeMap<_, (_, Vec<_>)> = BTreeMap::new();
    for (remark, place) in remarks {
        by_remark.entry(remark.text).or_insert((remark.remedy, vec![])).1.push(place);
    }
    for (remark, (remedy, places)) in by_remark {
        let text = format!("{}: {remark}.", human::list(places, 4));
        plan.findings
            .push(PlanFinding { remedy, ..PlanFinding::warning("partition-remark", text) });
    }
    plan
}

/// The end and a shift would mean other positions by the time that the consumer has stopped.
fn fixed(target: &SeekTarget, moves: &[Move]) -> SeekTarget {
    match target.destination {
        Destination::Latest | Destination::Shift(_) => target_of(moves),
        _ => target.clone(),
    }
}

fn named_stream(intent: &SeekIntent) -> Option<&Name> {
    match &intent.destination {
        Destination::Each(each) => {
            intent.stream.as_ref().or(each.keys().next().map(|(name, _)| name))
        }
        _ => intent.stream.as_ref(),
    }
}

fn target(intent: &SeekIntent, current: &ConsumerPositions) -> Result<SeekTarget, Failure> {
    let SeekIntent { consumer, stream, partitions, destination, .. } = intent;
    let (own, mut destination) = (&current.streams, destination.clone());
    let mut streams: Vec<Name> =
        stream.clone().map_or_else(|| own.iter().cloned().collect(), |one| vec![one]);
    if let Destination::Each(each) = &mut destination {
        each.retain(|(name, id), _| {
            stream.as_ref().is_none_or(|only| only == name)
                && (partitions.is_empty() || partitions.contains(id))
        });
        streams = each.keys().map(|(name, _)| name.clone()).collect();
        streams.dedup();
    }
    let is_narrow = !partitions.is_empty()
        || matches!(destination, Destination::Position(_) | Destination::Past(_));
    let reads = human::list(own, 6);
    if streams.is_empty() {
        let cause = format!("there is no position of {consumer} to move");
        Err(Failure::new(FailureKind::NotFound, cause)
            .then("Check the stream and the partitions that were given."))
    } else if let Some(other) = streams.iter().find(|name| !own.is_empty() && !own.contains(*name))
    {
        let cause = format!("{consumer} does not read \"{other}\"");
        Err(Failure::new(FailureKind::NotFound, cause).then(format!("It reads {reads}.")))
    } else if is_narrow && streams.len() > 1 {
        Err(Failure::usage(format!("{consumer} reads {reads}")).with_remedy(Remedy::ChooseStream))
    } else {
        Ok(SeekTarget { streams, partitions: partitions.clone(), destination })
    }
}

fn title(intent: &SeekIntent, target: &SeekTarget, timezone: &TimeZone) -> String {
    let place = match (&target.streams[..], &target.partitions[..]) {
        ([stream], [partition]) => format!("{stream}/{partition}"),
        (streams, _) => human::list(streams, 2),
    };
    format!("Seek {} on {place} {}", intent.consumer, goal(intent, timezone))
}

/// Where a seek leads, as the end of a title.
pub fn goal(intent: &SeekIntent, timezone: &TimeZone) -> String {
    let goal = match &intent.destination {
        Destination::Time { at, .. } => format!("to {}", time::show(*at, timezone)),
        Destination::Earliest => "to the start".to_owned(),
        Destination::Latest => "to the end".to_owned(),
        Destination::Position(text) => format!("to {}", planned_position(Some(text))),
        Destination::Past(text) => format!("past the record at {}", planned_position(Some(text))),
        Destination::Shift(by) => format!("by {by:+}"),
        Destination::Snapshot(name) => format!("to the snapshot {name}"),
        Destination::Each(_) | Destination::File(_) => "to the given positions".to_owned(),
    };
    if intent.returns { format!("{goal}, and back after the window") } else { goal }
}

fn table(words: &Vocabulary, moves: &[Move], has_opaque_positions: bool) -> PlanTable {
    let distance = |count: Option<u64>| match count {
        Some(0) => "-".to_owned(),
        count => count.map_or("unknown".to_owned(), human::grouped),
    };
    let row = |step: &Move| {
        let [before, after] = [&step.before, &step.after].map(|at| planned_position(at.as_deref()));
        let (stream, partition) = (step.stream.to_string(), step.partition.to_string());
        vec![stream, partition, before, after, distance(step.repeated), distance(step.skipped)]
    };
    let titles = [words.stream, words.parts.noun(), "before", "after", "repeated", "skipped"];
    let mut table = PlanTable::new(&titles, moves.iter().map(row));
    // Such positions count nothing, and are long enough to need the room.
    if has_opaque_positions {
        let way = |step: &Move| match (step.repeated, step.skipped) {
            (None, Some(_)) | (Some(1..), Some(0)) => "repeats",
            (Some(_), None) | (Some(0), Some(1..)) => "skips",
            (Some(_), Some(_)) => "-",
            (None, None) => "unknown",
        };
        let is_one_stream = moves.iter().all(|step| step.stream == moves[0].stream);
        let ways = moves.iter().map(way);
        for (cells, way) in table.rows.iter_mut().zip(ways).chain([(&mut table.titles, "effect")]) {
            cells.splice(4.., [way.to_owned()]);
            cells.drain(..usize::from(is_one_stream));
        }
    }
    table
}

/// A broker takes a record without a time, or with one in seconds, for older than any time.
async fn unusable_times(client: &Arc<Client>, streams: &[Name]) -> Vec<(Name, &'static str)> {
    let mut found = vec![];
    for stream in streams.iter().take(STREAMS_SAMPLED) {
        let newest = ReadRequest {
            start: Start::Newest,
            limit: Some(RECORDS_SAMPLED),
            ..ReadRequest::new(stream.clone())
        };
        let records = client.records(newest).all().await.unwrap_or_default();
        let why = records.iter().find_map(Record::time_problem);
        found.extend(why.map(|why| (stream.clone(), why)));
    }
    found
}

fn describe_members(intent: &SeekIntent, current: &ConsumerPositions, plan: &mut Plan) {
    let (consumer, members) = (&intent.consumer, name_members(&current.members));
    let running = format!("{consumer} is running, on {members}.");
    if intent.wait {
        let then = if matches!(intent.destination, Destination::Past(_)) {
            "is refused if the position moves first"
        } else {
            "starts from the position that it has reached"
        };
        plan.warn(
            "waits-for-stop",
            format!("{running} Scale it to zero: the seek waits for that, and {then}."),
        );
    } else {
        plan.block_with(
            Remedy::WaitForStop,
            "running",
            format!("{running} Scale it to zero first."),
        );
    }
}

/// The end and a shift mean other positions a moment later, so those are spelled out.
fn repeatable(intent: &SeekIntent, moves: &[Move], has_opaque_positions: bool) -> SeekIntent {
    let (stream, partitions, destination) = match (&intent.destination, moves) {
        (
            Destination::Time { .. }
            | Destination::Earliest
            | Destination::Position(_)
            | Destination::Past(_),
            _,
        ) => return intent.clone(),
        (_, []) => (intent.stream.clone(), intent.partitions.clone(), Destination::Shift(0)),
        (_, [Move { stream, partition, after: Some(after), .. }]) if !has_opaque_positions => {
            (Some(stream.clone()), vec![partition.clone()], Destination::Position(after.clone()))
        }
        _ => (None, vec![], target_of(moves).destination),
    };
    SeekIntent { stream, partitions, destination, ..intent.clone() }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::{Member, PartitionId};
    use crate::ops::write::testing::{check, failure, orders};

    fn base() -> (SeekFacts, SeekIntent) {
        let (stream, partition) = (orders(), PartitionId::new(0));
        let [before, after] = ["9", "0"].map(|at| Some(at.to_owned()));
        let (repeated, skipped) = (Some(9), Some(0));
        let moves = vec![Move { stream: stream.name, partition, before, after, repeated, skipped }];
        let facts = SeekFacts {
            timezone: TimeZone::UTC,
            hooks: None,
            left_stopped: None,
            job: None,
            current: ConsumerPositions::default(),
            target: target_of(&moves),
            resolution: Resolution { moves, ..Resolution::default() },
            unique_ids: BTreeMap::new(),
            effects: Some(Effects {
                words: stream.words,
                skipped: None,
                window_counts: None,
                checkpoints: Evidence::None,
                may_hide_streams: false,
            }),
            unusable_times: vec![],
        };
        (facts, SeekIntent::new("billing".into(), Destination::Earliest))
    }

    fn effects(facts: &mut SeekFacts) -> &mut Effects {
        facts.effects.as_mut().unwrap()
    }

    fn members() -> Vec<Member> {
        vec![Member { id: "1".into(), label: "billing-1".into(), host: "a".into() }]
    }

    #[test]
    fn the_facts_decide_the_findings() {
        check(
            base,
            |facts, intent| decide(facts, intent, CommitMetadata::new()),
            &[
                (|_, _| {}, ""),
                (|f, _| f.current.members = members(), "!running"),
                (|f, i| (f.current.members, i.wait) = (members(), true), "waits-for-stop"),
                (
                    |f, _| {
                        (f.current.members, f.hooks) = (
                            members(),
                            Some(Hooks {
                                stop: vec![],
                                start: vec![],
                                timeout: Default::default(),
                            }),
                        )
                    },
                    "",
                ),
                (
                    |_, i| (i.count_until, i.returns) = (Some(Timestamp::now()), true),
                    "reads-past-the-window",
                ),
                (
                    |f, i| {
                        (f.resolution.moves[0].before, i.count_until, i.returns) =
                            (None, Some(Timestamp::now()), true)
                    },
                    "!cannot-return",
                ),
                (|f, _| f.resolution.moves[0].skipped = Some(1), "skips-records"),
                (|f, _| effects(f).skipped = Some(vec![vec![]; 2]), "skips-others"),
                (|f, _| effects(f).skipped = Some(vec![vec![]; 10_001]), "!too-many-to-list"),
                (|f, _| effects(f).checkpoints = Evidence::Seen, "!own-checkpoints"),
                (
                    |f, _| effects(f).checkpoints = Evidence::CommitsUnknown(failure()),
                    "may-ignore-seek",
                ),
                (|f, _| effects(f).may_hide_streams = true, "streams-hidden"),
            ],
        );
    }
}
