//! RabbitMQ's account of why a message was dead-lettered, which is a list with the latest first.

use jiff::Timestamp;
use serde_json::Value;

/// One entry of the list, or nothing.
#[derive(Default)]
pub struct Death(Value);

impl Death {
    /// The latest failure. A message that a consumer failed on may since have expired in a wait
    /// queue, or been pushed out of a dead-letter queue, and it did not fail there.
    pub fn latest_failure(list: &Value) -> Self {
        let all = list.as_array().map_or(&[][..], Vec::as_slice);
        let is_failure = |entry: &&Value| {
            matches!(entry["reason"].as_str(), Some("rejected" | "delivery_limit"))
        };
        let entry = match all.iter().find(is_failure) {
            Some(failure) => all.iter().find(|entry| entry["queue"] == failure["queue"]),
            None => all.first(),
        };
        Self(entry.cloned().unwrap_or_default())
    }

    pub fn queue(&self) -> Option<&str> {
        self.0["queue"].as_str()
    }

    pub fn reason(&self) -> Option<&str> {
        self.0["reason"].as_str()
    }

    pub fn count(&self) -> Option<u64> {
        self.0["count"].as_u64()
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.0["time"].as_str()?.parse().ok()
    }

    /// The exchange through which the message came to that queue.
    pub fn exchange(&self) -> Option<&str> {
        self.0["exchange"].as_str()
    }

    pub fn routing_key(&self) -> Option<&str> {
        self.0["routing-keys"][0].as_str()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_queue_that_a_message_only_passed_through_is_not_where_it_failed() {
        for (list, expected) in [
            ("wait:expired work:rejected", "work:rejected"),
            ("parked:maxlen work:delivery_limit", "work:delivery_limit"),
            ("second:rejected first:rejected", "second:rejected"),
            ("work:expired wait:expired work:rejected", "work:expired"),
            ("work:expired scheduled:expired", "work:expired"),
        ] {
            let entries = list.split(' ').filter_map(|entry| entry.split_once(':'));
            let list = entries.map(|(queue, reason)| json!({"queue": queue, "reason": reason}));
            let death = Death::latest_failure(&list.collect());
            assert_eq!(death.queue().zip(death.reason()), expected.split_once(':'));
        }
        assert_eq!(Death::latest_failure(&json!("not a list")).queue(), None);
    }
}
