//! Asks XINFO about many streams, in batches whose answers stay small.

use std::time::{Duration, Instant};

use redis::Value;

use super::adapter::Redis;
use super::budget::{BYTES_IN_FLIGHT, fitting};
use super::reply;
use super::xinfo::{self, StreamInfo, xinfo_command};
use crate::broker::not_found;
use crate::model::{Failure, FailureKind, Name};

/// Streams of unknown size are asked for this few at once, unless the server is too far away.
const MIN_NEW_AT_ONCE: u64 = 4;
const MAX_NEW_AT_ONCE: u64 = 128;
/// A stream that has been empty or small may have large entries by the next poll.
const SMALLEST_ASSUMED: u64 = 8 << 10;

/// How many streams of unknown size must be asked for at once, for all to be seen in good time.
fn new_at_once(left: usize, round_trip: Duration, deadline: Instant) -> u64 {
    let time = deadline.saturating_duration_since(Instant::now()).as_secs_f64() / 4.0;
    let needed = left as f64 * round_trip.as_secs_f64() / time;
    (needed as u64).clamp(MIN_NEW_AT_ONCE, MAX_NEW_AT_ONCE)
}

impl Redis {
    pub fn info_size(&self, stream: &Name) -> Option<u64> {
        self.info_sizes.lock().get(stream).copied()
    }

    pub async fn describe_all(
        &self,
        names: &[Name],
        deadline: Instant,
    ) -> Vec<Result<StreamInfo, Failure>> {
        let stop = deadline - deadline.saturating_duration_since(Instant::now()) / 3;
        let mut infos = Vec::with_capacity(names.len());
        let mut largest = 0;
        let mut round_trip: Option<Duration> = None;
        while let left @ [_, ..] = &names[infos.len()..] {
            if let Err(failure) = self.budget.wait_for_room(stop).await {
                infos.resize(names.len(), Err(failure));
                break;
            }
            let at_once = round_trip.map_or(1, |it| new_at_once(left.len(), it, deadline));
            let if_new = (BYTES_IN_FLIGHT / at_once).max(largest);
            let size = |name| self.info_size(name).unwrap_or(if_new).max(SMALLEST_ASSUMED);
            let batch = &left[..fitting(left.iter().map(size))];
            let ask = |name: &Name| {
                ["GROUPS", "STREAM", "GROUPS"].map(|it| (name.clone(), xinfo_command(it, name)))
            };
            let started = Instant::now();
            let answers = self.nodes.ask_all(batch.iter().flat_map(ask).collect(), deadline).await;
            round_trip = Some(round_trip.unwrap_or(Duration::MAX).min(started.elapsed()));
            self.budget.charge(&answers);
            let mut answers = answers.into_iter();
            for name in batch {
                let [before, stream, after] =
                    [(); 3].map(|()| answers.next().unwrap_or(Ok(Value::Nil)));
                infos.push(before.and_then(|before| {
                    let all = [before, stream?, after?];
                    let bytes = all.iter().map(reply::size).sum();
                    largest = largest.max(bytes);
                    self.info_sizes.lock().insert(name.clone(), bytes);
                    Ok(xinfo::parse(name, all))
                }));
            }
        }
        infos
    }

    pub async fn describe(&self, name: &Name, deadline: Instant) -> Result<StreamInfo, Failure> {
        self.nodes.primaries(deadline).await?;
        match self.describe_all(std::slice::from_ref(name), deadline).await.remove(0) {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let known = self.discovery.keys(deadline).await.unwrap_or_default().names;
                Err(not_found("stream", name, known.iter(), "weir streams"))
            }
            info => info,
        }
    }
}
