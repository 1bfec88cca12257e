//! A consumer as a row: the columns and actions that Triage and Consumers share.

use std::sync::Arc;

use ratatui::style::Style;
use ratatui::text::Span;

use super::messages::{Messages, messages_of};
use super::route::Route;
use super::screen::Response;
use super::write;
use crate::columns::{Kind, Notation, SortKey, consumer as columns};
use crate::model::{
    Backlog, BrokerState, Capability, Consumer, ConsumerKey, ConsumerReport, LagCause, LowPriority,
    Parts, Position, Reading, RowKind, Shape, Verdict,
};
use crate::ops::ReadRequest;
use crate::text::human::{self, format_reading};
use crate::text::shell;
use crate::tui::action::Action;
use crate::tui::message::Effect;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::{Canvas, chart, span};

pub type ConsumerRow = Arc<ConsumerReport>;
type Col = Column<ConsumerRow>;

pub fn actions(report: &ConsumerRow) -> Vec<(Action, &'static str)> {
    let consumer = &report.consumer;
    let (details, path) = ((Action::Open, "details"), (Action::Path, "path"));
    let history = (Action::History, "history");
    let parts = match consumer.words.parts {
        Parts::Partitions | Parts::SharedPartitions => "partitions",
        Parts::Shards => "shards",
        _ => "details",
    };
    let mut actions = match consumer.role {
        RowKind::Slot(_) => {
            return vec![details, path, (Action::Seek, "advance"), (Action::Drop, "drop"), history];
        }
        RowKind::Connector(ref it) if it.is_paused() => {
            vec![(Action::Open, "tasks"), (Action::Suspend, "resume"), path]
        }
        RowKind::Connector(_) => vec![
            (Action::Open, "tasks"),
            path,
            (Action::Restart, "restart"),
            (Action::Suspend, "pause"),
        ],
        RowKind::Job(_) => {
            vec![details, path, (Action::Savepoint, "savepoint"), (Action::Seek, "rewind")]
        }
        RowKind::TaskQueue(ref it) => {
            vec![(Action::Open, "tasks"), (Action::Suspend, write::tasks::pause_label(it)), history]
        }
        RowKind::Broker(_) => vec![details, (Action::Brokers, "brokers")],
        RowKind::Outbox => vec![details, path, history],
        RowKind::Reader | RowKind::Mirror(_) => vec![
            (Action::Open, parts),
            (Action::Messages, "messages"),
            (Action::Seek, "seek"),
            history,
            (Action::Replay, "replay"),
            path,
            (Action::Layout, "layout"),
            (Action::Owners, "members"),
            (Action::Keys, "keys"),
        ],
    };
    actions.retain(|(action, _)| what_it_lacks(*action, consumer).is_none());
    if consumer.words.can(Capability::Claim) {
        actions.insert(1, (Action::Pending, "pending"));
    }
    if consumer.is_held_by_transaction() {
        actions.insert(1, (Action::Transactions, "transaction"));
    }
    match report.low_priority {
        Some(LowPriority::Muted) => actions.insert(1, (Action::Mute, "unmute")),
        Some(_) => actions.insert(1, (Action::Mute, "mute")),
        None => actions.push((Action::Mute, "mute")),
    }
    actions
}

/// Why this one consumer cannot use an action, though others of its kind might.
fn what_it_lacks(action: Action, consumer: &Consumer) -> Option<&'static str> {
    match action {
        Action::Owners if consumer.members == Reading::Absent => {
            Some("The broker does not report who reads this.")
        }
        // A subscription holds its own messages.
        Action::Messages if consumer.words.shape == Shape::Topic => None,
        Action::Layout | Action::Messages | Action::Replay | Action::Keys
            if consumer.stream.is_none() =>
        {
            Some("This consumer has no stream.")
        }
        _ => None,
    }
}

/// Mutes the rows, or unmutes them if they all are muted.
fn toggle_mute(rows: Vec<ConsumerRow>) -> Response {
    let is_muted = rows.iter().any(|row| row.low_priority != Some(LowPriority::Muted));
    Response::Effect(Effect::Mute { rows, is_muted })
}

/// Whether `action` is for all of these marked rows at once.
pub fn is_for_marked(action: Action, marked: usize) -> bool {
    matches!(action, Action::Seek | Action::Replay) && marked > 1
}

