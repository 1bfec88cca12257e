//! Pauses or resumes a connector, and watches its tasks follow.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::workers::{POLL_INTERVAL, Workers, find, send};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    ActionOperation, Capability, Change, Connector, Failure, InstanceState, Name, Operation, Plan,
    Receipt, RunStatus,
};
use crate::text::human;
use crate::text::pipeline::instance_name;

const MAX_WAIT: Duration = Duration::from_secs(30);

/// It is stored in the journal, from which an undo reads it.
#[derive(Serialize, Deserialize)]
pub struct PauseOperation {
    pub connector: Name,
    /// What it is to be.
    pub paused: bool,
}

pub struct PauseAction<'a>(pub &'a dyn Workers);

#[async_trait]
impl Action for PauseAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let (Change::PauseConnector { connector } | Change::ResumeConnector { connector }) =
            &change
        else {
            return Err(not_offered(&change));
        };
        let found = find(self.0, connector, inspector.deadline()).await?;
        Ok((decide(connector, &found, change.capability()), change))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let PauseOperation { connector: name, paused } = run.approved.action()?;
        let is_as_planned = |now: &Connector| now.is_paused() != paused;
        let request = || self.0.set_paused(&run.approved, run.deadline());
        if let Some(receipt) = send(self.0, run, &name, is_as_planned, request).await? {
            return Ok(receipt);
        }
        let goal = if paused { InstanceState::Paused } else { InstanceState::Running };
        run.say(format!("Waiting for its tasks to be {}.", goal.word()));
        let started = Instant::now();
        while started.elapsed() < MAX_WAIT && !run.is_cancelled() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let Ok(now) = find(self.0, &name, run.deadline()).await else { continue };
            // One that was stopped has no tasks until they are made again.
            let has_followed = now.instances().all(|(_, it)| it.state == goal || it.has_failed());
            if !has_followed || (!paused && now.tasks.is_empty()) {
                continue;
            }
            let summary = format!(
                "{name} is {}, with {}.",
                goal.word(),
                human::counted(now.tasks.len(), "task")
            );
            return Ok(match now.failures().next().filter(|_| !paused) {
                Some((id, failed)) => {
                    let cause = failed.root_cause().unwrap_or("no trace was kept");
                    Receipt::new(
                        RunStatus::Partial,
                        format!("{name} is resumed, but {} has failed: {cause}", instance_name(id)),
                    )
                }
                None => Receipt::new(RunStatus::Applied, summary),
            });
        }
        Ok(Receipt::new(
            RunStatus::Accepted,
            format!(
                "The workers have accepted the request, and {name} is not {} yet.",
                goal.word()
            ),
        ))
    }

    async fn undo(&self, _: &str, done: &ActionOperation, _: Instant) -> Result<Change, Failure> {
        let PauseOperation { connector, paused } = done.payload()?;
        Ok(if paused {
            Change::ResumeConnector { connector }
        } else {
            Change::PauseConnector { connector }
        })
    }
}

fn decide(name: &Name, connector: &Connector, capability: Capability) -> Plan {
    let pause = PauseOperation {
        connector: name.clone(),
        paused: capability == Capability::PauseConnector,
    };
    let title = format!("{} {name}", human::capitalised(capability.verb()));
    let mut plan =
        Plan::new(title, name.clone(), Operation::action(capability, json!(pause), &pause));
    plan.affected = vec![name.clone()];
    plan.undoable = true;
    plan.rollback =
        format!("`weir undo` {} it again.", if pause.paused { "resumes" } else { "pauses" });
    let state = connector.instance.state.word();
    plan.fact("now", format!("{state}, with {}", human::counted(connector.tasks.len(), "task")));
    let failed = Vec::from_iter(connector.failures().map(|(id, _)| instance_name(id)));
    if connector.is_paused() == pause.paused || connector.instance.has_failed() {
        let advice = if failed.is_empty() {
            ""
        } else {
            " `weir connectors restart` restarts what has failed."
        };
        plan.block(
            "nothing-to-change",
            format!("{name} is {state}, so there is nothing to {}.{advice}", capability.verb()),
        );
    } else if let Some(slot) = connector.slot.as_ref().filter(|_| pause.paused) {
        plan.warn("slot-retains-wal", format!("While it is paused, the slot {} retains all new WAL, which can fill the database's disk.", slot.name));
    } else if pause.paused {
        plan.warn(
            "backlog-grows",
            "Its backlog grows while it is paused, and retention still applies.",
        );
    } else if !failed.is_empty() {
        plan.warn(
            "stays-failed",
            format!("Resuming does not restart what has failed: {}.", human::list(failed, 4)),
        );
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Instance;

    #[test]
    fn only_a_running_connector_is_paused_and_only_a_paused_one_resumed() {
        use Capability::{PauseConnector as Pause, ResumeConnector as Resume};
        use InstanceState::{Failed, Paused, Running, Stopped};
        for (state, task, capability, codes) in [
            (Running, Running, Pause, "backlog-grows"),
            (Running, Failed, Resume, "!nothing-to-change"),
            (Paused, Paused, Pause, "!nothing-to-change"),
            (Failed, Running, Pause, "!nothing-to-change"),
            (Stopped, Stopped, Resume, ""),
            (Paused, Failed, Resume, "stays-failed"),
        ] {
            let [instance, task] =
                [state, task].map(|state| Instance { state, ..Instance::default() });
            let connector = Connector { instance, tasks: vec![(0, task)], ..Connector::default() };
            assert_eq!(decide(&"cdc".into(), &connector, capability).codes(), codes);
        }
    }
}
