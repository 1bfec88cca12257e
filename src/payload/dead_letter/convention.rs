//! Reads one framework's headers, of which a record may carry a set for each failure.

use std::ops::Range;

use super::{DeadLetter, exception};
use crate::model::{Header, Name, PartitionId, Position, Record};

/// The piece of a failure that a header holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Fact {
    Stream,
    Partition,
    Offset,
    Consumer,
    Error,
    Message,
    StackTrace,
    Attempts,
}

/// Where a framework puts its headers among those that the record already has.
#[derive(Clone, Copy, PartialEq)]
pub enum HeaderPosition {
    Last,
    First,
    /// The headers are in a map, on a copy published to an error queue. The origin is a queue.
    Republished,
}

#[derive(Clone)]
pub struct Convention {
    pub name: Name,
    /// Where several headers give one fact, the first that is present counts.
    pub headers: Vec<(Fact, String)>,
    /// A record that has none of these headers does not use the convention.
    pub markers: Vec<String>,
    /// The framework's other headers about a failure start with one of these.
    pub prefixes: &'static [&'static str],
    pub header_position: HeaderPosition,
    /// Each failure's partition, offset and consumer are known to follow its topic.
    pub topic_comes_first: bool,
    /// What to add to the header's number to give the attempts that were made.
    pub attempts_offset: i64,
    /// Given the topics that a record failed in, newest first, and the attempts made: how many of
    /// the newest are only the framework's own retry topics.
    pub retry_topics: fn(&[String], Option<u64>) -> usize,
    /// Works out what the headers only imply.
    pub complete: fn(&Record, &mut DeadLetter),
}

/// The latest failure that one convention tells of.
pub struct FailureReport {
    pub letter: DeadLetter,
    pub header_position: HeaderPosition,
    /// Where its newest marker is among the record's headers.
    pub index: usize,
}

impl FailureReport {
    pub fn contradicts(&self, other: &Self) -> bool {
        matches!((&self.letter.stream, &other.letter.stream), (Some(a), Some(b)) if a != b)
    }

    /// Whether the record's stream has the name that frameworks give to this origin's queue.
    pub fn is_in_its_queue(&self, record: &Record) -> bool {
        const SUFFIXES: [&str; 6] = ["dlt", "dlq", "error", "errors", "skipped", "failed"];
        let Some(origin) = &self.letter.stream else { return false };
        let queue = &*record.stream;
        let suffix = queue.strip_prefix(origin).and_then(|it| it.strip_prefix(['-', '_', '.']));
        suffix.is_some_and(|suffix| SUFFIXES.iter().any(|it| it.eq_ignore_ascii_case(suffix)))
            || queue.starts_with(&format!("error.{origin}."))
            || (self.header_position == HeaderPosition::First
                && queue.starts_with("dead-letter-topic-"))
    }
}

impl Convention {
    pub fn is_used_by(&self, record: &Record) -> bool {
        record.headers.iter().any(|header| self.is_marker(header))
    }

    pub fn owns(&self, header: &Header) -> bool {
        self.is_marker(header)
            || self.headers.iter().any(|(_, name)| header.name == name)
            || self.prefixes.iter().any(|prefix| header.name.starts_with(prefix.as_bytes()))
    }

    pub fn read(&self, record: &Record) -> Option<FailureReport> {
        let all = 0..record.headers.len();
        let (index, _) =
            self.newest_first(record, all.clone()).find(|(_, it)| self.is_marker(it))?;
        let attempts = self.find(record, Fact::Attempts, all.clone()).and_then(number);
        let attempts = attempts.and_then(|count| count.checked_add_signed(self.attempts_offset));

        let is_topic = |header: &Header| self.names(Fact::Stream).any(|name| header.name == name);
        let topics = self.newest_first(record, all.clone()).filter(|(_, it)| is_topic(it));
        let (places, topics): (Vec<_>, Vec<_>) =
            topics.map(|(at, it)| (at, unquoted(it.value.as_deref().unwrap_or_default()))).unzip();
        let origin = (self.retry_topics)(&topics, attempts).min(topics.len().saturating_sub(1));

        // A fact that the latest failure lacks must not be taken from an earlier one.
        let (of_origin, of_error) = match places[..] {
            [_, earlier, ..] if self.topic_comes_first => {
                let start = places[origin];
                let end = places.iter().copied().filter(|at| *at > start).min().unwrap_or(all.end);
                let is_first = self.header_position == HeaderPosition::First;
                (start..end, if is_first { 0..earlier } else { earlier..all.end })
            }
            _ => (all.clone(), all),
        };
        let origin_fact = |fact| self.find(record, fact, of_origin.clone());
        let error_fact = |fact| {
            Some(String::from_utf8_lossy(self.find(record, fact, of_error.clone())?).into_owned())
        };
        let mut letter = DeadLetter {
            convention: self.name.clone(),
            stream: topics.into_iter().nth(origin).filter(|topic| !topic.is_empty()),
            partition: origin_fact(Fact::Partition).and_then(number).map(PartitionId::new),
            position: origin_fact(Fact::Offset).and_then(number).map(Position::counted),
            consumer: origin_fact(Fact::Consumer).map(unquoted),
            error: error_fact(Fact::Error),
            message: error_fact(Fact::Message),
            stack_trace: error_fact(Fact::StackTrace),
            attempts,
            ..DeadLetter::default()
        };
        (self.complete)(record, &mut letter);
        exception::unwrap_cause(&mut letter);
        Some(FailureReport { letter, header_position: self.header_position, index })
    }

    fn is_marker(&self, header: &Header) -> bool {
        header.value.is_some() && self.markers.iter().any(|name| header.name == name)
    }

    fn names(&self, fact: Fact) -> impl Iterator<Item = &String> {
        self.headers.iter().filter(move |(given, _)| *given == fact).map(|(_, name)| name)
    }

    fn newest_first<'r>(
        &self,
        record: &'r Record,
        within: Range<usize>,
    ) -> impl Iterator<Item = (usize, &'r Header)> + use<'r> {
        let (is_first, Range { start, end }) =
            (self.header_position == HeaderPosition::First, within);
        let indexes =
            (start..end).map(move |at| if is_first { at } else { end - 1 - (at - start) });
        indexes.map(|at| (at, &record.headers[at]))
    }

    fn find<'r>(&self, record: &'r Record, fact: Fact, within: Range<usize>) -> Option<&'r [u8]> {
        self.names(fact).find_map(|name| {
            let mut headers = self.newest_first(record, within.clone());
            headers.find(|(_, header)| header.name == name)?.1.value.as_deref()
        })
    }
}

/// Spring's header mapper may write a name or a number as a JSON string.
fn unquoted(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(&text).to_owned()
}

/// Decimal text, or a big-endian Java integer. Length cannot tell them apart, since the text `1234`
/// has four bytes too, but no real partition, offset or count is so large as to start with a digit.
fn number(bytes: &[u8]) -> Option<u64> {
    match bytes {
        [small @ ..b' '] => Some(u64::from(*small)),
        [0, ..] if matches!(bytes.len(), 2 | 4 | 8) => {
            Some(bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
        }
        _ => unquoted(bytes).trim().parse().ok(),
    }
}
