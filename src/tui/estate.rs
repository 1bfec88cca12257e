//! Every connection and the latest that is known of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::queues::{DeadLetters, WatchedQueue};
use super::runs::Runs;
use crate::config::Connection;
use crate::model::{
    ConsumerKey, ConsumerReport, Failure, Name, Requirements, Snapshot, StreamReport, Tie,
};
use crate::ops::path::{self, Scene};
use crate::ops::{Queues, Update};
use crate::text::shell;

/// How overdue an answer may be before the last one counts as stale.
const GRACE: Duration = Duration::from_secs(5);

pub struct Link {
    pub name: Name,
    /// Without credentials.
    pub address: String,
    pub production: bool,
    pub read_only: bool,
    /// The flags that select this connection on a command line.
    pub flags: Vec<String>,
    /// Kept through failures.
    pub snapshot: Option<Arc<Snapshot>>,
    /// The same as it came, without what other connections have to add.
    polled: Option<Arc<Snapshot>>,
    pub failure: Option<Failure>,
    pub next_poll: Option<Timestamp>,
    /// The request budget does not reach to every row at every interval.
    pub is_rationed: bool,
    pub dead_letters: DeadLetters,
}

impl Link {
    pub fn new(connection: &Connection, flags: Vec<String>) -> Self {
        Self {
            name: connection.name.clone(),
            address: connection.url.to_string(),
            production: connection.production,
            read_only: connection.read_only,
            flags,
            snapshot: None,
            polled: None,
            failure: None,
            next_poll: None,
            is_rationed: false,
            dead_letters: DeadLetters::default(),
        }
    }
}

pub struct Estate {
    pub links: Vec<Link>,
    pub ties: Vec<Tie>,
    pub requirements: Requirements,
    pub runs: Runs,
    pub now: Timestamp,
    pub timezone: TimeZone,
    /// While paused, the newest update of each connection waits here.
    held: Option<Vec<Update>>,
}

impl Estate {
    pub fn new(timezone: TimeZone, now: Timestamp) -> Self {
        Self {
            links: vec![],
            ties: vec![],
            requirements: Requirements::default(),
            runs: Runs::default(),
            now,
            timezone,
            held: None,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.held.is_some()
    }

    pub fn toggle_pause(&mut self) {
        match self.held.take() {
            Some(held) => held.into_iter().for_each(|update| self.apply(update)),
            None => self.held = Some(vec![]),
        }
    }

    pub fn apply(&mut self, update: Update) {
        if let Some(held) = &mut self.held {
            held.retain(|older| older.connection != update.connection);
            return held.push(update);
        }
        let Some(link) = self.links.iter_mut().find(|link| link.name == update.connection) else {
            return;
        };
        link.next_poll = self.now.checked_add(update.pause).ok();
        link.is_rationed = update.is_rationed;
        link.failure = update.outcome.as_ref().err().cloned();
        link.polled = update.outcome.ok().or(link.polled.take());
        self.add_remarks();
    }

    pub fn remove(&mut self, connection: &str) {
        self.links.retain(|link| *link.name != *connection);
        self.add_remarks();
    }

    /// A connection that has failed says nothing about the others, since it may be out of date.
    fn add_remarks(&mut self) {
        let current = self.links.iter().filter(|link| link.failure.is_none());
        let polled = current.clone().filter_map(|link| link.polled.as_deref());
        let is_worth_copying = path::may_have_remarks(polled, &self.ties);
        let mut current: Vec<_> = current
            .filter(|_| is_worth_copying)
            .filter_map(|link| Some((link.name.clone(), Snapshot::clone(link.polled.as_ref()?))))
            .collect();
        path::add_remarks(&mut current, &self.ties);
        for link in &mut self.links {
            let index = current.iter().position(|(name, _)| *name == link.name);
            let remarked = index.map(|index| Arc::new(current.swap_remove(index).1));
            link.snapshot = remarked.or(link.polled.clone());
        }
    }

    pub fn scene(&self) -> Scene<'_> {
        let links = self.links.iter();
        Scene {
            snapshots: links
                .filter_map(|link| Some((&link.name, link.snapshot.as_deref()?)))
                .collect(),
            piles: self
                .queues()
                .map(|row| row.queue.pile(&row.connection, row.last_arrival))
                .collect(),
            ties: &self.ties,
        }
    }

