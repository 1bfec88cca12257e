//! Messages that leave a queue undelivered, by a TTL or a limit: when they will, and how many have.

use std::time::Duration;

use jiff::Timestamp;

use super::queue::Queue;
use super::undelivered::Undelivered;
use crate::model::{Expiry, ExpiryBasis, Precision, Reading};
use crate::text::human::counted;

/// How far apart in time the counters of one answer can be.
const SKEW_SECONDS: f64 = 15.0;

pub struct Loss {
    pub count: Reading<u64>,
    pub clause: String,
}

/// The TTL, unless expiring is what the queue is for.
pub fn harmful_ttl(queue: &Queue) -> Option<Duration> {
    queue.ttl().filter(|_| !queue.is_delay())
}

/// Whether the counters lack more messages than their skew explains.
pub fn lacks_messages(queue: &Queue) -> bool {
    let is_counted = queue.consumers == Some(0) || queue.counter("deliver_get").is_some();
    let in_doubt = queue.write_rate().get().unwrap_or(0.0) * SKEW_SECONDS;
    is_counted && !queue.is_delay() && !queue.is_stream() && queue.undelivered() as f64 > in_doubt
}

/// Whether the queue's history is worth a call.
pub fn is_suspected(queue: &Queue) -> bool {
    lacks_messages(queue) && (queue.ttl().is_some() || queue.can_evict())
}

/// What has been lost. It counts for an hour, and beyond that for as long as nothing is delivered.
/// The history must show that a TTL or a limit may have been reached, since a purge looks the same.
pub fn past(queue: &Queue, history: &Undelivered) -> Option<Loss> {
    let total = history.undelivered(queue.counter("redeliver").unwrap_or(0));
    let lately = history.undelivered_lately().min(total);
    let is_unattended = queue.consumers == Some(0);
    let count = match lately {
        0 if is_unattended && total > 0 && !history.has_delivered_lately() => total,
        0 => return None,
        lately => lately,
    };
    let expired = queue.ttl().is_some_and(|ttl| lately == 0 || history.may_have_waited(ttl));
    let was_full = queue.is_full()
        || queue.limit("max-length").is_some_and(|most| history.most_ready() >= most - most / 10)
        // Bytes have no history.
        || (queue.limit("max-length-bytes").is_some() && history.has_delivered_lately());
    let fate = match (expired, was_full, queue.evicts_when_full()) {
        (true, false, _) => "expired",
        (true, true, true) => "expired or were dropped at its limit",
        (true, true, false) => "expired or were refused",
        (false, true, true) => "were dropped at its limit",
        (false, ..) => return None,
    };
    let fate = if count == 1 { fate.replace("were", "was") } else { fate.to_owned() };
    let when = if is_unattended { "with no consumer" } else { "in the last hour" };
    let clause = format!("at least {} {fate} {when}", counted(count, "message"));
    Some(Loss { count: Reading::Known(count, Precision::AtLeast), clause })
}

/// When the next loss comes. `is_unsettled` says that messages may have expired in the last
/// seconds.
pub fn coming(queue: &Queue, is_unsettled: bool, now: Timestamp) -> Option<Expiry> {
    let is_waiting = queue.ready().get() > Some(0) || (is_unsettled && queue.consumers == Some(0));
    let by_time = harmful_ttl(queue).into_iter().chain(queue.deleted_after()).min();
    let by_time = by_time.filter(|_| is_waiting).map(|ttl| Expiry {
        within: ttl.saturating_sub(queue.idle_for(now).unwrap_or_default()),
        basis: ExpiryBasis::Ttl,
    });
    let by_size = time_to_fill(queue).map(|within| Expiry { within, basis: ExpiryBasis::Full });
    by_size.into_iter().chain(by_time).min_by_key(|expiry| expiry.within)
}

/// A queue that is being consumed grows and shrinks, so that forecasts nothing until it is half full.
fn time_to_fill(queue: &Queue) -> Option<Duration> {
    let (room, ready) = (queue.room()?, queue.ready().get()?);
    if queue.is_full() {
        return Some(Duration::ZERO);
    }
    let growth = queue.growth().filter(|_| queue.consumers == Some(0) || ready >= room)?;
    Duration::try_from_secs_f64(room as f64 / growth).ok()
}
