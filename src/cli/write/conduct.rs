//! Takes a write from its intent to its exit code.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::{connection, show};
use crate::args;
use crate::args::{BrowseOutput, Consent, WriteRequest};
use crate::cli::exit::{Exit, Outcome, Stop, complain};
use crate::cli::invocation::Invocation;
use crate::cli::output::write::{PlanEntry, ReceiptEntry, WriteBody, with_override};
use crate::cli::output::{self, Document, ErrorEntry};
use crate::cli::status_line::StatusLine;
use crate::model::{Control, Failure, Receipt, Record, Remedy, RunProgress, RunStatus};
use crate::ops::write::{self, Draft, Intent, Run};
use crate::ops::{Client, RecordSource};
use crate::text::phrase::about_connection;
use crate::text::{human, shell};

const BAR_WIDTH: usize = 20;
/// Where stderr is a log, progress is a line this often.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// Receives a queue's messages, for the caller to print. `Break` if there is nothing to print, as
/// when only the plan was asked for.
pub async fn browse(
    invocation: &Invocation,
    client: &Arc<Client>,
    request: WriteRequest,
    output: &BrowseOutput,
) -> Result<ControlFlow<Exit, (Exit, RecordSource)>, Stop> {
    let invocation = &Invocation {
        session: invocation.session.clone(),
        clients: vec![client.clone()],
        json: invocation.json,
    };
    if !request.consent.execute {
        return plan_and_apply(invocation, request, Some(output)).await.map(ControlFlow::Break);
    }
    let leased = lease(invocation, request, output).await;
    let (receipt, browsed) = leased.map_err(|stop| match stop {
        Stop::Failure(failure) => failure.about(client.connection()).into(),
        other => other,
    })?;
    complain(&receipt.summary);
    receipt.notes.iter().for_each(|note| complain(note));
    Ok(match (exit_for(receipt.status), browsed) {
        (exit @ (Exit::Failed | Exit::Refused), _) | (exit, None) => ControlFlow::Break(exit),
        (exit, Some(records)) => ControlFlow::Continue((exit, RecordSource::Memory(records))),
    })
}

/// Applies a browse. The receipt's summary has its advice in it.
pub async fn lease(
    invocation: &Invocation,
    request: WriteRequest,
    output: &BrowseOutput,
) -> Result<(Receipt, Option<Arc<[Record]>>), Stop> {
    let draft = draft(invocation, request.intent, &request.consent).await.map_err(advised)?;
    let (stop, command) = (StopSignals::listen()?, args::command(&draft, Some(output)));
    let run = execute(draft, &request.consent, &command).map_err(advised)?;
    let (id, progress) = (run.id.clone(), run.progress.clone());
    let receipt = follow(run, stop).await?;
    let (summary, browsed) =
        (args::summary_with_advice(&receipt, &id, &command), progress.borrow().browsed.clone());
    Ok((Receipt { summary, ..receipt }, browsed))
}

pub async fn conduct(invocation: &Invocation, request: WriteRequest) -> Outcome {
    plan_and_apply(&connection::choose(invocation, &request.intent).await?, request, None).await
}

/// The write is for the invocation's first connection, unless it follows an earlier run.
pub(super) async fn plan_and_apply(
    invocation: &Invocation,
    WriteRequest { intent, consent }: WriteRequest,
    browsed: Option<&BrowseOutput>,
) -> Outcome {
    let is_known = !intent.follows_a_run() || invocation.clients.len() == 1;
    let first = invocation.clients.first().filter(|_| is_known).map(|it| &**it.connection());
    let draft = match draft(invocation, intent, &consent).await {
        Ok(draft) => draft,
        Err(failure) => return fail(invocation, first, None, advised(failure)),
    };
    let (plan, command) = (draft.plan().clone(), args::command(&draft, browsed));
    let blockers = plan.blockers();
    let entry = || Some(PlanEntry::new(&plan, &blockers, &command));
    if !consent.execute {
        output::print(|out| {
            if invocation.json {
                output::json(&Document::new(WriteBody { plan: entry(), receipt: None }, vec![]))
            } else {
                show::plan(out, &plan, &blockers)
                    .and_then(|()| show::command(out, &command, &blockers))
            }
        })?;
        return Ok(Exit::Done);
    }
    // From here on the exit code is about the write, whether or not anyone reads the output.
    if !invocation.json {
        let _ = output::print(|out| show::plan(out, &plan, &[]));
    }
    let stop = StopSignals::listen()?;
    // A consumer that weir has stopped must be started again, even if the terminal is lost.
    let has_hooks = plan.operation.seeks().any(|seek| seek.hooks.is_some());
    let _hangups = has_hooks.then(|| signal(SignalKind::hangup())).transpose()?;
    let run = match execute(draft, &consent, &command) {
        Ok(run) => run,
        Err(failure) => return fail(invocation, first, entry(), failure),
    };
    let id = run.id.clone();
    let receipt = follow(run, stop).await?;
    let summary = args::summary_with_advice(&receipt, &id, &command);
    let journal = &invocation.session.state.journal;
    let progress = journal.entry(&id).ok();
    let _ = output::print(|out| {
        if invocation.json {
            let body = WriteBody {
                plan: entry(),
                receipt: Some(ReceiptEntry::new(
                    &id,
                    &receipt,
                    &command,
                    progress.as_deref(),
                    journal,
                )),
            };
            let problem = (!receipt.status.is_success()).then(|| ErrorEntry {
                connection: &plan.cluster().connection,
                message: summary.clone(),
            });
            output::json(&Document::new(body, problem.into_iter().collect()))
        } else {
            show::receipt(out, &id, progress.is_some_and(|it| it.is_undoable()), &receipt, &command)
        }
    });
    if !receipt.status.is_success() {
        complain(&format!(
            "{}: run {id}, {}: {}",
            plan.cluster().connection,
            receipt.status.word(),
            summary
        ));
    }
    Ok(exit_for(receipt.status))
}

