//! The dead-letter queues of every connection.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::causes::CausesScreen;
use super::messages::Messages;
use super::route::Route;
use super::screen::{Response, Screen, emptiness, has_list};
use super::{consumer_rows, write};
use crate::columns::{Kind, SortKey, queue};
use crate::model::{Name, PartitionId, Reading, Shape, StreamReport, Unit, Vocabulary};
use crate::ops::{ReadRequest, Start};
use crate::text::human::{self, brief, format_reading};
use crate::tui::action::Action;
use crate::tui::queues::WatchedQueue;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub type QueueRow = Arc<WatchedQueue>;

/// Looking into a queue that is no log changes it, so a plan comes first.
pub fn actions(shape: Shape) -> Vec<(Action, &'static str)> {
    vec![
        (Action::Open, if shape == Shape::Log { "causes" } else { "causes (plan first)" }),
        (Action::Messages, "messages"),
        (Action::Redrive, "redrive"),
        (Action::Drop, "drop"),
        (Action::Path, "path"),
        (Action::Layout, "layout"),
    ]
}

pub struct DeadLetters {
    list: List<QueueRow>,
}

pub fn state_word(queue: &WatchedQueue) -> &'static str {
    match queue.waiting().get() {
        _ if queue.is_growing() => "growing",
        _ if queue.queue.is_partial => "unknown",
        Some(0) if queue.queue.messages.get() == Some(0) => "empty",
        Some(0) if queue.queue.dropped.get() > Some(0) => "dealt with",
        Some(0) => "redriven",
        _ if queue.is_quiet() => "quiet",
        // Nothing dates its messages, and weir has not watched for long enough to tell.
        _ => "holding",
    }
}

pub fn state_span(queue: &WatchedQueue, canvas: &Canvas) -> Span<'static> {
    span(
        state_word(queue),
        if queue.is_growing() { canvas.theme.warning } else { canvas.theme.muted },
    )
}

impl Row for QueueRow {
    type Key = (Name, Name);

