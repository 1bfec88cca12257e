//! Finds the latest of the failures that a record's headers or body tell of.

use super::body::Node;
use super::body_convention::BodyConvention;
use super::convention::{Convention, FailureReport, HeaderPosition};
use super::{DeadLetter, envelope, frameworks};
use crate::model::{FailureFields, FieldPath, Header, Record};
use crate::payload::decode::Part;
use crate::payload::{Decoder, MissingSchema};

/// How a broker's own description of a failure is read from a record.
pub enum BrokerConvention {
    /// The adapter adds headers like those of a custom convention.
    Headers(Box<FailureFields>),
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
    in_bodies: Vec<BodyConvention>,
    /// An ordinary record may have a field named `error` too, so only dead letters' bodies are read.
    reads_bodies: bool,
    /// Where the user says that an envelope has its payload.
    payload: Option<FieldPath>,
}

impl Default for Conventions {
    fn default() -> Self {
        Self::new(&[], [])
    }
}

impl Conventions {
    pub fn new(
        custom: &[FailureFields],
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
        let in_bodies = custom.iter().filter_map(BodyConvention::of).collect();
        let built_in = frameworks::all();
        Self { configured, built_in, queues, in_bodies, reads_bodies: false, payload: None }
    }

    /// For records that are known to be dead letters.
    pub fn reading_bodies(self, payload: Option<FieldPath>) -> Self {
        Self { reads_bodies: true, payload, ..self }
    }

    /// The record's latest failure, by its headers or its body.
    pub fn explain(
        &self,
        record: &Record,
        decoder: &Decoder,
    ) -> Result<Option<DeadLetter>, MissingSchema> {
        let by_headers = self.explain_headers(record);
        let is_explained = by_headers.as_ref().is_some_and(DeadLetter::has_error);
        let is_configured = self.payload.is_some() || !self.in_bodies.is_empty();
        if !self.reads_bodies || (is_explained && !is_configured) {
            return Ok(by_headers);
        }
        let value = decoder.decode(record, Part::Value)?;
        let Some(body) = Node::of(&value) else {
            let asked = self.payload.as_ref().filter(|path| !path.steps.is_empty());
            let Some(path) = asked else { return Ok(by_headers) };
            let payload = Some(Err(format!("it is not JSON, and so has nothing at {path}")));
            return Ok(Some(DeadLetter { payload, ..by_headers.unwrap_or_default() }));
        };
        let (letter, path, key) = self.by_body(body, by_headers);
        let open = |path: FieldPath| match body.at(&path) {
            Some(node) if node.is_nested() && matches!(value.format, "avro" | "protobuf") => {
                Err(format!(
                    "{path} is part of a record in {}, and has no bytes of its own",
                    value.format
                ))
            }
            _ => envelope::payload(body, &path, key),
        };
        let path = self.payload.clone().map(Ok).or(path);
        Ok(match path.filter(|path| !path.as_ref().is_ok_and(|it| it.steps.is_empty())) {
            Some(path) => Some(DeadLetter {
                payload: Some(path.and_then(open)),
                ..letter.unwrap_or_default()
            }),
            None => letter,
        })
    }

    /// The failure, and where the payload and its key are.
    fn by_body(
        &self,
        body: Node,
        by_headers: Option<DeadLetter>,
    ) -> (Option<DeadLetter>, Option<Result<FieldPath, String>>, Option<&FieldPath>) {
        for convention in &self.in_bodies {
            if let Some(letter) = convention.read(body, by_headers.as_ref()) {
                let guessed = || envelope::payload_path(body, letter.stream.is_some());
                let path = convention.payload.clone().map(Ok).or_else(guessed);
                return (Some(letter), path, convention.key.as_ref());
            }
        }
        let is_explained = by_headers.as_ref().is_some_and(DeadLetter::has_error);
        match (envelope::failure(body).filter(|_| !is_explained), by_headers) {
            (Some(letter), None | Some(DeadLetter { stream: None, .. })) => {
                let path = envelope::payload_path(body, letter.stream.is_some());
                (Some(letter), path, None)
            }
            // Whoever named its origin may have moved it here just as it was.
            (Some(in_body), Some(letter)) if envelope::has_payload_field(body) => {
                let DeadLetter { error, message, stack_trace, .. } = in_body;
                let why = "its headers name its origin, and its body looks like an envelope";
                let letter = DeadLetter { error, message, stack_trace, ..letter };
                (Some(letter), Some(Err(why.to_owned())), None)
            }
            (_, letter) => (letter, None, None),
        }
    }

    /// It has no origin where the headers name several, and nothing shows which is the latest.
    pub fn explain_headers(&self, record: &Record) -> Option<DeadLetter> {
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
    fn has_error(&self) -> bool {
        self.error.is_some() || self.message.is_some()
    }

    fn forget_origin(&mut self) {
        (self.stream, self.partition, self.position, self.consumer) = (None, None, None, None);
    }
}
