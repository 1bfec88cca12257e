//! Turns a series of polls into rates, forecasts and verdicts. No I/O, and no clock: time is
//! whatever the polls say.

mod broker;
mod catch_up;
mod cause;
mod checks;
mod clock;
mod commits;
mod connector;
mod context;
mod forecast;
mod history;
mod incidents;
mod job;
mod limits;
mod memory;
mod meter;
mod movement;
mod partial_refresh;
mod partition_map;
pub mod path;
mod peak_rates;
mod priority;
mod probe_order;
mod reason;
mod replies;
mod report;
mod slot;
mod slot_reason;
mod streams;
mod task_queue;
mod timeline;
mod trend;
mod verdict;

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::clock::{EVENT_SHOWN, elapsed};
use self::context::Context;
use self::history::{Flow, Recalled, RowHistory};
use self::limits::Limits;
use self::memory::ConsumerMemory;
use self::streams::StreamMemory;
use self::timeline::Timeline;
use crate::model::{
    Assessment, BrokerCluster, Consumer, ConsumerKey, ConsumerReport, Name, Notes, Policy, Poll,
    QuickMap, Reading, Rebalance, RowKind, Shape, Slot, Stream, StreamReport, unix,
};

pub use self::catch_up::CatchUpGoals;
pub use self::checks::check;
pub use self::history::{Reach, checkpoint_interval};
pub use self::incidents::incidents;
pub use self::partial_refresh::apply_partial_refresh;
pub use self::probe_order::Focus;
pub use self::streams::application_of;

/// A consumer and its stream.
pub type RowKey = (Name, Option<Name>);

/// The bounded history of one connection.
pub struct Tracker {
    connection: Name,
    policy: Arc<Policy>,
    streams: QuickMap<Name, StreamMemory>,
    consumers: QuickMap<RowKey, Box<ConsumerMemory>>,
    /// The longer past of those rows for which there is room.
    histories: QuickMap<RowKey, RowHistory>,
    /// How far back the user wants histories to reach.
    span: Option<Duration>,
    looks_for_causes: bool,
    watching_since: Option<Timestamp>,
    /// The brokers as the last full refresh found them.
    brokers: Option<Arc<BrokerCluster>>,
    timeline: Timeline,
    notes: Notes,
}

fn row_key(consumer: &Consumer) -> RowKey {
    (consumer.name.clone(), consumer.stream.clone())
}

impl Tracker {
    pub fn new(connection: Name, policy: Arc<Policy>) -> Self {
        Self {
            connection,
            policy,
            streams: QuickMap::default(),
            consumers: QuickMap::default(),
            histories: QuickMap::default(),
            span: None,
            looks_for_causes: false,
            watching_since: None,
            brokers: None,
            timeline: Timeline::default(),
            notes: Notes::default(),
        }
    }

    /// Has it give rows in trouble a diagnosis. Their histories reach back at least `span`.
    pub fn look_for_causes(&mut self, span: Option<Duration>) {
        (self.looks_for_causes, self.span) = (true, span);
    }

    /// What this and other runs of weir have kept about the connection's consumers.
    pub fn set_notes(&mut self, notes: Notes) {
        self.notes = notes;
    }

    /// Notes what has moved. Call this first for each poll, then measure ages, then [`assess`].
    ///
    /// [`assess`]: Self::assess
    pub fn track(&mut self, poll: &mut Poll) {
        let now = poll.at;
        self.watching_since.get_or_insert(now);
        broker::add_rows(poll, &self.policy.thresholds);
        for stream in &poll.streams {
            let memory = self.streams.entry(stream.name.clone()).or_default();
            if memory.track(stream, now) {
                for ((_, name), memory) in &mut self.consumers {
                    if name.as_ref() == Some(&stream.name) {
                        memory.restart();
                    }
                }
            }
        }
        for consumer in &mut poll.consumers {
            let memory = self.consumers.entry(row_key(consumer));
            memory.or_insert_with(|| ConsumerMemory::new(consumer, now)).track(consumer, now);
            if let Some(stream) = consumer.stream.as_ref().and_then(|name| self.streams.get(name)) {
                consumer.partitions.iter_mut().for_each(|backlog| stream.bound_age(backlog, now));
            }
        }
        if !poll.is_partial_refresh {
            self.streams.retain(|_, memory| memory.is_worth_keeping(now));
            self.recall_vanished(poll);
            self.brokers = poll.brokers.clone();
        }
    }

