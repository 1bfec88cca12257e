//! The open transactions of every cluster, oldest first, with the command that aborts each.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows;
use super::screen::{Response, Screen, has_list};
use crate::columns::transaction::{self as columns, TransactionRow};
use crate::model::{Failure, Name};
use crate::text::phrase::about_connection;
use crate::text::transaction::{self, ABORT_RISK};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, span, take_top};

pub struct Transactions {
    list: List<TransactionRow>,
    /// What could not be asked. `None` until the first answer.
    problems: Option<Vec<String>>,
    job_request: JobRequest,
}

impl Row for TransactionRow {
    type Key = (Name, i64);

    fn key(&self) -> Self::Key {
        (self.connection.clone(), self.transaction.producer_id)
    }

    fn terms(&self) -> Vec<&str> {
        let streams = self.transaction.partitions.iter().map(|it| &it.stream);
        streams
            .chain(self.transaction.id.value())
            .chain([&self.connection])
            .map(|it| &**it)
            .collect()
    }

    /// What is worth copying is the command.
    fn summary(&self) -> String {
        self.transaction.abort_commands.join(" && ")
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

impl Transactions {
    pub fn new() -> Self {
        let columns = vec![
            Column::of(columns::ID),
            consumer_rows::connection().spare(2),
            Column::of(columns::PRODUCER).spare(1),
            Column::of(columns::STATE).spare(3),
            Column::of(columns::AGE),
            Column::of(columns::TIMEOUT),
            Column::of(columns::PARTITIONS),
        ];
        let job_request = JobRequest::start(&Name::default(), Task::Transactions);
        Self { list: List::new(columns), problems: None, job_request }
    }
}

fn draw_panel(canvas: &mut Canvas, mut area: Rect, row: &TransactionRow) {
    let it = &row.transaction;
    canvas.rule(take_top(&mut area, 1), vec![span(transaction::id(it), canvas.theme.strong)]);
    let doubt = it.id.reason().map(|reason| format!(" Its id is unknown: {reason}."));
    let places =
        format!("It is open on {}.{}", transaction::partitions(it, 6), doubt.unwrap_or_default());
    canvas.take_paragraph(&mut area, 3, &places, Style::new());
    canvas.take_paragraph(&mut area, 3, ABORT_RISK, canvas.theme.warning);
    canvas.take_paragraph(
        &mut area,
        1,
        "weir does not abort. Kafka's own tool does:",
        canvas.theme.muted,
    );
    canvas.take_paragraph(&mut area, 4, &row.summary(), Style::new());
}

impl Screen for Transactions {
    has_list!();

    fn title(&self) -> String {
        "transactions".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        for problem in self.problems.iter().flatten().take(2) {
            canvas.take_paragraph(&mut area, 2, problem, canvas.theme.warning);
        }
        let panel = self.list.selected().map_or(0, |_| (area.height * 3 / 5).min(11));
        let [table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        let empty = match self.problems.as_deref() {
            None => "Asking the brokers…",
            Some([]) if !canvas.state.has_gaps() => {
                "There are no open transactions that these credentials can see."
            }
            Some(_) => "No transactions are known, because of the problem above.",
        };
        self.list.draw(canvas, table, empty);
        self.list.selected().inspect(|row| draw_panel(canvas, panel, row));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        Vec::from_iter(self.list.selected().map(|_| (Action::Copy, "copy the abort command")))
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, state: &AppState) -> Response {
        if let JobEvent::Transactions(answers) = event {
            let lists =
                answers.iter().filter_map(|(name, answer)| Some((name, answer.as_ref().ok()?)));
            self.list.set_rows(TransactionRow::all(lists));
            let problems = answers.iter().flat_map(|(name, answer)| {
                let failures = answer.as_ref().map_or_else(std::slice::from_ref, |list| &list.gaps);
                // The banner already has those of the connection's polls.
                let assessment = state.connection(name).and_then(|it| it.assessment.as_deref());
                let is_in_banner = move |it: &Failure| {
                    assessment
                        .is_some_and(|polled| polled.gaps.iter().any(|gap| gap.cause == it.cause))
                };
                failures
                    .iter()
                    .filter(move |it| !is_in_banner(it))
                    .map(move |failure| about_connection(name, failure))
            });
            self.problems = Some(problems.collect());
        }
        Response::Nothing
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["transactions"], None))
    }
}
