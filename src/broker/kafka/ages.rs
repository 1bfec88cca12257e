//! The age of each backlog, from the timestamp of its oldest unread record.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Kafka;
use super::probe::{Finding, Request, Spot};
use crate::model::{Backlog, BacklogIndex, Precision, Reading, Stream, Survey};
use crate::text::human;

/// A record dated further ahead than this says nothing about when it was written.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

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
            }
        });
        survey.consumers = consumers;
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
    let compacted = stream.is_compacted();
    Some(Request { spot, end, compacted })
}

fn apply(finding: &Finding, backlog: &mut Backlog, at: Timestamp) {
    match finding {
        Finding::Record { time, in_open_transaction } => {
            backlog.age = match time {
                Some((time, clock)) => {
                    backlog.clock = *clock;
                    age(*time, at)
                }
                None => Reading::unknown("the oldest unread record has no timestamp"),
            };
            if *in_open_transaction {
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
