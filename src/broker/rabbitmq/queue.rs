//! A queue as the management API describes it, and what its arguments and policy add up to.
//!
//! A queue has no positions, so its progress is shown by RabbitMQ's own counters and rates.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::api::Api;
use crate::model::{Failure, Name, Precision, Reading};

const COLUMNS: &str = "name,vhost,type,state,auto_delete,exclusive,arguments,policy,\
    effective_policy_definition,delivery_limit,messages_ready,messages_unacknowledged,\
    messages_ready_details.rate,messages_ready_details.avg_rate,message_bytes_ready,consumers,\
    head_message_timestamp,idle_since,message_stats.publish,message_stats.publish_details.rate,\
    message_stats.deliver_get,message_stats.redeliver,\
    message_stats.ack,message_stats.ack_details.rate,message_stats.ack_details.avg_rate,\
    message_stats.deliver_no_ack,message_stats.deliver_no_ack_details.rate,\
    message_stats.deliver_no_ack_details.avg_rate,message_stats.get_no_ack,\
    message_stats.get_no_ack_details.rate,message_stats.get_no_ack_details.avg_rate";

/// A `rate` covers five seconds, and the ranges add an `avg_rate` over a minute. The totals are all
/// that is given where the metrics collector is off.
pub const QUERY: [(&str, &str); 6] = [
    ("columns", COLUMNS),
    ("enable_queue_totals", "true"),
    ("lengths_age", "60"),
    ("lengths_incr", "10"),
    ("msg_rates_age", "60"),
    ("msg_rates_incr", "10"),
];

pub const UNCOUNTED: &str =
    "RabbitMQ counts no deliveries to its consumers, as with AMQP 1.0 or MQTT";

/// The counters of messages that consumers have finished with.
pub const SETTLED: [&str; 3] = ["ack", "deliver_no_ack", "get_no_ack"];

/// A quorum queue's default since RabbitMQ 4.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

/// RabbitMQ's default. The server's own setting cannot be read through the management API.
const DEFAULT_CONSUMER_TIMEOUT: Duration = Duration::from_mins(30);

/// The offsets that consumers have stored in a stream, by the name that each was stored under.
pub type Offsets = BTreeMap<Name, u64>;

/// Why a queue is meant to hold messages.
#[derive(Clone, Debug)]
pub enum Purpose {
    /// Messages wait in it until they expire, and then go on to be worked on.
    Delay(String),
    DeadLetters(String),
}

impl Purpose {
    /// The evidence, as a clause.
    pub fn clause(&self) -> &str {
        match self {
            Self::Delay(clause) | Self::DeadLetters(clause) => clause,
        }
    }
}

/// A new queue has no figures for some seconds, which is not the same as zero.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// What weir calls it: with its virtual host in front, where that is needed.
    #[serde(skip)]
    pub title: Name,
    #[serde(skip)]
    pub purpose: Option<Purpose>,
    /// The node gathers no metrics, or none for messages.
    #[serde(skip)]
    pub is_unmetered: bool,
    pub name: String,
    pub vhost: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: Option<String>,
    pub auto_delete: bool,
    pub exclusive: bool,
    arguments: Value,
    policy: Option<String>,
    effective_policy_definition: Value,
    delivery_limit: Value,
    messages_ready: Option<u64>,
    messages_ready_details: Value,
    messages_unacknowledged: Option<u64>,
    pub message_bytes_ready: Option<u64>,
    pub consumers: Option<u64>,
    pub head_message_timestamp: Value,
    idle_since: Option<String>,
    message_stats: Value,
}

impl Queue {
    /// Its path in the management API.
    pub fn path(&self) -> [&str; 3] {
        ["queues", &self.vhost, &self.name]
    }

    pub async fn describe_again(&self, api: &Api, deadline: Instant) -> Result<Self, Failure> {
        let now: Self = api.get(&self.path(), &[("columns", COLUMNS)], deadline).await?;
        Ok(Self { title: self.title.clone(), ..now })
    }

    /// How long a message may stay unacknowledged before RabbitMQ closes the channel.
    pub fn consumer_timeout(&self) -> Duration {
        self.limit("consumer-timeout").map_or(DEFAULT_CONSUMER_TIMEOUT, Duration::from_millis)
    }

    fn figure(&self, count: Option<u64>) -> Reading<u64> {
        match (count, self.state.as_deref()) {
            (_, Some(state @ ("down" | "crashed" | "stopped" | "minority"))) => {
                Reading::unknown(format!("the queue's state is \"{state}\""))
            }
            // They are gathered every few seconds.
            (Some(count), _) => Reading::Known(count, Precision::Approximate),
            (None, _) => Reading::unknown(self.why_unmeasured()),
        }
    }