    fn key(&self) -> (Name, Name) {
        (self.connection.clone(), self.queue.name.clone())
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.queue.name, &self.connection, state_word(self), "dead letters"]
    }

    fn summary(&self) -> String {
        let count =
            |reading: Reading<u64>| format_reading(&reading, |count| human::grouped(*count));
        let recent = match self.recent() {
            Reading::Absent => String::new(),
            Reading::Unknown(reason) => format!("; how many are new is unknown, since {reason}"),
            known => format!("; {} came in the last hour", count(known)),
        };
        let last = self.last_arrival.map(|at| self.queue.since(at));
        let last = last.map(|age| format!(" The last came {} ago.", human::roughly(age)));
        format!(
            "{} ({}) holds {} dead letters that are not redriven or dropped{recent}.{}",
            self.queue.name,
            self.connection,
            count(self.waiting()),
            last.unwrap_or_default()
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

pub fn act(action: Action, row: &WatchedQueue, state: &AppState) -> Response {
    let (connection, name) = (&row.connection, &row.queue.name);
    match action {
        Action::Open | Action::Messages if row.queue.shape != Shape::Log => {
            write::browse::queue(connection, name, row.queue.shape, action == Action::Open, state)
        }
        Action::Layout if row.queue.shape == Shape::Topic => {
            let holds = |report: &&Arc<StreamReport>| {
                report.connection == *connection
                    && report.stream.partition(&PartitionId::new(&**name)).is_some()
            };
            let topic = state.streams().find(holds).map_or(name, |report| &report.stream.name);
            Response::Go(Route::layout(connection, topic))
        }
        Action::Open => Response::Open(Box::new(CausesScreen::new(connection, name))),
        Action::Path => Response::Go(Route::stream_path(connection, name)),
        Action::Messages => {
            let request = ReadRequest {
                start: Start::Newest,
                holds_failures: true,
                ..ReadRequest::new(name.clone())
            };
            Response::Open(Box::new(Messages::new(connection, request)))
        }
        Action::Redrive => write::redrive::all(connection, ReadRequest::new(name.clone()), state),
        Action::Drop => {
            write::dropping::open(connection, ReadRequest::new(name.clone()), vec![], state)
        }
        Action::Layout => Response::Go(Route::layout(connection, name)),
        _ => Response::Nothing,
    }
}

pub fn state_column() -> Column<QueueRow> {
    let cell = Column::new("state", Kind::Word, |r: &QueueRow, canvas| state_span(r, canvas));
    cell.sorted(|r| SortKey::text(state_word(r)))
}

pub fn count_column(title: &str, count: fn(&WatchedQueue) -> Reading<u64>) -> Column<QueueRow> {
    Column::plain(title, Kind::Figure, move |r: &QueueRow| {
        brief(&count(r), |count| human::count(*count))
    })
    .sorted(move |r| SortKey::number(count(r).get()))
}

pub fn rate_column() -> Column<QueueRow> {
    Column::new("written", Kind::Figure, |r: &QueueRow, canvas| {
        let stream = canvas.state.stream(&r.connection, &r.queue.name);
        let rate = stream
            .map(|stream| brief(&stream.write_rate, |rate| human::rate(*rate, Unit::Messages)));
        span(rate.unwrap_or_default(), Default::default())
    })
}

impl DeadLetters {
    pub fn new() -> Self {
        let of_queue = |column| Column::of_part(column, |r: &QueueRow| &r.queue);
        let columns = vec![
            of_queue(queue::NAME),
            consumer_rows::connection().spare(2),
            state_column(),
            count_column("waiting", WatchedQueue::waiting),
            of_queue(queue::REDRIVEN).spare(1),
            of_queue(queue::DROPPED).spare(2),
            count_column(queue::LAST_HOUR.title, WatchedQueue::recent),
            Column::new("last came", Kind::Figure, |r: &QueueRow, canvas| {
                let age = r.last_arrival.map(|at| human::roughly(canvas.state.since(at)) + " ago");
                let unknown = || brief(&r.queue.last_arrival, |_| String::new());
                span(age.unwrap_or_else(unknown), Default::default())
            })
            .sorted(|r| SortKey::number(r.last_arrival.map(|at| at.as_second().unsigned_abs()))),
            rate_column().spare(2),
            of_queue(queue::IN_FLIGHT).spare(3),
            of_queue(queue::OLDEST).spare(1),
            of_queue(queue::SOURCES).spare(2),
        ];
        Self { list: List::new(columns) }
    }
}

impl Screen for DeadLetters {
    has_list!();

    fn title(&self) -> String {
        "Dead letters".to_owned()
    }

    fn short_title(&self) -> String {
        "DLQs".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        let mut rows: Vec<_> = state.queues().cloned().collect();
        rows.sort_by_key(|row| row.urgency());
        self.list.set_rows(rows);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let state = canvas.state;
        let mut is_whole = !state.connections.is_empty();
        for connection in &state.connections {
            is_whole &= connection.dead_letters.queues.is_some()
                && connection.dead_letters.problem.is_none();
            // A connection that has failed as a whole is in the banner already.
            if let Some(problem) =
                connection.dead_letters.problem.as_ref().filter(|_| connection.failure.is_none())
            {
                let text = format!("{}: {problem}", connection.name);
                canvas.line(inset(take_top(&mut area, 1)), vec![span(text, canvas.theme.warning)]);
            }
        }
        let empty = match (is_whole, state.has_gaps() || state.connections.is_empty()) {
            (true, _) => "No stream is named like a dead-letter queue. [dead_letters] in the config names others.".to_owned(),
            (false, true) => emptiness(state, "queues"),
            (false, false) => "No queues are known yet.".to_owned(),
        };
        self.list.draw(canvas, area, &empty);
    }

    fn words(&self, state: &AppState) -> Option<&'static Vocabulary> {
        self.list.selected().and_then(|row| state.words_of(&row.connection, &row.queue.name))
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.list.selected().map(|row| actions(row.queue.shape)).unwrap_or_default()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        self.list.choose().map_or(Response::Nothing, |row| act(action, row, state))
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["dlq", "list"], None))
    }
}
