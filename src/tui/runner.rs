//! Holds the runs that the console has started, and keeps it told of them and of the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::message::{Execution, Message};
use super::runs::OwnRun;
use crate::args;
use crate::model::{Control, Failure, RunProgress};
use crate::ops::write::Run;
use crate::ops::{JournalEntries, StateDirectory};

/// Other processes write to the journal too.
const JOURNAL_EVERY: Duration = Duration::from_secs(2);
/// A run that has not stopped by then shows as interrupted, and can be resumed all the same.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Runner {
    /// Each run, with the command that would have begun it.
    runs: HashMap<String, (Run, Vec<String>)>,
    console: mpsc::Sender<Message>,
    /// The directories whose journals are shown. Any change has them read at once.
    states: watch::Sender<Vec<Arc<StateDirectory>>>,
    _journal_poller: AbortOnDropHandle<()>,
}

impl Runner {
    pub fn new(console: mpsc::Sender<Message>) -> Self {
        let states = watch::Sender::default();
        let poller = tokio::spawn(poll_journals(states.subscribe(), console.clone()));
        Self {
            runs: HashMap::new(),
            console,
            states,
            _journal_poller: AbortOnDropHandle::new(poller),
        }
    }

    pub fn show_journals(&self, states: Vec<Arc<StateDirectory>>) {
        self.states.send_replace(states);
    }

    pub fn reread_journals(&self) {
        self.states.send_modify(|_| {});
    }

    pub fn execute(&mut self, Execution { draft, typed, intent }: Execution) -> Message {
        let (plan, command) = (draft.plan().clone(), args::command(&draft, None));
        let run = match draft.execute(typed.as_deref(), command.clone()) {
            Ok(run) => run,
            Err(failure) => return Message::Failed(failure),
        };
        let (id, progress) = (run.id.clone(), run.progress.borrow().clone());
        tokio::spawn(relay(id.clone(), run.progress.clone(), self.console.clone()));
        self.runs.insert(id.clone(), (run, command));
        self.reread_journals();
        Message::Started(Box::new(OwnRun { id, plan, intent, progress, ended: None }))
    }

    pub fn control(&self, id: &str, control: Control) {
        self.runs.get(id).inspect(|(run, _)| _ = run.control.send_replace(control));
    }

    /// Cancels what is still going, and gives a sentence about each such run.
    pub async fn stop(self) -> Vec<String> {
        let running =
            self.runs.into_values().filter(|(run, _)| run.progress.borrow().receipt.is_none());
        let stop = async |(mut run, command): (Run, Vec<String>)| {
            run.control.send_replace(Control::Cancel);
            // A consumer that it has stopped is started first, which has a timeout of its own.
            let _ = run.progress.wait_for(|it| it.stopped.is_empty() || it.receipt.is_some()).await;
            let ended = run.progress.wait_for(|progress| progress.receipt.is_some());
            let _ = tokio::time::timeout(STOP_TIMEOUT, ended).await;
            match &run.progress.borrow().receipt {
                Some(receipt) => format!(
                    "run {}: {}",
                    run.id,
                    args::summary_with_advice(receipt, &run.id, &command)
                ),
                None => format!("run {0} was interrupted; see `weir journal {0}`", run.id),
            }
        };
        join_all(running.map(stop)).await
    }
}

async fn relay(
    id: String,
    mut updates: watch::Receiver<RunProgress>,
    console: mpsc::Sender<Message>,
) {
    while updates.changed().await.is_ok() {
        let progress = updates.borrow_and_update().clone();
        let _ = console.send(Message::Progress(id.clone(), progress)).await;
    }
}

async fn poll_journals(
    mut states: watch::Receiver<Vec<Arc<StateDirectory>>>,
    console: mpsc::Sender<Message>,
) {
    let mut last = None;
    loop {
        let _ = tokio::time::timeout(JOURNAL_EVERY, states.changed()).await;
        let current = states.borrow_and_update().clone();
        // `block_in_place` would move the polls to another thread each time, and each thread keeps
        // memory of its own.
        let read = tokio::task::spawn_blocking(move || read_journals(&current));
        let Ok(entries) = read.await else { return };
        if last.replace(entries.clone()).as_ref() != Some(&entries) {
            let _ = console.send(Message::Journal(entries)).await;
        }
    }
}

fn read_journals(states: &[Arc<StateDirectory>]) -> Result<JournalEntries, Failure> {
    let mut all = JournalEntries::default();
    for state in states {
        let JournalEntries { runs, unreadable } = state.journal.entries()?;
        all.runs.extend(runs);
        all.unreadable.extend(unreadable);
    }
    all.runs.sort_by_key(|entry| std::cmp::Reverse(entry.at));
    Ok(all)
}
