//! A queue as the management API describes it, and what its arguments and policy add up to.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Name, Precision, Reading};

pub const COLUMNS: &str = "name,vhost,type,state,auto_delete,exclusive,arguments,\
    effective_policy_definition,delivery_limit,messages_ready,messages_unacknowledged,\
    message_bytes_ready,consumers,head_message_timestamp,idle_since,message_stats.publish_details,\
    message_stats.ack,message_stats.ack_details,message_stats.deliver_no_ack,\
    message_stats.deliver_no_ack_details,message_stats.get_no_ack,message_stats.get_no_ack_details";

/// The ways in which a message is done with.
pub const SETTLED: [&str; 3] = ["ack", "deliver_no_ack", "get_no_ack"];

const WAITING: [&str; 5] = ["backoff", "delay", "delayed", "retry", "wait"];

/// A quorum queue's own, since RabbitMQ 4.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

/// A new queue has no figures for some seconds, which is not the same as zero.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// What weir calls it: with its virtual host in front, where that is needed.
    #[serde(skip)]
    pub title: Name,
    /// Messages wait in it until they expire, and then go back to be tried again.
    #[serde(skip)]
    pub is_delay: bool,
    pub name: String,
    pub vhost: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: Option<String>,
    pub auto_delete: bool,
    pub exclusive: bool,
    arguments: Value,
    effective_policy_definition: Value,
    delivery_limit: Value,
    messages_ready: Option<u64>,
    messages_unacknowledged: Option<u64>,
    pub message_bytes_ready: Option<u64>,
    pub consumers: Option<u64>,
    pub head_message_timestamp: Value,
    pub idle_since: Option<String>,
    pub message_stats: Value,
}

impl Queue {
    fn figure(&self, count: Option<u64>) -> Reading<u64> {
        match (count, self.state.as_deref()) {
            (_, Some(state @ ("down" | "crashed" | "stopped" | "minority"))) => {
                Reading::unknown(format!("the queue's state is \"{state}\""))
            }
            // They are gathered every few seconds.
            (Some(count), _) => Reading::Known(count, Precision::Approximate),
            (None, _) => Reading::unknown("RabbitMQ has no figures for the queue yet"),
        }
    }

    pub fn ready(&self) -> Reading<u64> {
        self.figure(self.messages_ready)
    }

    pub fn unacknowledged(&self) -> Reading<u64> {
        self.figure(self.messages_unacknowledged)
    }

    pub fn is_stream(&self) -> bool {
        self.kind == "stream"
    }

    fn both(&self, name: &str) -> [&Value; 2] {
        [&self.arguments[format!("x-{name}")], &self.effective_policy_definition[name]]
    }

    /// An argument wins over a policy.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.both(name).into_iter().find_map(Value::as_str)
    }

    /// The lower of the two wins.
    pub fn limit(&self, name: &str) -> Option<u64> {
        self.both(name).into_iter().filter_map(Value::as_u64).min()
    }

    /// Its messages can leave only by expiring, and none has ever been seen to leave otherwise.
    pub fn only_expires(&self) -> bool {
        self.limit("message-ttl").is_some()
            && self.has_dead_letter_exchange()
            && self.consumers.unwrap_or_default() == 0
            && self.settled() == 0
    }

    /// Since the broker started. A counter is left out until it has counted something.
    pub fn settled(&self) -> u64 {
        SETTLED.iter().filter_map(|name| self.message_stats[name].as_u64()).sum()
    }

    pub fn is_named_for_waiting(&self) -> bool {
        let mut words = self.name.split(|letter: char| !letter.is_alphabetic());
        words.any(|word| WAITING.iter().any(|known| known.eq_ignore_ascii_case(word)))
    }

    pub fn has_dead_letter_exchange(&self) -> bool {
        self.text("dead-letter-exchange").is_some()
    }

    pub fn evicts_when_full(&self) -> bool {
        self.text("overflow").is_none_or(|mode| mode == "drop-head")
    }

    pub fn room_in_bytes(&self) -> Option<u64> {
        Some(self.limit("max-length-bytes")?.saturating_sub(self.message_bytes_ready.unwrap_or(0)))
    }

    /// How often a message can be given back before the queue gets rid of it. Where the API has
    /// not said yet, it is the worst that could be.
    pub fn returns_allowed(&self, major_version: u32) -> Option<u64> {
        if self.kind != "quorum" {
            return None;
        }
        let stated = self.both("delivery-limit").into_iter().filter_map(Value::as_i64);
        let limit = match major_version {
            _ if self.messages_ready.is_none() => 0,
            // Before 4, a limit of -1 is not "none": the first return deletes the message.
            ..4 => stated.min()?,
            _ => match stated.chain(self.delivery_limit.as_i64()).filter(|limit| *limit >= 0).min()
            {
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
        for (version, mut described, expected) in [
            (4, json!({"delivery_limit": 20}), Some(20)),
            (4, json!({}), Some(20)),
            (
                4,
                json!({"delivery_limit": "unlimited", "arguments": {"x-delivery-limit": -1}}),
                None,
            ),
            (
                4,
                json!({"delivery_limit": "unlimited", "effective_policy_definition": {"delivery-limit": 3}}),
                Some(3),
            ),
            (3, json!({"effective_policy_definition": []}), None),
            (3, json!({"arguments": {"x-delivery-limit": -1}}), Some(0)),
            (3, json!({"messages_ready": null}), Some(0)),
        ] {
            described["type"] = "quorum".into();
            described.as_object_mut().unwrap().entry("messages_ready").or_insert(1.into());
            let queue: Queue = serde_json::from_value(described.clone()).unwrap();
            assert_eq!(queue.returns_allowed(version), expected, "{version}: {described}");
        }
    }
}
