//! A queue's tasks: why they fail, and how near each is to being given up.

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::consumer_panel;
use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen, has_list};
use super::write;
use crate::columns::{Kind, SortKey};
use crate::model::{ConsumerKey, Failure, Name, QueuedTask, TaskListing, Vocabulary};
use crate::text::{human, tasks as words};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

const CAUSES_NAMED: usize = 5;

pub struct TasksScreen {
    key: ConsumerKey,
    report: Option<ConsumerRow>,
    list: List<QueuedTask>,
    /// `None` until the first answer.
    listing: Option<Result<TaskListing, Failure>>,
    job_request: JobRequest,
}

impl Row for QueuedTask {
    type Key = Name;

    fn key(&self) -> Name {
        self.id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.id, self.state.cause(), &self.target]
    }

    fn summary(&self) -> String {
        format!(
            "{} to {}: {}, attempts {}",
            self.id,
            self.target,
            self.state.cause(),
            words::attempts(self)
        )
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl TasksScreen {
    pub fn new(key: ConsumerKey) -> Self {
        type Col = Column<QueuedTask>;
        let timed = |title,
                     text: fn(&QueuedTask, Timestamp) -> String,
                     time: fn(&QueuedTask) -> Option<Timestamp>| {
            let column = Col::new(title, Kind::Figure, move |it, canvas| {
                span(text(it, canvas.state.now), Style::new())
            });
            column.sorted(move |it| SortKey::number(time(it).map(Timestamp::as_second)))
        };
        let columns = vec![
            Col::named("task", Kind::Name(10), |it| &it.id),
            Col::named("cause", Kind::Word, |it| it.state.cause()).styled(|it, canvas| {
                if it.state.is_failing() { canvas.theme.warning } else { Style::new() }
            }),
            Col::plain("attempts", Kind::Figure, words::attempts)
                .sorted(|it| SortKey::number(Some(it.attempts))),
            timed("age", words::age, |it| Some(it.since)).spare(1),
            timed("next", words::next_attempt, |it| Some(it.next_attempt)),
            timed("given up", words::given_up, |it| it.given_up_at),
            Col::named("target", Kind::Prose(16), |it| &it.target).spare(2),
        ];
        let job_request = JobRequest::start(&key.connection, Task::Tasks(key.name.clone()));
        Self { key, report: None, list: List::new(columns), listing: None, job_request }
    }
}

impl Screen for TasksScreen {
    has_list!();

    fn title(&self) -> String {
        format!("tasks of {}", self.key.name)
    }

    fn refresh(&mut self, state: &AppState) {
        self.report = state.consumer(&self.key).cloned();
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        if let Some(report) = &self.report {
            canvas.rule(take_top(&mut area, 1), consumer_panel::title(canvas, report));
            canvas.take_paragraph(&mut area, 3, &report.reason, Style::new());
            let used = canvas.facts(
                Rect { height: area.height.min(2), ..inset(area) },
                &consumer_panel::facts(report),
            );
            take_top(&mut area, used + 1);
        }
        match &self.listing {
            None => return canvas.placeholder(area, "Listing its tasks…"),
            Some(Err(failure)) => canvas.take_paragraph(
                &mut area,
                2,
                &human::capitalised(&failure.to_string()),
                canvas.theme.critical,
            ),
            Some(Ok(listing)) => {
                let causes = human::list(listing.causes.iter().map(words::cause), CAUSES_NAMED);
                let causes =
                    if causes.is_empty() { causes } else { format!(" By cause: {causes}.") };
                canvas.take_paragraph(
                    &mut area,
                    2,
                    &(words::extent(listing) + &causes),
                    canvas.theme.strong,
                );
            }
        }
        self.list.draw(canvas, area, "");
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.report.as_ref().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let own = [(Action::Restart, "run now"), (Action::Drop, "delete")]
            .into_iter()
            .filter(|_| !self.list.is_empty());
        own.chain(
            self.report
                .iter()
                .flat_map(rows::actions)
                .filter(|(action, _)| *action != Action::Open),
        )
        .collect()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        matches!(action, Action::Restart | Action::Drop)
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        let marked = Vec::from_iter(self.list.marked().map(|task| task.id.clone()));
        match (action, &self.report) {
            (Action::Restart | Action::Drop, _) => {
                self.list.choose().map_or(Response::Nothing, |task| {
                    write::tasks::open(action, &self.key, task, marked)
                })
            }
            (Action::Open, _) | (_, None) => Response::Nothing,
            (_, Some(report)) => rows::act(action, report, None, state),
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["tasks", "show", "--", &self.key.name], Some(&self.key.connection)))
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        if let JobEvent::Tasks(answer) = event {
            self.listing = Some(answer.map(|list| {
                self.list.set_rows(list.tasks);
                list.listing
            }));
        }
        Response::Nothing
    }
}
