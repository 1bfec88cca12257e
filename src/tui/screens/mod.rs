//! One file for each screen, behind one trait.

mod brokers;
mod causes;
mod checks;
mod connect;
mod connections;
mod consumer;
mod consumer_panel;
mod consumer_rows;
mod consumers;
mod dead_letters;
mod details;
mod history;
mod incident;
mod incident_panel;
mod journal;
mod keys;
mod layout;
mod members;
mod message_rows;
mod messages;
mod path;
mod pending;
mod range;
mod record;
mod route;
mod save;
mod screen;
mod slots;
mod streams;
mod tasks;
mod timeline;
mod trace;
mod transactions;
mod triage;
mod triage_rows;
mod write;

pub use self::route::Route;
pub use self::screen::{Response, Screen};
pub use self::write::run::after_browse;

use self::messages::Messages;
use super::action::Action;
use super::state::AppState;
use crate::model::RowKind;

pub fn tabs() -> Vec<(Action, Box<dyn Screen>)> {
    vec![
        (Action::Triage, Box::new(triage::Triage::new())),
        (Action::Streams, Box::new(streams::Streams::new())),
        (Action::Consumers, Box::new(consumers::Consumers::new(None))),
        (Action::DeadLetters, Box::new(dead_letters::DeadLetters::new())),
        (Action::Slots, Box::new(slots::Slots::new())),
        (Action::Checks, Box::new(checks::Checks::new())),
        (Action::Journal, Box::new(journal::Journal::new())),
        (Action::Brokers, Box::new(brokers::Brokers::new())),
    ]
}

pub fn connect(state: &AppState) -> Box<dyn Screen> {
    Box::new(connect::Connect::new(&state.configured))
}

pub fn run(id: String) -> Box<dyn Screen> {
    Box::new(write::run::RunScreen::new(id))
}

pub fn timeline() -> Box<dyn Screen> {
    Box::new(timeline::Timeline::new())
}

pub fn trace(subject: screen::TraceSubject) -> Box<dyn Screen> {
    Box::new(trace::TraceScreen::new(subject))
}

pub fn transactions() -> Box<dyn Screen> {
    Box::new(transactions::Transactions::new())
}

pub fn connections() -> Box<dyn Screen> {
    Box::new(connections::Connections::new())
}

pub fn resolve(route: Route, state: &AppState) -> Box<dyn Screen> {
    match route {
        Route::Consumer(key) => match state.consumer(&key).map(|report| &report.consumer.role) {
            Some(RowKind::TaskQueue(_)) => Box::new(tasks::TasksScreen::new(key)),
            Some(role) if !role.is_reader() => Box::new(details::Details::new(key)),
            _ => Box::new(consumer::OneConsumer::new(key)),
        },
        Route::History(key) => Box::new(history::HistoryScreen::new(key)),
        Route::Keys { connection, stream } => Box::new(keys::Keys::new(connection, stream)),
        Route::Pending(key) => Box::new(pending::PendingScreen::new(key)),
        Route::Members(key) => Box::new(members::Members::new(key)),
        Route::Layout { connection, stream } => {
            Box::new(layout::StreamLayout::new(connection, stream))
        }
        Route::ConsumerPath(key) => path::through(path::Subject::Row(key)),
        Route::StreamPath { connection, stream } => {
            path::through(path::Subject::Stream { connection, name: stream })
        }
        Route::Causes { connection, request } => {
            Box::new(causes::CausesScreen::of(&connection, *request))
        }
        Route::Received { connection, request } => {
            Box::new(Messages::received(&connection, *request))
        }
        Route::Originals { connection, request } => {
            Box::new(Messages::originals(&connection, *request, state))
        }
    }
}
