//! Shows a plan, and is the only place in the console that applies one.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::plan_text;
use super::remedy::with_hint;
use crate::model::{Failure, Name, Operation, PlanFinding, Risk};
use crate::ops::GuardedPlan;
use crate::ops::write::{Draft, Intent};
use crate::text::human::capitalised;
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::message::{Effect, Execution};
use crate::tui::screens::screen::{Response, Screen};
use crate::tui::state::AppState;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::form::button;
use crate::tui::widgets::{Canvas, inset, paste, span, width};

/// A terminal that does not mark pastes sends a tab and a newline faster than fingers can.
const FASTEST_FINGERS: Duration = Duration::from_millis(15);

pub struct PlanScreen {
    connection: Name,
    intent: Intent,
    /// `None` while it is being planned, and if that has failed.
    draft: Option<Draft>,
    /// What planning is doing, or why it failed.
    activity: String,
    blockers: Vec<PlanFinding>,
    document: Document,
    /// The code of a risk while there is one to accept, and then the name that confirms the plan.
    typed: Input,
    focus: Focus,
    job_request: JobRequest,
}

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Cancel,
    Apply {
        tabbed_at: Option<Timestamp>,
    },
    /// Handed over, so that another Enter cannot start it twice.
    Spent,
}

impl PlanScreen {
    pub fn new(connection: &Name, intent: Intent) -> Self {
        Self {
            job_request: JobRequest::start(connection, Task::Draft(intent.clone())),
            connection: connection.clone(),
            intent,
            draft: None,
            activity: "Planning…".to_owned(),
            blockers: vec![],
            document: Document::default(),
            typed: Input::default(),
            focus: Focus::Cancel,
        }
    }

    fn show(&mut self, draft: Draft, blockers: Vec<PlanFinding>) {
        self.document = Document::default();
        plan_text::plan(&mut self.document, draft.plan(), Some(&blockers));
        (self.draft, self.blockers, self.focus) = (Some(draft), blockers, Focus::Cancel);
    }

    /// The plan, if nothing blocks it.
    fn applicable(&self) -> Option<&GuardedPlan> {
        self.draft.as_ref().map(|draft| draft.plan()).filter(|_| self.blockers.is_empty())
    }

    fn is_ruled_out(&self) -> bool {
        self.blockers.iter().any(|blocker| blocker.is_permanent)
    }

    /// The next risk to accept, unless something blocks the plan that cannot be accepted.
    fn blocking_risk(&self) -> Option<Risk> {
        let risks: Option<Vec<_>> = self.blockers.iter().map(PlanFinding::risk).collect();
        risks?.first().copied()
    }

    /// Those that only the run can meet, which need not be accepted.
    fn possible_risks(&self) -> impl Iterator<Item = Risk> {
        self.applicable()
            .into_iter()
            .flat_map(|plan| plan.cautions())
            .filter_map(PlanFinding::unaccepted_risk)
    }

    fn next_risk(&self) -> Option<Risk> {
        self.blocking_risk().or(self.possible_risks().next().filter(|_| !self.asks_for_name()))
    }

    fn takes_text(&self) -> bool {
        self.next_risk().is_some() || self.asks_for_name()
    }

    fn accept(&mut self, mut draft: Draft, risk: Risk) {
        draft.accept(&[risk]);
        let blockers = draft.plan().blockers();
        self.show(draft, blockers);
    }

    fn accept_typed_risk(&mut self) {
        if let Ok(risk) = self.typed.value().parse()
            && (self.blocking_risk() == Some(risk) || self.possible_risks().any(|it| it == risk))
            && let Some(draft) = self.draft.take()
        {
            self.typed.reset();
            self.accept(draft, risk);
        }
    }

    fn asks_for_name(&self) -> bool {
        self.applicable().is_some_and(GuardedPlan::needs_name)
    }

    fn is_confirmed(&self, plan: &GuardedPlan) -> bool {
        !plan.needs_name() || plan.is_confirmed_by(self.typed.value())
    }

