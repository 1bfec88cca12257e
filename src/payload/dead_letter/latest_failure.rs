//! Finds the latest of the failures that a record's headers tell of.

use super::convention::{Convention, FailureReport, HeaderPosition};
use super::{DeadLetter, frameworks};
use crate::model::{FailureHeaders, Header, Record};

/// How a broker's own description of a failure is read from a record.
pub enum BrokerConvention {
    /// The adapter adds headers like those of a custom convention.
    Headers(FailureHeaders),
    Queue(QueueConvention),
}

/// How to read the failures of a broker that dead-letters messages by itself.
#[derive(Clone)]
pub struct QueueConvention {
    pub explain: fn(&Record) -> Option<DeadLetter>,
    /// Whether the record has been through this broker, which keeps headers in an unordered map.
    pub loses_header_order: fn(&Record) -> bool,
    /// Why the broker dead-lettered the record, if that may have been before a framework did.
    pub may_be_earlier: fn(&Record) -> Option<DeadLetterReason>,
}

/// Why a broker has dead-lettered a message.
#[derive(PartialEq)]
pub enum DeadLetterReason {
    /// It only waited in a queue that delays retries.
    Delay,
    Failure,
}

/// The custom conventions of the config, and those that weir knows.
#[derive(Clone)]
pub struct Conventions {
    /// The conventions from the config and the adapters, which outrank any framework's.
    configured: Vec<Convention>,
    built_in: Vec<Convention>,
    queues: Vec<QueueConvention>,
}

impl Default for Conventions {
    fn default() -> Self {
        Self::new(&[], [])
    }
}

impl Conventions {
    pub fn new(
        custom: &[FailureHeaders],
        of_brokers: impl IntoIterator<Item = BrokerConvention>,
    ) -> Self {
        let mut configured = Vec::from_iter(custom.iter().map(frameworks::custom));
        let mut queues = vec![];
        for convention in of_brokers {
            match convention {
                BrokerConvention::Headers(names) => configured.push(frameworks::custom(&names)),
                BrokerConvention::Queue(queue) => queues.push(queue),
            }
        }
        Self { configured, built_in: frameworks::all(), queues }
    }

    /// The record's latest failure. It has no origin where the headers name several, and nothing
    /// shows which is the latest.
    pub fn explain(&self, record: &Record) -> Option<DeadLetter> {
        if record.headers.is_empty() {
            return None;
        }
        let of_queue = self.queues.iter().find_map(|queue| (queue.explain)(record));
        match (self.by_headers(record), of_queue) {
            (Some(report), Some(of_queue)) => {
                let earlier = self.queues.iter().find_map(|queue| (queue.may_be_earlier)(record));
                Some(combined(record, report, of_queue, earlier))
            }
            (report, of_queue) => report.map(|report| report.letter).or(of_queue),
        }
    }

    /// The headers that the record had before it failed. Left on, the others would be taken for
    /// part of its next failure, and make a retrying framework give up at once.
    pub fn original_headers(&self, record: &Record) -> Vec<Header> {
        let all = self.configured.iter().chain(&self.built_in);
        let used: Vec<_> = all.filter(|convention| convention.is_used_by(record)).collect();
        let is_original = |header: &&Header| !used.iter().any(|convention| convention.owns(header));
        record.headers.iter().filter(is_original).cloned().collect()
    }

    fn by_headers(&self, record: &Record) -> Option<FailureReport> {
        let configured = self.configured.iter().find_map(|it| it.read(record));
        let built_in = self.built_in.iter().filter_map(|it| it.read(record));
        let is_ordered = || !self.queues.iter().any(|queue| (queue.loses_header_order)(record));
        match (configured, latest(record, built_in.collect(), is_ordered)) {
            (Some(own), Some(other)) if other.index > own.index && own.contradicts(&other) => {
                Some(other)
            }
            (own, other) => own.or(other),
        }
    }
}

/// The order of headers ranks the frameworks that add theirs at the same end, but no others.
fn latest(
    record: &Record,
    mut reports: Vec<FailureReport>,
    has_ordered_headers: impl Fn() -> bool,
) -> Option<FailureReport> {
    if reports.len() > 1 && has_ordered_headers() {
        let at =
            |end| reports.iter().filter(move |it| it.header_position == end).map(|it| it.index);
        let (first, last) = (at(HeaderPosition::First).min(), at(HeaderPosition::Last).max());
        reports.retain(|report| match report.header_position {
            HeaderPosition::First => Some(report.index) == first,
            HeaderPosition::Last => Some(report.index) == last,
            HeaderPosition::Republished => true,
        });
    }
    if reports.iter().any(|one| reports.iter().any(|other| one.contradicts(other))) {
        if reports.iter().filter(|report| report.is_in_its_queue(record)).count() == 1 {
            reports.retain(|report| report.is_in_its_queue(record));
        } else {
            reports[0].letter.forget_origin();
        }
    }
    reports.into_iter().next()
}

/// Joins what a framework says of a failure to what the queue's broker says.
fn combined(
    record: &Record,
    report: FailureReport,
    of_queue: DeadLetter,
    earlier: Option<DeadLetterReason>,
) -> DeadLetter {
    let is_in_its_queue = report.is_in_its_queue(record);
    let FailureReport { mut letter, header_position, .. } = report;
    let (named, died_in) = match (&letter.stream, &of_queue.stream) {
        (Some(_), None) if header_position == HeaderPosition::Republished => return letter,
        (Some(named), Some(died_in)) if header_position == HeaderPosition::Republished => {
            (named, died_in)
        }
        // Only the queue knows where a message can go back to.
        _ => return DeadLetter { stream: of_queue.stream, ..letter },
    };
    if died_in == named || died_in.ends_with(&format!("/{named}")) {
        return DeadLetter { stream: of_queue.stream, ..letter };
    }
    let Some(death) = earlier else { return of_queue };
    if death == DeadLetterReason::Failure && !is_in_its_queue {
        letter.forget_origin();
    }
    letter
}

impl DeadLetter {
    fn forget_origin(&mut self) {
        (self.stream, self.partition, self.position, self.consumer) = (None, None, None, None);
    }
}