/// `None` if the action is not about the marked rows.
pub fn act_on_marked<R: Row>(
    action: Action,
    list: &mut List<R>,
    consumers: fn(&R) -> &[ConsumerRow],
) -> Option<Response> {
    let marked = Vec::from_iter(list.marked().flat_map(consumers).cloned());
    if action == Action::Mute && !marked.is_empty() {
        list.clear_marks();
        return Some(toggle_mute(marked));
    }
    is_for_marked(action, marked.len()).then(|| write::seek::of_marked(&marked))
}

fn stream_name(report: &ConsumerRow) -> &str {
    report.consumer.stream.as_deref().unwrap_or(match &report.consumer.role {
        RowKind::Connector(_) => "(Connect)",
        RowKind::Job(job) => job.streams().next().map_or("(Flink)", |stream| &stream.name),
        RowKind::Broker(node) if node.state == BrokerState::Down => "(down)",
        RowKind::Broker(node) if node.state == BrokerState::Silent => "(silent)",
        _ => "-",
    })
}

impl Row for ConsumerRow {
    type Key = ConsumerKey;

    fn key(&self) -> ConsumerKey {
        ConsumerReport::key(self)
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.consumer.name, stream_name(self), self.verdict_word(), &self.connection]
    }

    fn summary(&self) -> String {
        let unit = self.consumer.words.unit;
        let stream =
            if is_own_stream(self) { String::new() } else { format!(" on {}", stream_name(self)) };
        format!(
            "{}{stream} ({}) is {}: backlog {}, age {}. {}",
            self.consumer.name,
            self.connection,
            self.verdict_word(),
            format_reading(self.size(), |size| human::amount_in_words(*size, unit)),
            format_reading(&self.age, |age| human::duration(*age)),
            self.reason
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

/// `backlog` is the partition that the action is about.
pub fn act(
    action: Action,
    report: &ConsumerReport,
    backlog: Option<&Backlog>,
    state: &AppState,
) -> Response {
    let (connection, consumer) = (&report.connection, &report.consumer);
    match (action, &consumer.stream, backlog) {
        (Action::Open, ..) => Response::Go(Route::Consumer(report.key())),
        (Action::Path, ..) if consumer.role.broker().is_none() => {
            Response::Go(Route::ConsumerPath(report.key()))
        }
        (Action::History, ..) => Response::Go(Route::History(report.key())),
        (Action::Mute, ..) => toggle_mute(vec![Arc::new(report.clone())]),
        (Action::Drop | Action::Restart, ..) if consumer.role.task_queue().is_some() => {
            Response::Go(Route::Consumer(report.key()))
        }
        _ if let Some(queue) = consumer.role.task_queue() => {
            write::tasks::act(action, report, queue)
        }
        _ if consumer.role.job().is_some() => write::job::act(action, report),
        _ if !consumer.role.is_reader() => write::pipeline::act(action, report),
        _ if let Some(why) = what_it_lacks(action, consumer) => Response::Problem(why.to_owned()),
        (Action::Pending | Action::Claim | Action::Acknowledge, ..) => {
            Response::Go(Route::Pending(report.key()))
        }
        // All that such a group has yet to finish may have been delivered already.
        (Action::Messages, _, Some(backlog))
            if consumer.words.can(Capability::Claim)
                && backlog.is_waiting() == Some(true)
                && backlog.position().value().map(Position::as_str)
                    == backlog.end().value().map(Position::as_str) =>
        {
            Response::Go(Route::Pending(report.key()))
        }
        (Action::Owners, ..) => Response::Go(Route::Members(report.key())),
        (Action::Keys, Some(stream), _) => Response::Go(Route::keys(connection, stream)),
        (Action::Layout, Some(stream), _) => Response::Go(Route::layout(connection, stream)),
        (Action::Messages, topic, _) if consumer.words.shape == Shape::Topic => {
            let name = &consumer.name;
            write::browse::topic(connection, topic.as_ref().unwrap_or(name), Some(name), state)
        }
        (Action::Messages, Some(stream), Some(backlog))
            if *backlog.position() != Reading::Absent =>
        {
            Response::Open(Box::new(Messages::unread(report, stream, backlog)))
        }
        (Action::Messages, Some(stream), _) => messages_of(connection, stream, vec![], state),
        (Action::Seek, ..) => write::seek::of_consumer(report, backlog, &[]),
        (Action::Replay, Some(stream), _) => write::replay::open(
            connection,
            ReadRequest::new(stream.clone()),
            Some(&consumer.name),
            state,
        ),
        _ => Response::Nothing,
    }
}

pub fn command(key: &ConsumerKey, state: &AppState) -> String {
    if state.consumer(key).is_some_and(|report| report.consumer.role.broker().is_some()) {
        return state.command(&["brokers"], Some(&key.connection));
    }
    let mut words = vec!["lag"];
    let stream = key.stream.as_ref().map(|stream| shell::flag("--stream", stream));
    words.extend(stream.iter().flatten().map(String::as_str));
    words.extend(["--", &key.name]);
    state.command(&words, Some(&key.connection))
}

pub fn verdict() -> Col {
    Col::new("verdict", Kind::Word, |r, canvas| {
        let style = canvas.theme.verdict(r.verdict);
        span(
            r.verdict_word(),
            if r.low_priority.is_some() { style.not_bold().dim() } else { style },
        )
    })
    .sorted(|r| SortKey::Number(r.verdict as u128))
}

pub fn name() -> Col {
    Col::of(columns::NAME).styled(|r, canvas| {
        if r.low_priority.is_some() { canvas.theme.muted } else { Style::new() }
    })
}

pub fn stream() -> Col {
    Col::named("stream", Kind::Name(12), |r| if is_own_stream(r) { "" } else { stream_name(r) })
}

/// A queue is its own consumer, and is named once.
fn is_own_stream(report: &ConsumerRow) -> bool {
    let consumer = &report.consumer;
    consumer.words.shape == Shape::Queue && consumer.stream.as_ref() == Some(&consumer.name)
}

/// Empty, and so left out, while every connection is to the same system.
pub fn system<R: Row + 'static>() -> Column<R> {
    Column::new("system", Kind::Word, |row: &R, canvas| {
        let system = row.connection().and_then(|name| canvas.state.system_among_others(name));
        span(system.unwrap_or_default(), canvas.theme.muted)
    })
}

/// Empty, and so left out, with a single connection.
pub fn connection<R: Row + 'static>() -> Column<R> {
    let cell = Column::new("connection", Kind::Name(8), |row: &R, canvas| {
        let name = row.connection().filter(|_| canvas.state.connections.len() > 1);
        span(name.unwrap_or_default(), canvas.theme.muted)
    });
    cell.sorted(|row| SortKey::text(row.connection().unwrap_or_default()))
}

