//! When incidents began, what has happened to rows, and what was done from here, newest first.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::route::Route;
use super::screen::{Response, Screen, has_list};
use super::write::run::RunScreen;
use crate::columns::{Kind, SortKey};
use crate::model::{Event, EventKind, Incident, PastEvent, Reading};
use crate::ops::JournalEntry;
use crate::text::human;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, clock_time, span, take_top};

const HOURS_OF_ACTIONS: i64 = 24;

pub struct Timeline {
    list: List<Moment>,
}

enum Moment {
    /// With its cause and summary as one sentence.
    Began(Box<Incident>, String),
    Seen(Arc<Event>),
    Done(Arc<JournalEntry>),
}

/// An incident's start, and those of its events that weir has not seen for itself.
fn past_of(incident: Incident) -> Vec<Moment> {
    let row = incident.lead();
    let is_seen = |event: &PastEvent| {
        matches!(event.kind, EventKind::Rebalance | EventKind::Rewind)
            && event.at > row.at - row.observed
    };
    let unseen = incident.events().filter(|event| !is_seen(event)).cloned();
    let unseen =
        unseen.map(|PastEvent { at, kind, text }| Event { at, row: row.key(), kind, text });
    let mut moments = Vec::from_iter(unseen.map(Arc::new).map(Moment::Seen));
    if incident.diagnosis.since.get().is_some() {
        let diagnosis = &incident.diagnosis;
        let text = format!("{}: {}", diagnosis.cause.word(), diagnosis.full_summary());
        moments.push(Moment::Began(Box::new(incident), text));
    }
    moments
}

impl Moment {
    fn time(&self) -> Reading<Timestamp> {
        match self {
            Self::Began(incident, _) => incident.diagnosis.since.clone(),
            Self::Seen(event) => Reading::exact(event.at),
            Self::Done(entry) => Reading::exact(entry.at),
        }
    }

    fn at(&self) -> Timestamp {
        self.time().get().unwrap_or_default()
    }

    /// Its kind, whom it is about or by, where, and what it was.
    fn words(&self) -> [&str; 4] {
        match self {
            Self::Began(it, text) => ["began", &it.subject, &it.lead().connection, text],
            Self::Seen(it) => [it.kind.word(), &it.row.name, &it.row.connection, &it.text],
            Self::Done(it) => {
                [it.outcome(), &it.operator, &it.plan.cluster().connection, &it.plan.title]
            }
        }
    }

    fn stream(&self) -> &str {
        match self {
            Self::Began(it, _) if it.rows.len() == 1 => {
                it.lead().consumer.stream.as_deref().unwrap_or("-")
            }
            Self::Began(..) => "",
            Self::Seen(event) => event.row.stream.as_deref().unwrap_or("-"),
            Self::Done(_) => "",
        }
    }

    fn kind(&self, canvas: &Canvas) -> ratatui::text::Span<'static> {
        let style = match self {
            Self::Began(incident, _) => canvas.theme.verdict(incident.verdict()),
            Self::Seen(event) if let EventKind::Verdict(verdict) = event.kind => {
                canvas.theme.verdict(verdict)
            }
            Self::Seen(_) => canvas.theme.muted,
            Self::Done(_) => canvas.theme.accent,
        };
        span(self.words()[0], style)
    }
}

impl Row for Moment {
    type Key = String;

    fn key(&self) -> String {
        match self {
            // Its time and figures change as more is known.
            Self::Began(incident, _) => format!("{:?}", incident.lead().key()),
            _ => self.summary(),
        }
    }

    fn terms(&self) -> Vec<&str> {
        self.words().into_iter().chain([self.stream()]).collect()
    }

    fn summary(&self) -> String {
        let [kind, who, connection, text] = self.words();
        format!("{:.0} {kind}: {who} {} ({connection}): {text}", self.at(), self.stream())
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl Timeline {
    pub fn new() -> Self {
        type Col = Column<Moment>;
        let columns = vec![
            Col::new("when", Kind::Figure, |r, canvas| {
                span(human::brief(&r.time(), |at| clock_time(Some(*at), canvas)), Style::new())
            })
            .sorted(|r| SortKey::number(Some(r.at().as_millisecond()))),
            Col::new("event", Kind::Word, Moment::kind).sorted(|r| SortKey::text(r.words()[0])),
            Col::named("who", Kind::Name(14), |r| r.words()[1]),
            Col::named("stream", Kind::Name(12), Moment::stream).spare(2),
            Col::named("connection", Kind::Name(10), |r| r.words()[2]).spare(3),
            Col::named("what", Kind::Prose(30), |r| r.words()[3]),
        ];
        Self { list: List::new(columns) }
    }
}

impl Screen for Timeline {
    has_list!();

    fn title(&self) -> String {
        "Timeline".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        let seen =
            state.assessments().flat_map(|it| it.events.iter().rev()).cloned().map(Moment::Seen);
        let done = state
            .runs
            .entries()
            .filter(|it| state.now.duration_since(it.at).as_hours() < HOURS_OF_ACTIONS);
        let past = state.incidents().into_iter().flat_map(past_of);
        let mut moments: Vec<_> = seen.chain(past).chain(done.cloned().map(Moment::Done)).collect();
        moments.sort_by_key(|moment| Reverse(moment.at()));
        self.list.set_rows(moments);
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let panel = self.list.selected().map_or(0, |_| (area.height / 3).min(5));
        let [table, mut panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        self.list.draw(
            canvas,
            table,
            "No incident, and nothing has happened since weir began to watch.",
        );
        if let Some(moment) = self.list.selected() {
            let [_, who, connection, text] = moment.words();
            let title = vec![
                moment.kind(canvas),
                span(format!(" {who} at {connection}"), canvas.theme.muted),
            ];
            canvas.rule(take_top(&mut panel, 1), title);
            canvas.take_paragraph(&mut panel, 4, text, Style::new());
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Open, "details")]
    }

    fn act(&mut self, action: Action, _state: &AppState) -> Response {
        match self.list.choose().filter(|_| action == Action::Open) {
            Some(Moment::Began(it, _)) => Response::Go(Route::History(it.lead().key())),
            Some(Moment::Seen(event)) => Response::Go(Route::Consumer(event.row.clone())),
            Some(Moment::Done(entry)) => Response::Open(Box::new(RunScreen::new(entry.id.clone()))),
            None => Response::Nothing,
        }
    }
}
