//! The mouse: what the last frame put under each cell, and which reports make a click.
//!
//! No button of a form or a plan is a target, so a click cannot apply or confirm anything.

use std::cell::RefCell;
use std::time::Duration;

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::state::AppState;

/// A click this soon after one that has changed the screen is the rest of a double click.
const DOUBLE_CLICK: Duration = Duration::from_millis(500);

/// Something on the screen that can be clicked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// Its index among the rows that the list shows.
    Row(usize),
    Tab(usize),
    /// A breadcrumb, by how many screens are open above the tab once it is in front.
    Crumb(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gesture {
    Wheel {
        is_down: bool,
    },
    Click(Option<Target>),
    /// The user has probably tried to select text.
    Drag,
}

#[derive(Default)]
pub struct Mouse {
    /// The terminal is asked to report it.
    pub is_on: bool,
    targets: RefCell<Vec<(Rect, Target)>>,
    pressed_at: Option<Position>,
    changed_screen_at: Option<jiff::Timestamp>,
}

impl Mouse {
    pub fn set_targets(&self, targets: Vec<(Rect, Target)>) {
        self.targets.replace(targets);
    }

    /// Until the next frame, what the user sees is no longer what is there.
    pub fn forget_targets(&mut self) {
        self.targets.get_mut().clear();
    }

    /// Keeps the rest of a double click from landing on the screen that its start has opened.
    pub fn note_new_screen(&mut self, state: &AppState) {
        self.changed_screen_at = Some(state.now);
        self.forget_targets();
    }

    /// A click counts when the button comes up, since only then is it known not to be a drag.
    pub fn gesture(&mut self, event: MouseEvent, state: &AppState) -> Option<Gesture> {
        let place = Position::new(event.column, event.row);
        match event.kind {
            _ if !self.is_on => None,
            MouseEventKind::ScrollDown => Some(Gesture::Wheel { is_down: true }),
            MouseEventKind::ScrollUp => Some(Gesture::Wheel { is_down: false }),
            MouseEventKind::Down(button) => {
                self.pressed_at = (button == MouseButton::Left).then_some(place);
                None
            }
            MouseEventKind::Up(_) => {
                let start = self.pressed_at.take()?;
                if start.y != place.y || start.x.abs_diff(place.x) > 1 {
                    return Some(Gesture::Drag);
                }
                let is_echo =
                    self.changed_screen_at.is_some_and(|at| state.since(at) < DOUBLE_CLICK);
                let found = self.targets.get_mut().iter().find(|(area, _)| area.contains(start));
                (!is_echo).then(|| Gesture::Click(found.map(|(_, target)| *target)))
            }
            _ => None,
        }
    }
}
