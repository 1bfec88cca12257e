//! Turns a group's entries in the offsets topic into one row's positions, rebalances and events.
//!
//! Compaction removes a commit only if a later one of the same partition remains. So what is left of
//! a partition's commits has no holes: it only starts later.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::entries::Entry;
use super::offsets_log::GroupLog;
use crate::broker::kafka::coordinators::OFFSETS_TOPIC;
use crate::model::{
    Consumer, EventKind, History, HistoryRequest, Name, PartitionId, PastEvent, Position,
    Rebalance, Series, from_unix, unix,
};
use crate::text::human;

/// Leaders that change within this many seconds of each other are one event.
const ONE_EVENT: f64 = 30.0;

struct Commit {
    at: f64,
    offset: u64,
    leader_epoch: Option<i32>,
    /// Which of the log's runs it is in.
    run: usize,
}

/// Gives a clause on what is missing, if anything is.
pub fn fill(history: &mut History, log: &GroupLog, request: &HistoryRequest) -> Option<Name> {
    let (consumer, polled_at) = (&request.row.consumer, unix(request.row.at));
    let mut all = HashMap::<PartitionId, Vec<Commit>>::new();
    for (run, entries) in log.runs.iter().enumerate() {
        for (at, entry) in &entries.entries {
            if let Entry::Commit { topic, partition, offset, leader_epoch } = entry
                && Some(topic) == consumer.stream.as_ref()
            {
                let own = all.entry(PartitionId::new(partition)).or_default();
                match *offset {
                    // The broker's clock may be ahead of this machine's.
                    Some(offset) => own.push(Commit {
                        at: unix(*at).min(polled_at),
                        offset,
                        leader_epoch: *leader_epoch,
                        run,
                    }),
                    None => own.clear(),
                }
            }
        }
    }
    let mut new_leaders = vec![];
    for backlog in &consumer.partitions {
        let Some(position) = backlog.position().value().and_then(Position::count) else { continue };
        let mut commits = all.remove(&backlog.partition).unwrap_or_default();
        // The log was read after the poll, and so may have gone on.
        if let Some(polled) = commits.iter().rposition(|commit| commit.offset == position) {
            commits.truncate(polled + 1);
        }
        commits.retain(|commit| commit.at < polled_at || commit.offset == position);
        let partition = history.partition_mut(&backlog.partition);
        partition.position = positions(&commits, log, position, polled_at);
        let changes = new_epochs(&commits, &partition.end);
        new_leaders.extend(changes.map(|at| (at, backlog.partition.clone())));
    }
    history.events.extend(leader_events(new_leaders));
    history.rebalances = rebalances(log, consumer);
    history.complete_since = log.complete_since;
    let ago = |at: Timestamp| human::roughly(request.row.at.duration_since(at).unsigned_abs());
    match log.complete_since {
        None => Some(format!("an open transaction hides the end of {OFFSETS_TOPIC}").into()),
        Some(at) if at <= request.from => None,
        Some(at) if log.complete_since > log.read_since => {
            Some(format!("commits from over {} ago have been compacted", ago(at)).into())
        }
        Some(at) => Some(
            format!("{OFFSETS_TOPIC} is so busy that only the last {} were read whole", ago(at))
                .into(),
        ),
    }
}

fn positions(commits: &[Commit], log: &GroupLog, position: u64, polled_at: f64) -> Series {
    let mut series = Series::default();
    for (index, commit) in commits.iter().enumerate() {
        if index.checked_sub(1).is_some_and(|before| commits[before].run == commit.run) {
            series.record_change(commit.at, commit.offset);
        } else {
            series.record(commit.at, commit.offset);
        }
    }
    let has_committed_lately =
        commits.last().is_some_and(|commit| commit.run + 1 == log.runs.len());
    if let Some(since) = log.read_since.filter(|_| !has_committed_lately) {
        series.record(unix(since).min(polled_at), position);
    }
    series.record(polled_at, position);
    series
}

/// A commit has the epoch of the last record that was read, which may have been written long before.
fn new_epochs(commits: &[Commit], ends: &Series) -> impl Iterator<Item = f64> {
    let is_new = |it: &&[Commit]| {
        it[0].leader_epoch.is_some()
            && it[1].leader_epoch > it[0].leader_epoch
            && it[1].offset > it[0].offset
    };
    commits.windows(2).filter(is_new).map(|it| {
        let written = ends.samples().iter().find(|end| end.value >= it[1].offset);
        written.map_or(it[1].at, |end| end.at.min(it[1].at))
    })
}

fn leader_events(mut changes: Vec<(f64, PartitionId)>) -> Vec<PastEvent> {
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let event = |together: &[(f64, PartitionId)]| {
        let mut ids = Vec::from_iter(together.iter().map(|(_, id)| id));
        ids.sort();
        ids.dedup();
        let noun = if ids.len() == 1 { "Partition" } else { "Partitions" };
        let text = format!("{noun} {} began a new leader epoch.", human::list(ids, 3));
        PastEvent { at: from_unix(together[0].0), kind: EventKind::Leader, text }
    };
    changes.chunk_by(|a, b| b.0 - a.0 < ONE_EVENT).map(event).collect()
}

fn rebalances(log: &GroupLog, consumer: &Consumer) -> Vec<Rebalance> {
    let entries = || log.runs.iter().flat_map(|run| &run.entries);
    // At the start it had the members that it has now or that then left, less those that joined.
    let present = consumer.members.value().into_iter().flat_map(|members| members.iter());
    let mut members = HashSet::<&Name>::from_iter(present.map(|member| &member.id));
    for (_, entry) in entries().rev() {
        match entry {
            Entry::Member { id, is_present: true } => _ = members.remove(id),
            Entry::Member { id, is_present: false } => _ = members.insert(id),
            _ => {}
        }
    }
    let (mut rebalances, mut generation) = (vec![], None);
    for (at, entry) in entries() {
        match entry {
            Entry::Member { id, is_present: true } => _ = members.insert(id),
            Entry::Member { id, is_present: false } => _ = members.remove(id),
            // A group is made empty, and no member has left it then.
            Entry::Generation { number: 0, .. } => {}
            Entry::Generation { number, members: count }
                if generation.replace(number) != Some(number) =>
            {
                rebalances.push(Rebalance { at: *at, members: count.unwrap_or(members.len()) });
            }
            _ => {}
        }
    }
    rebalances
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_leader_is_dated_by_its_first_records_and_not_by_their_commit() {
        let commits = [
            (100.0, 10, None),
            (200.0, 20, Some(3)),
            (300.0, 30, Some(4)),
            (400.0, 5, Some(0)),
            (500.0, 5, Some(4)),
        ];
        let commits =
            commits.map(|(at, offset, leader_epoch)| Commit { at, offset, leader_epoch, run: 0 });
        let ends = Series::from_iter([(50.0, 20), (60.0, 35), (500.0, 90)]);
        assert_eq!(Vec::from_iter(new_epochs(&commits, &ends)), [60.0]);

        let changes = [(70.0, 1), (60.0, 4), (900.0, 4)].map(|(at, id)| (at, PartitionId::new(id)));
        let texts = Vec::from_iter(leader_events(changes.into()).into_iter().map(|it| it.text));
        let expected = ["Partitions 1 and 4", "Partition 4"]
            .map(|it| format!("{it} began a new leader epoch."));
        assert_eq!(texts, expected);
    }
}
