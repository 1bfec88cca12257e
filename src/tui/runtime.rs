//! The event loop: feeds messages to `update`, carries out its effects, and draws.

use std::collections::{HashMap, VecDeque};
use std::io::{self, stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{Event, EventStream};
use crossterm::execute;
use futures::StreamExt;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::app::App;
use super::estate::Link;
use super::job::{self, Answers, Ticket};
use super::message::{Effect, Message};
use super::{terminal, view};
use crate::config::Connection;
use crate::model::{Name, Scope};
use crate::ops::{Depth, Focus, Reader, Session, Update, Watcher};

struct Runtime {
    session: Session,
    watched: HashMap<Name, Watched>,
    jobs: HashMap<Ticket, AbortOnDropHandle<()>>,
    job_in_front: watch::Sender<Option<Ticket>>,
    answers: mpsc::Sender<Message>,
    updates: mpsc::Sender<Update>,
    focus: watch::Sender<Focus>,
    refresh: watch::Sender<()>,
    inbox: VecDeque<Message>,
}

struct Watched {
    reader: Arc<Reader>,
    _pollers: AbortOnDropHandle<((), ())>,
}

/// Dead letters are counted less often than lag is measured.
const QUEUES_EVERY: Duration = Duration::from_secs(10);

pub async fn run(mut app: App, session: Session, connections: Vec<Connection>) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let (_guard, terminal) = terminal::enter()?;
    // The guard restores the cursor. The terminal's own drop panics if it has been hung up.
    let mut terminal = ManuallyDrop::new(terminal);
    let (updates, mut polled) = mpsc::channel(16);
    let (answers, mut answered) = mpsc::channel(4);
    let mut runtime = Runtime {
        session,
        watched: HashMap::new(),
        jobs: HashMap::new(),
        job_in_front: watch::Sender::default(),
        answers,
        updates,
        focus: watch::Sender::default(),
        refresh: watch::Sender::default(),
        inbox: VecDeque::new(),
    };
    connections.into_iter().for_each(|connection| runtime.watch(connection));
    let mut events = EventStream::new();
    loop {
        while let Some(message) = runtime.inbox.pop_front() {
            for effect in app.update(message) {
                match effect {
                    Effect::Quit => return Ok(()),
                    effect => runtime.perform(effect)?,
                }
            }
        }
        runtime.jobs.retain(|ticket, _| app.awaits(*ticket));
        let is_running =
            |ticket: &Ticket| runtime.jobs.get(ticket).is_some_and(|job| !job.is_finished());
        runtime.job_in_front.send_replace(app.job_in_front().filter(is_running));
        terminal.draw(|frame| view::draw(&app, frame))?;
        runtime.focus.send_replace(app.screen().focus());

        let into_second = Timestamp::now().subsec_millisecond().unsigned_abs();
        let next_second = Duration::from_millis(u64::from(1000 - into_second));
        let mut message = tokio::select! {
            event = events.next() => match event {
                Some(Ok(event)) => input(event),
                _ => return Ok(()),
            },
            answer = answered.recv() => answer,
            update = polled.recv() => update.map(Message::Polled),
            () = tokio::time::sleep(next_second) => None,
            _ = hangup.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
        };
        runtime.inbox.push_back(Message::Tick(Timestamp::now()));
        // Keys that piled up during a slow frame are all handled before the next one.
        loop {
            runtime.inbox.extend(message);
            message = tokio::select! {
                biased;
                Some(Ok(event)) = events.next() => input(event),
                () = std::future::ready(()) => break,
            };
        }
    }
}

fn input(event: Event) -> Option<Message> {
    match event {
        Event::Key(key) if !key.is_release() => Some(Message::Key(key)),
        Event::Paste(text) => Some(Message::Paste(text)),
        _ => None,
    }
}

impl Runtime {
    fn perform(&mut self, effect: Effect) -> io::Result<()> {
        match effect {
            Effect::Connect { target, properties_file } => {
                self.session.overrides.properties_file = properties_file;
                match self.session.connections(&[target]) {
                    Ok(connections) => connections.into_iter().for_each(|found| self.watch(found)),
                    Err(failure) => self.inbox.push_back(Message::ConnectFailed(failure)),
                }
            }
            Effect::Disconnect(name) => _ = self.watched.remove(&name),
            Effect::Start(ticket, job) => {
                if let Some(watched) = self.watched.get(&job.connection) {
                    let in_front = self.job_in_front.subscribe();
                    let answers = Answers { ticket, console: self.answers.clone(), in_front };
                    let task = tokio::spawn(job::run(job.task, watched.reader.clone(), answers));
                    self.jobs.insert(ticket, AbortOnDropHandle::new(task));
                }
            }
            Effect::Refresh => self.refresh.send_replace(()),
            Effect::Copy(text) => execute!(stdout(), CopyToClipboard::to_clipboard_from(text))?,
            Effect::Quit => {}
        }
        Ok(())
    }

    /// Each connection has its own task, so a dead one delays no other.
    fn watch(&mut self, connection: Connection) {
        let link = Link::new(&connection, self.session.flags_for(&connection));
        self.inbox.push_back(Message::Linked(Box::new(link)));
        let reader = Reader::new(&self.session, connection.clone());
        let watcher = Watcher::new(&self.session, connection, Scope::default(), Depth::Ages);
        let pollers = tokio::spawn(futures::future::join(
            watcher.run(self.focus.subscribe(), self.refresh.subscribe(), self.updates.clone()),
            count_queues(reader.clone(), self.refresh.subscribe(), self.answers.clone()),
        ));
        let name = reader.connection().clone();
        self.watched.insert(name, Watched { reader, _pollers: AbortOnDropHandle::new(pollers) });
    }
}

async fn count_queues(
    reader: Arc<Reader>,
    mut refresh: watch::Receiver<()>,
    console: mpsc::Sender<Message>,
) {
    while console
        .send(Message::Queues(reader.connection().clone(), reader.queues().await))
        .await
        .is_ok()
    {
        let _ = tokio::time::timeout(QUEUES_EVERY, refresh.changed()).await;
    }
}
