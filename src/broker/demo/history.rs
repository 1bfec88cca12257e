//! The demo's past, in the forms that real brokers give it.

use super::scenario::{Behaviour, DemoConsumer, StreamKind};
use super::world::World;
use crate::model::{History, HistoryRequest, Position, Source, unix};

const SHORTEST_PAST: f64 = 3.0 * 3600.0;

impl World {
    /// The time before the demo opened. Polls have seen the rest.
    pub fn history(&self, request: &HistoryRequest) -> History {
        let (scenario, row) = (self.scenario.read(), &request.row.consumer);
        let is_it =
            |it: &&DemoConsumer| *it.name == *row.name && Some(it.stream) == row.stream.as_deref();
        let mut history = History::default();
        let Some(consumer) = scenario.consumers.iter().find(is_it) else { return history };
        let Ok(stream) =
            scenario.stream_index(consumer.stream).map(|index| &scenario.streams[index])
        else {
            return history;
        };
        let consumer = DemoConsumer {
            seeks: Default::default(),
            stopped: None,
            name: consumer.name.clone(),
            ..*consumer
        };
        let from = self.seconds(request.from).min(-SHORTEST_PAST);
        let steps = (0..15).map(|it| -2 * it).chain((1..=120).map(|it| -30 * it)).map(f64::from);
        let mut times = Vec::from_iter(
            steps.chain((1..=48).map(|it| from * f64::from(it) / 48.0).filter(|it| *it < -3600.0)),
        );
        if let Behaviour::Stuck { since, .. } | Behaviour::Gone { since } = consumer.behaviour {
            times.extend([since - 2.0, since + 2.0].into_iter().filter(|time| *time > from));
        }
        times.extend(stream.outage.map(|(since, _)| since).filter(|since| *since > from));
        times.sort_by(f64::total_cmp);
        for time in times {
            let (at, then) = (unix(self.opened) + time, consumer.at(stream, time));
            if stream.kind == StreamKind::Shards {
                let written = (0..stream.partitions).map(|shard| stream.written(shard, time));
                history.totals.written.record(at, written.sum());
                let age = then.partitions.iter().filter_map(|it| it.age.get()).max();
                history.totals.age_seconds.record(at, age.unwrap_or_default().as_secs());
                continue;
            }
            for backlog in &then.partitions {
                let partition = history.partition_mut(&backlog.partition);
                let [end, position] = [backlog.end(), backlog.position()]
                    .map(|it| it.value().and_then(Position::count));
                partition.end.record(at, end.unwrap_or_default());
                partition.position.record(at, position.unwrap_or_default());
            }
        }
        history.complete_since = Some(request.from).filter(|_| stream.kind == StreamKind::Log);
        history.sources.push(Source::new("the simulation", "writes and commits", None));
        history
    }
}
