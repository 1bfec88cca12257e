//! The event loop: feeds messages to `update`, carries out its effects, and draws.

use std::collections::{HashMap, VecDeque};
use std::io::{self, stdout};
use std::mem::ManuallyDrop;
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
use super::message::{Effect, Message};
use super::{terminal, view};
use crate::config::Connection;
use crate::model::{Name, Scope};
use crate::ops::{Depth, Focus, Session, Update, Watcher};

struct Runtime {
    session: Session,
    watchers: HashMap<Name, AbortOnDropHandle<()>>,
    updates: mpsc::Sender<Update>,
    focus: watch::Sender<Focus>,
    refresh: watch::Sender<()>,
    inbox: VecDeque<Message>,
}

pub async fn run(mut app: App, session: Session, connections: Vec<Connection>) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let (_guard, terminal) = terminal::enter()?;
    // The guard restores the cursor. The terminal's own drop panics if it has been hung up.
    let mut terminal = ManuallyDrop::new(terminal);
    let (updates, mut polled) = mpsc::channel(16);
    let mut runtime = Runtime {
        session,
        watchers: HashMap::new(),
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
        terminal.draw(|frame| view::draw(&app, frame))?;
        runtime.focus.send_replace(app.screen().focus());

        let into_second = Timestamp::now().subsec_millisecond().unsigned_abs();
        let next_second = Duration::from_millis(u64::from(1000 - into_second));
        let mut message = tokio::select! {
            event = events.next() => match event {
                Some(Ok(event)) => input(event),
                _ => return Ok(()),
            },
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
            Effect::Disconnect(name) => _ = self.watchers.remove(&name),
            Effect::Refresh => self.refresh.send_replace(()),
            Effect::Copy(text) => execute!(stdout(), CopyToClipboard::to_clipboard_from(text))?,
            Effect::Quit => {}
        }
        Ok(())
    }

    /// Each connection has its own task, so a dead one delays no other.
    fn watch(&mut self, connection: Connection) {
        self.inbox.push_back(Message::Linked(Link {
            name: connection.name.clone(),
            address: connection.url.to_string(),
            production: connection.production,
            read_only: connection.read_only,
            flags: self.session.flags_for(&connection),
            snapshot: None,
            failure: None,
            next_poll: None,
        }));
        let name = connection.name.clone();
        let watcher = Watcher::new(&self.session, connection, Scope::default(), Depth::Ages);
        let task =
            watcher.run(self.focus.subscribe(), self.refresh.subscribe(), self.updates.clone());
        self.watchers.insert(name, AbortOnDropHandle::new(tokio::spawn(task)));
    }
}
