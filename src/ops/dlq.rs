//! Finds dead-letter queues, and the causes behind their records.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Client;
use super::read::{Collect, ReadRequest, Scan, ScanEvent, Start};
use super::write::RedriveHistory;
use crate::broker::{
    Newest, PartitionWatermarks, QueueFacts, Read, Receive, Resource, Visibility, Watermarks,
};
use crate::health::path::DlqSummary;
use crate::model::{Failure, FailureKind, Name, Position, Precision, Reading, Record, Shape};
use crate::payload::dead_letter::{
    Causes, Conventions, Tally, has_queue_name, has_republished_name, keeps_original_time,
};
use crate::payload::{Decoder, Grouping, MissingSchema};
use crate::text::time::Window;

/// A queue whose last message came within this long is growing.
pub const GROWING_WITHIN: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub struct DeadLetterQueue {
    pub name: Name,
    pub shape: Shape,
    pub messages: Reading<u64>,
    /// Those of the messages that this journal has redriven.
    pub redriven: Reading<u64>,
    /// Those that it has dropped, and not redriven since.
    pub dropped: Reading<u64>,
    /// How many came in the last hour, by the records' own times.
    pub new_last_hour: Reading<u64>,
    /// When its newest message came.
    pub last_arrival: Reading<Timestamp>,
    /// A count that rises by one with each arrival, and that reading the queue does not change.
    pub level: Option<u64>,
    /// Some of it could not be counted.
    pub is_partial: bool,
    pub counted_at: Timestamp,
    pub in_flight: Reading<u64>,
    /// The age of its oldest message.
    pub age: Reading<Duration>,
    /// What sends its failures here, where the broker knows.
    pub sources: Vec<String>,
}

impl DeadLetterQueue {
    /// A queue of which nothing is known yet.
    pub fn new(name: Name, shape: Shape) -> Self {
        Self {
            name,
            shape,
            messages: Reading::Absent,
            redriven: Reading::Absent,
            dropped: Reading::Absent,
            new_last_hour: Reading::Absent,
            last_arrival: Reading::Absent,
            level: None,
            is_partial: false,
            counted_at: Timestamp::now(),
            in_flight: Reading::Absent,
            age: Reading::Absent,
            sources: vec![],
        }
    }

    /// How long before it was counted something happened.
    pub fn since(&self, at: Timestamp) -> Duration {
        self.counted_at.duration_since(at).try_into().unwrap_or_default()
    }

    /// The messages that have not been redriven or dropped. One that is in flight is still there.
    pub fn waiting(&self) -> Reading<u64> {
        let dealt_with = self.redriven.get().unwrap_or(0) + self.dropped.get().unwrap_or(0);
        let waiting = self
            .messages
            .map(|count| (count + self.in_flight.get().unwrap_or(0)).saturating_sub(dealt_with));
        match waiting {
            Reading::Known(count @ 1.., Precision::Exact) if self.redriven.has_gap() => {
                Reading::Known(count, Precision::AtMost)
            }
            waiting => waiting,
        }
    }

    /// Whether messages have come lately. `last_arrival` is its own, or a later one that was seen.
    pub fn is_growing(&self, last_arrival: Option<Timestamp>) -> bool {
        let is_all_new = self.age.get().is_some_and(|age| age < GROWING_WITHIN);
        let has_grown =
            is_all_new || last_arrival.is_some_and(|at| self.since(at) < GROWING_WITHIN);
        has_grown && self.waiting().get() != Some(0)
    }

