//! One run: its progress while it goes, then its receipt and what has come of it.

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{copy, plan, plan_text};
use crate::model::{Control, Operation, Receipt, RunProgress, RunStatus, SeekOperation};
use crate::ops::write::{FollowUp, Intent, follow_up};
use crate::ops::{GuardedPlan, JournalEntry, ReadRequest, RecordSource, Stage};
use crate::text::human::{self, grouped};
use crate::tui::action::Action;
use crate::tui::message::Effect;
use crate::tui::runs::OwnRun;
use crate::tui::screens::route::Route;
use crate::tui::screens::screen::{Response, Screen};
use crate::tui::state::AppState;
use crate::tui::widgets::document::{Document, MUTED, WARNING};
use crate::tui::widgets::scan::gauge;
use crate::tui::widgets::{Canvas, inset, span, take_top};

/// After this long, where a consumer is says nothing about the seek.
const FOLLOWED_FOR: std::time::Duration = std::time::Duration::from_secs(3600);

pub struct RunScreen {
    id: String,
    document: Document,
    actions: Vec<(Action, &'static str)>,
}

impl RunScreen {
    pub fn new(id: String) -> Self {
        Self { id, document: Document::default(), actions: vec![] }
    }
}

/// What the console and the journal know of a run. The journal may be a moment behind.
struct RunView<'a> {
    plan: &'a GuardedPlan,
    own: Option<&'a OwnRun>,
    entry: Option<&'a JournalEntry>,
}

impl<'a> RunView<'a> {
    fn of(id: &str, state: &'a AppState) -> Option<Self> {
        let entry = state.runs.entry(id).map(|entry| &**entry);
        // Another process may have resumed it since.
        let is_latest = |own: &&OwnRun| {
            let resumed = entry.and_then(|entry| entry.resumed.last()).map(|(at, _)| *at);
            own.ended.is_none() || own.ended >= resumed
        };
        let own = state.runs.own(id).filter(is_latest);
        Some(Self {
            plan: entry.map(|entry| &entry.plan).or(own.map(|own| &own.plan))?,
            own,
            entry,
        })
    }

    fn running(&self) -> Option<&'a RunProgress> {
        self.own.filter(|own| own.ended.is_none()).map(|own| &own.progress)
    }

    fn ending(&self) -> Option<(Timestamp, &'a Receipt)> {
        match (self.own, self.entry.map(|entry| &entry.stage)) {
            (Some(own), _) => own.ended.zip(own.progress.receipt.as_ref()),
            (None, Some(Stage::Ended(at, receipt))) => Some((*at, receipt)),
            _ => None,
        }
    }

    fn follow_up(&self, operation: &SeekOperation, state: &AppState) -> Option<FollowUp> {
        let (ended, receipt) = self.ending()?;
        let was_made = self.entry?.steps_to_undo().any(
            |(_, step)| matches!(step, Operation::Seek(it) if it.consumer == operation.consumer),
        );
        let has_moved = matches!(receipt.status, RunStatus::Applied | RunStatus::Partial)
            && was_made
            && !operation.moves.is_empty();
        let connection = state.connection(&self.plan.cluster().connection)?;
        let fresh =
            connection.assessment.iter().filter(|assessment| assessment.fully_refreshed_at > ended);
        let reports = fresh.flat_map(|assessment| &assessment.consumers).map(|report| &**report);
        let reports: Vec<_> =
            reports.filter(|report| report.consumer.name == operation.consumer).collect();
        (has_moved && state.since(ended) < FOLLOWED_FOR).then(|| follow_up(operation, &reports))
    }

    /// What to plan next: the same again after a refusal, or the rest after a trial of one record.
    fn next_plan(&self) -> Option<(&'static str, Intent)> {
        match (&self.own?.intent, self.ending()?.1.status) {
            (intent, RunStatus::Refused) => Some(("plan again", intent.clone())),
            (Intent::Redrive(trial), RunStatus::Applied)
                if trial.copy.request.limit == Some(1) && trial.file.is_none() =>
            {
                let mut rest = trial.clone();
                rest.copy.request.limit = None;
                Some(("plan the rest", Intent::Redrive(rest)))
            }
            _ => None,
        }
    }

    /// A read of the messages that this console has seen in this run.
    fn browsed(&self) -> Option<ReadRequest> {
        let has_seen = !matches!(
            self.own?.progress.receipt.as_ref()?.status,
            RunStatus::Failed | RunStatus::Refused
        );
        match &self.plan.operation {
            Operation::QueueScan(scan) if has_seen => {
                let source = RecordSource::Memory(self.own?.progress.browsed.clone()?);
                let holds_failures =
                    matches!(&self.own?.intent, Intent::Browse(it) if it.holds_failures);
                Some(ReadRequest { source, holds_failures, ..ReadRequest::new(scan.queue.clone()) })
            }
            _ => None,
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        match self.running() {
            Some(progress) if progress.written.is_some() => {
                vec![
                    (Action::Pause, if progress.paused { "continue" } else { "pause" }),
                    (Action::Cancel, "cancel"),
                ]
            }
            Some(_) => vec![(Action::Cancel, "cancel")],
            None if self.browsed().is_some() => {
                vec![(Action::Open, "messages"), (Action::View, "causes")]
            }
            None => {
                let next_plan = self.next_plan().map(|(label, _)| (Action::Open, label));
                next_plan.into_iter().chain(self.entry.into_iter().flat_map(remedies)).collect()
            }
        }
    }
}

