//! Runs the config's commands that stop and start a consumer, and starts only what it has stopped.

use std::io::{Read, Seek, SeekFrom};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use crate::broker::RunContext;
use crate::model::{Control, Failure, Hooks, Name, Plan, Receipt, RunStatus, SeekOperation};
use crate::ops::Client;
use crate::secrets::{redact, redact_command};
use crate::text::human;

/// For how many of its timeouts a consumer may keep its members after its stop command.
const LEAVING: u32 = 3;
/// How much of the end of a command's output is looked at for its error.
const TAIL_BYTES: i64 = 1000;

pub fn configured(client: &Client, consumer: &str) -> Option<Hooks> {
    // A URL is named after its host, which may be the name of quite another cluster in the config.
    if client.connection.table.name.is_empty() {
        return None;
    }
    client
        .session
        .config
        .hooks
        .get(&(client.connection().to_string(), consumer.to_owned()))
        .cloned()
}

pub fn describe(hooks: &Hooks, is_running: bool, plan: &mut Plan) {
    let (when, then) =
        if is_running { ("", "") } else { ("only if a member joins: ", "only after that: ") };
    plan.fact("stop", format!("{when}{}", redact_command(&hooks.stop)));
    plan.fact("start", format!("{then}{}", redact_command(&hooks.start)));
}

pub struct HookRunner<'a> {
    run: &'a RunContext,
    /// The consumers that are stopped, and since when.
    stopped: Vec<(Name, Hooks, Instant)>,
    restarted: Vec<Name>,
    /// Sentences on each consumer that could not be started.
    still_down: Vec<String>,
}

impl<'a> HookRunner<'a> {
    pub fn new(run: &'a RunContext) -> Self {
        Self { run, stopped: vec![], restarted: vec![], still_down: vec![] }
    }

    /// Fails once a consumer has been kept down for too long, waiting for members to leave.
    pub fn check_timeouts(&self) -> Result<(), Failure> {
        let overdue =
            self.stopped.iter().find(|(_, hooks, since)| since.elapsed() > hooks.timeout * LEAVING);
        let Some((consumer, hooks, _)) = overdue else { return Ok(()) };
        let waited = human::setting(hooks.timeout * LEAVING);
        Err(Failure::refused(format!(
            "not every member had left {waited} after the stop command of {consumer}"
        )))
    }

    /// Runs the stop command of a consumer that has members, unless that has been done.
    pub async fn stop(&mut self, operation: &SeekOperation) -> Result<(), Failure> {
        let (consumer, Some(hooks)) = (&operation.consumer, &operation.hooks) else {
            return Ok(());
        };
        if self.run.is_cancelled() || self.stopped.iter().any(|(name, ..)| name == consumer) {
            return Ok(());
        }
        self.run.approved.record_stopping(consumer)?;
        // A command that fails may have done a part of its work.
        self.stopped.push((consumer.clone(), hooks.clone(), Instant::now()));
        self.report();
        self.run.say(format!(
            "Stopping {consumer}. If weir is killed, start it with: {}",
            redact_command(&hooks.start)
        ));
        let outcome = tokio::select! {
            outcome = execute(&hooks.stop, hooks.timeout) => outcome,
            () = self.run.until(|control| control == Control::Cancel) => Ok(()),
        };
        self.stopped.last_mut().into_iter().for_each(|(.., since)| *since = Instant::now());
        outcome.map_err(|why| Failure::other(format!("the stop command of {consumer} {why}")))
    }

    /// Starts the consumers that it has stopped, whether or not the run is cancelled.
    pub async fn start(&mut self, is_wanted: impl Fn(&Name) -> bool) {
        while let Some(index) = self.stopped.iter().position(|(name, ..)| is_wanted(name)) {
            let (consumer, hooks, _) = self.stopped[index].clone();
            self.run.say(format!("Starting {consumer}."));
            match execute(&hooks.start, hooks.timeout).await {
                Ok(()) => {
                    let _ = self.run.approved.record_start(&consumer);
                    self.restarted
                        .extend((!self.restarted.contains(&consumer)).then_some(consumer));
                }
                Err(why) => self.still_down.push(format!(
                    "{consumer} IS STILL STOPPED: its start command {why}. Start it with: {}",
                    redact_command(&hooks.start)
                )),
            }
            self.stopped.remove(index);
            self.report();
        }
    }

    pub fn has_failed(&self) -> bool {
        !self.still_down.is_empty()
    }

    fn report(&self) {
        let warning = |(consumer, hooks, _): &(Name, Hooks, _)| {
            format!(
                "{consumer} MAY STILL BE STOPPED. Start it with: {}",
                redact_command(&hooks.start)
            )
        };
        let stopped = self.stopped.iter().map(warning).chain(self.still_down.clone()).collect();
        self.run.progress.send_modify(|progress| progress.stopped = stopped);
    }

    /// Starts what is still stopped, and adds to the receipt what came of that.
    pub async fn finish(mut self, mut receipt: Receipt) -> Receipt {
        self.start(|_| true).await;
        if !self.restarted.is_empty() {
            let consumers = human::list(&self.restarted, 6);
            let them = if self.restarted.len() == 1 { "it" } else { "each" };
            receipt.notes.push(format!(
                "Stopped {consumers}, and started {them} again: the start command succeeded."
            ));
        }
        if self.has_failed() {
            receipt.summary = format!("{}. {}", self.still_down.join(". "), receipt.summary);
            receipt.status = if receipt.status.changed_nothing() {
                RunStatus::Failed
            } else {
                RunStatus::Partial
            };
        }
        receipt
    }
}

/// Ends a command with all that it has started, unless it has ended by itself.
struct ProcessGroup(Option<u32>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// An error is a clause that follows "the command".
async fn execute(command: &[String], timeout: Duration) -> Result<(), String> {
    let not_run = |error: std::io::Error| format!("could not be run: {error}");
    // A pipe would stay open for as long as a consumer that the command leaves running.
    let mut output = tempfile::tempfile().map_err(not_run)?;
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .stdout(output.try_clone().map_err(not_run)?)
        .stderr(output.try_clone().map_err(not_run)?)
        // Ctrl-C is for weir, which still has a consumer to start.
        .process_group(0)
        .spawn()
        .map_err(not_run)?;
    let mut group = ProcessGroup(child.id());
    let Ok(status) = tokio::time::timeout(timeout, child.wait()).await else {
        return Err(format!("did not end within {}, and was killed", human::setting(timeout)));
    };
    group.0 = None;
    let status = status.map_err(not_run)?;
    if status.success() {
        return Ok(());
    }
    let mut tail = vec![];
    let _ = output.seek(SeekFrom::End(-TAIL_BYTES)).or_else(|_| output.seek(SeekFrom::Start(0)));
    let _ = output.take(TAIL_BYTES.unsigned_abs()).read_to_end(&mut tail);
    let said =
        String::from_utf8_lossy(&tail).lines().rfind(|it| !it.trim().is_empty()).map(|line| {
            let named = command.iter().filter_map(|word| word.split_once('='));
            let following = command.windows(2).map(|pair| (&*pair[0], &*pair[1]));
            format!(": {}", redact(line.trim().trim_end_matches('.'), named.chain(following)))
        });
    Err(format!("failed ({status}){}", said.unwrap_or_default()))
}
