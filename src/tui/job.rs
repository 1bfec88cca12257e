//! Slow work that a screen asks for. Each screen has at most one job, which ends with the screen.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use super::message::Message;
use crate::model::{Failure, Name, PartitionId, Position, Record, StreamReport};
use crate::ops::write::{self, Draft, Intent};
use crate::ops::{Event, Links, NewFile, Reader, Request, SAMPLE_PERIOD, Scan};
use crate::payload::dead_letter::Causes;
use crate::payload::{self, export};

/// Tells a job's answers from those of the job that it replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub struct Job {
    pub connection: Name,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    Read(Request),
    Causes(Request),
    Fetch { stream: Name, partition: PartitionId, position: Position },
    Export { request: Request, path: PathBuf },
    Save { content: Bytes, path: PathBuf },
    Draft(Intent),
    Sample(Name),
}

/// What a screen wants done about its job.
#[derive(Default)]
pub enum Order {
    #[default]
    Keep,
    Start(Box<Job>),
    Stop,
}

impl Order {
    pub fn start(connection: &Name, task: Task) -> Self {
        Self::Start(Box::new(Job { connection: connection.clone(), task }))
    }
}

pub enum Answer {
    Messages(Event<Vec<payload::Message>>),
    Causes(Event<Causes>),
    Fetched(Result<Box<payload::Message>, Failure>),
    Exporting(Event<()>),
    Saved(Result<(), Failure>),
    Sampled(Result<Arc<StreamReport>, Failure>),
    /// What planning is doing.
    Drafting(String),
    Drafted(Result<Box<Draft>, Failure>),
}

/// The channel is bounded, so a job waits for a console that is busy.
pub struct Answers {
    pub ticket: Ticket,
    pub console: mpsc::Sender<Message>,
    /// The unfinished job of the screen in front.
    pub in_front: watch::Receiver<Option<Ticket>>,
}

impl Answers {
    async fn send(&self, answer: Answer) {
        let _ = self.console.send(Message::Answered(self.ticket, answer)).await;
    }

    /// A scan behind the screen in front rests while that one reads, so as not to slow it.
    async fn give_way(&self) {
        let is_free = |job: &Option<Ticket>| job.is_none_or(|ticket| ticket == self.ticket);
        let _ = self.in_front.clone().wait_for(is_free).await;
    }

    async fn relay<T>(
        &self,
        mut scan: Scan<T>,
        mut wrap: impl FnMut(Event<T>) -> Result<Answer, Failure>,
    ) -> Result<(), Failure> {
        loop {
            self.give_way().await;
            let event = scan.next().await;
            let is_last = matches!(event, Event::Ended(_));
            self.send(wrap(event)?).await;
            if is_last {
                return Ok(());
            }
        }
    }
}

pub async fn run(Job { connection, task }: Job, links: Links, answers: Answers) {
    // Only a plan may be about a connection that is not being watched.
    match (task, links.open.iter().find(|reader| *reader.connection() == connection)) {
        (Task::Draft(intent), _) => draft(&links, intent, &answers).await,
        (_, None) => {}
        (Task::Read(request), Some(reader)) => {
            _ = answers.relay(reader.messages(request), |event| Ok(Answer::Messages(event))).await;
        }
        (Task::Causes(request), Some(reader)) => {
            _ = answers.relay(reader.causes(request), |event| Ok(Answer::Causes(event))).await;
        }
        (Task::Fetch { stream, partition, position }, Some(reader)) => {
            let fetched = reader.fetch(&stream, &partition, &position).await;
            answers.send(Answer::Fetched(fetched.map(Box::new))).await;
        }
        (Task::Sample(stream), Some(reader)) => {
            answers.send(Answer::Sampled(reader.sample(&stream, SAMPLE_PERIOD).await)).await;
        }
        (Task::Export { request, path }, Some(reader)) => {
            if let Err(failure) = export_to(&path, request, reader, &answers).await {
                answers.send(Answer::Saved(Err(failure))).await;
            }
        }
        (Task::Save { content, path }, Some(_)) => {
            let save = || NewFile::create(&path)?.append(&content);
            answers.send(Answer::Saved(tokio::task::block_in_place(save))).await;
        }
    }
}

async fn draft(links: &Links, intent: Intent, answers: &Answers) {
    let (activity, mut activities) = watch::channel(String::new());
    let mut drafting = std::pin::pin!(write::draft(links, intent, &activity));
    loop {
        tokio::select! {
            draft = &mut drafting => return answers.send(Answer::Drafted(draft.map(Box::new))).await,
            Ok(()) = activities.changed() => {
                let activity = activities.borrow().clone();
                answers.send(Answer::Drafting(activity)).await;
            }
        }
    }
}

async fn export_to(
    path: &Path,
    request: Request,
    reader: &Arc<Reader>,
    answers: &Answers,
) -> Result<(), Failure> {
    let mut file = NewFile::create(path)?;
    let write = |event: Event<Vec<Record>>| {
        Ok(Answer::Exporting(match event {
            Event::Found(records, progress) => {
                let mut lines = String::new();
                records.iter().for_each(|record| export::push_line(&mut lines, record));
                file.append(lines.as_bytes())?;
                Event::Found((), progress)
            }
            Event::Notice(text) => Event::Notice(text),
            Event::Gap(failure) => Event::Gap(failure),
            Event::Ended(ending) => Event::Ended(ending),
        }))
    };
    answers.relay(reader.records(request), write).await
}
