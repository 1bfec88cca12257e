//! What XINFO says of streams and their groups, and counts that go by the entries themselves.

use std::time::Instant;

use redis::{Cmd, Value, cmd};

use super::Redis;
use super::id::Id;
use super::reply::{self, Fields};
use crate::broker::not_found;
use crate::model::{Failure, FailureKind, Name, Precision, Reading};

/// Most backlogs are short, and the first page is asked for every one of them.
const FIRST_PAGE: u64 = 100;
const PAGE: u64 = 1000;
/// For all the counts of one call together.
const MOST_COUNTED: u64 = 250_000;

#[derive(Clone)]
pub struct State {
    pub name: Name,
    pub length: u64,
    /// `None` if it is empty.
    pub first: Option<Id>,
    /// It may have been deleted since.
    pub last_added: Id,
    /// These two came with Redis 7.
    pub added: Option<u64>,
    pub highest_deleted: Option<Id>,
    pub groups: Vec<Group>,
}

#[derive(Clone)]
pub struct Group {
    pub name: Name,
    pub consumers: u64,
    pub pending: u64,
    pub last_delivered: Id,
    /// These two are wrong after some trims and after a SETID that states the wrong count.
    pub entries_read: Option<u64>,
    pub own_lag: Option<u64>,
}

impl State {
    /// The first id that can still be read.
    pub fn start(&self) -> Id {
        self.first.unwrap_or(self.end())
    }

    pub fn end(&self) -> Id {
        self.last_added.next()
    }

    /// Whether XDEL has taken nothing after `id`, which only Redis 7 tells.
    pub fn is_whole_after(&self, id: Id) -> bool {
        self.highest_deleted.is_some_and(|deleted| deleted <= id)
    }
}

fn state(name: &Name, groups: Value, stream: Value) -> State {
    let (stream, groups) = (Fields::of(stream), reply::items(groups).into_iter().map(Fields::of));
    let group = |fields: Fields| Group {
        name: fields.text("name").unwrap_or_default().into(),
        consumers: fields.number("consumers").unwrap_or_default(),
        pending: fields.number("pending").unwrap_or_default(),
        last_delivered: fields.id("last-delivered-id").unwrap_or_default(),
        entries_read: fields.number("entries-read"),
        own_lag: fields.number("lag"),
    };
    State {
        name: name.clone(),
        length: stream.number("length").unwrap_or_default(),
        first: stream.id("first-entry"),
        last_added: stream.id("last-generated-id").unwrap_or_default(),
        added: stream.number("entries-added"),
        highest_deleted: stream.id("max-deleted-entry-id"),
        groups: groups.map(group).collect(),
    }
}

pub fn info(what: &str, stream: &Name) -> Cmd {
    cmd("XINFO").arg(what).arg(&**stream).to_owned()
}

/// The entries `[from, to)`. Unlike XREADGROUP, it delivers nothing.
pub fn range(stream: &Name, from: Id, to: Id, most: u64) -> Cmd {
    let ends = [from, to.previous()].map(|id| id.to_string());
    cmd("XRANGE").arg(&**stream).arg(&ends).arg("COUNT").arg(most).to_owned()
}

/// A count of the entries `[from, to)`.
pub struct Count {
    stream: Name,
    from: Id,
    to: Id,
    pub seen: u64,
    pub first: Option<Id>,
    failure: Option<Failure>,
}

impl Count {
    pub fn new(stream: &Name, from: Id, to: Id) -> Self {
        Self { stream: stream.clone(), from, to, seen: 0, first: None, failure: None }
    }

    /// It needs no call if it starts before the stream does.
    pub fn to_end(state: &State, from: Id) -> Self {
        let count = Self::new(&state.name, from, state.end());
        match from <= state.start() {
            true => Self { from: count.to, seen: state.length, first: state.first, ..count },
            false => count,
        }
    }

    pub fn reading(&self) -> Reading<u64> {
        match &self.failure {
            _ if self.from >= self.to => Reading::exact(self.seen),
            Some(failure) if self.seen == 0 => Reading::unknown(failure.cause.as_str()),
            _ => Reading::Known(self.seen, Precision::AtLeast),
        }
    }

    pub fn exact(&self) -> Option<u64> {
        (self.from >= self.to).then_some(self.seen)
    }
}

impl Redis {
    /// Groups are read before their stream, or a busy one would seem to be past its end.
    pub(super) async fn states(
        &self,
        names: &[Name],
        deadline: Instant,
    ) -> Vec<Result<State, Failure>> {
        let ask = |name: &Name| ["GROUPS", "STREAM"].map(|what| (name.clone(), info(what, name)));
        let mut answers =
            self.nodes.ask_all(names.iter().flat_map(ask).collect(), deadline).await.into_iter();
        let mut next = || answers.next().unwrap_or(Ok(Value::Nil));
        let state = |name| {
            let (groups, stream) = (next(), next());
            Ok(state(name, groups?, stream?))
        };
        names.iter().map(state).collect()
    }

    pub(super) async fn state(&self, name: &Name, deadline: Instant) -> Result<State, Failure> {
        self.nodes.primaries(deadline).await?;
        match self.states(std::slice::from_ref(name), deadline).await.remove(0) {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let known = self.keys(deadline).await.unwrap_or_default().names;
                Err(not_found("stream", name, known.iter(), "weir streams"))
            }
            state => state,
        }
    }

    /// Goes on page by page, until each count is whole or has met a limit.
    pub(super) async fn count(&self, mut counts: Vec<&mut Count>, deadline: Instant) -> u64 {
        let (limit, mut page, mut fetched) = (self.settings.count_limit, FIRST_PAGE, 0);
        loop {
            counts.retain(|it| it.from < it.to && it.seen <= limit && it.failure.is_none());
            if page != FIRST_PAGE {
                counts.truncate(
                    (MOST_COUNTED.max(limit).saturating_sub(fetched)).div_ceil(page) as usize
                );
            }
            if counts.is_empty() {
                return fetched;
            }
            // One more than the limit tells a backlog of just that size from a longer one.
            let size = |count: &Count| page.min(limit + 1 - count.seen);
            let pages = counts
                .iter()
                .map(|it| (it.stream.clone(), range(&it.stream, it.from, it.to, size(it))));
            let answers = self.nodes.ask_all(pages.collect(), deadline).await;
            for (count, answer) in counts.iter_mut().zip(answers) {
                let entries = answer.map_err(|failure| count.failure = Some(failure));
                let Ok(entries) = entries.map(reply::items) else { continue };
                let last = entries
                    .last()
                    .and_then(reply::id)
                    .filter(|_| entries.len() as u64 == size(count));
                count.first = count.first.or(entries.first().and_then(reply::id));
                count.from = last.map_or(count.to, Id::next);
                count.seen += entries.len() as u64;
                fetched += entries.len() as u64;
            }
            page = PAGE;
        }
    }
}
