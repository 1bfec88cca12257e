//! The path through a row, from database to dead letters, with the first unhealthy hop marked.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::messages::messages_of;
use super::route::Route;
use super::screen::{Response, Screen, TraceSubject, has_list};
use super::{consumer_panel, consumer_rows as rows, dead_letters};
use crate::columns::Kind;
use crate::model::{ConsumerKey, Name, Vocabulary};
use crate::ops::Focus;
use crate::ops::path::{self, Hop, Node};
use crate::ops::trace::streams_along;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub enum Subject {
    Row(ConsumerKey),
    Stream { connection: Name, name: Name },
}

struct Path {
    subject: Subject,
    list: List<Hop>,
}

pub fn through(subject: Subject) -> Box<dyn Screen> {
    type Col = Column<Hop>;
    let columns = vec![
        Col::new("", Kind::Word, |hop, canvas| {
            span(if hop.is_at_fault { "✗" } else { "" }, canvas.theme.critical)
        }),
        Col::new("hop", Kind::Name(24), |hop, canvas| {
            span(hop.label(), if hop.is_subject { canvas.theme.strong } else { Style::new() })
        }),
        Col::new("kind", Kind::Word, |hop, canvas| span(hop.node.kind(), canvas.theme.muted))
            .spare(2),
        rows::connection().spare(3),
        Col::new("state", Kind::Word, |hop, canvas| {
            span(hop.state(), canvas.theme.verdict(hop.severity()))
        }),
        Col::plain("delay", Kind::Figure, Hop::delay),
        Col::plain("note", Kind::Word, Hop::note).spare(1),
    ];
    Box::new(Path { subject, list: List::new(columns) })
}

impl Row for Hop {
    type Key = (&'static str, Option<Name>, Name, Option<Name>);

    fn key(&self) -> Self::Key {
        let stream = self.node.row().and_then(|report| report.consumer.stream.clone());
        (self.node.kind(), self.node.connection().cloned(), self.node.name().clone(), stream)
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.node.name(), self.node.kind(), self.state()]
    }

    fn summary(&self) -> String {
        format!("{} {}: {}", self.node.kind(), self.node.name(), self.explanation())
    }

    fn connection(&self) -> Option<&str> {
        self.node.connection().map(|name| &**name)
    }
}

impl Subject {
    fn is(&self, node: &Node) -> bool {
        match (self, node.row()) {
            (Self::Row(key), Some(report)) => report.key() == *key,
            (Self::Stream { connection, name }, None) => {
                node.name() == name && node.connection() == Some(connection)
            }
            _ => false,
        }
    }

    fn name(&self) -> &Name {
        match self {
            Self::Row(ConsumerKey { name, .. }) | Self::Stream { name, .. } => name,
        }
    }
}

impl Screen for Path {
    has_list!();

    fn title(&self) -> String {
        format!("path through {}", self.subject.name())
    }

    fn refresh(&mut self, state: &AppState) {
        let hops = path::through(&state.path_inputs(), |node| self.subject.is(node));
        let telling =
            hops.iter().find(|hop| hop.is_at_fault).or(hops.iter().find(|hop| hop.is_subject));
        let first = telling.filter(|_| self.list.rows().is_empty()).map(Row::key);
        self.list.set_rows(hops);
        first.into_iter().for_each(|key| self.list.select(key));
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let hops = self.list.rows();
        if !hops.is_empty() {
            let has_fault = hops.iter().any(|hop| hop.is_at_fault);
            let style = if has_fault { canvas.theme.critical } else { canvas.theme.muted };
            canvas.take_paragraph(&mut area, 2, &path::conclusion(hops), style);
        }
        let panel =
            Constraint::Length(self.list.selected().map_or(0, |_| consumer_panel::height(area)));
        let [table, mut panel] = Layout::vertical([Constraint::Fill(1), panel]).areas(area);
        self.list.draw(canvas, table, "It is no longer listed. Esc goes back.");
        match self.list.selected() {
            Some(Hop { node: Node::Row(report), is_guess: false, .. }) => {
                consumer_panel::draw(canvas, panel, report, None)
            }
            Some(hop) => {
                canvas.rule(
                    take_top(&mut panel, 1),
                    vec![span(hop.node.name(), canvas.theme.strong)],
                );
                canvas.paragraph(inset(panel), &hop.explanation(), Style::new());
            }
            None => {}
        }
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        match &self.list.selected()?.node {
            Node::Row(report) => Some(report.consumer.words),
            Node::Stream(report) => Some(report.stream.words),
            Node::DeadLetters(_) | Node::Unwatched { .. } => None,
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let mut actions = match self.list.selected().map(|hop| &hop.node) {
            Some(Node::Row(report)) => rows::actions(report),
            Some(Node::DeadLetters(queue)) => dead_letters::actions(queue.shape),
            Some(Node::Stream(_)) => vec![(Action::Open, "layout"), (Action::Messages, "messages")],
            Some(Node::Unwatched { .. }) | None => vec![],
        };
        actions.retain(|(action, _)| *action != Action::Path);
        actions
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (self.list.choose().map(|hop| &hop.node), action) {
            (Some(Node::Row(report)), _) => {
                rows::act(action, report, report.worst_backlog(), state)
            }
            (Some(Node::DeadLetters(summary)), _) => state
                .queues()
                .find(|row| row.connection == summary.connection && row.queue.name == summary.name)
                .map_or(Response::Nothing, |row| dead_letters::act(action, row, state)),
            (Some(Node::Stream(it)), Action::Open | Action::Layout) => {
                Response::Go(Route::layout(&it.connection, &it.stream.name))
            }
            (Some(Node::Stream(it)), Action::Messages) => {
                messages_of(&it.connection, &it.stream.name, vec![], state)
            }
            _ => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["path", "--", self.subject.name()], None))
    }

    fn trace_subject(&self) -> TraceSubject {
        TraceSubject {
            key: String::new(),
            path: Some((self.subject.name().clone(), streams_along(self.list.rows()))),
        }
    }

    fn focus(&self) -> Focus {
        self.list.visible().filter_map(|hop| Some(hop.node.row()?.as_ref().key())).collect()
    }
}
