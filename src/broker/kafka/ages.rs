//! The age of each backlog, from the timestamp of its oldest unread record.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::adapter::Kafka;
use super::backlog::MAY_BE_A_MARKER;
use super::probe::{ProbeTarget, Probed, Request};
use super::topic_details::is_tiered;
use crate::model::{
    Backlog, BacklogIndex, Consumer, Parts, Poll, Position, Precision, Reading, Stream,
};
use crate::text::{human, transaction};

/// A record dated further ahead than this says nothing about when it was written.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// September 2001, in seconds. No Kafka record is older.
const EARLIEST_SECOND: i64 = 1_000_000_000;

impl Kafka {
    pub async fn fill_ages(&self, poll: &mut Poll, wanted: &[BacklogIndex], deadline: Instant) {
        let requests = wanted.iter().filter_map(|index| {
            let consumer = &poll.consumers[index.consumer];
            let stream = poll.stream(consumer.stream.as_deref()?)?;
            request(stream, &consumer.partitions[index.partition])
        });
        self.prober.probe(requests, poll.is_partial_refresh, deadline).await;
        self.apply_known_ages(poll);
        if self.look_up_holders(poll).await {
            self.apply_known_ages(poll);
        }
    }

    pub fn apply_known_ages(&self, poll: &mut Poll) {
        let mut consumers = std::mem::take(&mut poll.consumers);
        let now = Instant::now();
        let mut probes = self.prober.state();
        for consumer in &mut consumers {
            let stream = consumer.stream.as_deref().and_then(|name| poll.stream(name));
            let Some(stream) = stream else { continue };
            let sparse = probes.is_sparse(&stream.name);
            for backlog in &mut consumer.partitions {
                let Some(request) = request(stream, backlog) else { continue };
                if sparse && let Reading::Known(_, precision) = &mut backlog.messages {
                    *precision = Precision::AtMost;
                }
                if let Some(result) = probes.result(&request, now) {
                    apply(result, backlog, poll.at);
                    // The age is that of a share group which has finished its records in order.
                    if consumer.words.parts == Parts::SharedPartitions
                        && backlog.position().value().and_then(Position::count)
                            < Some(request.target.offset)
                        && let Reading::Known(_, precision) = &mut backlog.age
                    {
                        *precision = Precision::Approximate;
                    }
                    if matches!(result, Probed::Record(record) if record.in_open_transaction) {
                        backlog.transaction = self.holders.of(&stream.name, backlog);
                        backlog.cause =
                            Some(transaction::holding(&backlog.transaction, poll.at).into());
                    }
                }
            }
            judge_single_offsets(consumer, probes.is_plain(&stream.name));
        }
        poll.consumers = consumers;
    }
}

/// One offset that was removed unread is a record if the topic is written without transactions.
fn judge_single_offsets(consumer: &mut Consumer, is_plain: bool) {
    let in_doubt = |backlog: &&mut Backlog| backlog.expired.reason() == Some(&*MAY_BE_A_MARKER);
    for backlog in consumer.partitions.iter_mut().filter(in_doubt) {
        if is_plain {
            backlog.expired = Reading::exact(1);
        }
        let other = consumer.caveat.take().filter(|caveat| *caveat != *MAY_BE_A_MARKER);
        consumer.caveat = other.or_else(|| (!is_plain).then(|| MAY_BE_A_MARKER.clone()));
    }
}

fn request(stream: &Stream, backlog: &Backlog) -> Option<Request> {
    let readable = backlog.messages.get().filter(|messages| *messages > 0)?;
    let end = backlog.end().value()?.count()?;
    let target = ProbeTarget {
        topic: stream.name.clone(),
        unique_id: stream.unique_id.clone(),
        partition: backlog.partition.as_str().parse().ok()?,
        offset: end - readable,
    };
    // A single offset is mostly a marker, past which a fetch would wait out its whole time.
    let may_be_remote = readable > 1 && is_tiered(&stream.settings);
    let compacted = stream.is_compacted();
    Some(Request { target, end, compacted, may_be_remote, wants_headers: false })
}

fn apply(result: &Probed, backlog: &mut Backlog, at: Timestamp) {
    match result {
        Probed::Record(record) => {
            backlog.record_size = Some(record.typical_size);
            backlog.clock = record.time.map_or(backlog.clock, |(_, clock)| clock);
            backlog.age = match record.time {
                Some((time, _)) if time.as_second() < EARLIEST_SECOND => {
                    age_from_seconds(time.as_millisecond(), backlog, at)
                }
                Some((time, _)) => age(time, at),
                None => Reading::unknown("the oldest unread record has no timestamp"),
            };
        }
        Probed::NothingBefore(_) => {
            let offsets = human::counted(backlog.messages.get().unwrap_or_default(), "offset");
            let cause = format!("only transaction markers or aborted records remain ({offsets})");
            backlog.cause = Some(cause.into());
            backlog.messages = Reading::exact(0);
            backlog.age = Reading::exact(Duration::ZERO);
        }
        Probed::Failed(reason) => backlog.age = Reading::Unknown(reason.clone()),
    }
}

/// Some producers give seconds where Kafka takes milliseconds, which dates a record in 1970.
fn age_from_seconds(stamp: i64, backlog: &mut Backlog, at: Timestamp) -> Reading<Duration> {
    let plausible = EARLIEST_SECOND..=(at + CLOCK_SKEW).as_second();
    let Some(written) = Timestamp::from_second(stamp).ok().filter(|_| plausible.contains(&stamp))
    else {
        return Reading::unknown(format!(
            "the oldest unread record's timestamp, {stamp}, is not a plausible time"
        ));
    };
    backlog.cause =
        Some("the oldest unread record's timestamp is in seconds, not milliseconds".into());
    let age = at.duration_since(written).try_into().unwrap_or(Duration::ZERO);
    Reading::Known(age.max(Duration::from_secs(1)), Precision::Approximate)
}

fn age(written: Timestamp, at: Timestamp) -> Reading<Duration> {
    let distance = at.duration_since(written).unsigned_abs();
    if written > at && distance > CLOCK_SKEW {
        let ahead = human::duration(distance);
        return Reading::unknown(format!(
            "the oldest unread record is dated {ahead} in the future"
        ));
    }
    let age = if written > at { Duration::ZERO } else { distance };
    // Zero is kept for "caught up".
    Reading::exact(age.max(Duration::from_millis(1)))
}
