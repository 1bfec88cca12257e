//! How each message changes the state.

mod mouse;

use std::time::Duration;

use crokey::KeyCombination;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::action::{Action, NOTHING_TO_DROP};
use super::app::{App, HelpScroll, Notice, Overlay};
use super::command::{Command, CommandBar};
use super::job::{JobEvent, JobRequest, Ticket};
use super::keymap::{INTERRUPT, SUSPEND};
use super::message::{Effect, Message};
use super::screens::{self, Response, Route};
use super::widgets::paste;
use crate::model::{Receipt, RunProgress};
use crate::ops::Resource;
use crate::text::human::{self, counted};

/// Terminals drop longer clipboard texts without a word.
const MAX_COPIED: usize = 70_000;
const NOTICE_SHOWN: Duration = Duration::from_secs(5);

impl App {
    pub fn update(&mut self, message: Message) -> Vec<Effect> {
        if !matches!(message, Message::Tick(_) | Message::Mouse(_)) {
            self.mouse.forget_targets();
        }
        let response = match message {
            Message::Key(key) if KeyCombination::from(key) == INTERRUPT => {
                return vec![Effect::Quit];
            }
            Message::Key(key)
                if KeyCombination::from(key) == SUSPEND && self.keymap.action(key).is_none() =>
            {
                self.suspend()
            }
            // It works in forms and plans too, unless its key is one that types.
            Message::Key(key)
                if self.keymap.action(key) == Some(Action::Mouse) && !is_typing_key(key) =>
            {
                self.toggle_mouse()
            }
            Message::Key(key) => {
                self.notice = None;
                let was_asked = self.is_asking_to_quit;
                let response = self.on_input(Event::Key(key));
                self.is_asking_to_quit &= !was_asked;
                response
            }
            Message::Paste(text) => self.on_input(Event::Paste(text)),
            Message::Mouse(event) => self.on_mouse(event),
            Message::Tick(now) => {
                self.state.now = now;
                self.notice.take_if(|notice| self.state.since(notice.at) > NOTICE_SHOWN);
                Response::Nothing
            }
            Message::Connected(connection) => {
                self.state.connections.retain(|old| old.name != connection.name);
                self.state.connections.push(*connection);
                self.show_tab(0)
            }
            Message::Failed(failure) => self.screen_mut().0.on_failure(failure),
            Message::Edited(outcome) => self.screen_mut().0.on_edited(*outcome),
            Message::Done(text) => {
                self.remark(text, false);
                Response::Nothing
            }
            Message::Polled(update) => {
                if update.outcome.as_ref().is_ok_and(|it| it.at == it.fully_refreshed_at) {
                    self.release_hidden_lists();
                }
                self.state.apply(update);
                self.refresh()
            }
            Message::Queues(connection, answer) => {
                self.state.apply_queues(&connection, answer);
                self.refresh()
            }
            Message::Job(ticket, answer) => self.deliver(ticket, answer),
            Message::Started(run) => {
                let id = run.id.clone();
                self.state.runs.begin(*run);
                // The form and the plan have served, and so has the run that led to them.
                while self
                    .trail
                    .pop_if(|slot| slot.screen.leads_to_a_write() || slot.screen.run_id().is_some())
                    .is_some()
                {}
                Response::Open(screens::run(id))
            }
            Message::Progress(id, progress) => self.on_progress(&id, progress),
            Message::Journal(entries) => {
                self.state.runs.journal = Some(entries);
                self.refresh()
            }
        };
        let mut effects = self.respond(response);
        effects.extend(self.collect_job_requests());
        effects
    }

    /// Each would otherwise keep alive the whole of the poll that it last showed.
    fn release_hidden_lists(&mut self) {
        let front =
            if self.trail.is_empty() { self.tab } else { self.tabs.len() + self.trail.len() - 1 };
        let screens = self.tabs.iter_mut().map(|(_, slot)| slot).chain(&mut self.trail);
        let hidden = screens.enumerate().filter(|(index, _)| *index != front);
        hidden.filter_map(|(_, slot)| slot.screen.list_mut()).for_each(|list| list.release());
    }

