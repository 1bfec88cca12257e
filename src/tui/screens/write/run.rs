//! One run: its progress while it goes, then its receipt and what has come of it.

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{account, copy, plan};
use crate::model::{Name, Plan, Receipt, Status, Work};
use crate::ops::write::{Control, FollowUp, Intent, Pulse, follow_up};
use crate::ops::{Entry, Stage};
use crate::text::human::grouped;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::message::Effect;
use crate::tui::runs::OwnRun;
use crate::tui::screens::causes::CausesScreen;
use crate::tui::screens::messages::Messages;
use crate::tui::screens::{Response, Screen};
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
struct Known<'a> {
    plan: &'a Plan,
    own: Option<&'a OwnRun>,
    entry: Option<&'a Entry>,
}

impl<'a> Known<'a> {
    fn of(id: &str, estate: &'a Estate) -> Option<Self> {
        let entry = estate.runs.entry(id).map(|entry| &**entry);
        // Another process may have resumed it since.
        let is_latest = |own: &&OwnRun| {
            let resumed = entry.and_then(|entry| entry.resumed.last()).map(|(at, _)| *at);
            own.ended.is_none() || own.ended >= resumed
        };
        let own = estate.runs.own(id).filter(is_latest);
        Some(Self {
            plan: entry.map(|entry| &entry.plan).or(own.map(|own| &own.plan))?,
            own,
            entry,
        })
    }

    fn going(&self) -> Option<&'a Pulse> {
        self.own.filter(|own| own.ended.is_none()).map(|own| &own.pulse)
    }

    fn ending(&self) -> Option<(Timestamp, &'a Receipt)> {
        match (self.own, self.entry.map(|entry| &entry.stage)) {
            (Some(own), _) => own.ended.zip(own.pulse.receipt.as_ref()),
            (None, Some(Stage::Ended(at, receipt))) => Some((*at, receipt)),
            _ => None,
        }
    }

    fn follow_up(&self, estate: &Estate) -> Option<FollowUp> {
        let (Work::Seek(work), (ended, receipt)) = (&self.plan.work, self.ending()?) else {
            return None;
        };
        let has_moved =
            matches!(receipt.status, Status::Applied | Status::Partial) && !work.moves.is_empty();
        let link = estate.link(&self.plan.site.connection)?;
        let fresh = link.snapshot.iter().filter(|snapshot| snapshot.swept_at > ended);
        let reports = fresh.flat_map(|snapshot| &snapshot.consumers).map(|report| &**report);
        let reports: Vec<_> =
            reports.filter(|report| report.consumer.name == work.consumer).collect();
        (has_moved && estate.since(ended) < FOLLOWED_FOR).then(|| follow_up(work, &reports))
    }

    /// After a refusal the same again, and after one record as a trial, the rest.
    fn sequel(&self) -> Option<(&'static str, Intent)> {
        match (&self.own?.intent, self.ending()?.1.status) {
            (intent, Status::Refused) => Some(("plan again", intent.clone())),
            (Intent::Redrive(trial), Status::Applied) if trial.copy.request.limit == Some(1) => {
                let mut rest = trial.clone();
                rest.copy.request.limit = None;
                Some(("plan the rest", Intent::Redrive(rest)))
            }
            _ => None,
        }
    }

    /// The queue whose messages this console has leased in this run, and can show.
    fn browsed(&self) -> Option<&'a Name> {
        let has_seen =
            !matches!(self.own?.pulse.receipt.as_ref()?.status, Status::Failed | Status::Refused);
        match &self.plan.work {
            Work::Pass(pass) if pass.redrive.is_none() && has_seen => Some(&pass.queue),
            _ => None,
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        match self.going() {
            Some(pulse) if pulse.written.is_some() => {
                vec![
                    (Action::Pause, if pulse.paused { "go on" } else { "pause" }),
                    (Action::Cancel, "cancel"),
                ]
            }
            Some(_) => vec![(Action::Cancel, "cancel")],
            None if self.browsed().is_some() => {
                vec![(Action::Open, "messages"), (Action::View, "causes")]
            }
            None => {
                let sequel = self.sequel().map(|(label, _)| (Action::Open, label));
                sequel.into_iter().chain(self.entry.into_iter().flat_map(remedies)).collect()
            }
        }
    }
}

pub fn remedies(entry: &Entry) -> impl Iterator<Item = (Action, &'static str)> {
    let undo = entry.is_undoable().then_some((Action::Undo, "undo"));
    undo.into_iter().chain(entry.is_resumable().then_some((Action::Resume, "resume")))
}

