//! Turns a lease table into one consumer for each of its streams.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::ages::NOT_READ;
use super::applications::Applications;
use super::binding::{Guess, candidates, guess, mismatch, unlisted_shard};
use super::heartbeat::Liveness;
use super::lease::{Checkpoint, Lease, Leases};
use super::table::Table;
use crate::broker::kinesis::layout::{Layout, Layouts};
use crate::broker::kinesis::words::APPLICATION_WORDS;
use crate::model::{
    Backlog, Clock, Consumer, Failure, Member, Name, PartitionId, Precision, Progress, Reading,
    Scope,
};
use crate::text::human::{self, counted};

const HOW_TO_NAME: &str = "name it in the config, or ask for it with `weir lag --stream`";
/// So many changes of owner hint at a crash loop. Fewer happen in any deployment.
const SUSPECT_SWITCHES: i64 = 5;

/// The workers that are alive, or may be.
pub fn members(table: &Table) -> Vec<Member> {
    let present =
        table.owners.iter().filter(|(_, liveness)| !matches!(liveness, Liveness::Silent(_)));
    let member = |(owner, liveness): (&Name, &Liveness)| Member {
        id: owner.clone(),
        label: owner.clone(),
        host: if *liveness == Liveness::Alive { "renewing" } else { "no heartbeat seen yet" }
            .into(),
    };
    present.map(member).collect()
}

fn row(table: &Table, stream: Option<&Name>) -> Consumer {
    let is_alive = table.has_owner(Liveness::Alive);
    let is_unproven = table.has_owner(Liveness::Unproven);
    let silences = table.owners.values().filter_map(|liveness| {
        if let Liveness::Silent(silence) = liveness { Some(*silence) } else { None }
    });
    let heartbeat = match silences.min() {
        _ if is_alive => "seen".to_owned(),
        _ if is_unproven => "not seen yet; weir must watch for longer".to_owned(),
        Some(silence) => format!("none for {}", human::duration(silence)),
        None => "no lease has an owner".to_owned(),
    };
    let precision = if is_unproven { Precision::AtMost } else { Precision::Exact };

    Consumer {
        caveat: (is_unproven && !is_alive).then(|| "no worker has been seen alive yet".into()),
        members: Reading::Known(members(table).into(), precision),
        needs_members: true,
        facts: Arc::new([("heartbeat", heartbeat.into())]),
        ..Consumer::new(table.name.clone(), stream.cloned(), &APPLICATION_WORDS)
    }
}

fn add_caveat(row: &mut Consumer, clause: String) {
    let all = row.caveat.iter().map(ToString::to_string).chain([clause]);
    row.caveat = Some(all.collect::<Vec<_>>().join("; ").into());
}

fn problem_row(table: &Table, stream: Option<&Name>, problem: String) -> Consumer {
    Consumer { problem: Some(problem.into()), ..row(table, stream) }
}

