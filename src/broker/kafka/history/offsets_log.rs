//! Reads the parts of the offsets topic that hold some groups' commits.
//!
//! A part is shared by many groups and can be very busy. So it is read in chunks: the newest first,
//! then some from all over the time that is wanted, and then those in between, up to a limit.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::entries::{self, Entry};
use crate::broker::ByteBudget;
use crate::broker::kafka::adapter::Kafka;
use crate::broker::kafka::admin::{OffsetSpec, PartitionMetadata};
use crate::broker::kafka::context::PollContext;
use crate::broker::kafka::coordinators::{OFFSETS_TOPIC, partition_of};
use crate::broker::kafka::ffi::{CONSUMER, Error, Fetched, PartitionFetch, Topic};
use crate::model::Name;

/// A chunk has about 400 KB.
const CHUNK_RECORDS: u64 = 4000;
const NEWEST_CHUNKS: u64 = 4;
const SPREAD_CHUNKS: u64 = 16;
const MOST_CHUNKS: usize = 48;
/// Transactions leave a few offsets without a record. More are the work of compaction.
const COMPACTED_GAP: u64 = 16;
/// A transaction that commits offsets is open for a moment, and hides what follows it meanwhile.
const BRIEF_TRANSACTION: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(2);
const OUT_OF_TIME: &str = "the time or the byte budget ran out";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// One chunk.
    Newest,
    /// As many as fit the limit, from the newest back.
    Unbroken,
    Full,
}

/// What one group has in the offsets topic.
#[derive(Clone, Default)]
pub struct GroupLog {
    /// The stretches that were read without a break, oldest first.
    pub runs: Vec<Run>,
    /// Any commit from this time up to now is in the last run, or a later one of its partition is.
    pub read_since: Option<Timestamp>,
    /// The same without exception, since compaction has not been there.
    pub complete_since: Option<Timestamp>,
    pub was_cut_short: bool,
}

#[derive(Clone, Default)]
pub struct Run {
    pub entries: Vec<(Timestamp, Entry)>,
}

#[derive(Default)]
struct Chunk {
    entries: Vec<(Name, Timestamp, Entry)>,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    /// The time of the first record after the last stretch that was compacted.
    compacted_until: Option<Timestamp>,
}

/// The chunks to read, in order, each by how many are newer.
fn chunk_order(count: u64, depth: Depth) -> Vec<u64> {
    let spread = (1..=SPREAD_CHUNKS).map(|step| step * count.saturating_sub(1) / SPREAD_CHUNKS);
    let spread = spread.filter(|_| depth == Depth::Full);
    let mut order = vec![];
    for chunk in (0..NEWEST_CHUNKS).chain(spread).chain(0..MOST_CHUNKS as u64) {
        if chunk < count && !order.contains(&chunk) {
            order.push(chunk);
        }
    }
    order.truncate(if depth == Depth::Newest { 1 } else { MOST_CHUNKS });
    order
}

pub struct LogReader<'a> {
    kafka: &'a Kafka,
    context: &'a PollContext<'a>,
    budget: Option<&'a Mutex<ByteBudget>>,
    deadline: Instant,
    topic: OnceCell<Result<Arc<Topic>, Name>>,
    bytes: AtomicU64,
}

impl<'a> LogReader<'a> {
    pub fn new(
        kafka: &'a Kafka,
        context: &'a PollContext<'a>,
        budget: Option<&'a Mutex<ByteBudget>>,
        deadline: Instant,
    ) -> Self {
        Self { kafka, context, budget, deadline, topic: OnceCell::new(), bytes: AtomicU64::new(0) }
    }

    /// The bytes that it has fetched.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Each group's log from a time on, or a clause on why there is none.
    pub async fn read(
        &self,
        wanted: &HashMap<Name, (Timestamp, Depth)>,
    ) -> HashMap<Name, Result<GroupLog, Name>> {
        let for_all =
            |problem: Name| wanted.keys().map(|it| (it.clone(), Err(problem.clone()))).collect();
        let Some(topic) = self.context.metadata.topic(OFFSETS_TOPIC) else {
            return for_all(format!("{OFFSETS_TOPIC} is hidden from these credentials").into());
        };
        if let Some(Ok(refusal)) = self.kafka.history.refusal.recall(&()) {
            return for_all(refusal);
        }
        if self.budget.is_some_and(|budget| budget.lock().is_zero()) {
            return for_all("age_bytes_per_second is 0".into());
        }
        let mut parts = BTreeMap::<usize, (HashSet<Name>, Timestamp, Depth)>::new();
        for (group, (from, depth)) in wanted {
            let part = parts.entry(partition_of(group, topic.partitions.len()));
            let part = part.or_insert_with(|| (HashSet::new(), *from, *depth));
            part.0.insert(group.clone());
            (part.1, part.2) = (part.1.min(*from), part.2.max(*depth));
        }
        let reads = parts.iter().filter_map(|(index, (groups, from, depth))| {
            let partition = topic.partitions.get(*index)?;
            Some(async move {
                let logs = self.read_part(partition, groups, *from, *depth).await;
                Vec::from_iter(groups.iter().map(|group| {
                    (group.clone(), logs.as_ref().map(|it| it[group].clone()).map_err(Name::clone))
                }))
            })
        });
        join_all(Vec::from_iter(reads)).await.into_iter().flatten().collect()
    }

