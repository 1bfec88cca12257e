//! Writes in the demo. They last until weir ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::adapter::Demo;
use super::read::count_of;
use super::scenario::{Inserted, StreamKind};
use super::world::World;
use crate::broker::{
    ConsumerPositions, Delivery, Outgoing, Partitioner, Positions, Publish, Publisher, Reshard,
    Resolution, Seek, log_seek,
};
use crate::guard::Approved;
use crate::model::{Failure, Name, Scope, SeekTarget, Stream};

/// The demo scales a consumer down and up again, as the user would. These times are in seconds.
const LEAVES_AFTER: f64 = 3.0;
const RETURNS_AFTER: f64 = 4.0;
const STAYS_AWAY: f64 = 120.0;
const MAX_INSERTED: usize = 200_000;
const MAX_PARTITIONS: usize = 512;

static PARTITIONERS: [Partitioner; 1] =
    [Partitioner { name: "modulo", used_by: "the demo", place: modulo }];

fn modulo(key: &[u8], partitions: usize) -> usize {
    let digits = key.iter().filter(|byte| byte.is_ascii_digit());
    digits.fold(0, |rest, digit| (rest * 10 + usize::from(digit - b'0')) % partitions)
}

#[async_trait]
impl Seek for Demo {
    async fn consumer_positions(
        &self,
        consumer: &Name,
        _: Option<&Name>,
        _: Instant,
    ) -> Result<ConsumerPositions, Failure> {
        let poll =
            self.poll_now(&Scope { consumer: Some(consumer.clone()), ..Scope::default() })?;
        let mut current =
            ConsumerPositions { consumer: consumer.clone(), ..ConsumerPositions::default() };
        for row in poll.consumers.into_iter().filter(|row| row.name == *consumer) {
            if !row.role.is_reader() {
                return Err(Failure::refused(format!("a {} has no seek", row.words.consumer)));
            }
            let stream = row.stream.unwrap_or_default();
            current.members =
                row.members.value().map(|members| members.to_vec()).unwrap_or_default();
            for backlog in &row.partitions {
                let key = (stream.clone(), backlog.partition.clone());
                current.positions.extend(backlog.position().value().map(|at| (key, at.clone())));
            }
            current.streams.insert(stream);
        }
        Ok(current)
    }

    async fn resolve(
        &self,
        target: &SeekTarget,
        current: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        log_seek::resolve(self, target, current, deadline).await
    }

    async fn commit(
        &self,
        approved: &Approved,
        _: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let operation = approved.seek()?;
        let now = self.world.now();
        let scenario = &mut *self.world.scenario.write();
        let mut outcomes = vec![];
        for step in &operation.moves {
            let stream = &scenario.streams[scenario.stream_index(&step.stream)?];
            let mut consumers = scenario.consumers.iter_mut();
            let consumer =
                consumers.find(|it| it.name == *operation.consumer && it.stream == stream.name);
            let after = step.after.as_deref().and_then(|text| self.parse(text));
            outcomes.push(match (consumer, after) {
                (Some(it), _) if it.members_at(now) > 0 => {
                    Err(Failure::refused("a member has joined"))
                }
                (Some(it), Some(after)) => {
                    let partition = stream.index(&step.partition)?;
                    it.seeks.insert(partition, (count_of(&after), now + RETURNS_AFTER));
                    Ok(())
                }
                _ => Err(Failure::other("the demo cannot add or remove a position")),
            });
        }
        for consumer in scenario.consumers.iter_mut().filter(|it| it.name == *operation.consumer) {
            consumer.stopped =
                consumer.stopped.map(|(from, until)| (from, until.min(now + RETURNS_AFTER)));
        }
        Ok(outcomes)
    }

    fn on_wait(&self, _: &Approved, name: &str) {
        let now = self.world.now();
        let consumers = &mut self.world.scenario.write().consumers;
        for consumer in consumers.iter_mut().filter(|it| it.name == name) {
            if consumer.stopped.is_none_or(|(_, until)| until <= now) {
                consumer.stopped = Some((now + LEAVES_AFTER, now + STAYS_AWAY));
            }
        }
    }
}

#[async_trait]
impl Publish for Demo {
    fn partitioners(&self, stream: &Stream) -> &'static [Partitioner] {
        if stream.words == StreamKind::Log.words() { &PARTITIONERS } else { &[] }
    }

    fn writable_since(&self) -> Option<jiff::Timestamp> {
        Some(self.world.opened)
    }

    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        _: Duration,
    ) -> Result<Box<dyn Publisher>, Failure> {
        if stream.words == StreamKind::Wal.words() {
            return Err(Failure::refused("a write-ahead log takes no records"));
        }
        let stream =
            self.world.scenario.read().stream_index(&approved.target(&stream.name)?.stream)?;
        Ok(Box::new(Inserter { world: self.world.clone(), stream }))
    }
}

struct Inserter {
    world: Arc<World>,
    stream: usize,
}

impl Publisher for Inserter {
    fn validate(&self, _: &Outgoing) -> Option<String> {
        None
    }

    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>> {
        let stream = &mut self.world.scenario.write().streams[self.stream];
        let time = self.world.now();
        let open: Vec<_> =
            (0..stream.partitions).filter(|index| stream.lifetime(*index).1 > time).collect();
        let mut insert = |record: Outgoing| {
            if stream.inserted.values().map(Vec::len).sum::<usize>() >= MAX_INSERTED {
                return Err(Failure::other(
                    "the demo keeps what is written in memory, and this stream is full",
                ));
            }
            let partition = match &record.partition {
                Some(id) => stream.index(id)?,
                None => open[modulo(record.key.as_deref().unwrap_or_default(), open.len())],
            };
            let count = stream.written(partition, time);
            stream.inserted.entry(partition).or_default().push(Inserted { time, count, record });
            Ok(Delivery::Confirmed)
        };
        let deliveries =
            records.into_iter().map(|record| insert(record).unwrap_or_else(Delivery::Failed));
        std::future::ready(deliveries.collect()).boxed()
    }
}

#[async_trait]
impl Reshard for Demo {
    async fn dry_run(&self, stream: &Stream, to: usize, _: Instant) -> Result<(), Failure> {
        if stream.words != StreamKind::Log.words() {
            Err(Failure::refused("the demo reshards only its topics"))
        } else if to < stream.partitions.len() {
            Err(Failure::refused("a partition cannot be removed"))
        } else if to > MAX_PARTITIONS {
            Err(Failure::refused(format!("the demo allows {MAX_PARTITIONS} partitions")))
        } else {
            Ok(())
        }
    }

    async fn apply(&self, approved: &Approved, _: Instant) -> Result<(), Failure> {
        let (operation, scenario) = (approved.reshard()?, &mut *self.world.scenario.write());
        let index = scenario.stream_index(&operation.stream)?;
        let stream = &mut scenario.streams[index];
        stream.added.extend((stream.partitions..operation.after).map(|_| self.world.now()));
        stream.partitions = stream.partitions.max(operation.after);
        Ok(())
    }
}
