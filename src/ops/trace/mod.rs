//! Follows one key through many streams and connections.

mod consumers;
mod search;

use std::sync::Arc;

use tokio::sync::watch;

use super::{Client, ReadRequest};
use crate::model::{Failure, Name};
use crate::payload::Message;
use crate::text::human::{self, counted};

pub use self::consumers::locate_consumers;
pub use self::search::{search_received, streams_along};

/// How many records a trace keeps, unless the user chooses.
pub const TRACE_LIMIT: u64 = 1000;

/// A connection's name, and a stream's.
pub type StreamName = (Name, Name);

#[derive(Clone, Debug)]
pub struct TraceRequest {
    pub key: String,
    /// Names and patterns. With none, and no path, it is every stream that is not a broker's own.
    pub patterns: Vec<String>,
    /// The streams along a path.
    pub along: Option<Vec<StreamName>>,
    /// The range, filters and limit. Its stream is not used.
    pub read: ReadRequest,
}

/// What a trace has found so far.
#[derive(Clone, Default)]
pub struct Trace {
    /// In the order of their times.
    pub hits: Vec<Arc<Hit>>,
    /// How many streams are to be searched, and how many have been from end to end.
    pub streams: usize,
    pub searched: usize,
    pub scanned: u64,
    pub fraction: f64,
    /// Those that would have to be leased, and have not been.
    pub queues: Vec<StreamName>,
    /// What could not be searched or judged, by connection.
    pub gaps: Vec<(Name, Failure)>,
    /// Why the consumers of a connection may be missing. The search itself is whole without them.
    pub consumer_gaps: Vec<(Name, Failure)>,
    pub is_at_limit: bool,
    pub has_ended: bool,
}

#[derive(Clone)]
pub struct Hit {
    pub connection: Name,
    pub message: Arc<Message>,
    /// It is in a dead-letter queue.
    pub is_dead_letter: bool,
    /// `None` until they have been asked for.
    pub consumers: Option<Vec<(Name, ReadState)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ReadState {
    /// The consumer's position is past it.
    Read,
    Waiting,
    Unknown,
}

impl Hit {
    /// Why it failed, and who has read it.
    pub fn describe(&self) -> String {
        let has_none = self.consumers.as_ref().is_some_and(Vec::is_empty);
        match self.failure() {
            Some(failure) if has_none => failure,
            Some(failure) => format!("{}; {failure}", self.describe_consumers()),
            None => self.describe_consumers(),
        }
    }

    /// `waiting: billing; read: audit, search`
    fn describe_consumers(&self) -> String {
        let Some(consumers) = &self.consumers else {
            return "its consumers are not known yet".to_owned();
        };
        let part = |state: ReadState| {
            let names = Vec::from_iter(consumers.iter().filter(|it| it.1 == state).map(|it| &it.0));
            (!names.is_empty())
                .then(|| format!("{}: {}", <&str>::from(state), human::list(names, 20)))
        };
        let parts =
            [ReadState::Waiting, ReadState::Unknown, ReadState::Read].into_iter().filter_map(part);
        Some(Vec::from_iter(parts).join("; "))
            .filter(|it| !it.is_empty())
            .unwrap_or("no consumer".to_owned())
    }

    /// Why it failed, if it is a dead letter.
    fn failure(&self) -> Option<String> {
        let letter = self.message.dead_letter.as_deref();
        let parts =
            letter.into_iter().flat_map(|it| [&it.error, &it.message, &it.circumstance]).flatten();
        let first_lines = Vec::from_iter(parts.filter_map(|it| it.lines().next()).take(2));
        self.is_dead_letter.then(|| [&["dead letter"], &first_lines[..]].concat().join(": "))
    }
}

impl Trace {
    /// Every stream was read to its end, and every record judged.
    pub fn is_whole(&self) -> bool {
        self.has_ended
            && self.searched == self.streams
            && self.gaps.is_empty()
            && self.queues.is_empty()
    }

    pub fn progress(&self) -> String {
        let (scanned, percent) =
            (human::grouped(self.scanned), (self.fraction * 100.0).clamp(0.0, 99.0).floor());
        format!(
            "{} found, {scanned} scanned, {} of {}, {percent:.0}%",
            self.hits.len(),
            self.searched,
            counted(self.streams, "stream")
        )
    }

    /// Sentences that claim no more than was searched.
    pub fn conclusion(&self, key: &str) -> String {
        let (all, scanned) = (self.streams + self.queues.len(), counted(self.scanned, "record"));
        let found = counted(self.hits.len(), "record");
        match (self.hits.is_empty(), self.is_whole()) {
            (true, true) => {
                format!("{key} was not found in {}, of {scanned}.", counted(all, "stream"))
            }
            (false, true) => {
                format!("Found {found} in a search of {}, of {scanned}.", counted(all, "stream"))
            }
            _ => {
                let so_far = if self.hits.is_empty() {
                    "Nothing".to_owned()
                } else {
                    human::capitalised(&found)
                };
                let limit = if self.is_at_limit { ", which is the limit" } else { "" };
                format!(
                    "{so_far} so far{limit}. There may be more: {} of {} searched in full.",
                    self.searched,
                    counted(all, "stream")
                )
            }
        }
    }
}

/// Keeps `trace` up to date until it ends. Dropping it cancels the search, and leaves what was found.
pub async fn trace(
    clients: &[Arc<Client>],
    request: &TraceRequest,
    trace: &watch::Sender<Trace>,
) -> Result<(), Failure> {
    let search = search::Search::plan(clients, request, trace).await?;
    search.likely_partitions().await;
    // The rest may take long, and what has been found is of use meanwhile.
    tokio::join!(search.other_partitions(), locate_consumers(clients, trace, false));
    locate_consumers(clients, trace, true).await;
    trace.send_modify(|trace| trace.has_ended = true);
    Ok(())
}
