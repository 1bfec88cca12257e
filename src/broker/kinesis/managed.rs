//! The consumers whose positions AWS keeps to itself: Lambda functions and enhanced fan-out. Their
//! lag is in CloudWatch.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::adapter::Kinesis;
use super::layout::Layouts;
use super::words::{FAN_OUT_WORDS, FUNCTION_WORDS};
use crate::cloud::aws::{LAST_DAY, Mapping, Metric, Sample, Series, resource_of, since};
use crate::model::{
    Backlog, Clock, Consumer, Failure, Member, Name, PartitionId, Precision, Reading,
};
use crate::text::human;

/// A consumer that is reading has a sample in CloudWatch within this time.
const REPORTED_WITHIN: Duration = Duration::from_mins(5);

/// A consumer whose age is still to be read from CloudWatch.
pub struct ManagedConsumer {
    pub consumer: Consumer,
    metric: Metric,
    /// Records from before this time need not have been meant for it.
    set_up: Option<Timestamp>,
    /// Why a record that was written need not make it report, as a clause.
    may_skip: Option<&'static str>,
}

/// The stream that a mapping reads, and the fan-out consumer through which it does. A stream of
/// another account is named by its ARN.
pub fn source_of(mapping: &Mapping) -> Option<(&str, Option<&str>)> {
    let arn = &mapping.source_arn;
    let path = resource_of(arn, "kinesis")?.strip_prefix("stream/")?;
    let path = if mapping.shares_account_with(arn) { path } else { arn };
    Some(match path.split_once("/consumer/") {
        Some((stream, consumer)) => (stream, consumer.split(':').next()),
        None => (path, None),
    })
}

/// The function's name without its alias or version, as the metric has it.
fn bare_name(function: &str) -> &str {
    function.split(':').next().unwrap_or_default()
}

pub fn function_age(function: &str) -> Metric {
    let dimensions = vec![("FunctionName", bare_name(function).into())];
    Metric { namespace: "AWS/Lambda", name: "IteratorAge", dimensions, is_sum: false }
}

pub fn fan_out_age(consumer: &Name, stream: &Name) -> Metric {
    Metric {
        namespace: "AWS/Kinesis",
        name: "SubscribeToShardEvent.MillisBehindLatest",
        dimensions: vec![("StreamName", stream.clone()), ("ConsumerName", consumer.clone())],
        is_sum: false,
    }
}

pub fn writes(stream: Name) -> Metric {
    let dimensions = vec![("StreamName", stream)];
    Metric { namespace: "AWS/Kinesis", name: "IncomingRecords", dimensions, is_sum: true }
}

impl ManagedConsumer {
    /// `all` holds every mapping of the account.
    pub fn function(mapping: &Mapping, stream: &str, all: &[Mapping]) -> Self {
        let name = &mapping.function;
        let member = Member { id: name.clone(), label: name.clone(), host: "Lambda".into() };
        let members = (&*mapping.state != "Disabled").then_some(member);
        let last_result = mapping.last_result.clone().map(|result| ("last result", result));
        let on_failure = mapping.on_failure_arn.as_deref().map(|arn| ("on failure", arn.into()));
        let facts = [
            Some(("state", mapping.state.clone())),
            last_result,
            on_failure,
            Some(("metric", "IteratorAge".into())),
        ];
        let sources = all.iter().filter(|other| {
            let is_of = |service| resource_of(&other.source_arn, service).is_some();
            bare_name(&other.function) == bare_name(name) && (is_of("kinesis") || is_of("dynamodb"))
        });
        let sources = sources.count();
        let caveat = (sources > 1).then(|| {
            format!("Lambda reports one age for all {sources} of the function's streams").into()
        });
        let may_skip = if !mapping.shares_account_with(&mapping.source_arn) {
            Some("its stream is in another account")
        } else {
            mapping.has_filter.then_some("its filter may match no record")
        };
        Self {
            consumer: Consumer {
                members: Reading::exact(members.into_iter().collect()),
                needs_members: true,
                facts: facts.into_iter().flatten().collect(),
                caveat,
                ..Consumer::new(name.clone(), Some(stream.into()), &FUNCTION_WORDS)
            },
            metric: function_age(name),
            set_up: mapping.modified,
            may_skip,
        }
    }

