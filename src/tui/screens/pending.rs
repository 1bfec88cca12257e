//! A group's pending entries: who holds them, for how long, and how often they were delivered.

use std::collections::HashSet;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::message_rows;
use super::record::RecordScreen;
use super::screen::{Response, Screen, TraceSubject, has_list};
use super::write;
use crate::columns::{Kind, SortKey};
use crate::model::{ConsumerKey, Failure, PendingOwner, PendingQuery};
use crate::ops::PendingRow;
use crate::text::human::{self, grouped};
use crate::text::shell;
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};

const VALUE_CHARACTERS: usize = 300;
const OWNERS_NAMED: usize = 6;

pub struct PendingScreen {
    key: ConsumerKey,
    list: List<PendingRow>,
    owners: Vec<PendingOwner>,
    /// A sentence on how many there are, or why that is unknown. `None` until the first answer.
    summary: Option<Result<String, Failure>>,
    job_request: JobRequest,
}

impl Row for PendingRow {
    type Key = String;

    fn key(&self) -> String {
        self.entry.id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.entry.id, &self.entry.owner]
    }

    fn summary(&self) -> String {
        let (entry, idle) = (&self.entry, human::duration(self.entry.idle));
        format!(
            "{} is held by {} for {idle}, after {} deliveries",
            entry.id, entry.owner, entry.deliveries
        )
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

fn query(key: &ConsumerKey) -> PendingQuery {
    PendingQuery { group: key.name.clone(), stream: key.stream.clone(), ..PendingQuery::default() }
}

impl PendingScreen {
    pub fn new(key: ConsumerKey) -> Self {
        type Col = Column<PendingRow>;
        let columns = vec![
            Col::plain("entry", Kind::Word, |r| r.entry.id.clone()),
            Col::named("consumer", Kind::Name(10), |r| &r.entry.owner),
            Col::plain("held for", Kind::Figure, |r| human::duration(r.entry.idle))
                .sorted(|r| SortKey::number(Some(r.entry.idle.as_secs()))),
            Col::plain("deliveries", Kind::Figure, |r| grouped(r.entry.deliveries))
                .sorted(|r| SortKey::number(Some(r.entry.deliveries))),
            Col::plain("value", Kind::Prose(16), |r| r.preview(VALUE_CHARACTERS)),
        ];
        let job_request = JobRequest::start(&key.connection, Task::Pending(query(&key)));
        Self { key, list: List::new(columns), owners: vec![], summary: None, job_request }
    }
}

impl Screen for PendingScreen {
    has_list!();

    fn title(&self) -> String {
        format!("pending of {}", self.key.name)
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        match &self.summary {
            None => return canvas.placeholder(area, "Asking for its pending entries…"),
            Some(Err(failure)) => canvas.take_paragraph(
                &mut area,
                2,
                &human::capitalised(&failure.to_string()),
                canvas.theme.critical,
            ),
            Some(Ok(summary)) => canvas.take_paragraph(&mut area, 1, summary, canvas.theme.strong),
        }
        let owner = |it: &PendingOwner| {
            format!(
                "{} holds {}, idle for {}",
                it.name,
                grouped(it.pending),
                human::duration(it.idle)
            )
        };
        let owners = Vec::from_iter(self.owners.iter().take(OWNERS_NAMED).map(owner));
        let more = (self.owners.len() > OWNERS_NAMED)
            .then(|| format!("; and {} more", self.owners.len() - OWNERS_NAMED));
        canvas.take_paragraph(
            &mut area,
            3,
            &(owners.join("; ") + &more.unwrap_or_default()),
            Style::new(),
        );
        let message = self.list.selected().and_then(|row| row.message.as_ref());
        let preview = Constraint::Length(message.map_or(0, |_| (area.height / 4).min(10)));
        let [table, preview] = Layout::vertical([Constraint::Fill(1), preview]).areas(area);
        self.list.draw(canvas, table, "");
        message.inspect(|message| message_rows::draw_preview(canvas, preview, message));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let actions = [
            (Action::Open, "record"),
            (Action::Claim, "claim"),
            (Action::Acknowledge, "acknowledge"),
        ];
        if self.list.is_empty() { vec![] } else { actions.into() }
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        matches!(action, Action::Claim | Action::Acknowledge)
    }

    fn act(&mut self, action: Action, _state: &AppState) -> Response {
        let marked = Vec::from_iter(self.list.marked().map(|row| row.entry.clone()));
        let Some(row) = self.list.choose() else { return Response::Nothing };
        match (action, &row.message) {
            (Action::Open, Some(message)) => Response::Open(Box::new(RecordScreen::among(
                &self.key.connection,
                vec![message.clone()],
                message,
            ))),
            (Action::Open, None) => {
                Response::Problem("The stream no longer has this entry.".to_owned())
            }
            (Action::Claim | Action::Acknowledge, _) => {
                let has_marks = !marked.is_empty();
                let chosen = if has_marks { marked } else { vec![row.entry.clone()] };
                // The consumer that was heard from last is the likeliest to be alive.
                let holders = HashSet::<_>::from_iter(chosen.iter().map(|it| &it.owner));
                let heir = self
                    .owners
                    .iter()
                    .filter(|it| !holders.contains(&it.name))
                    .min_by_key(|it| it.idle);
                let heir = (action == Action::Claim).then(|| heir.map_or("", |it| &it.name));
                write::pending::open(
                    &self.key.connection,
                    query(&self.key),
                    &chosen,
                    has_marks,
                    heir,
                )
            }
            _ => Response::Nothing,
        }
    }

    fn trace_subject(&self) -> TraceSubject {
        TraceSubject::of(self.list.selected().and_then(|row| row.message.as_ref()))
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let stream =
            Vec::from_iter(self.key.stream.iter().flat_map(|it| shell::flag("--stream", it)));
        let words = ["pending"]
            .into_iter()
            .chain(stream.iter().map(String::as_str))
            .chain(["--", &self.key.name]);
        Some(state.command(&Vec::from_iter(words), Some(&self.key.connection)))
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        if let JobEvent::Pending(answer) = event {
            self.summary = Some(answer.map(|pending| {
                let summary = pending.summary();
                self.owners = pending.lists.into_iter().flat_map(|list| list.owners).collect();
                self.list.set_rows(pending.rows);
                summary
            }));
        }
        Response::Nothing
    }
}