/// Where a look into a queue leads once it has seen all that it was to. Otherwise its receipt says why not.
pub fn after_browse(id: &str, state: &AppState) -> Option<Route> {
    let run = RunView::of(id, state)
        .filter(|run| run.ending().is_some_and(|(_, it)| it.status.is_success()))?;
    let (connection, request) = (run.plan.cluster().connection.clone(), run.browsed()?.into());
    Some(match &run.own?.intent {
        Intent::Browse(browse) if browse.for_causes => Route::Causes { connection, request },
        _ => Route::Received { connection, request },
    })
}

pub fn remedies(entry: &JournalEntry) -> impl Iterator<Item = (Action, &'static str)> {
    let undo = entry.is_undoable().then_some((Action::Undo, "undo"));
    undo.into_iter().chain(entry.is_resumable().then_some((Action::Resume, "resume")))
}

/// Pauses, cancels, undoes or resumes the run `id`.
pub fn act(action: Action, id: &str, state: &AppState) -> Response {
    let Some(run) = RunView::of(id, state) else { return Response::Nothing };
    let send = |control| Response::Effect(Effect::Control(id.to_owned(), control));
    let connection = &run.plan.cluster().connection;
    match (action, run.running(), run.entry) {
        (Action::Pause, Some(progress), _) => {
            send(if progress.paused { Control::Go } else { Control::Pause })
        }
        (Action::Cancel, Some(_), _) => send(Control::Cancel),
        (Action::Cancel, None, _) => {
            Response::Problem("This console is not running it.".to_owned())
        }
        (Action::Undo, ..) => plan(connection, Intent::Undo { id: id.to_owned(), wait: true }),
        (Action::Resume, None, Some(entry)) if entry.is_resumable() => copy::resume(entry),
        (Action::Resume, ..) => {
            Response::Problem("Only a copy that did not finish can be resumed.".to_owned())
        }
        (Action::Open, ..) if let Some(queue) = run.browsed() => {
            Response::Go(Route::Received { connection: connection.clone(), request: queue.into() })
        }
        (Action::View, ..) if let Some(queue) = run.browsed() => {
            Response::Go(Route::Causes { connection: connection.clone(), request: queue.into() })
        }
        (Action::Open, ..) => {
            run.next_plan().map_or(Response::Nothing, |(_, intent)| plan(connection, intent))
        }
        _ => Response::Nothing,
    }
}

fn draw_progress(canvas: &mut Canvas, area: &mut Rect, progress: &RunProgress) {
    let style = if progress.paused { canvas.theme.warning } else { canvas.theme.accent };
    canvas.take_paragraph(area, 3, &progress.phase, style);
    progress
        .stopped
        .iter()
        .take(2)
        .for_each(|text| canvas.take_paragraph(area, 2, text, canvas.theme.warning));
    if let Some(written) = progress.written {
        let width = usize::from(area.width.saturating_sub(52)).clamp(8, 60);
        let mut spans =
            progress.fraction.map(|fraction| gauge(canvas, fraction, width)).unwrap_or_default();
        let figures =
            [format!("{} written", grouped(written))].into_iter().chain(human::pace(progress));
        spans.extend(figures.map(|figure| span(format!("   {figure}"), Style::new())));
        canvas.line(inset(take_top(area, 1)), spans);
    }
    canvas.rule(take_top(area, 1), vec![]);
}

impl Screen for RunScreen {
    fn title(&self) -> String {
        format!("run {}", self.id)
    }

    fn refresh(&mut self, state: &AppState) {
        let Some(run) = RunView::of(&self.id, state) else { return };
        let mut document = Document::default();
        if let Some((_, receipt)) = run.ending() {
            plan_text::receipt(&mut document, receipt);
        }
        for FollowUp { is_past, text } in
            run.plan.operation.seeks().filter_map(|it| run.follow_up(it, state))
        {
            plan_text::labelled(
                &mut document,
                if is_past { plan_text::OK } else { WARNING },
                "since then",
                &text,
            );
        }
        if let Some(entry) = run.entry.filter(|_| run.running().is_none()) {
            let history = entry.history(&state.timezone).into_iter().skip(1);
            history
                .for_each(|(label, text)| plan_text::labelled(&mut document, MUTED, label, &text));
        }
        document.heading("The plan", "");
        plan_text::plan(&mut document, run.plan, None);
        self.document = document.scrolled_like(&self.document);
        self.actions = run.actions();
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(run) = RunView::of(&self.id, canvas.state) else {
            return canvas.placeholder(area, "This run is no longer in the journal.");
        };
        canvas.take_paragraph(&mut area, 2, &run.plan.title, canvas.theme.strong);
        canvas.rule(take_top(&mut area, 1), vec![]);
        if let Some(progress) = run.running() {
            draw_progress(canvas, &mut area, progress);
        }
        self.document.draw(canvas, area);
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.actions.clone()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        if self.document.act(action) { Response::Nothing } else { act(action, &self.id, state) }
    }

    fn copy(&self, _state: &AppState) -> Vec<String> {
        self.document.text().collect()
    }

    fn command(&self, _state: &AppState) -> Option<String> {
        Some(format!("weir journal {}", self.id))
    }

    fn run_id(&self) -> Option<&str> {
        Some(&self.id)
    }
}

pub fn outcome_style(entry: &JournalEntry, canvas: &Canvas) -> Style {
    match &entry.stage {
        Stage::Running => canvas.theme.accent,
        Stage::Interrupted => canvas.theme.warning,
        Stage::Ended(_, receipt) => plan_text::status_style(receipt.status)(canvas.theme),
    }
}
