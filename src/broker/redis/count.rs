//! Counts entries by fetching them, since Redis has no command that counts a range.

use std::collections::VecDeque;
use std::time::Instant;

use redis::Cmd;

use super::budget::{BYTES_IN_FLIGHT, WatchBudget, fitting, over_budget};
use super::id::Id;
use super::nodes::{Answer, Nodes};
use super::reply;
use super::xinfo::{StreamInfo, range};
use crate::model::{Failure, Name, Precision, Reading};
use crate::net::partway_to;

/// Entries are taken to be at least this large, since those not yet seen may be larger than the rest.
const SMALLEST_ASSUMED: u64 = 8 << 10;
const FIRST_PAGE_BYTES: u64 = 32 << 10;
const PAGE_GROWTH: u64 = 4;

/// A count of the entries `[from, to)`.
#[derive(Clone)]
pub struct Count {
    stream: Name,
    from: Id,
    to: Id,
    /// Counting stops once more than this many entries have been seen.
    limit: u64,
    /// The size of the largest entry that has been seen.
    entry_bytes: u64,
    /// How many bytes the next page may hold.
    page_bytes: u64,
    pub seen: u64,
    pub first: Option<Id>,
    failure: Option<Failure>,
}

impl Count {
    pub fn new(info: &StreamInfo, from: Id, to: Id, limit: u64) -> Self {
        Self {
            stream: info.name.clone(),
            from,
            to,
            limit,
            entry_bytes: info.entry_bytes,
            page_bytes: FIRST_PAGE_BYTES,
            seen: 0,
            first: None,
            failure: None,
        }
    }

    /// A count from `from` to the end of the stream. It needs no call if that is the whole stream.
    pub fn to_end(info: &StreamInfo, from: Id, limit: u64) -> Self {
        let count = Self::new(info, from, info.end(), limit);
        if from <= info.start() {
            Self { from: count.to, seen: info.length, first: info.first, ..count }
        } else {
            count
        }
    }

    /// Goes on from where an earlier count of the same entries stopped.
    pub fn resuming(self, earlier: &Self) -> Self {
        if self.exact().is_some() || earlier.to > self.to {
            return self;
        }
        let entry_bytes = self.entry_bytes.max(earlier.entry_bytes);
        Self { from: earlier.from, seen: earlier.seen, first: earlier.first, entry_bytes, ..self }
    }

    /// Makes the limit count from what has been seen so far.
    pub fn with_fresh_limit(self) -> Self {
        Self { limit: self.seen + self.limit, ..self }
    }

    pub fn reading(&self) -> Reading<u64> {
        match self.problem() {
            _ if self.exact().is_some() => Reading::exact(self.seen),
            Some(problem) if self.seen == 0 => Reading::unknown(problem),
            _ => Reading::Known(self.seen, Precision::AtLeast),
        }
    }

    pub fn exact(&self) -> Option<u64> {
        (self.from >= self.to).then_some(self.seen)
    }

    /// Why counting stopped before its limit.
    pub fn problem(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| &*failure.cause)
    }

    fn is_due(&self) -> bool {
        self.from < self.to && self.seen <= self.limit && self.failure.is_none()
    }

    fn assumed_entry_bytes(&self) -> u64 {
        self.entry_bytes.max(SMALLEST_ASSUMED)
    }

    /// Pages go one entry past the limit, to tell a backlog of just that size from a longer one.
    fn page_length(&self) -> u64 {
        (self.page_bytes / self.assumed_entry_bytes()).clamp(1, self.limit + 1 - self.seen)
    }

    fn next_page(&self) -> (Name, Cmd) {
        (self.stream.clone(), range(&self.stream, self.from, self.to, self.page_length()))
    }

    fn add_page(&mut self, answer: Answer) {
        let entries = match answer {
            Ok(page) => reply::items(page),
            Err(failure) => return self.failure = Some(failure),
        };
        let is_full = entries.len() as u64 == self.page_length();
        self.from =
            entries.last().and_then(reply::id).filter(|_| is_full).map_or(self.to, Id::next);
        self.first = self.first.or(entries.first().and_then(reply::id));
        self.seen += entries.len() as u64;
        self.entry_bytes = entries.iter().map(reply::size).fold(self.entry_bytes, u64::max);
        self.page_bytes = (self.page_bytes * PAGE_GROWTH).min(BYTES_IN_FLIGHT);
    }

    /// Counts to the end or the limit, outside the budget for watching, since a write needs the
    /// figure.
    pub async fn finish(mut self, nodes: &Nodes, deadline: Instant) -> Option<u64> {
        while self.is_due() {
            let (stream, page) = self.next_page();
            self.add_page(nodes.ask(&stream, page, deadline).await);
        }
        self.exact()
    }
}

/// Takes a page of each count in turn. Only a first page, which gives the age, waits for the
/// budget.
pub async fn count_within_budget(
    budget: &WatchBudget,
    mut counts: Vec<&mut Count>,
    deadline: Instant,
) {
    let stop = partway_to(deadline, 4);
    counts.retain(|count| count.is_due());
    counts.sort_by_key(|count| count.first.is_some());
    let mut due = VecDeque::from(counts);
    while let Some(next) = due.front() {
        let shortage = if Instant::now() >= stop {
            Some(Failure::other("there was no time to count further"))
        } else {
            (next.first.is_some() && !budget.has_room()).then(over_budget)
        };
        if shortage.is_some() {
            return due.into_iter().for_each(|count| count.failure = shortage.clone());
        }
        let sizes = due.iter().map(|it| it.page_length() * it.assumed_entry_bytes());
        let batch = Vec::from_iter(due.drain(..fitting(sizes)));
        let pages = batch.iter().map(|count| count.next_page()).collect();
        let answers = budget.ask_optional("XRANGE", pages, stop, deadline).await;
        for (count, answer) in batch.into_iter().zip(answers) {
            count.add_page(answer);
            if count.is_due() {
                due.push_back(count);
            }
        }
    }
}