    /// The offsets from `from` on, and whether an open transaction hides any after them.
    async fn range(
        &self,
        partition: &PartitionMetadata,
        from: Timestamp,
    ) -> Result<(Range<u64>, bool), Name> {
        let leader = partition
            .leader
            .ok_or_else(|| Name::from(format!("its part of {OFFSETS_TOPIC} is offline")))?;
        if self.context.is_unresponsive(leader) {
            return Err(self.context.mark_unresponsive(leader).text);
        }
        let key = [(Name::from(OFFSETS_TOPIC), partition.id)];
        let list = async |spec| {
            let answer = self.context.admin.list_offsets(leader, &key, spec, self.deadline).await;
            let offset =
                answer.and_then(|mut all| all.pop().map_or(Ok(u64::MAX), |(_, offset)| offset));
            offset.map_err(|error| self.context.cause_of(leader, &error).text)
        };
        let (first, stable, end) = tokio::try_join!(
            list(OffsetSpec::Time(from.as_millisecond())),
            list(OffsetSpec::StableEnd),
            list(OffsetSpec::End)
        )?;
        Ok((first.min(stable)..stable, stable < end))
    }

    async fn read_part(
        &self,
        partition: &PartitionMetadata,
        groups: &HashSet<Name>,
        from: Timestamp,
        depth: Depth,
    ) -> Result<HashMap<Name, GroupLog>, Name> {
        let (range, is_held_back) = self.range(partition, from).await?;
        let count = (range.end - range.start).div_ceil(CHUNK_RECORDS);
        let (mut chunks, mut was_cut_short) = (BTreeMap::new(), false);
        for newer in chunk_order(count, depth) {
            let end = range.end - newer * CHUNK_RECORDS;
            let offsets = end.saturating_sub(CHUNK_RECORDS).max(range.start)..end;
            match self.read_chunk(partition.id, offsets, groups).await {
                Ok(chunk) => _ = chunks.insert(newer, chunk),
                Err(problem) if chunks.is_empty() => return Err(problem),
                Err(_) => {
                    was_cut_short = true;
                    break;
                }
            }
        }

        let unbroken = Vec::from_iter((0..count).map_while(|newer| chunks.get(&newer)));
        let is_whole = unbroken.len() as u64 == count;
        let newest = unbroken.iter().find_map(|chunk| chunk.last);
        let is_current =
            !is_held_back || newest.is_some_and(|at| at + BRIEF_TRANSACTION > Timestamp::now());
        let oldest =
            if is_whole { Some(from) } else { unbroken.iter().rev().find_map(|chunk| chunk.first) };
        let read_since = oldest.filter(|_| is_current);
        // A chunk without a record has been compacted away whole.
        let compacted = unbroken.iter().scan(Some(Timestamp::now()), |later, chunk| {
            let until = chunk.compacted_until.or(later.filter(|_| chunk.first.is_none()));
            *later = chunk.first;
            Some(until)
        });
        let complete_since = read_since.map(|at| compacted.flatten().fold(at, Timestamp::max));
        let blank = GroupLog { runs: vec![], read_since, complete_since, was_cut_short };
        let mut logs =
            HashMap::from_iter(groups.iter().map(|group| (group.clone(), blank.clone())));
        let mut older = None;
        for (newer, chunk) in chunks.into_iter().rev() {
            if older.replace(newer) != Some(newer + 1) {
                logs.values_mut().for_each(|log| log.runs.push(Run::default()));
            }
            for (group, at, entry) in chunk.entries {
                let run = logs.get_mut(&group).and_then(|log| log.runs.last_mut());
                run.into_iter().for_each(|run| run.entries.push((at, entry.clone())));
            }
        }
        Ok(logs)
    }

