//! What has happened while weir watched, and what has been done from here, newest first.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::route::Route;
use super::screen::{Response, Screen, has_list};
use super::write::run::RunScreen;
use crate::columns::{Kind, SortKey};
use crate::model::{Event, EventKind};
use crate::ops::JournalEntry;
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
    Seen(Arc<Event>),
    Done(Arc<JournalEntry>),
}

impl Moment {
    fn at(&self) -> Timestamp {
        match self {
            Self::Seen(event) => event.at,
            Self::Done(entry) => entry.at,
        }
    }

    /// Its kind, whom it is about or by, where, and what it was.
    fn words(&self) -> [&str; 4] {
        match self {
            Self::Seen(it) => [it.kind.word(), &it.row.name, &it.row.connection, &it.text],
            Self::Done(it) => {
                [it.outcome(), &it.operator, &it.plan.cluster().connection, &it.plan.title]
            }
        }
    }

    fn stream(&self) -> &str {
        match self {
            Self::Seen(event) => event.row.stream.as_deref().unwrap_or("-"),
            Self::Done(_) => "",
        }
    }

    fn kind(&self, canvas: &Canvas) -> ratatui::text::Span<'static> {
        let style = match self {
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
        self.summary()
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
                span(clock_time(Some(r.at()), canvas), Style::new())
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
        let mut moments: Vec<_> = seen.chain(done.cloned().map(Moment::Done)).collect();
        moments.sort_by_key(|moment| Reverse(moment.at()));
        self.list.set_rows(moments);
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let panel = self.list.selected().map_or(0, |_| (area.height / 3).min(5));
        let [table, mut panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        self.list.draw(canvas, table, "Nothing has happened since weir began to watch.");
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
            Some(Moment::Seen(event)) => Response::Go(Route::Consumer(event.row.clone())),
            Some(Moment::Done(entry)) => Response::Open(Box::new(RunScreen::new(entry.id.clone()))),
            None => Response::Nothing,
        }
    }
}
