//! What the actions on a connector ask of its workers.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use crate::broker::{Lag, RunContext, not_found};
use crate::guard::Approved;
use crate::model::{Connector, Failure, FailureKind, Name, Receipt, RunStatus, Scope};

pub const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub enum Answer {
    Accepted,
    /// The workers are in a rebalance. Nothing was changed, so the request can be sent again.
    Rebalancing,
}

/// A Connect cluster: the real one, or that of the demo.
#[async_trait]
pub trait Workers: Lag {
    /// Asks for whatever has failed in the connector to be started again.
    async fn restart(&self, approved: &Approved, deadline: Instant) -> Result<Answer, Failure>;

    /// Asks for the connector to be paused, or to be resumed.
    async fn set_paused(&self, approved: &Approved, deadline: Instant) -> Result<Answer, Failure>;
}

pub async fn find(
    workers: &dyn Workers,
    name: &str,
    deadline: Instant,
) -> Result<Connector, Failure> {
    let poll = workers.poll(&Scope::default(), deadline).await?;
    let connectors =
        || poll.consumers.iter().filter_map(|row| Some((&row.name, row.role.connector()?)));
    match connectors().find(|(listed, _)| ***listed == *name) {
        Some((_, connector)) => Ok(connector.clone()),
        None => Err(not_found("connector", name, connectors().map(|it| it.0), "weir connectors")),
    }
}

/// Sends a request until the workers take it, checking the connector before each try. It gives a
/// receipt if the run ends here.
pub async fn send<F: Future<Output = Result<Answer, Failure>>>(
    workers: &dyn Workers,
    run: &RunContext,
    name: &Name,
    is_as_planned: impl Fn(&Connector) -> bool,
    request: impl Fn() -> F,
) -> Result<Option<Receipt>, Failure> {
    let give_up_at = run.deadline();
    while !run.is_cancelled() {
        if !is_as_planned(&find(workers, name, run.deadline()).await?) {
            return Err(Failure::refused(format!(
                "the tasks of {name} have changed since the plan"
            )));
        }
        match request().await {
            Ok(Answer::Accepted) => return Ok(None),
            Ok(Answer::Rebalancing) if Instant::now() >= give_up_at => {
                return Err(Failure::refused("the workers are still in a rebalance")
                    .then("Try again shortly."));
            }
            Ok(Answer::Rebalancing) => run.say("Waiting for the workers' rebalance to end."),
            Err(failure) if failure.kind == FailureKind::Unreachable => {
                let summary = format!("Whether {name} was changed is unknown: {failure}");
                return Ok(Some(Receipt::new(RunStatus::Unknown, summary)));
            }
            Err(failure) => return Err(failure),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(Some(Receipt::new(RunStatus::Cancelled, format!("{name} was not changed."))))
}
