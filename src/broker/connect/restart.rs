//! Restarts what has failed in a connector, and watches whether it stays up.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::workers::{POLL_INTERVAL, Workers, find, send};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    Capability, Change, Connector, Failure, InstanceState, Name, Operation, Plan, PlanTable,
    Receipt, RunStatus,
};
use crate::text::human;
use crate::text::pipeline::instance_name;

/// A task whose cause of failure remains runs for a moment before it fails again.
const STAYS_UP: Duration = Duration::from_secs(3);
/// A worker may show the old failure for a while after it has taken the request.
const STATUS_LAG: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct RestartOperation {
    pub connector: Name,
    /// The tasks that had failed when it was planned.
    pub tasks: Vec<u32>,
}

pub struct RestartAction<'a>(pub &'a dyn Workers);

#[async_trait]
impl Action for RestartAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::RestartConnector { connector: name } = &change else {
            return Err(not_offered(&change));
        };
        let connector = find(self.0, name, inspector.deadline()).await?;
        Ok((decide(name, &connector), change))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let operation: RestartOperation = run.approved.action()?;
        let name = &operation.connector;
        // A rebalance can itself restart tasks.
        let is_as_planned = |now: &Connector| {
            failed_tasks(now) == operation.tasks && now.failures().next().is_some()
        };
        match send(self.0, run, name, is_as_planned, || {
            self.0.restart(&run.approved, run.deadline())
        })
        .await?
        {
            Some(receipt) => Ok(receipt),
            None => Ok(watch_restart(self.0, run, name).await),
        }
    }
}

fn failed_tasks(connector: &Connector) -> Vec<u32> {
    connector.failures().filter_map(|(id, _)| id).collect()
}

fn decide(name: &Name, connector: &Connector) -> Plan {
    let restart = RestartOperation { connector: name.clone(), tasks: failed_tasks(connector) };
    let operation = Operation::action(Capability::RestartConnector, json!(restart), &restart);
    let mut plan = Plan::new(format!("Restart what has failed in {name}"), name.clone(), operation);
    plan.affected = vec![name.clone()];
    plan.rollback = "A restart cannot be undone, but the connector can be paused.".to_owned();
    let failed: Vec<_> = connector.failures().map(|(id, _)| instance_name(id)).collect();
    if failed.is_empty() {
        let state = connector.instance.state;

        let advice =
            if connector.is_paused() { ": `weir connectors resume` starts it" } else { "" };
        let text = format!("Nothing has failed in {name}, which is {}{advice}.", state.word());
        plan.block("nothing-failed", text);
        return plan;
    }
    plan.fact("restarts", human::list(failed, 8));
    if let running @ 1.. = connector.running_tasks() {
        plan.fact("not restarted", human::counted(running, "running task"));
    }
    let rows = connector.failures().map(|(id, it)| {
        let cause = it.root_cause().unwrap_or("-");
        vec![instance_name(id), it.worker.to_string(), cause.to_owned()]
    });
    plan.tables.push(PlanTable::new(&["failed", "worker", "cause"], rows));
    plan.warn(
        "may-repeat",
        "It continues from its last stored offset, so later records may be repeated.",
    );
    plan.warn("may-fail-again", "It will fail again unless the cause has been fixed.");
    plan
}

async fn watch_restart(workers: &dyn Workers, run: &RunContext, name: &Name) -> Receipt {
    run.say("Waiting to see whether it stays up.");
    let started = Instant::now();
    let mut up_since = None;
    while started.elapsed() < MAX_WAIT && !run.is_cancelled() {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Ok(now) = find(workers, name, run.deadline()).await else { continue };
        if let Some((id, failed)) = now.failures().next().filter(|_| started.elapsed() > STATUS_LAG)
        {
            let cause = failed.root_cause().unwrap_or("no trace was kept");
            let instance = instance_name(id);
            let summary = format!("{name} was restarted, and {instance} has failed again: {cause}");
            return Receipt::new(RunStatus::Failed, summary);
        }
        let is_up = !now.tasks.is_empty()
            && now.instances().all(|(_, it)| it.state == InstanceState::Running);
        up_since = is_up.then(|| up_since.unwrap_or_else(Instant::now));
        if up_since.is_some_and(|since| since.elapsed() >= STAYS_UP) {
            let tasks = human::counted(now.tasks.len(), "task");
            let watched = human::setting(STAYS_UP);
            let summary = format!("{name} has been running for {watched}, with {tasks}.");
            return Receipt::new(RunStatus::Applied, summary);
        }
    }
    let summary = format!("The restart of {name} was accepted, and it is not running yet.");
    Receipt::new(RunStatus::Accepted, summary)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Instance;

    #[test]
    fn only_what_has_failed_is_restarted() {
        use InstanceState::{Failed, Paused, Running};
        for (state, tasks, codes, restarted) in [
            (Running, [Running, Failed], "may-repeat may-fail-again", json!([1])),
            (Failed, [Running, Running], "may-repeat may-fail-again", json!([])),
            (Running, [Running, Running], "!nothing-failed", json!([])),
            (Paused, [Paused, Paused], "!nothing-failed", json!([])),
        ] {
            let instance = |state| Instance { state, ..Instance::default() };
            let tasks = (0..).zip(tasks.map(instance)).collect();
            let connector = Connector { instance: instance(state), tasks, ..Connector::default() };
            let plan = decide(&"cdc".into(), &connector);
            let Operation::Action(action) = &plan.operation else { panic!() };
            assert_eq!((&*plan.codes(), &action.payload["tasks"]), (codes, &restarted));
        }
    }
}
