//! What every screen is, and what it can ask of the console.

use std::sync::Arc;

use crossterm::event::Event;
use ratatui::layout::Rect;

use super::route::Route;
use crate::model::{Failure, Name, Vocabulary};
use crate::ops::Focus;
use crate::ops::trace::StreamName;
use crate::payload::Message;
use crate::text::human;
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest};
use crate::tui::message::{EditOutcome, Effect};
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::list::AnyList;

pub enum Response {
    Nothing,
    Open(Box<dyn Screen>),
    Go(Route),
    Close,
    /// Closes, with a word on what was done.
    Done(String),
    Problem(String),
    Effect(Effect),
}

#[derive(Default)]
pub struct TraceSubject {
    pub key: String,
    /// What a path goes through, and its streams.
    pub path: Option<(Name, Vec<StreamName>)>,
}

impl TraceSubject {
    pub fn of(message: Option<&Arc<Message>>) -> Self {
        let key = message.and_then(|it| str::from_utf8(it.key.as_bytes()).ok());
        Self { key: key.unwrap_or_default().to_owned(), path: None }
    }
}

pub trait Screen {
    /// The name on its tab or breadcrumb.
    fn title(&self) -> String;

    /// The name on its tab when the titles do not all fit.
    fn short_title(&self) -> String {
        self.title()
    }

    /// Whether any connection has what it lists. If not, its tab is left out, though its key works.
    fn is_relevant(&self, _state: &AppState) -> bool {
        true
    }

    /// Takes in the latest data.
    fn refresh(&mut self, _state: &AppState) {}

    /// The space for its rows has changed since the last refresh.
    fn needs_refresh(&self) -> bool {
        false
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect);

    /// Its own actions, most useful first, each with a word for the hint line.
    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![]
    }

    /// The kind of the selected row, whose capabilities decide which actions apply.
    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        None
    }

    /// Those of its actions that the selected row can use, for the hints, the help and the command bar.
    fn usable_actions(&self, state: &AppState) -> Vec<(Action, &'static str)> {
        let mut actions = self.actions();
        if let Some(words) = self.words(state) {
            actions.retain(|(action, _)| action.why_not(words).is_none());
        }
        actions
    }

    fn act(&mut self, _action: Action, _state: &AppState) -> Response {
        Response::Nothing
    }

    /// Whether the form that this action opens is about all the marked rows.
    fn takes_marked_rows(&self, _action: Action) -> bool {
        false
    }

    /// Its list, which the console then moves through, filters, sorts and copies from.
    fn list(&self) -> Option<&dyn AnyList> {
        None
    }

    fn list_mut(&mut self) -> Option<&mut dyn AnyList> {
        None
    }

    /// Called after the list has taken an action.
    fn on_move(&mut self, _state: &AppState) -> Response {
        Response::Nothing
    }

    /// The text of its filter, or `None` for a screen that cannot be filtered.
    fn filter(&self) -> Option<&str> {
        self.list().map(AnyList::filter)
    }

    fn filter_help(&self) -> &'static str {
        "every word must match; !word excludes"
    }

    /// Called at each key, and with `is_done` once the typing has ended.
    fn set_filter(&mut self, text: &str, _is_done: bool, state: &AppState) -> Response {
        self.list_mut().into_iter().for_each(|list| list.set_filter(text));
        self.refresh(state);
        Response::Nothing
    }

    /// Undoes one thing, a filter or the marks. `None` if there is nothing left but to close.
    fn step_back(&mut self, state: &AppState) -> Option<Response> {
        match self.filter() {
            Some(text) if !text.is_empty() => Some(self.set_filter("", true, state)),
            _ => self.list_mut()?.clear_marks().then_some(Response::Nothing),
        }
    }

    fn copy(&self, _state: &AppState) -> Vec<String> {
        self.list().map(AnyList::summaries).unwrap_or_default()
    }

    /// The command line that shows the same.
    fn command(&self, _state: &AppState) -> Option<String> {
        None
    }

    /// What is in view, which is measured first and most often.
    fn focus(&self) -> Focus {
        Focus::default()
    }

    /// A form takes every key before the keymap does, and gives `Some`.
    fn on_input(&mut self, _event: &Event, _state: &AppState) -> Option<Response> {
        None
    }

    /// The hints of a screen that takes every key.
    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        None
    }

    /// What it wants done about its job. Asked after every message.
    fn take_job_request(&mut self) -> JobRequest {
        JobRequest::Keep
    }

    fn on_job_event(&mut self, _event: JobEvent, _state: &AppState) -> Response {
        Response::Nothing
    }

    /// A form or a plan, which closes once its write has begun.
    fn leads_to_a_write(&self) -> bool {
        false
    }

    /// The editor that it asked for has ended.
    fn on_edited(&mut self, _outcome: EditOutcome) -> Response {
        Response::Nothing
    }

    /// What a trace from here would be about.
    fn trace_subject(&self) -> TraceSubject {
        TraceSubject::default()
    }

    /// The run that it shows.
    fn run_id(&self) -> Option<&str> {
        None
    }

    /// Something that it asked for could not be done.
    fn on_failure(&mut self, failure: Failure) -> Response {
        Response::Problem(failure.to_string())
    }
}

/// Implements [`Screen::list`] and [`Screen::list_mut`] for a screen with a `list` field.
macro_rules! has_list {
    () => {
        fn list(&self) -> Option<&dyn crate::tui::widgets::list::AnyList> {
            Some(&self.list)
        }

        fn list_mut(&mut self) -> Option<&mut dyn crate::tui::widgets::list::AnyList> {
            Some(&mut self.list)
        }
    };
}

pub(super) use has_list;

/// Why a list of `things` has no rows. "None" is said only when every connection has answered.
pub fn emptiness(state: &AppState, things: &str) -> String {
    let waiting = state
        .connections
        .iter()
        .filter(|connection| connection.assessment.is_none() && connection.failure.is_none());
    let waiting: Vec<_> = waiting.map(|connection| &connection.address).collect();
    if state.connections.is_empty() {
        "There is no connection. :connect adds one.".to_owned()
    } else if !waiting.is_empty() {
        format!("Connecting to {}…", human::list(waiting, 2))
    } else if state.has_gaps() {
        format!("No {things} are known, because of the problem above.")
    } else {
        format!("There are no {things} that these credentials can see.")
    }
}