pub fn trend() -> Col {
    let cell = Col::new("trend", Kind::Word, |r, canvas| {
        if matches!(r.consumer.role, RowKind::Connector(_) | RowKind::Broker(_)) {
            return span("", canvas.theme.border);
        }
        let is_calm = r.verdict >= Verdict::Ok || r.low_priority.is_some() || r.trend.is_none();
        span(
            chart::spark(r),
            if is_calm { canvas.theme.border } else { canvas.theme.verdict(r.verdict) },
        )
    });
    cell.sorted(|r| SortKey::number(r.trend.map(|trend| trend as u8)))
}

/// A forecast or a cause from stale data is worthless, so the cell then says how stale the data is.
pub fn unless_stale(report: &ConsumerReport, text: String, canvas: &Canvas) -> Span<'static> {
    let theme = canvas.theme;
    let style = match canvas.state.staleness(&report.connection) {
        Some(age) => return span(format!("stale for {}", human::roughly(age)), theme.warning),
        None if report.low_priority.is_some() => theme.muted,
        None if report.verdict <= Verdict::AtRisk => theme.critical,
        None if report.idle_for.is_some() || report.starved_by.is_some() => theme.warning,
        None if report.verdict == Verdict::Ok && report.diagnosis.is_some() => theme.warning,
        None if report.waits_for_transaction() => theme.warning,
        None => Style::new(),
    };
    span(text, style)
}

/// With nothing to forecast, it names the cause.
pub fn outlook() -> Col {
    let cell = Col::new(columns::OUTLOOK.title, columns::OUTLOOK.kind, |r, canvas| {
        let outlook = columns::OUTLOOK.text(r, Notation::Brief);
        let cause = r.diagnosis.as_ref().map(|it| it.cause).filter(|it| *it != LagCause::Unknown);
        let cause = cause.filter(|_| outlook.is_empty()).map(|it| it.word().to_owned());
        unless_stale(r, cause.unwrap_or(outlook), canvas)
    });
    cell.sorted(|r| columns::OUTLOOK.sort_key(r))
}
