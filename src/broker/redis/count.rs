//! Counts entries by fetching them, since Redis has no command that counts a range.

use std::collections::VecDeque;
use std::time::Instant;

use redis::Cmd;

use super::id::Id;
use super::nodes::Answer;
use super::pacer::{BYTES_IN_FLIGHT, fitting, over_budget, share_of};
use super::state::{State, range};
use super::{Redis, reply};
use crate::model::{Failure, Name, Precision, Reading};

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
    /// It stops once it has seen more than this many.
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
    pub fn new(state: &State, from: Id, to: Id, limit: u64) -> Self {
        Self {
            stream: state.name.clone(),
            from,
            to,
            limit,
            entry_bytes: state.entry_bytes,
            page_bytes: FIRST_PAGE_BYTES,
            seen: 0,
            first: None,
            failure: None,
        }
    }

    /// It needs no call if it starts before the stream does.
    pub fn to_end(state: &State, from: Id, limit: u64) -> Self {
        let count = Self::new(state, from, state.end(), limit);
        if from <= state.start() {
            Self { from: count.to, seen: state.length, first: state.first, ..count }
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
            _ if self.from >= self.to => Reading::exact(self.seen),
            Some(problem) if self.seen == 0 => Reading::unknown(problem),
            _ => Reading::Known(self.seen, Precision::AtLeast),
        }
    }

    pub fn exact(&self) -> Option<u64> {
        (self.from >= self.to).then_some(self.seen)
    }

    /// Why it stopped short of its limit.
    pub fn problem(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| &*failure.cause)
    }

    fn is_due(&self) -> bool {
        self.from < self.to && self.seen <= self.limit && self.failure.is_none()
    }

    fn assumed_entry_bytes(&self) -> u64 {
        self.entry_bytes.max(SMALLEST_ASSUMED)
    }

    /// One more than the limit tells a backlog of just that size from a longer one.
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
}

impl Redis {
    /// For a write, which needs the figure whatever the budget for watching has left.
    pub(super) async fn count(&self, count: &mut Count, deadline: Instant) {
        while count.is_due() {
            let (stream, page) = count.next_page();
            count.add_page(self.nodes.ask(&stream, page, deadline).await);
        }
    }

    /// Takes a page of each in turn. Only a first page, which gives the age, waits for the budget.
    pub(super) async fn count_within_budget(&self, mut counts: Vec<&mut Count>, deadline: Instant) {
        let stop = share_of(deadline, 4);
        counts.retain(|count| count.is_due());
        counts.sort_by_key(|count| count.first.is_some());
        let mut due = VecDeque::from(counts);
        while let Some(next) = due.front() {
            let shortage = if Instant::now() >= stop {
                Some(Failure::other("there was no time to count further"))
            } else {
                (next.first.is_some() && !self.pacer.has_room()).then(over_budget)
            };
            if shortage.is_some() {
                return due.into_iter().for_each(|count| count.failure = shortage.clone());
            }
            let sizes = due.iter().map(|it| it.page_length() * it.assumed_entry_bytes());
            let batch = Vec::from_iter(due.drain(..fitting(sizes)));
            let pages = batch.iter().map(|count| count.next_page()).collect();
            let answers = self.ask_optional("XRANGE", pages, stop, deadline).await;
            for (count, answer) in batch.into_iter().zip(answers) {
                count.add_page(answer);
                if count.is_due() {
                    due.push_back(count);
                }
            }
        }
    }
}