    pub fn is_busy(&self) -> bool {
        matches!(&self.overlay, Some(Overlay::Command(bar)) if bar.is_busy())
            || self.screen().needs_refresh()
            || self.screen().list().is_some_and(|list| list.is_busy())
    }

    /// One short step of what a long list still has to do. True if that has changed the screen.
    pub fn work(&mut self) -> bool {
        if let Some(Overlay::Command(bar)) = &mut self.overlay
            && bar.is_busy()
        {
            bar.work();
            return !bar.is_busy();
        }
        if self.screen().needs_refresh() {
            self.refresh();
            return true;
        }
        self.screen_mut().0.list_mut().is_some_and(|list| list.work())
    }

    fn on_progress(&mut self, id: &str, progress: RunProgress) -> Response {
        let ended = self.state.runs.take_progress(id, progress, self.state.now);
        let receipt = ended.and_then(|run| run.progress.receipt.clone());
        self.refresh();
        let Some(Receipt { status, summary, .. }) = receipt else { return Response::Nothing };
        if self.screen().run_id() != Some(id) {
            self.remark(format!("Run {id}, {}: {summary}", status.word()), !status.is_success());
        } else if let Some(route) = screens::after_browse(id, &self.state) {
            self.trail.pop();
            self.remark(summary, false);
            self.respond(Response::Go(route));
        }
        Response::Effect(Effect::Refresh)
    }

    /// A write that stood still would go on holding its messages, or a consumer's place.
    fn suspend(&self) -> Response {
        match self.state.runs.running().count() {
            0 => Response::Effect(Effect::Suspend),
            running => Response::Problem(format!(
                "weir cannot be suspended during {}.",
                counted(running, "running write")
            )),
        }
    }

    fn quit(&mut self) -> Response {
        let running = self.state.runs.running().count();
        if running == 0 || self.is_asking_to_quit {
            return Response::Effect(Effect::Quit);
        }
        self.is_asking_to_quit = true;
        let key = self.keymap.labels(Action::Quit).next().unwrap_or("ctrl-c".to_owned());
        Response::Problem(format!(
            "Quitting cancels {}. Press {key} again to do that.",
            counted(running, "running write")
        ))
    }

    /// An event whose ticket no screen holds is late, and is dropped.
    fn deliver(&mut self, ticket: Ticket, answer: JobEvent) -> Response {
        let is_in_front = self.job_in_front() == Some(ticket);
        let mut slots = self.tabs.iter_mut().map(|(_, slot)| slot).chain(&mut self.trail);
        match slots
            .find(|slot| slot.job == Some(ticket))
            .map(|slot| slot.screen.on_job_event(answer, &self.state))
        {
            Some(response) if is_in_front => response,
            _ => Response::Nothing,
        }
    }

    fn collect_job_requests(&mut self) -> Vec<Effect> {
        let mut effects = vec![];
        for slot in self.tabs.iter_mut().map(|(_, slot)| slot).chain(&mut self.trail) {
            match slot.screen.take_job_request() {
                JobRequest::Keep => {}
                JobRequest::Stop => slot.job = None,
                JobRequest::Start(job) => {
                    self.last_ticket.0 += 1;
                    effects.push(Effect::Start(*slot.job.insert(self.last_ticket), job));
                }
            }
        }
        effects
    }

    fn respond(&mut self, response: Response) -> Vec<Effect> {
        match response {
            Response::Nothing => {}
            Response::Open(screen) => {
                self.trail.push(screen.into());
                self.refresh();
            }
            Response::Go(route) => {
                return self.respond(Response::Open(screens::resolve(route, &self.state)));
            }
            Response::Close => {
                self.trail.pop();
                self.refresh();
            }
            Response::Done(text) => {
                self.remark(text, false);
                return self.respond(Response::Close);
            }
            Response::Problem(text) => self.remark(text, true),
            Response::Effect(effect) => return vec![effect],
        }
        vec![]
    }

    fn remark(&mut self, text: String, is_problem: bool) {
        self.notice = Some(Notice { text, is_problem, at: self.state.now });
    }