/// Pauses, cancels, undoes or resumes the run `id`.
pub fn act(action: Action, id: &str, estate: &Estate) -> Response {
    let Some(known) = Known::of(id, estate) else { return Response::Nothing };
    let steer = |control| Response::Effect(Effect::Steer(id.to_owned(), control));
    let connection = &known.plan.site.connection;
    match (action, known.going(), known.entry) {
        (Action::Pause, Some(pulse), _) => {
            steer(if pulse.paused { Control::Go } else { Control::Pause })
        }
        (Action::Cancel, Some(_), _) => steer(Control::Cancel),
        (Action::Cancel, None, _) => {
            Response::Problem("This console is not running it.".to_owned())
        }
        (Action::Undo, ..) => plan(connection, Intent::Undo { id: id.to_owned(), wait: true }),
        (Action::Resume, None, Some(entry)) if entry.is_resumable() => copy::resume(entry),
        (Action::Resume, ..) => {
            Response::Problem("Only a copy that has stopped short can be resumed.".to_owned())
        }
        (Action::Open, ..) if let Some(queue) = known.browsed() => {
            Response::Open(Box::new(Messages::leased(connection, queue)))
        }
        (Action::View, ..) if let Some(queue) = known.browsed() => {
            Response::Open(Box::new(CausesScreen::new(connection, queue)))
        }
        (Action::Open, ..) => {
            known.sequel().map_or(Response::Nothing, |(_, intent)| plan(connection, intent))
        }
        _ => Response::Nothing,
    }
}

fn draw_progress(canvas: &mut Canvas, area: &mut Rect, pulse: &Pulse) {
    let style = if pulse.paused { canvas.theme.warning } else { canvas.theme.accent };
    canvas.take_paragraph(area, 3, &pulse.phase, style);
    if let Some(written) = pulse.written {
        let width = usize::from(area.width.saturating_sub(52)).clamp(8, 60);
        let mut spans =
            pulse.fraction.map(|fraction| gauge(canvas, fraction, width)).unwrap_or_default();
        let figures = [format!("{} written", grouped(written))].into_iter().chain(pulse.pace());
        spans.extend(figures.map(|figure| span(format!("   {figure}"), Style::new())));
        canvas.line(inset(take_top(area, 1)), spans);
    }
    canvas.rule(take_top(area, 1), vec![]);
}

impl Screen for RunScreen {
    fn title(&self) -> String {
        format!("run {}", self.id)
    }

    fn refresh(&mut self, estate: &Estate) {
        let Some(known) = Known::of(&self.id, estate) else { return };
        let mut document = Document::default();
        if let Some((_, receipt)) = known.ending() {
            account::receipt(&mut document, receipt);
        }
        if let Some(FollowUp { is_past, text }) = known.follow_up(estate) {
            account::labelled(
                &mut document,
                if is_past { account::OK } else { WARNING },
                "since then",
                &text,
            );
        }
        if let Some(entry) = known.entry.filter(|_| known.going().is_none()) {
            let history = entry.history(&estate.timezone).into_iter().skip(1);
            history.for_each(|(label, text)| account::labelled(&mut document, MUTED, label, &text));
        }
        document.heading("The plan", "");
        account::plan(&mut document, known.plan, None);
        self.document = document.scrolled_like(&self.document);
        self.actions = known.actions();
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(known) = Known::of(&self.id, canvas.estate) else {
            return canvas.placeholder(area, "This run is no longer in the journal.");
        };
        canvas.take_paragraph(&mut area, 2, &known.plan.title, canvas.theme.strong);
        canvas.rule(take_top(&mut area, 1), vec![]);
        if let Some(pulse) = known.going() {
            draw_progress(canvas, &mut area, pulse);
        }
        self.document.draw(canvas, area);
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.actions.clone()
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        if self.document.act(action) { Response::Nothing } else { act(action, &self.id, estate) }
    }

    fn copy(&self, _estate: &Estate) -> Vec<String> {
        self.document.text().collect()
    }

    fn command(&self, _estate: &Estate) -> Option<String> {
        Some(format!("weir journal {}", self.id))
    }

    fn run_id(&self) -> Option<&str> {
        Some(&self.id)
    }
}

pub fn outcome_style(entry: &Entry, canvas: &Canvas) -> Style {
    match &entry.stage {
        Stage::Running => canvas.theme.accent,
        Stage::Interrupted => canvas.theme.warning,
        Stage::Ended(_, receipt) => account::ink(receipt.status)(canvas.theme),
    }
}