    pub fn fan_out(name: &Name, stream: &Name, registered: Option<Timestamp>) -> Self {
        Self {
            consumer: Consumer::new(name.clone(), Some(stream.clone()), &FAN_OUT_WORDS),
            metric: fan_out_age(name, stream),
            set_up: registered,
            may_skip: None,
        }
    }

    /// It reports only while it reads, so what was written after its last report is unread.
    fn age_while_silent(
        &self,
        latest: Option<Sample>,
        reports: &Result<Series, Failure>,
        writes: &Result<Series, Failure>,
    ) -> (Reading<Duration>, Option<Name>) {
        let last = latest.or_else(|| reports.as_ref().ok()?.last().copied());
        let silence = match (last, reports) {
            (Some(last), _) => format!("it last reported {} ago", human::roughly(since(last.at))),
            (None, Ok(_)) => format!(
                "CloudWatch has no sample of it from the last {}",
                human::setting(LAST_DAY.look_back)
            ),
            (None, Err(failure)) => return (Reading::unknown(failure.cause.as_str()), None),
        };
        let unknown = |why: &str| (Reading::unknown(format!("{silence}, and {why}")), None);
        let writes = match (self.may_skip, writes) {
            (Some(why), _) => return unknown(why),
            (None, Err(failure)) => return unknown(&failure.cause),
            (None, Ok(writes)) => writes,
        };
        let read_until = last.map(|last| last.at + LAST_DAY.period).or(self.set_up);
        let unread = writes.iter().find(|it| it.value > 0.0 && Some(it.at) >= read_until);
        let age = unread.map(|first| since(first.at + LAST_DAY.period));
        match age.filter(|age| *age >= REPORTED_WITHIN) {
            Some(age) => {
                let cause = format!("{silence}, though records have been written since");
                (Reading::Known(age, Precision::AtLeast), Some(cause.into()))
            }
            None => unknown("it may be idle or stopped"),
        }
    }
}

impl Kinesis {
    pub(super) async fn with_ages(
        &self,
        all: Vec<ManagedConsumer>,
        layouts: &Layouts,
        deadline: Instant,
    ) -> Vec<Consumer> {
        let metrics: Vec<_> = all.iter().map(|managed| managed.metric.clone()).collect();
        let samples = self.metrics.latest(&metrics, deadline).await;
        let is_silent = |answer: &Result<Option<Sample>, Failure>| {
            answer.as_ref().is_ok_and(|last| last.is_none_or(|it| since(it.at) > REPORTED_WITHIN))
        };
        let silent: Vec<_> = samples.iter().map(is_silent).collect();
        let pairs = all.iter().zip(&silent).filter(|(_, is_silent)| **is_silent);
        let pairs: Vec<_> = pairs
            .flat_map(|(it, _)| {
                [it.metric.clone(), writes(it.consumer.stream.clone().unwrap_or_default())]
            })
            .collect();
        let histories = self.metrics.last_day(&pairs, deadline).await;
        let mut histories = histories.chunks(2);

        let mut consumers = vec![];
        for ((managed, answer), is_silent) in all.into_iter().zip(samples).zip(silent) {
            let mut backlog =
                Backlog { clock: Clock::Broker, ..Backlog::new(PartitionId::new("all")) };
            let latest = answer.clone().ok().flatten();
            if is_silent && let Some([reports, writes]) = histories.next() {
                (backlog.age, backlog.cause) = managed.age_while_silent(latest, reports, writes);
            } else {
                (backlog.age, backlog.cause) = Sample::age(&answer, Duration::from_millis(1));
                let layout = managed.consumer.stream.as_ref().and_then(|name| layouts.get(name));
                if let (Some(latest), Some(age), Some(layout)) = (latest, backlog.age.get(), layout)
                {
                    backlog.expiry = latest.expiry(age, layout.summary.retention);
                }
            }
            consumers.push(Consumer { partitions: vec![backlog], ..managed.consumer });
        }
        consumers
    }
}
