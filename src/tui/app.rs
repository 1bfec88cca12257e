//! The console's whole state.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tui_input::Input;

use super::action::Action;
use super::command::CommandBar;
use super::job::Ticket;
use super::keymap::Keymap;
use super::mouse::Mouse;
use super::screens::{self, Screen};
use super::state::AppState;
use super::theme::Themes;

pub struct App {
    pub state: AppState,
    pub keymap: Keymap,
    pub themes: Themes,
    pub mouse: Mouse,
    /// The numbered screens, which keep their place while others are visited.
    pub tabs: Vec<(Action, OpenScreen)>,
    pub tab: usize,
    /// Screens opened from the current tab, innermost last.
    pub trail: Vec<OpenScreen>,
    pub overlay: Option<Overlay>,
    pub notice: Option<Notice>,
    pub last_ticket: Ticket,
    /// The last key asked to quit while a write was running.
    pub is_asking_to_quit: bool,
}

pub struct OpenScreen {
    pub screen: Box<dyn Screen>,
    pub job: Option<Ticket>,
}

impl From<Box<dyn Screen>> for OpenScreen {
    fn from(screen: Box<dyn Screen>) -> Self {
        Self { screen, job: None }
    }
}

pub enum Overlay {
    Filter(Input),
    Command(CommandBar),
    Help(HelpScroll),
}

/// How many lines of the help are above its top. Each frame keeps that within what there is.
#[derive(Default)]
pub struct HelpScroll(pub Cell<u16>);

impl HelpScroll {
    /// False for an action that does not scroll.
    pub fn act(&self, action: Action) -> bool {
        match action {
            Action::Down | Action::PageDown => self.0.update(|lines| lines.saturating_add(1)),
            Action::Up | Action::PageUp => self.0.update(|lines| lines.saturating_sub(1)),
            _ => return false,
        }
        true
    }
}

/// A message that the bottom line shows for a few seconds.
pub struct Notice {
    pub text: String,
    pub is_problem: bool,
    pub at: Timestamp,
}

impl App {
    pub fn new(
        keymap: Keymap,
        themes: Themes,
        timezone: TimeZone,
        now: Timestamp,
        ask_to_connect: bool,
    ) -> Self {
        let state = AppState::new(timezone, now);
        Self {
            keymap,
            themes,
            mouse: Mouse::default(),
            tabs: screens::tabs()
                .into_iter()
                .map(|(action, screen)| (action, screen.into()))
                .collect(),
            tab: 0,
            trail: ask_to_connect.then(|| screens::connect(&state).into()).into_iter().collect(),
            state,
            overlay: None,
            notice: None,
            last_ticket: Ticket::default(),
            is_asking_to_quit: false,
        }
    }

    pub fn screen(&self) -> &dyn Screen {
        &*self.trail.last().unwrap_or(&self.tabs[self.tab].1).screen
    }

    /// The current screen, and the data that it shows.
    pub fn screen_mut(&mut self) -> (&mut dyn Screen, &AppState) {
        (&mut *self.trail.last_mut().unwrap_or(&mut self.tabs[self.tab].1).screen, &self.state)
    }

    pub fn job_in_front(&self) -> Option<Ticket> {
        self.trail.last().unwrap_or(&self.tabs[self.tab].1).job
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.tabs
            .iter()
            .map(|(_, slot)| slot)
            .chain(&self.trail)
            .any(|slot| slot.job == Some(ticket))
    }
}
