//! What the wheel and a click do.

use crossterm::event::{Event, KeyCode, MouseEvent};

use crate::tui::action::Action;
use crate::tui::app::{App, Overlay};
use crate::tui::message::Effect;
use crate::tui::mouse::{Gesture, Target};
use crate::tui::screens::Response;

const LINES_A_NOTCH: usize = 3;

impl App {
    pub(super) fn on_mouse(&mut self, event: MouseEvent) -> Response {
        match self.mouse.gesture(event, &self.state) {
            Some(Gesture::Wheel { is_down }) => self.on_wheel(is_down),
            Some(Gesture::Click(target)) => self.on_click(target),
            Some(Gesture::Drag) => {
                let key = self.mouse_key();
                let how = format!(
                    "To select text, press {key} first, or hold Shift (Mac: Option or Fn)."
                );
                self.remark(how, false);
                Response::Nothing
            }
            None => Response::Nothing,
        }
    }

    pub(super) fn toggle_mouse(&mut self) -> Response {
        self.mouse.is_on = !self.mouse.is_on;
        let key = self.mouse_key();
        let text = if self.mouse.is_on {
            format!("The mouse is on. {key} turns it off, to select text.")
        } else {
            format!("The mouse is off: drag to select text. {key} turns it on.")
        };
        self.remark(text, false);
        Response::Effect(Effect::ReportMouse(self.mouse.is_on))
    }

    fn mouse_key(&self) -> String {
        self.keymap.labels(Action::Mouse).next().unwrap_or(":mouse".to_owned())
    }

    fn on_wheel(&mut self, is_down: bool) -> Response {
        let (action, key) =
            if is_down { (Action::Down, KeyCode::Down) } else { (Action::Up, KeyCode::Up) };
        match &mut self.overlay {
            Some(Overlay::Help(help)) => (0..LINES_A_NOTCH).for_each(|_| _ = help.act(action)),
            Some(Overlay::Command(bar)) => bar.on_input(&Event::Key(key.into())),
            Some(Overlay::Filter(_)) | None => return self.scroll_screen(action),
        }
        Response::Nothing
    }

    fn scroll_screen(&mut self, action: Action) -> Response {
        let (screen, state) = self.screen_mut();
        let is_under_a_form = screen.fixed_keys().is_some();
        match screen.list_mut() {
            Some(_) if is_under_a_form => {}
            Some(list) => {
                list.scroll(action == Action::Down, LINES_A_NOTCH);
                return screen.on_move(state);
            }
            None => (0..LINES_A_NOTCH).for_each(|_| _ = screen.act(action, state)),
        }
        Response::Nothing
    }

    fn on_click(&mut self, target: Option<Target>) -> Response {
        (self.notice, self.is_asking_to_quit) = (None, false);
        // As Enter does, a click ends the typing of a filter. It closes any other overlay.
        match self.overlay.take() {
            Some(Overlay::Filter(input)) => {
                self.on_filter_input(input, &Event::Key(KeyCode::Enter.into()));
            }
            Some(Overlay::Help(_) | Overlay::Command(_)) => {
                self.mouse.note_new_screen(&self.state);
                return Response::Nothing;
            }
            None => {}
        }
        match target {
            Some(Target::Row(row)) => self.click_row(row),
            Some(Target::Tab(tab)) => {
                self.mouse.forget_targets();
                self.show_tab(tab)
            }
            Some(Target::Crumb(depth)) => {
                self.mouse.note_new_screen(&self.state);
                self.trail.truncate(depth);
                self.refresh()
            }
            None => Response::Nothing,
        }
    }

    fn click_row(&mut self, row: usize) -> Response {
        let (screen, state) = self.screen_mut();
        if screen.fixed_keys().is_some() {
            return Response::Nothing;
        }
        match screen.list_mut().map(|list| list.point_at(row)) {
            Some(true) => {
                self.mouse.note_new_screen(&self.state);
                self.act(Action::Open)
            }
            Some(false) => screen.on_move(state),
            None => Response::Nothing,
        }
    }
}