    fn press(&mut self, state: &AppState) -> Response {
        if let Some(risk) = self.next_risk().filter(|_| !self.typed.value().is_empty()) {
            return Response::Problem(format!("Type {} to accept that, or Esc.", risk.code()));
        }
        let (Some(draft), Some(plan)) = (&self.draft, self.applicable()) else {
            return Response::Close;
        };
        let problem = match self.focus {
            Focus::Cancel if self.typed.value().is_empty() => return Response::Close,
            Focus::Spent => return Response::Nothing,
            Focus::Cancel => {
                "Nothing was changed. Press → to reach Apply, or Esc to cancel.".to_owned()
            }
            Focus::Apply { tabbed_at: Some(at) } if state.since(at) < FASTEST_FINGERS => {
                self.focus = Focus::Cancel;
                "That was typed as fast as a paste, so nothing was changed.".to_owned()
            }
            Focus::Apply { .. } if !self.is_confirmed(plan) => {
                format!("Type {} first.", plan.subject())
            }
            Focus::Apply { .. } => {
                let typed = plan.needs_name().then(|| self.typed.value().to_owned());
                let execution =
                    Execution { draft: draft.clone(), typed, intent: self.intent.clone() };
                self.focus = Focus::Spent;
                return Response::Effect(Effect::Execute(Box::new(execution)));
            }
        };
        Response::Problem(problem)
    }

    fn draw_prompt(&self, canvas: &mut Canvas, row: Rect, plan: &GuardedPlan) {
        let (theme, risk) = (canvas.theme, self.next_risk());
        let (badge, request, wanted) = match risk {
            Some(risk) if self.blockers.is_empty() => {
                ("", "Optional: to accept it, type ", risk.code())
            }
            Some(risk) => (" BLOCKED ", " To accept that, type ", risk.code()),
            None if plan.cluster().production => (" PRODUCTION ", " Type ", plan.subject()),
            None => (" NO UNDO ", " Type ", plan.subject()),
        };
        let prompt = vec![
            span(badge, theme.production),
            span(request, Style::new()),
            span(wanted, theme.strong),
            span(": ", Style::new()),
        ];
        let lengths = [Constraint::Max(width(&prompt)), Constraint::Min(12)];
        let [left, field] = Layout::horizontal(lengths).areas(row);
        canvas.line(left, prompt);
        canvas.input(field, &self.typed, true);
        let is_done = risk.is_none() && self.is_confirmed(plan);
        canvas.buffer.set_style(field, if is_done { theme.ok } else { theme.selected });
    }

    fn draw_buttons(&self, canvas: &mut Canvas, row: Rect) {
        let mut spans =
            vec![button(canvas, "Cancel", self.focus == Focus::Cancel), Span::raw("  ")];
        spans.push(match self.applicable() {
            Some(plan) => button(canvas, &apply_label(plan), self.focus != Focus::Cancel),
            None if self.is_ruled_out() => {
                span("weir cannot apply this plan.", canvas.theme.warning)
            }
            None => span("It cannot be applied now.", canvas.theme.warning),
        });
        let room =
            canvas.line_right(row, vec![span("Nothing has been changed.", canvas.theme.muted)]);
        if width(&spans) > room.width {
            canvas.clear(row);
        }
        canvas.line(row, spans);
    }
}

/// It says what a flag would have said on the command line.
fn apply_label(plan: &GuardedPlan) -> String {
    match (&plan.operation, plan.affected.len()) {
        (seeks, _) if seeks.seeks().any(|it| it.had_members && it.hooks.is_none()) => {
            format!(
                "Apply once {} stopped",
                if seeks.steps().len() > 1 { "they have" } else { "it has" }
            )
        }
        (seeks, _) if seeks.seeks().any(|it| it.had_members) => "Stop, seek and start".to_owned(),
        (drop, _) if drop.is_drop() && plan.undoes.is_none() => "Save and drop".to_owned(),
        (Operation::Copy(_), count @ 2..) => format!("Apply, for all {count} consumers"),
        (Operation::QueueScan(scan), _) if scan.is_temporary() => "Fetch and look".to_owned(),
        (Operation::QueueScan(scan), count @ 2..) if scan.subscription.is_some() => {
            format!("Apply, for all {count} consumers")
        }
        (Operation::QueueScan(scan), _) if scan.is_browse() => "Lease and look".to_owned(),
        (Operation::Reshard(_), _) => "Apply permanently".to_owned(),
        _ if plan.loses_data => format!("{} permanently", capitalised(plan.action())),
        _ => "Apply".to_owned(),
    }
}

