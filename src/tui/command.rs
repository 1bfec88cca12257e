//! The command bar: every action by name, and every stream and consumer, found by fuzzy match.

use crossterm::event::{Event, KeyCode};
use frizbee::{Config, Matcher};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::action::{Action, EVERYWHERE, ON_LISTS};
use super::app::App;
use super::update::paste;
use crate::model::{ConsumerKey, Name, QuickMap};

/// Past this many rows, a consumer is offered only on its worst stream.
const ROWS_OFFERED: usize = 2000;

#[derive(Clone)]
pub enum Command {
    Act(Action),
    Consumer(ConsumerKey),
    Stream { connection: Name, name: Name },
    Sort(usize),
    Theme(String),
    Connect(String),
    Disconnect(Name),
}

pub struct Candidate {
    pub text: String,
    pub help: String,
    command: Command,
}

pub struct CommandBar {
    pub input: Input,
    candidates: Vec<Candidate>,
    /// Indexes of candidates, best first.
    matches: Vec<usize>,
    pub highlighted: usize,
}

impl CommandBar {
    pub fn new(app: &App) -> Self {
        let mut candidates = vec![];
        let mut offer = |text: String, help: &str, command| {
            candidates.push(Candidate { text, help: help.to_owned(), command });
        };
        let screen = app.screen();
        let own: Vec<_> = screen.actions().into_iter().map(|(action, _)| action).collect();
        let on_lists = ON_LISTS.iter().filter(|_| screen.list().is_some());
        let common = EVERYWHERE.iter().chain(on_lists).filter(|action| !own.contains(action));
        for &action in own.iter().chain(common) {
            offer(action.info().name.to_owned(), action.info().help, Command::Act(action));
        }
        for (column, title) in screen.list().map(|list| list.sortable()).unwrap_or_default() {
            offer(format!("sort {title}"), "", Command::Sort(column));
        }
        for name in app.themes.names() {
            offer(format!("theme {name}"), "", Command::Theme(name.clone()));
        }
        for link in &app.estate.links {
            offer(
                format!("disconnect {}", link.name),
                "stop watching it",
                Command::Disconnect(link.name.clone()),
            );
        }
        for report in app.estate.streams() {
            let (connection, name) = (report.connection.clone(), report.stream.name.clone());
            offer(
                format!("stream {name}"),
                &report.connection,
                Command::Stream { connection, name },
            );
        }
        let mut offered = QuickMap::default();
        for (row, report) in app.estate.consumers().enumerate() {
            let is_first =
                offered.insert((&report.connection, &report.consumer.name), ()).is_none();
            if !is_first && row >= ROWS_OFFERED {
                continue;
            }
            let stream = report.consumer.stream.as_deref().unwrap_or("no stream");
            let help = format!("{} on {stream}, {}", report.verdict.word(), report.connection);
            offer(
                format!("consumer {}", report.consumer.name),
                &help,
                Command::Consumer(report.key()),
            );
        }
        let matches = (0..candidates.len()).collect();
        Self { input: Input::default(), candidates, matches, highlighted: 0 }
    }

    pub fn on_input(&mut self, event: &Event) {
        match (event, event.as_key_event().map(|key| key.code)) {
            (_, Some(KeyCode::Up | KeyCode::BackTab)) => {
                self.highlighted = self.highlighted.saturating_sub(1);
                return;
            }
            (_, Some(KeyCode::Down)) => {
                self.highlighted = (self.highlighted + 1).min(self.matches.len().saturating_sub(1));
                return;
            }
            (_, Some(KeyCode::Tab)) => {
                let completed =
                    self.matches().nth(self.highlighted).map(|found| found.text.clone());
                self.input = Input::new(completed.unwrap_or_else(|| self.input.value().to_owned()));
            }
            (Event::Paste(text), _) => paste(&mut self.input, text),
            _ => _ = self.input.handle_event(event),
        }
        self.search();
    }

    fn search(&mut self) {
        let typed = self.input.value().trim();
        let texts: Vec<&str> = self.candidates.iter().map(|candidate| &*candidate.text).collect();
        self.highlighted = 0;
        self.matches = match typed.is_empty() {
            true => (0..texts.len()).collect(),
            false => {
                let found = Matcher::from_query(typed, &Config::default()).match_list(&texts);
                found.into_iter().map(|found| found.index as usize).collect()
            }
        };
        // What is being spelled out comes before what merely resembles it, so `:q` is quit.
        self.matches
            .sort_by_key(|index| (texts[*index] != typed, !texts[*index].starts_with(typed)));
    }

    pub fn matches(&self) -> impl ExactSizeIterator<Item = &Candidate> {
        self.matches.iter().map(|index| &self.candidates[*index])
    }

    pub fn chosen(&self) -> Option<Command> {
        match self.input.value().trim().strip_prefix("connect ") {
            Some(target) => Some(Command::Connect(target.trim().to_owned())),
            None => self.matches().nth(self.highlighted).map(|found| found.command.clone()),
        }
    }
}
