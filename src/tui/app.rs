//! The console's whole state.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tui_input::Input;

use super::action::Action;
use super::command::CommandBar;
use super::estate::Estate;
use super::keymap::Keymap;
use super::screens::{self, Screen};
use super::theme::Themes;

pub struct App {
    pub estate: Estate,
    pub keymap: Keymap,
    pub themes: Themes,
    /// The numbered screens, which keep their place while others are visited.
    pub tabs: Vec<(Action, Box<dyn Screen>)>,
    pub tab: usize,
    /// Screens opened from the current tab, innermost last.
    pub trail: Vec<Box<dyn Screen>>,
    pub overlay: Option<Overlay>,
    pub notice: Option<Notice>,
}

pub enum Overlay {
    Filter(Input),
    Command(CommandBar),
    Help { scroll: u16 },
}

/// A passing remark in the bottom line.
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
        Self {
            estate: Estate::new(timezone, now),
            keymap,
            themes,
            tabs: screens::tabs(),
            tab: 0,
            trail: ask_to_connect.then(screens::connect).into_iter().collect(),
            overlay: None,
            notice: None,
        }
    }

    pub fn screen(&self) -> &dyn Screen {
        &**self.trail.last().unwrap_or(&self.tabs[self.tab].1)
    }

    /// The current screen, and the data that it shows.
    pub fn screen_mut(&mut self) -> (&mut dyn Screen, &Estate) {
        (&mut **self.trail.last_mut().unwrap_or(&mut self.tabs[self.tab].1), &self.estate)
    }
}
