//! The timeouts that several parts of the adapter share.

use std::time::Duration;

/// The longest wait for a call that no backlog needs.
pub const OPTIONAL_WAIT: Duration = Duration::from_secs(2);

/// The fetch wait for records that may be in tiered storage. Kafka 3.6 and 3.7 give up on a remote
/// read after it.
pub const REMOTE_FETCH_WAIT_MS: &str = "3000";

/// A connection whose request has taken this long is replaced, since a firewall may have forgotten
/// it. librdkafka would wait a minute.
pub fn socket_timeout(timeout: Duration) -> String {
    timeout.as_millis().clamp(2000, 300_000).to_string()
}
