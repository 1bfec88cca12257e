//! Pauses or resumes a queue.

use std::time::Instant;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::Queue;
use super::client::{Client, Write};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    ActionOperation, Capability, Change, Failure, FailureKind, Name, Operation, Plan, QueueState,
    Receipt, RunStatus, TaskChange, TasksIntent, Unit,
};
use crate::text::human;

/// Google advises starting with no more than this after a pause.
const SAFE_START_PER_SECOND: u64 = 500;

/// It is stored in the journal, from which an undo reads it.
#[derive(Serialize, Deserialize)]
struct PauseOperation {
    queue: Name,
    /// What it is to be.
    paused: bool,
}

pub struct PauseAction<'a>(pub &'a Client);

#[async_trait]
impl Action for PauseAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Tasks(intent) = &change else { return Err(not_offered(&change)) };
        let queue = self.0.queue(&intent.queue, inspector.deadline()).await?;
        Ok((decide(&queue, change.capability()), change))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let PauseOperation { queue, paused } = run.approved.action()?;
        let [from, goal] =
            [!paused, paused].map(|it| if it { QueueState::Paused } else { QueueState::Running });
        let now = self.0.queue(&queue, run.deadline()).await?.state();
        if now != from {
            return Err(Failure::refused(format!(
                "{queue} has become {} since the plan",
                now.word()
            )));
        }
        let sent = self
            .0
            .write(&run.approved, &queue, Write::SetPaused(paused), run.deadline())
            .await
            .map_err(Failure::from);
        if let Some(failure) = sent.as_ref().err().filter(|it| it.kind != FailureKind::Unreachable)
        {
            return Err(failure.clone());
        }
        Ok(match self.0.queue(&queue, run.deadline()).await.map(|it| it.state()) {
            Ok(state) if state == goal => Receipt::new(
                RunStatus::Applied,
                format!("{queue} is {}, and that was read back.", goal.word()),
            ),
            read => {
                let why = sent
                    .err()
                    .or(read.err())
                    .map_or(format!("it reads back as {}.", from.word()), |it| it.to_string());
                Receipt::new(
                    RunStatus::Unknown,
                    format!("Whether {queue} is {} is unknown: {why}", goal.word()),
                )
            }
        })
    }

    async fn undo(&self, _: &str, done: &ActionOperation, _: Instant) -> Result<Change, Failure> {
        let PauseOperation { queue, paused } = done.payload()?;
        Ok(Change::Tasks(TasksIntent {
            queue,
            change: if paused { TaskChange::Resume } else { TaskChange::Pause },
        }))
    }
}

fn decide(queue: &Queue, capability: Capability) -> Plan {
    let (name, state, verb) = (queue.id(), queue.state(), capability.verb());
    let pause =
        PauseOperation { queue: name.clone(), paused: capability == Capability::PauseQueue };
    let title = format!("{} {name}", human::capitalised(verb));
    let mut plan =
        Plan::new(title, name.clone(), Operation::action(capability, json!(pause), &pause));
    plan.affected = vec![name.clone()];
    plan.undoable = true;
    plan.rollback = if pause.paused {
        "`weir undo` resumes it."
    } else {
        "`weir undo` pauses it again. Tasks that have run meanwhile stay done."
    }
    .to_owned();
    let tasks = queue.stats.as_ref().map(|stats| stats.tasks_count);
    plan.fact(
        "now",
        state.word().to_owned()
            + &tasks
                .map(|it| format!(", with about {}", human::counted(it, "task")))
                .unwrap_or_default(),
    );
    let limit =
        queue.rate_limits.max_dispatches_per_second.map(|it| human::rate(it, Unit::Messages));
    limit.iter().for_each(|limit| plan.fact("rate limit", limit));
    match (state, pause.paused) {
        (QueueState::Disabled, _) => plan.block(
            "disabled",
            format!("{name} is disabled, since it was left out of queue.yaml. Put it back there."),
        ),
        (QueueState::Running, true) => plan.warn(
            "backlog-grows",
            "Tasks can still be added, and they expire as before. Those that are running finish.",
        ),
        (QueueState::Paused, false) if tasks > Some(SAFE_START_PER_SECOND) => {
            plan.warn("burst", "All that is due goes out at the full rate. If the target has scaled down, lower the queue's rate first.");
        }
        (QueueState::Paused, false) => {}
        _ => plan.block(
            "nothing-to-change",
            format!("{name} is {}, so there is nothing to {verb}.", state.word()),
        ),
    }
    plan
}
