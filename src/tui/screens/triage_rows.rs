//! What Triage lists: consumers, those that share a cause, and dead-letter queues that have grown
//! within the hour.

use std::sync::Arc;

use ratatui::style::Style;
use ratatui::text::Span;

use super::consumer_rows::{self, ConsumerRow};
use super::dead_letters::{self, QueueRow};
use crate::columns::{Kind, SortKey, consumer};
use crate::model::{ConsumerKey, ConsumerReport, Diagnosis, Incident, LagCause, Verdict};
use crate::text::human::{self, brief};
use crate::text::{incident as words, phrase};
use crate::tui::queues::WatchedQueue;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::Row;
use crate::tui::widgets::{Canvas, span};

#[derive(Clone)]
pub enum TriageRow {
    Consumer(ConsumerRow),
    Incident(Arc<Incident>),
    Queue(QueueRow),
}

impl TriageRow {
    pub fn consumer(&self) -> Option<&ConsumerRow> {
        match self {
            Self::Consumer(report) => Some(report),
            Self::Incident(_) | Self::Queue(_) => None,
        }
    }

    /// The rows that it stands for.
    pub fn consumers(&self) -> &[ConsumerRow] {
        match self {
            Self::Consumer(report) => std::slice::from_ref(report),
            Self::Incident(incident) => &incident.rows,
            Self::Queue(_) => &[],
        }
    }