    async fn open(&self) -> Result<Arc<Topic>, Name> {
        let tuning = [
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("max.partition.fetch.bytes", "131072"),
            ("fetch.wait.max.ms", "5"),
            // Nothing more is fetched while one fetch waits to be taken.
            ("queued.min.messages", "1"),
            ("fetch.queue.backoff.ms", "2"),
        ];
        let open = async || {
            let traffic = self.kafka.history.traffic.clone();
            let handle = self
                .kafka
                .settings
                .open_handle(CONSUMER, &tuning, traffic)
                .map_err(|it| it.cause)?;
            Topic::open(&handle, OFFSETS_TOPIC).map_err(|error| error.to_string().into())
        };
        self.topic.get_or_init(open).await.clone()
    }

    /// Charges what has been fetched, and waits until ages can spare more.
    async fn pay(&self) -> Result<(), Name> {
        loop {
            let fetched = self.kafka.history.traffic.take_fetched_bytes();
            self.bytes.fetch_add(fetched, Ordering::Relaxed);
            let has_spare = self.budget.is_none_or(|budget| {
                let mut budget = budget.lock();
                budget.spend(fetched as i64);
                budget.has_spare(Instant::now())
            });
            if Instant::now() >= self.deadline {
                return Err(OUT_OF_TIME.into());
            } else if has_spare {
                return Ok(());
            }
            tokio::time::sleep(10 * TICK).await;
        }
    }

    async fn read_chunk(
        &self,
        partition: i32,
        offsets: Range<u64>,
        groups: &HashSet<Name>,
    ) -> Result<Chunk, Name> {
        self.pay().await?;
        let fetch = PartitionFetch::start(&self.open().await?, partition, offsets.start);
        let fetch = fetch.map_err(|error| error.to_string())?;
        let (mut chunk, mut next) = (Chunk::default(), offsets.start);
        while next < offsets.end {
            match take_arrived(&fetch, &mut chunk, &mut next, offsets.end, groups) {
                Ok(true) => tokio::task::yield_now().await,
                Ok(false) => {
                    self.pay().await?;
                    tokio::time::sleep(TICK).await;
                }
                Err(error) if error.is_denial() => {
                    let refusal =
                        Name::from(format!("these credentials may not read {OFFSETS_TOPIC}"));
                    self.kafka.history.refusal.keep((), Ok(refusal.clone()));
                    return Err(refusal);
                }
                Err(error) => return Err(error.to_string().into()),
            }
        }
        let _ = self.pay().await;
        Ok(chunk)
    }
}

/// Adds what has arrived to `chunk`, and moves `next` past it. False if nothing has.
fn take_arrived(
    fetch: &PartitionFetch,
    chunk: &mut Chunk,
    next: &mut u64,
    end: u64,
    groups: &HashSet<Name>,
) -> Result<bool, Error> {
    let arrived = fetch.arrived(usize::MAX);
    let any = !arrived.is_empty();
    for fetched in arrived {
        let message = match fetched {
            Fetched::Failed(error) => return Err(error),
            Fetched::End(offset) => {
                *next = offset.max(*next);
                continue;
            }
            Fetched::Record(message) => message,
        };
        let (offset, Some((at, _))) = (message.offset(), message.time()) else { continue };
        if *next < end && offset >= *next + COMPACTED_GAP {
            chunk.compacted_until = Some(at);
        }
        *next = offset + 1;
        if offset >= end {
            break;
        }
        chunk.first.get_or_insert(at);
        chunk.last = Some(at);
        let own = message.inspect(|record| {
            let group = groups.get(entries::group_of(record.key?)?.1)?;
            Some((group.clone(), at, entries::parse(record.key?, record.value)?))
        });
        chunk.entries.extend(own);
    }
    Ok(any)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_part_is_read_from_end_to_end_within_the_limit() {
        assert_eq!(chunk_order(6, Depth::Full), [0, 1, 2, 3, 4, 5]);
        assert_eq!(chunk_order(6, Depth::Newest), [0]);
        assert!(chunk_order(0, Depth::Full).is_empty());
        let busy = chunk_order(1601, Depth::Full);
        assert_eq!(
            (busy.len(), &busy[..6], busy[19]),
            (MOST_CHUNKS, &[0, 1, 2, 3, 100, 200][..], 1600)
        );
        assert_eq!(chunk_order(1601, Depth::Unbroken), Vec::from_iter(0..48));
    }
}