fn execute(draft: Draft, consent: &Consent, command: &[String]) -> Result<Run, Failure> {
    let blockers = Vec::from_iter(draft.plan().blockers().iter().map(with_override));
    let confirm =
        shell::join(shell::flag("--confirm", draft.plan().subject()).iter().map(String::as_str));
    draft.execute(consent.confirm.as_deref(), command.to_vec()).map_err(|refusal| {
        match &refusal.next_step {
            _ if !blockers.is_empty() => refusal.then(blockers.join(" ")),
            Some(step) if refusal.remedy == Some(Remedy::ConfirmByName) => {
                let step = format!("{step} To go ahead, add {confirm}");
                refusal.then(step)
            }
            _ => refusal,
        }
    })
}

/// With the flag for its remedy in its next step.
pub(super) fn advised(failure: Failure) -> Failure {
    match failure.remedy {
        Some(remedy) => {
            let step = failure.next_step.iter().map(String::as_str).chain([args::advice(remedy)]);
            let step = Vec::from_iter(step).join(" ");
            failure.then(step)
        }
        None => failure,
    }
}

fn exit_for(status: RunStatus) -> Exit {
    match status {
        RunStatus::Applied | RunStatus::Accepted => Exit::Done,
        RunStatus::Failed => Exit::Failed,
        RunStatus::Refused => Exit::Refused,
        RunStatus::Partial | RunStatus::Unknown | RunStatus::Cancelled => Exit::Partial,
    }
}

pub(super) async fn draft(
    invocation: &Invocation,

    intent: Intent,
    consent: &Consent,
) -> Result<Draft, Failure> {
    let clients = invocation.all_clients();
    let connection = clients.open.first().map_or("", |client| client.connection());
    let (activity, mut activities) = watch::channel(String::new());
    let mut drafting = std::pin::pin!(write::draft(&clients, connection, intent, &activity));
    let mut status = StatusLine::new();
    loop {
        tokio::select! {
            draft = &mut drafting => {
                let mut draft = draft?;
                draft.accept(&consent.accept);
                return Ok(draft);
            }
            Ok(()) = activities.changed() => status.show(&activities.borrow()),
        }
    }
}

fn fail(
    invocation: &Invocation,
    connection: Option<&str>,
    plan: Option<PlanEntry<'_>>,
    failure: Failure,
) -> Outcome {
    let connection = plan.as_ref().map(|plan| plan.connection).or(connection);
    if invocation.json {
        let body = WriteBody { plan, receipt: None };
        let error =
            ErrorEntry { connection: connection.unwrap_or_default(), message: failure.to_string() };
        let _ = output::json(&Document::new(body, vec![error]));
    }
    let cause =
        connection.map_or(failure.cause.clone(), |name| about_connection(name, &failure.cause));
    Err(Failure { cause, ..failure }.into())
}

pub struct StopSignals([tokio::signal::unix::Signal; 2]);

impl StopSignals {
    /// A hang-up is left alone, so that `nohup` works. Without it, the run can be resumed.
    pub fn listen() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

async fn follow(
    Run { id, mut progress, control }: Run,
    mut stop: StopSignals,
) -> Result<Receipt, Stop> {
    let last = progress.clone();
    let lost = || {
        last.borrow().stopped.iter().for_each(|warning| complain(warning));
        Failure::other(format!("run {id} stopped without an outcome")).then("See `weir journal`.")
    };
    complain(&format!("run {id} has begun; Ctrl-C cancels it"));
    let (mut status, mut phase, mut logged) = (StatusLine::new(), String::new(), Instant::now());
    loop {
        tokio::select! {
            changed = progress.changed() => changed.map_err(|_| lost())?,
            () = stop.next() => match control.send_replace(Control::Cancel) {
                Control::Cancel => return Err(lost().into()),
                _ => continue,
            },
        }
        let now = progress.borrow_and_update().clone();
        if let Some(receipt) = now.receipt {
            return Ok(receipt);
        } else if now.written.is_none() && now.phase != phase {
            complain(&now.phase);
            phase = now.phase;
        } else if status.is_interactive {
            status.show(&progress_line(&now));
        } else if now.written.is_some() && logged.elapsed() >= LOG_EVERY {
            complain(&progress_line(&now));
            logged = Instant::now();
        }
    }
}

fn progress_line(progress: &RunProgress) -> String {
    let bar = progress.fraction.map(|fraction| {
        let filled = "#".repeat((fraction * BAR_WIDTH as f64) as usize);
        format!("[{filled:.<BAR_WIDTH$}] {:.0}%", (fraction * 100.0).floor())
    });
    let written = progress.written.map(|count| format!("{} written", human::grouped(count)));
    [bar, written].into_iter().flatten().chain(human::pace(progress)).collect::<Vec<_>>().join(", ")
}