    /// A row that disappears may have been hidden by a gap, or have lost its positions with its
    /// stream. Either way it stays for a while and says so, since no row looks like no trouble.
    fn recall_vanished(&mut self, poll: &mut Poll) {
        let now = poll.at;
        let mut recalled = vec![];
        self.consumers.retain(|(name, stream), memory| {
            if memory.last_seen == now {
                return true;
            }
            let Some(stream) = stream else { return false };
            // A subscription outlives its topic, and then has a row of its own.
            if memory.last_known.words.shape == Shape::Topic && poll.gaps.is_empty() {
                return false;
            }
            let recent = elapsed(memory.last_seen, now) < EVENT_SHOWN;
            let recreated = self.streams.get(stream).and_then(|stream| stream.recreated_at);
            let noun = memory.last_known.words.stream;
            let was_replaced = recent && recreated.is_some_and(|at| at > memory.last_seen);
            let slot = memory.last_known.role.slot();
            let problem = match poll.gaps.first() {
                _ if slot.is_some() && was_replaced => {
                    "it is not on the server that answers now, as after a failover: its consumer \
                     cannot continue from where it was"
                        .to_owned()
                }
                _ if !memory.last_known.role.is_reader() => return false,
                _ if recent && poll.stream(stream).is_none() => {
                    format!("the {noun} was deleted, and this consumer's positions with it")
                }
                _ if was_replaced => {
                    format!("the {noun} was deleted and recreated, and this consumer has no position in the new one")
                }
                Some(gap) => format!("it is missing from the latest answer: {}", gap.cause),
                None if recent && memory.commits_were_expiring => {
                    "its commits have expired or were deleted, so it would start again from its reset policy"
                        .to_owned()
                }
                None => return false,
            };
            let problem = Name::from(problem);
            let members = Reading::Unknown(problem.clone());
            let role = slot.map_or(RowKind::Reader, |slot| {
                let (retained, decoding) = (Reading::Unknown(problem.clone()), slot.decoding.clone());
                RowKind::Slot(Arc::new(Slot { retained, decoding, ..Slot::on(Arc::default()) }))
            });
            let problem = Some(problem);
            let blank = Consumer::new(name.clone(), Some(stream.clone()), memory.last_known.words);
            let facts = memory.last_known.facts.clone();
            recalled.push(Consumer { problem, members, role, facts, ..blank });
            true
        });
        let explained: HashSet<_> = recalled.iter().map(|consumer| &consumer.name).collect();
        poll.consumers.retain(|row| row.stream.is_some() || !explained.contains(&row.name));
        poll.consumers.extend(recalled);
    }

    fn limits(&self, consumer: &Consumer) -> Limits {
        Limits::of(&self.policy, &self.connection, consumer)
    }

