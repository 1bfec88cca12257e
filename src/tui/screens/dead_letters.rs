//! The dead-letter queues of every connection.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::causes::CausesScreen;
use super::{Response, Screen, consumer_rows, emptiness, has_list, layout, messages_of, write};
use crate::model::{Name, PartitionId, Reading, Shape, StreamReport, Unit};
use crate::ops::Request;
use crate::text::human::{self, brief, spelled};
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::queues::WatchedQueue;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub type QueueRow = Arc<WatchedQueue>;

pub const ACTIONS: [(Action, &str); 5] = [
    (Action::Open, "causes"),
    (Action::Messages, "messages"),
    (Action::Redrive, "redrive"),
    (Action::Path, "path"),
    (Action::Layout, "layout"),
];

pub struct DeadLetters {
    list: List<QueueRow>,
}

pub fn state(queue: &WatchedQueue) -> &'static str {
    match queue.waiting().get() {
        _ if queue.is_growing() => "growing",
        _ if queue.queue.is_partial => "unknown",
        Some(0) if queue.queue.messages.get() == Some(0) => "empty",
        Some(0) => "redriven",
        _ if queue.is_quiet() => "quiet",
        // Nothing dates its messages, and weir has not watched for long enough to tell.
        _ => "holding",
    }
}

pub fn state_span(queue: &WatchedQueue, canvas: &Canvas) -> Span<'static> {
    span(state(queue), if queue.is_growing() { canvas.theme.warning } else { canvas.theme.muted })
}

impl Row for QueueRow {
    type Key = (Name, Name);

    fn key(&self) -> (Name, Name) {
        (self.connection.clone(), self.queue.name.clone())
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.queue.name, &self.connection, state(self), "dead letters"]
    }

    fn summary(&self) -> String {
        let count = |reading: Reading<u64>| spelled(&reading, |count| human::grouped(*count));
        let recent = match self.recent() {
            Reading::Absent => String::new(),
            Reading::Unknown(reason) => format!("; how many are new is unknown, since {reason}"),
            known => format!("; {} came in the last hour", count(known)),
        };
        let last = self.last_arrival.map(|at| self.queue.since(at));
        let last = last.map(|age| format!(" The last came {} ago.", human::roughly(age)));
        format!(
            "{} ({}) holds {} dead letters that have not been redriven{recent}.{}",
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

pub fn act(action: Action, row: &WatchedQueue, estate: &Estate) -> Response {
    let (connection, name) = (&row.connection, &row.queue.name);
    match action {
        Action::Open | Action::Messages if row.queue.shape != Shape::Log => {
            write::browse::queue(connection, name, row.queue.shape, estate)
        }
        Action::Layout if row.queue.shape == Shape::Topic => {
            let holds = |report: &&Arc<StreamReport>| {
                report.connection == *connection
                    && report.stream.partition(&PartitionId::new(&**name)).is_some()
            };
            let topic = estate.streams().find(holds).map_or(name, |report| &report.stream.name);
            Response::Open(layout(connection.clone(), topic.clone()))
        }
        Action::Open => Response::Open(Box::new(CausesScreen::new(connection, name))),
        Action::Path => super::path::of_stream(connection, name),
        Action::Messages => messages_of(connection, name, vec![], estate),
        Action::Redrive => write::redrive::all(connection, Request::new(name.clone()), estate),
        Action::Layout => Response::Open(layout(connection.clone(), name.clone())),
        _ => Response::Nothing,
    }
}

pub fn state_column() -> Column<QueueRow> {
    let cell = Column::new("state", Kind::Word, |r: &QueueRow, canvas| state_span(r, canvas));
    cell.sorted(|r| SortKey::text(state(r)))
}

pub fn count_column(title: &str, count: fn(&WatchedQueue) -> Reading<u64>) -> Column<QueueRow> {
    Column::plain(title, Kind::Figure, move |r: &QueueRow| {
        brief(&count(r), |count| human::count(*count))
    })
    .sorted(move |r| SortKey::number(count(r).get()))
}

pub fn rate_column() -> Column<QueueRow> {
    Column::new("written", Kind::Figure, |r: &QueueRow, canvas| {
        let stream = canvas.estate.stream(&r.connection, &r.queue.name);
        let rate = stream
            .map(|stream| brief(&stream.write_rate, |rate| human::rate(*rate, Unit::Messages)));
        span(rate.unwrap_or_default(), Default::default())
    })
}

impl DeadLetters {
    pub fn new() -> Self {
        let columns = vec![
            Column::named("queue", Kind::Name(20), |r: &QueueRow| &r.queue.name),
            consumer_rows::connection().spare(2),
            state_column(),
            count_column("waiting", WatchedQueue::waiting),
            count_column("redriven", |row| row.queue.redriven.clone()).spare(1),
            count_column("last hour", WatchedQueue::recent),
            Column::new("last came", Kind::Figure, |r: &QueueRow, canvas| {
                let age = r.last_arrival.map(|at| human::roughly(canvas.estate.since(at)) + " ago");
                let unknown = || brief(&r.queue.last_arrival, |_| String::new());
                span(age.unwrap_or_else(unknown), Default::default())
            })
            .sorted(|r| SortKey::number(r.last_arrival.map(|at| at.as_second().unsigned_abs()))),
            rate_column().spare(2),
            count_column("in flight", |row| row.queue.in_flight.clone()).spare(3),
            Column::plain("oldest", Kind::Figure, |r: &QueueRow| {
                brief(&r.queue.age, |age| human::duration(*age))
            })
            .sorted(|r| SortKey::age(&r.queue.age))
            .spare(1),
            Column::plain("failures of", Kind::Prose(14), |r: &QueueRow| {
                human::list(&r.queue.sources, 2)
            })
            .spare(2),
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

    fn refresh(&mut self, estate: &Estate) {
        let mut rows: Vec<_> = estate.queues().cloned().collect();
        rows.sort_by_key(|row| row.urgency());
        self.list.set_rows(rows);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let estate = canvas.estate;
        let mut is_whole = !estate.links.is_empty();
        for link in &estate.links {
            is_whole &= link.dead_letters.queues.is_some() && link.dead_letters.problem.is_none();
            // A connection that has failed as a whole is in the banner already.
            if let Some(problem) =
                link.dead_letters.problem.as_ref().filter(|_| link.failure.is_none())
            {
                let text = format!("{}: {problem}", link.name);
                canvas.line(inset(take_top(&mut area, 1)), vec![span(text, canvas.theme.warning)]);
            }
        }
        let empty = match (is_whole, estate.has_gaps() || estate.links.is_empty()) {
            (true, _) => "No stream is named like a dead-letter queue. [dead_letters] in the config names others.".to_owned(),
            (false, true) => emptiness(estate, "queues"),
            (false, false) => "No queues are known yet.".to_owned(),
        };
        self.list.draw(canvas, area, &empty);
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        ACTIONS.to_vec()
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        self.list.choose().map_or(Response::Nothing, |row| act(action, row, estate))
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(estate.command(&["dlq", "list"], None))
    }
}
