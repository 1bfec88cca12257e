//! The command bar: every action by name, and every stream and consumer, found by fuzzy match.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use crossterm::event::{Event, KeyCode};
use frizbee::{Config, Matcher};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::action::{ACTIONS, Action, EVERYWHERE, MOVES, ON_LISTS};
use super::screens::Screen;
use super::state::AppState;
use super::theme::Themes;
use super::widgets::paste;
use crate::args::Arguments;
use crate::model::{ConsumerKey, ConsumerReport, Name};

/// Past this many rows, a consumer is offered only on its worst stream.
const ROWS_OFFERED: usize = 2000;

#[derive(Clone)]
pub enum Command {
    Act(Action),
    Consumer(ConsumerKey),
    Stream {
        connection: Name,
        name: Name,
    },
    Sort(usize),
    Theme(String),
    Connect(String),
    Disconnect(Name),
    /// A command line to copy, for what the console does not do.
    Copy(String),
}

pub struct Candidate {
    pub text: String,
    pub help: String,
    command: Command,
}

pub struct CommandBar {
    pub input: Input,
    candidates: Vec<Candidate>,
    /// What a whole word means if no candidate starts with it. It comes before any look-alike.
    elsewhere: Vec<Candidate>,
    rest: Option<Rest>,
    /// Indexes of `candidates`, and past their end of `elsewhere`, best first.
    matches: Vec<usize>,
    pub highlighted: usize,
}

/// The rows that have not been looked at yet.
struct Rest {
    rows: Box<dyn Iterator<Item = (usize, Arc<ConsumerReport>)>>,
    /// The connection and the name of each consumer so far.
    offered: HashSet<(Name, Name)>,
}

impl CommandBar {
    pub fn new(screen: &dyn Screen, state: &AppState, themes: &Themes) -> Self {
        let mut candidates = vec![];
        let mut offer = |text: String, help: &str, command| {
            candidates.push(Candidate { text, help: help.to_owned(), command });
        };

        let own: Vec<_> =
            screen.usable_actions(state).into_iter().map(|(action, _)| action).collect();
        let on_lists = ON_LISTS.iter().filter(|_| screen.list().is_some());
        let common = EVERYWHERE.iter().chain(on_lists).filter(|action| !own.contains(action));
        for &action in own.iter().chain(common) {
            offer(action.info().name.to_owned(), action.info().help, Command::Act(action));
        }
        for (column, title) in screen.list().map(|list| list.sortable()).unwrap_or_default() {
            offer(format!("sort {title}"), "", Command::Sort(column));
        }
        for name in themes.names() {
            offer(format!("theme {name}"), "", Command::Theme(name.clone()));
        }
        for connection in &state.connections {
            offer(
                format!("disconnect {}", connection.name),
                "stop watching it",
                Command::Disconnect(connection.name.clone()),
            );
        }
        for report in state.streams() {
            let (connection, name) = (report.connection.clone(), report.stream.name.clone());
            offer(
                format!("stream {name}"),
                &report.connection,
                Command::Stream { connection, name },
            );
        }
        let rest =
            Some(Rest { rows: Box::new(state.worst_first().enumerate()), offered: HashSet::new() });
        let mut bar = Self {
            input: Input::default(),
            candidates,
            elsewhere: elsewhere(state),
            rest,
            matches: vec![],
            highlighted: 0,
        };
        bar.work();
        bar
    }

    /// It has consumers still to offer, which it takes in while no key is waiting.
    pub fn is_busy(&self) -> bool {
        self.rest.is_some()
    }

    pub fn work(&mut self) {
        let Some(Rest { rows, offered }) = &mut self.rest else { return };
        let mut count = 0;
        for (row, report) in rows.take(ROWS_OFFERED) {
            count += 1;
            let is_first =
                offered.insert((report.connection.clone(), report.consumer.name.clone()));
            if is_first || row < ROWS_OFFERED {
                let stream = report.consumer.stream.as_deref().unwrap_or("no stream");
                self.candidates.push(Candidate {
                    text: format!("consumer {}", report.consumer.name),
                    help: format!("{} on {stream}, {}", report.verdict_word(), report.connection),
                    command: Command::Consumer(report.key()),
                });
            }
        }
        self.rest.take_if(|_| count < ROWS_OFFERED);
        self.matches.extend(self.matches.len()..self.candidates.len());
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
        while self.is_busy() {
            self.work();
        }
        let typed = self.input.value().trim();
        let texts: Vec<&str> = self.candidates.iter().map(|candidate| &*candidate.text).collect();
        self.highlighted = 0;
        self.matches = if typed.is_empty() {
            (0..texts.len()).collect()
        } else {
            let found = Matcher::from_query(typed, &Config::default()).match_list(&texts);
            found.into_iter().map(|found| found.index as usize).collect()
        };
        // What is being spelled out comes before what merely resembles it, so `:q` is quit.
        self.matches
            .sort_by_key(|index| (texts[*index] != typed, !texts[*index].starts_with(typed)));
        if !self.matches.first().is_some_and(|best| texts[*best].starts_with(typed))
            && let Some(index) = self.elsewhere.iter().position(|it| it.text == typed)
        {
            self.matches.insert(0, self.candidates.len() + index);
        }
    }

    pub fn matches(&self) -> impl ExactSizeIterator<Item = &Candidate> {
        self.matches.iter().map(|index| {
            self.candidates
                .get(*index)
                .unwrap_or_else(|| &self.elsewhere[index - self.candidates.len()])
        })
    }

    pub fn chosen(&self) -> Option<Command> {
        match self.input.value().trim().strip_prefix("connect ") {
            Some(target) => Some(Command::Connect(target.trim().to_owned())),
            None => self.matches().nth(self.highlighted).map(|found| found.command.clone()),
        }
    }
}

/// Every action, for where the selected row cannot use it, and then the commands of the command line.
fn elsewhere(state: &AppState) -> Vec<Candidate> {
    static COMMANDS: LazyLock<Vec<String>> = LazyLock::new(|| {
        Arguments::grammar().get_subcommands().map(|it| it.get_name().to_owned()).collect()
    });
    let actions = ACTIONS.iter().map(|info| Candidate {
        text: info.name.to_owned(),
        help: if MOVES.contains(&info.action) { info.help } else { "not for this row" }.to_owned(),
        command: Command::Act(info.action),
    });
    let commands = COMMANDS.iter().map(|name| Candidate {
        text: name.clone(),
        help: format!("for a shell; enter copies `weir {name}`"),
        command: Command::Copy(state.command(&[name], None)),
    });
    actions.chain(commands).collect()
}