    fn judge(
        &mut self,
        consumer: Consumer,
        stream: Option<&Stream>,
        now: Timestamp,
    ) -> ConsumerReport {
        let (limits, key, rows) =
            (self.limits(&consumer), row_key(&consumer), self.consumers.len());
        let note = self.notes.get(&key);
        let sought_at = note.and_then(|note| note.sought_at);
        let mut history = self.histories.get_mut(&key);
        let memory = self.consumers.entry(key);
        let memory = memory.or_insert_with(|| ConsumerMemory::new(&consumer, now));
        if let Some(at) = sought_at {
            memory.note_seek(at);
        }
        if let Some(history) = &mut history {
            history.record(&consumer, stream, now);
            if let Some(members) =
                consumer.members.value().filter(|_| memory.rebalances.last() == Some(&now))
            {
                history.record_rebalance(Rebalance { at: now, members: members.len() });
            }
            if history.is_due_for_review(now) {
                let flow = Flow::of(&history.past, &consumer, sought_at.map(unix), |_| true);
                let recalled =
                    Recalled::of(&history.past, &consumer, &flow, &limits, sought_at, now);
                memory.recall(recalled, &consumer, rows);
                history.review(&consumer, &flow, self.span, now);
            }
        }
        let context = Context {
            connection: &self.connection,
            limits,
            stream: stream.and_then(|stream| Some((stream, self.streams.get(&stream.name)?))),
            history: history.map(|history| &*history),
            brokers: self.brokers.as_deref(),
            note,
            now,
            watching_since: self.watching_since.unwrap_or(now),
            rows,
            looks_for_causes: self.looks_for_causes,
        };
        let report = report::build(consumer, memory, &context);
        self.timeline.note(&report, memory);
        report
    }

    /// Judges these rows of `last` again, by what has been learnt of their past since.
    pub fn reassess(&mut self, last: &Assessment, rows: &HashSet<ConsumerKey>) -> Assessment {
        let names = HashSet::<&Name>::from_iter(rows.iter().map(|key| &key.name));
        let is_due = |row: &&Arc<ConsumerReport>| {
            names.contains(&row.consumer.name) && rows.contains(&row.key())
        };
        let again = |row: &Arc<ConsumerReport>| {
            let stream = row.consumer.stream.as_ref().and_then(|name| last.stream(name));
            if let Some(memory) = self.consumers.get_mut(&row_key(&row.consumer)) {
                memory.take_back_verdict();
            }
            Arc::new(self.judge(row.consumer.clone(), stream.map(|it| &*it.stream), row.at))
        };
        let fresh = Vec::from_iter(last.consumers.iter().filter(is_due).map(again));
        partial_refresh::with_rows(last, fresh, self.timeline.events())
    }

    pub fn assess(&mut self, mut poll: Poll) -> Assessment {
        let mut consumers = Vec::with_capacity(poll.consumers.len());
        for consumer in std::mem::take(&mut poll.consumers) {
            let stream = consumer.stream.as_deref().and_then(|name| poll.stream(name));
            consumers.push(Arc::new(self.judge(consumer, stream.map(|it| &**it), poll.at)));
        }
        if !poll.is_partial_refresh {
            self.histories.retain(|key, _| self.consumers.contains_key(key));
        }
        consumers.sort_by_cached_key(|report| report.urgency());

        let mut readers: QuickMap<&Name, Vec<_>> = QuickMap::default();
        for report in &consumers {
            if let Some(stream) = &report.consumer.stream {
                let reader = (report.consumer.name.clone(), report.verdict);
                readers.entry(stream).or_default().push(reader);
            }
        }
        let groups = consumers.iter().filter(|it| it.consumer.words.parts.divide_records());
        let groups = HashSet::from_iter(groups.map(|it| &*it.consumer.name));
        let streams = poll.streams.iter().filter_map(|stream| {
            let readers = readers.remove(&stream.name).unwrap_or_default();
            let memory = self.streams.get(&stream.name)?;
            let report = memory.report(&self.connection, stream, readers, !poll.gaps.is_empty());
            let application = application_of(&stream.name, &groups);
            Some(Arc::new(StreamReport { application, ..report }))
        });
        let streams = streams.collect();
        let has_only_readers = consumers.iter().all(|report| {
            matches!(
                report.consumer.role,
                RowKind::Reader | RowKind::Broker(_) | RowKind::TaskQueue(_)
            )
        });
        let Poll { at, brokers, gaps, notices, dead_ends, .. } = poll;
        Assessment {
            at,
            fully_refreshed_at: at,
            cluster: None,
            streams,
            consumers,
            brokers,
            has_only_readers,
            gaps,
            notices,
            dead_ends,
            events: self.timeline.events(),
        }
    }
}
