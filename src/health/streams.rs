//! What is remembered of a stream: how its ends and starts move.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::clock::{EVENT_SHOWN, elapsed};
use super::meter::Meter;
use super::partition_map::PartitionMap;
use crate::model::{
    Backlog, Clock, Name, Partition, PartitionId, PartitionLoad, Position, Precision, Reading,
    Stream, StreamReport, Verdict,
};

#[derive(Default)]
pub struct StreamMemory {
    unique_id: Option<Name>,
    last_seen: Timestamp,
    pub recreated_at: Option<Timestamp>,
    partitions: PartitionMap<PartitionMemory>,
}

#[derive(Default)]
struct PartitionMemory {
    end: Meter,
    start: Option<u64>,
    /// The start moves a segment at a time: the first and the latest jump seen.
    jumps: Option<[(Timestamp, u64); 2]>,
}

fn count(position: &Reading<Position>) -> Option<u64> {
    position.value()?.count()
}

impl StreamMemory {
    /// Notes a poll. True if this is a new stream under the old name, whose history has been
    /// dropped.
    pub fn track(&mut self, stream: &Stream, now: Timestamp) -> bool {
        let recreated =
            matches!((&self.unique_id, &stream.unique_id), (Some(a), Some(b)) if a != b);
        if recreated {
            self.partitions = PartitionMap::default();
            self.recreated_at = Some(now);
        }
        self.recreated_at.take_if(|at| elapsed(*at, now) > EVENT_SHOWN);
        self.unique_id = stream.unique_id.clone().or(self.unique_id.take());
        self.last_seen = now;
        self.partitions.align(stream.partitions.iter().map(|partition| &partition.id));
        for partition in &stream.partitions {
            let Some(memory) = self.partitions.get_mut(&partition.id) else { continue };
            if let Some(end) = count(&partition.end) {
                memory.end.record(now, end);
            }
            if let Some(start) = count(&partition.start) {
                if memory.start.is_some_and(|before| start > before) {
                    let first = memory.jumps.map_or((now, start), |[first, _]| first);
                    memory.jumps = Some([first, (now, start)]);
                }
                memory.start = Some(start);
            }
        }
        recreated
    }

    /// A deleted stream is kept for a while, so that its return is seen for what it is.
    pub fn is_worth_keeping(&self, now: Timestamp) -> bool {
        elapsed(self.last_seen, now) < EVENT_SHOWN
    }

    /// A record past an end that weir saw was written since then. That bounds the age of a busy
    /// consumer's backlog without reading anything.
    pub fn bound_age(&self, backlog: &mut Backlog, now: Timestamp) {
        if backlog.age.reason().is_some()
            && backlog.size().get().is_some()
            && let Some(at) = self.last_seen_without(backlog)
        {
            backlog.age = Reading::Known(elapsed(at, now), Precision::AtMost);
            backlog.clock = Clock::Observed;
        }
    }

    /// When the partition was last seen to hold none of the backlog's records.
    pub fn last_seen_without(&self, backlog: &Backlog) -> Option<Timestamp> {
        self.partitions.get(&backlog.partition)?.end.last_at_most(count(backlog.position())?)
    }

    pub fn write_rate(&self, id: &PartitionId, end: &Reading<Position>) -> Reading<f64> {
        match (end, self.partitions.get(id)) {
            (Reading::Unknown(reason), _) => Reading::Unknown(reason.clone()),
            (_, Some(memory)) if count(end).is_some() => memory.end.rate(),
            _ => Reading::Absent,
        }
    }

    /// How fast data is being removed. After one jump all that is known is that the partition is
    /// full, and a full partition loses what it gains.
    pub fn removal_rate(&self, id: &PartitionId) -> Option<f64> {
        let memory = self.partitions.get(id)?;
        let [(from, first), (to, latest)] = memory.jumps?;
        match elapsed(from, to).as_secs_f64() {
            0.0 => memory.end.rate().get(),
            // A partition that nobody writes to any more is not trimmed by size either.
            _ if memory.end.rate().get() == Some(0.0) => None,
            seconds => Some(latest.saturating_sub(first) as f64 / seconds),
        }
    }

    pub fn report(
        &self,
        connection: &Name,
        stream: &Arc<Stream>,
        consumers: Vec<(Name, Verdict)>,
        may_have_more_consumers: bool,
    ) -> StreamReport {
        let rate = |partition: &Partition| match partition.lineage.as_ref().map(|l| &l.intake) {
            None | Some(Reading::Absent) => self.write_rate(&partition.id, &partition.end),
            Some(intake) => intake.map(|intake| intake.records_per_second),
        };
        let rates: Vec<_> = stream.partitions.iter().map(rate).collect();
        let write_rate = Reading::total(rates.iter().chain([&stream.write_rate]).cloned());
        let open = stream.open_partitions().count();
        let mean = match write_rate {
            Reading::Known(total, _) if total > 0.0 && open > 1 && !write_rate.has_gap() => {
                Some(total / open as f64)
            }
            _ => None,
        };
        let compacted = stream.is_compacted();
        let load = |(partition, write_rate): (&Partition, Reading<f64>)| PartitionLoad {
            retained: match (count(&partition.start), count(&partition.end)) {
                (Some(start), Some(end)) if compacted && end > start => {
                    Reading::Known(end - start, Precision::AtMost)
                }
                (Some(start), Some(end)) => Reading::exact(end.saturating_sub(start)),
                _ => (partition.start.reason().or(partition.end.reason()))
                    .map_or(Reading::Absent, |reason| Reading::Unknown(reason.clone())),
            },
            skew: mean.filter(|_| partition.is_open()).and_then(|it| Some(write_rate.get()? / it)),
            write_rate,
        };
        let loads: Vec<_> = stream.partitions.iter().zip(rates).map(load).collect();
        let retained = loads.iter().map(|load| load.retained.clone());
        StreamReport {
            connection: connection.clone(),
            stream: stream.clone(),
            retained: Reading::total(retained.chain([stream.depth.clone()])),
            skew: loads.iter().filter_map(|load| load.skew).reduce(f64::max),
            recreated_at: self.recreated_at,
            application: None,
            write_rate,
            loads,
            consumers,
            may_have_more_consumers,
        }
    }
}

/// Kafka Streams names its own topics `APPLICATION-…-changelog`, and its group `APPLICATION`.
pub fn application_of(topic: &str, groups: &HashSet<&str>) -> Option<Name> {
    let stem = topic.strip_suffix("-changelog").or(topic.strip_suffix("-repartition"))?;
    stem.rmatch_indices('-')
        .map(|(dash, _)| &stem[..dash])
        .find(|name| groups.contains(name))
        .map(Name::from)
}