impl Screen for PlanScreen {
    fn title(&self) -> String {
        "plan".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(plan) = self.draft.as_ref().map(Draft::plan) else {
            return canvas.placeholder(area, &self.activity);
        };
        canvas.take_paragraph(&mut area, 2, &plan.title, canvas.theme.strong);
        let rows = [1, 0, 1, u16::from(self.takes_text()), 1];
        let mut rows = rows.map(Constraint::Length);
        rows[1] = Constraint::Fill(1);
        let [top, body, bottom, name, buttons] = Layout::vertical(rows).areas(area);
        canvas.rule(top, vec![]);
        self.document.draw(canvas, body);
        let more = self.document.rows_below();
        let more = (more > 0).then(|| span(format!("↓ {more} more"), canvas.theme.accent));
        canvas.rule(bottom, more.into_iter().collect());
        if self.takes_text() {
            self.draw_prompt(canvas, inset(name), plan);
        }
        self.draw_buttons(canvas, inset(buttons));
    }

    fn act(&mut self, action: Action, _state: &AppState) -> Response {
        match action {
            Action::Refresh => *self = Self::new(&self.connection, self.intent.clone()),
            _ => _ = self.document.act(action),
        }
        Response::Nothing
    }

    fn on_input(&mut self, event: &Event, state: &AppState) -> Option<Response> {
        let key = event.as_key_event();
        let is_plain = key.is_some_and(|key| {
            key.modifiers.difference(crossterm::event::KeyModifiers::SHIFT).is_empty()
        });
        let can_apply = self.applicable().is_some() && self.focus != Focus::Spent;
        match (event, key.map(|key| key.code)) {
            (_, Some(KeyCode::Esc)) => return Some(Response::Close),
            // Keys typed ahead of the plan must not land on it.
            (_, Some(KeyCode::Enter)) if self.draft.is_none() => {}
            (_, Some(KeyCode::Enter)) => return Some(self.press(state)),
            (_, Some(KeyCode::Tab | KeyCode::BackTab | KeyCode::Left | KeyCode::Right))
                if !can_apply => {}
            (_, Some(KeyCode::Right)) => self.focus = Focus::Apply { tabbed_at: None },
            (_, Some(KeyCode::Tab | KeyCode::BackTab)) if self.focus == Focus::Cancel => {
                self.focus = Focus::Apply { tabbed_at: Some(state.now) };
            }
            (_, Some(KeyCode::Tab | KeyCode::BackTab | KeyCode::Left)) => {
                self.focus = Focus::Cancel
            }
            (Event::Paste(text), _) if self.takes_text() => paste(&mut self.typed, text),
            (_, Some(KeyCode::Char(_) | KeyCode::Backspace)) if is_plain && self.takes_text() => {
                self.typed.handle_event(event);
            }
            _ => return None,
        }
        self.accept_typed_risk();
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(match self.draft {
            Some(_) => &[("← →", "choose"), ("enter", "press"), ("↓ ↑", "scroll"), ("esc", "back")],
            None => &[("esc", "back")],
        })
    }

    fn command(&self, _state: &AppState) -> Option<String> {
        let draft = self.draft.as_ref().filter(|_| !self.is_ruled_out())?;
        Some(crate::text::shell::command_lines(&crate::args::command(draft, None)))
    }

    fn copy(&self, _state: &AppState) -> Vec<String> {
        let title =
            self.draft.iter().map(|draft| crate::text::escape(&draft.plan().title).into_owned());
        title.chain(self.document.text()).collect()
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        match event {
            JobEvent::Drafting(activity) => self.activity = format!("{activity}…"),
            // The button says that it is for all the consumers.
            JobEvent::Drafted(Ok(draft)) => self.accept((*draft).clone(), Risk::SeveralConsumers),
            JobEvent::Drafted(Err(failure)) => {
                self.activity = with_hint(&capitalised(&failure.to_string()), failure.remedy)
            }
            _ => {}
        }
        Response::Nothing
    }

    fn on_failure(&mut self, failure: Failure) -> Response {
        if let Some(draft) = self.draft.take() {
            self.show(
                draft,
                vec![PlanFinding::blocker("refused", capitalised(&failure.to_string()))],
            );
        }
        Response::Nothing
    }

    fn leads_to_a_write(&self) -> bool {
        true
    }
}
