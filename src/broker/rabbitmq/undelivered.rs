//! The last hour of one queue's counters, and from it how many messages left undelivered.
//!
//! RabbitMQ counts no expiry or drop for a queue. They are what was published, less what was
//! delivered and what is ready. Those three are gathered at different moments, so each bound takes
//! them from samples that are far enough apart for their order to be sure.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::api::Api;
use super::history::{COARSE, FINE, points, samples};
use super::queue::Queue;
use crate::model::Failure;

const COLUMNS: &str = "messages_ready_details.samples,message_stats.publish_details.samples,\
    message_stats.deliver_get_details.samples";
/// A figure can be this many samples old.
const SKEW: usize = 2;

#[derive(Clone, Copy)]
struct Sample {
    published: i64,
    ready: i64,
    /// Deliveries, including redeliveries.
    delivered: i64,
}

struct Series {
    step: Duration,
    /// The samples, newest first.
    samples: Vec<Sample>,
}

pub struct Undelivered {
    fine: Series,
    coarse: Series,
}

impl Series {
    async fn fetch(
        api: &Api,
        queue: &Queue,
        resolution: (u64, u64),
        deadline: Instant,
    ) -> Result<Self, Failure> {
        Ok(Self::of(&samples(api, queue, COLUMNS, resolution, deadline).await?, resolution.1))
    }

    fn of(answer: &Value, step: u64) -> Self {
        let counters = &answer["message_stats"];
        let ready: HashMap<_, _> = points(&answer["messages_ready_details"]).collect();
        let delivered: HashMap<_, _> = points(&counters["deliver_get_details"]).collect();
        let sample = |(at, published)| {
            let delivered = if delivered.is_empty() { 0 } else { *delivered.get(&at)? };
            Some(Sample { published, ready: *ready.get(&at)?, delivered })
        };
        let samples = points(&counters["publish_details"]).filter_map(sample).collect();
        Self { step: Duration::from_secs(step), samples }
    }

    /// The least that had left undelivered by its newest samples.
    fn least_now(&self) -> Option<i64> {
        let earlier = self.samples.get(2 * SKEW)?;
        Some(earlier.published - self.samples[SKEW].ready - self.samples[0].delivered)
    }

    /// The most that had left undelivered, at the time when that was lowest.
    fn most_before(&self) -> Option<i64> {
        let most = |it: &[Sample]| it[0].published - it[SKEW].ready - it[2 * SKEW].delivered;
        self.samples.windows(2 * SKEW + 1).map(most).min()
    }

    fn may_have_waited(&self, time: Duration) -> bool {
        let runs = self.samples.split(|sample| sample.ready == 0).map(<[_]>::len);
        let longest = runs.max().unwrap_or(0) as u32;
        let began_earlier = self.samples.last().is_some_and(|oldest| oldest.ready > 0);
        began_earlier || (longest > 0 && self.step * (longest + 1) >= time)
    }
}

impl Undelivered {
    pub async fn fetch(api: &Api, queue: &Queue, deadline: Instant) -> Result<Self, Failure> {
        let fine = Series::fetch(api, queue, FINE, deadline).await?;
        Ok(Self { fine, coarse: Series::fetch(api, queue, COARSE, deadline).await? })
    }

    /// The least that has left undelivered since RabbitMQ began to count.
    pub fn undelivered(&self, redelivered: u64) -> u64 {
        let least = self.fine.least_now().map(|least| least.saturating_add_unsigned(redelivered));
        least.unwrap_or(0).max(0).unsigned_abs()
    }

    /// The least that has left undelivered in the last hour.
    pub fn undelivered_lately(&self) -> u64 {
        let before = self.fine.most_before().into_iter().chain(self.coarse.most_before()).min();
        let ends = self.fine.least_now().zip(before);
        ends.map_or(0, |(now, then)| (now - then).max(0).unsigned_abs())
    }

    pub fn has_delivered_lately(&self) -> bool {
        let ends = self.fine.samples.first().zip(self.coarse.samples.last());
        ends.is_some_and(|(newest, oldest)| newest.delivered > oldest.delivered)
    }

    /// Whether messages came or waited in the last seconds, which the bounds do not cover yet.
    pub fn is_unsettled(&self) -> bool {
        let newest = &self.fine.samples[..self.fine.samples.len().min(2 * SKEW + 1)];
        newest.iter().any(|it| it.ready > 0 || it.published != newest[0].published)
    }

    /// Whether the queue was ever not empty for so long. A short wait can fall between samples.
    pub fn may_have_waited(&self, time: Duration) -> bool {
        let is_in_fine = self.fine.least_now() > self.fine.most_before();
        let step = if is_in_fine { self.fine.step } else { self.coarse.step };
        time <= step * (SKEW as u32 + 1)
            || self.fine.may_have_waited(time)
            || self.coarse.may_have_waited(time)
    }

    pub fn most_ready(&self) -> u64 {
        let samples = self.fine.samples.iter().chain(&self.coarse.samples);
        samples.map(|sample| sample.ready.unsigned_abs()).max().unwrap_or(0)
    }
}