impl Applications {
    /// The table's rows, and a notice if weir cannot tell whether it belongs in the scope.
    pub async fn rows_of(
        &self,
        table: &Arc<Table>,
        layouts: &Layouts,
        has_all_streams: bool,
        scope: &Scope,
        deadline: Instant,
    ) -> (Vec<Consumer>, Option<String>) {
        let known = self.streams_of(table);
        let given = scope.stream.clone().filter(|_| scope.consumer.is_some());
        let unbound = |problem| (vec![problem_row(table, None, problem)], None);
        if table.contents.is_of_dynamodb_stream {
            const WHY: &str = "reads a DynamoDB stream, whose lag weir cannot measure";
            if scope.consumer.is_some() {
                return unbound(format!("it {WHY}"));
            }
            return (vec![], scope.stream.is_none().then(|| format!("{} {WHY}.", table.name)));
        }
        let (streams, guess) = match (known, given) {
            (Some(streams), Some(given)) if !streams.contains(&given) => {
                return unbound(format!("it reads {}, and not {given}", human::list(streams, 3)));
            }
            (Some(streams), _) => (streams, None),
            (None, Some(given)) => (vec![given], None),
            (None, None) if table.contents.leases.is_empty() && scope.stream.is_some() => {
                (vec![], None)
            }
            (None, None) if table.contents.leases.is_empty() => return unbound(no_leases(table)),
            (None, None) => match (self.guessed(table, layouts, deadline).await, &scope.stream) {
                (Ok(Guess::Proven(stream)), _) => (vec![stream], Some("from a checkpoint")),
                (Ok(Guess::Among(streams)), Some(_)) if streams.is_empty() => (vec![], None),
                (_, Some(stream)) => {
                    let notice =
                        format!("{} may read {stream} too; its table does not say.", table.name);
                    return (vec![], Some(notice));
                }
                (Ok(Guess::Among(_)), None) if !has_all_streams => {
                    return unbound(format!(
                        "its stream may be one that is not shown; {HOW_TO_NAME}"
                    ));
                }
                (Ok(Guess::Among(streams)), None) => match streams.len() {
                    0 => return unbound("its leases fit no stream that is listed".to_owned()),
                    1 => (streams, Some("from the layout of shards alone")),
                    _ => {
                        let streams = human::list(streams, 3);
                        return unbound(format!("its stream is one of {streams}; {HOW_TO_NAME}"));
                    }
                },
                (Err(failure), None) => {
                    let cause = failure.cause;
                    return unbound(format!(
                        "its stream cannot be guessed, as {cause}; {HOW_TO_NAME}"
                    ));
                }
            },
        };
        let mut rows = vec![];
        for stream in streams.iter().filter(|stream| scope.has_stream(stream)) {
            let mut row = match layouts.get(stream) {
                Some(layout) => self.row_on(table, layout, deadline).await,
                None => problem_row(
                    table,
                    Some(stream),
                    "its stream is not among those listed".to_owned(),
                ),
            };
            if let Some(basis) = guess {
                let fact = ("stream", format!("a guess {basis}; {HOW_TO_NAME}").into());
                row.facts = row.facts.iter().cloned().chain([fact]).collect();
                add_caveat(&mut row, format!("its stream is a guess {basis}"));
            }
            rows.push(row);
        }
        (rows, None)
    }

    async fn guessed(
        &self,
        table: &Arc<Table>,
        layouts: &Layouts,
        deadline: Instant,
    ) -> Result<Guess, Failure> {
        let candidates = candidates(table, layouts);
        let mut names: Vec<_> = candidates.iter().map(|layout| layout.name.clone()).collect();
        names.sort();
        let key = (table.name.clone(), names);
        let (cursors, table) = (self.cursors.clone(), table.clone());
        let ask = |timeout| async move {
            guess(&cursors, &table, &candidates, Instant::now() + timeout).await
        };
        self.guesses.get(key, deadline, ask).await
    }

    async fn row_on(&self, table: &Table, layout: &Layout, deadline: Instant) -> Consumer {
        let (leases, stream) = (table.leases_on(&layout.name), Some(&layout.name));
        let is_stale = unlisted_shard(&leases, layout).is_some();
        let fresh =
            if is_stale { self.catalog.relisted(layout, deadline).await.ok() } else { None };
        let layout = fresh.as_ref().unwrap_or(layout);
        if leases.is_empty() {
            return problem_row(table, stream, no_leases(table));
        }
        if let Some(mismatch) = mismatch(&leases, layout) {
            return problem_row(
                table,
                stream,
                format!("its leases do not belong to this stream: {mismatch}"),
            );
        }
        let mut row = row(table, stream);
        row.partitions = backlogs(table, &leases, layout, &members(table));
        if let Some(staleness) = table.staleness() {
            let ago = human::duration(staleness);
            add_caveat(&mut row, format!("based on a scan of its lease table {ago} ago"));
        }
        self.ages.recall(&mut row, table.staleness());
        row
    }
}