    pub fn summary(&self, connection: &Name, last_arrival: Option<Timestamp>) -> DlqSummary {
        DlqSummary {
            connection: connection.clone(),
            name: self.name.clone(),
            waiting: self.waiting(),
            is_growing: self.is_growing(last_arrival),
            shape: self.shape,
            sources: self.sources.clone(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct DeadLetterQueues {
    /// Those that grow fastest first, then by their last message.
    pub queues: Vec<DeadLetterQueue>,
    pub gaps: Vec<Failure>,
}

impl DeadLetterQueues {
    fn sorted(mut queues: Vec<DeadLetterQueue>, gaps: Vec<Failure>) -> Self {
        queues.sort_by_key(|queue| {
            let (recent, last) = (queue.new_last_hour.get(), queue.last_arrival.get());
            let speed = queue.is_growing(last).then_some(recent);
            std::cmp::Reverse((speed, last, recent, queue.messages.get()))
        });
        Self { queues, gaps }
    }
}

impl Client {
    /// Lists the dead-letter queues. It reads only the newest record of a partition, once, so it
    /// is cheap enough to be polled.
    pub async fn queues(&self) -> Result<DeadLetterQueues, Failure> {
        if !self.lists(Resource::Streams) {
            return Ok(DeadLetterQueues::default());
        }
        match self.broker().await?.receive() {
            Some(receive) => self.dead_letter_queues(receive).await,
            None => self.dead_letter_logs().await,
        }
    }

    async fn dead_letter_logs(&self) -> Result<DeadLetterQueues, Failure> {
        let read = self.broker().await?.read()?;
        let mut names = read.stream_names(self.deadline()).await?;
        let rules = &self.session.config.dead_letters;
        names.retain(|name| {
            rules
                .is_queue(name)
                .unwrap_or_else(|| has_queue_name(name) || read.failures_in(name).is_some())
        });
        let hour_ago = Timestamp::now().checked_sub(SignedDuration::from_hours(1)).ok();
        let window = Window { from: hour_ago, to: None };
        let watermarks = loop {
            if names.is_empty() {
                return Ok(DeadLetterQueues::default());
            }
            match read.watermarks(&names, window, Visibility::Committed, self.deadline()).await {
                // A queue may have been deleted since it was listed.
                Err(failure) if failure.kind == FailureKind::NotFound => {
                    let left = BTreeSet::from_iter(read.stream_names(self.deadline()).await?);
                    if names.iter().all(|name| left.contains(name)) {
                        return Err(failure);
                    }
                    names.retain(|name| left.contains(name));
                }
                outcome => break outcome?,
            }
        };

        let mut newest = read.newest(&watermarks, self.deadline()).await;

        let journal = self.session.state.journal.entries();
        let mut queues = vec![];
        for watermarks in watermarks.chunk_by(|a, b| a.stream == b.stream) {
            let name = watermarks[0].stream.clone();
            let history = match &journal {
                Ok(entries) => RedriveHistory::among(entries, self, &name).await,
                Err(failure) => Err(failure.clone()),
            };
            let [redriven, dropped] = match history {
                Ok(history) => history.count(read.positions(), watermarks),
                Err(failure) => {
                    [Reading::unknown(&*failure.cause), Reading::unknown(failure.cause)]
                }
            };
            let messages = self.count_from(read, watermarks, |bounds| &bounds.start).await;
            let ends = watermarks.iter().map(|it| it.bounds.as_ref().ok()?.end.count());
            let whole = messages.get().filter(|_| !messages.has_gap());
            let queue = DeadLetterQueue {
                level: ends.sum::<Option<u64>>().or(whole),
                is_partial: messages.has_gap(),
                messages,
                redriven,
                dropped,
                new_last_hour: self
                    .count_from(read, watermarks, |bounds| &bounds.window_start)
                    .await,
                sources: read.failures_in(&name).iter().map(ToString::to_string).collect(),
                ..DeadLetterQueue::new(name.clone(), Shape::Log)
            };
            queues.push(with_newest(queue, newest.remove(&name).unwrap_or_default()));
        }
        let unknown = watermarks.iter().filter_map(|partition| {
            Some(format!(
                "{} was not counted in full: {}",
                partition.stream,
                partition.bounds.as_ref().err()?
            ))
        });
        let gaps = BTreeSet::from_iter(unknown).into_iter();
        let gaps = gaps.map(|cause| Failure::new(FailureKind::Unreachable, cause)).collect();
        Ok(DeadLetterQueues::sorted(queues, gaps))
    }

    async fn count_from(
        &self,
        read: &dyn Read,
        watermarks: &[PartitionWatermarks],
        from: fn(&Watermarks) -> &Position,
    ) -> Reading<u64> {
        let mut counts = vec![];
        for PartitionWatermarks { stream, bounds, .. } in watermarks {
            counts.push(match bounds {
                Ok(bounds) => match from(bounds).count().zip(bounds.end.count()) {
                    Some((from, end)) => Reading::exact(end - from),
                    None => read.count_from(stream, from(bounds), self.deadline()).await,
                },
                Err(reason) => Reading::Unknown(reason.clone()),
            });
        }
        Reading::total(counts)
    }

    async fn dead_letter_queues(&self, receive: &dyn Receive) -> Result<DeadLetterQueues, Failure> {
        let (mut all, gaps) = receive.queues(self.deadline()).await?;
        all.retain(|queue| {
            let by_config = self.session.config.dead_letters.is_queue(&queue.name);
            let by_name = has_queue_name(&queue.name) || has_republished_name(&queue.name);
            by_config.unwrap_or(!queue.sources.is_empty() || by_name)
        });
        let queue = |facts: QueueFacts| {
            let held = Reading::total([facts.messages.clone(), facts.in_flight.clone()]);
            DeadLetterQueue {
                // A queue does not date its messages, but none is older than its oldest.
                new_last_hour: match facts.age.get() {
                    Some(age) if age < Duration::from_hours(1) => held.clone(),
                    _ => Reading::Absent,
                },
                level: held.get().filter(|_| !held.has_gap()),
                is_partial: facts.messages.has_gap(),
                messages: facts.messages,
                in_flight: facts.in_flight,
                age: facts.age,
                sources: facts.sources.iter().map(ToString::to_string).collect(),
                ..DeadLetterQueue::new(facts.name.clone(), receive.shape(&facts.name))
            }
        };
        Ok(DeadLetterQueues::sorted(all.into_iter().map(queue).collect(), gaps))
    }

    /// Counts dead letters by their cause. Each event holds the totals so far.
    pub fn causes(self: &Arc<Self>, request: ReadRequest) -> Scan<Causes> {
        // The scan compiles the expression too, and reports an error in it.
        let grouping = Grouping::new(request.query.by.as_deref()).unwrap_or_default();
        let request = ReadRequest { holds_failures: true, ..request };
        self.scan(request, CauseCounter { grouping, tally: Tally::default() })
    }

    /// Whether the config or its name says that a stream holds dead letters.
    pub(super) fn has_queue_name(&self, stream: &str) -> bool {
        self.session.config.dead_letters.is_queue(stream).unwrap_or_else(|| has_queue_name(stream))
    }

    /// The causes of a queue's newest records, with whatever could not be read.
    pub async fn latest_causes(
        self: &Arc<Self>,
        queue: &Name,
        limit: u64,
    ) -> (Causes, Vec<Failure>) {
        let request = ReadRequest {
            start: Start::Newest,
            limit: Some(limit),
            ..ReadRequest::new(queue.clone())
        };
        let (mut scan, mut causes, mut gaps) = (self.causes(request), Causes::default(), vec![]);
        loop {
            match scan.next().await {
                ScanEvent::Found(latest, _) => causes = latest,
                ScanEvent::Notice(_) => {}
                ScanEvent::Gap(gap) => gaps.push(gap),
                ScanEvent::Ended(ending) => {
                    return (causes, gaps.into_iter().chain(ending.err()).collect());
                }
            }
        }
    }
}

/// Says no more of a log's counts than its newest records allow.
fn with_newest(mut queue: DeadLetterQueue, newest: Newest) -> DeadLetterQueue {
    if newest.has_unused_positions {
        queue.messages = queue.messages.widened(Precision::AtMost);
        queue.new_last_hour = queue.new_last_hour.widened(Precision::AtMost);
    }
    queue.last_arrival = newest.time;
    if newest.headers.iter().any(|name| keeps_original_time(name)) {
        let why = Name::from("its framework dates each dead letter by the record that failed");
        queue.new_last_hour = match queue.new_last_hour.get() {
            Some(0) => Reading::Unknown(why.clone()),
            _ => queue.new_last_hour.widened(Precision::AtLeast),
        };
        if !queue.is_growing(queue.last_arrival.get()) {
            queue.last_arrival = Reading::Unknown(why);
        }
    }
    queue
}

struct CauseCounter {
    grouping: Grouping,
    tally: Tally,
}

impl Collect for CauseCounter {
    type Found = Causes;

    fn add(
        &mut self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<usize, MissingSchema> {
        let (letter, _) = self.grouping.letter(record, decoder, conventions)?;
        self.tally.add(record, letter.as_ref());
        Ok(0)
    }

    fn take(&mut self) -> Causes {
        self.tally.causes()
    }

    fn is_slow(&self) -> bool {
        true
    }
}
