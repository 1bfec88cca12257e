//! Holds the runs that the console has started, and keeps it told of them and of the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::message::{Execution, Message};
use super::runs::OwnRun;
use crate::model::Failure;
use crate::ops::write::{Control, Pulse, Run};
use crate::ops::{Entries, State};

/// Other processes write to the journal too.
const JOURNAL_EVERY: Duration = Duration::from_secs(2);
/// A run that has not stopped by then shows as interrupted, and can be resumed all the same.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub struct Runner {
    runs: HashMap<String, Run>,
    console: mpsc::Sender<Message>,
    /// Whose journals are shown. Any change has them read at once.
    states: watch::Sender<Vec<Arc<State>>>,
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

    pub fn show_journals(&self, states: Vec<Arc<State>>) {
        self.states.send_replace(states);
    }

    pub fn reread_journals(&self) {
        self.states.send_modify(|_| {});
    }

    pub fn execute(&mut self, Execution { draft, typed, intent }: Execution) -> Message {
        let plan = draft.plan.clone();
        let run = match draft.execute(typed.as_deref()) {
            Ok(run) => run,
            Err(failure) => return Message::Failed(failure),
        };
        let (id, pulse) = (run.id.clone(), run.pulse.borrow().clone());
        tokio::spawn(relay(id.clone(), run.pulse.clone(), self.console.clone()));
        self.runs.insert(id.clone(), run);
        self.reread_journals();
        Message::Started(Box::new(OwnRun { id, plan, intent, pulse, ended: None }))
    }

    pub fn steer(&self, id: &str, control: Control) {
        self.runs.get(id).inspect(|run| _ = run.control.send_replace(control));
    }

    /// Cancels what is still going, and gives a sentence about each such run.
    pub async fn stop(self) -> Vec<String> {
        let going = self.runs.into_values().filter(|run| run.pulse.borrow().receipt.is_none());
        let stop = async |mut run: Run| {
            run.control.send_replace(Control::Cancel);
            let ended = run.pulse.wait_for(|pulse| pulse.receipt.is_some());
            let _ = tokio::time::timeout(STOP_PATIENCE, ended).await;
            match &run.pulse.borrow().receipt {
                Some(receipt) => format!("run {}: {}", run.id, receipt.summary),
                None => format!("run {0} was interrupted; see `weir journal {0}`", run.id),
            }
        };
        join_all(going.map(stop)).await
    }
}

async fn relay(id: String, mut pulses: watch::Receiver<Pulse>, console: mpsc::Sender<Message>) {
    while pulses.changed().await.is_ok() {
        let pulse = pulses.borrow_and_update().clone();
        let _ = console.send(Message::Pulsed(id.clone(), pulse)).await;
    }
}

async fn poll_journals(
    mut states: watch::Receiver<Vec<Arc<State>>>,
    console: mpsc::Sender<Message>,
) {
    let mut last = None;
    loop {
        let _ = tokio::time::timeout(JOURNAL_EVERY, states.changed()).await;
        let current = states.borrow_and_update().clone();
        let entries = tokio::task::block_in_place(|| read_journals(&current));
        if last.replace(entries.clone()).as_ref() != Some(&entries) {
            let _ = console.send(Message::Journal(entries)).await;
        }
    }
}

fn read_journals(states: &[Arc<State>]) -> Result<Entries, Failure> {
    let mut all = Entries::default();
    for state in states {
        let Entries { runs, unreadable } = state.journal.entries()?;
        all.runs.extend(runs);
        all.unreadable.extend(unreadable);
    }
    all.runs.sort_by_key(|entry| std::cmp::Reverse(entry.at));
    Ok(all)
}
