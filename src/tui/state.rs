//! Every connection and the latest that is known of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::queues::{DeadLetters, WatchedQueue};
use super::runs::Runs;
use crate::config::Connection;
use crate::model::{
    Assessment, ConsumerKey, ConsumerReport, Failure, Incident, Name, Parts, PipelineLink,
    Requirements, Shape, Stream, StreamReport, Vocabulary,
};
use crate::ops::path::{self, PathInputs};
use crate::ops::{DeadLetterQueues, Resource, Update, driver, incidents};
use crate::text::shell;

/// How overdue an answer may be before the last one counts as stale.
const GRACE: Duration = Duration::from_secs(5);
const ROWS_GROUPED: usize = 2000;

pub struct ConnectionState {
    pub name: Name,
    /// Its URL, without credentials.
    pub address: String,
    /// What it connects to, such as "Kafka". A simulation has none.
    system: Option<&'static str>,
    resources: &'static [Resource],
    pub production: bool,
    pub read_only: bool,
    /// The flags that select this connection on a command line.
    pub flags: Vec<String>,
    /// The latest assessment, which is kept when a poll fails.
    pub assessment: Option<Arc<Assessment>>,
    /// The assessment as it was polled, without what other connections add to it.
    polled: Option<Arc<Assessment>>,
    pub failure: Option<Failure>,
    pub next_poll: Option<Timestamp>,
    /// The request budget does not reach to every row at every interval.
    pub is_rate_limited: bool,
    pub dead_letters: DeadLetters,
}

impl ConnectionState {
    pub fn new(connection: &Connection, flags: Vec<String>) -> Self {
        Self {
            name: connection.name.clone(),
            address: connection.describe_address(),
            system: driver(&connection.url.scheme).ok().and_then(|it| Some(it.system()?.name)),
            resources: driver(&connection.url.scheme).map_or(&[], |driver| driver.resources()),
            production: connection.production,
            read_only: connection.read_only,
            flags,
            assessment: None,
            polled: None,
            failure: None,
            next_poll: None,
            is_rate_limited: false,
            dead_letters: DeadLetters::default(),
        }
    }

    pub fn lists(&self, resource: Resource) -> bool {
        self.resources.contains(&resource)
    }
}

pub struct AppState {
    pub connections: Vec<ConnectionState>,
    /// The names of the config's connections, watched or not.
    pub configured: Vec<Name>,
    pub pipeline_links: Vec<PipelineLink>,
    pub requirements: Requirements,
    pub runs: Runs,
    pub now: Timestamp,
    pub timezone: TimeZone,
    /// While paused, the newest update of each connection waits here.
    held: Option<Vec<Update>>,
}

impl AppState {
    pub fn new(timezone: TimeZone, now: Timestamp) -> Self {
        Self {
            connections: vec![],
            configured: vec![],
            pipeline_links: vec![],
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
        let Some(connection) = self.connections.iter_mut().find(|it| it.name == update.connection)
        else {
            return;
        };
        connection.next_poll = self.now.checked_add(update.pause).ok();
        connection.is_rate_limited = update.is_rate_limited;
        connection.failure = update.outcome.as_ref().err().cloned();
        connection.polled = update.outcome.ok().or(connection.polled.take());
        self.add_remarks();
    }

    pub fn remove(&mut self, name: &str) {
        self.connections.retain(|connection| *connection.name != *name);
        self.add_remarks();
    }

    /// A connection that has failed says nothing about the others, since it may be out of date.
    fn add_remarks(&mut self) {
        let current = self.connections.iter().filter(|connection| connection.failure.is_none());
        let polled = current.clone().filter_map(|connection| connection.polled.as_deref());
        let is_worth_copying = path::may_have_remarks(polled, &self.pipeline_links);
        let mut current: Vec<_> = current
            .filter(|_| is_worth_copying)
            .filter_map(|connection| {
                Some((connection.name.clone(), Assessment::clone(connection.polled.as_ref()?)))
            })
            .collect();
        path::add_remarks(&mut current, &self.pipeline_links);
        for connection in &mut self.connections {
            let index = current.iter().position(|(name, _)| *name == connection.name);
            let remarked = index.map(|index| Arc::new(current.swap_remove(index).1));
            connection.assessment = remarked.or(connection.polled.clone());
        }
    }

    pub fn path_inputs(&self) -> PathInputs<'_> {
        let connections = self.connections.iter();
        PathInputs {
            assessments: connections
                .filter_map(|connection| {
                    Some((&connection.name, connection.assessment.as_deref()?))
                })
                .collect(),
            dead_letter_queues: self
                .queues()
                .map(|row| row.queue.summary(&row.connection, row.last_arrival))
                .collect(),
            pipeline_links: &self.pipeline_links,
        }
    }