    /// Only the screen in front is kept up to date; the others catch up when they return.
    fn refresh(&mut self) -> Response {
        let (screen, state) = self.screen_mut();
        screen.refresh(state);
        Response::Nothing
    }

    fn show_tab(&mut self, tab: usize) -> Response {
        self.tab = tab;
        self.trail.clear();
        self.refresh()
    }

    fn step_tab(&mut self, step: usize) -> Response {
        let count = self.tabs.len();
        let mut others = (1..count).map(|steps| (self.tab + steps * step) % count);
        let next = others.find(|tab| self.tabs[*tab].1.screen.is_relevant(&self.state));
        self.show_tab(next.unwrap_or(self.tab))
    }

    fn on_input(&mut self, event: Event) -> Response {
        match (self.overlay.take(), &event) {
            (Some(Overlay::Filter(input)), _) => self.on_filter_input(input, &event),
            (Some(Overlay::Command(bar)), _) => self.on_command_input(bar, &event),
            (Some(Overlay::Help(help)), Event::Key(key)) => self.on_help_key(help, *key),
            _ => {
                let (screen, state) = self.screen_mut();
                match (screen.on_input(&event, state), event) {
                    (Some(response), _) => response,
                    (None, Event::Key(key)) => {
                        self.keymap.action(key).map_or(Response::Nothing, |action| self.act(action))
                    }
                    _ => Response::Nothing,
                }
            }
        }
    }

    fn on_filter_input(&mut self, mut input: Input, event: &Event) -> Response {
        let key = event.as_key_event().map(|key| key.code);
        match (event, key) {
            (Event::Paste(text), _) => paste(&mut input, text),
            (_, Some(KeyCode::Esc)) => input.reset(),
            (_, Some(KeyCode::Up)) => _ = self.act(Action::Up),
            (_, Some(KeyCode::Down)) => _ = self.act(Action::Down),
            _ => _ = input.handle_event(event),
        }
        let is_done = matches!(key, Some(KeyCode::Enter | KeyCode::Esc));
        let (screen, state) = self.screen_mut();
        let response = screen.set_filter(input.value(), is_done, state);
        if !is_done {
            self.overlay = Some(Overlay::Filter(input));
        }
        response
    }

    fn on_command_input(&mut self, mut bar: CommandBar, event: &Event) -> Response {
        match event.as_key_event().map(|key| key.code) {
            Some(KeyCode::Esc) => Response::Nothing,
            Some(KeyCode::Enter) => match bar.chosen() {
                Some(command) => self.execute(command),
                None => Response::Problem(format!("No command matches \"{}\".", bar.input.value())),
            },
            _ => {
                bar.on_input(event);
                self.overlay = Some(Overlay::Command(bar));
                Response::Nothing
            }
        }
    }

    fn on_help_key(&mut self, help: HelpScroll, key: KeyEvent) -> Response {
        if self.keymap.action(key).is_some_and(|action| help.act(action)) {
            self.overlay = Some(Overlay::Help(help));
        }
        Response::Nothing
    }

    fn execute(&mut self, command: Command) -> Response {
        match command {
            Command::Act(action) => self.act(action),
            Command::Consumer(key) => Response::Go(Route::Consumer(key)),
            Command::Stream { connection, name } => {
                Response::Go(Route::Layout { connection, stream: name })
            }
            Command::Sort(column) => {
                self.screen_mut().0.list_mut().into_iter().for_each(|list| list.sort_by(column));
                Response::Nothing
            }
            Command::Theme(name) => match self.themes.choose(&name) {
                Ok(()) => Response::Nothing,
                Err(failure) => Response::Problem(failure.to_string()),
            },
            Command::Connect(target) => {
                Response::Effect(Effect::Connect { target, options: vec![] })
            }
            Command::Copy(line) => self.copy(line.clone(), &line),
            Command::Disconnect(name) => {
                self.state.remove(&name);
                self.show_tab(self.tab);
                Response::Effect(Effect::Disconnect(name))
            }
        }
    }