    fn diagnosis(&self) -> Option<&Diagnosis> {
        match self {
            Self::Consumer(report) => report.diagnosis.as_deref(),
            Self::Incident(incident) => Some(&incident.diagnosis),
            Self::Queue(_) => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RowKey {
    Consumer(ConsumerKey),
    Incident(ConsumerKey),
    Queue(ConsumerKey),
}

impl Row for TriageRow {
    type Key = RowKey;

    fn key(&self) -> RowKey {
        match self {
            Self::Consumer(report) => RowKey::Consumer(Row::key(report)),
            Self::Incident(incident) => RowKey::Incident(incident.key()),
            Self::Queue(row) => RowKey::Queue(ConsumerKey {
                name: row.queue.name.clone(),
                stream: None,
                connection: row.connection.clone(),
            }),
        }
    }

    fn terms(&self) -> Vec<&str> {
        match self {
            Self::Consumer(report) => report
                .terms()
                .into_iter()
                .chain(report.diagnosis.as_ref().map(|it| it.cause.word()))
                .collect(),
            Self::Incident(incident) => vec![&incident.subject],
            Self::Queue(queue) => queue.terms(),
        }
    }

    fn summary(&self) -> String {
        match self {
            Self::Consumer(report) => report.summary(),
            Self::Incident(incident) => {
                let Diagnosis { summary, evidence, next_step, .. } = &incident.diagnosis;
                format!("{}: {summary}. {} {next_step}", incident.subject, evidence.join(" "))
            }
            Self::Queue(queue) => queue.summary(),
        }
    }

    fn is_minor(&self) -> bool {
        self.consumer().is_some_and(|report| report.low_priority.is_some())
    }

    fn connection(&self) -> Option<&str> {
        match self {
            Self::Consumer(report) => report.connection(),
            Self::Incident(incident) => Some(&incident.lead().connection),
            Self::Queue(queue) => queue.connection(),
        }
    }
}

/// The row whose figures stand for an incident: the one that is furthest behind. A row that looks
/// healthy only because its troubled partitions cannot be measured is left out.
fn furthest_behind(incident: &Incident) -> &ConsumerRow {
    incident
        .consumers()
        .filter(|row| !row.is_partial() || row.verdict <= Verdict::Behind)
        .max_by_key(|row| (row.age.get(), row.size().get()))
        .unwrap_or(incident.lead())
}

fn worst(incident: &Incident) -> &ConsumerRow {
    incident.rows.iter().min_by_key(|row| row.verdict).unwrap_or(incident.lead())
}

/// A consumer's column, with the row of an incident that it shows, and what a queue shows in it.
fn column(
    consumer: Column<ConsumerRow>,
    of_incident: fn(&Incident) -> &ConsumerRow,
    queue: Option<Column<QueueRow>>,
) -> Column<TriageRow> {
    let (queue_cell, queue_sorter) = queue.map(|queue| (queue.cell, queue.sorter)).unzip();
    let mut column =
        Column::new(&consumer.title, consumer.kind, move |row, canvas| match (row, &queue_cell) {
            (TriageRow::Consumer(report), _) => (consumer.cell)(report, canvas),
            (TriageRow::Incident(incident), _) => (consumer.cell)(of_incident(incident), canvas),
            (TriageRow::Queue(queue), Some(cell)) => cell(queue, canvas),
            (TriageRow::Queue(_), None) => span("", canvas.theme.muted),
        });
    if let Some(sorter) = consumer.sorter {
        let queue_sorter = queue_sorter.flatten();
        column = column.sorted(move |row| match row {
            TriageRow::Consumer(report) => sorter(report),
            TriageRow::Incident(incident) => sorter(of_incident(incident)),
            TriageRow::Queue(queue) => {
                queue_sorter.as_ref().map_or(SortKey::Unknown, |sorter| sorter(queue))
            }
        });
    }
    column
}

fn subject(row: &TriageRow) -> &str {
    match row {
        TriageRow::Consumer(report) => &report.consumer.name,
        TriageRow::Incident(incident) => &incident.subject,
        TriageRow::Queue(row) => &row.queue.name,
    }
}

/// An incident that is about a stream has named it already.
fn stream() -> Column<TriageRow> {
    let column = column(consumer_rows::stream(), Incident::lead, None);
    let cell = column.cell;
    let once = move |row: &TriageRow, canvas: &Canvas| match (row, cell(row, canvas)) {
        (TriageRow::Incident(incident), name) if *name.content == *incident.subject => {
            Span::raw("")
        }
        (_, name) => name,
    };
    Column { cell: Box::new(once), ..column }
}

fn since() -> Column<TriageRow> {
    let cell = Column::new("since", Kind::Figure, |row: &TriageRow, canvas| {
        let state = canvas.state;
        let since =
            row.diagnosis().map(|it| words::brief_since(&it.since, state.now, &state.timezone));
        span(since.unwrap_or_default(), Style::new())
    });
    cell.sorted(|row| {
        SortKey::number(row.diagnosis().and_then(|it| Some(it.since.get()?.as_second())))
    })
}

/// The cause where one is known. A loss, or one that is near, comes before it.
fn explanation(report: &ConsumerReport, diagnosis: Option<&Diagnosis>, reach: String) -> String {
    let outlook = phrase::outlook(report);
    let is_told =
        |it: &&Diagnosis| it.cause != LagCause::Unknown || report.verdict > Verdict::AtRisk;
    let parts = match diagnosis.filter(is_told) {
        Some(it)
            if report.verdict <= Verdict::AtRisk && report.consumer.role.broker().is_none() =>
        {
            [outlook, it.full_summary().to_owned(), reach]
        }
        Some(it) => [it.full_summary().to_owned(), reach, String::new()],
        None if report.is_worth_explaining() && outlook.is_empty() => {
            [report.reason.clone(), reach, String::new()]
        }
        None => [outlook, reach, String::new()],
    };
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("; ")
}

fn why(row: &TriageRow, canvas: &Canvas) -> Span<'static> {
    let (report, text) = match row {
        TriageRow::Consumer(report) => {
            (report, explanation(report, row.diagnosis(), String::new()))
        }
        TriageRow::Incident(incident) => {
            (worst(incident), explanation(worst(incident), row.diagnosis(), words::reach(incident)))
        }
        TriageRow::Queue(row) => {
            let text = match row.last_arrival.filter(|_| !row.is_growing()) {
                Some(at) => {
                    format!("dead letters, the last {} ago", human::roughly(canvas.state.since(at)))
                }
                None => {
                    format!("{} dead letters in 1h", brief(&row.recent(), |n| human::count(*n)))
                }
            };
            return span(text, Style::new());
        }
    };
    consumer_rows::unless_stale(report, text, canvas)
}

pub fn columns() -> Vec<Column<TriageRow>> {
    let growing = dead_letters::state_column().sorted(|_| SortKey::Number(Verdict::Behind as u128));
    let what = Column::named("what", Kind::Name(13), subject).styled(|row, canvas| match row {
        TriageRow::Incident(_) => canvas.theme.strong,
        _ if row.is_minor() => canvas.theme.muted,
        _ => Style::new(),
    });
    let waiting = dead_letters::count_column("", WatchedQueue::waiting);
    vec![
        column(consumer_rows::verdict(), worst, Some(growing)),
        what,
        stream().spare(2),
        consumer_rows::connection().spare(3),
        consumer_rows::system().spare(3),
        since(),
        column(Column::of(consumer::AGE), furthest_behind, None),
        column(Column::of(consumer::BACKLOG), furthest_behind, Some(waiting)).spare(1),
        column(Column::of(consumer::WRITTEN), furthest_behind, Some(dead_letters::rate_column()))
            .spare(6),
        column(Column::of(consumer::READ), furthest_behind, None).spare(5),
        column(consumer_rows::trend(), furthest_behind, None).spare(4),
        Column::new("why", Kind::Prose(26), why)
            .sorted(|row| SortKey::text(row.diagnosis().map_or("", |it| it.cause.word()))),
    ]
}
