//! A queue's last hour, from the samples that the management plugin keeps.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::adapter::RabbitMq;
use super::api::Api;
use super::inventory::Freshness;
use super::queue::{Queue, SETTLED};
use crate::model::{Failure, Histories, History, HistoryRequest, Series, Source, Totals};

/// The seconds that RabbitMQ keeps by default, and the seconds between their samples.
pub const FINE: (u64, u64) = (600, 5);
pub const COARSE: (u64, u64) = (3600, 60);
const CALLS_AT_ONCE: usize = 4;

/// A queue's samples of these `columns`.
pub async fn samples(
    api: &Api,
    queue: &Queue,
    columns: &str,
    (age, step): (u64, u64),
    deadline: Instant,
) -> Result<Value, Failure> {
    let [age, step] = [age, step].map(|seconds| seconds.to_string());
    let query = [
        ("columns", columns),
        ("lengths_age", &age),
        ("lengths_incr", &step),
        ("msg_rates_age", &age),
        ("msg_rates_incr", &step),
    ];
    api.get(&queue.path(), &query, deadline).await
}

/// The milliseconds and values of one figure, newest first.
pub fn points(details: &Value) -> impl Iterator<Item = (i64, i64)> {
    let samples = details["samples"].as_array().into_iter().flatten();
    samples.filter_map(|it| it["timestamp"].as_i64().zip(it["sample"].as_i64()))
}

fn sum(figures: &[&Value]) -> Series {
    let mut sums = BTreeMap::<i64, i64>::new();
    for (at, value) in figures.iter().copied().flat_map(points) {
        *sums.entry(at).or_default() += value;
    }
    sums.into_iter().map(|(at, value)| (at as f64 / 1000.0, value.max(0).unsigned_abs())).collect()
}

impl RabbitMq {
    pub async fn histories(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        let before = self.api.traffic();
        let is_needed = requests.iter().any(HistoryRequest::is_urgent);
        let inventory =
            if is_needed { Some(self.inventory(Freshness::Cached, deadline).await) } else { None };
        let history = async |request: &HistoryRequest| {
            let totals = async {
                let costly = || {
                    Failure::other(
                        "each queue costs two calls, so weir asks only about queues in trouble or in view",
                    )
                };
                let inventory =
                    inventory.as_ref().filter(|_| request.is_urgent()).ok_or_else(costly)?;
                let queue = inventory
                    .as_ref()
                    .map_err(Failure::clone)?
                    .queue(&request.row.consumer.name)?;
                self.totals(queue, deadline).await
            };
            let (totals, problem) = totals
                .await
                .map_or_else(|it| (Totals::default(), Some(it.cause.into())), |it| (it, None));
            let sources = vec![Source::new("the management plugin", "samples", problem)];
            History { totals, sources, is_provisional: true, ..History::default() }
        };
        let each = stream::iter(Vec::from_iter(requests.iter().map(&history)))
            .buffered(CALLS_AT_ONCE)
            .collect()
            .await;
        let now = self.api.traffic();
        let requests = ((now.calls - before.calls) as usize)
            .max(self.watch.requests_for(now.bytes - before.bytes));
        Histories { each, requests }
    }

    async fn totals(&self, queue: &Queue, deadline: Instant) -> Result<Totals, Failure> {
        let counters = ["publish"]
            .iter()
            .chain(&SETTLED)
            .map(|it| format!(",message_stats.{it}_details.samples"));
        let columns = "messages_ready_details.samples".to_owned() + &String::from_iter(counters);
        let mut totals = Totals::default();
        for resolution in [COARSE, FINE] {
            let answer = samples(&self.api, queue, &columns, resolution, deadline).await?;
            let counter = |name: &str| &answer["message_stats"][format!("{name}_details")];
            totals.written.splice(&sum(&[counter("publish")]));
            totals.read.splice(&sum(&SETTLED.map(counter)));
            totals.backlog.splice(&sum(&[&answer["messages_ready_details"]]));
        }
        Ok(totals)
    }
}