    pub fn connection(&self, name: &str) -> Option<&ConnectionState> {
        self.connections.iter().find(|connection| *connection.name == *name)
    }

    /// A connection's system, unless all of them have the same one.
    pub fn system_among_others(&self, name: &str) -> Option<&'static str> {
        let own = self.connection(name)?.system;
        own.filter(|_| self.connections.iter().any(|other| other.system != own))
    }

    /// Whether any connection has such a thing to list.
    pub fn lists(&self, resource: Resource) -> bool {
        self.connections.iter().any(|connection| connection.lists(resource))
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        Duration::try_from(self.now.duration_since(then)).unwrap_or_default()
    }

    /// The age of a connection's data, if it has failed or is overdue.
    pub fn staleness(&self, name: &str) -> Option<Duration> {
        let connection = self.connection(name)?;
        let overdue =
            !self.is_paused() && connection.next_poll.is_some_and(|due| self.since(due) > GRACE);
        let assessment = connection.assessment.as_ref()?;
        (connection.failure.is_some() || overdue).then(|| self.since(assessment.fully_refreshed_at))
    }

    /// The latest poll of its connection was a partial refresh of other rows.
    pub fn missed_last_refresh(&self, report: &ConsumerReport) -> bool {
        let assessment = self
            .connection(&report.connection)
            .and_then(|connection| connection.assessment.as_ref());
        assessment.is_some_and(|assessment| report.at < assessment.at)
    }

    pub fn assessments(&self) -> impl Iterator<Item = &Assessment> {
        self.connections.iter().filter_map(|connection| connection.assessment.as_deref())
    }

    pub fn consumers(&self) -> impl Iterator<Item = &Arc<ConsumerReport>> {
        self.assessments().flat_map(|assessment| &assessment.consumers)
    }

    /// Every consumer, worst first. They can be taken a little at a time, whatever arrives meanwhile.
    pub fn worst_first(&self) -> impl Iterator<Item = Arc<ConsumerReport>> + use<> {
        let rows = |assessment: Arc<Assessment>| {
            (0..assessment.consumers.len())
                .map(move |row| assessment.consumers[row].clone())
                .peekable()
        };
        let mut lists: Vec<_> = self
            .connections
            .iter()
            .filter_map(|connection| connection.assessment.clone())
            .map(rows)
            .collect();
        std::iter::from_fn(move || {
            lists.retain_mut(|list| list.peek().is_some());
            if let [only] = &mut lists[..] {
                return only.next();
            }
            let heads = lists.iter_mut().map(|list| (list.peek().map(|it| it.urgency()), list));
            heads.min_by(|(a, _), (b, _)| a.cmp(b))?.1.next()
        })
    }

    /// The incidents among each connection's worst rows. To group more would hold up the keys.
    pub fn incidents(&self) -> Vec<Incident> {
        incidents(self.assessments(), ROWS_GROUPED)
    }

    pub fn streams(&self) -> impl Iterator<Item = &Arc<StreamReport>> {
        self.assessments().flat_map(|assessment| &assessment.streams)
    }

    pub fn queues(&self) -> impl Iterator<Item = &Arc<WatchedQueue>> {
        self.connections
            .iter()
            .flat_map(|connection| connection.dead_letters.queues.iter().flatten())
    }

    pub fn apply_queues(&mut self, name: &Name, queues: Result<DeadLetterQueues, Failure>) {
        let connection = self.connections.iter_mut().find(|it| it.name == *name);
        if let Some(connection) = connection.filter(|_| self.held.is_none()) {
            connection.dead_letters.update(name, queues);
        }
    }

    pub fn consumer(&self, key: &ConsumerKey) -> Option<&Arc<ConsumerReport>> {
        let mut reports = self.connection(&key.connection)?.assessment.as_ref()?.consumers.iter();
        reports
            .find(|report| report.consumer.name == key.name && report.consumer.stream == key.stream)
    }

    pub fn stream(&self, connection: &str, name: &str) -> Option<&Arc<StreamReport>> {
        let mut reports = self.connection(connection)?.assessment.as_ref()?.streams.iter();
        reports.find(|report| *report.stream.name == *name)
    }

    pub fn words_of(&self, connection: &str, stream: &str) -> Option<&'static Vocabulary> {
        self.stream(connection, stream).map(|report| report.stream.words)
    }

    /// The shape of a stream. One that is not listed may still be a dead-letter queue, a
    /// subscription, or the stream of a listed consumer.
    pub fn shape_of(&self, connection: &str, name: &str) -> Shape {
        let of_queue = || {
            let mut queues = self.queues().filter(|row| *row.connection == *connection);
            queues.find(|row| *row.queue.name == *name).map(|row| row.queue.shape)
        };
        let of_consumer = || {
            let reports = self.consumers().filter(|report| *report.connection == *connection);
            let mut consumers = reports.map(|report| &report.consumer);
            let found =
                consumers.find(|it| *it.name == *name || it.stream.as_deref() == Some(name));
            found.map(|consumer| consumer.words.shape)
        };
        let of_stream = self.words_of(connection, name).map(|words| words.shape);
        of_stream.or_else(of_queue).or_else(of_consumer).unwrap_or(Shape::Log)
    }

    /// Whether it is a log whose positions count its records. One that is not listed may be.
    pub fn has_offsets(&self, connection: &str, stream: &str) -> bool {
        let counts = |stream: &Stream| {
            let mut ends = stream.partitions.iter().filter_map(|it| it.end.value());
            stream.words.parts != Parts::Shards && ends.all(|end| end.count().is_some())
        };
        self.shape_of(connection, stream) == Shape::Log
            && self.stream(connection, stream).is_none_or(|report| counts(&report.stream))
    }

    /// Whether it is a log of a kind that has partitions or shards to choose from.
    pub fn is_partitioned(&self, connection: &str, stream: &str) -> bool {
        self.has_offsets(connection, stream)
            || self.words_of(connection, stream).is_some_and(|it| it.parts == Parts::Shards)
    }

    /// The broker's own word for a partition, such as "shard".
    pub fn partition_word(&self, connection: &str, stream: &str) -> &'static str {
        self.words_of(connection, stream).map_or("partition", |words| words.parts.noun())
    }

    /// Some connection has not answered, or not in full, so counts over all of them may be short.
    pub fn has_gaps(&self) -> bool {
        self.connections.iter().any(|connection| {
            connection.assessment.as_ref().is_none_or(|assessment| !assessment.gaps.is_empty())
        })
    }

    /// `weir`, `words`, and the flags for one connection or all, quoted for a shell.
    pub fn command(&self, words: &[&str], connection: Option<&str>) -> String {
        let connections =
            self.connections.iter().filter(|it| connection.is_none_or(|name| *it.name == *name));
        let flags = connections.flat_map(|it| &it.flags).map(String::as_str);
        let (command, operands) =
            words.split_at(words.iter().position(|word| *word == "--").unwrap_or(words.len()));
        // Only an operand that looks like a flag needs the separator in front of it.
        let operands = if operands.iter().skip(1).any(|operand| operand.starts_with('-')) {
            operands
        } else {
            operands.get(1..).unwrap_or_default()
        };
        let all = ["weir"]
            .into_iter()
            .chain(command.iter().copied())
            .chain(flags)
            .chain(operands.iter().copied());
        shell::join(all)
    }
}
