//! Deletes the snapshot that undoes a seek, before it expires.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::adapter::PubSub;
use super::layout;
use super::names::{Kind, UNDO_PREFIX};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    Capability, Change, Failure, FailureKind, Name, Operation, Plan, Receipt, RunStatus,
};
use crate::text::time;

/// It is stored in the journal.
#[derive(Serialize, Deserialize)]
struct SnapshotDrop {
    snapshot: Name,
    /// Its topic, or `None` if that has been deleted.
    stream: Option<Name>,
}

pub struct DropSnapshotAction<'a>(pub &'a PubSub);

#[async_trait]
impl Action for DropSnapshotAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::DropSnapshot { snapshot } = &change else { return Err(not_offered(&change)) };
        let PubSub { catalog, project, .. } = self.0;
        let found = catalog.snapshot(snapshot, inspector.deadline()).await?;
        let operation = SnapshotDrop {
            snapshot: project.short(&found.name),
            stream: project.topic(&found.topic),
        };
        let expires = layout::expiry(&found).map(|at| time::show(at, inspector.timezone()));
        Ok((decide(&operation, expires), change))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let PubSub { catalog, client, project, .. } = self.0;
        let SnapshotDrop { snapshot: name, stream } = run.approved.action()?;
        if project.topic(&catalog.snapshot(&name, run.deadline()).await?.topic) != stream {
            return Err(Failure::refused(format!(
                "the topic of {name} has changed since the plan"
            )));
        }
        let path = project.path_of(Kind::Snapshot, &name);
        let deleted = client.delete(Kind::Snapshot, &path, run.deadline()).await;
        let (status, summary) = match (deleted, catalog.snapshot(&name, run.deadline()).await) {
            (_, Err(failure)) if failure.kind == FailureKind::NotFound => {
                (RunStatus::Applied, format!("The snapshot {name} is gone."))
            }
            (Err(failure), Ok(_)) if failure.kind != FailureKind::Unreachable => {
                return Err(failure);
            }
            (Ok(()), _) => (
                RunStatus::Accepted,
                format!(
                    "Pub/Sub has agreed to delete {name}, but weir could not confirm the deletion."
                ),
            ),
            (Err(failure), _) => {
                (RunStatus::Unknown, format!("Whether {name} was deleted is unknown: {failure}"))
            }
        };
        Ok(Receipt::new(status, summary))
    }
}

fn decide(drop: &SnapshotDrop, expires: Option<String>) -> Plan {
    let name = &drop.snapshot;
    let operation = Operation::action(Capability::DropSnapshot, json!(drop), drop);
    let mut plan = Plan::new(format!("Drop the snapshot {name}"), name.clone(), operation);
    plan.fact("topic", drop.stream.as_deref().unwrap_or("one that has been deleted"));
    plan.fact("expires", expires.unwrap_or("at an unknown time".to_owned()));
    plan.rollback = "It cannot be undone.".to_owned();
    plan.loses_data = true;
    match name.strip_prefix(UNDO_PREFIX) {
        Some(run) => plan.warn(
            "ends-undo",
            format!(
                "The seek of run {run} can then no longer be undone. Messages that only this \
                 snapshot keeps are lost."
            ),
        ),
        None => plan.rule_out(
            "not-an-undo-snapshot",
            format!(
                "weir drops only the snapshots that it took for an undo, named {UNDO_PREFIX}RUN."
            ),
        ),
    }
    plan
}
