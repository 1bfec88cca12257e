//! Takes a savepoint of a job, which goes on running.

use std::time::Duration;

use async_trait::async_trait;
use md5::{Digest, Md5};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::adapter::Flink;
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    Capability, Change, Failure, FailureKind, Job, JobState, Name, Operation, Plan, Receipt,
    Remedy, RunStatus, root_exception,
};
use crate::secrets::redact;
use crate::text::{human, job as words};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How many answers in a row may be missing before the outcome is called unknown.
const MOST_MISSED: u32 = 20;
/// The JobManager's default directory, by its present key and by that of Flink 1.
const DIRECTORY_KEYS: [&str; 2] = ["execution.checkpointing.savepoint-dir", "state.savepoints.dir"];

#[derive(Serialize, Deserialize)]
struct SavepointOperation {
    job: Name,
    job_id: Name,
    directory: Option<String>,
}

#[derive(Deserialize)]
struct Setting {
    key: String,
    value: String,
}

#[derive(Deserialize)]
struct Status {
    operation: Option<Outcome>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outcome {
    location: Option<String>,
    failure_cause: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cause {
    stack_trace: String,
}

pub struct SavepointAction<'a>(pub &'a Flink);

#[async_trait]
impl Action for SavepointAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Savepoint { job: name, directory } = &change else {
            return Err(not_offered(&change));
        };
        let row = self.0.find(name, inspector.deadline()).await?;
        let job = row.role.job().ok_or_else(|| not_offered(&change))?;
        let mut directory = directory.clone();
        if directory.is_none() {
            let settings: Vec<Setting> =
                self.0.client.get(&["jobmanager", "config"], &[], inspector.deadline()).await?;
            directory = settings
                .into_iter()
                .find(|it| DIRECTORY_KEYS.contains(&&*it.key))
                .map(|it| it.value);
        }
        Ok((decide(name, job, directory)?, change))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let SavepointOperation { job: name, job_id, directory } = run.approved.action()?;
        let now = self.0.find(&name, run.deadline()).await?;
        if !now.role.job().is_some_and(|job| job.id == job_id && job.state == JobState::Running) {
            return Err(Failure::refused(format!(
                "{name} has stopped, or has been restarted, since the plan"
            )));
        }
        // With an id of weir's own, the outcome can be asked for even if this request gets no answer.
        let trigger = hex::encode(Md5::digest(format!("{job_id}/{}", run.approved.id())));
        let body =
            json!({"target-directory": directory, "cancel-job": false, "triggerId": trigger});
        let (client, path) = (&self.0.client, ["jobs", &job_id, "savepoints", &trigger]);
        match client
            .call::<IgnoredAny>(Method::POST, &path[..3], &[], Some(&body), run.deadline())
            .await
        {
            Err(failure) if failure.kind != FailureKind::Unreachable => return Err(failure),
            _ => run.say("Waiting for the savepoint."),
        }
        let mut missed = 0;
        while !run.is_cancelled() {
            match client.get::<Status>(&path, &[], run.deadline()).await.map(|it| it.operation) {
                Ok(Some(Outcome { location: Some(location), .. })) => {
                    return Ok(Receipt::new(
                        RunStatus::Applied,
                        format!(
                            "Took a savepoint of {name}: {}",
                            redact(&location, std::iter::empty())
                        ),
                    ));
                }
                Ok(Some(Outcome { failure_cause, .. })) => {
                    let trace = redact(
                        &failure_cause.map(|it| it.stack_trace).unwrap_or_default(),
                        std::iter::empty(),
                    );
                    return Ok(Receipt::new(
                        RunStatus::Failed,
                        format!(
                            "The savepoint has failed: {}",
                            root_exception(&trace).unwrap_or("Flink does not say why")
                        ),
                    ));
                }
                Ok(None) => missed = 0,
                Err(failure) if missed == MOST_MISSED => {
                    return Ok(Receipt::new(
                        RunStatus::Unknown,
                        format!(
                            "Whether the savepoint was taken is unknown: {failure} `weir jobs show` lists the savepoints that were taken."
                        ),
                    ));
                }
                Err(_) => missed += 1,
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(Receipt::new(
            RunStatus::Unknown,
            "weir has stopped waiting, but Flink continues the savepoint. `weir jobs show` lists it once it is taken.",
        ))
    }
}

fn decide(name: &Name, job: &Job, directory: Option<String>) -> Result<Plan, Failure> {
    if directory.as_ref().is_some_and(|it| redact(it, std::iter::empty()) != *it) {
        return Err(Failure::usage(
            "the directory has a secret in it, which the journal would keep",
        )
        .then("Leave the login to Flink's own settings."));
    }
    let operation = SavepointOperation { job: name.clone(), job_id: job.id.clone(), directory };
    let mut plan = Plan::new(
        format!("Take a savepoint of {name}"),
        name.clone(),
        Operation::action(Capability::Savepoint, json!(operation), &operation),
    );
    plan.affected = vec![name.clone()];
    plan.rollback =
        "The job keeps running. The savepoint stays until you delete its files.".to_owned();
    plan.fact("job", format!("{}, {}", job.id, job.state.word()));
    match &operation.directory {
        Some(directory) => plan.fact_with(Remedy::ChooseDirectory, "into", directory),
        None => plan.block_with(
            Remedy::ChooseDirectory,
            "no-directory",
            "The JobManager has no directory for savepoints.",
        ),
    }
    let checkpoints = job.checkpoints.value();
    if let Some(last) = checkpoints.and_then(|it| it.last.as_ref()) {
        plan.fact("checkpoint", words::checkpoint(job, last));
    }
    if job.state != JobState::Running {
        plan.block(
            "not-running",
            format!("Only a running job can take a savepoint, and {name} is not running."),
        );
    } else if job.bottleneck.value().is_some_and(|it| it.source_waits.is_some()) {
        plan.warn("backpressure", "A savepoint waits behind the records that are in the job, so under backpressure it is slow and may time out.");
    } else if let Some(count @ 1..) = checkpoints.map(|it| it.failed_in_a_row) {
        plan.warn(
            "checkpoints-failing",
            format!(
                "The last {} failed, so a savepoint may fail too.",
                human::counted(count, "checkpoint")
            ),
        );
    }
    Ok(plan)
}
