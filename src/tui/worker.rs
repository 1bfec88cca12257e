//! Runs a screen's job, and sends its events to the console.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::{mpsc, watch};

use super::job::{Job, JobEvent, Task, Ticket};
use super::message::Message;
use crate::model::{Failure, Record, SAMPLE_PERIOD};
use crate::ops::trace::{self, Trace, TraceRequest};
use crate::ops::write::{self, Intent};
use crate::ops::{
    Client, Clients, KEYS_SAMPLED, NewFile, PENDING_LISTED, ReadRequest, Resource, Scan, ScanEvent,
    TASKS_LISTED,
};

/// Each listing asks twice for the end of every partition.
const TRANSACTIONS_INTERVAL: Duration = Duration::from_secs(10);

const LISTING_INTERVAL: Duration = Duration::from_secs(5);
const TRACE_SHOWN_EVERY: Duration = Duration::from_millis(100);

/// Sends a job's events to the console. The channel is bounded, so a job waits for a console that is busy.
pub struct JobSender {
    pub ticket: Ticket,
    pub console: mpsc::Sender<Message>,
    /// The unfinished job of the screen in front.
    pub in_front: watch::Receiver<Option<Ticket>>,
}

impl JobSender {
    async fn send(&self, event: JobEvent) {
        let _ = self.console.send(Message::Job(self.ticket, event)).await;
    }

    /// A scan behind the screen in front rests while that one reads, so as not to slow it.
    async fn wait_for_turn(&self) {
        let is_free = |job: &Option<Ticket>| job.is_none_or(|ticket| ticket == self.ticket);
        let _ = self.in_front.clone().wait_for(is_free).await;
    }

    async fn relay<T>(
        &self,
        mut scan: Scan<T>,
        mut wrap: impl FnMut(ScanEvent<T>) -> Result<JobEvent, Failure>,
    ) -> Result<(), Failure> {
        loop {
            self.wait_for_turn().await;
            let event = scan.next().await;
            let is_last = matches!(event, ScanEvent::Ended(_));
            self.send(wrap(event)?).await;
            if is_last {
                return Ok(());
            }
        }
    }
}

pub async fn run(Job { connection, task }: Job, clients: Clients, sender: JobSender) {
    // Only a plan may be about a connection that is not being watched.
    let own = clients.open.iter().find(|client| *client.connection() == connection);
    let at_origin =
        matches!(&task, Task::Read(request) | Task::Export { request, .. } if request.at_origin);
    let client = own.map(|own| if at_origin { clients.origins_of(own) } else { own.clone() });
    match (task, &client) {
        (Task::Draft(intent), _) => draft(&clients, &connection, intent, &sender).await,
        (Task::Transactions, _) => list_transactions(&clients, &sender).await,
        (Task::Trace(request), _) => trace(&clients, &request, &sender).await,
        (_, None) => {}
        (Task::Pending(query), Some(client)) => loop {
            sender.wait_for_turn().await;
            sender.send(JobEvent::Pending(client.pending(&query, PENDING_LISTED).await)).await;
            tokio::time::sleep(LISTING_INTERVAL).await;
        },
        (Task::Tasks(queue), Some(client)) => loop {
            sender.wait_for_turn().await;
            sender.send(JobEvent::Tasks(client.tasks(&queue, TASKS_LISTED).await)).await;
            tokio::time::sleep(LISTING_INTERVAL).await;
        },
        (Task::Read(request), Some(client)) => {
            _ = sender.relay(client.messages(request), |event| Ok(JobEvent::Messages(event))).await;
        }
        (Task::Causes(request), Some(client)) => {
            _ = sender.relay(client.causes(request), |event| Ok(JobEvent::Causes(event))).await;
        }
        (Task::Fetch { stream, partition, position }, Some(client)) => {
            let fetched = client.fetch(&stream, &partition, &position).await;
            sender.send(JobEvent::Fetched(fetched.map(Box::new))).await;
        }
        (Task::Keys(stream), Some(client)) => {
            let counts = client.keys(&stream, &[], KEYS_SAMPLED).await;
            sender.send(JobEvent::Keys(counts.map(Box::new))).await;
        }
        (Task::Sample(stream), Some(client)) => {
            sender.send(JobEvent::Sampled(client.sample(&stream, SAMPLE_PERIOD).await)).await;
        }
        (Task::Export { request, path }, Some(client)) => {
            if let Err(failure) = export_to(&path, request, client, &sender).await {
                sender.send(JobEvent::Saved(Err(failure))).await;
            }
        }
        (Task::Save { content, path }, Some(_)) => {
            let save = || NewFile::create(&path)?.append(&content);
            sender.send(JobEvent::Saved(tokio::task::block_in_place(save))).await;
        }
    }
}

async fn list_transactions(clients: &Clients, sender: &JobSender) {
    let ask =
        async |client: &Arc<Client>| (client.connection().clone(), client.transactions().await);
    loop {
        let asked = clients.open.iter().filter(|client| client.lists(Resource::Transactions));
        sender.send(JobEvent::Transactions(join_all(Vec::from_iter(asked.map(ask))).await)).await;
        tokio::time::sleep(TRANSACTIONS_INTERVAL).await;
    }
}

async fn trace(clients: &Clients, request: &TraceRequest, sender: &JobSender) {
    let found = watch::Sender::<Trace>::default();
    let now = || found.borrow().clone();
    let show = async {
        loop {
            tokio::time::sleep(TRACE_SHOWN_EVERY).await;
            sender.send(JobEvent::Traced(Ok(now()))).await;
        }
    };
    let outcome = tokio::select! {
    outcome = trace::trace(&clients.open, request, &found) => outcome,
    never = show => never,
    };
    sender.send(JobEvent::Traced(outcome.map(|()| now()))).await;
}

async fn draft(clients: &Clients, connection: &str, intent: Intent, sender: &JobSender) {
    let (activity, mut activities) = watch::channel(String::new());
    let mut drafting = std::pin::pin!(write::draft(clients, connection, intent, &activity));
    loop {
        tokio::select! {
            draft = &mut drafting => return sender.send(JobEvent::Drafted(draft.map(Box::new))).await,
            Ok(()) = activities.changed() => {
                let activity = activities.borrow().clone();
                sender.send(JobEvent::Drafting(activity)).await;
            }
        }
    }
}

async fn export_to(
    path: &Path,
    request: ReadRequest,
    client: &Arc<Client>,
    sender: &JobSender,
) -> Result<(), Failure> {
    let mut file = NewFile::create(path)?;
    let write = |event: ScanEvent<Vec<Record>>| {
        Ok(JobEvent::Exporting(match event {
            ScanEvent::Found(records, progress) => {
                file.append_records(&records)?;
                ScanEvent::Found((), progress)
            }
            ScanEvent::Notice(text) => ScanEvent::Notice(text),
            ScanEvent::Gap(failure) => ScanEvent::Gap(failure),
            ScanEvent::Ended(ending) => ScanEvent::Ended(ending),
        }))
    };
    sender.relay(client.records(request), write).await
}
