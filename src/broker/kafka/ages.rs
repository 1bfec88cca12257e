//! The age of each backlog, from the timestamp of its oldest unread record.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Kafka;
use super::backlog::MAY_BE_A_MARKER;
use super::probe::{Finding, Request, Spot};
use super::topic_details::is_tiered;
use crate::model::{Backlog, BacklogIndex, Consumer, Precision, Reading, Stream, Survey};
use crate::text::human;

/// A record dated further ahead than this says nothing about when it was written.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// September 2001, in seconds. No Kafka record is older.
const EARLIEST_SECOND: i64 = 1_000_000_000;

impl Kafka {
    pub(super) async fn fill_ages(
        &self,
        survey: &mut Survey,
        wanted: &[BacklogIndex],
        deadline: Instant,
    ) {
        let requests = wanted.iter().filter_map(|index| {
            let consumer = &survey.consumers[index.consumer];
            let stream = survey.stream(consumer.stream.as_deref()?)?;
            request(stream, &consumer.partitions[index.partition])
        });
        self.prober.probe(requests, survey.is_glance, deadline).await;
        self.apply_known_ages(survey);
    }

    pub(super) fn apply_known_ages(&self, survey: &mut Survey) {
        let mut consumers = std::mem::take(&mut survey.consumers);
        let now = Instant::now();
        self.prober.with_findings(|findings| {
            for consumer in &mut consumers {
                let stream = consumer.stream.as_deref().and_then(|name| survey.stream(name));
                let Some(stream) = stream else { continue };
                let sparse = findings.is_sparse(&stream.name);
                for backlog in &mut consumer.partitions {
                    let Some(request) = request(stream, backlog) else { continue };
                    if sparse && let Reading::Known(_, precision) = &mut backlog.messages {
                        *precision = Precision::AtMost;
                    }
                    if let Some(finding) = findings.finding(&request, now) {
                        apply(finding, backlog, survey.at);
                    }
                }
                judge_single_offsets(consumer, findings.is_plain(&stream.name));
            }
        });
        survey.consumers = consumers;
    }
}

/// One offset that was removed unread is a record if the topic is written without transactions.
fn judge_single_offsets(consumer: &mut Consumer, is_plain: bool) {
    let in_doubt = |backlog: &&mut Backlog| backlog.expired.reason() == Some(&*MAY_BE_A_MARKER);
    for backlog in consumer.partitions.iter_mut().filter(in_doubt) {
        if is_plain {
            backlog.expired = Reading::exact(1);
        }
        consumer.caveat = (!is_plain).then(|| MAY_BE_A_MARKER.clone());
    }
}

fn request(stream: &Stream, backlog: &Backlog) -> Option<Request> {
    let readable = backlog.messages.get().filter(|messages| *messages > 0)?;
    let end = backlog.end.value()?.count()?;
    let spot = Spot {
        topic: stream.name.clone(),
        incarnation: stream.incarnation.clone(),
        partition: backlog.partition.as_str().parse().ok()?,
        offset: end - readable,
    };
    // A single offset is mostly a marker, past which a fetch would wait out its whole time.
    let may_be_remote = readable > 1 && is_tiered(&stream.settings);
    Some(Request {
        spot,
        end,
        compacted: stream.is_compacted(),
        may_be_remote,
        wants_headers: false,
    })
}

fn apply(finding: &Finding, backlog: &mut Backlog, at: Timestamp) {
    match finding {
        Finding::Record(record) => {
            backlog.record_size = Some(record.typical_size);
            backlog.age = match record.time {
                Some((time, clock)) if time.as_second() < EARLIEST_SECOND => {
                    backlog.clock = clock;
                    age_from_seconds(time.as_millisecond(), backlog, at)
                }
                Some((time, clock)) => {
                    backlog.clock = clock;
                    age(time, at)
                }
                None => Reading::unknown("the oldest unread record has no timestamp"),
            };
            if record.in_open_transaction {
                let cause = "an open transaction holds read_committed consumers here";
                backlog.cause = Some(cause.into());
            }
        }
        Finding::NothingBefore(_) => {
            let offsets = human::counted(backlog.messages.get().unwrap_or_default(), "offset");
            let cause = format!("only transaction markers or aborted records remain ({offsets})");
            backlog.cause = Some(cause.into());
            backlog.messages = Reading::exact(0);
            backlog.age = Reading::exact(Duration::ZERO);
        }
        Finding::Failed(reason) => backlog.age = Reading::Unknown(reason.clone()),
    }
}

/// Some producers give seconds where Kafka takes milliseconds, which dates a record in 1970.
fn age_from_seconds(stamp: i64, backlog: &mut Backlog, at: Timestamp) -> Reading<Duration> {
    let plausible = EARLIEST_SECOND..=(at + CLOCK_SKEW).as_second();
    match Timestamp::from_second(stamp).ok().filter(|_| plausible.contains(&stamp)) {
        Some(written) => {
            backlog.cause =
                Some("the oldest unread record is timed in seconds, not milliseconds".into());
            let age = at.duration_since(written).try_into().unwrap_or(Duration::ZERO);
            Reading::Known(age.max(Duration::from_secs(1)), Precision::Approximate)
        }
        None => Reading::unknown(format!(
            "the oldest unread record's timestamp, {stamp}, is no real time"
        )),
    }
}

fn age(written: Timestamp, at: Timestamp) -> Reading<Duration> {
    let distance = at.duration_since(written).unsigned_abs();
    match written > at {
        true if distance > CLOCK_SKEW => Reading::unknown(format!(
            "the oldest unread record is dated {} in the future",
            human::duration(distance)
        )),
        // Zero is kept for "caught up".
        true => Reading::exact(Duration::from_millis(1)),
        false => Reading::exact(distance.max(Duration::from_millis(1))),
    }
}
