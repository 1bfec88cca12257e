//! Pauses or resumes a task queue, and asks which of its tasks are run or deleted.

use super::{Questions, ask, plan};
use crate::model::{
    Change, ConsumerKey, ConsumerReport, Failure, Name, QueueState, QueuedTask, TaskChange,
    TaskQueue, TaskSelection, TasksIntent,
};
use crate::ops::write::Intent;
use crate::tui::action::Action;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const WHICH: &str = "Which";

struct TaskQuestions {
    queue: Name,
    change: fn(TaskSelection) -> TaskChange,
    /// Each choice's words, and what it selects.
    choices: [(String, TaskSelection); 2],
}

fn intent(queue: &Name, change: TaskChange) -> Intent {
    Intent::Change(Change::Tasks(TasksIntent { queue: queue.clone(), change }))
}

pub fn pause_label(queue: &TaskQueue) -> &'static str {
    if queue.state == QueueState::Running { "pause" } else { "resume" }
}

pub fn act(action: Action, report: &ConsumerReport, queue: &TaskQueue) -> Response {
    let change =
        if queue.state == QueueState::Running { TaskChange::Pause } else { TaskChange::Resume };
    match action {
        Action::Suspend => plan(&report.connection, intent(&report.consumer.name, change)),
        _ => Response::Nothing,
    }
}

/// `action` is to run them or to drop them. Marked tasks go straight to the plan.
pub fn open(
    action: Action,
    queue: &ConsumerKey,
    selected: &QueuedTask,
    marked: Vec<Name>,
) -> Response {
    let (title, verb, change): (_, _, fn(_) -> _) = if action == Action::Drop {
        ("delete", "Delete", TaskChange::Delete)
    } else {
        ("run", "Run", TaskChange::Run)
    };
    if !marked.is_empty() {
        return plan(&queue.connection, intent(&queue.name, change(TaskSelection::Only(marked))));
    }
    let cause = selected.state.cause();
    let choices = [
        ("this one".to_owned(), TaskSelection::Only(vec![selected.id.clone()])),
        (format!("all with \"{cause}\""), TaskSelection::Cause(cause.to_owned())),
    ];
    let field = Field::choice(
        WHICH,
        &Vec::from_iter(choices.iter().map(|it| &it.0)),
        "",
        "The plan lists them.",
    );
    let form =
        Form::new(format!("{verb} tasks of {}", queue.name), vec![field], &["Show the plan"]);
    ask(
        title,
        &queue.connection,
        form,
        TaskQuestions { queue: queue.name.clone(), change, choices },
    )
}

impl Questions for TaskQuestions {
    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        let (_, selection) = self
            .choices
            .iter()
            .find(|(words, _)| words == form.value(WHICH))
            .unwrap_or(&self.choices[0]);
        Ok(intent(&self.queue, (self.change)(selection.clone())))
    }
}
