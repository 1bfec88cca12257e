//! What Triage lists: consumers, and dead-letter queues that have grown within the hour.

use super::consumer_rows::{self, ConsumerRow};
use super::dead_letters::{self, QueueRow};
use crate::columns::{Kind, SortKey, consumer};
use crate::model::{ConsumerKey, Verdict};
use crate::text::human::{self, brief};
use crate::tui::queues::WatchedQueue;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::Row;
use crate::tui::widgets::span;

#[derive(Clone)]
pub enum TriageRow {
    Consumer(ConsumerRow),
    Queue(QueueRow),
}

impl TriageRow {
    pub fn consumer(&self) -> Option<&ConsumerRow> {
        match self {
            Self::Consumer(report) => Some(report),
            Self::Queue(_) => None,
        }
    }
}

impl Row for TriageRow {
    type Key = (bool, ConsumerKey);

    fn key(&self) -> Self::Key {
        match self {
            Self::Consumer(report) => (true, Row::key(report)),
            Self::Queue(row) => (
                false,
                ConsumerKey {
                    name: row.queue.name.clone(),
                    stream: None,
                    connection: row.connection.clone(),
                },
            ),
        }
    }

    fn terms(&self) -> Vec<&str> {
        match self {
            Self::Consumer(report) => report.terms(),
            Self::Queue(queue) => queue.terms(),
        }
    }

    fn summary(&self) -> String {
        match self {
            Self::Consumer(report) => report.summary(),
            Self::Queue(queue) => queue.summary(),
        }
    }

    fn is_minor(&self) -> bool {
        self.consumer().is_some_and(|report| report.low_priority.is_some())
    }

    fn connection(&self) -> Option<&str> {
        match self {
            Self::Consumer(report) => report.connection(),
            Self::Queue(queue) => queue.connection(),
        }
    }
}

/// A consumer's column, with what a queue shows in it.
fn either(consumer: Column<ConsumerRow>, queue: Option<Column<QueueRow>>) -> Column<TriageRow> {
    let (queue_cell, queue_sorter) = queue.map(|queue| (queue.cell, queue.sorter)).unzip();
    let mut column =
        Column::new(&consumer.title, consumer.kind, move |row, canvas| match (row, &queue_cell) {
            (TriageRow::Consumer(report), _) => (consumer.cell)(report, canvas),
            (TriageRow::Queue(queue), Some(cell)) => cell(queue, canvas),
            (TriageRow::Queue(_), None) => span("", canvas.theme.muted),
        });
    if let Some(sorter) = consumer.sorter {
        let queue_sorter = queue_sorter.flatten();
        column = column.sorted(move |row| match row {
            TriageRow::Consumer(report) => sorter(report),
            TriageRow::Queue(queue) => {
                queue_sorter.as_ref().map_or(SortKey::Unknown, |sorter| sorter(queue))
            }
        });
    }
    column
}

pub fn columns() -> Vec<Column<TriageRow>> {
    let reason = Column::new("why", Kind::Prose(40), |r: &ConsumerRow, canvas| {
        span(if r.is_worth_explaining() { &r.reason } else { "" }, canvas.theme.muted)
    });
    let growing = dead_letters::state_column().sorted(|_| SortKey::Number(Verdict::Behind as u128));
    let kind = Column::new("", Kind::Word, |_: &QueueRow, canvas| {
        span("dead letters", canvas.theme.muted)
    });
    let queue = Column::named("", Kind::Word, |r: &QueueRow| &r.queue.name);
    let recent = Column::new("", Kind::Word, |r: &QueueRow, canvas| {
        let text = match r.last_arrival.filter(|_| !r.is_growing()) {
            Some(at) => format!("last {} ago", human::roughly(canvas.state.since(at))),
            None => format!("{} new in 1h", brief(&r.recent(), |n| human::count(*n))),
        };
        span(text, Default::default())
    });
    vec![
        either(consumer_rows::verdict(), Some(growing)),
        either(consumer_rows::name(), Some(kind)),
        either(consumer_rows::stream(), Some(queue)),
        consumer_rows::connection().spare(3),
        either(Column::of(consumer::AGE), None),
        either(
            Column::of(consumer::BACKLOG),
            Some(dead_letters::count_column("", WatchedQueue::waiting)),
        ),
        either(Column::of(consumer::WRITTEN), Some(dead_letters::rate_column())).spare(5),
        either(Column::of(consumer::READ), None).spare(4),
        either(consumer_rows::trend(), None).spare(2),
        either(consumer_rows::outlook(), Some(recent)).spare(1),
        either(reason, None).spare(6),
    ]
}
