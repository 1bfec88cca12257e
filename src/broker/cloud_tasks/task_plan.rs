//! The plans for running, deleting and restoring tasks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::{
    Capability, Name, Operation, Plan, PlanTable, QueueState, QueuedTask, Risk, TaskState,
};
use crate::text::human::{self, counted};
use crate::text::tasks;

/// Google allows a project 60 such calls a minute.
pub const MOST_RUN: usize = 50;
pub const MOST_DELETED: usize = 1000;
const MOST_SHOWN: usize = 200;

/// It is stored in the journal, from which an undo reads it.
#[derive(Serialize, Deserialize)]
pub struct TaskOperation {
    pub queue: Name,
    pub tasks: Vec<Name>,
    /// For a run: how many attempts each had had. The plan holds for no other number.
    #[serde(default)]
    pub attempts: Vec<u32>,
    /// For a restore: the run that deleted them.
    #[serde(default)]
    pub deleted_by: Option<String>,
}

pub struct Facts {
    pub queue: Name,
    pub state: QueueState,
    pub now: Timestamp,
    pub chosen: Vec<QueuedTask>,
    /// Ids that were named, and are not in the queue.
    pub missing: Vec<Name>,
    /// The queue has more tasks than were searched.
    pub may_have_more: bool,
}

fn plan_of(capability: Capability, title: String, operation: &TaskOperation) -> Plan {
    let details = json!({"queue": operation.queue, "tasks": operation.tasks});
    let mut plan = Plan::new(
        title,
        operation.queue.clone(),
        Operation::action(capability, details, operation),
    );
    plan.affected = vec![operation.queue.clone()];
    plan
}

/// Also gives the ids of the tasks that it is for.
pub fn decide(facts: Facts, capability: Capability) -> (Plan, Vec<Name>) {
    let Facts { queue, now, mut chosen, .. } = facts;
    let runs = capability == Capability::RunTasks;
    let running = chosen.extract_if(.., |task| runs && task.is_running).count();
    let most = if runs { MOST_RUN } else { MOST_DELETED };
    let is_cut = chosen.len() > most;
    chosen.truncate(most);
    let operation = TaskOperation {
        queue: queue.clone(),
        tasks: chosen.iter().map(|task| task.id.clone()).collect(),
        attempts: chosen.iter().map(|task| task.attempts).collect(),
        deleted_by: None,
    };
    let count = counted(chosen.len(), "task");
    let title = if runs {
        format!("Run {count} of {queue} now")
    } else {
        format!("Delete {count} of {queue}")
    };
    let mut plan = plan_of(capability, title, &operation);
    let row = |task: &QueuedTask| {
        vec![
            task.id.to_string(),
            task.state.cause().to_owned(),
            tasks::attempts(task),
            tasks::next_attempt(task, now),
            task.target.clone(),
        ]
    };
    if chosen.is_empty() {
        plan.block(
            "no-tasks",
            format!(
                "{queue} has no such task that could be {}.",
                if runs { "run" } else { "deleted" }
            ),
        );
    } else {
        plan.tables.push(PlanTable::new(
            &["task", "cause", "attempts", "next", "target"],
            chosen.iter().take(MOST_SHOWN).map(row),
        ));
    }
    if !facts.missing.is_empty() {
        plan.warn(
            "not-in-queue",
            format!(
                "Skipped, since they have run or never existed: {}.",
                human::list(&facts.missing, 4)
            ),
        );
    }
    if is_cut || facts.may_have_more {
        plan.warn(
            "more-tasks",
            format!(
                "More tasks may match. One run takes at most {}, so run it again for the rest.",
                human::grouped(most as u64)
            ),
        );
    }
    let count_of = |is_so: fn(&QueuedTask) -> bool| {
        Some(chosen.iter().filter(|it| is_so(it)).count())
            .filter(|it| *it > 0)
            .map(|it| counted(it, "task"))
    };
    if !runs {
        plan.undoable = true;
        plan.rollback = "Each is saved beside the journal first. `weir undo` creates them again, with new ids and no attempts.".to_owned();
        count_of(|it| it.is_running).inspect(|count| {
            plan.warn(
                "running",
                format!("Deleting does not stop the attempt that is in progress for {count}."),
            )
        });
        return (plan, operation.tasks);
    }
    plan.rollback = "A task that has run cannot be undone.".to_owned();
    if running > 0 {
        plan.warn(
            "running",
            format!(
                "Skipped, since a second attempt would run at the same time as the first: {}.",
                counted(running, "task")
            ),
        );
    }
    if let Some(count) = count_of(|it| it.is_on_last_attempt) {
        plan.risk(Risk::LastAttempt, format!("This is the last attempt for {count}. If it fails, Cloud Tasks deletes the task. weir saves each beside the journal first."));
    }
    count_of(|it| it.state == TaskState::Scheduled).inspect(|count| {
        plan.warn("runs-early", format!("This runs {count} before the time that was scheduled."))
    });
    if facts.state != QueueState::Running {
        plan.warn(
            "queue-paused",
            format!("{queue} is {}, and these tasks still run.", facts.state.word()),
        );
    }
    (plan, operation.tasks)
}

pub fn restore(operation: &TaskOperation) -> Plan {
    let title =
        format!("Create {} in {} again", counted(operation.tasks.len(), "task"), operation.queue);
    let mut plan = plan_of(Capability::RestoreTasks, title, operation);
    plan.rollback = "`weir tasks delete` deletes those that have not run yet.".to_owned();
    plan.fact("tasks", human::list(&operation.tasks, 6));
    if operation.tasks.is_empty() {
        plan.block("no-tasks", "That run has deleted no task.");
    }
    plan.warn("new-ids", "Each gets a new id, since a used one is blocked for up to a day, and starts with no attempts. Those that are due run at once.");
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_facts_decide_the_findings() {
        use Capability::{DeleteTasks as Delete, RunTasks as Run};
        let cases: [(_, fn(&mut Facts), _); 10] = [
            (Run, |_| {}, ""),
            (Run, |f| f.chosen[0].is_on_last_attempt = true, "!last-attempt"),
            (Delete, |f| f.chosen[0].is_on_last_attempt = true, ""),
            (Run, |f| f.chosen[0].is_running = true, "!no-tasks running"),
            (Delete, |f| f.chosen[0].is_running = true, "running"),
            (Run, |f| f.chosen[0].state = TaskState::Scheduled, "runs-early"),
            (Run, |f| f.state = QueueState::Paused, "queue-paused"),
            (Run, |f| f.chosen = vec![f.chosen[0].clone(); 51], "more-tasks"),
            (Delete, |f| f.may_have_more = true, "more-tasks"),
            (Delete, |f| f.missing = vec!["b".into()], "not-in-queue"),
        ];
        for (index, (capability, change, codes)) in cases.into_iter().enumerate() {
            let now = Timestamp::UNIX_EPOCH;
            let task = crate::broker::cloud_tasks::retries::describe(
                &Default::default(),
                &Default::default(),
                now,
            );
            let mut facts = Facts {
                queue: "mail".into(),
                state: QueueState::Running,
                now,
                chosen: vec![task],
                missing: vec![],
                may_have_more: false,
            };
            change(&mut facts);
            assert_eq!(decide(facts, capability).0.codes(), codes, "case {index}");
        }
    }
}
