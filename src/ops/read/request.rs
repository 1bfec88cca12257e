//! What a front end asks to have read, and what it hears back.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use crate::broker::Visibility;
use crate::model::{Decoding, Failure, FieldPath, Name, PartitionId, Position, Record};
use crate::payload::Query;
use crate::payload::dead_letter::DeadLetter;
use crate::text::time::Window;

#[derive(Clone, Debug)]
pub struct ReadRequest {
    pub stream: Name,
    pub source: RecordSource,
    pub start: Start,
    /// The partitions to read, or all of them if this is empty.
    pub partitions: Vec<PartitionRange>,
    pub window: Window,
    /// Look for the window's records to the end, however long times have stayed past it.
    pub scan_to_end: bool,
    pub query: Query,
    /// Only the records of this key, in whatever form a stream has it.
    pub traced: Option<String>,
    /// Its records are dead letters, whatever the stream is called.
    pub holds_failures: bool,
    /// Where those have their payload, if the user has said so.
    pub payload: Option<FieldPath>,
    /// The decoding that the user has asked for, which wins over the config.
    pub decoding: Decoding,
    pub visibility: Visibility,
    /// Fail while the registry is down, in place of taking its records for undecodable.
    pub needs_registry: bool,
    /// At the first record of which the filter cannot tell, deliver the matches before it and fail.
    pub stop_at_undecided: bool,
    /// Stop after this many matches.
    pub limit: Option<u64>,
    /// Wait for new records at the end. A read from [`Start::Newest`] runs the other way, so it
    /// does not; follow from its [`ScanEnd::newer`].
    pub follow: bool,
    /// The stream is one that the connection's dead letters point to, which may be elsewhere.
    pub at_origin: bool,
    /// For how many timeouts a partition may stay silent.
    pub timeout_factor: u32,
}

impl ReadRequest {
    /// Every record, from the oldest to the present end.
    pub fn new(stream: Name) -> Self {
        Self {
            stream,
            source: RecordSource::Broker,
            start: Start::Oldest,
            partitions: vec![],
            window: Window::default(),
            scan_to_end: false,
            query: Query::default(),
            traced: None,
            holds_failures: false,
            payload: None,
            decoding: Decoding::default(),
            visibility: Visibility::default(),
            needs_registry: false,
            stop_at_undecided: false,
            limit: None,
            follow: false,
            at_origin: false,
            timeout_factor: 1,
        }
    }

    /// The records that a dead letter stands for, or the one that it is a copy of.
    pub fn originals(letter: &DeadLetter) -> Option<Self> {
        let first = PartitionRange::only(letter.partition.clone()?, letter.position.as_ref()?);
        let to = letter.end.as_ref().map(ToString::to_string);
        let partitions = vec![PartitionRange { single: to.is_none(), to, ..first }];
        Some(Self { partitions, at_origin: true, ..Self::new(letter.stream.as_deref()?.into()) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Start {
    Oldest,
    /// Backwards from the end, newest first.
    Newest,
    /// Only what arrives from now on.
    End,
    /// What this consumer has yet to commit.
    Consumer(Name),
    Resume(Cursor),
}

/// A partition, and perhaps positions `[from, to)` in it, in the broker's spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionRange {
    pub partition: PartitionId,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Just the record at `from`.
    pub single: bool,
}

impl PartitionRange {
    pub fn whole(partition: PartitionId) -> Self {
        Self { partition, from: None, to: None, single: false }
    }

    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    pub fn starting_at(partition: PartitionId, from: &Position) -> Self {
        Self { from: Some(from.to_string()), ..Self::whole(partition) }
    }

    pub fn only(partition: PartitionId, position: &Position) -> Self {
        Self { single: true, ..Self::starting_at(partition, position) }
    }
}

/// `P`, `P:AT`, `P:FROM..`, `P:..TO` or `P:FROM..TO`
impl FromStr for PartitionRange {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let (partition, range) = text.split_once(':').unwrap_or((text, ".."));
        if partition.is_empty() || range.is_empty() || partition.contains("..") {
            return Err(Failure::usage(format!("`{text}` is not a partition and a range"))
                .then("Write it like 7:100..200, 7:100.. or 7:100."));
        }
        let (from, to) = range.split_once("..").unwrap_or((range, ""));
        let [from, to] = [from, to].map(|side| (!side.is_empty()).then(|| side.to_owned()));
        Ok(Self { partition: PartitionId::new(partition), from, to, single: !range.contains("..") })
    }
}

impl fmt::Display for PartitionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|side| side.as_deref().unwrap_or_default());
        let dots = if self.single { "" } else { ".." };
        write!(f, "{}:{from}{dots}{to}", self.partition)
    }
}

/// What is left to read. Hand it back in [`Start::Resume`], with the rest of the request unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub(super) spans: Vec<Span>,
    pub(super) backwards: bool,
    /// Partitions that were there at the start and have no span, and so are not new.
    pub(super) left_out: Vec<PartitionId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub partition: PartitionId,
    pub from: Position,
    pub to: Position,
}

impl Cursor {
    pub(in crate::ops) fn over(spans: Vec<Span>) -> Self {
        Self { spans, backwards: false, left_out: vec![] }
    }
}

#[derive(Debug)]
pub enum ScanEvent<T> {
    /// Comes several times a second while records are being scanned, even with nothing found.
    Found(T, ScanProgress),
    /// A sentence that is worth knowing, though nothing that could be read is missing.
    Notice(String),
    /// A partition could not be read, or not to its end. The others go on.
    Gap(Failure),
    Ended(Result<ScanEnd, Failure>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScanProgress {
    pub scanned: u64,
    pub matched: u64,
    /// From 0 to 1, where positions can be counted.
    pub fraction: Option<f64>,
    /// The end has been reached, and new records are awaited.
    pub following: bool,
    /// How many records lacked a field that the jq expression works on, and the first such error.
    /// They are definite misses.
    pub filter_errors: Option<(u64, String)>,
    /// Of how many records the filter could not tell, and the first one's place and reason.
    pub undecided: Option<(u64, String)>,
    /// A sentence that is set once the window has met a record whose time is missing or in seconds.
    pub time_notice: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ScanEnd {
    /// Set when the limit stopped the read before its range was finished.
    pub more: Option<Cursor>,
    /// What lies beyond the range's end, to be followed.
    pub newer: Cursor,
    /// It read what a browse of a queue saw, which need not be all that the queue holds.
    pub is_of_browse: bool,
}

/// Where a read's records come from.
#[derive(Clone, Debug)]
pub enum RecordSource {
    Broker,
    /// A file that `weir read --export` wrote.
    File(PathBuf),
    /// The messages that a browse of a queue has seen, oldest first.
    Memory(Arc<[Record]>),
}