    fn act(&mut self, action: Action) -> Response {
        if let Some(tab) = self.tabs.iter().position(|(opens, _)| *opens == action) {
            return self.show_tab(tab);
        }
        if let (Action::Copy | Action::CopyCommand, Some(list)) =
            (action, self.screen_mut().0.list_mut())
        {
            list.settle();
        }
        match action {
            Action::Quit => self.quit(),
            Action::Refresh => {
                let (screen, state) = self.screen_mut();
                screen.act(action, state);
                Response::Effect(Effect::Refresh)
            }
            Action::NextTab => self.step_tab(1),
            Action::PreviousTab => self.step_tab(self.tabs.len() - 1),
            Action::Connections => Response::Open(screens::connections()),
            Action::Timeline => Response::Open(screens::timeline()),
            Action::Transactions if self.state.lists(Resource::Transactions) => {
                Response::Open(screens::transactions())
            }
            Action::Transactions => {
                Response::Problem("No connection here shows its transactions.".to_owned())
            }
            Action::Trace => Response::Open(screens::trace(self.screen().trace_subject())),
            Action::Drop
                if self.screen().actions().iter().all(|(own, _)| *own != action)
                    && self.screen().list().is_none_or(|list| !list.has_marks()) =>
            {
                Response::Problem(NOTHING_TO_DROP.to_owned())
            }
            Action::Connect => Response::Open(screens::connect(&self.state)),
            Action::Back => self.back(),
            Action::Pause if self.screen().actions().iter().all(|(own, _)| *own != action) => {
                self.state.toggle_pause();
                self.refresh()
            }
            Action::Help => self.open(Overlay::Help(HelpScroll::default())),
            Action::Mouse => self.toggle_mouse(),
            Action::Command => self.open(Overlay::Command(CommandBar::new(
                self.screen(),
                &self.state,
                &self.themes,
            ))),
            Action::Filter => match self.screen().filter() {
                Some(text) => self.open(Overlay::Filter(Input::new(text.to_owned()))),
                None => Response::Nothing,
            },
            Action::Copy => {
                let lines = self.screen().copy(&self.state);
                self.copy(lines.join("\n"), &counted(lines.len(), "line"))
            }
            Action::CopyCommand => {
                let command = self.screen().command(&self.state).unwrap_or_default();
                self.copy(command.clone(), &command)
            }
            _ => {
                let (screen, state) = self.screen_mut();
                if screen.list_mut().is_some_and(|list| list.act(action)) {
                    return screen.on_move(state);
                }
                screen.list_mut().into_iter().for_each(|list| list.settle());
                let is_about_one_row =
                    action.leads_to_a_write() && !screen.takes_marked_rows(action);
                if is_about_one_row && screen.list_mut().is_some_and(|list| !list.select_marked()) {
                    return Response::Problem(
                        "Rows are marked, and this is for one row. Esc clears the marks."
                            .to_owned(),
                    );
                }
                let words = screen.words(state).filter(|_| !screen.takes_marked_rows(action));
                match words.and_then(|words| action.why_not(words)) {
                    Some(why) => Response::Problem(why),
                    None => screen.act(action, state),
                }
            }
        }
    }

    fn open(&mut self, overlay: Overlay) -> Response {
        self.overlay = Some(overlay);
        Response::Nothing
    }

    fn back(&mut self) -> Response {
        let (screen, state) = self.screen_mut();
        screen.step_back(state).unwrap_or(Response::Close)
    }

    fn copy(&mut self, text: String, what: &str) -> Response {
        if text.is_empty() {
            return Response::Problem("There is nothing to copy here.".to_owned());
        }
        if text.len() > MAX_COPIED {
            let size = human::bytes(text.len() as u64);
            return Response::Problem(format!(
                "{size} is more than a terminal's clipboard can hold; save it instead."
            ));
        }
        // A terminal never says whether it accepted the text, so this claims only that it was sent.
        self.remark(format!("Sent to the clipboard: {what}"), false);
        Response::Effect(Effect::Copy(text))
    }
}

/// Whether a form or a prompt has a use of its own for this key.
fn is_typing_key(key: KeyEvent) -> bool {
    !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
        && !matches!(key.code, KeyCode::F(_))
}