    pub fn why_unmeasured(&self) -> &'static str {
        if self.is_unmetered {
            "RabbitMQ's metrics are turned off"
        } else {
            "RabbitMQ has no figures for the queue yet"
        }
    }

    pub fn ready(&self) -> Reading<u64> {
        self.figure(self.messages_ready)
    }

    pub fn unacknowledged(&self) -> Reading<u64> {
        self.figure(self.messages_unacknowledged)
    }

    pub fn holds_messages(&self) -> bool {
        self.ready().get() > Some(0) || self.unacknowledged().get() > Some(0)
    }

    pub fn is_delay(&self) -> bool {
        matches!(self.purpose, Some(Purpose::Delay(_)))
    }

    pub fn is_stream(&self) -> bool {
        self.kind == "stream"
    }

    fn argument_and_policy(&self, name: &str) -> [&Value; 2] {
        [&self.arguments[format!("x-{name}")], &self.effective_policy_definition[name]]
    }

    /// A setting that is text. An argument wins over a policy.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.argument_and_policy(name).into_iter().find_map(Value::as_str)
    }

    /// A setting that is a limit. The lower of the argument and the policy wins.
    pub fn limit(&self, name: &str) -> Option<u64> {
        self.argument_and_policy(name).into_iter().filter_map(Value::as_u64).min()
    }

    /// The name of a policy whose definition RabbitMQ has left out.
    pub fn unreported_policy(&self) -> Option<&str> {
        let is_left_out =
            self.effective_policy_definition.is_null() && self.messages_ready.is_some();
        self.policy.as_deref().filter(|name| is_left_out && !name.is_empty())
    }

    pub fn ttl(&self) -> Option<Duration> {
        self.limit("message-ttl").map(Duration::from_millis)
    }

    /// How long it can be unused before it is deleted with its messages, if it has no consumer.
    pub fn deleted_after(&self) -> Option<Duration> {
        self.limit("expires").filter(|_| self.consumers == Some(0)).map(Duration::from_millis)
    }

    /// How long it has been idle, which only a classic queue reports.
    pub fn idle_for(&self, now: Timestamp) -> Option<Duration> {
        now.duration_since(self.idle_since.as_ref()?.parse().ok()?).try_into().ok()
    }

    /// Its messages can leave only by expiring, and none has ever been seen to leave otherwise.
    pub fn only_expires(&self) -> bool {
        self.ttl().is_some()
            && self.has_dead_letter_exchange()
            && self.consumers.unwrap_or_default() == 0
            && self.settled() == 0
    }

    /// A count since the broker started. It is missing until it has counted something, and it
    /// counts only what goes over AMQP 0-9-1.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.message_stats[name].as_u64()
    }

    pub fn settled(&self) -> u64 {
        SETTLED.iter().filter_map(|name| self.counter(name)).sum()
    }

    /// What was published, and is neither ready nor counted as delivered.
    pub fn undelivered(&self) -> u64 {
        let [published, delivered, again] =
            ["publish", "deliver_get", "redeliver"].map(|name| self.counter(name).unwrap_or(0));
        self.ready().get().map_or(0, |ready| (published + again).saturating_sub(delivered + ready))
    }

    fn rate(&self, counters: &[&str], kind: &str) -> Option<f64> {
        let rate = |name| self.message_stats[format!("{name}_details")][kind].as_f64();
        counters.iter().filter_map(rate).map(|rate| rate.max(0.0)).reduce(|a, b| a + b)
    }

    fn rate_reading(&self, rate: Option<f64>, why_missing: &str) -> Reading<f64> {
        match (self.ready(), rate) {
            (ready, Some(rate)) => ready.map(|_| rate),
            (Reading::Unknown(reason), None) => Reading::Unknown(reason),
            _ if self.is_unmetered => Reading::unknown(self.why_unmeasured()),
            _ => Reading::unknown(why_missing),
        }
    }

    pub fn write_rate(&self) -> Reading<f64> {
        let why = "RabbitMQ has counted no publishes, and counts only those over AMQP 0-9-1";
        self.rate_reading(self.rate(&["publish"], "rate"), why)
    }

    /// A slow consumer may acknowledge nothing in five seconds, so then it is the minute's rate.
    pub fn consume_rate(&self) -> Reading<f64> {
        let rate = match self.rate(&SETTLED, "rate") {
            None => (self.consumers == Some(0)).then_some(0.0),
            Some(0.0) if self.consumers > Some(0) => self.rate(&SETTLED, "avg_rate").or(Some(0.0)),
            rate => rate,
        };
        let why = if self.consumers.is_some() { UNCOUNTED } else { self.why_unmeasured() };
        self.rate_reading(rate, why)
    }

    /// How many more are ready each second, if it has grown in the last minute.
    pub fn growth(&self) -> Option<f64> {
        let [latest, mean] =
            ["rate", "avg_rate"].map(|it| self.messages_ready_details[it].as_f64());
        let mean = mean.filter(|mean| *mean > 0.0)?;
        Some(mean.max(latest.unwrap_or(0.0)))
    }

    pub fn has_dead_letter_exchange(&self) -> bool {
        self.text("dead-letter-exchange").is_some()
    }

    /// For a quorum queue the policy wins, and `reject-publish-dlx` falls back to `drop-head`.
    pub fn evicts_when_full(&self) -> bool {
        let [argument, policy] = self.argument_and_policy("overflow").map(Value::as_str);
        if self.kind == "quorum" {
            policy.or(argument) != Some("reject-publish")
        } else {
            argument.or(policy).is_none_or(|mode| mode == "drop-head")
        }
    }

    pub fn can_evict(&self) -> bool {
        let has_limit = self.limit("max-length").or(self.limit("max-length-bytes")).is_some();
        has_limit && self.evicts_when_full() && !self.is_stream()
    }

    /// How many more messages of the present mean size it can hold.
    pub fn room(&self) -> Option<u64> {
        let ready = self.ready().get()?;
        let mean_size = self.message_bytes_ready.and_then(|bytes| bytes.checked_div(ready));
        let bytes = self.limit("max-length-bytes").zip(self.message_bytes_ready);
        let by_bytes =
            bytes.and_then(|(most, used)| most.saturating_sub(used).checked_div(mean_size?));
        let by_count = self.limit("max-length").map(|most| most.saturating_sub(ready));
        by_count.into_iter().chain(by_bytes).min()
    }

    pub fn is_full(&self) -> bool {
        self.room() == Some(0) && self.ready().get() > Some(0)
    }

    /// Before RabbitMQ 4 only the policy has the limit, and that is left out where metrics are off.
    pub fn has_reported_delivery_limit(&self, major_version: u32) -> bool {
        self.messages_ready.is_some()
            && (major_version >= 4 || !self.effective_policy_definition.is_null())
    }

    /// How often a message can be given back before the queue gets rid of it. Where the API has
    /// not said yet, it is the worst that could be.
    pub fn returns_allowed(&self, major_version: u32) -> Option<u64> {
        if self.kind != "quorum" {
            return None;
        }
        let stated =
            self.argument_and_policy("delivery-limit").into_iter().filter_map(Value::as_i64);
        let limit = match major_version {
            _ if !self.has_reported_delivery_limit(major_version) => 0,
            // Before 4, a limit of -1 is not "none": the first return deletes the message.
            ..4 => stated.min()?,
            _ => match stated.chain(self.delivery_limit.as_i64()).filter(|it| *it >= 0).min() {
                None if self.delivery_limit == "unlimited" => return None,
                limit => limit.unwrap_or(DEFAULT_DELIVERY_LIMIT),
            },
        };
        Some(limit.max(0).unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quorum_queue_is_limited_unless_it_is_known_not_to_be() {
        let unlimited = |key: &str, value| json!({"delivery_limit": "unlimited", key: value});
        for (version, mut described, expected) in [
            (4, json!({"delivery_limit": 20}), Some(20)),
            (4, json!({}), Some(20)),
            (4, unlimited("arguments", json!({"x-delivery-limit": -1})), None),
            (4, unlimited("effective_policy_definition", json!({"delivery-limit": 3})), Some(3)),
            (3, json!({"effective_policy_definition": []}), None),
            (3, json!({"arguments": {"x-delivery-limit": -1}}), Some(0)),
            (3, json!({"messages_ready": null}), Some(0)),
            (3, json!({"policy": "limits"}), Some(0)),
        ] {
            described["type"] = "quorum".into();
            described.as_object_mut().unwrap().entry("messages_ready").or_insert(1.into());
            let queue: Queue = serde_json::from_value(described.clone()).unwrap();
            assert_eq!(queue.returns_allowed(version), expected, "{version}: {described}");
        }
    }
}