    pub fn link(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| *link.name == *name)
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        Duration::try_from(self.now.duration_since(then)).unwrap_or_default()
    }

    /// The age of a connection's data, if it has failed or is overdue.
    pub fn staleness(&self, connection: &str) -> Option<Duration> {
        let link = self.link(connection)?;
        let overdue =
            !self.is_paused() && link.next_poll.is_some_and(|due| self.since(due) > GRACE);
        let snapshot = link.snapshot.as_ref()?;
        (link.failure.is_some() || overdue).then(|| self.since(snapshot.swept_at))
    }

    /// The latest look at its connection was a glance at other rows.
    pub fn was_passed_over(&self, report: &ConsumerReport) -> bool {
        let snapshot = self.link(&report.connection).and_then(|link| link.snapshot.as_ref());
        snapshot.is_some_and(|snapshot| report.at < snapshot.at)
    }

    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.links.iter().filter_map(|link| link.snapshot.as_deref())
    }

    pub fn consumers(&self) -> impl Iterator<Item = &Arc<ConsumerReport>> {
        self.snapshots().flat_map(|snapshot| &snapshot.consumers)
    }

    /// The same, worst first. It can be taken a little at a time, whatever arrives meanwhile.
    pub fn worst_first(&self) -> impl Iterator<Item = Arc<ConsumerReport>> + use<> {
        let rows = |snapshot: Arc<Snapshot>| {
            (0..snapshot.consumers.len()).map(move |row| snapshot.consumers[row].clone()).peekable()
        };
        let mut lists: Vec<_> =
            self.links.iter().filter_map(|link| link.snapshot.clone()).map(rows).collect();
        std::iter::from_fn(move || {
            lists.retain_mut(|list| list.peek().is_some());
            if let [only] = &mut lists[..] {
                return only.next();
            }
            let heads = lists.iter_mut().map(|list| (list.peek().map(|it| it.urgency()), list));
            heads.min_by(|(a, _), (b, _)| a.cmp(b))?.1.next()
        })
    }

    pub fn streams(&self) -> impl Iterator<Item = &Arc<StreamReport>> {
        self.snapshots().flat_map(|snapshot| &snapshot.streams)
    }

    pub fn queues(&self) -> impl Iterator<Item = &Arc<WatchedQueue>> {
        self.links.iter().flat_map(|link| link.dead_letters.queues.iter().flatten())
    }

    pub fn apply_queues(&mut self, connection: &Name, answer: Result<Queues, Failure>) {
        let link = self.links.iter_mut().find(|link| link.name == *connection);
        if let Some(link) = link.filter(|_| self.held.is_none()) {
            link.dead_letters.update(connection, answer);
        }
    }

    pub fn consumer(&self, key: &ConsumerKey) -> Option<&Arc<ConsumerReport>> {
        let mut reports = self.link(&key.connection)?.snapshot.as_ref()?.consumers.iter();
        reports
            .find(|report| report.consumer.name == key.name && report.consumer.stream == key.stream)
    }

    pub fn stream(&self, connection: &str, name: &str) -> Option<&Arc<StreamReport>> {
        let mut reports = self.link(connection)?.snapshot.as_ref()?.streams.iter();
        reports.find(|report| *report.stream.name == *name)
    }

    /// Some connection has not answered, or not in full, so counts over all of them may be short.
    pub fn has_gaps(&self) -> bool {
        self.links
            .iter()
            .any(|link| link.snapshot.as_ref().is_none_or(|snapshot| !snapshot.gaps.is_empty()))
    }

    /// `weir`, `words`, and the flags for one connection or all, quoted for a shell.
    pub fn command(&self, words: &[&str], connection: Option<&str>) -> String {
        let links =
            self.links.iter().filter(|link| connection.is_none_or(|name| *link.name == *name));
        let flags = links.flat_map(|link| &link.flags).map(String::as_str);
        let (command, operands) =
            words.split_at(words.iter().position(|word| *word == "--").unwrap_or(words.len()));
        // Only an operand that looks like a flag needs the separator in front of it.
        let operands = match operands.iter().skip(1).any(|operand| operand.starts_with('-')) {
            true => operands,
            false => operands.get(1..).unwrap_or_default(),
        };
        let all = ["weir"]
            .into_iter()
            .chain(command.iter().copied())
            .chain(flags)
            .chain(operands.iter().copied());
        shell::join(all)
    }
}