fn no_leases(table: &Table) -> String {
    match table.contents.foreign_items {
        0 => "its table has no leases yet".to_owned(),
        count => format!("its table has {} in a format that is not KCL's", counted(count, "item")),
    }
}

fn backlogs(table: &Table, leases: &Leases, layout: &Layout, members: &[Member]) -> Vec<Backlog> {
    let cleaned_up = super::rewrite::cleaned_up(&layout.shards, |id| leases.contains_key(id));
    let mut unfinished: HashSet<&PartitionId> = HashSet::new();
    let mut backlogs = vec![];
    for shard in layout.shards.iter().filter(|shard| !cleaned_up.contains(&shard.id)) {
        let parents = &shard.lineage.parents;
        let awaited: Vec<_> = parents.iter().filter(|id| unfinished.contains(id)).collect();
        let is_expected = !awaited.is_empty() || parents.iter().any(|id| leases.contains_key(id));
        let mut backlog = match leases.get(&shard.id) {
            Some(lease) => leased(table, lease, members),
            // KCL makes a child's lease when it finishes the parent, and reads it from its start.
            None if is_expected => at(&shard.id, &Checkpoint::TrimHorizon),
            None if !shard.lineage.open => continue,
            None => unknown(&shard.id, "it has no lease yet"),
        };
        if leases.get(&shard.id).is_none_or(|lease| !lease.is_finished()) {
            unfinished.insert(&shard.id);
            if !awaited.is_empty() {
                backlog.blocked = true;
                backlog.cause =
                    Some(format!("it waits for its parent {}", human::list(awaited, 2)).into());
            }
        }
        backlogs.push(backlog);
    }
    let unlisted = leases
        .values()
        .filter(|lease| layout.shard(&lease.shard).is_none() && !lease.is_finished());
    backlogs.extend(unlisted.map(|lease| Backlog {
        progress: Progress::at(lease.checkpoint.position()),
        ..unknown(&lease.shard, "the stream no longer has this shard, and it was not finished")
    }));
    backlogs.sort_by(|a, b| a.partition.cmp(&b.partition));
    backlogs
}

fn unknown(shard: &PartitionId, reason: &str) -> Backlog {
    Backlog { age: Reading::unknown(reason), clock: Clock::Broker, ..Backlog::new(shard.clone()) }
}

fn at(shard: &PartitionId, checkpoint: &Checkpoint) -> Backlog {
    let backlog = match checkpoint {
        Checkpoint::ShardEnd => {
            Backlog { age: Reading::exact(Default::default()), ..unknown(shard, "") }
        }
        Checkpoint::Latest | Checkpoint::AtTimestamp => {
            unknown(shard, "it has not checkpointed yet, so only its worker knows where it is")
        }
        _ => unknown(shard, NOT_READ),
    };
    Backlog { progress: Progress::at(checkpoint.position()), ..backlog }
}

fn leased(table: &Table, lease: &Lease, members: &[Member]) -> Backlog {
    let owner = lease.owner.as_ref().filter(|_| !lease.is_finished());
    let cause = match owner.and_then(|owner| Some((owner, table.owners.get(owner)?))) {
        Some((owner, Liveness::Silent(silence))) => Some(format!(
            "its owner {owner} has had no heartbeat for {}",
            human::duration(*silence)
        )),
        _ if lease.owner_switches >= SUSPECT_SWITCHES && !lease.is_finished() => Some(format!(
            "it has changed owner {} times since its checkpoint",
            lease.owner_switches
        )),
        _ => None,
    };
    Backlog {
        owner: members.iter().position(|member| Some(&member.id) == owner),
        cause: cause.map(Name::from),
        progress: Progress::Position {
            at: Reading::exact(lease.checkpoint.position()),
            rank: lease.checkpoint.rank(),
            start: None,
            end: Reading::Absent,
        },
        // Between two scans every checkpoint seems to stand still.
        blocked: table.staleness().is_some() && !table.unmoved.contains(&lease.key),
        ..at(&lease.shard, &lease.checkpoint)
    }
}
